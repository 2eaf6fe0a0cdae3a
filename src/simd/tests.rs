use fearless_simd::prelude::*;

use super::*;
use crate::data::runs::Runs;
use crate::data::testing::{Draws, assert_close, for_cases, rows, score};
use crate::data::windows::{Shape, Windows};
use crate::runtime::cancel::Control;

/// Checks a projection against the scores of its windows. All numbers are multiples of a quarter,
/// so that no score rounds and many tie.
fn with_projection(draws: &mut Draws, check: impl Fn(Projection, Pass, Vec<f64>)) {
    let shape = Shape { length: draws.size(1, 9), lag: draws.size(1, 3) };
    // Now and then, enough windows for the sums to move to `f64` on the way.
    let most = if draws.size(0, 9) == 0 { 6000 } else { 200 };
    let steps = draws.size(1, most) + (shape.length - 1) * shape.lag;
    let mut quarters = |count| -> Vec<f32> {
        draws.singles(count).iter().map(|value| (4.0 * value).round() / 4.0).collect()
    };
    // What lies past the last window must not count.
    let (values, filter) = (quarters(steps + BLOCK), quarters(shape.length));
    let windows = Windows::new([values.as_slice()].into_iter(), Runs::new(steps, &[]), shape);
    let scores = rows(&windows).iter().map(|row| 2.0 * (score(&filter, row) + 0.5)).collect();
    let pass = Pass { windows: &windows, control: &Control::default() };
    check(Projection { filter: &filter, offset: -0.5, gain: 2.0 }, pass, scores);
}

fn bin(score: f64, bins: usize) -> usize {
    (score as usize).min(bins - 1)
}

struct Hinge;

impl Loss for Hinge {
    fn weight_and_cost<S: Simd>(_: S, margin: S::f32s) -> (S::f32s, S::f32s) {
        ((-margin).max(0.0).min(1.0), (-margin).max(0.0))
    }
}

#[test]
fn a_loss_is_summed_over_each_window_once() {
    for_cases(60, |draws| {
        with_projection(draws, |projection, pass, scores| {
            let mut gradient = Gradient::new(pass.windows.dimension());
            let cost = projection.accumulate::<Hinge>(pass, 0.5, &mut gradient);
            assert_eq!(cost, scores.iter().map(|score| (-score).max(0.0)).sum::<f64>());
            let weights: Vec<f64> = scores.iter().map(|s| 0.5 * (-s).clamp(0.0, 1.0)).collect();
            assert_eq!(gradient.weight, weights.iter().sum::<f64>());
            for (&sum, column) in gradient.windows.iter().zip(&pass.windows.columns) {
                assert_eq!(sum, score(column, &weights));
            }
        });
    });
}

#[test]
fn blocks_hold_each_score_and_its_bin() {
    for_cases(30, |draws| {
        with_projection(draws, |projection, pass, scores| {
            let mut seen = Vec::new();
            projection.for_each_block(pass, 5, |scores, bins| {
                seen.extend(scores.iter().zip(bins).map(|(&s, &bin)| (f64::from(s), bin as usize)));
            });
            assert!(seen.into_iter().eq(scores.iter().map(|&score| (score, bin(score, 5)))));
        });
    });
}

#[test]
fn cells_get_each_windows_share() {
    const TOTAL: i32 = -2_000_000_000;
    for_cases(30, |draws| {
        with_projection(draws, |projection, pass, scores| {
            let (mut found, mut expected) = ([[0; 4]; 4], [[0.0; 4]; 4]);
            let first: Vec<_> = (0..projection.filter.len()).map(|j| f32::from(j == 0)).collect();
            let across = Projection { filter: &first, offset: -2.0, gain: 1.0 };
            vectorized!(simd => projection.weigh_cells(simd, &across, (pass, TOTAL), &mut found));
            for (&score, &first) in scores.iter().zip(pass.windows.columns[0]) {
                expected[bin(score, 4)][bin(f64::from(first) + 2.0, 4)] +=
                    f64::from(TOTAL) / scores.len() as f64;
            }
            // Each weight is rounded to a whole number, and the last cell has more.
            for (&found, expected) in
                found.as_flattened().iter().zip(&expected.as_flattened()[..15])
            {
                assert!((f64::from(found) - expected).abs() <= scores.len() as f64);
            }
        });
    });
}

#[test]
fn near_zero_lists_the_close_windows_or_too_many() {
    for_cases(30, |draws| {
        with_projection(draws, |projection, pass, scores| {
            let close = (0..).zip(&scores).filter(|(_, score)| score.abs() < 1.0);
            let expected: Vec<u32> = close.map(|(window, _)| window).collect();
            assert_eq!(
                projection.near_zero(pass, expected.len()),
                (expected.clone(), scores.iter().filter(|&&score| score <= -1.0).count())
            );
            assert_eq!(projection.near_zero(pass, 3).0.len() > 3, expected.len() > 3);
        });
    });
}

#[test]
fn a_matrix_multiplies_by_its_leading_block() {
    for_cases(30, |draws| {
        let order = draws.size(1, 45);
        let size = draws.size(1, order);
        let (mut entries, vector) = (draws.values(order * order), draws.singles(size));
        // Full, or triangular either way.
        let side = draws.size(0, 2) as isize - 1;
        for (cell, entry) in entries.iter_mut().enumerate() {
            let below = (cell / order) as isize - (cell % order) as isize;
            *entry = if side * below > 0 { 0.0 } else { *entry };
        }
        let mut product = vec![0.0; size];
        Matrix::from_fn(order, |i, j| entries[i * order + j]).multiply(&vector, &mut product);
        for (&found, row) in product.iter().zip(entries.chunks(order)) {
            assert_close(found, score(&vector, row), 1e-5);
        }
    });
}

#[inline(always)]
fn exp2_of<S: Simd>(simd: S, x: f32) -> f32 {
    let mut values = [[Vector::splat(simd, x.abs())]];
    exp2(simd, -1.0, &mut values);
    values[0][0].to_array()[0]
}

#[test]
fn exp2_keeps_its_relative_error_and_its_floor() {
    for x in (0..7000).map(|step| step as f32 / -100.0) {
        let found = vectorized!(simd => exp2_of(simd, x));
        assert_close(f64::from(found) / f64::from(x.max(-60.0)).exp2(), 1.0, 2e-7);
    }
}

#[test]
fn sin_cos_keeps_its_error() {
    for turns in (-3000..3000).map(|step| step as f32 / 1000.0) {
        let [sin, cos] = vectorized!(simd => sin_cos_of(simd, turns));
        let expected = (f64::from(turns) * std::f64::consts::TAU).sin_cos();
        assert_close(sin, expected.0, 5e-5);
        assert_close(cos, expected.1, 5e-5);
    }
}

fn sin_cos_of<S: Simd>(simd: S, turns: f32) -> [f32; 2] {
    sin_cos(simd, Vector::splat(simd, turns)).map(|lanes| lanes.to_array()[0])
}

#[test]
fn ln_keeps_its_relative_error() {
    for x in (-3000..3000).map(|step| (step as f32 / 50.0).exp() * 1.003) {
        let (found, expected) = (vectorized!(simd => ln_of(simd, x)), f64::from(x).ln());
        assert!((f64::from(found) / expected - 1.0).abs() < 3e-7, "ln({x}) gave {found}");
    }
}

fn ln_of<S: Simd>(simd: S, x: f32) -> f32 {
    ln(simd, Vector::splat(simd, x)).to_array()[0]
}
