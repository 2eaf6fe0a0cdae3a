//! Sums over windows of a loss and of its gradient: the pass that every solver repeats.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::project::{FAR, SURPLUS, VECTORS};
use super::{BLOCK, LANES, Pass, Projection, Vector, Width, load, register, with_width};
use crate::data::aligned::OnLine;
use crate::data::windows::Windows;

/// Windows summed in `f32` before the sums move to `f64` and the stop flag is read.
const CHUNK: usize = 64 * BLOCK;
/// Up to so many coordinates, a step waits for the sums of the one before; above, for its score.
const FEW_COORDINATES: usize = 4;

/// What a solver sums over windows, as a function of their margins.
///
/// Both parts must be 0 for a huge positive margin.
pub trait Loss {
    /// Each window's weight in the gradient, and its cost.
    fn weight_and_cost<S: Simd>(simd: S, margin: S::f32s) -> (S::f32s, S::f32s);
}

/// Sums that [`Projection::accumulate`] adds to.
#[derive(Clone, Debug)]
pub struct Gradient {
    /// The weighted sum of the windows.
    pub windows: Vec<f64>,
    /// The sum of the weights.
    pub weight: f64,
}

impl Gradient {
    /// Zero sums for windows of `dimension` coordinates.
    pub fn new(dimension: usize) -> Self {
        Self { windows: vec![0.0; dimension], weight: 0.0 }
    }

    /// Sets the sums to zero.
    pub fn clear(&mut self) {
        self.windows.fill(0.0);
        self.weight = 0.0;
    }
}

/// A [`Gradient`] within a kernel, with the space for its sums by lane.
pub struct Sums<W: Width> {
    /// The weighted sum of the windows.
    pub windows: W::Each<f64>,
    /// The sum of the weights.
    pub weight: f64,
    /// Narrow windows keep theirs in registers.
    lanes: Vec<Lanes>,
    width: W,
}

type Lanes = OnLine<[f32; LANES]>;

impl<W: Width> Sums<W> {
    /// Zero sums.
    #[inline(always)]
    pub fn new(width: W) -> Self {
        let windows = width.each(|_| 0.0);
        let lanes = vec![Lanes::default(); if W::NARROW { 0 } else { windows.as_ref().len() }];
        Self { windows, weight: 0.0, lanes, width }
    }

    /// Sets the sums to zero.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.windows.as_mut().fill(0.0);
        self.weight = 0.0;
    }
}

/// The windows of one series in a sum.
#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    /// The windows.
    pub pass: Pass<'a>,
    /// What turns their scores into margins: 1 or -1.
    pub sign: f32,
    /// The weight of each, which is not 0.
    pub factor: f64,
}

