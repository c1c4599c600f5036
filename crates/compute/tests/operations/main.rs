//! The contract between models and back ends, checked on the CPU and on CUDA.
//!
//! The CUDA tests run wherever a GPU can be used, and otherwise say that they did not. With `LAZYGNN_REQUIRE_CUDA=1`
//! they fail instead.

mod agreement;
mod capacity;
mod case;
mod memory;
#[path = "../../../../tests/support/notice.rs"]
mod notice;
mod real;
mod reference;
mod ring;
mod table;

use lazygnn_compute::Precision;
use lazygnn_compute::cuda::{Cuda, probe};

use self::notice::say_not_run;

const PRECISIONS: [Precision; 3] = [Precision::F32, Precision::Tf32, Precision::Bf16];

fn cuda(precision: Precision) -> Option<Cuda> {
    let Err(missing) = probe(0) else { return Some(Cuda::new(0, precision).unwrap()) };
    assert!(std::env::var_os("LAZYGNN_REQUIRE_CUDA").is_none_or(|value| value != "1"), "{missing}; {}", missing.fix());
    say_not_run(missing);
    None
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}
