//! Exact inference, a layer at a time and a chunk of rows at a time. It keeps the results of two layers, for only
//! the nodes that the wanted ones depend on, and working space for one chunk.

use std::ops::Range;
use std::sync::Arc;

use lazygnn_graph::Operator;
use lazygnn_graph::packed::{BlockFields, Field};

use super::Model;
use super::layer::{HopSize, Layer, Operand, Order, Output};
use crate::{Buffer, Element, Indices, Matrix, Op, Place, Rows, Sparse};

/// The wanted nodes, followed by those one hop away, two hops away and so on.
pub struct Neighbourhood {
    pub operator: Arc<Operator>,
    pub nodes: Field,
    /// Each node's place in `nodes`.
    pub positions: Field,
    /// From the wanted nodes outward, one for each graph layer.
    pub hops: Vec<HopSize>,
}

#[derive(Clone, Copy)]
pub enum FeatureSource {
    /// Every node's features, by node id.
    Resident(Matrix),
    /// The first layer's aggregated input, made earlier.
    Aggregated(Matrix),
    /// The first layer's aggregated input, which the host sends in this field one chunk at a time.
    Streamed(Field),
    /// The feature rows of all the neighbourhood's nodes.
    Sparse(BlockFields),
}

/// How the rows of each layer are cut up, and where the layers' results wait.
#[derive(Clone, Copy)]
pub struct Chunking {
    pub rows: usize,
    pub place: Place,
    /// The ranks take the chunks in turn.
    pub rank: usize,
    pub ranks: usize,
}

impl Chunking {
    /// The chunks of a layer with `rows`, each with the rank that computes it.
    pub fn of(self, rows: usize) -> impl Iterator<Item = (Range<usize>, usize)> {
        let chunk = move |start: usize| start..rows.min(start + self.rows);
        (0..rows).step_by(self.rows).map(chunk).zip((0..self.ranks).cycle())
    }
}

pub struct Pass {
    pub ops: Vec<Op>,
    /// The nodes whose aggregated features this pass takes from the host, in place of the neighbourhood's fields.
    pub streamed: Option<Range<usize>>,
    /// Results of which each rank now has its own chunks, and needs all.
    pub shared: Option<Matrix>,
}

pub struct Inference {
    pub passes: Vec<Pass>,
    /// A row for each wanted node. A rank fills only its own chunks.
    pub logits: Matrix,
}

/// What a graph layer finds in memory when its turn comes.
#[derive(Clone, Copy)]
enum Stored {
    Features(FeatureSource),
    Activations(Matrix),
    /// `positions` is `None` where the messages lie by node id.
    Messages {
        messages: Matrix,
        own_term: Option<Matrix>,
        positions: Option<Field>,
    },
    /// Messages and own terms, which both lie by node id.
    AllById {
        messages: Matrix,
        own: Matrix,
    },
}

struct InferenceWriter<'a> {
    neighbourhood: &'a Neighbourhood,
    chunking: Chunking,
    passes: Vec<Pass>,
    ops: Vec<Op>,
    aggregated: Buffer,
    unnormalised: Buffer,
    between_layers: [Buffer; 2],
    /// Two pairs, which the layers take in turn: activations or messages, and own terms.
    stores: [[Buffer; 2]; 2],
}

impl Model {
    pub fn inference(&self, neighbourhood: &Neighbourhood, features: FeatureSource, chunking: Chunking) -> Inference {
        let buffer = || Buffer::new(self.parameters.element);
        let store = || Buffer::placed(self.parameters.element, chunking.place);
        let mut writer = InferenceWriter {
            neighbourhood,
            chunking,
            passes: Vec::new(),
            ops: Vec::new(),
            aggregated: buffer(),
            unnormalised: buffer(),
            between_layers: [buffer(), buffer()],
            stores: [[store(), store()], [store(), store()]],
        };
        let layers = self.predicting_layers();
        let stages: Vec<_> = layers.iter().map(Vec::as_slice).zip(neighbourhood.hops.iter().rev().copied()).collect();
        let mut stored = writer.open(&layers[0][0], stages[0].1, features);
        for (index, &(layers, size)) in stages.iter().enumerate() {
            let next = stages.get(index + 1).map(|&(layers, size)| (&layers[0], size));
            stored = writer.stage(layers, size.targets, stored, next, writer.stores[index % 2]);
        }
        let Stored::Activations(logits) = stored else { unreachable!("the last layer sends no messages") };
        writer.end_pass(None, None);
        Inference { passes: writer.passes, logits }
    }
}

