//! The binding that compacts the gaps of a collection.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::{Collection, Execution};
use crate::error::require;
use crate::features::gaps::CompactedSeries;

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// The fields of [`CompactedSeries`].
type Fields<'py> = (Option<Array<'py, f64>>, Array<'py, i64>, Vec<(usize, Array<'py, i64>)>);

/// Drops the gaps at the ends of each series, and shortens each interior run of gaps to one step.
#[pyfunction]
pub fn close_gaps<'py>(py: Python<'py>, collection: Collection) -> PyResult<Fields<'py>> {
    let super::Packed { values, lengths, channels } = collection.packed()?;
    let lengths: Vec<usize> = lengths.iter().map(|&steps| steps as usize).collect();
    let sizes_match = channels * lengths.iter().sum::<usize>() == values.len();
    require(
        sizes_match && channels > 0 && !lengths.contains(&0),
        "the lengths do not match the values",
    )?;
    let CompactedSeries { values, lengths, step_indices } =
        Execution(1, None).run(py, |runner| {
            runner.run(values.len() as f64, |x| {
                CompactedSeries::new(values, &lengths, channels, x.control)
            })
        })?;
    let step_indices =
        step_indices.into_iter().map(|(series, steps)| (series, steps.into_pyarray(py)));
    Ok((values.map(|x| x.into_pyarray(py)), lengths.into_pyarray(py), step_indices.collect()))
}
