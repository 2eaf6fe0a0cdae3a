//! Which windows of a profile are significant.

use std::ops::Range;

use super::profiles::Profile;
use super::signal::Channel;
use super::windows::{Kind, Statistic};
use crate::stats::tail::{MAX_EXCESS_COUNT, Tail};
use crate::stats::ties::iterate_runs;

/// A reference of n steps may hold this many anomalies of one size, times the root of n. What
/// recurs more often belongs to the process.
const RECURRENCE_FACTOR: f64 = 0.4;
/// Peaks are at least a window, and this many steps, apart.
const MIN_PEAK_DISTANCE: usize = 4;
/// Distances under this share of a profile's radius count as equal. Nearly deterministic processes
/// have rare variants that are far from their neighbours, but only by that standard.
const MIN_RELATIVE_DISTANCE: f32 = 0.5;
/// Added to the length of a run of one value, so that a few ties are no anomaly.
const RUN_OFFSET: f64 = 2.0;

/// Consecutive significant windows of one statistic.
#[derive(Clone, Debug)]
pub struct Exceedance {
    /// The statistic.
    pub statistic: Statistic,
    /// The steps of the windows.
    pub steps: Range<usize>,
    /// The smallest p-value, adjusted for the whole search.
    pub pvalue: f64,
}

/// The size of a search.
#[derive(Clone, Copy, Debug)]
pub struct Multiplicity {
    /// The probability of any exceedance in a recording without an anomaly.
    pub alpha: f64,
    /// The number of channels.
    pub channel_count: usize,
    /// The number of profiles over all channels.
    pub test_count: usize,
    /// The steps of the reference.
    pub reference_length: usize,
    /// The steps of the scored recording.
    pub step_count: usize,
}

/// The null distribution of one statistic.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    tail: Tail,
    /// The factor of an expected count in the reference that gives an adjusted p-value.
    factor: f64,
    /// Larger values are significant.
    critical_value: f64,
}

impl Calibration {
    fn fit(kind: Kind, mut peaks: Vec<f64>, search: Multiplicity) -> Option<Self> {
        // Clipped sums have Gaussian tails, and distances and run lengths may have Pareto ones.
        let exponent = match kind {
            Kind::Mean => 2.0,
            Kind::Spread => 1.5,
            Kind::Value | Kind::Residual => 1.0,
            _ => 0.0,
        };
        let max_count = (RECURRENCE_FACTOR * (search.reference_length as f64).sqrt()) as usize;
        let kept_count = (4 * max_count).max(max_count + 2 * MAX_EXCESS_COUNT);
        if kept_count < peaks.len() {
            peaks.select_nth_unstable_by(kept_count, |a, b| b.total_cmp(a));
            peaks.truncate(kept_count);
        }
        peaks.sort_unstable_by(|a, b| b.total_cmp(a));
        let level = search.alpha / search.test_count as f64;
        let tail = Tail::fit_without_outliers(&peaks, exponent, max_count, level)?;
        let factor =
            (search.test_count * search.step_count) as f64 / search.reference_length as f64;
        Some(Self { tail, factor, critical_value: tail.get_critical_value(search.alpha / factor) })
    }

    /// Fits the peaks of the reference's windows. None if there are too few.
    pub fn from_profile(profile: &Profile, search: Multiplicity) -> Option<Self> {
        let Profile { statistic, reference: values, .. } = profile;
        let radius = statistic.width.max(MIN_PEAK_DISTANCE) / statistic.get_stride();
        let floor = MIN_RELATIVE_DISTANCE * profile.radius;
        let mut peaks: Vec<_> =
            iterate_peaks(values, radius).map(|x| f64::from(x.max(floor))).collect();
        // A constant stretch has one peak, but holds many independent windows.
        let scored = values.iter().filter(|x| !x.is_nan());
        let (count, min) = scored.fold((0, f32::MAX), |(count, min), &x| (count + 1, x.min(min)));
        peaks.resize(peaks.len().max(count / (3 * radius)), f64::from(min.max(floor)));
        Self::fit(statistic.kind, peaks, search)
    }

    fn compute_pvalue(&self, value: f64) -> f64 {
        (self.factor * self.tail.count_exceedances(value)).max(f64::MIN_POSITIVE)
    }

    /// The runs of significant windows in `profile`.
    pub fn find_exceedances(&self, profile: &Profile) -> Vec<Exceedance> {
        let (statistic, stride) = (profile.statistic, profile.statistic.get_stride());
        let is_significant = |value: &f32| f64::from(*value) > self.critical_value;
        let (mut exceedances, mut start) = (Vec::new(), 0);
        for run in profile.get_scored().chunk_by(|a, b| is_significant(a) == is_significant(b)) {
            if is_significant(&run[0]) {
                let pvalue = self.compute_pvalue(run.iter().fold(0.0, |max, &x| x.max(max)).into());
                let steps = start * stride..(start + run.len() - 1) * stride + statistic.width;
                exceedances.push(Exceedance { statistic, steps, pvalue });
            }
            start += run.len();
        }
        exceedances
    }
}

/// The runs of one value in `scored` that are significantly longer than those of `reference`.
pub fn find_long_runs(
    reference: Channel,
    scored: Channel,
    search: Multiplicity,
) -> Vec<Exceedance> {
    let lengths = iterate_runs(reference.values).map(|run| run.count as f64 + RUN_OFFSET).collect();
    let Some(calibration) = Calibration::fit(Kind::Run, lengths, search) else { return Vec::new() };
    let long = iterate_runs(scored.values)
        .filter(|run| run.count as f64 + RUN_OFFSET > calibration.critical_value);
    long.map(|run| Exceedance {
        statistic: Statistic { kind: Kind::Run, width: 1 },
        pvalue: calibration.compute_pvalue(run.count as f64 + RUN_OFFSET),
        steps: run.steps,
    })
    .collect()
}

/// The values above those up to `radius` before them, and not below those up to `radius` after.
pub fn iterate_peaks(values: &[f32], radius: usize) -> impl Iterator<Item = f32> {
    let mut index = 0;
    std::iter::from_fn(move || {
        while let Some(&value) = values.get(index) {
            let (before, after) =
                (&values[index.saturating_sub(radius)..index], &values[index + 1..]);
            let larger = after.iter().take(radius).position(|&x| x > value || value.is_nan());
            index += 1 + larger.unwrap_or(radius);
            if larger.is_none() && !value.is_nan() && !before.iter().any(|&x| x >= value) {
                return Some(value);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn peaks_match_their_definition() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for radius in 1..20 {
            let draw = |_| {
                if rng.random_bool(0.2) { f32::NAN } else { f32::from(rng.random_range(0..30u8)) }
            };
            let values: Vec<f32> = (0..500).map(draw).collect();
            let is_peak = |&(index, &value): &(usize, &f32)| {
                !value.is_nan()
                    && !values[index.saturating_sub(radius)..index].iter().any(|&x| x >= value)
                    && !values[index..].iter().take(radius + 1).any(|&x| x > value)
            };
            let expected: Vec<f32> =
                values.iter().enumerate().filter(is_peak).map(|x| *x.1).collect();
            assert_eq!(iterate_peaks(&values, radius).collect::<Vec<_>>(), expected);
        }
    }
}
