//! Feature screening: finds the correlations and bands that vary significantly between segments.
//!
//! No fixed filter bank can hold every pair of channels at every lag, or every narrow band of every
//! channel. Screening estimates all of those cheaply and approximately, and selects the few that are
//! worth counting exactly. It reads no labels and ignores the order of the segments, so a
//! permutation test of the selected features stays valid.

pub mod bands;
pub mod correlations;

use crate::data::scaling::Scaling;
use crate::data::series::scattered;

/// A weighted sum of squares about the mean, accumulated online.
#[derive(Clone, Copy, Debug, Default)]
struct SumOfSquares {
    weight: f64,
    sum: f64,
    squares: f64,
    count: usize,
}

impl SumOfSquares {
    /// Adds a value whose sampling variance is the reciprocal of `weight`.
    fn add(&mut self, value: f64, weight: f64) {
        self.weight += weight;
        self.sum += weight * value;
        self.squares += weight * value * value;
        self.count += 1;
    }

    fn z_score(&self) -> f64 {
        compute_z_score(self.squares - self.sum * self.sum / self.weight, self.count)
    }
}

/// The z-score of a chi-squared sum over `count` values (Wilson and Hilferty, 1931).
fn compute_z_score(squares: f64, count: usize) -> f64 {
    if count < 2 {
        return 0.0;
    }
    let degrees_of_freedom = (count - 1) as f64;
    let variance = 2.0 / (9.0 * degrees_of_freedom);
    ((squares / degrees_of_freedom).max(0.0).cbrt() - 1.0 + variance) / variance.sqrt()
}

/// The value that the maximum of `candidate_count` null z-scores exceeds with probability about 0.1.
fn compute_critical_value(candidate_count: usize) -> f64 {
    (2.0 * (candidate_count as f64 + 2.0).ln()).sqrt()
}

/// The robust scaling of a small subsample without its gaps; `None` if fewer than 8 values remain.
fn estimate_coarse_scaling(values: &[f64]) -> Option<Scaling> {
    let subsample = scattered(values.len(), 63).map(|step| values[step]);
    let subsample: Vec<f64> = subsample.filter(|value| !value.is_nan()).collect();
    (subsample.len() >= 8).then(|| Scaling::robust(&subsample))
}
