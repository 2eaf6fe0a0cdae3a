//! The telescope distance: the weighted sum of a class's discrepancies over window lengths.

use crate::data::series::Series;
use crate::data::windows::Shape;
use crate::geometry::witness::Witness;
use crate::hypothesis::{Fit, Hypothesis, Pair, Term};
use crate::runtime::cancel::Control;
use crate::runtime::pool::map_tasks;
use crate::telescope::arrangement::in_order;
use crate::telescope::symbols::Recoded;

/// The longest window that may be asked for.
pub const MAX_DEPTH: usize = 1000;

/// The weight of each window length.
#[derive(Clone, Debug, PartialEq)]
pub enum Weights {
    /// One over the depth.
    Uniform,
    /// The weight of length `k` at index `k - 1`.
    Given(Vec<f64>),
}

impl Weights {
    /// The paper's `2^-k`.
    pub fn geometric() -> Self {
        Self::Given((1..=MAX_DEPTH as i32).map(|length| 0.5f64.powi(length)).collect())
    }

    pub(super) fn of(&self, length: usize, depth: usize) -> f64 {
        match self {
            Self::Uniform => 1.0 / depth as f64,
            Self::Given(weights) => weights[length - 1],
        }
    }
}

/// How a discrepancy is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimate {
    /// Fit and score on the same windows: the paper's Definition 2.
    PlugIn,
    /// Fit on one half of each series and score on the other, both ways.
    HeldOut,
}

/// A telescope distance.
#[derive(Clone, Debug)]
pub struct Telescope<H> {
    /// The class of functions.
    pub hypothesis: H,
    /// The weight of each window length.
    pub weights: Weights,
    /// The longest window; by default [`crate::default_depth`] of each pair's shorter series,
    /// or the longest that its gaps leave.
    pub depth: Option<usize>,
    /// The spacings between a window's steps. The distance is the mean over them. With `None`,
    /// each pair chooses those that cover its time scales.
    pub lags: Option<Vec<usize>>,
    /// How each discrepancy is estimated.
    pub estimate: Estimate,
    /// Whether the series are symbols, each with a channel that is 1 where it occurs.
    pub symbolic: bool,
}

/// One summand of a distance.
#[derive(Clone, Debug, PartialEq)]
pub struct Summand {
    /// The window.
    pub shape: Shape,
    /// The factor of the term in the distance.
    pub weight: f64,
    /// The discrepancy.
    pub term: Term,
    /// The halfspace behind it, for the classes that fit one.
    pub witness: Option<Witness>,
}

/// The distance that `summands` make up, added in their order.
pub fn total(summands: &[Summand]) -> f64 {
    summands.iter().fold(0.0, |sum, summand| sum + summand.weight * summand.term.value)
}

/// Says whether a pair whose distance is at least so large is still wanted.
pub(crate) type Hopeful<'a> = &'a (dyn Fn(f64) -> bool + Sync);

/// One part of each of two series, with its `longest` window.
fn part<'a, H: Hypothesis>(
    pair: [&'a Prepared<H>; 2],
    index: usize,
    longest: Shape,
    control: &'a Control,
) -> Pair<'a, H::Prepared> {
    Pair {
        series: pair.map(|prepared| prepared.parts[index].0),
        prepared: pair.map(|prepared| &prepared.parts[index].1),
        depth: longest.length,
        lag: longest.lag,
        parallel: false,
        control,
        referee: None,
    }
}

/// A series, with the parts that are fitted on (itself, or its halves) prepared.
pub(crate) struct Prepared<'a, H: Hypothesis> {
    series: Series<'a>,
    parts: Vec<(Series<'a>, H::Prepared)>,
}

impl<H: Hypothesis> Telescope<H> {
    /// The paper's distance for a class.
    pub fn new(hypothesis: H) -> Self {
        Self {
            hypothesis,
            weights: Weights::geometric(),
            depth: None,
            lags: Some(vec![1]),
            estimate: Estimate::PlugIn,
            symbolic: false,
        }
    }

