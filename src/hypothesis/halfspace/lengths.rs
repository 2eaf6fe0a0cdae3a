//! The searched terms of a pair, from the shortest window to the longest.
//!
//! Short windows, which weigh most, are searched globally. A longer one starts from the witness
//! before it, unless its new step brings news, and the longest just inherit it unless theirs does.
//! No term depends on the weights.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::channels::{best_channels, coordinate_limit, coordinates_used, promises};
use crate::data::scaling::Scaling;
use crate::data::windows::Shape;
use crate::geometry::perspective::Perspective;
use crate::geometry::sample::{Frame, Sample};
use crate::geometry::whitener::Whitener;
use crate::geometry::witness::Witness;
use crate::hypothesis::linear::{self, Fitted, Profile};
use crate::hypothesis::{Pair, Term};
use crate::runtime::pool::map_tasks;
use crate::simd::{Coordinates, dot};
use crate::solver::ascent::{Plane, slopes};
use crate::solver::search::{FEW_WINDOWS, Found, GLOBAL_DIMENSION, Start, beyond_luck, search};
use crate::solver::seeds::Seeds;

/// Windows of up to so many steps or coordinates are always searched. Under the default weights
/// the longer ones carry a tenth of the distance.
const NEAR_LENGTH: usize = 4;
const NEAR_DIMENSION: usize = 5;
/// A step brings news if it promises to raise the gap by this share of it, or by this much.
const NEWS_SHARE: f32 = 0.07;
const NEWS_GAP: f32 = 0.01;
/// What luck may add per coordinate to the squared promises of the means and of the covariances, in
/// squares of [`Sample::chance`]. Memory makes means far luckier than covariances.
const PROMISE_LUCK: [f32; 2] = [0.6, 0.1];
/// Likewise to a squared slope.
const SLOPE_LUCK: f32 = 2.8;
/// Moments promise too much for laws far from Gaussian, so no more of a promise is relied on.
const MOST_RELIED_ON: f32 = 0.16;
/// The rounding error of a gap that was summed in `f32`.
const GAP_ROUNDING: f32 = 1e-6;

/// The gaps that the moments promised for a search that they seeded, and its dimension.
#[derive(Clone, Copy)]
struct Promise {
    gaps: [f32; 2],
    dimension: usize,
}

/// The best plane so far in the pair's shared white coordinates, from which longer windows start.
struct Lead {
    plane: Plane,
    promise: Promise,
    /// How its gap changes as it tilts towards each coordinate of the longest window.
    slopes: OnceCell<Coordinates>,
}

impl Lead {
    fn new(plane: Plane, promise: Promise) -> Self {
        Self { plane, promise, slopes: OnceCell::new() }
    }
}

/// A search's term, and its plane if longer windows can start from that.
type Searched = (Fitted, Option<Lead>);

/// What the lengths of a pair share.
struct Lengths<'a> {
    pair: &'a Pair<'a, Profile>,
    frame: Frame,
    all: Vec<usize>,
    /// The longest window that is searched over all channels.
    longest: Shape,
    whitener: Option<Whitener>,
    choices: Vec<Choice>,
    /// A gap that every length reaches.
    least: f32,
}

/// The terms of a pair, each at least about the one before. Fewer come back if the job is stopped,
/// or if the pair is given up.
pub fn searched(pair: &Pair<Profile>) -> Vec<Fitted> {
    let worthwhile = |terms: &[Fitted]| {
        pair.worthwhile(|| floors(pair, terms.iter().map(|(term, _)| term.value).collect()))
    };
    let mut terms: Vec<Fitted> = Vec::with_capacity(pair.depth);
    terms.extend(pair.on_the_line(pair.shape(1)));
    if terms.len() == pair.depth || !worthwhile(&terms) {
        return terms;
    }
    let lengths = Lengths::new(pair, terms.first().map_or(0.0, |(term, _)| term.value as f32));
    let shapes = (terms.len() + 1..=pair.depth).map(|length| pair.shape(length));
    // Idle threads take the lengths that wait for no other.
    let early: Vec<_> =
        shapes.clone().filter(|&s| pair.parallel && lengths.stands_alone(s)).collect();
    let mut early = map_tasks(early.len(), pair.parallel, |i| lengths.alone(early[i])).into_iter();
    let mut lead: Option<Lead> = None;
    for shape in shapes.take_while(|_| pair.control.running()) {
        let searched = match &lead {
            _ if terms.last().is_some_and(|(term, _)| term.value == 1.0) => None,
            _ if lengths.stands_alone(shape) => {
                Some(early.next().unwrap_or_else(|| lengths.alone(shape)))
            }
            Some(lead) => lengths.following(shape, lead),
            None => Some(lengths.alone(shape)),
        };
        let ((term, fit), next) = searched.unwrap_or_else(|| (nothing(), None));
        if let Some(Lead { plane, promise, .. }) = next {
            let former = lead.map(|lead| lead.plane).filter(|former| former.gap > plane.gap);
            lead = Some(Lead::new(former.unwrap_or(plane), promise));
        }
        let limit = lengths.choices[shape.length - 1].as_ref().map(|&(_, limit)| limit);
        let fitted = (Term { limit, ..term }, fit);
        terms.push(match terms.last() {
            Some(shorter) => at_least(pair, shorter, fitted, shape),
            None => fitted,
        });
        if !worthwhile(&terms) {
            break;
        }
    }
    terms
}

