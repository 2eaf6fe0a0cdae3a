//! Statistical building blocks that the procedures share.

pub mod autoregression;
pub mod design;
pub mod long_run_variance;
mod panels;
pub mod permutation;
pub mod seasonal;
pub mod seasons;
pub mod step_down;
pub mod tail;
pub mod ties;
pub mod whitening;
