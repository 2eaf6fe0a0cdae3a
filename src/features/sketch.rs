//! Distances between sketches: rows of one-byte counts, in weighted groups.

use fearless_simd::{f64x8, prelude::*, u8x32, u8x64, u32x8, u64x2, u64x8};
use ndarray::ArrayView2;
use rustc_hash::FxHashMap;

use crate::data::aligned::OnLine;
use crate::error::{Error, Result, require};
use crate::runtime::cancel::Control;
use crate::runtime::pool::Runner;
use crate::simd::{summed_gaps, vectorized};
use crate::telescope::pairs::Layout;

/// The counts in a chunk. A vector holds the same chunk of two series.
const CHUNK_BYTES: usize = 32;
/// Chunks that are summed before their weight is applied. This and the order of [`permute_words`] fix
/// the rounding, so that stored counts keep their distances to the bit.
const CHUNKS_PER_SUM: usize = 128;
/// The most rows per task. They stay in cache while the columns stream past.
const MAX_TASK_ROWS: usize = 64;
/// A float whose least significant bit has the value 1.
const INTEGER_BIAS: f64 = (1u64 << 52) as f64;
/// Columns that share each load of a row, and the vectors that hold a chunk of each.
const COLUMNS: usize = 8;
const VECTORS: usize = COLUMNS / 2;

/// How a group's absolute differences become one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest.
    Max,
}

/// The weighted sum, over groups of counts, of their reduced differences.
#[derive(Clone, Debug)]
pub struct SketchMetric {
    /// Each group's number of counts, a multiple of 32, and its weight.
    pub groups: Vec<(usize, f64)>,
    /// The reduction.
    pub reduction: Reduction,
}

/// A row of counts per series.
#[derive(Clone, Copy, Debug)]
pub struct Sketches<'a> {
    /// The counts.
    pub counts: ArrayView2<'a, u8>,
    /// 255 where a count exists and 0 where it is missing; `None` if all exist.
    pub present: Option<ArrayView2<'a, u8>>,
}

/// The counts of one series, and which of them exist unless all do.
#[derive(Clone, Copy, Debug)]
struct Row<'a> {
    counts: &'a [Chunk],
    present: Option<&'a [Chunk]>,
}

type Chunk = [u8; CHUNK_BYTES];

/// `SERIES` series in the kernel's layout: chunk by chunk, with missing counts at 0.
#[derive(Clone, Debug)]
struct Panel<const SERIES: usize> {
    counts: Vec<OnLine<[Chunk; SERIES]>>,
    present: Vec<OnLine<[Chunk; SERIES]>>,
    /// Which series miss no count.
    is_complete: [bool; SERIES],
}

impl<const SERIES: usize> Panel<SERIES> {
    const EMPTY: Self =
        Self { counts: Vec::new(), present: Vec::new(), is_complete: [true; SERIES] };

    /// Loads the counts and, if `masked`, their presence masks.
    #[inline(always)]
    fn load<S: Simd>(&mut self, simd: S, series: [Row; SERIES], masked: bool) {
        self.is_complete = series.map(|row| row.present.is_none());
        let chunks = series[0].counts.len();
        self.counts.resize(chunks, OnLine([[0; CHUNK_BYTES]; SERIES]));
        self.present.resize(chunks * usize::from(masked), OnLine([[0; CHUNK_BYTES]; SERIES]));
        for (slot, row) in series.iter().enumerate() {
            for (out, chunk) in self.counts.iter_mut().zip(row.counts) {
                permute_words(simd, chunk).store_array(&mut out.0[slot]);
            }
            for (index, (out, counts)) in self.present.iter_mut().zip(&mut self.counts).enumerate()
            {
                let present =
                    permute_words(simd, row.present.map_or(&[255; CHUNK_BYTES], |all| &all[index]));
                present.store_array(&mut out.0[slot]);
                (present & u8x32::load_array(simd, counts.0[slot]))
                    .store_array(&mut counts.0[slot]);
            }
        }
    }
}

