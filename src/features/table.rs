//! The feature table. For each segment of a series and each filter it holds the number of gap-free
//! windows and, on request, three kinds of cell: counts above thresholds, hinge sums and extremes.

use std::ops::Range;

use fearless_simd::{f32x4, i32x16, prelude::*, u32x8};
use ndarray::ArrayView2;

use super::filter::{FilterBank, PreparedSeries};
use super::scorer::{Scorer, Scores};
use crate::error::{Result, require};
use crate::runtime::cancel::Control;
use crate::runtime::pool::Runner;
use crate::simd::{LANES, Vector, vectorized};

/// Steps scored at a time, few enough that their transformed values stay in cache for all filters.
const CHUNK_STEPS: usize = 1024;
/// A vector compares `QUAD` windows with `QUAD` thresholds. A short segment then costs no more per
/// window than a long one, as the horizontal sums are short.
const QUAD: usize = 4;
/// Thresholds whose counts share one horizontal sum.
const GROUP: usize = 2 * QUAD;
/// The most scores summed in `f32` before the sum is added to an `f64`. Each lane then takes 64
/// terms of one sign, which bounds the relative error by 5e-6 at any segment length.
const MAX_F32_TERMS: usize = 64 * LANES;

/// The windows of one series whose middle steps lie in a range.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The index of the series.
    pub series: usize,
    /// The steps.
    pub steps: Range<usize>,
}

/// The cells of some segments, by segment and then by filter. An empty field is not computed.
#[derive(Debug, Default)]
pub struct Table<'a> {
    /// The number of gap-free windows. It is required.
    pub totals: &'a mut [u32],
    /// The number of scores above each threshold.
    pub counts: &'a mut [u32],
    /// The sums of `max(z, 0)` and of `max(-z, 0)` over the scores `z`.
    pub hinge_sums: &'a mut [[f64; 2]],
    /// The minimum and the maximum score. The identity is `[INFINITY, NEG_INFINITY]`.
    pub extremes: &'a mut [[f32; 2]],
}

impl Table<'_> {
    /// Splits off the cells of the first `cell_count` pairs of a segment and a filter.
    fn split_off(&mut self, cell_count: usize, threshold_count: usize) -> Self {
        Self {
            totals: self.totals.split_off_mut(..cell_count).unwrap_or_default(),
            counts: self.counts.split_off_mut(..cell_count * threshold_count).unwrap_or_default(),
            hinge_sums: self.hinge_sums.split_off_mut(..cell_count).unwrap_or_default(),
            extremes: self.extremes.split_off_mut(..cell_count).unwrap_or_default(),
        }
    }
}

/// The scores of one bundle of filters in one chunk, with the segments that they belong to.
#[derive(Clone, Copy)]
struct ScoredChunk<'a> {
    filters: &'a [usize],
    scores: Scores<'a>,
    segments: &'a [Segment],
    /// The row of the table that holds `segments[0]`.
    first_row: usize,
    /// The number of filters in the bank.
    row_length: usize,
}

impl ScoredChunk<'_> {
    /// For each segment, the index of the first cell of its row, and the range of its scores.
    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let to_index = |step: usize| step.saturating_sub(self.scores.first).min(self.scores.count);
        (self.first_row..).zip(self.segments).map(move |(row, Segment { steps, .. })| {
            (row * self.row_length, to_index(steps.start)..to_index(steps.end))
        })
    }
}

