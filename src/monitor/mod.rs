//! Alarms on a stream: a model predicts each step, and moving sums of the residuals' features are
//! compared with limits that are learned from healthy data.
//!
//! Model files hold the serialized [`Monitor`], so a change of any stored field is a new format.

mod alarms;
mod channel;
mod features;
mod model;
mod moving_sums;
mod profile;
mod stream;

pub use alarms::{Alarm, Measure};
pub use stream::{Monitor, Request};
