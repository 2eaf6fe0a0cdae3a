//! The extension module `teledist._core`. Python has checked the arguments and worded the errors.

mod anomalies;
mod autoregression;
mod change_points;
mod condensed;
mod distance;
mod distribution_scan;
mod features;
mod gaps;
mod monitor;
mod sketch;
mod stats;

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::features::filter::estimate_scaling;
use crate::{Control, Error, Observations, Result, Runner, Scaling};

/// A collection: all series end to end, each channel by channel.
#[derive(FromPyObject)]
struct Collection<'py> {
    values: PyReadonlyArray1<'py, f64>,
    lengths: PyReadonlyArray1<'py, i64>,
    channels: usize,
}

/// A [`Collection`] that can be read without the GIL.
#[derive(Clone, Copy)]
struct Packed<'a> {
    values: &'a [f64],
    lengths: &'a [i64],
    channels: usize,
}

impl Collection<'_> {
    fn packed(&self) -> PyResult<Packed<'_>> {
        let (values, lengths) = (self.values.as_slice()?, self.lengths.as_slice()?);
        Ok(Packed { values, lengths, channels: self.channels })
    }
}

impl<'a> Packed<'a> {
    fn observations(mut self) -> Result<Vec<Observations<'a>>> {
        let next = |&steps: &i64| {
            let size = (steps as usize).saturating_mul(self.channels);
            Observations::new(self.values.split_off(..size).unwrap_or(&[]), self.channels)
        };
        self.lengths.iter().map(next).collect()
    }
}

/// The threads to use, and a function to tell how many units of work are done.
#[derive(FromPyObject)]
struct Execution(usize, Option<Py<PyAny>>);

impl Execution {
    /// Runs `job` without the GIL. An exception from a signal handler or from the progress
    /// function stops it and is raised.
    fn run<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&mut Runner) -> Result<T> + Send,
    ) -> PyResult<T> {
        let mut raised = None;
        let mut watch = |control: &Control| {
            if raised.is_none() {
                raised = Python::attach(|py| self.poll(py, control)).err();
                raised.iter().for_each(|_| control.stop());
            }
        };
        let result = py.detach(|| job(&mut Runner { threads: self.0, watch: &mut watch }));
        raised.map_or_else(|| Ok(result?), Err)
    }

    fn poll(&self, py: Python, control: &Control) -> PyResult<()> {
        py.check_signals()?;
        self.1.iter().try_for_each(|report| report.call1(py, (control.done(),)).map(drop))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            other => PyRuntimeError::new_err(other.to_string()),
        }
    }
}

/// Z-scores, in place, each run of `values` with one of the given lengths. Gross outliers count
/// towards the mean and deviation only if `classical`, as stored sketches of format 1 need.
/// Gaps count for nothing, and stay.
#[pyfunction]
#[pyo3(signature = (values, lengths, *, classical = false))]
fn standardize(
    py: Python,
    mut values: PyReadwriteArray1<f64>,
    lengths: PyReadonlyArray1<i64>,
    classical: bool,
) -> PyResult<()> {
    let measure = if classical { Scaling::classical } else { Scaling::typical };
    let mut rest = values.as_slice_mut()?;
    let lengths = lengths.as_slice()?;
    Execution(1, None).run(py, |runner| {
        runner.run(10.0 * rest.len() as f64, |workers| {
            let runs = lengths.iter().map_while(|&steps| rest.split_off_mut(..steps as usize));
            for channel in runs.take_while(|_| workers.control.running()) {
                if let Some(standardize) =
                    estimate_scaling(channel, measure).map(Scaling::standardizer)
                {
                    channel.iter_mut().for_each(|value| *value = standardize(*value));
                }
            }
        })
    })
}

/// The number of cores that this process may use.
#[pyfunction]
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::anomalies::detect_anomalies;
    #[pymodule_export]
    use super::autoregression::Autoregression;
    #[pymodule_export]
    use super::change_points::ChangeDetector;
    #[pymodule_export]
    use super::condensed::{
        add_squares, among, discount, discount_pairs, linkage, linked_sums, nearest_within,
    };
    #[pymodule_export]
    use super::distance::{arrange, bandwidth, explain, lag_ladder, matrix};
    #[pymodule_export]
    use super::distribution_scan::{WhitenedFeatureSet, find_partitions};
    #[pymodule_export]
    use super::gaps::close_gaps;
    #[pymodule_export]
    use super::monitor::MonitorState;
    #[pymodule_export]
    use super::sketch::{
        apply_arcsine, compute_pooled_roots, compute_proportions, estimate_variances,
        fill_sketch_matrix, quantize_features,
    };
    #[pymodule_export]
    use super::stats::{
        compute_step_down, count_tail_exceedances, estimate_long_run_variance, permute,
    };
    #[pymodule_export]
    use super::{cores, standardize};

    #[pymodule_export]
    const MAX_DEPTH: usize = crate::MAX_DEPTH;
    #[pymodule_export]
    const MAX_STEPS: usize = crate::MAX_STEPS;
    #[pymodule_export]
    const MIN_SCAN_STEPS: usize = crate::change_points::MIN_BLOCK_COUNT;
    #[pymodule_export]
    const MIN_WINDOW_COUNT: usize = crate::anomalies::MIN_WINDOW_COUNT;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        super::features::register(module)
    }
}
