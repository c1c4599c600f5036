//! The layer-wise methods. `decoupled` trains every layer on stores that it refreshes now and then; a phase of
//! `layerwise` trains its model's last layer, on a store that the finished layers make once for each sample.

use std::ops::Range;

use lazygnn_compute::model::{Input, Model, Objective, Order, Part, StoreLayout, Stores, Training, Workspace};
use lazygnn_compute::{Buffer, Element, Matrix, Op, Place, Rows, Sparse};
use lazygnn_graph::packed::{Field, Span};
use lazygnn_sampler::{Layout, Table};

use super::{Programs, SPARSE_INPUT, Turn, Writer, hop};
use crate::batches::Contents;
use crate::options::{Device, Method};

/// A full batch goes through a layer in parts of about this many rows: within a CPU's cache, or enough to fill a GPU.
const CPU_PART_ROWS: usize = 4096;
const GPU_PART_ROWS: usize = 1 << 16;
const MOST_PARTS: usize = 64;

/// Some of a step's seeds, with the fields of their labels and loss weights.
struct Seeds {
    rows: Option<Range<usize>>,
    labels: Field,
    weights: Field,
}

const ALL_SEEDS: Seeds = Seeds { rows: None, labels: Layout::LABELS, weights: Layout::LOSS_WEIGHTS };

