//! The features of blocks: contrasts of their exceedance proportions, and deviations from the mean.

use std::ops::Range;

use fearless_simd::{f32x8, prelude::*, u32x8};
use ndarray::ArrayView2;

use crate::error::{Result, require};
use crate::simd::vectorized;

/// The thresholds that are read at a time, and the features that are summed at a time.
const WIDTH: usize = 8;
/// Cells that go through each stage together.
const BATCH: usize = 64;

/// Applies `contrasts` to the proportions of each cell. It has a row per threshold, and a column
/// per feature.
pub fn apply_contrasts(
    counts: &[u32],
    totals: &[u32],
    contrasts: ArrayView2<f32>,
    features: &mut [f32],
) -> Result<()> {
    let (thresholds, width) = contrasts.dim();
    let fits = counts.len() == totals.len() * thresholds && features.len() == totals.len() * width;
    require(
        fits && thresholds > 0 && thresholds.is_multiple_of(WIDTH),
        "the contrasts do not fit the table",
    )?;
    for first in (0..width).step_by(WIDTH) {
        let get_weights = |threshold| {
            std::array::from_fn(|lane| *contrasts.get([threshold, first + lane]).unwrap_or(&0.0))
        };
        let weights: Vec<[f32; WIDTH]> = (0..thresholds).map(get_weights).collect();
        vectorized!(simd => sum_proportions(simd, counts, totals, &weights, features, first..width));
    }
    Ok(())
}

/// Writes the features of each cell from the start of `columns`, which end where a cell does.
#[inline(always)]
fn sum_proportions<S: Simd>(
    simd: S,
    counts: &[u32],
    totals: &[u32],
    weights: &[[f32; WIDTH]],
    features: &mut [f32],
    columns: Range<usize>,
) {
    let (thresholds, width) = (weights.len(), columns.end);
    let [mut proportions, mut sums] = [[[0.0; WIDTH]; BATCH]; 2];
    let batches = counts.chunks(BATCH * thresholds).zip(totals.chunks(BATCH));
    for ((counts, totals), features) in batches.zip(features.chunks_mut(BATCH * width)) {
        // By group of thresholds and then by cell, so that a group's weights stay in registers.
        for (group, weights) in weights.as_chunks::<WIDTH>().0.iter().enumerate() {
            let cells = counts.chunks_exact(thresholds).zip(totals);
            for (proportions, (counts, &total)) in proportions.iter_mut().zip(cells) {
                let counts = u32x8::from_slice(simd, &counts[group * WIDTH..][..WIDTH]);
                (counts.to_float::<f32x8<S>>() / total.max(1) as f32).store_array(proportions);
            }
            let weights = weights.map(|row| f32x8::load_array(simd, row));
            for (sums, proportions) in sums.iter_mut().zip(&proportions[..totals.len()]) {
                let mut sum =
                    f32x8::load_array(simd, if group == 0 { [0.0; WIDTH] } else { *sums });
                for threshold in 0..WIDTH {
                    sum = weights[threshold].mul_add(proportions[threshold], sum);
                }
                sum.store_array(sums);
            }
        }
        for (cell, sums) in sums[..totals.len()].iter().enumerate() {
            let rest = &mut features[cell * width + columns.start..];
            match rest.first_chunk_mut() {
                // The next cell overwrites the excess, unless it has earlier features.
                Some(whole) if columns.start == 0 => *whole = *sums,
                _ => rest.iter_mut().zip(sums).take(columns.len()).for_each(|(x, sum)| *x = *sum),
            }
        }
    }
}

/// Gives each cell without a window the mean of its column over every window. Then writes each
/// feature less that mean, times its cell's windows over the maximum for its filter.
///
/// `totals` has a row per block and a column per filter. All filters have equally many features.
pub fn center_features(
    features: &mut [f32],
    totals: ArrayView2<f32>,
    deviations: &mut [f32],
) -> Result<()> {
    let width = features.len() / totals.len().max(1);
    let fits = features.len() == width * totals.len() && deviations.len() == features.len();
    require(fits && width > 0, "the features do not fit their totals")?;
    vectorized!(_ => center_columns(features, totals, width, deviations));
    Ok(())
}

#[inline(always)]
fn center_columns(
    features: &mut [f32],
    totals: ArrayView2<f32>,
    width: usize,
    deviations: &mut [f32],
) {
    let (columns, totals) = (width * totals.ncols(), totals.as_standard_layout());
    let rows = || totals.as_slice().expect("the standard layout").chunks_exact(totals.ncols());
    let (mut buffer, mut sums) = (vec![0.0; columns + WIDTH], vec![0.0; columns]);
    let (mut window_counts, mut max_total) =
        (vec![0.0; totals.ncols()], vec![1.0f32; totals.ncols()]);
    for (row, totals) in features.chunks_exact(columns).zip(rows()) {
        let windows = repeat_values(totals, width, &mut buffer);
        for (sum, (&feature, &windows)) in sums.iter_mut().zip(row.iter().zip(windows)) {
            *sum += f64::from(feature) * f64::from(windows);
        }
        for ((window_counts, max_total), &windows) in
            window_counts.iter_mut().zip(&mut max_total).zip(totals)
        {
            *window_counts += f64::from(windows);
            *max_total = max_total.max(windows);
        }
    }
    let means = sums.chunks_exact(width).zip(window_counts);
    let means = means
        .flat_map(|(sums, window_counts)| sums.iter().map(move |sum| sum / window_counts.max(1.0)));
    let (means, mut weights): (Vec<f32>, _) =
        (means.map(|x| x as f32).collect(), max_total.clone());
    let both = features.chunks_exact_mut(columns).zip(deviations.chunks_exact_mut(columns));
    for ((row, deviations), totals) in both.zip(rows()) {
        for (weight, (windows, max_total)) in weights.iter_mut().zip(totals.iter().zip(&max_total))
        {
            *weight = windows / max_total;
        }
        let cells = row.iter_mut().zip(deviations).zip(repeat_values(&weights, width, &mut buffer));
        for (((feature, deviation), &weight), &mean) in cells.zip(&means) {
            let filled = if weight > 0.0 { *feature } else { mean };
            (*feature, *deviation) = (filled, (filled - mean) * weight);
        }
    }
}

/// Each value `width` times. Whole vectors are written, and each overwrites the excess of the last.
#[inline(always)]
fn repeat_values<'a>(values: &[f32], width: usize, buffer: &'a mut [f32]) -> &'a [f32] {
    for (cell, &value) in values.iter().enumerate() {
        match width {
            ..=WIDTH => buffer[cell * width..][..WIDTH].fill(value),
            _ => buffer[cell * width..][..width].fill(value),
        }
    }
    &buffer[..values.len() * width]
}
