//! Distinct windows with signed weights, and exact geometry on them.

use std::cmp::Ordering;

use crate::data::windows::Windows;
use crate::geometry::big_integers::{sign_of_determinant, unit_of};
use crate::runtime::cancel::Control;
use crate::runtime::numbering::Numbering;
use crate::runtime::sort::float_key;

/// The highest dimension that is searched exactly.
pub const MAX_DIMENSION: usize = 3;

/// The least coordinate, beside a largest of about 1, whose products the expansions keep exact.
const LEAST_TAME: f64 = 1e-170;
/// Grid lines per unit of a coordinate's range. Determinants of such points fit in 53 bits.
const GRID_LINES: f64 = 16384.0;
/// A floor under each factor of an error bound, so that underflow cannot make the bound 0.
const LEAST_FACTOR: f64 = 1e-140;

/// A point's coordinates, with zeros past the dimension.
pub type Coordinates = [f64; MAX_DIMENSION];

/// A distinct window.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Where it lies.
    pub at: Coordinates,
    /// What it adds to the gap of a halfspace that holds it.
    pub weight: i64,
}

/// The windows of a pair. Equal ones are merged, and dropped if their weights cancel.
#[derive(Debug)]
pub struct Cloud {
    /// The points.
    pub points: Vec<Point>,
    /// The space that they lie in.
    pub space: Space,
    /// The powers of two that each coordinate was multiplied by.
    pub factors: Coordinates,
}

impl Cloud {
    /// Merges two series' windows. Each weighs the other series' count, those of the second negated.
    pub fn new(sides: &[Windows<f64>; 2], control: &Control) -> Self {
        let dimension = sides[0].dimension();
        let mut points = merged(sides, control);

        // The least and the greatest magnitude of each coordinate, zeros aside.
        let (mut least, mut largest) = ([f64::MAX; MAX_DIMENSION], [0.0; MAX_DIMENSION]);
        for point in &points {
            for j in 0..MAX_DIMENSION {
                let size = point.at[j].abs();
                least[j] = smaller(least[j], if size > 0.0 { size } else { f64::MAX });
                largest[j] = larger(largest[j], size);
            }
        }
        let mut factors = largest.map(|most| unit_of(most).recip());
        let tame = (0..dimension).all(|j| least[j] * factors[j] > LEAST_TAME);
        if !tame {
            factors = [1.0; MAX_DIMENSION];
        }
        for point in &mut points {
            (0..MAX_DIMENSION).for_each(|j| point.at[j] *= factors[j]);
        }
        let on_grid = |j: usize| {
            let reach = points.iter().map(|point| (point.at[j] - points[0].at[j]).abs());
            let density = GRID_LINES / unit_of(reach.fold(0.0, larger));
            points.iter().all(|point| (point.at[j] * density).fract() == 0.0)
        };
        let arithmetic = match tame {
            true if (0..dimension).all(on_grid) => Arithmetic::Plain,
            true => Arithmetic::Expansions,
            false => Arithmetic::BigIntegers,
        };
        Self { points, space: Space { axes: [0, 1, 2], dimension, arithmetic }, factors }
    }
}

/// The distinct windows whose weights do not cancel.
fn merged(sides: &[Windows<f64>; 2], control: &Control) -> Vec<Point> {
    let counts = sides.each_ref().map(|side| side.count);
    let mut numbering = Numbering::new(counts[0] + counts[1]);
    let mut points: Vec<Point> = Vec::with_capacity(counts[0] + counts[1]);
    for (windows, weight) in sides.iter().zip([counts[1] as i64, -(counts[0] as i64)]) {
        for t in (0..windows.count).take_while(|_| control.running()) {
            // Adding 0 makes both zeros one.
            let coordinate =
                |j| windows.columns.get(j).map_or(0.0, |column: &&[f64]| column[t] + 0.0);
            let at = [coordinate(0), coordinate(1), coordinate(2)];
            let bits = at.iter().map(|value| value.to_bits());
            let index = numbering.number(bits, |other| points[other].at == at, points.len());
            match points.get_mut(index) {
                Some(Point { weight: sum, .. }) => *sum += weight,
                None => points.push(Point { at, weight }),
            }
        }
    }
    points.retain(|point| point.weight != 0);
    points
}

/// The cheapest arithmetic in which determinants of the points are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arithmetic {
    /// The points lie on a grid of 16 bits, so that floats do not round.
    Plain,
    /// Products of coordinates neither overflow nor underflow.
    Expansions,
    BigIntegers,
}

/// A choice of coordinates. Dropping the others maps a flat one to one onto a lower space, without
/// rounding.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    axes: [usize; MAX_DIMENSION],
    dimension: usize,
    arithmetic: Arithmetic,
}

impl Space {
    /// The coordinates used.
    pub fn axes(&self) -> &[usize] {
        &self.axes[..self.dimension]
    }

    /// Their number.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// Whether the points lie on a grid so coarse that predicates never round.
    pub fn is_grid(&self) -> bool {
        self.arithmetic == Arithmetic::Plain
    }

    /// A point's coordinates in this space.
    pub fn select(&self, at: &Coordinates) -> Coordinates {
        std::array::from_fn(|j| if j < self.dimension { at[self.axes[j]] } else { 0.0 })
    }

