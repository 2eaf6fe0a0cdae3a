//! Moving sums (MOSUM) of features over windows of doubling lengths, with learned limits.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::features::Feature;

/// The blocks of a window, which moves by one at a time.
pub const WINDOW_BLOCKS: usize = 4;
/// The steps of the longest window.
const MAX_WINDOW_LENGTH: usize = 4096;
/// The disjoint healthy windows that a length needs before it is watched.
const MIN_WINDOW_COUNT: f32 = 2.0;
/// A limit is at least this share of the feature's mean: smaller changes of scale are no faults.
const MIN_RELATIVE_CHANGE: f32 = 0.05;
/// The most that an extreme's ratio of Gaussian quantiles is raised to.
const MAX_TAIL_EXPONENT: f32 = 1.5;
/// After n healthy steps, limits are wider by this over the root of n, as real processes have slow
/// modes that few steps do not show.
const SHORT_BASELINE_MARGIN: f32 = 7.0;
/// A limit is at least what this many steps can add.
const MIN_EVENT_COUNT: f32 = 5.0;

/// The healthy sums of one feature over windows of one length.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Moments {
    count: f32,
    mean: f32,
    variance: f32,
    min: f32,
    max: f32,
}

impl Moments {
    #[inline(always)]
    fn add(&mut self, sum: f32) {
        // The count stops growing where f32 could no longer add to the moments.
        self.count = (self.count + 1.0).min(1e6);
        let (deviation, weight) = (sum - self.mean, self.count.recip());
        self.mean += weight * deviation;
        self.variance += weight * (deviation * (sum - self.mean) - self.variance);
        (self.min, self.max) = (
            if sum < self.min { sum } else { self.min },
            if sum > self.max { sum } else { self.max },
        );
    }
}

/// The windows of one length.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Level {
    /// The steps of a block.
    pub block_length: usize,
    block_count: usize,
    /// The last two windows: a ring of blocks, each with a row of deviations from the means.
    blocks: Vec<f32>,
    moments: Vec<Moments>,
    /// The centre of each sum, and the reciprocals of its upper and its negative lower limit.
    limits: Vec<[f32; 3]>,
    /// The block count at which the limits are next recomputed.
    next_update: usize,
    /// The latest sum of each feature over its limit, with its sign.
    pub ratios: Vec<f32>,
}

impl Level {
    /// The deviations in the block that `age` others have followed.
    #[inline(always)]
    pub fn get_block(&self, age: usize) -> &[f32] {
        let slot = (self.block_count + 2 * WINDOW_BLOCKS - 1 - age) % (2 * WINDOW_BLOCKS);
        &self.blocks[slot * self.ratios.len()..][..self.ratios.len()]
    }

    /// The steps of a window.
    pub fn get_window_length(&self) -> usize {
        WINDOW_BLOCKS * self.block_length
    }

    /// What the block of `age` adds to the ratio of `feature`, on the side of `sign`.
    pub fn get_block_ratio(&self, age: usize, feature: usize, sign: f32) -> f32 {
        let [centre, upper, lower] = self.limits[feature];
        (self.get_block(age)[feature] - centre / WINDOW_BLOCKS as f32)
            * if sign > 0.0 { upper } else { lower }
    }

    /// Updates the ratios of `features`. If they are healthy, the previous window is learned: the
    /// current one may hold the start of a fault.
    #[inline(always)]
    fn evaluate(&mut self, features: Range<usize>, is_healthy: bool) {
        let (length, count) = (self.ratios.len(), self.block_count);
        let get_row = |age: usize| &self.blocks[(count + 7 - age) % 8 * length..][features.clone()];
        let add_rows = |rows: [&[f32]; WINDOW_BLOCKS], index: usize| {
            (rows[0][index] + rows[1][index]) + (rows[2][index] + rows[3][index])
        };
        let (current, previous) = ([0, 1, 2, 3].map(get_row), [4, 5, 6, 7].map(get_row));
        let cells = self.ratios[features.clone()].iter_mut().zip(&self.limits[features.clone()]);
        for (index, (ratio, [centre, upper, lower])) in cells.enumerate() {
            let sum = add_rows(current, index) - centre;
            *ratio = sum * if sum > 0.0 { *upper } else { -lower };
        }
        if is_healthy && count >= 2 * WINDOW_BLOCKS {
            self.moments[features]
                .iter_mut()
                .enumerate()
                .for_each(|(index, x)| x.add(add_rows(previous, index)));
        }
    }
}

/// The moving sums of one group of features.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct MovingSums {
    /// The baseline's mean of each feature per step.
    means: Vec<f32>,
    /// By increasing length.
    pub levels: Vec<Level>,
    /// The false alarms per step of the whole group.
    false_alarm_rate: f32,
}

impl MovingSums {
    /// Sums without history or limits.
    pub fn new(means: Vec<f32>, block_length: usize, false_alarm_rate: f64) -> Self {
        let lengths = std::iter::successors(Some(block_length), |x| Some(2 * x));
        let make_level = |block_length| Level {
            block_length,
            block_count: 0,
            blocks: vec![0.0; 2 * WINDOW_BLOCKS * means.len()],
            moments: vec![Moments::default(); means.len()],
            limits: vec![[0.0; 3]; means.len()],
            next_update: usize::MAX,
            ratios: vec![0.0; means.len()],
        };
        let levels = lengths
            .take_while(|x| WINDOW_BLOCKS * x <= MAX_WINDOW_LENGTH)
            .map(make_level)
            .collect();
        Self { means, levels, false_alarm_rate: false_alarm_rate as f32 }
    }

