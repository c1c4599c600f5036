//! Single operations, run as a model's are.

use std::sync::Arc;

use anyhow::Result;
use lazygnn_compute::{Backend, Element, Epilogue, Frame, Matrix, Op, Product, Rows, Slot, Sparse, Work};
use lazygnn_graph::packed::{Field, append};
use lazygnn_graph::{Csr, Key, NodeId, Normalisation, Operator};
use serde_json::json;

use crate::median_seconds;

/// `[m, k, n]`
const GEMM_SHAPES: [[usize; 3]; 6] =
    [[512, 512, 512], [1536, 608, 512], [8192, 512, 512], [18432, 1208, 512], [180224, 200, 256], [232965, 608, 256]];
const SPMM_WIDTHS: [usize; 3] = [48, 256, 512];

struct Bench<B> {
    backend: B,
}

impl<B: Backend> Bench<B> {
    fn empty(&self, rows: usize, columns: usize) -> Matrix {
        Matrix::new(self.backend.precision().element(), Rows::Fixed(rows), columns)
    }

    fn random(&mut self, rows: usize, columns: usize) -> Result<Matrix> {
        let matrix = self.empty(rows, columns);
        let values: Vec<_> = (0..rows * columns).map(|index| Key::new(index as u64).unit() - 0.5).collect();
        self.backend.write(matrix.buffer, &values)?;
        Ok(matrix)
    }

    /// The seconds and the work of `op`, whose one field, if it has any, is `nodes`.
    fn time(&mut self, op: Op, nodes: &[NodeId]) -> Result<(f64, Work)> {
        let (backend, mut words) = (&mut self.backend, Vec::new());
        let spans = [append(&mut words, nodes)];
        let work = Work::of(std::slice::from_ref(&op), &spans, &words);
        // A short operation is repeated within one program, so that starting the program does not count.
        let repeats = (2e9 / (work.flops + 20.0 * work.bytes)).clamp(1.0, 50.0) as usize;
        let (program, mut slot) = (backend.load(vec![op; repeats], &spans)?, backend.new_slot()?);
        slot.fill(&mut words)?;
        slot.send()?;
        let seconds = median_seconds(|| {
            let start = backend.mark()?;
            backend.run(program, &mut slot, Frame { spans: &spans, key: Key::default(), step: 0 })?;
            let end = backend.mark()?;
            Ok((backend.wait(end)? - backend.wait(start)?).as_secs_f64() / repeats as f64)
        })?;
        backend.unload(program)?;
        Ok((seconds, work))
    }

    /// Forward, and the weight gradient.
    fn gemm(&mut self, [m, k, n]: [usize; 3]) -> Result<[(f64, Work); 2]> {
        let (input, weights, gradient) = (self.random(m, k)?, self.random(k, n)?, self.random(m, n)?);
        let product = |out, b, product| Op::Gemm { out, a: input, b, product, epilogue: Epilogue::default() };
        let forward = self.time(product(self.empty(m, n), weights, Product::Plain), &[])?;
        let weight_gradient = Matrix::new(Element::F32, Rows::Fixed(k), n);
        Ok([forward, self.time(product(weight_gradient, gradient, Product::LeftTransposed), &[])?])
    }
}

pub fn run(backend: impl Backend, graph: &Arc<Csr>, wants: impl Fn(&str) -> bool) -> Result<()> {
    let mut bench = Bench { backend };
    if wants("ceilings") {
        let [(seconds, work), _] = bench.gemm([8192, 1024, 1024])?;
        let source = bench.random(1 << 17, 1024)?;
        let (copy, moved) = bench.time(Op::Copy { out: bench.empty(1 << 17, 1024), source, to_rows: None }, &[])?;
        let (read, summed) =
            bench.time(Op::ColumnSums { out: Matrix::new(Element::F32, Rows::Fixed(1), 1024), source }, &[])?;
        let bytes = (moved.bytes / copy).max(summed.bytes / read);
        println!("{}", json!({"part": "ceilings", "flops_a_second": work.flops / seconds, "bytes_a_second": bytes}));
    }
    for shape in GEMM_SHAPES.into_iter().filter(|_| wants("gemm")) {
        let [forward, gradient] = bench.gemm(shape)?.map(|(seconds, _)| seconds);
        println!("{}", json!({"part": "gemm", "shape": shape, "seconds": [forward, gradient]}));
    }
    let operator = Arc::new(Operator::new(graph.clone(), Normalisation::NeighbourMean));
    for width in SPMM_WIDTHS.into_iter().filter(|_| wants("spmm")) {
        let (out, source) = (bench.empty(graph.nodes(), width), bench.random(graph.nodes(), width)?);
        let sparse =
            Sparse::Graph { operator: operator.clone(), targets: Field(0).into(), positions: None, fanout: None };
        let mut nodes: Vec<_> = graph.node_ids().collect();
        graph.locality().sort(&mut nodes);
        let (seconds, work) = bench.time(Op::Spmm { out, sparse, source, epilogue: Epilogue::default() }, &nodes)?;
        println!("{}", json!({"part": "spmm", "width": width, "seconds": seconds, "bytes": work.bytes}));
    }
    Ok(())
}
