//! Every model's backward pass against finite differences of its loss, on directed blocks and under dropout.

use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::model::{Architecture, BlockPair, History, Hop, Input, LayerKind, Model, Objective, Order};
use lazygnn_compute::{Backend, Element, Frame, LossKind, Matrix, Op, Rows, Slot, Sparse};
use lazygnn_graph::Key;
use lazygnn_graph::packed::{BlockFields, Field, Span, append};

/// From the features to the seeds.
const LEVELS: [usize; 4] = [13, 9, 6, 4];
const FEATURES: usize = 11;
const CLASSES: usize = 3;

#[derive(Default)]
struct Batch {
    words: Vec<u32>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    architecture: Architecture,
    order: Order,
    loss: LossKind,
    sparse: bool,
    history: bool,
}

fn random(key: Key, len: usize) -> Vec<f32> {
    (0..len as u64).map(|index| 2.0 * key.with(index).unit() - 1.0).collect()
}

impl Batch {
    fn add<T: bytemuck::Pod>(&mut self, values: &[T]) -> Field {
        self.spans.push(append(&mut self.words, values));
        Field(self.spans.len() - 1)
    }

    fn block(&mut self, rows: usize, columns: usize, value: impl Fn(usize, usize) -> f32) -> BlockFields {
        let (mut offsets, mut entries) = (vec![0], Vec::new());
        for row in 0..rows {
            entries
                .extend((0..columns).map(|column| (column as u32, value(row, column))).filter(|entry| entry.1 != 0.0));
            offsets.push(entries.len() as u32);
        }
        let (columns, weights): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        BlockFields { offsets: self.add(&offsets), columns: self.add(&columns), weights: self.add(&weights) }
    }

    /// About half filled. The transpose has a row for each padded column too.
    fn pair(&mut self, key: Key, rows: usize, columns: usize) -> BlockPair {
        let value = |row: usize, column: usize| {
            if column < columns { (key.with(row as u64).with(column as u64).unit() - 0.5).max(0.0) * 2.0 } else { 0.0 }
        };
        let transposed = self.block(columns.next_multiple_of(8), rows, |column, row| value(row, column));
        BlockPair { forward: self.block(rows, columns, value), transposed }
    }
}

/// The program, and where it leaves the loss. It first resets what it would otherwise carry from run to run.
fn program(case: Case, model: &Model, batch: &mut Batch) -> (Vec<Op>, Matrix) {
    let (key, mut ops) = (Key::new(5), Vec::new());
    let mut hops = Vec::new();
    for level in 0..LEVELS.len() - 1 {
        let (sources, targets) = (LEVELS[level], LEVELS[level + 1]);
        let history = (case.history && level > 0).then(|| {
            let store = model.hidden_store(sources);
            let mut values = random(key.with(9), store.end(&[]));
            values.chunks_mut(store.columns).for_each(|row| row[case.architecture.hidden..].fill(0.0));
            ops.push(Op::Load { out: store, values: batch.add(&values) });
            let [exact, negated] = [7, 8].map(|salt| batch.pair(key.with(salt), targets, sources).forward);
            History {
                store,
                nodes: batch.add(&Vec::from_iter(0..sources as u32)),
                exact: Sparse::Block(exact),
                negated,
            }
        });
        let block = batch.pair(key.with(level as u64), targets, sources);
        hops.push(Hop {
            sources: Rows::Fixed(sources),
            targets: Rows::Fixed(targets),
            block,
            order: case.order,
            history,
        });
    }
    let [sources, targets] = [0, 1].map(|level| batch.pair(key.with(4), LEVELS[level], FEATURES));
    let mut input = Input::Sparse { sources, targets };
    if !case.sparse {
        let store = model.input_store(Rows::Fixed(LEVELS[1]));
        ops.push(Op::Load { out: store, values: batch.add(&random(key, store.end(&[]))) });
        input = Input::Aggregated { store, rows: None };
        hops.remove(0);
    }
    let history = Matrix::new(Element::F32, Rows::Fixed(1), 8);
    let (labels, weights) = (batch.add(&[2u32, 0, 1, 2]), batch.add(&[0.1f32, 0.4, 0.2, 0.3]));
    ops.extend(model.gradient(input, &hops, Objective { kind: case.loss, labels, weights, history }, 0.25));
    (ops, history)
}

fn check(case: Case) {
    let (model, mut cpu, mut batch) =
        (Model::new(case.architecture, Element::F32), Cpu::new(1).unwrap(), Batch::default());
    let (ops, history) = program(case, &model, &mut batch);
    let (program, mut slot) = (cpu.load(ops, &batch.spans).unwrap(), cpu.new_slot().unwrap());
    slot.fill(&mut batch.words).unwrap();
    let mut tensors = model.to_tensors(&model.initial_weights(Key::new(1)));
    for (index, tensor) in tensors.iter_mut().enumerate() {
        let noise = random(Key::new(index as u64), tensor.values.len());
        tensor.values.iter_mut().zip(noise).for_each(|(value, noise)| *value += 0.2 * noise);
    }
    let mut evaluate = |tensors: &[_]| {
        model.set_weights(&mut cpu, &model.from_tensors(tensors).unwrap()).unwrap();
        cpu.run(program, &mut slot, Frame { spans: &batch.spans, key: Key::new(3), step: 0 }).unwrap();
        (cpu.read(history).unwrap()[0], model.to_tensors(&cpu.read(model.gradients()).unwrap()))
    };
    for (index, gradient) in evaluate(&tensors).1.iter().enumerate() {
        let direction = random(Key::new(100 + index as u64), gradient.values.len());
        let slope: f32 = gradient.values.iter().zip(&direction).map(|(a, b)| a * b).sum();
        let mut loss_at = |distance: f32| {
            let mut moved = tensors.clone();
            moved[index].values.iter_mut().zip(&direction).for_each(|(value, along)| *value += distance * along);
            evaluate(&moved).0
        };
        // A ReLU's corner may lie close on one side, so each side also gets a second-order estimate of its own.
        let estimates = [3e-3, -3e-3, 1e-3, -1e-3, 3e-4, -3e-4].map(|distance| {
            let [behind, here, near, far] = [-distance, 0.0, distance, 2.0 * distance].map(&mut loss_at);
            [near - behind, 4.0 * (near - here) - (far - here)].map(|rise| rise / (2.0 * distance))
        });
        let agrees = estimates.iter().flatten().any(|estimate| (estimate - slope).abs() <= 3e-4 + 5e-3 * slope.abs());
        assert!(agrees && slope != 0.0, "{}: {slope} against {estimates:?} in {case:?}", gradient.name);
    }
}

#[test]
fn gradients_match_finite_differences() {
    for kind in [LayerKind::Gcn, LayerKind::Sage, LayerKind::Gin] {
        for switches in 0..64 {
            let [layer_norm, residual, multiply, sigmoid, sparse, history] =
                std::array::from_fn(|bit| switches >> bit & 1 == 1);
            let (features, classes, classifiers) = (FEATURES, CLASSES, false);
            check(Case {
                architecture: Architecture {
                    kind,
                    features,
                    hidden: 10,
                    classes,
                    depth: 3,
                    layer_norm,
                    residual,
                    classifiers,
                },
                order: if multiply { Order::MultiplyFirst } else { Order::AggregateFirst },
                loss: if sigmoid { LossKind::Sigmoid } else { LossKind::Softmax },
                sparse,
                history,
            });
        }
    }
}
