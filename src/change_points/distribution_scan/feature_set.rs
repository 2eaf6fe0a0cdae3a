//! A set of block features, whitened so that changes can be found and tested.
//!
//! In a stationary series the low-frequency DCT-II coefficients of the features over time are about
//! i.i.d., whereas a change adds power to the lowest ones. So the high-frequency coefficients
//! whiten the features, dynamic programming finds the best steps in the whitened table, and each
//! step is tested against the low-frequency residuals of the fit of all steps.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip, s};

use super::step_test::StepTest;
use super::whitening::Whitening;
use crate::runtime::cancel::Control;
use crate::simd::{add_scaled, vectorized};

/// The width of the moving average, as a fraction of the series. It suppresses seasonal cycles.
const SMOOTHING_FRACTION: f64 = 1.0 / 37.0;

/// The DCT-II coefficients that count as low-frequency. A test uses these and two more for each
/// step. The long-run variance correction uses three times as many.
const LOW_FREQUENCY_COUNT: usize = 16;

/// The tuning parameters of one feature set.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct ScanParameters {
    /// The norm of each smoothed block is clipped at this multiple of the median norm, so that a
    /// burst is not reported as a change.
    pub clip_factor: f32,
    /// Subtracted from the negative log p-value for each change after the first. With many
    /// features, several steps can overfit low-frequency noise, and deflate the residual variance.
    pub penalty_per_change: f64,
    /// The exponent of the long-run variance correction. At 1 it would also reject the changes of
    /// recordings with slight drift, which most have.
    pub variance_correction_exponent: f64,
}

impl ScanParameters {
    /// The parameters of feature set `set`. The first two have few features, so their norm is
    /// informative, and is clipped less.
    pub fn new(set: usize, is_near_unit_root: bool) -> Self {
        let is_persistent_level = is_near_unit_root && set == 0;
        Self {
            clip_factor: if set < 2 { 1.5 } else { 0.5 },
            penalty_per_change: if set == 2 || is_persistent_level { 0.8 } else { 0.0 },
            variance_correction_exponent: match is_near_unit_root {
                true if is_persistent_level => 1.0,
                true => 0.8,
                false => 0.5,
            },
        }
    }
}

/// The orthonormal DCT-II matrix: row j is a cosine of j half periods.
pub fn make_dct_basis(size: usize) -> Array2<f32> {
    let angle = std::f64::consts::PI / (2 * size) as f64;
    let norm = (2.0 / size as f64).sqrt();
    let cosines: Vec<f32> =
        (0..4 * size).map(|i| (norm * (angle * i as f64).cos()) as f32).collect();
    let mut basis = Array2::from_elem((size, size), (size as f32).sqrt().recip());
    for (frequency, row) in basis.rows_mut().into_iter().enumerate().skip(1) {
        let mut index = frequency;
        for cell in row {
            *cell = cosines[index];
            index += 2 * frequency;
            index -= if index >= 4 * size { 4 * size } else { 0 };
        }
    }
    basis
}

/// The whitened features.
#[derive(Debug)]
pub struct WhitenedFeatureSet {
    /// The noise model, from the high-frequency coefficients.
    pub whitening: Whitening,
    /// The width of the moving average, in blocks.
    pub width: usize,
    /// The Gram matrix of the moving averages, on which the best partitions are found.
    pub smoothed_gram: Array2<f32>,
    /// The test of steps, from the low-frequency coefficients.
    pub step_test: StepTest,
}

