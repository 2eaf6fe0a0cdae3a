//! Step-down statistics (Roy, 1958) for the equality of feature means among autocorrelated series.
//!
//! A slow change of a channel's level or scale moves every feature of that channel, by too little
//! to show in the feature's own spectrum. So each feature gets an analysis of covariance on the
//! location and scale features that precede it, with a long-run variance as its error variance.

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::long_run_variance::{LongRunVariance, SpectralModel};
use crate::error::{Result, require};
use crate::runtime::pool::{Runner, map_tasks};
use crate::simd::{add_scaled, dot, scale, vectorized};

/// The consecutive blocks that are permuted together.
pub const BLOCKS_PER_BATCH: usize = 4;
/// The columns of each filter: location, scale, skewness and tails.
const MOMENT_COUNT: usize = 4;
/// The number of features in one task.
const TASK_SIZE: usize = 64;
/// Among many series, sampling noise averages out and the error of the spectral model does not. The
/// long-run variance is raised by up to this fraction.
const MODEL_ERROR: f32 = 0.35;

/// Moment features of the blocks of some series.
#[derive(Clone, Copy, Debug)]
pub struct BlockFeatures<'a> {
    /// A row per block, series by series, and [`MOMENT_COUNT`] columns per filter. Filter `c` is
    /// the identity filter of channel `c`.
    pub values: ArrayView2<'a, f32>,
    /// For each filter, the first and the last channel that it reads.
    pub channels: ArrayView2<'a, i64>,
    /// The number of batches in each series.
    pub batch_counts: &'a [usize],
    /// The mean number of steps in a block.
    pub block_length: f32,
}

/// The outcome for each tested column.
#[derive(Debug, Default)]
pub struct StepDown {
    /// The likelihood ratio statistic, about chi-squared with one degree of freedom less than there
    /// are series. It is 0 for a feature that probably has a unit root.
    pub statistics: Vec<f32>,
    /// The estimates behind the statistics.
    pub variances: Vec<LongRunVariance>,
    /// For each column in turn, the batch means of its residual from a regression that ignores the
    /// series, with mean 0 and a norm of at most 1.
    pub batch_means: Vec<f32>,
}

/// A column about its overall mean, and about the mean of each series.
type Deviations = [Vec<f32>; 2];

/// The location and the scale of one channel: their deviations, and an orthonormal basis of those.
#[derive(Debug)]
struct Covariates {
    deviations: [Deviations; 2],
    basis: [Deviations; 2],
}

