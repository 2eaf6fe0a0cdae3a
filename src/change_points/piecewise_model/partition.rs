//! The partition of one cleaned channel by penalised likelihood, less the changes that the
//! dispersion of its residuals explains.

use ndarray::s;

use super::cost::{Dynamics, Moments, SegmentCost, weigh_increment};
use super::dispersion::{Dispersion, LAG_COUNT, measure_dispersion};
use crate::change_points::search::{
    self, Cost, compute_gain, merge_segments, merge_short_segments, refine_boundaries,
};
use crate::change_points::{Parameters, Weights};
use crate::data::series::scattered;
use crate::runtime::cancel::Control;
use crate::stats::autoregression::{Design, make_windows};

/// The search starts from blocks of at most this many steps, and from at least `MIN_BLOCK_COUNT`.
const MAX_BLOCK_LENGTH: usize = 8;
const MIN_BLOCK_COUNT: usize = 128;
/// Beyond this many steps, those blocks are twice as long, and the autoregression reads a sample.
const LONG_CHANNEL: usize = 1 << 20;
/// The blocks that are merged at a time, so that memory is bounded and they stay in the cache.
const BATCH_BLOCKS: usize = 2048;
/// The first pooled parameters are medians over up to `PILOT_COUNT` blocks of this length.
const PILOT_LENGTH: usize = 48;
const PILOT_COUNT: usize = 256;
/// Beyond this number of changes, the threshold falls and the dispersion's exponent stays.
const MANY_CHANGES: f64 = 32.0;
/// A common trend is significant from this z-score.
const TREND_Z_SCORE: f64 = 4.0;
/// A change of the line is a jump from this many standard deviations of either side.
const MIN_JUMP_SIZE: f64 = 2.0;

/// A segment of one channel.
pub type Segment = search::Segment<Moments>;

/// The accepted segments of a channel.
#[derive(Clone, Debug)]
pub struct Partition {
    /// There is at least one.
    pub segments: Vec<Segment>,
    /// The parameters of each.
    pub dynamics: Vec<Dynamics>,
    /// For each change, the statistics of the line, the variance and the autocorrelation, divided
    /// by their dispersion.
    pub statistics: Vec<[f64; 3]>,
    /// The parameters that segments may share.
    pub pooled: Dynamics,
    /// Of the residuals.
    pub dispersion: Dispersion,
    /// The statistic that each change reaches.
    pub threshold: f64,
    /// Minus twice the penalised log-likelihood, before any change is rejected for dispersion.
    pub total_cost: f64,
}

impl<'a> SegmentCost<'a> {
    /// The cost whose pooled parameters are the medians of short blocks of `values`.
    pub fn new(values: &'a [f64], variance_floor: f64, parameters: &Parameters) -> Self {
        let pooled = Dynamics { slope: 0.0, autocorrelation: 0.0, variance: variance_floor };
        let (parameter_penalty, min_count) =
            (parameters.parameter_penalty, parameters.min_segment_length);
        let cost = Self { values, pooled, variance_floor, parameter_penalty, min_count };
        let observed = values.iter().filter(|x| !x.is_nan()).count().max(1);
        let length = (observed / 8).clamp(3, PILOT_LENGTH) * (values.len() / observed);
        let starts = (0..values.len()).step_by(length.max(values.len() / PILOT_COUNT).max(1));
        let blocks: Vec<Moments> =
            starts.map(|start| cost.summarize(start..values.len().min(start + length))).collect();
        let mut cost = cost.pool(blocks.iter());
        cost.pooled.slope = 0.0;
        // Changes that are denser than the blocks inflate their variance and their autocorrelation.
        let robust = estimate_robust_dynamics(values, variance_floor);
        if 2.0 * robust.variance < cost.pooled.variance
            && 1.0 - robust.autocorrelation > 2.0 * (1.0 - cost.pooled.autocorrelation)
        {
            cost.pooled = robust;
        }
        cost
    }

