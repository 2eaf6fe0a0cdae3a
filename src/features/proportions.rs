//! From counts to a sketch's bytes: proportions, the arcsine transform, and quantization.

use std::f32::consts::FRAC_2_PI;

use fearless_simd::{f32x4, f32x8, prelude::*, u32x4, u32x8};
use ndarray::ArrayView2;

use crate::error::{Result, require};
use crate::simd::vectorized;

/// The number of counts in a cell is a multiple of `QUAD`.
const QUAD: usize = 4;
/// The number of features that a sketch reorders as one unit.
const WORD: usize = 8;

/// The counts and the totals of a table, by row and filter.
pub type CountSlices<'a> = (&'a [u32], &'a [u32]);

/// Writes each count over its cell's total, or its square root if `roots`; 0 if the total is 0.
pub fn compute_proportions(
    counts: &[u32],
    totals: &[u32],
    roots: bool,
    out: &mut [f32],
) -> Result<()> {
    let quads = (counts.len() / QUAD / totals.len().max(1)).max(1);
    let matches = counts.len() == totals.len() * quads * QUAD && out.len() == counts.len();
    require(matches, "the shapes of counts, totals and output do not match")?;
    vectorized!(simd => divide_by_totals(simd, counts, totals, quads, roots, out));
    Ok(())
}

#[inline(always)]
fn divide_by_totals<S: Simd>(
    simd: S,
    counts: &[u32],
    totals: &[u32],
    quads: usize,
    roots: bool,
    out: &mut [f32],
) {
    let mut pairs = counts.as_chunks::<QUAD>().0.iter().zip(out.as_chunks_mut::<QUAD>().0);
    for &total in totals {
        for (counts, out) in pairs.by_ref().take(quads) {
            let counts = u32x4::load_array_ref(simd, counts).to_float::<f32x4<S>>();
            (counts / total.max(1) as f32).store_array(out);
        }
    }
    if roots {
        out.iter_mut().for_each(|proportion| *proportion = proportion.sqrt());
    }
}

/// Writes the square roots of the segments' proportions, averaged over `POOLED` adjacent thresholds,
/// so that `POOLED` segments fill one word per filter. A cell that is not `present` takes the
/// proportions of its whole series.
pub fn compute_pooled_roots<const POOLED: usize>(
    segments: CountSlices,
    wholes: CountSlices,
    present: ArrayView2<bool>,
    out: &mut [f32],
) -> Result<()> {
    let segments_per_series = present.len() / wholes.1.len().max(1);
    let matches = |table: CountSlices, repeats: usize| {
        table.1.len() * repeats == present.len() && table.0.len() == WORD * table.1.len()
    };
    let output_matches =
        out.len() * POOLED == segments.0.len() && segments_per_series.is_multiple_of(POOLED);
    require(
        matches(segments, 1)
            && matches(wholes, segments_per_series)
            && output_matches
            && !out.is_empty(),
        "the tables of segments and of whole series do not match",
    )?;
    vectorized!(simd => pool_thresholds::<_, POOLED>(simd, segments, wholes, present, out));
    Ok(())
}

#[inline(always)]
fn pool_thresholds<S: Simd, const POOLED: usize>(
    simd: S,
    segments: CountSlices,
    wholes: CountSlices,
    present: ArrayView2<bool>,
    out: &mut [f32],
) {
    let ((rows, filter_count), words) = (present.dim(), out.as_chunks_mut::<WORD>().0);
    for row in 0..rows {
        let series = row * wholes.1.len() / segments.1.len();
        let words = &mut words[row / POOLED * filter_count..][..filter_count];
        for (filter, (word, &present)) in words.iter_mut().zip(present.row(row)).enumerate() {
            let (table, source) = if present { (segments, row) } else { (wholes, series) };
            let cell = source * filter_count + filter;
            let counts = u32x8::load_array_ref(simd, &table.0.as_chunks::<WORD>().0[cell]);
            let proportions =
                (counts.to_float::<f32x8<S>>() / table.1[cell].max(1) as f32).to_array();
            let slot = &mut word[row % POOLED * WORD / POOLED..];
            for (sum, proportions) in slot.iter_mut().zip(proportions.as_chunks::<POOLED>().0) {
                *sum = proportions.iter().sum();
            }
        }
    }
    out.iter_mut().for_each(|sum| *sum = (*sum / POOLED as f32).sqrt());
}

/// Replaces each sine from 0 to 1 by `asin(sine) * 2 / π`, to 1e-7.
///
/// A proportion of 1/2 lies midway between two byte values, so the last bit matters. No operation
/// here is fused, which gives the same bits on every CPU, unlike a library's arcsine.
pub fn apply_arcsine(sines: &mut [f32]) {
    vectorized!(_ => evaluate_arcsine(sines));
}

#[inline(always)]
fn evaluate_arcsine(sines: &mut [f32]) {
    /// The angle over its sine, up to a sine of 1/2, as a least-squares polynomial in its square.
    const COEFFICIENTS: [f32; 6] =
        [0.027_091_218, 0.015_220_704_5, 0.028_991_139, 0.047_711_678, 0.106_104_06, FRAC_2_PI];
    for sine in sines {
        // Above 1/2, asin(x) = π/2 - 2 asin(sqrt((1 - x) / 2)).
        let (is_large, half_complement) = (*sine > 0.5, (1.0 - *sine) * 0.5);
        let (small, square) = if is_large {
            (half_complement.sqrt(), half_complement)
        } else {
            (*sine, *sine * *sine)
        };
        let [highest, rest @ ..] = COEFFICIENTS;
        let angle = small * rest.iter().fold(highest, |sum, next| sum * square + next);
        *sine = if is_large { 1.0 - 2.0 * angle } else { angle };
    }
}

/// Writes rows of `width` features, from 0 to 1, as multiples of 1/255. Each word of a row of `out`
/// takes the word that `order` indexes, or zeros if that index is out of range.
pub fn quantize_features(
    features: &[f32],
    width: usize,
    order: &[i64],
    out: &mut [u8],
) -> Result<()> {
    let rows = features.len() / width.max(1);
    let matches = features.len() == rows * width && out.len() == rows * order.len() * WORD;
    require(
        matches && width > 0 && !order.is_empty(),
        "the shapes of features and output do not match",
    )?;
    vectorized!(_ => quantize_rows(features, width, order, out));
    Ok(())
}

#[inline(always)]
fn quantize_rows(features: &[f32], width: usize, order: &[i64], out: &mut [u8]) {
    /// Adding it rounds a value to the nearest integer, which the low bits of the sum then hold.
    const ROUNDING_BIAS: f32 = (1 << 23) as f32;
    let mut bytes = vec![0; width];
    for (row, out) in features.chunks_exact(width).zip(out.chunks_exact_mut(order.len() * WORD)) {
        for (byte, feature) in bytes.iter_mut().zip(row) {
            *byte = (feature * 255.0 + ROUNDING_BIAS).to_bits() as u8;
        }
        for (out, &word) in out.as_chunks_mut().0.iter_mut().zip(order) {
            *out = *bytes.as_chunks().0.get(word as usize).unwrap_or(&[0; WORD]);
        }
    }
}
