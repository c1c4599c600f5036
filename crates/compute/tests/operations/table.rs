//! The cases that every back end runs in every precision.

use std::sync::Arc;

use lazygnn_compute::{
    Dropout, Element, Epilogue, Gate, Indices, Loss, LossKind, Matrix, Op, Optimiser, Place, Product, Rows, Sparse,
    Update,
};
use lazygnn_graph::packed::{MAX_FIELDS, Span};
use lazygnn_graph::{Csr, Direction, NodeId, Normalisation, Operator};

use crate::case::Case;

const DROPOUT: Dropout = Dropout { rate: 0.3, salt: 5, first_row: 3 };

/// A case's name, and what writes it.
pub type Entry = (String, Box<dyn Fn(&mut Case)>);

/// Lists `function(case, arguments…)` under a name that spells the call out.
macro_rules! add {
    ($table:ident, $function:ident $(, $argument:expr)*) => {{
        let arguments: &[String] = &[$(format!("{:?}", $argument)),*];
        let name = format!("{}({})", stringify!($function), arguments.join(", "));
        $table.push((name, Box::new(move |case: &mut Case| $function(case $(, $argument)*))));
    }};
}

pub fn table() -> Vec<Entry> {
    use Ending::*;
    use Normalisation::{NeighbourMean, Row, Symmetric};
    let mut table: Vec<Entry> = Vec::new();

    for (rows, columns) in [(0, 8), (1, 8), (37, 48), (70, 608)] {
        add!(table, gathers, rows, columns);
        add!(table, copies, rows, columns);
        add!(table, load, rows, columns);
        add!(table, far_away, rows, columns);
        add!(table, normalise_backward, rows, columns - 3);
        add!(table, normalise, rows, columns - 3, Everything);
        add!(table, listed, rows, columns, Bare);
        add!(table, dropped, rows, columns, false);
        add!(table, dropped, rows, columns, true);
        add!(table, whole_rows, rows, columns, Symmetric);
        add!(table, drawn, rows, columns, 5, NeighbourMean);
    }
    for (rows, columns) in [(0, 8), (1, 8), (37, 48), (1100, 136), (9000, 16)] {
        add!(table, column_sums, rows, columns);
    }
    add!(table, normalise, 9, 1, Bare);
    add!(table, normalise, 9, 256, Bare);

    for ending in [Bias, Addends, Relu, Dropped, Gated, Everything, GateInPlace, AddendInPlace, InF32] {
        add!(table, listed, 21, 104, ending);
        add!(table, product, Product::Plain, 45, 24, 72, ending);
    }
    for columns in [16, 104, 264] {
        add!(table, long_rows, columns);
    }
    add!(table, listed_hubs, 100_000, 2, 16);
    add!(table, listed_hubs, 17_000, 2, 264);
    add!(table, more_hubs_than_the_queue_holds);
    add!(table, graph_hub, None::<usize>);
    add!(table, graph_hub, Some(10));
    add!(table, whole_rows, 50, 104, Row);
    add!(table, whole_rows, 50, 16, NeighbourMean);
    for fanout in [0, 1, 8, 15, 32] {
        add!(table, drawn, 90, 24, fanout, Symmetric);
    }
    add!(table, drawn_on_a_full_card);

    for kind in [Product::Plain, Product::RightTransposed] {
        for (rows, depth, columns) in [(0, 8, 8), (1, 8, 8), (37, 456, 24), (33, 64, 136)] {
            add!(table, product, kind, rows, depth, columns, Bare);
        }
        for (tile_rows, columns) in [(64, 56), (128, 48), (128, 120)] {
            add!(table, product_on_a_full_card, kind, tile_rows, columns);
        }
    }
    for (depth, rows, columns) in [(0, 8, 8), (1, 8, 16), (451, 40, 24), (1025, 24, 48), (2100, 136, 72), (9001, 8, 8)]
    {
        add!(table, weight_gradient, depth, rows, columns);
    }
    for (tile_rows, columns) in [(64, 56), (128, 48), (128, 120)] {
        add!(table, weight_gradient_on_a_full_card, tile_rows, columns);
    }

    for (rows, depth, columns) in [(1, 16, 16), (131, 200, 48), (1100, 72, 144)] {
        add!(table, products_of_mostly_zeros, rows, depth, columns);
    }

    for kind in [LossKind::Softmax, LossKind::Sigmoid] {
        for (rows, classes) in [(0, 3), (1, 1), (300, 7), (700, 41), (19, 64), (21, 300)] {
            add!(table, loss, kind, rows, classes, 3.0);
        }
        add!(table, loss, kind, 40, 10, 200.0);
    }
    for (len, step) in [(8, 0), (4104, 9), (40, 5_000_000_000)] {
        add!(table, adam, len, step);
    }
    add!(table, sgd, 2056, 1);
    add!(table, sgd, 40, 3);
    add!(table, forks);
    add!(table, chunks_of_fixed_rows);
    add!(table, last_field);
    table
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Bare,
    Bias,
    Addends,
    Relu,
    Dropped,
    Gated,
    Everything,
    GateInPlace,
    AddendInPlace,
    /// An f32 output that is also an addend.
    InF32,
}