    /// The same cost, with the medians of the parameters of `segments`, weighted by their counts.
    fn pool<'b>(mut self, segments: impl Iterator<Item = &'b Moments>) -> Self {
        let estimate = |x: &Moments| {
            if x.count >= 16.0 {
                return (x.count, self.estimate_dynamics(x, x.estimate_slope()));
            }
            let variance = x.products[2] / (x.count - 1.0) + self.variance_floor;
            (x.count, Dynamics { slope: 0.0, autocorrelation: 0.0, variance })
        };
        let mut fits: Vec<_> = segments.filter(|x| x.count >= 2.0).map(estimate).collect();
        let half = fits.iter().map(|fit| fit.0).sum::<f64>() / 2.0;
        let mut find_median = |get: fn(&Dynamics) -> f64| {
            fits.sort_by(|a, b| get(&a.1).total_cmp(&get(&b.1)));
            let mut sum = 0.0;
            let median = fits.iter().find(|fit| {
                sum += fit.0;
                sum >= half
            });
            get(median.map_or(&self.pooled, |fit| &fit.1))
        };
        self.pooled = Dynamics {
            slope: find_median(|x| x.slope),
            autocorrelation: find_median(|x| x.autocorrelation),
            variance: find_median(|x| x.variance),
        };
        self
    }
}

/// The AR(1) parameters from the median squared increments at lags 1 and 2, whose ratio is 1 + phi.
/// Shifts hardly move those. The variance is infinite if most increments are 0.
fn estimate_robust_dynamics(values: &[f64], variance_floor: f64) -> Dynamics {
    /// The median of a chi-square with one degree of freedom.
    const MEDIAN_SQUARE: f64 = 0.455;
    let [first, second] = [1, 2].map(|lag| {
        let steps = scattered(values.len().saturating_sub(lag), 8 * PILOT_COUNT);
        let mut squares: Vec<f64> = steps.map(|t| (values[t + lag] - values[t]).powi(2)).collect();
        squares.retain(|x| !x.is_nan());
        squares.sort_unstable_by(f64::total_cmp);
        squares.get(squares.len() / 2).map_or(0.0, |median| median / MEDIAN_SQUARE)
    });
    let autocorrelation = (second / first.max(f64::MIN_POSITIVE) - 1.0).clamp(-0.9, 0.99);
    let variance = if first > 0.0 { first * (1.0 + autocorrelation) / 2.0 } else { f64::INFINITY };
    Dynamics { slope: 0.0, autocorrelation, variance: variance + variance_floor }
}

/// How far the threshold falls among `count` changes. Their multiplicity is that of the steps of a
/// segment, and no longer of the channel.
fn compute_threshold_reduction(count: usize) -> f64 {
    2.0 * (count as f64 / MANY_CHANGES).max(1.0).ln()
}

/// The segments that remain when blocks of `0..step_count` are merged up to a gain of `threshold`.
pub fn find_candidates<C: Cost>(
    cost: &C,
    step_count: usize,
    threshold: f64,
    control: &Control,
) -> Vec<search::Segment<C::Summary>> {
    let length = (step_count / MIN_BLOCK_COUNT).clamp(1, MAX_BLOCK_LENGTH)
        << usize::from(step_count > LONG_CHANNEL);
    let mut candidates = Vec::new();
    for first in (0..step_count).step_by(length * BATCH_BLOCKS) {
        let end = step_count.min(first + length * BATCH_BLOCKS);
        let stride = if control.running() { length } else { end - first };
        let make_block = |start: usize| search::Segment::new(cost, start..end.min(start + stride));
        let blocks = (first..end).step_by(stride).map(make_block).collect();
        candidates.extend(merge_segments(cost, blocks, compute_gain, threshold, 1));
    }
    merge_segments(cost, candidates, compute_gain, threshold, 1)
}

