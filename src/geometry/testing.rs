//! Seeded pairs in the form that the solvers read, for property tests.

use super::moments::Moments;
use super::sample::{Frame, Sample};
use super::whitener::Whitener;
use crate::data::scaling::Scaling;
use crate::data::series::Series;
use crate::data::testing::{Draws, rows};
use crate::data::windows::{Shape, Windows};
use crate::runtime::cancel::Control;

const UNIT: Scaling = Scaling { centre: 0.0, spread: 1.0 };

/// Two series of one channel and unequal lengths, and a shape of windows.
pub struct Case {
    /// The series.
    pub values: [Vec<f64>; 2],
    /// The window.
    pub shape: Shape,
    /// A flag that nobody raises.
    pub control: Control,
    frame: Frame,
}

impl Case {
    /// Each series has from `fewest` to `most` windows of `length` steps.
    pub fn new(draws: &mut Draws, length: usize, [fewest, most]: [usize; 2]) -> Self {
        let (shape, control) = (Shape { length, lag: draws.size(1, 2) }, Control::default());
        let steps = [(); 2].map(|()| draws.size(fewest, most) + (length - 1) * shape.lag);
        let values = steps.map(|steps| draws.values(steps));
        let frame = Frame::new(series(&values), vec![UNIT], &control);
        Self { values, shape, control, frame }
    }

    /// The same case, with the first series raised by `shift`.
    pub fn shifted(mut self, shift: f64) -> Self {
        self.values[0].iter_mut().for_each(|value| *value += shift);
        self.frame = Frame::new(series(&self.values), vec![UNIT], &self.control);
        self
    }

    /// The windows, as they were drawn.
    pub fn windows(&self) -> [Windows<'_, f64>; 2] {
        series(&self.values).map(|side| side.windows(self.shape))
    }

    /// The windows, for a solver.
    pub fn sample(&self) -> Sample<'_> {
        self.frame.sample(&[0], self.shape, &self.control)
    }

    /// The windows of [`sample`](Self::sample), copied out.
    pub fn rows(&self) -> [Vec<Vec<f64>>; 2] {
        self.sample().passes().map(|pass| rows(pass.windows))
    }

    /// A function of each of those.
    pub fn scores(&self, score: impl Fn(&[f64]) -> f64) -> [Vec<f64>; 2] {
        self.rows().map(|rows| rows.iter().map(|row| score(row)).collect())
    }

    /// The pair's whitening.
    pub fn whitener(&self, ridge: f64) -> Whitener {
        let measure = |windows| Moments::new(&windows, vec![UNIT], f64::MAX, &self.control);
        let moments = self.windows().map(measure);
        Whitener::new(moments.each_ref(), self.shape.length, &[UNIT], ridge, &self.control)
    }
}

/// Values as series of one channel.
pub fn series(values: &[Vec<f64>; 2]) -> [Series<'_>; 2] {
    values.each_ref().map(|values| Series::new(values, 1).unwrap())
}
