//! A change, and the union of the changes that several detectors found.

use std::collections::BTreeMap;

/// A parameter of the piecewise model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// The value of the line at the change.
    Level,
    /// The slope of the line, per step.
    Slope,
    /// The standard deviation about the line.
    Scale,
    /// The autocorrelation at lag 1.
    Autocorrelation,
}

/// A parameter of one channel that changes.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    /// The index of the channel.
    pub channel: usize,
    /// The parameter.
    pub parameter: Parameter,
    /// Its values before and after, in the data's units.
    pub values: [f64; 2],
}

/// One change.
#[derive(Clone, Debug)]
pub struct Change {
    /// The first step of the new segment.
    pub step: usize,
    /// Adjusted for all positions and channels. NaN if the change could not be tested.
    pub neg_log_pvalue: f64,
    /// Another detector's change that is nearer than this is the same one.
    pub radius: usize,
    /// Empty unless the piecewise model found it.
    pub causes: Vec<Cause>,
}

impl Change {
    /// A change without causes.
    pub fn new(step: usize, neg_log_pvalue: f64, radius: usize) -> Self {
        Self { step, neg_log_pvalue, radius, causes: Vec::new() }
    }
}

/// Sorts `changes` by significance, the strongest first and the untested last.
pub fn sort_by_significance(changes: &mut [Change]) {
    let get_key = |change: &Change| change.neg_log_pvalue.max(f64::MIN);
    changes.sort_by(|a, b| get_key(b).total_cmp(&get_key(a)));
}

/// `kept`, and each of the `candidates`, strongest first, that has no change within its radius.
/// The nearest change inherits the causes of one that has. The result is sorted by step.
pub fn merge_changes(kept: Vec<Change>, mut candidates: Vec<Change>) -> Vec<Change> {
    let mut changes: BTreeMap<usize, Change> = kept.into_iter().map(|x| (x.step, x)).collect();
    sort_by_significance(&mut candidates);
    for candidate in candidates {
        let (step, distance) = (candidate.step, candidate.radius.max(1) - 1);
        let nearby = changes.range_mut(step.saturating_sub(distance)..=step + distance);
        match nearby.min_by_key(|x| x.0.abs_diff(step)) {
            Some((_, nearest)) => nearest.causes.extend(candidate.causes),
            None => drop(changes.insert(step, candidate)),
        }
    }
    changes.into_values().collect()
}