impl BlockFeatures<'_> {
    /// Tests each of `columns`.
    pub fn test(&self, columns: &[usize], runner: &mut Runner) -> Result<StepDown> {
        let (row_count, column_count) = self.values.dim();
        require(
            self.batch_counts.len() > 1
                && self.batch_counts.iter().sum::<usize>() * BLOCKS_PER_BATCH == row_count
                && self.channels.dim() == (column_count / MOMENT_COUNT, 2)
                && self.channels.iter().all(|&x| (x as usize) < self.channels.nrows())
                && columns.iter().all(|&x| x / MOMENT_COUNT < self.channels.nrows()),
            "the batch counts, channels or columns do not match the features",
        )?;
        let model = SpectralModel::get(self.get_segment_length())?;
        let channel_count = self.channels.iter().max().map_or(0, |&x| x as usize + 1);
        runner.run((12 * columns.len() * (row_count + 200)) as f64, |workers| {
            let prepare = |channel: usize| vectorized!(_ => self.prepare_covariates(channel));
            let covariates: Vec<_> = (0..channel_count).map(prepare).collect();
            let tasks: Vec<_> = columns.chunks(TASK_SIZE).collect();
            let parts = map_tasks(tasks.len(), workers.parallel(), |task| {
                match workers.control.running() {
                    true => vectorized!(_ => self.test_columns(tasks[task], &covariates, model)),
                    false => StepDown::default(),
                }
            });
            parts.into_iter().fold(StepDown::default(), |mut all, part| {
                all.statistics.extend(part.statistics);
                all.variances.extend(part.variances);
                all.batch_means.extend(part.batch_means);
                all
            })
        })
    }

    /// The number of blocks in the shortest series.
    fn get_segment_length(&self) -> usize {
        self.batch_counts.iter().min().map_or(0, |count| count * BLOCKS_PER_BATCH)
    }

    /// One window in a block is the smallest possible change of a feature.
    fn get_min_variance(&self) -> f32 {
        self.block_length.powi(-2)
    }

    /// Replaces `deviations` by those of a column.
    #[inline(always)]
    fn center_column(&self, column: ArrayView1<f32>, [total, within]: &mut Deviations) {
        total.resize(column.len(), 0.0);
        ndarray::aview_mut1(total).assign(&column);
        center(total);
        within.clone_from(total);
        let mut rest = &mut within[..];
        for count in self.batch_counts {
            center(rest.split_off_mut(..count * BLOCKS_PER_BATCH).expect("checked counts"));
        }
    }

    #[inline(always)]
    fn prepare_covariates(&self, channel: usize) -> Covariates {
        let mut deviations: [Deviations; 2] = Default::default();
        for (moment, deviations) in deviations.iter_mut().enumerate() {
            self.center_column(self.values.column(channel * MOMENT_COUNT + moment), deviations);
        }
        let mut basis = deviations.clone();
        orthonormalize(&mut basis, &[], self.get_min_variance());
        Covariates { deviations, basis }
    }

    #[inline(always)]
    fn test_columns(
        &self,
        columns: &[usize],
        covariates: &[Covariates],
        model: &SpectralModel,
    ) -> StepDown {
        let (min_variance, segment_length) = (self.get_min_variance(), self.get_segment_length());
        let mut segments = Vec::with_capacity(columns.len() * self.values.nrows());
        let (mut result, mut residuals) = (StepDown::default(), Deviations::default());
        let (mut between_squares, mut is_location) = (Vec::new(), Vec::new());
        // Rows are far apart in memory, so the columns of a task are read together.
        let mut gathered = Array2::zeros((columns.len(), self.values.nrows()));
        for (mut output, row) in gathered.columns_mut().into_iter().zip(self.values.rows()) {
            output.iter_mut().zip(columns).for_each(|(output, &column)| *output = row[column]);
        }
        for (values, &column) in gathered.outer_iter().zip(columns) {
            self.center_column(values, &mut residuals);
            let (filter, moment) = (column / MOMENT_COUNT, column % MOMENT_COUNT);
            let [first, last] = [0, 1].map(|x| self.channels[[filter, x]] as usize);
            // The covariates of an identity filter's feature are those that precede it.
            let basis = &covariates[first].basis[..if filter == first { moment.min(2) } else { 2 }];
            project_out(&mut residuals, basis);
            if last != first {
                let mut other_basis = covariates[last].deviations.clone();
                orthonormalize(&mut other_basis, basis, min_variance);
                project_out(&mut residuals, &other_basis);
            }
            is_location.push(basis.is_empty());
            let [total, within] = &residuals;
            between_squares.push((dot(total, total) - dot(within, within)).max(0.0));
            append_batch_means(total, min_variance, &mut result.batch_means);
            let mut rest = &within[..];
            for count in self.batch_counts {
                let series = rest.split_off(..count * BLOCKS_PER_BATCH).expect("checked counts");
                segments.extend(&series[..series.len() / segment_length * segment_length]);
            }
        }
        let shape = (segments.len() / segment_length, segment_length);
        let segments = Array2::from_shape_vec(shape, segments).expect("whole segments");
        result.variances = model.estimate(segments.view(), &is_location, min_variance);

        let series_count = self.batch_counts.len() as f32;
        let freedom = model.count_degrees_of_freedom(shape.0 / columns.len()) as f32;
        let inflation = 1.0 + MODEL_ERROR * (1.0 - 2.0 / series_count);
        for (estimate, between) in result.variances.iter().zip(between_squares) {
            let ratio = between / (freedom * inflation * estimate.variance);
            // Wilks' statistic with Bartlett's correction.
            let statistic = (freedom + (series_count - 3.0) / 2.0) * ratio.ln_1p();
            result.statistics.push(if estimate.unit_root_probability > 0.5 {
                0.0
            } else {
                statistic
            });
        }
        result
    }
}

#[inline(always)]
fn center(values: &mut [f32]) {
    let mean = ndarray::aview1(values).sum() / values.len() as f32;
    values.iter_mut().for_each(|value| *value -= mean);
}

#[inline(always)]
fn project_out(deviations: &mut Deviations, basis: &[Deviations]) {
    for units in basis {
        for (values, unit) in deviations.iter_mut().zip(units) {
            let coefficient = dot(values, unit);
            add_scaled(values, -coefficient, unit);
        }
    }
}

/// Gram-Schmidt, which extends `basis` by `vectors`. One that adds a sum of squares of at most
/// `tolerance` becomes 0.
#[inline(always)]
fn orthonormalize(vectors: &mut [Deviations], basis: &[Deviations], tolerance: f32) {
    for index in 0..vectors.len() {
        let (earlier, rest) = vectors.split_at_mut(index);
        let original_squares = [dot(&rest[0][0], &rest[0][0]), dot(&rest[0][1], &rest[0][1])];
        project_out(&mut rest[0], basis);
        project_out(&mut rest[0], earlier);
        for (unit, original_squares) in rest[0].iter_mut().zip(original_squares) {
            let squares = dot(unit, unit);
            // The relative term covers the rounding error of a collinear vector.
            let is_independent = squares > tolerance + 1e-9 * original_squares;
            scale(unit, if is_independent { squares.sqrt().recip() } else { 0.0 });
        }
    }
}

#[inline(always)]
fn append_batch_means(values: &[f32], min_variance: f32, output: &mut Vec<f32>) {
    let start = output.len();
    output.extend(values.as_chunks::<BLOCKS_PER_BATCH>().0.iter().map(|x| x.iter().sum::<f32>()));
    let sums = &mut output[start..];
    // A nearly constant column is a large multiple of its rounding error from mean 0.
    center(sums);
    let squares = dot(sums, sums) + sums.len() as f32 * min_variance;
    scale(sums, squares.sqrt().recip());
}
