//! The variables of the dual problem, the stopping rule, and the choice of the next block.

use fearless_simd::{i32x16, prelude::*, u32x16};

use super::TOLERANCE;
use crate::data::aligned::Aligned;
use crate::kernel::rows::STEP;
use crate::simd::{LANES, Vector, load, vectorized};

/// Keeps a variable out of the running in a direction in which it cannot move.
pub const BARRED: f32 = 1e30;
/// A duality gap that ends the long tail of rounds in which the objective barely moves.
const RELATIVE_GAP: f32 = 5e-4;
/// Halvings of the range of intercepts.
const BISECTIONS: usize = 7;
/// The bits of an urgency that are too fine to choose by.
const IGNORED_BITS: u32 = 18;
/// The golden ratio's part of `2^32`, whose multiples spread evenly.
const GOLDEN: u32 = 0x9E37_79B9;

/// One per distinct window, and then some that cannot move.
pub struct Variables {
    /// Each lies between 0 and its limit.
    pub values: Aligned<f32>,
    /// Their signs are the labels.
    pub limits: Aligned<f32>,
    /// The decision function, without its intercept.
    pub scores: Aligned<f32>,
    /// The derivatives of the objective, as of the last choice.
    pub slopes: Aligned<f32>,
    /// How far each can fall, and how far it can rise.
    rooms: [Aligned<f32>; 2],
    /// Integers that order as the claims to a place in the next block do.
    urgencies: Aligned<i32>,
}

impl Variables {
    /// Variables at 0.
    pub fn new(limits: impl ExactSizeIterator<Item = f32>) -> Self {
        let size = limits.len().next_multiple_of(STEP);
        let zeros = || Aligned::zeros(size);
        let mut all = Self {
            values: zeros(),
            limits: zeros(),
            scores: zeros(),
            slopes: zeros(),
            rooms: [zeros(), zeros()],
            urgencies: Aligned::zeros(size),
        };
        all.limits.iter_mut().zip(limits).for_each(|(place, limit)| *place = limit);
        all
    }

    /// The value of the objective.
    pub fn objective(&self) -> f64 {
        let parts = self.values.iter().zip(&*self.scores);
        parts.map(|(&value, &score)| f64::from(value.abs() - value * score / 2.0)).sum()
    }

    /// How much of their limits the `chosen` variables would use up with these `values`.
    pub fn share_of_limits(&self, chosen: &[usize], values: &[f32]) -> f32 {
        values.iter().map(|value| value.abs()).sum::<f32>()
            / chosen.iter().map(|&index| self.limits[index].abs()).sum::<f32>()
    }

    /// Up to `size` variables for the next block. `None` if no pair violates optimality by more
    /// than [`TOLERANCE`], or if the duality gap shows the objective to be near its maximum.
    pub fn choose(&mut self, size: usize, round: usize) -> Option<Vec<usize>> {
        vectorized!(simd => self.choose_with(simd, size, round))
    }

    #[inline(always)]
    fn choose_with<S: Simd>(&mut self, simd: S, size: usize, round: usize) -> Option<Vec<usize>> {
        let ([bottom, top], objective) = self.refresh(simd);
        if top - bottom <= TOLERANCE {
            return None;
        }
        // At first all intercepts between the labels are as good, and only 0 favours neither.
        let intercept = if round == 0 { 0.0 } else { self.intercept(simd, [bottom, top]) };
        if self.rank(simd, intercept, round) <= RELATIVE_GAP * objective {
            return None;
        }
        let mut chosen = self.most_urgent(simd, size - 2);
        // With the worst pair, a block is sure to gain.
        for (rooms, extreme) in self.rooms.iter().zip([bottom, top]) {
            for (index, (room, slope)) in
                lanes(simd, rooms).zip(lanes(simd, &self.slopes)).enumerate()
            {
                let bits = (room.simd_gt(0.0) & slope.simd_eq(extreme)).to_bitmask();
                if bits != 0 {
                    let index = index * LANES + bits.trailing_zeros() as usize;
                    if let Err(place) = chosen.binary_search(&index) {
                        chosen.insert(place, index);
                    }
                    break;
                }
            }
        }
        Some(chosen)
    }

