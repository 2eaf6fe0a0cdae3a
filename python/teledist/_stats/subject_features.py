"""The moment features of each subject's recordings, from interpretable filters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._distance.length_bias import find_short_series
from .._features import filters as filter_groups
from .._features.filter_bank import FilterBank, FilterBankSpec, FilterGroupSpec
from .._features.filters import Filter, FilterConstraints
from .._features.moments import LOCATION, MAX_THRESHOLD, MOMENT_CONTRASTS, SCALE, SKEWNESS, TAILS
from .._features.pooled_sample import PooledSample
from .._features.table import FeatureTable, Mask
from .._input.collection import Collection, Floats, Integers
from .._options import Options
from .._utils.progress import Progress

_LAGS = (1, 2, 4, 8)
# Up to this number of channels, every pair has a filter.
_MAX_DENSE_CHANNELS = 8
# Above both limits, the two standardizations take alternate bands.
_MAX_DENSE_VALUES = 1 << 24


class FilterContrast(NamedTuple):
    """A feature: one moment of a filter's output."""

    filter_index: int
    moment: int
    subtracted_index: int | None = None
    """A filter whose moment is subtracted. The scale of a sum less that of the difference measures
    a correlation, whatever the scales of the two values."""


def _make_spec(constraints: FilterConstraints, values: int, standardized: bool) -> FilterBankSpec:
    """Gains often vary between subjects as a nuisance, and sometimes are the difference. So bands
    are counted both with pooled and with per-series standardization."""
    channels, is_dense = constraints.channels, constraints.channels <= _MAX_DENSE_CHANNELS
    # Subjects differ in the slope of every channel's spectrum, which takes one filter in each.
    rhythms, couplings = 4 + 2 * channels, min(4 + channels // 2, 32)
    # The shortest period, the bands per octave and the cycles of a filter.
    absolute = relative = (2.5, 2, 3.0)
    if not (is_dense or standardized or values <= _MAX_DENSE_VALUES):
        absolute, relative = (3.5, 1, 2.5), (2.5, 1, 2.5)
    shared = (
        FilterGroupSpec(filter_groups.make_identity_filters),
        FilterGroupSpec(filter_groups.make_octave_band_filters, (*absolute, channels)),
        FilterGroupSpec(filter_groups.make_screened_band_filters, (rhythms,)),
    )
    own = (
        FilterGroupSpec(filter_groups.make_identity_filters),
        FilterGroupSpec(filter_groups.make_octave_band_filters, (*relative, channels)),
        FilterGroupSpec(filter_groups.make_screened_band_filters, (rhythms,)),
        FilterGroupSpec(filter_groups.make_magnitude_filters, (8, 1)),
        *(
            FilterGroupSpec(filter_groups.make_lag_pair_filters, (lag,))
            for lag in constraints.lags or _LAGS[: None if is_dense else 1]
        ),
        FilterGroupSpec(filter_groups.make_cross_channel_filters, (0, channels**2 * is_dense)),
        FilterGroupSpec(filter_groups.make_screened_pair_filters, (couplings,)),
    )
    groups = (*(() if standardized else shared), *(x._replace(units="typical") for x in own))
    return FilterBankSpec(groups, max_threshold=MAX_THRESHOLD, staggered=False)


def _list_contrasts(filters: tuple[Filter, ...]) -> list[FilterContrast]:
    contrasts: list[FilterContrast] = []
    pairs: set[tuple[object, ...]] = set()
    for index, x in enumerate(filters):
        if x.kind == "level":
            moments = (LOCATION, SCALE) if x.units == "shared" else (SKEWNESS, TAILS)
            contrasts += [FilterContrast(index, moment) for moment in moments]
        elif x.magnitudes or not np.isnan(x.band[0]):
            contrasts.append(FilterContrast(index, SCALE))
        elif x.normal.min() < 0 and (pair := (x.channels, x.span)) not in pairs:
            # A difference of two values follows their sum. Screening may repeat a pair.
            pairs.add(pair)
            contrasts.append(FilterContrast(index - 1, SCALE, index))
            if len(x.channels) == 1:  # Skewed increments: rises and falls differ.
                contrasts.append(FilterContrast(index, SKEWNESS))
    return contrasts


@dataclass(frozen=True, eq=False)
class SubjectFeatures:
    """A row of counts for each set of recordings, from a filter bank chosen without labels."""

    filter_bank: FilterBank
    halves: FeatureTable
    """Two rows for each: the first halves of its recordings, and the second ones."""

    @classmethod
    def count(cls, collection: Collection, rows: Integers, options: Options) -> SubjectFeatures:
        """Add the counts of each recording to its row."""
        whole, short = collection.get_whole_segments(), find_short_series(collection)
        runs = np.sort(collection.runs[~short])
        constraints = FilterConstraints(
            collection.channels, int(runs[(len(runs) - 1) // 2]) // 2, options.chosen_lags
        )
        if constraints.lags and max(constraints.lags) >= constraints.max_window_length:
            raise ValueError(
                f"lags must be under {constraints.max_window_length}, half of the median run "
                f"of steps in X, not {max(constraints.lags)}"
            )
        pool = PooledSample(collection, whole[~short], options.threads)
        filter_bank = FilterBank.build(
            _make_spec(constraints, len(collection.values), options.standardize), constraints, pool
        )
        halves = whole.repeat(2, axis=0)
        half_indices: Integers = np.column_stack([2 * rows, 2 * rows + 1]).ravel()
        halves[::2, 2] = halves[1::2, 1] = collection.lengths // 2
        order = half_indices.argsort(kind="stable")
        firsts = np.flatnonzero(np.diff(half_indices[order], prepend=-1))
        counts = np.zeros((len(firsts), *filter_bank.thresholds.shape), np.uint32)
        totals = np.zeros(counts.shape[:2], np.uint32)
        # A channel at a time, whose running means then stay in the cache.
        leaders = np.array([x.channels[0] for x in filter_bank.filters])
        with Progress(options.progress, collection.channels, "channel") as progress:
            for channel in range(collection.channels):
                part = np.flatnonzero(leaders == channel)
                own = filter_bank.take(part.tolist())
                table = own.count(collection, halves[order], options.threads)
                for sums, each in (counts, table.counts), (totals, table.totals):
                    sums[:, part] = (
                        each if len(each) == len(sums) else np.add.reduceat(each, firsts)
                    )
                progress(channel + 1)
        return cls(filter_bank, FeatureTable(counts, totals, filter_bank.spans))

    @cached_property
    def table(self) -> FeatureTable:
        """The counts of the whole rows."""
        return self.halves.merge_rows(2)

    @cached_property
    def contrasts(self) -> list[FilterContrast]:
        """What each column of `values` is."""
        return _list_contrasts(self.filter_bank.filters)

    @cached_property
    def values(self) -> Floats:
        """Shape (rows, contrasts)."""
        return self._compute_values(self.table)

    @cached_property
    def noise(self) -> Floats:
        """The variance that each value owes to its finite length, from how halves differ."""
        values = self._compute_values(self.halves)
        totals = self.halves.totals[:, [x.filter_index for x in self.contrasts]].astype(np.float64)
        first, second = totals[::2], totals[1::2]
        windows = np.maximum(first + second, 1)
        squares = (values[::2] - values[1::2]) ** 2 * first * second / windows
        rows = np.maximum((first * second > 0).sum(axis=0), 1)
        return np.asarray(squares.sum(axis=0) / rows / windows)

    def _compute_values(self, table: FeatureTable) -> Floats:
        moments = np.einsum("rdc,cm->rdm", table.proportions, MOMENT_CONTRASTS)
        filters, orders, subtracted = zip(*self.contrasts, strict=True)
        values: Floats = moments[:, filters, orders]
        both = [index for index, other in enumerate(subtracted) if other is not None]
        values[:, both] -= moments[:, [subtracted[x] for x in both], [orders[x] for x in both]]
        return values

    @cached_property
    def present(self) -> Mask:
        """Which of the values rest on enough windows."""
        return self.table.present[:, [x.filter_index for x in self.contrasts]]

    @cached_property
    def is_standardized(self) -> Mask:
        """Which features use per-series standardization."""
        filters = self.filter_bank.filters
        return np.array([filters[x.filter_index].units != "shared" for x in self.contrasts])
