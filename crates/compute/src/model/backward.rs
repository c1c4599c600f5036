//! The backward pass. A gradient overwrites the activations that it belongs to, so it needs almost no memory.

use super::forward::{BlockPair, Hop, PassWriter, Path, Saved};
use super::layer::Layer;
use super::parameters::Parameter;
use crate::{Dropout, Epilogue, Gate, Matrix, Op, Product, Sparse};

impl PassWriter<'_> {
    /// `gradient` is always that of the values before a layer's ReLU.
    pub fn backward(&mut self, saved: &[Saved<'_>], mut gradient: Matrix) {
        for &Saved { layer, output, path } in saved.iter().rev() {
            let mut sums = vec![Op::ColumnSums { out: layer.bias.gradient, source: gradient }];
            if let Some(norm) = layer.norm {
                let (source, width) = (output.unnormalised, layer.output.values);
                self.ops.push(Op::ColumnSums { out: norm.shift.gradient, source: gradient });
                self.ops.push(Op::NormaliseBackward { gradient, source, width, scale: norm.scale.value });
                sums.push(Op::ColumnSums { out: norm.scale.gradient, source });
            }
            let weights = |aggregated| vec![weight_gradient(layer.weights, layer.multiplied(aggregated), gradient)];
            match path {
                Path::First { aggregated } => self.fork([weights(aggregated), sums]),
                Path::FirstSparse { sources, targets, hop } => {
                    let [neighbours, own] = self.feature_gradients(layer, gradient, [sources, targets], hop);
                    self.fork([neighbours, own, sums]);
                }
                Path::WithoutNeighbours { input } => {
                    self.fork([weights(input), sums]);
                    let epilogue = self.gated(layer, input, None, gradient);
                    self.ops.push(input_gradient(input, gradient, layer.weights, epilogue));
                    gradient = input;
                }
                Path::AggregatedFirst { input, aggregated, hop } => {
                    let spread = self.spare(0, hop.targets, layer.multiplied(aggregated).columns);
                    let epilogue =
                        self.gated(layer, input, layer.has_root().then(|| layer.own_columns(spread)), gradient);
                    let (sparse, source) = (Sparse::Block(hop.block.transposed), layer.neighbour_columns(spread));
                    let onward = vec![
                        input_gradient(spread, gradient, layer.weights, Epilogue::default()),
                        Op::Spmm { out: input, sparse, source, epilogue },
                    ];
                    self.fork([onward, weights(aggregated), sums]);
                    gradient = input;
                }
                Path::MultipliedFirst { input, hop } => {
                    self.back_through_messages(layer, gradient, input, hop, sums);
                    gradient = input;
                }
            }
        }
    }

    fn back_through_messages(&mut self, layer: &Layer, gradient: Matrix, input: Matrix, hop: &Hop, sums: Vec<Op>) {
        let (messages, gather) = self.message_gradient(hop, gradient);
        let neighbours = vec![gather, weight_gradient(layer.neighbour_weights(), input, messages)];
        let root = layer.has_root().then(|| self.spare(1, hop.targets, input.columns));
        let own = root.map_or_else(Vec::new, |root| {
            vec![
                weight_gradient(layer.root_weights(), input.with_rows(hop.targets), gradient),
                input_gradient(root, gradient, layer.root_weights(), Epilogue::default()),
            ]
        });
        self.fork([neighbours, own, sums]);
        let epilogue = self.gated(layer, input, root, gradient);
        self.ops.push(input_gradient(input, messages, layer.neighbour_weights(), epilogue));
    }

    /// The gradients of the neighbours' weights and of the root's, from sparse features.
    fn feature_gradients(
        &self,
        layer: &Layer,
        gradient: Matrix,
        [sources, targets]: [BlockPair; 2],
        hop: &Hop,
    ) -> [Vec<Op>; 2] {
        let (messages, gather) = self.message_gradient(hop, gradient);
        let by_feature = |weights: Parameter, rows: BlockPair, source| {
            let sparse = self.sparse_features(rows.transposed, true);
            Op::Spmm { out: weights.gradient, sparse, source, epilogue: Epilogue::default() }
        };
        let own = layer.has_root().then(|| by_feature(layer.root_weights(), targets, gradient));
        [vec![gather, by_feature(layer.neighbour_weights(), sources, messages)], Vec::from_iter(own)]
    }

    fn message_gradient(&self, hop: &Hop, gradient: Matrix) -> (Matrix, Op) {
        let (out, sparse) = (self.spare(0, hop.sources, gradient.columns), Sparse::Block(hop.block.transposed));
        (out, Op::Spmm { out, sparse, source: gradient, epilogue: Epilogue::default() })
    }

    /// Adds what the root and the residual link bring to the gradient of `layer`'s input, and goes back through the
    /// dropout and ReLU that made that input.
    fn gated(&self, layer: &Layer, input: Matrix, root: Option<Matrix>, gradient: Matrix) -> Epilogue {
        let gate = Gate { activations: input, scale: self.dropout(0).map_or(1.0, Dropout::scale) };
        Epilogue { addends: [root, layer.residual.then_some(gradient)], gate: Some(gate), ..Epilogue::default() }
    }
}

fn weight_gradient(weights: Parameter, input: Matrix, gradient: Matrix) -> Op {
    Op::Gemm {
        out: weights.gradient,
        a: input,
        b: gradient,
        product: Product::LeftTransposed,
        epilogue: Epilogue::default(),
    }
}

fn input_gradient(out: Matrix, gradient: Matrix, weights: Parameter, epilogue: Epilogue) -> Op {
    Op::Gemm { out, a: gradient, b: weights.value, product: Product::RightTransposed, epilogue }
}
