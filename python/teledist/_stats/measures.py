"""The quantities that findings report, measured directly on segments of series."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _core
from .._features.table import Float32Array
from .._input.collection import Collection, Floats, Integers

type Band = tuple[float, float]

BAND_MEASURES = ("band_power", "relative_band_power")
CORRELATION_MEASURES = ("autocorrelation", "cross_correlation")
FULL_BAND: Band = (0.0, 0.5)
# The column of `Summary.moments` for each measure of single values. The minimum comes last.
_MOMENT_COLUMNS = {
    "mean": 0,
    "symbol_share": 0,
    "sd": 1,
    "skewness": 2,
    "kurtosis": 3,
    "extreme": 4,
}
# Values processed at a time, so that temporaries stay in cache.
_BATCH_SIZE = 1 << 16
# Shorter segments have only a mean, an sd and extremes.
_MIN_STEPS = 4
# Band powers under this share of the variance are rounding error.
_MIN_RELATIVE_POWER = 1e-12
# Outside this range of the sd, a power in squared data units is not a normal float64.
_MIN_SD, _MAX_SD = 1e-140, 1e150
# Not a small integer, with which the data itself may have been generated.
_DITHER_SEED = 0x9E3779B97F4A7C15


class Measure(NamedTuple):
    """One quantity of one channel, or of two. `Findings` defines each `name`."""

    name: str
    """A row from an older model file may have only its `kind` here."""
    channel: int
    other_channel: int | None = None
    band: Band | None = None
    """In cycles per step."""
    lag: int = 0
    is_minimum: bool = False
    """Whether an `extreme` is the minimum, and not the maximum."""

    @property
    def pair(self) -> tuple[int, int, int]:
        """The leading channel, the following channel and the lag of a correlation."""
        follower = self.channel if self.other_channel is None else self.other_channel
        return self.channel, follower, self.lag

    @property
    def channels(self) -> list[int]:
        """The one or two channels that it reads."""
        return list(dict.fromkeys(self.pair[:2]))


class StandardizedValues(NamedTuple):
    """Z-scores along the last axis, with NaN for gaps and gross outliers."""

    scores: Floats
    means: Floats
    sds: Floats


def standardize_values(values: Floats) -> StandardizedValues:
    """Z-score `values` along the last axis. Constants become 0."""
    step_count = values.shape[-1]
    lengths = np.full(values.size // step_count, step_count)
    rows = Collection(np.ascontiguousarray(values).ravel(), lengths, 1, "values", gaps=True)
    means, sds = _core.estimate_series_scalings(rows).T.reshape(2, *values.shape[:-1], 1)
    with np.errstate(over="ignore"):
        # Halved, since a difference of two floats can overflow.
        scores = values * 0.5
        scores -= means / 2
        scores /= np.where(sds > 0, sds / 2, np.inf)
        flat = scores.reshape(-1, step_count)
        # The core leaves gross outliers out of `sds`, so the other values have a mean square of 1.
        counts = step_count - np.isnan(flat).sum(axis=1)
        for row in np.flatnonzero(np.nansum(flat * flat, axis=1) > 1.001 * counts):
            squares = np.sort(flat[row] ** 2)
            is_regular = squares.cumsum() <= 1.001 * np.arange(1, step_count + 1)
            flat[row, flat[row] ** 2 > squares[is_regular].max(initial=0)] = np.nan
    return StandardizedValues(scores, means[..., 0], sds[..., 0])


@dataclass(frozen=True, eq=False)
class Summary:
    """Measurements of segments, a row each. NaN where a segment has too few values."""

    lengths: Integers
    channels: Integers
    moments: Floats
    """Shape (rows, channels, 6): mean, sd, skewness, excess kurtosis, maximum and minimum."""
    bands: Floats
    """Shape (bands, 2). The first is `FULL_BAND`."""
    powers: Floats
    """Shape (rows, channels, bands), in units of the variance."""
    pairs: Integers
    """Rows of `Measure.pair`."""
    correlations: Float32Array
    """Shape (rows, pairs)."""

    @classmethod
    def from_measures(
        cls, collection: Collection, segments: Integers, measures: Sequence[Measure]
    ) -> Summary:
        """Compute what `get_values` needs for `measures`."""
        channels, bands = (
            np.unique([x.pair[:2] for x in measures]),
            [x.band for x in measures if x.band],
        )
        pairs = np.array([x.pair for x in measures if x.name in CORRELATION_MEASURES], np.int64)
        return cls.compute(collection, segments, channels, bands, pairs.reshape(-1, 3))

    @classmethod
    def compute(
        cls,
        collection: Collection,
        segments: Integers,
        channels: Integers,
        passbands: Iterable[Band],
        pairs: Integers,
    ) -> Summary:
        """Measure the `segments`, which are rows of (series, start, stop). `channels` is sorted."""
        bands = np.array(list(dict.fromkeys([FULL_BAND, *passbands])))
        pairs = pairs[np.unique(_encode_pair(*pairs.T), return_index=True)[1]]
        shape = len(segments), len(channels)
        moments, powers = np.full((*shape, 6), np.nan), np.full((*shape, len(bands)), np.nan)
        correlations = np.full((len(segments), len(pairs)), np.nan, np.float32)
        local_pairs = np.column_stack([channels.searchsorted(pairs[:, :2]), pairs[:, 2]])
        for rows, values in iterate_segments(collection, segments, channels):
            standardized = standardize_values(values)
            moments[rows] = _compute_moments(values, standardized)
            if values.shape[-1] >= _MIN_STEPS:
                correlations[rows] = _compute_correlations(standardized.scores, local_pairs)
                if len(bands) > 1:
                    powers[rows] = _compute_band_powers(standardized.scores, bands)
        powers[~(moments[..., 1] > 0)] = np.nan
        lengths = segments[:, 2] - segments[:, 1]
        return cls(lengths, channels, moments, bands, powers, pairs, correlations)

    def take(self, rows: Integers) -> Summary:
        """Return the summary of some rows."""
        return replace(
            self,
            lengths=self.lengths[rows],
            moments=self.moments[rows],
            powers=self.powers[rows],
            correlations=self.correlations[rows],
        )

    def get_values(self, measures: Sequence[Measure]) -> Floats:
        """Return shape (rows, measures), in the data's units. NaN for what was not measured."""
        values = np.full((len(measures), len(self.lengths)), np.nan)
        channels = {channel: index for index, channel in enumerate(self.channels.tolist())}
        bands = {tuple(band): index for index, band in enumerate(self.bands.tolist())}
        for row, measure in zip(values, measures, strict=True):
            channel = channels[measure.channel]
            if measure.name in _MOMENT_COLUMNS:
                column = _MOMENT_COLUMNS[measure.name] + measure.is_minimum
                row[:] = self.moments[:, channel, column]
            elif measure.band is None:
                code = _encode_pair(*measure.pair)
                index = self._pair_codes.searchsorted(code)
                if code in self._pair_codes[index : index + 1]:
                    row[:] = self.correlations[:, index]
            elif measure.band in bands:
                row[:] = self.powers[:, channel, bands[measure.band]]
                if measure.name == "band_power":
                    row *= self._variances[:, channel]
                else:
                    row /= self.powers[:, channel, 0]
        return values.T

    @cached_property
    def _pair_codes(self) -> Integers:
        return np.asarray(_encode_pair(*self.pairs.T))

    @cached_property
    def _variances(self) -> Floats:
        sds = self.moments[..., 1]
        return np.where((sds > _MIN_SD) & (sds < _MAX_SD), sds, np.nan) ** 2


