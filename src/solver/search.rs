//! The default search for the halfspace with the largest gap: global sweeps, ascent from the best
//! peaks, and then ascent and exact line searches on only the windows near the best planes.
//!
//! The figures here were tuned together, for the most distance per time on autoregressions, the
//! tests' hard families and recordings. `benches/search.py` and `benches/exact.py` check them.

use super::ascent::{Plane, Schedule, climb};
use super::line::nudge;
use super::seeds::{Seeds, axis};
use super::sweep::sweep;
use crate::geometry::sample::{Sample, Selection};
use crate::geometry::whitener::Whitener;

/// Up to this dimension, sweeps cover all directions.
pub const GLOBAL_DIMENSION: usize = 3;

/// Up to so many windows, a pass over all costs no more than the rest of a step.
pub const FEW_WINDOWS: usize = 400;
/// The first stages need only as many windows as make the gap this many times that of chance...
const CLEAR_GAP: f32 = 5.5;
/// ...but get at least so many of each series, and at least this share of the pair's.
const FEWEST_SCOUTED: f32 = 256.0;
const LEAST_SHARE_SCOUTED: f32 = 0.01;
/// A copy of the windows pays only if the pair has this many times as many as one side of it.
const LEAST_THINNING: usize = 6;
/// A side of it has no more values than the pair has windows, unless it has only so many.
const SMALL_COPY: usize = 1 << 22;

/// Luck gives a gap of about `chance * sqrt(dimension)`. One this many times that is real.
const BEYOND_LUCK: f32 = 1.5;
/// An ascent from a real gap starts with no wider a kernel, so as not to lose it.
const WIDEST_IF_REAL: f32 = 0.45;

/// Peaks closer than an ascent's kernel is wide would climb to one summit.
const STARTS: Shortlist = Shortlist { spacing: 0.15, margin: 0.5 };
/// Polishing moves a plane less than the ascent does, and gains less.
const FINALISTS: Shortlist = Shortlist { spacing: 0.08, margin: 0.25 };

/// The most windows of a series that are gathered for polishing. Ties can put more near a plane.
const MAX_BAND: usize = 1 << 17;
/// The half-width of the band that is polished, in pooled standard deviations, for
/// [`BAND_WINDOWS`] windows. It holds about an eighth of them.
const BAND_WIDTH: f32 = 0.22;
const BAND_WINDOWS: f32 = 2000.0;
/// The band narrows as this power of the number of windows: near the cube-root rate at which the
/// best plane of a sample settles.
const BAND_SHRINKAGE: f32 = 0.3;
/// How far a line search may move, in half-widths of the band: well short of the windows left out.
const LINE_REACH: f32 = 0.35;
/// Nor further than this over the number of windows, which flips about half as many of them.
const LINE_WINDOWS: f32 = 70.0;

/// Where a search starts.
#[derive(Debug)]
pub enum Start<'a> {
    /// From the peaks of sweeps through the directions that the moments suggest.
    Seeds(&'a Seeds),
    /// From the best plane of a shorter window.
    Plane(Plane),
}

/// The best plane that a search found, before and after it was polished.
#[derive(Debug)]
pub struct Found {
    /// Its gap holds if only the windows near it have changed sides.
    pub polished: Plane,
    /// Its gap may be that on a part of the windows.
    pub rough: Plane,
}

/// Which planes go on to the next stage.
#[derive(Clone, Copy)]
struct Shortlist {
    /// The least distance between two, in pooled standard deviations.
    spacing: f32,
    /// How far a gap may trail the best one, in units of what luck alone gains.
    margin: f32,
}

/// How much of each stage a summand gets.
#[derive(Clone, Copy)]
struct Effort {
    sweeps: usize,
    starts: usize,
    climb: Schedule,
    finalists: usize,
    /// Its kernels are in half-widths of the band.
    polish: Schedule,
    lines: usize,
}

