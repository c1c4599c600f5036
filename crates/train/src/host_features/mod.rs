//! Features that a GPU cannot hold. It keeps the hottest rows, and each batch brings what else it needs.

mod aggregator;
mod hot;
mod sender;

use lazygnn_compute::{Buffer, Element, Matrix, Place, Rows};
use lazygnn_graph::DenseFeatures;
use lazygnn_graph::packed::{Span, append};

pub use self::aggregator::HostAggregator;
pub use self::hot::HotRows;
pub use self::sender::Sender;

/// A new buffer's view of `features`, for [`lazygnn_compute::Backend::share`].
pub fn feature_matrix(features: &DenseFeatures, element: Element, place: Place) -> Matrix {
    Matrix::at(Buffer::placed(element, place), 0, Rows::Fixed(features.rows()), features.stride())
}

/// As [`feature_matrix`], for the CPU back end, which reads them where they are.
pub fn host_matrix(features: &DenseFeatures) -> Matrix {
    feature_matrix(features, Element::F32, if features.in_memory().is_some() { Place::Near } else { Place::Far })
}

/// Appends `values` to a batch in the device's working element, for [`lazygnn_compute::Op::Load`].
pub fn append_rows(words: &mut Vec<u32>, values: &[f32], element: Element) -> Span {
    let start = append::<u32>(words, &[]).start;
    element.pack(values, words);
    Span { start, len: words.len() - start }
}
