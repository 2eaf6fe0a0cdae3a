//! Whitening of block features by the covariance of their high-frequency DCT-II coefficients.
//!
//! Whitened features are only ever needed in inner products. Woodbury's identity gives those at a
//! cost that is linear in the number of features.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::geometry::whitener::inverse_cholesky;
use crate::runtime::cancel::Control;
use crate::simd::padded_square;

/// The rows per band of a Gram matrix, so that few entries above the diagonal are computed.
const BAND_ROWS: usize = 64;
/// Features that are multiplied between checks of the stop flag.
const FEATURES_PER_BATCH: usize = 4096;

/// The inverse of a covariance of features, to which their mean variance was added.
#[derive(Debug)]
pub struct Whitening {
    /// A factor for each feature, applied first.
    scales: Array1<f32>,
    /// The inverse is the identity minus the products of these columns, over `ridge`.
    noise: Array2<f32>,
    ridge: f32,
}

impl Whitening {
    /// Takes the covariance of the rows of `basis · features`.
    pub fn new(features: ArrayView2<f32>, basis: ArrayView2<f32>, control: &Control) -> Self {
        let mut coefficients = Array2::zeros((basis.nrows(), features.ncols()));
        let slices = features
            .axis_chunks_iter(Axis(1), FEATURES_PER_BATCH)
            .take_while(|_| control.running());
        for (features, mut coefficients) in
            slices.zip(coefficients.axis_chunks_iter_mut(Axis(1), FEATURES_PER_BATCH))
        {
            general_mat_mul(1.0, &basis, &features, 0.0, &mut coefficients);
        }
        let norms = coefficients.pow2().sum_axis(Axis(0)).sqrt();
        // The floor keeps a feature that is nearly constant from being amplified.
        let floored = &norms + (0.05 * norms.mean().unwrap_or(0.0) + 1e-9);
        let mut ridge = (norms / &floored).pow2().mean().unwrap_or(0.0) + 1e-9;
        let scales = floored.recip();
        coefficients *= &scales;
        if coefficients.ncols() < coefficients.nrows() {
            // As many rows as features can have the same covariance, with half of the ridge in it.
            ridge /= 2.0;
            let covariance = compute_gram(coefficients.t(), control)
                + Array2::<f32>::eye(coefficients.ncols()) * ridge;
            coefficients = apply_inverse_cholesky(&covariance, 0.0, covariance.view(), control);
        }
        let noise = apply_inverse_cholesky(
            &compute_gram(coefficients.view(), control),
            ridge,
            coefficients.view(),
            control,
        );
        Self { scales, noise, ridge }
    }

    /// The number of features.
    pub fn feature_count(&self) -> usize {
        self.scales.len()
    }

    /// The Gram matrix of the rows of `features` after whitening.
    pub fn compute_gram_matrix(&self, features: ArrayView2<f32>, control: &Control) -> Array2<f32> {
        let scaled = &features * &self.scales;
        let mut explained = Array2::zeros((scaled.nrows(), self.noise.nrows()));
        let slices =
            scaled.axis_chunks_iter(Axis(1), FEATURES_PER_BATCH).take_while(|_| control.running());
        for (scaled, noise) in slices.zip(self.noise.axis_chunks_iter(Axis(1), FEATURES_PER_BATCH))
        {
            general_mat_mul(1.0, &scaled, &noise.t(), 1.0, &mut explained);
        }
        let factor = self.ridge.recip();
        sum_gram_matrices(&[(factor, scaled.view()), (-factor, explained.view())], control)
    }

    /// Fisher's linear discriminant for each row of `differences`.
    pub fn compute_discriminants(&self, differences: ArrayView2<f32>) -> Array2<f32> {
        let scaled = &differences * &self.scales;
        let explained = scaled.dot(&self.noise.t()).dot(&self.noise);
        (scaled - explained) * (&self.scales / self.ridge)
    }
}

fn compute_gram(rows: ArrayView2<f32>, control: &Control) -> Array2<f32> {
    sum_gram_matrices(&[(1.0, rows)], control)
}

/// The weighted sum of the Gram matrices of the rows of `tables`.
fn sum_gram_matrices(tables: &[(f32, ArrayView2<f32>)], control: &Control) -> Array2<f32> {
    let order = tables[0].1.nrows();
    let mut sum = Array2::zeros((order, order));
    for start in (0..order).step_by(BAND_ROWS) {
        let end = order.min(start + BAND_ROWS);
        let mut band = sum.slice_mut(s![start..end, ..end]);
        for (factor, table) in tables {
            for rows in table
                .axis_chunks_iter(Axis(1), FEATURES_PER_BATCH)
                .take_while(|_| control.running())
            {
                let (band_rows, earlier) =
                    (rows.slice(s![start..end, ..]), rows.slice(s![..end, ..]));
                general_mat_mul(*factor, &band_rows, &earlier.t(), 1.0, &mut band);
            }
        }
        let (below, mut above) =
            sum.multi_slice_mut((s![start..end, ..start], s![..start, start..end]));
        above.assign(&below.t());
    }
    sum
}

/// `columns`, times the inverse of the lower Cholesky factor of `matrix + ridge * I`.
fn apply_inverse_cholesky(
    matrix: &Array2<f32>,
    ridge: f32,
    columns: ArrayView2<f32>,
    control: &Control,
) -> Array2<f32> {
    let order = matrix.nrows();
    let mut products = Array2::zeros((columns.ncols(), order));
    if order > 0 {
        let entries = padded_square(order, |i, j| matrix[[i, j]].into());
        let [inverse, _] = inverse_cholesky(order, &entries, ridge.into(), control);
        let pairs = columns.columns().into_iter().zip(products.rows_mut());
        for (column, product) in pairs.take_while(|_| control.running()) {
            inverse.multiply(&column.to_vec(), product.into_slice().expect("rows are contiguous"));
        }
    }
    products.reversed_axes()
}
