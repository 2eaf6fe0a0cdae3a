//! The monitor: it passes each step through the channels, the moving sums and the alarms.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{ArrayView1, ArrayView2, s};
use serde::{Deserialize, Serialize};

use super::alarms::{Alarm, AlarmState, HOLD_LENGTH, Measure, Trigger};
use super::channel::{Channel, Context};
use super::features::{BLOCK_LENGTHS, ChannelSums, Feature, list_features, take_block};
use super::model::Deseasonalized;
use super::moving_sums::{MovingSums, WINDOW_BLOCKS};
use crate::error::{Result, require};
use crate::runtime::cancel::Control;
use crate::simd::vectorized;

/// The shares of the false alarm rate: of each group of features, and of each limit on single
/// steps. They add up to more than 1, as the limits are conservative and their statistics overlap.
const GROUP_SHARES: [f64; 2] = [0.8, 0.2];
const STEP_SHARE: f64 = 0.4;
/// A longer run of skipped times counts as this many gaps.
const MAX_SKIPPED_STEPS: i64 = 256;
/// Findings read at most this many steps, and this many values of all channels.
const MAX_HISTORY_LENGTH: usize = 2048;
const MAX_HISTORY_VALUES: usize = 1 << 16;
/// The last steps of a baseline that are read.
const MAX_BASELINE_STEPS: usize = 1 << 20;

/// What the caller asks for.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Request {
    /// The steps per false alarm.
    pub average_run_length: f64,
    /// The seasonal periods in steps, or None to search for one.
    pub periods: Option<Vec<f64>>,
    /// Whether the channels are the indicators of symbols, which share their alarms.
    pub is_symbolic: bool,
}

/// The features of one group, and their range for each alarm state.
#[derive(Clone, Debug)]
struct Layout {
    features: Vec<Feature>,
    ranges: Vec<Range<usize>>,
}

/// The state of a stream. Its size does not grow with the steps.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Monitor {
    channels: Vec<Channel>,
    sums: Vec<ChannelSums>,
    groups: Vec<MovingSums>,
    /// One per channel, or one for all symbols.
    states: Vec<AlarmState>,
    is_symbolic: bool,
    false_alarm_rate: f64,
    /// The time of the next step, unless some are skipped.
    next_time: i64,
    is_timed: bool,
    /// The steps that have been processed, with the baseline's and the skipped ones.
    position: u64,
    /// The steps that have been given since the baseline.
    pub step_count: u64,
    alarm_count: u64,
    spike_ratio: f32,
    #[serde(skip)]
    layouts: OnceLock<[Layout; 2]>,
    #[serde(skip)]
    cells: Vec<[f32; 2]>,
}

impl Monitor {
    /// Fits a `baseline` with a row per channel, whose steps are at the sorted `times`.
    pub fn fit(
        baseline: ArrayView2<f64>,
        times: &[i64],
        request: &Request,
        control: &Control,
    ) -> Result<Self> {
        let is_valid = !baseline.is_empty() && baseline.ncols() == times.len() && times.is_sorted();
        require(is_valid, "the baseline needs sorted times, one per step")?;
        let first = times.len().saturating_sub(MAX_BASELINE_STEPS);
        let (baseline, times) = (baseline.slice(s![.., first..]), &times[first..]);
        let periods = if request.is_symbolic { Some(&[][..]) } else { request.periods.as_deref() };
        let rows = baseline.rows().into_iter().take_while(|_| control.running());
        let (channels, replays): (Vec<_>, Vec<_>) =
            rows.map(|row| Channel::fit(&row.to_vec(), times, periods)).unzip();
        control.check()?;
        let mut monitor = Self {
            sums: vec![ChannelSums::default(); channels.len()],
            groups: Vec::new(),
            states: vec![
                AlarmState::default();
                if request.is_symbolic { 1 } else { channels.len() }
            ],
            channels,
            is_symbolic: request.is_symbolic,
            false_alarm_rate: request.average_run_length.recip(),
            next_time: times[0],
            is_timed: false,
            position: 0,
            step_count: 0,
            alarm_count: 0,
            spike_ratio: 0.0,
            layouts: OnceLock::new(),
            cells: Vec::new(),
        };
        // The first replay gives the means, from which the second learns the deviations.
        let mut totals = monitor.get_layouts().each_ref().map(|x| vec![[0.0; 2]; x.features.len()]);
        monitor.clone().replay(baseline, times, &replays, control, |monitor, group| {
            let cells = totals[group].iter_mut().zip(&monitor.cells);
            cells.for_each(|(total, cell)| *total = [0, 1].map(|x| total[x] + f64::from(cell[x])));
        });
        for (group, totals) in totals.iter().enumerate() {
            let means = totals.iter().map(|[sum, count]| (sum / count.max(1.0)) as f32).collect();
            let rate = GROUP_SHARES[group] * monitor.false_alarm_rate;
            monitor.groups.push(MovingSums::new(means, BLOCK_LENGTHS[group], rate));
        }
        monitor.replay(baseline, times, &replays, control, |monitor, group| {
            let sums = &mut monitor.groups[group];
            (0..sums.push_block(&monitor.cells))
                .for_each(|x| sums.evaluate(x, 0..monitor.cells.len(), true));
        });
        let context = monitor.get_context(0);
        monitor.channels.iter_mut().for_each(|channel| channel.finish_baseline(context));
        for (group, sums) in monitor.groups.iter_mut().enumerate() {
            let features = &monitor.layouts.get().expect("they were read above")[group].features;
            (0..sums.levels.len()).for_each(|level| sums.update_limits(level, features));
        }
        control.check().map(|()| monitor)
    }

