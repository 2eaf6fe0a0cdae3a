//! Halfspaces whose direction comes from a pocket perceptron.

use super::linear::{self, Fitted, Profile, SignedWitness, Statistics};
use super::{Hypothesis, Pair, Term};
use crate::data::series::Series;
use crate::error::Result;
use crate::runtime::cancel::Control;
use crate::solver::perceptron::fit;

/// The class-balanced pocket perceptron.
#[derive(Clone, Copy, Debug)]
pub struct Perceptron;

impl Hypothesis for Perceptron {
    type Prepared = Profile;
    type Fit = SignedWitness;

    fn check(&self, channels: usize, _steps: usize, depth: usize) -> Result<()> {
        linear::check_dimension(channels, depth)
    }

    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64 {
        linear::work(100.0, channels, steps, depth)
    }

    fn prepare(&self, series: Series, depth: usize, lags: &[usize], control: &Control) -> Profile {
        Profile::new(series, depth, lags, Statistics::Robust, control)
    }

    fn terms(&self, pair: &Pair<Profile>) -> Vec<Fitted> {
        pair.trained(0.0, |sample, whitener| (fit(sample, whitener), Term::default()))
    }

    fn floors(&self, pair: &Pair<Profile>) -> Vec<f64> {
        pair.first_floor()
    }

    fn rescore(&self, pair: &Pair<Profile>, fits: &[SignedWitness], test: [Series; 2]) -> Vec<f64> {
        pair.rescore(fits, test)
    }
}
