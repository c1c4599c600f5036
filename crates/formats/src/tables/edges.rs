//! The edge table.

use lazygnn_graph::memory::Spool;
use lazygnn_graph::{Csr, Direction, EdgeSorter, NodeId, Repairs, listed};

use super::cell::{Cell, Texts};
use super::chunk::{Chunk, Row};
use super::header::END_NAMES;
use super::ids::{Id, Index};
use super::numerals::Decimal;
use super::table::Table;
use super::{TableOptions, is_none, pairs};
use crate::error::Result;
use crate::{OnProgress, limits};

const BUILDING: &str = "Building the graph";

pub struct Edges {
    pub table: Table,
    ends: [usize; 2],
    weight: Option<usize>,
    decimal: Option<Decimal>,
}

impl Edges {
    pub fn new(table: Table, options: &TableOptions) -> Result<Self> {
        if table.width == 1 {
            let form = table.describe();
            return Err(table.origin.invalid(format!("needs two columns, but {form} has one; see --delimiter")));
        }
        let first = usize::from(table.width > 2 && table.is_index(0));
        let named = END_NAMES.iter().find_map(|[source, target]| Some([table.named(source)?, table.named(target)?]));
        let ends = named.unwrap_or([first, first + 1]);
        let weight = match options.weight_column.as_deref() {
            None => table.named("weight").filter(|column| !ends.contains(column)),
            Some(name) if is_none(name) || table.width == 0 => None,
            Some(name) => Some(
                table.named(name).or_else(|| table.at(name)).ok_or_else(|| table.no_column("--weight-column", name))?,
            ),
        };
        if weight.is_some_and(|column| ends.contains(&column)) {
            return Err(table.origin.invalid("--weight-column names an end of the edges; positions count from 1"));
        }
        Ok(Self { table, ends, weight, decimal: Decimal::chosen(options.decimal_comma) })
    }

    pub fn describe(&self) -> String {
        let table = &self.table;
        if table.width == 0 {
            return format!("{} is empty.", table.file_name());
        }
        let [source, target] = self.ends.map(|end| table.column(end));
        let weights = self.weight.map_or_else(String::new, |column| format!(", weighted by {}", table.column(column)));
        let unused = (0..table.width).filter(|&column| !self.wanted().contains(&column) && !table.is_index(column));
        let name = |column: usize| {
            table.names.as_ref().map_or_else(|| (column + 1).to_string(), |names| names[column].clone())
        };
        let unused = listed(unused.map(name)).map(|names| format!(" Not used (see --weight-column): {names}."));
        format!("{}: edges from {source} to {target}{weights}.{}", table.describe(), unused.unwrap_or_default())
    }

    fn wanted(&self) -> Vec<usize> {
        self.ends.into_iter().chain(self.weight).collect()
    }

    /// Adds the ends that are not nodes yet, in the order in which they appear.
    pub fn add_nodes(&self, index: &mut Index, names: &mut Texts, progress: OnProgress) -> Result<()> {
        let map = |chunk: &Chunk| {
            let (mut ids, mut texts) = (Vec::new(), Texts::default());
            chunk.rows(|row| {
                for end in self.ends {
                    ids.push(Id::in_row(&row, end)?);
                    texts.push(&row.cell(end).text());
                }
                Ok(())
            })?;
            Ok((ids, texts))
        };
        self.table.read(&self.ends, progress, map, |(ids, texts)| {
            for (id, text) in ids.into_iter().zip(texts.iter()) {
                if index.nodes() == limits::NODES {
                    return Err(self.table.origin.invalid(format!("names over {} nodes", limits::NODES)));
                }
                if index.insert(id) {
                    names.push(text);
                }
            }
            Ok(())
        })
    }

