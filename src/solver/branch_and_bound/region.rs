//! Halfspaces named by the points on their boundary, and their translation into floats.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use super::cloud::{Cloud, Coordinates, Hyperplane, Point, difference, dot, larger, smaller};
use crate::geometry::big_integers::unit_of;
use crate::geometry::witness::Witness;

/// What a normal is rounded to, in turn: from all its bits down to whole numbers.
const PRECISIONS: [f64; 7] = [f64::EPSILON * f64::EPSILON, 1e-8, 1e-3, 0.125, 0.25, 0.5, 1.0];

/// An oriented hyperplane through as many points as its space has dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Vertex {
    /// The hyperplane.
    pub plane: Hyperplane,
    /// Whether the positive side is the one that its normal points away from.
    pub reversed: bool,
}

impl Vertex {
    /// The exact side of a point.
    pub fn side(&self, at: &Coordinates) -> Ordering {
        let side = self.plane.side(at);
        if self.reversed { side.reverse() } else { side }
    }
}

/// What some halfspace holds of a finite set of points.
#[derive(Clone, Debug)]
pub enum Region {
    /// All of them, or none.
    Whole(bool),
    /// Those on the positive side of a hyperplane, and a region of those on it. A small enough
    /// tilt makes that a true halfspace.
    Above(Vertex, Box<Region>),
}

/// The function `normal · (x - origin) + constant`, for an origin kept elsewhere.
type Affine = (Coordinates, f64);

impl Region {
    /// Whether a point is in the region.
    pub fn holds(&self, at: &Coordinates) -> bool {
        match self {
            Self::Whole(all) => *all,
            Self::Above(vertex, on_it) => match vertex.side(at) {
                Ordering::Equal => on_it.holds(at),
                side => side.is_gt(),
            },
        }
    }

    /// A function that, but for rounding, is positive on just the region's points.
    fn affine(&self, points: &[Point], origin: &Coordinates) -> Affine {
        let (vertex, on_it) = match self {
            Self::Whole(all) => return ([0.0; 3], if *all { 1.0 } else { -1.0 }),
            Self::Above(vertex, on_it) => (vertex, on_it),
        };
        let value = |(normal, constant): &Affine, at: &Coordinates| {
            dot(normal, &difference(at, origin)) + constant
        };
        let mut plane = (vertex.plane.normal.map(|c| if vertex.reversed { -c } else { c }), 0.0);
        plane.1 = -value(&plane, &vertex.plane.corners[0]);

        let is_on = |point: &&Point| vertex.plane.side(&point.at).is_eq();
        let tilt = on_it.affine(&points.iter().filter(is_on).copied().collect::<Vec<_>>(), origin);
        // Half the tilt that would carry another point across.
        let crossings = points.iter().filter(|point| !is_on(point)).map(|point| {
            let (score, added) = (value(&plane, &point.at), value(&tilt, &point.at));
            select_unpredictable(score * added < 0.0, -score / added, f64::INFINITY)
        });
        let most = crossings.fold(f64::INFINITY, smaller);
        let amount = if most.is_finite() { most / 2.0 } else { 1.0 };
        ([0, 1, 2].map(|j| plane.0[j] + amount * tilt.0[j]), plane.1 + amount * tilt.1)
    }

    /// Halfspaces in the data's units that may hold just this region, the likeliest first.
    ///
    /// Where points lie a rounding error apart, a normal of few bits may succeed where the most
    /// accurate one fails, because its products are exact.
    pub fn witnesses(&self, cloud: &Cloud) -> impl Iterator<Item = Witness> {
        let origin = match self {
            Self::Above(vertex, _) => vertex.plane.corners[0],
            Self::Whole(_) => [0.0; 3],
        };
        let (normal, _) = self.affine(&cloud.points, &origin);
        let largest = normal.iter().fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
        let held: Vec<bool> = cloud.points.iter().map(|point| self.holds(&point.at)).collect();
        let units = PRECISIONS.map(unit_of);
        units
            .into_iter()
            .flat_map(move |unit| {
                let normal = normal.map(|value| (value / largest / unit).round() * unit);
                let (mut below, mut above) = (f64::MIN, f64::MAX);
                for (point, &held) in cloud.points.iter().zip(&held) {
                    let score = dot(&normal, &point.at);
                    above = smaller(above, select_unpredictable(held, score, f64::MAX));
                    below = larger(below, select_unpredictable(held, f64::MIN, score));
                }
                let normal: Vec<f64> =
                    (0..cloud.space.dimension()).map(|j| normal[j] * cloud.factors[j]).collect();
                let offsets =
                    [below.midpoint(above), below].into_iter().filter(move |_| below < above);
                offsets.map(move |offset| Witness { normal: normal.clone(), offset })
            })
            .filter(|witness| witness.normal.iter().all(|value| value.is_finite()))
    }
}
