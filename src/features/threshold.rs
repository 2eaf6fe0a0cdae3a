//! What a filter bank estimates from the pooled series: each channel's scaling, and the thresholds.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::filter::{FilterBank, PreparedSeries};
use super::scorer::Scorer;
use crate::data::scaling::{LEAST_SPREAD, Scaling};
use crate::data::series::scattered;
use crate::error::{Result, require};
use crate::runtime::cancel::Control;
use crate::runtime::pool::{Runner, map_tasks};

/// The most chunks of the series that scores are sampled from: several for each of dozens of classes.
const MAX_CHUNKS: usize = 192;
/// The steps of a chunk. Scoring many adjacent windows costs little more than scoring one.
const CHUNK_STEPS: usize = 192;
/// Few enough that their scores stay in cache.
const CHUNKS_PER_TASK: usize = 12;
/// The offset of a threshold from its quantile, relative to the magnitude of the scores. Rounding
/// then splits no tie, even of values that were stored as `f32` far from 0.
const RELATIVE_OFFSET: f32 = 2e-3;
/// The offset that is added to the relative one, in standardized units.
const ABSOLUTE_OFFSET: f32 = 1e-6;

/// The series and the step of up to `max_count` positions, spread evenly over all steps.
fn sample_positions(lengths: &[usize], max_count: usize) -> Vec<(usize, usize)> {
    let (mut series, mut steps_before) = (0, 0);
    let locate = |position: usize| {
        while position >= steps_before + lengths[series] {
            steps_before += lengths[series];
            series += 1;
        }
        (series, position - steps_before)
    };
    scattered(lengths.iter().sum(), max_count).map(locate).collect()
}

/// The robust scaling of each channel over all series, in which NaN is a gap. No spread is 0.
pub fn estimate_pooled_scalings(series: &[ArrayView2<f64>]) -> Vec<Scaling> {
    let lengths: Vec<usize> = series.iter().map(ArrayView2::ncols).collect();
    // A small sample suffices, as the thresholds are fitted afterwards.
    let positions = sample_positions(&lengths, (lengths.iter().sum::<usize>() / 8).clamp(63, 255));
    let estimate_channel = |channel: usize| {
        let sampled = positions.iter().map(|&(index, step)| series[index][[channel, step]]);
        let mut values: Vec<f64> = sampled.filter(|value| !value.is_nan()).collect();
        let observed_by_series =
            || series.iter().map(|x| x.row(channel).into_iter().filter(|v| !v.is_nan()));
        if values.len() <= positions.len() / 8 {
            values.extend(observed_by_series().flatten().take(positions.len()));
        }
        let Some(&first) = values.first() else { return Scaling { centre: 0.0, spread: 1.0 } };
        let is_near_first =
            |value: &f64| (value - first).abs() <= first.abs() * f64::from(f32::EPSILON);
        // A constant that was stored in two precisions is still one constant.
        let is_constant = |mut values: std::iter::Filter<_, _>| {
            let head: Option<&f64> = values.next();
            head.is_none_or(|head| is_near_first(head) && values.all(|value| value == head))
        };
        if values.iter().all(is_near_first) && observed_by_series().all(is_constant) {
            let spread = if first == 0.0 { 1.0 } else { first.abs().max(LEAST_SPREAD) };
            return Scaling { centre: first, spread };
        }
        // The rare values of a sparse channel are its signal, and may not be in the sample.
        if values.iter().all(|&value| value == first) {
            let rare = observed_by_series().flatten().filter(|&&value| value != first);
            values.extend(rare.take(positions.len() / 16 + 1));
        }
        Scaling::robust(&values)
    };
    (0..series.first().map_or(0, ArrayView2::nrows)).map(estimate_channel).collect()
}

