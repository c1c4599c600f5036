//! Writes small files as NumPy and gzip do, and states what was read in plain values.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use lazygnn_formats::{Error, ReadOptions, TableOptions, open, write_store};
use lazygnn_graph::{Cells, Dataset, Features, NodeId, RawFeatures};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub type Member = (&'static str, Vec<u8>);

pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Folder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        fs::write(self.file(name), contents).unwrap();
        self
    }

    pub fn without(self, name: &str) -> Self {
        fs::remove_file(self.file(name)).unwrap();
        self
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn read(&self) -> Dataset {
        read(self.path())
    }

    pub fn read_with(&self, tables: TableOptions) -> Result<Dataset, Error> {
        open(Some(self.path()), &ReadOptions { tables, ..ReadOptions::default() }, &|_, _| {})
    }

    #[track_caller]
    pub fn assert_refused(&self, parts: &[&str]) {
        assert_refused(self.path(), parts);
    }
}

pub fn try_read(path: &Path, directed: bool) -> Result<Dataset, Error> {
    open(Some(path), &ReadOptions { directed: directed.then_some(true), ..ReadOptions::default() }, &|_, _| {})
}

pub fn read(path: &Path) -> Dataset {
    try_read(path, false).unwrap()
}

pub fn read_directed(path: &Path) -> Dataset {
    try_read(path, true).unwrap()
}

#[track_caller]
pub fn assert_refused(path: &Path, parts: &[&str]) {
    let error = try_read(path, false).expect_err("the data was accepted");
    assert!(error.is_bad_input(), "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "`{part}` is not in: {error}");
    }
}

/// Tables with weights, ids, several labels for a node, a split, numbers and categories.
pub fn table_sample() -> Folder {
    let nodes = "id,label,split,size,colour\nä,x|y,train,1.5,red\nb,y,val,,blue\n007,,,3,red\n";
    Folder::new().with("nodes.csv", nodes).with("edges.csv", "source,target,weight\nä,b,2\nb,007,0.5\n")
}

pub fn stored(data: &Dataset) -> Folder {
    let folder = Folder::new();
    write_store(data, folder.path(), lazygnn_formats::StoredAs::F32, &|_, _| {}).unwrap();
    folder
}

pub fn encode(dtype: &str, values: &[f64]) -> Vec<u8> {
    let size = dtype[2..].parse().unwrap();
    let one = |&value: &f64| {
        let mut bytes = match &dtype[1..] {
            "f2" => half::f16::from_f64(value).to_le_bytes().to_vec(),
            "f4" => (value as f32).to_le_bytes().to_vec(),
            "f8" => value.to_le_bytes().to_vec(),
            _ => (value as i64).to_le_bytes()[..size].to_vec(),
        };
        if dtype.starts_with('>') {
            bytes.reverse();
        }
        bytes
    };
    values.iter().flat_map(one).collect()
}

