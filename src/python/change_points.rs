//! Bindings of the change-point detector.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::Execution;
use super::features::Filters;
use crate::change_points::distribution_scan::block_table::{Role, ScanFilters};
use crate::change_points::{self, Change, Parameter, Parameters, Request};
use crate::error::{Error, require};

/// A change's step and negative log p-value, and the channel, measure and values of its causes.
type ChangeRow = (usize, f64, Vec<(usize, &'static str, f64, f64)>);
type DetectionRow = (Vec<ChangeRow>, Vec<(usize, f64)>, bool);

fn convert_change(change: Change) -> ChangeRow {
    let causes = change.causes.into_iter().map(|cause| {
        let measure = match cause.parameter {
            Parameter::Level => "mean",
            Parameter::Slope => "slope",
            Parameter::Scale => "sd",
            Parameter::Autocorrelation => "autocorrelation",
        };
        (cause.channel, measure, cause.values[0], cause.values[1])
    });
    (change.step, change.neg_log_pvalue, causes.collect())
}

/// Converts filters, their thresholds, and the index of each one's [`Role`].
fn extract_filters(value: &Bound<PyAny>) -> PyResult<ScanFilters> {
    let (filters, thresholds, roles): (Bound<Filters>, PyReadonlyArray2<f32>, Vec<usize>) =
        value.extract()?;
    let (bank, thresholds) = (filters.get().0.clone(), thresholds.as_array().to_owned());
    let all_roles = [Role::Level, Role::Targeted, Role::Random];
    let roles: Vec<Role> = roles.into_iter().filter_map(|x| all_roles.get(x).copied()).collect();
    let is_valid =
        !roles.is_empty() && roles.len() == bank.size() && thresholds.dim() == (bank.size(), 8);
    require(is_valid, "each filter needs a role and eight thresholds")?;
    Ok(ScanFilters { bank, thresholds, roles })
}

/// The piecewise model of a series, ready to scan its residuals.
#[pyclass(frozen)]
pub struct ChangeDetector {
    detector: change_points::Detector,
    /// In the shape of the series: what the model leaves unexplained, until `detrend`.
    #[pyo3(get)]
    values: Py<PyArray2<f64>>,
}

#[pymethods]
impl ChangeDetector {
    /// `times` has the input's index of each step, if runs of gaps were collapsed.
    #[new]
    fn new(
        series: PyReadonlyArray2<f64>,
        times: Option<PyReadonlyArray1<i64>>,
        request: Request,
        execution: Execution,
    ) -> PyResult<Self> {
        let (py, series) = (series.py(), series.as_array());
        let times = times.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        let (detector, residuals) = execution.run(py, |runner| {
            change_points::Detector::fit(series, times, Parameters::new(request), runner)
        })?;
        Ok(Self { detector, values: residuals.into_pyarray(py).unbind() })
    }

    /// The number of scans of a series of `step_count` steps.
    fn count_scans(&self, step_count: usize) -> usize {
        self.detector.list_scans(step_count).len()
    }

    /// Replaces `values` by `series` less its seasons and trend, and returns the flat indices of
    /// its outliers.
    fn detrend<'py>(
        &self,
        series: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let py = series.py();
        let mut values = self.values.bind(py).try_readwrite()?;
        let (series, output) = (series.as_array(), values.as_slice_mut()?);
        let outliers = py.detach(|| self.detector.detrend(series, output))?;
        Ok(PyArray1::from_iter(py, outliers.into_iter().map(|index| index as i64)))
    }

    /// The changes, the score curve, and whether a change can be ruled out. `make_filters` takes
    /// the start and the stop of each scan.
    fn detect(
        &self,
        series: PyReadonlyArray2<f64>,
        make_filters: Py<PyAny>,
        execution: Execution,
    ) -> PyResult<DetectionRow> {
        let py = series.py();
        let residuals = self.values.bind(py).try_readonly()?;
        let (series, residuals, mut raised) = (series.as_array(), residuals.as_array(), None);
        let mut call_back = |steps: std::ops::Range<usize>| {
            let call = |py: Python| {
                extract_filters(&make_filters.bind(py).call1((steps.start, steps.end))?)
            };
            Python::attach(call).map_err(|error| {
                raised = Some(error);
                Error::Cancelled
            })
        };
        let result = execution
            .run(py, |runner| self.detector.detect(series, residuals, &mut call_back, runner));
        let detection = result.map_err(|error| raised.unwrap_or(error))?;
        let changes = detection.changes.into_iter().map(convert_change).collect();
        Ok((changes, detection.curve, detection.can_rule_out))
    }
}
