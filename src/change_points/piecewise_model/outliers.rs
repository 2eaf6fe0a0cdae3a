//! Isolated outliers, by a Hampel filter, and changes of their rate.

use std::ops::Range;

use crate::change_points::Change;

/// The increments whose median size is a local scale.
const SCALE_BLOCK_LENGTH: usize = 32;
/// The median size of the difference of two standard normal values.
const MEDIAN_INCREMENT: f64 = 0.954;
/// Outliers nearer than this are one event.
const MIN_EVENT_SPACING: usize = 16;
/// The log of the effective number of positions at which a change of rate is tested.
const LOG_MULTIPLICITY: f64 = 4.5;
/// An upper quantile of the squared coefficient of variation of a few dozen Poisson waiting times.
const MAX_POISSON_DISPERSION: f64 = 1.5;

/// Replaces by gaps, and returns with their steps, the values that lie `threshold` standard
/// deviations from the median of the `2 * max_run + 1` observations around them.
///
/// The standard deviation is the largest of `min_scale` and those of the nearby increments.
pub fn remove_outliers(
    values: &mut [f64],
    threshold: f64,
    max_run: usize,
    min_scale: f64,
) -> Vec<(usize, f64)> {
    // For each block of increments: its first step, its scale and its largest increment.
    let mut blocks: Vec<(usize, f64, f64)> = Vec::new();
    let mut observations = values.iter().copied().enumerate().filter(|x| !x.1.is_nan());
    let Some(mut previous) = observations.next() else { return Vec::new() };
    loop {
        let (start, mut sizes, mut count) = (previous.0, [0u64; SCALE_BLOCK_LENGTH], 0);
        for (size, observation) in sizes.iter_mut().zip(&mut observations) {
            (*size, previous, count) =
                ((observation.1 - previous.1).abs().to_bits(), observation, count + 1);
        }
        let Some(&largest) = sizes[..count].iter().max() else { break };
        let median = f64::from_bits(*sizes[..count].select_nth_unstable((count - 1) / 2).1);
        blocks.push((start, median / MEDIAN_INCREMENT, f64::from_bits(largest)));
    }
    let mut outliers = Vec::new();
    for (index, &(start, ..)) in blocks.iter().enumerate() {
        let nearby = &blocks[index.saturating_sub(1)..blocks.len().min(index + 2)];
        let limit = threshold * nearby.iter().fold(min_scale, |max, block| max.max(block.1));
        // An outlier comes with a large increment.
        if nearby.iter().all(|block| block.2 < 0.75 * limit) {
            continue;
        }
        let end = blocks.get(index + 1).map_or(values.len(), |block| block.0);
        for step in (start..end).filter(|&step| !values[step].is_nan()) {
            if is_outlier(values, step, max_run, limit) {
                outliers.push((step, values[step]));
            }
        }
    }
    outliers.iter().for_each(|&(step, _)| values[step] = f64::NAN);
    outliers
}

/// Whether most of the `2 * max_run` observations around `step` lie `limit` away, on one side.
fn is_outlier(values: &[f64], step: usize, max_run: usize, limit: f64) -> bool {
    let is_observed = |x: &&f64| !x.is_nan();
    let mut before = values[..step].iter().rev().filter(is_observed);
    let mut after = values[step + 1..].iter().filter(is_observed);
    let (mut below, mut above) = (0, 0);
    for index in 0..2 * max_run {
        // Near an end, the other side makes up the number.
        let other = match index % 2 {
            0 => before.next().or_else(|| after.next()),
            _ => after.next().or_else(|| before.next()),
        };
        let difference = other.map_or(0.0, |other| other - values[step]);
        below += usize::from(difference < -limit);
        above += usize::from(difference > limit);
    }
    below.max(above) > max_run
}

/// The changes in the rate of the `outliers` within `steps`, by binary segmentation with the
/// likelihood ratio of a Poisson process. They are too rare for block means to be Gaussian.
pub fn find_rate_changes(
    outliers: &[usize],
    steps: Range<usize>,
    log_threshold: f64,
) -> Vec<Change> {
    let mut events = outliers[outliers.partition_point(|&x| x < steps.start)..].to_vec();
    events.truncate(events.partition_point(|&x| x < steps.end));
    events.dedup_by(|next, kept| *next < *kept + MIN_EVENT_SPACING);
    let (mut pending, mut changes) = (vec![(steps, &events[..])], Vec::new());
    while let Some((steps, events)) = pending.pop() {
        let radius = steps.len() / 32 + 1;
        if (events.len() as f64) < log_threshold + LOG_MULTIPLICITY || steps.len() < 2 * radius {
            continue;
        }
        let compute_log_likelihood =
            |count: usize, length: usize| count as f64 * (count.max(1) as f64 / length as f64).ln();
        let split_at = |step: usize| events.split_at(events.partition_point(|&x| x < step));
        // The best change lies just before an event, or just after one.
        let candidates = events.iter().flat_map(|&x| [x, x + 1]).map(|step| {
            let step = step.clamp(steps.start + radius, steps.end - radius);
            let (before, after) = split_at(step);
            let split = compute_log_likelihood(before.len(), step - steps.start)
                + compute_log_likelihood(after.len(), steps.end - step);
            (step, split - compute_log_likelihood(events.len(), steps.len()))
        });
        let (step, log_ratio) = candidates.max_by(|a, b| a.1.total_cmp(&b.1)).expect("events");
        let (before, after) = split_at(step);
        // Clustered events are overdispersed, which inflates the likelihood ratio.
        let (mut squares, mut count) = (0.0, 0.0);
        for side in [before, after].into_iter().filter(|side| side.len() > 2) {
            let mean = (side[side.len() - 1] - side[0]) as f64 / (side.len() - 1) as f64;
            squares +=
                side.windows(2).map(|x| ((x[1] - x[0]) as f64 / mean - 1.0).powi(2)).sum::<f64>();
            count += (side.len() - 1) as f64;
        }
        let dispersion = (squares / f64::max(count, 1.0) / MAX_POISSON_DISPERSION).max(1.0);
        let neg_log_pvalue = log_ratio / dispersion - LOG_MULTIPLICITY;
        if neg_log_pvalue >= log_threshold {
            changes.push(Change::new(step, neg_log_pvalue, radius));
            pending.extend([(steps.start..step, before), (step..steps.end, after)]);
        }
    }
    changes
}