impl Effort {
    // The sparser the sweeps lie among the directions, the wider the ascent starts.
    const DIMENSION_2: Self = Self {
        sweeps: 1,
        starts: 3,
        climb: Schedule { wide: 0.18, narrow: 0.14, steps: 4, stride: 0.27 },
        finalists: 2,
        polish: Schedule { wide: 0.35, narrow: 0.055, steps: 10, stride: 0.35 },
        lines: 4,
    };
    const DIMENSION_3: Self = Self {
        sweeps: 4,
        starts: 6,
        climb: Schedule { wide: 0.28, narrow: 0.15, steps: 7, stride: 0.55 },
        finalists: 2,
        polish: Schedule { wide: 0.45, narrow: 0.06, steps: 10, stride: 0.35 },
        lines: 5,
    };
    const HIGHER: Self = Self {
        sweeps: 1,
        starts: 1,
        climb: Schedule { wide: 1.0, narrow: 0.12, steps: 9, stride: 0.4 },
        finalists: 1,
        polish: Schedule { wide: 0.35, narrow: 0.06, steps: 5, stride: 0.6 },
        lines: 3,
    };
    /// From a shorter window's plane. A kernel wider than the data frees it from that window's luck.
    const ONWARD: Self = Self {
        climb: Schedule { wide: 1.8, narrow: 0.11, steps: 11, stride: 0.46 },
        polish: Schedule { wide: 0.85, narrow: 0.07, steps: 8, stride: 0.3 },
        lines: 2,
        ..Self::HIGHER
    };

    fn of(sample: &Sample, start: &Start, length: usize) -> Self {
        let few = sample.count() <= FEW_WINDOWS;
        match (sample.dimension(), start) {
            (2, _) if few => Self { lines: 3, ..Self::DIMENSION_2.shortened(1.0, 0.6) },
            (3, _) if few => {
                Self { sweeps: 3, starts: 3, lines: 4, ..Self::DIMENSION_3.shortened(0.6, 0.6) }
            }
            (2, _) => Self::DIMENSION_2,
            // Beside the wide windows of three channels, their single steps must not take long.
            (3, _) if length == 1 => Self { starts: 5, ..Self::DIMENSION_3.shortened(0.85, 1.0) },
            (3, _) => Self::DIMENSION_3,
            (dimension, start) => {
                // Long windows weigh less, and wide ones cost more.
                let share =
                    (2.0 / length as f32).sqrt() * (8.0 / dimension as f32).min(1.0).powf(0.17);
                let effort =
                    if matches!(start, Start::Seeds(_)) { Self::HIGHER } else { Self::ONWARD };
                effort.shortened(
                    share * if few { 0.8 } else { 1.0 },
                    share * if few { 0.7 } else { 1.0 },
                )
            }
        }
    }

    /// The same, with only these shares of the steps of the two ascents.
    fn shortened(mut self, climb: f32, polish: f32) -> Self {
        self.climb.steps = ((self.climb.steps as f32 * climb).round() as usize).max(4);
        self.polish.steps = ((self.polish.steps as f32 * polish).round() as usize).max(2);
        self
    }
}

/// Searches windows of `length` steps for the plane with the largest gap, which is `expected` to be
/// at least about so large.
pub fn search(
    sample: &Sample,
    whitener: &Whitener,
    start: Start,
    length: usize,
    expected: f32,
) -> Found {
    let effort = Effort::of(sample, &start, length);
    let thinned = thinned(sample, expected);
    let thinned = thinned.as_ref().map(|thinned| thinned.sample(sample.control));
    let scouted = thinned.as_ref().unwrap_or(sample);

    let (mut peaks, chance) = (Vec::with_capacity(16), scouted.chance());
    match start {
        Start::Plane(plane) => peaks.push(plane),
        Start::Seeds(seeds) => {
            for [u, v] in seeds.planes(sample, whitener, effort.sweeps) {
                sweep(scouted, whitener, [&u, &v], STARTS.margin * chance, &mut peaks);
            }
        }
    }
    if peaks.is_empty() {
        peaks.push(Plane { normal: axis(sample.dimension(), 0), offset: 0.0, gap: 0.0 });
    }
    let mut planes = best_apart(peaks, effort.starts, STARTS, chance);
    let real = planes[0].gap > beyond_luck(sample);
    let wide = if real { effort.climb.wide.min(WIDEST_IF_REAL) } else { effort.climb.wide };
    climb(scouted, whitener, &mut planes, Schedule { wide, ..effort.climb });
    let finalists = best_apart(planes, effort.finalists, FINALISTS, chance);
    // A plane from a part of the windows has further to go.
    let windows = (sample.count() as f32 * scouted.count() as f32).sqrt();
    let width = BAND_WIDTH * (BAND_WINDOWS / windows).powf(BAND_SHRINKAGE);
    // Few windows need no band, and then the finalists can be polished together.
    let together = if sample.count() <= FEW_WINDOWS { finalists.len() } else { 1 };
    let found =
        finalists.chunks(together).map(|planes| polish(sample, whitener, planes, width, &effort));
    found.max_by(|a, b| a.polished.gap.total_cmp(&b.polished.gap)).expect("there is a start")
}

