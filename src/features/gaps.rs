//! The gap-free runs of series. Only a step at which every channel is NaN is a gap here.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::runtime::cancel::Control;

/// The number of observed steps, and the median length of the gap-free runs, weighted by length.
pub fn measure_runs(series: ArrayView2<f64>) -> [usize; 2] {
    let runs = find_runs(series.to_slice().unwrap_or(&[]), series.ncols());
    let mut runs: Vec<usize> = runs.iter().map(Range::len).collect();
    runs.sort_unstable();
    let (observed, mut offset) = (runs.iter().sum(), 0);
    let median = runs.into_iter().find(|run| {
        offset += run;
        2 * offset >= observed
    });
    [observed, median.unwrap_or(0)]
}

/// Series end to end, each channel by channel, without the gaps at their ends, and with one step for
/// each run of gaps within them.
#[derive(Debug)]
pub struct CompactedSeries {
    /// None if no step was dropped.
    pub values: Option<Vec<f64>>,
    /// The length of each series: 0 if it is all gaps.
    pub lengths: Vec<i64>,
    /// The series in which a value follows a gap, each with the original indices of its steps. A
    /// gap has the index of the next value.
    pub step_indices: Vec<(usize, Vec<i64>)>,
}

impl CompactedSeries {
    /// `values` holds series end to end. None of their `lengths` may be 0.
    pub fn new(values: &[f64], lengths: &[usize], channels: usize, control: &Control) -> Self {
        let mut compacted = Self { values: None, lengths: Vec::new(), step_indices: Vec::new() };
        let mut offset = 0;
        for (index, &steps) in lengths.iter().enumerate().take_while(|_| control.running()) {
            let series = &values[offset..][..steps * channels];
            let runs = find_runs(series, steps);
            // Each run but the first comes with the gap before it.
            let kept = runs.iter().zip(0..).map(|(x, rank)| x.start - usize::from(rank > 0)..x.end);
            let length: usize = kept.clone().map(|range| range.len()).sum();
            compacted.lengths.push(length as i64);
            if runs.last().is_some_and(|run| run.start > 0) {
                let mut step_indices = Vec::with_capacity(length);
                for (range, run) in kept.clone().zip(&runs) {
                    step_indices.extend(range.map(|step| step.max(run.start) as i64));
                }
                compacted.step_indices.push((index, step_indices));
            }
            if length < steps && compacted.values.is_none() {
                compacted.values.insert(Vec::with_capacity(values.len())).extend(&values[..offset]);
            }
            if let Some(values) = &mut compacted.values {
                for channel in series.chunks_exact(steps).take_while(|_| control.running()) {
                    kept.clone().for_each(|range| values.extend(&channel[range]));
                }
            }
            offset += series.len();
        }
        compacted
    }
}

/// The runs of steps at which some channel has a value.
fn find_runs(series: &[f64], steps: usize) -> Vec<Range<usize>> {
    let is_gap = |&step: &usize| series[step..].iter().step_by(steps).all(|value| value.is_nan());
    let candidates = series.iter().take(steps).enumerate().filter(|(_, value)| value.is_nan());
    let (mut runs, mut start) = (Vec::new(), 0);
    for gap in candidates.map(|(step, _)| step).filter(is_gap).chain([steps]) {
        runs.extend((start < gap).then_some(start..gap));
        start = gap + 1;
    }
    runs
}

/// Applies `update` to the values of `row` at their `times`, with gaps between them.
pub fn apply_at_times<T>(
    row: &mut [f64],
    times: Option<&[i64]>,
    update: impl FnOnce(&mut [f64]) -> T,
) -> T {
    let Some(times) = times else { return update(row) };
    let to_index = |time: i64| time.abs_diff(times[0]) as usize;
    let mut values = vec![f64::NAN; to_index(times[times.len() - 1]) + 1];
    // The step that stands for a run of gaps has the time of the next.
    row.iter().zip(times).for_each(|(&value, &time)| values[to_index(time)] = value);
    let result = update(&mut values);
    for (value, &time) in row.iter_mut().zip(times).filter(|x| !x.0.is_nan()) {
        *value = values[to_index(time)];
    }
    result
}
