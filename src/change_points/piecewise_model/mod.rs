//! The piecewise model of one channel: seasons, and in each segment a line with AR(1) errors or a
//! stuck value, observed with rounding, gaps and isolated outliers.

pub mod cost;
pub mod dispersion;
mod narrow_band;
pub mod outliers;
pub mod partition;
pub use std::ops::Range;

use crate::stats::seasons::{MAX_SHARP_PERIOD, Seasons};
use crate::stats::ties;
use cost::{Dynamics, Moments, SegmentCost};
use partition::{Partition, Segment};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::change::merge_changes;
use super::{Cause, Change, Parameter, Parameters};
use crate::data::scaling::Scaling;
use crate::data::series::scattered;
use crate::runtime::cancel::Control;
use crate::stats::seasonal::Season;

/// The most values that estimate a channel's distribution.
const MAX_SAMPLE_SIZE: usize = 1 << 16;
/// The least variance, in standard units: above the rounding error of the sums.
const MIN_VARIANCE: f64 = 1e-12;
/// Below this many autocorrelation times, a channel cannot be told from a random walk.
const MIN_AUTOCORRELATION_TIMES: f64 = 25.0;
/// For the scan, outliers are clipped at this multiple of the other values' extremes. Sharp peaks
/// of a waveform stay, and a sentinel value does not spread through long filters.
const MAX_OUTLIER_RATIO: f64 = 5.0;
/// A season is strong from this multiple of the innovation variance.
const MIN_SEASON_RATIO: f64 = 2.0;
/// The parts whose means tell a trend from a step, and a slow level from an oscillation.
const PART_COUNT: usize = 16;

/// What the model finds in one channel.
#[derive(Clone, Debug, Default)]
pub struct ChannelFit {
    /// Sorted by step.
    pub changes: Vec<Change>,
    /// The steps of the isolated outliers, sorted.
    pub outliers: Vec<usize>,
    /// The seasons that the changes were found under, in standard units.
    seasons: Seasons,
    /// The slope that all segments share, if it is significant, in standard units.
    trend: f64,
    /// The standard unit.
    spread: f64,
    /// Whether the channel is too short for its autocorrelation.
    pub is_near_unit_root: bool,
}

impl ChannelFit {
    /// Subtracts the seasons, and the trend about the middle step, from the channel's `values`.
    pub fn detrend(&self, values: &mut [f64]) {
        self.seasons.add_to(values, -self.spread);
        let (slope, middle) = (self.trend * self.spread, values.len() as f64 / 2.0);
        if slope != 0.0 {
            values.iter_mut().enumerate().for_each(|(t, x)| *x -= slope * (t as f64 - middle));
        }
    }
}

