//! The small distances between two collections. A pair is given up once a lower bound shows that it
//! is not among them, so those that remain have the bits of the full matrix.

use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::pairs::Layout;
use super::sum::{Telescope, total};
use crate::data::series::Series;
use crate::error::{Result, require};
use crate::hypothesis::Hypothesis;
use crate::runtime::pool::{Runner, map_tasks};
use crate::runtime::sort::{float_key, key_float};

/// Far more than the rounding error of a distance, or of a bound on it.
const ROUNDING: f64 = 1e-9;

/// Which cells of a matrix are wanted. Each slice has a value per cell, or none.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// Only so many of the smallest in each row, with all that tie with them.
    pub nearest: usize,
    /// Only those up to these.
    pub ceilings: &'a [f64],
    /// The most that the caller takes off the square of each distance before comparing it.
    pub discounts: &'a [f64],
}

/// The smallest distances of a row so far.
struct Podium {
    places: usize,
    keys: Mutex<BinaryHeap<i64>>,
}

impl Podium {
    /// What a distance must not exceed to have a place.
    fn bar(&self) -> f64 {
        let keys = self.keys.lock().expect("no holder panics");
        keys.peek()
            .filter(|_| keys.len() == self.places)
            .map_or(f64::INFINITY, |&key| key_float(key))
    }

    fn enter(&self, distance: f64) {
        let mut keys = self.keys.lock().expect("no holder panics");
        keys.push(float_key(distance));
        if keys.len() > self.places {
            keys.pop();
        }
    }
}

impl<H: Hypothesis> Telescope<H> {
    /// Fills `matrix` with the distances from the first `rows` series to the rest. A cell that is
    /// not `wanted` may get infinity instead. Returns how many distances have an unfinished term.
    pub fn small_distances(
        &self,
        series: &[Series],
        rows: usize,
        wanted: Wanted,
        matrix: &mut [f64],
        runner: &mut Runner,
    ) -> Result<usize> {
        let (layout, cells) = (Layout::Between { rows }, matrix.len());
        require(cells == layout.cells(series.len()), "the output has the wrong size")?;
        if cells == 0 {
            return Ok(0);
        }
        let (work, columns) = (self.plan(series, layout)?, cells / rows);
        let (next, unfinished) = (AtomicUsize::new(0), AtomicUsize::new(0));
        runner.run(work, |workers| {
            let (prepared, control) = (self.prepare_all(series, workers), workers.control);
            let pair = |cell| <[_; 2]>::from(layout.pair(series.len(), cell)).map(|i| &prepared[i]);
            // Each row is tried in the order of its bounds. Where those tie it is shuffled, so that
            // references that are sorted by class do not hold the near ones back.
            let mut queue = vec![(0.0, 0); cells];
            workers.fill_chunks(&mut queue, 1, |cell, entry| {
                entry[0] = (self.floor(pair(cell), control), cell);
            });
            workers.fill_chunks(&mut queue, columns, |_, row| {
                row.sort_unstable_by_key(|&(floor, cell)| (float_key(floor), cell.reverse_bits()));
            });
            let podium = |_| Podium { places: wanted.nearest, keys: Mutex::default() };
            let podiums: Vec<_> = (0..rows).map(podium).collect();
            let distance = |floor: f64, cell: usize| {
                let (podium, given_up) = (&podiums[cell / columns], AtomicBool::new(false));
                let ceiling = wanted.ceilings.get(cell).copied().unwrap_or(f64::INFINITY);
                let discount =
                    wanted.discounts.get(cell).map_or(0.0, |&discount| discount.max(0.0));
                let hopeful = |floor: f64| {
                    let most = podium.bar().min(ceiling).hypot(discount.sqrt());
                    given_up.fetch_or(floor > most + ROUNDING * (1.0 + floor), Relaxed);
                    !given_up.load(Relaxed)
                };
                let summands = hopeful(floor)
                    .then(|| self.summands(pair(cell), false, Some(&hopeful), control))?;
                (!given_up.into_inner()).then(|| {
                    unfinished
                        .fetch_add(summands.iter().any(|s| s.term.unfinished).into(), Relaxed);
                    podium.enter(total(&summands));
                    (cell, total(&summands))
                })
            };
            // Threads take turns at the rows, so that each finds the bar that the last has lowered.
            let found = map_tasks(workers.threads, workers.parallel(), |_| {
                let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                let turns = turns.take_while(|&turn| turn < cells && control.running());
                let entries = turns.map(|turn| queue[turn % rows * columns + turn / rows]);
                let found = entries.map(|(floor, cell)| distance(floor, cell));
                found.inspect(|_| control.advance(1)).flatten().collect::<Vec<_>>()
            });
            matrix.fill(f64::INFINITY);
            found.into_iter().flatten().for_each(|(cell, distance)| matrix[cell] = distance);
        })?;
        Ok(unfinished.into_inner())
    }
}
