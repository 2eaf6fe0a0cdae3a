use super::ascent::{Plane, Schedule, climb};
use super::branch_and_bound::{Limits, supremum};
use super::seeds::Seeds;
use super::{line, linear_svm, low_rank, perceptron, search, smo, sweep};
use crate::data::testing::{Draws, assert_close, for_cases, gap_above, rows, score, widest_gap};
use crate::geometry::big_integers::sign_of_determinant;
use crate::geometry::sample::Cut;
use crate::geometry::testing::Case;
use crate::geometry::witness::share;
use crate::kernel::rows::{Kernel, KernelKind};
use crate::kernel::testing::{KINDS, kernel_value};

use crate::simd::{Coordinates, normalize};

const EXACTLY: Limits = Limits { tolerance: 0, budget: 1.0 };
const LABELS: [f64; 2] = [1.0, -1.0];

/// The share of side 0 above a cut less that of side 1.
fn gap_of(case: &Case, cut: &Cut) -> f64 {
    let scores = case.scores(|window| score(&cut.filter, window));
    share(gap_above(&scores, cut.offset.into()), case.sample().totals)
}

/// The largest gap of a halfplane. It holds one side of a line through two points and, after a
/// slight turn, the points on that line up to the first of the two.
fn best_halfplane(case: &Case) -> i64 {
    let [x, y] = case.windows().each_ref().map(rows);
    let weights = [y.len() as i64, -(x.len() as i64)];
    let points: Vec<_> = [x, y]
        .into_iter()
        .zip(weights)
        .flat_map(|(side, weight)| side.into_iter().map(move |at| (at, weight)))
        .collect();
    let mut best = 0;
    for (a, _) in &points {
        for (b, _) in points.iter().filter(|(b, _)| b != a) {
            let held = points.iter().filter(|(at, _)| {
                let side = sign_of_determinant(&[a.clone(), b.clone(), at.clone()]);
                side.is_gt() || (side.is_eq() && if a < b { at <= a } else { at >= a })
            });
            best = best.max(held.map(|(_, weight)| weight).sum::<i64>().abs());
        }
    }
    best
}

#[test]
fn the_exact_search_finds_the_best_halfplane() {
    for_cases(24, |draws| {
        let case = Case::new(draws, 2, [2, 16]);
        let (sides, expected) = (case.windows(), best_halfplane(&case));
        let found = supremum(&sides, 0, EXACTLY, false, &case.control);
        assert_eq!((found.lower, found.upper, found.finished), (expected, expected, true));
        if let Some(witness) = found.witness {
            assert_eq!(witness.integer_gap(&sides, &case.control), expected);
        }
        let tolerance = expected / 4;
        let rough = supremum(&sides, 0, Limits { tolerance, ..EXACTLY }, false, &case.control);
        assert!(rough.lower <= expected && expected <= rough.upper);
        assert!(rough.upper - rough.lower <= tolerance);
    });
}

#[test]
fn the_search_comes_close_to_the_supremum() {
    for_cases(12, |draws| {
        let case = Case::new(draws, 2, [200, 400]);
        let sample = case.sample();
        let whitener = case.whitener(0.0);
        let start = search::Start::Seeds(&Seeds::new(&sample, &whitener));
        let found = gap_of(
            &case,
            &search::search(&sample, &whitener, start, 2, 0.0).polished.cut(&whitener),
        );
        let exact = supremum(&case.windows(), 0, EXACTLY, false, &case.control);
        let best = share(exact.lower, sample.totals);
        assert!(0.9 * best <= found && found <= best, "{found} against {best}");
    });
}

/// A plane in no special position, with its true gap.
fn any_plane(case: &Case, draws: &mut Draws) -> Plane {
    let mut normal: Coordinates = draws
        .singles(case.shape.length)
        .iter()
        .zip(1..)
        .map(|(c, j)| c + 0.137 / j as f32)
        .collect();
    normalize(&mut normal);
    let plane = Plane { normal, offset: 0.0719, gap: 0.0 };
    Plane { gap: gap_of(case, &plane.cut(&case.whitener(0.0))) as f32, ..plane }
}

