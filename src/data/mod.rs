//! Series, their units and their windows.

pub mod aligned;
pub mod observations;
pub mod runs;
pub mod scaling;
pub mod series;
pub mod windows;

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
