//! Which channels a halfspace uses when a window has more coordinates than a pair supports.

use crate::data::scaling::Scaling;
use crate::hypothesis::Pair;
use crate::hypothesis::linear::{self, Profile};
use crate::solver::seeds::gaussian_gap;

/// Where coordinates must be chosen, this many are allowed if the windows support them at all.
const FEW_COORDINATES: usize = 8;
/// Beyond those, each takes four times the windows that it would take without a choice.
const WINDOWS_PER_CHOSEN_COORDINATE: usize = 4 * linear::WINDOWS_PER_COORDINATE;

/// A whitening of so many coordinates costs little beside the search.
const CHEAP_COORDINATES: usize = 32;

/// Keeps the ratios of variances finite for constant channels.
const LEAST_VARIANCE: f64 = 1e-9;

/// How many coordinates a halfspace may use when the window has too many. Choosing them is itself
/// a way to overfit, so this is less than the dimension that would be searched whole.
pub fn coordinate_limit(windows: usize) -> usize {
    let few = linear::supported_dimension(windows).min(FEW_COORDINATES);
    few.max(windows / WINDOWS_PER_CHOSEN_COORDINATE).min(linear::MAX_DIMENSION)
}

/// How many of those `limit` coordinates a search uses for windows of `length` steps. Whitening
/// them takes most of its time, so the lengths that weigh little get fewer.
pub fn coordinates_used(limit: usize, length: usize) -> usize {
    (2 * limit / length).max(CHEAP_COORDINATES).min(limit)
}

/// For each window length, how well each channel alone might tell the two series apart.
pub fn promises(pair: &Pair<Profile>, scalings: &[Scaling]) -> Vec<Vec<f64>> {
    let [x, y] = [0, 1].map(|side| {
        pair.prepared[side].outline(pair.series[side], pair.shape(pair.depth), pair.control)
    });
    let mut gaps = vec![vec![0.0; scalings.len()]; pair.depth];
    for (channel, shared) in scalings.iter().enumerate() {
        let own = pair.prepared.map(|profile| profile.scalings[channel]);
        let units = own.map(|own| own.spread * shared.inverse());
        let mean =
            |side: usize, mean: f64| shared.standardizer()(own[side].centre) + mean * units[side];
        let variance = |side: usize, variance: f64| variance * units[side].powi(2) + LEAST_VARIANCE;
        let ratio = |x: f64, y: f64| {
            variance(0, x).max(variance(1, y)) / variance(0, x).min(variance(1, y))
        };
        let ((x_mean, x_variance), (y_mean, y_variance)) = (x.levels[channel], y.levels[channel]);
        let shift = (mean(0, x_mean) - mean(1, y_mean))
            / variance(0, x_variance).midpoint(variance(1, y_variance)).sqrt();
        let (mut largest, mut gap) = (0.0, 0.0);
        for (steps, gaps) in gaps.iter_mut().enumerate() {
            // Single steps borrow the ranking of pairs, which are likely to inherit their witness.
            let span = steps.saturating_sub(1);
            let both = x.spreads[span][channel].zip(y.spreads[span][channel]);
            let ratio = both
                .map_or(1.0, |(x, y)| ratio(x[0], y[0]).max(ratio(x[1], y[1])))
                .max(ratio(x_variance, y_variance));
            if ratio > largest {
                (largest, gap) = (ratio, gaussian_gap(shift, ratio));
            }
            gaps[channel] = gap;
        }
    }
    gaps
}

/// The `count` channels with the largest promises, in their own order.
pub fn best_channels(promises: &[f64], count: usize) -> Vec<usize> {
    let mut channels: Vec<usize> = (0..promises.len()).collect();
    if count < channels.len() {
        channels.select_nth_unstable_by(count, |&a, &b| {
            promises[b].total_cmp(&promises[a]).then(a.cmp(&b))
        });
    }
    channels.truncate(count);
    channels.sort_unstable();
    channels
}
