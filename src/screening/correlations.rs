//! Screening of lagged correlations, within and between channels.
//!
//! Each value is reduced to a bit: whether it lies above its segment's median. That ignores
//! outliers, and correlates hundreds of steps in one instruction.

use fearless_simd::{f64x8, prelude::*, u64x8};
use ndarray::{Array3, ArrayView2, s};

use super::{compute_critical_value, compute_z_score, estimate_coarse_scaling};
use crate::runtime::pool::{Workers, map_tasks};
use crate::simd::vectorized;

/// Correlations at longer lags reflect low frequencies, which band filters measure better.
const MAX_LAG: usize = 255;
/// The limit on channels times lags, which keeps the cost per step linear in the channels.
const MAX_COLUMNS: usize = 4224;
/// Vectors of columns whose counts stay in registers.
const VECTORS: usize = 4;
const WIDTH: usize = 8 * VECTORS;
/// The floor on the variance of a channel's bits. Below it, correlations are too noisy to rank.
const MIN_VARIANCE: f32 = 0.02;

/// A correlation that varies: that of `leader` with `follower`, `lag` steps later.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaggedCorrelation {
    /// The earlier channel.
    pub leader: usize,
    /// The later channel, which may be the same one.
    pub follower: usize,
    /// The steps between them.
    pub lag: usize,
    /// The z-score of its variance between the segments.
    pub z_score: f64,
}

/// A segment as bits, with a word of zeros after each channel.
struct Signs {
    words: Vec<u64>,
    steps: usize,
    /// Each channel's proportion of ones, and the reciprocal of its standard deviation.
    moments: Vec<(f32, f32)>,
}

impl Signs {
    #[inline(always)]
    fn new<S: Simd>(simd: S, segment: ArrayView2<f64>) -> Self {
        let (steps, stride) = (segment.ncols(), segment.ncols().div_ceil(64) + 1);
        let (mut words, mut moments) = (vec![0; segment.nrows() * stride], Vec::new());
        for (channel, (row, words)) in
            segment.rows().into_iter().zip(words.chunks_mut(stride)).enumerate()
        {
            let values = row.to_slice().unwrap_or(&[]);
            let median =
                estimate_coarse_scaling(values).map_or(f64::INFINITY, |scaling| scaling.centre);
            // Counters as wide as the values, so that no mask has to be narrowed.
            let [mut above, mut below] = [0, 0];
            for &value in values {
                above += u64::from(value > median);
                below += u64::from(value < median);
            }
            // Ties join the smaller side.
            let threshold = if above >= below { median } else { median.next_down() };
            for (index, (word, values)) in words.iter_mut().zip(values.chunks(64)).enumerate() {
                let (mut gaps, (vectors, rest)) = (0, values.as_chunks::<8>());
                for (byte, values) in vectors.iter().enumerate() {
                    let values = f64x8::load_array_ref(simd, values);
                    *word |= values.simd_gt(threshold).to_bitmask() << (8 * byte);
                    gaps |= (!values.simd_eq(values)).to_bitmask() << (8 * byte);
                }
                for (bit, &value) in (8 * vectors.len()..).zip(rest) {
                    *word |= u64::from(value > threshold) << bit;
                    gaps |= u64::from(value.is_nan()) << bit;
                }
                // Gaps get pseudorandom bits, which correlate with nothing.
                *word |= gaps & splitmix64((channel * stride + index) as u64);
            }
            let proportion =
                words.iter().map(|word| word.count_ones()).sum::<u32>() as f32 / steps as f32;
            moments.push((
                proportion,
                (proportion * (1.0 - proportion)).max(MIN_VARIANCE).sqrt().recip(),
            ));
        }
        Self { words, steps, moments }
    }

    fn channel(&self, channel: usize) -> &[u64] {
        let stride = self.steps.div_ceil(64) + 1;
        &self.words[channel * stride..][..stride]
    }
}

