//! The detector: the piecewise model of each channel, and then the scan of its residuals.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, aview_mut1};

use super::change::{merge_changes, sort_by_significance};
use super::distribution_scan::block_table::ScanFilters;
use super::distribution_scan::{MIN_BLOCK_COUNT, Scan};
use super::piecewise_model::cost::SegmentCost;
use super::piecewise_model::outliers::find_rate_changes;
use super::piecewise_model::{ChannelFit, fit_channel};
use super::search::{Segment, compute_gain, merge_segments, refine_boundaries};
use super::{Change, Parameter, Parameters};
use crate::error::{Result, require};
use crate::features::gaps::apply_at_times;
use crate::runtime::cancel::Control;
use crate::runtime::pool::Runner;

/// The operations that the piecewise model takes per value.
const MODEL_WORK: f64 = 1000.0;
/// The scales below the whole series at which slices are scanned.
const SLICE_SCALE_COUNT: u32 = 2;
/// A scan locates at most this many changes of a known number.
const MAX_LOCATED_CHANGES: usize = 31;

/// The piecewise models of a series' channels.
#[derive(Debug)]
pub struct Detector {
    parameters: Parameters,
    shape: (usize, usize),
    times: Option<Vec<i64>>,
    /// With the steps of the series, and not its times.
    fits: Vec<ChannelFit>,
}

/// The result of a [`Detector`].
#[derive(Debug)]
pub struct Detection {
    /// Sorted by step.
    pub changes: Vec<Change>,
    /// Steps, each with the negative log p-value of a change there.
    pub curve: Vec<(usize, f64)>,
    /// Whether the series is long enough for its autocorrelation to rule out a change.
    pub can_rule_out: bool,
}

impl Detector {
    /// Fits the piecewise model, and returns the residuals for [`detect`](Self::detect).
    ///
    /// `times` has the time of each step, if runs of gaps were collapsed: trends and seasons
    /// continue through those.
    pub fn fit(
        series: ArrayView2<f64>,
        times: Option<&[i64]>,
        parameters: Parameters,
        runner: &mut Runner,
    ) -> Result<(Self, Array2<f64>)> {
        let (channel_count, step_count) = series.dim();
        require(!series.is_empty(), "the series is empty")?;
        let fits_series = |x: &[i64]| x.len() == step_count && x.is_sorted();
        require(times.is_none_or(fits_series), "times must be sorted, with one per step")?;
        let mut residuals = series.as_standard_layout().into_owned();
        let rows = residuals.as_slice_mut().expect("the standard layout").chunks_mut(step_count);
        let mut tasks: Vec<_> = rows.map(|row| (row, ChannelFit::default())).collect();
        if !parameters.request.is_symbolic {
            runner.run(MODEL_WORK * series.len() as f64, |workers| {
                workers.fill_chunks(&mut tasks, 1, |channel, task| {
                    let fit = |values: &mut [f64]| {
                        fit_channel(values, [channel, channel_count], &parameters, workers.control)
                    };
                    let (row, result) = &mut task[0];
                    *result = apply_at_times(row, times, fit);
                    if let Some(times) = times {
                        let to_step = |index: usize| {
                            times.partition_point(|&x| x - times[0] <= index as i64) - 1
                        };
                        result
                            .changes
                            .iter_mut()
                            .for_each(|change| change.step = to_step(change.step));
                        result.outliers.iter_mut().for_each(|step| *step = to_step(*step));
                    }
                });
            })?;
        }
        let fits = tasks.into_iter().map(|task| task.1).collect();
        Ok((
            Self { parameters, shape: series.dim(), times: times.map(<[i64]>::to_vec), fits },
            residuals,
        ))
    }

    /// Writes `series` less its seasons and its trend to `output`, and returns the indices there
    /// of its outliers.
    pub fn detrend(&self, series: ArrayView2<f64>, output: &mut [f64]) -> Result<Vec<usize>> {
        require(
            series.dim() == self.shape && output.len() == series.len(),
            "this is another series",
        )?;
        let mut outliers = Vec::new();
        for (channel, (row, fit)) in output.chunks_mut(series.ncols()).zip(&self.fits).enumerate() {
            aview_mut1(row).assign(&series.row(channel));
            apply_at_times(row, self.times.as_deref(), |values| fit.detrend(values));
            outliers.extend(fit.outliers.iter().map(|step| channel * series.ncols() + step));
        }
        Ok(outliers)
    }

