"""Features that are localized in time, for series that are aligned in time."""

from dataclasses import dataclass

import numpy as np

from .._features.filter_bank import FilterBank
from .._features.filters import get_spaced_indices
from .._features.table import FeatureTable, Float32Array, Mask
from .._input.collection import Collection

# By cross-validation on the UCR archive: many segments of few filters do better than the reverse,
# and more of either add nothing.
_MAX_SEGMENTS, _MAX_FILTERS = 16, 48
# A series counts as truncated if it is below this fraction of the shortest training series.
_MIN_LENGTH_FRACTION = 0.75
# Series counted at a time, so that their table stays in cache.
_BATCH_SERIES = 64


@dataclass(frozen=True, eq=False, repr=False)
class SegmentFeatures:
    """A small filter bank, counted in `segment_count` equal segments of a series of any length."""

    filter_bank: FilterBank
    segment_count: int
    min_length: int
    """The minimum length of a series that does not count as truncated."""

    @classmethod
    def fit(cls, collection: Collection, filter_bank: FilterBank) -> SegmentFeatures:
        """Take evenly spaced filters of `filter_bank`, which was fitted to `collection`."""
        return cls(
            filter_bank.take(get_spaced_indices(len(filter_bank.filters), _MAX_FILTERS)),
            min(int(collection.durations.max()), _MAX_SEGMENTS),
            int(_MIN_LENGTH_FRACTION * collection.durations.min()),
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one series' features: segments, filters, pairs of adjacent thresholds."""
        filters, thresholds = self.filter_bank.thresholds.shape
        return self.segment_count, filters, thresholds // 2

    def find_truncated(self, collection: Collection) -> Mask:
        """Which series are too short for their segments to align with the fitted ones."""
        return collection.durations < self.min_length

    def compute_features(self, collection: Collection, threads: int) -> Float32Array:
        """A row per series, with NaN where a segment has too few windows, or it is truncated."""
        return np.vstack(
            [
                self._compute_batch(x, threads)
                for x in collection.iterate_batches(_BATCH_SERIES * threads)
            ]
        )

    def _compute_batch(self, collection: Collection, threads: int) -> Float32Array:
        rows = collection.split_segments(self.segment_count)
        unpaired = self.filter_bank.count(collection, rows, threads)
        # A segment has too few windows to resolve all thresholds. Even one window is informative,
        # so the spans set no minimum total.
        counts = unpaired.counts.reshape(-1, 2)
        paired = (counts[:, 0] + counts[:, 1]).reshape(len(rows), *self.shape[1:])
        table = FeatureTable(paired, 2 * unpaired.totals, np.ones_like(unpaired.spans))
        features = table.arcsines
        features[~table.present] = np.nan
        features = features.reshape(len(collection), -1)
        features[self.find_truncated(collection)] = np.nan
        return features