/// The chunk's words of four counts in the order in which they are added up: 0 4 2 6 1 5 3 7.
#[inline(always)]
fn permute_words<S: Simd>(simd: S, chunk: &Chunk) -> u8x32<S> {
    let (low, high) = u8x32::load_array_ref(simd, chunk).bitcast::<u32x8<S>>().split();
    let (low, high) = low.interleave(high);
    let (low, high) = low.bitcast::<u64x2<S>>().interleave(high.bitcast::<u64x2<S>>());
    low.combine(high).bitcast()
}

impl<'a> Sketches<'a> {
    fn split_rows(self, size: usize) -> Result<Vec<Row<'a>>> {
        let flat = |array: ArrayView2<'a, u8>| {
            let fits = size > 0 && array.dim() == (self.counts.nrows(), size);
            let bytes = array.to_slice().filter(|_| fits);
            bytes.ok_or_else(|| {
                Error::Invalid("the shape of the counts does not match the groups".into())
            })
        };
        let present = self.present.map(flat).transpose()?;
        let row = |(index, counts): (usize, &'a [u8])| {
            let present = present.map(|all| &all[index * size..][..size]);
            let present = present.filter(|row| row.contains(&0)).map(|row| row.as_chunks().0);
            Row { counts: counts.as_chunks().0, present }
        };
        Ok(flat(self.counts)?.chunks_exact(size).enumerate().map(row).collect())
    }
}

impl SketchMetric {
    /// Fills `matrix` with the distances within `x`, condensed, or between `x` and `y`.
    pub fn fill_matrix(
        &self,
        x: Sketches,
        y: Option<Sketches>,
        matrix: &mut [f64],
        runner: &mut Runner,
    ) -> Result<()> {
        let size: usize = self.groups.iter().map(|group| group.0).sum();
        let aligned = self.groups.iter().all(|group| group.0.is_multiple_of(CHUNK_BYTES));
        require(aligned, "a group is not padded")?;
        let (rows, columns) = (x.split_rows(size)?, y.map(|y| y.split_rows(size)).transpose()?);
        let columns = columns.as_ref().unwrap_or(&rows);
        let cells = y.map_or(Layout::Within.cells(rows.len()), |_| rows.len() * columns.len());
        require(matrix.len() == cells, "the output has the wrong size")?;

        // Each row's cells, which belong to a suffix of the columns.
        let mut rest = matrix;
        let mut outputs: Vec<&mut [f64]> = (0..rows.len())
            .filter_map(|row| rest.split_off_mut(..columns.len() - y.map_or(row + 1, |_| 0)))
            .collect();
        let masked = rows.iter().chain(columns).any(|row| row.present.is_some());
        runner.run((cells * size) as f64 / 24.0, |workers| {
            let task_rows = (rows.len() / (4 * workers.threads - 3)).clamp(1, MAX_TASK_ROWS);
            workers.fill_chunks(&mut outputs, task_rows, |task, outputs| {
                let (rows, control) = (&rows[task * task_rows..][..outputs.len()], workers.control);
                vectorized!(simd => self.fill_rows(simd, rows, columns, masked, outputs, control));
                workers.control.advance(outputs.iter().map(|output| output.len()).sum());
            });
        })
    }

