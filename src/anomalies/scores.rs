//! The score of each step, from the profiles of all statistics.

use super::calibration::iterate_peaks;
use super::profiles::Profile;
use super::windows::Kind;

/// The weight in a score of the prominence of one channel.
const PROMINENCE_WEIGHT: f32 = 0.6;
/// Two peaks are separate events if they are two windows and this many steps apart.
const EVENT_DISTANCE: usize = 100;
/// The prominence of single steps is relative to the peak of this rank, as several may be anomalous.
const RESIDUAL_RANK: usize = 12;
/// Its weight, if that peak is at most `GAUSSIAN_HEIGHT` root mean squares. It falls with the cube
/// of a greater height, as heavy-tailed residuals have high peaks of their own.
const RESIDUAL_WEIGHT: f32 = 3.2;
const GAUSSIAN_HEIGHT: f32 = 2.5;

/// For each step, sums over statistics and channels: of the squared distance over its mean square,
/// and of the squared logarithm of the prominence.
#[derive(Clone, Debug)]
pub struct ScoreSums(Vec<[f32; 2]>);

impl ScoreSums {
    /// The sums of no statistic.
    pub fn new(step_count: usize) -> Self {
        Self(vec![[0.0; 2]; step_count])
    }

    /// Adds the mean over the windows of `profile` that hold each step. It is of one of
    /// `channel_count` channels.
    pub fn add_profile(&mut self, profile: &Profile, channel_count: usize) {
        let (statistic, values) = (profile.statistic, profile.get_scored());
        let stride = statistic.get_stride();
        let squares = values.iter().filter(|x| !x.is_nan()).map(|&x| f64::from(x * x));
        let (count, sum) = squares.fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + x));
        let mean_square = (sum / count) as f32;
        let find_second_event = || {
            let radius = (2 * statistic.width + EVENT_DISTANCE) / stride;
            let peaks = [&profile.reference, &profile.other].map(|x| iterate_peaks(x, radius));
            find_peak(peaks.into_iter().flatten(), 1)
        };
        let (weights, level) = match statistic.kind {
            Kind::Shape | Kind::HingeSums | Kind::Extremes => ([1.0, 1.0], find_second_event()),
            Kind::NormalizedShape => ([0.0, 1.0], find_second_event()),
            Kind::Residual => {
                let level = find_peak(iterate_peaks(values, statistic.get_margin()), RESIDUAL_RANK);
                let height = (level / mean_square.sqrt()).max(GAUSSIAN_HEIGHT);
                let weight = RESIDUAL_WEIGHT * (GAUSSIAN_HEIGHT / height).powi(3);
                ([0.0, (weight / channel_count as f32).powi(2)], level)
            }
            // These matter only for a window that is too short for the others.
            Kind::Value | Kind::Mean | Kind::Spread | Kind::Run => ([1e-4, 0.0], f32::INFINITY),
        };
        let overlap = statistic.width.div_ceil(stride);
        let factors = [weights[0] / mean_square, weights[1]].map(|x| x / overlap as f32);
        // A window that is not scored, at an end or at a gap, counts as a typical one.
        let mut blocks = vec![[weights[0], 0.0]; values.len() + overlap];
        for (index, &value) in values.iter().enumerate().filter(|x| !x.1.is_nan()) {
            let prominence = if value > level { (value / level).ln() } else { 0.0 };
            let terms =
                [factors[0] * (value * value - mean_square), factors[1] * prominence * prominence];
            blocks[index..index + overlap].iter_mut().for_each(|sums| add(sums, terms));
        }
        for (steps, terms) in self.0.chunks_mut(stride).zip(blocks) {
            steps.iter_mut().for_each(|sums| add(sums, terms));
        }
    }

    /// Adds the sums of another channel.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(sums, &terms)| add(sums, terms));
    }

    /// The score of each step, if these are the sums of `channel_count` channels. Every channel has
    /// a most prominent step, so prominence counts for less among more channels.
    pub fn compute_scores(&self, channel_count: usize) -> Vec<f64> {
        let count = channel_count.max(1) as f32;
        let combine = |sums: &[f32; 2]| {
            (sums[0].max(0.0) / count).sqrt().ln_1p() + PROMINENCE_WEIGHT * sums[1].sqrt() / count
        };
        self.0.iter().map(|sums| f64::from(combine(sums))).collect()
    }
}

/// The peak that `rank` others exceed, or the lowest; infinite if there is none.
fn find_peak(peaks: impl Iterator<Item = f32>, rank: usize) -> f32 {
    let mut peaks: Vec<_> = peaks.collect();
    let Some(last) = peaks.len().checked_sub(1) else { return f32::INFINITY };
    *peaks.select_nth_unstable_by(rank.min(last), |a, b| b.total_cmp(a)).1
}

fn add(sums: &mut [f32; 2], terms: [f32; 2]) {
    *sums = [sums[0] + terms[0], sums[1] + terms[1]];
}
