"""The features for one-class models. Reference series alone give screening nothing to select, so
every channel has every filter, and every pair of channels is compared at every short lag."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._input.collection import Collection, Floats, Integers
from .filter_bank import FilterBank
from .filters import Filter, make_pair_filters
from .moments import LOCATION, MOMENT_CONTRASTS, SKEWNESS, TAILS
from .table import Cells, Float32Array, Mask, has_enough_windows

# No bank of filters has every pair of channels at every lag, so the signs of their values are
# compared directly: at no more than this number of lags.
MAX_LAG_COUNT = 128
# The steps whose signs are compared at a time, few enough to stay in cache.
_BATCH_LENGTH = 512
# The priors were chosen with this skewness contrast, (x^2 - 13) / 4.
_CONTRASTS = MOMENT_CONTRASTS[:, :TAILS].copy()
_CONTRASTS[:, SKEWNESS] = 2 * _CONTRASTS[:, SKEWNESS] - _CONTRASTS[:, LOCATION]


@dataclass(frozen=True, eq=False)
class MomentFeatures:
    """The moments of each filter's output, followed by sign correlations."""

    filter_bank: FilterBank
    schema: Collection
    lags: int
    """Signs are compared from 0 to `lags - 1` steps apart."""
    _: KW_ONLY
    contrasts: Float32Array = field(default_factory=_CONTRASTS.copy)
    """A row per threshold and a column per moment: location, scale and skewness."""
    single_step_priors: tuple[float, ...] = (0.5, 0.4, 0.1)
    """Each moment's fraction of the prior of a filter that spans one step."""
    multi_step_priors: tuple[float, ...] = (0.05, 0.85, 0.1)
    """The same for a longer filter."""
    sign_correlation_prior: float = 0.15
    """The total prior of the sign correlations."""

    @property
    def moment_count(self) -> int:
        """The number of features per filter."""
        return int(self.contrasts.shape[1])

    @cached_property
    def _pairs(self) -> tuple[Integers, Integers, Integers]:
        """The leader, the steps less its lag, and the follower of each comparison of signs."""
        channels = self.schema.channels
        leaders, offsets, followers = np.indices((channels, self.lags, channels)).reshape(3, -1)
        new = (offsets < self.lags - 1) | (leaders < followers)
        return leaders[new], offsets[new], followers[new]

    def list_pairs(self) -> Integers:
        """Return a row of (leader, follower, lag) for each sign correlation."""
        leaders, offsets, followers = self._pairs
        return np.column_stack([leaders, followers, self.lags - 1 - offsets])

    @cached_property
    def priors(self) -> Floats:
        """Each feature's share of the false alarm rate."""
        splits = np.where(
            self.filter_bank.spans[:, None] == 1, self.single_step_priors, self.multi_step_priors
        )
        lag_weights = 1 / (self.lags - self._pairs[1])
        signs = self.sign_correlation_prior * lag_weights / max(lag_weights.sum(), 1)
        return np.append(
            (1 - self.sign_correlation_prior) * splits * self.filter_bank.priors[:, None], signs
        )

    @cached_property
    def ranges(self) -> Floats:
        """What each feature gains from a window that moves across all its thresholds."""
        moments = np.tile(np.abs(self.contrasts).sum(axis=0), len(self.filter_bank.thresholds))
        return np.append(moments, np.full(len(self._pairs[0]), 2.0))

    @cached_property
    def spans(self) -> Integers:
        """The number of steps that each feature's window covers."""
        return np.append(
            self.filter_bank.spans.repeat(self.moment_count), self.lags - self._pairs[1]
        )

    def get_filter(self, feature: int) -> tuple[Filter, int]:
        """Return the filter of a feature, and the moment of its output."""
        index, moment = divmod(feature, self.moment_count)
        if index < len(self.filter_bank.thresholds):
            return self.filter_bank.filters[index], moment
        leader, offset, follower = (
            int(x[feature - self.moment_count * len(self.filter_bank.thresholds)])
            for x in self._pairs
        )
        return make_pair_filters(leader, follower, self.lags - 1 - offset)[0], 1

    def summarize(self, series: Collection, threads: int) -> tuple[Float32Array, Float32Array]:
        """Return two tables with a row per series: the mean of each feature over its range, or NaN
        for too few windows; and the largest absolute output of each filter, or 0 for no window."""
        segments, cells = series.get_whole_segments(), Cells.COUNTS | Cells.EXTREMES
        table = self.filter_bank.count(series, segments, threads, cells=cells)
        assert table.extremes is not None
        peaks = np.maximum(-table.extremes[..., 0], table.extremes[..., 1])
        moments = np.where(table.present[..., None], table.arcsines @ self.contrasts, np.nan)
        means = np.empty((len(series), len(self.ranges)), np.float32)
        means[:, : moments[0].size] = moments.reshape(len(series), -1)
        for row, values in zip(means, series if self.lags else (), strict=False):
            row[moments[0].size :] = self._compute_sign_correlations(values)
        means /= self.ranges
        return means, peaks.clip(0, np.finfo(np.float32).max)

    def _compute_sign_correlations(self, values: Floats) -> Floats:
        """The mean product of signs about the series' own medians, for each of `_pairs`."""
        observed = ~np.isnan(values)
        medians = [
            np.quantile(x[known], 0.5, method="lower") if known.any() else 0
            for x, known in zip(values, observed, strict=True)
        ]
        signs = _compute_signs(values, np.array(medians)[:, None])
        # Ties at the median leave signs a mean, which would pass for a coupling of all pairs.
        signs -= observed * (signs.sum(axis=1) / np.maximum(observed.sum(axis=1), 1))[:, None]
        if observed.all():
            compared = values.shape[1] - (self.lags - 1 - self._pairs[1])
        else:
            compared = self._sum_products(observed)
        enough = has_enough_windows(compared, 1)
        means = self._sum_products(signs) / np.maximum(compared, 1)
        known: Floats = np.where(enough, means, np.nan)
        return known

    def _sum_products(self, values: Float32Array | Mask) -> Floats:
        padded = np.pad(values.astype(np.float32), ((0, 0), (self.lags - 1, 0)))
        total = np.zeros(len(self._pairs[0]))
        for start in range(0, values.shape[1], _BATCH_LENGTH):
            part = padded[:, start : start + self.lags - 1 + _BATCH_LENGTH]
            total += self._sum_block_products(part, part.shape[1] - self.lags + 1)[0]
        return total

    def _sum_block_products(self, values: Float32Array, block: int) -> Float32Array:
        """For each block and each of `_pairs`, the sum of the leader's times the follower's."""
        channels, blocks = len(values), (values.shape[1] - self.lags + 1) // block
        windows = sliding_window_view(values, block + self.lags - 1, axis=1)[:, ::block]
        leaders = sliding_window_view(windows.swapaxes(0, 1), block, axis=2)
        leaders = np.ascontiguousarray(leaders).reshape(blocks, -1, block)
        followers = values[:, self.lags - 1 :].reshape(channels, blocks, -1).transpose(1, 2, 0)
        products = (leaders @ np.ascontiguousarray(followers)).reshape(
            blocks, channels, -1, channels
        )
        return np.asarray(products[:, self._pairs[0], self._pairs[1], self._pairs[2]])


def _compute_signs(values: Floats, centres: Floats) -> Float32Array:
    """1 above a channel's centre, -1 at or below it, and 0 in a gap."""
    signs: Float32Array = (values > centres).astype(np.float32) - (values <= centres)
    return signs
