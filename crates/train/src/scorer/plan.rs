//! A scorer that has not been given memory yet.

use lazygnn_compute::model::{self, Chunking, FeatureSource, HopSize, Inference, Model};
use lazygnn_compute::{Footprint, Op, Place, Rows, Sparse, Work};
use lazygnn_graph::NodeId;
use lazygnn_graph::packed::append;
use lazygnn_sampler::{Layout, Neighbourhood, Table, pack_features, positions};

use super::Scoring;
use crate::Result;
use crate::data::Data;
use crate::hardware::Hardware;
use crate::needs::Needs;

/// The first layer's aggregated input is kept between calls up to this size, and a quarter of the budget.
const MOST_KEPT_BYTES: usize = 2 << 30;
/// Ranks share a layer in chunks of at least this many rows.
const LEAST_SHARED_ROWS: usize = 128;

pub struct ScorerPlan<'a> {
    pub(super) data: &'a Data,
    pub(super) hardware: &'a Hardware,
    pub(super) wanted: &'a [NodeId],
    /// The place among the wanted nodes of each row of logits, if it is not the row's own.
    pub(super) places: Option<Vec<u32>>,
    pub(super) words: Vec<u32>,
    pub(super) table: Table,
    /// Fills the kept first-layer input, once.
    pub(super) setup: Vec<Op>,
    pub(super) inference: Inference,
    pub(super) chunking: Chunking,
    /// Of the widest layer.
    width: usize,
    /// The model and its first layer's rows, if the host aggregates those.
    pub(super) streaming: Option<(Model, Sparse)>,
    /// Of each call after the first, by all the ranks together.
    pub work: Work,
}

impl<'a> Scoring<'a> {
    /// The fastest plan that `fits`, or else the smallest. One that `is_repeated` may keep its first layer's input.
    pub fn plan(
        &self,
        model: &Model,
        wanted: &'a [NodeId],
        is_repeated: bool,
        fits: impl Fn(&ScorerPlan<'a>) -> bool,
    ) -> Result<ScorerPlan<'a>> {
        let Self { data, hardware, ref operator, features, chunk_bytes } = *self;
        let (mut words, mut table) = (Vec::new(), Table::empty(0));
        let (neighbourhood, places) = self.neighbourhood(model, wanted, &mut words, &mut table)?;
        let rows = Sparse::Graph {
            operator: operator.clone(),
            targets: Layout::OUTER_TARGETS.into(),
            positions: None,
            fanout: None,
        };
        let store = model.input_store(Rows::Fixed(table.len_of(Layout::OUTER_TARGETS)));
        let source = match features {
            _ if data.features.sparse().is_some() => FeatureSource::Sparse(Layout::SOURCE_FEATURES.forward),
            Some(features) => FeatureSource::Resident(features),
            None => FeatureSource::Streamed(Layout::SENT),
        };
        let first_columns = if data.features.sparse().is_some() { 0 } else { store.columns };
        let rows_in = |bytes: usize| (bytes / (4 * (first_columns + 3 * model.architecture().hidden))).max(1);
        let alone = Chunking { rows: rows_in(chunk_bytes), place: Place::Near, rank: 0, ranks: 1 };
        let (rank, ranks) = (hardware.ranks.rank, hardware.ranks.count);
        let shared_rows = if ranks > 1 { wanted.len().div_ceil(ranks).max(LEAST_SHARED_ROWS) } else { usize::MAX };

        let may_keep =
            is_repeated && store.end(&[]) * store.element().bytes() <= MOST_KEPT_BYTES.min(hardware.near_budget() / 4);
        let kept = features.filter(|_| may_keep).map(|features| {
            let setup = model.aggregate_features(store, features, Layout::OUTER_TARGETS, rows.clone());
            (setup, FeatureSource::Aggregated(store), Place::Near, alone.rows)
        });
        let streaming = matches!(source, FeatureSource::Streamed(_)).then(|| (model.clone(), rows));
        let (setup, inference, work) = (Vec::new(), Inference { passes: Vec::new(), logits: store }, Work::default());
        let mut plan = ScorerPlan {
            data,
            hardware,
            wanted,
            places,
            words,
            table,
            setup,
            inference,
            chunking: alone,
            width: model.architecture().hidden.max(model.architecture().classes),
            streaming,
            work,
        };
        // The more rows a chunk has, the more of them share each row that is read from far away. But what is repeated
        // stays loaded, and leaves that room to the steps.
        let large = (!is_repeated)
            .then(|| (Vec::new(), source, Place::Far, rows_in(chunk_bytes.max(hardware.near_budget() / 4))));
        let [near, far] = [Place::Near, Place::Far].map(|place| (Vec::new(), source, place, alone.rows));
        let mut choices = [kept, Some(near), large, Some(far)].into_iter().flatten().peekable();
        while let Some((setup, source, place, rows)) = choices.next() {
            plan.chunking = Chunking { rows: rows.min(shared_rows), place, rank, ranks };
            (plan.setup, plan.inference) = (setup, model.inference(&neighbourhood, source, plan.chunking));
            if choices.peek().is_none() || fits(&plan) {
                let whole = is_repeated.then(|| model.inference(&neighbourhood, source, Chunking { place, ..alone }));
                let passes = whole.iter().flat_map(|whole| &whole.passes);
                plan.work = passes.fold(work, |work, pass| work + Work::of(&pass.ops, &plan.table.0, &plan.words));
                break;
            }
        }
        Ok(plan)
    }