/// The least gap that is surely no luck.
pub fn beyond_luck(sample: &Sample) -> f32 {
    BEYOND_LUCK * sample.chance() * (sample.dimension() as f32).sqrt()
}

/// A part of the windows, if that is enough to find about where a gap of this size lies.
fn thinned(sample: &Sample, gap: f32) -> Option<Selection> {
    let (count, dimension) = (sample.count(), sample.dimension());
    // Each coordinate gives chance another way to mislead.
    let widening = (dimension as f32 / GLOBAL_DIMENSION as f32).max(1.0);
    let clear = (2.0 * (CLEAR_GAP / gap).powi(2)).max(FEWEST_SCOUTED) * widening;
    let enough = clear.max(count as f32 * LEAST_SHARE_SCOUTED * widening.min(2.0)) as usize;
    let fits = enough.saturating_mul(dimension) <= count.max(SMALL_COPY);
    (fits && count / LEAST_THINNING > enough).then(|| Selection::thinned(sample, enough))
}

/// Anneals planes on the windows within `width` of the first, and ends with line searches from the best.
fn polish(
    sample: &Sample,
    whitener: &Whitener,
    starts: &[Plane],
    width: f32,
    effort: &Effort,
) -> Found {
    let gather = || Selection::band(sample, starts[0].cut(whitener).projection(width), MAX_BAND);
    let band = (sample.count() > FEW_WINDOWS).then(gather).flatten();
    let near = band.as_ref().map(|band| band.sample(sample.control));
    let near = near.as_ref().unwrap_or(sample);

    let (mut planes, Schedule { wide, narrow, .. }) = (starts.to_vec(), effort.polish);
    climb(
        near,
        whitener,
        &mut planes,
        Schedule { wide: wide * width, narrow: narrow * width, ..effort.polish },
    );
    let best = planes.into_iter().zip(starts).max_by(|a, b| a.0.gap.total_cmp(&b.0.gap));
    let (mut polished, rough) = best.expect("there is a start");
    let reach = (LINE_REACH * width).min(LINE_WINDOWS / sample.count() as f32);
    nudge(near, whitener, &mut polished, reach, effort.lines);
    Found { polished, rough: rough.clone() }
}

/// The best `count` planes that lie apart from any better one kept, and do not trail too far.
fn best_apart(mut planes: Vec<Plane>, count: usize, rule: Shortlist, chance: f32) -> Vec<Plane> {
    let (mut worst, mut kept) = (f32::MIN, 0);
    // Few are kept, so finding each costs less than sorting all.
    for index in 0..planes.len() {
        let better = |a: usize, b: usize| if planes[b].gap > planes[a].gap { b } else { a };
        let next = (index..planes.len()).fold(index, better);
        if kept == count || planes[next].gap < worst {
            break;
        }
        planes.swap(index, next);
        worst = worst.max(planes[index].gap - rule.margin * chance);
        let apart = |other: &Plane| planes[index].separation(other) > rule.spacing * rule.spacing;
        if planes[..kept].iter().all(apart) {
            planes.swap(kept, index);
            kept += 1;
        }
    }
    planes.truncate(kept);
    planes
}