impl FilterBank {
    /// Merges the windows of each segment into its row of `table`. `thresholds` has a row per
    /// filter, and no column if no counts are requested.
    ///
    /// The division into tasks, and so the rounding, does not depend on the number of threads.
    pub fn count(
        &self,
        series: &[ArrayView2<f64>],
        segments: &[Segment],
        thresholds: ArrayView2<f32>,
        mut table: Table,
        runner: &mut Runner,
    ) -> Result<()> {
        let prepared = self.prepare_series(series)?;
        let is_in_bounds = |Segment { series, steps }: &Segment| {
            steps.start <= steps.end
                && prepared.get(*series).is_some_and(|x| steps.end <= x.steps())
        };
        require(segments.iter().all(is_in_bounds), "a segment lies outside its series")?;
        let (cell_count, threshold_count) = (segments.len() * self.size(), thresholds.ncols());
        let optional_lengths = [table.hinge_sums.len(), table.extremes.len()];
        require(
            thresholds.nrows() == self.size()
                && threshold_count.is_multiple_of(GROUP)
                && table.totals.len() == cell_count
                && table.counts.len() == cell_count * threshold_count
                && optional_lengths.iter().all(|length| [0, cell_count].contains(length)),
            "the shape of the thresholds or of the table does not match the filter bank",
        )?;
        if cell_count == 0 {
            return Ok(());
        }
        let thresholds: Vec<f32> = thresholds.iter().copied().collect();

        // Short adjacent segments are scored together.
        let task_steps = 4 * self.chunk_steps();
        let share_task = |a: &Segment, b: &Segment| {
            a.series == b.series
                && a.steps.end == b.steps.start
                && a.steps.start / task_steps == b.steps.start / task_steps
        };
        let mut tasks: Vec<_> = segments
            .chunk_by(share_task)
            .map(|segments| {
                (segments, table.split_off(segments.len() * self.size(), threshold_count))
            })
            .collect();
        let steps: usize = segments.iter().map(|segment| segment.steps.len() + 16).sum();
        let cell_work = 4 * optional_lengths.iter().sum::<usize>() / segments.len();
        let work = (self.work_per_step() + thresholds.len() + cell_work) as f64 * steps as f64;
        runner.run(work / 8.0, |workers| {
            workers.fill_chunks(&mut tasks, 1, |_, task| {
                let (segments, table) = &mut task[0];
                let series = &prepared[segments[0].series];
                self.count_adjacent(series, segments, &thresholds, table, workers.control);
                workers.control.advance(segments.len());
            });
        })
    }

    /// Fills `table` for the blocks of `block_length` steps that `steps` of `series` consist of, on
    /// the calling thread and without counts.
    pub(crate) fn count_blocks(
        &self,
        series: &PreparedSeries,
        steps: Range<usize>,
        block_length: usize,
        table: &mut Table,
        control: &Control,
    ) {
        let to_block = |start| Segment { series: 0, steps: start..start + block_length };
        let blocks: Vec<_> = steps.step_by(block_length).map(to_block).collect();
        self.count_adjacent(series, &blocks, &[], table, control);
    }

    /// The steps to score at a time: at least the longest span, which chunks overlap by.
    fn chunk_steps(&self) -> usize {
        self.spans().iter().fold(CHUNK_STEPS, |steps, &span| steps.max(span))
    }

    /// Fills the rows of `segments`, each of which starts where the previous one ends.
    fn count_adjacent(
        &self,
        series: &PreparedSeries,
        segments: &[Segment],
        thresholds: &[f32],
        table: &mut Table,
        control: &Control,
    ) {
        let (start, end) = (segments[0].steps.start, segments[segments.len() - 1].steps.end);
        let chunk_steps =
            (end - start).div_ceil(((end - start) / self.chunk_steps()).max(1)).max(1);
        let mut scorer = Scorer::new(self);
        for chunk_start in (start..end).step_by(chunk_steps) {
            let chunk_end = end.min(chunk_start + chunk_steps);
            let first_row = segments.partition_point(|segment| segment.steps.end <= chunk_start);
            let end_row = segments.partition_point(|segment| segment.steps.start < chunk_end);
            let (segments, row_length) = (&segments[first_row..end_row], self.size());
            scorer.load(series, chunk_start..chunk_end);
            scorer.score(control, |filters, scores| {
                let chunk = ScoredChunk { filters, scores, segments, first_row, row_length };
                vectorized!(simd => merge_chunk(simd, chunk, thresholds, table));
            });
        }
    }
}

