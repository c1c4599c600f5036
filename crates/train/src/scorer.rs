//! Exact logits for a set of nodes, at the cost of only their receptive field.

use std::sync::{Arc, OnceLock};

use lazygnn_compute::model::{self, FeatureSource, HopSize, Inference, Model};
use lazygnn_compute::{Backend, Element, Footprint, Frame, Matrix, Op, ProgramId, Rows, Slot, Sparse, Work};
use lazygnn_graph::packed::append;
use lazygnn_graph::{Key, Locality, NodeId, Normalisation, Operator};
use lazygnn_sampler::{Layout, Neighbourhood, Table, pack_features, positions};
use rayon::prelude::*;

use crate::Result;
use crate::data::{Data, FeatureRows};
use crate::hardware::Hardware;
use crate::host_features::{HostAggregator, feature_matrix};
use crate::metrics::Logits;
use crate::options::FeaturesOn;

/// The working space of one chunk of rows: within a CPU's last cache, or enough to fill a GPU.
const CPU_CHUNK_BYTES: usize = 12 << 20;
const GPU_CHUNK_BYTES: usize = 256 << 20;

/// What scoring any nodes of a graph needs.
pub struct Scoring {
    pub operator: Arc<Operator>,
    /// Dense features, if the back end holds them.
    pub features: Option<Matrix>,
    locality: OnceLock<Locality>,
    element: Element,
    chunk_bytes: usize,
}

impl Scoring {
    pub fn new(data: &Data, normalisation: Normalisation, hardware: &Hardware) -> Self {
        let usual = if hardware.gpu.is_some() { GPU_CHUNK_BYTES } else { CPU_CHUNK_BYTES };
        Self {
            operator: Arc::new(Operator::new(data.graph.clone(), normalisation)),
            features: None,
            locality: OnceLock::new(),
            element: hardware.element(),
            chunk_bytes: hardware.budget.map_or(usual, |budget| usual.min(budget / 8)),
        }
    }

    pub fn place_features(&mut self, data: &Data, hardware: &Hardware, place: FeaturesOn) {
        self.features = match &data.features {
            FeatureRows::Dense(dense) if hardware.gpu.is_none() || place == FeaturesOn::Device => {
                Some(feature_matrix(dense, self.element))
            }
            _ => None,
        };
    }

    pub fn share_features(&self, backend: &mut impl Backend, data: &Data) -> Result<()> {
        let (Some(matrix), FeatureRows::Dense(dense)) = (self.features, &data.features) else { return Ok(()) };
        Ok(backend.share(matrix.buffer, dense)?)
    }

    /// The first layer's aggregated input is kept between calls if it takes at most `spare_bytes`.
    pub fn plan<'a>(
        &self,
        model: &Model,
        data: &'a Data,
        wanted: &'a [NodeId],
        spare_bytes: usize,
    ) -> Result<ScorerPlan<'a>> {
        ScorerPlan::new(self, model, data, wanted, spare_bytes)
    }
}

/// A scorer that has not been given memory yet.
pub struct ScorerPlan<'a> {
    data: &'a Data,
    wanted: &'a [NodeId],
    /// Where each wanted node's logits come out, if not in its own place.
    rows_of_wanted: Option<Vec<u32>>,
    /// The targets of the first layer.
    outer_targets: Vec<NodeId>,
    words: Vec<u32>,
    table: Table,
    /// Fills the kept first-layer input, once.
    setup: Vec<Op>,
    inference: Inference,
    streaming: Option<(Model, Sparse)>,
}

impl<'a> ScorerPlan<'a> {
    fn new(scoring: &Scoring, model: &Model, data: &'a Data, wanted: &'a [NodeId], spare_bytes: usize) -> Result<Self> {
        let Scoring { ref operator, features, chunk_bytes, .. } = *scoring;
        let depth = model.architecture().depth;
        let mut around = Neighbourhood::new(&operator.graph, wanted, depth);
        // Any layer but the last may be as wide as the hidden ones.
        let wide_entries = around.entries[1..depth].iter().sum();
        let is_reordered = operator.graph.gains_from_locality(wide_entries, model.architecture().hidden);
        if is_reordered {
            around.sort(scoring.locality.get_or_init(|| operator.graph.locality()));
        }
        let positions = positions(&around.nodes, operator.graph.nodes());
        let rows_of_wanted = is_reordered.then(|| wanted.iter().map(|node| positions[node.index()]).collect());
        let (mut words, mut table) = (Vec::new(), Table::empty(0));
        let targets = around.levels[depth - 1];
        table.set(Layout::OUTER_TARGETS, append(&mut words, &around.nodes[..targets]));
        table.set(Layout::POSITIONS, append(&mut words, &positions));
        let size = |hop| HopSize {
            sources: around.levels[hop + 1],
            targets: around.levels[hop],
            entries: around.entries[hop],
        };
        let neighbourhood = model::Neighbourhood {
            operator: operator.clone(),
            nodes: Layout::OUTER_TARGETS,
            positions: Layout::POSITIONS,
            hops: (0..depth).map(size).collect(),
        };

        let rows = Sparse::Graph {
            operator: operator.clone(),
            targets: Layout::OUTER_TARGETS.into(),
            positions: None,
            fanout: None,
        };
        let store = model.input_store(Rows::Fixed(targets));
        let (mut setup, mut streaming) = (Vec::new(), None);
        let source = match (&data.features, features) {
            (FeatureRows::Sparse(sparse), _) => {
                table.set_block(Layout::SOURCE_FEATURES.forward, pack_features(&mut words, sparse, &around.nodes)?);
                FeatureSource::Sparse(Layout::SOURCE_FEATURES.forward)
            }
            (_, Some(features)) if store.end(&[]) * store.element().bytes() <= spare_bytes => {
                setup = model.aggregate_features(store, features, Layout::OUTER_TARGETS, rows);
                FeatureSource::Aggregated(store)
            }
            (_, Some(features)) => FeatureSource::Resident(features),
            (_, None) => {
                streaming = Some((model.clone(), rows));
                FeatureSource::Streamed(Layout::AGGREGATED)
            }
        };
        let first_columns = if data.features.sparse().is_some() { 0 } else { store.columns };
        let row_bytes = 4 * (first_columns + 3 * model.architecture().hidden);
        let inference = model.inference(&neighbourhood, source, (chunk_bytes / row_bytes).max(1));
        let mut outer_targets = around.nodes;
        outer_targets.truncate(if streaming.is_some() { targets } else { 0 });
        Ok(Self { data, wanted, rows_of_wanted, outer_targets, words, table, setup, inference, streaming })
    }

