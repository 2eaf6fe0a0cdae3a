//! The search tree over boxes.

use std::ops::Range;
use std::sync::Arc;

use super::boxes::{HalfspaceBox, Membership, OpenPoints};
use super::chart::Chart;
use super::cloud::{Coordinates, MAX_DIMENSION, Point, Space};
use super::region::{Region, Vertex};
use crate::runtime::cancel::Control;
use crate::runtime::pool::map_tasks;
use crate::runtime::sort::float_key;

// Work is counted in visits of one point by a vector kernel, about a nanosecond each.
const BOX_WORK: u64 = 150;
pub(super) const TUPLE_WORK: u64 = 20;
pub(super) const PREDICATE_WORK: u64 = 8;
/// A task hands its unvisited boxes back after so much work.
const TASK_WORK: u64 = 50_000;
/// Boxes with at most so many open points are finished by one task.
const SMALL: usize = 192;

// The rest only trade one kind of work for another. They decide which of the best regions is found,
// and how far a budget goes, but never a supremum.
/// So few points have fewer tuples than a chart and its boxes would cost.
const ENUMERATED: usize = 8;
/// Fewer open points are quicker to enumerate than to search in a chart of their own.
const FEWEST_ALONE: usize = 16;
/// Boxes wider than this many times the gap's share cannot be pruned, so are not worth bounding.
const PRUNABLE_RADIUS: f64 = 2.5;
/// Splitting without bounding stops at this many boxes.
const MOST_FIRST_BOXES: usize = 2048;
/// The points that a round may hold, at about one copy of them per task.
const POINTS_PER_ROUND: usize = 8_000_000;
/// The tasks in a round: enough for the threads, but few enough that gaps spread soon.
const FEWEST_TASKS: usize = 8;
const MOST_TASKS: usize = 64;
/// The points, or in dimension 3 their pairs, that are worth a task of a round.
const SIZE_PER_TASK: usize = 256;
/// A box that keeps more tenths of its open points than this has gained too little to copy them.
const STALLED_TENTHS: usize = 7;

/// The work budget ran out, or the computation was stopped.
#[derive(Clone, Copy, Debug)]
pub struct Spent;

/// One thread's state in a search for a region that beats a gap.
#[derive(Clone)]
pub struct Search<'a> {
    /// The gap to beat: the best one reached.
    pub gap: i64,
    /// The region that reaches it, unless it is still the initial one.
    pub region: Option<Region>,
    /// Boxes that cannot beat the gap by more than this are dropped.
    pub tolerance: i64,
    /// The highest bound of a box that was dropped.
    pub dropped: i64,
    /// The work done.
    pub work: u64,
    /// The most work allowed.
    pub budget: u64,
    /// A test that regions must pass to count.
    pub accept: Option<&'a (dyn Fn(&Region) -> bool + Sync)>,
    /// Whether to use the threads of the current pool.
    pub parallel: bool,
    /// The stop flag.
    pub control: &'a Control,
}

/// Points that span their space.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub points: &'a [Point],
    pub space: Space,
}

#[derive(Default)]
struct Scratch {
    bounds: Vec<i64>,
    doubtful: Vec<u32>,
}

impl<'a> Search<'a> {
    /// An exact search on one thread for a region that beats `gap`.
    pub fn new(gap: i64, budget: u64, control: &'a Control) -> Self {
        Self {
            gap,
            region: None,
            tolerance: 0,
            dropped: gap,
            work: 0,
            budget,
            accept: None,
            parallel: false,
            control,
        }
    }

    pub(super) fn charge(&mut self, work: u64) -> Result<(), Spent> {
        self.work += work;
        if self.work <= self.budget && self.control.running() { Ok(()) } else { Err(Spent) }
    }

    pub(super) fn offer(&mut self, gap: i64, region: impl FnOnce() -> Region) {
        if gap > self.gap {
            let region = region();
            if self.accept.is_none_or(|accept| accept(&region)) {
                (self.gap, self.region) = (gap, Some(region));
            }
        }
    }

    /// Searches all halfspaces of `space`.
    pub fn run(&mut self, points: &[Point], space: Space) -> Result<(), Spent> {
        self.charge(BOX_WORK + PREDICATE_WORK * points.len() as u64)?;
        self.offer(0, || Region::Whole(false));
        self.offer(points.iter().map(|point| point.weight).sum(), || Region::Whole(true));
        let (_, space) = space.hull(points.iter().map(|point| point.at));
        let problem = Problem { points, space };
        match space.dimension() {
            0 => Ok(()),
            1 => self.scan_line(problem),
            _ if points.len() <= ENUMERATED => {
                self.enumerate(problem, points, 0, |_| [Membership::Inside; 2])
            }
            _ => self.branch(problem),
        }
    }