impl FilterBank {
    /// About `sample_size` scores from all over the series, in a row per filter. A window that
    /// contains a gap or exceeds its series scores NaN.
    pub fn sample_scores(
        &self,
        series: &[ArrayView2<f64>],
        sample_size: usize,
        runner: &mut Runner,
    ) -> Result<Array2<f32>> {
        let prepared = self.prepare_series(series)?;
        require(sample_size > 0, "sample_size must be positive")?;
        let chunks: Vec<usize> = prepared.iter().map(|x| x.steps().div_ceil(CHUNK_STEPS)).collect();
        let mut chosen = sample_positions(
            &chunks,
            MAX_CHUNKS.min(sample_size.div_ceil(16)).max(chunks.len().min(MAX_CHUNKS)),
        );
        let range = |&(series, chunk): &(usize, usize)| {
            let edge = |chunk| chunk * prepared[series].steps() / chunks[series];
            edge(chunk)..edge(chunk + 1)
        };
        chosen.retain(|chunk| !range(chunk).is_empty());
        let steps: usize = chosen.iter().map(|chunk| range(chunk).len()).sum();
        let mut steps_before = 0;
        let sample_steps = |chunk| {
            let range = range(chunk);
            let count = (steps_before + range.len()) * sample_size / steps
                - steps_before * sample_size / steps;
            steps_before += range.len();
            scattered(range.len(), count.max(1)).map(|step| range.start + step).collect()
        };
        let sampled: Vec<Vec<usize>> = chosen.iter().map(sample_steps).collect();
        let width: usize = sampled.iter().map(Vec::len).sum();
        let chunks: Vec<_> = chosen
            .iter()
            .zip(sampled)
            .map(|(chunk, sampled)| (&prepared[chunk.0], range(chunk), sampled))
            .collect();
        let work = self.work_per_step() * steps / 8 + 4 * width * self.size();
        runner.run(work as f64, |workers| {
            let tasks: Vec<_> = chunks.chunks(CHUNKS_PER_TASK).collect();
            let score = |task: usize| self.score_sampled_steps(tasks[task], workers.control);
            let blocks = map_tasks(tasks.len(), workers.parallel(), score);
            let mut scores = Vec::with_capacity(self.size() * width);
            for filter in 0..self.size() {
                for block in &blocks {
                    let columns = block.len() / self.size();
                    scores.extend_from_slice(&block[filter * columns..][..columns]);
                }
            }
            Array2::from_shape_vec((self.size(), width), scores)
                .expect("each row has `width` scores")
        })
    }

    /// A row per filter, of its scores at the steps that were sampled from each chunk.
    fn score_sampled_steps(
        &self,
        chunks: &[(&PreparedSeries, Range<usize>, Vec<usize>)],
        control: &Control,
    ) -> Vec<f32> {
        let width: usize = chunks.iter().map(|chunk| chunk.2.len()).sum();
        let mut scores = vec![f32::NAN; self.size() * width];
        let (mut scorer, mut column) = (Scorer::new(self), 0);
        for (series, steps, sampled) in chunks.iter().take_while(|_| control.running()) {
            scorer.load(series, steps.clone());
            scorer.score(control, |filters, chunk_scores| {
                for (slot, filter) in filters.iter().enumerate() {
                    let values = &chunk_scores.padded(slot)[..chunk_scores.count];
                    for (score, step) in scores[filter * width + column..].iter_mut().zip(sampled) {
                        *score =
                            *values.get(step.wrapping_sub(chunk_scores.first)).unwrap_or(&f32::NAN);
                    }
                }
            });
            column += sampled.len();
        }
        scores
    }
}

/// Replaces each quantile level by its threshold among the `sorted` scores, which NaN may follow.
pub fn fit_thresholds<'a>(sorted: &[f32], levels: impl IntoIterator<Item = &'a mut f32>) {
    let sorted = &sorted[..sorted.partition_point(|score| !score.is_nan())];
    levels.into_iter().for_each(|level| *level = fit_threshold(sorted, *level));
}

fn fit_threshold(sorted: &[f32], level: f32) -> f32 {
    let get_quantile = |level: f32| {
        let index = ((level * sorted.len() as f32) as usize).min(sorted.len().wrapping_sub(1));
        sorted.get(index).copied().unwrap_or(0.0)
    };
    let quantile = get_quantile(level);
    let offset = RELATIVE_OFFSET
        * (quantile.abs() + get_quantile(0.25).abs() + get_quantile(0.75).abs())
        + ABSOLUTE_OFFSET;
    // Offset toward the median, unless a tie fills that side; then the rare values are on the other.
    let above = if level < 0.5 {
        quantile + offset < get_quantile(1.0)
    } else {
        quantile - offset <= get_quantile(0.0)
    };
    if above { quantile + offset } else { quantile - offset }
}
