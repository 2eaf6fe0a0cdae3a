//! A pair of series in the form that the solvers read: `f32`, in shared standard units.

use std::ops::RangeInclusive;

use crate::data::aligned::Aligned;
use crate::data::runs::Runs;
use crate::data::scaling::Scaling;
use crate::data::series::{Series, scattered};
use crate::data::windows::{Gathered, Shape, Windows};
use crate::geometry::witness::Witness;
use crate::runtime::cancel::Control;
use crate::simd::{BLOCK, Coordinates, Gradient, Loss, Pass, Projection, vectorized};

/// The halfspace `filter · window > offset`, in a [`Frame`]'s units.
#[derive(Clone, Debug)]
pub struct Cut {
    /// One coefficient per coordinate.
    pub filter: Coordinates,
    /// The threshold.
    pub offset: f32,
}

impl Cut {
    /// Scores that are 0 on the cut and 1 at `width` above it.
    pub fn projection(&self, width: f32) -> Projection<'_> {
        Projection { filter: &self.filter, offset: self.offset, gain: width.recip() }
    }
}

/// Two series, centred and scaled alike, so that equal windows get equal scores.
#[derive(Debug)]
pub struct Frame {
    /// The map from each channel's own units.
    pub scalings: Vec<Scaling>,
    steps: [usize; 2],
    breaks: [Vec<usize>; 2],
    values: [Aligned<f32>; 2],
    /// No value is larger in size.
    largest: f32,
}

impl Frame {
    /// Narrows both series, after centring them in `f64`.
    pub fn new(pair: [Series; 2], scalings: Vec<Scaling>, control: &Control) -> Self {
        Self::of_channels(pair, scalings, |_| true, control)
    }

    /// Narrows only the `wanted` channels, and leaves the others 0.
    pub fn of_channels(
        pair: [Series; 2],
        scalings: Vec<Scaling>,
        wanted: impl Fn(usize) -> bool,
        control: &Control,
    ) -> Self {
        let mut largest = 0.0f32;
        let values = pair.map(|series| {
            let size = series.channels() * stride(series.steps()) + BLOCK;
            let mut values = Aligned::zeros(size);
            let places = values.chunks_exact_mut(stride(series.steps()));
            let channels = series.each_channel().zip(&scalings).zip(places).enumerate();
            for (_, ((channel, scaling), place)) in
                channels.filter(|(index, _)| wanted(*index)).take_while(|_| control.running())
            {
                largest = largest.max(vectorized!(_ => narrow(channel, *scaling, place)));
            }
            values
        });
        let breaks = pair.map(|series| series.runs().breaks().collect());
        Self { scalings, steps: pair.map(|series| series.steps()), breaks, values, largest }
    }

