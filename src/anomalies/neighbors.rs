//! The distance from each window to its nearest reference window.
//!
//! Only the largest distances need to be exact. So the references are in random order, and a query
//! stops once it has a neighbour nearer than those distances (Bay and Schwabacher, 2003).

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::runtime::cancel::Control;
use crate::simd::{LANES, vectorized};

/// The queries that share each load of the references.
const TILE_ROWS: usize = 6;
/// The queries that are refined together.
const BATCH_ROWS: usize = 8 * TILE_ROWS;

/// Windows, as points.
#[derive(Clone, Debug, Default)]
pub struct Points {
    /// The first step of each window.
    pub starts: Vec<i32>,
    /// The coordinates of each, in rows.
    pub coordinates: Vec<f32>,
}

/// The reference windows, in panels of [`LANES`].
#[derive(Clone, Debug)]
pub struct References {
    dimension: usize,
    /// For each panel, a vector per coordinate, and one of minus half the squared norms.
    panels: Vec<[f32; LANES]>,
    starts: Vec<[i32; LANES]>,
}

/// How much of a search is exact.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// The number of references that every query is compared with.
    pub min_reference_count: usize,
    /// This many of the largest distances are exact. The others are upper bounds, below those.
    pub exact_count: usize,
    /// A reference that starts fewer steps than this from a query is not its neighbour.
    pub exclusion: i32,
}

/// The state of one query.
#[derive(Clone, Copy)]
struct Query<'a> {
    index: usize,
    start: i32,
    coordinates: &'a [f32],
    half_norm: f32,
    /// The maximum so far of `query · reference - |reference|² / 2`.
    best: f32,
}

impl Query<'_> {
    fn get_squared_distance(&self) -> f32 {
        (2.0 * (self.half_norm - self.best)).max(0.0)
    }
}

impl References {
    /// Takes the `points` at `order`, which is random.
    pub fn new(points: &Points, dimension: usize, order: &[usize]) -> Self {
        let panel_count = order.len().div_ceil(LANES);
        let mut panels = vec![[0.0; LANES]; panel_count * (dimension + 1)];
        let mut starts = vec![[0; LANES]; panel_count];
        // The last panel is filled with duplicates.
        for (slot, &index) in order.iter().cycle().take(panel_count * LANES).enumerate() {
            let row = &points.coordinates[index * dimension..][..dimension];
            let cells = row.iter().copied().chain([-0.5 * crate::simd::dot(row, row)]);
            let panel = &mut panels[slot / LANES * (dimension + 1)..];
            panel.iter_mut().zip(cells).for_each(|(vector, cell)| vector[slot % LANES] = cell);
            starts[slot / LANES][slot % LANES] = points.starts[index];
        }
        Self { dimension, panels, starts }
    }

    /// The distance from each of `points` to its nearest reference; infinite if it has none.
    pub fn find_distances(&self, points: &Points, search: Search, control: &Control) -> Vec<f32> {
        let rows = points.coordinates.chunks_exact(self.dimension).zip(&points.starts).enumerate();
        let mut queries: Vec<_> = rows
            .map(|(index, (coordinates, &start))| {
                let half_norm = 0.5 * crate::simd::dot(coordinates, coordinates);
                Query { index, start, coordinates, half_norm, best: f32::NEG_INFINITY }
            })
            .collect();
        let first_end = search.min_reference_count.div_ceil(LANES).min(self.starts.len());
        vectorized!(simd => self.compare(simd, &mut queries, 0..first_end, search.exclusion));
        let mut distances: Vec<f32> = queries.iter().map(Query::get_squared_distance).collect();

        // Non-negative floats are ordered as their bits are.
        let mut order: Vec<_> = distances
            .iter()
            .zip(0u32..)
            .map(|(x, i)| u64::from(x.to_bits()) << 32 | u64::from(i))
            .collect();
        order.sort_unstable();
        let (mut largest, mut cutoff) = (BinaryHeap::new(), 0.0);
        for batch in order.rchunks(BATCH_ROWS).take_while(|_| control.running()) {
            let mut active: Vec<_> =
                batch.iter().map(|&key| queries[key as u32 as usize]).collect();
            if active[active.len() - 1].get_squared_distance() <= cutoff {
                break;
            }
            let mut start = first_end;
            loop {
                active.iter().for_each(|x| distances[x.index] = x.get_squared_distance());
                active.retain(|x| distances[x.index] > cutoff);
                if active.is_empty() || start == self.starts.len() {
                    break;
                }
                let end = (start + start.min(16)).min(self.starts.len());
                vectorized!(simd => self.compare(simd, &mut active, start..end, search.exclusion));
                start = end;
            }
            largest.extend(active.iter().map(|x| Reverse(distances[x.index].to_bits())));
            while largest.len() > search.exact_count {
                cutoff = largest.pop().map_or(cutoff, |x| f32::from_bits(x.0));
            }
        }
        distances.iter_mut().for_each(|x| *x = x.sqrt());
        distances
    }

