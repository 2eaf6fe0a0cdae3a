//! The cost of a segment: a line with Gaussian AR(1) errors, whose slope, autocorrelation and
//! variance are each either those of the whole channel or, at a penalty, its own.

use std::ops::Range;

use crate::change_points::search::Cost;

/// The bounds of an autocorrelation coefficient.
const AUTOCORRELATION_RANGE: [f64; 2] = [-0.99, 0.9999];
/// Observations up to this many steps apart count as adjacent.
const MAX_SKIPPED_GAP: f64 = 4.0;
/// The minimum number of observations from which a segment has its own slope or autocorrelation.
const MIN_COUNT_FOR_DYNAMICS: f64 = 8.0;

/// The centred moments of the observations (time, value) of a range of steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    /// The number of observations.
    pub count: f64,
    /// The mean time and the mean value.
    pub means: [f64; 2],
    /// The centred sums of time², time × value and value².
    pub products: [f64; 3],
    /// The weighted sums of the same products of the increments between observations.
    increments: [f64; 3],
    /// The first observation.
    pub first: [f64; 2],
    last: [f64; 2],
}

/// The weight of the squared increment over `elapsed` steps. A short gap is skipped. Across a long
/// one the weight falls as the variance of a random walk grows.
#[inline]
pub fn weigh_increment(elapsed: f64) -> f64 {
    if elapsed <= MAX_SKIPPED_GAP { 1.0 } else { MAX_SKIPPED_GAP / elapsed }
}

#[inline]
fn multiply_increments(from: [f64; 2], to: [f64; 2]) -> [f64; 3] {
    let (t, y) = (to[0] - from[0], to[1] - from[1]);
    [t * t, t * y, y * y].map(|product| product * weigh_increment(t))
}

impl Moments {
    /// The moments of `values[steps]`. NaN is a gap.
    pub fn new(values: &[f64], steps: Range<usize>) -> Self {
        // Without gaps, sums in independent lanes are vectorised.
        if let Some(moments) = Self::from_consecutive(&values[steps.clone()], steps.start as f64) {
            return moments;
        }
        let mut observations = steps
            .clone()
            .zip(&values[steps])
            .filter(|x| !x.1.is_nan())
            .map(|(t, &y)| [t as f64, y]);
        let Some(first) = observations.next() else { return Self::default() };
        // Sums about the first observation keep their precision at any level.
        let (mut count, mut sums, mut increments, mut last) = (1.0, [0.0; 5], [0.0; 3], first);
        for [time, value] in observations {
            let (t, y) = (time - first[0], value - first[1]);
            sums.iter_mut().zip([t, y, t * t, t * y, y * y]).for_each(|(sum, term)| *sum += term);
            let terms = multiply_increments(last, [time, value]);
            increments.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            (count, last) = (count + 1.0, [time, value]);
        }
        let (t, y) = (sums[0] / count, sums[1] / count);
        let products = [sums[2] - t * sums[0], sums[3] - t * sums[1], sums[4] - y * sums[1]];
        Self { count, means: [first[0] + t, first[1] + y], products, increments, first, last }
    }

    /// The moments of `values` at the times from `start` on; None if there is none, or a gap.
    fn from_consecutive(values: &[f64], start: f64) -> Option<Self> {
        const LANES: usize = 4;
        let (&origin, &last) = (values.first()?, values.last()?);
        let (mut lanes, mut times) = ([[0.0; LANES]; 4], [1.0, 2.0, 3.0, 4.0]);
        let ((later, later_rest), (earlier, earlier_rest)) =
            (values[1..].as_chunks::<LANES>(), values[..values.len() - 1].as_chunks::<LANES>());
        let mut add_values = |later: &[f64], earlier: &[f64]| {
            for (lane, (value, previous)) in later.iter().zip(earlier).enumerate() {
                let y = value - origin;
                lanes[0][lane] += y;
                lanes[1][lane] += times[lane] * y;
                lanes[2][lane] += y * y;
                lanes[3][lane] += (value - previous) * (value - previous);
                times[lane] += LANES as f64;
            }
        };
        later.iter().zip(earlier).for_each(|(later, earlier)| add_values(later, earlier));
        add_values(later_rest, earlier_rest);
        let [sum, ty, yy, increments] = lanes.map(|x| (x[0] + x[1]) + (x[2] + x[3]));
        let count = values.len() as f64;
        let (t, y) = ((count - 1.0) / 2.0, sum / count);
        (!(sum + origin).is_nan()).then_some(Self {
            count,
            means: [start + t, origin + y],
            products: [t * count * (count + 1.0) / 6.0, ty - t * sum, yy - y * sum],
            increments: [count - 1.0, last - origin, increments],
            first: [start, origin],
            last: [start + count - 1.0, last],
        })
    }