    /// The ranges of steps that are scanned, the whole series first, each with the log of its
    /// multiplicity. Slices overlap by twice their minimum segment length.
    pub fn list_scans(&self, step_count: usize) -> Vec<(Range<usize>, f64)> {
        let Parameters { slice_factor, min_slice_length, min_segment_fraction, .. } =
            self.parameters;
        let min_length = min_slice_length.max(4 * self.parameters.request.min_size.unwrap_or(0));
        let lengths = (1..=SLICE_SCALE_COUNT).map(|scale| step_count / slice_factor.pow(scale));
        let mut scans = vec![(0..step_count, 0.0)];
        for length in lengths.filter(|&length| length >= min_length) {
            let overlap = 4.0 * min_segment_fraction;
            let count =
                ((step_count as f64 / length as f64 - overlap) / (1.0 - overlap)).ceil() as usize;
            // Bonferroni, squared because a slice holds fewer autocorrelation times.
            let starts = (0..count).map(|index| index * (step_count - length) / (count - 1));
            scans.extend(starts.map(|start| (start..start + length, 2.0 * (count as f64).ln())));
        }
        scans
    }

    /// Scans the `residuals` of `series`. `make_filters` gives the filters of a range of steps.
    pub fn detect(
        &self,
        series: ArrayView2<f64>,
        residuals: ArrayView2<f64>,
        make_filters: &mut dyn FnMut(Range<usize>) -> Result<ScanFilters>,
        runner: &mut Runner,
    ) -> Result<Detection> {
        let (parameters, step_count) = (&self.parameters, residuals.ncols());
        require(
            series.dim() == self.shape && residuals.dim() == self.shape,
            "this is another series",
        )?;
        let log_threshold = parameters.get_log_threshold();
        let mut changes =
            merge_changes(Vec::new(), self.fits.iter().flat_map(|x| x.changes.clone()).collect());
        let modelled = changes.clone();
        let mut whole = None;
        for scans in
            self.list_scans(step_count).chunk_by(|a, b| a.1 == b.1 && a.0.len() == b.0.len())
        {
            let mut candidates = Vec::new();
            for (steps, log_multiplicity) in scans {
                let filters = make_filters(steps.clone())?;
                let mut scan = Scan::new(residuals, steps.clone(), filters, parameters, runner)?;
                let found =
                    scan.find_significant_changes(log_threshold + log_multiplicity, runner)?;
                candidates.extend(adjust_changes(found, *log_multiplicity));
                whole.get_or_insert(scan);
            }
            if scans[0].0.len() == step_count {
                adopt_locations(&mut changes, &candidates);
            }
            changes = merge_changes(changes, candidates);
        }
        let mut whole = whole.expect("the whole series is scanned");
        changes = self.add_rate_changes(changes, step_count);
        if let Some(radius) = parameters.request.min_size {
            changes.retain(|x| radius <= x.step && x.step + radius <= step_count);
            changes = merge_changes(
                Vec::new(),
                changes.into_iter().map(|x| Change { radius, ..x }).collect(),
            );
        }
        let min_count = Some(parameters.request.min_change_count).filter(|&x| changes.len() < x);
        if let Some(count) = parameters.request.change_count.or(min_count) {
            if changes.len() != count {
                let keeps_all =
                    modelled.len() < count && count > MAX_LOCATED_CHANGES && changes.len() < count;
                let mut known = if keeps_all { changes } else { modelled };
                sort_by_significance(&mut known);
                known.truncate(count);
                changes = merge_changes(known, Vec::new());
            }
            if (1..=MAX_LOCATED_CHANGES).contains(&(count - changes.len())) {
                let found =
                    whole.find_strongest_changes(count - changes.len(), &changes, runner)?;
                changes = merge_changes(
                    changes,
                    found.into_iter().map(|x| Change { radius: 1, ..x }).collect(),
                );
            }
            if changes.len() < count {
                let work = MODEL_WORK * residuals.len() as f64;
                let added = runner
                    .run(work, |x| self.find_best_splits(residuals, &changes, count, x.control))?;
                changes = merge_changes(changes, added);
            }
            space_changes(&mut changes, count, parameters.request.min_size.unwrap_or(1), series);
        }
        let is_persistent =
            whole.is_near_unit_root() || self.fits.iter().any(|x| x.is_near_unit_root);
        let can_rule_out = step_count >= MIN_BLOCK_COUNT && !is_persistent;
        Ok(Detection { changes, curve: whole.compute_curve(), can_rule_out })
    }

