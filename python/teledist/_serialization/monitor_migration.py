"""The migration of monitors to format 8.

Earlier monitors stored no model, but the quantiles of each channel and the mean products of signs
at each lag. A series with those statistics is synthesized, and the new monitor is fitted to it.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core

type Floats = NDArray[np.float64]

# The old baseline held at least this many blocks. As many are synthesized, so that the new limits
# allow for the error of its statistics.
_BLOCK_COUNT = 64
# Correlations within this many standard errors of 0 are taken to be 0.
_MIN_Z_SCORE = 3
# Tails extend to this share of the old limits on single values, to make the new ones as wide.
_EXTREME_SHARE = 0.6


def convert_monitor(fields: dict[str, Any]) -> None:
    """Replace the `fields` of a monitor of format 7 by those of format 8."""
    from scipy.special import ndtri

    detector = fields["detector"].fields
    features = detector["block_features"].fields
    bank, schema = features["filter_bank"].fields, features["schema"]
    centres, scales = bank["scalings"].T
    step_count, means = _BLOCK_COUNT * features["block_length"], detector["limits"].fields["means"]
    means = means * (np.abs(means) > _MIN_Z_SCORE / np.sqrt(step_count))
    scores = _synthesize_gaussian(len(centres), step_count, features["lag_count"], means)
    baseline = np.empty_like(scores)
    # The first filters are the channels themselves.
    for channel, (upper, lower) in enumerate(fields["outlier_thresholds"][0].T):
        quantiles = centres[channel] + scales[channel] * bank["thresholds"][channel]
        knots = ndtri(bank["quantile_levels"][channel])
        if schema.fields["alphabet"] is not None:
            baseline[channel] = scores[channel] > -ndtri(np.clip(centres[channel], 0, 1))
            continue
        spread = 4 * scales[channel]
        distances = np.array([lower + centres[channel], upper - centres[channel]])
        # A channel that drifted had no limits.
        extents = np.where(distances < 1e300, _EXTREME_SHARE * distances, spread)
        ends = centres[channel] + [-1, 1] * extents * (np.ptp(quantiles) > 0)
        values = np.maximum.accumulate(np.r_[min(ends[0], quantiles[0]), quantiles, ends[1]])
        baseline[channel] = np.interp(scores[channel], np.r_[-4, knots, 4], values)
    request = SimpleNamespace(
        average_run_length=fields["false_alarm_every"],
        periods=[],
        is_symbolic=schema.fields["alphabet"] is not None,
    )
    state = _core.MonitorState.fit(baseline, np.arange(step_count), request, fields["step_count"])
    for key in _REMOVED_KEYS:
        del fields[key]
    fields |= {"period": "auto", "schema": schema, "state": state, "clock": None, "alarms": {}}


_REMOVED_KEYS = (
    "seed",
    "step_count",
    "detector",
    "baseline_summary",
    "outlier_thresholds",
    "buffer_length",
    "buffer_values",
    "buffer_step_indices",
)


def _synthesize_gaussian(
    channel_count: int, step_count: int, lag_count: int, means: Floats
) -> Floats:
    """Return standard Gaussian channels whose mean products of signs are the last `means`."""
    leaders, offsets, followers = np.indices((channel_count, lag_count, channel_count)).reshape(
        3, -1
    )
    is_stored = (offsets < lag_count - 1) | (leaders < followers)
    lags, leaders, followers = (
        lag_count - 1 - offsets[is_stored],
        leaders[is_stored],
        followers[is_stored],
    )
    noise = np.random.default_rng(0).normal(size=(step_count, channel_count))
    if not len(lags):
        return np.ascontiguousarray(noise.T)
    # The arcsine law, under a Hann lag window.
    size = 8 * lag_count
    correlations = (
        np.sin(np.pi / 2 * means[len(means) - len(lags) :])
        * np.cos(np.pi / 2 * lags / (lag_count + 1)) ** 2
    )
    covariances = np.zeros((size, channel_count, channel_count))
    covariances[0] = np.eye(channel_count)
    covariances[lags, followers, leaders] = covariances[-lags, leaders, followers] = correlations
    powers, vectors = np.linalg.eigh(np.fft.rfft(covariances, axis=0))
    roots = (vectors * np.sqrt(powers.clip(0))[:, None]) @ vectors.conj().mT
    taps = np.fft.irfft(roots, size, axis=0)
    scores = sum(np.roll(noise, lag, axis=0) @ taps[lag].T for lag in range(-size // 2, size // 2))
    return np.ascontiguousarray((scores / np.std(scores, axis=0)).T)
