//! The one operation on bytes that CPUs have and the portable vectors do not offer.

use fearless_simd::{prelude::*, u8x64, u64x8};

/// The sum of the absolute differences of each eight bytes.
#[inline(always)]
pub fn summed_gaps<S: Simd>(simd: S, a: u8x64<S>, b: u8x64<S>) -> u64x8<S> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;

        use fearless_simd::{kernel, u64x4};
        kernel!(
            #[inline(always)]
            fn whole(level: Avx512, a: __m512i, b: __m512i) -> __m512i {
                _mm512_sad_epu8(a, b)
            }
        );
        kernel!(
            #[inline(always)]
            fn half(level: Avx2, a: __m256i, b: __m256i) -> __m256i {
                _mm256_sad_epu8(a, b)
            }
        );
        if let Some(level) = simd.level().as_avx512() {
            return whole(level, a.into(), b.into()).simd_into(simd);
        }
        if let Some(level) = simd.level().as_avx2() {
            let (a, b) = (a.split(), b.split());
            let low: u64x4<S> = half(level, a.0.into(), b.0.into()).simd_into(simd);
            let high: u64x4<S> = half(level, a.1.into(), b.1.into()).simd_into(simd);
            return low.combine(high);
        }
    }
    (a.max(b) - a.min(b)).pairwise_widening_add().pairwise_widening_add().pairwise_widening_add()
}