    /// The moments of these observations and those that follow (Chan, Golub and LeVeque).
    #[inline]
    pub fn merge(&self, next: &Self) -> Self {
        if self.count == 0.0 || next.count == 0.0 {
            return if self.count == 0.0 { *next } else { *self };
        }
        let count = self.count + next.count;
        let (share, t, y) =
            (next.count / count, next.means[0] - self.means[0], next.means[1] - self.means[1]);
        let between = [t * t, t * y, y * y].map(|product| product * self.count * share);
        let bridge = multiply_increments(self.last, next.first);
        Self {
            count,
            means: [self.means[0] + share * t, self.means[1] + share * y],
            products: std::array::from_fn(|i| self.products[i] + next.products[i] + between[i]),
            increments: std::array::from_fn(|i| {
                self.increments[i] + next.increments[i] + bridge[i]
            }),
            first: self.first,
            last: next.last,
        }
    }

    /// The least-squares slope.
    pub fn estimate_slope(&self) -> f64 {
        self.products[1] / self.products[0].max(f64::MIN_POSITIVE)
    }

    /// The line of `slope` through the means, at `time`.
    pub fn evaluate_line(&self, slope: f64, time: f64) -> f64 {
        self.means[1] + slope * (time - self.means[0])
    }

    /// The sums of squares of the deviations from that line.
    #[inline]
    pub fn get_deviations(&self, slope: f64) -> Deviations {
        let sum_squares = |[tt, ty, yy]: [f64; 3]| (yy - slope * (2.0 * ty - slope * tt)).max(0.0);
        let [first, last] = [self.first, self.last].map(|[t, y]| y - self.evaluate_line(slope, t));
        Deviations {
            squares: sum_squares(self.products),
            end_squares: first * first + last * last,
            increments: sum_squares(self.increments),
        }
    }
}

/// Sums of squares of a segment's deviations from a line.
#[derive(Clone, Copy, Debug)]
pub struct Deviations {
    /// Of all deviations.
    pub squares: f64,
    end_squares: f64,
    increments: f64,
}

impl Deviations {
    /// The Prais-Winsten sum of squared innovations of an AR(1) process with coefficient `phi`.
    #[inline]
    pub fn sum_innovations(&self, phi: f64) -> f64 {
        let sum = (1.0 - phi) * ((1.0 - phi) * self.squares + phi * self.end_squares);
        (sum + phi * self.increments).max(0.0)
    }

    /// The coefficient that minimises that sum.
    #[inline]
    pub fn estimate_autocorrelation(&self) -> f64 {
        let inner = (self.squares - self.end_squares).max(f64::MIN_POSITIVE);
        let phi = (2.0 * self.squares - self.end_squares - self.increments) / (2.0 * inner);
        phi.clamp(AUTOCORRELATION_RANGE[0], AUTOCORRELATION_RANGE[1])
    }
}

/// The parameters of a segment, besides its level.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dynamics {
    /// Per step.
    pub slope: f64,
    /// The AR(1) coefficient.
    pub autocorrelation: f64,
    /// Of the innovations.
    pub variance: f64,
}

/// The cost of the segments of one channel.
#[derive(Clone, Copy, Debug)]
pub struct SegmentCost<'a> {
    /// The channel. NaN is a gap.
    pub values: &'a [f64],
    /// The parameters that a segment may share.
    pub pooled: Dynamics,
    /// Added to every variance, as dithering would: it bounds the likelihood of tied values.
    pub variance_floor: f64,
    /// Added to the logarithm of the count, in the penalty of each parameter that is not shared.
    pub parameter_penalty: f64,
    /// The minimum number of observations of a segment.
    pub min_count: usize,
}

