//! Seeded data for the crate's property tests.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::windows::Windows;

/// The draws of one case.
pub struct Draws {
    /// The source of randomness.
    pub rng: Xoshiro256PlusPlus,
    /// The spacing that values are rounded to, if any.
    grid: Option<f64>,
}

/// Runs `property` on so many cases. A third of them have few distinct values, and a third have
/// decimal ones, which are collinear but for rounding.
pub fn for_cases(cases: u64, property: impl Fn(&mut Draws)) {
    for seed in 0..cases {
        // Shown only if the test fails.
        println!("seed {seed}");
        let grid = [None, Some(1.0), Some(0.1)][seed as usize % 3];
        property(&mut Draws { rng: Xoshiro256PlusPlus::seed_from_u64(seed), grid });
    }
}

impl Draws {
    /// A whole number from `least` to `most`.
    pub fn size(&mut self, least: usize, most: usize) -> usize {
        self.rng.random_range(least..=most)
    }

    /// Values of an autoregression with unit variance, and a random coefficient and mean.
    pub fn values(&mut self, count: usize) -> Vec<f64> {
        let [phi, mean]: [f64; 2] = [(); 2].map(|()| self.rng.random_range(-0.7..0.7));
        let mut state = 0.0;
        let next = |_| {
            state =
                phi * state + (1.0 - phi * phi).sqrt() * self.rng.sample::<f64, _>(StandardNormal);
            self.grid.map_or(state + mean, |grid| ((state + mean) / grid).round() * grid)
        };
        (0..count).map(next).collect()
    }

    /// The same in `f32`.
    pub fn singles(&mut self, count: usize) -> Vec<f32> {
        self.values(count).into_iter().map(|value| value as f32).collect()
    }
}

/// Each complete window, copied out.
pub fn rows<T: Copy + Into<f64>>(windows: &Windows<T>) -> Vec<Vec<f64>> {
    let row = |t: usize| windows.columns.iter().map(|column| column[t].into()).collect();
    (0..windows.count).filter(|&t| !windows.broken.contains(t)).map(row).collect()
}

/// The dot product, in `f64`.
pub fn score<T: Copy + Into<f64>>(filter: &[T], window: &[f64]) -> f64 {
    filter.iter().zip(window).map(|(&coefficient, value)| coefficient.into() * value).sum()
}

/// The share of `x`'s scores above `cut` less that of `y`'s, times both counts.
pub fn gap_above([x, y]: &[Vec<f64>; 2], cut: f64) -> i64 {
    let above = |scores: &[f64]| scores.iter().filter(|&&score| score > cut).count() as i64;
    above(x) * y.len() as i64 - above(y) * x.len() as i64
}

/// The largest size of that gap, by trying each cut.
pub fn widest_gap(scores: &[Vec<f64>; 2]) -> i64 {
    scores.iter().flatten().map(|&cut| gap_above(scores, cut).abs()).max().unwrap_or(0)
}

/// Fails unless two values agree to within `tolerance`, relatively where they exceed 1.
#[track_caller]
pub fn assert_close(found: impl Into<f64>, expected: f64, tolerance: f64) {
    let found = found.into();
    let close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
    assert!(close, "{found} is not within {tolerance} of {expected}");
}
