//! The sets that a kernel SVM cuts out.

use super::{Fit, Hypothesis, Pair, Term};
use crate::data::scaling::{Scaling, without_gross_outliers};
use crate::data::series::Series;
use crate::error::{Result, require};
use crate::geometry::sample::{Cut, Frame, Sample};
use crate::geometry::threshold::best_cut;
use crate::geometry::witness::share;
use crate::kernel::rows::{Expansion, Kernel, KernelKind};
use crate::runtime::cancel::Control;
use crate::solver::{low_rank, smo};

/// The most windows, of both series together, that are solved exactly by default, as the time
/// is quadratic.
const MOST_EXACT: usize = 16_000;
/// The longest series that may be solved exactly on request, as the time is quadratic.
const MAX_EXACT_STEPS: usize = 200_000;
/// A little over half the scores' range, so that the extreme ones fall inside the bins.
const HALF_RANGE: f32 = 0.51;
/// Stands in for the range of scores that are all equal.
const LEAST_RANGE: f32 = 1e-20;

/// The best cut of a class-balanced kernel SVM's decision function.
#[derive(Clone, Copy, Debug)]
pub struct KernelSvm {
    /// The family of kernels. A polynomial one sees each channel less its pooled mean.
    pub kind: KernelKind,
    /// The weight of the loss against the penalty.
    pub c: f64,
    /// In the data's units; by default one over the dimension, in units of the values' spread.
    pub gamma: Option<f64>,
    /// Whether to use the low-rank solver; by default, for long series.
    pub approximate: Option<bool>,
}

/// A decision function and its cut.
#[derive(Debug)]
pub struct Machine {
    kernel: Kernel,
    expansion: Expansion,
    threshold: f32,
    sign: f64,
}

impl Fit for Machine {}

/// Where one channel's values lie.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    typical: Scaling,
    median: f64,
    /// The least and the greatest value that is no gross outlier.
    range: [f64; 2],
    has_outliers: bool,
}

impl Extent {
    fn new(channel: &[f64]) -> Self {
        let kept = without_gross_outliers(channel);
        let widen = |[low, high]: [f64; 2], &value: &f64| [low.min(value), high.max(value)];
        Self {
            typical: Scaling::typical(channel),
            median: Scaling::robust(channel).centre,
            range: kept.iter().fold([f64::MAX, f64::MIN], widen),
            has_outliers: kept.len() < channel.len(),
        }
    }
}

impl KernelSvm {
    /// Centres each channel, and scales all alike by the deviation of all values together.
    fn scalings(&self, pair: &Pair<Vec<Extent>>) -> Vec<Scaling> {
        let channels = std::iter::zip(pair.prepared[0], pair.prepared[1]);
        let pooled: Vec<Scaling> =
            channels.clone().map(|(x, y)| Scaling::mixture(&[x.typical, y.typical])).collect();
        let spread = Scaling::mixture(&pooled).spread;
        let polynomial = matches!(self.kind, KernelKind::Polynomial { .. });
        // Where the origin is free, a median keeps the precision that outliers would take.
        let centre = |((x, y), pooled): ((&Extent, &Extent), &Scaling)| {
            if polynomial { pooled.centre } else { x.median.midpoint(y.median) }
        };
        channels.zip(&pooled).map(|channel| Scaling { centre: centre(channel), spread }).collect()
    }

    /// Two series in the pair's units. A polynomial kernel is unbounded, so that a gross outlier's
    /// row would swamp all others: it sees them clipped to the range of the pair's other values.
    fn frame(&self, pair: &Pair<Vec<Extent>>, series: [Series; 2]) -> Frame {
        let mut frame = Frame::new(series, self.scalings(pair), pair.control);
        let polynomial = matches!(self.kind, KernelKind::Polynomial { .. });
        for (channel, (x, y)) in std::iter::zip(pair.prepared[0], pair.prepared[1]).enumerate() {
            if polynomial && (x.has_outliers || y.has_outliers) {
                frame.clip(channel, [x.range[0].min(y.range[0]), x.range[1].max(y.range[1])]);
            }
        }
        frame
    }