#[test]
fn an_ascent_reports_the_gap_of_each_plane_and_loses_none() {
    for_cases(40, |draws| {
        let length = draws.size(2, 13);
        let case = Case::new(draws, length, [40, 200]);
        let (whitener, starts) = (case.whitener(0.0), [(); 3].map(|()| any_plane(&case, draws)));
        let mut planes = starts.clone();
        climb(
            &case.sample(),
            &whitener,
            &mut planes,
            Schedule { wide: 0.5, narrow: 0.1, steps: 6, stride: 0.4 },
        );
        for (plane, start) in planes.iter().zip(starts) {
            assert_close(plane.gap, gap_of(&case, &plane.cut(&whitener)), 1e-5);
            assert!(plane.gap >= start.gap - 1e-5);
        }
    });
}

#[test]
fn a_line_search_finds_the_best_offset_in_reach_and_counts_its_gains() {
    const REACH: f32 = 0.3;
    for_cases(60, |draws| {
        let length = draws.size(2, 5);
        let case = Case::new(draws, length, [10, 60]);
        let (whitener, start) = (case.whitener(0.0), any_plane(&case, draws));
        let moved = |rise: f32| {
            gap_of(&case, &Plane { offset: start.offset + rise, ..start.clone() }.cut(&whitener))
        };
        let best =
            (-499..500).map(|step| moved(REACH * step as f32 / 500.0)).fold(f64::MIN, f64::max);
        for lines in [1, 5] {
            let mut plane = start.clone();
            line::nudge(&case.sample(), &whitener, &mut plane, REACH, lines);
            assert_close(plane.gap, gap_of(&case, &plane.cut(&whitener)), 1e-5);
            assert!(f64::from(plane.gap) >= best - 1e-5);
        }
    });
}

#[test]
fn a_sweep_errs_only_by_the_windows_near_its_lines() {
    // A strip is two cells wide, and a line is rounded to whole cells: 2.5 cells of 0.1375.
    const BLUR: f32 = 0.35;
    for_cases(18, |draws| {
        let case = Case::new(draws, 2, [300, 600]);
        let (whitener, mut peaks) = (case.whitener(0.0), Vec::new());
        sweep::sweep(&case.sample(), &whitener, [&[1.0, 0.0], &[0.0, 1.0]], 0.0, &mut peaks);
        let top = peaks.iter().max_by(|a, b| a.gap.total_cmp(&b.gap)).unwrap();
        let cut = top.cut(&whitener);
        let scores = case.scores(|window| score(&cut.filter, window) - f64::from(cut.offset));
        let above = |side: usize, margin: f32| {
            let count = scores[side].iter().filter(|&&score| score > margin.into()).count();
            count as f32 / scores[side].len() as f32
        };
        let [least, most] = [BLUR, -BLUR].map(|margin| above(0, margin) - above(1, -margin));
        assert!(least <= top.gap && top.gap <= most);
        // The grid's axes are among the directions, and along them it errs only by rounding each of
        // 16 strips to a 32,000th.
        for axis in [[1.0, 0.0], [0.0, 1.0]] {
            let mut filter = [0.0; 2];
            let centre = f64::from(whitener.filter(&axis, &mut filter));
            let cell = |window: &[f64]| ((score(&filter, window) - centre) / 0.1375).floor();
            let along = widest_gap(&case.scores(|window| cell(window).clamp(-16.0, 15.0)));
            assert!(f64::from(top.gap) >= share(along, case.sample().totals) - 8.0 / 32e3);
        }
    });
}

#[test]
fn a_sweep_places_its_best_line_between_two_clouds() {
    for_cases(18, |draws| {
        let case = Case::new(draws, 2, [300, 600]).shifted(3.0);
        let (whitener, mut peaks) = (case.whitener(0.0), Vec::new());
        sweep::sweep(&case.sample(), &whitener, [&[1.0, 0.0], &[0.0, 1.0]], 0.0, &mut peaks);
        let top = peaks.iter().max_by(|a, b| a.gap.total_cmp(&b.gap)).unwrap();
        let best = supremum(&case.windows(), 0, EXACTLY, false, &case.control).lower;
        assert_close(gap_of(&case, &top.cut(&whitener)), share(best, case.sample().totals), 0.05);
    });
}

