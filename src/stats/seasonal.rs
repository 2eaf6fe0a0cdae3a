//! Seasons: periodic profiles as sums of harmonics, and the search for their periods.
//!
//! Both read first differences, in which a trend is a constant and a level shift is one value. A
//! period is a line of their periodogram, far above the median of the frequencies around it.

use std::f64::consts::TAU;
use std::sync::{LazyLock, Mutex};

use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

use crate::data::series::scattered;

/// The phase bins per harmonic. Interpolating between them is accurate to 0.5% at the highest.
const BINS_PER_HARMONIC: usize = 32;
/// The most steps that a phase is fitted to.
const ALIGNED_STEPS: usize = 1024;
/// The Gauss-Newton iterations of a fit.
const ITERATION_COUNT: usize = 4;
/// The longest run of gaps that differences are interpolated over.
const MAX_BRIDGED_GAP: usize = 3;
/// The Fourier frequencies around a line that estimate the continuum.
const CONTINUUM_WIDTH: f64 = 24.0;
/// A line exceeds the continuum's median by this factor, as noise does once in a million ordinates.
const LINE_RATIO: f32 = 40.0;
/// A line below this share of the strongest may be its alias, which periodic gaps give.
const MIN_LINE_SHARE: f32 = 1e-3;
/// The number of cycles from which a line is a period, and not a few level shifts.
pub const MIN_CYCLES: f64 = 7.5;

/// A periodic function of the step, with mean 0.
#[derive(Clone, Debug)]
pub struct Season {
    /// Cycles per step.
    pub frequency: f64,
    /// The step of phase 0.
    origin: f64,
    /// The value is the real part of the sum of `harmonics[k - 1] * exp(i * k * phase)`.
    harmonics: Vec<Complex64>,
}

impl Season {
    /// Fits a season with up to `max_harmonics` to `values`, and subtracts it. NaN is a gap. If
    /// `is_approximate`, `frequency` is refined too.
    pub fn remove(
        values: &mut [f64],
        frequency: f64,
        max_harmonics: usize,
        is_approximate: bool,
    ) -> Self {
        let step_count = values.len() as f64;
        let count = (((0.5 + 0.5 / step_count) / frequency) as usize).clamp(1, max_harmonics);
        let harmonics = vec![Complex64::ZERO; count];
        let mut season = Self { frequency, origin: (step_count / 2.0).floor(), harmonics };
        for iteration in 0..ITERATION_COUNT {
            season.update(values, is_approximate && iteration > 0);
        }
        season
    }

    /// Improves the fit from `residuals`, which this season was subtracted from, and updates them.
    pub fn refit(&mut self, residuals: &mut [f64]) {
        self.update(residuals, false);
    }

    fn update(&mut self, residuals: &mut [f64], refines_frequency: bool) {
        let improved = self.improve(residuals, refines_frequency);
        self.add_to(residuals, 1.0);
        *self = improved;
        self.add_to(residuals, -1.0);
    }

    /// Adds `factor` times the season to `values`, which start at step 0.
    pub fn add_to(&self, values: &mut [f64], factor: f64) {
        let table = self.make_table();
        for (value, (bin, fraction)) in values.iter_mut().zip(self.iterate_phases()) {
            *value += factor * (table[bin] + fraction * (table[bin + 1] - table[bin]));
        }
    }