    /// Adds the changes in the rate of outliers between `changes`.
    fn add_rate_changes(&self, changes: Vec<Change>, step_count: usize) -> Vec<Change> {
        let log_multiplicity = (self.fits.len() as f64).ln();
        let log_threshold = self.parameters.get_log_threshold() + log_multiplicity;
        let edges: Vec<usize> =
            [0].into_iter().chain(changes.iter().map(|x| x.step)).chain([step_count]).collect();
        let found = self.fits.iter().filter(|fit| !fit.outliers.is_empty()).flat_map(|fit| {
            edges
                .windows(2)
                .flat_map(|x| find_rate_changes(&fit.outliers, x[0]..x[1], log_threshold))
        });
        merge_changes(changes, adjust_changes(found.collect(), log_multiplicity).collect())
    }

    /// The untested splits of least cost, over all channels, that bring `known` to `count` changes.
    fn find_best_splits(
        &self,
        residuals: ArrayView2<f64>,
        known: &[Change],
        count: usize,
        control: &Control,
    ) -> Vec<Change> {
        let step_count = residuals.ncols();
        let rows = residuals.to_slice().expect("the standard layout").chunks(step_count);
        let cost: Vec<SegmentCost> =
            rows.map(|row| SegmentCost::new(row, 1e-3, &self.parameters)).collect();
        let is_known = |step: usize| known.binary_search_by_key(&step, |x| x.step).is_ok();
        let min_size = self.parameters.request.min_size.unwrap_or(1);
        let length = (step_count / (4 * count)).max(min_size);
        let mut edges: Vec<usize> = (0..=step_count - length).step_by(length).collect();
        edges.extend(known.iter().map(|x| x.step).chain([step_count]));
        edges.sort_unstable();
        edges.dedup();
        let blocks = edges.windows(2).map(|x| Segment::new(&cost, x[0]..x[1])).collect();
        let score = |x: [&Segment<_>; 3]| {
            if is_known(x[1].steps.start) { f64::INFINITY } else { compute_gain(x) }
        };
        let mut segments = merge_segments(&cost, blocks, score, f64::INFINITY, count + 1);
        for run in segments.chunk_by_mut(|_, next| !is_known(next.steps.start)) {
            refine_boundaries(&cost, run, control);
        }
        let starts = segments[1..].iter().map(|x| x.steps.start).filter(|&step| !is_known(step));
        starts.map(|step| Change::new(step, f64::NAN, 1)).collect()
    }
}

/// Moves each change of the model's autocorrelation to a change of the scan that is plausibly the
/// same. The scan then has information that the model, whose change it does not see, lacks.
fn adopt_locations(modelled: &mut [Change], scanned: &[Change]) {
    for change in modelled {
        let is_near = |x: &&Change| x.step.abs_diff(change.step) <= change.radius;
        if change.causes.first().is_some_and(|x| x.parameter == Parameter::Autocorrelation)
            && let Some(other) = scanned.iter().find(is_near)
        {
            change.step = other.step;
        }
    }
}

fn adjust_changes(changes: Vec<Change>, log_multiplicity: f64) -> impl Iterator<Item = Change> {
    changes
        .into_iter()
        .map(move |x| Change { neg_log_pvalue: x.neg_log_pvalue - log_multiplicity, ..x })
}

/// Makes `changes` exactly `count`, at least `min_size` observed steps apart, by moving them.
fn space_changes(
    changes: &mut Vec<Change>,
    count: usize,
    min_size: usize,
    series: ArrayView2<f64>,
) {
    let is_gap = |&step: &usize| series.column(step).iter().all(|value| value.is_nan());
    let gaps: Vec<usize> = (0..series.ncols()).filter(is_gap).collect();
    // For each gap, the number of observed steps before it.
    let gap_ranks: Vec<usize> = gaps.iter().enumerate().map(|(index, step)| step - index).collect();
    let slack = (series.ncols() - gaps.len()).saturating_sub((count + 1) * min_size);
    changes.resize(count, Change::new(series.ncols(), f64::NAN, 1));
    let mut shift = 0;
    for (change, number) in changes.iter_mut().zip(1..) {
        let rank = change.step - gaps.partition_point(|&gap| gap < change.step);
        shift = rank.saturating_sub(number * min_size).clamp(shift, slack);
        let rank = number * min_size + shift;
        change.step = rank + gap_ranks.partition_point(|&before| before <= rank);
    }
}
