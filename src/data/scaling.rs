//! The location and spread of a channel.

use std::borrow::Cow;

use super::series::scattered;
use crate::runtime::sort::{float_key, key_float};

/// A gross outlier lies more than this many times as far from the median as the bulk reaches. That
/// is about 25 standard deviations of a Gaussian, which heavy tails and bursts seldom give.
const GROSS: f64 = 10.0;
/// The least spread: its reciprocal, and small multiples of that, stay finite.
pub const LEAST_SPREAD: f64 = 1e-300;

/// Where a channel's values lie and how widely they spread. A constant channel has spread 0.
///
/// Every formula here commutes exactly with scaling by a power of two, and none squares a raw
/// value, so results do not depend on the data's units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    /// The value that maps to 0.
    pub centre: f64,
    /// The distance from the centre that maps to 1.
    pub spread: f64,
}

impl Scaling {
    fn new(centre: f64, spread: f64) -> Self {
        let spread = if spread > 0.0 { spread.clamp(LEAST_SPREAD, f64::MAX) } else { 0.0 };
        Self { centre, spread }
    }

    /// The mean and the standard deviation. The order of the sums is fixed, since checkpoints hold
    /// a hash of standardised values.
    pub fn classical(values: &[f64]) -> Self {
        let origin = values[0] / 2.0;
        // Rounding keeps order, so the farthest value is one of the extremes.
        let reach =
            extremes(values).iter().fold(0.0, |most: f64, v| most.max((v / 2.0 - origin).abs()));
        let inverse = Self::new(0.0, reach).inverse();
        let scaled = |value: f64| (value / 2.0 - origin) * inverse;
        let mean = mean_of(values, scaled);
        let deviation =
            mean_of(values, |value| (scaled(value) - mean) * (scaled(value) - mean)).sqrt();
        let unit = Self::new(0.0, reach).spread;
        Self::new(2.0 * (origin + mean * unit), 2.0 * (deviation * unit))
    }

    /// The mean and the standard deviation of all values but gross outliers. Without any, it is
    /// [`classical`](Self::classical) to the bit.
    pub fn typical(values: &[f64]) -> Self {
        Self::classical(&without_gross_outliers(values))
    }

    /// The median and a spread that outliers cannot inflate, from a few hundred of the values.
    pub fn robust(values: &[f64]) -> Self {
        /// Enough to place the median within about a tenth of a standard deviation.
        const PROBES: usize = 255;
        /// Nine tenths of a Gaussian lie within this many standard deviations.
        const GAUSSIAN_REACH: f64 = 1.645;
        let probes = scattered(values.len(), PROBES).map(|t| values[t]);
        let (centre, mut reach) = median_and_reach(probes.collect(), 90);
        if reach == 0.0 {
            // A sparse channel: the rare values are its signal.
            let rare = values.iter().filter(|&&value| value != centre);
            let mut probes: Vec<f64> =
                rare.take(PROBES).map(|value| (value - centre).abs()).collect();
            probes.sort_unstable_by(f64::total_cmp);
            reach = probes.get(probes.len() / 2).copied().unwrap_or(0.0);
        }
        Self::new(centre, reach / GAUSSIAN_REACH)
    }

    /// The scaling of an equal mixture of channels.
    pub fn mixture(parts: &[Self]) -> Self {
        let (count, origin) = (parts.len() as f64, parts[0].centre / 2.0);
        let half_centre =
            origin + parts.iter().map(|part| (part.centre / 2.0 - origin) / count).sum::<f64>();
        let halves = || {
            parts
                .iter()
                .flat_map(|part| [part.spread / 2.0, (part.centre / 2.0 - half_centre).abs()])
        };
        let unit = Self::new(0.0, halves().fold(0.0, f64::max));
        let variance = halves().map(|half| (half * unit.inverse()).powi(2)).sum::<f64>() / count;
        Self::new(2.0 * half_centre, 2.0 * variance.sqrt() * unit.spread)
    }

    /// One over the spread, or 0 for a constant channel.
    pub fn inverse(self) -> f64 {
        if self.spread > 0.0 { 1.0 / self.spread } else { 0.0 }
    }

