//! Gradient ascent on the smoothed 0-1 objective.
//!
//! Maximises the share of side 0 above a plane less that of side 1, with the step function blurred
//! by a parabolic kernel. The kernel narrows geometrically and each move is a fixed fraction of its
//! width, so there is no stopping rule but the number of steps. The plain 0-1 objective is counted
//! in the same pass, and the best plane by that count is kept.

use fearless_simd::prelude::*;

use super::errors;
use crate::geometry::sample::{Cut, Sample};
use crate::geometry::whitener::Whitener;
use crate::simd::{
    Coordinates, Gradient, Loss, Projection, Side, Sums, Width, add_scaled, dot, normalize, scale,
    vectorized, with_width, zeros,
};

/// The share of each move that carries over to the next, which damps zigzags.
const MOMENTUM: f32 = 0.3;

/// The halfspace `normal · window > offset` in white coordinates, with a unit normal.
#[derive(Clone, Debug)]
pub struct Plane {
    /// The direction.
    pub normal: Coordinates,
    /// The threshold, in pooled standard deviations.
    pub offset: f32,
    /// The share of side 0 above the plane less that of side 1.
    pub gap: f32,
}

impl Plane {
    /// The same halfspace in the frame's units.
    pub fn cut(&self, whitener: &Whitener) -> Cut {
        let mut filter = zeros(self.normal.len());
        let offset = self.offset + whitener.filter(&self.normal, &mut filter);
        Cut { filter, offset }
    }

    /// The squared distance between two planes: about the variance of their scores' difference.
    pub fn separation(&self, other: &Self) -> f32 {
        2.0 - 2.0 * dot(&self.normal, &other.normal) + (self.offset - other.offset).powi(2)
    }
}

/// How the kernel's half-width narrows, in pooled standard deviations.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The first width.
    pub wide: f32,
    /// The last width.
    pub narrow: f32,
    /// The number of passes over the windows.
    pub steps: usize,
    /// A move's length, in kernel widths: short enough that the slope still holds where it ends.
    pub stride: f32,
}

struct Smoothed;

impl Loss for Smoothed {
    #[inline(always)]
    fn weight_and_cost<S: Simd>(simd: S, margin: S::f32s) -> (S::f32s, S::f32s) {
        (margin.mul_add(-margin, 1.0).max(0.0), errors(simd, margin))
    }
}

/// Moves each of `planes` uphill, and leaves the best plane on its way in its place.
pub fn climb(sample: &Sample, whitener: &Whitener, planes: &mut [Plane], schedule: Schedule) {
    with_width!(sample.dimension(), width => {
        vectorized!(simd => climb_with(simd, width, sample, whitener, planes, schedule))
    });
}

/// How fast a plane's gap changes as it tilts towards each coordinate of `sample`. Its normal is 0
/// in those that it lacks.
pub fn slopes(sample: &Sample, whitener: &Whitener, plane: &Plane) -> Coordinates {
    /// Wide, so that many windows have a say.
    const BLUR: f32 = 0.5;
    /// The area under the kernel of width 1.
    const AREA: f32 = 4.0 / 3.0;
    let (mut cut, dimension) = (plane.cut(whitener), sample.dimension());
    cut.filter.resize(dimension, 0.0);
    let (mut gradient, mut slopes) = (Gradient::new(dimension), zeros(dimension));
    sample.loss::<Smoothed>(cut.projection(BLUR), &mut gradient);
    whitener.whiten_sum(&gradient.windows, gradient.weight, &mut cut.filter, &mut slopes);
    scale(&mut slopes, (AREA * BLUR).recip());
    slopes
}

/// A plane on its way.
struct Climber<W: Width> {
    normal: W::Each<f32>,
    offset: f32,
    /// The last move of the normal, and that of the offset.
    heading: (W::Each<f32>, f32),
    /// The same plane in the frame's units.
    cut: (W::Each<f32>, f32),
    sums: Sums<W>,
}

