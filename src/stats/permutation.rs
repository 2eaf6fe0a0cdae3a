//! The permutation engine: max-T statistics (Westfall and Young, 1993) of a one-way analysis of
//! variance, under relabellings of the rows within strata.

use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::design::Design;
use super::panels::{Panels, VECTORS, WIDTH, load};
use crate::error::{Result, require};
use crate::runtime::cancel::Control;
use crate::runtime::pool::Runner;
use crate::simd::{Vector, vectorized};

/// The number of permutations that share each panel while it is in cache.
const BATCH_SIZE: usize = 64;

/// A table whose columns have mean 0, with the statistics to take from it.
///
/// Let `B[j]` be the sum of squares of column `j` between the groups. The first statistic is the
/// maximum of `B[j] - offsets[j]`. Each row of `weights` adds the sum of `weights[j] * B[j]`.
#[derive(Debug)]
pub struct PermutationTest<'a> {
    design: &'a Design,
    table: Panels,
    /// The offsets, and then each row of weights.
    coefficients: Panels,
}

impl<'a> PermutationTest<'a> {
    /// Copies `table`, which has a row for each row of `design`.
    pub fn new(
        design: &'a Design,
        table: ArrayView2<f32>,
        offsets: ArrayView1<f32>,
        weights: ArrayView2<f32>,
    ) -> Result<Self> {
        let (row_count, column_count) = table.dim();
        require(
            row_count == design.row_count()
                && column_count > 0
                && [offsets.len(), weights.ncols()] == [column_count; 2],
            "the design, offsets or weights do not match the shape of the table",
        )?;
        let coefficients = ndarray::concatenate![Axis(0), offsets.insert_axis(Axis(0)), weights];
        // Padding columns have B = 0, so the largest offset keeps them out of the maximum.
        let (table, coefficients) =
            (Panels::new(table, 0.0), Panels::new(coefficients.view(), f32::MAX));
        Ok(Self { design, table, coefficients })
    }

    /// Returns a row of statistics for the observed labels, and then for `count` random
    /// permutations; or for every other distinct one, if there are at most `count`.
    pub fn run(&self, count: usize, seed: u64, runner: &mut Runner) -> Result<Array2<f32>> {
        let (design, width) = (self.design, self.coefficients.row_count());
        let assignment_length = design.assignment_length();
        let is_exhaustive = design.count_permutations() <= count as f64 + 1.5;
        let total = if is_exhaustive { design.count_permutations() as usize } else { count + 1 };
        let mut statistics = vec![0.0; total * width];
        let work =
            (total * assignment_length) as f64 * (self.table.iter().len() * WIDTH + 100) as f64;
        runner.run(work / 8.0, |workers| {
            let enumerated = is_exhaustive.then(|| design.enumerate_assignments());
            workers.fill_chunks(&mut statistics, BATCH_SIZE * width, |batch, statistics| {
                let (length, mut drawn) = (statistics.len() / width * assignment_length, vec![]);
                let assignments = match &enumerated {
                    Some(all) => &all[batch * BATCH_SIZE * assignment_length..][..length],
                    None => {
                        let mut rng =
                            Xoshiro256PlusPlus::seed_from_u64(seed.wrapping_add(batch as u64));
                        design.draw_assignments(batch == 0, length, &mut rng, &mut drawn);
                        &drawn
                    }
                };
                vectorized!(simd => self.compute_statistics(simd, assignments, statistics, workers.control));
                workers.control.advance(statistics.len() / width);
            });
        })?;
        Ok(Array2::from_shape_vec((total, width), statistics).expect("a row per permutation"))
    }

    #[inline(always)]
    fn compute_statistics<S: Simd>(
        &self,
        simd: S,
        assignments: &[u32],
        statistics: &mut [f32],
        control: &Control,
    ) {
        let (last_size, sizes) = self.design.group_sizes().split_last().expect("two groups");
        let (zeros, width) = ([Vector::splat(simd, 0.0); VECTORS], self.coefficients.row_count());
        statistics.iter_mut().step_by(width).for_each(|maximum| *maximum = f32::MIN);
        let panels = self.table.iter().zip(self.coefficients.iter());
        for (panel, coefficients) in panels.take_while(|_| control.running()) {
            let mut rows = assignments;
            for statistics in statistics.chunks_exact_mut(width) {
                let (mut between, mut assigned) = (zeros, zeros);
                for &size in sizes {
                    let mut sums = zeros;
                    for &row in rows.split_off(..size).expect("a whole assignment") {
                        for (sum, value) in sums.iter_mut().zip(load(simd, &panel[row as usize])) {
                            *sum += value;
                        }
                    }
                    for v in 0..VECTORS {
                        between[v] = (sums[v] * sums[v]).mul_add(1.0 / size as f32, between[v]);
                        assigned[v] += sums[v];
                    }
                }
                // Each column sums to 0, so the last group's sum is minus that of the others.
                let mut maximum = Vector::splat(simd, statistics[0]);
                for v in 0..VECTORS {
                    let square = assigned[v] * assigned[v];
                    between[v] = square.mul_add(1.0 / *last_size as f32, between[v]);
                    maximum = maximum.max(between[v] - load(simd, &coefficients[0])[v]);
                }
                statistics[0] = maximum.reduce_max();
                for (statistic, weights) in statistics[1..].iter_mut().zip(&coefficients[1..]) {
                    let mut sum = zeros[0];
                    for (between, weight) in between.iter().zip(load(simd, weights)) {
                        sum = between.mul_add(weight, sum);
                    }
                    *statistic += sum.reduce_sum();
                }
            }
        }
    }
}
