//! The features of the residuals, summed over blocks of steps. Each is bounded, so that single
//! values cannot move its sums far.

use std::f32::consts::TAU;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::alarms::Measure;
use super::model::Residuals;

/// The steps of the shortest blocks of the marginal features, and of those of the dependence.
pub const BLOCK_LENGTHS: [usize; 2] = [4, 64];
/// Innovations are clipped to this many standard deviations, and deviations to that many.
const INNOVATION_RANGE: f32 = 3.0;
const DEVIATION_RANGE: f32 = 12.0;
/// A smaller increment has no sign, so that the rounding errors of a quiet channel have none.
const MIN_SIGNED_SIZE: f32 = 0.3;
/// The marginal features of a channel.
const MARGINAL_COUNT: usize = 5;
/// The skew margin of the lag-one product, and its shortest window. A shorter one would report a
/// shift of the level before the mean does.
const PRODUCT_MARGIN: f32 = 8.0;
const MIN_PRODUCT_WINDOW: usize = 128;
/// The skew margin of a band per step of its period, and the cycles of its shortest window.
const BAND_MARGIN: f32 = 6.0;
const MIN_CYCLE_COUNT: f32 = 16.0;
/// The band-pass filters of a channel: four per octave from `MAX_FREQUENCY`, in cycles per step.
const BAND_COUNT: usize = 24;
const MAX_FREQUENCY: f32 = 0.42;
/// Their bandwidth over their frequency.
const RELATIVE_BANDWIDTH: f32 = 0.18;
/// The most lags at which signs are compared, and the most comparisons between channels.
const MAX_LAG_COUNT: usize = 64;
const MAX_PAIR_COUNT: usize = 1 << 14;

/// The gain and the two feedback coefficients of each resonator. White noise keeps its variance.
static RESONATORS: LazyLock<[[f32; BAND_COUNT]; 3]> = LazyLock::new(|| {
    let get_pole = |band: usize| (-TAU / 2.0 * RELATIVE_BANDWIDTH * get_frequency(band)).exp();
    [
        std::array::from_fn(|band| ((1.0 - get_pole(band).powi(2)) / 2.0).sqrt()),
        std::array::from_fn(|band| {
            (1.0 + get_pole(band).powi(2)) * (TAU * get_frequency(band)).cos()
        }),
        std::array::from_fn(|band| -get_pole(band).powi(2)),
    ]
});

fn get_frequency(band: usize) -> f32 {
    MAX_FREQUENCY * (-0.25 * band as f32).exp2()
}

/// What one feature watches.
#[derive(Clone, Copy, Debug)]
pub struct Feature {
    /// The channel; for a correlation, the later one.
    pub channel: usize,
    /// The measure.
    pub measure: Measure,
    /// The most that one step can add to it.
    pub range: f32,
    /// What the skewness of its sums adds to their limits.
    pub skew_margin: f32,
    /// The steps of its shortest window.
    pub min_window_length: usize,
    /// Its share of its group's false alarms.
    pub prior: f32,
}

/// One channel's sums over the current blocks.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ChannelSums {
    marginals: [f32; MARGINAL_COUNT],
    /// The steps with a value, in the blocks of each group.
    observed_counts: [f32; 2],
    last_deviation: f32,
    /// The last two clipped innovations, and outputs of the resonators.
    inputs: [f32; 2],
    outputs: [[f32; BAND_COUNT]; 2],
    bands: [f32; BAND_COUNT],
    /// A bit per step, the latest lowest: whether the innovation rises, and whether it rises or falls.
    signs: u128,
    observed: u128,
}

impl ChannelSums {
    /// Adds one step.
    #[inline(always)]
    pub fn add(&mut self, residuals: Residuals) {
        let is_observed = !residuals.innovation.is_nan();
        let clip =
            |x: f64, range: f32| if is_observed { (x as f32).clamp(-range, range) } else { 0.0 };
        let innovation = clip(residuals.innovation, INNOVATION_RANGE);
        let terms = [
            innovation,
            clip(residuals.deviation, DEVIATION_RANGE),
            innovation.abs(),
            innovation * self.last_deviation,
            f32::from(!is_observed),
        ];
        self.marginals.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        self.observed_counts = self.observed_counts.map(|x| x + f32::from(is_observed));
        // The offset keeps the outputs of a silent channel from becoming subnormal, which is slow.
        let ([gains, first, second], input) = (&*RESONATORS, innovation - self.inputs[1] + 1e-20);
        let [latest, earlier] = &mut self.outputs;
        for band in 0..BAND_COUNT {
            let output =
                gains[band] * input + first[band] * latest[band] + second[band] * earlier[band];
            (earlier[band], latest[band]) = (latest[band], output);
            self.bands[band] += output.abs() * f32::from(is_observed);
        }
        self.last_deviation = clip(residuals.deviation, INNOVATION_RANGE);
        // Increments have no offset, which would make the signs of a quiet channel all alike.
        let increment = if is_observed { innovation - self.inputs[0] } else { 0.0 };
        self.inputs = [innovation, self.inputs[0]];
        self.signs = self.signs << 1 | u128::from(increment > 0.0);
        self.observed = self.observed << 1 | u128::from(increment.abs() > MIN_SIGNED_SIZE);
    }
}

/// The lags at which signs of different channels are compared, from 0.
fn count_pair_lags(channel_count: usize) -> usize {
    (MAX_PAIR_COUNT / channel_count.pow(2)).min(MAX_LAG_COUNT)
}