/// Fits the model to `values`, channel `channel` of `channel_count`, and replaces them by what the
/// model leaves unexplained. NaN is a gap.
pub fn fit_channel(
    values: &mut [f64],
    [channel, channel_count]: [usize; 2],
    parameters: &Parameters,
    control: &Control,
) -> ChannelFit {
    let sample: Vec<f64> = match values.iter().filter(|x| !x.is_nan()).count() {
        0 => return ChannelFit::default(),
        count if count == values.len() => {
            scattered(count, MAX_SAMPLE_SIZE).map(|t| values[t]).collect()
        }
        count => values
            .iter()
            .copied()
            .filter(|x| !x.is_nan())
            .step_by(1 + count / MAX_SAMPLE_SIZE)
            .collect(),
    };
    let mut scaling = Scaling::robust(&sample);
    if scaling.spread == 0.0 {
        let range =
            values.iter().fold(0.0, |max, x| (x / 2.0 - scaling.centre / 2.0).abs().max(max));
        scaling.spread = range;
    }
    let standardize = scaling.standardizer();
    values.iter_mut().for_each(|x| *x = standardize(*x));

    let (mut tie_share, mut increment) = ties::measure_ties(values);
    let mut stuck = Vec::new();
    if tie_share > 0.0 {
        ties::remove_held_samples(values, MAX_SHARP_PERIOD as usize / 2);
        let outlier_size = 2.0 * increment;
        stuck = ties::find_stuck_runs(values, parameters.stuck_length_ratio, outlier_size);
    }
    let stuck_values: Vec<f64> = stuck.iter().map(|steps| values[steps.start]).collect();
    stuck.iter().for_each(|steps| values[steps.clone()].fill(f64::NAN));
    if tie_share > 0.0 {
        (tie_share, increment) = ties::measure_ties(values);
    }
    // Dithering by the typical increment, to the extent that values are tied.
    let variance_floor = tie_share * increment * increment / 6.0 + MIN_VARIANCE;

    let remove_outliers = |values: &mut [f64], increment: f64| {
        let (threshold, max_run) =
            (parameters.outlier_threshold, parameters.min_segment_length - 1);
        let min_scale = (increment * (1.0 - tie_share).sqrt()).max(variance_floor.sqrt());
        outliers::remove_outliers(values, threshold, max_run, min_scale)
    };
    let outliers = remove_outliers(values, increment);
    let log_multiplicity = ((values.len() * channel_count) as f64).ln();
    let offset = 2.0 * log_multiplicity + parameters.change_penalty;
    let threshold = offset + 2.0 * parameters.get_log_threshold();
    let find_partition = |values: &[f64]| {
        let cost = SegmentCost::new(values, variance_floor, parameters);
        Partition::new(cost, threshold, parameters, control)
    };
    let [mut seasons, long_seasons] =
        Seasons::remove(values, parameters.request.periods.as_deref(), control);
    // A season may hide outliers.
    let mut hidden = Vec::new();
    if seasons.0.len() + long_seasons.0.len() > 0 {
        hidden = remove_outliers(values, ties::measure_ties(values).1);
    }
    let mut partition = find_partition(values);
    // Changes at regular intervals also give a line in the periodogram.
    if !long_seasons.0.is_empty() {
        long_seasons.add_to(values, 1.0);
        let alternative = find_partition(values);
        if alternative.segments.len() > 1 && alternative.total_cost < partition.total_cost {
            partition = alternative;
        } else {
            long_seasons.add_to(values, -1.0);
            seasons.0.extend(long_seasons.0);
        }
    }

    // Shifts leak into a season's profile, so it is fitted again without them.
    if !seasons.0.is_empty() && partition.segments.len() > 1 {
        partition.add_lines(values, -1.0);
        seasons.refit(values);
        partition.add_lines(values, 1.0);
        partition = find_partition(values);
    }

    let common_trend = partition.estimate_common_trend();
    let describe = |parameter, values: [f64; 2]| {
        let values = values.map(|value| match parameter {
            Parameter::Level => 2.0 * (scaling.centre / 2.0 + value * (scaling.spread / 2.0)),
            Parameter::Slope | Parameter::Scale => value * scaling.spread,
            Parameter::Autocorrelation => value,
        });
        Cause { channel, parameter, values }
    };
    let min_radius = parameters.min_segment_length;
    let changes = (1..partition.segments.len()).map(|index| Change {
        step: locate_change(&partition, index, if seasons.0.is_empty() { &outliers } else { &[] }),
        neg_log_pvalue: (partition.statistics[index - 1].iter().sum::<f64>() - partition.threshold)
            / 2.0
            + parameters.get_log_threshold(),
        radius: partition.segments[index].radius.max(min_radius),
        causes: list_causes(&partition, index, common_trend).map(|x| describe(x.0, x.1)).collect(),
    });
    let mut changes = merge_changes(
        list_stuck_changes(values, &stuck, &stuck_values, &partition, min_radius, describe),
        changes.collect(),
    );

    hidden.into_iter().for_each(|(step, value)| values[step] = value);
    // Removing the average of a season whose amplitude or period changes would make the two sides
    // mirror images, with one distribution. So the scan reads a detected season, unless it is so
    // strong that such a change would have failed the residual check.
    if parameters.request.periods.is_none() {
        let is_modelled = partition.segments.len() > 1 && partition.dispersion.is_white;
        let noise = partition.pooled.variance;
        let is_weak =
            |x: &mut (_, Season)| !is_modelled || x.1.compute_variance() < MIN_SEASON_RATIO * noise;
        Seasons(seasons.0.extract_if(.., is_weak).collect()).add_to(values, 1.0);
    }
    let dynamics = partition.dynamics[0];
    let is_single = partition.segments.len() == 1;
    let trend = if is_single { estimate_trend(values) } else { 0.0 };
    let is_near_unit_root = is_single
        && partition.segments[0].summary.count > 0.0
        && partition.segments[0].summary.count * (1.0 - dynamics.autocorrelation)
            < MIN_AUTOCORRELATION_TIMES
        && dynamics.variance > 2.0 * MIN_VARIANCE
        && (partition.dispersion.is_white || has_slow_level(values, trend));
    replace_by_residuals(values, &outliers, &partition, trend, is_near_unit_root);
    if !partition.dispersion.is_white {
        let sum_squares =
            |(x, fit): (&Segment, &Dynamics)| x.summary.get_deviations(fit.slope).squares;
        let squares: f64 =
            partition.segments.iter().zip(&partition.dynamics).map(sum_squares).sum();
        let relative_floor = (variance_floor * values.len() as f64 / squares).min(1.0);
        let found =
            narrow_band::fit_narrow_band(values, relative_floor, threshold, parameters, control);
        let found = found.into_iter().flatten();
        let to_change = |(step, radius, statistic): (usize, usize, f64)| {
            Change::new(step, (statistic - offset) / 2.0, radius.max(min_radius))
        };
        changes = merge_changes(changes, found.map(to_change).collect());
    }
    resample_runs(values, &stuck);
    let shares_slope = partition.dynamics.iter().all(|x| x.slope == partition.pooled.slope);
    ChannelFit {
        changes,
        outliers: outliers.into_iter().map(|x| x.0).collect(),
        seasons,
        trend: if is_single { trend } else { common_trend * f64::from(shares_slope) },
        spread: scaling.spread,
        is_near_unit_root,
    }
}

