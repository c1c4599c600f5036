//! Choosing the instruction set at run time.

use pulp::{Arch, Simd, WithSimd};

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

/// The values in the widest vector.
pub fn lanes() -> usize {
    struct Lanes;
    impl WithSimd for Lanes {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    Arch::new().dispatch(Lanes)
}

/// Calls the method with `$count`, from 1 to 12, as its last generic argument, so that its sums stay in registers.
macro_rules! with_vectors {
    ($count:expr, $this:ident.$method:ident::<$simd:ty>$arguments:tt) => {
        match $count {
            1 => $this.$method::<$simd, 1> $arguments,
            2 => $this.$method::<$simd, 2> $arguments,
            3 => $this.$method::<$simd, 3> $arguments,
            4 => $this.$method::<$simd, 4> $arguments,
            5 => $this.$method::<$simd, 5> $arguments,
            6 => $this.$method::<$simd, 6> $arguments,
            7 => $this.$method::<$simd, 7> $arguments,
            8 => $this.$method::<$simd, 8> $arguments,
            9 => $this.$method::<$simd, 9> $arguments,
            10 => $this.$method::<$simd, 10> $arguments,
            11 => $this.$method::<$simd, 11> $arguments,
            _ => $this.$method::<$simd, 12> $arguments,
        }
    };
}
pub(super) use with_vectors;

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

/// `exp(x)` for `x ≤ 0`, within two units in the last place. NaN stays NaN.
#[inline(always)]
pub fn exp_of_negatives<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding this rounds to a whole number, and leaves it in the low bits, with the bias of an exponent.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // ln 2 in two parts, the first of which multiplies exactly.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let shifted = simd.mul_add_e_f32s(x, simd.splat_f32s(std::f32::consts::LOG2_E), simd.splat_f32s(ROUNDER));
    let (whole, mut rest) = (simd.sub_f32s(shifted, simd.splat_f32s(ROUNDER)), x);
    for part in LN_2 {
        rest = simd.mul_add_e_f32s(whole, simd.splat_f32s(-part), rest);
    }
    let mut series = simd.splat_f32s(1.0 / 5040.0);
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = simd.mul_add_e_f32s(series, rest, simd.splat_f32s(1.0 / factorial));
    }
    let power = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(shifted), simd.splat_u32s(23));
    // Below this the gradients would be subnormal, and of no weight.
    let is_negligible = simd.less_than_f32s(x, simd.splat_f32s(-60.0));
    simd.select_f32s(is_negligible, simd.splat_f32s(0.0), simd.mul_f32s(series, simd.transmute_f32s_u32s(power)))
}

#[cfg(test)]
mod tests {
    fn exp_of_negative(x: f32) -> f32 {
        super::exp_of_negatives(pulp::Scalar, x)
    }

    #[test]
    fn the_exponential_matches_the_librarys() {
        for x in (0..60_000).map(|step| step as f32 / -1000.0) {
            assert!((f64::from(exp_of_negative(x)) / f64::from(x).exp() - 1.0).abs() < 2.4e-7, "{x}");
        }
        assert!(exp_of_negative(f32::NEG_INFINITY) == 0.0 && exp_of_negative(f32::NAN).is_nan());
    }
}
