//! Projections of windows onto a direction. A projection is a short filter, so these kernels
//! vectorise across windows and read the series in place.

use fearless_simd::{f32x16, i32x16, mask32x16, prelude::*};

use crate::data::windows::Windows;
use crate::runtime::cancel::Control;

/// Windows per step of a kernel. Columns must be readable up to the next multiple of it.
pub const BLOCK: usize = 64;
/// Values in a [`Vector`].
pub const LANES: usize = 16;
pub(super) const VECTORS: usize = BLOCK / LANES;
/// Windows that are counted into cells without a look at whether more follow.
const GROUP: usize = 8;

/// The score of a lane that holds no window, or a broken one: so far to the positive side that it
/// costs nothing and is near no cut.
pub(super) const FAR: f32 = 1e30;

/// Added to the scores of a last, partial block.
pub(super) static SURPLUS: [f32; 2 * BLOCK] = {
    let mut table = [FAR; 2 * BLOCK];
    let mut lane = 0;
    while lane < BLOCK {
        table[lane] = 0.0;
        lane += 1;
    }
    table
};

/// One register of the widest instruction set, and several of a narrower one.
pub type Vector<S> = f32x16<S>;

/// One pass of a kernel over windows, which ends early if it is stopped.
#[derive(Clone, Copy, Debug)]
pub struct Pass<'a> {
    /// The windows.
    pub windows: &'a Windows<'a, f32>,
    /// The stop flag.
    pub control: &'a Control,
}

impl Pass<'_> {
    /// The first window of each run of `step`.
    #[inline(always)]
    pub fn starts(&self, step: usize) -> impl Iterator<Item = usize> {
        (0..self.windows.count).step_by(step).take_while(|_| self.control.running())
    }
}

/// The score `gain * (filter · window - offset)`.
#[derive(Clone, Copy, Debug)]
pub struct Projection<'a> {
    /// One coefficient per coordinate.
    pub filter: &'a [f32],
    /// The value of `filter · window` that scores 0.
    pub offset: f32,
    /// The score's units.
    pub gain: f32,
}

impl Projection<'_> {
    /// The scores of the [`BLOCK`] windows from `start` on. Lanes without a complete one get [`FAR`].
    #[inline(always)]
    pub fn block<S: Simd>(
        &self,
        simd: S,
        windows: &Windows<f32>,
        start: usize,
    ) -> [Vector<S>; VECTORS] {
        blocks(simd, [self], windows, start)[0]
    }

    /// Calls `visit` for each block of windows, with the scores of the complete ones and the floors
    /// of those, clipped to `0..bins`.
    pub fn for_each_block(&self, pass: Pass, bins: usize, mut visit: impl FnMut(&[f32], &[i32])) {
        vectorized!(simd => self.for_each_block_with(simd, pass, bins, &mut visit));
    }

    #[inline(always)]
    fn for_each_block_with<S: Simd>(
        &self,
        simd: S,
        pass: Pass,
        bins: usize,
        visit: &mut impl FnMut(&[f32], &[i32]),
    ) {
        for start in pass.starts(BLOCK) {
            let (mut scores, mut floors) = ([[0.0; LANES]; VECTORS], [[0; LANES]; VECTORS]);
            for (v, vector) in self.block(simd, pass.windows, start).into_iter().enumerate() {
                vector.store_array(&mut scores[v]);
                bin(vector, bins).store_array(&mut floors[v]);
            }
            let (scores, floors) = (scores.as_flattened_mut(), floors.as_flattened_mut());
            let mut present = BLOCK.min(pass.windows.count - start);
            let mut broken = pass.windows.broken.bits(start).unwrap_or(0);
            while let Some(lane) = broken.checked_ilog2().map(|lane| lane as usize) {
                (present, broken) = (present - 1, broken ^ (1 << lane));
                (scores[lane], floors[lane]) = (scores[present], floors[present]);
            }
            visit(&scores[..present], &floors[..present]);
        }
    }

    /// Spreads a `total` weight evenly over the windows, and adds each one's to the cell at the floors
    /// of two scores, clipped to `0..SIDE`, a power of two. The last cell also gets that of lanes
    /// without a window.
    #[inline(always)]
    pub fn weigh_cells<S: Simd, const SIDE: usize>(
        &self,
        simd: S,
        across: &Self,
        (pass, total): (Pass, i32),
        weights: &mut [[i32; SIDE]; SIDE],
    ) {
        // What rounding takes from the weight of one block goes to the next.
        let (each, mut owed) =
            ((i64::from(total) << 32) / pass.windows.complete().max(1) as i64, 1 << 31);
        for start in pass.starts(BLOCK) {
            let mut cells = [[0; LANES]; VECTORS];
            let [rows, columns] = blocks(simd, [self, across], pass.windows, start);
            for v in 0..VECTORS {
                (bin(rows[v], SIDE) << SIDE.ilog2() | bin(columns[v], SIDE))
                    .store_array(&mut cells[v]);
            }
            let (groups, weight) =
                ((pass.windows.count - start).div_ceil(GROUP), (owed + each) >> 32);
            owed += each - (weight << 32);
            for group in cells.as_flattened().as_chunks::<GROUP>().0.iter().take(groups) {
                for &cell in group {
                    let cell = &mut weights.as_flattened_mut()[cell as usize % (SIDE * SIDE)];
                    *cell = cell.wrapping_add(weight as i32);
                }
            }
        }
    }

    /// Lists the windows that score between -1 and 1, giving up once there are more than `most`.
    /// Also counts those that score less.
    pub fn near_zero(&self, pass: Pass, most: usize) -> (Vec<u32>, usize) {
        let mut near = Vec::new();
        let (count, below) = vectorized!(simd => self.near_zero_with(simd, pass, most, &mut near));
        near.truncate(count);
        (near, below)
    }

    #[inline(always)]
    fn near_zero_with<S: Simd>(
        &self,
        simd: S,
        pass: Pass,
        most: usize,
        near: &mut Vec<u32>,
    ) -> (usize, usize) {
        let (mut count, mut below) = (0, i32x16::splat(simd, 0));
        let lanes = S::u32s::from_fn(simd, |lane| lane as u32);
        for start in pass.starts(BLOCK) {
            let (mut block, mut nearest) = ([[0.0; LANES]; VECTORS], Vector::splat(simd, 1.0));
            for (scores, sizes) in self.block(simd, pass.windows, start).iter().zip(&mut block) {
                below -= scores.simd_le(-1.0).to_vector();
                nearest = nearest.min(scores.abs());
                scores.abs().store_array(sizes);
            }
            if !nearest.simd_lt(1.0).any_true() {
                continue;
            }
            if near.is_empty() {
                near.resize(pass.windows.count.min(most) + 2 * BLOCK, 0);
            }
            // A register at a time, since no instruction compresses across two.
            let (width, room) = (S::f32s::LEN, &mut near[count..][..2 * BLOCK]);
            let mut listed = 0;
            for (index, sizes) in block.as_flattened().chunks_exact(width).enumerate() {
                let close = S::f32s::from_slice(simd, sizes).simd_lt(1.0);
                let windows = lanes + (start + index * width) as u32;
                windows.compress(close).store_slice(&mut room[listed % BLOCK..][..width]);
                listed += close.to_bitmask().count_ones() as usize;
            }
            count += listed;
            if count > most {
                break;
            }
        }
        (count, below.reduce_sum() as usize)
    }
}