    /// This season, shifted to the phase that leaves the least variance about a line in `values`.
    pub fn align(&self, values: &[f64]) -> Self {
        let (table, bin_count) = (self.make_table(), self.count_bins());
        let phases: Vec<_> = self.iterate_phases().take(values.len()).collect();
        let sample: Vec<_> = scattered(values.len(), ALIGNED_STEPS)
            .filter(|&step| !values[step].is_nan())
            .map(|step| (phases[step].0 as f64 + phases[step].1, values[step], step as f64))
            .collect();
        let mean_time = sample.iter().map(|x| x.2).sum::<f64>() / sample.len() as f64;
        let time_squares = sample.iter().map(|x| (x.2 - mean_time).powi(2)).sum::<f64>() + 1.0;
        let compute_cost = |shift: f64| {
            let (mut sum, mut squares, mut moment) = (0.0, 0.0, 0.0);
            for &(phase, value, time) in &sample {
                let whole = (phase + shift) as usize;
                let (bin, fraction) = (whole & (bin_count - 1), phase + shift - whole as f64);
                let residual = value - table[bin] - fraction * (table[bin + 1] - table[bin]);
                (sum, squares) = (sum + residual, squares + residual * residual);
                moment += residual * (time - mean_time);
            }
            (squares - sum * sum / sample.len() as f64 - moment * moment / time_squares, shift)
        };
        let find_best = |shifts: &mut dyn Iterator<Item = f64>| {
            shifts.map(compute_cost).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |x| x.1)
        };
        // A grid of four points per cycle of the highest harmonic, and then bisection.
        let spacing = BINS_PER_HARMONIC / 4;
        let mut shift =
            find_best(&mut (bin_count..2 * bin_count).step_by(spacing).map(|x| x as f64));
        for step in (1..10).map(|halvings| spacing as f64 / f64::from(1 << halvings)) {
            shift = find_best(&mut [shift, shift - step, shift + step].into_iter());
        }
        let rotate = |(c, k): (&Complex64, u32)| {
            c * Complex64::cis(TAU * f64::from(k) * shift / bin_count as f64)
        };
        Self { harmonics: self.harmonics.iter().zip(1..).map(rotate).collect(), ..*self }
    }

    /// The number of real coefficients.
    pub fn count_parameters(&self) -> usize {
        (2 * self.harmonics.len()).min(self.frequency.recip() as usize)
    }

    /// The value at the start of each bin, and at the end of the last.
    fn make_table(&self) -> Vec<f64> {
        let roots = self.make_roots();
        let evaluate = |bin: usize| -> f64 {
            let terms = self.harmonics.iter().zip(1..);
            terms.map(|(c, k)| (c * roots[(k * bin) & (roots.len() - 1)]).re).sum()
        };
        (0..=roots.len()).map(evaluate).collect()
    }

    /// The mean square.
    pub fn compute_variance(&self) -> f64 {
        self.harmonics.iter().map(|c| c.norm_sqr() / 2.0).sum()
    }

    fn count_bins(&self) -> usize {
        (BINS_PER_HARMONIC * self.harmonics.len().max(8)).next_power_of_two()
    }

    fn make_roots(&self) -> Vec<Complex64> {
        let count = self.count_bins();
        let rotation = Complex64::cis(TAU / count as f64);
        std::iter::successors(Some(Complex64::ONE), |x| Some(x * rotation)).take(count).collect()
    }

    /// The bin of each step's phase, and how far into that bin it lies.
    fn iterate_phases(&self) -> impl Iterator<Item = (usize, f64)> {
        let (bits, increment) =
            (self.count_bins().ilog2(), (self.frequency * 2f64.powi(64)) as u64);
        (0u64..).map({
            let origin = self.origin as u64;
            move |step| {
                let phase = step.wrapping_sub(origin).wrapping_mul(increment);
                let fraction = f64::from((phase << bits >> 32) as u32) / 2f64.powi(32);
                ((phase >> (64 - bits)) as usize, fraction)
            }
        })
    }

    /// One least-squares update from `residuals`, which are folded by phase.
    fn improve(&self, residuals: &[f64], refines_frequency: bool) -> Self {
        let cycles = self.frequency * residuals.len() as f64;
        let differences = compute_differences(residuals, cycles.min(MIN_CYCLES) as usize);
        let roots = self.make_roots();
        // By bin: the number of differences, their sum, and their sum times the elapsed time.
        let (mut bins, mut squared_times) = (vec![[0.0; 3]; roots.len() + 1], 0.0);
        let phases = self.iterate_phases().zip(&differences).enumerate();
        for (step, ((bin, fraction), &difference)) in phases.filter(|x| !x.1.1.is_nan()) {
            let (time, difference) = (step as f64 - self.origin, f64::from(difference));
            squared_times += time * time;
            for (sums, weight) in bins[bin..].iter_mut().zip([1.0 - fraction, fraction]) {
                let terms = [1.0, difference, time * difference];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
            }
        }
        let transform = |column: usize, k: usize| -> Complex64 {
            let terms = bins.iter().enumerate();
            terms
                .map(|(bin, sums)| roots[(k * bin) & (roots.len() - 1)].conj() * sums[column])
                .sum()
        };
        let count = 1.001 * transform(0, 0).re + 1.0;
        let largest = self.harmonics.iter().fold(0.0, |max, c| c.norm_sqr().max(max));
        let (mut improved, mut gradient, mut curvature) = (self.clone(), 0.0, f64::MIN_POSITIVE);
        for (coefficient, k) in improved.harmonics.iter_mut().zip(1..) {
            let gain = 1.0 - Complex64::cis(-TAU * self.frequency * k as f64);
            // Harmonics of noise would outweigh the others, through the factor k. One at half a
            // cycle per step has no phase.
            let has_phase = (k as f64 * self.frequency - 0.5).abs() * residuals.len() as f64 > 1.0;
            if refines_frequency && has_phase && coefficient.norm_sqr() > 0.02 * largest {
                let drift = 2.0 * transform(2, k) / squared_times / gain;
                gradient += k as f64 * (coefficient.conj() * drift).im;
                curvature += (k * k) as f64 * coefficient.norm_sqr();
            }
            // The normal equations of a cosine and a sine, which coincide at half a cycle per step.
            let (sum, overlap) = (transform(1, k), transform(0, 2 * k));
            let solution =
                (count * sum - overlap * sum.conj()) / (count * count - overlap.norm_sqr());
            *coefficient += 2.0 * solution / gain;
        }
        let max_shift = 0.25 / residuals.len() as f64;
        improved.frequency += (gradient / curvature / TAU).clamp(-max_shift, max_shift);
        improved
    }
}

