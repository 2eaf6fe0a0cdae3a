//! Kernels between windows.

pub mod embedding;
pub mod rows;

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
