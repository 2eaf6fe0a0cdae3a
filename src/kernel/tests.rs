use super::embedding::{Embeddings, Steps};
use super::rows::{Expansion, Kernel, KernelKind, STEP};
use super::testing::{KINDS, kernel_value};
use crate::data::testing::{assert_close, for_cases, rows, score};
use crate::data::windows::{Shape, Windows};
use crate::geometry::testing::{Case, series};

#[test]
fn an_expansion_sums_its_kernel_rows() {
    for_cases(30, |draws| {
        let length = draws.size(1, 5);
        let case = Case::new(draws, length, [3, 80]);
        let (sample, [x, y], weights) = (case.sample(), case.rows(), draws.singles(3));
        let mut expansion = Expansion::default();
        (0..3).for_each(|i| expansion.push(sample.passes()[0].windows, i, weights[i]));
        for kind in KINDS {
            let kernel = Kernel::new(kind, 0.2);
            let scores = expansion.scores(&kernel, sample.passes()[1]);
            for (&found, window) in scores.iter().zip(&y) {
                let row = [0, 1, 2].map(|i| kernel_value(kind, 0.2, &x[i], window));
                assert_close(found, score(&weights, &row), 1e-4);
            }
            let diagonal = kernel.diagonal(&expansion.centres[..length]);
            assert_close(diagonal, kernel_value(kind, 0.2, &x[0], &x[0]), 1e-5);
        }
    });
}

#[test]
fn rows_among_their_own_centres_sum_as_any_others_do() {
    for_cases(30, |draws| {
        let length = draws.size(1, 5);
        let case = Case::new(draws, length, [3, 150]);
        let sample = case.sample();
        let (pass, mut all) = (sample.passes()[0], Expansion::default());
        let count = pass.windows.count;
        for (window, weight) in draws.singles(count).into_iter().enumerate() {
            all.push(pass.windows, window, weight);
        }
        let mut weights = all.weights.clone();
        weights.resize(count.next_multiple_of(STEP), 0.0);
        for kernel in KINDS.map(|kind| Kernel::new(kind, 0.02)) {
            let mut sums = vec![0.0; weights.len()];
            kernel.add_own_rows(&all.centres, &weights, pass, &mut sums);
            for (&found, expected) in sums[..count].iter().zip(all.scores(&kernel, pass)) {
                assert_close(found, expected.into(), 1e-4);
            }
        }
    });
}

/// The mean kernel value between two series' windows, at bandwidth 1.
fn mean_value(kind: KernelKind, pair: [Windows<f64>; 2]) -> f64 {
    let ([x, y], gamma) =
        (pair.each_ref().map(rows), if kind == KernelKind::Rbf { 0.5 } else { 1.0 });
    let values = x.iter().flat_map(|a| y.iter().map(move |b| kernel_value(kind, gamma, a, b)));
    values.sum::<f64>() / (x.len() * y.len()) as f64
}

/// Checks `product` of two sides of a case, at each window length, against the mean kernel value.
fn check_products(
    cases: u64,
    sides: &[[usize; 2]],
    tolerance: f64,
    product: impl Fn(&Embeddings, [&Steps; 2]) -> Vec<f64>,
) {
    for_cases(cases, |draws| {
        let case = Case::new(draws, 1, [7, 70]);
        let longest = Shape { length: 3, lag: draws.size(1, 3) };
        let (sample, pair) = (case.sample(), series(&case.values));
        for kind in [KernelKind::Rbf, KernelKind::Laplacian] {
            let space = Embeddings { kind, longest, parallel: false, control: &case.control };
            let steps =
                [0, 1].map(|side| space.steps(sample.passes()[side].windows, pair[side].runs()));
            for sides in sides {
                let found = product(&space, sides.map(|side| &steps[side]));
                for length in 1..=longest.length {
                    let windows = sides.map(|side| pair[side].windows(Shape { length, ..longest }));
                    assert_close(found[length - 1], mean_value(kind, windows), tolerance);
                }
            }
        }
    });
}

#[test]
fn an_exact_product_is_the_mean_kernel_value() {
    check_products(12, &[[0, 1], [0, 0]], 1e-5, |space, [x, y]| space.exact_product(x, y));
}

#[test]
fn random_features_come_close_to_it() {
    // A frequency's product has a deviation below 1/2 here, so this is three standard errors.
    check_products(3, &[[0, 1]], 0.047, |space, pair| {
        let [x, y] = pair.map(|side| space.features(side));
        x.iter().zip(&y).map(|(x, y)| score(x, y)).collect()
    });
}