/// The centred first differences, with the `clipped_count` largest clipped to the next. A short gap
/// is interpolated, and a long one is NaN.
fn compute_differences(values: &[f64], clipped_count: usize) -> Vec<f32> {
    let mut differences = vec![f32::NAN; values.len()];
    let mut largest = vec![0f32; clipped_count.max(1)];
    let mut previous: Option<(usize, f64)> = None;
    for (step, &value) in values.iter().enumerate().filter(|x| !x.1.is_nan()) {
        if let Some((last, before)) = previous.filter(|x| step - x.0 <= MAX_BRIDGED_GAP + 1) {
            let difference = (value - before) as f32 / (step - last) as f32;
            differences[last + 1..=step].fill(difference);
            if difference.abs() > largest[0] {
                largest[0] = difference.abs();
                largest.sort_unstable_by(f32::total_cmp);
            }
        }
        previous = Some((step, value));
    }
    let (mut sum, mut count) = (0.0, 0.0);
    for difference in differences.iter_mut().filter(|x| !x.is_nan()) {
        *difference = difference.clamp(-largest[0], largest[0]);
        (sum, count) = (sum + f64::from(*difference), count + 1.0);
    }
    differences.iter_mut().for_each(|x| *x -= (sum / count) as f32);
    differences
}

/// The squared Fourier transform of `values`, padded to about twice their length. NaN counts as 0.
pub fn compute_periodogram(mut values: Vec<f32>) -> Vec<f32> {
    static PLANNER: LazyLock<Mutex<RealFftPlanner<f32>>> = LazyLock::new(Mutex::default);
    // Four sizes per octave bound the number of cached plans.
    let size = (2 * values.len()).max(16);
    let size = size.next_multiple_of(size.next_power_of_two() / 8);
    let plan = PLANNER.lock().unwrap_or_else(|x| x.into_inner()).plan_fft_forward(size);
    values.iter_mut().for_each(|x| *x = if x.is_nan() { 0.0 } else { *x });
    values.resize(size, 0.0);
    let mut output = plan.make_output_vec();
    plan.process(&mut values, &mut output).expect("the plan made the buffers");
    output.iter().map(|x| x.norm_sqr()).collect()
}