/// An output, and the epilogue that leads to it.
fn sink(case: &mut Case, count: usize, columns: usize, ending: Ending) -> (Matrix, Epilogue) {
    let rows = case.rows(count);
    let has = |part| ending == part || ending == Ending::Everything;
    let out = match ending {
        Ending::GateInPlace | Ending::AddendInPlace => case.input(rows, columns),
        Ending::InF32 => case.filled(Element::F32, rows, columns, -1.0, 1.0),
        _ => case.output(rows, columns),
    };
    let mut epilogue = Epilogue {
        bias: has(Ending::Bias).then(|| case.f32_row(columns)),
        addends: [case.rows(count / 2), Rows::Fixed(count + 2)]
            .map(|rows| has(Ending::Addends).then(|| case.input(rows, columns))),
        relu: has(Ending::Relu),
        dropout: has(Ending::Dropped).then_some(DROPOUT),
        gate: has(Ending::Gated).then(|| Gate { activations: case.input(rows, columns), scale: 1.25 }),
    };
    match ending {
        Ending::GateInPlace => epilogue.gate = Some(Gate { activations: out, scale: 2.0 }),
        Ending::AddendInPlace => epilogue.addends[1] = Some(out),
        Ending::InF32 => epilogue.addends = [Some(out), Some(case.input(rows, columns))],
        _ => {}
    }
    (out, epilogue)
}

fn gathers(case: &mut Case, count: usize, columns: usize) {
    let (source, rows) = (case.input(Rows::Fixed(80), columns), case.rows(count));
    let picks = Indices { field: case.picks(count + 3, 80), skip: 3 };
    for (picks, dropout) in [(None, None), (Some(picks), None), (None, Some(DROPOUT)), (Some(picks), Some(DROPOUT))] {
        let out = case.output(rows, columns);
        case.ops.push(Op::Gather { out, source, rows: picks, dropout });
    }
}

fn copies(case: &mut Case, count: usize, columns: usize) {
    let distinct: Vec<_> = (0..count as u32).map(|row| (row * 7 + 3) % 80).collect();
    let scattered = case.field(&distinct);
    for element in [case.precision.element(), Element::F32] {
        let source = case.filled(element, Rows::Of(scattered), columns, -1.0, 1.0);
        for (rows, to_rows) in [(source.rows, None), (Rows::Fixed(80), Some(scattered))] {
            let out = case.poisoned(element, rows, columns);
            case.ops.push(Op::Copy { out, source, to_rows });
        }
    }
}

/// From a field on a 16-byte boundary, and from one off it.
fn load(case: &mut Case, count: usize, columns: usize) {
    let rows = case.rows(count);
    for skip in [0, 1] {
        let (out, mut words) = (case.output(rows, columns), vec![0; skip]);
        out.element().pack(&case.reals(count * columns, -1.0, 1.0), &mut words);
        let values = case.field(&words);
        case.spans[values.0] = Span { start: case.spans[values.0].start + skip, len: words.len() - skip };
        case.ops.push(Op::Load { out, values });
    }
}

/// Sources and outputs that lie on the host for a GPU, and on disk for the CPU.
fn far_away(case: &mut Case, count: usize, columns: usize) {
    case.place = Place::Far;
    gathers(case, count, columns);
    listed(case, count, columns, Ending::Everything);
    drawn(case, count, columns, 5, Normalisation::Row);
    whole_rows(case, count, columns, Normalisation::NeighbourMean);
    product(case, Product::Plain, count, 24, columns, Ending::Everything);
}