def _encode_pair[T: (int, Integers)](leader: T, follower: T, lag: T) -> T:
    """Return one integer that sorts as the triple does."""
    return (leader * (1 << 16) + follower) * (1 << 30) + lag


def iterate_segments(
    collection: Collection, segments: Integers, channels: Integers
) -> Iterator[tuple[Integers, Floats]]:
    """Yield the indices of non-empty segments of equal length, and a copy of their values in shape
    (segments, channels, steps)."""
    lengths = segments[:, 2] - segments[:, 1]
    series = segments[:, 0, None]
    starts = (
        collection.starts[series] + collection.lengths[series] * channels + segments[:, 1, None]
    )
    for length in np.unique(lengths[lengths > 0]).tolist():
        windows = np.lib.stride_tricks.sliding_window_view(collection.values, length)
        rows, size = np.flatnonzero(lengths == length), _BATCH_SIZE // (length * len(channels)) + 1
        for first in range(0, len(rows), size):
            yield rows[first : first + size], windows[starts[rows[first : first + size]]]


def _fill_gaps(scores: Floats) -> tuple[Floats, Floats | None]:
    """Return the scores with 0 in gaps, and a 0/1 mask of observed steps unless all are."""
    gaps = np.isnan(scores)
    return (np.where(gaps, 0, scores), 1.0 - gaps) if gaps.any() else (scores, None)


