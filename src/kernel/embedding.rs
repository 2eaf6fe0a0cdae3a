//! Inner products of kernel mean embeddings of windows, for all window lengths at once.
//!
//! The RBF and Laplacian kernels of two windows are products of those of their steps. So a longer
//! window costs one multiplication more than the one before, not another exponential.

use fearless_simd::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_distr::{Cauchy, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::data::runs::{Broken, Runs};
use crate::data::windows::{Shape, Windows};
use crate::kernel::rows::{Kernel, KernelKind, STEP, VECTORS};
use crate::runtime::cancel::Control;
use crate::runtime::pool::map_tasks;
use crate::simd::{LANES, Vector, exp2, load, replace_lanes, sin_cos, vectorized};

/// Random frequencies that stand in for the kernel on long series. The relative error is about
/// one over the root of their number, 3%.
const FREQUENCIES: usize = 1024;
/// Diagonals, or frequencies, per task.
const BATCH: usize = 64;
/// A floor under running products, so that the next factor cannot make them subnormal and slow.
const LEAST_PRODUCT: f32 = 1e-18;

/// A series as windows of one step, in units where the kernel's bandwidth is 1.
#[derive(Debug)]
pub struct Steps<'a> {
    columns: &'a [&'a [f32]],
    count: usize,
    runs: Runs<'a>,
    /// 1 for each step in the same run as the step a lag before it, else 0.
    links: Vec<f32>,
    /// The windows that span a gap, by length.
    broken: Vec<Broken>,
}

/// The embeddings of windows of all lengths up to that of `longest`.
#[derive(Clone, Copy, Debug)]
pub struct Embeddings<'a> {
    /// The kernel, RBF or Laplacian.
    pub kind: KernelKind,
    /// The longest window.
    pub longest: Shape,
    /// Whether to use the threads of the current pool.
    pub parallel: bool,
    /// The stop flag.
    pub control: &'a Control,
}