    fn replay(
        &mut self,
        baseline: ArrayView2<f64>,
        times: &[i64],
        replays: &[Deseasonalized],
        control: &Control,
        mut end_block: impl FnMut(&mut Self, usize),
    ) {
        for (step, &time) in times.iter().enumerate().take_while(|_| control.running()) {
            let context = self.get_context(time);
            for remaining in (0..=self.skip_to(time)).rev() {
                for (index, replay) in replays.iter().enumerate() {
                    let [value, deseasonalized] = if remaining > 0 {
                        [f64::NAN; 2]
                    } else {
                        [baseline[[index, step]], replay.values[step]]
                    };
                    self.sums[index].add(self.channels[index].replay(
                        value,
                        deseasonalized,
                        replay.variances[step],
                        true,
                        context,
                    ));
                }
                self.position += 1;
                for group in 0..BLOCK_LENGTHS.len() {
                    if self.end_block(group) {
                        end_block(self, group);
                    }
                }
            }
        }
    }

    fn get_layouts(&self) -> &[Layout; 2] {
        self.layouts.get_or_init(|| {
            [0, 1].map(|group| {
                let features = list_features(group, self.channels.len());
                let get_start = |index: usize| {
                    if index < self.states.len() {
                        features.partition_point(|x| x.channel < index)
                    } else {
                        features.len()
                    }
                };
                let ranges =
                    (0..self.states.len()).map(|x| get_start(x)..get_start(x + 1)).collect();
                Layout { features, ranges }
            })
        })
    }

    #[inline(always)]
    fn get_context(&self, time: i64) -> Context {
        let channel_count = self.channels.len();
        Context {
            time,
            is_timed: self.is_timed,
            false_alarm_rate: STEP_SHARE * self.false_alarm_rate / channel_count as f64,
            history_length: (MAX_HISTORY_VALUES / channel_count)
                .clamp(HOLD_LENGTH as usize, MAX_HISTORY_LENGTH),
        }
    }

    /// Moves the clock past `time`, and returns the number of gaps before it.
    #[inline(always)]
    fn skip_to(&mut self, time: i64) -> i64 {
        let skipped_count = time.saturating_sub(self.next_time).clamp(0, MAX_SKIPPED_STEPS);
        self.next_time = time.saturating_add(1);
        skipped_count
    }

    /// Whether a block of `group` has ended. Its cells are then in `cells`.
    #[inline(always)]
    fn end_block(&mut self, group: usize) -> bool {
        let has_ended = self.position.is_multiple_of(BLOCK_LENGTHS[group] as u64);
        if has_ended {
            self.cells.clear();
            take_block(group, &mut self.sums, &mut self.cells);
        }
        has_ended
    }

    /// The number of channels.
    pub fn count_channels(&self) -> usize {
        self.channels.len()
    }

    /// The largest of the latest ratios to their limits.
    pub fn compute_score(&self) -> f32 {
        let ratios = self.groups.iter().flat_map(|x| &x.levels).flat_map(|x| &x.ratios);
        ratios.fold(self.spike_ratio, |max, x| x.abs().max(max))
    }

    /// The identifiers of the active alarms.
    pub fn list_active_ids(&self) -> Vec<u64> {
        self.states.iter().flat_map(AlarmState::iterate_ids).collect()
    }