    /// Of each call after the first.
    pub fn work(&self) -> Work {
        let passes = self.inference.passes.iter();
        passes.fold(Work::default(), |work, pass| work + Work::of(&pass.ops, &self.table.0, &self.words))
    }

    /// Adds its buffers to `footprint`, and returns the size of its node lists.
    pub fn add_to(&self, footprint: &mut Footprint) -> usize {
        footprint.add(&self.setup, &self.table.0);
        self.inference.passes.iter().for_each(|pass| footprint.add(&pass.ops, &self.table.0));
        4 * self.words.len()
    }

    /// All that the back end holds while this alone runs.
    pub fn bytes(&self) -> usize {
        let mut footprint = Footprint::default();
        self.add_to(&mut footprint) + footprint.buffer_bytes() + footprint.graph_bytes()
    }

    pub fn load<B: Backend>(self, backend: &mut B) -> Result<Scorer<'a, B>> {
        let Self { data, wanted, rows_of_wanted, outer_targets, mut words, table, setup, inference, streaming } = self;
        let mut slot = backend.new_slot()?;
        slot.fill(&mut words)?;
        slot.send()?;
        let setup = (!setup.is_empty()).then(|| backend.load(setup, &table.0)).transpose()?;
        let mut passes = Vec::new();
        for pass in inference.passes {
            passes.push((backend.load(pass.ops, &table.0)?, pass.streamed));
        }
        let stream = match (streaming, &data.features) {
            (Some((model, rows)), FeatureRows::Dense(features)) => Some(Stream {
                host: HostAggregator::new(&model, features, rows)?,
                slot: backend.new_slot()?,
                words,
                outer_targets,
            }),
            _ => None,
        };
        Ok(Scorer { data, wanted, rows_of_wanted, slot, table, setup, passes, logits: inference.logits, stream })
    }
}

pub struct Scorer<'a, B: Backend> {
    data: &'a Data,
    wanted: &'a [NodeId],
    rows_of_wanted: Option<Vec<u32>>,
    slot: B::Slot,
    table: Table,
    setup: Option<ProgramId>,
    passes: Vec<(ProgramId, Option<std::ops::Range<usize>>)>,
    logits: Matrix,
    stream: Option<Stream<B>>,
}

/// Brings aggregated features from the host a chunk at a time.
struct Stream<B: Backend> {
    host: HostAggregator,
    slot: B::Slot,
    words: Vec<u32>,
    outer_targets: Vec<NodeId>,
}

impl<'a, B: Backend> Scorer<'a, B> {
    /// With the weights that the back end holds now.
    pub fn logits(&mut self, backend: &mut B) -> Result<Logits<'a>> {
        let frame = Frame { spans: &self.table.0, key: Key::default(), step: 0 };
        if let Some(setup) = self.setup.take() {
            backend.run(setup, &mut self.slot, frame)?;
            backend.unload(setup)?;
        }
        for (program, streamed) in &self.passes {
            let (Some(chunk), Some(Stream { host, slot, words, outer_targets })) = (streamed, &mut self.stream) else {
                backend.run(*program, &mut self.slot, frame)?;
                continue;
            };
            let mut table = Table::empty(0);
            words.clear();
            table.set(Layout::OUTER_TARGETS, append(words, &outer_targets[chunk.clone()]));
            host.append(words, &mut table, frame.key)?;
            slot.fill(words)?;
            slot.send()?;
            backend.run(*program, slot, Frame { spans: &table.0, ..frame })?;
        }
        let mut values = backend.read(self.logits)?;
        if let Some(rows) = &self.rows_of_wanted {
            let (width, computed) = (self.logits.columns, std::mem::take(&mut values));
            values = vec![0.0; computed.len()];
            let place =
                |(out, &row): (&mut [f32], &u32)| out.copy_from_slice(&computed[row as usize * width..][..width]);
            values.par_chunks_mut(width).zip(rows).for_each(place);
        }
        Ok(Logits { values, nodes: self.wanted, labels: &self.data.labels })
    }

    pub fn unload(self, backend: &mut B) -> Result<()> {
        let mut programs = self.setup.into_iter().chain(self.passes.into_iter().map(|pass| pass.0));
        Ok(programs.try_for_each(|program| backend.unload(program))?)
    }
}
