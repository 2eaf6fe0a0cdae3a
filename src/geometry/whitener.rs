//! The whitening of a pair's windows.

use fearless_simd::prelude::*;

use super::moments::Moments;
use crate::data::scaling::Scaling;
use crate::runtime::cancel::Control;
use crate::simd::{Coordinates, Matrix, PANEL, combine_rows, dot, vectorized, zeros};

/// A variance of scores below this is the rounding error of `f32`.
const LEAST_VARIANCE: f32 = 1e-7;

/// The affine map that gives a pair's pooled windows mean 0 and unit covariance.
///
/// It is triangular, so its leading block whitens shorter windows. Halfspaces are affine
/// invariant: the solvers move in white coordinates and apply the map to the normal, not the data.
#[derive(Clone, Debug)]
pub struct Whitener {
    forward: Matrix,
    transposed: Matrix,
    mean: Vec<f32>,
    mean_gap: Vec<f32>,
    covariance: Matrix,
    covariance_gap: Matrix,
}

impl Whitener {
    /// Whitens the first `dimension` coordinates, in the units `scalings`, with `ridge` added to
    /// each variance.
    pub fn new(
        moments: [&Moments; 2],
        dimension: usize,
        scalings: &[Scaling],
        ridge: f64,
        control: &Control,
    ) -> Self {
        let [[x_mean, x_ratio], [y_mean, y_ratio]] =
            moments.map(|side| side.converted(dimension, scalings));
        let gap: Vec<f64> = x_mean.iter().zip(&y_mean).map(|(x, y)| x - y).collect();
        let stride = dimension.next_multiple_of(PANEL);
        let mut squares = vec![0.0; 2 * dimension * stride];
        let (pooled, difference) = squares.split_at_mut(dimension * stride);
        vectorized!(_ => pool(moments, [&x_ratio, &y_ratio], &gap, [pooled, difference]));
        let [forward, transposed] = inverse_cholesky(dimension, pooled, ridge, control);
        Self {
            forward,
            transposed,
            mean: y_mean.iter().zip(&gap).map(|(y, gap)| (y + gap / 2.0) as f32).collect(),
            mean_gap: gap.iter().map(|&gap| gap as f32).collect(),
            covariance: Matrix::from_columns(dimension, pooled),
            covariance_gap: Matrix::from_columns(dimension, difference),
        }
    }

    /// Writes the filter that scores windows as `normal` scores white ones, and returns its score
    /// of the pooled mean.
    pub fn filter(&self, normal: &[f32], filter: &mut [f32]) -> f32 {
        vectorized!(simd => self.filter_with(simd, normal, filter))
    }

    /// [`filter`](Self::filter), within a kernel.
    #[inline(always)]
    pub fn filter_with<S: Simd>(&self, simd: S, normal: &[f32], filter: &mut [f32]) -> f32 {
        self.transposed.multiply_with(simd, normal, filter);
        dot(filter, &self.mean[..filter.len()])
    }

    /// The mean and the standard deviation, kept above 0, of the scores of a unit filter.
    pub fn score_moments(&self, filter: &[f32]) -> (f32, f32) {
        let mut product = zeros(filter.len());
        self.covariance.multiply(filter, &mut product);
        (dot(filter, &self.mean), dot(filter, &product).max(LEAST_VARIANCE).sqrt())
    }

    /// Whitens a weighted sum of windows whose weights add up to `weight`.
    pub fn whiten_sum(&self, sum: &[f64], weight: f64, scratch: &mut [f32], white: &mut [f32]) {
        vectorized!(simd => self.whiten_sum_with(simd, sum, weight, scratch, white));
    }

    /// [`whiten_sum`](Self::whiten_sum), within a kernel.
    #[inline(always)]
    pub fn whiten_sum_with<S: Simd>(
        &self,
        simd: S,
        sum: &[f64],
        weight: f64,
        scratch: &mut [f32],
        white: &mut [f32],
    ) {
        let mean = &self.mean[..scratch.len()];
        for ((centred, sum), &mean) in scratch.iter_mut().zip(sum).zip(mean) {
            *centred = (sum - weight * f64::from(mean)) as f32;
        }
        self.forward.multiply_with(simd, scratch, white);
    }

