//! The subproblem of a block of variables, solved by SMO with second-order selection (Fan, Chen and
//! Lin, 2005).

use fearless_simd::{prelude::*, u32x16};

use super::TOLERANCE;
use super::distinct::Distinct;
use super::variables::{BARRED, Variables, lanes};
use crate::data::aligned::Aligned;
use crate::kernel::rows::Kernel;
use crate::runtime::cancel::Control;
use crate::simd::{BLOCK, LANES, Vector, vectorized};

/// The most variables in a block; a power of two whose kernel rows fit in a megabyte.
pub const MOST_MEMBERS: usize = 512;
/// A block is left once its violation has fallen by this factor: others would undo finer work.
const GAIN: f32 = 2.5;
/// The curvature assumed between windows that the kernel cannot tell apart.
const FLAT: f32 = 1e-7;
/// A backstop. Well-posed problems take a few steps per variable.
const STEPS_PER_VARIABLE: usize = 8;

/// Space that each round uses again. Its arrays are padded with variables that cannot move.
pub struct Block<'a> {
    kernel: &'a Kernel,
    control: &'a Control,
    /// The variables in use, with the padding.
    size: usize,
    values: Vec<f32>,
    limits: Vec<f32>,
    slopes: Aligned<f32>,
    /// [`BARRED`] where a variable cannot fall, and where it cannot rise; else 0.
    barriers: [Aligned<f32>; 2],
    diagonal: Aligned<f32>,
    /// The kernel rows computed so far, in that order.
    rows: Aligned<f32>,
}

impl<'a> Block<'a> {
    /// An empty block.
    pub fn new(kernel: &'a Kernel, control: &'a Control) -> Self {
        let zeros = || Aligned::zeros(MOST_MEMBERS);
        Self {
            kernel,
            control,
            size: 0,
            values: Vec::new(),
            limits: Vec::new(),
            slopes: zeros(),
            barriers: [zeros(), zeros()],
            diagonal: zeros(),
            rows: zeros(),
        }
    }

    /// Improves the `chosen` variables by [`GAIN`], or to the end if they are all, and returns
    /// their values.
    pub fn improve(&mut self, all: &Variables, chosen: &[usize], distinct: &Distinct) -> &[f32] {
        self.size = chosen.len().max(1).next_multiple_of(BLOCK);
        if self.rows.len() < self.size * self.size {
            self.rows = Aligned::zeros(self.size * self.size);
        }
        self.limits = chosen.iter().map(|&index| all.limits[index]).collect();
        self.values.resize(chosen.len(), 0.0);
        self.barriers.iter_mut().for_each(|barriers| barriers.fill(BARRED));
        for (i, &index) in chosen.iter().enumerate() {
            self.set(i, all.values[index]);
            self.slopes[i] = all.slopes[index];
            self.diagonal[i] = self.kernel.diagonal(distinct.centre(index));
        }
        let columns = distinct.columns(chosen.iter().copied());
        let columns: Vec<&[f32]> = columns.each().collect();
        let gain = if chosen.len() < distinct.multiples.len() { GAIN } else { f32::INFINITY };
        vectorized!(simd => self.take_steps(simd, gain, chosen, distinct, &columns));
        &self.values
    }

    #[inline(always)]
    fn set(&mut self, i: usize, value: f32) {
        self.values[i] = value;
        self.barriers[0][i] = if value > self.limits[i].min(0.0) { 0.0 } else { BARRED };
        self.barriers[1][i] = if value < self.limits[i].max(0.0) { 0.0 } else { BARRED };
    }

