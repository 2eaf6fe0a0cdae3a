//! Anomalies inside one recording: scan statistics at several window lengths, each calibrated by
//! the tail of its own peaks.

mod calibration;
mod detector;
mod intervals;
mod joint;
mod neighbors;
mod profiles;
mod scores;
mod signal;
mod windows;

pub use detector::{Detection, MIN_WINDOW_COUNT, Recording, Request, detect};
pub use intervals::Interval;
