//! The profiles of one channel: the value of each scan statistic in each window.

use std::ops::Range;

use crate::data::series::scattered;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::neighbors::{Points, References, Search};
use super::signal::Signal;
use super::windows::{Kind, Part, Statistic};
use crate::data::scaling::median_and_reach;
use crate::runtime::pool::Workers;
use crate::simd::dot;
use crate::stats::whitening::Whitening;

/// The window starts that are processed at a time, which bounds the memory.
const PART_LENGTH: usize = 1 << 17;
/// The most reference windows of a statistic, and the most that its metric is estimated from.
const MAX_REFERENCE_COUNT: usize = 8192;
const MAX_METRIC_COUNT: usize = 1024;
/// The references that every window is compared with, and the windows of a part that are compared
/// with all.
const MIN_REFERENCE_COUNT: usize = 64;
const EXACT_COUNT: usize = 64;
/// Distances are at least this share of the references' radius, so that the ratios of those in a
/// nearly constant channel are bounded.
const MIN_RELATIVE_DISTANCE: f32 = 0.02;
/// The smallest distance, in standard units.
const MIN_DISTANCE: f32 = 1e-3;

/// The value of one statistic for each window, or NaN for one that is not scored.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The statistic.
    pub statistic: Statistic,
    /// For the windows of the reference, each without those that overlap it.
    pub reference: Vec<f32>,
    /// For the windows of the other signal, if there is one.
    pub other: Vec<f32>,
    /// The root mean square distance of the reference windows from their mean; 0 for one feature.
    pub radius: f32,
}

impl Profile {
    /// The values of the recording that is scored.
    pub fn get_scored(&self) -> &[f32] {
        if self.other.is_empty() { &self.reference } else { &self.other }
    }
}

/// What the windows of one statistic are compared with.
enum Model {
    /// The median of a single feature.
    Median(f32),
    /// The nearest reference window.
    Nearest { metric: Whitening, references: References, radius: f32 },
}

impl Model {
    fn fit(statistic: Statistic, mut points: Points, workers: Workers) -> Option<Self> {
        let dimension = statistic.count_features();
        if points.starts.is_empty() {
            return None;
        }
        if dimension == 1 {
            let values = points.coordinates.iter().map(|&x| f64::from(x)).collect();
            return Some(Self::Median(median_and_reach(values, 50).0 as f32));
        }
        let mut order: Vec<usize> = (0..points.starts.len()).collect();
        order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
        let get_row = |&index: &usize| &points.coordinates[index * dimension..][..dimension];
        let rows: Vec<_> = order.iter().take(MAX_METRIC_COUNT).map(get_row).collect();
        let metric = match statistic.kind {
            Kind::HingeSums | Kind::Extremes => Whitening::fit(&rows, workers.control),
            _ => Whitening::fit_means(&rows),
        };
        metric.apply(&mut points.coordinates);
        let radius = (dot(&points.coordinates, &points.coordinates) / order.len() as f32).sqrt();
        Some(Self::Nearest {
            metric,
            references: References::new(&points, dimension, &order),
            radius,
        })
    }

    fn compute_distances(
        &self,
        mut points: Points,
        exclusion: usize,
        workers: Workers,
    ) -> Vec<f32> {
        match self {
            Self::Median(median) => {
                points.coordinates.iter().map(|x| (x - median).abs() + MIN_DISTANCE).collect()
            }
            Self::Nearest { metric, references, radius } => {
                let floor = MIN_RELATIVE_DISTANCE * radius + MIN_DISTANCE;
                metric.apply(&mut points.coordinates);
                let search = Search {
                    min_reference_count: MIN_REFERENCE_COUNT,
                    exact_count: EXACT_COUNT,
                    exclusion: exclusion as i32,
                };
                let mut distances = references.find_distances(&points, search, workers.control);
                distances
                    .iter_mut()
                    .for_each(|x| *x = if x.is_finite() { x.hypot(floor) } else { f32::NAN });
                distances
            }
        }
    }
}

