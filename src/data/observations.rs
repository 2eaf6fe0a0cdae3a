//! A series as it was recorded, with gaps, reduced to its unbroken runs.

use super::series::Series;
use crate::error::{Result, require};

/// The complete steps of a series end to end, and the places where steps were left out.
#[derive(Clone, Debug)]
pub struct Observations<'a>(Steps<'a>);

#[derive(Clone, Debug)]
enum Steps<'a> {
    Whole(Series<'a>),
    Runs { values: Vec<f64>, channels: usize, breaks: Vec<usize> },
}

impl<'a> Observations<'a> {
    /// Reads `values` as [`Series::new`] does, but a step with NaN in any channel is a gap.
    /// Values without gaps are only borrowed.
    pub fn new(values: &'a [f64], channels: usize) -> Result<Self> {
        let refusal = match Series::new(values, channels) {
            Ok(series) => return Ok(Self(Steps::Whole(series))),
            Err(refusal) => refusal,
        };
        if channels == 0 || values.is_empty() || !values.len().is_multiple_of(channels) {
            return Err(refusal);
        }
        let each_channel = values.chunks_exact(values.len() / channels);
        let mut gaps = vec![false; values.len() / channels];
        for channel in each_channel.clone() {
            gaps.iter_mut().zip(channel).for_each(|(gap, value)| *gap |= value.is_nan());
        }
        let (mut runs, mut breaks, mut start, mut steps) = (Vec::new(), Vec::new(), 0, 0);
        for run in gaps.split(|&gap| gap) {
            if !run.is_empty() {
                breaks.extend((steps > 0).then_some(steps));
                runs.push(start..start + run.len());
            }
            (start, steps) = (start + run.len() + 1, steps + run.len());
        }
        require(steps > 0, "a series has no step without a gap")?;
        let mut values = Vec::with_capacity(channels * steps);
        for channel in each_channel {
            runs.iter().for_each(|run| values.extend_from_slice(&channel[run.clone()]));
        }
        Self::from_runs(values, channels, breaks)
    }

    /// Complete steps, with a gap before each of `breaks`, which rise.
    pub(crate) fn from_runs(values: Vec<f64>, channels: usize, breaks: Vec<usize>) -> Result<Self> {
        Series::new(&values, channels)?;
        Ok(Self(Steps::Runs { values, channels, breaks }))
    }

    /// The series.
    pub fn series(&self) -> Series<'_> {
        match &self.0 {
            Steps::Whole(series) => *series,
            Steps::Runs { values, channels, breaks } => Series::of_runs(values, *channels, breaks),
        }
    }
}