    /// The unbroken runs of one series.
    pub fn runs(&self, side: usize) -> Runs<'_> {
        Runs::new(self.steps[side], &self.breaks[side])
    }

    /// Clips one channel of both series to a range in the data's units.
    pub fn clip(&mut self, channel: usize, range: [f64; 2]) {
        let [low, high] = range.map(self.scalings[channel].standardizer()).map(|end| end as f32);
        for (values, steps) in self.values.iter_mut().zip(self.steps) {
            values[channel * stride(steps)..][..steps]
                .iter_mut()
                .for_each(|v| *v = v.clamp(low, high));
        }
    }

    /// One channel of one series.
    pub fn channel(&self, side: usize, channel: usize) -> &[f32] {
        &self.values[side][channel * stride(self.steps[side])..][..self.steps[side]]
    }

    /// A cut of windows over the given channels, as a halfspace in the data's own units.
    pub fn witness(&self, cut: &Cut, channels: &[usize]) -> Witness {
        let steps = cut.filter.len() / channels.len();
        let mut normal = vec![0.0; steps * self.scalings.len()];
        let unit = cut.filter.iter().fold(f32::MIN_POSITIVE, |most, c| most.max(c.abs()));
        let mut offset = f64::from(cut.offset) / f64::from(unit);
        for (index, &coefficient) in cut.filter.iter().enumerate() {
            let (step, channel) = (index / channels.len(), channels[index % channels.len()]);
            let scaling = self.scalings[channel];
            let coefficient = f64::from(coefficient) / f64::from(unit) * scaling.inverse();
            normal[step * self.scalings.len() + channel] = coefficient;
            offset += coefficient * scaling.centre;
        }
        Witness { normal, offset }
    }

    /// A score under `cut` that is at least this far from 0 has the sign of the exact one under its
    /// [`witness`](Self::witness). `None` for values so extreme that rounding is not all.
    pub fn doubt(&self, cut: &Cut, channels: &[usize]) -> Option<f32> {
        const ORDINARY: RangeInclusive<f64> = 1e-100..=1e100;
        const UNCLIPPED: f32 = 1e11;
        let mut farthest = 0.0f64;
        for scaling in channels.iter().map(|&channel| self.scalings[channel]) {
            (scaling.spread == 0.0 || ORDINARY.contains(&scaling.spread)).then_some(())?;
            farthest = farthest.max(scaling.centre.abs() * scaling.inverse());
        }
        // The scores round in `f32` what lies within `largest`, and the witness in `f64` the centres.
        let coefficients: f64 = cut.filter.iter().map(|c| f64::from(c.abs())).sum();
        let size = coefficients * f64::from(self.largest.max(1.0)) + f64::from(cut.offset.abs());
        let rounding = size * f64::from(f32::EPSILON) + coefficients * farthest * f64::EPSILON;
        let doubt = ((cut.filter.len() + 4) as f64 * rounding) as f32;
        (self.largest < UNCLIPPED && (1e-20..1e20).contains(&doubt)).then_some(doubt)
    }

    /// The windows of both series, over the given channels.
    pub fn sample<'a>(
        &'a self,
        channels: &[usize],
        shape: Shape,
        control: &'a Control,
    ) -> Sample<'a> {
        let sides = [0, 1].map(|side| {
            let (values, steps) = (&self.values[side], self.steps[side]);
            Windows::new(
                channels.iter().map(|c| &values[c * stride(steps)..]),
                self.runs(side),
                shape,
            )
        });
        Sample { totals: sides.each_ref().map(Windows::complete), sides, lost: 0.0, control }
    }
}

/// The room of each channel of a [`Frame`].
fn stride(steps: usize) -> usize {
    steps.next_multiple_of(Aligned::<f32>::PER_LINE)
}

/// Returns the largest size of the results.
#[inline(always)]
fn narrow(channel: &[f64], scaling: Scaling, narrowed: &mut [f32]) -> f32 {
    let (standardize, mut largest) = (scaling.standardizer(), 0);
    for (narrowed, &value) in narrowed.iter_mut().zip(channel) {
        *narrowed = standardize(value) as f32;
        // Sizes order as their bits do, and integers let the compiler use vectors.
        largest = largest.max(narrowed.abs().to_bits());
    }
    f32::from_bits(largest)
}

/// Labelled windows: side 0 belongs above a cut and side 1 below it.
#[derive(Debug)]
pub struct Sample<'a> {
    /// The windows of each series, or those of a [`Band`].
    sides: [Windows<'a, f32>; 2],
    /// How many complete windows each whole series has. Each weighs one over this.
    pub totals: [usize; 2],
    /// The weight of the windows that it lacks and that lie on the wrong side of any cut in reach.
    pub lost: f32,
    /// The stop flag.
    pub control: &'a Control,
}