/// Appends the windows at `starts` that can be scored.
fn collect_points(
    part: &Part,
    signal: &Signal,
    statistic: Statistic,
    starts: impl Iterator<Item = usize>,
    points: &mut Points,
) {
    let (gap_limit, dimension) = (statistic.get_gap_limit(signal), statistic.count_features());
    let is_scored = |&start: &usize| {
        statistic.get_support(signal, start).is_some_and(|x| signal.count_gaps(x) <= gap_limit)
    };
    let old_count = points.starts.len();
    points.starts.extend(starts.filter(is_scored).map(|x| x as i32));
    points.coordinates.resize(points.starts.len() * dimension, 0.0);
    for (row, &start) in
        points.coordinates.chunks_exact_mut(dimension).zip(&points.starts).skip(old_count)
    {
        part.fill_features(statistic, start as usize, row);
    }
}

/// Calls `visit` with each part of `signal` and the window starts that belong to it.
fn visit_parts(
    signal: &Signal,
    statistics: &[Statistic],
    workers: Workers,
    mut visit: impl FnMut(&Part, Range<usize>),
) {
    let max_width = statistics.iter().map(|x| x.width).max().unwrap_or(1);
    let (length, step_count) =
        (PART_LENGTH.max(max_width.next_power_of_two()), signal.values.len());
    for start in (0..step_count).step_by(length).take_while(|_| workers.control.running()) {
        let part = Part::new(
            signal,
            start..step_count.min(start + length + max_width),
            statistics,
            workers.control,
        );
        visit(&part, start..step_count.min(start + length));
    }
}

/// Scores the windows of `reference` and of `other` against those of `reference`.
pub fn compute_profiles(
    reference: &Signal,
    other: Option<&Signal>,
    statistics: &[Statistic],
    workers: Workers,
) -> Vec<Profile> {
    let mut samples = vec![Points::default(); statistics.len()];
    visit_parts(reference, statistics, workers, |part, starts| {
        workers.fill_chunks(&mut samples, 1, |index, sample| {
            let statistic = statistics[index];
            let alignment = statistic.get_alignment();
            let max_count = if statistic.count_features() == 1 {
                MAX_METRIC_COUNT
            } else {
                MAX_REFERENCE_COUNT
            };
            let chosen = scattered(reference.values.len() / alignment, max_count)
                .map(|x| x * alignment)
                .filter(|x| starts.contains(x));
            collect_points(part, reference, statistic, chosen, &mut sample[0]);
        });
    });
    let mut tasks: Vec<_> =
        samples.into_iter().map(|points| (points, None, [Vec::new(), Vec::new()])).collect();
    workers.fill_chunks(&mut tasks, 1, |index, task| {
        task[0].1 = Model::fit(statistics[index], std::mem::take(&mut task[0].0), workers);
    });
    for (side, signal) in [Some(reference), other].into_iter().flatten().enumerate() {
        visit_parts(signal, statistics, workers, |part, starts| {
            workers.fill_chunks(&mut tasks, 1, |index, task| {
                let ((_, model, profiles), statistic) = (&mut task[0], statistics[index]);
                let (stride, mut points) = (statistic.get_stride(), Points::default());
                profiles[side].resize(signal.values.len().div_ceil(stride), f32::NAN);
                let Some(model) = model else { return };
                collect_points(
                    part,
                    signal,
                    statistic,
                    starts.clone().step_by(stride),
                    &mut points,
                );
                let scored = points.starts.clone();
                let exclusion =
                    if side == 0 { 3 * statistic.width / 2 + statistic.get_margin() } else { 0 };
                for (start, distance) in
                    scored.into_iter().zip(model.compute_distances(points, exclusion, workers))
                {
                    profiles[side][start as usize >> stride.ilog2()] = distance;
                }
            });
            workers.control.advance(starts.len());
        });
    }
    let to_profile = |(&statistic, (_, model, [reference, other])): (
        &Statistic,
        (_, Option<Model>, [Vec<f32>; 2]),
    )| Profile {
        statistic,
        reference,
        other,
        radius: match model {
            Some(Model::Nearest { radius, .. }) => radius,
            _ => 0.0,
        },
    };
    statistics.iter().zip(tasks).map(to_profile).collect()
}