    /// Lists the nodes that `wanted` depend on, and gives [`ScorerPlan::places`].
    fn neighbourhood(
        &self,
        model: &Model,
        wanted: &[NodeId],
        words: &mut Vec<u32>,
        table: &mut Table,
    ) -> Result<(model::Neighbourhood, Option<Vec<u32>>)> {
        let (graph, depth) = (&self.operator.graph, model.architecture().depth);
        let mut around = Neighbourhood::new(graph, wanted, depth);
        // Any layer but the last may be as wide as the hidden ones.
        let is_reordered =
            graph.gains_from_locality(around.entries[1..depth].iter().sum(), model.architecture().hidden);
        if is_reordered {
            around.sort(graph.locality());
        }
        let positions = positions(&around.nodes, graph.nodes());
        let places = is_reordered.then(|| {
            let mut places = vec![0; wanted.len()];
            wanted.iter().zip(0..).for_each(|(node, place)| places[positions[node.index()] as usize] = place);
            places
        });
        words.reserve_exact(around.levels[depth - 1] + positions.len() + 4);
        table.set(Layout::OUTER_TARGETS, append(words, &around.nodes[..around.levels[depth - 1]]));
        table.set(Layout::POSITIONS, append(words, &positions));
        if let Some(sparse) = self.data.features.sparse() {
            table.set_block(Layout::SOURCE_FEATURES.forward, pack_features(words, sparse, &around.nodes)?);
        }
        let size = |hop| HopSize {
            sources: around.levels[hop + 1],
            targets: around.levels[hop],
            entries: around.entries[hop],
        };
        let (operator, hops) = (self.operator.clone(), (0..depth).map(size).collect());
        Ok((
            model::Neighbourhood { operator, nodes: Layout::OUTER_TARGETS, positions: Layout::POSITIONS, hops },
            places,
        ))
    }

    /// A plan for scoring once, with nothing else loaded, and what the process then holds.
    pub fn plan_alone(&self, model: &Model, wanted: &'a [NodeId]) -> Result<(ScorerPlan<'a>, Needs)> {
        let needs = |plan: &ScorerPlan<'_>| {
            let mut footprint = Footprint::default();
            plan.add_to(&mut footprint) + self.needs_with(footprint)
        };
        let plan = self.plan(model, wanted, false, |plan| self.hardware.has_room(needs(plan)))?;
        let needs = needs(&plan);
        Ok((plan, needs))
    }
}

impl ScorerPlan<'_> {
    /// Adds its buffers to `footprint`, and returns what else it needs.
    pub fn add_to(&self, footprint: &mut Footprint) -> Needs {
        footprint.add(&self.setup, &self.table.0);
        self.inference.passes.iter().for_each(|pass| footprint.add(&pass.ops, &self.table.0));
        let streamed = self.streaming.as_ref().map_or(Needs::default(), |(model, _)| {
            let chunk =
                model.input_store(Rows::Fixed(self.chunking.rows.min(self.table.len_of(Layout::OUTER_TARGETS))));
            self.hardware.slot_needs(1, chunk.end(&[]) * chunk.element().bytes() / 4 + self.chunking.rows)
        });
        // On disk, an operation maps a chunk of two results at once.
        let results =
            4 * if self.is_on_disk() { 2 * self.width * self.chunking.rows } else { self.inference.logits.end(&[]) };
        self.hardware.slot_needs(1, self.words.len()) + streamed + Needs::on_host(results)
    }

    /// Whether the layers' results, and the logits, wait there.
    pub(super) fn is_on_disk(&self) -> bool {
        self.hardware.gpu.is_none() && self.chunking.place == Place::Far
    }
}
