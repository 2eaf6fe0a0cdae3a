//! Ryabko's telescope distance, which compares time series by the process that generated them.
//!
//! A *window* is `k` steps of a series. For each `k` a [`Hypothesis`] finds the function in its
//! class whose mean differs most between the windows of two series, and a [`Telescope`] adds those
//! discrepancies up under decreasing weights.
//!
//! ```
//! use teledist::{Halfspace, Runner, Series, Telescope, total};
//!
//! // The same values equally often, in another order.
//! let slow: Vec<f64> = (0..600).map(|t| f64::from(t / 10 % 2)).collect();
//! let fast: Vec<f64> = (0..600).map(|t| f64::from(t % 2)).collect();
//! let pair = [Series::new(&slow, 1)?, Series::new(&fast, 1)?];
//!
//! let mut runner = Runner { threads: 1, watch: &mut |_| {} };
//! let summands = Telescope::new(Halfspace::default()).explain(pair, &mut runner)?;
//! assert_eq!(summands[0].term.value, 0.0);
//! assert!(summands[1].term.value > 0.4);
//! assert!(total(&summands) > 0.2);
//! # Ok::<(), teledist::Error>(())
//! ```
//!
//! The crate is the core of the Python package of the same name, which is its supported interface.

pub mod anomalies;
pub mod change_points;
mod data;
mod error;
pub mod features;
mod geometry;
mod hypothesis;
mod kernel;
pub mod monitor;
#[cfg(feature = "python")]
mod python;
mod runtime;
pub mod screening;
mod simd;
mod solver;
pub mod stats;
mod telescope;

pub use data::observations::Observations;
pub use data::scaling::Scaling;
pub use data::series::{MAX_STEPS, Series};
pub use data::windows::{Shape, default_depth};
pub use error::{Error, Result};
pub use geometry::witness::Witness;
pub use hypothesis::{
    Distributional, Fit, Halfspace, Hypothesis, KernelSvm, LinearSvm, Mmd, Pair, Perceptron, Term,
};
pub use kernel::rows::KernelKind;
pub use runtime::cancel::Control;
pub use runtime::pool::{Runner, Workers};
pub use telescope::arrangement::Arrangement;
pub use telescope::condensed;
pub use telescope::nearest::Wanted;
pub use telescope::pairs::Layout;
pub use telescope::sum::{Estimate, MAX_DEPTH, Summand, Telescope, Weights, total};

/// The kernels, for the benchmarks.
#[doc(hidden)]
pub mod kernels {
    pub use crate::geometry::moments::Moments;
    pub use crate::geometry::sample::{Cut, Frame};
    pub use crate::geometry::threshold::{Sorted, best_cut};
    pub use crate::geometry::whitener::Whitener;
    pub use crate::solver::ascent::{Plane, Schedule, climb};
    pub use crate::solver::sweep::sweep;
}