fn column_sums(case: &mut Case, count: usize, columns: usize) {
    let rows = case.rows(count);
    let (out, source) = (case.poisoned(Element::F32, Rows::Fixed(1), columns), case.input(rows, columns));
    case.ops.push(Op::ColumnSums { out, source });
}

fn normalise(case: &mut Case, count: usize, width: usize, ending: Ending) {
    let (out, epilogue) = sink(case, count, width.next_multiple_of(8), ending);
    let (source, scale) = (case.input(out.rows, out.columns), case.f32_row(out.columns));
    case.ops.push(Op::Normalise { out, source, width, scale, epilogue });
}

fn normalise_backward(case: &mut Case, count: usize, width: usize) {
    let (rows, columns) = (case.rows(count), width.next_multiple_of(8));
    let (gradient, source, scale) = (case.input(rows, columns), case.input(rows, columns), case.f32_row(columns));
    case.ops.push(Op::NormaliseBackward { gradient, source, width, scale });
}

fn spmm(case: &mut Case, sparse: Sparse, count: usize, sources: usize, columns: usize, ending: Ending) {
    let ((out, epilogue), source) = (sink(case, count, columns, ending), case.input(Rows::Fixed(sources), columns));
    case.ops.push(Op::Spmm { out, sparse, source, epilogue });
}

/// Lengths from 0 to 40, for two rows more than the output has.
fn ragged(count: usize) -> Vec<usize> {
    (0..count + 2).map(|row| (row * 7 + 34) % 41).collect()
}

fn listed(case: &mut Case, count: usize, columns: usize, ending: Ending) {
    let block = case.block(&ragged(count), 60);
    spmm(case, Sparse::Block(block), count, 60, columns, ending);
}

fn dropped(case: &mut Case, count: usize, columns: usize, transposed: bool) {
    let block = case.block(&ragged(count), 60);
    spmm(case, Sparse::Dropped { block, dropout: DROPOUT, transposed }, count, 60, columns, Ending::Bare);
}

/// Lengths on both sides of each point where the CUDA kernel changes its method.
fn long_rows(case: &mut Case, columns: usize) {
    let lengths = [128, 129, 0, 1024, 1025, 3, 2049, 700, 127, 300];
    let block = case.block(&lengths, 60);
    let sparse = Sparse::Dropped { block, dropout: DROPOUT, transposed: false };
    spmm(case, sparse, lengths.len(), 60, columns, Ending::AddendInPlace);
}

fn listed_hubs(case: &mut Case, entries: usize, hubs: usize, columns: usize) {
    let lengths = [vec![5, 2048], vec![entries; hubs], vec![0, 2049, 9]].concat();
    let block = case.block(&lengths, 4200);
    spmm(case, Sparse::Block(block), lengths.len(), 4200, columns, Ending::GateInPlace);
    // A second product finds the queue as the first one left it.
    let block = case.block(&[33_000], 4200);
    spmm(case, Sparse::Block(block), 1, 4200, 8, Ending::Bare);
}

fn more_hubs_than_the_queue_holds(case: &mut Case) {
    listed_hubs(case, 2050, 23 * case.multiprocessors, 8);
}

/// Node `v` has about `v` neighbours. The source is in another order than the nodes, except under `Symmetric`.
/// Under `NeighbourMean` the edges have weights.
fn graph(case: &mut Case, count: usize, normalisation: Normalisation, fanout: Option<usize>) -> (Sparse, usize) {
    const NODES: u32 = 70;
    let edges = (0..NODES).flat_map(|node| (NODES - node..NODES).map(move |other| (node, other)));
    let weighted =
        edges.clone().map(|(node, other)| (NodeId(node), NodeId(other), 0.5 + (node * other % 7) as f32 / 4.0));
    let graph = match normalisation {
        Normalisation::NeighbourMean => {
            Csr::from_weighted_edges(NODES as usize, weighted, Direction::Undirected).unwrap().0
        }
        _ => Csr::undirected(NODES as usize, edges),
    };
    let operator = Arc::new(Operator::new(Arc::new(graph), normalisation));
    let positions = (normalisation != Normalisation::Symmetric).then(|| case.picks(NODES as usize, 50));
    let targets: Vec<_> = (0..count as u32 + 2).map(|row| row * 11 % NODES).collect();
    let targets = Indices { field: case.field(&targets), skip: 2 };
    (Sparse::Graph { operator, targets, positions, fanout }, if positions.is_some() { 50 } else { NODES as usize })
}

