"""The feature table, which every procedure reads: summaries of each filter's scores per segment."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.collection import CoreArrays, Floats, Integers

type Float32Array = NDArray[np.float32]
type Mask = NDArray[np.bool_]

# A cell with less than this fraction of the most windows in its row counts as missing. It is so
# much noisier than the others that the gaps would become the signal.
_MIN_WINDOW_FRACTION = 0.25


class Cells(Flag):
    """The kinds of cell that a `FeatureTable` can hold. Combine them with `|`."""

    COUNTS = auto()
    """Bounded, and so robust to outliers."""
    HINGE_SUMS = auto()
    """Proportional to the amplitude of the scores."""
    EXTREMES = auto()
    """Sensitive to a single window."""


@dataclass(frozen=True, eq=False)
class FeatureTable(CoreArrays):
    """A row per segment of a series, and a column per filter of a filter bank.

    A score z is a filter's output on one gap-free window of standardized values. Every kind of cell
    merges over the segments of a series or the chunks of a stream.
    """

    counts: NDArray[np.uint32]
    """The number of scores above each threshold, in shape (rows, filters, thresholds). The last
    axis is empty unless counts were requested."""
    totals: NDArray[np.uint32]
    """The number of gap-free windows, in shape (rows, filters)."""
    spans: Integers
    """The number of steps that each filter's window covers."""
    hinge_sums: Floats | None = None
    """If requested, the sums of max(z, 0) and of max(-z, 0), in shape (rows, filters, 2)."""
    extremes: Float32Array | None = None
    """If requested, the minimum and the maximum of z, in shape (rows, filters, 2). They are inf and
    -inf where there is no window."""

    @property
    def cells(self) -> Cells:
        """The kinds of cell that the table holds."""
        held = self.counts.shape[2] > 0, self.hinge_sums is not None, self.extremes is not None
        return Cells(sum(kind.value for kind, is_held in zip(Cells, held, strict=True) if is_held))

    def merge_rows(self, row_count: int) -> FeatureTable:
        """The table with a row for every `row_count` consecutive rows."""

        def group_rows(cells: NDArray[Any]) -> NDArray[Any]:
            return cells.reshape(len(cells) // row_count, row_count, *cells.shape[1:])

        hinge_sums, extremes = self.hinge_sums, self.extremes
        if hinge_sums is not None:
            hinge_sums = group_rows(hinge_sums).sum(1)
        if extremes is not None:
            minima, maxima = group_rows(extremes[..., 0]), group_rows(extremes[..., 1])
            extremes = np.stack([minima.min(1), maxima.max(1)], axis=-1)
        counts, totals = (group_rows(x).sum(1, np.uint32) for x in (self.counts, self.totals))
        return FeatureTable(counts, totals, self.spans, hinge_sums, extremes)

    def update_rows(self, rows: Integers, other: FeatureTable, other_rows: Integers) -> None:
        """Merge `other_rows` of a table with the same cells into the distinct `rows`, in place.

        Cached properties are not refreshed, so this must precede their first use.
        """
        self.counts[rows] += other.counts[other_rows]
        self.totals[rows] += other.totals[other_rows]
        if self.hinge_sums is not None and other.hinge_sums is not None:
            self.hinge_sums[rows] += other.hinge_sums[other_rows]
        if self.extremes is not None and other.extremes is not None:
            for side, merge in enumerate((np.minimum, np.maximum)):
                extremes, other_extremes = self.extremes[..., side], other.extremes[..., side]
                extremes[rows] = merge(extremes[rows], other_extremes[other_rows])

    @cached_property
    def proportions(self) -> Float32Array:
        """The counts divided by their totals; 0 where there is no window."""
        return self._compute_proportions(roots=False)

    @cached_property
    def arcsines(self) -> Float32Array:
        """The variance-stabilizing transform arcsin(sqrt(p)) * 2 / pi of the proportions p."""
        return apply_arcsine(self._compute_proportions(roots=True))

    def _compute_proportions(self, roots: bool) -> Float32Array:
        proportions = np.empty(self.counts.shape, np.float32)
        _core.compute_proportions((self.counts, self.totals), roots, proportions)
        return proportions

    @cached_property
    def present(self) -> Mask:
        """Which cells have enough windows, in shape (rows, filters)."""
        return has_enough_windows(self.totals, self.spans)


def has_enough_windows(totals: NDArray[Any], spans: Integers | int) -> Mask:
    """Which totals of each row suffice. Fewer windows than their span all overlap, and do not."""
    # Compared in the type of `totals`, which avoids converting them.
    min_total = np.ceil(_MIN_WINDOW_FRACTION * totals.max(axis=-1, keepdims=True, initial=1))
    enough: Mask = totals >= min_total.astype(totals.dtype)
    enough &= totals >= np.asarray(spans - 1, totals.dtype)
    return enough


def apply_arcsine(sines: Float32Array) -> Float32Array:
    """Replace each value x in [0, 1] by arcsin(x) * 2 / pi, with the same bits on every CPU."""
    _core.apply_arcsine(sines.reshape(-1, copy=False))
    return sines
