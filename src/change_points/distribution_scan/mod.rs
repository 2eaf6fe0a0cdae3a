//! The nonparametric scan: steps in the means of the block features of a series.
//!
//! There are three feature sets. The first has the location of each channel. The second adds its
//! scale, its lag-1 correlation and the screened filters. These have power against a weak change in
//! one feature. The third has hundreds of random filters, for changes that are small in each.

pub mod block_table;
pub mod feature_set;
pub mod partition;
mod refinement;
pub mod step_test;
pub mod whitening;

use std::ops::Range;

use block_table::{BlockTable, FEATURES_PER_FILTER, Role, ScanFilters, select_columns};
use feature_set::{ScanParameters, WhitenedFeatureSet, make_dct_basis};
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use partition::find_partitions;
use refinement::Refiner;

use super::{Change, Parameters};
use crate::error::Result;
use crate::features::moments::center_features;
use crate::runtime::pool::Runner;

/// With fewer blocks, too few low-frequency coefficients are left to test a step.
pub const MIN_BLOCK_COUNT: usize = 32;
/// The most steps of a block that are counted. The finest slices of a long series read the rest.
const MAX_COUNTED_STEPS: usize = 2048;
/// The low-frequency power ratio above which a channel is near a unit root.
const UNIT_ROOT_POWER_RATIO: f32 = 12.0;

/// A segment of up to this fraction of the series is the ramp of one change, unless the cosine of
/// the steps into and out of it is below `MIN_RAMP_COSINE`.
const MAX_RAMP_FRACTION: f64 = 1.0 / 18.0;
const MIN_RAMP_COSINE: f32 = -0.2;

/// One feature set, with its columns in the table.
struct FeatureSet {
    columns: Vec<usize>,
    whitened: WhitenedFeatureSet,
    /// The splits that its score curve is conditional on.
    splits: Vec<usize>,
}

/// A range of steps of a series, as a table of blocks.
pub struct Scan<'a> {
    series: ArrayView2<'a, f64>,
    filters: ScanFilters,
    parameters: &'a Parameters,
    edges: Vec<usize>,
    table: BlockTable,
    deviations: Array2<f32>,
    basis: Array2<f32>,
    sets: Vec<FeatureSet>,
    min_blocks: usize,
}

impl<'a> Scan<'a> {
    /// Counts the blocks of `steps`.
    pub fn new(
        series: ArrayView2<'a, f64>,
        steps: Range<usize>,
        filters: ScanFilters,
        parameters: &'a Parameters,
        runner: &mut Runner,
    ) -> Result<Self> {
        // Blocks have at least three steps, unless they would be too few.
        let max_count = parameters.max_block_count;
        let count = (steps.len() / 3 / 32 * 32).clamp(max_count / 2, max_count).min(steps.len());
        let edges: Vec<usize> =
            (0..=count).map(|i| steps.start + i * steps.len() / count).collect();
        let blocks: Vec<_> =
            edges.windows(2).map(|x| x[0]..x[1].min(x[0] + MAX_COUNTED_STEPS)).collect();
        let mut table = filters.count_blocks(series, &blocks, runner)?;
        let mut deviations = Array2::zeros(table.features.dim());
        let [features, centred] =
            [&mut table.features, &mut deviations].map(|x| x.as_slice_mut().expect("owned"));
        center_features(features, table.totals.view(), centred)?;
        let basis = make_dct_basis(count);
        let (sets, min_blocks) = (Vec::new(), 0);
        Ok(Self { series, filters, parameters, edges, table, deviations, basis, sets, min_blocks })
    }

    fn count_blocks(&self) -> usize {
        self.edges.len() - 1
    }

    /// Whether the location of some channel is too persistent for its mean to be estimated: its
    /// lowest DCT coefficients have far more power than higher ones.
    pub fn is_near_unit_root(&self) -> bool {
        let count = (self.count_blocks() / 4).min(16);
        if count < 2 {
            return true;
        }
        let columns: Vec<usize> =
            (0..self.series.nrows()).map(|channel| channel * FEATURES_PER_FILTER).collect();
        let levels = select_columns(self.deviations.view(), &columns);
        let power = self.basis.slice(s![1..=3 * count, ..]).dot(&levels).pow2();
        let [low, high] = [0..count / 2, count..3 * count]
            .map(|rows| power.slice(s![rows, ..]).mean_axis(Axis(0)).expect("there are rows"));
        (low / (high + 1e-9)).iter().any(|&ratio| ratio > UNIT_ROOT_POWER_RATIO)
    }

