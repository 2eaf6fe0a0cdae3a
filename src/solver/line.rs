//! Exact search of the 0-1 objective along short lines through the space of planes.
//!
//! As a plane moves along a line, each window changes sides at one point. Only few do so nearby,
//! and comparing all pairs of those in vectors is quicker than sorting them.

use fearless_simd::prelude::*;

use super::ascent::Plane;
use super::seeds::arbitrary;
use crate::geometry::sample::Sample;
use crate::geometry::whitener::Whitener;
use crate::simd::{
    BLOCK, LANES, Projection, Vector, add_scaled, blocks, load, normalize, register, vectorized,
    zeros,
};

/// The most windows that may change sides along a line. Ties can put more near a plane.
const MOST_FLIPS: usize = 2 * BLOCK;

/// Moves `plane` to the best point of each of so many `lines` in turn, by up to `reach` pooled
/// standard deviations, and adds what it gains to its gap. The first line only moves the offset.
pub fn nudge(
    sample: &Sample,
    whitener: &Whitener,
    plane: &mut Plane,
    mut reach: f32,
    lines: usize,
) {
    let dimension = plane.normal.len();
    let (mut cut, mut filter) = (plane.cut(whitener), zeros(dimension));
    let mut flips = Flips { places: [0.0; _], gains: [0.0; _], count: 0 };
    // A turn of the normal, and last a rise of the offset.
    let mut direction = zeros(dimension + 1);
    for line in (0..lines).take_while(|_| sample.control.running()) {
        for (j, part) in direction.iter_mut().enumerate() {
            *part = if line == 0 { f32::from(j == dimension) } else { arbitrary(line, j) };
        }
        normalize(&mut direction);
        let (turn, rise) = (&direction[..dimension], direction[dimension]);
        let offset = rise + whitener.filter(turn, &mut filter);
        let motion = Projection { filter: &filter, offset, gain: 1.0 };
        let margin = cut.projection(reach);
        let Some((place, gain)) = vectorized!(simd => flips.best(simd, sample, margin, motion))
        else {
            reach /= 4.0;
            continue;
        };
        if gain > 0.0 {
            add_scaled(&mut cut.filter, place * reach, &filter);
            add_scaled(&mut plane.normal, place * reach, turn);
            cut.offset += place * reach * offset;
            plane.offset += place * reach * rise;
            plane.gap += gain;
        }
    }
    plane.offset /= normalize(&mut plane.normal).max(f32::MIN_POSITIVE);
}

/// The windows that change sides between -1 and 1 on a line.
struct Flips {
    /// Where each does.
    places: [f32; MOST_FLIPS + 2 * BLOCK],
    /// What the gap gains when the plane passes there, going up.
    gains: [f32; MOST_FLIPS + 2 * BLOCK],
    count: usize,
}

impl Flips {
    /// The `t` at which the plane `margin + t * motion` has the largest gap, and its gain over
    /// `t = 0`; unless too many windows change sides.
    #[inline(always)]
    fn best<S: Simd>(
        &mut self,
        simd: S,
        sample: &Sample,
        margin: Projection,
        motion: Projection,
    ) -> Option<(f32, f32)> {
        self.list(simd, sample, margin, motion)?;
        // The spare lanes stand for the line's lower end, and one of them for its middle.
        self.places[self.count..][..2 * LANES].fill(-1.0);
        self.places[self.count + 1] = 0.0;
        let (places, gains) = (&self.places[..self.count], &self.gains[..self.count]);
        let (mut best, mut from, mut at_zero) = (f32::MIN, 0.0, 0.0);
        for first in (0..self.count + 2).step_by(LANES) {
            let [candidates] = load(simd, &self.places, first);
            let mut sums = [Vector::splat(simd, 0.0); 2];
            for (&place, &gain) in places.iter().zip(gains) {
                sums = [sums[1], candidates.simd_ge(place).select(sums[0] + gain, sums[0])];
            }
            let sums = sums[0] + sums[1];
            let most = sums.reduce_max();
            if most > best {
                let lane = sums.simd_eq(most).to_bitmask().trailing_zeros() as usize;
                (best, from) = (most, self.places[first + lane % LANES]);
            }
            at_zero = sums.to_array()[(self.count + 1) % LANES];
        }
        let mut next = Vector::splat(simd, 1.0);
        for first in (0..self.count).step_by(LANES) {
            let [places] = load(simd, &self.places, first);
            next = places.simd_gt(from).select(places.min(next), next);
        }
        Some((from.midpoint(next.reduce_min()), best - at_zero))
    }

    #[inline(always)]
    fn list<S: Simd>(
        &mut self,
        simd: S,
        sample: &Sample,
        margin: Projection,
        motion: Projection,
    ) -> Option<()> {
        let mut count = 0;
        for (side, pass) in sample.passes().into_iter().enumerate() {
            let weight = S::f32s::splat(simd, [1.0, -1.0][side] / sample.totals[side] as f32);
            for start in pass.starts(BLOCK) {
                let [margins, speeds] = blocks(simd, [&margin, &motion], pass.windows, start);
                let (places, gains) =
                    (&mut self.places[count..][..2 * BLOCK], &mut self.gains[count..][..2 * BLOCK]);
                let (width, mut listed) = (S::f32s::LEN, 0);
                for (margins, speeds) in margins.iter().zip(&speeds) {
                    // A register at a time, since no instruction compresses across two.
                    for index in 0..LANES / width {
                        let margins = register(simd, margins.as_slice(), index);
                        let speeds = register(simd, speeds.as_slice(), index);
                        // Lanes without a window are equally far under both.
                        let (near, place) = (margins.abs().simd_lt(speeds.abs()), listed % BLOCK);
                        (-margins / speeds)
                            .compress(near)
                            .store_slice(&mut places[place..][..width]);
                        let signed = speeds.simd_gt(0.0).select(weight, -weight);
                        signed.compress(near).store_slice(&mut gains[place..][..width]);
                        listed += near.to_bitmask().count_ones() as usize;
                    }
                }
                count += listed;
                if count > MOST_FLIPS {
                    return None;
                }
            }
        }
        self.count = count;
        Some(())
    }
}
