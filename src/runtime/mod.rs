//! Threads, cancellation, sorting that can be stopped, and numbering.

pub mod cancel;
pub mod numbering;
pub mod pool;
pub mod sort;
