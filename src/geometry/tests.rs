use std::collections::BTreeMap;

use super::cells::{Cells, Symbols};
use super::sample::{Cut, Frame};
use super::testing::{Case, series};
use super::threshold::{Sorted, best_cut};
use super::witness::{Witness, share};
use crate::data::scaling::Scaling;
use crate::data::testing::{assert_close, for_cases, gap_above, rows, score, widest_gap};

#[test]
fn the_widest_gap_is_the_kolmogorov_smirnov_statistic() {
    for_cases(200, |draws| {
        let lengths = if draws.size(0, 4) == 0 { [500, 1000] } else { [1, 300] };
        let case = Case::new(draws, 1, lengths);
        let [x, y] = series(&case.values).map(|side| Sorted::new(side, &case.control));
        let (cut, gap) = x.widest_gap(&y);
        assert_eq!(gap.abs(), widest_gap(&case.values));
        assert_eq!(gap, gap_above(&case.values, cut));
        assert_eq!(x.widest_gap(&x).1, 0);
        let statistic = share(gap.abs(), case.values.each_ref().map(Vec::len));
        assert!((statistic - 2.0 / 128.0..=statistic).contains(&x.least_gap(&y)));
    });
}

#[test]
fn the_best_cut_beats_every_other() {
    for_cases(120, |draws| {
        let case = Case::new(draws, 1, [2, 200]);
        let scores = case.scores(|window| window[0]);
        // From a range that most scores overflow to one in which they share a few bins.
        let width = [0.5, 3.0, 30.0][draws.size(0, 2)];
        let cut = Cut { filter: [1.0][..].into(), offset: 0.03 };
        let offset = best_cut(&case.sample(), cut.projection(width)).unwrap();
        assert_eq!(gap_above(&scores, offset.into()).abs(), widest_gap(&scores));
    });
}

#[test]
fn a_score_beyond_doubt_has_the_side_of_the_exact_one() {
    for_cases(240, |draws| {
        let length = draws.size(1, 10);
        let mut case = Case::new(draws, length, [40, 200]);
        let (level, unit) = ([0.0, 1e6, 1e15][draws.size(0, 2)], [1.0, 3e-80][draws.size(0, 1)]);
        let outlier = [1.0, 1e4][draws.size(0, 1)];
        case.values[0][20] *= outlier;
        case.values.iter_mut().flatten().for_each(|value| *value = (*value + level) * unit);
        let scaling = Scaling { centre: (level + 0.37) * unit, spread: 1.3 * unit };
        let (pair, shape) = (series(&case.values), case.shape);
        let frame = Frame::new(pair, vec![scaling], &case.control);
        let (sample, mut filter) =
            (frame.sample(&[0], shape, &case.control), draws.singles(length));
        let pass = sample.passes()[0];
        filter[0] += 0.25; // On a coarse grid it could be all zeros.
        // Through a window, so that rounding decides its side and that of its ties.
        let offset = score(&filter, &rows(pass.windows)[0]) as f32;
        let cut = Cut { filter: filter[..].into(), offset };
        let (witness, doubt) = (frame.witness(&cut, &[0]), frame.doubt(&cut, &[0]).unwrap());
        let (near, below) = cut.projection(doubt).near_zero(pass, usize::MAX);
        let above = (pass.windows.count - below - near.len()) as i64;
        let exact = witness.count(&pair[0].windows(shape), &case.control);
        assert_eq!(above + witness.count_among(pair[0], shape, &near), exact);
        assert!(near.contains(&0) && (level > 1e6 || f64::from(doubt) < 1e-3 * outlier));
    });
}

#[test]
fn a_witness_counts_as_integers_do() {
    // Products take some 70 bits, and windows near one level nearly cancel, so floats would err.
    const LEVEL: f64 = 1_234_567_890_123.0;
    const SIZE: f64 = 987_654_321.0;
    for_cases(90, |draws| {
        let length = draws.size(2, 10);
        let mut case = Case::new(draws, length, [1, 100]);
        let level = [0.0, LEVEL][draws.size(0, 1)];
        case.values.iter_mut().flatten().for_each(|value| *value = value.round() + level);
        let mut normal: Vec<f64> = draws.values(length).iter().map(|c| c.round() + SIZE).collect();
        normal[0] = -normal[1..].iter().sum::<f64>();
        let exact = |row: &Vec<f64>| -> i128 {
            normal.iter().zip(row).map(|(&c, &value)| c as i128 * value as i128).sum()
        };
        let [windows, _] = case.windows();
        let scores: Vec<i128> = rows(&windows).iter().map(exact).collect();
        let expected = scores.iter().filter(|&&score| score > scores[0]).count();
        let witness = Witness { normal, offset: scores[0] as f64 };
        assert_eq!(witness.count(&windows, &case.control), expected as i64);
    });
}

#[test]
fn cells_hold_the_windows_that_agree() {
    for_cases(60, |draws| {
        let length = draws.size(1, 4);
        let case = Case::new(draws, length, [1, 100]);
        // The finer grid has too many cells to number them all.
        let density = [1.0, 1e4][draws.size(0, 1)];
        let cell = |value: f64| (value * density).floor();
        let mut table = BTreeMap::<Vec<i64>, [u32; 2]>::new();
        for (side, windows) in case.windows().iter().enumerate() {
            for row in rows(windows) {
                table.entry(row.iter().map(|&v| cell(v) as i64).collect()).or_default()[side] += 1;
            }
        }
        let values = case.values.each_ref().map(Vec::as_slice);
        let steps = Symbols::new(values, cell, &case.control).grouped();
        let (mut cells, mut found) = (Cells::new(values.map(<[f64]>::len)), Vec::new());
        for step in 0..length {
            cells.split(&steps, step * case.shape.lag, &case.control);
            found = cells.counts().to_vec();
        }
        found.retain(|&counts| counts != [0; 2]);
        let mut expected: Vec<_> = table.into_values().collect();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected);
    });
}

#[test]
fn white_scores_have_mean_zero_and_variance_one() {
    for_cases(30, |draws| {
        let length = draws.size(2, 6);
        let case = Case::new(draws, length, [50, 400]);
        let (mut normal, mut filter) = (draws.singles(length), vec![0.0; length]);
        normal[0] += 0.25;
        crate::simd::normalize(&mut normal);
        let centre = f64::from(case.whitener(0.0).filter(&normal, &mut filter));
        let scores = case.scores(|window| score(&filter, window) - centre);
        for (power, expected) in [(1, 0.0), (2, 1.0)] {
            let mean = |side: &Vec<f64>| {
                side.iter().map(|s| s.powi(power)).sum::<f64>() / side.len() as f64
            };
            assert_close(mean(&scores[0]).midpoint(mean(&scores[1])), expected, 1e-4);
        }
    });
}
