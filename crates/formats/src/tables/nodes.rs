//! The node, feature and label tables, joined into one account of the nodes.

use std::collections::HashSet;

use bytemuck::Pod;
use lazygnn_graph::memory::release;
use lazygnn_graph::{Column, Labels, NodeId, Pages, RawFeatures, column_key, listed};

use super::cell::{Cell, Texts};
use super::chunk::{Chunk, refusal};
use super::classes::LabelColumns;
use super::features::{self, Gathered};
use super::ids::{Id, Index};
use super::numerals::Decimal;
use super::roles::{Assigned, Role, split_part};
use super::{Kind, TableOptions};
use crate::error::Result;
use crate::parts::{SplitLists, check_rows};
use crate::{OnProgress, limits};

const REPEATED: &str = "is the id of an earlier row too; remove one, or see --id-column";

/// Which node each row of a table is.
pub struct Placement {
    pub nodes: usize,
    /// `None` if row `r` is node `r`.
    rows: Option<Vec<NodeId>>,
}

impl Placement {
    pub fn in_order(nodes: usize) -> Self {
        Self { nodes, rows: None }
    }

    pub fn node(&self, row: usize) -> NodeId {
        self.rows.as_ref().map_or(NodeId(row as u32), |nodes| nodes[row])
    }

    /// A value for each node, from those of some rows.
    pub fn spread<T: Pod>(&self, values: impl Iterator<Item = (usize, T)>, missing: T) -> Result<Pages<T>> {
        let mut spread = Pages::bulk(self.nodes)?;
        spread.fill(missing);
        values.for_each(|(row, value)| spread[self.node(row).index()] = value);
        release(&spread);
        Ok(spread)
    }
}

/// What one table holds, in its own order of rows.
#[derive(Default)]
pub struct Contents {
    rows: usize,
    ids: Vec<Id>,
    pub names: Texts,
    labels: Texts,
    parts: Vec<Option<u8>>,
    features: Vec<Gathered>,
}

impl Contents {
    /// With `as_matrix`, the table is an array of features that is read later, as it is.
    pub fn read(source: &Assigned, as_matrix: bool, options: &TableOptions, progress: OnProgress) -> Result<Self> {
        let table = &source.table;
        if let Some(array) = table.array().filter(|_| as_matrix) {
            return Ok(Self { rows: array.feature_rows()?, ..Self::default() });
        }
        table.check_width(table.width)?;
        let (id, split, label_columns) =
            (source.column(Role::Id), source.column(Role::Split), source.columns(Role::Label));
        let labels = LabelColumns { table, columns: &label_columns, options };
        let decimal = Decimal::chosen(options.decimal_comma);
        let empty = || Self {
            features: source.features().map(|(column, categorical)| Gathered::new(column, categorical)).collect(),
            ..Self::default()
        };
        let map = |chunk: &Chunk| {
            let mut part = empty();
            chunk.rows(|row| {
                part.rows += 1;
                if let Some(column) = id {
                    part.ids.push(Id::in_row(&row, column)?);
                    part.names.push(&row.cell(column).text());
                }
                if let Some(column) = split {
                    let reason = "is not `train`, `val`, `test` or blank; see --split-column and --ignore-column";
                    part.parts.push(split_part(&row.cell(column).text()).ok_or_else(|| row.refuse(column, reason))?);
                }
                labels.gather(&row, &mut part.labels)?;
                part.features.iter_mut().try_for_each(|column| column.push(&row, decimal))
            })?;
            Ok(part)
        };
        let (mut all, ignored) = (empty(), source.columns(Role::Ignored));
        let wanted: Vec<_> = (0..table.width).filter(|column| ignored.binary_search(column).is_err()).collect();
        table.read(&wanted, progress, map, |part| {
            all.rows += part.rows;
            all.ids.extend(part.ids);
            all.names.append(&part.names);
            all.labels.append(&part.labels);
            all.parts.extend(part.parts);
            all.features.iter_mut().zip(part.features).try_for_each(|(all, part)| all.append(part))?;
            if all.rows > limits::NODES {
                Err(table.origin.invalid(format!("has over {} rows", limits::NODES)))
            } else {
                Ok(())
            }
        })?;
        Ok(all)
    }

    /// The nodes that this table's rows are.
    pub fn index(&self, source: &Assigned) -> Result<Index> {
        if self.rows == 0 {
            return Err(source.table.origin.invalid("has no rows"));
        }
        if source.column(Role::Id).is_none() {
            return Ok(Index::numbered(self.rows));
        }
        let mut index = Index::hashed(self.rows);
        match self.ids.iter().position(|&id| !index.insert(id)) {
            Some(row) => Err(self.refuse_id(source, row, REPEATED)),
            None => Ok(index),
        }
    }