    /// The map to standard units, clipped so that products of its results fit in an `f32`.
    #[inline]
    pub fn standardizer(self) -> impl Fn(f64) -> f64 + Copy {
        const CLIP: f64 = 1e12;
        let (centre, inverse) = (self.centre / 2.0, self.inverse() * 2.0);
        move |value| ((value / 2.0 - centre) * inverse).clamp(-CLIP, CLIP)
    }
}

/// All values but the few, if any, that lie [`GROSS`] times as far out as the rest.
pub fn without_gross_outliers(values: &[f64]) -> Cow<'_, [f64]> {
    if fills_its_range(values) {
        return Cow::Borrowed(values);
    }
    let median = Scaling::robust(values).centre;
    let half_distance = |value: &f64| (value / 2.0 - median / 2.0).abs();
    // In a sparse channel the rare values are the signal, so they are judged by each other.
    let mut distances: Vec<f64> = values.iter().map(half_distance).filter(|&d| d > 0.0).collect();
    let most = most_outliers(distances.len());
    if most == 0 {
        return Cow::Borrowed(values);
    }
    let bulk = *distances.select_nth_unstable_by(most, |a, b| b.total_cmp(a)).1;
    let kept = values.iter().copied().filter(|value| half_distance(value) / GROSS <= bulk);
    Cow::Owned(kept.collect())
}

/// The median of `values`, and the distance from it within which `percent` of them lie.
pub fn median_and_reach(values: Vec<f64>, percent: usize) -> (f64, f64) {
    let (count, mut keys): (_, Vec<_>) =
        (values.len(), values.into_iter().map(float_key).collect());
    let median = key_float(*keys.select_nth_unstable(count / 2).1);
    keys.iter_mut().for_each(|key| *key = float_key((key_float(*key) - median).abs()));
    (median, key_float(*keys.select_nth_unstable(count * percent / 100).1))
}

/// How many of `count` values may be outliers: a few and one in a hundred, but at most a tenth.
/// Far values that are more common belong to the process.
fn most_outliers(count: usize) -> usize {
    (3 + count / 100).min(count / 10)
}

/// A quick proof that there is no gross outlier. If the bulk holds values a `2 / GROSS` share of
/// the range apart, it reaches a `1 / GROSS` share of it from any median.
fn fills_its_range(values: &[f64]) -> bool {
    /// Their mean need only fall somewhere within the bulk.
    const PROBES: usize = 16;
    let [low, high] = extremes(values);
    let count = values.len().min(PROBES) as f64;
    let middle: f64 = scattered(values.len(), PROBES).map(|t| values[t] / count).sum();
    let (margin, most) = (high / GROSS - low / GROSS, most_outliers(values.len()));
    let (mut below, mut above) = (0, 0);
    // Counting a chunk takes no branch, unlike searching it.
    values.chunks(64).any(|chunk| {
        below += chunk.iter().filter(|&&value| value < middle - margin).count();
        above += chunk.iter().filter(|&&value| value > middle + margin).count();
        below.min(above) > most
    })
}

/// The mean of a function of the values, summed in order.
fn mean_of(values: &[f64], function: impl Fn(f64) -> f64) -> f64 {
    values.iter().fold(0.0, |sum, &value| sum + function(value)) / values.len() as f64
}

/// The least and the greatest value.
fn extremes(values: &[f64]) -> [f64; 2] {
    /// Extremes that are kept apart, so that the compiler can hold them in vectors.
    const LANES: usize = 8;
    let (chunks, rest) = values.as_chunks::<LANES>();
    let (mut lows, mut highs) = ([f64::MAX; LANES], [f64::MIN; LANES]);
    for chunk in chunks {
        for (lane, &value) in chunk.iter().enumerate() {
            lows[lane] = if lows[lane] < value { lows[lane] } else { value };
            highs[lane] = if highs[lane] > value { highs[lane] } else { value };
        }
    }
    let rest = rest.iter().copied();
    [rest.clone().chain(lows).fold(f64::MAX, f64::min), rest.chain(highs).fold(f64::MIN, f64::max)]
}
