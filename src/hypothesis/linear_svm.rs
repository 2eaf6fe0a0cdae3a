//! Halfspaces whose direction comes from a linear SVM: the paper's recipe.

use super::linear::{self, Fitted, Profile, SignedWitness, Statistics};
use super::{Hypothesis, Pair, Term};
use crate::data::series::Series;
use crate::error::{Result, require};
use crate::runtime::cancel::Control;
use crate::solver::linear_svm::{fit, penalty};

/// The class-balanced squared-hinge SVM, on channels standardised over the pair.
#[derive(Clone, Copy, Debug)]
pub struct LinearSvm {
    /// The weight of the loss against the penalty.
    pub c: f64,
}

impl Hypothesis for LinearSvm {
    type Prepared = Profile;
    type Fit = SignedWitness;

    fn check(&self, channels: usize, _steps: usize, depth: usize) -> Result<()> {
        require(self.c > 0.0, "C must be positive")?;
        linear::check_dimension(channels, depth)
    }

    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64 {
        linear::work(100.0, channels, steps, depth)
    }

    fn prepare(&self, series: Series, depth: usize, lags: &[usize], control: &Control) -> Profile {
        Profile::new(series, depth, lags, Statistics::Classical, control)
    }

    fn terms(&self, pair: &Pair<Profile>) -> Vec<Fitted> {
        let ridge = penalty(self.c, pair.series[0].steps() + pair.series[1].steps());
        pair.trained(ridge, |sample, whitener| {
            let (cut, objective, converged) = fit(sample, whitener, self.c);
            (cut, Term { objective: Some(objective), unfinished: !converged, ..Term::default() })
        })
    }

    fn floors(&self, pair: &Pair<Profile>) -> Vec<f64> {
        pair.first_floor()
    }

    fn rescore(&self, pair: &Pair<Profile>, fits: &[SignedWitness], test: [Series; 2]) -> Vec<f64> {
        pair.rescore(fits, test)
    }
}