/// The first step of segment `index`. An extreme value just after a jump may have been removed as
/// an outlier, so those `outliers` that lie nearer to the segment's line count too.
fn locate_change(partition: &Partition, index: usize, outliers: &[(usize, f64)]) -> usize {
    let mut step = partition.segments[index].summary.first[0] as usize;
    for &(previous, value) in outliers[..outliers.partition_point(|x| x.0 < step)].iter().rev() {
        let [before, after] = [index - 1, index].map(|i| {
            let (moments, slope) = (partition.segments[i].summary, partition.dynamics[i].slope);
            (value - moments.evaluate_line(slope, previous as f64)).abs()
        });
        if previous + 1 < step || before <= after {
            break;
        }
        step = previous;
    }
    step
}

/// The parameters that differ at the start of segment `index`, the most significant first.
fn list_causes(
    partition: &Partition,
    index: usize,
    common_trend: f64,
) -> impl Iterator<Item = (Parameter, [f64; 2])> {
    let sides = [index - 1, index].map(|i| (partition.segments[i].summary, partition.dynamics[i]));
    let time = sides[1].0.first[0];
    let [line, variance, autocorrelation] = partition.statistics[index - 1];
    let slopes =
        sides.map(|x| if x.1.slope == partition.pooled.slope { common_trend } else { x.1.slope });
    let levels = [0, 1].map(|side| sides[side].0.evaluate_line(slopes[side], time));
    // The line's statistic is shared as the two differences add to the squared error.
    let length = sides[0].0.count.min(sides[1].0.count);
    let [jump, kink] =
        [levels[1] - levels[0], (slopes[1] - slopes[0]) * length / 4.0].map(|x| x * x);
    let jump_share = jump / (jump + kink).max(f64::MIN_POSITIVE);
    let deviations = sides.map(|(x, dynamics)| (x.count, x.get_deviations(dynamics.slope)));
    let scales = deviations.map(|(count, x)| (x.squares / count).sqrt());
    let mut causes = [
        (line * jump_share, Parameter::Level, levels),
        (line * (1.0 - jump_share), Parameter::Slope, slopes),
        (variance, Parameter::Scale, scales),
        (
            autocorrelation,
            Parameter::Autocorrelation,
            deviations.map(|x| x.1.estimate_autocorrelation()),
        ),
    ];
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let min_statistic = partition.threshold.max(causes[0].0 / 4.0).min(causes[0].0);
    causes.into_iter().filter(move |x| x.0 >= min_statistic).map(|x| (x.1, x.2))
}

/// A change at each end of a stuck run that has enough observations beyond it.
fn list_stuck_changes(
    values: &[f64],
    stuck: &[Range<usize>],
    stuck_values: &[f64],
    partition: &Partition,
    min_length: usize,
    describe: impl Fn(Parameter, [f64; 2]) -> Cause,
) -> Vec<Change> {
    let get_scale = |step: usize| {
        let index = partition.segments.partition_point(|x| x.steps.end <= step);
        let (moments, slope) = (partition.segments[index].summary, partition.dynamics[index].slope);
        (moments.get_deviations(slope).squares / moments.count).sqrt()
    };
    let make_change = |step, steps: &Range<usize>, cause| Change {
        step,
        // The run is longer than chance allows by a factor, so this is a bound.
        neg_log_pvalue: steps.len() as f64,
        radius: min_length,
        causes: vec![cause],
    };
    let mut changes = Vec::new();
    for index in 0..=stuck.len() {
        let (before, after) = (index.checked_sub(1).map(|i| &stuck[i]), stuck.get(index));
        let between = before.map_or(0, |x| x.end)..after.map_or(values.len(), |x| x.start);
        let mut observed = between.filter(|&step| !values[step].is_nan()).take(min_length);
        if let Some(first) = observed.next().filter(|_| observed.count() + 1 == min_length) {
            let scale = get_scale(first);
            changes.extend(
                before.map(|x| make_change(first, x, describe(Parameter::Scale, [0.0, scale]))),
            );
            changes.extend(
                after.map(|x| make_change(x.start, x, describe(Parameter::Scale, [scale, 0.0]))),
            );
        } else if let (Some(_), Some(steps)) = (before, after)
            && stuck_values[index - 1] != stuck_values[index]
        {
            let levels = [stuck_values[index - 1], stuck_values[index]];
            changes.push(make_change(steps.start, steps, describe(Parameter::Level, levels)));
        }
    }
    changes
}

