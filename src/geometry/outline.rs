//! A few numbers for each channel of a series, by which to choose among many channels.

use fearless_simd::prelude::*;
use ndarray::aview1;

use crate::data::runs::Runs;
use crate::data::scaling::Scaling;
use crate::data::series::Series;
use crate::data::windows::Shape;
use crate::runtime::cancel::Control;
use crate::simd::{LANES, Vector, dot, load, replace_lanes, vectorized};

/// Values that are summed in `f32` before the sum moves to `f64`.
const PIECE: usize = 4096;
/// In standard units. Values are clipped here, so that one outlier cannot rank its channel first.
const OUTLINE_REACH: f32 = 6.0;

/// What the choice of channels knows of one series.
#[derive(Clone, Debug)]
pub struct Outline {
    lag: usize,
    /// The mean and the variance of each channel, in its own standard units.
    pub levels: Vec<(f64, f64)>,
    /// The mean squares of the differences and of the sums of steps 1, 2, ... lags apart, for each
    /// channel that has such steps.
    pub spreads: Vec<Vec<Option<[f64; 2]>>>,
}

impl Outline {
    /// Outlines a series for windows up to the `longest`.
    pub fn new(series: Series, scalings: &[Scaling], longest: Shape, control: &Control) -> Self {
        let spans =
            (1..longest.length.max(2)).map(|steps| Shape { length: 2, lag: steps * longest.lag });
        let mut outline =
            Self { lag: longest.lag, levels: Vec::new(), spreads: vec![Vec::new(); spans.len()] };
        let mut centred = vec![0.0; series.steps() + LANES];
        for (values, &scaling) in series.each_channel().zip(scalings) {
            let values = if control.running() { values } else { &values[..1] };
            outline.levels.push(vectorized!(_ => centre(values, scaling, &mut centred)));
            for (span, all) in spans.clone().zip(&mut outline.spreads) {
                let spreads = || vectorized!(simd => spreads(simd, &centred, series.runs(), span));
                all.push(control.running().then(spreads).flatten());
            }
        }
        outline
    }

    /// Whether it serves for windows up to the `longest`.
    pub fn covers(&self, longest: Shape) -> bool {
        self.lag == longest.lag && self.spreads.len() + 1 >= longest.length
    }
}

/// Writes a channel's clipped values less their mean, and returns that mean and their variance.
#[inline(always)]
fn centre(values: &[f64], scaling: Scaling, centred: &mut [f32]) -> (f64, f64) {
    let (centred, count) = (&mut centred[..values.len()], values.len() as f64);
    let standardize = scaling.standardizer();
    for (cell, &value) in centred.iter_mut().zip(values) {
        *cell = (standardize(value) as f32).clamp(-OUTLINE_REACH, OUTLINE_REACH);
    }
    let mean =
        centred.chunks(PIECE).map(|piece| f64::from(aview1(piece).sum())).sum::<f64>() / count;
    centred.iter_mut().for_each(|cell| *cell -= mean as f32);
    let squares = centred.chunks(PIECE).map(|piece| f64::from(dot(piece, piece))).sum::<f64>();
    (mean, squares / count)
}

/// The mean squares of the differences and of the sums of a channel's two-step windows, if any.
#[inline(always)]
fn spreads<S: Simd>(simd: S, centred: &[f32], runs: Runs, shape: Shape) -> Option<[f64; 2]> {
    let mut totals = [0.0; 2];
    for run in runs.ranges() {
        let end = run.start + shape.count(run.len());
        for first in (run.start..end).step_by(PIECE) {
            let mut sums = [Vector::splat(simd, 0.0); 2];
            for start in (first..end.min(first + PIECE)).step_by(LANES) {
                let ([a], [b]) =
                    (load(simd, centred, start), load(simd, centred, start + shape.lag));
                let surplus = u64::MAX << (end - start).min(LANES);
                for (sum, part) in sums.iter_mut().zip([a - b, a + b]) {
                    *sum = replace_lanes(simd, part, surplus, 0.0).mul_add(part, *sum);
                }
            }
            totals = [0, 1].map(|part| totals[part] + f64::from(sums[part].reduce_sum()));
        }
    }
    let count = runs.count(shape) as f64;
    (count > 0.0).then(|| totals.map(|total| total / count))
}
