//! Each stage of the piecewise model, against a plain implementation.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::piecewise_model::cost::{Dynamics, Moments, SegmentCost};
use super::piecewise_model::dispersion::measure_dispersion;
use super::piecewise_model::outliers::{find_rate_changes, remove_outliers};
use super::search::{Cost, Segment, compute_gain, merge_segments, refine_boundaries};
use crate::runtime::cancel::Control;
use crate::stats::ties::find_stuck_runs;

fn draw_noise(seed: u64, count: usize, phi: f64) -> Vec<f64> {
    let (mut rng, mut value) = (Xoshiro256PlusPlus::seed_from_u64(seed), 0.0);
    let draw = |_| {
        value = phi * value + rng.sample::<f64, _>(StandardNormal);
        value
    };
    (0..count).map(draw).collect()
}

/// Noise at a high level, with a trend and shifts. Odd seeds have gaps, and some have ties.
fn draw_channel(seed: u64) -> Vec<f64> {
    let (mut rng, mut level) = (Xoshiro256PlusPlus::seed_from_u64(!seed), 1e4);
    let mut values = draw_noise(seed, rng.random_range(40..300), rng.random_range(-0.8..0.9));
    for (step, value) in values.iter_mut().enumerate() {
        level += f64::from(rng.random_bool(0.02)) * rng.random_range(-9.0..9.0);
        *value += level + 0.02 * step as f64;
        *value = if seed.is_multiple_of(3) { value.round() } else { *value };
        *value = if seed % 2 == 1 && step % 11 == 5 { f64::NAN } else { *value };
    }
    values
}

fn make_cost(values: &[f64]) -> SegmentCost<'_> {
    let pooled = Dynamics { slope: 0.01, autocorrelation: 0.3, variance: 1.5 };
    SegmentCost { values, pooled, variance_floor: 0.01, parameter_penalty: 3.0, min_count: 5 }
}

fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-6 * (1.0 + expected.abs()), "{actual} != {expected}");
}

/// The penalised cost of `values`, from explicit residuals under each choice of parameters.
fn compute_reference_cost(cost: &SegmentCost) -> f64 {
    let observed = cost.values.iter().zip(0..).filter(|x| !x.0.is_nan());
    let points: Vec<(f64, f64)> = observed.map(|(&y, t)| (f64::from(t), y)).collect();
    let count = points.len() as f64;
    let average = |term: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(term).sum::<f64>() / count;
    let (t, y) = (average(&|x| x.0), average(&|x| x.1));
    let slope = average(&|x| (x.0 - t) * (x.1 - y)) / average(&|x| (x.0 - t).powi(2));
    let (penalty, mut best) = (count.ln() + cost.parameter_penalty, f64::INFINITY);
    for choice in 0..8usize {
        let slope = [cost.pooled.slope, slope][choice & 1];
        let errors: Vec<f64> = points.iter().map(|x| x.1 - y - slope * (x.0 - t)).collect();
        let lagged: f64 = errors.windows(2).map(|x| x[0] * x[1]).sum();
        let inner: f64 = errors[1..errors.len() - 1].iter().map(|x| x * x).sum();
        let phi =
            [cost.pooled.autocorrelation, (lagged / inner).clamp(-0.99, 0.9999)][choice >> 1 & 1];
        let innovations: f64 = errors.windows(2).map(|x| (x[1] - phi * x[0]).powi(2)).sum();
        let sum = innovations + (1.0 - phi * phi) * errors[0].powi(2) + count * cost.variance_floor;
        let pooled = cost.pooled.variance;
        let variance = [pooled, (sum + pooled) / (count + 1.0)][choice >> 2];
        let deviance =
            count * ((variance / pooled).ln() - 1.0) + sum / variance - (1.0 - phi * phi).ln();
        best = best.min(deviance + f64::from(choice.count_ones()) * penalty);
    }
    best
}

#[test]
fn cost_matches_explicit_likelihood() {
    for seed in 0..200 {
        let values = draw_channel(seed);
        let (cost, split) = (make_cost(&values), seed as usize % values.len());
        let merged =
            Moments::new(&values, 0..split).merge(&Moments::new(&values, split..values.len()));
        let expected = compute_reference_cost(&cost);
        assert_close(cost.evaluate(&merged), expected);
        assert_close(cost.evaluate(&cost.summarize(0..values.len())), expected);
    }
}

#[test]
fn merging_matches_repeated_search_of_all_pairs() {
    for seed in 0..40 {
        let values = draw_channel(seed);
        let (cost, min_count) = (make_cost(&values), 1 + seed as usize % 4);
        let mut edges: Vec<usize> = (0..values.len()).step_by(7).chain([values.len()]).collect();
        let blocks = edges.windows(2).map(|x| Segment::new(&cost, x[0]..x[1])).collect();
        let segments = merge_segments(&cost, blocks, compute_gain, 20.0, min_count);
        let evaluate = |start, end| Segment::new(&cost, start..end).cost;
        while edges.len() > min_count + 1 {
            let gains = edges
                .windows(3)
                .map(|x| evaluate(x[0], x[2]) - evaluate(x[0], x[1]) - evaluate(x[1], x[2]));
            let (gain, index) = gains.zip(1..).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            if gain >= 20.0 {
                break;
            }
            edges.remove(index);
        }
        assert_eq!(segments.iter().map(|x| x.steps.end).collect::<Vec<_>>(), edges[1..]);
    }
}

