//! The search for a partition of low cost: bottom-up merging, and a pattern search of each boundary.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::runtime::cancel::Control;
use crate::runtime::sort::float_key;

/// A cost this far above the least bounds the plausible locations of a boundary.
const LOCATION_TOLERANCE: f64 = 16.0;

/// The cost of a segment, from a summary that merges.
pub trait Cost {
    /// The sufficient statistics of a range of steps.
    type Summary: Clone;
    /// The summary of `steps`, which may be empty.
    fn summarize(&self, steps: Range<usize>) -> Self::Summary;
    /// The summary of two adjacent ranges.
    fn merge(&self, left: &Self::Summary, right: &Self::Summary) -> Self::Summary;
    /// Minus twice the penalised log-likelihood.
    fn evaluate(&self, summary: &Self::Summary) -> f64;
    /// Whether a segment has too few observations to stand alone.
    fn is_too_short(&self, summary: &Self::Summary) -> bool;
}

/// A range of steps, with its summary and its cost.
#[derive(Clone, Debug)]
pub struct Segment<S> {
    /// The steps.
    pub steps: Range<usize>,
    /// Their summary.
    pub summary: S,
    /// Its cost.
    pub cost: f64,
    /// How far the start may move at little cost, once it is refined.
    pub radius: usize,
}

impl<S> Segment<S> {
    /// The segment of `steps`.
    pub fn new(cost: &impl Cost<Summary = S>, steps: Range<usize>) -> Self {
        let summary = cost.summarize(steps.clone());
        Self { steps, cost: cost.evaluate(&summary), summary, radius: 0 }
    }

    /// The union with the segment that follows.
    pub fn join(&self, cost: &impl Cost<Summary = S>, next: &Self) -> Self {
        let summary = cost.merge(&self.summary, &next.summary);
        let steps = self.steps.start..next.steps.end;
        Self { steps, cost: cost.evaluate(&summary), summary, radius: self.radius }
    }
}

/// The decrease of the cost if a segment is split into the two before it.
pub fn compute_gain<S>([left, right, joined]: [&Segment<S>; 3]) -> f64 {
    joined.cost - left.cost - right.cost
}

/// Repeatedly joins the adjacent pair of least `score`, while that is below `threshold` and there
/// are more than `min_count` segments. `score` takes the pair and its union.
pub fn merge_segments<C: Cost>(
    cost: &C,
    mut segments: Vec<Segment<C::Summary>>,
    score: impl Fn([&Segment<C::Summary>; 3]) -> f64,
    threshold: f64,
    min_count: usize,
) -> Vec<Segment<C::Summary>> {
    const REMOVED: usize = usize::MAX;
    let length = segments.len();
    let mut previous: Vec<usize> = (0..length).map(|index| index.wrapping_sub(1)).collect();
    let mut next: Vec<usize> = (1..=length).collect();
    // An entry is stale unless its right segment still ends where it did.
    let make_entry = |segments: &[Segment<C::Summary>], left: usize, right: usize| {
        let (first, second) = (segments.get(left)?, segments.get(right)?);
        let value = score([first, second, &first.join(cost, second)]);
        (value < threshold).then(|| Reverse((float_key(value), left, second.steps.end)))
    };
    let mut heap: BinaryHeap<_> =
        (1..length).filter_map(|right| make_entry(&segments, right - 1, right)).collect();
    let mut count = length;
    while count > min_count
        && let Some(Reverse((_, left, end))) = heap.pop()
    {
        let right = next[left];
        if segments.get(right).is_none_or(|segment| segment.steps.end != end) {
            continue;
        }
        segments[left] = segments[left].join(cost, &segments[right]);
        (next[left], next[right], count) = (next[right], REMOVED, count - 1);
        if let Some(link) = previous.get_mut(next[left]) {
            *link = left;
        }
        heap.extend(make_entry(&segments, previous[left], left));
        heap.extend(make_entry(&segments, left, next[left]));
    }
    let mut links = next.into_iter();
    segments.retain(|_| links.next() != Some(REMOVED));
    segments
}

/// Joins each segment that `is_short` with the neighbour that it resembles more.
pub fn merge_short_segments<C: Cost>(
    cost: &C,
    segments: Vec<Segment<C::Summary>>,
    is_short: impl Fn(&Segment<C::Summary>) -> bool,
) -> Vec<Segment<C::Summary>> {
    let score = |x: [&Segment<_>; 3]| match is_short(x[0]) || is_short(x[1]) {
        true => compute_gain(x),
        false => f64::INFINITY,
    };
    merge_segments(cost, segments, score, f64::INFINITY, 1)
}

/// Moves each boundary to the step of least cost that a pattern search finds, and sets its radius.
pub fn refine_boundaries<C: Cost>(
    cost: &C,
    segments: &mut [Segment<C::Summary>],
    control: &Control,
) {
    for index in (1..segments.len()).take_while(|_| control.running()) {
        let [left, right] = &mut segments[index - 1..=index] else { unreachable!() };
        while move_boundary(cost, left, right) {}
    }
}

/// Tries offsets that grow geometrically. Returns whether the boundary moved.
fn move_boundary<C: Cost>(
    cost: &C,
    left: &mut Segment<C::Summary>,
    right: &mut Segment<C::Summary>,
) -> bool {
    let (start, current, end) = (left.steps.start, right.steps.start, right.steps.end);
    let offsets = || std::iter::successors(Some(1), |x: &usize| Some(x + (x / 2).max(1)));
    let mut edges: Vec<usize> =
        offsets().take_while(|&x| x < current - start).map(|x| current - x).collect();
    edges.push(start);
    edges.reverse();
    edges.push(current);
    edges.extend(offsets().map(|x| current + x).take_while(|&x| x < end));
    edges.push(end);
    let pieces: Vec<_> = edges.windows(2).map(|x| cost.summarize(x[0]..x[1])).collect();
    let (mut heads, mut tails) = (pieces.clone(), pieces);
    for index in 1..heads.len() {
        let mirrored = heads.len() - 1 - index;
        heads[index] = cost.merge(&heads[index - 1], &heads[index]);
        tails[mirrored] = cost.merge(&tails[mirrored], &tails[mirrored + 1]);
    }
    let evaluate = |summary| match cost.is_too_short(summary) {
        true => f64::INFINITY,
        false => cost.evaluate(summary),
    };
    let costs: Vec<[f64; 2]> =
        heads.iter().zip(&tails[1..]).map(|(head, tail)| [head, tail].map(evaluate)).collect();
    let get_total = |index: usize| costs[index][0] + costs[index][1];
    let present = edges.partition_point(|&edge| edge < current) - 1;
    let best = (0..costs.len()).fold(present, |best, index| {
        // The margin exceeds the rounding error, so the search ends.
        let margin = 1e-6 + 1e-9 * get_total(index).abs();
        if get_total(index) + margin < get_total(best) { index } else { best }
    });
    let boundary = edges[best + 1];
    let plausible =
        (0..costs.len()).filter(|&x| get_total(x) <= get_total(best) + LOCATION_TOLERANCE);
    right.radius = plausible.map(|x| edges[x + 1].abs_diff(boundary)).max().unwrap_or(0);
    if best != present {
        (left.steps.end, left.summary, left.cost) = (boundary, heads[best].clone(), costs[best][0]);
        (right.steps.start, right.cost) = (boundary, costs[best][1]);
        right.summary = tails[best + 1].clone();
    }
    best != present
}
