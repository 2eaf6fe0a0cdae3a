//! The unit ball of a kernel's space, whose discrepancy is the maximum mean discrepancy.

use super::{Fit, Hypothesis, Pair, Term};
use crate::data::scaling::{LEAST_SPREAD, Scaling};
use crate::data::series::Series;
use crate::error::{Result, require};
use crate::geometry::sample::Frame;
use crate::kernel::embedding::{Embeddings, Steps};
use crate::kernel::rows::KernelKind;
use crate::runtime::cancel::Control;

/// The most steps, of both series together, that are compared exactly by default. Beyond them,
/// the quadratic time outgrows that of the random features.
const MOST_EXACT: usize = 40_000;
/// The longest series that may be compared exactly on request, as the time is quadratic.
const MAX_EXACT_STEPS: usize = 1_000_000;
/// A norm this small is the root of a rounding error, and has no direction.
const LEAST_NORM: f64 = 1e-4;

/// The root of the biased estimate of the squared MMD.
#[derive(Clone, Copy, Debug)]
pub struct Mmd {
    /// `exp(-|a - b|² / (2 bandwidth²))` or `exp(-|a - b|₁ / bandwidth)`.
    pub kind: KernelKind,
    /// In the data's units; by default [`Mmd::bandwidth_for`] the pair.
    pub bandwidth: Option<f64>,
    /// Whether to use random features; by default, for long series.
    pub approximate: Option<bool>,
}

/// The length of the difference of the two embeddings, whose direction is the fitted function.
#[derive(Clone, Copy, Debug)]
pub struct Norm(f64);

impl Fit for Norm {}

impl Mmd {
    /// The typical distance between two steps, from each series' robust scalings.
    pub fn bandwidth_for(kind: KernelKind, series: &[&Vec<Scaling>]) -> f64 {
        let of_channel = |channel: usize| {
            Scaling::mixture(&series.iter().map(|scalings| scalings[channel]).collect::<Vec<_>>())
        };
        let spreads: Vec<Scaling> = (0..series[0].len())
            .map(|channel| Scaling { centre: 0.0, ..of_channel(channel) })
            .collect();
        let channels = spreads.len() as f64;
        let growth = if kind == KernelKind::Laplacian { channels } else { channels.sqrt() };
        (Scaling::mixture(&spreads).spread * growth * std::f64::consts::SQRT_2)
            .clamp(LEAST_SPREAD, f64::MAX)
    }

    fn frame(&self, pair: &Pair<Vec<Scaling>>, series: [Series; 2]) -> Frame {
        let spread = self
            .bandwidth
            .unwrap_or_else(|| Self::bandwidth_for(self.kind, &pair.prepared))
            .max(LEAST_SPREAD);
        let centres = std::iter::zip(pair.prepared[0], pair.prepared[1])
            .map(|(x, y)| x.centre.midpoint(y.centre));
        Frame::new(series, centres.map(|centre| Scaling { centre, spread }).collect(), pair.control)
    }

    fn is_approximate(&self, pair: &Pair<Vec<Scaling>>) -> bool {
        self.approximate.unwrap_or(pair.series[0].steps() + pair.series[1].steps() > MOST_EXACT)
    }

    /// By window length, the inner product of the pair's difference of embeddings with that of
    /// `other`, or with itself.
    fn product(&self, pair: &Pair<Vec<Scaling>>, other: Option<[Series; 2]>) -> Vec<f64> {
        let space = Embeddings {
            kind: self.kind,
            longest: pair.shape(pair.depth),
            parallel: pair.parallel,
            control: pair.control,
        };
        let frames: Vec<Frame> = [Some(pair.series), other]
            .into_iter()
            .flatten()
            .map(|series| self.frame(pair, series))
            .collect();
        let samples: Vec<_> = frames
            .iter()
            .map(|frame| frame.sample(&pair.all_channels(), pair.shape(1), pair.control))
            .collect();
        let steps: Vec<[Steps; 2]> = std::iter::zip(&samples, &frames)
            .map(|(sample, frame)| {
                [0, 1].map(|side| space.steps(sample.passes()[side].windows, frame.runs(side)))
            })
            .collect();
        let ([x, y], [u, v]) = (&steps[0], &steps[steps.len() - 1]);
        if self.is_approximate(pair) {
            let features: Vec<_> = steps
                .iter()
                .map(|sides| sides.each_ref().map(|side| space.features(side)))
                .collect();
            let gap = |index: usize, k: usize| {
                std::iter::zip(&features[index][0][k], &features[index][1][k]).map(|(a, b)| a - b)
            };
            return (0..pair.depth)
                .map(|k| gap(0, k).zip(gap(steps.len() - 1, k)).map(|(a, b)| a * b).sum())
                .collect();
        }
        let [xu, yv, xv] = [(x, u), (y, v), (x, v)].map(|(a, b)| space.exact_product(a, b));
        let yu = if other.is_some() { space.exact_product(y, u) } else { xv.clone() };
        (0..pair.depth).map(|k| (xu[k] - xv[k]) + (yv[k] - yu[k])).collect()
    }
}

impl Hypothesis for Mmd {
    type Prepared = Vec<Scaling>;
    type Fit = Norm;

    fn check(&self, _channels: usize, steps: usize, _depth: usize) -> Result<()> {
        require(
            matches!(self.kind, KernelKind::Rbf | KernelKind::Laplacian),
            "kernel must be 'rbf' or 'laplacian'",
        )?;
        require(
            self.approximate != Some(false) || steps <= MAX_EXACT_STEPS,
            "approximate=False takes series of at most 1,000,000 steps, as its time is quadratic",
        )
    }

    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64 {
        steps as f64 * (steps + 2000) as f64 * (channels + depth + 4) as f64
    }

    fn prepare(
        &self,
        series: Series,
        _depth: usize,
        _lags: &[usize],
        _control: &Control,
    ) -> Vec<Scaling> {
        series.each_channel().map(Scaling::robust).collect()
    }

    fn terms(&self, pair: &Pair<Vec<Scaling>>) -> Vec<(Term, Norm)> {
        // The root would turn the rounding error of a difference of equal sums into a distance.
        let constant =
            |channels: &Vec<Scaling>| channels.iter().all(|scaling| scaling.spread == 0.0);
        let equal = pair.series[0].canonical_order(pair.series[1]).is_eq()
            || (pair.prepared[0] == pair.prepared[1] && constant(pair.prepared[0]));
        let squares = if equal { vec![0.0; pair.depth] } else { self.product(pair, None) };
        let approximate = self.is_approximate(pair);
        let term = |square: f64| {
            let value = square.max(0.0).sqrt();
            (Term { value, exact: !approximate, approximate, ..Term::default() }, Norm(value))
        };
        squares.into_iter().map(term).collect()
    }

    fn rescore(&self, pair: &Pair<Vec<Scaling>>, fits: &[Norm], test: [Series; 2]) -> Vec<f64> {
        let products = self.product(pair, Some(test)).into_iter().zip(fits);
        products
            .map(|(product, &Norm(norm))| if norm > LEAST_NORM { product / norm } else { 0.0 })
            .collect()
    }
}