impl Partition {
    /// Partitions the channel of `cost`. Each change has a statistic of at least `threshold`.
    pub fn new(
        mut cost: SegmentCost,
        threshold: f64,
        parameters: &Parameters,
        control: &Control,
    ) -> Self {
        let Parameters { weights, strict_weights, plain_weights, .. } = parameters;
        let mut segments = find_candidates(&cost, cost.values.len(), threshold / 2.0, control);
        // At first a segment may shrink to nothing, as a block that holds a jump should.
        for (threshold, min_count) in
            [(threshold / 2.0, 1), (threshold / weights.jump, cost.min_count)]
        {
            refine_boundaries(&SegmentCost { min_count, ..cost }, &mut segments, control);
            segments = merge_short_segments(&cost, segments, |x| cost.is_too_short(&x.summary));
            cost = cost.pool(segments.iter().map(|x| &x.summary));
            segments.iter_mut().for_each(|x| x.cost = cost.evaluate(&x.summary));
            let lowered =
                threshold - compute_threshold_reduction(segments.len()) * f64::from(min_count > 1);
            segments = merge_segments(&cost, segments, compute_gain, lowered, 1);
        }
        refine_boundaries(&cost, &mut segments, control);
        let threshold = threshold - compute_threshold_reduction(segments.len());
        let count = segments.iter().map(|x| x.summary.count).sum::<f64>();
        let sum_costs = |segments: &[Segment]| {
            let costs = segments.iter().map(|x| x.cost + threshold).sum::<f64>();
            count * cost.pooled.variance.ln() + costs - threshold
        };
        let total_cost = sum_costs(&segments);

        let prune = |segments, weights| {
            Self::prune(&cost, segments, weights, threshold, parameters, control)
        };
        let mut partition = prune(segments, weights);
        let change_count = partition.statistics.len();
        if change_count > 0 {
            // Slow or dense changes may be fluctuations of a stationary process. Unless most are
            // plain and they fit better than one autoregression, only large ones are kept, and the
            // scan decides the rest.
            let is_plain = |pair: &&[Segment; 2]| {
                let (sides, joined) = (pair.each_ref(), pair[0].join(&cost, &pair[1]));
                let tested = [sides[0], sides[1], &joined];
                let factors = compute_factors(&partition.dispersion, change_count, parameters);
                test_change(&cost, tested, plain_weights, factors).iter().sum::<f64>() >= threshold
            };
            let plain_count = partition.segments.array_windows().filter(is_plain).count();
            if 2 * plain_count < change_count
                || sum_costs(&partition.segments) >= count * estimate_log_variance(&cost)
            {
                partition = prune(partition.segments, strict_weights);
            }
        }
        Self { total_cost, ..partition }
    }

    /// Adds `factor` times each segment's line to `values`.
    pub fn add_lines(&self, values: &mut [f64], factor: f64) {
        for (Segment { steps, summary, .. }, dynamics) in self.segments.iter().zip(&self.dynamics) {
            for step in steps.clone() {
                values[step] += factor * summary.evaluate_line(dynamics.slope, step as f64);
            }
        }
    }

    /// The least-squares slope within the segments that share one, if it is significant.
    pub fn estimate_common_trend(&self) -> f64 {
        let (mut sums, mut variance) = ([0.0; 2], 0.0);
        for (Segment { summary, .. }, dynamics) in self.segments.iter().zip(&self.dynamics) {
            if dynamics.slope != self.pooled.slope {
                continue;
            }
            sums = [sums[0] + summary.products[0], sums[1] + summary.products[1]];
            variance +=
                summary.products[0] * dynamics.variance / (1.0 - dynamics.autocorrelation).powi(2);
        }
        if sums[1].abs() > TREND_Z_SCORE * variance.sqrt() { sums[1] / sums[0] } else { 0.0 }
    }

    /// Merges the segments whose change has a statistic below `threshold`. That adds to the
    /// residuals' dispersion, so it repeats until every change passes.
    fn prune(
        cost: &SegmentCost,
        mut segments: Vec<Segment>,
        weights: &Weights,
        threshold: f64,
        parameters: &Parameters,
        control: &Control,
    ) -> Self {
        loop {
            let dynamics: Vec<Dynamics> = segments.iter().map(|x| cost.fit(&x.summary).1).collect();
            let dispersion = measure_dispersion(iterate_innovations(cost, &segments, &dynamics));
            let (count, pooled) = (segments.len(), cost.pooled);
            let factors = compute_factors(&dispersion, count - 1, parameters);
            let score = |x: [&Segment; 3]| test_change(cost, x, weights, factors).iter().sum();
            segments = merge_segments(cost, segments, score, threshold, 1);
            if segments.len() == count {
                let test = |[a, b]: &[Segment; 2]| {
                    test_change(cost, [a, b, &a.join(cost, b)], weights, factors)
                };
                let statistics = segments.array_windows().map(test).collect();
                return Self {
                    segments,
                    dynamics,
                    statistics,
                    pooled,
                    dispersion,
                    threshold,
                    total_cost: 0.0,
                };
            }
            refine_boundaries(cost, &mut segments, control);
        }
    }
}

