//! Coordinates in which the Euclidean distance is a regularized Mahalanobis distance.

use crate::geometry::whitener::inverse_cholesky;
use crate::runtime::cancel::Control;
use crate::simd::{Matrix, PANEL, add_products, vectorized};

/// The share of the mean variance that is added to each.
const SHRINKAGE: f64 = 0.02;
/// The smallest such share of a column's mean square, for constant columns.
const MIN_RIDGE: f64 = 1e-4;
/// Columns with a smaller root mean square are not scaled up further.
const MIN_SCALE: f32 = 1e-3;

/// An affine map of feature vectors, whose columns are of about unit size or smaller.
#[derive(Clone, Debug)]
pub struct Whitening {
    means: Vec<f32>,
    matrix: Option<Matrix>,
}

impl Whitening {
    /// The map that only centres `rows`, of which there is at least one.
    pub fn fit_means(rows: &[&[f32]]) -> Self {
        let mut means = vec![0.0; rows[0].len()];
        rows.iter()
            .for_each(|row| crate::simd::add_scaled(&mut means, 1.0 / rows.len() as f32, row));
        Self { means, matrix: None }
    }

    /// The map that centres `rows`, divides each column by its root mean square, and decorrelates.
    pub fn fit(rows: &[&[f32]], control: &Control) -> Self {
        let Self { means, .. } = Self::fit_means(rows);
        let (dimension, length) = (means.len(), rows.len().next_multiple_of(PANEL));
        let order = dimension.next_multiple_of(PANEL);
        let mut columns = vec![0.0; order * length];
        for (index, (column, mean)) in columns.chunks_mut(length).zip(&means).enumerate() {
            column
                .iter_mut()
                .zip(rows)
                .for_each(|(cell, row)| *cell = f64::from(row[index] - mean));
        }
        let mut covariance = vec![0.0; order * order];
        vectorized!(simd => add_products(simd, &columns, length, &mut covariance));
        covariance.iter_mut().for_each(|x| *x /= rows.len() as f64);
        // Scaling the columns only changes the ridge that each gets.
        let get_square = |(variance, mean): (&f64, &f32)| {
            variance + f64::from(mean * mean + MIN_SCALE * MIN_SCALE)
        };
        let variances = covariance.iter().step_by(order + 1);
        let squares: Vec<f64> = variances.clone().zip(&means).map(get_square).collect();
        let mean_variance =
            variances.zip(&squares).map(|(x, square)| x / square).sum::<f64>() / dimension as f64;
        let ridge = SHRINKAGE * mean_variance + MIN_RIDGE;
        covariance
            .iter_mut()
            .step_by(order + 1)
            .zip(squares)
            .for_each(|(x, square)| *x += ridge * square);
        let [matrix, _] = inverse_cholesky(dimension, &covariance, 0.0, control);
        Self { means, matrix: Some(matrix) }
    }

    /// Maps each row of `coordinates` in place.
    pub fn apply(&self, coordinates: &mut [f32]) {
        let mut centred = self.means.clone();
        for row in coordinates.chunks_exact_mut(centred.len()) {
            row.iter_mut().zip(&self.means).for_each(|(cell, mean)| *cell -= mean);
            if let Some(matrix) = &self.matrix {
                centred.copy_from_slice(row);
                matrix.multiply(&centred, row);
            }
        }
    }
}
