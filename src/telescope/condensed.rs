//! Works on a finished matrix in its condensed form, without making it square.

use fearless_simd::{f64x8, prelude::*};
use ndarray::{Array2, ArrayView2};

use super::pairs::Layout;
use crate::error::{Error, Result, require};
use crate::simd::vectorized;

fn check(distances: &[f64], series: usize) -> Result<()> {
    require(distances.len() == Layout::Within.cells(series), "the matrix has the wrong size")
}

/// Each series, with its distances to the later ones.
fn rows_mut(mut distances: &mut [f64], series: usize) -> impl Iterator<Item = (usize, &mut [f64])> {
    (0..series).map_while(move |row| Some((row, distances.split_off_mut(..series - row - 1)?)))
}

/// Copies the distances among the `chosen` series to `out`.
pub fn among(mut distances: &[f64], chosen: &[bool], out: &mut [f64]) -> Result<()> {
    let kept: Vec<usize> = (0..chosen.len()).filter(|&index| chosen[index]).collect();
    check(distances, chosen.len()).and(check(out, kept.len()))?;
    let mut outputs = rows_mut(out, kept.len());
    for (row, &own) in chosen.iter().enumerate() {
        let cells = distances.split_off(..chosen.len() - row - 1).expect("the size was checked");
        if let Some((rank, out)) = own.then(|| outputs.next()).flatten() {
            out.iter_mut().zip(&kept[rank + 1..]).for_each(|(out, at)| *out = cells[at - row - 1]);
        }
    }
    Ok(())
}

/// Adds the squared distances between points, which have a row of `coordinates` per axis.
pub fn add_squares(distances: &mut [f64], coordinates: ArrayView2<f64>) -> Result<()> {
    check(distances, coordinates.ncols())?;
    let axes: Vec<Vec<f64>> = coordinates.rows().into_iter().map(|axis| axis.to_vec()).collect();
    for (row, cells) in rows_mut(distances, coordinates.ncols()) {
        vectorized!(_ => add_row_of_squares(cells, &axes, row));
    }
    Ok(())
}

#[inline(always)]
fn add_row_of_squares(cells: &mut [f64], axes: &[Vec<f64>], row: usize) {
    for axis in axes {
        let own = axis[row];
        for (cell, other) in cells.iter_mut().zip(&axis[row + 1..]) {
            *cell += (other - own) * (other - own);
        }
    }
}

/// Takes each positive discount off the square of its distance, of which a share is always `kept`.
pub fn discount(distances: &mut [f64], discounts: &[f64], kept: f64) {
    vectorized!(_ => discount_each(distances, discounts, kept));
}

#[inline(always)]
fn discount_each(distances: &mut [f64], discounts: &[f64], kept: f64) {
    for (distance, &discount) in distances.iter_mut().zip(discounts) {
        let (square, least) = (distance.powi(2) - discount, (kept * *distance).powi(2));
        let lowered = if square > least { square } else { least }.sqrt();
        *distance = if discount > 0.0 { lowered } else { *distance };
    }
}

/// [`discount`], by a `table` that has a row and a column for each of the series' `kinds`.
pub fn discount_pairs(
    distances: &mut [f64],
    kinds: &[i64],
    table: ArrayView2<f64>,
    kept: f64,
) -> Result<()> {
    check(distances, kinds.len())?;
    let known = kinds.iter().all(|&kind| (kind as usize) < table.nrows());
    require(known && table.is_square(), "the table lacks a kind")?;
    let mut discounts = Vec::new();
    for (row, cells) in rows_mut(distances, kinds.len()) {
        let own = table.row(kinds[row] as usize);
        discounts.clear();
        discounts.extend(kinds[row + 1..].iter().map(|&kind| own[kind as usize]));
        discount(cells, &discounts, kept);
    }
    Ok(())
}