def _compute_moments(values: Floats, standardized: StandardizedValues) -> Floats:
    scores, observed = _fill_gaps(standardized.scores)
    counts = np.full(scores.shape[:-1], scores.shape[-1]) if observed is None else observed.sum(-1)
    squares = scores * scores
    divisors = np.where((counts >= _MIN_STEPS) & (standardized.sds > 0), counts, np.nan)
    moments = [
        np.where(counts > 0, standardized.means, np.nan),
        np.where(counts > 1, standardized.sds, np.nan),
        np.vecdot(squares, scores) / divisors,
        np.vecdot(squares, squares) / divisors - 3,
        np.fmax.reduce(values, axis=-1),
        np.fmin.reduce(values, axis=-1),
    ]
    return np.stack(moments, axis=-1)


def _compute_correlations(scores: Floats, pairs: Integers) -> Floats:
    """Return the correlation of each pair, over the steps at which both values are observed."""
    scores, observed = _fill_gaps(scores)
    correlations = np.full((len(scores), len(pairs)), np.nan)
    for lag in np.unique(pairs[:, 2]).tolist():
        count, columns = scores.shape[-1] - lag, np.flatnonzero(pairs[:, 2] == lag)
        if count < _MIN_STEPS:
            break
        leaders, rows = _select_channels(pairs[columns, 0], scores.shape[1])
        followers, cells = _select_channels(pairs[columns, 1], scores.shape[1])
        first, second = scores[:, leaders, :count], scores[:, followers, lag:]
        if observed is None:
            norms = np.vecdot(first, first)[:, :, None] * np.vecdot(second, second)[:, None]
        else:
            first_mask, second_mask = observed[:, leaders, :count], observed[:, followers, lag:].mT
            norms = (first**2 @ second_mask) * (first_mask @ second.mT**2)
            norms[first_mask @ second_mask < _MIN_STEPS] = 0
        matrix = first @ second.mT / np.sqrt(np.where(norms > 0, norms, np.nan))
        correlations[:, columns] = matrix[:, rows, cells]
    return correlations


def _select_channels(channels: Integers, channel_count: int) -> tuple[Integers | slice, Integers]:
    """Return an index that covers `channels`, and the position of each within its result."""
    if len(channels) >= channel_count:  # A slice copies nothing.
        return slice(None), channels
    return channels, np.arange(len(channels))


def _make_taper(step_count: int) -> Floats:
    """Return the Tukey window whose cosine ramps cover half of the steps."""
    positions = (np.arange(step_count) + 0.5) / step_count
    return np.sin(2 * np.pi * np.minimum(np.minimum(positions, 1 - positions), 0.25)) ** 2


def _compute_periodogram(values: Floats) -> Floats:
    transform = np.fft.rfft(values)
    return np.asarray(transform.real**2 + transform.imag**2)