/// Merges the scores of `chunk` into each requested kind of cell, while they are in cache.
#[inline(always)]
fn merge_chunk<S: Simd>(simd: S, chunk: ScoredChunk, thresholds: &[f32], table: &mut Table) {
    add_totals(chunk, table.totals);
    match thresholds.len() / chunk.row_length / GROUP {
        0 => {}
        groups if groups.is_multiple_of(2) => {
            add_counts::<_, 2>(simd, chunk, groups / 2, thresholds, table.counts)
        }
        groups => add_counts::<_, 1>(simd, chunk, groups, thresholds, table.counts),
    }
    if !table.hinge_sums.is_empty() {
        add_hinge_sums(simd, chunk, table.hinge_sums);
    }
    if !table.extremes.is_empty() {
        merge_extremes(simd, chunk, table.extremes);
    }
}

#[inline(always)]
fn add_totals(chunk: ScoredChunk, totals: &mut [u32]) {
    for (row_start, range) in chunk.rows() {
        // The filters of a bundle have the same span and channels, and so the same gaps.
        let total = match chunk.scores.gap_free {
            true => range.len() as u32,
            false => chunk.scores.padded(0)[range].iter().map(|z| u32::from(!z.is_nan())).sum(),
        };
        for filter in chunk.filters {
            totals[row_start + filter] += total;
        }
    }
}

#[inline(always)]
fn add_hinge_sums<S: Simd>(simd: S, chunk: ScoredChunk, hinge_sums: &mut [[f64; 2]]) {
    let zero = Vector::splat(simd, 0.0);
    for (slot, filter) in chunk.filters.iter().enumerate() {
        let scores = chunk.scores.padded(slot);
        for (row_start, range) in chunk.rows() {
            let cell = &mut hinge_sums[row_start + filter];
            for start in range.clone().step_by(MAX_F32_TERMS) {
                let (vectors, tail) =
                    split_vectors(simd, scores, start..range.end.min(start + MAX_F32_TERMS));
                let (mut positive, mut negative) = (zero, zero);
                for vector in vectors.iter().chain([&tail]) {
                    // NaN fails both comparisons.
                    let z = Vector::load_array_ref(simd, vector);
                    positive += z.simd_gt(zero).select(z, zero);
                    negative -= z.simd_lt(zero).select(z, zero);
                }
                cell[0] += f64::from(positive.reduce_sum());
                cell[1] += f64::from(negative.reduce_sum());
            }
        }
    }
}

#[inline(always)]
fn merge_extremes<S: Simd>(simd: S, chunk: ScoredChunk, extremes: &mut [[f32; 2]]) {
    for (slot, filter) in chunk.filters.iter().enumerate() {
        let scores = chunk.scores.padded(slot);
        for (row_start, range) in chunk.rows() {
            let cell = &mut extremes[row_start + filter];
            let (vectors, tail) = split_vectors(simd, scores, range);
            let (mut min, mut max) = (Vector::splat(simd, cell[0]), Vector::splat(simd, cell[1]));
            for vector in vectors.iter().chain([&tail]) {
                // NaN fails both comparisons.
                let z = Vector::load_array_ref(simd, vector);
                (min, max) = (z.simd_lt(min).select(z, min), z.simd_gt(max).select(z, max));
            }
            *cell = [min.reduce_min(), max.reduce_max()];
        }
    }
}

/// The whole vectors in `padded[range]`, and the remainder filled up with NaN. At least a vector
/// of arbitrary values must follow `range`.
#[inline(always)]
fn split_vectors<S: Simd>(
    simd: S,
    padded: &[f32],
    range: Range<usize>,
) -> (&[[f32; LANES]], [f32; LANES]) {
    let (length, vectors) = (range.end - range.start, padded[range.start..].as_chunks().0);
    let lanes = i32x16::load_array(simd, std::array::from_fn(|lane| lane as i32));
    let tail = Vector::load_array_ref(simd, &vectors[length / LANES]);
    let tail = lanes.simd_lt((length % LANES) as i32).select(tail, Vector::splat(simd, f32::NAN));
    (&vectors[..length / LANES], tail.to_array())
}

