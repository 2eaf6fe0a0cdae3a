//! Hypothesis classes: the sets of functions over which a discrepancy is the supremum.

mod distributional;
mod halfspace;
mod kernel_svm;
mod linear;
mod linear_svm;
mod mmd;
mod perceptron;

pub use distributional::Distributional;
pub use halfspace::Halfspace;
pub use kernel_svm::KernelSvm;
pub use linear_svm::LinearSvm;
pub use mmd::Mmd;
pub use perceptron::Perceptron;

use crate::data::series::Series;
use crate::data::windows::Shape;
use crate::error::Result;
use crate::geometry::witness::Witness;
use crate::runtime::cancel::Control;
use crate::runtime::pool::map_tasks;

/// A class of functions on windows, and the way to find the one that tells two series apart best.
pub trait Hypothesis: Sync {
    /// What is worth computing once per series. It must depend on that series alone.
    type Prepared: Send + Sync;
    /// The function found, in whatever form [`rescore`](Self::rescore) needs.
    type Fit: Fit;

    /// Refuses windows that the class cannot handle, before any work is done.
    fn check(&self, _channels: usize, _steps: usize, _depth: usize) -> Result<()> {
        Ok(())
    }

    /// A rough count of the operations that one pair takes, to tell tiny jobs from real ones.
    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64;

    /// Prepares a series for windows of up to `depth` steps at each of `lags`.
    fn prepare(
        &self,
        series: Series,
        depth: usize,
        lags: &[usize],
        control: &Control,
    ) -> Self::Prepared;

    /// The discrepancy at each window length from 1 to the pair's depth. Fewer may come back once
    /// the pair is not [`worthwhile`](Pair::worthwhile).
    fn terms(&self, pair: &Pair<Self::Prepared>) -> Vec<(Term, Self::Fit)>;

    /// Lower bounds on the first few of those terms, at a small part of their cost.
    fn floors(&self, _pair: &Pair<Self::Prepared>) -> Vec<f64> {
        Vec::new()
    }

    /// The mean of each fitted function over `test[0]` less that over `test[1]`, with the sign
    /// that made it positive on `pair`.
    fn rescore(
        &self,
        pair: &Pair<Self::Prepared>,
        fits: &[Self::Fit],
        test: [Series; 2],
    ) -> Vec<f64>;
}

/// A fitted function.
pub trait Fit: Send {
    /// The halfspace, for the classes that fit one.
    fn into_witness(self) -> Option<Witness>
    where
        Self: Sized,
    {
        None
    }
}

/// Two prepared series and the summands wanted of them.
pub struct Pair<'a, Prepared> {
    /// The series.
    pub series: [Series<'a>; 2],
    /// What [`Hypothesis::prepare`] made of them.
    pub prepared: [&'a Prepared; 2],
    /// The longest window.
    pub depth: usize,
    /// The spacing between a window's steps.
    pub lag: usize,
    /// Whether there are idle threads to give summands to.
    pub parallel: bool,
    /// The stop flag.
    pub control: &'a Control,
    /// Says from lower bounds on the first terms whether the rest are still wanted.
    pub referee: Option<Referee<'a>>,
}

/// See [`Pair::referee`].
pub type Referee<'a> = &'a (dyn Fn(&[f64]) -> bool + Sync);

impl<Prepared> Pair<'_, Prepared> {
    /// Whether a pair whose first terms are at least `floors` is still wanted.
    pub fn worthwhile(&self, floors: impl FnOnce() -> Vec<f64>) -> bool {
        self.referee.is_none_or(|referee| referee(&floors()))
    }

    /// All channels, in order.
    pub fn all_channels(&self) -> Vec<usize> {
        (0..self.series[0].channels()).collect()
    }

    /// The window of `length` steps.
    pub fn shape(&self, length: usize) -> Shape {
        Shape { length, lag: self.lag }
    }

    /// The number of such windows, of those that span no gap, in each series.
    pub fn counts(&self, shape: Shape) -> [usize; 2] {
        self.series.map(|series| series.runs().count(shape))
    }

    /// Calls `summand` for each window length, in parallel if there are idle threads. Fewer
    /// results come back if the job is stopped.
    pub fn map_shapes<T: Send>(&self, summand: impl Fn(Shape) -> T + Sync) -> Vec<T> {
        let (lag, control) = (self.lag, self.control);
        let task =
            |index: usize| control.running().then(|| summand(Shape { length: index + 1, lag }));
        map_tasks(self.depth, self.parallel, task).into_iter().map_while(|done| done).collect()
    }

    /// [`map_shapes`](Self::map_shapes) for terms, which also ends once the pair is not worthwhile.
    pub fn map_terms<F: Send>(
        &self,
        summand: impl Fn(Shape) -> (Term, F) + Sync,
    ) -> Vec<(Term, F)> {
        if self.referee.is_none() {
            return self.map_shapes(summand);
        }
        let mut terms: Vec<(Term, F)> = Vec::new();
        while terms.len() < self.depth
            && self.control.running()
            && self.worthwhile(|| terms.iter().map(|(term, _)| term.value).collect())
        {
            terms.push(summand(self.shape(terms.len() + 1)));
        }
        terms
    }
}

/// One summand of the distance, before its weight.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Term {
    /// The discrepancy.
    pub value: f64,
    /// Whether it is proven to be the supremum over the class.
    pub exact: bool,
    /// A proven bound on the supremum, where an exact search ended early.
    pub upper: Option<f64>,
    /// Whether the witness falls short of the value, which no halfspace in floats was found to reach.
    pub witness_falls_short: bool,
    /// The most coordinates that the function could use, if that is fewer than the window has.
    pub limit: Option<usize>,
    /// Whether a low-rank path stood in for the class's own solver.
    pub approximate: bool,
    /// The value of the objective that an SVM reached.
    pub objective: Option<f64>,
    /// Whether the solver ran out of steps before it met its stopping rule.
    pub unfinished: bool,
}

/// The sign of a gap, and 0 for a function that found none.
fn sign(gap: f64) -> f64 {
    if gap == 0.0 { 0.0 } else { gap.signum() }
}