    /// Sets the minimum segment length for any known `change_count`, and whitens the feature sets.
    fn whiten(&mut self, change_count: Option<usize>, runner: &mut Runner) -> Result<()> {
        let (is_known, is_persistent) = (change_count.is_some(), self.is_near_unit_root());
        let steps = self.edges[self.count_blocks()] - self.edges[0];
        let fraction = match self.parameters.request.min_size {
            Some(size) => size as f64 / steps as f64,
            None => self
                .parameters
                .min_segment_fraction
                .min(0.5 / (change_count.unwrap_or(0) + 1) as f64),
        };
        let min_blocks = (fraction * self.count_blocks() as f64 - 1e-9).ceil() as usize;
        self.min_blocks = min_blocks.max(if is_known { 1 } else { 2 });
        if !self.sets.is_empty() {
            return Ok(());
        }
        let is_selected = |set: usize, role: Role, feature: usize| match (set, feature) {
            (0 | 1, 0) => role == Role::Level,
            (1, 1) => matches!(role, Role::Level | Role::Targeted),
            // The proportions of a level near a unit root saturate, and so resemble steps.
            (2, 2..) => role == Role::Random || !is_persistent,
            _ => false,
        };
        for set in 0..3 {
            let roles = &self.filters.roles;
            let columns: Vec<usize> = (0..self.deviations.ncols())
                .filter(|x| {
                    is_selected(set, roles[x / FEATURES_PER_FILTER], x % FEATURES_PER_FILTER)
                })
                .collect();
            let features = select_columns(self.deviations.view(), &columns);
            let parameters = ScanParameters::new(set, is_persistent);
            let work = (features.len() * features.nrows()) as f64 / 32.0;
            let whitened = runner.run(work, |workers| {
                WhitenedFeatureSet::new(
                    features.view(),
                    self.basis.view(),
                    parameters,
                    workers.control,
                )
            })?;
            self.sets.push(FeatureSet { columns, whitened, splits: Vec::new() });
        }
        Ok(())
    }

    fn test_splits(set: &FeatureSet, splits: &[usize]) -> Array1<f64> {
        let scores = set.whitened.step_test.test_splits(splits, f64::NEG_INFINITY);
        scores.unwrap_or_else(|| Array1::from_elem(splits.len(), f64::NAN))
    }

    /// The largest set of changes that all reach `log_threshold`, in any feature set.
    pub fn find_significant_changes(
        &mut self,
        log_threshold: f64,
        runner: &mut Runner,
    ) -> Result<Vec<Change>> {
        let count = self.count_blocks();
        if count < MIN_BLOCK_COUNT {
            return Ok(Vec::new());
        }
        self.whiten(None, runner)?;
        let mut found = Vec::new();
        for index in 0..self.sets.len() {
            let set = &self.sets[index];
            // At either end, half a period of a season resembles a shift of the level.
            let margin = if index == 0 { 2 * self.min_blocks } else { 0 };
            let allowed: Vec<bool> =
                (0..count).map(|x| x >= margin && x + margin <= count).collect();
            let (gram, test) = (set.whitened.smoothed_gram.view(), &set.whitened.step_test);
            let partitions =
                find_partitions(gram, &allowed, self.min_blocks, self.parameters.max_scan_changes);
            let passing =
                partitions.iter().rev().filter(|x| test.test_splits(x, log_threshold).is_some());
            let significant = passing.map(|x| self.merge_ramps(set, x)).find_map(|splits| {
                test.test_splits(&splits, log_threshold).map(|scores| (splits, scores.sum()))
            });
            found.extend(significant.as_ref().map(|x| (index, x.1)));
            self.sets[index].splits =
                significant.map(|x| x.0).or(partitions.into_iter().next()).unwrap_or_default();
        }
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (mut splits, mut changes) = (Vec::<usize>::new(), Vec::new());
        for set in found.into_iter().map(|x| &self.sets[x.0]) {
            // Feature sets may locate one change differently. So a split from a weaker one must be
            // significant given the splits of the stronger ones.
            let is_new = |&x: &usize| splits.iter().all(|&y| x.abs_diff(y) >= self.min_blocks);
            let mut combined: Vec<usize> = set.splits.iter().copied().filter(is_new).collect();
            combined.extend(&splits);
            combined.sort_unstable();
            for (index, &score) in Self::test_splits(set, &combined).iter().enumerate() {
                if score >= log_threshold && !splits.contains(&combined[index]) {
                    splits.push(combined[index]);
                    changes.push(self.locate_change(set, &combined, index, score, runner)?);
                }
            }
        }
        Ok(changes)
    }

    fn compute_means(
        features: ArrayView2<f32>,
        columns: &[usize],
        blocks: Range<usize>,
    ) -> Array1<f32> {
        let means =
            features.slice(s![blocks, ..]).mean_axis(Axis(0)).expect("a segment has a block");
        columns.iter().map(|&column| means[column]).collect()
    }

