//! The store: a data set as its arrays lie in memory, so that opening it maps them and parses nothing.
//!
//! A store is a folder of two files. `store.json` says what there is, and where in `arrays.bin` each array lies.

mod read;
mod write;

use serde::{Deserialize, Serialize};

pub use self::read::read;
pub use self::write::{StoredAs, write_store};

pub const MANIFEST: &str = "store.json";
pub const ARRAYS: &str = "arrays.bin";
/// Changes whenever an older reader would misread a newer store, or the reverse.
const VERSION: u32 = 2;
/// A store without bf16 is written as this.
const VERSION_WITHOUT_BF16: u32 = 1;
/// Each array starts on a cache line.
const ALIGNMENT: u64 = 64;

const _: () = assert!(cfg!(target_endian = "little"), "stores are little-endian");

/// Where an array lies, in bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Span {
    start: u64,
    len: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    lazygnn_store: u32,
    /// The length of the arrays' file.
    bytes: u64,
    directed: bool,
    graph: Graph,
    train_graph: Option<Graph>,
    features: Features,
    labels: Labels,
    ids: Option<Names>,
    class_names: Option<Vec<String>>,
    /// Training, validation and test.
    split: Option<[Span; 3]>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Graph {
    offsets: Span,
    neighbours: Span,
    weights: Option<Span>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Features {
    Dense { width: usize, values: Span },
    DenseBf16 { width: usize, values: Span },
    Sparse { width: usize, offsets: Span, columns: Span, values: Span },
    Columns(Vec<Column>),
    ColumnsBf16(Vec<Column>),
    Absent,
}

/// `cells` holds numbers, or with `categories` their codes.
#[derive(Serialize, Deserialize)]
struct Column {
    name: String,
    cells: Span,
    categories: Option<Names>,
}

#[derive(Serialize, Deserialize)]
struct Labels {
    classes: usize,
    multi_label: bool,
    words: Span,
    known: Span,
}

#[derive(Serialize, Deserialize)]
struct Names {
    offsets: Span,
    text: Span,
}
