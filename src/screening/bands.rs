//! Screening of each channel's spectrum, in bands of several widths.

use std::f32::consts::PI;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use ndarray::ArrayView2;
use realfft::{RealFftPlanner, RealToComplex};

use super::{SumOfSquares, compute_critical_value, estimate_coarse_scaling};
use crate::runtime::pool::{Workers, map_tasks};
use crate::simd::vectorized;

/// The lengths of the filters that may be selected, in periods.
const CYCLES: [usize; 4] = [2, 5, 12, 30];
/// A Hann taper over `c` periods passes a band whose width is this over `c`, times its frequency.
const HANN_BANDWIDTH: f64 = 1.5;
/// The clipping limit for spectra, in robust standard deviations, which suppresses outliers.
const SPECTRUM_CLIP: f32 = 4.0;
/// The clipping limit for a channel's total power, which rare spikes should raise.
const POWER_CLIP: f32 = 16.0;
/// The period and cycles of the band that represents a channel whose total power varies.
const BROADBAND: (f64, usize) = (4.0, 5);

/// A band of one channel whose power varies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScreenedBand {
    /// The channel.
    pub channel: usize,
    /// The period in the middle of the band.
    pub period: f64,
    /// The length, in periods, of a filter that passes the band.
    pub cycles: usize,
    /// The z-score of the variance of its log power between the segments.
    pub z_score: f64,
}

impl ScreenedBand {
    fn overlaps(&self, other: &Self) -> bool {
        let half_widths =
            HANN_BANDWIDTH / 2.0 * (1.0 / self.cycles as f64 + 1.0 / other.cycles as f64);
        self.channel == other.channel && (self.period / other.period).ln().abs() < 0.8 * half_widths
    }
}

struct Band {
    period: f64,
    cycles: usize,
    bins: std::ops::Range<usize>,
}

/// Bands that overlap by half, for filters of at most `max_length` steps and transforms of `size`.
fn make_bands(max_length: usize, size: usize) -> Vec<Band> {
    let of_width = |cycles: usize| {
        let half = HANN_BANDWIDTH / 2.0 / cycles as f64;
        let periods = std::iter::successors(Some(2.0), move |period| Some(period * (1.0 + half)));
        periods.take_while(move |period| period * cycles as f64 <= max_length as f64).map(
            move |period| {
                let bin = |side: f64| (size as f64 / period * (1.0 + side * half)).round() as usize;
                Band { period, cycles, bins: bin(-1.0).max(1)..(bin(1.0) + 1).min(size / 2 + 1) }
            },
        )
    };
    CYCLES.into_iter().flat_map(of_width).collect()
}

/// Welch's estimate of a spectrum, with its buffers.
struct Spectrum {
    transform: Arc<dyn RealToComplex<f32>>,
    taper: Vec<f32>,
}

impl Spectrum {
    fn new(size: usize) -> Self {
        // Planning a transform takes longer than screening short series.
        static PLANNER: LazyLock<Mutex<RealFftPlanner<f32>>> = LazyLock::new(Mutex::default);
        let transform =
            PLANNER.lock().unwrap_or_else(PoisonError::into_inner).plan_fft_forward(size);
        let taper = (0..size).map(|t| (PI * (t as f32 + 0.5) / size as f32).sin().powi(2));
        Self { transform, taper: taper.collect() }
    }

    /// The power below each bin.
    #[inline(always)]
    fn compute_cumulative_power(&self, values: &[f32]) -> Vec<f64> {
        let (size, transform) = (self.taper.len(), &self.transform);
        let (mut input, mut output) = (transform.make_input_vec(), transform.make_output_vec());
        let (mut scratch, mut power) = (transform.make_scratch_vec(), vec![0.0; output.len()]);
        let hops = (2 * (values.len() - size)).div_ceil(size);
        for hop in 0..=hops {
            let segment = &values[hop * (values.len() - size) / hops.max(1)..][..size];
            let mean = ndarray::aview1(segment).sum() / size as f32;
            for ((input, value), weight) in input.iter_mut().zip(segment).zip(&self.taper) {
                *input = (value - mean) * weight;
            }
            transform
                .process_with_scratch(&mut input, &mut output, &mut scratch)
                .expect("the buffers come from this transform");
            power.iter_mut().zip(&output).for_each(|(power, bin)| *power += bin.norm_sqr());
        }
        let mut sums = vec![0.0; power.len() + 1];
        (0..power.len()).for_each(|bin| sums[bin + 1] = sums[bin] + f64::from(power[bin]));
        sums
    }
}