    /// Merges the two splits of each short segment whose mean lies between its neighbours'. Moving
    /// averages smooth a change into a ramp, which two steps fit better than one.
    fn merge_ramps(&self, set: &FeatureSet, splits: &[usize]) -> Vec<usize> {
        let bounds: Vec<usize> = [&[0], splits, &[self.count_blocks()]].concat();
        let max_length = MAX_RAMP_FRACTION * self.count_blocks() as f64;
        let is_ramp = |index: usize| {
            if (splits[index] - splits[index - 1]) as f64 > max_length {
                return false;
            }
            let [a, b, c] = [index - 1, index, index + 1].map(|i| {
                Self::compute_means(self.deviations.view(), &set.columns, bounds[i]..bounds[i + 1])
            });
            let steps = ndarray::stack![Axis(0), &b - &a, &c - &b];
            let products =
                steps.dot(&set.whitened.whitening.compute_discriminants(steps.view()).t());
            products[[0, 1]]
                > MIN_RAMP_COSINE * (products[[0, 0]] * products[[1, 1]]).max(0.0).sqrt()
        };
        let indices: Vec<usize> = (0..splits.len()).collect();
        let runs = indices.chunk_by(|_, &index| is_ramp(index));
        runs.map(|run| (run.iter().map(|&i| splits[i]).sum::<usize>() + run.len() / 2) / run.len())
            .collect()
    }

    /// Up to `count` changes besides those `known`, from the feature set that suits them.
    pub fn find_strongest_changes(
        &mut self,
        count: usize,
        known: &[Change],
        runner: &mut Runner,
    ) -> Result<Vec<Change>> {
        self.whiten(Some(count + known.len()), runner)?;
        let mut allowed = vec![true; self.count_blocks()];
        for change in known {
            let edge = self.edges.partition_point(|&edge| edge < change.step);
            let end = self.count_blocks().min(edge + self.min_blocks);
            allowed[edge.saturating_sub(self.min_blocks).min(end)..end].fill(false);
        }
        for set in &mut self.sets {
            let gram = set.whitened.smoothed_gram.view();
            set.splits =
                find_partitions(gram, &allowed, self.min_blocks, count).pop().unwrap_or_default();
        }
        let log_threshold = self.parameters.get_log_threshold();
        let scores: Vec<_> =
            self.sets.iter().map(|set| Self::test_splits(set, &set.splits)).collect();
        let get_weakest = |index: usize| scores[index].fold(f64::MAX, |min, x| min.min(x.max(0.0)));
        let last = self.sets.len() - 1;
        let mut best =
            (0..=last).max_by(|&a, &b| get_weakest(a).total_cmp(&get_weakest(b))).unwrap_or(0);
        if get_weakest(best) < log_threshold {
            best = last; // It has the most power.
        }
        let set = &self.sets[best];
        (0..set.splits.len())
            .map(|i| self.locate_change(set, &set.splits, i, scores[best][i], runner))
            .collect()
    }

    /// Split `index` of `splits` as a change at one step.
    fn locate_change(
        &self,
        set: &FeatureSet,
        splits: &[usize],
        index: usize,
        neg_log_pvalue: f64,
        runner: &mut Runner,
    ) -> Result<Change> {
        let start = index.checked_sub(1).map_or(0, |previous| splits[previous]);
        let (split, end) =
            (splits[index], splits.get(index + 1).copied().unwrap_or(self.count_blocks()));
        let means = [start..split, split..end]
            .map(|blocks| Self::compute_means(self.table.features.view(), &set.columns, blocks));
        let spans: Vec<usize> = set
            .columns
            .iter()
            .map(|x| self.filters.bank.spans()[x / FEATURES_PER_FILTER])
            .collect();
        let refiner = Refiner {
            whitening: &set.whitened.whitening,
            columns: &set.columns,
            spans: &spans,
            means: [means[0].view(), means[1].view()],
        };
        // A change may move half-way to its neighbours, which preserves their order.
        let [start, step, end] = [start, split, end].map(|edge| self.edges[edge]);
        let bounds = [start.midpoint(step) + 1, step.midpoint(end)];
        let block_length = self.edges[1] - self.edges[0];
        let half_width = (set.whitened.width * block_length) as f64;
        let step = refiner.refine(step, half_width, bounds, |pieces| {
            self.filters.count_blocks(self.series, pieces, runner)
        })?;
        Ok(Change::new(step, neg_log_pvalue, self.min_blocks * block_length))
    }

    /// Each inner block edge, with the negative log p-value of a change there.
    pub fn compute_curve(&self) -> Vec<(usize, f64)> {
        let mut curve: Vec<_> =
            self.edges[1..self.count_blocks()].iter().map(|&x| (x, 0.0f64)).collect();
        for set in self.sets.iter().filter(|set| !set.splits.is_empty()) {
            let scores = set.whitened.step_test.compute_curve(&set.splits, self.min_blocks);
            curve.iter_mut().zip(scores).for_each(|(point, score)| point.1 = point.1.max(score));
        }
        curve
    }
}
