//! The partitions of a sequence of vectors into segments with the least squared error about their
//! means, by dynamic programming (Bellman, 1961) on the vectors' inner products.

use fearless_simd::{f64x8, prelude::*};
use ndarray::ArrayView2;

use crate::simd::vectorized;

/// The numbers of segments whose best totals are found together, in the lanes of a vector.
const COUNTS: usize = 8;

/// For 1, 2, ... up to `max_splits` splits, the first index of each new segment. Segments have at
/// least `min_length` vectors, and start only where `allowed`. The list ends where no more fit.
pub fn find_partitions(
    products: ArrayView2<f32>,
    allowed: &[bool],
    min_length: usize,
    max_splits: usize,
) -> Vec<Vec<usize>> {
    let count = products.nrows();
    let gains = vectorized!(_ => compute_gains(products, allowed, min_length.max(1)));
    // By the end of the last segment, the maximum gain of 1, 2, ... segments.
    let splits = max_splits.min(count).next_multiple_of(COUNTS);
    let mut best = vec![f64::NEG_INFINITY; (count + 1) * (splits + 1)];
    vectorized!(simd => fill_best(simd, &gains, splits + 1, &mut best));
    let best = |end: usize, split_count: usize| best[end * (splits + 1) + split_count];

    let backtrack = |split_count: usize| {
        let (mut starts, mut end) = (vec![0; split_count], count);
        for earlier in (0..split_count).rev() {
            let is_optimal =
                |&start: &usize| best(start, earlier) + gains[end][start] == best(end, earlier + 1);
            end = (0..gains[end].len()).rfind(is_optimal).unwrap_or(0);
            starts[earlier] = end;
        }
        starts
    };
    (1..=max_splits.min(count))
        .take_while(|&split_count| best(count, split_count).is_finite())
        .map(backtrack)
        .collect()
}

/// The sum of squares that a segment's mean explains, by its end and its start.
#[inline(always)]
fn compute_gains(products: ArrayView2<f32>, allowed: &[bool], min_length: usize) -> Vec<Vec<f64>> {
    let count = products.nrows();
    let reciprocals: Vec<f64> = (1..=count).rev().map(|length| 1.0 / length as f64).collect();
    let get_penalty =
        |start: usize| if start == 0 || allowed[start] { 0.0 } else { f64::NEG_INFINITY };
    // The squared norm of the sum from each start on.
    let mut squares: Vec<f64> = (0..count).map(get_penalty).collect();
    let mut gains = vec![Vec::new()];
    for (last, row) in products.rows().into_iter().enumerate() {
        let mut added = -f64::from(row[last]);
        for start in (0..=last).rev() {
            added += 2.0 * f64::from(row[start]);
            squares[start] += added;
        }
        let mut current = squares[..(last + 2).saturating_sub(min_length)].to_vec();
        current
            .iter_mut()
            .zip(&reciprocals[count - last - 1..])
            .for_each(|(gain, share)| *gain *= share);
        gains.push(current);
    }
    gains
}

#[inline(always)]
fn fill_best<S: Simd>(simd: S, gains: &[Vec<f64>], stride: usize, best: &mut [f64]) {
    for (end, gains) in gains.iter().enumerate().filter(|(_, gains)| !gains.is_empty()) {
        let (earlier, current) = best.split_at_mut(end * stride);
        current[0] = gains[0];
        for first in (1..stride).step_by(COUNTS) {
            // Two accumulators alternate, to hide the latency of the comparison.
            let mut maxima = [f64x8::splat(simd, f64::NEG_INFINITY); 2];
            for (before, gain) in earlier.chunks_exact(stride).zip(gains) {
                let before = f64x8::from_slice(simd, &before[first - 1..][..COUNTS]);
                maxima = [maxima[1], maxima[0].max(before + *gain)];
            }
            maxima[0].max(maxima[1]).store_slice(&mut current[first..][..COUNTS]);
        }
    }
}
