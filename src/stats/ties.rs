//! Runs of equal values: rounding, a held sample, or a stuck sensor.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::data::series::scattered;

/// The minimum number of observations of a stuck run.
const MIN_STUCK_LENGTH: usize = 30;
/// A value is a resting state, such as a saturation, if this many long runs have it.
const MIN_RESTING_RUNS: usize = 5;
/// Samples are held if most of at least this many runs have one length.
const MIN_HELD_RUNS: usize = 16;
/// The increments that estimate the typical one.
const SAMPLE_SIZE: usize = 255;

/// Observations of one value, with any gaps between them.
#[derive(Clone, Debug)]
pub struct Run {
    /// From the first to the last.
    pub steps: Range<usize>,
    value: f64,
    /// The number of observations.
    pub count: usize,
}

/// The maximal runs of `values`, in which NaN is a gap.
pub fn iterate_runs(values: &[f64]) -> impl Iterator<Item = Run> {
    let mut observations = values.iter().copied().enumerate().filter(|x| !x.1.is_nan()).peekable();
    std::iter::from_fn(move || {
        let (start, value) = observations.next()?;
        let mut run = Run { steps: start..start + 1, value, count: 1 };
        while let Some((step, _)) = observations.next_if(|x| x.1 == value) {
            (run.steps.end, run.count) = (step + 1, run.count + 1);
        }
        Some(run)
    })
}

/// The share of the increments that are 0, and the median size of the others.
pub fn measure_ties(values: &[f64]) -> (f64, f64) {
    let (mut run_count, mut count) = (0, 0);
    iterate_runs(values).for_each(|run| (run_count, count) = (run_count + 1, count + run.count));
    let mut picks = scattered(run_count.max(1) - 1, SAMPLE_SIZE).peekable();
    let (mut sizes, mut previous) = (Vec::new(), 0.0);
    for (index, run) in iterate_runs(values).enumerate() {
        if picks.next_if(|&pick| pick + 1 == index).is_some() {
            sizes.push((run.value - previous).abs());
        }
        previous = run.value;
    }
    sizes.sort_unstable_by(f64::total_cmp);
    let share = (count - run_count) as f64 / (count.max(2) - 1) as f64;
    (share, sizes.get(sizes.len() / 2).copied().unwrap_or(0.0))
}

/// Replaces the repeats by gaps if the channel holds each sample for a fixed number of steps, up to
/// `max_length`.
pub fn remove_held_samples(values: &mut [f64], max_length: usize) {
    let mut counts = vec![0; max_length + 2];
    iterate_runs(values).for_each(|run| counts[run.count.min(max_length + 1)] += 1);
    let total: usize = counts.iter().sum();
    if total >= MIN_HELD_RUNS && counts[2..=max_length].iter().any(|&count| 2 * count > total) {
        let runs: Vec<Run> = iterate_runs(values).collect();
        runs.into_iter().for_each(|run| values[run.steps][1..].fill(f64::NAN));
    }
}

/// The runs that are `length_ratio` times as long as every other, unless their value is a resting
/// state. A run continues past an outlier, which is `outlier_size` or more away.
pub fn find_stuck_runs(
    values: &[f64],
    length_ratio: usize,
    outlier_size: f64,
) -> Vec<Range<usize>> {
    let (mut runs, mut previous_count) = (Vec::<Run>::new(), [0; 2]);
    let (mut previous_value, mut extremes) = (f64::NAN, [f64::MAX, f64::MIN]);
    for run in iterate_runs(values) {
        extremes = [extremes[0].min(run.value), extremes[1].max(run.value)];
        let follows_outlier =
            previous_count[1] == 1 && (previous_value - run.value).abs() >= outlier_size;
        let continues = follows_outlier && previous_count[0] > 1;
        (previous_count, previous_value) = ([previous_count[1], run.count], run.value);
        match runs.last_mut() {
            Some(last) if continues && last.value == run.value => {
                (last.steps.end, last.count) = (run.steps.end, last.count + run.count);
            }
            _ if run.count > 1 => runs.push(run),
            _ => {}
        }
    }
    runs.sort_by_key(|run| std::cmp::Reverse(run.count));
    let is_separated = |&index: &usize| {
        let next = runs.get(index + 1).map_or(1, |run| run.count);
        runs[index].count >= (length_ratio * next).max(MIN_STUCK_LENGTH)
    };
    runs.truncate((0..runs.len()).rfind(is_separated).map_or(0, |index| index + 1));
    let mut counts = FxHashMap::<u64, usize>::default();
    runs.iter().for_each(|run| *counts.entry((run.value + 0.0).to_bits()).or_default() += 1);
    let is_resting = |value: f64| {
        let count = counts[&(value + 0.0).to_bits()];
        count >= MIN_RESTING_RUNS && (extremes.contains(&value) || 4 * count > 3 * runs.len())
    };
    let mut stuck: Vec<_> =
        runs.iter().filter(|run| !is_resting(run.value)).map(|run| run.steps.clone()).collect();
    stuck.sort_by_key(|steps| steps.start);
    stuck
}
