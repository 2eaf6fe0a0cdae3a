//! One channel of a recording, prepared for the scan statistics.

use std::ops::Range;

use crate::data::scaling::{Scaling, median_and_reach};
use crate::data::series::scattered;
use crate::features::filter::estimate_scaling;
use crate::features::gaps::apply_at_times;
use crate::runtime::cancel::Control;
use crate::stats::autoregression::{Design, make_windows};
use crate::stats::seasons::Seasons;

/// Beyond this many standard deviations, values grow as their logarithm. They keep their order, and
/// one sentinel cannot dominate a covariance or overflow `f32`.
const LINEAR_RANGE: f64 = 30.0;
/// Values are clipped to this many standard deviations before an autoregression is fitted to them.
const FIT_RANGE: f64 = 4.0;
/// Means and spreads read residuals that are clipped to this many standard deviations, so that
/// their distributions are nearly Gaussian and a spike does not count at every length.
const CLIP_RANGE: f64 = 4.0;
/// The level drifts if the medians of this many blocks of the reference, of at least this many
/// steps, leave less than this share of its median absolute deviation.
const DRIFT_BLOCK_COUNT: usize = 8;
const MIN_DRIFT_LENGTH: usize = 8;
const MAX_DRIFT_RESIDUAL: f64 = 0.6;
/// A longer gap counts as this many steps, so that counts in a window do not overflow.
const MAX_GAP_LENGTH: i64 = 1 << 12;
/// The order of the autoregression, and the most steps that it is fitted to.
pub const AR_ORDER: usize = 8;
const MAX_FITTED_STEPS: usize = 1 << 16;

/// One channel as given. NaN is a gap.
#[derive(Clone, Copy, Debug)]
pub struct Channel<'a> {
    /// The value of each step.
    pub values: &'a [f64],
    /// The time of each step, if runs of gaps were collapsed.
    pub times: Option<&'a [i64]>,
}

/// What the residuals of a channel are judged by. It is fitted to the reference.
#[derive(Clone, Debug)]
pub struct ResidualModel {
    /// The taps that give a step's residual from its neighbours on both sides.
    pub interpolator: Vec<f64>,
    /// The median, and the distance from it that residuals are clipped at.
    scaling: Scaling,
}

impl ResidualModel {
    /// A residual less the median, within [`CLIP_RANGE`] robust standard deviations.
    pub fn clip_residual(&self, residual: f64) -> f64 {
        let limit = self.scaling.spread;
        (residual - self.scaling.centre).max(-limit).min(limit)
    }
}

/// A channel in the units of the reference, with its gaps interpolated.
#[derive(Debug)]
pub struct Signal {
    /// The standardized values, less the level if that drifts.
    pub values: Vec<f64>,
    /// The values less their seasons, if they have any.
    residuals: Option<Vec<f64>>,
    /// The number of gaps before each step and before the end. Empty if there is none.
    gap_counts: Vec<u32>,
    /// That of the reference.
    pub model: ResidualModel,
}

impl Signal {
    /// The signals of `reference` and of `other`, under the model of the first. None if they hold
    /// one value only, or if the reference has none.
    pub fn prepare(
        reference: Channel,
        other: Option<Channel>,
        periods: Option<&[f64]>,
        control: &Control,
    ) -> Option<(Self, Option<Self>)> {
        let scaling = choose_scaling(reference, other)?;
        let mut values = standardize(reference.values, scaling);
        let mut residuals = values.clone();
        let [mut seasons, long_seasons] = apply_at_times(&mut residuals, reference.times, |x| {
            Seasons::remove(x, periods, control)
        });
        seasons.0.extend(long_seasons.0);
        let block_length = find_drift_length(&residuals);
        remove_drift(&mut values, &mut residuals, block_length);
        if other.is_some() {
            let factor = compute_optimism(seasons.get_parameter_share());
            residuals.iter_mut().for_each(|x| *x *= factor);
        }
        let mut residual_scaling = estimate_scaling(&residuals, Scaling::robust)?;
        residual_scaling.spread =
            CLIP_RANGE * if residual_scaling.spread > 0.0 { residual_scaling.spread } else { 1.0 };
        let model =
            ResidualModel { interpolator: fit_interpolator(&residuals), scaling: residual_scaling };
        let has_seasons = !seasons.0.is_empty();
        let signal =
            Self::new(values, has_seasons.then_some(residuals), reference.times, model.clone());
        let other = other.map(|other| {
            let mut values = standardize(other.values, scaling);
            let mut residuals = values.clone();
            apply_at_times(&mut residuals, other.times, |x| seasons.remove_aligned(x));
            remove_drift(&mut values, &mut residuals, block_length);
            Self::new(values, has_seasons.then_some(residuals), other.times, model)
        });
        Some((signal, other))
    }

    fn new(
        mut values: Vec<f64>,
        mut residuals: Option<Vec<f64>>,
        times: Option<&[i64]>,
        model: ResidualModel,
    ) -> Self {
        let mut gap_counts = Vec::new();
        if values.iter().any(|x| x.is_nan()) {
            gap_counts.push(0);
            gap_counts.extend(values.iter().enumerate().scan(0u32, |count, (step, x)| {
                // The step that stands for a run of gaps has the time of the next.
                let length = times.map_or(1, |x| x[step] - x[step.saturating_sub(1)] - 1);
                *count = count.wrapping_add(if x.is_nan() {
                    length.clamp(1, MAX_GAP_LENGTH) as u32
                } else {
                    0
                });
                Some(*count)
            }));
            interpolate_gaps(&mut values);
            residuals.iter_mut().for_each(|x| interpolate_gaps(x));
        }
        Self { values, residuals, gap_counts, model }
    }

