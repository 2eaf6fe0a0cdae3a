//! The long-run variance of a sequence of block means, from its discrete cosine transform.
//!
//! As in low-frequency inference (Müller and Watson, 2008), the cosine coefficients are taken as
//! independent and Gaussian. Their variances follow white noise plus at most one persistent
//! component: an AR(1) process, fractional Gaussian noise, or a smooth process. The estimate
//! averages over a grid of these spectra by posterior probability, with the scale integrated out.

use std::f32::consts::LOG2_E;
use std::f64::consts::PI;
use std::sync::OnceLock;

use fearless_simd::prelude::*;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::error::{Result, require};
use crate::simd::{LANES, Vector, exp2, ln, load, vectorized};

/// The most blocks in a segment.
pub const MAX_BLOCK_COUNT: usize = 64;
/// The length of a segment over the time constant of an AR(1) component.
const DECAY_RATES: [f64; 7] = [1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 100.0];
/// The variance of a component's first cosine coefficient, relative to the white noise.
const AR_HEIGHTS: [f64; 6] = [1.0, 3.0, 10.0, 30.0, 100.0, 1000.0];
/// The same for fractional noise, which lower heights could not tell from white noise.
const FRACTIONAL_HEIGHTS: [f64; 4] = [15.0, 40.0, 150.0, 1000.0];
const HURST_EXPONENT: f64 = 0.95;
/// Fractional noise has no time constant. It is reported with this decay rate.
const FRACTIONAL_DECAY_RATE: f64 = 10.0;
/// The decay rates and heights of a squared-exponential autocovariance. The envelope of band-passed
/// noise is that smooth, and an AR(1) fit would overstate its long-run variance several times.
const SMOOTH_DECAY_RATES: [f64; 4] = [5.0, 10.0, 20.0, 40.0];
const SMOOTH_HEIGHTS: [f64; 4] = [10.0, 30.0, 100.0, 1000.0];
/// The prior probabilities of no component, and of an AR(1), fractional or smooth one: for most
/// features, and for the location of a channel, which has long memory far more often.
const PRIORS: [[f64; 4]; 2] = [[0.7, 0.23, 0.02, 0.05], [0.7, 0.04, 0.25, 0.01]];
/// An AR(1) component up to this decay rate and from this height on cannot be told from a random
/// walk, whose mean has no finite variance.
const UNIT_ROOT: (f64, f64) = (5.0, 30.0);

/// The estimate for one feature.
#[derive(Clone, Copy, Debug, Default)]
pub struct LongRunVariance {
    /// The variance of the mean of a segment, times its number of blocks.
    pub variance: f32,
    /// The posterior probability of a component that cannot be told from a random walk.
    pub unit_root_probability: f32,
    /// The time constant of the most probable spectrum, relative to the length of a segment.
    pub time_constant: f32,
}

/// The number of spectra, rounded up to whole vectors. The padding has a prior probability of 0.
const GRID_SIZE: usize = (1
    + DECAY_RATES.len() * AR_HEIGHTS.len()
    + FRACTIONAL_HEIGHTS.len()
    + SMOOTH_DECAY_RATES.len() * SMOOTH_HEIGHTS.len())
.next_multiple_of(LANES);

/// A value for each spectrum.
type Grid = [f32; GRID_SIZE];

/// The grid of spectra for segments of one number of blocks.
#[derive(Debug)]
pub struct SpectralModel {
    /// The orthonormal DCT-II basis without its constant, a column per frequency.
    cosines: Array2<f32>,
    /// One over the variance of each coefficient, a column per spectrum.
    precisions: Array2<f32>,
    /// The variance of the zeroth coefficient.
    long_run_variances: Grid,
    /// The sum of the logarithms of the other coefficients' variances.
    log_determinants: Grid,
    log_priors: [Grid; 2],
    time_constants: Grid,
    /// 1 for a spectrum with a unit root, and else 0.
    unit_root_indicators: Grid,
}