    /// Joins a table by id if it has ids, and else by the order of its rows.
    pub fn join(&self, source: &Assigned, index: &Index, nodes_from: &str) -> Result<Placement> {
        let nodes = index.nodes();
        if source.column(Role::Id).is_none() {
            return check_rows(&source.table.origin, self.rows, nodes).map(|()| Placement::in_order(nodes));
        }
        let unknown = |row| self.refuse_id(source, row, &format!("is the id of no node in {nodes_from}"));
        let rows = index.find_all(&self.ids).map_err(unknown)?;
        let mut seen = vec![false; nodes];
        match rows.iter().position(|node| std::mem::replace(&mut seen[node.index()], true)) {
            Some(row) => Err(self.refuse_id(source, row, REPEATED)),
            None => Ok(Placement { nodes, rows: Some(rows) }),
        }
    }

    fn refuse_id(&self, source: &Assigned, row: usize, reason: &str) -> crate::Error {
        let (table, column) = (&source.table, source.column(Role::Id).unwrap_or(0));
        table.invalid_row(row, refusal(table, column, Cell::Text(self.names.get(row)), reason))
    }
}

/// All that the tables say of the nodes.
pub struct Nodes {
    matrix: Option<RawFeatures>,
    columns: Vec<Column>,
    pub labels: Labels,
    pub class_names: Vec<String>,
    pub split: Option<SplitLists>,
    pub notes: Vec<String>,
}

impl Nodes {
    pub fn new(nodes: usize) -> Self {
        let labels = Labels::single(nodes, 0);
        Self { matrix: None, columns: Vec::new(), labels, class_names: Vec::new(), split: None, notes: Vec::new() }
    }

    pub fn add(
        &mut self,
        source: &Assigned,
        contents: Contents,
        placement: &Placement,
        options: &TableOptions,
    ) -> Result<()> {
        let table = &source.table;
        self.notes.push(source.describe());
        let is_total = |id: &&str| ["total", "grand total", "sum"].iter().any(|word| id.eq_ignore_ascii_case(word));
        if let Some(id) = contents.names.iter().next_back().filter(is_total) {
            self.notes.push(format!("The last row, `{id}`, is read as a node. If it holds totals, delete it."));
        }
        if let Some(array) = table.array().filter(|_| table.kind == Kind::Features && contents.features.is_empty()) {
            self.matrix = source.features().next().map(|_| array.to_raw_features()).transpose()?;
        }
        let unnamed = self.columns.iter().filter(|column| column.name.starts_with('[')).count();
        let decimal = Decimal::chosen(options.decimal_comma);
        self.columns.extend(features::finish(table, contents.features, decimal, placement, unnamed)?);
        table.check_width(self.columns.len())?;
        let mut seen = HashSet::new();
        if let Some(column) = self.columns.iter().find(|column| !seen.insert(column_key(&column.name))) {
            return Err(table
                .origin
                .invalid(format!("has a second feature column named {}", Cell::Text(&column.name))));
        }

        let columns = &source.columns(Role::Label);
        if !columns.is_empty() {
            let labels = LabelColumns { table, columns, options };
            (self.labels, self.class_names) = labels.finish(&contents.labels, placement, &mut self.notes)?;
        }
        if contents.parts.iter().any(Option::is_some) {
            let rows = |part| contents.parts.iter().enumerate().filter(move |(_, own)| **own == Some(part));
            let list = |part| (table.origin.clone(), rows(part).map(|(row, _)| placement.node(row)).collect());
            self.split = Some([0, 1, 2].map(list));
        }
        Ok(())
    }

    pub fn take_features(&mut self) -> RawFeatures {
        let columns = std::mem::take(&mut self.columns);
        let missing: Vec<_> = columns.iter().map(|column| column.cells.missing()).collect();
        let gapped = columns.iter().zip(&missing).filter(|column| *column.1 > 0).map(|column| &column.0.name);
        if let Some(names) = listed(gapped) {
            self.notes
                .push(format!("Missing feature values, to be imputed: {}, in {names}.", missing.iter().sum::<usize>()));
        }
        self.matrix.take().unwrap_or(if columns.is_empty() {
            RawFeatures::Absent
        } else {
            RawFeatures::Columns(columns)
        })
    }
}
