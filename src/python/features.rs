//! Bindings of filter banks, feature tables and screening.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, Slice};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3, PyReadwriteArray2, PyReadwriteArray3,
};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{Collection, Execution};
use crate::error::{Error, Result, require};
use crate::features::filter::{
    ChannelTransform, Filter, FilterBank, Standardization, estimate_scaling,
};
use crate::features::table::{Segment, Table};
use crate::features::threshold;
use crate::features::{gaps, moments, proportions, windows};
use crate::screening::{bands, correlations};
use crate::{Scaling, Shape};

/// The series of a collection, with their gaps.
fn view_series<'a>(collection: &'a Collection) -> PyResult<Vec<ArrayView2<'a, f64>>> {
    let mut packed = collection.packed()?;
    let next = |&steps: &i64| {
        let shape = (packed.channels, steps as usize);
        let values = packed.values.split_off(..shape.0 * shape.1).unwrap_or(&[]);
        ArrayView2::from_shape(shape, values).map_err(|error| Error::Invalid(error.to_string()))
    };
    Ok(packed.lengths.iter().map(next).collect::<Result<_>>()?)
}

/// Converts rows of (series, start, stop).
fn extract_segments(rows: &PyReadonlyArray2<i64>) -> Vec<Segment> {
    let to_segment = |row: ArrayView1<i64>| Segment {
        series: row[0] as usize,
        steps: row[1] as usize..row[2] as usize,
    };
    rows.as_array().rows().into_iter().map(to_segment).collect()
}

/// Converts the leading fields of Python's `Filter`: normal, channels, lag, smoothing, magnitudes
/// and units.
fn extract_filter(fields: &Bound<PyTuple>) -> PyResult<Filter> {
    let field = |index| fields.get_borrowed_item(index);
    // Copying a few taps is faster than registering a borrow of their array.
    let normal = field(0)?.cast::<PyArray2<f32>>()?.to_owned_array();
    let (channels, lag) = (field(1)?.cast::<PyTuple>()?, field(2)?.extract::<usize>()?);
    let transform = ChannelTransform {
        smoothing: field(3)?.extract()?,
        magnitudes: field(4)?.extract()?,
        standardization: match field(5)?.extract::<&str>()? {
            "shared" => Standardization::Pooled,
            "typical" => Standardization::Trimmed,
            _ => Standardization::Classical,
        },
    };
    let mut taps = Vec::with_capacity(normal.len());
    for (row, channel) in normal.rows().into_iter().zip(channels.iter_borrowed()) {
        let channel: usize = channel.extract()?;
        let nonzero = row.iter().enumerate().filter(|(_, coefficient)| **coefficient != 0.0);
        taps.extend(nonzero.map(|(step, &coefficient)| (channel, step * lag, coefficient)));
    }
    let span = normal.ncols().saturating_sub(1) * lag + transform.smoothing;
    Ok(Filter { taps, transform, span })
}

/// The totals, counts, hinge sums and extremes of a table.
type MutableTable<'py> = (
    PyReadwriteArray2<'py, u32>,
    PyReadwriteArray3<'py, u32>,
    PyReadwriteArray3<'py, f64>,
    PyReadwriteArray3<'py, f32>,
);

/// The filters of a filter bank, ready to score windows.
#[pyclass(frozen)]
pub struct Filters(pub(super) Arc<FilterBank>);

#[pymethods]
impl Filters {
    /// `scalings` has a row per channel: the center and scale of its values, then of its z-scores.
    #[new]
    fn new(filters: Vec<Bound<PyTuple>>, scalings: PyReadonlyArray2<f64>) -> PyResult<Self> {
        let scalings = scalings.as_array();
        let scaling = |x: &ArrayView1<f64>, column: usize| Scaling {
            centre: x[column],
            spread: x[column + 1],
        };
        let scalings = scalings.rows().into_iter().map(|x| [scaling(&x, 0), scaling(&x, 2)]);
        let filters = filters.iter().map(extract_filter).collect::<PyResult<_>>()?;
        Ok(Self(FilterBank::new(scalings.collect(), filters)?.into()))
    }

