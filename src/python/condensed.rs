//! Bindings of what clustering does to a condensed matrix.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
};
use pyo3::prelude::*;

use crate::condensed;

/// A row per series: its nearest eligible ones, from itself on.
#[pyfunction]
pub fn nearest_within<'py>(
    distances: PyReadonlyArray1<'py, f64>,
    eligible: PyReadonlyArray1<bool>,
    count: usize,
) -> PyResult<Bound<'py, PyArray2<i64>>> {
    let (py, distances, eligible) = (distances.py(), distances.as_slice()?, eligible.as_slice()?);
    Ok(py.detach(|| condensed::nearest(distances, eligible, count))?.into_pyarray(py))
}

/// The product of `values` with the graph that links each series and its `nearest`, both ways.
#[pyfunction]
pub fn linked_sums<'py>(
    nearest: PyReadonlyArray2<i64>,
    values: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(condensed::linked_sums(nearest.as_array(), values.as_slice()?)?.into_pyarray(values.py()))
}

/// The tree of so many series in SciPy's format. It overwrites `distances`.
#[pyfunction]
pub fn linkage<'py>(
    mut distances: PyReadwriteArray1<'py, f64>,
    series: usize,
    method: &str,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, distances) = (distances.py(), distances.as_slice_mut()?);
    Ok(py.detach(|| condensed::linkage(distances, series, method))?.into_pyarray(py))
}

/// Fills `out` with the distances among the `chosen` series.
#[pyfunction]
pub fn among(
    distances: PyReadonlyArray1<f64>,
    chosen: PyReadonlyArray1<bool>,
    mut out: PyReadwriteArray1<f64>,
) -> PyResult<()> {
    Ok(condensed::among(distances.as_slice()?, chosen.as_slice()?, out.as_slice_mut()?)?)
}

/// Adds the squared distances between some points, a row each.
#[pyfunction]
pub fn add_squares(
    mut distances: PyReadwriteArray1<f64>,
    points: PyReadonlyArray2<f64>,
) -> PyResult<()> {
    let (py, distances, points) = (points.py(), distances.as_slice_mut()?, points.as_array());
    Ok(py.detach(|| condensed::add_squares(distances, points.t()))?)
}

/// Takes discounts off the squares of distances, of which a share is always `kept`.
#[pyfunction]
pub fn discount(
    mut distances: PyReadwriteArray1<f64>,
    discounts: PyReadonlyArray1<f64>,
    kept: f64,
) -> PyResult<()> {
    condensed::discount(distances.as_slice_mut()?, discounts.as_slice()?, kept);
    Ok(())
}

/// The same within series of some `kinds`, by a `table` of the discounts between those.
#[pyfunction]
pub fn discount_pairs(
    mut distances: PyReadwriteArray1<f64>,
    kinds: PyReadonlyArray1<i64>,
    table: PyReadonlyArray2<f64>,
    kept: f64,
) -> PyResult<()> {
    let (distances, kinds) = (distances.as_slice_mut()?, kinds.as_slice()?);
    Ok(condensed::discount_pairs(distances, kinds, table.as_array(), kept)?)
}