fn whole_rows(case: &mut Case, count: usize, columns: usize, normalisation: Normalisation) {
    let (sparse, sources) = graph(case, count, normalisation, None);
    spmm(case, sparse, count, sources, columns, Ending::Bare);
}

fn drawn(case: &mut Case, count: usize, columns: usize, fanout: usize, normalisation: Normalisation) {
    let (sparse, sources) = graph(case, count, normalisation, Some(fanout));
    spmm(case, sparse, count, sources, columns, Ending::Bare);
}

fn drawn_on_a_full_card(case: &mut Case) {
    drawn(case, 35 * case.multiprocessors, 520, 6, Normalisation::Row);
}

/// A star of 100,000 leaves, with a path through some of them.
fn graph_hub(case: &mut Case, fanout: Option<usize>) {
    let edges = (1..=100_000).map(|leaf| (0, leaf)).chain((1..20).map(|leaf| (leaf, leaf + 1)));
    let operator = Arc::new(Operator::new(Arc::new(Csr::undirected(100_001, edges)), Normalisation::Symmetric));
    let targets = case.field(&[5u32, 0, 100_000, 0]).into();
    spmm(case, Sparse::Graph { operator, targets, positions: None, fanout }, 4, 100_001, 8, Ending::Bias);
}

fn product(case: &mut Case, product: Product, count: usize, depth: usize, columns: usize, ending: Ending) {
    let (out, epilogue) = sink(case, count, columns, ending);
    let (b_rows, b_columns) = if product == Product::Plain { (depth, columns) } else { (columns, depth) };
    let (a, b) = (case.input(out.rows, depth), case.input(Rows::Fixed(b_rows), b_columns));
    case.ops.push(Op::Gemm { out, a, b, product, epilogue });
}

/// One tile of this height for each multiprocessor is the shape for which the CUDA back end takes that tile.
fn product_on_a_full_card(case: &mut Case, kind: Product, tile_rows: usize, columns: usize) {
    product(case, kind, tile_rows * case.multiprocessors - 11, 328, columns, Ending::Everything);
}

fn weight_gradient(case: &mut Case, depth: usize, rows: usize, columns: usize) {
    let (out, depth) = (case.poisoned(Element::F32, Rows::Fixed(rows), columns), case.rows(depth));
    let (a, b) = (case.input(depth, rows), case.input(depth, columns));
    case.ops.push(Op::Gemm { out, a, b, product: Product::LeftTransposed, epilogue: Epilogue::default() });
}

/// Each operand in turn has been through dropout, and the first product follows that at once.
fn products_of_mostly_zeros(case: &mut Case, count: usize, depth: usize, columns: usize) {
    let (out, epilogue) = sink(case, count, columns, Ending::Everything);
    let (input, gradient) = (case.input(out.rows, depth), case.input(out.rows, columns));
    let [few_gradients, few_inputs] = [gradient, input].map(|source| {
        let out = case.output(source.rows, source.columns);
        case.ops.push(Op::Gather { out, source, rows: None, dropout: Some(Dropout { rate: 0.75, ..DROPOUT }) });
        out
    });
    let (weights, spread) = (case.input(Rows::Fixed(depth), columns), case.output(out.rows, depth));
    let bare = |out, a, b, product| Op::Gemm { out, a, b, product, epilogue: Epilogue::default() };
    case.ops.push(Op::Gemm { out, a: few_inputs, b: weights, product: Product::Plain, epilogue });
    case.ops.push(bare(spread, few_gradients, weights, Product::RightTransposed));
    for (a, b) in [(few_inputs, gradient), (input, few_gradients)] {
        let out = case.poisoned(Element::F32, Rows::Fixed(depth), columns);
        case.ops.push(bare(out, a, b, Product::LeftTransposed));
    }
}

fn weight_gradient_on_a_full_card(case: &mut Case, tile_rows: usize, columns: usize) {
    weight_gradient(case, 331, tile_rows * case.multiprocessors - 8, columns);
}

