//! The variance of each filter's features within series and between series.

use ndarray::{ArrayView2, ArrayView3, Axis};

/// For each filter, two variances of a series' features, averaged over the thresholds: the sampling
/// variance, estimated from the series' segments, and the variance between the series.
///
/// `segments` and `wholes` hold features by row, filter and threshold. The number of thresholds is a
/// multiple of 4, and all series have the same number of segments. `totals` counts the windows of
/// each segment, and `present` marks the cells of `wholes` that are not missing.
pub fn estimate_variances(
    segments: ArrayView3<f32>,
    totals: ArrayView2<u32>,
    wholes: ArrayView3<f32>,
    present: ArrayView2<bool>,
) -> Vec<[f64; 2]> {
    let (series, filter_count, threshold_count) = wholes.dim();
    let segments_per_series = segments.len_of(Axis(0)) / series;
    let (segments, wholes) = (segments.as_standard_layout(), wholes.as_standard_layout());
    let [segments, wholes] =
        [&segments, &wholes].map(|x| x.as_slice().expect("the layout is standard"));
    let squared_distance = |a: &[f32], b: &[f32]| -> f64 {
        let mut sums = [0.0; 4];
        for (a, b) in a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0) {
            (0..4).for_each(|lane| sums[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]));
        }
        ((sums[0] + sums[2]) + (sums[1] + sums[3])).into()
    };
    let (mut means, mut sums) =
        (vec![0.0; filter_count * threshold_count], vec![(0, 0.0, 0.0); filter_count]);
    // Series by series, in memory order.
    for index in 0..series {
        let cells = means.chunks_exact_mut(threshold_count).zip(&mut sums).enumerate();
        for (filter, (mean, (count, within, between))) in
            cells.filter(|cell| present[[index, cell.0]])
        {
            let cell = |row: usize| (row * filter_count + filter) * threshold_count..;
            let (whole, rows) = (
                &wholes[cell(index)][..threshold_count],
                index * segments_per_series..(index + 1) * segments_per_series,
            );
            // Segments are weighted by their window counts, so that gaps add no variance.
            let window_count = |row: usize| f64::from(totals[[row, filter]]);
            let sum: f64 = rows
                .clone()
                .map(|row| window_count(row) * squared_distance(whole, &segments[cell(row)]))
                .sum();
            *within += sum / rows.map(window_count).sum::<f64>();
            *count += 1;
            *between += squared_distance(whole, mean) * (*count - 1) as f64 / *count as f64;
            for (mean, value) in mean.iter_mut().zip(whole) {
                *mean += (value - *mean) / *count as f32;
            }
        }
    }
    let to_variances = |&(count, within, between): &(usize, f64, f64)| {
        let degrees_of_freedom = [count * (segments_per_series - 1), count.saturating_sub(1)]
            .map(|x| (x.max(1) * threshold_count) as f64);
        [within / degrees_of_freedom[0], between / degrees_of_freedom[1]]
    };
    sums.iter().map(to_variances).collect()
}
