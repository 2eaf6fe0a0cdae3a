//! The scores of windows: the outputs of a bank's filters.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::filter::{Bundle, FilterBank, MAX_BUNDLE_SIZE, PreparedSeries, Standardization};
use crate::data::scaling::Scaling;
use crate::runtime::cancel::Control;
use crate::simd::{LANES, Vector, load, vectorized};

/// The most windows scored at a time. The buffers of values and scores have this much padding.
const BLOCK_WINDOWS: usize = 4 * LANES;

/// The buffer offset that a tap of the current bundle reads, and its coefficients.
type Tap = (usize, [f32; MAX_BUNDLE_SIZE]);

/// The location of a source's steps in a [`Scorer`]'s buffers.
#[derive(Clone, Debug, Default)]
struct SourceLocation {
    steps: Range<usize>,
    offset: usize,
    /// If the channel has a gap here: the first step of its run lengths, and their buffer offset.
    run_lengths: Option<(usize, usize)>,
}

impl SourceLocation {
    fn get_offset(&self, step: usize) -> usize {
        self.offset + step - self.steps.start
    }
}

/// The steps before and after the anchor of a window of `span` steps. That is its middle step, so
/// that all filters locate a change at the same step.
fn split_span(span: usize) -> (usize, usize) {
    ((span - 1) / 2, span / 2)
}

/// Scores a chunk of one series at a time.
#[derive(Debug)]
pub struct Scorer<'a> {
    filter_bank: &'a FilterBank,
    anchors: Range<usize>,
    steps: usize,
    locations: Vec<SourceLocation>,
    values: Vec<f32>,
    /// For each step of a channel with gaps, the number of steps from it to the next gap.
    run_lengths: Vec<f32>,
    taps: Vec<Tap>,
    scores: Vec<f32>,
}

/// The scores of consecutive windows under the filters of one bundle.
#[derive(Clone, Copy, Debug)]
pub struct Scores<'a> {
    /// The anchor of the first window.
    pub first: usize,
    /// The number of windows.
    pub count: usize,
    /// True only if no window contains a gap in a channel that it reads. Those that do score NaN.
    pub gap_free: bool,
    values: &'a [f32],
    stride: usize,
}

impl<'a> Scores<'a> {
    /// The scores of the bundle's filter in `slot`, followed by `LANES` arbitrary values.
    #[inline(always)]
    pub fn padded(&self, slot: usize) -> &'a [f32] {
        &self.values[slot * self.stride..][..self.count + LANES]
    }
}

impl<'a> Scorer<'a> {
    /// A scorer with empty buffers.
    pub fn new(filter_bank: &'a FilterBank) -> Self {
        let (locations, values, run_lengths, taps, scores) = Default::default();
        Self { filter_bank, anchors: 0..0, steps: 0, locations, values, run_lengths, taps, scores }
    }

    /// Computes the transformed values that the windows anchored in `anchors` read.
    pub fn load(&mut self, series: &PreparedSeries, anchors: Range<usize>) {
        (self.anchors, self.steps) = (anchors, series.steps());
        self.locations.clear();
        self.run_lengths.clear();
        vectorized!(_ => self.load_sources(series));
        let capacity = MAX_BUNDLE_SIZE * (self.anchors.len() + BLOCK_WINDOWS) + 2 * LANES;
        self.scores.resize(self.scores.len().max(capacity), 0.0);
    }

    #[inline(always)]
    fn load_sources(&mut self, series: &PreparedSeries) {
        let (sources, mut used) = (&self.filter_bank.sources, 0);
        for (source, &per_series) in sources.iter().zip(series.get_scalings(sources)) {
            let (before, after) = split_span(source.span);
            let end = (self.anchors.end + after).min(self.steps);
            let start = self.anchors.start.saturating_sub(before);
            let count = (end + 1).saturating_sub(start + source.transform.smoothing);
            let mut location =
                SourceLocation { steps: start..start + count, offset: used, run_lengths: None };
            // Stale values of earlier chunks are overwritten, or read only for discarded scores.
            used += count;
            self.values.resize(self.values.len().max(used + BLOCK_WINDOWS), 0.0);
            let (earlier, values) = self.values[..used].split_at_mut(location.offset);
            match source.parent.map(|parent| &self.locations[parent]) {
                _ if count == 0 => {}
                Some(parent) => {
                    derive_source(
                        &earlier[parent.get_offset(start)..],
                        source.transform.smoothing,
                        values,
                    );
                    location.run_lengths = parent.run_lengths;
                }
                None => {
                    let classical = source.transform.standardization == Standardization::Classical;
                    let pooled = self.filter_bank.scalings[source.channel][usize::from(classical)];
                    let raw = &series.channel(source.channel)[start..end];
                    standardize_to_f32(
                        raw,
                        source.transform.standardization,
                        pooled,
                        per_series,
                        values,
                    );
                    location.run_lengths = append_run_lengths(values, &mut self.run_lengths)
                        .map(|index| (start, index));
                }
            }
            self.locations.push(location);
        }
    }

