//! The prediction of one channel: its seasons, a level that is an exponential mean, and an
//! autoregression on the deviations from both.

use serde::{Deserialize, Serialize};

use super::profile::{Profile, find_period};
use crate::data::scaling::Scaling;
use crate::features::filter::estimate_scaling;
use crate::stats::autoregression::{Design, Fit, make_windows};

/// The highest order of the autoregression, and the steps that each coefficient needs.
pub const MAX_ORDER: usize = 16;
const STEPS_PER_COEFFICIENT: usize = 32;
/// The order with which gains of the level are compared.
const PILOT_ORDER: usize = 4;
/// A level is remembered for at most the healthy steps over this, as they rule out no slower drift.
const MIN_RELATIVE_GAIN: f64 = 4.0;
/// Fits read values that are clipped to this many standard deviations.
const FIT_RANGE: f64 = 6.0;
/// The last steps of a baseline that a period and the dynamics are chosen on.
const MAX_SEARCHED_STEPS: usize = 1 << 17;
const MAX_FITTED_STEPS: usize = 1 << 15;
/// Standardized values are clipped here, so that no sum overflows.
const MAX_VALUE: f64 = 1e30;

/// How far one step is from its predictions. Both are NaN at a gap.
#[derive(Clone, Copy, Debug)]
pub struct Residuals {
    /// From the season and the level.
    pub deviation: f64,
    /// From those and the autoregression.
    pub innovation: f64,
}

/// The fitted model of a channel, with its state. Its units are those of `Model::standardize`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Model {
    centre: f64,
    /// 0 while the channel has had one value only.
    unit: f64,
    profiles: Vec<Profile>,
    level: f64,
    gain: f64,
    /// The latest first, as are `deviations`.
    coefficients: [f64; MAX_ORDER],
    deviations: [f64; MAX_ORDER],
    healthy_count: f64,
}

/// A baseline, as the fitted model would have read it.
#[derive(Clone, Debug)]
pub struct Deseasonalized {
    /// The standardized values less their leave-one-out seasons.
    pub values: Vec<f64>,
    /// The relative variance of each of those seasons.
    pub variances: Vec<f64>,
}

impl Model {
    /// Fits `values`, which are at `times`. Without `periods`, one is searched for.
    pub fn fit(values: &[f64], times: &[i64], periods: Option<&[f64]>) -> (Self, Deseasonalized) {
        let Scaling { centre, spread } = estimate_scaling(values, Scaling::typical)
            .unwrap_or(Scaling { centre: f64::NAN, spread: 0.0 });
        let mut model = Self {
            centre,
            unit: spread,
            profiles: Vec::new(),
            level: 0.0,
            gain: 0.0,
            coefficients: [0.0; MAX_ORDER],
            deviations: [0.0; MAX_ORDER],
            healthy_count: values.len() as f64,
        };
        let values: Vec<f64> = values.iter().map(|&x| model.standardize(x)).collect();
        let clip = |x: &f64| x.clamp(-FIT_RANGE, FIT_RANGE);
        let (mut clipped, mut variances): (Vec<_>, _) =
            (values.iter().map(clip).collect(), vec![0.0; values.len()]);
        let detected = || find_period(&spread_over_time(&clipped, times)).map(|x| x as f64);
        for period in periods.map_or_else(|| detected().into_iter().collect(), <[f64]>::to_vec) {
            model.profiles.push(Profile::remove(&mut clipped, &mut variances, times, period));
        }
        model.fit_dynamics(&clipped[clipped.len().saturating_sub(MAX_FITTED_STEPS)..]);
        model.level = compute_initial_level(&clipped, model.get_gain(true));
        let values = values
            .iter()
            .zip(clipped)
            .map(|(value, residual)| value - clip(value) + residual)
            .collect();
        (model, Deseasonalized { values, variances })
    }

