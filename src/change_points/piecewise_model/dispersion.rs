//! The residual check: the overdispersion of the model's scores, summed over blocks of every
//! dyadic length.
//!
//! The scores of the level, the variance and the autocorrelation are r, r² - 1 and the product of
//! adjacent r, for standardized innovations r. Under the model their block sums have the variance
//! of sums of independent terms. Dependence that the model lacks makes it larger at some length.

/// The shortest block, and the minimum number of blocks of a length that is checked.
const MIN_BLOCK_LENGTH: usize = 4;
const MIN_BLOCK_COUNT: f64 = 4.0;
/// The lags of the portmanteau test, and of the autoregression that removes what it finds.
pub const LAG_COUNT: usize = 8;
/// Each check fails with probability 0.001 under the model. These are that, its normal score, and
/// the critical value of the portmanteau statistic.
const CHECK_LEVEL: f64 = 1e-3;
const CHECK_Z_SCORE: f64 = 3.0;
const PORTMANTEAU_LIMIT: f64 = 26.0;

/// The factors by which the statistics of the level, the variance and the autocorrelation are
/// inflated.
#[derive(Clone, Copy, Debug)]
pub struct Dispersion {
    /// From heavy tails, and from correlations at short lags. At least 1.
    pub short_range: [f64; 3],
    /// From other dependence, beyond its sampling error. At least 1.
    pub excess: [f64; 3],
    /// Whether the innovations pass as uncorrelated, at short lags and in blocks.
    pub is_white: bool,
}

/// The block sums of one length.
#[derive(Clone, Copy, Default)]
struct Scale {
    /// The first half of the next longer block.
    pending: Option<[f64; 3]>,
    count: f64,
    squares: [f64; 3],
    /// The largest squared sum of the level's score.
    largest: f64,
}

/// Measures the dispersion of standardized `innovations`, which are read once or twice.
pub fn measure_dispersion(innovations: impl Iterator<Item = f64> + Clone) -> Dispersion {
    let (mut dispersion, correlations, portmanteau) = measure_blocks(innovations.clone());
    if portmanteau <= PORTMANTEAU_LIMIT {
        return dispersion;
    }
    // Correlations at short lags inflate the statistics by known factors, so they are no excess.
    let (coefficients, unexplained) = solve_yule_walker(correlations);
    let (mut history, scale) = ([0.0; LAG_COUNT], unexplained.sqrt().recip());
    let whitened = innovations.map(|value| {
        let predicted: f64 = coefficients.iter().zip(history).map(|(a, b)| a * b).sum();
        push_value(&mut history, value);
        scale * (value - predicted)
    });
    let whitened = measure_blocks(whitened).0;
    let long_run_variance = unexplained / (1.0 - coefficients.iter().sum::<f64>()).powi(2);
    let squares: f64 = correlations.iter().map(|x| x * x).sum();
    let factors = [long_run_variance.max(1.0), 1.0 + 2.0 * squares, 1.0 + 2.0 * squares];
    dispersion.short_range = std::array::from_fn(|i| dispersion.short_range[i] * factors[i]);
    dispersion.excess = [whitened.excess[0], whitened.excess[1], dispersion.excess[2]];
    Dispersion { is_white: false, ..dispersion }
}

#[inline]
fn push_value(history: &mut [f64; LAG_COUNT], value: f64) {
    *history = std::array::from_fn(|lag| if lag == 0 { value } else { history[lag - 1] });
}

/// The dispersion of `innovations` as they are, their autocorrelations, and Box and Pierce's
/// statistic of those.
fn measure_blocks(innovations: impl Iterator<Item = f64>) -> (Dispersion, [f64; LAG_COUNT], f64) {
    let mut scales = [Scale::default(); usize::BITS as usize];
    let (mut count, mut squares, mut sums) = (0, [0.0; 3], [0.0; 3]);
    let (mut history, mut covariances) = ([0.0; LAG_COUNT], [0.0; LAG_COUNT]);
    innovations.for_each(|value| {
        let scores = [value, value * value - 1.0, value * history[0]];
        for index in 0..3 {
            sums[index] += scores[index];
            squares[index] += scores[index] * scores[index];
        }
        covariances.iter_mut().zip(history).for_each(|(sum, lagged)| *sum += value * lagged);
        push_value(&mut history, value);
        count += 1;
        if count % MIN_BLOCK_LENGTH == 0 {
            add_block(&mut scales, std::mem::take(&mut sums));
        }
    });
    let count = count.max(1) as f64;
    let variances = [(squares[0], 1.0), (squares[1], 2.0), (squares[2], 1.0)]
        .map(|(sum, gaussian)| (sum / count).max(gaussian));
    let mut excess = [1.0f64; 3];
    for (level, scale) in scales.iter().enumerate().take_while(|x| x.1.count >= MIN_BLOCK_COUNT) {
        // Upper quantiles of the mean (Wilson and Hilferty) and of the maximum of chi-squares.
        let spread = 2.0 / (9.0 * scale.count);
        let mean_bound = (1.0 - spread + CHECK_Z_SCORE * spread.sqrt()).powi(3);
        let mut ratios = scale.squares.map(|sum| sum / scale.count / mean_bound);
        ratios[0] = ratios[0].max(scale.largest / (2.0 * (scale.count / CHECK_LEVEL).ln()));
        let length = (MIN_BLOCK_LENGTH << level) as f64;
        excess = std::array::from_fn(|i| excess[i].max(ratios[i] / (variances[i] * length)));
    }
    // A jump of a persistent channel is one innovation, so the kurtosis inflates the level's too.
    let short_range = [variances[1] / 2.0, variances[1] / 2.0, variances[2]];
    let dispersion = Dispersion { short_range, excess, is_white: excess[0] <= 1.0 };
    let portmanteau = covariances.iter().map(|x| x * x).sum::<f64>() / count / variances[2];
    (dispersion, covariances.map(|sum| sum / squares[0].max(f64::MIN_POSITIVE)), portmanteau)
}

fn add_block(scales: &mut [Scale], mut sums: [f64; 3]) {
    for scale in scales {
        scale.count += 1.0;
        scale.squares = std::array::from_fn(|i| scale.squares[i] + sums[i] * sums[i]);
        scale.largest = scale.largest.max(sums[0] * sums[0]);
        let Some(first_half) = scale.pending.take() else {
            scale.pending = Some(sums);
            return;
        };
        sums = std::array::from_fn(|index| first_half[index] + sums[index]);
    }
}

/// The coefficients of linear prediction and its relative error, by Levinson's recursion.
fn solve_yule_walker(correlations: [f64; LAG_COUNT]) -> ([f64; LAG_COUNT], f64) {
    let (mut coefficients, mut error) = ([0.0; LAG_COUNT], 1.0);
    for order in 0..LAG_COUNT {
        let predicted: f64 =
            (0..order).map(|i| coefficients[i] * correlations[order - 1 - i]).sum();
        let reflection = ((correlations[order] - predicted) / error).clamp(-0.9999, 0.9999);
        let previous = coefficients;
        (0..order).for_each(|i| coefficients[i] -= reflection * previous[order - 1 - i]);
        coefficients[order] = reflection;
        error *= 1.0 - reflection * reflection;
    }
    (coefficients, error)
}
