"""Sketches: each series is counted once against a fixed filter bank, and compared by its counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._distance.length_bias import find_short_series
from .._distance.output import MatrixOutputOptions
from .._features.filter_bank import FilterBank, FilterBankSpec
from .._features.filters import DEFAULT_FILTER_LENGTH, FilterConstraints, get_max_window_length
from .._features.pooled_sample import PooledSample
from .._features.table import FeatureTable, Float32Array, Mask, apply_arcsine
from .._input.collection import Collection, Floats, Integers
from .._options import Options
from .._utils import validation
from .._utils.progress import Progress
from .count_cache import CountCache, count_with_cache
from .counts import CountMetric, SketchCounts
from .weights import fit_weights

# The thresholds in a word; and the words in a vector, to a multiple of which each group is padded.
_WORD, _VECTOR = 8, 4
# The values in a batch; and its counts per thread, few enough to stay in cache as they are scaled.
_BATCH_VALUES, _BATCH_COUNTS = 1 << 22, 1 << 18
# The most series that a filter bank is fitted to.
_MAX_POOLED_SERIES = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Sketch:
    """A filter bank whose filters form the weighted groups of a distance."""

    filter_bank: FilterBank
    group_indices: Integers
    """The group of each filter."""
    group_weights: Floats
    uses_maximum: bool
    """Whether a group gives its maximum difference of proportions, or its mean one of arcsines."""
    schema: Collection
    null_distance: float = 0.0
    """The expected distance between two series of one process, times the root of their length."""
    standardizes_input: bool = False
    """Whether series get classical z-scores first, as in a standardized file of format 1."""
    stored_fingerprint: str | None = None

    @classmethod
    def fit(
        cls,
        spec: FilterBankSpec,
        collection: Collection,
        options: Options,
        *,
        seed: int = 0,
        uses_maximum: bool = False,
    ) -> tuple[Sketch, CountCache]:
        """Fit the filter bank and its weights, and return the counts that this computed.

        Windows cover at most half of a series of median length. Short outliers are excluded.
        """
        indices = np.flatnonzero(~find_short_series(collection))
        if len(indices) > _MAX_POOLED_SERIES:
            indices = np.sort(
                np.random.default_rng(0).choice(indices, _MAX_POOLED_SERIES, replace=False)
            )
        pooled = collection if len(indices) == len(collection) else collection.take(indices)
        run_length = pooled.median_run_length
        if options.chosen_lags or uses_maximum:
            median_series = pooled.take([int((pooled.runs == run_length).argmax())])
            windows = Options(
                hypothesis=None,
                depth=options.depth or DEFAULT_FILTER_LENGTH,
                lags=options.chosen_lags,
            )
            windows.check_windows(
                replace(median_series, name="the median series", single=True), run_length
            )
        constraints = FilterConstraints(
            collection.channels, get_max_window_length(pooled), options.chosen_lags, options.depth
        )
        pool = PooledSample(pooled, pooled.get_whole_segments(), options.threads)
        filter_bank = FilterBank.build(spec, constraints, pool, seed)
        # With fixed weights only the null distance is estimated, for which short prefixes suffice.
        prefixes = pool.screened_segments if uses_maximum else pool.sampled_segments
        groups, weights, null_distance, cache = fit_weights(
            filter_bank, pool, prefixes, uses_maximum
        )
        sketch = cls(
            filter_bank, groups, weights, uses_maximum, collection.get_schema(), null_distance
        )
        return sketch, cache if pooled is collection else cache.reindex(indices)

    def __repr__(self) -> str:
        filters, thresholds = self.filter_bank.thresholds.shape
        return f"Sketch({filters:,} filters with {thresholds} thresholds each)"

    @cached_property
    def fingerprint(self) -> str:
        """Differs between sketches whose counts differ in meaning."""
        from hashlib import sha256

        filter_bank = self.filter_bank
        arrays = filter_bank.scalings, filter_bank.thresholds, filter_bank.spans, self.group_indices
        content = b"".join([*(array.tobytes() for array in arrays), bytes([self.uses_maximum])])
        return self.stored_fingerprint or sha256(content).hexdigest()

    @property
    def filter_weights(self) -> Floats:
        """The weight of each filter: an equal part of its group's."""
        weights: Floats = (self.group_weights / np.bincount(self.group_indices))[self.group_indices]
        return weights

    def _extract_features(
        self, table: FeatureTable, missing: float | None
    ) -> tuple[Float32Array, Mask | None]:
        features, mask = table.proportions if self.uses_maximum else table.arcsines, None
        if not table.present.all():
            pooled = 1 - self.filter_bank.quantile_levels
            pooled = pooled if self.uses_maximum else apply_arcsine(np.sqrt(pooled, order="C"))
            rows, columns = np.nonzero(~table.present)
            features = features.copy()  # The table caches the array, and may be reused.
            features[rows, columns] = pooled[columns] if missing is None else missing
            mask = table.present.repeat(features.shape[2], axis=1)
        return features.reshape(len(features), -1), mask

    def iterate_features(
        self,
        collection: Collection,
        options: Options,
        cache: CountCache | None = None,
        missing: float | None = None,
    ) -> Iterator[tuple[slice, Float32Array, Mask | None]]:
        """Batches of series: their row range, their features, and the mask of those present.

        The mask is None if all are. A missing feature has the value `missing`, or else that of
        the pooled series.
        """
        filter_bank, start, cache = self.filter_bank, 0, cache and cache.merged
        size = min(
            _BATCH_VALUES * len(collection) // len(collection.values),
            _BATCH_COUNTS * options.threads // filter_bank.thresholds.size,
        )
        with Progress(options.progress, len(collection), "series") as progress:
            for batch in collection.iterate_batches(max(size, options.threads)):
                series = batch.standardize(classical=True) if self.standardizes_input else batch
                table = count_with_cache(
                    cache, filter_bank, series, start, batch.get_whole_segments(), options.threads
                )
                yield (
                    slice(start, start := start + len(batch)),
                    *self._extract_features(table, missing),
                )
                progress(start)

    def compute_features(
        self,
        collection: Collection,
        options: Options,
        cache: CountCache | None = None,
        missing: float | None = None,
    ) -> Float32Array:
        """A row per series, of values from 0 to 1. `missing` is as in `iterate_features`."""
        shape = len(collection), self.filter_bank.thresholds.size
        validation.check_memory("the table of features", 4 * shape[0] * shape[1])
        features = np.empty(shape, np.float32)
        for rows, batch, _ in self.iterate_features(collection, options, cache, missing):
            features[rows] = batch
        return features

    @cached_property
    def _layout(self) -> tuple[CountMetric, Integers]:
        """The metric; and for each word of a row, its word of features, or -1 for padding."""
        words = self.filter_bank.thresholds.shape[1] // _WORD
        order = (
            self.group_indices.argsort(kind="stable")[:, None] * words + np.arange(words)
        ).ravel()
        sizes = np.bincount(self.group_indices) * words
        padded = -(-sizes // _VECTOR) * _VECTOR
        within = np.arange(padded.sum()) - (padded.cumsum() - padded).repeat(padded)
        limits = sizes.repeat(padded)
        features = order[np.minimum(within, limits - 1) + (sizes.cumsum() - sizes).repeat(padded)]
        factors = self.group_weights / 255 / (1 if self.uses_maximum else _WORD * sizes)
        groups = list(zip((_WORD * padded).tolist(), factors.tolist(), strict=True))
        return CountMetric(groups, self.uses_maximum), np.where(within < limits, features, -1)

    def quantize(self, features: Float32Array) -> NDArray[np.uint8]:
        """Rows of features in the metric's layout: multiples of 1/255, ordered by group."""
        _, order = self._layout
        values = np.empty((len(features), _WORD * len(order)), np.uint8)
        # Copied, since unpickling may misalign it.
        _core.quantize_features(features, order.copy(), values)
        return values

    def encode(
        self, collection: Collection, options: Options, cache: CountCache | None = None
    ) -> SketchCounts:
        """The quantized features of each series."""
        return self._encode_batches(collection, self.iterate_features(collection, options, cache))

    def encode_with_numpy(self, collection: Collection, options: Options) -> SketchCounts:
        """`encode` with NumPy's arcsine, whose last bit depends on the CPU.

        Stored checkpoints may hold a hash of these bytes.
        """
        batches = replace(self, uses_maximum=True).iterate_features(collection, options)
        scale = np.float32(2 / np.pi)
        return self._encode_batches(
            collection, ((rows, np.arcsin(np.sqrt(x)) * scale, mask) for rows, x, mask in batches)
        )

    def encode_table(self, collection: Collection, table: FeatureTable) -> SketchCounts:
        """`encode`, for series whose feature table is given."""
        return self._encode_batches(
            collection, [(slice(None), *self._extract_features(table, None))]
        )

    def _encode_batches(
        self, collection: Collection, batches: Iterable[tuple[slice, Float32Array, Mask | None]]
    ) -> SketchCounts:
        _, order = self._layout
        shape = len(collection), _WORD * len(order)
        validation.check_memory("the table of counts", shape[0] * shape[1])
        values, present = np.empty(shape, np.uint8), None
        for rows, features, mask in batches:
            values[rows] = self.quantize(features)
            if mask is not None:
                present = np.ones(shape, bool) if present is None else present
                present[rows] = mask.view(np.uint64).take(order, axis=1).view(bool)
        return SketchCounts(values, collection.observed, self.fingerprint, present)

    def compute_matrix(
        self,
        x: SketchCounts,
        y: SketchCounts | None,
        options: Options,
        output_options: MatrixOutputOptions = MatrixOutputOptions(),
    ) -> NDArray[Any]:
        """The distances within `x`, condensed, or between `x` and `y`."""
        out = output_options.prepare_array(x, y)
        output_options.fill_matrix(out, self._layout[0], x, y, options)
        return out
