"""Samples: the segments of series that findings compare, grouped into units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._input.collection import Collection, Floats, Integers
from .measures import Measure, Summary, compute_scores, iterate_segments
from .unit_comparison import MeasuredSample

# One segment is split into as many units as have _MIN_BLOCK_LENGTH steps, within these limits.
_MIN_UNITS, _MAX_UNITS, _MIN_BLOCK_LENGTH = 4, 12, 8
_MAX_BLOCKS_PER_UNIT = 16
# The number of scores that an effect is computed from, which leaves it an error of about 0.007.
_MAX_SCORES = 1 << 15
# Among several segments, scores come from excerpts with at least this many steps, and this many
# frequencies in a band; and from at least _MIN_EXCERPTS of them.
_MIN_EXCERPT_LENGTH, _MIN_FREQUENCIES, _MIN_EXCERPTS = 1024, 32, 16
_MAX_COPIED_VALUES, _MIN_COPIED_STEPS = 1 << 22, 4096


@dataclass(frozen=True, eq=False)
class Sample:
    """One side of a comparison."""

    segments: Integers
    """Rows of (series, start, stop)."""
    units: Integers | None = None
    """The independent unit, from 0 up, that each segment belongs to. None if there is only one
    segment, whose blocks then serve as units."""

    def measure(
        self, collection: Collection, measures: Sequence[Measure], shortest_length: int = 0
    ) -> MeasuredSample:
        """Measure the units. `shortest_length`, among the segments compared, sets a block's."""
        summary = Summary.from_measures(collection, self.segments, measures)
        if self.units is not None:
            return MeasuredSample(summary, self.units)
        blocks, units = split_into_blocks(self.segments[0], shortest_length)
        return MeasuredSample(Summary.from_measures(collection, blocks, measures), units, summary)

    def collect_scores(
        self, collection: Collection, measure: Measure, is_negative: bool = False
    ) -> Floats:
        """Return a sorted, evenly spread subset of `compute_scores` over the segments."""
        segments = self.segments
        if len(segments) > 1:
            width = measure.band[1] - measure.band[0] if measure.band else 1
            length = max(_MIN_EXCERPT_LENGTH, int(_MIN_FREQUENCIES / width), 4 * measure.lag)
            segments = _take_excerpts(segments, max(length, _MAX_SCORES // len(segments)))
        channels = np.array(measure.channels)
        batches = iterate_segments(collection, segments, channels)
        parts = [compute_scores(measure, values, is_negative) for _, values in batches]
        scores = np.concatenate([[], *parts], axis=None)
        if len(scores) > _MAX_SCORES:
            # Multiples of the golden ratio are evenly spread, and never in phase with a period.
            positions = np.arange(_MAX_SCORES) * 0.6180339887498949 % 1
            scores = scores[(positions * len(scores)).astype(np.int64)]
        return np.sort(scores[~np.isnan(scores)])


def split_into_blocks(segment: Integers, shortest_length: int) -> tuple[Integers, Integers]:
    """Return evenly spread blocks of `segment`, and the unit of each.

    The block length depends only on `shortest_length`, so that measures of all segments have the
    same small-sample bias. A longer segment has several consecutive blocks in each unit.
    """
    series, start, stop = segment.tolist()
    min_unit_count = min(max(shortest_length // _MIN_BLOCK_LENGTH, _MIN_UNITS), _MAX_UNITS)
    length = max(shortest_length // min_unit_count, 1)
    count = min((stop - start) // length, _MAX_UNITS * _MAX_BLOCKS_PER_UNIT)
    starts = np.linspace(start, stop - length, count).astype(np.int64)
    blocks = np.column_stack([np.full(count, series), starts, starts + length])
    return blocks, np.arange(count) * min(count, _MAX_UNITS) // count


def _take_excerpts(segments: Integers, length: int) -> Integers:
    """Return the central `length` steps of evenly spread segments."""
    lengths = np.minimum(segments[:, 2] - segments[:, 1], length)
    starts = (segments[:, 1] + segments[:, 2] - lengths) // 2
    count = max(_MAX_SCORES // max(int(lengths.mean()), 1), _MIN_EXCERPTS)
    return spread_indices(np.column_stack([segments[:, 0], starts, starts + lengths]), count)


def spread_indices(rows: Integers, max_count: int) -> Integers:
    """Return at most `max_count` of the `rows`, evenly spread."""
    count = min(len(rows), max_count)
    return rows[np.arange(count) * len(rows) // max(count, 1)]


def copy_channels(collection: Collection, channels: Iterable[int]) -> Collection:
    """Return a copy with zeros in the other channels, whose pages are then never written.

    Deferred findings need a copy, since `collection` may be a view of the caller's array.
    """
    copy = replace(collection, values=np.zeros(len(collection.values)), time_indexes=None)
    rows = sorted(set(channels))
    for source, target in zip(collection, copy, strict=True) if rows else ():
        for row in [slice(None)] if len(rows) == collection.channels else rows:
            target[row] = source[row]
    return copy


def copy_series(collection: Collection, indices: Integers) -> Collection:
    """Return a copy of some series for a model to keep. Long ones are cut to a bounded size."""
    length = max(_MAX_COPIED_VALUES // (len(indices) * collection.channels), _MIN_COPIED_STEPS)
    if collection.lengths[indices].max() <= length:
        return collection.take(indices)
    return collection.with_values([collection[index][:, :length] for index in indices.tolist()])
