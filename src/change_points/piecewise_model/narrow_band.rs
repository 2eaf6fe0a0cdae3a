//! The piecewise autoregression of a narrow-band channel, which AR(1) errors do not fit.
//!
//! Such a channel has only a few fluctuations of its envelope or its level, and they resemble
//! steps. But the innovations of its autoregression are independent.

use std::ops::Range;

use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::dispersion::measure_dispersion;
use crate::change_points::Parameters;
use crate::change_points::search::{
    Cost, Segment, compute_gain, merge_segments, merge_short_segments, refine_boundaries,
};
use crate::runtime::cancel::Control;
use crate::stats::autoregression::{Design, NormalEquations, make_windows};
use crate::stats::seasonal::compute_periodogram;

/// The highest order, and the minimum number of steps per lag of the channel and of a segment.
const MAX_ORDER: usize = 16;
const MIN_STEPS_PER_LAG: usize = 12;
const MIN_SEGMENT_STEPS_PER_LAG: usize = 3;
/// Longer channels have enough fluctuations for the scan.
const MAX_STEPS: usize = 1 << 16;
/// The search starts from at most this many blocks.
const MAX_BLOCK_COUNT: usize = 32;
/// The noise that is added, relative to the standard deviation. Without it, the residuals of a
/// filtered signal are the rounding error of the fit, which follows the signal's envelope.
const DITHER: f64 = 1e-3;
/// The limits of the innovations' departure from a flat spectrum, as a z-score, and of the
/// overdispersion of their variance.
const MAX_FLATNESS_SCORE: f64 = 15.0;
const MAX_EXCESS_DISPERSION: f64 = 2.0;
/// The weight of a change's statistic; and that if the standard deviation changes by
/// `PLAIN_SCALE_RATIO`, which a fading envelope seldom sustains.
const WEIGHTS: [f64; 2] = [0.6, 1.5];
const PLAIN_SCALE_RATIO: f64 = 5.0;

/// The BIC of an autoregression of the best order. A step is the first of a window.
struct AutoregressionCost<'a> {
    values: &'a [f64],
    order: usize,
}

impl AutoregressionCost<'_> {
    fn get_design(&self, steps: Range<usize>) -> Design<'_> {
        let values = &self.values[steps.start..steps.end + self.order];
        Design::new(make_windows(values, self.order), None).expect("there is a response")
    }

    /// The innovations of `segments`, each over their root mean square.
    fn compute_innovations(&self, segments: &[Segment<NormalEquations>]) -> Vec<f64> {
        let mut innovations = Vec::with_capacity(self.values.len());
        for Segment { steps, .. } in segments {
            // Windows that span a change fit neither side.
            let start = if steps.start == 0 { 0 } else { steps.end.min(steps.start + self.order) };
            innovations.resize(start, f64::NAN);
            let equations = self.summarize(start..steps.end);
            let fit = equations.solve();
            let residuals = self.get_design(start..steps.end).compute_residuals(&fit.coefficients);
            let scale = (equations.count_rows() / fit.residual_sums[self.order]).sqrt();
            innovations.extend(residuals.expect("the fit is of this design") * scale);
        }
        innovations
    }
}

impl Cost for AutoregressionCost<'_> {
    type Summary = NormalEquations;

    fn summarize(&self, steps: Range<usize>) -> NormalEquations {
        self.get_design(steps).build_equations(None).expect("there are no weights")
    }

    fn merge(&self, left: &NormalEquations, right: &NormalEquations) -> NormalEquations {
        left.merge(right).expect("all summaries have one order")
    }

    fn evaluate(&self, equations: &NormalEquations) -> f64 {
        let count = equations.count_rows().max(1.0);
        let sums = equations.solve().residual_sums.into_iter().zip(0..);
        let costs =
            sums.map(|(sum, order)| count * (sum / count).ln() + f64::from(order) * count.ln());
        costs.fold(f64::INFINITY, f64::min)
    }

    fn is_too_short(&self, equations: &NormalEquations) -> bool {
        equations.count_rows() < (MIN_SEGMENT_STEPS_PER_LAG * (self.order + 1)) as f64
    }
}

/// The effective number of Fourier frequencies that carry the power of `values`: the participation
/// ratio of their periodogram. That of white noise is a quarter of its length.
fn count_effective_frequencies(values: &[f64]) -> f64 {
    let powers = compute_periodogram(values.iter().map(|&x| x as f32).collect());
    let [sum, squares] = [1, 2].map(|k| powers.iter().map(|&x| f64::from(x).powi(k)).sum::<f64>());
    sum * sum / squares * values.len() as f64 / (2 * powers.len()) as f64
}