    /// Chooses the gain of the level, and then the order of the autoregression, by BIC.
    fn fit_dynamics(&mut self, values: &[f64]) {
        let count = values.iter().filter(|x| !x.is_nan()).count();
        let fit = |gain: f64, order: usize| -> Fit {
            let mut level = compute_initial_level(values, gain);
            let subtract_level = |value: &f64| {
                let deviation = value - level;
                level += if value.is_nan() { 0.0 } else { gain * deviation };
                deviation
            };
            let deviations: Vec<f64> = values.iter().map(subtract_level).collect();
            let design = Design::new(make_windows(&deviations, order), None)
                .expect("windows have a response");
            design.build_equations(None).expect("there are no weights").solve()
        };
        let compute_bic = |sum: f64, parameter_count: usize| {
            count as f64 * sum.ln() + parameter_count as f64 * (count as f64).ln()
        };
        let max_order = MAX_ORDER.min(count / STEPS_PER_COEFFICIENT);
        let gains =
            (1..12).map(|x| 0.5f64.powi(x)).filter(|gain| gain * count as f64 > MIN_RELATIVE_GAIN);
        let rate_gain = |gain: f64| {
            let order = PILOT_ORDER.min(max_order);
            (compute_bic(fit(gain, order).residual_sums[order], usize::from(gain > 0.0)), gain)
        };
        self.gain = [0.0]
            .into_iter()
            .chain(gains)
            .map(rate_gain)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0.0, |x| x.1);
        let sums = fit(self.gain, max_order).residual_sums;
        let order = (0..=max_order)
            .min_by(|&a, &b| compute_bic(sums[a], a).total_cmp(&compute_bic(sums[b], b)))
            .unwrap_or(0);
        self.coefficients[..order].copy_from_slice(&fit(self.gain, order).coefficients[1..]);
    }

    fn get_gain(&self, is_healthy: bool) -> f64 {
        if is_healthy {
            self.gain.max(MIN_RELATIVE_GAIN / (self.healthy_count + MIN_RELATIVE_GAIN))
        } else {
            self.gain
        }
    }

    /// A value's z-score. A channel that was constant takes its unit from its first other value:
    /// 1 if it counts, and else the size of that change.
    pub fn standardize(&mut self, value: f64) -> f64 {
        self.centre = if self.centre.is_nan() { value } else { self.centre };
        let half = value / 2.0 - self.centre / 2.0;
        if self.unit == 0.0 && half.abs() > 0.0 {
            self.unit =
                if (2.0 * half).fract() == 0.0 { 1.0 } else { (2.0 * half.abs()).min(f64::MAX) };
        }
        if half == 0.0 { 0.0 } else { (half / self.unit * 2.0).clamp(-MAX_VALUE, MAX_VALUE) }
    }

    /// A standardized deviation in the data's units.
    pub fn scale_deviation(&self, deviation: f64) -> f64 {
        deviation * self.unit
    }

    /// The season at `time`, and its variance relative to that of one value.
    pub fn predict_season(&self, time: i64) -> (f64, f64) {
        self.profiles
            .iter()
            .map(|x| x.predict(time))
            .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1))
    }

    /// The residuals of a standardized `value` less its season, whose relative variance is given.
    #[inline(always)]
    pub fn compute_residuals(&self, value: f64, variance: f64) -> Residuals {
        let deviation = match variance {
            0.0 => value - self.level,
            _ => (value - self.level) / (1.0 + variance).sqrt(),
        };
        let mut sums = [0.0; 4];
        for (index, (a, b)) in self.coefficients.iter().zip(&self.deviations).enumerate() {
            sums[index % 4] += a * b;
        }
        Residuals { deviation, innovation: deviation - ((sums[0] + sums[1]) + (sums[2] + sums[3])) }
    }

    /// Moves past a step with this `deviation`, of which the level reads `level_deviation`. A gap repeats the last one.
    #[inline(always)]
    pub fn advance(&mut self, deviation: f64, level_deviation: f64, is_healthy: bool) {
        self.deviations.copy_within(..MAX_ORDER - 1, 1);
        if !deviation.is_nan() {
            self.deviations[0] = deviation;
            // The floor of the gain stands for slow drift, which no single value shows.
            let extra_gain = self.get_gain(is_healthy) - self.gain;
            self.level += self.gain * level_deviation
                + extra_gain * level_deviation.clamp(-FIT_RANGE, FIT_RANGE);
        }
    }

    /// Learns from a healthy step of the stream, which is `residual` from its season and level.
    pub fn learn(&mut self, time: i64, residual: f64) {
        self.healthy_count += 1.0;
        self.profiles.iter_mut().for_each(|profile| profile.update(time, residual));
    }

    /// The steps of the longest season, or 0.
    pub fn get_period(&self) -> i64 {
        self.profiles.iter().map(Profile::count_phases).max().unwrap_or(0) as i64
    }

    /// The level.
    pub fn get_level(&self) -> f64 {
        self.level
    }
}

/// The mean of the first values, over the memory of a level with this `gain`.
fn compute_initial_level(values: &[f64], gain: f64) -> f64 {
    let first = values.iter().filter(|x| !x.is_nan()).take(gain.recip() as usize);
    let (sum, count) = first.fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// The last of `values` on the grid of their `times`, with NaN at skipped ones.
fn spread_over_time(values: &[f64], times: &[i64]) -> Vec<f64> {
    let last = times[times.len() - 1];
    let first = times[0].max(last + 1 - MAX_SEARCHED_STEPS as i64);
    let mut grid = vec![f64::NAN; (last + 1 - first) as usize];
    for (&value, &time) in values.iter().zip(times).filter(|x| *x.1 >= first) {
        grid[(time - first) as usize] = value;
    }
    grid
}