    /// The difference of the two means, in white coordinates.
    pub fn mean_gap(&self, dimension: usize) -> Coordinates {
        let mut white = zeros(dimension);
        self.forward.multiply(&self.mean_gap[..dimension], &mut white);
        white
    }

    /// Multiplies `vector` by the difference of the two covariances, in white coordinates.
    #[inline(always)]
    pub fn covariance_gap<S: Simd>(
        &self,
        simd: S,
        vector: &[f32],
        scratch: &mut [f32],
        product: &mut [f32],
    ) {
        self.transposed.multiply_with(simd, vector, product);
        self.covariance_gap.multiply_with(simd, product, scratch);
        self.forward.multiply_with(simd, scratch, product);
    }
}

/// Fills the padded squares of the pooled covariance and of the covariances' difference, from the
/// factors that convert each side's deviations and the `gap` between the means.
#[inline(always)]
fn pool(
    moments: [&Moments; 2],
    ratios: [&[f64]; 2],
    gap: &[f64],
    [pooled, difference]: [&mut [f64]; 2],
) {
    let (dimension, stride) = (gap.len(), gap.len().next_multiple_of(PANEL));
    let (x_ratio, y_ratio) = (&ratios[0][..dimension], &ratios[1][..dimension]);
    for i in 0..dimension {
        let (x, y) = (&moments[0].row(i)[..dimension], &moments[1].row(i)[..dimension]);
        let pooled = &mut pooled[i * stride..][..dimension];
        let difference = &mut difference[i * stride..][..dimension];
        for j in 0..dimension {
            let (x, y) = (x[j] * (x_ratio[i] * x_ratio[j]), y[j] * (y_ratio[i] * y_ratio[j]));
            pooled[j] = (x + y) / 2.0 + gap[i] * gap[j] / 4.0;
            difference[j] = x - y;
        }
    }
}

/// The inverse of the lower Cholesky factor of `matrix + ridge * I`, and its transpose. The rows of
/// `matrix` are padded to whole panels, and only its lower triangle is read.
///
/// A coordinate that the earlier ones determine gets a row of zeros, where a library routine would
/// fail or blow up its rounding errors.
pub fn inverse_cholesky(
    order: usize,
    matrix: &[f64],
    ridge: f64,
    control: &Control,
) -> [Matrix; 2] {
    let stride = order.next_multiple_of(PANEL);
    let mut space = vec![0.0; (2 * order + 1) * stride];
    let (rows, rest) = space.split_at_mut(order * stride);
    let (columns, factors) = rest.split_at_mut(order * stride);
    for i in (0..order).take_while(|_| control.running()) {
        let entries = &matrix[i * stride..][..=i];
        vectorized!(simd => add_row(simd, entries, ridge, [rows, columns, factors]));
    }
    [columns, rows].map(|entries| Matrix::from_columns(order, entries))
}

/// Extends the inverse, which is kept by `rows` and by `columns`, to one more row of the matrix.
#[inline(always)]
fn add_row<S: Simd>(
    simd: S,
    entries: &[f64],
    ridge: f64,
    [rows, columns, factors]: [&mut [f64]; 3],
) {
    /// Less variance than this, in standard units, is lost in `f32` anyway.
    const DEPENDENT: f64 = 1e-11;
    let (i, stride) = (entries.len() - 1, factors.len());
    let (above, row) = rows.split_at_mut(i * stride);
    let padded = i.next_multiple_of(PANEL);
    let up_to = |first: usize| 0..i.min(first + PANEL);
    combine_rows(simd, (columns, stride), entries, up_to, &mut factors[..padded]);
    combine_rows(simd, (above, stride), factors, |first| first..i, &mut row[..padded]);
    let explained = ndarray::aview1(&factors[..i]).dot(&ndarray::aview1(&factors[..i]));
    let variance = (entries[i] - explained).max(0.0) + ridge;
    let factor = if variance > DEPENDENT { variance.sqrt().recip() } else { 0.0 };
    row[i] = -1.0;
    for (j, cell) in row[..=i].iter_mut().enumerate() {
        *cell *= -factor;
        columns[j * stride + i] = *cell;
    }
}
