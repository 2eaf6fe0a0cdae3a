//! One channel of a stream: its model, and the limits on its single steps.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::model::{Deseasonalized, MAX_ORDER, Model, Residuals};
use crate::data::scaling::Scaling;
use crate::features::filter::estimate_scaling;
use crate::stats::tail::{MAX_EXCESS_COUNT, Tail};

/// The shapes of the Weibull tails. That of runs is heavier, as a sparse channel shows few.
const SPIKE_EXPONENT: f64 = 1.0;
const RUN_EXPONENT: f64 = 0.25;
/// A limit is at least this many times the largest healthy value.
const RECORD_FACTOR: f64 = 1.4;
/// The peaks of this many steps count as one.
const PEAK_BLOCK_LENGTH: u64 = 4;
/// The smallest threshold of a tail: of innovations in their scale, and of run lengths.
const MIN_SPIKE: f64 = 2.0;
const MIN_RUN: f64 = 4.0;
/// A channel is sparse if fewer than one step in this many changes its value.
const SPARSITY: usize = 20;
/// A stream without times may start at any phase. Its first steps, up to this many, move the phase
/// if that lowers their squared deviations by this many variances and by a fifth.
const ALIGNED_STEPS: usize = 128;
const MIN_ALIGNMENT_GAIN: f64 = 25.0;
/// The smallest scale of residuals, in standard deviations of the values.
const MIN_SCALE: f64 = 1e-6;

/// A limit on a positive statistic, from the tail of its healthy peaks.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PeakLimit {
    /// The largest, in decreasing order.
    peaks: Vec<f64>,
    /// The current limit.
    pub value: f64,
}

impl PeakLimit {
    fn new(min_peak: f64) -> Self {
        Self { peaks: vec![min_peak], value: f64::INFINITY }
    }

    /// Returns whether `peak` is among the largest.
    fn add_peak(&mut self, peak: f64) -> bool {
        let has_room = self.peaks.len() <= MAX_EXCESS_COUNT;
        if has_room {
            self.peaks.push(self.peaks[self.peaks.len() - 1]);
        }
        insert_sorted(&mut self.peaks, peak) || has_room
    }

    /// Sets the limit that as many steps as were seen exceed `expected_count` times.
    fn update(&mut self, expected_count: f64, exponent: f64) {
        let tail = Tail::fit_largest(&self.peaks, exponent);
        let record = self.peaks[0];
        self.value = tail.get_critical_value(expected_count).max(RECORD_FACTOR * record);
    }
}

/// Inserts `value` into the decreasing `values` and drops the last, if that is smaller.
fn insert_sorted(values: &mut Vec<f64>, value: f64) -> bool {
    let is_larger = value > values[values.len() - 1];
    if is_larger {
        values.pop();
        values.insert(values.partition_point(|&x| x > value), value);
    }
    is_larger
}

/// The state of one channel.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Channel {
    model: Model,
    /// The reciprocal scales of the deviations and of the innovations.
    factors: [f64; 2],
    /// On the size of a scaled innovation.
    pub spike_limit: PeakLimit,
    /// On `run_length`.
    pub run_limit: PeakLimit,
    /// The number of consecutive observations of the last value.
    pub run_length: f64,
    last_value: f64,
    /// The steps that have been read since the baseline, and what is added to their times.
    stream_length: usize,
    time_offset: i64,
    block_peak: f64,
    healthy_count: u64,
    /// The latest values, each with its deviation from the season and the level in the data's units.
    pub history: VecDeque<[f64; 2]>,
    /// That at the end of the baseline.
    pub baseline_history: Vec<[f64; 2]>,
}

/// What is the same for all channels at one step.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// The time, in sampling intervals.
    pub time: i64,
    /// Whether the stream's own times gave it.
    pub is_timed: bool,
    /// The probability per step that one limit is exceeded.
    pub false_alarm_rate: f64,
    /// The length of `Channel::history`.
    pub history_length: usize,
}

impl Channel {
    /// The channel at the start of the baseline `values`, and what it needs to replay them.
    pub fn fit(values: &[f64], times: &[i64], periods: Option<&[f64]>) -> (Self, Deseasonalized) {
        let (model, baseline) = Model::fit(values, times, periods);
        let mut pilot = model.clone();
        let compute = |(&value, &variance): (&f64, &f64)| {
            let residuals = pilot.compute_residuals(value, variance);
            pilot.advance(residuals.deviation, residuals.deviation, true);
            (residuals.deviation, residuals.innovation)
        };
        let residuals: (Vec<_>, Vec<_>) =
            baseline.values.iter().zip(&baseline.variances).map(compute).unzip();
        // In a channel that seldom changes, the rare residuals are the scale and no outliers.
        let change_count = values.windows(2).filter(|x| x[0] != x[1]).count();
        let estimator = if SPARSITY * change_count < values.len() {
            Scaling::classical
        } else {
            Scaling::typical
        };
        let get_factor = |values: Vec<f64>| {
            let spread = estimate_scaling(&values, estimator).map_or(0.0, |x| x.spread);
            if spread > 0.0 { spread.max(MIN_SCALE).recip() } else { 1.0 }
        };
        let channel = Self {
            model,
            factors: [residuals.0, residuals.1].map(get_factor),
            spike_limit: PeakLimit::new(MIN_SPIKE),
            run_limit: PeakLimit::new(MIN_RUN),
            run_length: 0.0,
            last_value: f64::NAN,
            stream_length: 0,
            time_offset: 0,
            block_peak: 0.0,
            healthy_count: 0,
            history: VecDeque::new(),
            baseline_history: Vec::new(),
        };
        (channel, baseline)
    }

