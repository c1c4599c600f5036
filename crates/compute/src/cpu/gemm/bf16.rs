//! Products in bf16, on processors that multiply two pairs of them in each 32-bit lane.
//!
//! Operands are rounded and paired along the depth on their way in. A pair then travels as one f32 would, so packing
//! and tiling are shared with the f32 products at half the depth.

use super::block::Block;
use crate::cpu::simd::vectorised;
use crate::cpu::view::View;

/// To the nearest bf16, in the upper half of the word. NaN stays NaN.
#[inline(always)]
pub fn round(value: f32) -> u32 {
    let bits = value.to_bits();
    (if value.is_nan() { u32::MAX } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) }) & 0xffff_0000
}

/// Each pair of neighbours in a row becomes one value.
pub fn pair_columns(view: View, out: &mut [f32]) -> View {
    vectorised(
        #[inline(always)]
        || {
            for (row, pairs) in bytemuck::cast_slice_mut::<_, u16>(out).chunks_exact_mut(view.columns).enumerate() {
                for (half, &value) in pairs.iter_mut().zip(view.row(row)) {
                    *half = (round(value) >> 16) as u16;
                }
            }
        },
    );
    View::over(out, view.rows, view.columns / 2)
}

/// Each pair of rows becomes one. An odd last row is paired with zeros.
pub fn pair_rows(view: View, out: &mut [f32]) -> View {
    vectorised(
        #[inline(always)]
        || {
            for (pair, words) in bytemuck::cast_slice_mut::<_, u32>(out).chunks_exact_mut(view.columns).enumerate() {
                let (low, high) = (view.row(2 * pair), view.row((2 * pair + 1).min(view.rows - 1)));
                let mask = if 2 * pair + 1 < view.rows { u32::MAX } else { 0 };
                for ((word, &low), &high) in words.iter_mut().zip(low).zip(high) {
                    *word = round(high) & mask | round(low) >> 16;
                }
            }
        },
    );
    View::over(out, view.rows.div_ceil(2), view.columns)
}

#[cfg(target_arch = "x86_64")]
pub use x86::{compute, is_available};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_dpbf16_ps, _mm512_dpbf16_ps};
    use std::mem::transmute_copy;

    use pulp::Simd;
    use pulp::x86::V4;

    use super::Block;
    use crate::cpu::gemm::block::MultiplyAdd;

    pub fn is_available() -> bool {
        V4::is_available() && std::arch::is_x86_feature_detected!("avx512bf16")
    }

    pub fn compute(block: Block<'_>) {
        let simd = V4::try_new().filter(|_| is_available()).expect("the processor has bf16 instructions");
        // SAFETY: the processor has every feature named below.
        unsafe { with_features(block, simd) }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,avx2,fma")]
    fn with_features(block: Block<'_>, simd: V4) {
        if block.sink.out.columns.is_multiple_of(16) {
            block.compute::<_, Pairs>(simd)
        } else {
            block.compute::<_, Pairs>(*simd)
        }
    }

    struct Pairs;

    impl MultiplyAdd for Pairs {
        #[inline(always)]
        fn apply<S: Simd>(_: S, a: S::f32s, b: S::f32s, sums: S::f32s) -> S::f32s {
            // SAFETY: only `with_features` uses this type, on vectors of one of these two sizes.
            unsafe {
                if S::F32_LANES == 16 {
                    transmute_copy(&_mm512_dpbf16_ps(transmute_copy(&sums), transmute_copy(&a), transmute_copy(&b)))
                } else {
                    transmute_copy(&_mm256_dpbf16_ps(transmute_copy(&sums), transmute_copy(&a), transmute_copy(&b)))
                }
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn is_available() -> bool {
    false
}

#[cfg(not(target_arch = "x86_64"))]
pub fn compute(_: Block<'_>) {
    unreachable!("no back end is made for instructions that the processor lacks")
}