/// Up to `max_count` bands, for filters of at most `max_length` steps, whose power varies
/// significantly between the segments, in descending order of z-score.
pub fn screen_bands(
    segments: &[ArrayView2<f64>],
    max_length: usize,
    max_count: usize,
    workers: Workers,
) -> Vec<ScreenedBand> {
    let size = (max_length.max(8) * 3 / 4).next_power_of_two();
    let segments: Vec<_> = segments.iter().filter(|segment| segment.ncols() >= size).collect();
    let bands = make_bands(max_length, size);
    if segments.len() < 2 || bands.is_empty() {
        return Vec::new();
    }
    let (spectrum, channels) = (Spectrum::new(size), segments[0].nrows());
    let critical_value = compute_critical_value(channels * bands.len());
    let by_channel = map_tasks(channels, workers.parallel(), |channel| {
        let mut sums_of_squares = vec![SumOfSquares::default(); bands.len() + 1];
        for segment in segments.iter().take_while(|_| workers.control.running()) {
            let values = segment.row(channel).to_slice().unwrap_or(&[]);
            vectorized!(_ => add_log_powers(values, &spectrum, &bands, &mut sums_of_squares));
        }
        let shapes = bands.iter().map(|band| (band.period, band.cycles)).chain([BROADBAND]);
        let screened = shapes.zip(sums_of_squares).map(|((period, cycles), sum_of_squares)| {
            ScreenedBand { channel, period, cycles, z_score: sum_of_squares.z_score() }
        });
        screened
            .filter(|x| {
                x.z_score > critical_value && x.period * x.cycles as f64 <= max_length as f64
            })
            .collect::<Vec<_>>()
    });
    let mut candidates = by_channel.concat();
    candidates.sort_by(|a, b| b.z_score.total_cmp(&a.z_score));
    let mut kept: Vec<ScreenedBand> = Vec::new();
    for candidate in candidates {
        if kept.len() < max_count && !kept.iter().any(|other| other.overlaps(&candidate)) {
            kept.push(candidate);
        }
    }
    kept
}

/// Adds one segment's log power in each band, minus their mean, and then its total log power.
#[inline(always)]
fn add_log_powers(
    values: &[f64],
    spectrum: &Spectrum,
    bands: &[Band],
    sums_of_squares: &mut [SumOfSquares],
) {
    let Some(scaling) = estimate_coarse_scaling(values).filter(|scaling| scaling.spread > 0.0)
    else {
        return;
    };
    let standardize = scaling.standardizer();
    // Plain loops, since `collect` would not be compiled for this CPU's vectors.
    let (mut standardized, mut gaps) = (vec![0.0; values.len()], 0);
    for (out, &value) in standardized.iter_mut().zip(values) {
        let clipped = (standardize(value) as f32).clamp(-POWER_CLIP, POWER_CLIP);
        *out = if value.is_nan() { 0.0 } else { clipped };
        gaps += usize::from(value.is_nan());
    }
    let steps = (values.len() - gaps) as f64;
    let view = ndarray::aview1(&standardized);
    let variance = f64::from(view.dot(&view)) / steps - (f64::from(view.sum()) / steps).powi(2);
    let power = variance.max(1e-9).ln() + 2.0 * scaling.spread.ln();
    sums_of_squares[bands.len()].add(power, steps / 4.0);

    standardized.iter_mut().for_each(|value| *value = value.clamp(-SPECTRUM_CLIP, SPECTRUM_CLIP));
    let (sums, size) =
        (spectrum.compute_cumulative_power(&standardized), spectrum.taper.len() as f64);
    // The number of independent values in a band is about the inverse variance of its log power.
    let degrees_of_freedom = |band: &Band| 0.8 * steps * band.bins.len() as f64 / size;
    let floor = 1e-9 * sums[sums.len() - 1] + 1e-30;
    let log = |band: &Band| {
        f64::from(((sums[band.bins.end] - sums[band.bins.start] + floor) as f32).ln())
    };
    let logs: Vec<f64> = bands.iter().map(log).collect();
    let weighted =
        logs.iter().zip(bands).map(|(log, band)| log * degrees_of_freedom(band)).sum::<f64>();
    let mean = weighted / bands.iter().map(degrees_of_freedom).sum::<f64>();
    for ((sum_of_squares, log), band) in sums_of_squares.iter_mut().zip(logs).zip(bands) {
        sum_of_squares.add(log - mean, degrees_of_freedom(band));
    }
}
