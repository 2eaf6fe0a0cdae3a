//! Windows as points: halfspaces, their exact counts, and what the solvers measure of a pair.

pub mod big_integers;
pub mod cells;
pub mod moments;
pub mod outline;
pub mod perspective;
pub mod sample;
pub mod threshold;
pub mod whitener;
pub mod witness;

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
