//! All halfspaces whose normals lie in one plane, at the price of about two projections.
//!
//! The windows are counted into a grid over the plane. Summing each column of the grid up to a
//! slanted line then counts a halfspace to within the cells that the line crosses (a discrete Radon
//! transform), for all offsets at once. The peaks are where a local search should start.

use fearless_simd::{i16x32, i32x16, prelude::*};

use super::ascent::Plane;
use crate::data::aligned::OnLine;
use crate::geometry::sample::Sample;
use crate::geometry::whitener::Whitener;
use crate::simd::{LANES, Projection, vectorized, zeros};

/// Cells along each side of the grid: a vector of 16-bit sums.
const SIDE: usize = 32;
const MIDDLE: f32 = SIDE as f32 / 2.0;
/// The side of a cell, in pooled standard deviations. The outer cells take all that lies beyond.
const CELL: f32 = REACH / MIDDLE;
/// From the grid's middle to an edge. Under 2% of a Gaussian lies beyond, for a cut to gain.
const REACH: f32 = 2.2;
/// Lines per quarter turn. Neighbours part by about a cell at one standard deviation.
const SLOPES: usize = 12;
const DIRECTIONS: usize = 4 * SLOPES;
/// The grid is read in strips of two cells, along lines of slope -1 to 1.
const STRIPS: usize = SIDE / 2;
const _: () = assert!(STRIPS == LANES);
/// Room at each end of a strip for the steepest line.
const MARGIN: usize = SIDE / 2;

/// The weight of a series in the sums along lines, which have 16 bits. The cells have 16 more.
const WHOLE: i32 = 32_000;

type Grid = [[i32; SIDE]; SIDE];

/// `SHIFTS[line][strip]`: where a strip's sums start for the lowest line of that slope.
const SHIFTS: [[usize; STRIPS]; SLOPES] = {
    let mut shifts = [[0; STRIPS]; SLOPES];
    let mut index = 0;
    while index < SLOPES * STRIPS {
        let (line, strip) = (index / STRIPS, index % STRIPS);
        let across = (2 * strip + 1) as f32 - MIDDLE;
        shifts[line][strip] = (MARGIN as f32 - slope(line) * across - 0.5) as usize;
        index += 1;
    }
    shifts
};

const fn slope(line: usize) -> f32 {
    2.0 * line as f32 / SLOPES as f32 - 1.0
}

/// The lines of a sweep.
#[repr(align(64))]
struct Circle {
    /// The weight below each offset of each direction of a half turn.
    below: [[i16; SIDE]; DIRECTIONS / 2],
    /// The best gap in each direction, with the last one before them and the first after.
    gaps: [i16; 2 * SIDE + 2],
}

impl Circle {
    /// A bit for each direction whose gap is a peak, and at least `worst`.
    #[inline(always)]
    fn peaks<S: Simd>(&self, simd: S, worst: i16) -> u64 {
        let mut marks = 0;
        for first in [0, SIDE] {
            let before = i16x32::from_slice(simd, &self.gaps[first..][..SIDE]);
            let gaps = i16x32::from_slice(simd, &self.gaps[first + 1..][..SIDE]);
            let after = i16x32::from_slice(simd, &self.gaps[first + 2..][..SIDE]);
            marks |= (gaps.simd_gt(before) & gaps.simd_ge(after.max(worst))).to_bitmask() << first;
        }
        marks & ((1 << DIRECTIONS) - 1)
    }

    /// The middle of the first run of a direction's best offsets, in cells.
    #[inline(always)]
    fn best_offset<S: Simd>(&self, simd: S, direction: usize) -> f32 {
        let sign = if direction < DIRECTIONS / 2 { -1 } else { 1 };
        let below = i16x32::load_array_ref(simd, &self.below[direction % (DIRECTIONS / 2)]);
        let marks = below.simd_eq(self.gaps[direction + 1].wrapping_mul(sign)).to_bitmask();
        let first = marks.trailing_zeros() % 64;
        (MIDDLE - first as f32 - ((marks >> first).trailing_ones() as f32 - 1.0) / 2.0)
            * f32::from(sign)
    }
}

/// Appends the locally best halfspaces spanned by two orthonormal white directions. Their gaps are
/// approximate, and within `margin` of the best so far.
pub fn sweep(
    sample: &Sample,
    whitener: &Whitener,
    axes: [&[f32]; 2],
    margin: f32,
    peaks: &mut Vec<Plane>,
) {
    vectorized!(simd => sweep_with(simd, sample, whitener, axes, margin, peaks));
}