/// The term `longer`, or what the witness of the window before gives, which is in its class too.
pub fn at_least(pair: &Pair<Profile>, shorter: &Fitted, longer: Fitted, shape: Shape) -> Fitted {
    if shorter.0.value < longer.0.value {
        return longer;
    }
    let (term, fit) = pair.inherit(&shorter.1, shape);
    if term.value > longer.0.value { (Term { value: term.value, ..longer.0 }, fit) } else { longer }
}

/// Lower bounds on all terms, given some on the first few. A term is at least what it inherits, and
/// a witness loses at most the share of the windows that one more step leaves out.
pub fn floors(pair: &Pair<Profile>, mut floors: Vec<f64>) -> Vec<f64> {
    while let Some(&last) = floors.last().filter(|_| floors.len() < pair.depth) {
        let [before, after] = [0, 1].map(|more| pair.counts(pair.shape(floors.len() + more)));
        let lost = |side: usize| 1.0 - after[side] as f64 / before[side] as f64;
        floors.push((last - lost(0) - lost(1)).max(0.0));
    }
    floors
}

fn nothing() -> Fitted {
    linear::fitted(Witness { normal: Vec::new(), offset: 0.0 }, 0.0)
}

/// The channels that a length uses, and the limit on its coordinates, if it cannot use them all.
type Choice = Option<(Vec<usize>, usize)>;

fn choices(pair: &Pair<Profile>, scalings: &[Scaling], supported: usize) -> Vec<Choice> {
    let (channels, promised) = (scalings.len(), OnceCell::new());
    let choose = |length: usize| {
        let [x, y] = pair.counts(pair.shape(length));
        let limit = coordinate_limit(x.min(y)).max(channels * supported);
        (limit < channels * length).then(|| {
            let count =
                (coordinates_used(limit, length) / length).max(usize::from(limit >= length));
            let promises = || &promised.get_or_init(|| promises(pair, scalings))[length - 1];
            (if count > 0 { best_channels(promises(), count) } else { Vec::new() }, limit)
        })
    };
    (1..=pair.depth).map(choose).collect()
}

impl<'a> Lengths<'a> {
    fn new(pair: &'a Pair<Profile>, least: f32) -> Self {
        let (scalings, all) = (pair.scalings(), pair.all_channels());
        let [x, y] =
            pair.series.map(|series| linear::supported_length(series, pair.depth, pair.lag));
        let longest = pair.shape(x.min(y));
        let choices = choices(pair, &scalings, longest.length);
        let uses = |choice: &Choice, channel| {
            choice.as_ref().is_none_or(|(chosen, _)| chosen.binary_search(&channel).is_ok())
        };
        let wanted = |channel| choices.iter().any(|choice| uses(choice, channel));
        let frame = Frame::of_channels(pair.series, scalings, wanted, pair.control);
        let whitener =
            (all.len() * longest.length > 1).then(|| pair.whitener(&frame, &all, longest, 0.0));
        Self { pair, frame, all, longest, whitener, choices, least }
    }

    /// The whitening that this length shares with the others, if it does.
    fn shared(&self, shape: Shape) -> Option<&Whitener> {
        let shares = |_: &_| {
            shape.length <= self.longest.length && self.pair.shares_whitener(self.longest, shape)
        };
        self.whitener.as_ref().filter(shares)
    }

    /// Whether a length is searched without regard to the one before.
    fn stands_alone(&self, shape: Shape) -> bool {
        shape.length == 1
            || self.all.len() * shape.length <= GLOBAL_DIMENSION
            || self.shared(shape).is_none()
    }

