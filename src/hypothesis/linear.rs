//! What the classes that fit a halfspace share: per-series statistics, and the way from a solver's
//! cut to a counted witness.

use std::borrow::Cow;

use super::{Fit, Pair, Term};
use crate::data::scaling::Scaling;
use crate::data::series::Series;
use crate::data::windows::{Shape, Windows, default_depth};
use crate::error::{Result, require};
use crate::geometry::moments::Moments;
use crate::geometry::outline::Outline;
use crate::geometry::sample::{Cut, Frame, Sample};
use crate::geometry::threshold::{Sorted, best_cut};
use crate::geometry::whitener::Whitener;
use crate::geometry::witness::{Witness, share};
use crate::runtime::cancel::Control;
use crate::simd::normalize;

/// The most coordinates that are whitened together: the cost grows with their cube.
pub const MAX_DIMENSION: usize = 4096;
/// A halfspace in `d` coordinates splits about `2 d` points at will (Cover, 1965). With this many
/// windows of each series per coordinate, a pair has eight times that.
pub const WINDOWS_PER_COORDINATE: usize = 8;
/// Windows this narrow are searched whole on any series, as the exact search would.
const ALWAYS_SUPPORTED: usize = 3;
/// Moments of up to so many coordinates cost little beside the search.
const CHEAP_DIMENSION: usize = 64;
/// Any series, however short, may keep moments of so many values.
const LEAST_ROOM: usize = 128;
/// In standard units. Robust moments weigh down windows that reach further, so that they are those
/// of the bulk, where a cut can gain most.
const ROBUST_REACH: f64 = 2.0;
/// In standard deviations: where most scores lie, and so where [`best_cut`] spends its bins.
const SCORE_REACH: f32 = 3.0;

/// If more than one window in so many lies within rounding of a cut, counting all is quicker.
const MOST_DOUBTED: usize = 32;

/// Longer windows stand in for shorter ones unless gaps leave this many times fewer of them.
const MOST_THINNING: usize = 4;

/// How a series' location and spread are measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistics {
    /// So that a few outliers change little.
    Robust,
    /// By mean and variance, as a squared loss sees them.
    Classical,
}

/// A series, prepared for any class of halfspaces.
#[derive(Debug)]
pub struct Profile {
    statistics: Statistics,
    /// The location and spread of each channel.
    pub scalings: Vec<Scaling>,
    sorted: Option<Sorted>,
    moments: Vec<(Shape, Moments)>,
    outlines: Vec<Outline>,
}

/// The most coordinates that so many windows pin down. With more, almost any two series separate.
pub fn supported_dimension(windows: usize) -> usize {
    (windows / WINDOWS_PER_COORDINATE).clamp(ALWAYS_SUPPORTED, MAX_DIMENSION)
}

/// The longest window, up to `depth`, whose dimension a series supports; 0 if there is none.
pub fn supported_length(series: Series, depth: usize, lag: usize) -> usize {
    let supported = |&length: &usize| {
        let windows = series.runs().count(Shape { length, lag });
        windows > 0 && series.channels() * length <= supported_dimension(windows)
    };
    (1..=depth).take_while(supported).count()
}

/// Whether the moments of a series' `longer` windows serve for its `shorter` ones.
fn stands_in(series: Series, longer: Shape, shorter: Shape) -> bool {
    let runs = series.runs();
    !runs.has_gaps() || MOST_THINNING * runs.count(longer) >= runs.count(shorter)
}

impl Profile {
    /// Measures a series.
    pub fn new(
        series: Series,
        depth: usize,
        lags: &[usize],
        statistics: Statistics,
        control: &Control,
    ) -> Self {
        let (channels, steps) = (series.channels(), series.steps());
        let measure = |channel| match statistics {
            _ if !control.running() => Scaling { centre: 0.0, spread: 0.0 },
            Statistics::Robust => Scaling::robust(channel),
            Statistics::Classical => Scaling::classical(channel),
        };
        let mut profile = Self {
            statistics,
            scalings: series.each_channel().map(measure).collect(),
            sorted: (channels == 1).then(|| Sorted::new(series, control)),
            moments: Vec::new(),
            outlines: Vec::new(),
        };
        // For narrow windows a fixed length costs little, and keeps terms independent of the depth.
        let usual = (default_depth(steps) + 1).min(CHEAP_DIMENSION / channels);
        let depth = if channels * depth > 1 { depth.max(usual) } else { depth };
        // Moments that would outweigh the series itself are left to be computed per pair.
        let mut room = (channels * steps).max(LEAST_ROOM);
        for &lag in lags {
            let length = supported_length(series, depth, lag);
            let dimension = channels * length;
            if dimension > 1 && dimension * dimension <= room {
                room -= dimension * dimension;
                let all: Vec<usize> = (0..channels).collect();
                let shape = Shape { length, lag };
                profile.moments.push((shape, profile.measure(series, &all, shape, control)));
            }
        }
        profile
    }

