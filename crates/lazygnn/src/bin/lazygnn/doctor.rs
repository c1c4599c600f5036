//! `lazygnn doctor`

use std::io::Write;

use lazygnn_compute::{cpu, cuda};

pub fn run(out: &mut impl Write) -> anyhow::Result<()> {
    let threads = std::thread::available_parallelism()?;
    writeln!(out, "{:8} {}", "lazygnn", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "{:8} {threads} threads, {}", "CPU", cpu::instruction_set())?;
    for finding in cuda::diagnose() {
        writeln!(out, "{:8} {}", finding.part, finding.found)?;
        finding.fix.map_or(Ok(()), |fix| writeln!(out, "{:8} Fix: {fix}", ""))?;
    }
    writeln!(out, "`--device auto` trains on {}.", if cuda::probe(0).is_ok() { "cuda:0" } else { "the CPU" })?;
    Ok(())
}
