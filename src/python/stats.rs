//! Bindings of the statistics.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::Execution;
use crate::error::require;
use crate::stats::design::Design;
use crate::stats::long_run_variance::{LongRunVariance, SpectralModel};
use crate::stats::permutation::PermutationTest;
use crate::stats::step_down::{BLOCKS_PER_BATCH, BlockFeatures};
use crate::stats::tail::Tail;

type Matrix<'py> = Bound<'py, PyArray2<f32>>;

/// A row of statistics for the observed labels, and for each of up to `count` permutations.
#[pyfunction]
pub fn permute<'py>(
    table: PyReadonlyArray2<'py, f32>,
    design: (PyReadonlyArray1<i64>, PyReadonlyArray1<i64>),
    offsets: PyReadonlyArray1<f32>,
    weights: PyReadonlyArray2<f32>,
    count: usize,
    seed: u64,
    execution: Execution,
) -> PyResult<Matrix<'py>> {
    let (py, table) = (table.py(), table.as_array());
    let design = Design::new(design.0.as_slice()?, design.1.as_slice()?)?;
    let (offsets, weights) = (offsets.as_array(), weights.as_array());
    let statistics = execution.run(py, |runner| {
        PermutationTest::new(&design, table, offsets, weights)?.run(count, seed, runner)
    })?;
    Ok(statistics.into_pyarray(py))
}

/// The rows are the variances, the probabilities of a unit root and the time constants.
fn tabulate_variances<'py>(py: Python<'py>, estimates: &[LongRunVariance]) -> Matrix<'py> {
    let get_field = |(field, index): (usize, usize)| {
        let LongRunVariance { variance, unit_root_probability, time_constant } = estimates[index];
        [variance, unit_root_probability, time_constant][field]
    };
    Array2::from_shape_fn((3, estimates.len()), get_field).into_pyarray(py)
}

/// The long-run variance of one feature, from a row of blocks per segment.
#[pyfunction]
pub fn estimate_long_run_variance(
    segments: PyReadonlyArray2<f32>,
    is_location: bool,
    min_variance: f32,
) -> PyResult<f32> {
    let segments = segments.as_array();
    require(segments.nrows() > 0 && min_variance > 0.0, "segments and min_variance are required")?;
    let model = SpectralModel::get(segments.ncols())?;
    Ok(model.estimate(segments, &[is_location], min_variance)[0].variance)
}

/// For each of `columns`: its statistic, a column of long-run variance estimates, and a row of
/// batch means.
#[pyfunction]
pub fn compute_step_down<'py>(
    values: PyReadonlyArray2<'py, f32>,
    channels: PyReadonlyArray2<i64>,
    batch_counts: Vec<usize>,
    block_length: f32,
    columns: PyReadonlyArray1<i64>,
    execution: Execution,
) -> PyResult<(Bound<'py, PyArray1<f32>>, Matrix<'py>, Matrix<'py>)> {
    let (py, values, channels) = (values.py(), values.as_array(), channels.as_array());
    let columns: Vec<usize> = columns.as_array().iter().map(|&x| x as usize).collect();
    let features = BlockFeatures { values, channels, batch_counts: &batch_counts, block_length };
    let result = execution.run(py, |runner| features.test(&columns, runner))?;
    let shape = (columns.len(), values.nrows() / BLOCKS_PER_BATCH);
    let batch_means = Array2::from_shape_vec(shape, result.batch_means).expect("a row per column");
    let variances = tabulate_variances(py, &result.variances);
    Ok((result.statistics.into_pyarray(py), variances, batch_means.into_pyarray(py)))
}

/// For each row of decreasing `peaks`, the expected number of them above each value in that row of
/// `values`, under a Pareto tail. It is infinite where there are too few peaks.
#[pyfunction]
pub fn count_tail_exceedances<'py>(
    peaks: PyReadonlyArray2<'py, f64>,
    values: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, mut counts) = (peaks.py(), values.as_array().to_owned());
    let (row_count, peak_count) = peaks.as_array().dim();
    require(row_count == counts.nrows() && peak_count > 0, "each row of values needs peaks")?;
    for (peaks, mut row) in peaks.as_slice()?.chunks(peak_count).zip(counts.rows_mut()) {
        let tail =
            Tail::fit_without_outliers(peaks, 0.0, peak_count.isqrt(), 1.0 / row_count as f64);
        row.mapv_inplace(|value| tail.map_or(f64::INFINITY, |x| x.count_exceedances(value)));
    }
    Ok(counts.into_pyarray(py))
}
