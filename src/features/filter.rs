//! The FIR filters of a filter bank.
//!
//! A filter reads transformed channels: standardized values, optionally rectified and optionally
//! smoothed. After a moving average of `w` steps, a filter with a lag near `w` measures a low
//! frequency with as few taps as a high one takes.

use std::borrow::Cow;
use std::sync::OnceLock;

use ndarray::ArrayView2;
use rustc_hash::FxHashMap;
use tinyvec::ArrayVec;

use crate::data::scaling::Scaling;
use crate::error::{Result, require};
use crate::simd::vectorized;

/// The most filters that share each load of their taps.
pub(super) const MAX_BUNDLE_SIZE: usize = 4;

/// How a channel is standardized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standardization {
    /// By the filter bank's scaling, which is the same for all series.
    Pooled,
    /// By the series' mean and standard deviation, with gross outliers trimmed.
    Trimmed,
    /// By the series' mean and standard deviation, and then by the filter bank's second scaling.
    Classical,
}

/// The transform that a filter applies to each channel that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChannelTransform {
    /// The standardization, which comes first.
    pub standardization: Standardization,
    /// Whether absolute values are taken next.
    pub magnitudes: bool,
    /// The length of the moving average that comes last: a power of two.
    pub smoothing: usize,
}

/// One FIR filter.
#[derive(Clone, Debug)]
pub struct Filter {
    /// The channel, the delay and the coefficient of each tap.
    pub taps: Vec<(usize, usize, f32)>,
    /// The transform of those channels.
    pub transform: ChannelTransform,
    /// The number of steps that a window covers.
    pub span: usize,
}

/// One transform of one channel, which all filters that read it share.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub channel: usize,
    pub transform: ChannelTransform,
    /// The earlier source that it is derived from, unless it is read from the series.
    pub parent: Option<usize>,
    /// The longest span of a filter that reads it, or a source derived from it.
    pub span: usize,
}

/// Filters that read the same taps.
#[derive(Clone, Debug)]
pub(super) struct Bundle {
    /// Their indices in the filter bank.
    pub filters: ArrayVec<[usize; MAX_BUNDLE_SIZE]>,
    /// The source and the delay of each tap, and each filter's coefficient.
    pub taps: Vec<(usize, usize, [f32; MAX_BUNDLE_SIZE])>,
    pub span: usize,
}

/// A fixed set of filters, arranged for scoring. It may be empty.
#[derive(Clone, Debug)]
pub struct FilterBank {
    pub(super) scalings: Vec<[Scaling; 2]>,
    pub(super) sources: Vec<Source>,
    pub(super) bundles: Vec<Bundle>,
    spans: Vec<usize>,
}

impl FilterBank {
    /// `scalings` holds for each channel its pooled scaling, and that of its classical z-scores.
    pub fn new(scalings: Vec<[Scaling; 2]>, mut filters: Vec<Filter>) -> Result<Self> {
        let is_valid = |Filter { taps, transform, span }: &Filter| {
            let is_in_bounds = |&(channel, delay, _): &(usize, usize, f32)| {
                channel < scalings.len() && delay.saturating_add(transform.smoothing) <= *span
            };
            transform.smoothing.is_power_of_two() && *span > 0 && taps.iter().all(is_in_bounds)
        };
        require(filters.iter().all(is_valid), "a filter is malformed")?;
        let (mut sources, mut source_indices) = (Vec::new(), FxHashMap::default());
        for Filter { taps, transform, span } in &mut filters {
            for taps in taps.chunk_by_mut(|a, b| a.0 == b.0) {
                let source = register_source(
                    &mut sources,
                    &mut source_indices,
                    taps[0].0,
                    *transform,
                    *span,
                );
                taps.iter_mut().for_each(|tap| tap.0 = source);
            }
        }
        let spans = filters.iter().map(|filter| filter.span).collect();
        Ok(Self { scalings, sources, bundles: make_bundles(&filters), spans })
    }

    /// The number of filters.
    pub fn size(&self) -> usize {
        self.spans.len()
    }

    /// The number of steps that each filter's window covers.
    pub fn spans(&self) -> &[usize] {
        &self.spans
    }

    /// The approximate number of operations that scoring one step takes.
    pub fn work_per_step(&self) -> usize {
        let taps = self.bundles.iter().map(|bundle| bundle.taps.len() * bundle.filters.len());
        taps.sum::<usize>() + 8 * self.sources.len()
    }