/// The logits are within `reach` of zero, and poison past the classes.
fn loss(case: &mut Case, kind: LossKind, count: usize, classes: usize, reach: f32) {
    let (rows, columns) = (case.rows(count), classes.next_multiple_of(8));
    let logits = case.filled(Element::F32, rows, columns, -reach, reach);
    (0..count).for_each(|row| case.row_mut(logits, row)[classes..].fill(f32::NAN));
    let labels = match kind {
        LossKind::Softmax => case.picks(count, classes),
        LossKind::Sigmoid => case.picks(count * classes.div_ceil(32), u32::MAX as usize),
    };
    let weights = case.reals(count, 0.0, 2.0);
    let (weights, gradient, history) = (case.field(&weights), case.output(rows, columns), case.f32_row(24));
    case.step = (1 << 32) + 5;
    case.ops.push(Op::Loss(Loss { kind, logits, classes, labels, weights, gradient, history }));
}

fn update(case: &mut Case, len: usize, parts: usize, optimiser: Optimiser) {
    let (weights, gradients) = (case.f32_row(len), case.filled(Element::F32, Rows::Fixed(parts), len, -1.0, 1.0));
    let working_copy = (case.precision.element() == Element::Bf16).then(|| case.output(Rows::Fixed(1), len));
    let update = Update { weights, gradients, working_copy, optimiser, learning_rate: 0.1, weight_decay: 0.05 };
    case.ops.push(Op::Update(update));
}

fn adam(case: &mut Case, len: usize, step: u64) {
    let (mean, variance) = (case.f32_row(len), case.filled(Element::F32, Rows::Fixed(1), len, 0.1, 1.0));
    case.step = step;
    update(case, len, 2, Optimiser::Adam { mean, variance });
}

fn sgd(case: &mut Case, len: usize, parts: usize) {
    update(case, len, parts, Optimiser::Sgd);
}

/// Nested branches that read what came before them, use scratch memory at once, and are read afterwards.
fn forks(case: &mut Case) {
    let rows = case.rows(1100);
    let (input, [first, left, right, last]) = (case.input(rows, 16), [(); 4].map(|()| case.output(rows, 16)));
    let copy = |out, source| Op::Gather { out, source, rows: None, dropout: None };
    let mut sums = |source| Op::ColumnSums { out: case.poisoned(Element::F32, Rows::Fixed(1), 16), source };
    let inner = Op::Fork(vec![vec![sums(left)], vec![], vec![sums(left), sums(first)]]);
    let outer = Op::Fork(vec![vec![sums(first)], vec![copy(left, first), inner], vec![copy(right, first)]]);
    let again = Op::Fork(vec![vec![copy(last, right)], vec![sums(right)]]);
    let out = case.poisoned(Element::F32, Rows::Fixed(16), 16);
    let both = Op::Gemm { out, a: left, b: last, product: Product::LeftTransposed, epilogue: Epilogue::default() };
    case.ops = vec![copy(first, input), outer, Op::Fork(vec![]), again, both];
}

/// As inference does: each chunk of rows goes through the same intermediate matrix.
fn chunks_of_fixed_rows(case: &mut Case) {
    let (Sparse::Graph { operator, targets, .. }, nodes) = graph(case, 70, Normalisation::Symmetric, None) else {
        unreachable!("`graph` makes a graph")
    };
    let (source, b) = (case.input(Rows::Fixed(nodes), 24), case.input(Rows::Fixed(24), 16));
    let (between, all) = (case.output(Rows::Fixed(16), 24), case.poisoned(Element::F32, Rows::Fixed(70), 16));
    for start in (0..70).step_by(16) {
        let (len, targets) = (16.min(70 - start), Indices { skip: start, ..targets });
        let sparse = Sparse::Graph { operator: operator.clone(), targets, positions: None, fanout: None };
        let (a, epilogue) = (between.row_range(0, len), Epilogue::default());
        case.ops.push(Op::Spmm { out: a, sparse, source, epilogue });
        case.ops.push(Op::Gemm { out: all.row_range(start, len), a, b, product: Product::Plain, epilogue });
    }
}

fn last_field(case: &mut Case) {
    case.spans.resize(MAX_FIELDS - 2, Span::default());
    gathers(case, 5, 8);
}