impl Projection<'_> {
    /// Adds `factor` times the loss-weighted windows to `gradient`, and returns the total cost.
    pub fn accumulate<L: Loss>(&self, pass: Pass, factor: f64, gradient: &mut Gradient) -> f64 {
        with_width!(pass.windows.dimension(), width => {
            vectorized!(simd => self.accumulate_into::<_, L, _>(simd, width, pass, factor, gradient))
        })
    }

    #[inline(always)]
    fn accumulate_into<S: Simd, L: Loss, W: Width>(
        &self,
        simd: S,
        width: W,
        pass: Pass,
        factor: f64,
        gradient: &mut Gradient,
    ) -> f64 {
        let mut sums = Sums::new(width);
        let side = [Side { pass, sign: 1.0, factor }];
        let [cost] = self.accumulate_with::<_, L, W, 1>(simd, &side, &mut sums);
        for (total, sum) in gradient.windows.iter_mut().zip(sums.windows.as_ref()) {
            *total += sum;
        }
        gradient.weight += sums.weight;
        cost
    }

    /// [`accumulate`](Self::accumulate) over several sides, within a kernel. Returns their costs.
    #[inline(always)]
    pub fn accumulate_with<S: Simd, L: Loss, W: Width, const SIDES: usize>(
        &self,
        simd: S,
        sides: &[Side; SIDES],
        sums: &mut Sums<W>,
    ) -> [f64; SIDES] {
        let (width, zero) = (sums.width, Vector::splat(simd, 0.0));
        // A local copy is what the compiler keeps in registers.
        let mut local = W::NARROW.then(|| width.each(|_| Lanes::default()));
        let windows = local.as_mut().map_or(&mut sums.lanes[..], |lanes| lanes.as_mut());
        let mut lanes = ByLane { windows, weight: zero, cost: zero, factor: sides[0].factor };
        let mut costs = [0.0; SIDES];
        for (&Side { pass, sign, factor }, cost) in sides.iter().zip(&mut costs) {
            // Adding across lanes costs as much as a short pass, so the next side goes on in them.
            lanes.rescale(simd, factor);
            let (margin, count) =
                (Projection { gain: self.gain * sign, ..*self }, pass.windows.count);
            for start in pass.starts(CHUNK) {
                if start > 0 {
                    lanes.drain(simd, sums.windows.as_mut(), &mut sums.weight);
                }
                let chunk = start..count.min(start + CHUNK);
                // The narrow loop is so short that even a look for gaps would slow it down.
                match pass.windows.broken.count() {
                    _ if !W::NARROW => lanes.add_wide::<L>(simd, margin, pass.windows, chunk),
                    0 => lanes.add_narrow::<L, W, false>(simd, width, margin, pass.windows, chunk),
                    _ => lanes.add_narrow::<L, W, true>(simd, width, margin, pass.windows, chunk),
                }
                *cost += f64::from(std::mem::replace(&mut lanes.cost, zero).reduce_sum());
            }
        }
        lanes.drain(simd, sums.windows.as_mut(), &mut sums.weight);
        costs
    }
}

#[inline(always)]
fn set_register<S: Simd>(values: &mut [f32], index: usize, register: S::f32s) {
    register.store_slice(&mut values[index * S::f32s::LEN..][..S::f32s::LEN]);
}

/// Sums whose lanes are still apart. Those of the windows and the weights lack their `factor`.
struct ByLane<'a, S: Simd> {
    windows: &'a mut [Lanes],
    weight: Vector<S>,
    cost: Vector<S>,
    factor: f64,
}

