//! Weighted least-squares autoregression with an intercept and optional exogenous regressors.
//!
//! The columns of the design matrix are the intercept, the regressors, and the lags from 1 up. One
//! Cholesky factor of their cross-products gives the fits on all leading subsets of columns, and so
//! all orders up to the highest. Cross-products are not centred: standardize the values first.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, ShapeBuilder, Zip, aview_mut1, s};

use crate::error::{Result, require};
use crate::simd::{PANEL, TILE, add_products, vectorized};

/// The rows that are processed at a time, so that they stay in the cache.
const BATCH_ROWS: usize = 136;
/// A squared residual below this fraction of its column's squared norm is rounding error.
const PIVOT_TOLERANCE: f64 = 1e-14;

/// The windows of `order + 1` consecutive `values`, as the rows of a view.
pub fn make_windows(values: &[f64], order: usize) -> ArrayView2<'_, f64> {
    let shape = (values.len().saturating_sub(order), order + 1);
    let strides = if shape.0 == 0 { (0, 0) } else { (1, 1) };
    ArrayView2::from_shape(shape.strides(strides), values).expect("the windows lie within values")
}

/// The data of a regression, with a row for each predicted step.
#[derive(Clone, Debug)]
pub struct Design<'a> {
    /// The columns after the intercept: the regressors, the lags, and the response.
    columns: Vec<ArrayView1<'a, f64>>,
}

impl<'a> Design<'a> {
    /// Each row of `windows` is in time order, and ends with the response. The rows need not be
    /// consecutive steps. NaN is a gap.
    pub fn new(
        windows: ArrayView2<'a, f64>,
        regressors: Option<ArrayView2<'a, f64>>,
    ) -> Result<Self> {
        require(windows.ncols() > 0, "windows must have a column for the response")?;
        let same_rows = regressors.is_none_or(|regressors| regressors.nrows() == windows.nrows());
        require(same_rows, "regressors must have a row for each window")?;
        let order = windows.ncols() - 1;
        let exogenous = regressors.into_iter().flat_map(|x| (0..x.ncols()).map(move |i| (x, i)));
        let lagged = (0..order).rev().chain([order]).map(|index| (windows, index));
        let columns = exogenous.chain(lagged).map(|(x, index)| x.index_axis_move(Axis(1), index));
        Ok(Self { columns: columns.collect() })
    }

    fn row_count(&self) -> usize {
        self.columns[0].len()
    }

    /// The normal equations of the rows without a gap. `weights` multiply the squared residuals.
    pub fn build_equations(&self, weights: Option<ArrayView1<f64>>) -> Result<NormalEquations> {
        let valid = |x: ArrayView1<f64>| {
            x.len() == self.row_count() && x.iter().all(|x| (0.0..f64::INFINITY).contains(x))
        };
        require(weights.is_none_or(valid), "weights must be one finite number >= 0 per window")?;
        let size = self.columns.len() + 1;
        let padded_size = size.next_multiple_of(TILE);
        let stride = self.row_count().clamp(1, BATCH_ROWS).next_multiple_of(PANEL);
        let mut buffer = vec![0.0; padded_size * stride];
        let mut products = vec![0.0; padded_size * padded_size];
        for start in (0..self.row_count()).step_by(stride) {
            let rows = start..self.row_count().min(start + stride);
            // The intercept's column holds the factor of each row: 0 for a gap or for padding.
            let (factors, rest) = buffer.split_at_mut(stride);
            factors[..rows.len()].fill(1.0);
            factors[rows.len()..].fill(0.0);
            if let Some(weights) = weights {
                let weights = weights.slice(s![rows.clone()]);
                factors.iter_mut().zip(weights).for_each(|(x, weight)| *x = weight.sqrt());
            }
            for (cells, column) in rest.chunks_exact_mut(stride).zip(&self.columns) {
                aview_mut1(&mut cells[..rows.len()]).assign(&column.slice(s![rows.clone()]));
                for (factor, cell) in factors.iter_mut().zip(cells) {
                    (*factor, *cell) = if cell.is_nan() { (0.0, 0.0) } else { (*factor, *cell) };
                }
            }
            for cells in rest.chunks_exact_mut(stride) {
                cells.iter_mut().zip(&*factors).for_each(|(cell, factor)| *cell *= factor);
            }
            vectorized!(simd => add_products(simd, &buffer, stride, &mut products));
        }
        let get_product = |(i, j)| if j <= i { products[i * padded_size + j] } else { 0.0 };
        Ok(NormalEquations { products: Array2::from_shape_fn((size, size), get_product) })
    }