    /// The values less their seasons.
    pub fn get_residuals(&self) -> &[f64] {
        self.residuals.as_ref().unwrap_or(&self.values)
    }

    /// The number of gaps in `steps`.
    pub fn count_gaps(&self, steps: Range<usize>) -> usize {
        self.gap_counts
            .get(steps.end)
            .map_or(0, |end| end.wrapping_sub(self.gap_counts[steps.start]) as usize)
    }
}

/// The scaling of `reference`. If that is constant, the unit is the largest deviation in `other`.
pub fn choose_scaling(reference: Channel, other: Option<Channel>) -> Option<Scaling> {
    let mut scaling = estimate_scaling(reference.values, Scaling::typical)?;
    if scaling.spread == 0.0 {
        let distances = other.unwrap_or(reference).values.iter().map(|x| x - scaling.centre);
        scaling.spread = distances.fold(0.0, |max, x| x.abs().max(max)).min(f64::MAX);
    }
    (scaling.spread > 0.0).then_some(scaling)
}

/// The ratio of the standard deviation of new residuals to that of the residuals of a fit with
/// `parameter_share` parameters per step.
pub fn compute_optimism(parameter_share: f64) -> f64 {
    ((1.0 + parameter_share) / (1.0 - parameter_share).max(0.1)).sqrt()
}

/// The medians of equal blocks of about `length` steps, with NaN for one without a value.
fn compute_block_medians(values: &[f64], length: usize) -> Vec<f64> {
    let count = (values.len() / length).max(2).min(values.len());
    let get_block =
        |index: usize| &values[index * values.len() / count..(index + 1) * values.len() / count];
    (0..count)
        .map(|x| estimate_scaling(get_block(x), Scaling::robust).map_or(f64::NAN, |x| x.centre))
        .collect()
}

/// The length of the blocks whose medians follow the level, if that explains most of the spread.
fn find_drift_length(residuals: &[f64]) -> Option<usize> {
    let length = (residuals.len() / DRIFT_BLOCK_COUNT).max(1);
    let get_spread = |values: &[f64]| {
        let sample = scattered(values.len(), 1024).map(|x| values[x]).filter(|x| !x.is_nan());
        median_and_reach(sample.chain([0.0]).collect(), 50).1
    };
    let mut rest = residuals.to_vec();
    remove_drift(&mut [], &mut rest, Some(length));
    (length >= MIN_DRIFT_LENGTH && get_spread(&rest) < MAX_DRIFT_RESIDUAL * get_spread(residuals))
        .then_some(length)
}

/// Subtracts from both the polyline through the block medians of `residuals`.
fn remove_drift(values: &mut [f64], residuals: &mut [f64], block_length: Option<usize>) {
    let Some(length) = block_length.filter(|_| residuals.len() > 1) else { return };
    let mut medians = compute_block_medians(residuals, length);
    interpolate_gaps(&mut medians);
    let rate = medians.len() as f64 / residuals.len() as f64;
    let get_level = |step: usize| {
        let position = (step as f64 + 0.5) * rate - 0.5;
        let block = (position as usize).min(medians.len() - 2);
        medians[block] + (position - block as f64) * (medians[block + 1] - medians[block])
    };
    for series in [values, residuals] {
        series.iter_mut().enumerate().for_each(|(step, x)| *x -= get_level(step));
    }
}

/// Z-scores, compressed beyond [`LINEAR_RANGE`].
pub fn standardize(values: &[f64], scaling: Scaling) -> Vec<f64> {
    let standardize = scaling.standardizer();
    let compress = |z: f64| match z.abs() > LINEAR_RANGE {
        true => (LINEAR_RANGE + (z.abs().min(f64::MAX) - LINEAR_RANGE).ln_1p()).copysign(z),
        false => z,
    };
    values.iter().map(|&x| compress(standardize(x))).collect()
}

/// Replaces each run of gaps by the line between its neighbours.
fn interpolate_gaps(values: &mut [f64]) {
    let mut start = 0;
    for end in 0..=values.len() {
        if values.get(end).is_none_or(|x| !x.is_nan()) {
            let (before, after) = (values[..start].last().copied(), values.get(end).copied());
            let first = before.or(after).unwrap_or(0.0);
            let slope = (after.unwrap_or(first) - first) / (end + 1 - start) as f64;
            values[start..end]
                .iter_mut()
                .zip(1..)
                .for_each(|(x, i)| *x = first + slope * f64::from(i));
            start = end + 1;
        }
    }
}

/// The inverse autocovariances of an autoregression, which estimate an additive outlier best.
fn fit_interpolator(values: &[f64]) -> Vec<f64> {
    let clip = |x: &f64| x.clamp(-FIT_RANGE, FIT_RANGE);
    let mut clipped: Vec<f64> = values.iter().take(MAX_FITTED_STEPS).map(clip).collect();
    interpolate_gaps(&mut clipped);
    let order = AR_ORDER.min(values.len() / 64);
    let design = Design::new(make_windows(&clipped, order), None).expect("windows have a response");
    let mut taps = design.build_equations(None).expect("there are no weights").solve().coefficients;
    taps[0] = -1.0;
    let correlate =
        |lag: usize| taps.iter().zip(taps.iter().skip(lag)).map(|(a, b)| a * b).sum::<f64>();
    (0..=2 * AR_ORDER).map(|index| correlate(index.abs_diff(AR_ORDER)) / correlate(0)).collect()
}
