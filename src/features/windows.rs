//! Standardized windows of the pooled series, from which whitened filters are estimated.

use ndarray::{Array2, ArrayView2};

use crate::data::scaling::Scaling;
use crate::data::windows::Shape;

/// Enough windows for the principal axes of 48 dimensions, the most in a default filter bank.
const MAX_WINDOWS: usize = 2048;
/// Its multiples jitter the positions of the windows, against aliasing with a period.
const GOLDEN_RATIO: f64 = 0.618_033_988_7;

/// Gap-free windows over `channels`, evenly spread over all series: a column per window, and a row
/// per channel and step. `get_scaling` takes the index of a series and that of a channel.
pub fn sample_windows(
    series: &[ArrayView2<f64>],
    channels: &[usize],
    Shape { length, lag }: Shape,
    get_scaling: impl Fn(usize, usize) -> Scaling,
) -> Array2<f64> {
    let count_windows = |index: usize| series[index].ncols().saturating_sub((length - 1) * lag);
    let total: usize = (0..series.len()).map(count_windows).sum();
    let (sample_size, dimension) = (total.min(MAX_WINDOWS), channels.len() * length);
    let (mut values, mut window_count) = (Vec::with_capacity(sample_size * dimension), 0);
    let (mut index, mut offset) = (0, 0);
    for rank in (0..sample_size).map(|rank| rank as f64) {
        let position = (rank + (rank * GOLDEN_RATIO).fract()) * (total as f64 / sample_size as f64);
        let position = (position as usize).min(total - 1);
        while position >= offset + count_windows(index) {
            offset += count_windows(index);
            index += 1;
        }
        for &channel in channels {
            let standardize = get_scaling(index, channel).standardizer();
            let steps = (0..length).map(|tap| position - offset + tap * lag);
            values.extend(steps.map(|step| standardize(series[index][[channel, step]])));
        }
        if !values[window_count * dimension..].iter().any(|value| value.is_nan()) {
            window_count += 1;
        }
        values.truncate(window_count * dimension);
    }
    let shape = (dimension, window_count);
    Array2::from_shape_fn(shape, |(row, window)| values[window * dimension + row])
}
