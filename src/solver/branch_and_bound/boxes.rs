//! Boxes of halfspaces in a chart, and what floating point can prove about them.

use std::sync::Arc;

use fearless_simd::{f64x8, i64x8, prelude::*, u32x8};

use super::chart::Chart;
use super::cloud::{Coordinates, MAX_DIMENSION, Point, difference, dot, larger, normal, size};
use crate::simd::{SET_BITS, vectorized};

/// Evaluates a kernel, with the dimension of some open points as the constant `$d`.
macro_rules! in_dimension {
    ($open:expr, $d:ident, $simd:pat => $body:expr) => {
        if $open.dimension == 2 {
            const $d: usize = 2;
            vectorized!($simd => $body)
        } else {
            const $d: usize = 3;
            vectorized!($simd => $body)
        }
    };
}

const LANES: usize = 8;

/// White points lie mostly within a layer this thick, so a thicker one holds no more.
const CLOUD_THICKNESS: f64 = 5.0;
/// Bins this fine loosen a bound far less than the box's normals do.
const BINS_PER_RADIUS: f64 = 5.0;
/// More bins would cost as much to scan as their points to count.
const POINTS_PER_BIN: usize = 3;
const FEWEST_BINS: usize = 16;
/// The most bins of a bound, whose table must stay in the cache.
const MOST_BINS: usize = 1 << 14;

/// A vector's worth of points, by coordinate. Surplus ones weigh nothing.
#[derive(Clone, Copy, Debug, Default)]
struct Block {
    coordinates: [[f64; LANES]; MAX_DIMENSION],
    weights: [i64; LANES],
    indices: [u32; LANES],
}

/// The points that some halfspaces of a box hold and others do not.
#[derive(Debug)]
pub struct OpenPoints {
    blocks: Vec<Block>,
    count: usize,
    dimension: usize,
    error: f64,
    /// The weight of the other points that all of them hold.
    pub held: i64,
}

impl OpenPoints {
    /// All points.
    pub fn all(points: &[Point], chart: &Chart, dimension: usize) -> Self {
        let mut blocks = vec![Block::default(); points.len().div_ceil(LANES)];
        for (index, (point, image)) in points.iter().zip(&chart.images).enumerate() {
            let (block, lane) = (&mut blocks[index / LANES], index % LANES);
            (0..MAX_DIMENSION).for_each(|j| block.coordinates[j][lane] = image[j]);
            (block.weights[lane], block.indices[lane]) = (point.weight, index as u32);
        }
        Self { blocks, count: points.len(), dimension, error: chart.error, held: 0 }
    }

    /// Their number.
    pub fn len(&self) -> usize {
        self.count
    }

    /// The index, among all points, of the one at `position`.
    pub fn index(&self, position: usize) -> usize {
        self.blocks[position / LANES].indices[position % LANES] as usize
    }

    /// The chart's image of the point at `position`.
    pub fn image(&self, position: usize) -> Coordinates {
        self.blocks[position / LANES].coordinates.each_ref().map(|lanes| lanes[position % LANES])
    }

    /// Only the points at `positions`, with `held` the weight of the others that are held.
    pub fn subset(&self, positions: &[u32], held: i64) -> Self {
        let blocks = in_dimension!(self, D, _ => self.copy::<D>(positions));
        Self { blocks, count: positions.len(), held, ..*self }
    }

    #[inline(always)]
    fn copy<const D: usize>(&self, positions: &[u32]) -> Vec<Block> {
        let mut blocks = Vec::with_capacity(positions.len().div_ceil(LANES));
        for positions in positions.chunks(LANES) {
            blocks.push(Block::default());
            let to = blocks.last_mut().expect("one was just added");
            for (place, &position) in (0..LANES).zip(positions) {
                let (from, lane) =
                    (&self.blocks[position as usize / LANES], position as usize % LANES);
                (0..D).for_each(|j| to.coordinates[j][place] = from.coordinates[j][lane]);
                (to.weights[place], to.indices[place]) = (from.weights[lane], from.indices[lane]);
            }
        }
        blocks
    }
}