    /// The number of steps that each filter's window covers.
    fn get_spans<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.0.spans().iter().map(|&span| span as i64))
    }

    /// About `sample_size` scores per filter, with NaN for windows that are not gap-free.
    fn sample_scores<'py>(
        &self,
        py: Python<'py>,
        collection: Collection,
        sample_size: usize,
        execution: Execution,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let series = view_series(&collection)?;
        let scores =
            execution.run(py, |runner| self.0.sample_scores(&series, sample_size, runner))?;
        Ok(scores.into_pyarray(py))
    }

    /// Merges the windows of each row (series, start, stop) of `rows` into a row of `table`.
    #[allow(clippy::too_many_arguments)]
    fn count(
        &self,
        py: Python,
        collection: Collection,
        rows: PyReadonlyArray2<i64>,
        thresholds: PyReadonlyArray2<f32>,
        mut table: MutableTable,
        execution: Execution,
    ) -> PyResult<()> {
        let (series, segments, thresholds) =
            (view_series(&collection)?, extract_segments(&rows), thresholds.as_array());
        let table = Table {
            totals: table.0.as_slice_mut()?,
            counts: table.1.as_slice_mut()?,
            hinge_sums: table.2.as_slice_mut()?.as_chunks_mut().0,
            extremes: table.3.as_slice_mut()?.as_chunks_mut().0,
        };
        execution.run(py, |runner| self.0.count(&series, &segments, thresholds, table, runner))
    }
}

/// Replaces each quantile level by its threshold, from a row of sorted scores per filter.
#[pyfunction]
fn fit_thresholds(sorted: PyReadonlyArray2<f32>, mut levels: PyReadwriteArray2<f32>) {
    for (sorted, levels) in
        sorted.as_array().rows().into_iter().zip(levels.as_array_mut().rows_mut())
    {
        threshold::fit_thresholds(sorted.as_slice().unwrap_or(&[]), levels);
    }
}

/// A row per series: its observed steps, and the weighted median length of its gap-free runs.
#[pyfunction]
fn measure_runs<'py>(
    py: Python<'py>,
    collection: Collection,
) -> PyResult<Bound<'py, PyArray2<i64>>> {
    let series = view_series(&collection)?;
    let measure = |x: &ArrayView2<f64>| gaps::measure_runs(x.view()).map(|steps| steps as i64);
    let rows: Vec<_> = py.detach(|| series.iter().map(measure).collect());
    Ok(Array2::from(rows).into_pyarray(py))
}

/// A row per channel: its center and scale over all series.
#[pyfunction]
fn estimate_pooled_scalings<'py>(
    py: Python<'py>,
    collection: Collection,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let series = view_series(&collection)?;
    let scalings = py.detach(|| threshold::estimate_pooled_scalings(&series));
    let rows: Vec<_> = scalings.iter().map(|x| [x.centre, x.spread]).collect();
    Ok(Array2::from(rows).into_pyarray(py))
}

/// A row for each channel of each series: its mean and standard deviation, outliers trimmed.
#[pyfunction]
fn estimate_series_scalings<'py>(
    py: Python<'py>,
    collection: Collection,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let series = view_series(&collection)?;
    let measure = |channel: ArrayView1<f64>| {
        let scaling = estimate_scaling(channel.to_slice().unwrap_or(&[]), Scaling::typical);
        scaling.map_or([0.0; 2], |x| [x.centre, x.spread])
    };
    let rows: Vec<_> = py.detach(|| series.iter().flat_map(|x| x.rows()).map(measure).collect());
    Ok(Array2::from(rows).into_pyarray(py))
}

/// Standardized gap-free windows, a column each. `scalings` has shape (series, channels, 2), or
/// (1, channels, 2) if all series share them.
#[pyfunction]
fn sample_windows<'py>(
    py: Python<'py>,
    collection: Collection,
    scalings: PyReadonlyArray3<f64>,
    channels: Vec<usize>,
    length: usize,
    lag: usize,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (series, scalings) = (view_series(&collection)?, scalings.as_array());
    let scalings = scalings
        .broadcast((series.len(), collection.channels, 2))
        .ok_or_else(|| Error::Invalid("the scalings do not match the series".into()))?;
    let is_in_bounds = channels.iter().all(|&channel| channel < collection.channels);
    require(is_in_bounds && length > 0, "a channel or the window length is out of range")?;
    let get_scaling = |index, channel| Scaling {
        centre: scalings[[index, channel, 0]],
        spread: scalings[[index, channel, 1]],
    };
    let shape = Shape { length, lag };
    Ok(py
        .detach(|| windows::sample_windows(&series, &channels, shape, get_scaling))
        .into_pyarray(py))
}