impl SegmentCost<'_> {
    /// The parameters of `moments` without any sharing.
    pub fn estimate_dynamics(&self, moments: &Moments, slope: f64) -> Dynamics {
        let deviations = moments.get_deviations(slope);
        let autocorrelation = deviations.estimate_autocorrelation();
        let sum = deviations.sum_innovations(autocorrelation);
        let variance = sum / (moments.count - 2.0).max(1.0) + self.variance_floor;
        Dynamics { slope, autocorrelation, variance }
    }

    /// The least cost over the eight choices of shared parameters, and those parameters.
    #[inline]
    pub fn fit(&self, moments: &Moments) -> (f64, Dynamics) {
        let (count, pooled) = (moments.count, self.pooled);
        if count == 0.0 {
            return (0.0, pooled);
        }
        let (log_count, precision) = (count.ln(), pooled.variance.recip());
        let penalty = log_count + self.parameter_penalty;
        let pooled_term = -(1.0 - pooled.autocorrelation.powi(2)).ln();
        let mut best = (f64::INFINITY, pooled);
        // A penalty alone may exceed the best cost so far, which saves most logarithms.
        let mut try_dynamics = |slope, autocorrelation, deviations: Deviations, offset: f64| {
            let sum = deviations.sum_innovations(autocorrelation) + count * self.variance_floor;
            let ratio = sum * precision / count;
            let mut fit = (offset + count * (ratio - 1.0), pooled.variance);
            // The gain of an own variance is at most this, since ln(r) >= 1 - 1 / r.
            if count * (ratio - 1.0).powi(2) > penalty * ratio {
                // One pseudo-observation of the pooled variance.
                let shrunk = (count * ratio + 1.0) / (count + 1.0);
                let own = offset + penalty + count * (shrunk.ln() + ratio / shrunk - 1.0);
                fit = if own < fit.0 { (own, shrunk * pooled.variance) } else { fit };
            }
            if fit.0 < best.0 {
                best = (fit.0, Dynamics { slope, autocorrelation, variance: fit.1 });
            }
        };
        let has_dynamics = count >= MIN_COUNT_FOR_DYNAMICS;
        let slopes = [(pooled.slope, 0.0), (moments.estimate_slope(), penalty)];
        for (slope, offset) in slopes.into_iter().take(1 + usize::from(has_dynamics)) {
            let deviations = moments.get_deviations(slope);
            try_dynamics(slope, pooled.autocorrelation, deviations, offset + pooled_term);
            if has_dynamics {
                let phi = deviations.estimate_autocorrelation();
                try_dynamics(slope, phi, deviations, offset + penalty - (1.0 - phi * phi).ln());
            }
        }
        best
    }

    /// The distance between the lines of two adjacent segments where they meet, in the larger of
    /// their standard deviations.
    pub fn measure_jump(&self, sides: [&Moments; 2]) -> f64 {
        let [before, after] = sides.map(|x| {
            let slope = self.fit(x).1.slope;
            (x.evaluate_line(slope, sides[1].first[0]), x.get_deviations(slope).squares / x.count)
        });
        (after.0 - before.0).abs() / (before.1.max(after.1) + self.variance_floor).sqrt()
    }

    /// Shares of the gain of a split that are due to the line, the variance and the
    /// autocorrelation. The last two are Bartlett's and Wald's statistics.
    pub fn attribute_gain(&self, sides: [&Moments; 2], gain: f64) -> [f64; 3] {
        let [(n, a), (m, b)] = sides.map(|x| (x.count, self.fit(x).1));
        let pooled = (n * a.variance + m * b.variance) / (n + m);
        let variance = n * (pooled / a.variance).ln() + m * (pooled / b.variance).ln();
        let errors = (1.0 - a.autocorrelation.powi(2)) / n + (1.0 - b.autocorrelation.powi(2)) / m;
        let autocorrelation = (a.autocorrelation - b.autocorrelation).powi(2) / errors;
        let factor = (gain / (variance + autocorrelation).max(f64::MIN_POSITIVE)).min(1.0);
        let [variance, autocorrelation] = [variance, autocorrelation].map(|x| factor * x);
        [gain - variance - autocorrelation, variance, autocorrelation]
    }
}

impl Cost for SegmentCost<'_> {
    type Summary = Moments;

    fn summarize(&self, steps: Range<usize>) -> Moments {
        Moments::new(self.values, steps)
    }

    fn merge(&self, left: &Moments, right: &Moments) -> Moments {
        left.merge(right)
    }

    fn evaluate(&self, moments: &Moments) -> f64 {
        self.fit(moments).0
    }

    fn is_too_short(&self, moments: &Moments) -> bool {
        moments.count < self.min_count as f64
    }
}

/// The sum of the costs of several channels.
impl Cost for Vec<SegmentCost<'_>> {
    type Summary = Vec<Moments>;

    fn summarize(&self, steps: Range<usize>) -> Self::Summary {
        self.iter().map(|cost| cost.summarize(steps.clone())).collect()
    }

    fn merge(&self, left: &Self::Summary, right: &Self::Summary) -> Self::Summary {
        left.iter().zip(right).map(|(left, right)| left.merge(right)).collect()
    }

    fn evaluate(&self, summary: &Self::Summary) -> f64 {
        self.iter().zip(summary).map(|(cost, moments)| cost.evaluate(moments)).sum()
    }

    fn is_too_short(&self, summary: &Self::Summary) -> bool {
        self.iter().zip(summary).all(|(cost, moments)| cost.is_too_short(moments))
    }
}