/// [`Projection::block`] of several projections, which share each load where registers allow.
#[inline(always)]
pub fn blocks<S: Simd, const N: usize>(
    simd: S,
    projections: [&Projection; N],
    windows: &Windows<f32>,
    start: usize,
) -> [[Vector<S>; VECTORS]; N] {
    let mut all = [[Vector::splat(simd, 0.0); VECTORS]; N];
    let columns = &windows.columns[..projections[0].filter.len().min(windows.dimension())];
    let filters = projections.map(|projection| &projection.filter[..columns.len()]);
    // Narrower registers are too few for the sums of more than one.
    let together = if S::f32s::LEN == LANES { N } else { 1 };
    for group in 0..N / together {
        for (j, column) in columns.iter().enumerate() {
            let values = load::<_, VECTORS>(simd, column, start);
            for n in group * together..(group + 1) * together {
                for v in 0..VECTORS {
                    all[n][v] = values[v].mul_add(filters[n][j], all[n][v]);
                }
            }
        }
    }
    for (scores, Projection { offset, gain, .. }) in all.iter_mut().zip(projections) {
        for scores in &mut *scores {
            *scores = scores.mul_add(*gain, -offset * gain);
        }
        if windows.count - start < BLOCK {
            let surplus = load::<_, VECTORS>(simd, &SURPLUS, BLOCK - (windows.count - start));
            for v in 0..VECTORS {
                scores[v] += surplus[v];
            }
        }
        if let Some(bits) = windows.broken.bits(start) {
            for (v, scores) in scores.iter_mut().enumerate() {
                *scores = replace_lanes(simd, *scores, bits >> (v * LANES), FAR);
            }
        }
    }
    all
}

#[inline(always)]
fn bin<S: Simd>(scores: Vector<S>, bins: usize) -> i32x16<S> {
    scores.max(0.0).min((bins - 1) as f32).to_int()
}

/// `vector`, with `value` in the lanes whose bits are set.
#[inline(always)]
pub fn replace_lanes<S: Simd>(simd: S, vector: Vector<S>, bits: u64, value: f32) -> Vector<S> {
    mask32x16::from_bitmask(simd, bits).select(Vector::splat(simd, value), vector)
}

/// The `N` vectors of a column from `start` on.
#[inline(always)]
pub fn load<S: Simd, const N: usize>(simd: S, column: &[f32], start: usize) -> [Vector<S>; N] {
    let (lanes, _) = column[start..start + N * LANES].as_chunks::<LANES>();
    let mut vectors = [Vector::splat(simd, 0.0); N];
    for v in 0..N {
        vectors[v] = Vector::load_array_ref(simd, &lanes[v]);
    }
    vectors
}

/// The register at `index` among `values`.
#[inline(always)]
pub fn register<S: Simd>(simd: S, values: &[f32], index: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[index * S::f32s::LEN..][..S::f32s::LEN])
}

/// The columns of windows that lie end to end, with room for any vector kernel.
pub fn padded_columns(windows: &[f32], dimension: usize) -> Vec<Vec<f32>> {
    let column = |j| windows.iter().skip(j).step_by(dimension).copied().chain([0.0; BLOCK]);
    (0..dimension).map(|j| column(j).collect()).collect()
}