    /// Updates `queries` with the references of `panels`.
    #[inline(always)]
    fn compare<S: Simd>(
        &self,
        simd: S,
        queries: &mut [Query],
        panels: Range<usize>,
        exclusion: i32,
    ) {
        let dimension = self.dimension;
        let vectors = &self.panels[panels.start * (dimension + 1)..panels.end * (dimension + 1)];
        for tile in queries.chunks_mut(TILE_ROWS) {
            let get_query = |row: usize| &tile[row.min(tile.len() - 1)];
            let rows: [_; TILE_ROWS] =
                std::array::from_fn(|row| &get_query(row).coordinates[..dimension]);
            let firsts: [_; TILE_ROWS] = std::array::from_fn(|row| get_query(row).start);
            let excluded = f32x16::splat(simd, f32::NEG_INFINITY);
            let mut bests = [excluded; TILE_ROWS];
            for (panel, starts) in
                vectors.chunks_exact(dimension + 1).zip(&self.starts[panels.clone()])
            {
                let mut sums = [f32x16::load_array_ref(simd, &panel[dimension]); TILE_ROWS];
                for (column, vector) in panel[..dimension].iter().enumerate() {
                    let vector = f32x16::load_array_ref(simd, vector);
                    for row in 0..TILE_ROWS {
                        sums[row] = vector.mul_add(rows[row][column], sums[row]);
                    }
                }
                let starts = i32x16::load_array_ref(simd, starts);
                for row in 0..TILE_ROWS {
                    if exclusion > 0 {
                        let is_near = (starts - firsts[row]).abs().simd_lt(exclusion);
                        sums[row] = is_near.select(excluded, sums[row]);
                    }
                    bests[row] = bests[row].max(sums[row]);
                }
            }
            for (query, best) in tile.iter_mut().zip(bests) {
                query.best = query.best.max(best.reduce_max());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn find_distances_by_brute_force(
        queries: &Points,
        references: &Points,
        dimension: usize,
        exclusion: i32,
    ) -> Vec<f32> {
        let find = |(query, start): (&[f32], &i32)| {
            let rows = references.coordinates.chunks(dimension).zip(&references.starts);
            let allowed = rows.filter(|x| (x.1 - start).abs() >= exclusion);
            let squares =
                allowed.map(|(row, _)| row.iter().zip(query).map(|(a, b)| (a - b).powi(2)).sum());
            squares.fold(f32::INFINITY, f32::min).sqrt()
        };
        queries.coordinates.chunks(dimension).zip(&queries.starts).map(find).collect()
    }

    #[test]
    fn largest_distances_match_brute_force() {
        for seed in 0..60 {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let dimension = rng.random_range(2..35);
            let [queries, references] = [300, 900].map(|max_count| {
                let count = rng.random_range(1..max_count);
                // Every other case has ties.
                let levels = if seed % 2 == 0 { 2.0 } else { 1e4 };
                let draw = |_| (rng.random::<f32>() * levels).floor() / levels;
                Points {
                    starts: (0..count).collect(),
                    coordinates: (0..count as usize * dimension).map(draw).collect(),
                }
            });
            let search = Search {
                min_reference_count: 16,
                exact_count: rng.random_range(1..100),
                exclusion: [0, 5, 200][seed as usize % 3],
            };
            let order: Vec<_> = (0..references.starts.len()).rev().collect();
            let mut actual = References::new(&references, dimension, &order).find_distances(
                &queries,
                search,
                &Control::default(),
            );
            let mut expected =
                find_distances_by_brute_force(&queries, &references, dimension, search.exclusion);
            assert!(
                actual.iter().zip(&expected).all(|(a, b)| a * a >= b * b - 1e-4),
                "seed {seed}"
            );
            [&mut actual, &mut expected].into_iter().for_each(|x| x.sort_by(|a, b| b.total_cmp(a)));
            for (a, b) in actual.iter().zip(&expected).take(search.exact_count) {
                assert!(a == b || (a * a - b * b).abs() < 1e-4, "seed {seed}: {a} is not {b}");
            }
        }
    }
}
