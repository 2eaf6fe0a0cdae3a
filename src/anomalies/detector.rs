//! The scores and the intervals of a recording.

use ndarray::ArrayView2;

use super::calibration::{Calibration, Exceedance, Multiplicity, find_long_runs};
use super::intervals::{Interval, join_exceedances};
use super::joint::compute_norms;
use super::profiles::compute_profiles;
use super::scores::ScoreSums;
use super::signal::{Channel, Signal};
use super::windows::Statistic;
use crate::error::{Result, require};
use crate::runtime::pool::{Runner, Workers};

/// The window lengths that are scanned by default.
const DEFAULT_WIDTHS: [usize; 7] = [1, 8, 16, 32, 64, 128, 256];
/// The reference must be this many times as long as a window.
pub const MIN_WINDOW_COUNT: usize = 4;
/// The most steps of all the channels that are processed at once, which bounds the memory.
const MAX_BATCH_STEPS: usize = 1 << 22;
/// The approximate number of operations per step and channel.
const WORK_PER_VALUE: f64 = 2e4;

/// What the caller asks for.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Request {
    /// The probability of any interval in a recording without an anomaly.
    pub alpha: f64,
    /// The only window length, if there is one.
    pub window: Option<usize>,
    /// The seasonal periods in steps, or None to search for them.
    pub periods: Option<Vec<f64>>,
    /// Whether the channels are the indicators of symbols.
    pub is_symbolic: bool,
}

/// A series in standard layout, with a row per channel. NaN is a gap.
#[derive(Clone, Copy, Debug)]
pub struct Recording<'a> {
    /// The values.
    pub values: ArrayView2<'a, f64>,
    /// The time of each step, if runs of gaps were collapsed.
    pub times: Option<&'a [i64]>,
}

impl<'a> Recording<'a> {
    pub(super) fn get_channel(&self, index: usize) -> Channel<'a> {
        let (values, length) =
            (self.values.to_slice().expect("the layout was checked"), self.values.ncols());
        Channel { values: &values[index * length..][..length], times: self.times }
    }

    fn is_valid(&self, channel_count: usize) -> bool {
        let Self { values, times } = self;
        !values.is_empty()
            && values.is_standard_layout()
            && values.nrows() == channel_count
            && times.is_none_or(|x| x.len() == values.ncols() && x.is_sorted())
    }
}

/// The outcome of [`detect`].
#[derive(Clone, Debug)]
pub struct Detection {
    /// One per step.
    pub scores: Vec<f64>,
    /// In time order. The channel after the last stands for the relation between channels.
    pub intervals: Vec<Interval>,
}

/// Scores `recording` against `baseline`, or else against itself. Progress is in steps of the
/// channels of both.
pub fn detect<'a>(
    recording: Recording<'a>,
    baseline: Option<Recording<'a>>,
    request: &Request,
    runner: &mut Runner,
) -> Result<Detection> {
    let ((channel_count, step_count), reference) =
        (recording.values.dim(), baseline.unwrap_or(recording));
    let is_valid = recording.is_valid(channel_count) && reference.is_valid(channel_count);
    require(is_valid && request.window != Some(0), "a recording or the window is malformed")?;
    let (other, reference_length) = (baseline.map(|_| recording), reference.values.ncols());
    let widths = request.window.as_ref().map_or(&DEFAULT_WIDTHS[..], std::slice::from_ref);
    let fits = |x: &Statistic| MIN_WINDOW_COUNT * (x.width + x.get_margin()) <= reference_length;
    let statistics: Vec<_> = widths.iter().flat_map(|&x| Statistic::list(x)).filter(fits).collect();
    let work = WORK_PER_VALUE * (channel_count * (step_count + reference_length)) as f64;
    runner.run(work, |workers| {
        let norms = (!request.is_symbolic)
            .then(|| compute_norms(reference, other, workers.control))
            .flatten();
        let mut channels: Vec<_> = (0..channel_count)
            .map(|x| (reference.get_channel(x), other.map(|other| other.get_channel(x))))
            .collect();
        channels.extend(norms.iter().map(|[first, second]| {
            let other = other.map(|other| Channel { values: second, times: other.times });
            (Channel { values: first, times: reference.times }, other)
        }));
        let test_count = channels.len() * (statistics.len() + 1);
        let search = Multiplicity {
            alpha: request.alpha,
            channel_count,
            test_count,
            reference_length,
            step_count,
        };
        let batch_size =
            (MAX_BATCH_STEPS / (step_count + reference_length)).clamp(1, 8 * workers.threads);
        let (mut sums, mut exceedances, mut scored_count) =
            (ScoreSums::new(step_count), Vec::new(), 0);
        for (batch_index, batch) in channels.chunks(batch_size).enumerate() {
            let mut results = vec![None; batch.len()];
            workers.fill_chunks(&mut results, 1, |index, result| {
                result[0] = scan_channel(batch[index], &statistics, request, search, workers);
            });
            for (result, channel) in results.into_iter().zip(batch_index * batch_size..) {
                let Some((channel_sums, found)) = result else { continue };
                sums.merge(&channel_sums);
                exceedances.extend(found.into_iter().map(|x| (channel, x)));
                scored_count += 1;
            }
        }
        Detection {
            scores: sums.compute_scores(scored_count),
            intervals: join_exceedances(exceedances),
        }
    })
}

/// The score sums and the exceedances of a channel, unless it is constant.
fn scan_channel(
    (reference, other): (Channel, Option<Channel>),
    statistics: &[Statistic],
    request: &Request,
    search: Multiplicity,
    workers: Workers,
) -> Option<(ScoreSums, Vec<Exceedance>)> {
    let (first, second) =
        Signal::prepare(reference, other, request.periods.as_deref(), workers.control)?;
    let profiles = compute_profiles(&first, second.as_ref(), statistics, workers);
    drop((first, second));
    let mut sums = ScoreSums::new(search.step_count);
    let mut exceedances = match request.window {
        None => find_long_runs(reference, other.unwrap_or(reference), search),
        Some(_) => Vec::new(),
    };
    for profile in profiles.into_iter().take_while(|_| workers.control.running()) {
        sums.add_profile(&profile, search.channel_count);
        let calibration = Calibration::from_profile(&profile, search);
        exceedances.extend(calibration.iter().flat_map(|x| x.find_exceedances(&profile)));
    }
    Some((sums, exceedances))
}