impl<W: Width> Climber<W> {
    #[inline(always)]
    fn new(width: W, plane: &Plane) -> Self {
        let origin = (width.each(|_| 0.0), 0.0);
        let (normal, sums) = (width.each(|j| plane.normal[j]), Sums::new(width));
        Self { normal, offset: plane.offset, heading: origin.clone(), cut: origin, sums }
    }

    /// Sums the gradient under a kernel of half-width `blur`, and returns the gap.
    #[inline(always)]
    fn measure<S: Simd>(&mut self, simd: S, sides: &[Side; 2], blur: f32) -> f32 {
        let (filter, offset) = (self.cut.0.as_ref(), self.cut.1);
        self.sums.clear();
        let margin = Projection { filter, offset, gain: blur.recip() };
        let wrong = margin.accumulate_with::<_, Smoothed, W, 2>(simd, sides, &mut self.sums);
        (1.0 - wrong[0] * sides[0].factor + wrong[1] * sides[1].factor) as f32
    }

    /// Turns the gradient into a unit vector, and moves by `length` along it and the last move.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, whitener: &Whitener, tilt: &mut [f32], length: f32) {
        let (normal, (turn, rise)) = (self.normal.as_mut(), &mut self.heading);
        let Sums { windows, weight, .. } = &self.sums;
        whitener.whiten_sum_with(simd, windows.as_ref(), *weight, self.cut.0.as_mut(), tilt);
        add_scaled(tilt, -dot(tilt, normal), normal);
        let shift = -*weight as f32;
        let unit = (dot(tilt, tilt) + shift * shift + f32::MIN_POSITIVE).sqrt().recip();
        scale(turn.as_mut(), MOMENTUM);
        add_scaled(turn.as_mut(), unit, tilt);
        *rise = MOMENTUM * *rise + unit * shift;
        add_scaled(normal, length, turn.as_ref());
        self.offset += length * *rise;
    }

    #[inline(always)]
    fn aim<S: Simd>(&mut self, simd: S, whitener: &Whitener) {
        normalize(self.normal.as_mut());
        self.cut.1 =
            self.offset + whitener.filter_with(simd, self.normal.as_ref(), self.cut.0.as_mut());
    }
}

#[inline(always)]
fn climb_with<S: Simd, W: Width>(
    simd: S,
    width: W,
    sample: &Sample,
    whitener: &Whitener,
    planes: &mut [Plane],
    schedule: Schedule,
) {
    let narrowing =
        (schedule.narrow / schedule.wide).powf(1.0 / (schedule.steps.max(2) - 1) as f32);
    let sides = [(0, 1.0), (1, -1.0)].map(|(side, sign)| {
        let pass = sample.passes()[side];
        Side { pass, sign, factor: f64::from(sign) / sample.totals[side] as f64 }
    });
    let mut climbers: Vec<_> = planes.iter().map(|plane| Climber::new(width, plane)).collect();
    planes.iter_mut().for_each(|plane| plane.gap = f32::MIN);
    let (mut blur, mut scratch) = (schedule.wide, width.each(|_| 0.0));
    // Each part of a step is a chain of waits, so the planes take it together.
    for step in (1..=schedule.steps).take_while(|_| sample.control.running()) {
        for climber in &mut climbers {
            climber.aim(simd, whitener);
        }
        for (climber, best) in climbers.iter_mut().zip(&mut *planes) {
            let gap = climber.measure(simd, &sides, blur) - sample.lost;
            if gap > best.gap {
                best.normal.copy_from_slice(climber.normal.as_ref());
                (best.offset, best.gap) = (climber.offset, gap);
            }
        }
        for climber in climbers.iter_mut().filter(|_| step < schedule.steps) {
            climber.advance(simd, whitener, scratch.as_mut(), schedule.stride * blur);
        }
        blur *= narrowing;
    }
}
