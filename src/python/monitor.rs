//! Bindings of the monitor.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::{Array3, ArrayView2, Axis};
use numpy::{
    IntoPyArray, PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArray,
};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyList, PyTuple};

use super::Execution;
use crate::error::Error;
use crate::monitor::{self, Alarm, Measure, Request};
use crate::runtime::cancel::Control;

/// The approximate number of operations per value of a baseline, and of a chunk.
const FIT_WORK: f64 = 5000.0;
const UPDATE_WORK: f64 = 300.0;
/// A chunk with more values can be interrupted, and so is processed on a copy of the state.
const MAX_UNINTERRUPTED_VALUES: usize = 1 << 18;

/// The fields of Python's `Detection`.
type AlarmRow<'py> =
    (u64, [u64; 2], f32, (&'static str, usize, usize, usize, f32), [Bound<'py, PyArray3<f64>>; 2]);

fn convert_alarm(py: Python<'_>, alarm: Alarm) -> AlarmRow<'_> {
    let channel = alarm.channel;
    let (name, leader, lag, frequency) = match alarm.measure {
        Measure::Extreme => ("extreme", channel, 0, 0.0),
        Measure::Mean => ("mean", channel, 0, 0.0),
        Measure::Sd | Measure::Stuck => ("sd", channel, 0, 0.0),
        Measure::Missing => ("missing_share", channel, 0, 0.0),
        Measure::Band { frequency } => ("band_power", channel, 0, frequency),
        Measure::Correlation { leader, lag } if leader == channel => {
            ("autocorrelation", leader, lag, 0.0)
        }
        Measure::Correlation { leader, lag } => ("cross_correlation", leader, lag, 0.0),
    };
    let to_array = |rows: Vec<Vec<[f64; 2]>>| {
        // A channel's history is one step behind while an earlier channel is processed.
        let length = rows.iter().map(Vec::len).min().unwrap_or(0);
        Array3::from_shape_fn((2, rows.len(), length), |(field, row, step)| rows[row][step][field])
            .into_pyarray(py)
    };
    (
        alarm.id,
        alarm.steps,
        alarm.score,
        (name, leader, channel, lag, frequency),
        [alarm.recent, alarm.baseline].map(to_array),
    )
}

/// A number, or a list, a tuple or a float64 vector of them.
fn extract_step(step: &Bound<PyAny>) -> Option<Vec<f64>> {
    let extract_number = |x: Bound<PyAny>| {
        (x.is_instance_of::<PyFloat>() || x.is_instance_of::<PyInt>()).then(|| x.extract().ok())?
    };
    if step.is_exact_instance_of::<PyList>() || step.is_exact_instance_of::<PyTuple>() {
        step.try_iter().ok()?.map(|x| extract_number(x.ok()?)).collect()
    } else if step.is_instance_of::<PyFloat>() || step.is_instance_of::<PyInt>() {
        Some(vec![step.extract().ok()?])
    } else if step.is_exact_instance_of::<PyUntypedArray>() {
        Some(step.cast::<PyArray1<f64>>().ok()?.to_owned_array().to_vec())
    } else {
        None
    }
}

/// The state of a `Monitor`.
#[pyclass(frozen, module = "teledist._core")]
pub struct MonitorState(Mutex<monitor::Monitor>);

impl MonitorState {
    fn lock(&self, py: Python) -> MutexGuard<'_, monitor::Monitor> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl MonitorState {
    /// Reads what `serialize` wrote.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        let monitor = postcard::from_bytes(data)
            .map_err(|x| Error::Invalid(format!("the monitor's state is invalid: {x}")))?;
        Ok(Self(Mutex::new(monitor)))
    }

    /// Fits a baseline, and numbers the stream's steps from `step_count`.
    #[staticmethod]
    fn fit(
        baseline: PyReadonlyArray2<f64>,
        times: PyReadonlyArray1<i64>,
        request: Request,
        step_count: u64,
    ) -> PyResult<Self> {
        let (py, baseline, times) = (baseline.py(), baseline.as_array(), times.as_slice()?);
        let mut monitor = Execution(1, None).run(py, |runner| {
            runner.run(FIT_WORK * baseline.len() as f64, |x| {
                monitor::Monitor::fit(baseline, times, &request, x.control)
            })?
        })?;
        monitor.step_count = step_count;
        Ok(Self(Mutex::new(monitor)))
    }

    fn serialize<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &postcard::to_vec(&*self.lock(py)).expect("a vector has no limit"))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (self.serialize(py),)
    }

    #[getter]
    fn step_count(&self, py: Python) -> u64 {
        self.lock(py).step_count
    }

    fn compute_score(&self, py: Python) -> f32 {
        self.lock(py).compute_score()
    }

    fn list_active_ids(&self, py: Python) -> Vec<u64> {
        self.lock(py).list_active_ids()
    }

    fn reset(&self, py: Python) {
        self.lock(py).reset();
    }

    /// Processes `step` if it is a plain number for each channel. Otherwise returns None.
    fn try_update<'py>(&self, step: &Bound<'py, PyAny>) -> PyResult<Option<Vec<AlarmRow<'py>>>> {
        let (py, Some(values)) = (step.py(), extract_step(step)) else { return Ok(None) };
        let mut monitor = self.lock(py);
        if values.len() != monitor.count_channels() || values.iter().any(|x| x.is_infinite()) {
            return Ok(None);
        }
        let column: ArrayView2<f64> = ndarray::aview1(&values).insert_axis(Axis(1));
        let alarms = monitor.update(column, None, &Control::default())?;
        Ok(Some(alarms.into_iter().map(|x| convert_alarm(py, x)).collect()))
    }

    /// Processes a chunk. If it `is_first`, the time before it is no gap.
    fn update<'py>(
        &self,
        values: PyReadonlyArray2<'py, f64>,
        times: Option<PyReadonlyArray1<i64>>,
        is_first: bool,
    ) -> PyResult<Vec<AlarmRow<'py>>> {
        let (py, values) = (values.py(), values.as_array());
        let times = times.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        let update = |monitor: &mut monitor::Monitor, control: &Control| {
            times
                .and_then(|x| x.first())
                .filter(|_| is_first)
                .into_iter()
                .for_each(|&x| monitor.set_time(x));
            monitor.update(values, times, control)
        };
        let mut monitor = self.lock(py);
        let alarms = if values.len() <= MAX_UNINTERRUPTED_VALUES {
            update(&mut monitor, &Control::default())?
        } else {
            let mut copy = monitor.clone();
            let work = UPDATE_WORK * values.len() as f64;
            let alarms = Execution(1, None)
                .run(py, |runner| runner.run(work, |x| update(&mut copy, x.control))?)?;
            *monitor = copy;
            alarms
        };
        Ok(alarms.into_iter().map(|x| convert_alarm(py, x)).collect())
    }
}