    #[inline(always)]
    fn fill_rows<'a, S: Simd>(
        &self,
        simd: S,
        rows: &'a [Row],
        columns: &[Row],
        masked: bool,
        outputs: &mut [&mut [f64]],
        control: &Control,
    ) {
        let (mut panel, mut row_panels) = (Panel::EMPTY, vec![Panel::EMPTY; rows.len()]);
        for (row_panel, &row) in row_panels.iter_mut().zip(rows) {
            row_panel.load(simd, [row], masked);
        }
        // Rows with equal masks, as most have, share the weight of their overlap with a column.
        let mut first_by_mask = FxHashMap::default();
        let representative =
            |(index, row): (usize, &'a Row)| *first_by_mask.entry(row.present).or_insert(index);
        let representatives: Vec<usize> = rows.iter().enumerate().map(representative).collect();
        let mut weights = vec![None; rows.len()];
        let first = columns.len() - outputs[0].len();
        for start in (first..columns.len()).step_by(COLUMNS).take_while(|_| control.running()) {
            let end = columns.len().min(start + COLUMNS);
            let others = std::array::from_fn(|c| columns[(start + c).min(end - 1)]);
            panel.load(simd, others, masked);
            weights.fill(None);
            for ((row_panel, output), &representative) in
                row_panels.iter().zip(&mut *outputs).zip(&representatives)
            {
                let skipped = columns.len() - output.len();
                if skipped >= end {
                    break;
                }
                let distances = match self.reduction {
                    Reduction::Sum => self.compute_distances::<_, false>(
                        simd,
                        row_panel,
                        &panel,
                        &mut weights[representative],
                    ),
                    Reduction::Max => self.compute_distances::<_, true>(
                        simd,
                        row_panel,
                        &panel,
                        &mut weights[representative],
                    ),
                };
                let cells = &mut output[start.saturating_sub(skipped)..end - skipped];
                match cells.first_chunk_mut() {
                    Some(cells) => *cells = distances,
                    None => {
                        cells.copy_from_slice(&distances[skipped.max(start) - start..end - start])
                    }
                }
            }
        }
    }

    /// The distances from a row to a panel's columns. A pair with missing counts is compared on
    /// those that both have, rescaled to the total weight; without any it has the maximum distance.
    /// `weights` caches the weight of those counts.
    #[inline(always)]
    fn compute_distances<S: Simd, const MAX: bool>(
        &self,
        simd: S,
        row: &Panel<1>,
        panel: &Panel<COLUMNS>,
        weights: &mut Option<[f64; COLUMNS]>,
    ) -> [f64; COLUMNS] {
        let (counts, [is_complete]) = (Counts(&row.counts, &panel.counts), row.is_complete);
        if is_complete && panel.is_complete == [true; COLUMNS] {
            return self.sum_groups::<_, MAX>(simd, counts);
        }
        let present = Present(&row.present, &panel.present);
        let mut distances = self.sum_groups::<_, MAX>(simd, Shared(counts, present));
        let shared = match *weights {
            Some(weights) => weights,
            None => *weights.insert(self.sum_groups::<_, MAX>(simd, present)),
        };
        let max_contribution =
            |&(size, weight): &(usize, f64)| 255.0 * if MAX { 1.0 } else { size as f64 } * weight;
        let max_distance: f64 = self.groups.iter().map(max_contribution).sum();
        for (c, distance) in distances.iter_mut().enumerate() {
            let scaled =
                if shared[c] > 0.0 { max_distance * *distance / shared[c] } else { max_distance };
            *distance = if is_complete && panel.is_complete[c] { *distance } else { scaled };
        }
        distances
    }

    /// For each column, the weighted sum over the groups of the reduced differences of `operands`.
    #[inline(always)]
    fn sum_groups<S: Simd, const MAX: bool>(
        &self,
        simd: S,
        operands: impl Operands,
    ) -> [f64; COLUMNS] {
        // The horizontal sum, which is the expensive step, is deferred to the end.
        let (mut totals, mut start) = ([f64x8::splat(simd, 0.0); VECTORS], 0);
        for &(size, weight) in &self.groups {
            let last = start + size / CHUNK_BYTES;
            while start < last {
                let end = if MAX { last } else { last.min(start + CHUNKS_PER_SUM) };
                let mut differences =
                    [u64x8::splat(simd, if MAX { 0 } else { INTEGER_BIAS.to_bits() }); VECTORS];
                for index in start..end {
                    for (pair, differences) in differences.iter_mut().enumerate() {
                        let [a, b] = operands.load(simd, index, pair);
                        *differences = match MAX {
                            true => max_bytes(*differences, (a.max(b) - a.min(b)).bitcast()),
                            false => *differences + summed_gaps(simd, a, b),
                        };
                    }
                }
                if MAX {
                    totals[0] +=
                        to_floats(reduce_max_bytes(differences) | INTEGER_BIAS.to_bits()) * weight;
                } else {
                    for v in 0..VECTORS {
                        totals[v] += to_floats(differences[v]) * weight;
                    }
                }
                start = end;
            }
        }
        let [a, b, c, d] = totals;
        if MAX { a } else { add_adjacent_lanes(add_adjacent_lanes(a, b), add_adjacent_lanes(c, d)) }
            .to_array()
    }
}

