//! Change-point detection: a piecewise model of each channel, and a nonparametric scan of its
//! residuals for every other change of distribution.

mod change;
mod detector;
pub mod distribution_scan;
mod parameters;
pub mod piecewise_model;
mod search;
#[cfg(test)]
mod tests;

pub use change::{Cause, Change, Parameter};
pub use detector::{Detection, Detector};
pub use distribution_scan::MIN_BLOCK_COUNT;
pub use parameters::{Parameters, Request, Weights};
