//! Filter banks, the feature tables that they compute from series, and distances between sketches.

pub mod filter;
pub mod gaps;
pub mod moments;
pub mod proportions;
pub mod scorer;
pub mod sketch;
pub mod table;
pub mod threshold;
pub mod variation;
pub mod windows;
