//! Solvers: each finds a function that tells the two sides of a [`Sample`](crate::geometry::sample::Sample) apart.

pub mod ascent;
pub mod branch_and_bound;
mod lbfgs;
mod line;
pub mod linear_svm;
pub mod low_rank;
pub mod perceptron;
pub mod search;
pub mod seeds;
pub mod smo;
pub mod sweep;
#[cfg(test)]
mod tests;

use fearless_simd::prelude::*;

/// 1 for each window on the wrong side of the cut, or on it.
#[inline(always)]
fn errors<S: Simd>(simd: S, margin: S::f32s) -> S::f32s {
    let wrong = margin.simd_le(0.0).to_vector().cast_unsigned();
    S::f32s::from_bits(wrong & S::f32s::splat(simd, 1.0).to_bits())
}