def _compute_band_powers(scores: Floats, bands: Floats) -> Floats:
    """Integrate the tapered periodogram over each band."""
    step_count = scores.shape[-1]
    taper, has_gaps = _make_taper(step_count), np.isnan(scores).any(axis=-1)
    density = _compute_periodogram(scores * taper)
    if has_gaps.any():
        density[has_gaps] = _compute_periodogram_with_gaps(scores[has_gaps], taper)
    # Bin k covers k - 1/2 to k + 1/2. Sums start at the Nyquist end, where power is usually least.
    tails = np.cumsum(density[..., ::-1], axis=-1)[..., ::-1]
    edges = bands * step_count + 0.5
    bins = np.minimum(edges.astype(np.int64), density.shape[-1] - 1)
    above = tails[..., bins] - (edges - bins) * density[..., bins]
    powers: Floats = (above[..., 0] - above[..., 1]) * (2 / step_count / (taper @ taper))
    # Only the correction for gaps can make a power negative.
    return np.where(powers > -_MIN_RELATIVE_POWER, np.maximum(powers, _MIN_RELATIVE_POWER), np.nan)


def _compute_periodogram_with_gaps(scores: Floats, taper: Floats) -> Floats:
    """Rescale the autocovariance at each lag by its share of observed pairs.

    Gaps spread power over all frequencies, so the rows are prewhitened by AR(1) first.
    """
    step_count = len(taper)
    lag_one = _compute_correlations(scores[:, None], np.array([[0, 0, 1]])).clip(-0.99, 0.99)
    residuals = scores - lag_one * np.roll(scores, 1, axis=-1)
    observed = ~np.isnan(residuals)
    covariances, weights, full_weights = (
        np.fft.irfft(_compute_periodogram(x * taper), step_count)
        for x in (np.where(observed, residuals, 0), observed, 1.0)
    )
    covariances *= full_weights / np.where(weights > 0.01 * full_weights, weights, np.inf)
    covariances[observed.sum(axis=-1) < _MIN_STEPS] = np.nan
    cosines = np.cos(2 * np.pi * np.fft.rfftfreq(step_count))
    return np.asarray(np.fft.rfft(covariances).real / (1 + lag_one**2 - 2 * lag_one * cosines))


def compute_scores(measure: Measure, values: Floats, is_negative: bool = False) -> Floats:
    """Return the per-step score whose distribution the effect of `measure` compares.

    `values` has shape (..., channels, steps), and holds `measure.channels`. The result has shape
    (..., steps), with NaN where there is no score. A correlation has the difference of two
    z-scores, or their sum if it `is_negative`.
    """
    if measure.name in ("mean", "symbol_share", "extreme"):
        return values[..., 0, :]
    if measure.name == "slope":
        with np.errstate(over="ignore"):
            return np.diff(values[..., 0, :], prepend=np.nan)
    scores, _, sds = standardize_values(values)
    if measure.band is None:
        scores = _center_on_median(scores)
    else:
        scores = _filter_band(scores, measure.band)
    first = scores[..., 0, :]
    if measure.name in ("sd", "band_power"):
        with np.errstate(over="ignore"):
            return first * sds
    if measure.name not in CORRELATION_MEASURES:
        return first
    combined, count = np.full_like(first, np.nan), max(first.shape[-1] - measure.lag, 0)
    sign = 1 if is_negative else -1
    combined[..., :count] = first[..., :count] + sign * scores[..., -1, measure.lag :]
    return combined


def _center_on_median(scores: Floats) -> Floats:
    """Dither by the quantization step, and subtract the median.

    Otherwise the least difference in scaling would move all tied values past a threshold.
    """
    increments = np.diff(np.sort(scores), prepend=np.nan)
    steps = np.where(increments > 0, increments, np.inf).min(axis=-1, keepdims=True)
    noise = np.random.default_rng(_DITHER_SEED).random(scores.shape) - 0.5
    dithered = scores + np.where(steps < math.inf, steps, 0) * noise
    middles = (~np.isnan(scores)).sum(axis=-1, keepdims=True) // 2
    return np.asarray(dithered - np.take_along_axis(np.sort(dithered), middles, axis=-1))


def _filter_band(scores: Floats, band: Band) -> Floats:
    """Return the output of an ideal band-pass filter, applied to the series and its reflection."""
    from scipy.fft import dct, idct

    filled, observed = _fill_gaps(scores)
    frequencies = np.arange(scores.shape[-1]) / (2 * scores.shape[-1])
    output: Floats = idct(dct(filled) * ((band[0] <= frequencies) & (frequencies <= band[1])))
    return output if observed is None else np.where(observed, output, np.nan)
