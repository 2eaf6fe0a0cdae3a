//! The best cut of scores on a line, with ties and integer counts.

use crate::data::series::Series;
use crate::geometry::sample::Sample;
use crate::runtime::cancel::Control;
use crate::runtime::sort::{float_key, key_float, sort_by_key};
use crate::simd::Projection;

/// Finer bins cost more to scan than their windows would to sort.
const WINDOWS_PER_BIN: usize = 8;
/// By chance alone a gap is about the root of the count. Bins much fuller would all stay open.
const BINS_PER_ROOT: usize = 16;
const FEWEST_BINS: usize = 16;

/// A bound from so many quantiles falls short by under 2% of the values.
const QUANTILES: usize = 128;
/// Sorted values that are ruled out together: fewer than chance gives as the largest lead.
const STRIDE: usize = 16;

/// The values of a one-channel series in increasing order.
#[derive(Clone, Debug)]
pub struct Sorted {
    keys: Vec<i64>,
    /// The largest key of each of [`QUANTILES`] equal parts.
    quantiles: [i64; QUANTILES],
}

impl Sorted {
    /// Sorts the first channel of `series`.
    pub fn new(series: Series, control: &Control) -> Self {
        let mut keys: Vec<i64> = series.channel(0).iter().map(|&value| float_key(value)).collect();
        sort_by_key(&mut keys, |&key| key, control);
        let quantiles =
            std::array::from_fn(|i| keys[((i + 1) * keys.len()).div_ceil(QUANTILES) - 1]);
        Self { keys, quantiles }
    }

    /// A lower bound on the Kolmogorov-Smirnov statistic, from the quantiles alone.
    pub fn least_gap(&self, other: &Self) -> f64 {
        // Up to a series' quantile lies at least its share of that series. Of the other, less than
        // the share of the first quantile above it does.
        let lead = |ahead: &Self, behind: &Self| {
            let (mut passed, mut record) = (0, 0);
            for (index, key) in ahead.quantiles.iter().enumerate() {
                while index > passed + record {
                    if behind.quantiles[passed] <= *key { passed += 1 } else { record += 1 }
                }
            }
            record
        };
        lead(self, other).max(lead(other, self)) as f64 / QUANTILES as f64
    }

    /// The cut at which the two empirical distributions differ most, and the share of `self` above
    /// it less that of `other`, times both lengths: the Kolmogorov-Smirnov statistic.
    pub fn widest_gap(&self, other: &Self) -> (f64, i64) {
        let lengths = [self.keys.len(), other.keys.len()];
        // A bound spares most records on the way up, unless there are few values.
        let bound =
            if lengths[0].min(lengths[1]) > 4 * QUANTILES { self.least_gap(other) } else { 0.0 };
        let known =
            (lengths[0] * lengths[1] / QUANTILES) as i64 * (bound * QUANTILES as f64) as i64;
        let above = other.lead_over(self, known);
        let below = self.lead_over(other, above.map_or(known, |above| above.1 + 1));
        let greatest =
            || key_float(self.keys[self.keys.len() - 1].max(other.keys[other.keys.len() - 1]));
        below.map(|(cut, lead)| (cut, -lead)).or(above).unwrap_or_else(|| (greatest(), 0))
    }

    /// Where this distribution function is furthest above the other, and by how much, if that is
    /// above 0 and at least `least`.
    ///
    /// A merge would branch unpredictably at every value. This one passes only as many of the
    /// other's values as it takes to rule out a new record, and records are rare.
    fn lead_over(&self, other: &Self, least: i64) -> Option<(f64, i64)> {
        let (self_weight, other_weight) = (other.keys.len() as i64, self.keys.len() as i64);
        let (mut cut, mut record) = (None, (least - 1).max(0));
        let (mut lead, mut passed) = (0, 0);
        for keys in self.keys.chunks(STRIDE) {
            // Far from a record, one look rules out a whole stride.
            let unanswered = lead + keys.len() as i64 * self_weight;
            let needed = ((unanswered - record).max(0) as usize).div_ceil(other_weight as usize);
            if needed == 0 || other.keys.get(passed + needed - 1).is_some_and(|&key| key <= keys[0])
            {
                (lead, passed) = (unanswered - needed as i64 * other_weight, passed + needed);
                continue;
            }
            for &key in keys {
                lead += self_weight;
                while lead > record {
                    if other.keys.get(passed).is_some_and(|&next| next <= key) {
                        passed += 1;
                        lead -= other_weight;
                    } else {
                        (cut, record) = (Some(key), lead);
                    }
                }
            }
        }
        cut.map(|cut| (key_float(cut), record))
    }
}

