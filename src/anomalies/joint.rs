//! The Mahalanobis norm of each step: a further channel, which shows a broken relation between
//! channels that are each within their range.

use super::detector::Recording;
use super::signal::{choose_scaling, compute_optimism, standardize};
use crate::data::scaling::Scaling;
use crate::data::series::scattered;
use crate::runtime::cancel::Control;
use crate::simd::dot;
use crate::stats::whitening::Whitening;

/// The steps of the reference that each channel needs.
const MIN_STEPS_PER_CHANNEL: usize = 10;
/// The most channels, as the time grows with their square.
const MAX_CHANNEL_COUNT: usize = 256;
/// The most steps that the covariance is estimated from, and that are standardized at a time.
const BATCH_LENGTH: usize = 1 << 14;

/// The norms of `reference` and of `other`, with NaN where a channel has a gap. None if there are
/// too few channels that vary, or too many.
pub fn compute_norms(
    reference: Recording,
    other: Option<Recording>,
    control: &Control,
) -> Option<[Vec<f64>; 2]> {
    let get_scaling = |index| Some((index, choose_scaling(reference.get_channel(index), None)?));
    let scalings: Vec<(usize, Scaling)> =
        (0..reference.values.nrows()).filter_map(get_scaling).collect();
    let dimension = scalings.len();
    if !(2..=MAX_CHANNEL_COUNT).contains(&dimension) {
        return None;
    }
    let gather = |recording: Recording, steps: &[usize]| {
        let mut rows = vec![0.0; steps.len() * dimension];
        for (column, &(index, scaling)) in scalings.iter().enumerate() {
            let values: Vec<_> =
                steps.iter().map(|&step| recording.values[[index, step]]).collect();
            let cells = rows.iter_mut().skip(column).step_by(dimension);
            cells.zip(standardize(&values, scaling)).for_each(|(cell, x)| *cell = x as f32);
        }
        rows
    };
    let sample =
        gather(reference, &scattered(reference.values.ncols(), BATCH_LENGTH).collect::<Vec<_>>());
    let rows: Vec<_> =
        sample.chunks(dimension).filter(|row| !row.iter().any(|x| x.is_nan())).collect();
    if rows.len() < MIN_STEPS_PER_CHANNEL * dimension {
        return None;
    }
    let whitening = Whitening::fit(&rows, control);
    let compute = |recording: Recording, factor: f64| {
        let (step_count, mut norms) = (recording.values.ncols(), Vec::new());
        for start in (0..step_count).step_by(BATCH_LENGTH).take_while(|_| control.running()) {
            let mut rows = gather(
                recording,
                &(start..step_count.min(start + BATCH_LENGTH)).collect::<Vec<_>>(),
            );
            whitening.apply(&mut rows);
            norms
                .extend(rows.chunks(dimension).map(|row| factor * f64::from(dot(row, row).sqrt())));
        }
        norms.resize(step_count, f64::NAN);
        norms
    };
    let optimism = compute_optimism(dimension as f64 / rows.len() as f64 / 2.0);
    Some([compute(reference, optimism), other.map_or_else(Vec::new, |x| compute(x, 1.0))])
}