    /// The hyperplane through as many of `corners` as the space has dimensions.
    pub fn hyperplane(self, corners: [Coordinates; MAX_DIMENSION]) -> Hyperplane {
        let selected = corners.map(|corner| self.select(&corner));
        let selected = &selected[..self.dimension];
        let mut plane =
            Hyperplane { space: self, corners, normal: [0.0; 3], rounding: 16.0 * f64::EPSILON };
        self.axes()
            .iter()
            .zip(normal(selected))
            .for_each(|(&axis, value)| plane.normal[axis] = value);
        selected[1..]
            .iter()
            .for_each(|corner| plane.rounding *= size(&difference(corner, &selected[0])));
        plane
    }

    fn exact_side(&self, corners: &[Coordinates], at: &Coordinates) -> Ordering {
        /// 2^300: as far from underflow as the cubes of coordinates allow.
        const ROOM: f64 = f64::from_bits((1023 + 300) << 52);
        let [i, j, k] = self.axes;
        let flat = |at: &Coordinates| robust::Coord { x: at[i] * ROOM, y: at[j] * ROOM };
        let solid = |at: &Coordinates| robust::Coord3D {
            x: at[i] * ROOM,
            y: at[j] * ROOM,
            z: at[k] * ROOM,
        };
        let volume = match &corners[..self.dimension] {
            [a] => return float_key(at[i]).cmp(&float_key(a[i])),
            [a, b] if self.arithmetic != Arithmetic::BigIntegers => {
                robust::orient2d(flat(a), flat(b), flat(at))
            }
            [a, b, c] if self.arithmetic != Arithmetic::BigIntegers => {
                -robust::orient3d(solid(a), solid(b), solid(c), solid(at))
            }
            corners => {
                let rows = corners
                    .iter()
                    .chain([at])
                    .map(|at| self.axes().iter().map(|&j| at[j]).collect());
                return sign_of_determinant(&rows.collect::<Vec<_>>());
            }
        };
        float_key(volume).cmp(&0)
    }

    /// This space with one of its unused coordinates added.
    fn widened(mut self, spare: usize) -> Self {
        self.axes.swap(self.dimension, spare);
        self.dimension += 1;
        self
    }

    /// The first affinely independent points that span all of `points`, by position, and a space
    /// of just their dimension.
    pub fn hull(&self, points: impl IntoIterator<Item = Coordinates>) -> (Vec<usize>, Self) {
        let mut points = points.into_iter().enumerate();
        let mut hull = Self { dimension: 0, ..*self };
        let Some((_, first)) = points.next() else { return (Vec::new(), hull) };
        let (mut basis, mut corners) = (vec![0], [first; MAX_DIMENSION]);
        for (position, at) in points {
            let mut wider = (hull.dimension..self.dimension).map(|spare| hull.widened(spare));
            if let Some(wider) = wider.find(|wider| wider.hyperplane(corners).side(&at).is_ne()) {
                hull = wider;
                basis.push(position);
                if hull.dimension == self.dimension {
                    break;
                }
                corners[hull.dimension] = at;
            }
        }
        (basis, hull)
    }
}

/// A hyperplane through points.
#[derive(Clone, Copy, Debug)]
pub struct Hyperplane {
    /// The space that it divides.
    pub space: Space,
    /// The points that it passes through, and filler.
    pub corners: [Coordinates; MAX_DIMENSION],
    /// Its [`normal`], with zeros for the coordinates that the space lacks.
    pub normal: Coordinates,
    /// A bound on the error of a dot product with the normal, per unit of size.
    rounding: f64,
}

impl Hyperplane {
    /// The exact side of a point: positive where the normal points.
    #[inline]
    pub fn side(&self, at: &Coordinates) -> Ordering {
        let offset = difference(at, &self.corners[0]);
        let score = dot(&self.normal, &offset);
        let error = self.rounding.max(LEAST_FACTOR) * size(&offset).max(LEAST_FACTOR);
        if self.space.is_grid() || (score.abs() > error && score.is_finite()) {
            float_key(score).cmp(&0)
        } else if self.corners[..self.space.dimension].contains(at) {
            Ordering::Equal
        } else {
            self.space.exact_side(&self.corners, at)
        }
    }
}

/// The larger of two numbers. Over many, `f64::max` takes several times as long to mind NaN.
#[inline]
pub fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// The smaller of two numbers.
#[inline]
pub fn smaller(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
}

/// `a - b`.
#[inline]
pub fn difference(a: &Coordinates, b: &Coordinates) -> Coordinates {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// The rounded normal of the hyperplane through as many corners as the space has dimensions.
#[inline]
pub fn normal(corners: &[Coordinates]) -> Coordinates {
    let edge = |to: &Coordinates| difference(to, &corners[0]);
    match corners {
        [_, b] => [-edge(b)[1], edge(b)[0], 0.0],
        [_, b, c] => {
            let (u, v) = (edge(b), edge(c));
            [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]]
        }
        _ => [1.0, 0.0, 0.0],
    }
}

/// The dot product.
#[inline]
pub fn dot(a: &Coordinates, b: &Coordinates) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The sum of the magnitudes.
#[inline]
pub fn size(a: &Coordinates) -> f64 {
    a[0].abs() + a[1].abs() + a[2].abs()
}
