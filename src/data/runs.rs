//! The unbroken runs of a series, and the windows that reach from one into another.

use std::ops::Range;

use super::windows::Shape;

/// How a series' steps, which lie end to end, fall into runs without a gap.
#[derive(Clone, Copy, Debug)]
pub struct Runs<'a> {
    /// The steps that follow a gap, in the series that this is a part of.
    breaks: &'a [usize],
    /// Where this part starts in that series.
    origin: usize,
    steps: usize,
}

impl<'a> Runs<'a> {
    /// So many steps, with a gap before each of `breaks`, which rise and are not 0.
    pub fn new(steps: usize, breaks: &'a [usize]) -> Self {
        Self { breaks, origin: 0, steps }
    }

    /// The number of steps in all runs.
    pub fn steps(self) -> usize {
        self.steps
    }

    /// Whether there are several runs.
    pub fn has_gaps(self) -> bool {
        !self.breaks.is_empty()
    }

    /// The steps that follow a gap.
    pub fn breaks(self) -> impl Iterator<Item = usize> + Clone {
        self.breaks.iter().map(move |step| step - self.origin)
    }

    /// The steps of each run.
    pub fn ranges(self) -> impl Iterator<Item = Range<usize>> {
        let starts = std::iter::once(0).chain(self.breaks());
        starts.zip(self.breaks().chain([self.steps])).map(|(start, end)| start..end)
    }

    /// The number of steps in the longest run.
    pub fn longest(self) -> usize {
        self.ranges().map(|run| run.len()).max().unwrap_or(0)
    }

    /// The number of windows that lie within a run.
    pub fn count(self, shape: Shape) -> usize {
        self.ranges().map(|run| shape.count(run.len())).sum()
    }

    /// The steps before `step`, and the rest.
    pub fn split_at(self, step: usize) -> [Self; 2] {
        let middle = self.origin + step;
        let before = &self.breaks[..self.breaks.partition_point(|&at| at < middle)];
        let after = &self.breaks[self.breaks.partition_point(|&at| at <= middle)..];
        [
            Self { breaks: before, origin: self.origin, steps: step },
            Self { breaks: after, origin: middle, steps: self.steps - step },
        ]
    }

    /// The windows that span a gap, as ranges of their first steps.
    pub fn broken_ranges(self, shape: Shape) -> impl Iterator<Item = Range<usize>> {
        let windows = shape.count(self.steps);
        self.ranges().map(move |run| run.start + shape.count(run.len())..run.end.min(windows))
    }

    /// The same windows, as a set.
    pub fn broken(self, shape: Shape) -> Broken {
        if !self.has_gaps() || shape.length == 1 {
            return Broken::default();
        }
        let (mut words, mut count) = (vec![0; shape.count(self.steps).div_ceil(64)], 0);
        for Range { mut start, end } in self.broken_ranges(shape) {
            while start < end {
                let bits = (end - start).min(64 - start % 64);
                words[start / 64] |= u64::MAX >> (64 - bits) << (start % 64);
                (start, count) = (start + bits, count + bits);
            }
        }
        Broken { words, count }
    }
}

/// The windows that span a gap, with a bit for each window.
#[derive(Clone, Debug, Default)]
pub struct Broken {
    /// Empty for a series without gaps.
    words: Vec<u64>,
    count: usize,
}

impl Broken {
    /// How many there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The bits of the windows from `start` up to the next multiple of 64, if the series has gaps.
    #[inline(always)]
    pub fn bits(&self, start: usize) -> Option<u64> {
        self.words.get(start / 64).map(|word| word >> (start % 64))
    }

    /// Whether a window is among them.
    #[inline(always)]
    pub fn contains(&self, window: usize) -> bool {
        self.bits(window).is_some_and(|bits| bits & 1 == 1)
    }
}