    /// Sets the limits, once the baseline has been replayed.
    pub fn finish_baseline(&mut self, context: Context) {
        self.run_limit.add_peak(self.run_length);
        self.spike_limit.add_peak(self.block_peak);
        self.update_limits(context);
        self.baseline_history = self.history.iter().copied().collect();
    }

    /// Whether the last value has been repeated beyond the limit.
    #[inline(always)]
    pub fn is_stuck(&self) -> bool {
        self.run_length >= self.run_limit.value
    }

    /// Recomputes both limits.
    fn update_limits(&mut self, context: Context) {
        let expected_count = (self.healthy_count.max(1) as f64 * context.false_alarm_rate).min(1.0);
        self.spike_limit.update(expected_count, SPIKE_EXPONENT);
        self.run_limit.update(expected_count, RUN_EXPONENT);
    }

    /// Reads a value of the stream, and returns its scaled residuals.
    #[inline(always)]
    pub fn observe(&mut self, value: f64, is_healthy: bool, context: Context) -> Residuals {
        if self.stream_length < ALIGNED_STEPS && !context.is_timed {
            self.align_phase(value, context.time);
        }
        self.stream_length = self.stream_length.saturating_add(1);
        let time = context.time.saturating_add(self.time_offset);
        let (season, variance) = self.model.predict_season(time);
        let deseasonalized = self.model.standardize(value) - season;
        let residual = deseasonalized - self.model.get_level();
        let residuals = self.replay(value, deseasonalized, variance, is_healthy, context);
        if is_healthy && residuals.innovation.abs() <= self.spike_limit.value {
            self.model.learn(time, residual);
        }
        residuals
    }

    /// Chooses `time_offset` by least squares on the stream so far, which ends with `value` at `time`.
    fn align_phase(&mut self, value: f64, time: i64) {
        let earlier = self.history.iter().rev().take(self.stream_length).map(|x| x[0]);
        let values: Vec<f64> = [value]
            .into_iter()
            .chain(earlier)
            .map(|x| self.model.standardize(x) - self.model.get_level())
            .collect();
        let compute_error = |offset: i64| {
            let deviations = values
                .iter()
                .zip(0..)
                .map(|(x, age)| x - self.model.predict_season(time + offset - age).0);
            (deviations.fold(0.0, |sum, x| sum + (x * self.factors[0]).powi(2).max(0.0)), offset)
        };
        let (current, _) = compute_error(0);
        self.time_offset = 0;
        if current > MIN_ALIGNMENT_GAIN
            && let Some((error, offset)) =
                (0..self.model.get_period()).map(compute_error).min_by(|a, b| a.0.total_cmp(&b.0))
            && current - error > MIN_ALIGNMENT_GAIN.max(error / 4.0)
        {
            self.time_offset = offset;
        }
    }

    /// Reads a value whose season is known, as those of the baseline are.
    #[inline(always)]
    pub fn replay(
        &mut self,
        value: f64,
        deseasonalized: f64,
        variance: f64,
        is_healthy: bool,
        context: Context,
    ) -> Residuals {
        if self.history.len() == context.history_length {
            self.history.pop_front();
        }
        self.history.push_back([
            value,
            self.model.scale_deviation(deseasonalized - self.model.get_level()),
        ]);
        let Residuals { deviation: raw_deviation, mut innovation } =
            self.model.compute_residuals(deseasonalized, variance);
        // The stream need not continue the baseline, whose last steps the autoregression holds.
        let marginal = raw_deviation * self.factors[0] / self.factors[1];
        if (1..=MAX_ORDER).contains(&self.stream_length) && marginal.abs() < innovation.abs() {
            // Deviations are correlated, so only one that is a spike by itself is kept.
            let is_spike = marginal.abs() * self.factors[1] > self.spike_limit.value;
            innovation = if is_spike { marginal } else { 0.0 };
        }
        let size = innovation.abs() * self.factors[1];
        let is_spike = size > self.spike_limit.value;
        // The level and the sums read a spike as a value at the limit.
        let excess =
            if is_spike { innovation * (1.0 - self.spike_limit.value / size) } else { 0.0 };
        let deviation = (raw_deviation - excess).max(-raw_deviation.abs()).min(raw_deviation.abs());
        self.model.advance(raw_deviation, deviation, is_healthy && !is_spike);
        if !value.is_nan() {
            let ended_run =
                if value == self.last_value { 0.0 } else { std::mem::take(&mut self.run_length) };
            (self.run_length, self.last_value) = (self.run_length + 1.0, value);
            if is_healthy && !is_spike {
                self.learn_peaks(size, ended_run, context);
            }
        }
        Residuals {
            deviation: deviation * self.factors[0],
            innovation: innovation * self.factors[1],
        }
    }

    #[inline(always)]
    fn learn_peaks(&mut self, size: f64, ended_run: f64, context: Context) {
        (self.healthy_count, self.block_peak) = (self.healthy_count + 1, self.block_peak.max(size));
        let mut is_stale = ended_run > 0.0
            && ended_run <= self.run_limit.value
            && self.run_limit.add_peak(ended_run);
        if self.healthy_count.is_multiple_of(PEAK_BLOCK_LENGTH) {
            is_stale |= self.spike_limit.add_peak(std::mem::take(&mut self.block_peak));
        }
        if is_stale && !self.baseline_history.is_empty() {
            self.update_limits(context);
        }
    }
}
