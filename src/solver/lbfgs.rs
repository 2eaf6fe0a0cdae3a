//! L-BFGS (Liu and Nocedal, 1989) for convex objectives whose Hessian is near the identity.
//!
//! It backtracks until a step gains enough, and stops when the decrease that it expects falls
//! below a share of the objective.

use std::collections::VecDeque;

use crate::runtime::cancel::Control;
use crate::simd::{add_scaled, dot, scale};

/// A backstop: preconditioned problems take far fewer.
const MAX_EVALUATIONS: usize = 1000;
/// Past steps that shape the next, within the 3 to 20 that are customary.
const MEMORY: usize = 10;
/// The share of its expected decrease that a step must gain: the customary Armijo constant.
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// A step may lose the tolerance over this, so that rounding in the sums does not refuse it.
const NOISE_DIVISOR: f64 = 10.0;
/// What is left of a refused step. Each trial costs a pass, so it is cut by more than half.
const BACKTRACK: f32 = 0.3;

/// The objective at one position.
#[derive(Debug)]
pub struct Evaluation<T> {
    /// Its value.
    pub value: f64,
    /// Its gradient.
    pub slope: Vec<f32>,
    /// What the caller wants to keep of the position.
    pub model: T,
}

/// Minimises from the origin. Returns the last evaluation, and whether the stopping rule was met.
pub fn minimize<T>(
    dimension: usize,
    tolerance: f64,
    control: &Control,
    mut evaluate: impl FnMut(&[f32]) -> Evaluation<T>,
) -> (Evaluation<T>, bool) {
    let mut position = vec![0.0; dimension];
    let mut current = evaluate(&position);
    let mut history = VecDeque::with_capacity(MEMORY);
    let mut step = descent(&current.slope, &history);
    for evaluation in (0..MAX_EVALUATIONS).take_while(|_| control.running()) {
        let expected = -f64::from(dot(&step, &current.slope));
        // The first step is always tried: however small, it is what gives the model a direction.
        if evaluation > 0 && expected <= tolerance * current.value {
            return (current, true);
        }
        let trial: Vec<f32> = position.iter().zip(&step).map(|(a, b)| a + b).collect();
        let next = evaluate(&trial);
        if next.value
            <= current.value * (1.0 + tolerance / NOISE_DIVISOR) - SUFFICIENT_DECREASE * expected
        {
            let change: Vec<f32> =
                next.slope.iter().zip(&current.slope).map(|(a, b)| a - b).collect();
            if dot(&change, &step) >= f32::MIN_POSITIVE {
                history.truncate(MEMORY - 1);
                history.push_front((step, change));
            }
            (position, current) = (trial, next);
            step = descent(&current.slope, &history);
        } else {
            scale(&mut step, BACKTRACK);
        }
    }
    (current, false)
}

/// The quasi-Newton step, from recent steps and the changes of slope that they caused, newest first.
fn descent(slope: &[f32], history: &VecDeque<(Vec<f32>, Vec<f32>)>) -> Vec<f32> {
    let mut direction: Vec<f32> = slope.iter().map(|value| -value).collect();
    let mut factors = [(0.0, 0.0); MEMORY];
    for ((step, change), (factor, curvature)) in history.iter().zip(&mut factors) {
        *curvature = dot(step, change);
        *factor = dot(step, &direction) / *curvature;
        add_scaled(&mut direction, -*factor, change);
    }
    if let Some((_, change)) = history.front() {
        scale(&mut direction, factors[0].1 / dot(change, change));
    }
    for ((step, change), &(factor, curvature)) in history.iter().zip(&factors).rev() {
        let correction = factor - dot(change, &direction) / curvature;
        add_scaled(&mut direction, correction, step);
    }
    direction
}
