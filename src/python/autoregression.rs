//! The binding of the autoregression fit.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::stats::autoregression::{Design, Fit, NormalEquations};

type Matrix<'py> = PyReadonlyArray2<'py, f64>;

/// A least-squares autoregression with an intercept. See `stats::autoregression`.
#[pyclass(frozen)]
pub struct Autoregression {
    equations: NormalEquations,
    fit: Fit,
}

impl From<NormalEquations> for Autoregression {
    fn from(equations: NormalEquations) -> Self {
        Self { fit: equations.solve(), equations }
    }
}

#[pymethods]
impl Autoregression {
    /// Regresses the last column of `windows` on `regressors` and on its other columns.
    #[new]
    #[pyo3(signature = (windows, regressors = None, weights = None))]
    fn new(
        windows: Matrix,
        regressors: Option<Matrix>,
        weights: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<Self> {
        let design = Design::new(windows.as_array(), regressors.as_ref().map(|x| x.as_array()))?;
        let weights = weights.as_ref().map(|x| x.as_array());
        Ok(windows.py().detach(|| design.build_equations(weights))?.into())
    }

    /// The fit to the rows of both.
    fn merge(&self, other: &Self) -> PyResult<Self> {
        Ok(self.equations.merge(&other.equations)?.into())
    }

    /// The residual sums of squares of the fits on the first 1, 2, ... columns.
    #[getter]
    fn residual_sums<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.fit.residual_sums)
    }

    /// The residuals of any `windows` under a fit without regressors; NaN for a row with a gap.
    fn compute_residuals<'py>(&self, windows: Matrix<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, design) = (windows.py(), Design::new(windows.as_array(), None)?);
        Ok(py.detach(|| design.compute_residuals(&self.fit.coefficients))?.into_pyarray(py))
    }
}
