"""Prewhitening of channels whose apparent differences are fluctuations of one linear process.

A random walk, or narrow-band noise, may have only a few low-frequency fluctuations in a recording.
Its blocks then differ by more than any estimate of their variance allows for. But its innovations
are uncorrelated. If one autoregression fits all of a channel, differences are tested on those.

The constants were chosen on generated series, and on half of each suite in docs/benchmarks.md.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core import Autoregression
from .._features.pooled_sample import to_standard_units
from .._input.collection import Collection, Floats, Integers

# A channel is narrow-band if the median, over _SAMPLED_SERIES series, of its effective number of
# frequencies is below _MAX_FREQUENCIES.
_MAX_FREQUENCIES, _SAMPLED_SERIES = 10, 5
_MAX_ORDER, _MIN_STEPS_PER_LAG = 16, 12
# Longer channels are fitted on evenly spaced steps.
_MAX_ROWS = 8192
# The standard deviation of added noise, in standard units. Without it, the residuals of a filtered
# signal are the rounding error of the fit, which follows the signal's envelope.
_DITHER = 1e-3
# Rows are weighted by the inverse residual variance over this window, to resist outliers.
_VARIANCE_WINDOW = 17
# The normal score of the Ljung-Box statistic above which the model is rejected.
_MAX_LJUNG_BOX_SCORE = 6.0
# Added to the log threshold of a Chow test, for the choice of the split and for unit roots; and the
# same with a sinusoid, whose frequency is estimated too.
_CALIBRATION_OFFSET, _SINUSOID_CALIBRATION_OFFSET = 6.5, 12.0
# The periods that a sinusoid must have around a change, and the zero padding of its periodogram.
_MIN_PERIODS, _PADDING_FACTOR = 4, 4
# A sinusoid is deterministic if the noise around it has at most this order.
_MAX_ORDER_WITH_SINUSOID = 3


def prewhiten_series(
    collection: Collection, scalings: Floats, suspects: Sequence[int], log_threshold: float
) -> Collection | None:
    """Prewhiten each narrow-band channel whose autoregression is the same in all series.

    Returns None if no channel qualifies, or if none of the channels `suspects` is narrow-band.
    """
    # Most collections can be ruled out from one series.
    first = _count_effective_frequencies(collection[0][list(suspects)], scalings[list(suspects)])
    if collection.alphabet is not None or first.min() >= 2 * _MAX_FREQUENCIES:
        return None
    picks = np.linspace(0, len(collection) - 1, min(_SAMPLED_SERIES, len(collection))).astype(int)
    counts = np.sort(
        [_count_effective_frequencies(collection[x], scalings) for x in picks.tolist()], axis=0
    )
    channels = np.flatnonzero(counts[len(counts) // 2] < _MAX_FREQUENCIES)
    if not np.isin(suspects, channels).any():
        return None
    gap = np.full((collection.channels, 1), np.nan)
    joined = np.hstack([part for x in collection for part in (x, gap)])
    *seams, _ = (collection.lengths + 1).cumsum().tolist()
    log_threshold, replaced = log_threshold + math.log(len(channels) * len(seams)), False
    for channel in channels.tolist():
        fit = _ChannelModel.fit(joined[channel], scalings[channel])
        if fit and fit.has_white_residuals and not any(fit.find_breaks(seams, log_threshold)):
            joined[channel], replaced = fit.compute_innovations(), True
    return (
        collection.with_values([x[:, :-1] for x in np.hsplit(joined, seams)]) if replaced else None
    )


def _compute_periodogram(values: Floats, size: int) -> Floats:
    spectrum = np.fft.rfft(values, size)
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


def _count_effective_frequencies(channels: Floats, scalings: Floats) -> Floats:
    """The participation ratio of each channel's periodogram. A constant has the maximum."""
    sample = channels[..., :: 1 + 2 * channels.shape[-1] // _MAX_ROWS]
    units = np.nan_to_num(to_standard_units(sample, *scalings.T[..., None]).clip(-4, 4))
    centred = units - units.mean(axis=-1, keepdims=True)
    power = _compute_periodogram(centred, 2 * units.shape[-1]) + 1e-20
    return np.asarray(power.sum(axis=-1) ** 2 / np.square(power).sum(axis=-1))


def _standardize_with_dither(channel: Floats, scaling: Floats, steps: Integers) -> Floats:
    noise = np.random.default_rng(0).normal(0, _DITHER, min(len(channel), _MAX_ROWS * _MAX_ORDER))
    units = to_standard_units(channel[steps], *scaling)
    units += noise[steps % len(noise)]
    return units


@dataclass(frozen=True, eq=False)
class _ChannelModel:
    """An autoregression of one channel."""

    channel: Floats
    scaling: Floats
    steps: Integers
    """The predicted steps. The first equals the order."""
    windows: Floats
    """The window that ends at each of `steps`."""
    weights: Floats
    """The inverse of the local residual variance; 0 for a window with a gap."""
    autoregression: Autoregression

    @classmethod
    def fit(cls, channel: Floats, scaling: Floats) -> _ChannelModel | None:
        """None if gaps leave too few windows."""
        gaps = np.isnan(channel)
        run_length = int((~gaps).sum() // (1 + np.diff(gaps).sum() // 2))
        order = min(_MAX_ORDER, len(channel) // _MIN_STEPS_PER_LAG, max(run_length // 2, 1))
        steps = np.arange(order, len(channel), 1 + len(channel) // _MAX_ROWS)
        windows = _standardize_with_dither(channel, scaling, steps[:, None] + np.arange(-order, 1))
        autoregression = Autoregression(windows)
        residuals = autoregression.compute_residuals(windows)
        complete = ~np.isnan(residuals)
        if not 0 < _MIN_STEPS_PER_LAG * order <= 2 * complete.sum():
            return None
        squares = np.square(residuals[complete])
        kernel = np.full(_VARIANCE_WINDOW, 1 / _VARIANCE_WINDOW)
        variances = np.convolve(squares, kernel)[_VARIANCE_WINDOW // 2 :][: len(squares)]
        weights = np.zeros(len(windows))
        weights[complete] = 1 / (variances + 0.1 * squares.mean())
        return cls(channel, scaling, steps, windows, weights, autoregression)

    def compute_innovations(self) -> Floats:
        """The residual at every step; NaN where the window is incomplete."""
        order = int(self.steps[0])
        values = _standardize_with_dither(self.channel, self.scaling, np.arange(len(self.channel)))
        residuals = self.autoregression.compute_residuals(sliding_window_view(values, order + 1))
        return np.concatenate([np.full(order, np.nan), residuals])

    @property
    def has_white_residuals(self) -> bool:
        """Whether the residuals are uncorrelated, as those of a periodic waveform are not."""
        residuals = self.autoregression.compute_residuals(self.windows)
        residuals, count = np.nan_to_num(residuals) * np.sqrt(self.weights), len(residuals)
        autocovariances = np.fft.irfft(_compute_periodogram(residuals, 2 * count))
        lags = np.arange(self.steps[0] + 1, count // 3)
        terms = (autocovariances[lags] / autocovariances[0]) ** 2 * count**2 / (count - lags)
        return bool((terms - 1).sum() <= _MAX_LJUNG_BOX_SCORE * math.sqrt(2 * len(lags)))

    def find_breaks(self, changes: Sequence[int], log_threshold: float) -> Iterator[int]:
        """The `changes` that are structural breaks of the autoregression, at `log_threshold`."""
        edges = [0, *self.steps.searchsorted(changes).tolist(), len(self.steps)]
        for change, start, middle, stop in zip(changes, edges, edges[1:], edges[2:], strict=False):
            windows, weights = self.windows[start:stop], self.weights[start:stop]
            if start < middle < stop and _is_break(windows, weights, middle - start, log_threshold):
                yield change


def _is_break(windows: Floats, weights: Floats, split: int, log_threshold: float) -> bool:
    """Whether the two sides of `split` need separate fits, or contain a deterministic sinusoid.

    A sinusoid is as predictable as a narrow resonance, but its amplitude does not fluctuate.
    """
    if len(windows) <= 2 * _MIN_PERIODS:
        return False
    plain = _run_chow_test(windows, np.empty((len(windows), 0)), weights, split)
    if plain.neg_log_pvalue > log_threshold + _CALIBRATION_OFFSET:
        return True
    sinusoid = _make_sinusoid_regressors(np.where(weights > 0, windows[:, -1], 0), split)
    extended = _run_chow_test(windows, sinusoid, weights, split)
    gain = plain.cost - extended.cost if extended.order <= _MAX_ORDER_WITH_SINUSOID else 0
    return max(extended.neg_log_pvalue, gain) > log_threshold + _SINUSOID_CALIBRATION_OFFSET


def _make_sinusoid_regressors(values: Floats, split: int) -> Floats:
    """The cosine and the sine whose power differs most between the two sides of `split`."""
    size, lowest = _PADDING_FACTOR * len(values), _PADDING_FACTOR * _MIN_PERIODS
    sides = np.split(values, [split])
    before, after = (_compute_periodogram(x - x.mean(), size) / len(x) ** 2 for x in sides)
    peak = int(np.abs(before - after)[lowest:-1].argmax()) + lowest
    log_power, start = np.log(before + after + 1e-300), peak - _PADDING_FACTOR
    peak = start + int(log_power[:-1][start : peak + _PADDING_FACTOR + 1].argmax())
    # Parabolic interpolation between the frequency bins.
    left, top, right = log_power[peak - 1 : peak + 2]
    offset = np.clip((right - left) / 2 / max(2 * top - left - right, 1e-9), -1, 1)
    phases = 2 * np.pi * (peak + offset) / size * np.arange(len(values))
    return np.column_stack([np.cos(phases), np.sin(phases)])


class _ChowTest(NamedTuple):
    """A comparison of one autoregression with separate ones on the two sides of a split."""

    neg_log_pvalue: float
    cost: float
    """Half of the least AIC of the separate fits."""
    order: int
    """The order with that AIC."""


def _run_chow_test(windows: Floats, regressors: Floats, weights: Floats, split: int) -> _ChowTest:
    """Test whether one autoregression with `regressors` fits both sides of `split`."""
    from scipy.special import fdtrc

    count = np.count_nonzero(weights)
    # The number of coefficients of each order.
    sizes = 1 + regressors.shape[1] + np.arange(windows.shape[1])
    if not len(sizes := sizes[sizes < count // 4]):
        return _ChowTest(0.0, math.inf, 0)
    sides = slice(split), slice(split, None)
    before, after = (Autoregression(windows[x], regressors[x], weights[x]) for x in sides)
    separate = (before.residual_sums + after.residual_sums)[sizes - 1]
    pooled = before.merge(after).residual_sums[sizes - 1]
    costs = count / 2 * np.log(separate / count) + 2 * sizes
    # A split absorbs some autocorrelation, so the test uses twice the order that AIC selects.
    index = min(2 * (order := int(costs.argmin())), len(sizes) - 1)
    size, degrees_of_freedom = sizes[index], count - 2 * sizes[index]
    ratio = max(pooled[index] / separate[index] - 1, 0) * degrees_of_freedom / size
    return _ChowTest(
        -math.log(fdtrc(size, degrees_of_freedom, ratio) + 1e-300), costs[order], order
    )