impl<S: Simd> ByLane<'_, S> {
    /// Adds windows a block at a time, each of which is read once to score it and once to sum it.
    #[inline(always)]
    fn add_wide<L: Loss>(
        &mut self,
        simd: S,
        margin: Projection,
        windows: &Windows<f32>,
        chunk: Range<usize>,
    ) {
        let mut totals = [self.weight, self.cost];
        for start in chunk.step_by(BLOCK) {
            let mut weights = margin.block(simd, windows, start);
            for margin in &mut weights {
                let mut costs = *margin;
                for index in 0..LANES / S::f32s::LEN {
                    let (weight, cost) =
                        L::weight_and_cost(simd, register(simd, margin.as_slice(), index));
                    set_register::<S>(margin.as_mut_slice(), index, weight);
                    set_register::<S>(costs.as_mut_slice(), index, cost);
                }
                totals = [totals[0] + *margin, totals[1] + costs];
            }
            if S::f32s::LEN < LANES {
                // Sent to memory, they leave the few registers to the weights.
                std::hint::black_box(&mut totals);
            }
            for (column, OnLine(lanes)) in windows.columns.iter().zip(&mut *self.windows) {
                let values = load::<_, VECTORS>(simd, column, start);
                let mut sum = Vector::load_array_ref(simd, lanes);
                for v in 0..VECTORS {
                    sum = values[v].mul_add(weights[v], sum);
                }
                sum.store_array(lanes);
            }
        }
        [self.weight, self.cost] = totals;
    }

    /// Adds windows a register at a time, so that they stay in registers, as do all sums. Where a
    /// vector takes several, each gets a pass of its own.
    #[inline(always)]
    fn add_narrow<L: Loss, W: Width, const GAPS: bool>(
        &mut self,
        simd: S,
        width: W,
        margin: Projection,
        windows: &Windows<f32>,
        chunk: Range<usize>,
    ) {
        // Of one length, the columns need no check of their bounds.
        let (first, steps) = (chunk.start / LANES, chunk.len().div_ceil(LANES));
        let columns = width.each(|j| &windows.columns[j].as_chunks::<LANES>().0[first..][..steps]);
        let filter = width.each(|j| margin.filter[j] * margin.gain);
        let (zero, few) = (S::f32s::splat(simd, 0.0), filter.as_ref().len() <= FEW_COORDINATES);
        let (base, far) = (zero - margin.offset * margin.gain, S::f32s::splat(simd, FAR));
        let surplus = &SURPLUS[BLOCK - 1 - (chunk.len() - 1) % LANES..][..LANES];
        // Two scores or two sums take turns, so that neither waits for its last addition. CPUs with
        // narrower registers have too few of them for two sums.
        let rests = few && S::f32s::LEN == LANES;
        // Unrolled, each pass would hold the others' sums in registers, and spill its own.
        let passes = LANES / S::f32s::LEN;
        let opaque = if passes > 1 { std::hint::black_box(passes) } else { 1 };
        for index in (0..opaque).map(|index| index % passes) {
            let last = base + register(simd, surplus, index);
            let mut total_weight = register(simd, self.weight.as_slice(), index);
            let mut total_cost = register(simd, self.cost.as_slice(), index);
            let (mut sums, mut resting) = (width.each(|_| zero), width.each(|_| zero));
            for (sum, OnLine(lanes)) in sums.as_mut().iter_mut().zip(&*self.windows) {
                *sum = register(simd, lanes, index);
            }
            for step in 0..steps {
                let mut parts = [if step + 1 < steps { base } else { last }, zero];
                if GAPS && let Some(bits) = windows.broken.bits(chunk.start + step * LANES) {
                    let broken = S::mask32s::from_bitmask(simd, bits >> (index * S::f32s::LEN));
                    parts[0] = broken.select(far, parts[0]);
                }
                for (j, (column, &coefficient)) in
                    columns.as_ref().iter().zip(filter.as_ref()).enumerate()
                {
                    let part = &mut parts[if few { 0 } else { j % 2 }];
                    *part = register(simd, &column[step], index).mul_add(coefficient, *part);
                }
                let margins = if few { parts[0] } else { parts[0] + parts[1] };
                let (weight, cost) = L::weight_and_cost(simd, margins);
                (total_weight, total_cost) = (total_weight + weight, total_cost + cost);
                let turns = sums.as_mut().iter_mut().zip(resting.as_mut());
                for (column, (sum, resting)) in columns.as_ref().iter().zip(turns) {
                    let added = register(simd, &column[step], index).mul_add(weight, *sum);
                    *sum = if rests { std::mem::replace(resting, added) } else { added };
                }
            }
            set_register::<S>(self.weight.as_mut_slice(), index, total_weight);
            set_register::<S>(self.cost.as_mut_slice(), index, total_cost);
            let turns = sums.as_ref().iter().zip(resting.as_ref());
            for (OnLine(lanes), (&sum, &resting)) in self.windows.iter_mut().zip(turns) {
                set_register::<S>(lanes, index, if rests { sum + resting } else { sum });
            }
        }
    }

    /// Keeps the same sums under another factor.
    #[inline(always)]
    fn rescale(&mut self, simd: S, factor: f64) {
        let ratio = (std::mem::replace(&mut self.factor, factor) / factor) as f32;
        self.weight *= ratio;
        for OnLine(lanes) in &mut *self.windows {
            (Vector::load_array_ref(simd, lanes) * ratio).store_array(lanes);
        }
    }

    /// Moves the sums to their totals.
    #[inline(always)]
    fn drain(&mut self, simd: S, windows: &mut [f64], weight: &mut f64) {
        for (total, lanes) in windows.iter_mut().zip(&mut *self.windows) {
            *total += self.factor
                * f64::from(Vector::load_array(simd, std::mem::take(lanes).0).reduce_sum());
        }
        *weight += self.factor * f64::from(self.weight.reduce_sum());
        self.weight = Vector::splat(simd, 0.0);
    }
}
