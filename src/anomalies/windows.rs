//! The scan statistics, and the features of their windows.

use std::ops::Range;
use std::sync::LazyLock;

use ndarray::ArrayView2;

use super::signal::{AR_ORDER, Signal};
use crate::data::scaling::Scaling;
use crate::data::series::scattered;
use crate::features::filter::{ChannelTransform, Filter, FilterBank, Standardization};
use crate::features::table::Table;
use crate::runtime::cancel::Control;

/// The steps of the shortest block of the feature table.
const BLOCK_LENGTH: usize = 4;
/// The number of dilations of the filters, which are 1, 2, 4 and so on.
const DILATION_COUNT: usize = 7;
/// The level, and a first and a second difference at each dilation.
const FILTER_COUNT: usize = 1 + 2 * DILATION_COUNT;
/// The most parts of a window that its shape has.
const SHAPE_LENGTH: usize = 16;
/// The smallest standard deviation that a shape is divided by, in standard units.
const MIN_SCALE: f32 = 0.01;

/// What a scan statistic reads from a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One value, less its seasons.
    Value,
    /// The mean of those values, clipped.
    Mean,
    /// Their root mean square.
    Spread,
    /// The length of a run of one value. It has no windows.
    Run,
    /// The residual of one step from its neighbours on both sides.
    Residual,
    /// The means of equal parts of the window, less their mean.
    Shape,
    /// The shape over its standard deviation.
    NormalizedShape,
    /// The roots of the mean positive and negative parts of each filter's output.
    HingeSums,
    /// The signed roots of the minimum and the maximum of each filter's output.
    Extremes,
}

/// A kind of feature, at one window length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statistic {
    /// What it reads.
    pub kind: Kind,
    /// The steps of a window.
    pub width: usize,
}

impl Statistic {
    /// The statistics with windows of `width` steps.
    pub fn list(width: usize) -> impl Iterator<Item = Self> {
        let widths = [
            (Kind::Value, 1..=1),
            (Kind::Residual, 1..=1),
            (Kind::Mean, 2..=usize::MAX),
            (Kind::Spread, 2..=usize::MAX),
            (Kind::Shape, 3..=usize::MAX),
            (Kind::NormalizedShape, 8..=usize::MAX),
            (Kind::HingeSums, 8..=usize::MAX),
            (Kind::Extremes, 8..=usize::MAX),
        ];
        widths
            .into_iter()
            .filter(move |x| x.1.contains(&width))
            .map(move |(kind, _)| Self { kind, width })
    }

    fn reads_table(self) -> bool {
        matches!(self.kind, Kind::HingeSums | Kind::Extremes)
    }

    /// The number of features of a window.
    pub fn count_features(self) -> usize {
        match self.kind {
            Kind::Value | Kind::Residual | Kind::Mean | Kind::Spread | Kind::Run => 1,
            Kind::Shape | Kind::NormalizedShape => self.width.min(SHAPE_LENGTH),
            Kind::HingeSums | Kind::Extremes => 2 + 4 * self.count_dilations(),
        }
    }

    /// Dilations go up to half a window.
    fn count_dilations(self) -> usize {
        (self.width.ilog2() as usize).min(DILATION_COUNT)
    }

    /// The steps that it reads on each side of a window.
    pub fn get_margin(self) -> usize {
        match self.kind {
            Kind::Residual => AR_ORDER,
            Kind::HingeSums | Kind::Extremes => (3 << self.count_dilations()) / 4,
            _ => 0,
        }
    }

    /// Windows start at multiples of this.
    pub fn get_alignment(self) -> usize {
        let alignment = 1 << (self.width / 16).max(1).ilog2();
        if self.reads_table() { alignment.max(BLOCK_LENGTH) } else { alignment.div_ceil(2) }
    }

    /// The steps from one scored window to the next.
    pub fn get_stride(self) -> usize {
        (1 << (self.width / 4).max(1).ilog2()).max(self.get_alignment())
    }

