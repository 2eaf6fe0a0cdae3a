//! Tests of step changes, from the Gram matrix of the low-frequency DCT-II coefficients of whitened
//! block features.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip, s};

/// The null gain of the best step over many features, in multiples of the noise variance.
const NULL_GAIN_FACTOR: f64 = 1.5;
/// The log of the effective number of positions and feature sets that are tested. It was calibrated
/// so that the most persistent stationary processes keep the significance level.
const LOG_MULTIPLICITY: f64 = 5.8;
/// A grid of AR(1)-plus-white-noise spectra, from a random walk to nearly white noise: their corner
/// frequencies, as DCT indices, and their low-frequency power relative to the white noise.
const CORNER_FREQUENCIES: [f64; 6] = [0.0, 4.0, 8.0, 16.0, 32.0, 64.0];
const POWER_RATIOS: [f64; 9] = [1.0, 3.0, 8.0, 20.0, 60.0, 200.0, 1e3, 1e4, 1e5];

/// Tests splits of the blocks against stationarity. P-values are adjusted for all positions.
#[derive(Debug)]
pub struct StepTest {
    /// The Gram matrix of the DCT coefficients from index 1 on, scaled by `leverage_factors`.
    pub spectrum: Array2<f64>,
    /// The correction for the in-sample shrinkage of coefficients that fitted the whitening.
    pub leverage_factors: Array1<f64>,
    /// A row for each block: the DCT of a unit step at that block.
    pub steps: Array2<f64>,
    /// The number of DCT coefficients that a test uses, besides two for each step.
    pub low_frequency_count: usize,
    /// Subtracted from the negative log p-value for each change after the first.
    pub penalty_per_change: f64,
    /// The exponent of the long-run variance correction.
    pub variance_correction_exponent: f64,
}

/// A least-squares fit of step functions to the low-frequency coefficients.
struct Fit<'a> {
    spectrum: ArrayView2<'a, f64>,
    steps: Array2<f64>,
    /// The dual basis of `steps`; `contrasts` has the same rows with unit norm.
    duals: Array2<f64>,
    contrasts: Array2<f64>,
    degrees_of_freedom: f64,
    /// The gain of the best step under the null hypothesis.
    null_gain: f64,
}

impl Fit<'_> {
    /// The residuals of `rows` of DCT coefficients after projection on the steps.
    fn compute_residuals(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        &rows - rows.dot(&self.steps.t()).dot(&self.duals)
    }

    /// Each contrast's gain in excess of `null_gain`, over the noise variance in its direction.
    fn compute_statistics(&self, contrasts: &Array2<f64>) -> Array1<f64> {
        let projected = contrasts.dot(&self.spectrum);
        let residual = self.compute_residuals(projected.view());
        Zip::from(contrasts.rows()).and(projected.rows()).and(residual.rows()).map_collect(
            |x, y, residual| {
                let (gain, noise) = (x.dot(&y), residual.dot(&residual) / self.degrees_of_freedom);
                (gain - self.null_gain).max(0.0) * gain / (noise + 1e-12 * gain * gain + 1e-30)
            },
        )
    }
}

impl StepTest {
    /// The number of DCT coefficients that a test of `split_count` splits uses.
    pub fn count_coefficients(&self, split_count: usize) -> usize {
        self.leverage_factors.len().min(self.low_frequency_count + 2 * split_count)
    }

    /// The negative log p-value of each split given the others; None if one is below
    /// `log_threshold`, or if too few residual degrees of freedom are left.
    pub fn test_splits(&self, splits: &[usize], log_threshold: f64) -> Option<Array1<f64>> {
        let fit = self.fit_steps(splits)?;
        let statistics = fit.compute_statistics(&fit.contrasts);
        let test_all = |statistics: Array1<f64>| {
            let scores = statistics.mapv_into(|x| self.compute_neg_log_pvalue(x, &fit));
            scores.iter().all(|&score| score >= log_threshold).then_some(scores)
        };
        test_all(statistics.clone())?;
        test_all(statistics * self.compute_variance_corrections(splits, &fit))
    }

    /// The negative log p-value of a change at each inner edge, replacing the nearest of `splits`.
    pub fn compute_curve(&self, splits: &[usize], min_length: usize) -> Array1<f64> {
        let block_count = self.steps.nrows();
        let Some(fit) = self.fit_steps(splits) else {
            return Array1::from_elem(block_count - 1, -LOG_MULTIPLICITY);
        };
        let nearest = |edge| (0..splits.len()).min_by_key(|&x| splits[x].abs_diff(edge));
        let nearest: Vec<usize> = (1..block_count).filter_map(nearest).collect();
        let steps = self.steps.slice(s![1.., ..fit.steps.ncols()]);
        let mut moved = fit.compute_residuals(steps);
        Zip::from(moved.rows_mut()).and(steps.rows()).and(&nearest).for_each(
            |mut x, step, &index| {
                let replaced = fit.contrasts.row(index);
                x.scaled_add(replaced.dot(&step), &replaced);
                x *= 1.0 / (x.dot(&x).sqrt() + 1e-12);
            },
        );
        let (statistics, corrections) =
            (fit.compute_statistics(&moved), self.compute_variance_corrections(splits, &fit));
        Array1::from_shape_fn(block_count - 1, |index| {
            let inner = (index + 1).min(block_count - index - 1) >= min_length;
            self.compute_neg_log_pvalue(
                statistics[index] * corrections[nearest[index]] * f64::from(inner),
                &fit,
            )
        })
    }