    /// Updates the slopes and rooms. Returns the least slope of a variable that can fall, the
    /// greatest of one that can rise, and the objective.
    #[inline(always)]
    fn refresh<S: Simd>(&mut self, simd: S) -> ([f32; 2], f32) {
        let (one, barred) = (Vector::splat(simd, 1.0), Vector::splat(simd, BARRED));
        let (mut bottom, mut top, mut objective) = (barred, -barred, Vector::splat(simd, 0.0));
        for start in (0..self.values.len()).step_by(LANES) {
            let ([value], [limit]) =
                (load(simd, &self.values, start), load(simd, &self.limits, start));
            let [score] = load(simd, &self.scores, start);
            let (slope, down, up) =
                (one.copysign(limit) - score, value - limit.min(0.0), limit.max(0.0) - value);
            bottom = bottom.min(down.simd_gt(0.0).select(slope, barred));
            top = top.max(up.simd_gt(0.0).select(slope, -barred));
            objective += value.abs() - value * score * 0.5;
            slope.store_slice(&mut self.slopes[start..start + LANES]);
            down.store_slice(&mut self.rooms[0][start..start + LANES]);
            up.store_slice(&mut self.rooms[1][start..start + LANES]);
        }
        ([bottom.reduce_min(), top.reduce_max()], objective.reduce_sum())
    }

    /// About the intercept of the least duality gap: the variables above it have as much room to
    /// rise as those below it have to fall.
    #[inline(always)]
    fn intercept<S: Simd>(&self, simd: S, [mut low, mut high]: [f32; 2]) -> f32 {
        for _ in 0..BISECTIONS {
            let (middle, mut excess) = (low.midpoint(high), Vector::splat(simd, 0.0));
            let rooms = lanes(simd, &self.rooms[0]).zip(lanes(simd, &self.rooms[1]));
            for (slope, (down, up)) in lanes(simd, &self.slopes).zip(rooms) {
                excess += slope.simd_gt(middle).select(up, -down);
            }
            if excess.reduce_sum() > 0.0 { low = middle } else { high = middle }
        }
        low.midpoint(high)
    }

    /// Sets the urgencies, and returns the duality gap.
    ///
    /// The worst violators lie close together, so a block of only those would be settled by moving
    /// a few. Each violation is therefore divided by a number that looks random, which gives it a
    /// chance in proportion. Places that are left go to the variables nearest to violating.
    #[inline(always)]
    fn rank<S: Simd>(&mut self, simd: S, intercept: f32, round: usize) -> f32 {
        let (mut gap, barred) = (Vector::splat(simd, 0.0), Vector::splat(simd, -BARRED));
        let counters = u32x16::load_array(simd, std::array::from_fn(|lane| lane as u32));
        let mut draws = (counters + (round * 7919) as u32) * GOLDEN;
        let rooms = lanes(simd, &self.rooms[0]).zip(lanes(simd, &self.rooms[1]));
        let urgencies = self.urgencies.as_chunks_mut().0;
        for ((slope, (down, up)), place) in lanes(simd, &self.slopes).zip(rooms).zip(urgencies) {
            let lead = slope - intercept;
            gap += (up * lead).max(-down * lead);
            let violation =
                up.simd_gt(0.0).select(lead, barred).max(down.simd_gt(0.0).select(-lead, barred));
            let draw = Vector::from_bits(draws >> 9 | 1f32.to_bits()) - 0.999;
            draws += GOLDEN.wrapping_mul(LANES as u32);
            let bits: i32x16<S> = violation.max(violation / draw).bitcast();
            (bits ^ (bits >> 31 & i32::MAX)).store_array(place);
        }
        gap.reduce_sum()
    }

    /// At most `most` variables that can move, in order.
    #[inline(always)]
    fn most_urgent<S: Simd>(&self, simd: S, most: usize) -> Vec<usize> {
        let urgencies = self.urgencies.as_chunks().0;
        // The lowest floor that few enough exceed, a bit at a time.
        let mut floor = i32::MAX;
        for bit in (IGNORED_BITS..32).rev() {
            let (lower, mut count) = (floor.wrapping_sub(1 << bit), i32x16::splat(simd, 0));
            for urgency in urgencies {
                count -= i32x16::load_array_ref(simd, urgency).simd_gt(lower).to_vector();
            }
            if count.reduce_sum() as usize <= most {
                floor = lower;
            }
        }
        // Those that cannot move are below this.
        let floor = floor.max(!((BARRED / 2.0).to_bits() as i32));
        let mut chosen = Vec::with_capacity(most + 2);
        for (index, urgency) in urgencies.iter().enumerate() {
            let mut bits = i32x16::load_array_ref(simd, urgency).simd_gt(floor).to_bitmask();
            while bits != 0 {
                chosen.push(index * LANES + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
        chosen
    }
}

/// The whole vectors of `values`.
#[inline(always)]
pub fn lanes<S: Simd>(simd: S, values: &[f32]) -> impl Iterator<Item = Vector<S>> {
    values.as_chunks().0.iter().map(
        #[inline(always)]
        move |lanes| Vector::load_array_ref(simd, lanes),
    )
}