    fn kernel(&self, unit: f64, dimension: usize) -> Kernel {
        let in_units =
            |gamma: f64| gamma * unit * if self.kind == KernelKind::Laplacian { 1.0 } else { unit };
        Kernel::new(self.kind, self.gamma.map_or(1.0 / dimension as f64, in_units))
    }
}

impl Hypothesis for KernelSvm {
    type Prepared = Vec<Extent>;
    type Fit = Machine;

    fn check(&self, _channels: usize, steps: usize, _depth: usize) -> Result<()> {
        require(
            self.c > 0.0 && self.gamma.is_none_or(|gamma| gamma > 0.0),
            "C and gamma must be positive",
        )?;
        require(
            self.approximate != Some(false) || steps <= MAX_EXACT_STEPS,
            "approximate=False takes series of at most 200,000 steps, as its time is quadratic",
        )
    }

    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64 {
        (steps as f64 + 100.0).powi(2) * depth as f64 * (100 + 4 * channels * depth) as f64
    }

    fn prepare(
        &self,
        series: Series,
        _depth: usize,
        _lags: &[usize],
        control: &Control,
    ) -> Vec<Extent> {
        series
            .each_channel()
            .map(|channel| Extent::new(if control.running() { channel } else { &channel[..1] }))
            .collect()
    }

    fn terms(&self, pair: &Pair<Vec<Extent>>) -> Vec<(Term, Machine)> {
        let frame = self.frame(pair, pair.series);
        let fit = |sample: &Sample| {
            let kernel = self.kernel(frame.scalings[0].spread, sample.dimension());
            let approximate = self.approximate.unwrap_or(sample.count() > MOST_EXACT);
            let (expansion, scores, objective, converged) = if approximate {
                let (expansion, converged) = low_rank::fit(sample, &kernel, self.c);
                let scores = sample.passes().map(|pass| expansion.scores(&kernel, pass));
                (expansion, scores, None, converged)
            } else {
                let solution = smo::fit(sample, &kernel, self.c);
                (solution.expansion, solution.scores, Some(solution.objective), solution.converged)
            };
            let threshold = best_threshold(&scores, sample);
            let gap = gap_above(&scores, sample.totals, threshold);
            let term = Term {
                value: gap.abs(),
                objective,
                approximate,
                unfinished: !converged,
                ..Term::default()
            };
            (term, Machine { kernel, expansion, threshold, sign: super::sign(gap) })
        };
        pair.map_terms(|shape| {
            frame.sample(&pair.all_channels(), shape, pair.control).unbroken(fit)
        })
    }

    fn rescore(&self, pair: &Pair<Vec<Extent>>, fits: &[Machine], test: [Series; 2]) -> Vec<f64> {
        let frame = self.frame(pair, test);
        pair.map_shapes(|shape| {
            let Machine { kernel, expansion, threshold, sign } = &fits[shape.length - 1];
            let sample = frame.sample(&pair.all_channels(), shape, pair.control);
            let scores = sample
                .unbroken(|sample| sample.passes().map(|pass| expansion.scores(kernel, pass)));
            sign * gap_above(&scores, sample.totals, *threshold)
        })
    }
}

fn best_threshold(scores: &[Vec<f32>; 2], windows: &Sample) -> f32 {
    let all = scores.iter().zip(windows.totals).flat_map(|(scores, count)| &scores[..count]);
    let (low, high) =
        all.fold((f32::MAX, f32::MIN), |(low, high), &score| (low.min(score), high.max(score)));
    let cut = Cut { filter: [1.0][..].into(), offset: low.midpoint(high) };
    best_cut(
        &windows.with_scores(scores),
        cut.projection((high - low).max(LEAST_RANGE) * HALF_RANGE),
    )
    .unwrap_or(cut.offset)
}

fn gap_above(scores: &[Vec<f32>; 2], counts: [usize; 2], threshold: f32) -> f64 {
    let [x, y] = [0, 1].map(|side| {
        scores[side][..counts[side]].iter().filter(|&&score| score > threshold).count() as i64
    });
    share(x * counts[1] as i64 - y * counts[0] as i64, counts)
}
