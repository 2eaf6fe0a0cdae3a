//! What a pair's distance is made of, whatever the class: the order of the pair, the parts that are
//! fitted on, and the window and weight of each summand.

use std::borrow::Cow;

use ndarray::Array2;

use super::sum::{Estimate, MAX_DEPTH, Telescope, Weights};
use super::symbols::Recoded;
use crate::data::series::Series;
use crate::data::windows::{Shape, default_depth};
use crate::error::{Result, require};
use crate::runtime::cancel::Control;
use crate::runtime::pool::Workers;
use crate::screening::correlations::screen_correlations;

/// The lags 1, 4, 16, ... whose windows of `depth` steps cover at most an eighth of a series, and
/// so occur in it many times over. A window of the usual depth bridges the gap to the next lag.
pub fn lag_ladder(steps: usize, depth: usize) -> Vec<usize> {
    let next =
        |lag: &usize| Some(4 * lag).filter(|lag| depth > 1 && 8 * lag * (depth - 1) <= steps);
    std::iter::successors(Some(1), next).collect()
}

/// A pair laid out for a class whose terms are computed outside the crate.
#[derive(Clone, Debug)]
pub struct Arrangement {
    /// Both series, as channels × time: whole, or their first halves and then their second ones.
    /// A step of NaN stands for each gap.
    pub parts: Vec<[Array2<f64>; 2]>,
    /// The window and the weight of each summand, lag by lag.
    pub summands: Vec<(Shape, f64)>,
}

impl<H> Telescope<H> {
    /// Lays a pair out as the crate's classes see it, in either order alike.
    pub fn arrange(&self, pair: [Series; 2]) -> Result<Arrangement> {
        require(pair[0].channels() == pair[1].channels(), "the series differ in channels")?;
        let recoded = self.symbolic.then(|| Recoded::new(pair));
        let [x, y] = in_order(recoded.as_ref().map_or(pair, Recoded::series), |&series| series);
        let depth = self.depth_of(&[x, y]);
        self.check_windows(x, depth)?;
        self.check_windows(y, depth)?;
        let parts = std::iter::zip(self.parts(x), self.parts(y));
        let lags = self.lags_for([x, y], depth, &Control::default());
        let shapes = |&lag: &usize| self.weighted_shapes(lag, lags.len(), depth);
        Ok(Arrangement {
            parts: parts.map(|(x, y)| [x, y].map(|part| part.with_gaps().into_owned())).collect(),
            summands: lags.iter().flat_map(shapes).collect(),
        })
    }

    /// The lags that every pair has.
    pub(super) fn common_lags(&self) -> &[usize] {
        self.lags.as_deref().unwrap_or(&[1])
    }

    /// The given lags; or a ladder of them, and the one at which the pair's correlations differ
    /// most, if that is beyond chance. A chosen lag keeps half of the windows, despite any gaps.
    pub(super) fn lags_for(
        &self,
        pair: [Series; 2],
        depth: usize,
        control: &Control,
    ) -> Cow<'_, [usize]> {
        if let Some(lags) = &self.lags {
            return lags.into();
        }
        let steps = self.parts(pair[0])[0].steps();
        let mut lags = lag_ladder(steps, depth);
        if depth > 1 {
            let longest = steps / 2 / (depth - 1);
            let values = pair.map(Series::with_gaps);
            let stretches = values.each_ref().map(|values| values.view());
            let found =
                screen_correlations(&stretches, longest, 1, Workers { threads: 1, control });
            lags.extend(found.iter().map(|coupling| coupling.lag.max(1)));
            lags.sort_unstable();
            lags.dedup();
            let parts = pair.map(|series| self.parts(series)).concat();
            let fits = |part: &Series, lag| {
                2 * part.runs().count(Shape { length: depth, lag }) >= part.steps()
            };
            lags.retain(|&lag| lag == 1 || parts.iter().all(|part| fits(part, lag)));
        }
        lags.into()
    }

    /// The depth of a pair whose shorter series has `steps` steps, if gaps do not lower it.
    pub(super) fn depth_for(&self, steps: usize) -> usize {
        self.depth.unwrap_or_else(|| default_depth(steps))
    }

    /// The depth of some series together. Unless the depth or a spacing was given, it is no more
    /// than each part has a run for.
    pub(super) fn depth_of(&self, series: &[Series]) -> usize {
        let depth = self.depth_for(series.iter().map(Series::steps).min().unwrap_or(0));
        if self.depth.is_some() || self.common_lags().iter().any(|&lag| lag > 1) {
            return depth;
        }
        let broken = series.iter().filter(|member| member.runs().has_gaps());
        let parts = broken.flat_map(|&member| self.parts(member));
        parts.map(|part| part.runs().longest().max(1)).fold(depth, usize::min)
    }

    /// What is fitted on: a series, or each of its halves.
    pub(super) fn parts<'a>(&self, series: Series<'a>) -> Vec<Series<'a>> {
        match self.estimate {
            Estimate::PlugIn => vec![series],
            Estimate::HeldOut => series.halves().into(),
        }
    }

    /// The window and the weight of each summand at one lag.
    pub(super) fn weighted_shapes(
        &self,
        lag: usize,
        lags: usize,
        depth: usize,
    ) -> impl Iterator<Item = (Shape, f64)> {
        (1..=depth).map(move |length| {
            (Shape { length, lag }, self.weights.of(length, depth) / lags as f64)
        })
    }

    /// Checks that each part of a series has windows up to `depth`, and that those have weights.
    /// Returns the number of steps in the shortest part.
    pub(super) fn check_windows(&self, series: Series, depth: usize) -> Result<usize> {
        require((1..=MAX_DEPTH).contains(&depth), "depth must be from 1 to 1000")?;
        let lags = self.common_lags();
        require(!lags.is_empty() && !lags.contains(&0), "lags must be positive")?;
        if let Weights::Given(weights) = &self.weights {
            require(weights.len() >= depth, "weights has fewer values than the depth")?;
        }
        let parts = self.parts(series);
        let room = parts.iter().map(|part| part.runs().longest()).min().unwrap_or(0);
        let fits = lags.iter().all(|&lag| Shape { length: depth, lag }.count(room) > 0);
        require(fits, "a series is too short for depth and lags")?;
        Ok(parts[0].steps())
    }
}

/// A pair in the canonical order of its series, which puts the shorter first.
pub(super) fn in_order<'a, T>([x, y]: [T; 2], series: impl Fn(&T) -> Series<'a>) -> [T; 2] {
    if series(&x).canonical_order(series(&y)).is_gt() { [y, x] } else { [x, y] }
}
