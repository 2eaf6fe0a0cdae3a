//! Refines a change from a block edge to a step, by a coarse-to-fine search of the scores of
//! Fisher's discriminant between its two segments.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::block_table::{BlockTable, FEATURES_PER_FILTER, select_columns};
use super::whitening::Whitening;
use crate::error::Result;

/// Each round splits its range into `PIECE_COUNT` pieces, and divides it by `SHRINK_FACTOR`.
const PIECE_COUNT: usize = 48;
const SHRINK_FACTOR: f64 = 6.0;
/// The longest filters that are used, relative to the half width of the range: longer ones are
/// constant over it. Short ones are also tried alone, as a burst affects every window overlapping it.
const MAX_SPAN_RATIOS: [f64; 2] = [4.0, 0.25];

/// Locates the change between two segments whose mean features are known.
pub struct Refiner<'a> {
    /// The noise model of the features.
    pub whitening: &'a Whitening,
    /// Their columns in a [`BlockTable`].
    pub columns: &'a [usize],
    /// The window length of each.
    pub spans: &'a [usize],
    /// Their means before and after the change.
    pub means: [ArrayView1<'a, f32>; 2],
}

impl Refiner<'_> {
    /// The best step within about `half_width` of `step`, and within `bounds`.
    pub fn refine(
        &self,
        mut step: usize,
        mut half_width: f64,
        bounds: [usize; 2],
        mut count_blocks: impl FnMut(&[Range<usize>]) -> Result<BlockTable>,
    ) -> Result<usize> {
        half_width = self.spans.iter().fold(half_width, |max, &span| max.max(span as f64 / 2.0));
        loop {
            let candidates: [usize; PIECE_COUNT + 1] = std::array::from_fn(|index| {
                let offset = half_width * (2.0 * index as f64 / PIECE_COUNT as f64 - 1.0);
                ((step as f64 + offset).round() as usize).max(bounds[0]).min(bounds[1])
            });
            let pieces: Vec<_> = candidates.windows(2).map(|x| x[0]..x[1]).collect();
            step = candidates[self.select_candidate(&count_blocks(&pieces)?, half_width)];
            if half_width <= 2.0 * PIECE_COUNT as f64 {
                return Ok(step);
            }
            half_width /= SHRINK_FACTOR;
        }
    }

    /// The edge between the pieces of `table` that the filters of least expected error choose.
    fn select_candidate(&self, table: &BlockTable, half_width: f64) -> usize {
        let filters: Vec<usize> = self.columns.iter().map(|x| x / FEATURES_PER_FILTER).collect();
        let windows = select_columns(table.totals.view(), &filters);
        let [before, after] = self.means;
        let deviations = (select_columns(table.features.view(), self.columns)
            - (&before + &after) / 2.0)
            * &windows;
        let half_differences =
            (&before - &after) / 2.0 * windows.sum_axis(Axis(0)) / PIECE_COUNT as f32;
        let shortest = self.spans.iter().min().copied().unwrap_or(0) as f64;
        let estimates = MAX_SPAN_RATIOS.into_iter().map(|ratio| {
            let is_used =
                |&span: &usize| f32::from(span as f64 <= shortest.max(ratio * half_width));
            let used: Array1<f32> = self.spans.iter().map(is_used).collect();
            let difference: Array2<f32> = ((&before - &after) * &used).insert_axis(Axis(0));
            let weights = &self.whitening.compute_discriminants(difference.view()).row(0) * &used;
            let scores: Vec<f64> = deviations.dot(&weights).iter().map(|&x| x.into()).collect();
            let (index, variance) = estimate_change_index(&scores);
            // The expected error: some pieces from noise, and up to half of a window's span.
            let signals = (weights * &half_differences).mapv(f64::from);
            let piece_error = variance / (signals.sum().powi(2) + 1e-30);
            let contributions = signals.mapv(|signal| signal.max(0.0) + 1e-30);
            let spans = contributions.iter().zip(self.spans).map(|(x, &span)| x * span as f64);
            let span_error = spans.sum::<f64>() / contributions.sum() / 2.0;
            (index, piece_error * 2.0 * half_width / PIECE_COUNT as f64 + span_error)
        });
        estimates.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(PIECE_COUNT / 2, |x| x.0)
    }
}

/// The change index in `scores`, which are positive before it and negative after, and the variance
/// of a score. The index is the posterior median, which has a smaller error than the mode.
fn estimate_change_index(scores: &[f64]) -> (usize, f64) {
    let count = scores.len() as f64;
    let mut sums = vec![0.0];
    scores.iter().for_each(|score| sums.push(sums[sums.len() - 1] + score));
    let mode =
        (0..sums.len()).fold(0, |best, index| if sums[index] > sums[best] { index } else { best });
    let signed: Vec<f64> =
        scores.iter().zip(0..).map(|(&x, i)| if i < mode { x } else { -x }).collect();
    let mean = signed.iter().sum::<f64>() / count;
    // Windows overlap, so the variance is estimated from batches of four scores.
    let batches = signed.chunks(4).map(|batch| batch.iter().map(|x| x - mean).sum::<f64>().powi(2));
    let floor = 1e-6 * scores.iter().map(|x| x * x).sum::<f64>() + 1e-300;
    let variance = (batches.sum::<f64>() + floor) / count;
    let posterior: Vec<f64> =
        sums.iter().map(|sum| ((sum - sums[mode]) * 2.0 * mean / variance).exp()).collect();
    let (half, mut mass) = (posterior.iter().sum::<f64>() / 2.0, 0.0);
    let median = posterior.iter().position(|weight| {
        mass += weight;
        mass >= half
    });
    (median.unwrap_or(mode), variance)
}