    pub(crate) fn prepare<'a>(&self, series: Series<'a>, control: &Control) -> Prepared<'a, H> {
        // Symbols are recoded for each pair, so there is nothing to share.
        if self.symbolic {
            Prepared { series, parts: Vec::new() }
        } else {
            self.prepare_parts(series, control)
        }
    }

    fn prepare_parts<'a>(&self, series: Series<'a>, control: &Control) -> Prepared<'a, H> {
        let depth = self.depth_of(&[series]);
        let lags = self.common_lags();
        let prepare = |part| (part, self.hypothesis.prepare(part, depth, lags, control));
        Prepared { series, parts: self.parts(series).into_iter().map(prepare).collect() }
    }

    /// A lower bound on a pair's distance, at a small part of its cost.
    pub(crate) fn floor(&self, pair: [&Prepared<H>; 2], control: &Control) -> f64 {
        if self.symbolic || self.estimate == Estimate::HeldOut {
            return 0.0;
        }
        let (lags, depth) =
            (self.common_lags(), self.depth_of(&pair.map(|prepared| prepared.series)));
        // Lags that the pair chooses itself are not known yet, but single steps have none.
        let known = if self.lags.is_some() { depth } else { 1 };
        let at_lag = |&lag: &usize| {
            let floors =
                self.hypothesis.floors(&part(pair, 0, Shape { length: known, lag }, control));
            self.weighted_sum(&floors, lags.len(), depth)
        };
        lags.iter().map(at_lag).sum()
    }

    /// What the first `terms` at one of so many `lags` add to a distance.
    fn weighted_sum(&self, terms: &[f64], lags: usize, depth: usize) -> f64 {
        self.weighted_shapes(1, lags, depth)
            .zip(terms)
            .map(|((_, weight), term)| weight * term)
            .sum()
    }

    /// The summands of one pair, lag by lag. Fewer may come back once the pair is not `hopeful`.
    pub(crate) fn summands(
        &self,
        pair: [&Prepared<H>; 2],
        parallel: bool,
        hopeful: Option<Hopeful>,
        control: &Control,
    ) -> Vec<Summand> {
        if !self.symbolic {
            return self.summands_of_parts(pair, parallel, hopeful, control);
        }
        let recoded = Recoded::new(pair.map(|prepared| prepared.series));
        let pair = recoded.series().map(|series| self.prepare_parts(series, control));
        let summands =
            self.summands_of_parts(pair.each_ref(), parallel, hopeful, control).into_iter();
        summands
            .map(|summand| Summand {
                witness: summand.witness.map(|witness| recoded.restore(witness)),
                ..summand
            })
            .collect()
    }

    fn summands_of_parts(
        &self,
        pair: [&Prepared<H>; 2],
        parallel: bool,
        hopeful: Option<Hopeful>,
        control: &Control,
    ) -> Vec<Summand> {
        let pair = in_order(pair, |prepared| prepared.series);
        let depth = self.depth_of(&pair.map(|prepared| prepared.series));
        let lags = self.lags_for(pair.map(|prepared| prepared.series), depth, control);
        let at_lag = |lag: usize, so_far: f64| {
            let part = |index| Pair {
                parallel,
                ..part(pair, index, Shape { length: depth, lag }, control)
            };
            let referee = |floors: &[f64]| {
                hopeful.is_none_or(|hopeful| {
                    hopeful(so_far + self.weighted_sum(floors, lags.len(), depth))
                })
            };
            let terms = match self.estimate {
                _ if !control.running() || !referee(&[]) => Vec::new(),
                Estimate::PlugIn => self
                    .hypothesis
                    .terms(&Pair { referee: hopeful.map(|_| &referee as _), ..part(0) }),
                Estimate::HeldOut => self.held_out([part(0), part(1)]),
            };
            let summands = self.weighted_shapes(lag, lags.len(), depth).zip(terms);
            summands.map(|((shape, weight), (term, fit))| Summand {
                shape,
                weight,
                term,
                witness: fit.into_witness(),
            })
        };
        if parallel {
            return map_tasks(lags.len(), true, |index| at_lag(lags[index], 0.0))
                .into_iter()
                .flatten()
                .collect();
        }
        let mut summands = Vec::with_capacity(lags.len() * depth);
        lags.iter().for_each(|&lag| summands.extend(at_lag(lag, total(&summands))));
        summands
    }

    /// Held-out terms, with the functions fitted on the first halves.
    fn held_out(&self, halves: [Pair<H::Prepared>; 2]) -> Vec<(Term, H::Fit)> {
        let [(first, fits, forward), (second, _, backward)] = [0, 1].map(|half| {
            let (terms, fits): (Vec<_>, Vec<_>) =
                self.hypothesis.terms(&halves[half]).into_iter().unzip();
            let scores = self.hypothesis.rescore(&halves[half], &fits, halves[1 - half].series);
            (terms, fits, scores)
        });
        let both_ways = std::iter::zip(first, second).zip(std::iter::zip(forward, backward));
        let terms = both_ways.map(|((first, second), (forward, backward))| Term {
            value: forward.midpoint(backward).max(0.0) + 0.0,
            exact: false,
            upper: None,
            unfinished: first.unfinished || second.unfinished,
            ..first
        });
        terms.zip(fits).collect()
    }
}
