//! Distances within and between collections, in parallel over pairs and summands.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::data::series::Series;
use crate::error::{Result, require};
use crate::hypothesis::Hypothesis;
use crate::runtime::pool::{Runner, Workers, map_tasks};
use crate::telescope::sum::{Prepared, Summand, Telescope, total};

/// The pairs that a matrix holds, in its order.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// Each pair of the collection once, in SciPy's condensed order.
    Within,
    /// The first `rows` series against the rest, row by row.
    Between {
        /// The number of series in the first collection.
        rows: usize,
    },
}

impl Layout {
    /// The number of pairs, for `series` series in all.
    pub fn cells(self, series: usize) -> usize {
        match self {
            Self::Within => series * series.saturating_sub(1) / 2,
            Self::Between { rows } => rows * series.saturating_sub(rows),
        }
    }

    /// The two series of a cell.
    pub fn pair(self, series: usize, cell: usize) -> (usize, usize) {
        match self {
            Self::Within => {
                // Counted from the end, the rows have 1, 2, 3, ... cells.
                let from_end = self.cells(series) - 1 - cell;
                let rows_after = ((8 * from_end as u128 + 1).isqrt() as usize - 1) / 2;
                let cells_after = from_end - rows_after * (rows_after + 1) / 2;
                (series - 2 - rows_after, series - 1 - cells_after)
            }
            Self::Between { rows } => (cell / (series - rows), rows + cell % (series - rows)),
        }
    }

    /// For each series, the length of the longest one that it is paired with.
    fn partner_steps(self, series: &[Series]) -> impl Fn(usize) -> usize {
        let longest = |group: &[Series]| group.iter().map(Series::steps).max().unwrap_or(0);
        let (split, first, second) = match self {
            Self::Between { rows } => (rows, longest(&series[..rows]), longest(&series[rows..])),
            Self::Within => {
                let top = (0..series.len()).max_by_key(|&index| series[index].steps()).unwrap_or(0);
                let runner_up = longest(&series[..top]).max(longest(&series[top + 1..]));
                (0, runner_up, runner_up)
            }
        };
        move |index| if index < split { second } else { first }
    }
}

impl<H: Hypothesis> Telescope<H> {
    /// The summands of the distance between two series, lag by lag.
    pub fn explain(&self, pair: [Series; 2], runner: &mut Runner) -> Result<Vec<Summand>> {
        let work = self.plan(&pair, Layout::Within)?;
        runner.run(work, |workers| match &self.prepare_all(&pair, workers)[..] {
            [x, y] => self.summands([x, y], workers.parallel(), None, workers.control),
            _ => Vec::new(),
        })
    }

    /// Fills `matrix` with distances. Returns how many of them have an unfinished term.
    pub fn matrix(
        &self,
        series: &[Series],
        layout: Layout,
        matrix: &mut [f64],
        runner: &mut Runner,
    ) -> Result<usize> {
        require(matrix.len() == layout.cells(series.len()), "the output has the wrong size")?;
        if matrix.is_empty() {
            return Ok(0);
        }
        let work = self.plan(series, layout)?;
        let unfinished = AtomicUsize::new(0);
        runner.run(work, |workers| {
            let prepared = self.prepare_all(series, workers);
            let few_pairs = workers.parallel() && matrix.len() < 4 * workers.threads;
            workers.fill_chunks(matrix, 1, |cell, distance| {
                let (i, j) = layout.pair(series.len(), cell);
                let summands =
                    self.summands([&prepared[i], &prepared[j]], few_pairs, None, workers.control);
                distance[0] = total(&summands);
                if summands.iter().any(|summand| summand.term.unfinished) {
                    unfinished.fetch_add(1, Relaxed);
                }
                workers.control.advance(1);
            });
        })?;
        Ok(unfinished.into_inner())
    }

    /// Checks a job and estimates its work.
    pub(super) fn plan(&self, series: &[Series], layout: Layout) -> Result<f64> {
        let channels = series[0].channels();
        require(
            series.iter().all(|member| member.channels() == channels),
            "the series differ in channels",
        )?;
        let partner_steps = layout.partner_steps(series);
        for (index, &member) in series.iter().enumerate() {
            let depth = self.depth_of(&[member]).min(self.depth_for(partner_steps(index)));
            self.hypothesis.check(channels, self.check_windows(member, depth)?, depth)?;
        }
        let steps = series.iter().map(Series::steps).max().unwrap_or(0);
        let per_pair = self.hypothesis.work(channels, steps, self.depth_for(steps));
        Ok(per_pair
            * self.lags.as_ref().map_or(4, Vec::len) as f64
            * layout.cells(series.len()) as f64)
    }

    /// Prepares each series once. Fewer come back if the job is stopped.
    pub(super) fn prepare_all<'a>(
        &self,
        series: &[Series<'a>],
        workers: Workers,
    ) -> Vec<Prepared<'a, H>> {
        let prepare =
            |index| workers.control.running().then(|| self.prepare(series[index], workers.control));
        map_tasks(series.len(), workers.parallel(), prepare).into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn cells_follow_scipys_order() {
        for series in 2..20 {
            let pairs = (0..series).flat_map(|i| (i + 1..series).map(move |j| (i, j)));
            assert!(pairs.eq(
                (0..Layout::Within.cells(series)).map(|cell| Layout::Within.pair(series, cell))
            ));
        }
    }

    #[test]
    fn cells_beyond_32_bits_find_their_pairs() {
        for series in [100_000, 3_000_000_000] {
            for i in [0, 1, 77_777, series / 2, series - 3] {
                for j in [i + 1, i + 2, series - 1] {
                    let cell = series * i - i * (i + 1) / 2 + j - i - 1;
                    assert_eq!(Layout::Within.pair(series, cell), (i, j));
                }
            }
        }
        assert_eq!(
            Layout::Between { rows: 100_000 }.pair(200_000, 9_999_999_998),
            (99_999, 199_998)
        );
    }
}
