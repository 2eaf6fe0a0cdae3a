"""A filter bank: its specification, its fitting, and the feature table that it computes."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.collection import Collection, Floats, Integers
from .._utils import validation
from .filters import SCREENING_GENERATORS, WHITENING_GENERATORS, Filter, FilterConstraints
from .pooled_sample import PooledSample
from .table import Cells, FeatureTable

# Thresholds are quantiles of one sampled score per `_STEPS_PER_SCORE` steps, within these limits.
# A small sample suffices, since the windows above each threshold are then counted exactly.
_STEPS_PER_SCORE, _MIN_SCORES, _MAX_SCORES = 32, 32, 1024


class FilterGroupSpec(NamedTuple):
    """A group of filters from one generator, and its prior weight."""

    generator: Callable[..., list[Filter]]
    arguments: tuple[Any, ...] = ()
    """The trailing arguments of `generator`, such as the number and the length of its filters."""
    weight: float = 1.0
    units: str = "shared"
    """The standardization, as in `Filter`."""


class FilterBankSpec(NamedTuple):
    """The filter groups of a filter bank, and the quantile levels of each filter's thresholds."""

    groups: tuple[FilterGroupSpec, ...]
    threshold_count: int = 8
    """A multiple of 8. The levels are evenly spaced as z-scores."""
    max_threshold: float = 2.0
    """The z-score of the outermost level."""
    staggered: bool = True
    """Whether the levels are offset between filters, so that together they resolve more."""
    weight_per_filter: bool = False
    """Whether each filter has its group's weight, instead of an equal part of it."""


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Filters with their thresholds, fitted without labels. Each pair of those is a halfspace.

    The filters are the columns of a `FeatureTable`. There may be none.
    """

    scalings: Floats
    """A row per channel: the center and the scale of its pooled standardization."""
    filters: tuple[Filter, ...]
    thresholds: NDArray[np.float32]
    """Shape (filters, thresholds)."""
    quantile_levels: NDArray[np.float32]
    """The quantile of the pooled scores that each threshold estimates."""
    group_sizes: tuple[int, ...]
    """The number of consecutive filters in each group."""
    group_weights: tuple[float, ...]
    """The prior weight of each group."""
    z_scalings: Floats | None = None
    """A second scaling, of "classical" z-scores, which sketch files of format 1 have."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "core_filters"}

    @classmethod
    def build(
        cls, spec: FilterBankSpec, constraints: FilterConstraints, pool: PooledSample, seed: int = 0
    ) -> FilterBank:
        """Generate the filters of `spec`, with thresholds at quantiles of their pooled scores."""
        groups = [
            (filters, group.weight * (len(filters) if spec.weight_per_filter else 1))
            for index, group in enumerate(spec.groups)
            if (filters := _generate_group(group, constraints, (seed, index), pool))
        ]
        filters = tuple(itertools.chain.from_iterable(filters for filters, _ in groups))
        levels = make_quantile_levels(
            len(filters), spec.threshold_count, spec.max_threshold, spec.staggered
        )
        sizes, weights = tuple(len(x) for x, _ in groups), tuple(weight for _, weight in groups)
        filter_bank = cls(pool.scalings, filters, levels.copy(), levels, sizes, weights)
        steps = len(pool.collection.values) // pool.collection.channels
        sample_size = min(max(steps // _STEPS_PER_SCORE, _MIN_SCORES), _MAX_SCORES)
        scores = filter_bank.core_filters.sample_scores(
            pool.collection, sample_size, (pool.threads, None)
        )
        scores.sort()  # NumPy sorts with vector instructions, and Rust does not.
        _core.fit_thresholds(scores, filter_bank.thresholds)
        return filter_bank

    @cached_property
    def core_filters(self) -> _core.Filters:
        z_scalings = self.scalings if self.z_scalings is None else self.z_scalings
        return _core.Filters(self.filters, np.concatenate([self.scalings, z_scalings], axis=1))

    @cached_property
    def spans(self) -> Integers:
        """The number of steps that each filter's window covers."""
        return self.core_filters.get_spans()

    @cached_property
    def priors(self) -> Floats:
        """The prior weight of each filter. They sum to 1."""
        weights, sizes = np.array(self.group_weights), np.array(self.group_sizes, np.int64)
        return np.asarray(weights / weights.sum() / sizes).repeat(sizes)

    def take(self, indices: Sequence[int]) -> FilterBank:
        """The filters at `indices`, each as a group of its own."""
        return replace(
            self,
            filters=tuple(self.filters[index] for index in indices),
            thresholds=self.thresholds[indices],
            quantile_levels=self.quantile_levels[indices],
            group_sizes=(1,) * len(indices),
            group_weights=tuple(self.priors[indices]),
        )

    def concatenate(self, other: FilterBank) -> FilterBank:
        """These filters, followed by those of `other`, which was built on the same pool."""
        return FilterBank(
            self.scalings,
            self.filters + other.filters,
            np.vstack([self.thresholds, other.thresholds]),
            np.vstack([self.quantile_levels, other.quantile_levels]),
            self.group_sizes + other.group_sizes,
            self.group_weights + other.group_weights,
        )

    def count(
        self,
        collection: Collection,
        segments: Integers,
        threads: int,
        cells: Cells = Cells.COUNTS,
    ) -> FeatureTable:
        """The table of `cells`, with a row for each row (series, start, stop) of `segments`.

        A window belongs to the segment that holds its middle step.
        """
        has_hinge_sums, has_extremes = Cells.HINGE_SUMS in cells, Cells.EXTREMES in cells
        thresholds = self.thresholds if Cells.COUNTS in cells else self.thresholds[:, :0]
        shape, threshold_count = (len(segments), len(self.filters)), thresholds.shape[1]
        # A count comes with its proportion and its arcsine.
        cell_bytes = 12 * threshold_count + 16 * has_hinge_sums + 8 * has_extremes
        validation.check_memory("the table of counts", cell_bytes * math.prod(shape))
        totals, counts = np.zeros(shape, np.uint32), np.zeros((*shape, threshold_count), np.uint32)
        # The core skips the cells of an empty array.
        hinge_sums = np.zeros((*shape, 2 * has_hinge_sums))
        extremes = np.empty((*shape, 2 * has_extremes), np.float32)
        if has_extremes:
            extremes[:] = np.inf, -np.inf
        arrays = totals, counts, hinge_sums, extremes
        self.core_filters.count(collection, segments, thresholds, arrays, (threads, None))
        return FeatureTable(
            counts,
            totals,
            self.spans,
            hinge_sums if has_hinge_sums else None,
            extremes if has_extremes else None,
        )

    def get_halfspace(self, index: int, threshold_index: int) -> tuple[Floats, int, float]:
        """The normal, lag and offset of one halfspace, in the data's units.

        The filter at `index` must have pooled standardization. If it reads absolute deviations, so
        does the normal.
        """
        fir, (centers, scales) = self.filters[index], self.scalings.T
        taps, lag, rows = fir.normal.astype(np.float64), fir.lag, list(fir.channels)
        if fir.smoothing > 1:
            dilated = np.zeros((len(rows), (fir.length - 1) * lag + 1))
            dilated[:, ::lag], boxcar = taps, np.full(fir.smoothing, 1 / fir.smoothing)
            taps, lag = np.array([np.convolve(row, boxcar) for row in dilated]), 1
        normal = np.zeros((len(centers), taps.shape[1]))
        normal[rows] = taps / scales[rows, None]
        shift = 0.0 if fir.magnitudes else float(normal.sum(axis=1) @ centers)
        return normal, lag, float(self.thresholds[index, threshold_index]) + shift


def _generate_group(
    group: FilterGroupSpec,
    constraints: FilterConstraints,
    seed: tuple[int, int],
    pool: PooledSample,
) -> tuple[Filter, ...]:
    if group.generator in SCREENING_GENERATORS:
        return _run_generator(group, constraints, pool)
    if group.generator in WHITENING_GENERATORS:
        pool = pool if group.units == "shared" else pool.standardized
        return _run_generator(group, constraints, np.random.default_rng(seed), pool)
    return _generate_data_independent_group(group, constraints, seed)


@lru_cache(256)
def _generate_data_independent_group(
    group: FilterGroupSpec, constraints: FilterConstraints, seed: tuple[int, int]
) -> tuple[Filter, ...]:
    return _run_generator(group, constraints, np.random.default_rng(seed))


def _run_generator(group: FilterGroupSpec, *leading_arguments: object) -> tuple[Filter, ...]:
    filters = group.generator(*leading_arguments, *group.arguments)
    return tuple(x if x.units == group.units else x._replace(units=group.units) for x in filters)


@lru_cache(64)
def make_quantile_levels(
    filter_count: int, threshold_count: int, max_threshold: float, staggered: bool
) -> NDArray[np.float32]:
    """The quantile levels of the thresholds, in shape (filter_count, threshold_count)."""
    grid, spacing = np.linspace(-max_threshold, max_threshold, threshold_count, retstep=True)
    # Multiples of the golden ratio have low discrepancy at any `filter_count`.
    offsets = staggered * spacing * ((np.arange(filter_count) * 0.6180339887 + 0.5) % 1 - 0.5)
    scores = ((grid + offsets[:, None]) / math.sqrt(2)).ravel().tolist()
    levels = (1 + np.fromiter(map(math.erf, scores), float)) / 2
    return np.asarray(levels, np.float32).reshape(filter_count, threshold_count)