    /// Also outlines the series for windows that are too wide for it, so that its pairs need not.
    pub fn outlined(
        mut self,
        series: Series,
        depth: usize,
        lags: &[usize],
        control: &Control,
    ) -> Self {
        let too_wide = lags
            .iter()
            .filter(|&&lag| series.channels() > 1 && supported_length(series, depth, lag) < depth);
        let outline =
            |&lag| Outline::new(series, &self.scalings, Shape { length: depth, lag }, control);
        self.outlines = too_wide.map(outline).collect();
        self
    }

    /// The outline of the series for windows up to the `longest`.
    pub fn outline(&self, series: Series, longest: Shape, control: &Control) -> Cow<'_, Outline> {
        match self.outlines.iter().find(|outline| outline.covers(longest)) {
            Some(outline) => Cow::Borrowed(outline),
            None => Cow::Owned(Outline::new(series, &self.scalings, longest, control)),
        }
    }

    fn measure(
        &self,
        series: Series,
        channels: &[usize],
        shape: Shape,
        control: &Control,
    ) -> Moments {
        let values = channels.iter().map(|&channel| series.channel(channel));
        let scalings = channels.iter().map(|&channel| self.scalings[channel]).collect();
        let reach = if self.statistics == Statistics::Robust { ROBUST_REACH } else { f64::MAX };
        Moments::new(&Windows::new(values, series.runs(), shape), scalings, reach, control)
    }

    fn moments(
        &self,
        series: Series,
        channels: &[usize],
        shape: Shape,
        control: &Control,
    ) -> Cow<'_, Moments> {
        let covers = |&&(measured, _): &&(Shape, Moments)| {
            measured.lag == shape.lag
                && channels.len() == series.channels()
                && measured.length >= shape.length
                && stands_in(series, measured, shape)
        };
        match self.moments.iter().find(covers) {
            Some((_, moments)) => Cow::Borrowed(moments),
            None => Cow::Owned(self.measure(series, channels, shape, control)),
        }
    }
}

/// A witness, and the sign of its gap on the series that it was fitted to.
#[derive(Clone, Debug)]
pub struct SignedWitness {
    /// The halfspace.
    pub witness: Witness,
    sign: f64,
    /// How many windows of each series it holds, if they were counted one by one.
    inside: Option<[i64; 2]>,
}

impl Fit for SignedWitness {
    fn into_witness(self) -> Option<Witness> {
        Some(self.witness)
    }
}

/// A term, with the halfspace that gives it.
pub type Fitted = (Term, SignedWitness);

/// The term of a witness whose gap has been counted.
pub fn fitted(witness: Witness, gap: f64) -> Fitted {
    (
        Term { value: gap.abs(), ..Term::default() },
        SignedWitness { witness, sign: super::sign(gap), inside: None },
    )
}

