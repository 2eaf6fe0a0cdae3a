"""Sketches of aligned series, such as beats or gestures, in which the timing of events matters."""

from dataclasses import dataclass

import numpy as np

from .. import _core
from .._distance.length_bias import find_short_series
from .._distance.output import MatrixOutputOptions
from .._features.table import FeatureTable, apply_arcsine, has_enough_windows
from .._input.collection import Collection, Floats
from .._options import Options
from .count_cache import SEGMENT_COUNT, CountCache, count_with_cache
from .counts import CountMetric, SketchCounts
from .sketch import Sketch

# The most series that alignment is tested on, and the steps sampled from each.
_MAX_SERIES, _SAMPLED_STEPS = 256, 64
# The mean curve must explain this fraction of the variance, and this multiple of its fraction under
# independence. Random walks and sines of random phase pass both with probability about 0.001.
_MIN_EXPLAINED_FRACTION, _MIN_RATIO_TO_NULL = 0.05, 6.0
# Cells of the segments' table per thread, few enough to stay in cache.
_BATCH_CELLS = 1 << 17


def are_aligned(collection: Collection) -> bool:
    """Whether the series share a mean curve, as a function of relative time.

    Independent stationary series do not, whatever their autocorrelation.
    """
    rows = np.flatnonzero(~find_short_series(collection))
    if len(rows) <= _MIN_RATIO_TO_NULL:
        return False
    if len(rows) > _MAX_SERIES:
        rows = rows[np.random.default_rng(0).permutation(len(rows))[:_MAX_SERIES]]
    lengths = collection.lengths[rows, None, None]
    starts = collection.starts[rows, None, None] + lengths * np.arange(collection.channels)[:, None]
    values = collection.values[starts + lengths * np.arange(_SAMPLED_STEPS) // _SAMPLED_STEPS]
    # Each series gets the same variance, so that neither units nor outliers affect the result.
    gaps = np.isnan(values)
    values[gaps] = 0
    values /= np.maximum(np.abs(values).max(axis=2, keepdims=True), np.finfo(float).tiny)
    values -= values.sum(axis=2, keepdims=True) / np.maximum((~gaps).sum(axis=2, keepdims=True), 1)
    values[gaps] = 0
    # The floor prevents amplifying the rounding errors of a constant series.
    values /= np.maximum(np.linalg.norm(values, axis=2, keepdims=True), 1e-9)
    explained, total = np.square(values.mean(axis=0)).mean(), np.square(values).mean()
    return bool(
        total > 1e-9
        and explained > total * max(_MIN_EXPLAINED_FRACTION, _MIN_RATIO_TO_NULL / len(rows))
    )


@dataclass(frozen=True, eq=False)
class AlignedSketch:
    """A sketch whose distance is half that of whole series, and half that of their quarters."""

    sketch: Sketch
    pooled_threshold_count: int
    """The number of adjacent thresholds whose proportions are averaged in a segment."""
    segment_count: int = SEGMENT_COUNT

    @classmethod
    def from_sketch(cls, sketch: Sketch) -> AlignedSketch:
        """All segments together get as many features as the series; more cluster no better."""
        return cls(sketch, SEGMENT_COUNT)

    @property
    def schema(self) -> Collection:
        """The channels and rate of the fitted series."""
        return self.sketch.schema

    @property
    def null_distance(self) -> float:
        """As for a `Sketch`. A segment's noise is greater by the root of `segment_count`."""
        return float(self.sketch.null_distance * (1 + self.segment_count**0.5) / 2)

    def encode(
        self, collection: Collection, options: Options, cache: CountCache | None = None
    ) -> SketchCounts:
        """The counts of each whole series, and then those of its segments."""
        filter_bank, threads, batches = self.sketch.filter_bank, options.threads, []
        size = max(_BATCH_CELLS // (self.segment_count * filter_bank.thresholds.size), 1) * threads
        for index, series in enumerate(collection.iterate_batches(size)):
            table = count_with_cache(
                cache,
                filter_bank,
                series,
                index * size,
                series.split_segments(self.segment_count),
                threads,
            )
            batches.append(self._encode_table(series, table))
        return SketchCounts.concatenate(batches)

    def _encode_table(self, series: Collection, segments: FeatureTable) -> SketchCounts:
        table = segments.merge_rows(self.segment_count)
        whole = self.sketch.encode_table(series, table)
        # A segment is used even if its windows all overlap.
        enough, block_count = (
            has_enough_windows(segments.totals, 1),
            self.segment_count // self.pooled_threshold_count,
        )
        # A block of `pooled_threshold_count` segments has the shape of a whole series' features.
        roots = np.empty((len(series) * block_count, table.counts[0].size), np.float32)
        tables = (segments.counts, segments.totals), (table.counts, table.totals)
        _core.compute_pooled_roots(*tables, enough, self.pooled_threshold_count, roots)
        quantized = self.sketch.quantize(apply_arcsine(roots))
        values = np.hstack([whole.values, quantized.reshape(len(series), -1)])
        present = None if whole.present is None else np.tile(whole.present, 1 + block_count)
        return SketchCounts(values, whole.lengths, whole.fingerprint, present)

    def compute_matrix(self, x: SketchCounts, y: SketchCounts | None, options: Options) -> Floats:
        """The distances within `x`, condensed, or between `x` and `y`."""
        block_count = self.segment_count // self.pooled_threshold_count
        factors, groups = [0.5, *[0.5 / block_count] * block_count], self.sketch._layout[0].groups
        metric = CountMetric(
            [(size, factor * weight) for factor in factors for size, weight in groups], False
        )
        out: Floats = MatrixOutputOptions().prepare_array(x, y)
        MatrixOutputOptions().fill_matrix(out, metric, x, y, options)
        return out