/// The halfspaces `normal · z > offset` whose normals lie in a square on a face of the unit cube,
/// and whose offsets lie in an interval. Points on a boundary may count either way.
#[derive(Clone, Debug)]
pub struct HalfspaceBox {
    /// The coordinate of the normal that is fixed at 1 or -1.
    face: usize,
    centre: Coordinates,
    /// How far the other coordinates reach from the centre.
    radius: f64,
    offsets: [f64; 2],
    classified_thickness: f64,
    /// The points still in doubt, and maybe some more.
    pub open: Arc<OpenPoints>,
}

/// What a box makes of points in `D` dimensions.
struct Scorer<S: Simd, const D: usize> {
    origin: f64x8<S>,
    slack: f64x8<S>,
    centre: [f64; D],
    radii: [f64; D],
}

impl<S: Simd, const D: usize> Scorer<S, D> {
    /// The points' scores, and their reaches.
    #[inline(always)]
    fn of(&self, simd: S, block: &Block) -> [f64x8<S>; 2] {
        let (mut scores, mut reaches) = (self.origin, self.slack);
        for j in 0..D {
            let values = f64x8::load_array_ref(simd, &block.coordinates[j]);
            scores = values.mul_add(self.centre[j], scores);
            reaches = values.abs().mul_add(self.radii[j], reaches);
        }
        [scores, reaches]
    }
}

/// Whether an oriented hyperplane belongs to a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// Certainly.
    Inside,
    /// Rounding hides the answer.
    Unsure,
    /// Certainly not.
    Outside,
}

impl HalfspaceBox {
    /// Boxes that cover every hyperplane through a point, in both orientations.
    pub fn cover(open: &Arc<OpenPoints>) -> Vec<Self> {
        let largest = (0..open.count).map(|position| size(&open.image(position))).fold(0.0, larger);
        let reach = (1.0 + largest) * (1.0 + 4.0 * open.error);
        let faces = (0..open.dimension).flat_map(|face| [(face, 1.0), (face, -1.0)]);
        let whole = |(face, sign)| {
            let centre = std::array::from_fn(|j| if j == face { sign } else { 0.0 });
            Self {
                face,
                centre,
                radius: 1.0,
                offsets: [-reach, reach],
                classified_thickness: 6.0,
                open: open.clone(),
            }
        };
        faces.map(whole).collect()
    }

    fn ideal_bins(&self) -> f64 {
        BINS_PER_RADIUS * (self.offsets[1] - self.offsets[0]) / self.radius
    }

    fn most_bins(&self) -> f64 {
        (self.open.count / POINTS_PER_BIN).clamp(FEWEST_BINS, MOST_BINS) as f64
    }

    /// Smaller boxes that cover this one; none if floating point cannot resolve them.
    pub fn split(&self) -> Vec<Self> {
        let [low, high] = self.offsets;
        let middle = low.midpoint(high);
        if self.ideal_bins() > 8.0 * self.most_bins() && high - low > 16.0 * self.slack() {
            return [[low, middle], [middle, high]]
                .map(|offsets| Self { offsets, ..self.clone() })
                .into();
        }
        if self.radius < self.open.error {
            return Vec::new();
        }
        self.split_normals()
    }

    /// The boxes of half the radius that cover this one.
    pub fn split_normals(&self) -> Vec<Self> {
        let radius = self.radius / 2.0;
        let corner = |signs: usize| {
            let mut centre = self.centre;
            for (bit, j) in (0..self.open.dimension).filter(|&j| j != self.face).enumerate() {
                centre[j] += if signs >> bit & 1 == 1 { radius } else { -radius };
            }
            Self { centre, radius, ..self.clone() }
        };
        (0..1 << (self.open.dimension - 1)).map(corner).collect()
    }

    /// How far the free coordinates of the normals reach from their centre.
    pub fn radius(&self) -> f64 {
        self.radius
    }