    fn alone(&self, shape: Shape) -> Searched {
        let channels =
            self.choices[shape.length - 1].as_ref().map_or(&self.all, |(chosen, _)| chosen);
        if channels.is_empty() {
            return (nothing(), None);
        }
        let own = || Cow::Owned(self.pair.whitener(&self.frame, channels, shape, 0.0));
        let whitener = self.shared(shape).map_or_else(own, Cow::Borrowed);
        let sample = self.frame.sample(channels, shape, self.pair.control);
        let seeds = Seeds::new(&sample, &whitener);
        let expected = self.least.max(seeds.promise().min(MOST_RELIED_ON));
        let found = search(&sample, &whitener, Start::Seeds(&seeds), shape.length, expected);
        let (fitted, plane) = self.count(found, &sample, &whitener, (channels, shape));
        let seen = self.in_perspective(&sample, (channels, shape));
        let promise = Promise { gaps: seeds.promises, dimension: sample.dimension() };
        let lead = self.shared(shape).map(|_| Lead::new(plane, promise));
        (seen.filter(|seen| seen.0.value > fitted.0.value).unwrap_or(fitted), lead)
    }

    /// A second global search, for windows that crowd into a corner. Few make no crowd.
    fn in_perspective(
        &self,
        sample: &Sample,
        (channels, shape): (&[usize], Shape),
    ) -> Option<Fitted> {
        let view = (sample.dimension() <= GLOBAL_DIMENSION && sample.count() > FEW_WINDOWS)
            .then(|| Perspective::new(&self.frame, channels, shape.length))??;
        let cut = view.search(sample, |seen, whitener| {
            let seeds = Seeds::new(seen, whitener);
            search(seen, whitener, Start::Seeds(&seeds), shape.length, self.least)
                .polished
                .cut(whitener)
        });
        Some(self.pair.count_cut(&self.frame, sample, &cut, (channels, shape)))
    }

    /// Searches a length afresh if the moments of its new step bring news, or else from the lead;
    /// unless it weighs little and no tilt of the lead promises a gain either.
    fn following(&self, shape: Shape, lead: &Lead) -> Option<Searched> {
        let whitener = self.shared(shape)?;
        let sample = self.frame.sample(&self.all, shape, self.pair.control);
        let (seeds, dimension, gap) =
            (Seeds::new(&sample, whitener), sample.dimension(), lead.plane.gap);
        let near = shape.length <= NEAR_LENGTH || dimension <= NEAR_DIMENSION;
        // What separate directions gain adds up in squares.
        let news = 2.0 * gap * (NEWS_SHARE * gap).min(NEWS_GAP);
        let luck = |coordinates: usize| coordinates as f32 * sample.chance().powi(2);
        let promising_tilt = || {
            let longest = || self.frame.sample(&self.all, self.longest, self.pair.control);
            let slopes = lead.slopes.get_or_init(|| slopes(&longest(), whitener, &lead.plane));
            let new = &slopes[dimension - self.all.len()..dimension];
            dot(new, new) > news + SLOPE_LUCK * luck(new.len())
        };
        let promising = (0..2).any(|part| {
            let gain = seeds.promises[part].powi(2) - lead.promise.gaps[part].powi(2);
            // Luck adds to a real gap, so one that is somewhat below the lead's still counts.
            let share = (seeds.promises[part] / gap).clamp(0.5, 1.0).powi(2);
            gain > share * news + PROMISE_LUCK[part] * luck(dimension - lead.promise.dimension)
        });
        // Sweeps of narrow windows cost little, and see real differences that the moments do not.
        let worth_a_sweep = dimension <= NEAR_DIMENSION && gap > beyond_luck(&sample);
        let (start, promise) = if promising || worth_a_sweep {
            (Start::Seeds(&seeds), Promise { gaps: seeds.promises, dimension })
        } else if near || promising_tilt() {
            let mut plane = lead.plane.clone();
            plane.normal.resize(dimension, 0.0);
            (Start::Plane(plane), lead.promise)
        } else {
            return None;
        };
        let found = search(
            &sample,
            whitener,
            start,
            shape.length,
            gap.max(seeds.promise().min(MOST_RELIED_ON)),
        );
        let (fitted, plane) = self.count(found, &sample, whitener, (&self.all, shape));
        Some((fitted, Some(Lead::new(plane, promise))))
    }

    /// The exact term of what a search found, and the plane that gives it.
    fn count(
        &self,
        found: Found,
        sample: &Sample,
        whitener: &Whitener,
        windows: (&[usize], Shape),
    ) -> (Fitted, Plane) {
        let counted = |plane: Plane| {
            let fitted = self.pair.count_cut(&self.frame, sample, &plane.cut(whitener), windows);
            let gap = fitted.0.value as f32;
            (fitted, Plane { gap, ..plane })
        };
        let claimed = found.polished.gap;
        let polished = counted(found.polished);
        // Polishing does not see the windows outside its band, and may have lost more among those.
        if polished.1.gap >= claimed.min(found.rough.gap) - GAP_ROUNDING {
            return polished;
        }
        let rough = counted(found.rough);
        if rough.1.gap > polished.1.gap { rough } else { polished }
    }
}
