//! Nearly white coordinates for a set of points, with a bound on their rounding error.
//!
//! Boxes of normals prune well only in white coordinates. The map is made of shifts, shears and
//! positive scalings, so it is exactly affine and keeps orientations. It is applied in
//! double-double arithmetic, so that even windows that are flat but for rounding come out round.

use super::cloud::{Coordinates, Point, Space, larger, size};
use crate::data::scaling::median_and_reach;
use crate::data::series::scattered;
use crate::simd::vectorized;

/// Passes of whitening, each of which removes what the one before left of the other columns.
const MOST_PASSES: usize = 3;
/// A column that shrank below this in a pass may be mostly such a trace.
const VANISHED: f64 = 1e-3;
/// Coordinates beyond this would overflow in products of three.
const FARTHEST: f64 = 1e90;
/// Points that a covariance is measured on. It need only be roughly right.
const COVARIANCE_PROBES: usize = 128;
/// Points beyond three standard units are weighted down.
const SQUARED_REACH: f64 = 9.0;
/// A steeper shear comes of a column that is constant on the probes.
const STEEPEST_SHEAR: f64 = 1e6;

/// The images of points under an affine map.
#[derive(Debug)]
pub struct Chart {
    /// The rounded images.
    pub images: Vec<Coordinates>,
    /// No coordinate of an image `z` is further than `error * (1 + size(z))` from the true one. It
    /// has room for the rounding of a dot product with `z`, too.
    pub error: f64,
}

/// The unevaluated sum `high + low`, within `error` of a true value.
#[derive(Clone, Copy)]
struct Wide {
    high: f64,
    low: f64,
    error: f64,
}

impl Wide {
    fn new(value: f64) -> Self {
        Self { high: value, low: 0.0, error: 0.0 }
    }

    /// `self - factor * other`.
    #[inline(always)]
    fn less(self, factor: f64, other: Self) -> Self {
        let product = -factor * other.high;
        let lost = (-factor).mul_add(other.high, -product) - factor * other.low;
        let (sum, carry) = two_sum(self.high, product);
        let (high, low) = two_sum(sum, carry + (self.low + lost));
        let rounding = 1e-30 * (self.high.abs() + product.abs()) + 1e-300;
        Self { high, low, error: self.error + factor.abs() * other.error + rounding }
    }
}

#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl Chart {
    /// Whitens points that span `space`.
    pub fn new(points: &[Point], space: Space) -> Self {
        let column = |&axis: &usize| points.iter().map(|point| Wide::new(point.at[axis])).collect();
        let mut columns: Vec<Vec<Wide>> = space.axes().iter().map(column).collect();
        for column in &mut columns {
            standardize(column);
        }
        // A column that all but vanishes keeps a trace of the others, which another pass removes.
        for _ in 0..MOST_PASSES {
            decorrelate(&mut columns);
            if columns.iter_mut().map(|column| standardize(column)).fold(1.0, f64::min) > VANISHED {
                break;
            }
        }
        let coordinate = |i: usize, j: usize| columns.get(j).map_or(0.0, |column| column[i].high);
        let images: Vec<_> =
            (0..points.len()).map(|i| [0, 1, 2].map(|j| coordinate(i, j))).collect();
        if !images.iter().all(|image| size(image) < FARTHEST) {
            // Values too far apart for any chart: boxes will exclude nothing, and leave it all to
            // the enumeration.
            return Self { images: vec![[0.0; 3]; points.len()], error: FARTHEST };
        }
        let errors = columns.iter().flat_map(|column| column.iter().zip(&images));
        let error =
            errors.map(|(value, image)| value.error / (1.0 + size(image))).fold(0.0, larger);
        Self { images, error: (2.0 * error + 16.0 * f64::EPSILON).min(FARTHEST) }
    }
}

/// Moves a column's median to 0 and scales its bulk to about 1. Returns the former scale.
fn standardize(column: &mut [Wide]) -> f64 {
    const PROBES: usize = 127;
    /// Three quarters of a Gaussian lie within this many standard deviations.
    const GAUSSIAN_REACH: f64 = 1.15;
    // Not `Scaling::robust`, whose wider reach would give other boxes. Those find other witnesses
    // among equally good ones, and longer windows inherit the witnesses.
    let probes = scattered(column.len(), PROBES).map(|i| column[i].high);
    let (centre, mut spread) = median_and_reach(probes.collect(), 75);
    if spread == 0.0 {
        spread = column.iter().map(|value| (value.high - centre).abs()).fold(0.0, f64::max);
    }
    let unit = (spread / GAUSSIAN_REACH).clamp(1e-300, 1e300);
    vectorized!(_ => shift_and_scale(column, centre, unit));
    unit
}

#[inline(always)]
fn shift_and_scale(column: &mut [Wide], centre: f64, unit: f64) {
    for value in column {
        *value = Wide::new(0.0).less(-unit.recip(), value.less(centre, Wide::new(1.0)));
    }
}

/// Gram-Schmidt, with far points weighted down.
fn decorrelate(columns: &mut [Vec<Wide>]) {
    let probes: Vec<(usize, f64)> = scattered(columns[0].len(), COVARIANCE_PROBES)
        .map(|i| {
            (
                i,
                1.0 / columns
                    .iter()
                    .map(|column| column[i].high.powi(2))
                    .fold(SQUARED_REACH, f64::max),
            )
        })
        .collect();
    let covariance = |a: &[Wide], b: &[Wide]| {
        let mean = |f: &dyn Fn(usize) -> f64| {
            probes.iter().map(|&(i, weight)| weight * f(i)).sum::<f64>()
                / probes.iter().map(|p| p.1).sum::<f64>()
        };
        let centre = mean(&|i| a[i].high);
        mean(&|i| (a[i].high - centre) * b[i].high)
    };
    for j in 1..columns.len() {
        let (earlier, later) = columns.split_at_mut(j);
        for other in earlier.iter() {
            let factor = covariance(other, &later[0]) / covariance(other, other);
            if factor.abs() < STEEPEST_SHEAR {
                vectorized!(_ => shear(&mut later[0], factor, other));
            }
        }
    }
}

#[inline(always)]
fn shear(column: &mut [Wide], factor: f64, other: &[Wide]) {
    for (value, &other) in column.iter_mut().zip(other) {
        *value = value.less(factor, other);
    }
}
