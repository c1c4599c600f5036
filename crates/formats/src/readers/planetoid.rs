//! Planetoid: `ind.NAME.{x,y,tx,ty,allx,ally,graph,test.index}`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use lazygnn_graph::{Csr, Direction, Features, Labels, NodeId, RawFeatures};

use crate::error::{Origin, Result};
use crate::numpy::{Array, Entry, PickleFile, SparseMatrix, sparse_features};
use crate::parts::{Parts, join3};
use crate::{labels, text};

const PARTS: [&str; 8] = ["x", "y", "tx", "ty", "allx", "ally", "graph", "test.index"];
const VALIDATION_NODES: usize = 500;

/// The `NAME` of a Planetoid file.
pub fn name_of(path: &Path) -> Option<&str> {
    let rest = path.file_name()?.to_str()?.strip_prefix("ind.")?;
    PARTS.iter().find_map(|part| rest.strip_suffix(part)?.strip_suffix('.'))
}

/// The data sets that the sorted `paths` belong to.
pub fn names(paths: &[PathBuf]) -> Vec<String> {
    let mut names: Vec<_> = paths.iter().filter_map(|path| name_of(path)).map(str::to_owned).collect();
    names.dedup();
    names
}

/// The features and one-hot labels of some of the nodes.
struct Table {
    x: SparseMatrix,
    y: Array,
}

impl Table {
    fn open(x: &Path, y: &Path) -> Result<Self> {
        let (x, y) = (PickleFile::open(x)?.sparse_matrix()?, PickleFile::open(y)?.array()?);
        if x.rows != y.rows {
            return Err(y.origin().invalid(format!("has {} rows, but its features have {}", y.rows, x.rows)));
        }
        labels::check_classes(y.origin(), y.columns)?;
        Ok(Self { x, y })
    }

    fn check_widths(&self, all: &Self) -> Result<()> {
        let widths =
            [(&self.x.origin, self.x.columns, all.x.columns), (self.y.origin(), self.y.columns, all.y.columns)];
        match widths.into_iter().find(|(_, own, other)| own != other) {
            Some((origin, own, other)) => {
                Err(origin.invalid(format!("has {own} columns, but other nodes have {other}")))
            }
            None => Ok(()),
        }
    }

    /// Gives row `k` to node `ids[k]`. A row of zeros leaves its node unlabelled.
    fn place(&self, ids: &[NodeId], entries: &mut Vec<Entry>, labels: &mut Labels) -> Result<()> {
        entries
            .extend(self.x.feature_entries()?.into_iter().map(|entry| Entry { row: ids[entry.row.index()], ..entry }));
        for (row, flags) in self.y.to_vec::<bool>()?.chunks(self.y.columns).enumerate() {
            let mut classes = (0..flags.len()).filter(|&class| flags[class]);
            match (classes.next(), classes.next()) {
                (Some(class), None) => labels.set(ids[row], [class]),
                (Some(_), Some(_)) => return Err(self.y.origin().invalid(format!("row {row} has several classes"))),
                (None, _) => {}
            }
        }
        Ok(())
    }
}

pub fn read(folder: &Path, name: &str, direction: Direction) -> Result<Parts> {
    let [x, y, tx, ty, allx, ally, graph, index] = PARTS.map(|part| folder.join(format!("ind.{name}.{part}")));
    let (all, (train, test), edges) = join3(
        || Table::open(&allx, &ally),
        || Ok((Table::open(&x, &y)?, Table::open(&tx, &ty)?)),
        || PickleFile::open(&graph)?.edges(),
    )?;
    train.check_widths(&all)?;
    test.check_widths(&all)?;
    if train.x.rows > all.x.rows {
        return Err(train.x.origin.invalid(format!("has more rows than the {} of allx", all.x.rows)));
    }

    // A node with no row of its own is known from its edges alone, which bounds the ids.
    let test_ids = read_test_ids(&index, test.x.rows, all.x.rows, all.x.rows + test.x.rows + 2 * edges.len())?;
    let nodes = test_ids.iter().max().map_or(all.x.rows, |last| last.index() + 1);
    let first_ids: Vec<_> = (0..all.x.rows as u32).map(NodeId).collect();
    let (mut entries, mut labels) = (Vec::new(), Labels::single(nodes, all.y.columns));
    all.place(&first_ids, &mut entries, &mut labels)?;
    test.place(&test_ids, &mut entries, &mut labels)?;

    let absent = nodes - all.x.rows - test.x.rows;
    let note = format!("Nodes that test.index skips, and so have all-zero features: {absent}.");
    let (train_ids, rest) = first_ids.split_at(train.x.rows);
    let val_ids = &rest[..rest.len().min(VALIDATION_NODES)];
    Ok(Parts {
        format: "Planetoid",
        graph: Csr::from_edges(nodes, edges.iter().copied(), direction)
            .map_err(|cause| Origin::of(&graph).invalid(cause))?,
        train_graph: None,
        features: RawFeatures::Matrix(Features::Sparse(sparse_features(
            &Origin::of(folder),
            nodes,
            all.x.columns,
            entries,
        )?)),
        labels,
        split: Some(
            [(y, train_ids), (ally, val_ids), (index, &test_ids)].map(|(path, ids)| (Origin::of(&path), ids.to_vec())),
        ),
        notes: (absent > 0).then_some(note).into_iter().collect(),
    })
}

/// `rows` different ids in `first..end`.
fn read_test_ids(path: &Path, rows: usize, first: usize, end: usize) -> Result<Vec<NodeId>> {
    let (mut ids, mut seen) = (Vec::new(), HashSet::new());
    text::for_each_row(path, |row| {
        let mut id = [NodeId(0)];
        row.parse(&mut id)?;
        ids.extend(id);
        match id[0].index() {
            id if id < first => Err(row.invalid(format!("names node {id}, which is a row of allx"))),
            id if id >= end => Err(row.invalid(format!("names node {id}, which is beyond the graph"))),
            id if !seen.insert(id) => Err(row.invalid(format!("names node {id} a second time"))),
            _ => Ok(()),
        }
    })?;
    if ids.len() != rows {
        return Err(Origin::of(path).invalid(format!("lists {} nodes, but tx has {rows} rows", ids.len())));
    }
    Ok(ids)
}
