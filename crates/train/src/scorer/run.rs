//! A scorer on a back end.

use std::ops::Range;

use lazygnn_compute::model::{Chunking, Model};
use lazygnn_compute::{Backend, Element, Frame, Matrix, ProgramId, Rows, Slot};
use lazygnn_graph::packed::append;
use lazygnn_graph::{Key, NodeId, Pages};
use lazygnn_sampler::{Layout, Table};

use super::ScorerPlan;
use crate::data::{Data, FeatureRows};
use crate::host_features::{HostAggregator, append_rows};
use crate::metrics::Logits;
use crate::ranks::Purpose;
use crate::{Ranks, Result};

pub struct Scorer<'a, B: Backend> {
    data: &'a Data,
    ranks: &'a Ranks,
    wanted: &'a [NodeId],
    places: Option<Vec<u32>>,
    slot: B::Slot,
    table: Table,
    setup: Option<ProgramId>,
    passes: Vec<Pass>,
    chunking: Chunking,
    logits: Matrix,
    logits_go_to_disk: bool,
    stream: Option<Stream<B>>,
}

struct Pass {
    program: Option<ProgramId>,
    streamed: Option<Range<usize>>,
    shared: Option<Matrix>,
}

/// Brings aggregated features from the host a chunk at a time.
struct Stream<B: Backend> {
    host: HostAggregator,
    slot: B::Slot,
    words: Vec<u32>,
    outer_targets: Vec<NodeId>,
}

impl<'a> ScorerPlan<'a> {
    pub fn load<B: Backend>(self, backend: &mut B) -> Result<Scorer<'a, B>> {
        let logits_go_to_disk = self.is_on_disk();
        let Self { data, hardware, wanted, places, mut words, table, setup, inference, chunking, streaming, .. } = self;
        let stream = match (streaming, &data.features) {
            (Some((model, rows)), FeatureRows::Dense(features)) => {
                let in_f32 = Model::new(model.architecture(), Element::F32);
                let aggregate = |store, source| in_f32.aggregate_features(store, source, Layout::OUTER_TARGETS, rows);
                Some(Stream {
                    host: HostAggregator::new(
                        features,
                        model.element(),
                        model.input_store(Rows::Fixed(0)).columns,
                        aggregate,
                    )?,
                    slot: backend.new_slot()?,
                    words: Vec::new(),
                    outer_targets: table.0[Layout::OUTER_TARGETS.0].of(&words).to_vec(),
                })
            }
            _ => None,
        };
        let mut slot = backend.new_slot()?;
        slot.fill(&mut words)?;
        slot.send()?;
        let mut load = |ops: Vec<_>| (!ops.is_empty()).then(|| backend.load(ops, &table.0)).transpose();
        let (setup, mut passes) = (load(setup)?, Vec::new());
        for pass in inference.passes {
            passes.push(Pass { program: load(pass.ops)?, streamed: pass.streamed, shared: pass.shared });
        }
        let (ranks, logits) = (hardware.ranks, inference.logits);
        Ok(Scorer {
            data,
            ranks,
            wanted,
            places,
            slot,
            table,
            setup,
            passes,
            chunking,
            logits,
            logits_go_to_disk,
            stream,
        })
    }
}

impl<B: Backend> Stream<B> {
    /// Sends the rows of `chunk`, and says where they lie.
    fn send(&mut self, chunk: Range<usize>, element: Element) -> Result<Table> {
        let (mut table, words) = (Table::empty(0), &mut self.words);
        words.clear();
        table.set(Layout::OUTER_TARGETS, append(words, &self.outer_targets[chunk]));
        let rows = self.host.run(words, &table)?;
        table.set(Layout::SENT, append_rows(words, &rows, element));
        self.slot.fill(words)?;
        self.slot.send()?;
        Ok(table)
    }
}

impl<'a, B: Backend> Scorer<'a, B> {
    /// With the weights that the back end holds now. Every rank computes its share, and gets them all.
    pub fn logits(&mut self, backend: &mut B) -> Result<Logits<'a>> {
        let frame = Frame { spans: &self.table.0, key: Key::default(), step: 0 };
        if let Some(setup) = self.setup.take() {
            backend.run(setup, &mut self.slot, frame)?;
            backend.unload(setup)?;
        }
        for Pass { program, streamed, shared } in &self.passes {
            match (*program, streamed.clone().zip(self.stream.as_mut())) {
                (Some(program), Some((chunk, stream))) => {
                    let table = stream.send(chunk, backend.precision().element())?;
                    backend.run(program, &mut stream.slot, Frame { spans: &table.0, ..frame })?;
                }
                (Some(program), None) => backend.run(program, &mut self.slot, frame)?,
                (None, _) => {}
            }
            for (chunk, from) in shared.iter().flat_map(|&store| self.chunks(store)) {
                let values = self.fetch(backend, chunk, from)?;
                if from != self.ranks.rank {
                    backend.write_part(chunk.buffer, chunk.offset, &values)?;
                }
            }
        }
        Ok(Logits { values: self.collect(backend)?, nodes: self.wanted, labels: &self.data.labels })
    }

    fn chunks(&self, matrix: Matrix) -> impl Iterator<Item = (Matrix, usize)> + use<B> {
        self.chunking
            .of(matrix.rows.count(&[]))
            .map(move |(rows, from)| (matrix.row_range(rows.start, rows.len()), from))
    }

    /// The values of `chunk`, which rank `from` has computed.
    fn fetch(&self, backend: &mut B, chunk: Matrix, from: usize) -> Result<Vec<f32>> {
        let mut values =
            if from == self.ranks.rank { backend.read(chunk)? } else { vec![0.0; chunk.end(&[]) - chunk.offset] };
        self.ranks.broadcast(&mut values, from, Purpose::Scoring);
        Ok(values)
    }

    /// The logits, in the order of the wanted nodes.
    fn collect(&self, backend: &mut B) -> Result<Pages<f32>> {
        let (len, width) = (self.logits.end(&[]), self.logits.columns);
        let mut all = if self.logits_go_to_disk { Pages::on_disk(len)? } else { Pages::zeroed(len) };
        for (chunk, from) in self.chunks(self.logits) {
            let values = self.fetch(backend, chunk, from)?;
            let Some(places) = &self.places else {
                all.write(chunk.offset, &values);
                continue;
            };
            let rows = values.chunks(width).zip(&places[chunk.offset / width..]);
            rows.for_each(|(row, &place)| all.write(place as usize * width, row));
        }
        Ok(all)
    }

    pub fn unload(self, backend: &mut B) -> Result<()> {
        let mut programs = self.setup.into_iter().chain(self.passes.into_iter().filter_map(|pass| pass.program));
        Ok(programs.try_for_each(|program| backend.unload(program))?)
    }
}
