"""The unlabeled, pooled series that a filter bank is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import _core
from .._input.collection import Collection, Floats, Integers

# The limits on the segments, and on the values of each, from which the variance between segments is
# estimated; and on the steps of each that screening reads.
_MAX_SAMPLED_SEGMENTS, _MAX_SAMPLED_VALUES, _MAX_SCREENED_STEPS = 64, 1 << 16, 1 << 13
# The longest band filter that screening can resolve.
_MAX_BAND_LENGTH = 4096


@dataclass(frozen=True, eq=False)
class PooledSample:
    """Series, and the segments of them (rows of series, start, stop) that are to be compared."""

    collection: Collection
    segments: Integers
    threads: int
    per_series: bool = False
    """Whether `sample_windows` standardizes each series by itself, instead of by `scalings`."""

    @cached_property
    def scalings(self) -> Floats:
        """A row per channel: its pooled center and scale, with outliers trimmed."""
        return _core.estimate_pooled_scalings(self.collection)

    @cached_property
    def standardized(self) -> PooledSample:
        """The same sample, with each series standardized by itself."""
        return replace(self, per_series=True)

    @cached_property
    def _window_scalings(self) -> Floats:
        """The centers and scales, in shape (series or 1, channels, 2)."""
        if not self.per_series:
            return self.scalings[None]
        return _core.estimate_series_scalings(self.collection).reshape(len(self.collection), -1, 2)

    def sample_windows(self, channels: tuple[int, ...], length: int, lag: int) -> Floats:
        """Standardized gap-free windows, a column each; or one column of zeros if there is none."""
        windows = _core.sample_windows(
            self.collection, self._window_scalings, channels, length, lag
        )
        return windows if windows.size else np.zeros((len(windows), 1))

    @cached_property
    def sampled_segments(self) -> Integers:
        """A bounded, truncated subset of `segments`, for estimating the variance between them."""
        rows = self.segments
        if len(rows) > _MAX_SAMPLED_SEGMENTS:
            # At random, since a fixed stride could select one class only if classes alternate.
            rows = rows[np.random.default_rng(0).permutation(len(rows))[:_MAX_SAMPLED_SEGMENTS]]
        max_steps = max(_MAX_SAMPLED_VALUES // self.collection.channels, _MAX_SCREENED_STEPS)
        return _truncate_segments(rows, max_steps)

    @cached_property
    def screened_segments(self) -> Integers:
        """`sampled_segments`, truncated to the steps that screening reads."""
        return _truncate_segments(self.sampled_segments, _MAX_SCREENED_STEPS)

    def screen_correlations(self, max_lag: int, max_count: int) -> list[tuple[int, int, int]]:
        """The leader, follower and lag of the correlations that vary most between segments."""
        return _core.screen_correlations(
            self.collection, self.screened_segments, max_lag, max_count, (self.threads, None)
        )

    def screen_bands(self, max_length: int, max_count: int) -> list[tuple[int, float, int]]:
        """The channel, period and cycles of the bands whose power varies most between segments."""
        span, execution = min(max_length, _MAX_BAND_LENGTH), (self.threads, None)
        return _core.screen_bands(
            self.collection, self.screened_segments, span, max_count, execution
        )


def to_standard_units(values: Floats, centers: Floats, scales: Floats) -> Floats:
    """(values - centers) / scales, clipped so that products of the results stay finite."""
    # Halved, since a difference of two floats can overflow.
    standardized = values * 0.5
    standardized -= centers / 2
    with np.errstate(over="ignore"):
        standardized /= scales / 2
    return standardized.clip(-1e12, 1e12, out=standardized)


def _truncate_segments(segments: Integers, max_steps: int) -> Integers:
    rows = segments.copy()
    np.minimum(rows[:, 2], rows[:, 1] + max_steps, out=rows[:, 2])
    return rows
