//! The distributional distance: differences of the shares of windows in the cells of grids.

use super::{Fit, Hypothesis, Pair, Term};
use crate::data::scaling::{LEAST_SPREAD, Scaling};
use crate::data::series::Series;
use crate::error::{Result, require};
use crate::geometry::cells::{Cells, Symbols};
use crate::geometry::witness::share;
use crate::runtime::cancel::Control;
use crate::runtime::pool::map_tasks;

/// The default side of the coarsest cells, in standard deviations. Four such cells cover a
/// Gaussian, so that long windows still share cells.
const COARSEST_SIDE: f64 = 1.5;

/// The paper's Definition 4: over levels `l`, the sum of `2^-l` times the total difference in the
/// cubes of side `1 / l`.
#[derive(Clone, Copy, Debug)]
pub struct Distributional {
    /// The number of grids.
    pub levels: usize,
    /// The side of the coarsest cells, which start at 0. By default each channel's cells start at
    /// its pooled median and are 1.5 robust standard deviations wide.
    pub scale: Option<f64>,
}

/// The best function is the sign of each cell's difference, which is recounted, not stored.
#[derive(Clone, Copy, Debug)]
pub struct Signs;

impl Fit for Signs {}

impl Distributional {
    /// By level and window length, the sum over cells of `worth`: a function of the number of each
    /// series' windows in the cell, and in all.
    fn sum_over_cells<const N: usize>(
        &self,
        pair: &Pair<Vec<Scaling>>,
        series: [Series; N],
        worth: impl Fn([i64; N], [i64; N]) -> i64 + Sync,
    ) -> Vec<Vec<i64>> {
        map_tasks(self.levels, pair.parallel, |level| {
            let mut sums = vec![0; pair.depth];
            if !pair.control.running() {
                return sums;
            }
            let steps = self.symbols(pair, series, (level + 1) as f64).grouped();
            let mut cells = Cells::new(series.map(|side| side.steps()));
            for (index, sum) in sums.iter_mut().enumerate() {
                let shape = pair.shape(index + 1);
                cells.split(&steps, index * pair.lag, pair.control);
                // A split that was stopped has not counted all windows.
                if !pair.control.running() {
                    break;
                }
                for (side, member) in series.iter().enumerate() {
                    cells.discount(side, member.runs().broken_ranges(shape).flatten());
                }
                let totals = series.map(|side| side.runs().count(shape) as i64);
                *sum =
                    cells.counts().iter().map(|counts| worth(counts.map(i64::from), totals)).sum();
            }
            sums
        })
    }

    /// The cell of each single step, over all channels.
    fn symbols<const N: usize>(
        &self,
        pair: &Pair<Vec<Scaling>>,
        series: [Series; N],
        level: f64,
    ) -> Symbols<N> {
        let of_channel = |channel: usize| {
            let pooled = Scaling::mixture(&pair.prepared.map(|scalings| scalings[channel]));
            let (origin, side) = self.scale.map_or(
                (pooled.centre, (COARSEST_SIDE * pooled.spread).clamp(LEAST_SPREAD, f64::MAX)),
                |scale| (0.0, scale),
            );
            Symbols::new(
                series.map(|member| member.channel(channel)),
                |value| (level * ((value - origin) / side)).floor(),
                pair.control,
            )
        };
        if series[0].channels() == 1 {
            return of_channel(0);
        }
        let mut cells = Cells::new(series.map(|side| side.steps()));
        for channel in (0..series[0].channels()).take_while(|_| pair.control.running()) {
            cells.split(&of_channel(channel).grouped(), 0, pair.control);
        }
        cells.into_symbols()
    }

    fn weighted(length: usize, by_level: &[Vec<i64>], value: impl Fn(i64) -> f64) -> f64 {
        by_level
            .iter()
            .zip(1..)
            .map(|(sums, level)| 0.5f64.powi(level) * value(sums[length - 1]))
            .sum()
    }
}

impl Hypothesis for Distributional {
    type Prepared = Vec<Scaling>;
    type Fit = Signs;

    fn check(&self, _channels: usize, _steps: usize, _depth: usize) -> Result<()> {
        require(
            (1..=64).contains(&self.levels) && self.scale.is_none_or(|scale| scale > 0.0),
            "levels must be from 1 to 64, and scale positive",
        )
    }

    fn work(&self, channels: usize, steps: usize, depth: usize) -> f64 {
        40.0 * steps as f64 * (self.levels * (channels + depth)) as f64
    }

    fn prepare(
        &self,
        series: Series,
        _depth: usize,
        _lags: &[usize],
        _control: &Control,
    ) -> Vec<Scaling> {
        series.each_channel().map(Scaling::robust).collect()
    }

    fn terms(&self, pair: &Pair<Vec<Scaling>>) -> Vec<(Term, Signs)> {
        // The total difference is twice what the series do not share.
        let shared = |[x, y]: [i64; 2], [n, m]: [i64; 2]| (x * m).min(y * n);
        let by_level = self.sum_over_cells(pair, pair.series, shared);
        let term = |length: usize| {
            let counts = pair.counts(pair.shape(length));
            let value = Self::weighted(length, &by_level, |shared| {
                2.0 * share((counts[0] * counts[1]) as i64 - shared, counts)
            });
            (Term { value, exact: true, ..Term::default() }, Signs)
        };
        (1..=pair.depth).map(term).collect()
    }

    fn rescore(&self, pair: &Pair<Vec<Scaling>>, _fits: &[Signs], test: [Series; 2]) -> Vec<f64> {
        let series = [pair.series[0], pair.series[1], test[0], test[1]];
        let score = |[x, y, test_x, test_y]: [i64; 4], [n, m, test_n, test_m]: [i64; 4]| {
            (x * m - y * n).signum() * (test_x * test_m - test_y * test_n)
        };
        let by_level = self.sum_over_cells(pair, series, score);
        let term = |length: usize| {
            let counts = test.map(|side| side.runs().count(pair.shape(length)));
            Self::weighted(length, &by_level, |gap| share(gap, counts))
        };
        (1..=pair.depth).map(term).collect()
    }
}
