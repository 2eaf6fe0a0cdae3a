//! Windows as strided views: coordinate `j` of all windows is one slice of the series.

use crate::data::aligned::Aligned;
use crate::data::runs::{Broken, Runs};
use crate::data::series::Series;

/// The depth for series of `steps` steps unless another is given: the floor of its logarithm.
pub fn default_depth(steps: usize) -> usize {
    ((steps as f64).ln() as usize).max(1)
}

/// The steps that a window takes from a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of steps, the paper's k.
    pub length: usize,
    /// The spacing between them.
    pub lag: usize,
}

impl Shape {
    /// How many such windows a series of `steps` steps has.
    pub fn count(self, steps: usize) -> usize {
        steps.saturating_sub((self.length - 1).saturating_mul(self.lag))
    }
}

/// Overlapping windows of one series, by coordinate.
///
/// Coordinates run step by step, and within a step channel by channel, so that a shorter window is
/// a prefix of a longer one.
///
/// Those that span a gap keep their places, as copying the others out would cost as much as a
/// search. Whoever reads windows skips the broken ones, or reads [`Gathered`] ones.
#[derive(Clone, Debug)]
pub struct Windows<'a, T> {
    /// `columns[j][t]` is coordinate `j` of window `t`. A column may run past the last window.
    pub columns: Vec<&'a [T]>,
    /// The number of windows, with the broken ones.
    pub count: usize,
    /// Those that span a gap.
    pub broken: Broken,
}

impl<'a, T> Windows<'a, T> {
    /// The windows over `channels`, each of which starts with the steps of `runs`.
    pub fn new(
        channels: impl ExactSizeIterator<Item = &'a [T]> + Clone,
        runs: Runs,
        shape: Shape,
    ) -> Self {
        let mut columns = Vec::with_capacity(channels.len() * shape.length);
        for step in 0..shape.length {
            columns.extend(channels.clone().map(|channel| &channel[step * shape.lag..]));
        }
        Self { columns, count: shape.count(runs.steps()), broken: runs.broken(shape) }
    }

    /// So many windows, none of them broken.
    pub fn from_columns(columns: Vec<&'a [T]>, count: usize) -> Self {
        Self { columns, count, broken: Broken::default() }
    }

    /// The number of windows that span no gap.
    pub fn complete(&self) -> usize {
        self.count - self.broken.count()
    }

    /// The number of coordinates of a window.
    pub fn dimension(&self) -> usize {
        self.columns.len()
    }
}

/// A copy of some windows, by coordinate.
#[derive(Debug)]
pub struct Gathered<T> {
    values: Aligned<T>,
    count: usize,
    stride: usize,
    dimension: usize,
}

impl<T: Copy + Default> Gathered<T> {
    /// Copies the `chosen` windows, with `padding` values after the last column.
    pub fn new(windows: &Windows<T>, chosen: &[u32], padding: usize) -> Self {
        let (count, dimension) = (chosen.len(), windows.dimension());
        const TOGETHER: usize = 3;
        let stride = count.next_multiple_of(Aligned::<T>::PER_LINE);
        let mut values = Aligned::zeros(stride * dimension.next_multiple_of(TOGETHER) + padding);
        // Several columns at a time share the load and the check of each index.
        for first in (0..dimension).step_by(TOGETHER).filter(|_| count > 0) {
            let last = |j: usize| (first + j).min(dimension - 1);
            let columns: [_; TOGETHER] =
                std::array::from_fn(|j| &windows.columns[last(j)][..windows.count]);
            let mut places = values[first * stride..].chunks_exact_mut(stride);
            let places: [_; TOGETHER] =
                std::array::from_fn(|_| &mut places.next().expect("there is room")[..count]);
            for (index, &window) in chosen.iter().enumerate() {
                for j in 0..TOGETHER {
                    places[j][index] = columns[j][window as usize];
                }
            }
        }
        Self { values, count, stride, dimension }
    }

    /// Copies the complete windows, unless all are.
    pub fn complete(windows: &Windows<T>, padding: usize) -> Option<Self> {
        (windows.broken.count() > 0).then(|| {
            let chosen =
                (0..windows.count as u32).filter(|&t| !windows.broken.contains(t as usize));
            Self::new(windows, &chosen.collect::<Vec<_>>(), padding)
        })
    }

    /// The windows.
    pub fn windows(&self) -> Windows<'_, T> {
        let columns = (0..self.dimension).map(|j| &self.values[j * self.stride..]);
        Windows::from_columns(columns.collect(), self.count)
    }
}

impl<'a> Series<'a> {
    /// The series' windows of one shape.
    pub fn windows(self, shape: Shape) -> Windows<'a, f64> {
        Windows::new(self.each_channel(), self.runs(), shape)
    }
}