pub fn npy_header(dtype: &str, shape: &[usize], fortran: bool) -> Vec<u8> {
    let shape: String = shape.iter().map(|len| format!("{len},")).collect();
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

pub fn npy<T: Copy + Into<f64>>(dtype: &str, shape: &[usize], values: &[T]) -> Vec<u8> {
    let values: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    [npy_header(dtype, shape, false), encode(dtype, &values)].concat()
}

/// Takes `values` row by row, and stores them column by column.
pub fn fortran_npy(dtype: &str, rows: usize, values: &[f64]) -> Vec<u8> {
    let columns = values.len() / rows;
    let turned: Vec<_> = (0..values.len()).map(|place| values[place % rows * columns + place / rows]).collect();
    [npy_header(dtype, &[rows, columns], true), encode(dtype, &turned)].concat()
}

pub fn ints(values: &[i32]) -> Vec<u8> {
    npy("<i4", &[values.len()], values)
}

pub fn format_member(format: &str) -> Member {
    ("format", [npy_header("|S3", &[], false), format.into()].concat())
}

pub fn csr_members(offsets: &[i32], columns: &[i32]) -> Vec<Member> {
    let nodes = offsets.len() as i32 - 1;
    vec![
        ("indices", ints(columns)),
        ("indptr", ints(offsets)),
        format_member("csr"),
        ("shape", ints(&[nodes, nodes])),
        ("data", npy("|b1", &[columns.len()], &vec![1; columns.len()])),
    ]
}

/// `members` with each of `changes` added, or put in the place of its namesake.
pub fn changed(mut members: Vec<Member>, changes: &[Member]) -> Vec<Member> {
    members.retain(|member| changes.iter().all(|change| change.0 != member.0));
    [&members, changes].concat()
}

pub fn zip(members: &[Member], method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (key, bytes) in members {
        zip.start_file(format!("{key}.npy"), SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn npz(members: &[Member]) -> Vec<u8> {
    zip(members, CompressionMethod::Stored)
}

pub fn deflated_npz(members: &[Member]) -> Vec<u8> {
    zip(members, CompressionMethod::Deflated)
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn numbers(ids: &[NodeId]) -> Vec<u32> {
    ids.iter().map(|id| id.0).collect()
}

/// The nodes that send to each node.
pub fn senders(graph: &lazygnn_graph::Csr) -> Vec<Vec<u32>> {
    graph.node_ids().map(|node| numbers(&graph.neighbours(node))).collect()
}

pub fn matrix(data: &Dataset) -> &Features {
    let RawFeatures::Matrix(matrix) = &data.features else { panic!("the features are no matrix") };
    matrix
}

pub fn features(data: &Dataset) -> Vec<Vec<f32>> {
    let row = |node| match matrix(data) {
        Features::Dense(dense) => dense.row(node).to_vec(),
        Features::Sparse(sparse) => {
            let (columns, values) = sparse.row(node);
            (0..sparse.width as u32).map(|column| columns.binary_search(&column).map_or(0.0, |at| values[at])).collect()
        }
    };
    data.graph.node_ids().map(row).collect()
}

/// Each node's classes as digits, or `?` for no label, with spaces between nodes.
pub fn classes(data: &Dataset) -> String {
    let digits = |node| {
        let set = (0..data.labels.classes()).filter(|&class| data.labels.has(node, class));
        if data.labels.is_known(node) { set.map(|class| class.to_string()).collect() } else { "?".to_owned() }
    };
    data.graph.node_ids().map(digits).collect::<Vec<_>>().join(" ")
}

/// A line for each node: `id | classes | features | senders`, with `?` for what is missing and `*` before a weight.
pub fn lines(data: &Dataset) -> Vec<String> {
    let id =
        |node: NodeId| data.ids.as_ref().map_or_else(|| node.0.to_string(), |ids| ids.get(node.index()).to_owned());
    let cell = |cells: &Cells, row: usize| match cells {
        Cells::Numbers(values) if !values[row].is_nan() => values[row].to_string(),
        Cells::Categories { codes, names } if codes[row] != Cells::MISSING => names.get(codes[row] as usize).to_owned(),
        _ => "?".to_owned(),
    };
    let (names, rows) = (data.named_classes(), matches!(data.features, RawFeatures::Matrix(_)).then(|| features(data)));
    let line = |node: NodeId| {
        let classes: Vec<_> = data.labels.classes_of(node).map(|class| names[class].as_str()).collect();
        let values: Vec<_> = match &data.features {
            RawFeatures::Columns(columns) => columns.iter().map(|column| cell(&column.cells, node.index())).collect(),
            _ => rows.iter().flat_map(|rows| &rows[node.index()]).map(f32::to_string).collect(),
        };
        let weight = |source| data.graph.weights().map(|_| format!("*{}", data.graph.weight(node, source)));
        let senders = data
            .graph
            .neighbours(node)
            .into_owned()
            .into_iter()
            .map(|source| id(source) + &weight(source).unwrap_or_default());
        let classes = if data.labels.is_known(node) { classes.join("+") } else { "?".to_owned() };
        [id(node), classes, values.join(" "), senders.collect::<Vec<_>>().join(" ")].join(" | ")
    };
    data.graph.node_ids().map(line).collect()
}

pub fn split(data: &Dataset) -> [Vec<u32>; 3] {
    let split = data.split.as_ref().expect("the data has a split");
    [&split.train, &split.val, &split.test].map(|ids| numbers(ids))
}

#[track_caller]
pub fn assert_noted(data: &Dataset, note: &str) {
    assert!(data.notes.iter().any(|line| line.contains(note)), "`{note}` is not in {:?}", data.notes);
}

#[track_caller]
pub fn assert_valid_or_refused(outcome: Result<Dataset, Error>) {
    match outcome {
        Ok(dataset) => assert_valid(&dataset),
        Err(error) => assert!(error.is_bad_input(), "{error}"),
    }
}

/// Checks what [`Dataset`] promises.
pub fn assert_valid(data: &Dataset) {
    let nodes = data.graph.nodes();
    assert!(data.features.cover(nodes) && data.labels.nodes() == nodes);
    for graph in [&data.graph].into_iter().chain(&data.train_graph) {
        assert_eq!(graph.nodes(), nodes);
        let weights = graph.weights();
        assert!(weights.iter().all(|weights| weights.len() == graph.entries()));
        assert!(weights.unwrap_or_default().iter().all(|weight| weight.is_finite() && *weight > 0.0));
        for node in graph.node_ids() {
            let row = graph.neighbours(node);
            assert!(row.is_sorted_by(|a, b| a < b) && !row.contains(&node));
            assert!(row.iter().all(|&other| graph.neighbours(other).binary_search(&node).is_ok() || data.directed));
        }
    }
    let values = match &data.features {
        RawFeatures::Columns(_) | RawFeatures::Absent => &[],
        RawFeatures::Matrix(Features::Dense(dense)) => dense.in_memory().unwrap(),
        RawFeatures::Matrix(Features::Sparse(sparse)) => {
            assert!(data.graph.node_ids().all(|node| sparse.row(node).0.is_sorted_by(|a, b| a < b)));
            assert!(sparse.columns.iter().all(|&column| (column as usize) < sparse.width));
            &sparse.values
        }
    };
    // A store's feature values are not read when it is opened.
    let is_store = data.notes.first().is_some_and(|note| note.contains("store"));
    assert!(is_store || values.iter().all(|value| value.is_finite()));
    if let RawFeatures::Columns(columns) = &data.features {
        assert!(columns.iter().all(|column| match &column.cells {
            Cells::Numbers(values) => is_store || values.iter().all(|&value| !(value as f32).is_infinite()),
            Cells::Categories { codes, names } => {
                codes.iter().all(|&code| code == Cells::MISSING || (code as usize) < names.len())
            }
        }));
    }
    assert!(data.ids.iter().all(|ids| ids.iter().count() == nodes));
    let classes = data.named_classes();
    assert!(data.labels.known_nodes().flat_map(|node| data.labels.classes_of(node)).all(|class| class < classes.len()));
    if data.split.is_some() {
        let lists = split(data);
        assert!(lists.iter().all(|list| list.is_sorted()));
        let mut all = lists.concat();
        all.sort_unstable();
        assert!(all.is_sorted_by(|a, b| a < b) && all.iter().all(|&id| data.labels.is_known(NodeId(id))));
    }
}