type Chunks<'a, const SERIES: usize> = &'a [OnLine<[Chunk; SERIES]>];

/// Two vectors of bytes to compare, for each chunk and each pair of columns.
trait Operands: Copy {
    fn load<S: Simd>(self, simd: S, chunk: usize, pair: usize) -> [u8x64<S>; 2];
}

/// A row's bytes against those of the columns.
#[derive(Clone, Copy)]
struct Counts<'a>(Chunks<'a, 1>, Chunks<'a, COLUMNS>);

/// 255 where both have a count, against 0.
#[derive(Clone, Copy)]
struct Present<'a>(Chunks<'a, 1>, Chunks<'a, COLUMNS>);

/// The counts that both have.
#[derive(Clone, Copy)]
struct Shared<'a>(Counts<'a>, Present<'a>);

impl Operands for Counts<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, chunk: usize, pair: usize) -> [u8x64<S>; 2] {
        let row = u8x32::load_array_ref(simd, &self.0[chunk].0[0]);
        let columns = &self.1[chunk].0.as_flattened().as_chunks().0[pair];
        [row.combine(row), u8x64::load_array_ref(simd, columns)]
    }
}

impl Operands for Present<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, chunk: usize, pair: usize) -> [u8x64<S>; 2] {
        let [row, columns] = Counts(self.0, self.1).load(simd, chunk, pair);
        [row & columns, u8x64::splat(simd, 0)]
    }
}

impl Operands for Shared<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, chunk: usize, pair: usize) -> [u8x64<S>; 2] {
        let [row, columns] = self.0.load(simd, chunk, pair);
        let [in_row, in_columns] = Counts(self.1.0, self.1.1).load(simd, chunk, pair);
        [row & in_columns, columns & in_row]
    }
}

/// The largest byte of each column, for little more than the cost of one.
#[inline(always)]
fn reduce_max_bytes<S: Simd>([a, b, c, d]: [u64x8<S>; VECTORS]) -> u64x8<S> {
    let (low, high) =
        (max_bytes(a.unzip_low(b), a.unzip_high(b)), max_bytes(c.unzip_low(d), c.unzip_high(d)));
    let mut all = max_bytes(low.unzip_low(high), low.unzip_high(high));
    for bits in [32, 16, 8] {
        all = max_bytes(all, all >> bits);
    }
    all & 255
}

/// The larger of each two bytes.
#[inline(always)]
fn max_bytes<S: Simd>(a: u64x8<S>, b: u64x8<S>) -> u64x8<S> {
    a.bitcast::<u8x64<S>>().max(b.bitcast::<u8x64<S>>()).bitcast()
}

/// The sums of neighbouring lanes: first those of `a`, and then those of `b`.
#[inline(always)]
fn add_adjacent_lanes<S: Simd>(a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
    a.unzip_low(b) + a.unzip_high(b)
}

/// Converts integers that were added to the bits of [`INTEGER_BIAS`]. Few CPUs can convert others.
#[inline(always)]
fn to_floats<S: Simd>(integers: u64x8<S>) -> f64x8<S> {
    integers.bitcast::<f64x8<S>>() - INTEGER_BIAS
}
