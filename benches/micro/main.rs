//! Times the shipped kernels and samplers, and the machine's ceilings. Each result is one line of JSON.

mod kernels;
mod samplers;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use lazygnn_compute::Precision;
use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::cuda::Cuda;

#[derive(Parser)]
struct Arguments {
    /// `ceilings`, `gemm`, `spmm` or `samplers`
    parts: Vec<String>,
    /// The graph for `spmm` and `samplers`
    #[arg(long, default_value = "demo")]
    graph: PathBuf,
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "cuda"])]
    device: String,
    #[arg(long, default_value = "f32", value_parser = ["f32", "tf32", "bf16"])]
    precision: String,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let Arguments { parts, graph, device, precision, .. } = Arguments::parse();
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let dataset = lazygnn_formats::open(Some(&graph), &Default::default(), &|_, _| ())?;
    let whole = Arc::new(dataset.graph.clone());
    if device == "cpu" {
        let threads = std::thread::available_parallelism()?.get();
        let cpu = if precision == "bf16" { Cpu::with_bf16_products(threads)? } else { Some(Cpu::new(threads)?) };
        kernels::run(cpu.context("this processor has no bf16")?, &whole, wants)?;
    } else {
        let precision = match precision.as_str() {
            "bf16" => Precision::Bf16,
            "tf32" => Precision::Tf32,
            _ => Precision::F32,
        };
        kernels::run(Cuda::new(0, precision)?, &whole, wants)?;
    }
    if wants("samplers") {
        samplers::run(dataset)?;
    }
    Ok(())
}

/// The median seconds of `once`, over about a quarter of a second and at least three calls, after one to warm up.
fn median_seconds(mut once: impl FnMut() -> anyhow::Result<f64>) -> anyhow::Result<f64> {
    let calls = (0.25 / once()?).clamp(3.0, 200.0) as usize;
    let mut times = (0..calls).map(|_| once()).collect::<anyhow::Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[calls / 2])
}