    fn fit_steps(&self, splits: &[usize]) -> Option<Fit<'_>> {
        let count = self.count_coefficients(splits.len());
        if splits.is_empty() || splits.len() + 2 > count {
            return None;
        }
        let spectrum = self.spectrum.slice(s![..count, ..count]);
        let steps = select_rows(self.steps.slice(s![.., ..count]), splits);
        let inverse = invert_gram_matrix(steps.dot(&steps.t())).0;
        let duals = inverse.dot(&steps);
        let contrasts = &duals / &inverse.diag().sqrt().insert_axis(Axis(1));
        let degrees_of_freedom = (count as f64 - (&steps * &duals).sum()).round().max(1.0);
        let residual = spectrum.diag().sum() - (steps.dot(&spectrum) * &duals).sum();
        Some(Fit {
            spectrum,
            steps,
            duals,
            contrasts,
            degrees_of_freedom,
            null_gain: NULL_GAIN_FACTOR * residual / degrees_of_freedom,
        })
    }

    /// The approximate negative log tail of Student's t at `sqrt(statistic)`, Bonferroni-adjusted.
    fn compute_neg_log_pvalue(&self, statistic: f64, fit: &Fit) -> f64 {
        let log_multiplicity =
            LOG_MULTIPLICITY + self.penalty_per_change * (fit.steps.nrows() - 1) as f64;
        fit.degrees_of_freedom / 2.0 * (statistic / fit.degrees_of_freedom).ln_1p()
            - log_multiplicity
    }

    /// The factor that corrects each step's statistic for the long-run variance in its direction.
    ///
    /// The grid of spectra is averaged by restricted likelihood, with half of the prior on white
    /// noise.
    fn compute_variance_corrections(&self, splits: &[usize], fit: &Fit) -> Array1<f64> {
        let (steps, size) = (select_rows(self.steps.view(), splits), splits.len());
        // The DCT coefficients along the direction of each step.
        let values = fit.contrasts.dot(&self.spectrum.slice(s![..fit.steps.ncols(), ..]));
        let stacked = ndarray::concatenate![Axis(0), steps, values * &self.leverage_factors];
        let (squares, degrees_of_freedom) =
            (stacked.slice(s![size.., ..]).pow2(), (stacked.ncols() - size) as f64);
        let grid = POWER_RATIOS
            .iter()
            .flat_map(|&power_ratio| CORNER_FREQUENCIES.map(|corner| (power_ratio, corner)));
        let mut log_posteriors =
            Array2::zeros((size, 1 + POWER_RATIOS.len() * CORNER_FREQUENCIES.len()));
        let mut log_statistics = log_posteriors.clone();
        for (index, (power_ratio, corner)) in [(0.0, 0.0)].into_iter().chain(grid).enumerate() {
            let weights = Array1::from_shape_fn(stacked.ncols(), |frequency| {
                let denominator = (frequency as f64 + 1.0).powi(2) + corner * corner;
                denominator / (denominator + power_ratio * (1.0 + corner * corner))
            });
            let products = stacked.dot(&(&steps * &weights).t());
            let (inverse, log_determinant) =
                invert_gram_matrix(products.slice(s![..size, ..]).to_owned());
            let sums = products.slice(s![size.., ..]);
            let fitted = sums.dot(&inverse);
            let prior = if index == 0 { 0.0 } else { -((log_posteriors.ncols() - 1) as f64).ln() };
            let shared = prior + (weights.product().ln() - log_determinant) / 2.0;
            for step in 0..size {
                let explained = sums.row(step).dot(&fitted.row(step));
                let residual = (squares.row(step).dot(&weights) - explained).max(1e-30);
                let statistic = fitted[[step, step]].powi(2) / inverse[[step, step]] / residual;
                log_posteriors[[step, index]] = shared - degrees_of_freedom / 2.0 * residual.ln();
                log_statistics[[step, index]] = (statistic + 1e-300).ln();
            }
        }
        Zip::from(log_posteriors.rows()).and(log_statistics.rows()).map_collect(
            |log_posteriors, log_statistics| {
                let posterior = (&log_posteriors
                    - log_posteriors.fold(f64::MIN, |max, &log| max.max(log)))
                .exp();
                let log_ratios =
                    log_statistics.mapv(|statistic| (statistic - log_statistics[0]).min(0.0));
                (self.variance_correction_exponent * posterior.dot(&log_ratios) / posterior.sum())
                    .exp()
            },
        )
    }
}

fn select_rows(table: ArrayView2<f64>, indices: &[usize]) -> Array2<f64> {
    Array2::from_shape_fn((indices.len(), table.ncols()), |(i, j)| table[[indices[i], j]])
}

/// The inverse of a Gram matrix with a small ridge, and its log determinant.
fn invert_gram_matrix(mut matrix: Array2<f64>) -> (Array2<f64>, f64) {
    const RIDGE: f64 = 1e-9;
    let (order, mut log_determinant) = (matrix.nrows(), 0.0);
    let mut scaled = vec![0.0; order];
    // The result is symmetric, so it does not matter whether these are rows or columns.
    let cells = matrix.as_slice_memory_order_mut().expect("an owned array is contiguous");
    for index in 0..order {
        let pivot = (cells[index * order + index] + RIDGE).max(RIDGE);
        log_determinant += pivot.ln();
        cells[index * order + index] = 1.0;
        scaled.iter_mut().zip(&cells[index * order..]).for_each(|(x, cell)| *x = cell / pivot);
        for row in cells.chunks_exact_mut(order) {
            let factor = std::mem::take(&mut row[index]);
            row.iter_mut().zip(&scaled).for_each(|(cell, x)| *cell -= factor * x);
        }
        cells[index * order..][..order].copy_from_slice(&scaled);
    }
    (matrix, log_determinant)
}