#[inline(always)]
fn sweep_with<S: Simd>(
    simd: S,
    sample: &Sample,
    whitener: &Whitener,
    axes: [&[f32]; 2],
    margin: f32,
    peaks: &mut Vec<Plane>,
) {
    let mut filters = axes.map(|axis| zeros(axis.len()));
    let offsets = [0, 1].map(|a| whitener.filter(axes[a], &mut filters[a]) - MIDDLE * CELL);
    let [rows, columns] =
        [0, 1].map(|a| Projection { filter: &filters[a], offset: offsets[a], gain: CELL.recip() });
    let OnLine(grid) = &mut OnLine([[0; SIDE]; SIDE]);
    for side in sample.passes().into_iter().zip([WHOLE << 16, -WHOLE << 16]) {
        rows.weigh_cells(simd, &columns, side, grid);
    }
    // The windows' weights add up to 0, so the last cell has this much that is not theirs.
    let surplus = grid.as_flattened().iter().fold(0, |sum: i32, &cell| sum.wrapping_add(cell));
    grid[SIDE - 1][SIDE - 1] = grid[SIDE - 1][SIDE - 1].wrapping_sub(surplus);

    let mut circle = Circle { gaps: [0; _], below: [[0; _]; _] };
    scan_quarter::<_, false>(simd, grid, &mut circle);
    scan_quarter::<_, true>(simd, grid, &mut circle);
    (circle.gaps[0], circle.gaps[DIRECTIONS + 1]) = (circle.gaps[DIRECTIONS], circle.gaps[1]);

    let share = |gap: i16| f32::from(gap) / WHOLE as f32;
    let best = share(circle.gaps.iter().fold(0, |best, &gap| best.max(gap)));
    let worst = peaks.iter().fold(best, |best, peak| best.max(peak.gap)) - margin;
    let mut marks = circle.peaks(simd, (worst * WHOLE as f32) as i16);
    while marks != 0 {
        let index = marks.trailing_zeros() as usize;
        marks &= marks - 1;
        let (gap, offset) = (share(circle.gaps[index + 1]), circle.best_offset(simd, index));
        let slope = slope(index % SLOPES);
        let length = (1.0 + slope * slope).sqrt();
        let [a, b] = [[1.0, slope], [-slope, 1.0], [-1.0, -slope], [slope, -1.0]][index / SLOPES];
        let mut normal = zeros(axes[0].len());
        for ((part, u), v) in normal.iter_mut().zip(axes[0]).zip(axes[1]) {
            *part = (a * u + b * v) / length;
        }
        peaks.push(Plane { normal, offset: offset * CELL / length, gap });
    }
}

/// Scans the directions near the first axis, or near the second if `TURNED`, and their opposites.
#[inline(always)]
fn scan_quarter<S: Simd, const TURNED: bool>(simd: S, grid: &Grid, circle: &mut Circle) {
    let half = |row: usize, first: usize| &grid[row].as_chunks::<LANES>().0[first / LANES];
    // It starts at a half, so that dropping the last 16 bits rounds.
    let mut sums = i32x16::splat(simd, 1 << 15);
    // A vector for each two cells along the strips, with a lane per strip.
    let mut pairs = [sums; LANES];
    for first in [0, LANES] {
        let mut cells = [sums; LANES];
        for (index, cell) in cells.iter_mut().enumerate() {
            *cell = if TURNED {
                let a = i32x16::load_array_ref(simd, half(SIDE - 1 - 2 * index, first));
                a + i32x16::load_array_ref(simd, half(SIDE - 2 - 2 * index, first))
            } else {
                let left = i32x16::load_array_ref(simd, half(first + index, 0));
                let right = i32x16::load_array_ref(simd, half(first + index, LANES));
                left.unzip_low(right) + left.unzip_high(right)
            };
        }
        if TURNED {
            cells = transposed(cells);
        }
        for (pair, &[early, late]) in pairs[first / 2..].iter_mut().zip(cells.as_chunks().0) {
            let low = ((sums + early).cast_unsigned() >> 16).cast_signed();
            sums += early + late;
            *pair = (sums & !0xFFFF) | low;
        }
    }
    // `below[strip][MARGIN + i]` is the weight of the strip's cells up to and with `i`.
    let OnLine(below) = &mut OnLine([[0i16; SIDE + 2 * MARGIN]; STRIPS]);
    let (rows, totals) = (transposed(pairs), sums.to_array());
    for ((strip, &sums), total) in below.iter_mut().zip(&rows).zip(&totals) {
        sums.bitcast::<i16x32<S>>().store_slice(&mut strip[MARGIN..][..SIDE]);
        strip[MARGIN + SIDE..].fill((total >> 16) as i16);
    }
    for (line, shifts) in SHIFTS.iter().enumerate() {
        let mut totals = i16x32::splat(simd, 0);
        for (strip, &shift) in below.iter().zip(shifts) {
            totals += i16x32::from_slice(simd, &strip[shift % SIDE..][..SIDE]);
        }
        let direction = usize::from(TURNED) * SLOPES + line;
        // All weights add up to 0, so the weight above a line is minus the weight below it.
        circle.gaps[1 + direction] = totals.reduce_min().saturating_neg();
        circle.gaps[1 + direction + DIRECTIONS / 2] = totals.reduce_max();
        totals.store_array(&mut circle.below[direction]);
    }
}

/// Four perfect shuffles exchange the four bits of a row's index with those of a lane's.
#[inline(always)]
fn transposed<S: Simd>(mut rows: [i32x16<S>; LANES]) -> [i32x16<S>; LANES] {
    for _ in 0..LANES.ilog2() {
        let old = rows;
        for row in 0..LANES / 2 {
            (rows[2 * row], rows[2 * row + 1]) = old[row].interleave(old[row + LANES / 2]);
        }
    }
    rows
}