    /// The steps that the window at `start` reads, if `signal` has them all.
    pub fn get_support(self, signal: &Signal, start: usize) -> Option<Range<usize>> {
        let end = start + self.width + self.get_margin();
        (end <= signal.values.len()).then_some(start.checked_sub(self.get_margin())?..end)
    }

    /// The most gaps in a scored window: twice those of the median window. Interpolation then
    /// distorts no window much more than it does the typical one.
    pub fn get_gap_limit(self, signal: &Signal) -> usize {
        let supports =
            scattered(signal.values.len(), 255).filter_map(|x| self.get_support(signal, x));
        let mut counts: Vec<_> = supports.map(|steps| signal.count_gaps(steps)).collect();
        counts.retain(|&count| count < self.width + 2 * self.get_margin());
        counts.sort_unstable();
        counts.get(counts.len() / 2).map_or(0, |median| 2 * median)
    }
}

/// The hinge sums and the extremes of each filter in each block.
#[derive(Debug)]
struct Blocks {
    hinge_sums: Vec<[f32; 2]>,
    extremes: Vec<[f32; 2]>,
}

/// What the features of the windows within some steps of a signal are computed from.
#[derive(Debug)]
pub struct Part<'a> {
    signal: &'a Signal,
    start: usize,
    /// The prefix sums of the values, of the clipped residuals and of their squares.
    sums: [Vec<f64>; 3],
    /// The feature table, for blocks of [`BLOCK_LENGTH`], of twice that, and so on.
    tables: Vec<Blocks>,
}

impl<'a> Part<'a> {
    /// `steps` starts at a multiple of the alignment of all `statistics`.
    pub fn new(
        signal: &'a Signal,
        steps: Range<usize>,
        statistics: &[Statistic],
        control: &Control,
    ) -> Self {
        let (values, residuals) = (&signal.values, signal.get_residuals());
        let clip = |&value: &f64| signal.model.clip_residual(value);
        let sums = [
            accumulate(values[steps.clone()].iter().copied()),
            accumulate(residuals[steps.clone()].iter().map(clip)),
            accumulate(residuals[steps.clone()].iter().map(|x| clip(x).powi(2))),
        ];
        let alignments = statistics.iter().filter(|x| x.reads_table()).map(|x| x.get_alignment());
        let table_count = alignments.max().map_or(0, |x| (x / BLOCK_LENGTH).ilog2() as usize + 1);
        let mut tables: Vec<Blocks> = Vec::new();
        for _ in 0..table_count {
            tables.push(tables.last().map_or_else(
                || Blocks::count(values, steps.clone(), control),
                Blocks::merge_pairs,
            ));
        }
        Self { signal, start: steps.start, sums, tables }
    }

    /// Writes the features of the window that starts at the step `start` of the signal.
    pub fn fill_features(&self, statistic: Statistic, start: usize, features: &mut [f32]) {
        let (width, first) = (statistic.width, start - self.start);
        let get_mean = |index: usize| {
            (self.sums[index][first + width] - self.sums[index][first]) as f32 / width as f32
        };
        match statistic.kind {
            Kind::Value | Kind::Run => features[0] = self.signal.get_residuals()[start] as f32,
            Kind::Mean => features[0] = get_mean(1),
            Kind::Spread => features[0] = get_mean(2).sqrt(),
            Kind::Residual => {
                let terms = self.signal.get_residuals()[start - AR_ORDER..]
                    .iter()
                    .zip(&self.signal.model.interpolator);
                features[0] = terms.map(|(value, tap)| value * tap).sum::<f64>() as f32;
            }
            Kind::Shape | Kind::NormalizedShape => {
                let (count, mean) = (features.len(), get_mean(0));
                let (length, factor) = (width / count, ((width / count) as f32).recip());
                let edges = &self.sums[0][first + width % count / 2..];
                for (index, feature) in features.iter_mut().enumerate() {
                    let sum = edges[(index + 1) * length] - edges[index * length];
                    *feature = sum as f32 * factor - mean;
                }
                if statistic.kind == Kind::NormalizedShape {
                    let variance = crate::simd::dot(features, features) / count as f32;
                    crate::simd::scale(features, (variance + MIN_SCALE * MIN_SCALE).sqrt().recip());
                }
            }
            Kind::HingeSums | Kind::Extremes => {
                let length = statistic.get_alignment();
                let table = &self.tables[(length / BLOCK_LENGTH).ilog2() as usize];
                let is_sum = statistic.kind == Kind::HingeSums;
                let cells = if is_sum { &table.hinge_sums } else { &table.extremes };
                let rows =
                    cells[first / length * FILTER_COUNT..].as_flattened().chunks(2 * FILTER_COUNT);
                features.fill(if is_sum { 0.0 } else { f32::NEG_INFINITY });
                for row in rows.take(width / length) {
                    let pairs = features.iter_mut().zip(row);
                    match is_sum {
                        true => pairs.for_each(|(sum, cell)| *sum += cell),
                        false => pairs
                            .for_each(|(max, &cell)| *max = if cell > *max { cell } else { *max }),
                    }
                }
                features.iter_mut().for_each(|x| *x = x.abs().sqrt().copysign(*x));
            }
        }
    }
}

