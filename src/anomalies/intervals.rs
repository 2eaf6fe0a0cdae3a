//! Joins significant windows into intervals, the narrowest first (Baranowski, Chen and Fryzlewicz,
//! 2019), since every longer window that holds an anomaly is anomalous too.

use std::collections::BTreeMap;
use std::ops::Range;

use super::calibration::Exceedance;
use super::windows::Kind;

/// Windows of up to this many steps may extend an interval of any length.
const SHORT_WIDTH: usize = 16;
/// A significant mean or spread is taken to hold half its window, up to this many anomalous steps.
const MAX_CLIPPED_EXTENSION: usize = 32;

/// Anomalous steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// The steps.
    pub steps: Range<usize>,
    /// The p-value of each channel that has an exceedance there.
    pub pvalues: BTreeMap<usize, f64>,
}

impl Interval {
    fn add_pvalue(&mut self, channel: usize, pvalue: f64) {
        self.pvalues.entry(channel).and_modify(|x| *x = x.min(pvalue)).or_insert(pvalue);
    }
}

/// The disjoint intervals, in time order, of `exceedances` with their channels.
pub fn join_exceedances(mut exceedances: Vec<(usize, Exceedance)>) -> Vec<Interval> {
    let get_key =
        |x: &Exceedance| (x.statistic.width, x.statistic.get_margin(), x.pvalue.to_bits());
    exceedances.sort_by_key(|x| get_key(&x.1));
    let mut intervals = BTreeMap::<usize, Interval>::new();
    for (channel, Exceedance { statistic, mut steps, pvalue }) in exceedances {
        let (width, margin) = (statistic.width, statistic.get_margin());
        let touched =
            find_touching(&intervals, steps.start.saturating_sub(margin)..steps.end + margin);
        let longest = touched.iter().map(|x| intervals[x].steps.len()).max().unwrap_or(0);
        // A few steps cannot make a clipped statistic significant, but one can any other.
        let is_clipped = matches!(statistic.kind, Kind::Mean | Kind::Spread);
        if longest > if is_clipped { width / SHORT_WIDTH } else { 0 } {
            // Only the steps that the outermost windows must hold can extend an interval.
            let overhang = if is_clipped {
                width - (width / 2).min(MAX_CLIPPED_EXTENSION)
            } else {
                width - 1 + margin
            };
            steps = steps.start + overhang..steps.end.saturating_sub(overhang);
            if steps.is_empty() || !is_clipped && width > SHORT_WIDTH.max(2 * longest) {
                if let [start] = touched[..] {
                    intervals.entry(start).and_modify(|x| x.add_pvalue(channel, pvalue));
                }
                continue;
            }
        }
        let mut joined = Interval { steps: steps.clone(), pvalues: [(channel, pvalue)].into() };
        // The eroded steps and the intervals within their windows are one anomaly.
        for other in touched.iter().filter_map(|start| intervals.remove(start)) {
            joined.steps =
                joined.steps.start.min(other.steps.start)..joined.steps.end.max(other.steps.end);
            other.pvalues.into_iter().for_each(|(channel, x)| joined.add_pvalue(channel, x));
        }
        intervals.insert(joined.steps.start, joined);
    }
    intervals.into_values().collect()
}

/// The starts of the intervals that overlap or adjoin `steps`.
fn find_touching(intervals: &BTreeMap<usize, Interval>, steps: Range<usize>) -> Vec<usize> {
    let earlier = intervals.range(..=steps.end).rev();
    earlier.take_while(|x| x.1.steps.end >= steps.start).map(|x| *x.0).collect()
}