    /// Clears the alarms and the moving sums.
    pub fn reset(&mut self) {
        self.states.iter_mut().for_each(|state| state.reset(self.position));
        self.channels.iter_mut().for_each(|channel| channel.run_length = 0.0);
        self.groups.iter_mut().for_each(|sums| sums.clear(0..sums.levels[0].ratios.len()));
        self.spike_ratio = 0.0;
    }

    /// Sets the clock to `time`, with no gap.
    pub fn set_time(&mut self, time: i64) {
        (self.next_time, self.is_timed) = (time, true);
    }

    /// Processes the columns of `values`, in which NaN is a gap. They are at `times`, or else follow
    /// each other.
    pub fn update(
        &mut self,
        values: ArrayView2<f64>,
        times: Option<&[i64]>,
        control: &Control,
    ) -> Result<Vec<Alarm>> {
        let is_valid = values.nrows() == self.channels.len()
            && times.is_none_or(|x| x.len() == values.ncols());
        require(is_valid, "the chunk has another number of channels or of times")?;
        let mut alarms = Vec::new();
        vectorized!(_ => self.process_steps(values, times, control, &mut alarms));
        control.check().map(|()| alarms)
    }

    #[inline(always)]
    fn process_steps(
        &mut self,
        values: ArrayView2<f64>,
        times: Option<&[i64]>,
        control: &Control,
        alarms: &mut Vec<Alarm>,
    ) {
        for (step, column) in values.columns().into_iter().enumerate() {
            if !control.running() {
                break;
            }
            let time = times.map_or(self.next_time, |x| x[step]);
            for remaining in (0..=self.skip_to(time)).rev() {
                self.process_step((remaining == 0).then_some(column), time, alarms);
            }
            self.step_count += 1;
        }
    }

    #[inline(always)]
    fn process_step(
        &mut self,
        values: Option<ArrayView1<f64>>,
        time: i64,
        alarms: &mut Vec<Alarm>,
    ) {
        let context = self.get_context(time);
        (self.position, self.spike_ratio) = (self.position + 1, 0.0);
        for index in 0..self.channels.len() {
            let is_active = self.states[index.min(self.states.len() - 1)].is_active();
            let channel = &mut self.channels[index];
            let residuals =
                channel.observe(values.map_or(f64::NAN, |x| x[index]), !is_active, context);
            self.sums[index].add(residuals);
            let ratio = (residuals.innovation.abs() / channel.spike_limit.value) as f32;
            if !self.is_symbolic && !ratio.is_nan() {
                self.spike_ratio = self.spike_ratio.max(ratio);
                if ratio >= 1.0 || is_active || channel.is_stuck() {
                    self.test_step(index, residuals.innovation.abs(), alarms);
                }
            }
        }
        for group in 0..BLOCK_LENGTHS.len() {
            if self.end_block(group) {
                for level in 0..self.groups[group].push_block(&self.cells) {
                    self.test_level(group, level, alarms);
                }
            }
        }
        for index in 0..self.states.len() {
            if self.states[index].end_alarms(self.position) {
                self.clear_sums(index);
            }
        }
    }

    /// Tests one step of a channel, whose scaled innovation has this `size`.
    fn test_step(&mut self, index: usize, size: f64, alarms: &mut Vec<Alarm>) {
        let (channel, state) = (&self.channels[index], &mut self.states[index]);
        let ratio = (size / channel.spike_limit.value) as f32;
        let is_new = state.is_new(0, 1, Measure::Extreme, ratio, self.position);
        if channel.is_stuck() && !state.is_active() {
            let (score, length) =
                (channel.run_length / channel.run_limit.value, channel.run_length);
            alarms.push(self.raise(index, Measure::Stuck, score as f32, length as usize, None));
        } else if is_new && !channel.is_stuck() {
            alarms.push(self.raise(index, Measure::Extreme, ratio, 1, None));
        } else if ratio >= 1.0 || channel.is_stuck() {
            state.prolong(None, self.position);
        }
    }

