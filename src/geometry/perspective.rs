//! A view in perspective of windows whose values crowd against a bound, as log-normal ones do.
//!
//! The best halfspaces of such windows pass close to the corner of their range, where a grid of
//! even cells sees nothing. Dividing each window by its distance from that corner spreads the
//! crowd out, and takes halfspaces to halfspaces.

use fearless_simd::prelude::*;

use super::moments::Moments;
use super::sample::{Cut, Frame, Sample, Selection};
use super::whitener::Whitener;
use crate::data::scaling::Scaling;
use crate::data::series::Series;
use crate::data::windows::Shape;
use crate::simd::{Coordinates, LANES, Vector, vectorized};

/// In standard units. A channel is lopsided if it ends this near its centre on one side...
const NEAR_END: f32 = 0.5;
/// ...and reaches this far on the other. An exponential law, which ends at 0.7, is not; nor is
/// a count that is mostly 0, whose crowd is one point.
const FAR_END: f32 = 2.5;
/// The least distance from which a corner is seen, for channels that all but sit at their bound.
const LEAST_DISTANCE: f32 = 0.01;
/// The most windows of a series that are copied.
const MOST_WINDOWS: usize = 1 << 16;
const UNIT: Scaling = Scaling { centre: 0.0, spread: 1.0 };

/// The map `window / (depth + sight · window)`, whose divisor is positive for every window.
#[derive(Debug)]
pub struct Perspective {
    sight: Coordinates,
    depth: f32,
}

impl Perspective {
    /// The view of windows of `length` steps over `channels`, if any of those is lopsided.
    pub fn new(frame: &Frame, channels: &[usize], length: usize) -> Option<Self> {
        let mut view = Self { sight: Coordinates::new(), depth: 0.0 };
        for &channel in channels {
            let [x, y] =
                [0, 1].map(|side| vectorized!(simd => reaches(simd, frame.channel(side, channel))));
            let (below, above) = (x[0].max(y[0]), x[1].max(y[1]));
            let (near, far) = (below.min(above), below.max(above));
            let lopsided = 0.0 < near && near < NEAR_END && far > FAR_END;
            view.sight.push(if lopsided { (above - below).signum() } else { 0.0 });
            view.depth += if lopsided {
                length as f32 * (near + (near / 2.0).max(LEAST_DISTANCE))
            } else {
                0.0
            };
        }
        view.sight = view.sight.iter().copied().cycle().take(channels.len() * length).collect();
        (view.depth > 0.0).then_some(view)
    }

    /// The cut of `sample` that `search` finds in this view.
    pub fn search(&self, sample: &Sample, search: impl FnOnce(&Sample, &Whitener) -> Cut) -> Cut {
        let (dimension, control) = (sample.dimension(), sample.control);
        let chosen = Selection::thinned(sample, MOST_WINDOWS);
        let seen = chosen.sample(control).passes().map(|pass| {
            let mut divisors = vec![self.depth; pass.windows.count];
            for (column, sight) in pass.windows.columns.iter().zip(&self.sight) {
                divisors
                    .iter_mut()
                    .zip(*column)
                    .for_each(|(divisor, value)| *divisor += sight * value);
            }
            let mut seen = Vec::with_capacity(dimension * divisors.len());
            for column in &pass.windows.columns {
                seen.extend(
                    column.iter().zip(&divisors).map(|(value, divisor)| f64::from(value / divisor)),
                );
            }
            seen
        });
        // Each coordinate is a channel of a new pair, whose windows are single steps.
        let (all, step): (Vec<_>, _) = ((0..dimension).collect(), Shape { length: 1, lag: 1 });
        let [Ok(x), Ok(y)] = seen.each_ref().map(|values| Series::new(values, dimension)) else {
            return Cut { filter: self.sight.clone(), offset: 0.0 };
        };
        let units = vec![UNIT; dimension];
        let moments =
            [x, y].map(|series| Moments::new(&series.windows(step), units.clone(), 4.0, control));
        let whitener = Whitener::new(moments.each_ref(), dimension, &units, 0.0, control);
        let Cut { filter, offset } =
            search(&Frame::new([x, y], units, control).sample(&all, step, control), &whitener);
        let filter =
            filter.iter().zip(&self.sight).map(|(coefficient, sight)| coefficient - offset * sight);
        Cut { filter: filter.collect(), offset: offset * self.depth }
    }
}

/// How far values reach below 0 and above it.
#[inline(always)]
fn reaches<S: Simd>(simd: S, values: &[f32]) -> [f32; 2] {
    let ((vectors, rest), mut ends) = (values.as_chunks::<LANES>(), [Vector::splat(simd, 0.0); 2]);
    for values in vectors {
        let values = Vector::load_array_ref(simd, values);
        ends = [ends[0].min(values), ends[1].max(values)];
    }
    let ends = [-ends[0].reduce_min(), ends[1].reduce_max()];
    rest.iter().fold(ends, |[below, above], &value| [below.max(-value), above.max(value)])
}
