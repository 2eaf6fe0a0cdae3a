//! The mean and covariance of a series' windows.

use fearless_simd::prelude::*;

use crate::data::aligned::Aligned;
use crate::data::scaling::Scaling;
use crate::data::series::scattered;
use crate::data::windows::Windows;
use crate::runtime::cancel::Control;
use crate::simd::{PANEL, TILE, add_products, padded_square, vectorized};

/// Wide windows make their moments dear, and a sample serves as well: as many windows as this many
/// products allow, but at least [`WINDOWS_PER_COORDINATE`] for each coordinate.
const MOST_PRODUCTS: usize = 1 << 29;
/// Enough for whitened deviations within about a quarter of 1.
const WINDOWS_PER_COORDINATE: usize = 16;
/// Windows whose products are summed at a time.
const RUN: usize = 256;

/// The mean and covariance of windows in standard units. Shorter windows use the leading parts.
#[derive(Clone, Debug)]
pub struct Moments {
    mean: Vec<f64>,
    /// By rows, each padded to whole panels.
    covariance: Vec<f64>,
    /// The units of each channel.
    scalings: Vec<Scaling>,
}

impl Moments {
    /// Measures `windows`, whose channels have the given scalings.
    ///
    /// A window that reaches beyond `reach` standard units is weighted down to count as one that
    /// just reaches it. Clipping its values instead would put kinks into smooth signals.
    pub fn new(
        windows: &Windows<f64>,
        scalings: Vec<Scaling>,
        reach: f64,
        control: &Control,
    ) -> Self {
        let dimension = windows.dimension();
        let enough = (WINDOWS_PER_COORDINATE * dimension)
            .max(MOST_PRODUCTS / (dimension * dimension).max(1));
        let complete = |start: usize| {
            (start..windows.count.min(start + RUN)).any(|window| !windows.broken.contains(window))
        };
        let starts: Vec<usize> = (0..windows.count).step_by(RUN).filter(|&t| complete(t)).collect();
        // Broken windows thin the runs out, so that it takes more of them.
        let thinning = windows.count as f64 / windows.complete() as f64;
        let runs = scattered(starts.len(), ((enough as f64 * thinning) as usize).div_ceil(RUN));

        // A row per coordinate, and one of the weights, whose products give the mean.
        let order = (dimension + 1).next_multiple_of(TILE);
        // An odd number of cache lines, so that the rows do not evict each other.
        let length = (RUN.min(windows.count).div_ceil(PANEL) | 1) * PANEL;
        let (mut rows, mut products) = (Aligned::zeros(order * length), vec![0.0; order * order]);
        for start in runs.map(|index| starts[index]).take_while(|_| control.running()) {
            let run = Run { windows, scalings: &scalings, reach, start, length };
            vectorized!(simd => run.add_products(simd, &mut rows, &mut products));
        }
        let (sums, share) =
            (&products[dimension * order..], 1.0 / products[dimension * (order + 1)]);
        let mean: Vec<f64> = sums[..dimension].iter().map(|sum| sum * share).collect();
        let entry = |i: usize, j: usize| products[i.max(j) * order + i.min(j)] * share;
        let covariance = padded_square(dimension, |i, j| entry(i, j) - mean[i] * mean[j]);
        Self { mean, covariance, scalings }
    }

    /// The mean of the first `dimension` coordinates in the units `scalings`, and the factors that
    /// take deviations to those units.
    pub(super) fn converted(&self, dimension: usize, scalings: &[Scaling]) -> [Vec<f64>; 2] {
        let units = || self.scalings.iter().zip(scalings).cycle().take(dimension);
        let ratio: Vec<f64> = units().map(|(old, new)| old.spread * new.inverse()).collect();
        let shift = units().map(|(old, new)| new.standardizer()(old.centre));
        [shift.enumerate().map(|(j, shift)| self.mean[j] * ratio[j] + shift).collect(), ratio]
    }

    /// One coordinate's covariance with each.
    #[inline(always)]
    pub(super) fn row(&self, coordinate: usize) -> &[f64] {
        &self.covariance[coordinate * self.mean.len().next_multiple_of(PANEL)..]
    }
}

/// The [`RUN`] windows from `start` on.
struct Run<'a> {
    windows: &'a Windows<'a, f64>,
    scalings: &'a [Scaling],
    reach: f64,
    start: usize,
    /// The length of a row of the buffer.
    length: usize,
}

impl Run<'_> {
    #[inline(always)]
    fn add_products<S: Simd>(&self, simd: S, rows: &mut [f64], products: &mut [f64]) {
        let &Self { windows, reach, start, length, .. } = self;
        let present = RUN.min(windows.count - start);
        let (coordinates, weights) = rows.split_at_mut(windows.dimension() * length);
        let weights = &mut weights[..length];
        weights.fill(reach);
        let columns = windows.columns.iter().zip(self.scalings.iter().cycle());
        for (row, (column, scaling)) in coordinates.chunks_exact_mut(length).zip(columns) {
            let (standardize, values) = (scaling.standardizer(), &column[start..start + present]);
            for ((cell, largest), &value) in row.iter_mut().zip(&mut *weights).zip(values) {
                *cell = standardize(value);
                // As a condition this becomes a masked store, which is slow on AMD.
                *largest = largest.max(cell.abs());
            }
        }
        for weight in &mut *weights {
            *weight = reach / *weight;
        }
        weights[present..].fill(0.0);
        if windows.broken.count() > 0 {
            for (window, weight) in (start..).zip(&mut weights[..present]) {
                *weight = if windows.broken.contains(window) { 0.0 } else { *weight };
            }
        }
        for row in coordinates.chunks_exact_mut(length) {
            for (cell, weight) in row.iter_mut().zip(&*weights) {
                *cell *= weight;
            }
        }
        add_products(simd, rows, length, products);
    }
}
