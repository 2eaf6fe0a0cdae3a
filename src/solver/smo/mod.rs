//! The class-balanced kernel SVM with hinge loss, solved in the dual.
//!
//! Maximises `Σ y_i b_i - ½ Σ b_i b_j K_ij` with `Σ b_i = 0` and `0 <= y_i b_i <= C c_i`, where each
//! class's weights `c_i` add up to half the number of windows: the problem of scikit-learn's
//! `SVC(class_weight="balanced")`. Each round improves a block of variables, and then updates all
//! scores in one fused pass, which costs a kernel row per variable that moved.
//!
//! Where the series overlap, most variables end at their limits. A first block shows whether they
//! do. If so all start there, which the kernel's symmetry makes half as dear as moving them.

mod block;
mod distinct;
mod variables;

use self::block::{Block, MOST_MEMBERS};
use self::distinct::Distinct;
use self::variables::Variables;
use crate::data::windows::Windows;
use crate::geometry::sample::Sample;
use crate::kernel::rows::{Expansion, Kernel};
use crate::simd::Pass;

/// The largest violation that is left, as in LIBSVM's default.
const TOLERANCE: f32 = 1e-3;
/// Bounds on the variables outside this range would be lost in the `f32` sums, or swamp them.
const BOUND_RANGE: [f64; 2] = [1e-12, 1e12];
/// If the first block reaches this share of its limits, all variables start at theirs.
const SATURATED: f32 = 0.7;
// A backstop. Well-posed problems take a few rounds per block of variables.
const SPARE_ROUNDS: usize = 200;
const ROUNDS_PER_BLOCK: usize = 40;

/// A trained machine.
#[derive(Debug)]
pub struct Solution {
    /// The decision function, without its intercept.
    pub expansion: Expansion,
    /// Its values on each side, followed by room for any vector kernel.
    pub scores: [Vec<f32>; 2],
    /// The value of the objective.
    pub objective: f64,
    /// Whether the stopping rule was met.
    pub converged: bool,
}

/// A small block takes quicker steps, and a large one fewer rounds if the problem is long or hard.
fn block_size(round: usize) -> usize {
    match round {
        0 => MOST_MEMBERS / 4,
        1..8 => MOST_MEMBERS / 2,
        _ => MOST_MEMBERS,
    }
}

/// Trains the SVM on a sample without broken windows.
pub fn fit(sample: &Sample, kernel: &Kernel, c: f64) -> Solution {
    let (distinct, control) = (Distinct::new(sample), sample.control);
    let (count, columns) =
        (distinct.multiples.len(), distinct.columns(0..distinct.multiples.len()));
    let windows = Windows::from_columns(columns.each().collect(), count);
    let pass = Pass { windows: &windows, control };
    let most = sample.totals.map(|total| {
        let most = c * sample.count() as f64 / (2 * total) as f64;
        most.clamp(BOUND_RANGE[0], BOUND_RANGE[1]) as f32
    });
    let limit = |&multiple: &f32| multiple * most[usize::from(multiple < 0.0)];
    let mut all = Variables::new(distinct.multiples.iter().map(limit));
    let mut block = Block::new(kernel, control);
    let rounds = SPARE_ROUNDS + ROUNDS_PER_BLOCK * count / MOST_MEMBERS;
    let mut converged = false;
    for round in (0..rounds).take_while(|_| control.running()) {
        let Some(chosen) = all.choose(block_size(round), round) else {
            converged = true;
            break;
        };
        let values = block.improve(&all, &chosen, &distinct);
        if round == 0
            && count > MOST_MEMBERS / 2
            && all.share_of_limits(&chosen, values) > SATURATED
        {
            all.values.copy_from_slice(&all.limits);
            kernel.add_own_rows(&distinct.centres, &all.values, pass, &mut all.scores);
            continue;
        }
        let moves = chosen.iter().zip(values).map(|(&index, &value)| {
            (index, value - std::mem::replace(&mut all.values[index], value))
        });
        let change = distinct.expansion(moves);
        kernel.add_rows(&change.centres, &change.weights, pass, &mut all.scores);
    }
    let expansion = distinct.expansion(all.values.iter().copied().enumerate());
    Solution {
        expansion,
        scores: distinct.spread(&all.scores),
        objective: all.objective(),
        converged,
    }
}