/// The merges of an agglomerative `method`, as rows of two clusters, a height and a size.
///
/// It overwrites `distances`, which must be small enough for sums of their squares.
pub fn linkage(distances: &mut [f64], series: usize, method: &str) -> Result<Array2<f64>> {
    let method = method.parse().map_err(|_| Error::Invalid("an unknown linkage".into()))?;
    check(distances, series)?;
    let tree = kodama::linkage(distances, series, method);
    let row = |step: &kodama::Step<f64>| {
        [step.cluster1 as f64, step.cluster2 as f64, step.dissimilarity, step.size as f64]
    };
    Ok(tree.steps().iter().map(row).collect::<Vec<_>>().into())
}

/// A row per series: the `count` nearest of those that are `eligible`, itself too if it is. The
/// nearest come first, and ties by index.
pub fn nearest(distances: &[f64], eligible: &[bool], count: usize) -> Result<Array2<i64>> {
    let series = eligible.len();
    check(distances, series)?;
    let available = eligible.iter().filter(|&&x| x).count();
    require((1..=available).contains(&count), "there are too few neighbours")?;
    let mut lists = vec![(f64::INFINITY, 0); series * count];
    // The distance to beat, apart from the lists so that a row reads it in order.
    let mut limits = vec![f64::INFINITY; series];
    let mut offer = |to: usize, distance: f64, other: usize| {
        let list = &mut lists[to * count..][..count];
        let mut place = count - 1;
        while place > 0 && list[place - 1].0 > distance {
            list[place] = list[place - 1];
            place -= 1;
        }
        list[place] = (distance, other);
        list[count - 1].0
    };
    let mut rest = distances;
    for row in 0..series {
        let (own, later) = limits[row..].split_first_mut().expect("the row's own");
        let cells = rest.split_off(..later.len()).expect("the size was checked");
        if eligible[row] {
            *own = offer(row, f64::NEG_INFINITY, row);
        }
        // Few cells beat a limit, and finding those takes no branch.
        for (word, (cells, limits)) in cells.chunks(64).zip(later.chunks_mut(64)).enumerate() {
            let mut close = vectorized!(simd => below_either(simd, cells, limits, *own));
            while close != 0 {
                let at = close.trailing_zeros() as usize;
                let (distance, column) = (cells[at], row + 1 + 64 * word + at);
                if distance < *own && eligible[column] {
                    *own = offer(row, distance, column);
                }
                if distance < limits[at] && eligible[row] {
                    limits[at] = offer(column, distance, row);
                }
                close &= close - 1;
            }
        }
    }
    Ok(Array2::from_shape_fn((series, count), |(row, rank)| lists[row * count + rank].1 as i64))
}

/// For each series, the sum of the values of its `nearest`, and of those that have it among theirs.
pub fn linked_sums(nearest: ArrayView2<i64>, values: &[f64]) -> Result<Vec<f64>> {
    let (size, nearest) = (nearest.ncols(), nearest.as_standard_layout());
    let nearest = nearest.as_slice().expect("the standard layout");
    let known = nearest.iter().all(|&other| (other as usize) < values.len());
    require(known && size > 0 && nearest.len() == size * values.len(), "a link has no value")?;
    let mut sums = vec![0.0; values.len()];
    for (own, others) in nearest.chunks_exact(size).enumerate() {
        sums[own] += others.iter().map(|&other| values[other as usize]).sum::<f64>();
        others.iter().for_each(|&other| sums[other as usize] += values[own]);
    }
    Ok(sums)
}

/// A bit for each of up to 64 cells, which is set if it lies below its limit or below `own`.
#[inline(always)]
fn below_either<S: Simd>(simd: S, cells: &[f64], limits: &[f64], own: f64) -> u64 {
    let (vectors, mut bits) = (cells.as_chunks::<8>().0, 0);
    for (byte, (cells, limits)) in vectors.iter().zip(limits.as_chunks().0).enumerate() {
        let limits = f64x8::load_array_ref(simd, limits).max(f64x8::splat(simd, own));
        bits |= f64x8::load_array_ref(simd, cells).simd_lt(limits).to_bitmask() << (8 * byte);
    }
    for at in 8 * vectors.len()..cells.len() {
        bits |= u64::from(cells[at] < limits[at].max(own)) << at;
    }
    bits
}
