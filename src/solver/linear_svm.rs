//! The class-balanced linear SVM with squared hinge loss, solved in the primal.
//!
//! Minimises `(|w|² + b²) / 2 + C Σ c_i max(0, 1 - y_i (w · x_i + b))²`, where each class's weights
//! `c_i` add up to half the number of windows: the problem of scikit-learn's
//! `LinearSVC(class_weight="balanced")`. The method is L-BFGS in white
//! coordinates. There the Hessian is the identity while all windows are inside the margin, so
//! series that overlap much take a step or two, and each step is one pass over the windows. It
//! stops when the decrease that it expects falls below what `f32` sums resolve.

use fearless_simd::prelude::*;

use super::lbfgs::{Evaluation, minimize};
use crate::geometry::sample::{Cut, Sample};
use crate::geometry::whitener::Whitener;
use crate::simd::{Gradient, Loss, dot, zeros};

/// The share of the objective that `f32` sums still resolve.
const TOLERANCE: f64 = 2e-6;
/// Beyond these, either the penalty or the loss is lost in the other's rounding.
const LEAST_PENALTY: f64 = 1e-10;
const MOST_PENALTY: f64 = 1e12;

/// The square of how far a margin falls short of 1.
pub struct SquaredHinge;

impl Loss for SquaredHinge {
    #[inline(always)]
    fn weight_and_cost<S: Simd>(simd: S, margin: S::f32s) -> (S::f32s, S::f32s) {
        let slack = (S::f32s::splat(simd, 1.0) - margin).max(0.0);
        (slack, slack * slack)
    }
}

/// The weight of the penalty once the objective is scaled to a unit Hessian. The whitener should
/// have it as its ridge.
pub fn penalty(c: f64, windows: usize) -> f64 {
    (0.5 / (c * windows as f64)).clamp(LEAST_PENALTY, MOST_PENALTY)
}

/// Fits the SVM. Returns its cut, its objective, and whether the stopping rule was met.
pub fn fit(sample: &Sample, whitener: &Whitener, c: f64) -> (Cut, f64, bool) {
    let dimension = sample.dimension();
    let penalty = penalty(c, sample.count());
    let mut gradient = Gradient::new(dimension);
    let mut scratch = vec![0.0; dimension];
    // A position is a white normal with the intercept after it.
    let (last, converged) = minimize(dimension + 1, TOLERANCE, sample.control, |position| {
        let mut filter = zeros(dimension);
        let offset = whitener.filter(&position[..dimension], &mut filter) - position[dimension];
        let cut = Cut { filter, offset };
        let loss = sample.loss::<SquaredHinge>(cut.projection(1.0), &mut gradient);
        let size = f64::from(dot(&cut.filter, &cut.filter) + offset * offset);
        for (sum, &coefficient) in gradient.windows.iter_mut().zip(&cut.filter) {
            *sum = penalty * f64::from(coefficient) - *sum / 2.0;
        }
        let intercept = -penalty * f64::from(offset) - gradient.weight / 2.0;
        let mut slope = vec![intercept as f32; dimension + 1];
        whitener.whiten_sum(&gradient.windows, intercept, &mut scratch, &mut slope[..dimension]);
        Evaluation { value: penalty * size / 2.0 + loss / 4.0, slope, model: cut }
    });
    (last.model, last.value / penalty, converged)
}