/// The leader and the lags of each comparison of signs that `follower` is the later channel of.
fn iterate_leaders(
    follower: usize,
    channel_count: usize,
) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let lag_count = count_pair_lags(channel_count);
    let others = (0..if lag_count > 0 { channel_count } else { 0 }).filter(move |&x| x != follower);
    [(follower, 2..MAX_LAG_COUNT)]
        .into_iter()
        .chain(others.map(move |x| (x, usize::from(x > follower)..lag_count)))
}

/// The features of a `group`: 0 for the marginal ones, and 1 for those of the dependence.
pub fn list_features(group: usize, channel_count: usize) -> Vec<Feature> {
    let mut features = Vec::new();
    for channel in 0..channel_count {
        let mut add = |measure, range, skew_margin, min_window_length, prior| {
            features.push(Feature {
                channel,
                measure,
                range,
                skew_margin,
                min_window_length,
                prior,
            });
        };
        if group == 0 {
            let lag_one = Measure::Correlation { leader: channel, lag: 1 };
            add(Measure::Mean, INNOVATION_RANGE, 0.0, 0, 1.0);
            add(Measure::Mean, DEVIATION_RANGE, 0.0, 0, 1.0);
            add(Measure::Sd, INNOVATION_RANGE, 0.0, 0, 1.0);
            add(lag_one, INNOVATION_RANGE.powi(2), PRODUCT_MARGIN, MIN_PRODUCT_WINDOW, 1.0);
            add(Measure::Missing, 2.0, 0.0, 0, 1.0);
            continue;
        }
        for frequency in (0..BAND_COUNT).map(get_frequency) {
            // An amplitude lasts for a number of cycles.
            let margin = BAND_MARGIN / frequency;
            add(
                Measure::Band { frequency },
                INNOVATION_RANGE,
                margin,
                (MIN_CYCLE_COUNT / frequency) as usize,
                1.0,
            );
        }
        for (leader, lags) in iterate_leaders(channel, channel_count) {
            let weight = if leader == channel { 4.0 } else { 4.0 / channel_count as f32 };
            lags.for_each(|lag| {
                add(Measure::Correlation { leader, lag }, 2.0, 0.0, 0, weight / (lag + 1) as f32)
            });
        }
    }
    let total: f32 = features.iter().map(|x| x.prior).sum();
    features.iter_mut().for_each(|x| x.prior /= total);
    features
}

/// Ends a block of `group`: appends each feature's sum and number of steps to `cells`.
#[inline(always)]
pub fn take_block(group: usize, channels: &mut [ChannelSums], cells: &mut Vec<[f32; 2]>) {
    for index in 0..channels.len() {
        let own = &mut channels[index];
        let count = std::mem::take(&mut own.observed_counts[group]);
        if group == 0 {
            let sums = std::mem::take(&mut own.marginals);
            // The last feature counts gaps.
            let counts = [count, count, count, count, BLOCK_LENGTHS[0] as f32];
            cells.extend(sums.into_iter().zip(counts).map(<[f32; 2]>::from));
            continue;
        }
        let (signs, observed) = (own.signs as u64, own.observed as u64);
        cells.extend(std::mem::take(&mut own.bands).map(|sum| [sum, count]));
        for (leader, lags) in iterate_leaders(index, channels.len()) {
            for lag in lags {
                let both = observed & (channels[leader].observed >> lag) as u64;
                let differing = both & (signs ^ (channels[leader].signs >> lag) as u64);
                let count = both.count_ones() as f32;
                cells.push([count - 2.0 * differing.count_ones() as f32, count]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    /// The sign of each step's increment, or 0 if it has none. A gap reads as 0.
    fn compute_signs(values: &[f32]) -> Vec<f32> {
        let get_sign = |step: usize| {
            let increment = values[step]
                - values[step.saturating_sub(1)].max(f32::MIN)
                    * f32::from(step > 0 && !values[step - 1].is_nan());
            if increment.abs() > MIN_SIGNED_SIZE { increment.signum() } else { 0.0 }
        };
        (0..values.len()).map(get_sign).collect()
    }

    #[test]
    fn sign_products_match_their_definition() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut draw =
            |_| if rng.random_bool(0.1) { f32::NAN } else { rng.random_range(-2.0..2.0) };
        let series: Vec<Vec<f32>> = (0..3).map(|_| (0..128).map(&mut draw).collect()).collect();
        let (mut sums, mut cells) = (vec![ChannelSums::default(); 3], Vec::new());
        for (sums, values) in sums.iter_mut().zip(&series) {
            values
                .iter()
                .for_each(|&x| sums.add(Residuals { deviation: x.into(), innovation: x.into() }));
        }
        take_block(1, &mut sums, &mut cells);
        let (features, signs) =
            (list_features(1, 3), series.iter().map(|x| compute_signs(x)).collect::<Vec<_>>());
        assert_eq!(features.len(), cells.len());
        for (feature, cell) in features.into_iter().zip(cells) {
            if let Measure::Correlation { leader, lag } = feature.measure {
                let products =
                    (64..128).map(|step| signs[feature.channel][step] * signs[leader][step - lag]);
                assert_eq!(cell, [products.clone().sum::<f32>(), products.map(f32::abs).sum()]);
            }
        }
    }

    #[test]
    fn tone_excites_the_band_of_its_frequency() {
        for band in [0, 7, BAND_COUNT - 1] {
            let mut sums = ChannelSums::default();
            for step in 0..4000 {
                let value = f64::from(TAU * get_frequency(band) * step as f32).sin();
                sums.add(Residuals { deviation: value, innovation: value });
            }
            assert_eq!(
                (0..BAND_COUNT).max_by(|&a, &b| sums.bands[a].total_cmp(&sums.bands[b])),
                Some(band)
            );
        }
    }
}