    /// The graph. `nodes_from` says in messages where its nodes came from.
    pub fn read(
        &self,
        index: Index,
        nodes_from: &str,
        direction: Direction,
        progress: OnProgress,
    ) -> Result<(Csr, Repairs)> {
        let nodes = index.nodes();
        if self.weight.is_none() {
            let sorter = EdgeSorter::new(nodes, direction);
            let map = |chunk: &Chunk| {
                let (ends, _) = self.read_chunk(chunk, &index, nodes_from)?;
                Ok(sorter.add(ends.as_chunks().0)?)
            };
            self.table.read(&self.ends, progress, map, Ok)?;
            drop(index);
            progress(BUILDING, 0.0);
            return Ok(sorter.finish()?);
        }
        let mut edges = Spool::default();
        self.table.read(
            &self.wanted(),
            progress,
            |chunk| self.read_chunk(chunk, &index, nodes_from),
            |(ends, weights)| {
                let edges_with_weight = ends.as_chunks().0.iter().zip(weights).filter(|edge| edge.1 > 0.0);
                let words = |(&[source, target], weight): (&[NodeId; 2], f32)| [source.0, target.0, weight.to_bits()];
                Ok(edges.extend(&edges_with_weight.map(words).collect::<Vec<_>>())?)
            },
        )?;
        progress(BUILDING, 0.0);
        let edges =
            edges.iter().map(|[source, target, weight]| (NodeId(source), NodeId(target), f32::from_bits(weight)));
        Csr::from_weighted_edges(nodes, edges, direction).map_err(|cause| self.table.origin.unassembled(cause))
    }

    /// Both ends of each edge in turn, and the weights.
    fn read_chunk(&self, chunk: &Chunk, index: &Index, nodes_from: &str) -> Result<(Vec<NodeId>, Vec<f32>)> {
        let plain = chunk.text_of_rows().filter(|_| self.table.width == 2 && self.ends == [0, 1]);
        let plain = plain.and_then(|(text, delimiter)| pairs::read(text, delimiter, |id| Id::of_number(id as i64)));
        let (ids, weights) = plain.map_or_else(|| self.read_cells(chunk), |ids| Ok((ids, Vec::new())))?;
        let ends = index.find_all(&ids).map_err(|place| {
            let reason = match index.is_numbered() {
                true => format!("is no node: the rows of {nodes_from} are nodes 0 to {}", index.nodes() - 1),
                false => format!("is the id of no node in {nodes_from}"),
            };
            chunk.at_row(place / 2, |row| row.refuse(self.ends[place % 2], &reason))
        })?;
        Ok((ends, weights))
    }

    fn read_cells(&self, chunk: &Chunk) -> Result<(Vec<Id>, Vec<f32>)> {
        let (mut ids, mut weights) = (Vec::new(), Vec::new());
        chunk.rows(|row| {
            ids.extend([Id::in_row(&row, self.ends[0])?, Id::in_row(&row, self.ends[1])?]);
            self.weight.map_or(Ok(()), |column| self.read_weight(&row, column).map(|weight| weights.push(weight)))
        })?;
        Ok((ids, weights))
    }

    fn read_weight(&self, row: &Row, column: usize) -> Result<f32> {
        let weight = match (row.cell(column), self.decimal) {
            (Cell::Int(value), _) => Some(value as f64),
            (Cell::Float(value), _) => Some(value),
            (Cell::Text(text), Some(decimal)) => decimal.read(text),
            (Cell::Text(text), None) => match text.parse() {
                Ok(value) => Some(value),
                Err(_) => match (Decimal::Point.read(text), Decimal::Comma.read(text)) {
                    (Some(point), Some(comma)) if point != comma => return Err(row.refuse(column, Decimal::AMBIGUOUS)),
                    (point, comma) => point.or(comma),
                },
            },
            (Cell::Blank | Cell::List(_), _) => None,
        };
        let weight = weight.map(|weight| weight as f32).filter(|weight| weight.is_finite() && *weight >= 0.0);
        weight.ok_or_else(|| row.refuse(column, "is not a finite weight of 0 or more; see --weight-column"))
    }
}
