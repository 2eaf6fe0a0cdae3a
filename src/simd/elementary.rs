//! Elementary functions of a vector of values, as least-squares polynomials.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use fearless_simd::prelude::*;

use super::Vector;

/// Adding it rounds to an integer, which it leaves in the low bits.
const ROUND: f32 = 1.5 * (1 << 23) as f32;

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = Vector::splat(simd, coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}

/// Replaces each `x >= 0` by `2^(factor * x)`, for a negative factor, to a relative 2e-7. Results
/// stay above `2^-60`, so that products of two do not become subnormal, which some CPUs take a
/// hundred cycles over.
///
/// The vectors take each step together, as a CPU does not look far enough ahead to overlap them.
#[inline(always)]
pub fn exp2<S: Simd, const M: usize, const N: usize>(
    simd: S,
    factor: f32,
    x: &mut [[Vector<S>; M]; N],
) {
    const COEFFICIENTS: [f32; 6] =
        [0.001_321_867_2, 0.009_671_698, 0.055_508_93, 0.240_222_38, 0.693_146_9, 1.0];
    let mut wholes = *x;
    let mut powers = [[Vector::splat(simd, COEFFICIENTS[0]); M]; N];
    let (x, wholes, powers) =
        (x.as_flattened_mut(), wholes.as_flattened_mut(), powers.as_flattened_mut());
    for v in 0..M * N {
        // Comparing the bits leaves the multipliers free.
        x[v] = Vector::from_bits(x[v].to_bits().min((-60.0 / factor).to_bits()));
        wholes[v] = x[v].mul_add(factor, ROUND);
    }
    for v in 0..M * N {
        x[v] = x[v].mul_sub(factor, wholes[v] - ROUND);
    }
    for coefficient in &COEFFICIENTS[1..] {
        for v in 0..M * N {
            powers[v] = powers[v].mul_add(x[v], *coefficient);
        }
    }
    for v in 0..M * N {
        x[v] = Vector::from_bits(powers[v].to_bits() + (wholes[v].to_bits() << 23));
    }
}

/// The natural logarithm of a positive normal number, to a relative 3e-7.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    // x = 2^exponent * mantissa, with the mantissa from 1/√2 to √2.
    let biased = (x.to_bits() + (1f32.to_bits() - FRAC_1_SQRT_2.to_bits())) >> 23;
    let mantissa = Vector::from_bits(x.to_bits() + 1f32.to_bits() - (biased << 23));
    let exponent = Vector::from_bits(biased + ROUND.to_bits()) - (ROUND + 127.0);
    // The series of 2 artanh(ratio).
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(simd, ratio * ratio, [2.0, 2.0 / 3.0, 0.4, 2.0 / 7.0, 2.0 / 9.0]);
    exponent.mul_add(LN_2, ratio * series)
}

/// The sine and cosine of an angle in turns, to 5e-5.
#[inline(always)]
pub fn sin_cos<S: Simd>(simd: S, turns: Vector<S>) -> [Vector<S>; 2] {
    let angle = turns - turns.round_ties_even();
    let square = angle * angle;
    [
        angle * polynomial(simd, square, [6.283_054, -41.331_123, 81.365_5, -74.470_98, 32.7689]),
        polynomial(simd, square, [0.999_959, -19.730_942, 64.671_44, -82.390_81, 45.621_05]),
    ]
}
