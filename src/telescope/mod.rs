//! The telescope distance: its sum, and matrices of it.

pub mod arrangement;
pub mod condensed;
pub mod nearest;
pub mod pairs;
pub mod sum;
pub mod symbols;