impl Sample<'_> {
    /// About the gap that any one cut shows by chance, if the windows are independent.
    pub fn chance(&self) -> f32 {
        self.totals.iter().map(|&total| 1.0 / total as f32).sum::<f32>().sqrt()
    }

    /// The number of coordinates of a window.
    pub fn dimension(&self) -> usize {
        self.sides[0].dimension()
    }

    /// The number of complete windows present.
    pub fn count(&self) -> usize {
        self.sides[0].complete() + self.sides[1].complete()
    }

    /// The windows of each side.
    pub fn passes(&self) -> [Pass<'_>; 2] {
        self.sides.each_ref().map(|windows| Pass { windows, control: self.control })
    }

    /// Calls `job` with just the complete windows, for solvers that cannot skip any. Beside their
    /// work, the copy costs little.
    pub fn unbroken<T>(&self, job: impl FnOnce(&Sample) -> T) -> T {
        let copies = self.sides.each_ref().map(|side| Gathered::complete(side, BLOCK));
        let side =
            |i: usize| copies[i].as_ref().map_or_else(|| self.sides[i].clone(), Gathered::windows);
        job(&Sample { sides: [side(0), side(1)], ..*self })
    }

    /// The same windows, each replaced by one score.
    pub fn with_scores<'a>(&'a self, scores: &'a [Vec<f32>; 2]) -> Sample<'a> {
        let sides = [0, 1].map(|side| Windows {
            columns: vec![scores[side].as_slice()],
            count: self.sides[side].count,
            broken: self.sides[side].broken.clone(),
        });
        Sample { sides, ..*self }
    }

    /// Sums a loss of the margins, each series with total weight 1. Sets `gradient` to the sum of
    /// the windows under the loss's weights, with those of side 1 negated.
    pub fn loss<L: Loss>(&self, projection: Projection, gradient: &mut Gradient) -> f64 {
        gradient.clear();
        let mut total = 0.0;
        for (side, sign) in [1.0, -1.0].into_iter().enumerate() {
            let share = 1.0 / self.totals[side] as f64;
            let margin = Projection { gain: sign * projection.gain, ..projection };
            let factor = f64::from(sign) * share;
            total += share * margin.accumulate::<L>(self.passes()[side], factor, gradient);
        }
        total
    }
}

/// A copy of the few windows that a stage of a search needs.
#[derive(Debug)]
pub struct Selection {
    sides: [Gathered<f32>; 2],
    totals: [usize; 2],
    lost: f32,
}

impl Selection {
    /// The windows that score between -1 and 1, the only ones that a small move can flip; unless a
    /// series has more than `most`. They keep their weights.
    pub fn band(sample: &Sample, projection: Projection, most: usize) -> Option<Self> {
        let gather = |side: usize, gain: f32| {
            let pass = sample.passes()[side];
            let (near, wrong) = Projection { gain, ..projection }.near_zero(pass, most);
            let lost = wrong as f32 / sample.totals[side] as f32;
            (near.len() <= most).then(|| (Gathered::new(pass.windows, &near, BLOCK), lost))
        };
        let ((x, x_lost), (y, y_lost)) =
            (gather(0, projection.gain)?, gather(1, -projection.gain)?);
        Some(Self { sides: [x, y], totals: sample.totals, lost: x_lost + y_lost })
    }

    /// About `most` complete windows of each series, evenly spread, which stand for all.
    pub fn thinned(sample: &Sample, most: usize) -> Self {
        let sides = sample.sides.each_ref().map(|windows| {
            let tries = most.saturating_mul(windows.count) / windows.complete();
            let mut chosen: Vec<u32> =
                scattered(windows.count, tries).map(|window| window as u32).collect();
            if windows.broken.count() > 0 {
                chosen.retain(|&window| !windows.broken.contains(window as usize));
            }
            Gathered::new(windows, &chosen, BLOCK)
        });
        Self { totals: sides.each_ref().map(|side| side.windows().count.max(1)), sides, lost: 0.0 }
    }

    /// The windows.
    pub fn sample<'a>(&'a self, control: &'a Control) -> Sample<'a> {
        let sides = self.sides.each_ref().map(Gathered::windows);
        Sample { sides, totals: self.totals, lost: self.lost, control }
    }
}
