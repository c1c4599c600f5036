//! Choosing the instruction set at run time.

use pulp::{Arch, WithSimd};

/// Runs `work` compiled for the processor's vectors. It and all it calls must be inlined for that to hold.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    Arch::new().dispatch(work)
}

/// Runs `kernel` on the widest vectors that divide `columns`, so that no kernel needs a masked tail.
pub fn dispatch<K: WithSimd>(columns: usize, kernel: K) -> K::Output {
    debug_assert!(columns.is_multiple_of(8));
    match Arch::new() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(wide) if !columns.is_multiple_of(16) => Arch::V3(*wide),
        widest => widest,
    }
    .dispatch(kernel)
}

pub fn instruction_set() -> &'static str {
    match Arch::new() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => "AVX-512",
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => "AVX2",
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => "NEON",
        _ => "scalar",
    }
}

/// The sum of `term(i)` for `i` below `len`, in eight running sums: one alone cannot be vectorised.
#[inline(always)]
pub fn sum_by(len: usize, term: impl Fn(usize) -> f32) -> f32 {
    let mut lanes = [0.0; 8];
    for start in (0..len - len % 8).step_by(8) {
        for (lane, sum) in lanes.iter_mut().enumerate() {
            *sum += term(start + lane);
        }
    }
    lanes.iter().sum::<f32>() + (len - len % 8..len).map(term).sum::<f32>()
}
