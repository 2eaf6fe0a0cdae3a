//! What the means and covariances of a pair say of its best halfspace, and the planes of directions
//! in which a search therefore starts.

use std::f32::consts::PI;

use fearless_simd::prelude::*;

use crate::geometry::sample::Sample;
use crate::geometry::whitener::Whitener;
use crate::runtime::cancel::Control;
use crate::simd::{Coordinates, Width, add_scaled, dot, normalize, vectorized, with_width};

/// With less of a unit vector left beside the first axis, rounding would steer the second.
const LEAST_REMAINDER: f32 = 0.1;
/// The golden ratio's fraction, whose multiples share no symmetry with any data.
const GOLDEN: f32 = 0.618;
/// In spectral radii. It must lift its end of the spectrum above the other end, but the larger
/// it is, the more slowly the iterations converge.
const SHIFT: f32 = 0.7;
/// More data resolves finer differences, and makes the iterations cheap beside a pass over it.
const WINDOWS_PER_STEP: usize = 200;
const FEWEST_STEPS: usize = 8;
const MOST_STEPS: usize = 40;
/// Up to this dimension, half of those steps find the size of the strongest eigenvalue.
const QUICK_DIMENSION: usize = 8;

/// The gap between two Gaussians per standard deviation between their means: `1 / √(2π)`.
const GAP_PER_SHIFT: f64 = 0.4;
/// Their gap per unit of the logarithm of their variances' ratio: `1 / (2 √(2πe))`.
const GAP_PER_LOG_VARIANCE: f64 = 0.12;
/// No halfspace gains more from spread alone.
const MOST_GAP_FROM_SPREAD: f64 = 0.5;

/// About the gap between two Gaussians whose means lie `shift` standard deviations apart, and whose
/// variances have this ratio.
pub fn gaussian_gap(shift: f64, ratio: f64) -> f64 {
    let spread = (GAP_PER_LOG_VARIANCE * ratio.ln().abs()).min(MOST_GAP_FROM_SPREAD);
    ((GAP_PER_SHIFT * shift).powi(2) + spread * spread).sqrt()
}

/// How a pair's moments differ.
#[derive(Debug)]
pub struct Seeds {
    /// In white coordinates.
    mean_gap: Coordinates,
    /// The spectral radius of the covariances' difference.
    radius: f32,
    /// About the gaps that Gaussians would have with only these means, and only these covariances.
    pub promises: [f32; 2],
}

impl Seeds {
    /// Reads the moments of windows as wide as `sample`'s.
    pub fn new(sample: &Sample, whitener: &Whitener) -> Self {
        let mean_gap = whitener.mean_gap(sample.dimension());
        let pace = if sample.dimension() <= QUICK_DIMENSION { 2 } else { 1 };
        let [(radius, _)] = power_iterations(sample, whitener, [0.0], pace);
        // The two variances lie half of their difference either side of 1.
        let ratio = (2.0 + radius) / (2.0 - radius).max(0.0);
        let shift = dot(&mean_gap, &mean_gap).sqrt();
        let promises = [gaussian_gap(shift.into(), 1.0), gaussian_gap(0.0, ratio.into())];
        Self { mean_gap, radius, promises: promises.map(|gap| gap as f32) }
    }

    /// The same for both together.
    pub fn promise(&self) -> f32 {
        dot(&self.promises, &self.promises).sqrt()
    }