/// The prefix sums of `values`, from 0.
fn accumulate(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sum = 0.0;
    let add = |value| {
        sum += value;
        sum
    };
    [0.0].into_iter().chain(values).map(add).collect()
}

impl Blocks {
    fn count(values: &[f64], steps: Range<usize>, control: &Control) -> Self {
        static FILTERS: LazyLock<FilterBank> = LazyLock::new(make_filter_bank);
        let block_count = steps.len() / BLOCK_LENGTH;
        let cell_count = block_count * FILTER_COUNT;
        let (mut totals, mut sums) = (vec![0; cell_count], vec![[0.0; 2]; cell_count]);
        let mut extremes = vec![[f32::INFINITY, f32::NEG_INFINITY]; cell_count];
        let view = ArrayView2::from_shape((1, values.len()), values).expect("one row");
        let series = FILTERS.prepare_series(&[view]).expect("one channel");
        let mut table = Table {
            totals: &mut totals,
            counts: &mut [],
            hinge_sums: &mut sums,
            extremes: &mut extremes,
        };
        let steps = steps.start..steps.start + block_count * BLOCK_LENGTH;
        if block_count > 0 {
            FILTERS.count_blocks(&series[0], steps, BLOCK_LENGTH, &mut table, control);
        }
        // With the minimum negated, both extremes merge by the maximum.
        extremes.iter_mut().for_each(|cell| cell[0] = -cell[0]);
        Self { hinge_sums: sums.iter().map(|cell| cell.map(|x| x as f32)).collect(), extremes }
    }

    fn merge_pairs(&self) -> Self {
        let merge = |cells: &[[f32; 2]], merge: fn(f32, f32) -> f32| {
            let mut merged = Vec::with_capacity(cells.len() / 2);
            for pair in cells.as_chunks::<{ 2 * FILTER_COUNT }>().0 {
                let cells = pair.iter().zip(&pair[FILTER_COUNT..]);
                merged.extend(cells.map(|(a, b)| [merge(a[0], b[0]), merge(a[1], b[1])]));
            }
            merged
        };
        Self {
            hinge_sums: merge(&self.hinge_sums, |a, b| a + b),
            extremes: merge(&self.extremes, f32::max),
        }
    }
}