    /// Tests the windows of one length that have just ended.
    #[inline(always)]
    fn test_level(&mut self, group: usize, level: usize, alarms: &mut Vec<Alarm>) {
        let window_length = self.groups[group].levels[level].get_window_length();
        for index in 0..self.states.len() {
            let features = self.get_layouts()[group].ranges[index].clone();
            let is_healthy = self.states[index].is_healthy(self.position, 2 * window_length);
            self.groups[group].evaluate(level, features.clone(), is_healthy);
            let ratios = &self.groups[group].levels[level].ratios[features];
            if ratios.iter().fold(false, |any, x| any | (x.abs() >= 1.0))
                || self.states[index].is_active()
            {
                self.test_sums(index, group, level, alarms);
            }
        }
        if self.groups[group].has_stale_limits(level) {
            let layouts = self.layouts.get().expect("they were read above");
            self.groups[group].update_limits(level, &layouts[group].features);
        }
    }

    fn test_sums(
        &mut self,
        index: usize,
        group: usize,
        level_index: usize,
        alarms: &mut Vec<Alarm>,
    ) {
        let (layout, level) = (
            &self.layouts.get().expect("they have been read")[group],
            &self.groups[group].levels[level_index],
        );
        // A fault in one channel changes its correlations with all others.
        let is_own = |&feature: &usize| match layout.features[feature].measure {
            Measure::Correlation { leader, .. } if leader != index && !self.is_symbolic => {
                self.states[leader].is_healthy(self.position, level.get_window_length())
            }
            _ => true,
        };
        let features = layout.ranges[index].clone().filter(is_own);
        let feature = features
            .max_by(|&a, &b| level.ratios[a].abs().total_cmp(&level.ratios[b].abs()))
            .expect("a channel has features of its own");
        let (Feature { channel, measure, .. }, ratio) =
            (layout.features[feature], level.ratios[feature]);
        let trigger = Trigger { indices: [group, level_index, feature], sign: ratio.signum() };
        let (state, statistic) = (&mut self.states[index], 2 + 2 * level_index + group);
        state.test_recovery([group, level_index], level);
        let is_new =
            state.is_new(statistic, level.get_window_length(), measure, ratio.abs(), self.position);
        // A stuck channel moves every feature, as its season goes on.
        if is_new
            && (self.is_symbolic || measure == Measure::Missing || !self.channels[index].is_stuck())
        {
            // The maximum likelihood estimate of the start of a shift.
            let get_sum = |count: usize| {
                (0..count).map(|age| level.get_block_ratio(age, feature, trigger.sign)).sum::<f32>()
                    / (count as f32).sqrt()
            };
            let count =
                (1..=WINDOW_BLOCKS).max_by(|&a, &b| get_sum(a).total_cmp(&get_sum(b))).unwrap_or(1);
            let length = count * level.block_length;
            alarms.push(self.raise(channel, measure, ratio.abs(), length, Some(trigger)));
        } else if ratio.abs() >= 1.0 && level.get_window_length() as u64 <= HOLD_LENGTH / 2 {
            state.prolong(Some(trigger), self.position);
        }
    }

    /// Starts an alarm about the last `length` steps.
    fn raise(
        &mut self,
        channel: usize,
        measure: Measure,
        score: f32,
        length: usize,
        trigger: Option<Trigger>,
    ) -> Alarm {
        let (id, index) = (self.alarm_count, channel.min(self.states.len() - 1));
        self.alarm_count += 1;
        self.states[index].raise(id, measure, trigger, self.position);
        let involved = match measure {
            Measure::Correlation { leader, .. } if leader != channel => {
                vec![&self.channels[leader], &self.channels[channel]]
            }
            _ => vec![&self.channels[channel]],
        };
        let get_recent = |x: &&Channel| {
            x.history.range(x.history.len().saturating_sub(length)..).copied().collect()
        };
        Alarm {
            id,
            steps: [self.step_count, (self.step_count + 1).saturating_sub(length as u64)],
            channel,
            measure,
            score,
            recent: involved.iter().map(get_recent).collect(),
            baseline: involved.iter().map(|x| x.baseline_history.clone()).collect(),
        }
    }

    /// Clears the sums that read the channel at `index`, as long windows still hold its fault.
    fn clear_sums(&mut self, index: usize) {
        for (sums, layout) in self.groups.iter_mut().zip(self.layouts.get().into_iter().flatten()) {
            let reads_channel = |&feature: &usize| {
                let is_leader = matches!(layout.features[feature].measure, Measure::Correlation { leader, .. } if leader == index);
                is_leader || layout.ranges[index].contains(&feature)
            };
            sums.clear(
                (0..layout.features.len())
                    .filter(reads_channel)
                    .collect::<Vec<_>>()
                    .iter()
                    .copied(),
            );
        }
    }
}
