//! The seasons that are removed from one channel.

use std::ops::Range;

use crate::runtime::cancel::Control;
use crate::stats::seasonal::{Season, find_lowest_line};

/// Periods are searched for in parts of at most this many steps, which bounds the memory.
const MAX_PART_LENGTH: usize = 1 << 17;
/// The most seasons that are searched for.
const MAX_SEASON_COUNT: usize = 3;
/// Beyond this period, a detected season is smooth.
pub const MAX_SHARP_PERIOD: f64 = 300.0;
/// The most harmonics of a season that is given, detected, or detected and long.
const GIVEN_HARMONICS: usize = 168;
const DETECTED_HARMONICS: usize = 26;
const SMOOTH_HARMONICS: usize = 4;

/// Seasons, each with the steps that it was fitted to.
#[derive(Clone, Debug, Default)]
pub struct Seasons(pub Vec<(Range<usize>, Season)>);

impl Seasons {
    /// Subtracts the seasons of `periods` from `values`, or else those that they show. The detected
    /// ones with a period beyond [`MAX_SHARP_PERIOD`] are returned second.
    pub fn remove(values: &mut [f64], periods: Option<&[f64]>, control: &Control) -> [Self; 2] {
        let (mut seasons, mut long_seasons) = (Vec::new(), Vec::new());
        for period in periods.into_iter().flatten().take_while(|_| control.running()) {
            seasons.push((
                0..values.len(),
                Season::remove(values, period.recip(), GIVEN_HARMONICS, false),
            ));
        }
        let length = values.len().div_ceil(values.len().div_ceil(MAX_PART_LENGTH));
        let is_searching = |_: &_| periods.is_none() && control.running();
        for (index, part) in values.chunks_mut(length).enumerate().take_while(is_searching) {
            let steps = index * length..index * length + part.len();
            for _ in 0..MAX_SEASON_COUNT {
                let Some(frequency) = find_lowest_line(part) else { break };
                // A higher harmonic of a long season is kept or dropped with it.
                let is_harmonic = |(part, season): &(Range<usize>, Season)| {
                    let ratio = frequency / season.frequency;
                    *part == steps
                        && (ratio - ratio.round()).abs() * season.frequency * (steps.len() as f64)
                            < 1.0
                };
                let is_sharp =
                    frequency * MAX_SHARP_PERIOD >= 1.0 && !long_seasons.iter().any(is_harmonic);
                let (list, harmonics) = match is_sharp {
                    true => (&mut seasons, DETECTED_HARMONICS),
                    false => (&mut long_seasons, SMOOTH_HARMONICS),
                };
                list.push((steps.clone(), Season::remove(part, frequency, harmonics, true)));
            }
        }
        [Self(seasons), Self(long_seasons)]
    }

    /// Refits each season to `residuals`, which it was subtracted from, and subtracts the difference.
    pub fn refit(&mut self, residuals: &mut [f64]) {
        self.0.iter_mut().for_each(|(steps, season)| season.refit(&mut residuals[steps.clone()]));
    }

    /// Subtracts these seasons from another recording, at the phases that fit it best. The phases
    /// are fitted again after each length that the seasons were fitted to, as errors of the
    /// frequency add up.
    pub fn remove_aligned(&self, values: &mut [f64]) {
        for (steps, season) in self.0.iter().filter(|x| x.0.start == 0) {
            let length = values.len().div_ceil(values.len().div_ceil(steps.len()));
            values.chunks_mut(length).for_each(|part| season.align(part).add_to(part, -1.0));
        }
    }

    /// The number of fitted parameters per step.
    pub fn get_parameter_share(&self) -> f64 {
        let first = self.0.iter().filter(|x| x.0.start == 0);
        first.map(|(steps, season)| season.count_parameters() as f64 / steps.len() as f64).sum()
    }

    /// Adds `factor` times each season to `values`.
    pub fn add_to(&self, values: &mut [f64], factor: f64) {
        self.0.iter().for_each(|(steps, season)| season.add_to(&mut values[steps.clone()], factor));
    }
}