impl Embeddings<'_> {
    /// Reads a series, given as windows of one step.
    pub fn steps<'a>(&self, windows: &'a Windows<f32>, runs: Runs<'a>) -> Steps<'a> {
        let mut links = vec![0.0; windows.count];
        for run in runs.ranges() {
            links[run].iter_mut().skip(self.longest.lag).for_each(|link| *link = 1.0);
        }
        let broken = (1..=self.longest.length).map(|length| runs.broken(self.shape(length)));
        Steps {
            columns: &windows.columns,
            count: windows.count,
            runs,
            links,
            broken: broken.collect(),
        }
    }

    fn shape(&self, length: usize) -> Shape {
        Shape { length, ..self.longest }
    }

    fn count(&self, series: &Steps, length: usize) -> usize {
        series.runs.count(self.shape(length))
    }

    /// The mean kernel value between the windows of two series, by window length.
    pub fn exact_product(&self, x: &Steps, y: &Steps) -> Vec<f64> {
        let same = std::ptr::eq(x, y);
        // Diagonal `d` pairs step `t + d` of one series with step `t` of the other.
        let diagonals = if same { x.count } else { x.count + y.count - 1 };
        let batches = map_tasks(diagonals.div_ceil(BATCH), self.parallel, |batch| {
            let (mut sums, mut values) = (vec![0.0; self.longest.length], Vec::new());
            for diagonal in (batch * BATCH..diagonals.min((batch + 1) * BATCH))
                .take_while(|_| self.control.running())
            {
                let (ahead, behind, shift) = if diagonal < x.count {
                    (x, y, diagonal)
                } else {
                    (y, x, diagonal + 1 - x.count)
                };
                let weight = if same && shift > 0 { 2.0 } else { 1.0 };
                let (pair, values, sums) = ([ahead, behind], &mut values, &mut sums);
                vectorized!(simd => self.add_diagonal(simd, pair, shift, weight, values, sums));
            }
            sums
        });
        let mean = |length: usize| {
            let pairs = self.count(x, length) as f64 * self.count(y, length) as f64;
            batches.iter().map(|sums| sums[length - 1]).sum::<f64>() / pairs
        };
        (1..=self.longest.length).map(mean).collect()
    }

    #[inline(always)]
    fn add_diagonal<S: Simd>(
        &self,
        simd: S,
        [ahead, behind]: [&Steps; 2],
        shift: usize,
        weight: f64,
        values: &mut Vec<f32>,
        sums: &mut [f64],
    ) {
        /// Steps summed in `f32` at a time.
        const RUN: usize = 32 * STEP;
        let (steps, lag) = (behind.count.min(ahead.count - shift), self.longest.lag);
        let depth = sums.len().min(steps.div_ceil(lag));
        let reach = steps.next_multiple_of(STEP) + (depth - 1) * lag;
        let has_gaps = ahead.runs.has_gaps() || behind.runs.has_gaps();
        values.resize(values.len().max(reach << usize::from(has_gaps)), 0.0);
        let gamma: f32 = if self.kind == KernelKind::Rbf { 0.5 } else { 1.0 };
        let kernel = Kernel::new(self.kind, gamma.into());
        kernel.specialized(
            #[inline(always)]
            |kernel| {
                for start in (0..steps).step_by(STEP) {
                    let mut parts = [Vector::splat(simd, 0.0); VECTORS];
                    for (a, b) in ahead.columns.iter().zip(behind.columns) {
                        kernel.gather(
                            &mut parts,
                            load(simd, a, start + shift),
                            load(simd, b, start),
                        );
                    }
                    // Scaled on its own, so that it rounds as it did for the stored checkpoints.
                    for part in &mut parts {
                        *part *= gamma * std::f32::consts::LOG2_E;
                    }
                    let mut powers = [parts];
                    exp2(simd, -1.0, &mut powers);
                    for (value, lanes) in
                        powers[0].iter().zip(values[start..start + STEP].as_chunks_mut().0)
                    {
                        value.store_array(lanes);
                    }
                }
            },
        );
        // Zeros past the end remove the windows that do not fit.
        values[steps..reach].fill(0.0);
        // A window's later steps read a copy, whose zeros remove the windows that span a gap.
        let (values, linked) = values.split_at_mut(reach);
        if has_gaps {
            let links = ahead.links[shift..].iter().zip(&behind.links);
            for ((linked, value), (a, b)) in linked.iter_mut().zip(&*values).zip(links) {
                *linked = value * a * b;
            }
            linked[steps..reach].fill(0.0);
        }
        let mut products = [0.0; RUN];
        for first in (0..steps).step_by(RUN) {
            let products = &mut products[..RUN.min((steps - first).next_multiple_of(STEP))];
            products.fill(1.0);
            for (step, sum) in sums[..depth].iter_mut().enumerate() {
                let values = if has_gaps && step > 0 { &*linked } else { &*values };
                let mut totals = [Vector::splat(simd, 0.0); VECTORS];
                for (index, products) in products.as_chunks_mut::<STEP>().0.iter_mut().enumerate() {
                    let factors =
                        load::<_, VECTORS>(simd, values, first + index * STEP + step * lag);
                    for (v, lanes) in products.as_chunks_mut().0.iter_mut().enumerate() {
                        let product = Vector::load_array_ref(simd, lanes) * factors[v];
                        totals[v] += product;
                        product.max(LEAST_PRODUCT).store_array(lanes);
                    }
                }
                *sum += weight * f64::from((totals[0] + totals[1]).reduce_sum());
            }
        }
    }

    /// Random Fourier features (Rahimi and Recht, 2007) of a series' embedding: a vector for each
    /// window length, whose dot products approximate [`exact_product`](Self::exact_product).
    pub fn features(&self, series: &Steps) -> Vec<Vec<f64>> {
        let batches = map_tasks(FREQUENCIES / BATCH, self.parallel, |batch| {
            (batch * BATCH..(batch + 1) * BATCH)
                .map(|seed| self.feature(series, seed as u64))
                .collect::<Vec<_>>()
        });
        let by_length = |length: usize| {
            let factor = 1.0 / (self.count(series, length) as f64 * (FREQUENCIES as f64).sqrt());
            batches
                .iter()
                .flatten()
                .flat_map(|sums| sums[length - 1].map(|sum| sum * factor))
                .collect()
        };
        (1..=self.longest.length).map(by_length).collect()
    }

    /// The sums of the sine and cosine of one random projection, by window length.
    fn feature(&self, series: &Steps, seed: u64) -> Vec<[f64; 2]> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let cauchy = Cauchy::new(0.0, 1.0).expect("the scale is positive");
        let mut draw = |_| match self.kind {
            KernelKind::Laplacian => rng.sample::<f32, _>(cauchy),
            _ => rng.sample(StandardNormal),
        } / std::f32::consts::TAU;
        let frequencies: Vec<f32> =
            (0..self.longest.length * series.columns.len()).map(&mut draw).collect();
        let mut sums = vec![[0.0; 2]; self.longest.length];
        vectorized!(simd => self.add_waves(simd, series, &frequencies, &mut sums));
        sums
    }

    #[inline(always)]
    fn add_waves<S: Simd>(
        &self,
        simd: S,
        series: &Steps,
        frequencies: &[f32],
        sums: &mut [[f64; 2]],
    ) {
        /// Steps summed in `f32` at a time.
        const RUN: usize = 1024;
        for first in (0..series.count).step_by(RUN).take_while(|_| self.control.running()) {
            let mut phases = [[0.0; LANES]; RUN / LANES];
            for (step, (sums, frequencies)) in
                sums.iter_mut().zip(frequencies.chunks_exact(series.columns.len())).enumerate()
            {
                let present =
                    self.shape(step + 1).count(series.count).saturating_sub(first).min(RUN);
                let broken = &series.broken[step];
                let phases = &mut phases[..present.div_ceil(LANES)];
                for (column, &frequency) in
                    series.columns.iter().zip(frequencies).filter(|_| present > 0)
                {
                    for (phase, values) in phases
                        .iter_mut()
                        .zip(column[first + step * self.longest.lag..].as_chunks().0)
                    {
                        Vector::load_array_ref(simd, values)
                            .mul_add(frequency, Vector::load_array_ref(simd, phase))
                            .store_array(phase);
                    }
                }
                let mut totals = [Vector::splat(simd, 0.0); 2];
                let (whole, partial) = phases.split_at(present / LANES);
                for (index, phase) in whole.iter().enumerate() {
                    let [sin, cos] = waves(simd, phase, broken.bits(first + index * LANES));
                    totals = [totals[0] + sin, totals[1] + cos];
                }
                for part in 0..2 {
                    sums[part] += f64::from(totals[part].reduce_sum());
                    for phase in partial {
                        let bits = broken.bits(first + whole.len() * LANES);
                        let values = waves(simd, phase, bits)[part].to_array();
                        sums[part] += f64::from(values[..present % LANES].iter().sum::<f32>());
                    }
                }
            }
        }
    }
}

/// The sines and cosines of some windows' phases, with 0 for the `broken` ones.
#[inline(always)]
fn waves<S: Simd>(simd: S, phases: &[f32; LANES], broken: Option<u64>) -> [Vector<S>; 2] {
    let [sin, cos] = sin_cos(simd, Vector::load_array_ref(simd, phases));
    match broken {
        Some(bits) => [replace_lanes(simd, sin, bits, 0.0), replace_lanes(simd, cos, bits, 0.0)],
        None => [sin, cos],
    }
}