    #[inline(always)]
    fn take_steps<S: Simd>(
        &mut self,
        simd: S,
        gain: f32,
        chosen: &[usize],
        distinct: &Distinct,
        columns: &[&[f32]],
    ) {
        let (mut starts, mut filled) = (vec![None; chosen.len()], 0);
        let (mut best, mut violation) = self.advance(simd, 0.0, [0, 0]);
        let enough = (violation / gain).max(TOLERANCE / 2.0);
        for _ in 0..STEPS_PER_VARIABLE * self.size {
            if violation <= enough || !self.control.running() {
                break;
            }
            // The variable that rises and the one that falls, and where their rows start.
            let (mut pair, mut rows) = ([best; 2], [0; 2]);
            for way in 0..2 {
                if way == 1 {
                    pair[1] = self.partner(simd, best, rows[0]);
                }
                // Only slopes that overflowed can let the padding win.
                let Some(start) = starts.get_mut(pair[way]) else { return };
                if start.is_none() {
                    let row = &mut self.rows[filled..][..self.size];
                    self.kernel.row(simd, distinct.centre(chosen[pair[way]]), columns, row);
                    (*start, filled) = (Some(filled), filled + self.size);
                }
                rows[way] = start.unwrap_or(0);
            }
            let [i, j] = pair;
            let curvature = self.diagonal[i] + self.diagonal[j] - 2.0 * self.rows[rows[0] + j];
            let (high, low) = (self.limits[i].max(0.0), self.limits[j].min(0.0));
            let (up, down) = (high - self.values[i], self.values[j] - low);
            let ideal = (self.slopes[i] - self.slopes[j]) / curvature.max(FLAT);
            let step = ideal.min(up).min(down).max(0.0);
            self.set(i, if step == up { high } else { self.values[i] + step });
            self.set(j, if step == down { low } else { self.values[j] - step });
            (best, violation) = self.advance(simd, step, rows);
        }
    }

    /// Moves the slopes by a step from one variable to another. Returns the variable that would
    /// best rise next, and the largest violation.
    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        simd: S,
        step: f32,
        [gaining, losing]: [usize; 2],
    ) -> (usize, f32) {
        let mut best = Argmax::new(simd);
        let mut lowest = Vector::splat(simd, BARRED);
        let rows = lanes(simd, &self.rows[gaining..]).zip(lanes(simd, &self.rows[losing..]));
        let barriers = lanes(simd, &self.barriers[0]).zip(lanes(simd, &self.barriers[1]));
        for ((slopes, (gaining, losing)), (falling, rising)) in
            self.slopes[..self.size].as_chunks_mut().0.iter_mut().zip(rows).zip(barriers)
        {
            let moved = (losing - gaining).mul_add(step, Vector::load_array_ref(simd, slopes));
            moved.store_array(slopes);
            best.see(moved - rising);
            lowest = lowest.min(moved + falling);
        }
        let index = best.index();
        (index, self.slopes[index] - self.barriers[1][index] - lowest.reduce_min())
    }

    /// The variable whose fall, against the rise of `i`, gains most. No step goes much beyond the
    /// limit of `i`, however flat its way is.
    #[inline(always)]
    fn partner<S: Simd>(&self, simd: S, i: usize, row: usize) -> usize {
        let mut best = Argmax::new(simd);
        let (own_slope, own) = (Vector::splat(simd, self.slopes[i]), self.diagonal[i]);
        let slopes = lanes(simd, &self.slopes[..self.size]).zip(lanes(simd, &self.barriers[0]));
        let stiffness = 0.5 / self.limits[i].abs();
        for ((slope, falling), (shared, itself)) in
            slopes.zip(lanes(simd, &self.rows[row..]).zip(lanes(simd, &self.diagonal)))
        {
            let lead = (own_slope - slope - falling).max(0.0);
            // The 1e-20 keeps `Argmax`'s tags from making subnormals of zeros.
            best.see(
                lead.mul_add(lead, 1e-20)
                    / shared.mul_add(-2.0, itself + own).max(FLAT).max(lead * stiffness),
            );
        }
        best.index()
    }
}

/// A running maximum whose values carry their positions in their lowest bits.
struct Argmax<S: Simd> {
    best: Vector<S>,
    positions: u32x16<S>,
}

impl<S: Simd> Argmax<S> {
    const TAG: u32 = MOST_MEMBERS as u32 - 1;

    #[inline(always)]
    fn new(simd: S) -> Self {
        Self {
            best: Vector::splat(simd, f32::MIN),
            positions: u32x16::load_array(simd, std::array::from_fn(|lane| lane as u32)),
        }
    }

    #[inline(always)]
    fn see(&mut self, values: Vector<S>) {
        self.best =
            self.best.max(Vector::from_bits(values.to_bits() & !Self::TAG | self.positions));
        self.positions += LANES as u32;
    }

    #[inline(always)]
    fn index(&self) -> usize {
        (self.best.reduce_max().to_bits() & Self::TAG) as usize
    }
}