impl Writer<'_> {
    pub(super) fn greedy(&self, probe: &mut Contents, training: Training) -> Programs {
        let depth = self.model.architecture().depth;
        let decoupled = self.config.method == Method::Decoupled;
        let one_store = self.stores != StoreLayout::SideBySide;
        let trained = if decoupled { self.share.layers.clone() } else { depth - 1..depth };
        let rows = |stage: usize| self.level_rows(&probe.whole, depth - 1 - stage);
        let stores = self.model.stores(&(0..depth).map(rows).collect::<Vec<_>>(), self.stores, self.is_sparse(0));
        let seeds = self.split_seeds(&mut probe.groups[0]);

        // Under `layerwise` the lower layers no longer change, so they need no copy.
        let frozen =
            if decoupled { Model::new(self.model.architecture(), self.model.element()) } else { self.model.clone() };
        let mut shared = (Workspace::default(), Buffer::new(Element::F32));
        let mut setups = vec![self.aggregate(stores.inputs[0])];
        setups.extend((0..trained.end - 1).map(|stage| self.refresh(&frozen, stage, &stores, &mut shared.0)));
        let (mut steps, mut losses) = (Vec::new(), None);
        for stage in trained.clone() {
            let mut own = (Workspace::default(), Buffer::new(Element::F32));
            let (workspace, gradients) = if one_store { &mut shared } else { &mut own };
            let (parts, history) = self.parts(stage, stores.inputs[stage], &seeds);
            let hops = Vec::from_iter(self.is_sparse(stage).then(|| hop(0, Order::MultiplyFirst)));
            steps.push(self.model.greedy_step(stage, &parts, &hops, training, (workspace, *gradients)));
            losses = Some(history);
        }

        let aggregate = if one_store { Vec::new() } else { std::mem::take(&mut setups[0]) };
        let turns = if one_store {
            // The first turn also goes through the layers below it, which are finished or another rank's.
            let later = setups.split_off(trained.start + 1);
            [setups.concat()].into_iter().chain(later).zip(steps).map(|(setup, step)| Turn { setup, step }).collect()
        } else {
            vec![Turn { setup: setups.concat(), step: vec![Op::Fork(steps)] }]
        };
        let freeze = if decoupled { self.model.copy_weights_to(&frozen) } else { Vec::new() };
        Programs {
            aggregate,
            freeze,
            refresh_every: self.config.lazy_update.unwrap_or(u64::MAX),
            turns,
            pooling: None,
            losses: losses.expect("the last stage is trained"),
            carried: if decoupled { frozen.weight_copies() } else { Vec::new() },
        }
    }

    fn is_sparse(&self, stage: usize) -> bool {
        stage == 0 && self.data.features.sparse().is_some()
    }

    fn level_rows(&self, whole: &Table, level: usize) -> Rows {
        let field = Layout::level(level);
        if self.recipe.schedule.is_fixed { Rows::Fixed(whole.len_of(field)) } else { Rows::Of(field) }
    }

    fn row_ranges(&self, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let usual = if self.config.device == Device::Cpu { CPU_PART_ROWS } else { GPU_PART_ROWS };
        let row_bytes = 4 * (self.model.input_store(Rows::Fixed(0)).columns + 3 * self.config.hidden);
        let is_far = self.stores == StoreLayout::OneAtATime(Place::Far);
        let usual = if is_far { usual.min(self.part_bytes.div_ceil(row_bytes)) } else { usual };
        let parts = rows.div_ceil(usual).min(MOST_PARTS);
        (0..parts).map(move |part| rows * part / parts..rows * (part + 1) / parts)
    }

    /// Cuts a full batch's seeds into parts, and gives each its own fields in `table`.
    fn split_seeds(&self, table: &mut Table) -> Vec<Seeds> {
        if !self.recipe.schedule.is_fixed {
            return vec![ALL_SEEDS];
        }
        let seeds = table.len_of(Layout::LOSS_WEIGHTS);
        let mut add = |field: Field, rows: &Range<usize>| {
            let (Span { start, len }, added) = (table.0[field.0], Field(table.0.len()));
            table.0.push(Span { start: start + rows.start * (len / seeds), len: rows.len() * (len / seeds) });
            added
        };
        let part = |rows| Seeds {
            labels: add(Layout::LABELS, &rows),
            weights: add(Layout::LOSS_WEIGHTS, &rows),
            rows: Some(rows),
        };
        self.row_ranges(seeds).map(part).collect()
    }

    /// The parts of a step of `stage`, and the history of their losses.
    fn parts(&self, stage: usize, store: Matrix, seeds: &[Seeds]) -> (Vec<Part>, Matrix) {
        let seeds = if self.is_sparse(stage) { &[ALL_SEEDS] } else { seeds };
        let whole = self.objective(seeds.len());
        let part = |(index, seeds): (usize, &Seeds)| {
            let input = match &seeds.rows {
                _ if self.is_sparse(stage) => SPARSE_INPUT,
                Some(rows) => Input::Aggregated { store: store.row_range(rows.start, rows.len()), rows: None },
                None => Input::Aggregated {
                    store: store.with_rows(Rows::Of(Layout::SEEDS)),
                    rows: (self.recipe.grouping.groups() > 1).then_some(Layout::level(0)),
                },
            };
            let Seeds { labels, weights, .. } = *seeds;
            Part {
                first_row: seeds.rows.as_ref().map_or(0, |rows| rows.start),
                input,
                objective: Objective { labels, weights, history: whole.history.row_range(index, 1), ..whole },
            }
        };
        (seeds.iter().enumerate().map(part).collect(), whole.history)
    }

    /// Makes the store of the stage after `stage`.
    fn refresh(&self, frozen: &Model, stage: usize, stores: &Stores, workspace: &mut Workspace) -> Vec<Op> {
        let (store, own_hop) = (stores.inputs[stage], self.model.architecture().depth - 1 - stage);
        let aggregated = |store| Input::Aggregated { store, rows: None };
        let parts = match store.rows {
            _ if self.is_sparse(stage) => vec![SPARSE_INPUT],
            Rows::Fixed(rows) => {
                self.row_ranges(rows).map(|rows| aggregated(store.row_range(rows.start, rows.len()))).collect()
            }
            Rows::Of(_) => vec![aggregated(store)],
        };
        let rows = if self.recipe.schedule.is_fixed {
            self.recipe.exact_rows(Layout::level(own_hop - 1), Some(Layout::POSITIONS))
        } else {
            Sparse::Block(Layout::block(own_hop - 1).forward)
        };
        frozen.refresh(stage, stores, &parts, &[hop(own_hop, Order::MultiplyFirst)], rows, workspace)
    }
}
