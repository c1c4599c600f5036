//! One loaded program serves frames of any size, and its capacity changes no result.

use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::{Backend, Element, Epilogue, Loss, LossKind, Matrix, Op, Precision, Product, Rows, Sparse};
use lazygnn_graph::packed::{BlockFields, Field, Span};

use crate::case::{Case, send};
use crate::{PRECISIONS, bits, cuda};

const SOURCES: usize = 4200;
const LABELS: Field = Field(BlockFields::FIELDS);
const WEIGHTS: Field = Field(BlockFields::FIELDS + 1);

/// Its first row is a hub.
fn batch(rows: usize) -> Case {
    let mut batch = Case::new(Precision::F32, 4);
    let lengths: Vec<_> = (0..rows).map(|row| if row == 0 { 5000 } else { row % 4 }).collect();
    batch.block(&lengths, SOURCES);
    batch.picks(rows, 41);
    let weights = batch.reals(rows, 0.0, 1.0);
    batch.field(&weights);
    batch
}

/// Loads a step with every reduction in it, and returns the bits of its results on a frame of each size.
fn run_frames(backend: &mut impl Backend, capacity: &[Span], sizes: &[usize]) -> Vec<Vec<u32>> {
    let (mut inputs, rows, element) =
        (Case::new(backend.precision(), 4), Rows::Of(LABELS), backend.precision().element());
    let (source, b) = (inputs.input(Rows::Fixed(SOURCES), 24), inputs.input(Rows::Fixed(24), 48));
    inputs.buffers.iter().for_each(|(&buffer, values)| backend.write(buffer, values).unwrap());
    let (a, gradient) = (Matrix::new(element, rows, 24), Matrix::new(element, rows, 48));
    let (logits, results) = (Matrix::new(Element::F32, rows, 48), Matrix::new(Element::F32, Rows::Fixed(26), 48));
    let (slopes, sums, history) = (results.row_range(0, 24), results.row_range(24, 1), results.row_range(25, 1));
    let (kind, epilogue) = (LossKind::Softmax, Epilogue::default());
    let ops = vec![
        Op::Spmm { out: a, sparse: Sparse::Block(BlockFields::starting_at(0)), source, epilogue },
        Op::Gemm { out: logits, a, b, product: Product::Plain, epilogue },
        Op::Loss(Loss { kind, logits, classes: 41, labels: LABELS, weights: WEIGHTS, gradient, history }),
        Op::Fork(vec![
            vec![Op::Gemm { out: slopes, a, b: gradient, product: Product::LeftTransposed, epilogue }],
            vec![Op::ColumnSums { out: sums, source: gradient }],
        ]),
    ];
    let (program, mut slot) = (backend.load(ops, capacity).unwrap(), backend.new_slot().unwrap());
    let run = |&size: &usize| {
        let batch = batch(size);
        send(&mut slot, &batch.words);
        backend.run(program, &mut slot, batch.frame()).unwrap();
        let values = backend.read(results).unwrap();
        assert!(values.iter().all(|value| value.is_finite()) && values.iter().any(|&value| value != 0.0) == (size > 0));
        bits(&values)
    };
    sizes.iter().map(run).collect()
}

fn check_capacities(backend: &mut impl Backend) {
    let sizes = [33, 700, 0, 2500, 1100, 1];
    let exact: Vec<_> = sizes.iter().flat_map(|&size| run_frames(backend, &batch(size).spans, &[size])).collect();
    assert!(run_frames(backend, &batch(0).spans, &sizes) == exact, "a program that grows gives other results");
    assert!(run_frames(backend, &batch(20_000).spans, &sizes) == exact, "a roomy program gives other results");
}

#[test]
fn capacity_changes_no_result_on_the_cpu() {
    check_capacities(&mut Cpu::new(2).unwrap());
}

#[test]
fn capacity_changes_no_result_on_cuda() {
    PRECISIONS.into_iter().map_while(cuda).for_each(|mut backend| check_capacities(&mut backend));
}