#[test]
fn the_linear_svm_ends_where_no_move_gains() {
    for_cases(24, |draws| {
        let length = draws.size(2, 8);
        let (case, c) = (Case::new(draws, length, [20, 150]), [0.01, 1.0, 50.0][draws.size(0, 2)]);
        let (sample, sides) = (case.sample(), case.rows());
        // The last coordinate is the offset.
        let objective = |model: &[f64]| {
            let losses = sides.iter().zip(LABELS).map(|(side, label)| {
                let slack = |row: &Vec<f64>| 1.0 - label * (score(model, row) - model[length]);
                side.iter().map(|row| slack(row).max(0.0).powi(2)).sum::<f64>() / side.len() as f64
            });
            score(model, model) / 2.0 + c * sample.count() as f64 / 2.0 * losses.sum::<f64>()
        };
        let whitener = case.whitener(linear_svm::penalty(c, sample.count()));
        let (cut, reported, converged) = linear_svm::fit(&sample, &whitener, c);
        let model: Vec<f64> = cut.filter.iter().chain([&cut.offset]).map(|&v| v.into()).collect();
        assert!(converged);
        assert_close(reported, objective(&model), 1e-5);
        for (j, step) in (0..=length).flat_map(|j| [0.01, -0.01, 0.1, -0.1].map(|step| (j, step))) {
            let mut moved = model.clone();
            moved[j] += step;
            assert!(objective(&moved) >= reported * (1.0 - 2e-5));
        }
    });
}

#[test]
fn the_kernel_svm_closes_its_duality_gap() {
    const GAMMA: f64 = 0.3;
    for_cases(10, |draws| {
        // The largest cases have more variables than a block.
        let most = [30, 300][draws.size(0, 1)];
        let case = Case::new(draws, 2, [most * 9 / 10, most]);
        let (kind, c, sample) = (KINDS[draws.size(0, 2)], 0.5, case.sample());
        let solution = smo::fit(&sample, &Kernel::new(kind, GAMMA), c);
        let centres: Vec<f64> = solution.expansion.centres.iter().map(|&v| v.into()).collect();
        let weights = &solution.expansion.weights;
        let function = |window: &[f64]| {
            let row = centres.chunks(2).map(|centre| kernel_value(kind, GAMMA, centre, window));
            score(weights, &row.collect::<Vec<_>>())
        };
        let bounds = sample.totals.map(|total| c * sample.count() as f64 / (2 * total) as f64);
        assert!(solution.converged);
        // Equal windows of a series share a weight.
        let sides = case.rows();
        for (centre, &weight) in centres.chunks(2).zip(weights) {
            let side = usize::from(weight < 0.0);
            let copies = sides[side].iter().filter(|window| *window == centre).count();
            assert!(weight.abs() <= copies as f32 * bounds[side] as f32);
        }
        assert_close(weights.iter().sum::<f32>(), 0.0, 1e-3);

        let norm = score(weights, &centres.chunks(2).map(function).collect::<Vec<_>>());
        let dual = weights.iter().map(|&w| f64::from(w.abs())).sum::<f64>() - norm / 2.0;
        assert_close(solution.objective, dual, 1e-4);
        let scores = case.scores(function);
        let primal = |intercept: f64| {
            let hinge =
                |side: usize, score: f64| (1.0 - LABELS[side] * (score + intercept)).max(0.0);
            let loss = |side: usize| scores[side].iter().map(|&s| hinge(side, s)).sum::<f64>();
            norm / 2.0 + bounds[0] * loss(0) + bounds[1] * loss(1)
        };
        // The best intercept puts some window on its margin.
        let intercepts = (0..2).flat_map(|side| scores[side].iter().map(move |s| LABELS[side] - s));
        assert_close(intercepts.map(primal).fold(f64::MAX, f64::min), dual, 1e-3);
    });
}

#[test]
fn the_low_rank_svm_separates_about_as_well() {
    for_cases(3, |draws| {
        let (case, kernel) = (Case::new(draws, 2, [30, 40]), Kernel::new(KernelKind::Rbf, 0.5));
        let sample = case.sample();
        let (rough, converged) = low_rank::fit(&sample, &kernel, 1.0);
        let [rough, exact] = [rough, smo::fit(&sample, &kernel, 1.0).expansion].map(|function| {
            widest_gap(&sample.passes().map(|pass| {
                let scores = function.scores(&kernel, pass);
                scores[..pass.windows.count].iter().map(|&score| score.into()).collect()
            }))
        });
        assert!(converged);
        assert!(10 * rough >= 9 * exact, "{rough} against {exact}");
    });
}

#[test]
fn the_perceptron_separates_what_lies_apart() {
    for_cases(18, |draws| {
        let length = draws.size(2, 8);
        let case = Case::new(draws, length, [20, 150]).shifted(10.0);
        assert_eq!(gap_of(&case, &perceptron::fit(&case.sample(), &case.whitener(0.0))), 1.0);
    });
}
