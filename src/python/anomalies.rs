//! Bindings of the anomaly detector.

use std::collections::BTreeMap;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::Execution;
use crate::anomalies::{Interval, Recording, Request, detect};

/// A series, and the input's index of each step if runs of gaps were collapsed.
#[derive(FromPyObject)]
pub struct TimedSeries<'py>(PyReadonlyArray2<'py, f64>, Option<PyReadonlyArray1<'py, i64>>);

impl TimedSeries<'_> {
    fn as_recording(&self) -> PyResult<Recording<'_>> {
        let times = self.1.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        Ok(Recording { values: self.0.as_array(), times })
    }
}

/// An interval's start and stop, and the p-value of each of its channels.
type IntervalRow = (usize, usize, BTreeMap<usize, f64>);

/// The score of each step, and the intervals in time order.
#[pyfunction]
pub fn detect_anomalies<'py>(
    series: TimedSeries<'py>,
    baseline: Option<TimedSeries>,
    request: Request,
    execution: Execution,
) -> PyResult<(Bound<'py, PyArray1<f64>>, Vec<IntervalRow>)> {
    let (py, recording) = (series.0.py(), series.as_recording()?);
    let baseline = baseline.as_ref().map(TimedSeries::as_recording).transpose()?;
    let detection = execution.run(py, |runner| detect(recording, baseline, &request, runner))?;
    let to_row = |Interval { steps, pvalues }| (steps.start, steps.end, pvalues);
    Ok((detection.scores.into_pyarray(py), detection.intervals.into_iter().map(to_row).collect()))
}