/// If `values`, centred and of unit variance, are narrow-band, and a piecewise autoregression
/// leaves white innovations, replaces them by those. Returns the step, the radius and the statistic
/// of each of its changes, which reach `threshold`.
pub fn fit_narrow_band(
    values: &mut [f64],
    variance_floor: f64,
    threshold: f64,
    parameters: &Parameters,
    control: &Control,
) -> Option<Vec<(usize, usize, f64)>> {
    let order = MAX_ORDER.min(values.len() / MIN_STEPS_PER_LAG);
    let is_narrow = || count_effective_frequencies(values) < parameters.max_narrow_band_frequencies;
    (order > 0 && values.len() <= MAX_STEPS && is_narrow()).then_some(())?;
    let noise = StandardNormal.sample_iter(Xoshiro256PlusPlus::seed_from_u64(0));
    let dither = DITHER.max(variance_floor.sqrt());
    let dithered: Vec<f64> =
        values.iter().zip(noise).map(|(x, noise): (_, f64)| x + dither * noise).collect();
    let (cost, row_count) = (AutoregressionCost { values: &dithered, order }, values.len() - order);
    let min_length = MIN_SEGMENT_STEPS_PER_LAG * (order + 1);
    let block_count = (row_count / min_length).clamp(1, MAX_BLOCK_COUNT);
    let get_edge = |index: usize| index * row_count / block_count;
    let blocks: Vec<_> =
        (0..block_count).map(|i| Segment::new(&cost, get_edge(i)..get_edge(i + 1))).collect();
    let whole =
        blocks[1..].iter().fold(blocks[0].summary.clone(), |sum, x| cost.merge(&sum, &x.summary));
    let sums = whole.solve().residual_sums;
    // A weak autoregression would only absorb a shift of the level.
    (2.0 * whole.count_rows() > row_count as f64 && 2.0 * sums[order] < sums[0]).then_some(())?;
    let mut segments = merge_segments(&cost, blocks, compute_gain, 0.4 * threshold, 1);
    let mut innovations = cost.compute_innovations(&segments);
    // For white noise this ratio is 1, with a standard error of sqrt(2 / count). A periodic waveform
    // leaves lines.
    let ratio = row_count as f64 / 4.0 / count_effective_frequencies(&innovations);
    (ratio <= 1.0 + MAX_FLATNESS_SCORE * (2.0 / row_count as f64).sqrt()).then_some(())?;

    let (has_candidates, mut largest_gain) = (segments.len() > 1, 0.0f64);
    loop {
        refine_boundaries(&cost, &mut segments, control);
        let count = segments.len();
        // The windows that span a change may form a segment of about the minimum length.
        segments = merge_short_segments(&cost, segments, |x| x.steps.len() <= min_length + order);
        if segments.len() < count {
            continue;
        }
        if has_candidates {
            innovations = cost.compute_innovations(&segments);
        }
        let dispersion = measure_dispersion(innovations.iter().copied().filter(|x| !x.is_nan()));
        let factor = (dispersion.short_range[1] * dispersion.excess[1]).powi(2);
        let score = |x: [&Segment<NormalEquations>; 3]| {
            let [a, b] =
                [x[0], x[1]].map(|x| x.summary.solve().residual_sums[0] / x.summary.count_rows());
            let is_plain = (a / b).max(b / a) > PLAIN_SCALE_RATIO.powi(2);
            WEIGHTS[usize::from(is_plain)] * compute_gain(x) / factor
        };
        let test = |[a, b]: &[Segment<_>; 2]| {
            let tested = [a, b, &a.join(&cost, b)];
            largest_gain = largest_gain.max(compute_gain(tested));
            (b.steps.start + order, b.radius, score(tested))
        };
        let changes: Vec<_> = segments.array_windows().map(test).collect();
        segments = merge_segments(&cost, segments, score, threshold, 1);
        if segments.len() == count {
            // Innovations would hide from the scan a change that only its dispersion rejected.
            let hides_change = count == 1 && largest_gain >= threshold;
            (dispersion.excess[1] <= MAX_EXCESS_DISPERSION && !hides_change).then_some(())?;
            values[..order].fill(f64::NAN);
            values[order..].copy_from_slice(&innovations);
            return Some(changes);
        }
    }
}