/// Fills `runs` with a bootstrap sample of the other values. As gaps they would have no variance,
/// and so make the scan underestimate the noise.
fn resample_runs(values: &mut [f64], runs: &[Range<usize>]) {
    if runs.is_empty() {
        return;
    }
    let stride = 1 + values.len() / MAX_SAMPLE_SIZE;
    let sample: Vec<f64> = values.iter().copied().filter(|x| !x.is_nan()).step_by(stride).collect();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for step in runs.iter().cloned().flatten() {
        values[step] = sample.choose(&mut rng).copied().unwrap_or(0.0);
    }
}

/// The moments of `PART_COUNT` equal parts of `values`.
fn summarize_parts(values: &[f64]) -> Vec<Moments> {
    let get_edge = |index: usize| index * values.len() / PART_COUNT;
    (0..PART_COUNT).map(|i| Moments::new(values, get_edge(i)..get_edge(i + 1))).collect()
}

fn join_parts(parts: &[Moments]) -> Moments {
    parts.iter().fold(Moments::default(), |sum, part| sum.merge(part))
}

/// Whether most of the variance about the `trend` lies between the parts of `values`. That of an
/// oscillation, however smooth, does not.
fn has_slow_level(values: &[f64], trend: f64) -> bool {
    let parts = summarize_parts(values);
    let within: f64 = parts.iter().map(|part| part.get_deviations(trend).squares).sum();
    3.0 * within < join_parts(&parts).get_deviations(trend).squares
}

/// The least-squares slope if the line fits better than any single step does, and else 0.
fn estimate_trend(values: &[f64]) -> f64 {
    let parts = summarize_parts(values);
    let whole = join_parts(&parts);
    let line_error = whole.get_deviations(whole.estimate_slope()).squares;
    let get_step_error =
        |index| join_parts(&parts[..index]).products[2] + join_parts(&parts[index..]).products[2];
    let is_line = (1..PART_COUNT).all(|index| line_error < get_step_error(index));
    if is_line { whole.estimate_slope() } else { 0.0 }
}

/// Removes each segment's line and scale. If the residual check passes, so is an autocorrelation
/// that may differ between segments or is near 1.
/// Outliers come back clipped.
fn replace_by_residuals(
    values: &mut [f64],
    outliers: &[(usize, f64)],
    partition: &Partition,
    trend: f64,
    is_near_unit_root: bool,
) {
    let is_white =
        partition.dispersion.is_white && (is_near_unit_root || partition.segments.len() > 1);
    let is_single = partition.segments.len() == 1;
    let mut extremes = [0.0f64; 2];
    let mut outliers: Vec<(usize, f64)> = outliers.to_vec();
    let mut remaining = &mut outliers[..];
    for (Segment { steps, summary, .. }, dynamics) in
        partition.segments.iter().zip(&partition.dynamics)
    {
        // A slope that stands for a missed step is left to the scan.
        let slope = match is_single {
            true => trend,
            false
                if dynamics.slope == partition.pooled.slope
                    || estimate_trend(&values[steps.clone()]) != 0.0 =>
            {
                dynamics.slope
            }
            false => partition.pooled.slope,
        };
        let phi = if !is_white {
            0.0
        } else if is_near_unit_root {
            1.0
        } else {
            dynamics.autocorrelation
        };
        let sum = summary.get_deviations(slope).sum_innovations(phi);
        let variance = sum / summary.count.max(1.0);
        // What is left of an exact fit is rounding error.
        let scale = if variance > MIN_VARIANCE { variance.sqrt().recip() } else { 0.0 };
        let mut previous = None;
        for step in steps.clone() {
            if !values[step].is_nan() {
                let deviation = values[step] - summary.evaluate_line(slope, step as f64);
                let before = previous.replace(deviation).unwrap_or(deviation);
                values[step] = scale * (deviation - phi * before);
                extremes = [extremes[0].min(values[step]), extremes[1].max(values[step])];
            }
        }
        let count = remaining.partition_point(|x| x.0 < steps.end);
        for (step, value) in remaining.split_off_mut(..count).unwrap_or_default() {
            *value = scale * (*value - summary.evaluate_line(slope, *step as f64));
        }
    }
    outliers.into_iter().for_each(|(step, value)| {
        values[step] = value.clamp(MAX_OUTLIER_RATIO * extremes[0], MAX_OUTLIER_RATIO * extremes[1])
    });
}
