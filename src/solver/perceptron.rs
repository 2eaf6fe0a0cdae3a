//! The pocket perceptron (Gallant, 1990), class-balanced and in batch form.
//!
//! Each epoch adds all misclassified windows to the weights at once, in white coordinates, which
//! vectorises where the window-by-window rule cannot. The weights with the fewest errors stay in
//! the pocket. It stops when no error is left, or when the pocket has not changed for a while.

use fearless_simd::prelude::*;

use super::errors;
use crate::geometry::sample::{Cut, Sample};
use crate::geometry::whitener::Whitener;
use crate::simd::{Gradient, Loss, add_scaled, zeros};

/// A backstop, by which the rate has fallen to a twentieth.
const MAX_EPOCHS: usize = 400;
/// Epochs without a gain before it stops. The errors do not fall steadily, so one would be too few.
const PATIENCE: usize = 24;

struct Misclassified;

impl Loss for Misclassified {
    #[inline(always)]
    fn weight_and_cost<S: Simd>(simd: S, margin: S::f32s) -> (S::f32s, S::f32s) {
        (errors(simd, margin), errors(simd, margin))
    }
}

/// Trains the perceptron and returns the cut in its pocket.
pub fn fit(sample: &Sample, whitener: &Whitener) -> Cut {
    let dimension = sample.dimension();
    let mut gradient = Gradient::new(dimension);
    let [mut normal, mut update, mut scratch] = [(); 3].map(|()| vec![0.0; dimension]);
    let mut intercept = 0.0;
    let mut cut = Cut { filter: zeros(dimension), offset: 0.0 };
    let (mut pocket, mut fewest, mut last_gain) = (cut.clone(), f64::INFINITY, 0);
    for epoch in (0..MAX_EPOCHS).take_while(|_| sample.control.running()) {
        let errors = sample.loss::<Misclassified>(cut.projection(1.0), &mut gradient);
        if errors < fewest {
            (pocket, fewest, last_gain) = (cut.clone(), errors, epoch);
        }
        if errors == 0.0 || epoch - last_gain >= PATIENCE {
            break;
        }
        whitener.whiten_sum(&gradient.windows, gradient.weight, &mut scratch, &mut update);
        // A constant rate would overshoot for ever on series that no halfspace separates.
        let rate = 1.0 / (1.0 + epoch as f32).sqrt();
        add_scaled(&mut normal, rate, &update);
        intercept += rate * gradient.weight as f32;
        cut.offset = whitener.filter(&normal, &mut cut.filter) - intercept;
    }
    pocket
}
