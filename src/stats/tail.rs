//! The upper tail of a statistic, fitted to its largest independent values.
//!
//! After a power transform, the excesses over a high threshold are taken to be exponential
//! (Weissman, 1978). Their mean is unknown, so the predictive distribution is Lomax.

/// The most excesses that a tail is fitted to.
pub const MAX_EXCESS_COUNT: usize = 30;
/// The smallest mean excess, relative to the threshold. Tied values say nothing of the tail.
const MIN_RELATIVE_EXCESS: f64 = 0.1;

/// The distribution of the largest value in a sample like the one that it was fitted to.
#[derive(Clone, Copy, Debug)]
pub struct Tail {
    exponent: f64,
    /// On the transformed scale, as is `excess_sum`.
    threshold: f64,
    excess_sum: f64,
    excess_count: f64,
}

/// The Box-Cox transform, without its shift.
fn transform(value: f64, exponent: f64) -> f64 {
    if exponent == 0.0 { value.ln() } else { value.powf(exponent) / exponent }
}

impl Tail {
    /// Fits the upper half of the positive and decreasing `peaks`, up to [`MAX_EXCESS_COUNT`]. An
    /// `exponent` of 0 gives a Pareto tail, 1 an exponential one and 2 a Gaussian one.
    pub fn fit(peaks: &[f64], exponent: f64) -> Option<Self> {
        let count = (peaks.len() / 2).min(MAX_EXCESS_COUNT);
        (count > 0).then(|| Self::fit_largest(&peaks[..=count], exponent))
    }

    /// Fits the excesses of all `peaks` over the last. There are at least two.
    pub fn fit_largest(peaks: &[f64], exponent: f64) -> Self {
        let (count, last) = (peaks.len() - 1, peaks[peaks.len() - 1]);
        let (threshold, excess_count) = (transform(last, exponent), count as f64);
        let sum: f64 = peaks[..count].iter().map(|&x| transform(x, exponent) - threshold).sum();
        let min_sum = MIN_RELATIVE_EXCESS * excess_count * last.powf(exponent);
        Self { exponent, threshold, excess_sum: sum.max(min_sum), excess_count }
    }

    /// The fit without the outliers among the first `max_outlier_count` peaks. They are tested
    /// from the smallest up, each at `level` against those below it, so that they cannot mask each
    /// other (Rosner, 1983).
    pub fn fit_without_outliers(
        peaks: &[f64],
        exponent: f64,
        max_outlier_count: usize,
        level: f64,
    ) -> Option<Self> {
        let fit_below = |count: usize| {
            Self::fit(&peaks[count..], exponent)
                .filter(|x| x.count_exceedances(peaks[count - 1]) < level)
        };
        (1..=max_outlier_count.min(peaks.len() / 4))
            .rev()
            .find_map(fit_below)
            .or_else(|| Self::fit(peaks, exponent))
    }

    /// The expected number of values above `value`, which bounds the probability of any.
    pub fn count_exceedances(&self, value: f64) -> f64 {
        let excess = (transform(value, self.exponent) - self.threshold).max(0.0);
        (self.excess_count + 1.0) * (1.0 + excess / self.excess_sum).powf(-self.excess_count)
    }

    /// The value above which `count` values are expected.
    pub fn get_critical_value(&self, count: f64) -> f64 {
        let ratio = ((self.excess_count + 1.0) / count).powf(self.excess_count.recip());
        let value = self.threshold + self.excess_sum * (ratio - 1.0).max(0.0);
        if self.exponent == 0.0 {
            value.exp()
        } else {
            (self.exponent * value).powf(self.exponent.recip())
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    /// A decreasing sample whose transform is exponential.
    fn draw_peaks(rng: &mut Xoshiro256PlusPlus, exponent: f64) -> Vec<f64> {
        let invert = |x: f64| if exponent == 0.0 { x.exp() } else { x.powf(exponent.recip()) };
        let mut peaks: Vec<_> = (0..100).map(|_| invert(-rng.random::<f64>().ln())).collect();
        peaks.sort_by(|a, b| b.total_cmp(a));
        peaks
    }

    #[test]
    fn critical_value_is_exceeded_at_its_rate() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for exponent in [0.0, 0.5, 2.0] {
            let count_exceedances = |_| {
                let tail = Tail::fit(&draw_peaks(&mut rng, exponent), exponent).unwrap();
                let limit = tail.get_critical_value(0.2);
                assert!((tail.count_exceedances(limit) - 0.2).abs() < 1e-9);
                draw_peaks(&mut rng, exponent).iter().filter(|&&x| x > limit).count()
            };
            let total: usize = (0..2000).map(count_exceedances).sum();
            assert!((330..470).contains(&total), "exponent {exponent} gives {total}, not 400");
        }
    }

    #[test]
    fn equal_outliers_do_not_mask_each_other() {
        let mut peaks = draw_peaks(&mut Xoshiro256PlusPlus::seed_from_u64(1), 1.0);
        peaks.splice(0..0, [40.0; 20]);
        let count = |max_count| {
            Tail::fit_without_outliers(&peaks, 1.0, max_count, 1e-3)
                .unwrap()
                .count_exceedances(40.0)
        };
        assert!(count(25) < 1e-3 && count(5) > 1.0);
    }
}
