"""The feature table from fitting a sketch, cached so that no window is scored twice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._features.filter_bank import FilterBank
from .._features.table import FeatureTable
from .._input.collection import Collection, Integers

# The segments per series. They are few, so that each is long relative to the autocorrelation time,
# and so that a small time shift moves few windows between them.
SEGMENT_COUNT = 4


@dataclass(frozen=True, eq=False)
class CountCache:
    """The feature table of a prefix of some series, with `segment_count` rows for each."""

    table: FeatureTable
    segments: Integers
    """Rows of (series, start, stop)."""
    segment_count: int = SEGMENT_COUNT

    @cached_property
    def merged(self) -> CountCache:
        """The same cache, with one segment per series."""
        if self.segment_count == 1:
            return self
        segments = self.segments[self.segment_count - 1 :: self.segment_count].copy()
        segments[:, 1] = 0
        return CountCache(self.table.merge_rows(self.segment_count), segments, 1)

    def reindex(self, indices: Integers) -> CountCache:
        """The same cache, for a larger collection that has the series at `indices`."""
        segments = self.segments.copy()
        segments[:, 0] = indices[segments[:, 0]]
        return CountCache(self.table, segments, self.segment_count)

    def compute_key(self, collection: Collection) -> list[bytes]:
        """A key that two collections share only if the cache is valid for both or neither."""
        indices = self.segments[:: self.segment_count, 0].tolist()
        return [collection.compute_digest(index) for index in indices if index < len(collection)]


def count_with_cache(
    cache: CountCache | None,
    filter_bank: FilterBank,
    batch: Collection,
    first_index: int,
    segments: Integers,
    threads: int,
) -> FeatureTable:
    """The table of `segments` of `batch`, which starts at `first_index` of the fitted collection.

    It has the kinds of cell that `cache` has, and as many segments per series. Of a segment that
    starts with a cached one, only the remainder is scored.
    """
    if cache is None:
        return filter_bank.count(batch, segments, threads)
    if first_index == 0 and np.array_equal(cache.segments, segments):
        return cache.table
    series, starts, stops = cache.segments.T
    cached_rows = np.flatnonzero((first_index <= series) & (series < first_index + len(batch)))
    rows = (series[cached_rows] - first_index) * cache.segment_count
    rows += cached_rows % cache.segment_count
    is_prefix = starts[cached_rows] == segments[rows, 1]
    is_prefix &= stops[cached_rows] <= segments[rows, 2]
    cached_rows, rows, remainders = cached_rows[is_prefix], rows[is_prefix], segments.copy()
    remainders[rows, 1] = stops[cached_rows]
    table = filter_bank.count(batch, remainders, threads, cells=cache.table.cells)
    table.update_rows(rows, cache.table, cached_rows)
    return table