/// The best offset for a projection's filter, in the middle of a gap between two windows and in either
/// orientation. It is quickest if most windows score between -1 and 1.
///
/// One pass counts the scores into bins, which bounds what each bin can reach. A second sorts only
/// the windows of the bins that can hold the best cut.
pub fn best_cut(sample: &Sample, projection: Projection) -> Option<f32> {
    let bins = (sample.count() / WINDOWS_PER_BIN)
        .min(BINS_PER_ROOT * sample.count().isqrt())
        .max(FEWEST_BINS);
    // From here on, scores are in bins.
    let offset = projection.offset - projection.gain.recip();
    let projection = Projection { offset, gain: projection.gain * bins as f32 / 2.0, ..projection };
    let weights = [sample.totals[1] as i64, -(sample.totals[0] as i64)];
    let merit = i64::abs;

    let mut table = vec![Bin::default(); bins];
    for (side, pass) in sample.passes().into_iter().enumerate() {
        projection.for_each_block(pass, bins, |_, floors| {
            floors.iter().for_each(|&bin| table[bin as usize].masses[side] += weights[side]);
        });
    }
    let (mut above, mut reached) = (0, i64::MIN);
    for bin in table.iter_mut().rev() {
        bin.above = above;
        above += bin.masses[0] + bin.masses[1];
    }
    table[..bins - 1].iter().for_each(|bin| reached = reached.max(merit(bin.above)));
    for bin in &mut table {
        bin.open =
            merit(bin.above + bin.masses[0]).max(merit(bin.above + bin.masses[1])) >= reached;
    }

    let mut members = Vec::with_capacity(64);
    for (side, pass) in sample.passes().into_iter().enumerate() {
        projection.for_each_block(pass, bins, |scores, floors| {
            for (&score, _) in
                scores.iter().zip(floors).filter(|&(_, &bin)| table[bin as usize].open)
            {
                // An `f32` leaves the low bits of its key free for the side.
                members.push(float_key(score.into()) & !1 | side as i64);
            }
        });
    }
    sort_by_key(&mut members, |&key| std::cmp::Reverse(key), sample.control);

    let score_of = |key: i64| key_float(key & !1) as f32;
    let bin_of = |key: i64| (score_of(key) as usize).min(bins - 1);
    let mut best: Option<(i64, f32)> = None;
    let mut consider = |above: i64, score: f32| {
        if best.is_none_or(|(most, _)| merit(above) > most) {
            best = Some((merit(above), score));
        }
    };
    // A cut at the edge of an open bin has its other neighbour somewhere past that edge.
    for group in members.chunk_by(|&a, &b| bin_of(a) == bin_of(b)) {
        let bin = bin_of(group[0]);
        let (mut above, mut higher) = (table[bin].above, (bin + 1) as f32);
        for tie in group.chunk_by(|a, b| a >> 1 == b >> 1) {
            let score = score_of(tie[0]);
            consider(above, score.midpoint(higher));
            above += tie.iter().map(|key| weights[(key & 1) as usize]).sum::<i64>();
            higher = score;
        }
        consider(above, higher.midpoint(bin as f32));
    }
    best.map(|(_, score)| projection.offset + score / projection.gain)
}

#[derive(Clone, Copy, Debug, Default)]
struct Bin {
    /// The signed weight of each side's windows in the bin.
    masses: [i64; 2],
    /// The signed weight of all windows in higher bins.
    above: i64,
    /// Whether the best cut may lie in the bin.
    open: bool,
}
