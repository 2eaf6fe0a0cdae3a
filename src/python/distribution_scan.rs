//! Bindings of the stages of the distribution scan, which the tests hold to references in NumPy.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use super::Execution;
use crate::change_points::distribution_scan::{feature_set, partition};
use crate::error::require;

/// The optimal splits of a sequence of vectors with the Gram matrix `products`, for each count.
#[pyfunction]
pub fn find_partitions(
    py: Python,
    products: PyReadonlyArray2<f32>,
    allowed: PyReadonlyArray1<bool>,
    min_length: usize,
    max_splits: usize,
) -> PyResult<Vec<Vec<usize>>> {
    let (products, allowed) = (products.as_array(), allowed.as_array().to_vec());
    require(
        products.dim() == (allowed.len(), allowed.len()),
        "products must be square, with a row per entry of allowed",
    )?;
    Ok(py.detach(|| partition::find_partitions(products, &allowed, min_length, max_splits)))
}

type Matrix<'py> = Bound<'py, PyArray2<f32>>;
type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// A set of whitened block features.
#[pyclass(frozen)]
pub struct WhitenedFeatureSet(feature_set::WhitenedFeatureSet);

impl WhitenedFeatureSet {
    fn check_splits(&self, splits: &[usize]) -> PyResult<()> {
        let inside = splits.is_sorted() && splits.iter().all(|&x| x < self.0.smoothed_gram.nrows());
        Ok(require(inside, "splits must be sorted block indices")?)
    }

    fn check_features(&self, count: usize) -> PyResult<()> {
        Ok(require(
            count == self.0.whitening.feature_count(),
            "features has the wrong column count",
        )?)
    }
}

#[pymethods]
impl WhitenedFeatureSet {
    /// Takes a row of features for each block.
    #[new]
    fn new(
        features: PyReadonlyArray2<f32>,
        parameters: feature_set::ScanParameters,
    ) -> PyResult<Self> {
        let (py, features) = (features.py(), features.as_array());
        let (block_count, work) =
            (features.nrows(), (features.len() * features.nrows()) as f64 / 32.0);
        require(block_count > 0, "features must have a row")?;
        let dct_basis = feature_set::make_dct_basis(block_count);
        let whiten = |x: crate::Workers| {
            feature_set::WhitenedFeatureSet::new(features, dct_basis.view(), parameters, x.control)
        };
        Execution(1, None).run(py, |runner| runner.run(work, whiten)).map(Self)
    }

    /// The Gram matrix of the moving averages, on which the best partitions are found.
    #[getter]
    fn smoothed_gram<'py>(&self, py: Python<'py>) -> Matrix<'py> {
        self.0.smoothed_gram.to_pyarray(py)
    }

    /// The negative log p-value of each split; None if one is below `log_threshold`, or if the
    /// splits are too many to test.
    fn test_splits<'py>(
        &self,
        py: Python<'py>,
        splits: Vec<usize>,
        log_threshold: f64,
    ) -> PyResult<Option<Floats<'py>>> {
        self.check_splits(&splits)?;
        Ok(py
            .detach(|| self.0.step_test.test_splits(&splits, log_threshold))
            .map(|x| x.into_pyarray(py)))
    }

    /// The negative log p-value of a change at each inner edge, replacing the nearest of `splits`.
    fn compute_curve<'py>(
        &self,
        py: Python<'py>,
        splits: Vec<usize>,
        min_length: usize,
    ) -> PyResult<Floats<'py>> {
        self.check_splits(&splits)?;
        Ok(py.detach(|| self.0.step_test.compute_curve(&splits, min_length)).into_pyarray(py))
    }

    /// The Gram matrix of the rows of `features` after whitening.
    fn compute_gram_matrix<'py>(
        &self,
        features: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Matrix<'py>> {
        let (py, features) = (features.py(), features.as_array());
        self.check_features(features.ncols())?;
        let work = (features.len() * (features.nrows() + 256)) as f64 / 32.0;
        let products = Execution(1, None).run(py, |runner| {
            runner.run(work, |x| self.0.whitening.compute_gram_matrix(features, x.control))
        })?;
        Ok(products.into_pyarray(py))
    }

    /// Fisher's linear discriminant for each row of `differences`.
    fn compute_discriminants<'py>(
        &self,
        differences: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Matrix<'py>> {
        let (py, differences) = (differences.py(), differences.as_array());
        self.check_features(differences.ncols())?;
        Ok(py.detach(|| self.0.whitening.compute_discriminants(differences)).into_pyarray(py))
    }
}
