//! A seasonal profile: the running mean of each phase. Unlike a sum of harmonics it has sharp
//! edges, such as a weekend's, and needs only three cycles.

use serde::{Deserialize, Serialize};

use crate::stats::seasonal::find_lowest_line;

/// The cycles that a detected period needs.
const MIN_CYCLES: f64 = 2.9;
/// A detected season leaves at most this share of the variance, out of sample.
const MAX_ERROR_SHARE: f64 = 0.8;
/// At most this share of what it leaves may be a steady change of the profile.
const MAX_TREND_SHARE: f64 = 0.25;
/// A period that is no day or week at a usual sampling interval must be better by this factor.
const CALENDAR_PREFERENCE: f64 = 1.05;
/// A profile remembers a quarter of the baseline's cycles and at least this many, so that it
/// follows a period that is slightly off.
const MIN_MEMORY: f64 = 8.0;

/// The mean and the number of cycles seen, at each phase of one period.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Profile {
    period: f64,
    phases: Vec<[f64; 2]>,
    max_count: f64,
}

impl Profile {
    /// Fits `values`, which are at `times`, and replaces each by its leave-one-out residual. The
    /// relative variance of its prediction is added to `variances`.
    pub fn remove(values: &mut [f64], variances: &mut [f64], times: &[i64], period: f64) -> Self {
        let cycle_count = values.len() as f64 / period;
        let max_count = (cycle_count / 4.0).max(MIN_MEMORY);
        let mut profile =
            Self { period, phases: vec![[0.0; 2]; period.round() as usize], max_count };
        let (detrended, phases) = (
            remove_line(values, times, period),
            times.iter().map(|&x| profile.get_phase(x)).collect::<Vec<_>>(),
        );
        fold(&detrended, phases.iter().copied(), &mut profile.phases);
        for (step, &phase) in phases.iter().enumerate() {
            let [sum, count] = profile.phases[phase];
            values[step] -= (sum - detrended[step]) / (count - 1.0).max(1.0);
            // A value that is alone at its phase has no prediction.
            variances[step] += (count - 1.0).recip();
        }
        for [mean, count] in &mut profile.phases {
            (*mean, *count) = (*mean / count.max(1.0), count.min(max_count));
        }
        profile
    }

    /// The period, rounded.
    pub fn count_phases(&self) -> usize {
        self.phases.len()
    }

    fn get_phase(&self, time: i64) -> usize {
        let cycles = (time as f64 + 0.5) / self.period;
        (((cycles - cycles.floor()) * self.phases.len() as f64) as usize).min(self.phases.len() - 1)
    }

    /// The mean at `time`, and its variance relative to that of one value.
    pub fn predict(&self, time: i64) -> (f64, f64) {
        let [mean, count] = self.phases[self.get_phase(time)];
        // The variance of an exponential mean is half that of the plain mean of its memory.
        (mean, if count < self.max_count { count.recip() } else { 0.5 / count })
    }

    /// Includes a value at `time` that deviates from its prediction by `residual`.
    pub fn update(&mut self, time: i64, residual: f64) {
        let phase = self.get_phase(time);
        let [mean, count] = &mut self.phases[phase];
        *count = (*count + 1.0).min(self.max_count);
        *mean += residual / *count;
    }
}

/// Adds each of `values` that is no gap to the sum and the count of its phase.
fn fold(values: &[f64], phases: impl Iterator<Item = usize>, sums: &mut [[f64; 2]]) {
    for (value, phase) in values.iter().zip(phases).filter(|x| !x.0.is_nan()) {
        sums[phase] = [sums[phase][0] + value, sums[phase][1] + 1.0];
    }
}