/// What divides the statistics. Many changes absorb much of the dependence that they stand for, so
/// the excess that they leave counts for more.
fn compute_factors(
    dispersion: &Dispersion,
    change_count: usize,
    parameters: &Parameters,
) -> [f64; 3] {
    let [base, growth] = parameters.dispersion_exponents;
    let exponent = base + growth * (change_count as f64).clamp(1.0, MANY_CHANGES).ln();
    std::array::from_fn(|i| dispersion.short_range[i] * dispersion.excess[i].powf(exponent))
}

/// The statistics of the line, the variance and the autocorrelation between two segments, which
/// come before their union.
fn test_change(
    cost: &SegmentCost,
    segments: [&Segment; 3],
    weights: &Weights,
    factors: [f64; 3],
) -> [f64; 3] {
    let sides = [&segments[0].summary, &segments[1].summary];
    let gains = cost.attribute_gain(sides, compute_gain(segments));
    let line_weight =
        if cost.measure_jump(sides) >= MIN_JUMP_SIZE { weights.jump } else { weights.line };
    let weights = [line_weight, weights.variance, weights.autocorrelation];
    std::array::from_fn(|i| weights[i] * gains[i] / factors[i])
}

/// The logarithm of the innovation variance of one autoregression of the whole channel, with its
/// BIC penalty per observation.
fn estimate_log_variance(cost: &SegmentCost) -> f64 {
    let mut windows = make_windows(cost.values, LAG_COUNT);
    // An odd stride seldom divides a period.
    windows.slice_collapse(s![..;(cost.values.len() / LONG_CHANNEL) | 1, ..]);
    let design = Design::new(windows, None);
    let equations = design.and_then(|x| x.build_equations(None)).expect("there is a response");
    let count = equations.count_rows();
    if count < 8.0 * LAG_COUNT as f64 {
        return f64::INFINITY;
    }
    let variance = equations.solve().residual_sums[LAG_COUNT] / count + cost.variance_floor;
    variance.ln() + LAG_COUNT as f64 * count.ln() / count
}

/// The innovations of each segment, over their root mean square.
fn iterate_innovations(
    cost: &SegmentCost,
    segments: &[Segment],
    dynamics: &[Dynamics],
) -> impl Iterator<Item = f64> + Clone {
    segments.iter().zip(dynamics).flat_map(|(segment, dynamics)| {
        let (moments, slope) = (segment.summary, dynamics.slope);
        // A shared coefficient may be slightly off, which is no sign of another model.
        let phi = match moments.count >= PILOT_LENGTH as f64 {
            true => moments.get_deviations(slope).estimate_autocorrelation(),
            false => dynamics.autocorrelation,
        };
        let variance = moments.get_deviations(slope).sum_innovations(phi) / moments.count;
        let scale = (variance + 1e-3 * cost.variance_floor).sqrt().recip();
        let mut previous = None;
        let observations = segment.steps.clone().zip(&cost.values[segment.steps.clone()]);
        observations.filter(|x| !x.1.is_nan()).map(move |(step, value)| {
            let deviation = value - moments.evaluate_line(slope, step as f64);
            scale
                * match previous.replace((step, deviation)) {
                    Some((last, before)) if last + 1 == step => deviation - phi * before,
                    Some((last, before)) => {
                        (deviation - phi * before) * weigh_increment((step - last) as f64).sqrt()
                    }
                    None => deviation * (1.0 - phi * phi).sqrt(),
                }
        })
    })
}