impl WhitenedFeatureSet {
    /// Takes a row of features for each block, and the orthonormal DCT-II basis over the blocks.
    pub fn new(
        features: ArrayView2<f32>,
        dct_basis: ArrayView2<f32>,
        ScanParameters {
            clip_factor,
            penalty_per_change,
            variance_correction_exponent,
        }: ScanParameters,
        control: &Control,
    ) -> Self {
        let block_count = features.nrows();
        let width = ((SMOOTHING_FRACTION * block_count as f64).round() as usize).max(1);
        let low_frequency_count = LOW_FREQUENCY_COUNT.min((block_count / 4).max(1));
        let first = block_count.min(low_frequency_count + 1);
        let high_frequencies = first..first.max(3 * block_count / 4);
        // Each octave has the same weight.
        let octave_weights: Array1<f32> =
            high_frequencies.clone().map(|frequency| 1.0 / frequency as f32).collect();
        let roots = (&octave_weights / octave_weights.sum()).sqrt().insert_axis(Axis(1));
        let high_basis = &dct_basis.slice(s![high_frequencies, ..]) * &roots;
        let whitening = Whitening::new(features, high_basis.view(), control);
        let products = whitening.compute_gram_matrix(features, control);

        let cells = products.as_slice().expect("the standard layout");
        let mut smoothed_gram = vectorized!(_ => smooth_gram_matrix(cells, block_count, width));
        let radii = smoothed_gram.diag().mapv(|square| square.max(0.0).sqrt() + 1e-9);
        let clip_radius = clip_factor * median(&radii);
        let mut weights = radii.mapv(|radius| radius.max(clip_radius).recip());
        weights /= median(&weights);
        for (row, &weight) in smoothed_gram.rows_mut().into_iter().zip(&weights) {
            Zip::from(row).and(&weights).for_each(|cell, other| *cell *= weight * other);
        }

        let low_basis = dct_basis.slice(s![1..block_count.min(3 * low_frequency_count + 1), ..]);
        let shared_basis =
            high_basis.slice(s![..high_basis.nrows().min(2 * low_frequency_count), ..]);
        let leverages = (shared_basis.dot(&products) * shared_basis).sum_axis(Axis(1));
        let leverage_factors = Array1::from_shape_fn(low_basis.nrows(), |frequency| {
            let leverage =
                leverages.get(frequency.wrapping_sub(low_frequency_count)).unwrap_or(&0.0);
            f64::from(1.0 - leverage).max(1e-3).sqrt().recip()
        });
        let weighted = &low_basis * &(&weights / weights.mean().unwrap_or(1.0));
        let spectrum = weighted.dot(&products).dot(&weighted.t()).mapv(f64::from);
        let spectrum = spectrum * &leverage_factors * leverage_factors.view().insert_axis(Axis(1));
        let mut steps = Array2::from_shape_fn((block_count, low_basis.nrows()), |(i, j)| {
            low_basis[[j, i]].into()
        });
        steps.slice_mut(s![..;-1, ..]).accumulate_axis_inplace(Axis(0), |&later, x| *x += later);
        let step_test = StepTest {
            spectrum,
            leverage_factors,
            steps,
            low_frequency_count,
            penalty_per_change,
            variance_correction_exponent,
        };
        Self { whitening, width, smoothed_gram, step_test }
    }
}

fn median(values: &Array1<f32>) -> f32 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f32::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The Gram matrix of the centred moving averages of `width` rows, from that of the rows. If
/// `width` is even, the outermost two have half weight. At the ends the window is truncated.
#[inline(always)]
fn smooth_gram_matrix(products: &[f32], order: usize, width: usize) -> Array2<f32> {
    let half_width = width / 2;
    let taps = (0..=2 * half_width)
        .map(|tap| if tap.abs_diff(half_width) * 2 == width { 0.5 } else { 1.0 });
    let list_taps = |index: usize| {
        let positions = taps.clone().zip(index.wrapping_sub(half_width) as isize..);
        positions.filter(|x| (0..order as isize).contains(&x.1)).map(|x| (x.0, x.1 as usize))
    };
    let normalizers: Vec<f32> =
        (0..order).map(|i| 1.0 / list_taps(i).map(|x| x.0).sum::<f32>()).collect();
    let (mut means, mut padded) =
        (Array2::zeros((order, order)), vec![0.0; order + 2 * half_width]);
    for (index, mean) in means.rows_mut().into_iter().enumerate() {
        padded.fill(0.0);
        for (tap, row) in list_taps(index) {
            add_scaled(
                &mut padded[half_width..],
                tap * normalizers[index],
                &products[row * order..][..order],
            );
        }
        let mean = mean.into_slice().expect("rows are contiguous");
        for (offset, tap) in taps.clone().enumerate() {
            add_scaled(mean, tap, &padded[offset..]);
        }
        mean.iter_mut().zip(&normalizers).for_each(|(cell, share)| *cell *= share);
    }
    means
}