    /// Prepares series, in which NaN is a gap, to be scored.
    pub fn prepare_series<'a>(
        &self,
        series: &[ArrayView2<'a, f64>],
    ) -> Result<Vec<PreparedSeries<'a>>> {
        let has_valid_shape = |values: &ArrayView2<f64>| {
            values.nrows() == self.scalings.len() && values.is_standard_layout()
        };
        require(
            series.iter().all(has_valid_shape),
            "a series and the filter bank differ in channels",
        )?;
        Ok(series
            .iter()
            .map(|&values| PreparedSeries { values, scalings: OnceLock::new() })
            .collect())
    }
}

/// Groups filters, whose taps index sources, into the fewest bundles.
fn make_bundles(filters: &[Filter]) -> Vec<Bundle> {
    let layout = |index: usize| filters[index].taps.iter().map(|tap| (tap.0, tap.1));
    let compare = |&a: &usize, &b: &usize| {
        layout(a).cmp(layout(b)).then(filters[a].span.cmp(&filters[b].span))
    };
    let mut order: Vec<usize> = (0..filters.len()).collect();
    order.sort_by(compare);
    let bundle = |members: &[usize]| {
        let coefficients = |tap: usize| {
            std::array::from_fn(|slot| members.get(slot).map_or(0.0, |&f| filters[f].taps[tap].2))
        };
        let taps = layout(members[0]).enumerate().map(|(tap, (s, d))| (s, d, coefficients(tap)));
        let span = filters[members[0]].span;
        Bundle { filters: members.iter().copied().collect(), taps: taps.collect(), span }
    };
    let same_layout = order.chunk_by(|a, b| compare(a, b).is_eq());
    same_layout.flat_map(|run| run.chunks(MAX_BUNDLE_SIZE)).map(bundle).collect()
}

/// The index of the source for a transform of a channel, which is added with its parents if it is new.
fn register_source(
    sources: &mut Vec<Source>,
    source_indices: &mut FxHashMap<(usize, ChannelTransform), usize>,
    channel: usize,
    transform: ChannelTransform,
    span: usize,
) -> usize {
    let parent = match transform {
        ChannelTransform { smoothing: 1, magnitudes: false, .. } => None,
        ChannelTransform { smoothing: 1, .. } => {
            Some(ChannelTransform { magnitudes: false, ..transform })
        }
        _ => Some(ChannelTransform { smoothing: transform.smoothing / 2, ..transform }),
    };
    let parent =
        parent.map(|transform| register_source(sources, source_indices, channel, transform, span));
    let index = *source_indices.entry((channel, transform)).or_insert_with(|| {
        sources.push(Source { channel, transform, parent, span });
        sources.len() - 1
    });
    sources[index].span = sources[index].span.max(span);
    index
}

/// A series, with its per-series scalings, which are computed on first use.
#[derive(Debug)]
pub struct PreparedSeries<'a> {
    values: ArrayView2<'a, f64>,
    /// By source.
    scalings: OnceLock<Vec<Option<Scaling>>>,
}

impl<'a> PreparedSeries<'a> {
    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.values.ncols()
    }

    pub(super) fn channel(&self, index: usize) -> &'a [f64] {
        let values = self.values.to_slice().expect("the layout was checked");
        &values[index * self.steps()..][..self.steps()]
    }

    pub(super) fn get_scalings(&self, sources: &[Source]) -> &[Option<Scaling>] {
        let estimate = |source: &Source| {
            let estimator = match source.transform.standardization {
                Standardization::Trimmed if source.parent.is_none() => Scaling::typical,
                Standardization::Classical if source.parent.is_none() => Scaling::classical,
                _ => return None,
            };
            estimate_scaling(self.channel(source.channel), estimator)
        };
        self.scalings.get_or_init(|| sources.iter().map(estimate).collect())
    }
}

/// The scaling that `estimator` gives for the values that are not gaps, if there are any.
pub fn estimate_scaling(values: &[f64], estimator: fn(&[f64]) -> Scaling) -> Option<Scaling> {
    let values = drop_gaps(values);
    (!values.is_empty()).then(|| estimator(&values))
}

#[inline(always)]
fn has_gaps(values: &[f64]) -> bool {
    let mut gaps = 0;
    for value in values {
        gaps += usize::from(value.is_nan());
    }
    gaps > 0
}

/// The values that are not gaps.
pub fn drop_gaps(values: &[f64]) -> Cow<'_, [f64]> {
    match vectorized!(_ => has_gaps(values)) {
        true => values.iter().copied().filter(|value| !value.is_nan()).collect(),
        false => values.into(),
    }
}
