//! NumPy arrays, SciPy sparse matrices, and the files that hold them.

mod archive;
mod array;
mod pickle;
mod scalar;
mod source;
mod sparse;
mod unpickle;
mod view;

pub use archive::Archive;
pub use array::Array;
pub use sparse::{Entry, SparseMatrix, sparse_features};
pub use unpickle::PickleFile;
pub use view::{ArrayView, SharedBytes, SparseView};