/// The counts and the totals of a table.
pub type TableArrays<'py> = (PyReadonlyArray3<'py, u32>, PyReadonlyArray2<'py, u32>);

pub fn as_count_slices<'a>(
    (counts, totals): &'a TableArrays,
) -> PyResult<proportions::CountSlices<'a>> {
    Ok((counts.as_slice()?, totals.as_slice()?))
}

/// Fills `features` with the contrasts of the proportions of each cell.
#[pyfunction]
fn apply_contrasts(
    table: TableArrays,
    contrasts: PyReadonlyArray2<f32>,
    mut features: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let (counts, totals) = as_count_slices(&table)?;
    Ok(moments::apply_contrasts(counts, totals, contrasts.as_array(), features.as_slice_mut()?)?)
}

/// Fills the cells of `features` that have no window, and their `deviations` from the means.
#[pyfunction]
fn center_features(
    py: Python,
    mut features: PyReadwriteArray3<f32>,
    totals: PyReadonlyArray2<f32>,
    mut deviations: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let (features, totals, out) =
        (features.as_slice_mut()?, totals.as_array(), deviations.as_slice_mut()?);
    Ok(py.detach(|| moments::center_features(features, totals, out))?)
}

/// The values of the segments in `rows`, and the approximate work of screening them.
fn slice_segments<'a>(
    collection: &'a Collection,
    rows: &PyReadonlyArray2<i64>,
) -> PyResult<(Vec<ArrayView2<'a, f64>>, f64)> {
    let series = view_series(collection)?;
    let slice_segment = |Segment { series: index, steps }| {
        series[index].slice_axis_move(Axis(1), Slice::from(steps))
    };
    let segments: Vec<_> = extract_segments(rows).into_iter().map(slice_segment).collect();
    let values: usize = segments.iter().map(ArrayView2::len).sum();
    Ok((segments, 30.0 * values as f64))
}

/// The leader, follower and lag of the correlations that vary most between the segments.
#[pyfunction]
fn screen_correlations(
    py: Python,
    collection: Collection,
    rows: PyReadonlyArray2<i64>,
    max_lag: usize,
    max_count: usize,
    execution: Execution,
) -> PyResult<Vec<(usize, usize, usize)>> {
    let (segments, work) = slice_segments(&collection, &rows)?;
    let screen = |workers: crate::Workers| {
        correlations::screen_correlations(&segments, max_lag, max_count, workers)
    };
    let selected = execution.run(py, |runner| runner.run(work, screen))?;
    Ok(selected.iter().map(|x| (x.leader, x.follower, x.lag)).collect())
}

/// The channel, period and cycles of the bands that vary most between the segments.
#[pyfunction]
fn screen_bands(
    py: Python,
    collection: Collection,
    rows: PyReadonlyArray2<i64>,
    max_length: usize,
    max_count: usize,
    execution: Execution,
) -> PyResult<Vec<(usize, f64, usize)>> {
    let (segments, work) = slice_segments(&collection, &rows)?;
    let screen =
        |workers: crate::Workers| bands::screen_bands(&segments, max_length, max_count, workers);
    let selected = execution.run(py, |runner| runner.run(work, screen))?;
    Ok(selected.iter().map(|x| (x.channel, x.period, x.cycles)).collect())
}

/// A fast non-cryptographic hash, which detects changed values.
#[pyfunction]
fn digest(bytes: PyReadonlyArray1<u8>) -> PyResult<u128> {
    Ok(xxhash_rust::xxh3::xxh3_128(bytes.as_slice()?))
}

/// Adds these bindings to the module.
pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Filters>()?;
    module.add_function(wrap_pyfunction!(digest, module)?)?;
    module.add_function(wrap_pyfunction!(estimate_series_scalings, module)?)?;
    module.add_function(wrap_pyfunction!(fit_thresholds, module)?)?;
    module.add_function(wrap_pyfunction!(measure_runs, module)?)?;
    module.add_function(wrap_pyfunction!(apply_contrasts, module)?)?;
    module.add_function(wrap_pyfunction!(center_features, module)?)?;
    module.add_function(wrap_pyfunction!(estimate_pooled_scalings, module)?)?;
    module.add_function(wrap_pyfunction!(sample_windows, module)?)?;
    module.add_function(wrap_pyfunction!(screen_correlations, module)?)?;
    module.add_function(wrap_pyfunction!(screen_bands, module)?)
}
