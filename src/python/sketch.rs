//! Bindings of sketches: their features, weights and distances.

use ndarray::Array2;
use numpy::{
    IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray1,
    PyReadwriteArray2, PyReadwriteArray3,
};
use pyo3::prelude::*;

use super::Execution;
use super::features::{TableArrays, as_count_slices};
use crate::features::sketch::{Reduction, SketchMetric, Sketches};
use crate::features::{proportions, variation};

/// Fills `out` with the counts over their totals, or with their square roots if `roots`.
#[pyfunction]
pub fn compute_proportions(
    table: TableArrays,
    roots: bool,
    mut out: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let (counts, totals) = as_count_slices(&table)?;
    Ok(proportions::compute_proportions(counts, totals, roots, out.as_slice_mut()?)?)
}

/// Fills `out` with the square roots of the segments' proportions, averaged over 1 or 4 thresholds.
#[pyfunction]
pub fn compute_pooled_roots(
    segments: TableArrays,
    wholes: TableArrays,
    present: PyReadonlyArray2<bool>,
    pooled: usize,
    mut out: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let fill = if pooled == 1 {
        proportions::compute_pooled_roots::<1>
    } else {
        proportions::compute_pooled_roots::<4>
    };
    Ok(fill(
        as_count_slices(&segments)?,
        as_count_slices(&wholes)?,
        present.as_array(),
        out.as_slice_mut()?,
    )?)
}

/// Replaces each sine by `asin(sine) * 2 / π`.
#[pyfunction]
pub fn apply_arcsine(mut sines: PyReadwriteArray1<f32>) -> PyResult<()> {
    proportions::apply_arcsine(sines.as_slice_mut()?);
    Ok(())
}

/// Fills `out` with rows of quantized features. `order` indexes their words; -1 is padding.
#[pyfunction]
pub fn quantize_features(
    rows: PyReadonlyArray2<f32>,
    order: PyReadonlyArray1<i64>,
    mut out: PyReadwriteArray2<u8>,
) -> PyResult<()> {
    let width = rows.as_array().ncols();
    Ok(proportions::quantize_features(
        rows.as_slice()?,
        width,
        order.as_slice()?,
        out.as_slice_mut()?,
    )?)
}

/// A row per filter: the sampling variance of a series' features, and their variance between series.
#[pyfunction]
pub fn estimate_variances<'py>(
    segments: (PyReadonlyArray3<f32>, PyReadonlyArray2<u32>),
    wholes: (PyReadonlyArray3<'py, f32>, PyReadonlyArray2<bool>),
) -> Bound<'py, PyArray2<f64>> {
    let (segment_features, series_features) = (segments.0.as_array(), wholes.0.as_array());
    let variances = variation::estimate_variances(
        segment_features,
        segments.1.as_array(),
        series_features,
        wholes.1.as_array(),
    );
    Array2::from(variances).into_pyarray(wholes.0.py())
}

/// Rows of counts, and of bytes that are 255 where a count exists, unless all do.
type SketchArrays<'py> = (PyReadonlyArray2<'py, u8>, Option<PyReadonlyArray2<'py, u8>>);

fn as_sketches<'a>((counts, present): &'a SketchArrays) -> Sketches<'a> {
    Sketches { counts: counts.as_array(), present: present.as_ref().map(|x| x.as_array()) }
}

/// Fills `out` with the distances within the sketches `x`, or between `x` and `y`.
#[pyfunction]
pub fn fill_sketch_matrix(
    py: Python,
    x: SketchArrays,
    y: Option<SketchArrays>,
    groups: Vec<(usize, f64)>,
    use_max: bool,
    mut out: PyReadwriteArray1<f64>,
    execution: Execution,
) -> PyResult<()> {
    let metric =
        SketchMetric { groups, reduction: if use_max { Reduction::Max } else { Reduction::Sum } };
    let (x, y, out) = (as_sketches(&x), y.as_ref().map(as_sketches), out.as_slice_mut()?);
    execution.run(py, |runner| metric.fill_matrix(x, y, out, runner))
}
