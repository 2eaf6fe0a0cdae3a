//! The default class: halfspaces, searched directly for the largest gap.

mod channels;
mod lengths;

use lengths::{at_least, searched};

use super::linear::{self, Fitted, Profile, SignedWitness, Statistics};
use super::{Hypothesis, Pair, Term};
use crate::data::series::Series;
use crate::data::windows::Shape;
use crate::error::{Error, Result, require};
use crate::geometry::witness::share;
use crate::runtime::cancel::Control;
use crate::solver::branch_and_bound::{Limits, MAX_DIMENSION, supremum};

/// The longest series that is searched exactly, in dimensions 2 and 3.
const MAX_EXACT_STEPS: [usize; 2] = [1_000_000, 50_000];

/// Halfspaces: exact up to a dimension, and a direct search of the 0-1 objective above it.
///
/// Where a window has too many coordinates for the number of windows, the class is limited to
/// halfspaces that use only some of them.
#[derive(Clone, Copy, Debug)]
pub struct Halfspace {
    /// The highest dimension whose terms are exact, from 1 to 3.
    pub exact_dimension: usize,
    /// An exact search may stop once a term is known to within this.
    pub tolerance: f64,
    /// The work that an exact search may take, as a multiple of the default.
    pub budget: f64,
}

impl Default for Halfspace {
    fn default() -> Self {
        Self { exact_dimension: 1, tolerance: 0.0, budget: 1.0 }
    }
}

impl Halfspace {
    /// The longest window whose term is exact.
    fn exact_length(&self, channels: usize, depth: usize) -> usize {
        depth.min(self.exact_dimension / channels)
    }

    /// Raises a searched term to the supremum.
    fn make_exact(&self, pair: &Pair<Profile>, shape: Shape, (term, fit): &mut Fitted) {
        let (sides, counts) = (pair.series.map(|series| series.windows(shape)), pair.counts(shape));
        let start = fit.witness.integer_gap(&sides, pair.control).abs();
        let tolerance = (self.tolerance * counts[0] as f64 * counts[1] as f64) as i64;
        let limits = Limits { tolerance, budget: self.budget };
        let found = supremum(&sides, start, limits, pair.parallel, pair.control);
        *term = Term {
            value: share(found.lower, counts),
            exact: found.lower == found.upper,
            upper: (found.lower < found.upper).then(|| share(found.upper, counts)),
            witness_falls_short: found.lower > start && found.witness.is_none(),
            unfinished: !found.finished,
            ..Term::default()
        };
        if let Some(witness) = found.witness {
            *fit = linear::fitted(witness, term.value).1;
        }
    }
}

impl Hypothesis for Halfspace {
    type Prepared = Profile;
    type Fit = SignedWitness;

    fn check(&self, channels: usize, steps: usize, depth: usize) -> Result<()> {
        require(
            (1..=MAX_DIMENSION).contains(&self.exact_dimension),
            "exact_dim must be 1, 2 or 3",
        )?;
        require((0.0..=1.0).contains(&self.tolerance), "tolerance must be from 0 to 1")?;
        let dimension = channels * self.exact_length(channels, depth);
        match MAX_EXACT_STEPS.get(dimension.wrapping_sub(2)) {
            Some(&most) if steps > most => Err(Error::Invalid(format!(
                "exact_dim: a series has {steps} steps, but dimension {dimension} is searched \
                 exactly only up to {most}; use exact_dim={}, whose search gives a close lower bound",
                dimension - 1
            ))),
            _ => Ok(()),
        }
    }

    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64 {
        // The worst case, so that a search that turns out long can be stopped.
        let exact = 50.0
            * (2.0 * steps as f64).powi((channels * self.exact_length(channels, depth)) as i32);
        linear::work(50.0, channels, steps, depth) + exact
    }

    fn prepare(&self, series: Series, depth: usize, lags: &[usize], control: &Control) -> Profile {
        Profile::new(series, depth, lags, Statistics::Robust, control)
            .outlined(series, depth, lags, control)
    }

    fn terms(&self, pair: &Pair<Profile>) -> Vec<Fitted> {
        let (mut terms, channels) = (searched(pair), pair.series[0].channels());
        let exact = self.exact_length(channels, terms.len());
        if channels * exact > 1 && terms.len() == pair.depth {
            for length in (1..=exact).filter(|length| channels * length > 1) {
                self.make_exact(pair, pair.shape(length), &mut terms[length - 1]);
            }
            for index in exact..terms.len() {
                let (shape, longer) = (pair.shape(index + 1), terms[index].clone());
                terms[index] = at_least(pair, &terms[index - 1], longer, shape);
            }
        }
        terms
    }

    fn floors(&self, pair: &Pair<Profile>) -> Vec<f64> {
        lengths::floors(pair, pair.first_floor())
    }

    fn rescore(&self, pair: &Pair<Profile>, fits: &[SignedWitness], test: [Series; 2]) -> Vec<f64> {
        pair.rescore(fits, test)
    }
}
