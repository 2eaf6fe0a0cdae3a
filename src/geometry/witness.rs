//! Halfspaces in the data's own units, and the exact count of the windows inside one.

use std::cmp::Ordering;

use fearless_simd::{f64x8, prelude::*};
use tinyvec::TinyVec;

use crate::data::series::Series;
use crate::data::windows::{Shape, Windows};
use crate::geometry::big_integers::sign_of_dot;
use crate::runtime::cancel::Control;
use crate::simd::vectorized;

/// The halfspace `normal · window > offset`.
#[derive(Clone, Debug, PartialEq)]
pub struct Witness {
    /// One coefficient per coordinate of a window, in the order of [`Windows`]. Coefficients
    /// missing from the end are 0.
    pub normal: Vec<f64>,
    /// The threshold.
    pub offset: f64,
}

impl Witness {
    /// The share of `x`'s windows inside less that of `y`'s.
    pub fn gap(&self, pair: [Series; 2], shape: Shape, control: &Control) -> f64 {
        let sides = pair.map(|series| series.windows(shape));
        share(self.integer_gap(&sides, control), sides.each_ref().map(Windows::complete))
    }

    /// The same gap, times both numbers of windows.
    pub fn integer_gap(&self, [x, y]: &[Windows<f64>; 2], control: &Control) -> i64 {
        self.count(x, control) * y.complete() as i64 - self.count(y, control) * x.complete() as i64
    }

    /// The number of complete windows inside, as in arithmetic without rounding.
    pub fn count(&self, windows: &Windows<f64>, control: &Control) -> i64 {
        let terms = self.terms(windows);
        vectorized!(simd => self.count_with(simd, &terms, windows, control))
    }

    #[inline(always)]
    fn count_with<S: Simd>(
        &self,
        simd: S,
        terms: &[(f64, &[f64])],
        &Windows { count, ref broken, .. }: &Windows<f64>,
        control: &Control,
    ) -> i64 {
        const VECTORS: usize = 4;
        const STEP: usize = 8 * VECTORS;
        let one_by_one = |windows: std::ops::Range<usize>| {
            windows.filter(|&window| !broken.contains(window) && self.holds(terms, window)).count()
                as i64
        };
        let rounding = rounding(terms.len());
        if count < STEP {
            return one_by_one(0..count);
        }
        let mut inside = 0;
        for first in (0..count).step_by(STEP).take_while(|_| control.running()) {
            // The last step reaches back over windows that are counted already.
            let start = first.min(count - STEP);
            let mut scores = [f64x8::splat(simd, -self.offset); VECTORS];
            let mut sizes = [f64x8::splat(simd, self.offset.abs() + UNDERFLOW); VECTORS];
            for &(coefficient, column) in terms {
                let (values, _) = column[start..start + STEP].as_chunks::<8>();
                for v in 0..VECTORS {
                    let values = f64x8::load_array_ref(simd, &values[v]);
                    scores[v] = values.mul_add(coefficient, scores[v]);
                    sizes[v] = values.abs().mul_add(coefficient.abs(), sizes[v]);
                }
            }
            let mut certain = scores[0].abs().simd_gt(sizes[0] * rounding);
            for v in 1..VECTORS {
                certain &= scores[v].abs().simd_gt(sizes[v] * rounding);
            }
            if certain.all_true() {
                let mut held = 0;
                for (v, score) in scores.iter().enumerate() {
                    held |= score.simd_gt(0.0).to_bitmask() << (8 * v);
                }
                let held = held >> (first - start) & !broken.bits(first).unwrap_or(0);
                inside += i64::from(held.count_ones());
            } else {
                inside += one_by_one(first..start + STEP);
            }
        }
        inside
    }

    /// The number inside among some windows of a series.
    pub fn count_among(&self, series: Series, shape: Shape, windows: &[u32]) -> i64 {
        if windows.is_empty() {
            return 0;
        }
        let terms = self.terms(&series.windows(shape));
        windows.iter().filter(|&&window| self.holds(&terms, window as usize)).count() as i64
    }

    /// The number of windows inside among those of a series that are one step too short for
    /// `longer`, though they are complete.
    pub fn count_last(&self, series: Series, longer: Shape) -> i64 {
        let shape = Shape { length: longer.length - 1, ..longer };
        let terms = self.terms(&series.windows(shape));
        let last = series.runs().ranges().flat_map(|run| {
            run.start + longer.count(run.len())..run.start + shape.count(run.len())
        });
        last.filter(|&window| self.holds(&terms, window)).count() as i64
    }

    /// The coefficients that are not 0, each with its column.
    fn terms<'a>(&self, windows: &Windows<'a, f64>) -> TinyVec<[(f64, &'a [f64]); 8]> {
        let terms = self.normal.iter().copied().zip(windows.columns.iter().copied());
        terms.filter(|&(coefficient, _)| coefficient != 0.0).collect()
    }

    fn holds(&self, terms: &[(f64, &[f64])], window: usize) -> bool {
        let factors = terms.iter().map(|&(coefficient, column)| (coefficient, column[window]));
        let (score, size) = factors
            .clone()
            .fold((-self.offset, self.offset.abs() + UNDERFLOW), |(score, size), (a, b)| {
                (score + a * b, size + (a * b).abs())
            });
        if score.abs() > size * rounding(terms.len()) {
            return score > 0.0;
        }
        sign_of_dot(factors.chain([(-1.0, self.offset)])) == Ordering::Greater
    }
}

/// Stands in for the size of products that underflowed.
const UNDERFLOW: f64 = 1e-290;

/// A bound on the relative error of a dot product of so many terms and an offset.
fn rounding(terms: usize) -> f64 {
    (terms + 2) as f64 * f64::EPSILON
}

/// Turns a gap in integer units, where a window weighs the other series' count, into a share.
pub fn share(gap: i64, counts: [usize; 2]) -> f64 {
    gap as f64 / (counts[0] as i64 * counts[1] as i64) as f64
}