/// `values` less their mean and their slope. That is fitted to the cycles of `period`, in which a
/// season cancels.
fn remove_line(values: &[f64], times: &[i64], period: f64) -> Vec<f64> {
    let end = times[0] as f64
        + ((times[times.len() - 1] - times[0] + 1) as f64 / period).floor() * period;
    let mut sums = [0.0; 5];
    for (&value, &time) in values.iter().zip(times).filter(|x| !x.0.is_nan() && (*x.1 as f64) < end)
    {
        let cycle = ((time - times[0]) as f64 / period).floor() + 0.5;
        let terms = [1.0, cycle, value, cycle * cycle, cycle * value];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    let [_, cycle, mean, square, product] = sums.map(|x| x / sums[0].max(1.0));
    let slope = (product - cycle * mean) / (square - cycle * cycle).max(1e-9);
    let subtract = |(value, time): (&f64, &i64)| {
        value - mean - slope * ((time - times[0]) as f64 / period - cycle)
    };
    values.iter().zip(times).map(subtract).collect()
}

fn is_calendar_period(period: usize) -> bool {
    let is_day = |steps: usize| 1440usize.is_multiple_of(steps);
    is_day(period) || period.is_multiple_of(7) && is_day(period / 7)
}

/// The whole period whose profile has the least leave-one-out error on the consecutive `values`,
/// if it explains enough of them.
pub fn find_period(values: &[f64]) -> Option<usize> {
    let times: Vec<i64> = (0..values.len() as i64).collect();
    let values = remove_line(values, &times, 1.0);
    let compute_error = |period: usize| {
        let mut sums = vec![[0.0; 2]; period];
        values.chunks(period).for_each(|cycle| fold(cycle, 0..period, &mut sums));
        let get_factors = |&[sum, count]: &[f64; 2]| match count > 1.0 {
            true => [count / (count - 1.0), sum / (count - 1.0)],
            false => [1.0, 0.0],
        };
        let factors: Vec<_> = sums.iter().map(get_factors).collect();
        let errors = values.chunks(period).flat_map(|cycle| cycle.iter().zip(&factors));
        let error = errors.fold(0.0, |sum, (x, [a, b])| sum + (a * x - b).powi(2).max(0.0));
        (error * if is_calendar_period(period) { 1.0 } else { CALENDAR_PREFERENCE }, period)
    };
    // The lowest line may be a harmonic of a period that the values hold too few times.
    let line = find_lowest_line(&values).into_iter().flat_map(|frequency| {
        let multiples = (1..=8).map(move |x| (f64::from(x) / frequency).round() as usize);
        multiples.flat_map(|x| x - 1..=x + 1)
    });
    let max_period = (values.len() as f64 / MIN_CYCLES) as usize;
    let calendar = (2..=max_period.min(7 * 1440)).filter(|&x| is_calendar_period(x));
    let candidates = calendar.chain(line.filter(|x| (2..=max_period).contains(x)));
    let max_error = MAX_ERROR_SHARE * values.iter().fold(0.0, |sum, x| sum + (x * x).max(0.0));
    let mut rated: Vec<_> = candidates.map(compute_error).filter(|x| x.0 < max_error).collect();
    rated.sort_by(|a, b| a.0.total_cmp(&b.0));
    rated.into_iter().map(|x| x.1).find(|&x| measure_trend_share(&values, x) < MAX_TREND_SHARE)
}

/// The adjusted share of the variance within phases that a line over the cycles explains. It is
/// high if `period` is only near a multiple of the true one.
fn measure_trend_share(values: &[f64], period: usize) -> f64 {
    let mut sums = vec![[0.0; 6]; period];
    for (cycle, index) in values.chunks(period).zip(0..) {
        let (time, observed) =
            (f64::from(index), || cycle.iter().enumerate().filter(|x| !x.1.is_nan()));
        // A drift of the level is no drift of the phase.
        let mean = if cycle.len() == period {
            observed().map(|x| x.1).sum::<f64>() / observed().count() as f64
        } else {
            0.0
        };
        for (phase, value) in observed().map(|(phase, x)| (phase, x - mean)) {
            let terms = [1.0, time, value, time * time, time * value, value * value];
            sums[phase].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }
    // The sums of squares about the mean and about the line, and the degrees of freedom of each.
    let mut totals = [f64::MIN_POSITIVE; 4];
    for [count, time, value, times, products, squares] in sums.into_iter().filter(|x| x[0] > 2.0) {
        let total = squares - value * value / count;
        let explained = (products - time * value / count).powi(2) / (times - time * time / count);
        let terms = [total + 1e-9, total - explained + 1e-9, count - 1.0, count - 2.0];
        totals.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    1.0 - (totals[1] / totals[3]) / (totals[0] / totals[2])
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn only_exact_periods_are_found() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut find = |season: &dyn Fn(f64) -> f64| {
            find_period(
                &(0..3000)
                    .map(|x| season(f64::from(x)) + rng.random_range(-0.1..0.1))
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(find(&|x| f64::from(x / 96.0 % 7.0 >= 5.0) + x / 1e3), Some(672));
        assert_eq!(find(&|x| (x % 37.0).sqrt()), Some(37));
        assert_eq!(
            find(&|x| (std::f64::consts::TAU * x / 50.2 / 1.001).sin()).filter(|&x| x < 100),
            None
        );
        assert_eq!(find(&|_| 0.0), None);
    }
}