    /// About how thick the layer is in which points are in doubt.
    fn thickness(&self) -> f64 {
        (self.offsets[1] - self.offsets[0]).min(CLOUD_THICKNESS)
            + 2.0 * self.radius * (self.open.dimension - 1) as f64
    }

    /// Whether the box has shrunk enough since it was last classified to make that worth repeating.
    pub fn has_shrunk(&self) -> bool {
        self.thickness() < 0.5 * self.classified_thickness
    }

    /// Covers the rounding of anything compared with an offset.
    fn slack(&self) -> f64 {
        self.open.error * (4.0 + self.offsets[0].abs() + self.offsets[1].abs())
    }

    /// The scores under the central normal less the lowest offset, and how far another normal of
    /// the box can move them; both times `scale`.
    #[inline(always)]
    fn scorer<S: Simd, const D: usize>(&self, simd: S, scale: f64) -> Scorer<S, D> {
        let mut scorer = Scorer {
            origin: f64x8::splat(simd, -self.offsets[0] * scale),
            slack: f64x8::splat(simd, self.slack() * scale),
            centre: [0.0; D],
            radii: [0.0; D],
        };
        for j in 0..D {
            let radius = 4.0 * self.open.error + if j == self.face { 0.0 } else { self.radius };
            (scorer.centre[j], scorer.radii[j]) = (self.centre[j] * scale, radius * scale);
        }
        scorer
    }