/// Takes `pass_count` passes over the scores, each for `GROUPS` groups of thresholds.
#[inline(always)]
fn add_counts<S: Simd, const GROUPS: usize>(
    simd: S,
    chunk: ScoredChunk,
    pass_count: usize,
    thresholds: &[f32],
    counts: &mut [u32],
) {
    // The compiler rewrites the masked addition of a constant 1 into two slower instructions.
    let one = i32x16::splat(simd, std::hint::black_box(1));
    let thresholds = thresholds.as_chunks::<GROUP>().0.as_chunks::<GROUPS>().0;
    let counts = counts.as_chunks_mut::<GROUP>().0.as_chunks_mut::<GROUPS>().0;
    for (slot, filter) in chunk.filters.iter().enumerate() {
        let scores = chunk.scores.padded(slot);
        for pass in 0..pass_count {
            let thresholds = broadcast_thresholds(simd, &thresholds[filter * pass_count + pass]);
            for (row_start, range) in chunk.rows() {
                let cell = &mut counts[(row_start + filter) * pass_count + pass];
                count_above(simd, scores, range, thresholds, one, cell);
            }
        }
    }
}

/// Repeats each threshold in `QUAD` lanes.
#[inline(always)]
fn broadcast_thresholds<S: Simd, const GROUPS: usize>(
    simd: S,
    thresholds: &[[f32; GROUP]; GROUPS],
) -> [[Vector<S>; 2]; GROUPS] {
    let mut vectors = [[Vector::splat(simd, 0.0); 2]; GROUPS];
    let quads = thresholds.as_flattened().as_chunks::<QUAD>().0;
    for (vector, quad) in vectors.as_flattened_mut().iter_mut().zip(quads) {
        *vector = Vector::load_array(simd, std::array::from_fn(|lane| quad[lane / QUAD]));
    }
    vectors
}

/// Adds to `counts` the number of scores in `padded[range]` that exceed each threshold.
#[inline(always)]
fn count_above<S: Simd, const GROUPS: usize>(
    simd: S,
    padded: &[f32],
    range: Range<usize>,
    thresholds: [[Vector<S>; 2]; GROUPS],
    one: i32x16<S>,
    counts: &mut [[u32; GROUP]; GROUPS],
) {
    let mut above = [[[i32x16::splat(simd, 0); 2]; GROUPS]; 2];
    let (vectors, tail) = split_vectors(simd, padded, range);
    for vector in vectors {
        count_vector(simd, vector, thresholds, one, &mut above);
    }
    count_vector(simd, &tail, thresholds, one, &mut above);
    for (g, counts) in counts.iter_mut().enumerate() {
        let (low, high) = (above[0][g][0] + above[1][g][0], above[0][g][1] + above[1][g][1]);
        let pairs = low.unzip_low(high) + low.unzip_high(high);
        let (sums, _) = (pairs.unzip_low(pairs) + pairs.unzip_high(pairs)).split();
        (u32x8::load_array_ref(simd, counts) + sums.bitcast::<u32x8<S>>()).store_array(counts);
    }
}

/// Alternates between two sets of accumulators, to shorten the dependency chains.
#[inline(always)]
fn count_vector<S: Simd, const GROUPS: usize>(
    simd: S,
    scores: &[f32; LANES],
    thresholds: [[Vector<S>; 2]; GROUPS],
    one: i32x16<S>,
    above: &mut [[[i32x16<S>; 2]; GROUPS]; 2],
) {
    // The widest instruction set has masked addition. The others hold a mask as -1, and need no
    // second set of accumulators, as each vector here takes several of their registers.
    let is_widest = S::f32s::LEN >= LANES;
    for (index, quad) in scores.as_chunks::<QUAD>().0.iter().enumerate() {
        let scores = Vector::block_splat(f32x4::load_array_ref(simd, quad));
        let above = above[if is_widest { index % 2 } else { 0 }].as_flattened_mut();
        for (above, &thresholds) in above.iter_mut().zip(thresholds.as_flattened()) {
            let mask = scores.simd_gt(thresholds);
            *above = match is_widest {
                true => mask.select(*above + one, *above),
                false => *above - mask.to_vector(),
            };
        }
    }
}