/// The output of SplitMix64 (Steele, Lea and Flood, 2014).
fn splitmix64(index: u64) -> u64 {
    let mut bits = (index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// For each leader and some columns, sums over the segments of the correlation and of its square,
/// each times the number of steps.
type Sums = Vec<[[f32; WIDTH]; 2]>;

/// Up to `max_count` correlations, at lags up to `max_lag`, that vary significantly between the
/// segments, in descending order of z-score.
pub fn screen_correlations(
    segments: &[ArrayView2<f64>],
    max_lag: usize,
    max_count: usize,
    workers: Workers,
) -> Vec<LaggedCorrelation> {
    let channels = segments.first().map_or(0, ArrayView2::nrows);
    let lags = (max_lag.min(MAX_LAG) + 1).min(MAX_COLUMNS / channels.max(1));
    let long_enough = segments.iter().filter(|segment| segment.ncols() >= 2 * lags.max(8));
    let signs: Vec<Signs> =
        long_enough.map(|x| vectorized!(simd => Signs::new(simd, x.view()))).collect();
    if signs.len() < 2 || lags == 0 {
        return Vec::new();
    }
    let columns = channels * lags;
    let panels = map_tasks(columns.div_ceil(WIDTH), workers.parallel(), |panel| {
        let mut sums: Sums = vec![[[0.0; WIDTH]; 2]; channels];
        let pairs: [_; WIDTH] = std::array::from_fn(|lane| (panel * WIDTH + lane).min(columns - 1))
            .map(|j| (j / lags, j % lags));
        for signs in signs.iter().take_while(|_| workers.control.running()) {
            vectorized!(simd => add_correlations(simd, signs, &pairs, &mut sums));
        }
        sums
    });
    let steps = signs.iter().map(|signs| signs.steps).sum::<usize>() as f32;
    let sum = |(leader, follower, lag): (usize, usize, usize), power: usize| {
        let column = follower * lags + lag;
        panels[column / WIDTH][leader][power][column % WIDTH]
    };

    // Bartlett's formula: a correlation's variance grows with the channels' autocorrelations.
    let inflation: Vec<f32> = (0..channels)
        .map(|channel| {
            let squares = (1..lags).map(|lag| sum((channel, channel, lag), 1) - signs.len() as f32);
            (1.0 + 2.0 * squares.sum::<f32>() / steps).max(1.0).sqrt().recip()
        })
        .collect();
    let sums_of_squares =
        Array3::from_shape_fn((channels, channels, lags), |cell @ (a, b, lag)| {
            let repeated = lag == 0 && a >= b;
            let squares = sum(cell, 1) - sum(cell, 0).powi(2) / steps;
            if repeated { 0.0 } else { squares * inflation[a] * inflation[b] }
        });
    select_peaks(&sums_of_squares, signs.len(), max_count)
}

/// The largest sums of squares that are local maxima along the lag.
fn select_peaks(
    sums_of_squares: &Array3<f32>,
    segment_count: usize,
    max_count: usize,
) -> Vec<LaggedCorrelation> {
    let (critical_value, mut candidates) =
        (compute_critical_value(sums_of_squares.len()), Vec::<LaggedCorrelation>::new());
    // A lower bound on a significant sum, which avoids most cube roots.
    let min_squares = (segment_count - 1) as f32
        + critical_value as f32 * (2.0 * (segment_count - 1) as f32).sqrt();
    for ((leader, follower, lag), &squares) in
        sums_of_squares.indexed_iter().filter(|cell| *cell.1 > min_squares)
    {
        let neighbors = sums_of_squares.slice(s![leader, follower, lag.saturating_sub(1)..]);
        let z_score = compute_z_score(squares.into(), segment_count);
        if z_score > critical_value
            && neighbors.iter().take(2 + lag.min(1)).all(|&other| other <= squares)
        {
            candidates.push(LaggedCorrelation { leader, follower, lag, z_score });
        }
    }
    candidates.sort_by(|a, b| b.z_score.total_cmp(&a.z_score));
    candidates.truncate(max_count);
    candidates
}

/// Adds one segment's correlations of each channel with the (follower, lag) pairs in `columns`.
#[inline(always)]
fn add_correlations<S: Simd>(
    simd: S,
    signs: &Signs,
    columns: &[(usize, usize); WIDTH],
    sums: &mut Sums,
) {
    let (mut shifted, mut shifts) = (vec![[0u64; WIDTH]; signs.steps.div_ceil(64) + 1], [0; WIDTH]);
    let (mut proportions, mut factors, mut pairs) = ([0.0; WIDTH], [0.0; WIDTH], [0.0; WIDTH]);
    for (lane, &(follower, lag)) in columns.iter().enumerate() {
        for (row, &word) in shifted.iter_mut().zip(&signs.channel(follower)[lag / 64..]) {
            row[lane] = word;
        }
        shifts[lane] = lag as u64 % 64;
        (proportions[lane], factors[lane]) = signs.moments[follower];
        pairs[lane] = 1.0 / (signs.steps - lag) as f32;
    }
    for index in 1..shifted.len() {
        let next = shifted[index];
        for (lane, word) in shifted[index - 1].iter_mut().enumerate() {
            *word = (*word >> shifts[lane]) | (next[lane] << 1 << (63 - shifts[lane]));
        }
    }
    for (leader, [first, second]) in sums.iter_mut().enumerate() {
        let mut counts = [u64x8::splat(simd, 0); VECTORS];
        for (row, &word) in shifted.iter().zip(signs.channel(leader)) {
            for (count, words) in counts.iter_mut().zip(row.as_chunks().0) {
                *count += (u64x8::load_array_ref(simd, words) & word).count_ones();
            }
        }
        let mut joint_counts = [[0; 8]; VECTORS];
        for v in 0..VECTORS {
            counts[v].store_array(&mut joint_counts[v]);
        }
        let (proportion, factor) = signs.moments[leader];
        for lane in 0..WIDTH {
            let joint_proportion = joint_counts.as_flattened()[lane] as i32 as f32 * pairs[lane];
            let correlation =
                (joint_proportion - proportion * proportions[lane]) * factor * factors[lane];
            first[lane] += signs.steps as f32 * correlation;
            second[lane] += signs.steps as f32 * correlation * correlation;
        }
    }
}
