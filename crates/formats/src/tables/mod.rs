//! The user's own tables: an edge list, with the nodes' ids, features, labels and split.

mod cell;
mod chunk;
mod classes;
mod delimited;
mod edges;
mod features;
mod files;
mod frame;
mod header;
mod ids;
mod nodes;
mod numerals;
mod pairs;
mod parquet;
mod roles;
mod table;

use std::path::Path;

use lazygnn_graph::{Dataset, Direction};

use self::cell::{Cell, Texts};
use self::edges::Edges;
pub use self::files::TableFiles;
pub use self::frame::{Frame, FrameColumn, MemoryTable, MemoryTables};
use self::header::Clues;
use self::ids::{Id, Index};
use self::nodes::{Contents, Nodes, Placement};
use self::roles::{Assigned, Role};
use self::table::Table;
use crate::error::{Origin, Result};
use crate::parts::Parts;
use crate::{OnProgress, ReadOptions};

/// How to read tables. Each field is the option of the same name, which `docs/data.md` explains.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableOptions {
    pub id_column: Option<String>,
    pub label_column: Vec<String>,
    pub split_column: Option<String>,
    pub weight_column: Option<String>,
    pub ignore_column: Vec<String>,
    pub categorical_column: Vec<String>,
    pub label_separator: Option<String>,
    pub missing_label: Vec<String>,
    pub header: Option<bool>,
    pub delimiter: Option<String>,
    pub decimal_comma: Option<bool>,
    /// The options were chosen for other data, so this may lack all but the id and weight columns, or not be tables.
    pub inherited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Edges,
    Nodes,
    Features,
    Labels,
}

/// The word with which an option turns its convention off.
fn is_none(choice: &str) -> bool {
    choice.eq_ignore_ascii_case("none")
}

/// The first of the node, feature and label tables says which nodes there are. But a label table with ids may list only
/// some, so with that alone, or with none of the three, the ends of the edges are nodes too.
pub fn read(files: &TableFiles, asked: &ReadOptions, direction: Direction, progress: OnProgress) -> Result<Dataset> {
    read_with(&Table::open, files, asked, direction, progress)
}

type Open<'a> = &'a dyn Fn(&Path, Clues) -> Result<Table>;

fn read_with(
    open: Open,
    files: &TableFiles,
    asked: &ReadOptions,
    direction: Direction,
    progress: OnProgress,
) -> Result<Dataset> {
    let options = &asked.tables;
    let edge_path = files.edges.as_deref().ok_or_else(|| Origin::from("--edges").invalid("no edge table was given"))?;
    let clues = |kind| Clues { kind, options, is_node: None };
    let given = [(&files.nodes, Kind::Nodes), (&files.features, Kind::Features), (&files.labels, Kind::Labels)];
    let tables = given.into_iter().filter_map(|(path, kind)| Some(open(path.as_deref()?, clues(kind))));
    let mut tables = tables.collect::<Result<Vec<_>>>()?;
    // A labels.csv that merely lies beside a labelled node table may well be a model's predictions.
    let label = options.label_column.first().map_or("label", String::as_str);
    if asked.files.labels.is_none() && files.nodes.is_some() && tables[0].named(label).is_some() {
        tables.retain(|table| table.kind != Kind::Labels);
    }
    let tables = roles::assign(tables, options)?;
    let read = |table: &Assigned| Contents::read(table, is_matrix(table, &tables), options, progress);
    let contents = tables.iter().map(read).collect::<Result<Vec<_>>>()?;

    let first = tables.first().zip(contents.first());
    let mut index = first.map_or(Ok(Index::hashed(0)), |(table, contents)| contents.index(table))?;
    let mut names = Texts::default();
    contents.iter().take(1).for_each(|contents| names.append(&contents.names));
    let is_complete = tables.first().is_some_and(|first| first.table.kind != Kind::Labels || index.is_numbered());
    let edges = open_edges(open, edge_path, clues(Kind::Edges), is_complete.then_some(&index))?;
    if !is_complete {
        edges.add_nodes(&mut index, &mut names, progress)?;
    }
    if index.nodes() == 0 {
        return Err(edges.table.origin.invalid("has no edges, and there is no node table"));
    }
    index.settle();
    let ids = (!index.is_numbered()).then(|| names.iter().collect());
    drop(names);

    let nodes_from = tables.first().map_or(&edges.table, |first| &first.table).file_name();
    let mut nodes = Nodes::new(index.nodes());
    for (place, (table, contents)) in tables.iter().zip(contents).enumerate() {
        let placement =
            if place == 0 { Placement::in_order(index.nodes()) } else { contents.join(table, &index, &nodes_from)? };
        nodes.add(table, contents, &placement, options)?;
    }
    let graph = edges.read(index, &nodes_from, direction, progress)?;
    let features = nodes.take_features();
    let Nodes { labels, class_names, split, mut notes, .. } = nodes;
    notes.insert(0, edges.describe());
    let parts = Parts { format: "tables", graph, train_graph: None, features, labels, split, notes };
    Ok(Dataset { ids, class_names: Some(class_names), ..parts.into_dataset(direction)? })
}

/// An array that holds all the features and nothing else stays a matrix, which takes half the memory of columns.
fn is_matrix(own: &Assigned, tables: &[Assigned]) -> bool {
    let features: usize = tables.iter().map(|table| table.features().count()).sum();
    let width = own.table.width;
    own.table.kind == Kind::Features && own.columns(Role::Feature).len() == width && features == width
}

fn open_edges(open: Open, path: &Path, clues: Clues, index: Option<&Index>) -> Result<Edges> {
    let is_node = |cell: Cell| index.zip(Id::of(cell)).is_some_and(|(index, id)| index.find(id).is_some());
    let is_node: Option<&dyn Fn(Cell) -> bool> = index.map(|_| &is_node as _);
    Edges::new(open(path, Clues { is_node, ..clues })?, clues.options)
}
