//! Borrowed, finite time series.

use std::cmp::Ordering;

use ndarray::{Array2, ArrayBase, ArrayView2, Axis, CowArray, Ix2, ViewRepr, s};

use super::runs::Runs;
use crate::error::{Result, require};

/// The most steps that a series may have, so that a product of two counts fits in an `i64`.
pub const MAX_STEPS: usize = 1 << 30;

/// A series of finite values: channels × time, each channel contiguous.
///
/// Gaps take no room: its steps are the complete ones, and its runs say which are neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    values: View<'a>,
    runs: Runs<'a>,
}

/// An [`ArrayView2`] with its element type spelt out. The alias leaves that to a projection, which
/// would make a series invariant in its lifetime.
type View<'a> = ArrayBase<ViewRepr<&'a f64>, Ix2, f64>;

impl<'a> Series<'a> {
    /// Borrows `values`, which holds `channels` channels of equal length end to end.
    pub fn new(values: &'a [f64], channels: usize) -> Result<Self> {
        require(channels > 0 && !values.is_empty(), "a series is empty")?;
        let steps = values.len() / channels;
        require(steps * channels == values.len(), "the channels of a series differ in length")?;
        require(steps <= MAX_STEPS, "a series has more than 2^30 steps")?;
        let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
        require(finite, "a series holds NaN or infinity")?;
        Ok(Self::of_runs(values, channels, &[]))
    }

    /// Values that [`new`](Self::new) accepts, with a gap before each of `breaks`.
    pub(super) fn of_runs(values: &'a [f64], channels: usize, breaks: &'a [usize]) -> Self {
        let steps = values.len() / channels;
        let values = ArrayView2::from_shape((channels, steps), values).expect("the sizes agree");
        Self { values, runs: Runs::new(steps, breaks) }
    }

    /// The unbroken runs of its steps.
    pub(crate) fn runs(&self) -> Runs<'a> {
        self.runs
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.values.nrows()
    }

    /// The number of time steps, without gaps.
    pub fn steps(&self) -> usize {
        self.values.ncols()
    }

    /// All steps of one channel.
    #[inline]
    pub fn channel(&self, index: usize) -> &'a [f64] {
        self.values.index_axis_move(Axis(0), index).to_slice().expect("each channel is contiguous")
    }

    /// The values, with a row per channel.
    pub fn view(&self) -> ArrayView2<'a, f64> {
        self.values
    }

    /// The same, with a step of NaN between runs.
    pub(crate) fn with_gaps(self) -> CowArray<'a, f64, Ix2> {
        if !self.runs.has_gaps() {
            return self.values.into();
        }
        let steps = self.steps() + self.runs.breaks().count();
        let mut values = Array2::from_elem((self.channels(), steps), f64::NAN);
        for (gaps, run) in self.runs.ranges().enumerate() {
            let mut place = values.slice_mut(s![.., run.start + gaps..run.end + gaps]);
            place.assign(&self.values.slice(s![.., run]));
        }
        values.into()
    }

    pub(crate) fn each_channel(self) -> impl ExactSizeIterator<Item = &'a [f64]> + Clone {
        (0..self.channels()).map(move |index| self.channel(index))
    }

    /// The first and the second half, which share no step.
    pub(crate) fn halves(self) -> [Self; 2] {
        let values = <[_; 2]>::from(self.values.split_at(Axis(1), self.steps() / 2));
        let runs = self.runs.split_at(self.steps() / 2);
        [0, 1].map(|half| Self { values: values[half], runs: runs[half] })
    }

    /// An order by content. Computing each pair in this order makes distances exactly symmetric.
    pub(crate) fn canonical_order(self, other: Series) -> Ordering {
        let by_values = || self.each_channel().partial_cmp(other.each_channel());
        self.steps()
            .cmp(&other.steps())
            .then_with(|| by_values().unwrap_or(Ordering::Equal))
            .then_with(|| self.runs.breaks().cmp(other.runs.breaks()))
    }
}

/// Up to `most` increasing positions in `0..len`, evenly spread but never in step with a period.
pub fn scattered(len: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let count = len.min(most);
    // Each lies in its own `count`th part, whose ends are found without a division.
    let (size, rest, mut start, mut owed) = (len / count.max(1), len % count.max(1), 0, 0);
    (0..count).map(move |index| {
        let longer = usize::from(owed + rest >= count);
        let golden = u64::from((index as u32).wrapping_mul(0x9E37_79B9));
        let position = start + ((golden * (size + longer) as u64) >> 32) as usize;
        (start, owed) = (start + size + longer, owed + rest - longer * count);
        position
    })
}