/// The level, and the first and second differences of moving averages, by increasing dilation.
fn make_filter_bank() -> FilterBank {
    let make_filter = |smoothing: usize, coefficients: &[f32]| Filter {
        taps: coefficients.iter().enumerate().map(|(i, &x)| (0, i * smoothing, x)).collect(),
        transform: ChannelTransform {
            standardization: Standardization::Pooled,
            magnitudes: false,
            smoothing,
        },
        span: smoothing * coefficients.len(),
    };
    let mut filters = vec![make_filter(1, &[1.0])];
    for dilation in (0..DILATION_COUNT).map(|x| 1 << x) {
        filters.extend([
            make_filter(dilation, &[1.0, -1.0]),
            make_filter(dilation, &[-1.0, 2.0, -1.0]),
        ]);
    }
    FilterBank::new(vec![[Scaling { centre: 0.0, spread: 1.0 }; 2]], filters)
        .expect("the filters are valid")
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;
    use crate::anomalies::signal::Channel;

    fn compute_mean(values: &[f64]) -> f64 {
        values.iter().sum::<f64>() / values.len() as f64
    }

    /// The output of each filter at `step`, the middle of its span.
    fn apply_filters(values: &[f64], step: usize, dilation_count: usize) -> Vec<f64> {
        let mut outputs = vec![values[step]];
        for dilation in (0..dilation_count).map(|x| 1 << x) {
            for taps in [&[1.0, -1.0][..], &[-1.0, 2.0, -1.0]] {
                let blocks = values[step - (dilation * taps.len() - 1) / 2..].chunks(dilation);
                outputs.push(blocks.zip(taps).map(|(block, tap)| tap * compute_mean(block)).sum());
            }
        }
        outputs
    }

    fn compute_features(signal: &Signal, statistic: Statistic, start: usize) -> Vec<f64> {
        let (width, count) = (statistic.width, statistic.count_features());
        let window = &signal.values[start..start + width];
        let clipped = signal.get_residuals()[start..start + width]
            .iter()
            .map(|&x| signal.model.clip_residual(x));
        match statistic.kind {
            Kind::Mean => vec![clipped.sum::<f64>() / width as f64],
            Kind::Spread => vec![(clipped.map(|x| x * x).sum::<f64>() / width as f64).sqrt()],
            Kind::Shape | Kind::NormalizedShape => {
                let blocks = window[width % count / 2..].chunks(width / count).take(count);
                let shape: Vec<_> =
                    blocks.map(|x| compute_mean(x) - compute_mean(window)).collect();
                let variance = shape.iter().map(|x| x * x).sum::<f64>() / count as f64;
                let scale =
                    if statistic.kind == Kind::Shape { 1.0 } else { (variance + 1e-4).sqrt() };
                shape.iter().map(|x| x / scale).collect()
            }
            _ => {
                let steps = start..start + width - width % statistic.get_alignment();
                let outputs: Vec<_> = steps
                    .map(|x| apply_filters(&signal.values, x, statistic.count_dilations()))
                    .collect();
                let compute = |index: usize| {
                    let is_sum = statistic.kind == Kind::HingeSums;
                    let sign = if index.is_multiple_of(2) == is_sum { 1.0 } else { -1.0 };
                    let signed = outputs.iter().map(|row| sign * row[index / 2]);
                    let cell: f64 = if is_sum {
                        signed.map(|x| x.max(0.0)).sum()
                    } else {
                        signed.fold(f64::MIN, f64::max)
                    };
                    cell.abs().sqrt().copysign(cell)
                };
                (0..count).map(compute).collect()
            }
        }
    }

    #[test]
    fn features_match_their_definitions() {
        let (mut rng, control) = (Xoshiro256PlusPlus::seed_from_u64(0), Control::default());
        let values: Vec<f64> = (0..2000).map(|_| rng.random::<f64>().ln()).collect();
        let (signal, _) = Signal::prepare(
            Channel { values: &values, times: None },
            None,
            Some(&[24.0]),
            &control,
        )
        .unwrap();
        let statistics: Vec<_> =
            [3, 8, 16, 50, 256].into_iter().flat_map(Statistic::list).collect();
        let part = Part::new(&signal, 512..2000, &statistics, &control);
        for &statistic in &statistics {
            let start = 512 + rng.random_range(0..20) * statistic.get_alignment();
            let mut actual = vec![0.0; statistic.count_features()];
            part.fill_features(statistic, start, &mut actual);
            for (a, b) in actual.into_iter().zip(compute_features(&signal, statistic, start)) {
                assert!((f64::from(a) - b).abs() < 2e-3, "{statistic:?}: {a} is not {b}");
            }
        }
    }
}