    fn scan_line(&mut self, Problem { points, space }: Problem) -> Result<(), Spent> {
        let mut sorted = points.to_vec();
        sorted.sort_unstable_by_key(|point| float_key(point.at[space.axes()[0]]));
        let (mut below, total) = (0, points.iter().map(|point| point.weight).sum::<i64>());
        for point in sorted {
            below += point.weight;
            // The point itself goes with those below it.
            for (gap, reversed) in [(total - below, false), (below, true)] {
                let vertex =
                    || Vertex { plane: space.hyperplane([point.at; MAX_DIMENSION]), reversed };
                self.offer(gap, || Region::Above(vertex(), Box::new(Region::Whole(reversed))));
            }
        }
        self.charge(PREDICATE_WORK * points.len() as u64)
    }

    /// Boxes that cover every vertex that may beat the gap, and are narrow enough to be pruned.
    fn first_boxes(&mut self, problem: Problem) -> Result<Vec<HalfspaceBox>, Spent> {
        let Problem { points, space } = problem;
        let open = OpenPoints::all(points, &Chart::new(points, space), space.dimension());
        let faces = HalfspaceBox::cover(&Arc::new(open));
        if points.len() <= SMALL {
            return Ok(faces);
        }
        // Even a whole face loses the offsets in the tails, which would waste most bins.
        let (mut boxes, scratch) = (Vec::new(), &mut Scratch::default());
        for face in &faces {
            boxes.extend(self.prune(problem, face, scratch)?);
        }
        let total: i64 = points.iter().map(|point| point.weight.abs()).sum();
        let prunable = PRUNABLE_RADIUS * (self.gap + self.tolerance) as f64 / total as f64;
        while boxes.len() < MOST_FIRST_BOXES
            && boxes.first().is_some_and(|first| first.radius() > prunable)
        {
            boxes = boxes.iter().flat_map(HalfspaceBox::split_normals).collect();
        }
        Ok(boxes)
    }

    /// Works off a stack of boxes in rounds. Tasks learn of each other's gaps only between rounds,
    /// so neither the result nor the work depends on the number of threads.
    fn branch(&mut self, problem: Problem) -> Result<(), Spent> {
        let (count, mut stack) = (problem.points.len(), self.first_boxes(problem)?);
        // A small search is soon over, and gains more from knowing each gap early than from threads.
        let worthwhile = count.saturating_pow(problem.space.dimension() as u32 - 1) / SIZE_PER_TASK;
        let widest = worthwhile.min(POINTS_PER_ROUND / count).clamp(FEWEST_TASKS, MOST_TASKS);
        let mut width = widest;
        while !stack.is_empty() {
            let round = stack.split_off(stack.len().saturating_sub(width));
            let share = self.budget.saturating_sub(self.work) / round.len() as u64;
            let fresh = Self { region: None, work: 0, budget: share, ..self.clone() };
            let outcomes = map_tasks(round.len(), self.parallel, |index| {
                let mut task = fresh.clone();
                let rest = task.work_on(problem, round[index].clone());
                (task, rest)
            });
            width = widest.min(2 * width);
            for ((task, rest), first) in outcomes.into_iter().zip(&round) {
                self.work += task.work;
                self.dropped = self.dropped.max(task.dropped);
                if task.gap > self.gap {
                    (self.gap, self.region) = (task.gap, task.region);
                }
                // A task that outran its share of the budget starts again with a larger one.
                stack.extend(rest.unwrap_or_else(|Spent| {
                    width = round.len().div_ceil(4);
                    vec![first.clone()]
                }));
            }
            self.charge(0)?;
        }
        Ok(())
    }

    /// Searches below a box for a while, and returns the boxes left.
    fn work_on(
        &mut self,
        problem: Problem,
        first: HalfspaceBox,
    ) -> Result<Vec<HalfspaceBox>, Spent> {
        let (mut stack, scratch) = (vec![first], &mut Scratch::default());
        let deadline = self.work + TASK_WORK.max(8 * stack[0].open.len() as u64);
        while self.work < deadline
            && let Some(next) = stack.pop()
        {
            for part in self.prune(problem, &next, scratch)? {
                let children = if part.open.len() > SMALL { part.split() } else { Vec::new() };
                if children.is_empty() {
                    self.finish(problem, &part, u64::MAX, scratch)?;
                }
                stack.extend(children);
            }
        }
        Ok(stack)
    }