#[test]
fn refinement_finds_the_best_of_all_splits() {
    for seed in 0..40 {
        let mut values = draw_noise(seed, 400, 0.3);
        values[100 + 5 * seed as usize..].iter_mut().for_each(|x| *x += 4.0);
        let cost = make_cost(&values);
        let split_at = |step| [Segment::new(&cost, 0..step), Segment::new(&cost, step..400)];
        let mut segments = split_at(110 + 4 * seed as usize);
        refine_boundaries(&cost, &mut segments, &Control::default());
        let totals = (5..=395).map(|step| split_at(step).iter().map(|x| x.cost).sum());
        assert_close(segments[0].cost + segments[1].cost, totals.fold(f64::MAX, f64::min));
    }
}

#[test]
fn dispersion_matches_explicit_block_sums() {
    for seed in 0..20 {
        // Independent signs keep the innovations uncorrelated, while their variance clusters.
        let pairs = draw_noise(seed, 3000, 0.0).into_iter().zip(draw_noise(!seed, 3000, 0.98));
        let values: Vec<f64> = pairs.map(|(x, log_scale)| x * (0.05 * log_scale).exp()).collect();
        let scores: Vec<f64> = values.iter().map(|x| x * x - 1.0).collect();
        let variance = (scores.iter().map(|x| x * x).sum::<f64>() / 3000.0).max(2.0);
        let ratios = (2..10).map(|level| {
            let sums: Vec<f64> = scores.chunks_exact(1 << level).map(|x| x.iter().sum()).collect();
            let spread = 2.0 / (9.0 * sums.len() as f64);
            let mean_square = sums.iter().map(|x| x * x).sum::<f64>() / sums.len() as f64;
            mean_square
                / (variance * f64::from(1 << level))
                / (1.0 - spread + 3.0 * spread.sqrt()).powi(3)
        });
        let dispersion = measure_dispersion(values.iter().copied());
        assert_close(dispersion.short_range[1], variance / 2.0);
        assert_close(dispersion.excess[1], ratios.fold(1.0, f64::max));
        assert!(dispersion.excess[1] > 1.0);
    }
}

#[test]
fn short_range_correlation_is_no_excess() {
    let values = draw_noise(0, 50_000, 0.5).into_iter().map(|x| x * 0.75f64.sqrt());
    let dispersion = measure_dispersion(values);
    // The long-run variance of AR(1) is (1 + phi) / (1 - phi) times its variance.
    assert!((dispersion.short_range[0] / 3.0 - 1.0).abs() < 0.1 && !dispersion.is_white);
    assert!(dispersion.excess[0] < 1.05);
}

#[test]
fn outliers_match_running_medians() {
    for seed in 0..40 {
        let mut values = draw_noise(seed, 500, 0.0);
        for step in (seed as usize..500).step_by(61) {
            values[step..500.min(step + 1 + step % 6)].iter_mut().for_each(|x| *x += 40.0);
        }
        // A minimum scale above every local one makes the limit 18.
        let is_outlier = |&step: &usize| {
            let mut window = values[step.clamp(4, 495) - 4..][..9].to_vec();
            window.sort_by(f64::total_cmp);
            (values[step] - window[4]).abs() > 18.0
        };
        let expected: Vec<usize> = (0..500).filter(is_outlier).collect();
        let found = remove_outliers(&mut values, 6.0, 4, 3.0);
        assert!(expected.len() > 5 && expected.iter().all(|&step| values[step].is_nan()));
        assert_eq!(found.into_iter().map(|x| x.0).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn rate_change_maximises_the_poisson_likelihood() {
    let events: Vec<usize> = (0..40).map(|i| 6000 + 100 * i + i * i % 37).chain([2000]).collect();
    let mut events = events;
    events.sort_unstable();
    let compute_likelihood = |step: usize| {
        let before = events.iter().filter(|&&x| x < step).count() as f64;
        let sides = [(before, step), (41.0 - before, 10_000 - step)];
        sides
            .iter()
            .map(|&(count, length)| count * (count.max(1.0) / length as f64).ln())
            .sum::<f64>()
    };
    let best = (1..10_000).max_by(|&a, &b| compute_likelihood(a).total_cmp(&compute_likelihood(b)));
    let changes = find_rate_changes(&events, 0..10_000, 5.0);
    assert_eq!(changes.iter().map(|x| x.step).collect::<Vec<_>>(), [best.unwrap()]);
}

#[test]
fn stuck_runs_stand_apart_from_ordinary_runs() {
    let mut values: Vec<f64> = draw_noise(0, 2000, 0.5).into_iter().map(f64::round).collect();
    assert!(find_stuck_runs(&values, 3, 10.0).is_empty());
    values[500..600].fill(0.25);
    (values[520], values[550]) = (99.0, f64::NAN);
    assert_eq!(find_stuck_runs(&values, 3, 10.0).first(), Some(&(500..600)));
    // A saturation recurs at one value.
    (0..6).for_each(|index| values[700 + 200 * index..][..100].fill(-50.0));
    assert_eq!(find_stuck_runs(&values, 3, 10.0).len(), 1);
}
