//! Choosing how features are held and scaled, from the training nodes' rows.

use lazygnn_graph::{DenseFeatures, Features, NodeId, SparseFeatures, memory};

use crate::error::require;
use crate::options::{FeatureLayout, ScaleFeatures};
use crate::{Options, Result};

const INSPECTED_ROWS: usize = 4096;
/// Up to this share of non-zero values, a sparse first layer is the faster.
const SPARSE_DENSITY: f64 = 0.125;
/// Narrower or larger than these, features are taken for measurements in mixed units rather than counts of words.
const COUNTS_WIDTH: usize = 64;
const COUNTS_LARGEST: f32 = 1000.0;

pub fn choose(features: Features, train: &[NodeId], options: &Options) -> Result<(Features, ScaleFeatures)> {
    let features = if let Features::Dense(dense) = features { Features::Dense(dense.widened()?) } else { features };
    let inspected = train.iter().step_by(train.len().div_ceil(INSPECTED_ROWS));
    let (rows, mut filled, mut in_range) = (inspected.len(), 0, true);
    for &node in inspected {
        let row = match &features {
            Features::Dense(dense) => dense.row(node),
            Features::Sparse(sparse) => sparse.row(node).1.into(),
        };
        filled += row.iter().filter(|&&value| value != 0.0).count();
        in_range &= row.iter().all(|value| (0.0..=COUNTS_LARGEST).contains(value));
    }
    let density = filled as f64 / (rows * features.width()) as f64;
    let are_counts = in_range && density <= 0.5 && features.width() >= COUNTS_WIDTH;

    let layout = options.feature_layout.unwrap_or(FeatureLayout::Auto);
    let scale = match options.scale_features.unwrap_or(ScaleFeatures::Auto) {
        ScaleFeatures::Auto if are_counts => ScaleFeatures::Row,
        ScaleFeatures::Auto if layout == FeatureLayout::Sparse => ScaleFeatures::None,
        ScaleFeatures::Auto => ScaleFeatures::Standard,
        chosen => chosen,
    };
    let keeps_zeros = scale != ScaleFeatures::Standard;
    require!(
        keeps_zeros || layout != FeatureLayout::Sparse,
        "--scale-features standard fills in the zeros, so it cannot go with --feature-layout sparse"
    );
    // Sparse rows never go to disk, so dense ones that lie there become sparse only if that fits.
    let may_be_sparse = match &features {
        Features::Dense(dense) if dense.in_memory().is_none() => {
            memory::has_room(8 * filled.div_ceil(rows) * dense.rows())
        }
        _ => true,
    };
    let is_faster_sparse = keeps_zeros && density <= SPARSE_DENSITY && may_be_sparse;
    let sparse = layout == FeatureLayout::Sparse || (layout == FeatureLayout::Auto && is_faster_sparse);
    let features = match features {
        Features::Dense(dense) if sparse => Features::Sparse(to_sparse(&dense)),
        Features::Sparse(rows) if !sparse => Features::Dense(to_dense(&rows)?),
        unchanged => unchanged,
    };
    Ok((features, scale))
}

fn to_sparse(dense: &DenseFeatures) -> SparseFeatures {
    let mut sparse = SparseFeatures { width: dense.width(), offsets: vec![0], columns: Vec::new(), values: Vec::new() };
    for piece in dense.pieces() {
        for row in dense.read_range(piece).chunks(dense.stride()) {
            for (&value, column) in row.iter().zip(0..).filter(|&(&value, _)| value != 0.0) {
                sparse.columns.push(column);
                sparse.values.push(value);
            }
            sparse.offsets.push(sparse.values.len() as u64);
        }
    }
    sparse
}

fn to_dense(sparse: &SparseFeatures) -> Result<DenseFeatures> {
    let mut dense = DenseFeatures::zeroed(sparse.rows(), sparse.width)?;
    dense.each_row(|node, row| {
        let (columns, values) = sparse.row(node);
        columns.iter().zip(values).for_each(|(&column, &value)| row[column as usize] = value);
    });
    Ok(dense)
}