    /// Calls `visit` with the filters of each bundle and the scores of the loaded windows. Those
    /// that would run past the series are left out.
    pub fn score(&mut self, control: &Control, mut visit: impl FnMut(&[usize], Scores)) {
        let bundles = self.filter_bank.bundles.iter().take_while(|_| control.running());
        for Bundle { filters, taps, span } in bundles {
            let (before, after) = split_span(*span);
            let first = self.anchors.start.max(before);
            let end = self.anchors.end.min(self.steps.saturating_sub(after));
            let (start, count) = (first - before, end.saturating_sub(first));
            if count == 0 {
                continue;
            }
            self.taps.clear();
            self.taps.extend(
                taps.iter().map(|tap| (self.locations[tap.0].get_offset(start + tap.1), tap.2)),
            );
            let stride = count.next_multiple_of(BLOCK_WINDOWS);
            // A vector that straddles two cache lines takes twice as long to store.
            let aligned = self.scores.as_ptr().align_offset(size_of::<[f32; LANES]>()).min(LANES);
            let scores = &mut self.scores[aligned..][..filters.len() * stride];
            vectorized!(simd => project(simd, &self.values, &self.taps, scores, stride));
            let mut gap_free = true;
            for taps in
                taps.chunk_by(|a, b| a.0 == b.0).take_while(|_| !self.run_lengths.is_empty())
            {
                if let Some((origin, index)) = self.locations[taps[0].0].run_lengths {
                    let run_lengths = &self.run_lengths[index + start - origin..][..count];
                    vectorized!(_ => mask_gap_windows(run_lengths, *span as f32, scores, stride));
                    gap_free = false;
                }
            }
            visit(
                filters,
                Scores { first, count, gap_free, values: &self.scores[aligned..], stride },
            );
        }
    }
}

#[inline(always)]
fn standardize_to_f32(
    raw: &[f64],
    standardization: Standardization,
    pooled: Scaling,
    per_series: Option<Scaling>,
    out: &mut [f32],
) {
    let (first, pooled) = (per_series.unwrap_or(pooled).standardizer(), pooled.standardizer());
    let pairs = out.iter_mut().zip(raw);
    match standardization {
        Standardization::Classical => {
            pairs.for_each(|(out, &value)| *out = pooled(first(value)) as f32)
        }
        _ => pairs.for_each(|(out, &value)| *out = first(value) as f32),
    }
}

/// Absolute values if `smoothing` is 1; else a moving average, from one of half that length.
#[inline(always)]
fn derive_source(parent: &[f32], smoothing: usize, out: &mut [f32]) {
    let pairs = out.iter_mut().zip(parent.iter().zip(&parent[smoothing / 2..]));
    match smoothing {
        1 => pairs.for_each(|(out, (value, _))| *out = value.abs()),
        _ => pairs.for_each(|(out, (early, late))| *out = 0.5 * (early + late)),
    }
}

/// If there is a gap, appends the distance from each step to the next gap. Returns the offset.
#[inline(always)]
fn append_run_lengths(values: &[f32], run_lengths: &mut Vec<f32>) -> Option<usize> {
    values.iter().fold(false, |gaps, value| gaps | value.is_nan()).then(|| {
        let (index, mut run_length) = (run_lengths.len(), 0u32);
        run_lengths.resize(index + values.len(), 0.0);
        for (out, value) in run_lengths[index..].iter_mut().zip(values).rev() {
            run_length = if value.is_nan() { 0 } else { run_length + 1 };
            *out = run_length as f32;
        }
        index
    })
}

#[inline(always)]
fn mask_gap_windows(run_lengths: &[f32], span: f32, scores: &mut [f32], stride: usize) {
    for scores in scores.chunks_exact_mut(stride) {
        for (score, &run_length) in scores.iter_mut().zip(run_lengths) {
            *score = if run_length >= span { *score } else { f32::NAN };
        }
    }
}

/// Fills a row of `scores` for each filter of a bundle, with as many accumulators as fit.
#[inline(always)]
fn project<S: Simd>(simd: S, values: &[f32], taps: &[Tap], scores: &mut [f32], stride: usize) {
    match scores.len() / stride {
        1 => project_with::<S, 1, 4>(simd, values, taps, scores, stride),
        2 => project_with::<S, 2, 2>(simd, values, taps, scores, stride),
        _ if S::f32s::LEN >= LANES => {
            project_with::<S, MAX_BUNDLE_SIZE, 4>(simd, values, taps, scores, stride)
        }
        _ => project_with::<S, MAX_BUNDLE_SIZE, 1>(simd, values, taps, scores, stride),
    }
}

#[inline(always)]
fn project_with<S: Simd, const FILTERS: usize, const VECTORS: usize>(
    simd: S,
    values: &[f32],
    taps: &[Tap],
    scores: &mut [f32],
    stride: usize,
) {
    for window in (0..stride).step_by(VECTORS * LANES) {
        let mut sums = [[Vector::splat(simd, 0.0); VECTORS]; FILTERS];
        for (position, coefficients) in taps {
            let values = load::<_, VECTORS>(simd, values, position + window);
            for f in 0..FILTERS {
                for v in 0..VECTORS {
                    sums[f][v] = values[v].mul_add(coefficients[f], sums[f][v]);
                }
            }
        }
        for (f, sums) in sums.iter().enumerate() {
            let start = f * stride + window;
            if let Some(row) = scores.get_mut(start..start + VECTORS * LANES) {
                for v in 0..VECTORS {
                    sums[v].store_slice(&mut row[v * LANES..][..LANES]);
                }
            }
        }
    }
}