/// The lowest frequency, in cycles per step, at which the differences of `values` have a line with
/// at least [`MIN_CYCLES`]. NaN is a gap.
pub fn find_lowest_line(values: &[f64]) -> Option<f64> {
    let powers = compute_periodogram(compute_differences(values, MIN_CYCLES as usize));
    let last = powers.len() - 1;
    let to_ordinates = |cycles: f64| (cycles * (2 * last) as f64 / values.len() as f64) as usize;
    let (main_lobe, width) = (to_ordinates(2.0), to_ordinates(CONTINUUM_WIDTH).min(last));
    let is_line = |&index: &usize| {
        // At about the Fourier frequencies, whose ordinates are independent.
        let start = index.saturating_sub(width / 2).min(last - width);
        let around = powers[start..=start + width].iter().step_by(2);
        let is_far_below = |power: &&f32| LINE_RATIO * **power < powers[index];
        powers[index - 1] <= powers[index]
            && powers[index - main_lobe..=last.min(index + main_lobe)]
                .iter()
                .all(|&x| x <= powers[index])
            && around.filter(is_far_below).count() > width.div_ceil(4)
    };
    let lines: Vec<usize> = (to_ordinates(MIN_CYCLES)..=last).filter(is_line).collect();
    let strongest = lines.iter().fold(0.0, |max, &index| powers[index].max(max));
    let index = lines.into_iter().find(|&index| powers[index] >= MIN_LINE_SHARE * strongest)?;
    let neighbors = [index - 1, index, if index < last { index + 1 } else { last - 1 }];
    let [left, top, right] = neighbors.map(|x| f64::from(powers[x]).sqrt());
    let offset = (right - left) / 2.0 / (2.0 * top - left - right).max(f64::MIN_POSITIVE);
    Some((index as f64 + offset) / (2 * last) as f64)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn draw_noise(seed: u64, count: usize) -> Vec<f64> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
    }

    #[test]
    fn table_matches_sum_of_harmonics() {
        let harmonics = vec![Complex64::new(3.0, -1.0), Complex64::new(0.5, 2.0)];
        let season = Season { frequency: 1.0 / 52.18, origin: 400.0, harmonics };
        let mut values = vec![0.0; 1000];
        season.add_to(&mut values, 1.0);
        for (step, value) in values.into_iter().enumerate() {
            let phase = TAU * (step as f64 - 400.0) / 52.18;
            let terms = season.harmonics.iter().zip([phase, 2.0 * phase]);
            assert!(
                (value - terms.map(|(c, x)| c.re * x.cos() - c.im * x.sin()).sum::<f64>()).abs()
                    < 2e-3
            );
        }
    }

    #[test]
    fn season_is_recovered_under_trend_shift_and_gaps() {
        for (seed, period) in (0..).zip([2.0, 4.0, 7.0, 24.0, 52.18, 168.0]) {
            let get_season = |step: usize| {
                let phase = TAU * step as f64 / period;
                5.0 * (phase + 1.0).cos() + f64::from(period > 2.0) * (2.0 * phase).cos()
            };
            let mut values = draw_noise(seed, 5000);
            for (step, value) in values.iter_mut().enumerate() {
                *value += get_season(step) + 0.01 * step as f64 + 500.0 * f64::from(step > 1700);
                *value = if step % 97 == 3 { f64::NAN } else { *value };
            }
            let frequency = find_lowest_line(&values).expect("the season is strong");
            let season = Season::remove(&mut values, frequency, 4, true);
            let mut fitted = vec![0.0; 5000];
            season.add_to(&mut fitted, 1.0);
            let squares = fitted.iter().enumerate().map(|(step, x)| (x - get_season(step)).powi(2));
            let error = squares.sum::<f64>() / 5000.0;
            assert!(error < 0.01, "period {period} has the mean squared error {error}");
        }
    }

    #[test]
    fn noise_has_no_line() {
        let count = (0..200).filter(|&seed| find_lowest_line(&draw_noise(seed, 1000)).is_some());
        assert!(count.count() <= 3);
    }
}