    /// Appends a shortest block, with the sum and the step count of each feature. Returns the
    /// number of levels that have a new block.
    #[inline(always)]
    pub fn push_block(&mut self, cells: &[[f32; 2]]) -> usize {
        for index in 0..self.levels.len() {
            let (shorter, rest) = self.levels.split_at_mut(index);
            let level = &mut rest[0];
            let row = &mut level.blocks[level.block_count % (2 * WINDOW_BLOCKS) * cells.len()..]
                [..cells.len()];
            match shorter.last() {
                None => row
                    .iter_mut()
                    .zip(cells)
                    .zip(&self.means)
                    .for_each(|((x, [sum, count]), mean)| *x = sum - mean * count),
                Some(last) if last.block_count.is_multiple_of(2) => {
                    row.iter_mut()
                        .zip(last.get_block(0))
                        .zip(last.get_block(1))
                        .for_each(|((x, a), b)| *x = a + b);
                }
                Some(_) => return index,
            }
            level.block_count += 1;
        }
        self.levels.len()
    }

    /// Updates the ratios of `features` at one level, and learns from them if they are healthy.
    #[inline(always)]
    pub fn evaluate(&mut self, level: usize, features: Range<usize>, is_healthy: bool) {
        self.levels[level].evaluate(features, is_healthy);
    }

    /// Clears the history of `features`.
    pub fn clear(&mut self, features: impl Iterator<Item = usize> + Clone) {
        for level in &mut self.levels {
            let rows = level.blocks.chunks_mut(self.means.len()).chain([&mut level.ratios[..]]);
            rows.for_each(|row| features.clone().for_each(|feature| row[feature] = 0.0));
        }
    }

    /// Whether the limits of a level are due to be recomputed.
    #[inline(always)]
    pub fn has_stale_limits(&self, level: usize) -> bool {
        self.levels[level].block_count >= self.levels[level].next_update
    }

    /// Recomputes the limits of one level.
    pub fn update_limits(&mut self, index: usize, features: &[Feature]) {
        let level_count = self.levels.len() as f32;
        let level = &mut self.levels[index];
        level.next_update = level.block_count + 1 + level.block_count / 8;
        // Both sides of every length share the rate.
        let probability = self.false_alarm_rate * level.block_length as f32 / level_count / 2.0;
        for (feature, (limits, own)) in level.limits.iter_mut().zip(&level.moments).enumerate() {
            let (Feature { range, skew_margin, min_window_length, prior, .. }, count) =
                (features[feature], own.count / WINDOW_BLOCKS as f32);
            if count < MIN_WINDOW_COUNT || WINDOW_BLOCKS * level.block_length < min_window_length {
                continue;
            }
            // Overlapping windows have half as many degrees of freedom again as disjoint ones.
            let (degrees, variance) = (1.5 * count, own.variance * (count + 1.0) / (count - 1.0));
            let z = compute_normal_quantile(probability * prior);
            let t = (degrees * ((z * z / (degrees - 0.5)).min(20.0).exp() - 1.0)).sqrt();
            let (deviation, expected_extreme) =
                (variance.sqrt(), compute_normal_quantile(1.0 / own.count));
            let window_length = (WINDOW_BLOCKS * level.block_length) as f32;
            let min_limit = (t * deviation + skew_margin)
                .max(MIN_EVENT_COUNT * range)
                .max(MIN_RELATIVE_CHANGE * self.means[feature].abs() * window_length);
            let get_limit = |extreme: f32| {
                // The further an extreme exceeds a Gaussian's, the heavier the tail.
                let exponent = (extreme / (expected_extreme * deviation + f32::MIN_POSITIVE))
                    .clamp(1.0, MAX_TAIL_EXPONENT);
                let limit = min_limit.max(extreme * (z / expected_extreme).max(1.0).powf(exponent));
                limit * (1.0 + SHORT_BASELINE_MARGIN / (count * window_length).sqrt())
            };
            *limits = [
                own.mean,
                get_limit(own.max - own.mean).recip(),
                -get_limit(own.mean - own.min).recip(),
            ];
        }
    }
}

/// The value that a standard Gaussian exceeds with a small `probability`, to within 2%.
fn compute_normal_quantile(probability: f32) -> f32 {
    let square = -2.0 * probability.clamp(1e-37, 0.01).ln();
    (square - (std::f32::consts::TAU * square).ln()).sqrt()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn sums_and_moments_match_those_of_plain_windows() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let blocks: Vec<f32> = (0..512).map(|_| f32::from(rng.random_range(0..9u8))).collect();
        let mut sums = MovingSums::new(vec![0.5], 64, 1e-5);
        sums.levels.iter_mut().for_each(|level| level.limits[0] = [0.0, 1.0, -1.0]);
        for &block in &blocks {
            (0..sums.push_block(&[[block, 8.0]]))
                .for_each(|level| sums.evaluate(level, 0..1, true));
        }
        for (index, level) in sums.levels.iter().enumerate() {
            let windows = blocks.windows(WINDOW_BLOCKS << index).step_by(1 << index);
            let totals: Vec<f32> = windows.map(|x| x.iter().map(|x| x - 4.0).sum()).collect();
            assert_eq!(level.ratios[0], totals[totals.len() - 1]);
            let learned = ndarray::aview1(&totals[..totals.len() - WINDOW_BLOCKS]);
            let moments = level.moments[0];
            assert_eq!(
                (moments.count, moments.max),
                (learned.len() as f32, learned.fold(0.0, |a, b| b.max(a)))
            );
            assert!((moments.variance / learned.var(0.0) - 1.0).abs() < 1e-4);
        }
    }
}