    /// The response minus its prediction by `coefficients`; NaN for a row with a gap.
    pub fn compute_residuals(&self, coefficients: &[f64]) -> Result<Array1<f64>> {
        require(coefficients.len() == self.columns.len(), "the fit has another number of columns")?;
        let mut residuals = Array1::from_elem(self.row_count(), -coefficients[0]);
        for start in (0..self.row_count()).step_by(BATCH_ROWS) {
            let rows = s![start..self.row_count().min(start + BATCH_ROWS)];
            let mut batch = residuals.slice_mut(rows);
            for (column, factor) in self.columns.iter().zip(coefficients[1..].iter().chain([&-1.0]))
            {
                Zip::from(&mut batch).and(column.slice(rows)).for_each(|x, y| *x -= factor * y);
            }
        }
        Ok(residuals)
    }
}

/// The cross-products of a [`Design`]. Those of disjoint rows add up.
#[derive(Clone, Debug)]
pub struct NormalEquations {
    /// The lower triangle, with the response last.
    products: Array2<f64>,
}

impl NormalEquations {
    /// The sum of the weights of the rows without a gap.
    pub fn count_rows(&self) -> f64 {
        self.products[[0, 0]]
    }

    /// The equations of the rows of both.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        require(self.products.dim() == other.products.dim(), "the fits differ in their columns")?;
        Ok(Self { products: &self.products + &other.products })
    }

    /// The least-squares fit. A column that is collinear with earlier ones gets a coefficient of 0.
    pub fn solve(&self) -> Fit {
        let count = self.products.nrows() - 1;
        let mut factor = self.products.clone();
        let cells = factor.as_slice_mut().expect("the standard layout");
        for i in 0..=count {
            let (earlier, row) = cells.split_at_mut(i * (count + 1));
            for (j, other) in earlier.chunks_exact(count + 1).enumerate() {
                let explained: f64 = row[..j].iter().zip(other).map(|(a, b)| a * b).sum();
                row[j] = divide_by_pivot(row[j] - explained, other[j]);
            }
            let residual = row[i] - row[..i].iter().map(|x| x * x).sum::<f64>();
            let is_independent = residual > PIVOT_TOLERANCE * self.products[[i, i]];
            row[i] = if is_independent { residual.sqrt() } else { 0.0 };
        }
        // The last row of the factor holds the part of the response that each column explains.
        let (mut coefficients, mut residual_sums) = (vec![0.0; count], vec![0.0; count]);
        let min_sum = (PIVOT_TOLERANCE * self.products[[count, count]]).max(f64::MIN_POSITIVE);
        let mut sum = factor[[count, count]].powi(2).max(min_sum);
        for i in (0..count).rev() {
            let later: f64 = (i + 1..count).map(|k| factor[[k, i]] * coefficients[k]).sum();
            coefficients[i] = divide_by_pivot(factor[[count, i]] - later, factor[[i, i]]);
            residual_sums[i] = sum;
            sum += factor[[count, i]].powi(2);
        }
        Fit { coefficients, residual_sums }
    }
}

fn divide_by_pivot(value: f64, pivot: f64) -> f64 {
    if pivot > 0.0 { value / pivot } else { 0.0 }
}

/// A solution of [`NormalEquations`].
#[derive(Clone, Debug)]
pub struct Fit {
    /// Of the intercept, the regressors and the lags, in the fit on all columns.
    pub coefficients: Vec<f64>,
    /// At index `i`, the weighted residual sum of squares of the fit on the first `i + 1` columns.
    /// It is bounded below by its rounding error, so ratios and logarithms are finite.
    pub residual_sums: Vec<f64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_match_slice_windows() {
        let values = [1.0, 2.0, 3.0, 4.0];
        for order in 0..6 {
            let rows: Vec<_> =
                make_windows(&values, order).outer_iter().map(|x| x.to_vec()).collect();
            assert_eq!(rows, values.windows(order + 1).collect::<Vec<_>>());
        }
    }
}