impl Pair<'_, Profile> {
    /// The pair's standard units.
    pub(super) fn scalings(&self) -> Vec<Scaling> {
        let [x, y] = self.prepared.map(|profile| &profile.scalings);
        x.iter().zip(y).map(|(x, y)| Scaling::mixture(&[*x, *y])).collect()
    }

    /// The whitening of windows over `channels` of this shape, and of all shorter ones.
    pub(super) fn whitener(
        &self,
        frame: &Frame,
        channels: &[usize],
        shape: Shape,
        ridge: f64,
    ) -> Whitener {
        let [x, y] = [0, 1].map(|side| {
            self.prepared[side].moments(self.series[side], channels, shape, self.control)
        });
        let scalings: Vec<_> = channels.iter().map(|&channel| frame.scalings[channel]).collect();
        Whitener::new([&x, &y], channels.len() * shape.length, &scalings, ridge, self.control)
    }

    /// Whether the whitening of `longer` windows serves for `shorter` ones.
    pub(super) fn shares_whitener(&self, longer: Shape, shorter: Shape) -> bool {
        self.series.iter().all(|&series| stands_in(series, longer, shorter))
    }

    /// The exact term, if windows of this shape are single values.
    pub(super) fn on_the_line(&self, shape: Shape) -> Option<Fitted> {
        let [x, y] =
            self.prepared.map(|profile| profile.sorted.as_ref().filter(|_| shape.length == 1));
        let (offset, gap) = x?.widest_gap(y?);
        let (term, fit) =
            fitted(Witness { normal: vec![1.0], offset }, share(gap, self.counts(shape)));
        Some((Term { exact: true, ..term }, fit))
    }

    /// A lower bound on the first term, if that is [`on_the_line`](Self::on_the_line).
    pub(super) fn first_floor(&self) -> Vec<f64> {
        let [x, y] = self.prepared.map(|profile| profile.sorted.as_ref());
        x.zip(y).map(|(x, y)| x.least_gap(y)).into_iter().collect()
    }

    /// The exact term of a cut of `sample`, which holds the windows of `frame` over `channels`.
    /// Only the few whose side is in doubt are read from the series.
    pub(super) fn count_cut(
        &self,
        frame: &Frame,
        sample: &Sample,
        cut: &Cut,
        (channels, shape): (&[usize], Shape),
    ) -> Fitted {
        let (witness, doubt) = (frame.witness(cut, channels), frame.doubt(cut, channels));
        let inside = [0, 1].map(|side| {
            let (series, pass) = (self.series[side], sample.passes()[side]);
            let most = sample.totals[side] / MOST_DOUBTED;
            match doubt.map(|doubt| cut.projection(doubt).near_zero(pass, most)) {
                Some((near, below)) if near.len() <= most => {
                    let above = sample.totals[side] - below - near.len();
                    above as i64 + witness.count_among(series, shape, &near)
                }
                _ => witness.count(&series.windows(shape), self.control),
            }
        });
        self.holding(witness, inside, shape)
    }

    /// The term of a witness.
    fn count(&self, witness: Witness, shape: Shape) -> Fitted {
        let inside = self.series.map(|series| witness.count(&series.windows(shape), self.control));
        self.holding(witness, inside, shape)
    }

    /// The term of the witness of the window that is one step shorter.
    pub(super) fn inherit(&self, shorter: &SignedWitness, shape: Shape) -> Fitted {
        let witness = shorter.witness.clone();
        let Some(inside) = shorter.inside else { return self.count(witness, shape) };
        let inside = [0, 1].map(|side| inside[side] - witness.count_last(self.series[side], shape));
        self.holding(witness, inside, shape)
    }

    fn holding(&self, witness: Witness, inside: [i64; 2], shape: Shape) -> Fitted {
        let counts = self.counts(shape);
        let gap = inside[0] * counts[1] as i64 - inside[1] * counts[0] as i64;
        let (term, fit) = fitted(witness, share(gap, counts));
        (term, SignedWitness { inside: Some(inside), ..fit })
    }

    /// The terms of a solver that gives a direction, each at the best cut along it. `solve` also
    /// gives the term's notes.
    pub(super) fn trained(
        &self,
        ridge: f64,
        solve: impl Fn(&Sample, &Whitener) -> (Cut, Term) + Sync,
    ) -> Vec<Fitted> {
        let (frame, channels) =
            (Frame::new(self.series, self.scalings(), self.control), self.all_channels());
        let longest = self.shape(self.depth);
        let shared = self.whitener(&frame, &channels, longest, ridge);
        self.map_terms(|shape| {
            self.on_the_line(shape).unwrap_or_else(|| {
                let sample = frame.sample(&channels, shape, self.control);
                let own = (!self.shares_whitener(longest, shape))
                    .then(|| self.whitener(&frame, &channels, shape, ridge));
                let whitener = own.as_ref().unwrap_or(&shared);
                let (mut cut, notes) = solve(&sample, whitener);
                normalize(&mut cut.filter);
                let (centre, spread) = whitener.score_moments(&cut.filter);
                cut.offset = centre;
                if let Some(offset) = best_cut(&sample, cut.projection(SCORE_REACH * spread)) {
                    cut.offset = offset;
                }
                let (term, fit) = self.count_cut(&frame, &sample, &cut, (&channels, shape));
                (Term { value: term.value, ..notes }, fit)
            })
        })
    }

    /// See [`Hypothesis::rescore`](super::Hypothesis::rescore).
    pub(super) fn rescore(&self, fits: &[SignedWitness], test: [Series; 2]) -> Vec<f64> {
        self.map_shapes(|shape| {
            let fit = &fits[shape.length - 1];
            fit.sign * fit.witness.gap(test, shape, self.control)
        })
    }
}

/// Refuses windows too wide for a solver that uses all their coordinates.
pub fn check_dimension(channels: usize, depth: usize) -> Result<()> {
    require(
        channels * depth <= MAX_DIMENSION,
        "depth times channels exceeds 4096, the limit of this hypothesis; \
         lower depth or use Halfspace()",
    )
}

/// The operations in so many passes over a pair's windows, with their whitening.
pub fn work(passes: f64, channels: usize, steps: usize, depth: usize) -> f64 {
    let dimension = (channels * depth) as f64;
    (steps + 200) as f64 * dimension * (passes * depth as f64 + dimension) + dimension.powi(3)
}
