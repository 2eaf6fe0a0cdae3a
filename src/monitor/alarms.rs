//! When an exceeded limit is a new alarm, and when an alarm is over.

use serde::{Deserialize, Serialize};

use super::moving_sums::{Level, WINDOW_BLOCKS};

/// An alarm lasts at least this many steps after the last exceedance of a single step.
pub const HOLD_LENGTH: u64 = 128;
/// A third spike within this many steps starts a series of them, which is one alarm until none
/// has come for as long.
const RECURRENCE_LENGTH: u64 = 1024;
/// A further change in a channel with an active alarm must be this many times what it has shown.
const FURTHER_CHANGE_FACTOR: f32 = 2.0;
/// A moving sum has recovered once it has fallen short, by its limit in all, of this share of the
/// rate that reaches its limit.
const RECOVERY_RATE: f32 = 0.15;
/// A block that deviates this far to the other side, relative to the limit, is no recovery: a slow
/// oscillation is one fault.
const MAX_REVERSAL: f32 = 0.2;

/// What an alarm is about.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Measure {
    /// One value.
    Extreme,
    /// The mean.
    Mean,
    /// The standard deviation.
    Sd,
    /// A run of one value.
    Stuck,
    /// The share of gaps.
    Missing,
    /// The power around a frequency.
    Band {
        /// In cycles per step.
        frequency: f32,
    },
    /// The correlation with an earlier step of a channel, which may be the same one.
    Correlation {
        /// That channel.
        leader: usize,
        /// The steps between them.
        lag: usize,
    },
}

/// A new alarm.
#[derive(Clone, Debug)]
pub struct Alarm {
    /// The number of earlier alarms.
    pub id: u64,
    /// The step at which it was raised, and the estimated first step of the change.
    pub steps: [u64; 2],
    /// The channel.
    pub channel: usize,
    /// The measure.
    pub measure: Measure,
    /// The statistic over its limit.
    pub score: f32,
    /// For any other leading channel, and then for `channel`: the values since the start, each with
    /// its deviation from the season and the level.
    pub recent: Vec<Vec<[f64; 2]>>,
    /// The same for the end of the baseline.
    pub baseline: Vec<Vec<[f64; 2]>>,
}

/// One moving sum, on one side.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Trigger {
    /// The indices of its group of features, of its window length, and of its feature.
    pub indices: [usize; 3],
    /// 1 or -1.
    pub sign: f32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct ActiveAlarm {
    id: u64,
    measure: Measure,
    /// It cannot end before this step.
    hold_until: u64,
    hold_length: u64,
    /// The sum that must recover, with Page's cumulative sum for that recovery.
    trigger: Option<(Trigger, f32)>,
}

/// The largest ratios that one statistic of a channel has had during its alarms.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Envelope {
    /// Those of the last window, which a new change may have entered.
    latest: [f32; WINDOW_BLOCKS],
    earlier: f32,
}

/// The alarms of one channel, or of all symbols. Steps count skipped times too.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct AlarmState {
    active: Vec<ActiveAlarm>,
    /// The last step at which an alarm was raised, and at which one ended.
    raised_step: u64,
    ended_step: Option<u64>,
    /// The steps of the last two spikes that raised an alarm, the earlier first.
    spike_steps: [Option<u64>; 2],
    /// By the index of the statistic.
    envelopes: Vec<Envelope>,
}

impl AlarmState {
    /// The identifiers of the active alarms.
    pub fn iterate_ids(&self) -> impl Iterator<Item = u64> {
        self.active.iter().map(|x| x.id)
    }

    /// Whether an alarm is active.
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        !self.active.is_empty()
    }

    /// Whether no alarm was active in the `length` steps before `step`.
    #[inline(always)]
    pub fn is_healthy(&self, step: u64, length: usize) -> bool {
        !self.is_active() && self.ended_step.is_none_or(|x| step - x >= length as u64)
    }

    /// Whether `ratio`, of the statistic at `index` over `window_length` steps, is a new alarm.
    pub fn is_new(
        &mut self,
        index: usize,
        window_length: usize,
        measure: Measure,
        ratio: f32,
        step: u64,
    ) -> bool {
        if !self.is_active() {
            return ratio >= 1.0;
        }
        self.envelopes.resize(self.envelopes.len().max(index + 1), Envelope::default());
        let Envelope { latest, earlier } = &mut self.envelopes[index];
        *earlier = earlier.max(std::mem::replace(&mut latest[0], ratio));
        latest.rotate_left(1);
        // Until then, the envelope does not show the whole of the last change.
        let is_settled = step - self.raised_step >= (3 * window_length as u64).max(HOLD_LENGTH / 8);
        let is_other_fault =
            measure == Measure::Missing && self.active.iter().all(|x| x.measure != measure);
        ratio >= 1.0 && (is_other_fault || is_settled && ratio >= FURTHER_CHANGE_FACTOR * *earlier)
    }

    /// Starts an alarm.
    pub fn raise(&mut self, id: u64, measure: Measure, trigger: Option<Trigger>, step: u64) {
        let trigger = trigger.map(|x| (x, 0.0));
        let mut hold_length = HOLD_LENGTH;
        if measure == Measure::Extreme {
            if self.spike_steps[0].is_some_and(|x| step - x < RECURRENCE_LENGTH) {
                hold_length = RECURRENCE_LENGTH;
            }
            self.spike_steps = [self.spike_steps[1], Some(step)];
        }
        self.active.push(ActiveAlarm {
            id,
            measure,
            hold_until: step + hold_length,
            hold_length,
            trigger,
        });
        self.raised_step = step;
    }

    /// Prolongs the last alarm, as a short statistic exceeds its limit. It adopts a `trigger` if it
    /// has none, since a jump starts as a spike.
    pub fn prolong(&mut self, trigger: Option<Trigger>, step: u64) {
        if let Some(alarm) = self.active.last_mut() {
            alarm.hold_until = step + alarm.hold_length;
            alarm.trigger = alarm.trigger.or(trigger.map(|x| (x, 0.0)));
        }
    }

    /// Tests the triggers at `level`, whose group and index are `indices`, on its new block.
    pub fn test_recovery(&mut self, indices: [usize; 2], level: &Level) {
        for alarm in &mut self.active {
            alarm.trigger.take_if(|(trigger, sum)| {
                if trigger.indices[..2] == indices {
                    let ratio = level.get_block_ratio(0, trigger.indices[2], trigger.sign);
                    let ratio = if ratio < -MAX_REVERSAL { -ratio } else { ratio };
                    *sum = (*sum + RECOVERY_RATE / WINDOW_BLOCKS as f32 - ratio).max(0.0);
                }
                *sum >= 1.0
            });
        }
    }

    /// Ends the alarms that are over. Returns whether the last one ended.
    #[inline(always)]
    pub fn end_alarms(&mut self, step: u64) -> bool {
        if !self.is_active() {
            return false;
        }
        self.active.retain(|x| x.trigger.is_some() || step < x.hold_until);
        if !self.is_active() {
            (self.ended_step, self.envelopes) = (Some(step), Vec::new());
        }
        !self.is_active()
    }

    /// Ends all alarms.
    pub fn reset(&mut self, step: u64) {
        *self = Self { ended_step: Some(step), ..Self::default() };
    }
}