impl InferenceWriter<'_> {
    /// This rank's chunks. They are the same in every layer, so own terms never have to cross between ranks.
    fn chunks(&self, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let chunking = self.chunking;
        chunking.of(rows).filter_map(move |(chunk, rank)| (rank == chunking.rank).then_some(chunk))
    }

    fn end_pass(&mut self, streamed: Option<Range<usize>>, shared: Option<Matrix>) {
        if !self.ops.is_empty() || shared.is_some() {
            self.passes.push(Pass { ops: std::mem::take(&mut self.ops), streamed, shared });
        }
    }

    fn share(&mut self, store: Matrix) {
        if self.chunking.ranks > 1 {
            self.end_pass(None, Some(store));
        }
    }

    /// Brings `count` rows of `source` into working space.
    fn gather(&mut self, source: Matrix, rows: Option<Indices>, count: usize) -> Matrix {
        let out = Matrix::at(self.aggregated, 0, Rows::Fixed(count), source.columns);
        self.ops.push(Op::Gather { out, source, rows, dropout: None });
        out
    }

    /// Fills `messages`, and `own` if there is one, for every node by its id.
    fn multiply_features(&mut self, layer: &Layer, features: Matrix, messages: Matrix, own: Option<Matrix>) {
        if self.chunking.ranks == 1 && !features.is_far() && !messages.is_far() {
            return self.ops.push(layer.messages(messages, Operand::Dense(features)));
        }
        for chunk in self.chunks(features.rows.count(&[])) {
            let part = |matrix: Matrix| matrix.row_range(chunk.start, chunk.len());
            let rows = Operand::Dense(if features.is_far() {
                self.gather(part(features), None, chunk.len())
            } else {
                part(features)
            });
            self.ops.push(layer.messages(part(messages), rows.clone()));
            self.ops.extend(own.into_iter().flat_map(|own| layer.own_term(part(own), rows.clone()).1));
        }
        own.into_iter().chain([messages]).for_each(|store| self.share(store));
    }

    fn targets(&self, chunk: &Range<usize>) -> Indices {
        Indices { field: self.neighbourhood.nodes, skip: chunk.start }
    }

    fn graph_rows(&self, chunk: &Range<usize>, positions: Option<Field>) -> Sparse {
        let operator = self.neighbourhood.operator.clone();
        Sparse::Graph { operator, targets: self.targets(chunk), positions, fanout: None }
    }

    /// Multiplies the features by the first layer's weights, where that is to come before the aggregation.
    fn open(&mut self, layer: &Layer, size: HopSize, features: FeatureSource) -> Stored {
        let [messages, own] = self.stores[1];
        let own = Matrix::at(own, 0, Rows::Fixed(size.targets), layer.output.columns);
        let own_term = layer.has_root().then_some(own);
        let everyone = HopSize { sources: self.neighbourhood.operator.graph.nodes(), ..size };
        match features {
            FeatureSource::Sparse(block) => {
                let messages = Matrix::at(messages, 0, Rows::Fixed(size.sources), layer.output.columns);
                let rows = Operand::Sparse(Sparse::Block(block));
                self.ops.push(layer.messages(messages, rows.clone()));
                self.ops.extend(layer.own_term(own, rows).1);
                Stored::Messages { messages, own_term, positions: Some(self.neighbourhood.positions) }
            }
            FeatureSource::Resident(features) if layer.cheaper_order(everyone) == Order::MultiplyFirst => {
                let messages = Matrix::at(messages, 0, features.rows, layer.output.columns);
                // Far features are read once, for both products. Near ones take the root's only where it is needed.
                let own_by_id = own_term.filter(|_| features.is_far()).map(|own| own.with_rows(features.rows));
                self.multiply_features(layer, features, messages, own_by_id);
                if let Some(own) = own_by_id {
                    return Stored::AllById { messages, own };
                }
                for chunk in self.chunks(if layer.has_root() { size.targets } else { 0 }) {
                    let rows = Operand::Dense(self.gather(features, Some(self.targets(&chunk)), chunk.len()));
                    self.ops.extend(layer.own_term(own.row_range(chunk.start, chunk.len()), rows).1);
                }
                Stored::Messages { messages, own_term, positions: None }
            }
            _ => Stored::Features(features),
        }
    }

    /// One graph layer and the plain layers after it. If the `next` graph layer multiplies first, it does so here,
    /// while each chunk is in the cache, and the activations are never stored.
    fn stage(
        &mut self,
        layers: &[Layer],
        rows: usize,
        input: Stored,
        next: Option<(&Layer, HopSize)>,
        stores: [Buffer; 2],
    ) -> Stored {
        let sender = next.filter(|&(layer, size)| layer.cheaper_order(size) == Order::MultiplyFirst);
        let last = sender.map_or(&layers[layers.len() - 1], |(layer, _)| layer);
        let buffer = if sender.is_some() || last.activated {
            stores[0]
        } else {
            Buffer::placed(Element::F32, self.chunking.place)
        };
        let store = Matrix::at(buffer, 0, Rows::Fixed(rows), last.output.columns);
        let own_store = sender.filter(|(layer, _)| layer.has_root() || layer.residual);
        let own_store = own_store.map(|(layer, size)| (layer, size.targets, Matrix { buffer: stores[1], ..store }));
        for chunk in self.chunks(rows) {
            let stored_rows = store.row_range(chunk.start, chunk.len());
            let activations = self.chunk(layers, input, &chunk, sender.is_none().then_some(stored_rows));
            if let Some((layer, _)) = sender {
                self.ops.push(layer.messages(stored_rows, Operand::Dense(activations)));
            }
            if let Some((layer, targets, own)) = own_store.filter(|&(_, targets, _)| chunk.start < targets) {
                let out = own.row_range(chunk.start, chunk.end.min(targets) - chunk.start);
                let source = activations.with_rows(out.rows);
                let (_, ops) = layer.own_term(out, Operand::Dense(source));
                let link_only = ops.is_empty().then_some(Op::Gather { out, source, rows: None, dropout: None });
                self.ops.extend(ops.into_iter().chain(link_only));
            }
            if matches!(input, Stored::Features(FeatureSource::Streamed(_))) {
                self.end_pass(Some(chunk), None);
            }
        }
        if next.is_some() {
            self.share(store);
        }
        if sender.is_none() {
            return Stored::Activations(store);
        }
        Stored::Messages {
            messages: store,
            own_term: own_store.map(|own| own.2),
            positions: Some(self.neighbourhood.positions),
        }
    }

    /// Takes one chunk of rows through a stage's layers, into `destination` if there is one.
    fn chunk(&mut self, layers: &[Layer], input: Stored, chunk: &Range<usize>, destination: Option<Matrix>) -> Matrix {
        let rows = Rows::Fixed(chunk.len());
        let part = |matrix: Matrix| matrix.row_range(chunk.start, chunk.len());
        let outputs = layers.iter().enumerate().map(|(index, layer)| {
            let working = Matrix::at(self.between_layers[index % 2], 0, rows, layer.output.columns);
            let activations = destination.filter(|_| index + 1 == layers.len()).unwrap_or(working);
            Output { activations, unnormalised: Matrix { buffer: self.unnormalised, ..working }, dropout: None }
        });
        let outputs: Vec<_> = outputs.collect();
        let (layer, output) = (&layers[0], outputs[0]);
        let out = Matrix::at(self.aggregated, 0, rows, layer.aggregated_columns());
        let after = |fill: Op| [vec![fill], layer.transform(output, out)].concat();
        let ops = match input {
            Stored::Messages { messages, own_term, positions } => {
                layer.combine(output, messages, own_term.map(part), self.graph_rows(chunk, positions))
            }
            Stored::AllById { messages, own } => {
                let own_term = self.gather(own, Some(self.targets(chunk)), chunk.len());
                layer.combine(output, messages, Some(own_term), self.graph_rows(chunk, None))
            }
            Stored::Activations(source) => {
                let sparse = self.graph_rows(chunk, Some(self.neighbourhood.positions));
                after(layer.aggregate(out, source, part(source), None, sparse))
            }
            Stored::Features(FeatureSource::Resident(features)) => {
                after(layer.aggregate(out, features, features, Some(self.targets(chunk)), self.graph_rows(chunk, None)))
            }
            Stored::Features(FeatureSource::Aggregated(store)) => layer.transform(output, part(store)),
            Stored::Features(FeatureSource::Streamed(values)) => after(Op::Load { out, values }),
            Stored::Features(FeatureSource::Sparse(_)) => unreachable!("sparse features are multiplied first"),
        };
        self.ops.extend(ops);
        for (layer, pair) in layers[1..].iter().zip(outputs.windows(2)) {
            self.ops.extend(layer.transform(pair[1], pair[0].activations));
        }
        outputs[outputs.len() - 1].activations
    }
}