    /// For each of some equal intervals, from the highest, a gap that no halfspace with an offset in it exceeds: the
    /// gap with every point moved as far as the box allows in the way that helps.
    pub fn bound<'a>(
        &self,
        slots: &'a mut Vec<i64>,
    ) -> impl ExactSizeIterator<Item = i64> + use<'a> {
        let bins = self.ideal_bins().clamp(4.0, self.most_bins()).floor();
        slots.clear();
        // Each lane has its own slots at the ends, or most additions would wait for one another.
        slots.resize(bins as usize - 1 + 2 * LANES, 0);
        in_dimension!(self.open, D, simd => self.weigh_bins::<_, D>(simd, bins, slots));
        let (within, beyond) = slots[LANES..].split_at(bins as usize);
        let mut above = self.open.held + beyond.iter().sum::<i64>();
        within.iter().rev().map(move |slot| {
            above += slot;
            above
        })
    }

    /// Adds each point's weight to the slot that it reaches when moved in the way that helps.
    #[inline(always)]
    fn weigh_bins<S: Simd, const D: usize>(&self, simd: S, bins: f64, slots: &mut [i64]) {
        /// Adding it leaves the nearest integer in a float's low bits.
        const ROUND: f64 = (1u64 << 52) as f64;
        /// Blocks whose slots are all found before any is added to.
        const RUN: usize = 16;
        let mut scorer = self.scorer::<S, D>(simd, bins / (self.offsets[1] - self.offsets[0]));
        // Half a bin more: a positive point counts in its own bin, a negative one does not.
        scorer.slack += 0.5;
        let lanes = f64x8::load_array(simd, std::array::from_fn(|lane| lane as f64));
        let (lowest, highest) = (-lanes, lanes + bins);
        let mut positions = [[0; LANES]; RUN];
        for blocks in self.open.blocks.chunks(RUN) {
            for (block, positions) in blocks.iter().zip(&mut positions) {
                let [scores, reaches] = scorer.of(simd, block);
                let signs: f64x8<_> = i64x8::load_array_ref(simd, &block.weights).bitcast();
                let moved = (scores + reaches.copysign(signs)).max(lowest).min(highest);
                (moved + (ROUND + (LANES - 1) as f64)).to_bits().store_array(positions);
            }
            for (block, positions) in blocks.iter().zip(&positions) {
                for lane in 0..LANES {
                    slots[positions[lane] as u32 as usize] += block.weights[lane];
                }
            }
        }
    }

    /// The part of the box whose offsets lie in `bins`, out of `count` equal intervals.
    pub fn narrowed(&self, bins: std::ops::Range<usize>, count: usize) -> Self {
        let [low, high] = self.offsets;
        let edge = |bin: usize| low + (high - low) * (bin as f64 / count as f64);
        let margin = self.slack();
        let offsets = [low.max(edge(bins.start) - margin), high.min(edge(bins.end) + margin)];
        Self { offsets, ..self.clone() }
    }

    /// The positions of the points truly in doubt, and the weight of those held.
    pub fn classify<'a>(&mut self, doubtful: &'a mut Vec<u32>) -> (&'a [u32], i64) {
        self.classified_thickness = self.thickness();
        doubtful.resize(doubtful.len().max(self.open.blocks.len() * LANES + LANES), 0);
        let (count, held) =
            in_dimension!(self.open, D, simd => self.classify_with::<_, D>(simd, doubtful));
        (&doubtful[..count], self.open.held + held)
    }

    #[inline(always)]
    fn classify_with<S: Simd, const D: usize>(
        &self,
        simd: S,
        doubtful: &mut [u32],
    ) -> (usize, i64) {
        let (width, mut count) = (self.offsets[1] - self.offsets[0], 0);
        let (scorer, mut held) = (self.scorer::<S, D>(simd, 1.0), i64x8::splat(simd, 0));
        let mut start = u32x8::splat(simd, 0);
        for block in &self.open.blocks {
            let [scores, reaches] = scorer.of(simd, block);
            let above = (scores - reaches).simd_gt(width);
            held += i64x8::load_array_ref(simd, &block.weights) & above.to_vector();
            let bits = !(above | (scores + reaches).simd_lt(0.0)).to_bitmask() as u8;
            let positions = u32x8::load_array_ref(simd, &SET_BITS[bits as usize]) + start;
            positions.store_slice(&mut doubtful[count..count + LANES]);
            (count, start) = (count + bits.count_ones() as usize, start + LANES as u32);
        }
        let surplus =
            doubtful[..count].iter().rev().take_while(|&&at| at as usize >= self.open.count);
        (count - surplus.count(), held.reduce_sum())
    }

    /// Whether the hyperplane through these images is in the box: as [`normal`] orients it, and
    /// reversed.
    #[inline]
    pub fn membership(&self, corners: &[Coordinates]) -> [Membership; 2] {
        let normal = normal(corners);
        let error = self.open.error * (1.0 + corners.iter().map(size).sum::<f64>());
        let edge = |to: &Coordinates| size(&difference(to, &corners[0]));
        let normal_error = match corners {
            [_, b, c] => 8.0 * error * (edge(b) + edge(c) + 2.0 * error),
            _ => 4.0 * error,
        };
        let lead = normal[self.face] * self.centre[self.face];
        if lead.abs() <= normal_error {
            // On a face of the cube, no coordinate exceeds the leading one.
            return [if size(&normal) > 8.0 * normal_error {
                Membership::Outside
            } else {
                Membership::Unsure
            }; 2];
        }
        // How far within the box's sides the plane lies, times the leading coordinate.
        let tilt = (0..MAX_DIMENSION)
            .map(|j| (normal[j] - self.centre[j] * lead).abs())
            .fold(0.0, f64::max);
        let tilt_room = self.radius * lead.abs() - tilt;
        let [low, high] = self.offsets;
        let offset = dot(&normal, &corners[0]) * lead.signum();
        let offset_room = (offset - low * lead.abs()).min(high * lead.abs() - offset);
        let offset_error = 2.0
            * (normal_error * (size(&corners[0]) + low.abs() + high.abs() + 3.0 * error)
                + error * size(&normal));
        let membership = if tilt_room < -4.0 * normal_error || offset_room < -offset_error {
            Membership::Outside
        } else if tilt_room > 4.0 * normal_error && offset_room > offset_error {
            Membership::Inside
        } else {
            Membership::Unsure
        };
        if lead > 0.0 {
            [membership, Membership::Outside]
        } else {
            [Membership::Outside, membership]
        }
    }
}