impl SpectralModel {
    /// The model for segments of `block_count` blocks, which is built once.
    pub fn get(block_count: usize) -> Result<&'static Self> {
        static MODELS: [OnceLock<SpectralModel>; MAX_BLOCK_COUNT + 1] =
            [const { OnceLock::new() }; _];
        require((2..=MAX_BLOCK_COUNT).contains(&block_count), "a segment needs 2 to 64 blocks")?;
        Ok(MODELS[block_count].get_or_init(|| Self::new(block_count)))
    }

    fn new(block_count: usize) -> Self {
        let (shape, length) = ((block_count, block_count), block_count as f64);
        let basis = Array2::from_shape_fn(shape, |(block, frequency)| {
            let norm = (f64::from(if frequency == 0 { 1 } else { 2 }) / length).sqrt();
            norm * (PI * frequency as f64 * (block as f64 + 0.5) / length).cos()
        });
        let transform = |autocovariance: &dyn Fn(f64) -> f64| {
            let by_lag: Vec<f64> = (0..block_count).map(|lag| autocovariance(lag as f64)).collect();
            let covariance = Array2::from_shape_fn(shape, |(i, j)| by_lag[i.abs_diff(j)]);
            let variances = (covariance.dot(&basis) * &basis).sum_axis(Axis(0));
            &variances / variances[1]
        };
        let mut model = Self {
            cosines: basis.slice(s![.., 1..]).mapv(|x| x as f32),
            precisions: Array2::ones((block_count - 1, GRID_SIZE)),
            long_run_variances: [0.0; _],
            log_determinants: [0.0; _],
            log_priors: [[-1e30; _]; _],
            time_constants: [0.0; _],
            unit_root_indicators: [0.0; _],
        };
        let mut index = 0;
        let mut add = |component: Array1<f64>, family: usize, size: usize, rate: f64| {
            let has_unit_root = family == 1 && rate <= UNIT_ROOT.0 && component[1] >= UNIT_ROOT.1;
            let variances = component + 1.0;
            let precisions = variances.slice(s![1..]).mapv(|variance| variance.recip() as f32);
            model.precisions.column_mut(index).assign(&precisions);
            model.long_run_variances[index] = variances[0] as f32;
            model.log_determinants[index] = variances.slice(s![1..]).ln().sum() as f32;
            for (log_priors, priors) in model.log_priors.iter_mut().zip(PRIORS) {
                log_priors[index] = (priors[family] / size as f64).ln() as f32;
            }
            model.time_constants[index] = rate.recip() as f32;
            model.unit_root_indicators[index] = f32::from(has_unit_root);
            index += 1;
        };
        add(Array1::zeros(block_count), 0, 1, f64::INFINITY);
        for rate in DECAY_RATES {
            let component = transform(&|lag| (-rate * lag / length).exp());
            for height in AR_HEIGHTS {
                add(&component * height, 1, DECAY_RATES.len() * AR_HEIGHTS.len(), rate);
            }
        }
        let power = |lag: f64| lag.abs().powf(2.0 * HURST_EXPONENT);
        let component = transform(&|lag| power(lag + 1.0) - 2.0 * power(lag) + power(lag - 1.0));
        for height in FRACTIONAL_HEIGHTS {
            add(&component * height, 2, FRACTIONAL_HEIGHTS.len(), FRACTIONAL_DECAY_RATE);
        }
        for rate in SMOOTH_DECAY_RATES {
            let component = transform(&|lag| (-(rate * lag / length).powi(2)).exp());
            for height in SMOOTH_HEIGHTS {
                add(&component * height, 3, SMOOTH_DECAY_RATES.len() * SMOOTH_HEIGHTS.len(), rate);
            }
        }
        model
    }

    /// The residual degrees of freedom of `segment_count` segments.
    pub fn count_degrees_of_freedom(&self, segment_count: usize) -> usize {
        segment_count * self.cosines.ncols()
    }

    /// Estimates each feature's long-run variance.
    ///
    /// `segments` has a row of blocks for each segment of the first feature, then of the second,
    /// and so on. `is_location` has an entry per feature. `min_variance` is added to every squared
    /// coefficient, so that a feature that hardly varies is not taken as exact.
    pub fn estimate(
        &self,
        segments: ArrayView2<f32>,
        is_location: &[bool],
        min_variance: f32,
    ) -> Vec<LongRunVariance> {
        let segment_count = segments.nrows() / is_location.len().max(1);
        let floor = min_variance * segment_count as f32;
        let mut powers = Array2::from_elem((is_location.len(), self.cosines.ncols()), floor);
        let coefficients = segments.dot(&self.cosines);
        for (power, rows) in
            powers.outer_iter_mut().zip(coefficients.axis_chunks_iter(Axis(0), segment_count))
        {
            let power = power.into_slice().expect("rows are contiguous");
            for row in
                rows.as_standard_layout().as_slice().expect("it is standard").chunks(power.len())
            {
                power.iter_mut().zip(row).for_each(|(power, x)| *power += x * x);
            }
        }
        let forms = powers.dot(&self.precisions);
        let forms = forms.as_standard_layout();
        let forms = forms.as_slice().expect("the layout is standard").as_chunks().0;
        let average = |(forms, &is_location)| vectorized!(simd => self.average_spectra(simd, forms, segment_count, is_location));
        forms.iter().zip(is_location).map(average).collect()
    }

    /// The posterior summary, from the sum of squared coefficients over their variances under each
    /// spectrum.
    #[inline(always)]
    fn average_spectra<S: Simd>(
        &self,
        simd: S,
        quadratic_forms: &Grid,
        segment_count: usize,
        is_location: bool,
    ) -> LongRunVariance {
        const VECTORS: usize = GRID_SIZE / LANES;
        let freedom = self.count_degrees_of_freedom(segment_count) as f32;
        let forms = load::<_, VECTORS>(simd, quadratic_forms, 0);
        let log_determinants = load::<_, VECTORS>(simd, &self.log_determinants, 0);
        let mut logs = load::<_, VECTORS>(simd, &self.log_priors[usize::from(is_location)], 0);
        let mut max_log = f32::MIN;
        for v in 0..VECTORS {
            // A ratio of forms keeps the logarithm small, and so precise.
            let log_ratio = ln(simd, forms[v] / quadratic_forms[0]);
            logs[v] -= (log_ratio * freedom + log_determinants[v] * segment_count as f32) * 0.5;
            max_log = max_log.max(logs[v].reduce_max());
        }
        let mut weights = [logs];
        for weight in &mut weights[0] {
            *weight = Vector::splat(simd, max_log) - *weight;
        }
        exp2(simd, -LOG2_E, &mut weights);
        let variances = load::<_, VECTORS>(simd, &self.long_run_variances, 0);
        let indicators = load::<_, VECTORS>(simd, &self.unit_root_indicators, 0);
        let time_constants = load::<_, VECTORS>(simd, &self.time_constants, 0);
        let zero = Vector::splat(simd, 0.0);
        let [mut total, mut deviation, mut unit_root, mut time_constant] = [zero; 4];
        for (v, &weight) in weights[0].iter().enumerate() {
            total += weight;
            // The standard deviation is averaged, so that an improbable spectrum weighs little.
            deviation += weight * (variances[v] * forms[v]).sqrt();
            unit_root += weight * indicators[v];
            time_constant = logs[v].simd_eq(max_log).select(time_constants[v], time_constant);
        }
        let total = total.reduce_sum();
        LongRunVariance {
            variance: (deviation.reduce_sum() / total).powi(2) / freedom,
            unit_root_probability: unit_root.reduce_sum() / total,
            time_constant: time_constant.reduce_max(),
        }
    }
}
