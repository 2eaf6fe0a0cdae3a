//! The exact supremum over halfspaces in up to three dimensions.
//!
//! Any halfspace can be moved, without crossing a point, until its boundary is a *vertex*: a
//! hyperplane spanned by points. So the supremum is the best over vertices of the weight above one,
//! plus the best halfspace among the points on it, which is the same problem a dimension lower.
//! Branch and bound over boxes of halfspaces discards almost all vertices, in floating point with
//! rigorous margins. The rest are counted with exact predicates on the original coordinates.

mod boxes;
mod chart;
mod cloud;
mod leaves;
mod region;
mod tree;

pub use cloud::MAX_DIMENSION;

use self::cloud::{Cloud, Point, dot};
use self::region::Region;
use self::tree::Search;
use crate::data::windows::{Gathered, Windows};
use crate::geometry::witness::Witness;
use crate::runtime::cancel::Control;

/// The part of the default budget that any search gets: a second or two.
const BASE_BUDGET: f64 = 1.5e9;
/// The part that grows with the number of windows, as the work for two series of one law does.
const BUDGET_PER_GROWTH: f64 = 60.0;
/// What a second search for a witness gets beyond twice the first one's work: a millisecond.
const SPARE_WORK: u64 = 1_000_000;

/// How hard to try.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Stop once the supremum is known to within this gap.
    pub tolerance: i64,
    /// A multiple of the default work budget.
    pub budget: f64,
}

/// What the search proved. Gaps are in integer units, where a window weighs the other series' count.
#[derive(Clone, Debug)]
pub struct Supremum {
    /// A gap that some halfspace reaches.
    pub lower: i64,
    /// A gap that none exceeds.
    pub upper: i64,
    /// Whether the search ended within its budget.
    pub finished: bool,
    /// A halfspace that reaches `lower`, if that beats the start and one was found in floats.
    pub witness: Option<Witness>,
}

/// Far more work than two series of one law take, which is the hardest ordinary case.
fn default_budget(windows: usize, dimension: usize) -> f64 {
    BASE_BUDGET + BUDGET_PER_GROWTH * (windows as f64).powf((dimension + 1) as f64 / 2.0)
}

/// The largest gap of any halfspace, given that `start` is reached.
pub fn supremum(
    sides: &[Windows<f64>; 2],
    start: i64,
    limits: Limits,
    parallel: bool,
    control: &Control,
) -> Supremum {
    let copies = sides.each_ref().map(|side| Gathered::complete(side, 0));
    let sides =
        &[0, 1].map(|i| copies[i].as_ref().map_or_else(|| sides[i].clone(), Gathered::windows));
    let cloud = Cloud::new(sides, control);
    let budget = (limits.budget
        * default_budget(sides[0].count + sides[1].count, sides[0].dimension()))
        as u64;
    let mut search =
        Search { tolerance: limits.tolerance, parallel, ..Search::new(start, budget, control) };
    let finished = search.run(&cloud.points, cloud.space).is_ok();
    let mut upper = search.dropped.max(search.gap);
    if !finished {
        // A search that was cut short proves nothing, but one with a wide tolerance ends quickly.
        upper = cloud.points.iter().map(|point| point.weight.max(0)).sum();
        search.budget = search.work.saturating_add(budget / 2);
        while upper - search.gap > limits.tolerance.max(1) {
            (search.tolerance, search.dropped) = ((upper - search.gap) / 2, search.gap);
            if search.run(&cloud.points, cloud.space).is_err() {
                break;
            }
            upper = search.dropped.max(search.gap);
        }
    }
    let lower = search.gap;
    let express = |region: &Region| {
        region.witnesses(&cloud).find(|witness| reaches(witness, lower, &cloud, sides, control))
    };
    let mut witness = search.region.as_ref().filter(|_| control.running()).and_then(express);
    if witness.is_none() && lower > start && finished {
        // Another region with the same gap may be easier to express.
        let accept = |region: &Region| express(region).is_some();
        let budget = budget.min(2 * search.work + SPARE_WORK);
        let mut again =
            Search { accept: Some(&accept), parallel, ..Search::new(lower - 1, budget, control) };
        again.run(&cloud.points, cloud.space).ok();
        witness = again.region.as_ref().and_then(express);
    }
    Supremum { lower, upper: upper.max(lower), finished: finished || upper <= lower, witness }
}

/// Whether a witness has this gap, both exactly and as a user would evaluate it.
fn reaches(
    witness: &Witness,
    gap: i64,
    cloud: &Cloud,
    sides: &[Windows<f64>; 2],
    control: &Control,
) -> bool {
    let normal = std::array::from_fn(|j| {
        witness.normal.get(j).map_or(0.0, |value| value / cloud.factors[j])
    });
    let held = |point: &Point| point.weight * i64::from(dot(&normal, &point.at) > witness.offset);
    cloud.points.iter().map(held).sum::<i64>() == gap && witness.integer_gap(sides, control) == gap
}