    /// Searches a pruned box to the end, or gives up and returns false once the work passes
    /// `deadline`.
    ///
    /// Splitting is usually far cheaper than enumeration, but around points in degenerate position
    /// it never ends. So it gets only as much work as the enumeration would take.
    fn finish(
        &mut self,
        problem: Problem,
        part: &HalfspaceBox,
        deadline: u64,
        scratch: &mut Scratch,
    ) -> Result<bool, Spent> {
        let count = part.open.len() as u64;
        let tuples = (0..problem.space.dimension() as u64)
            .fold(1, |tuples: u64, i| tuples.saturating_mul(count - i) / (i + 1));
        let allowance = tuples.saturating_mul(TUPLE_WORK);
        let split_deadline = deadline.min(self.work.saturating_add(allowance));
        let children = if allowance > 4 * BOX_WORK { part.split() } else { Vec::new() };
        let mut done = !children.is_empty();
        'splitting: for child in &children {
            for part in self.prune(problem, child, scratch)? {
                if self.work > split_deadline
                    || !self.finish(problem, &part, split_deadline, scratch)?
                {
                    done = false;
                    break 'splitting;
                }
            }
        }
        if done || self.work > deadline {
            return Ok(done);
        }
        let open = &part.open;
        let points: Vec<Point> =
            (0..open.len()).map(|position| problem.points[open.index(position)]).collect();
        if (FEWEST_ALONE..problem.points.len()).contains(&points.len())
            && self.settle_alone(problem, &points, open.held, allowance)?
        {
            return Ok(true);
        }
        let images: Vec<Coordinates> =
            (0..open.len()).map(|position| open.image(position)).collect();
        let dimension = problem.space.dimension();
        self.enumerate(problem, &points, open.held, |tuple| {
            part.membership(&tuple.map(|i| images[i])[..dimension])
        })?;
        Ok(true)
    }

    /// Tries to settle a box by the best halfspace of its open points alone, which bounds it.
    ///
    /// Decimal data is full of points that are coplanar but for rounding. They stall any box, yet
    /// come apart in a chart of their own.
    fn settle_alone(
        &mut self,
        problem: Problem,
        open: &[Point],
        held: i64,
        allowance: u64,
    ) -> Result<bool, Spent> {
        let budget = allowance.saturating_mul(8).min(self.budget.saturating_sub(self.work));
        let mut alone = Search::new(self.gap - held, budget, self.control);
        let finished = alone.run(open, problem.space).is_ok();
        self.charge(alone.work)?;
        if let Some(region) = alone.region {
            self.charge(PREDICATE_WORK * problem.points.len() as u64)?;
            let inside = problem.points.iter().filter(|point| region.holds(&point.at));
            self.offer(inside.map(|point| point.weight).sum(), || region.clone());
        }
        Ok(finished && held + alone.gap <= self.gap)
    }

    /// The parts of a box that may still hold a better vertex, each with its own open points.
    fn prune(
        &mut self,
        problem: Problem,
        whole: &HalfspaceBox,
        scratch: &mut Scratch,
    ) -> Result<Vec<HalfspaceBox>, Spent> {
        let Scratch { bounds, doubtful } = scratch;
        let (open, dimension) = (&whole.open, problem.space.dimension());
        let bounds = whole.bound(bounds);
        let count = bounds.len();
        self.charge(BOX_WORK + (open.len() + count) as u64)?;
        let mut parts = Vec::new();
        for bins in self.live_runs(bounds) {
            let mut part = whole.narrowed(bins, count);
            if open.len() > SMALL && !part.has_shrunk() {
                parts.push(part);
                continue;
            }
            let (doubtful, held) = part.classify(doubtful);
            self.charge(BOX_WORK + (open.len() / 2 + 2 * doubtful.len()) as u64)?;
            if doubtful.len() < dimension {
                continue;
            }
            let points =
                doubtful.iter().map(|&position| problem.points[open.index(position as usize)]);
            if 10 * doubtful.len() > STALLED_TENTHS * open.len() {
                // Splitting has gained little. If that is because the points are flat, the box has
                // one vertex at most.
                let (basis, _) = problem.space.hull(points.clone().map(|point| point.at));
                if basis.len() == dimension {
                    let tuple = std::array::from_fn(|i| basis[i.min(dimension - 1)]);
                    let images = tuple.map(|i| open.image(doubtful[i] as usize));
                    let membership = part.membership(&images[..dimension]);
                    self.try_tuple(problem, &points.collect::<Vec<_>>(), held, tuple, membership)?;
                }
                if basis.len() <= dimension {
                    continue;
                }
            }
            if 10 * doubtful.len() <= STALLED_TENTHS * open.len()
                || doubtful.len() < open.len().min(SMALL)
            {
                part.open = Arc::new(open.subset(doubtful, held));
            }
            parts.push(part);
        }
        Ok(parts)
    }

    /// The runs of bins whose bounds beat the gap. Each run costs a pass, so close ones are joined.
    fn live_runs(&mut self, bounds: impl ExactSizeIterator<Item = i64>) -> Vec<Range<usize>> {
        let (count, bar, mut dropped) =
            (bounds.len(), self.gap + self.tolerance, self.dropped.max(self.gap));
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (bin, bound) in (0..count).rev().zip(bounds) {
            if bound <= dropped {
                continue;
            }
            match runs.last_mut() {
                _ if bound <= bar => dropped = bound,
                Some(run) if run.start - bin <= count / 2 => run.start = bin,
                _ => runs.push(bin..bin + 1),
            }
        }
        self.dropped = dropped;
        runs
    }
}