    /// Up to `count` orthonormal pairs of white directions.
    ///
    /// In two and three dimensions they cover all directions evenly. Above that, they hold the
    /// directions in which the means and the variances differ most.
    pub fn planes(
        &self,
        sample: &Sample,
        whitener: &Whitener,
        count: usize,
    ) -> Vec<[Coordinates; 2]> {
        let dimension = sample.dimension();
        let turned = |u: &[f32], v: &[f32], half_turns: f32| -> Coordinates {
            let (sin, cos) = (half_turns * PI).sin_cos();
            u.iter().zip(v).map(|(u, v)| cos * u + sin * v).collect()
        };
        let fractions = (0..count).map(|index| index as f32 / count as f32);
        if dimension == 2 {
            let (u, v) = (axis(2, 0), axis(2, 1));
            return fractions
                .map(|f| [turned(&u, &v, f / 2.0), turned(&v, &u, -f / 2.0)])
                .collect();
        }
        // The eigenvectors at the two ends of the spectrum, the stronger one first.
        let [top, bottom] =
            power_iterations(sample, whitener, [SHIFT, -SHIFT].map(|side| side * self.radius), 1);
        let [first, second] = if top.0 >= bottom.0 { [top.1, bottom.1] } else { [bottom.1, top.1] };
        if dimension > 3 {
            return vec![orthonormal(self.mean_gap.clone(), first)];
        }
        let [u, v] = orthonormal(first, second);
        let cross = |j: usize| u[(j + 1) % 3] * v[(j + 2) % 3] - u[(j + 2) % 3] * v[(j + 1) % 3];
        fractions.map(|f| [turned(&u, &v, f), (0..3).map(cross).collect()]).collect()
    }
}

/// A coordinate of the `index`th of some fixed vectors, in no relation to each other or to any data.
pub fn arbitrary(index: usize, coordinate: usize) -> f32 {
    let j = coordinate + 1 + 7 * index;
    ((j * j % 4099) as f32 * GOLDEN).fract() - 0.5
}

/// The unit vector along one coordinate.
pub fn axis(dimension: usize, index: usize) -> Coordinates {
    (0..dimension).map(|j| f32::from(j == index)).collect()
}

/// An orthonormal pair that spans `u` and `v`, completed by axes where they are degenerate.
fn orthonormal(mut u: Coordinates, mut v: Coordinates) -> [Coordinates; 2] {
    let dimension = u.len();
    if normalize(&mut u) == 0.0 {
        u = axis(dimension, 0);
    }
    normalize(&mut v);
    for spare in 0..3 {
        let along = dot(&u, &v);
        add_scaled(&mut v, -along, &u);
        if normalize(&mut v) > LEAST_REMAINDER {
            break;
        }
        v = axis(dimension, spare % 2);
    }
    [u, v]
}

/// The growth and the direction at which power iterations end, for each of several `shifts` of the
/// covariances' difference. A few suffice, because a sweep and an ascent follow. A `pace` of 2
/// takes half as many.
fn power_iterations<const N: usize>(
    sample: &Sample,
    whitener: &Whitener,
    shifts: [f32; N],
    pace: usize,
) -> [(f32, Coordinates); N] {
    let steps = (sample.count() / WINDOWS_PER_STEP).clamp(FEWEST_STEPS, MOST_STEPS) / pace;
    with_width!(sample.dimension(), width => {
        vectorized!(simd => iterate(simd, width, whitener, shifts, steps, sample.control))
    })
}

#[inline(always)]
fn iterate<S: Simd, W: Width, const N: usize>(
    simd: S,
    width: W,
    whitener: &Whitener,
    shifts: [f32; N],
    steps: usize,
    control: &Control,
) -> [(f32, Coordinates); N] {
    let (mut scratch, mut product) = (width.each(|_| 0.0), width.each(|_| 0.0));
    let mut states = shifts.map(|_| (0.0, width.each(|j| arbitrary(0, j))));
    for _ in (0..steps).take_while(|_| control.running()) {
        for ((growth, vector), shift) in states.iter_mut().zip(shifts) {
            let (vector, product) = (vector.as_mut(), product.as_mut());
            whitener.covariance_gap(simd, vector, scratch.as_mut(), product);
            add_scaled(product, shift, vector);
            *growth = normalize(product);
            vector.copy_from_slice(product);
        }
    }
    states.map(|(growth, vector)| (growth, vector.as_ref().iter().copied().collect()))
}
