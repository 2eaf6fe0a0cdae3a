"""Corrects distances for the upward bias of short series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.collection import Collection, Floats, Integers

# A series is short below this fraction of the median length. Its sampling noise is then at least
# twice that of the others.
_SHORT_FRACTION = 0.25


def find_short_series(collection: Collection) -> NDArray[np.bool_]:
    """A mask of the series so short, relative to the median, that they are left out of fitting."""
    return _get_short_mask(collection.observed, _SHORT_FRACTION)


def _get_short_mask(steps: Integers, fraction: float) -> NDArray[np.bool_]:
    short: NDArray[np.bool_] = steps < fraction * np.sort(steps)[(len(steps) - 1) // 2]
    return short


@dataclass(frozen=True, eq=False)
class LengthBias:
    """The null distance as a power law of length, for references of the given `lengths`."""

    lengths: Integers
    factor: float
    exponent: float
    min_retained_fraction: float = 0.6
    """The fraction of a distance that no correction removes. Without it a short series, which is
    compatible with many processes, would be the nearest neighbour of every query."""
    short_fraction: float = _SHORT_FRACTION

    def _compute_squared_null(self, lengths: Integers | int, others: Integers | int) -> Floats:
        """The squared null distance. It adds to the square of the true distance."""
        return np.asarray(self.factor**2 * (0.5 / lengths + 0.5 / others) ** (2 * self.exponent))

    def compute_null_distances(self) -> Floats:
        """The null distance between each reference and a series of median length."""
        return np.sqrt(self._compute_squared_null(self.lengths, self._median_length))

    @cached_property
    def _median_length(self) -> int:
        lengths = np.sort(self.lengths[~_get_short_mask(self.lengths, self.short_fraction)])
        return int(lengths[len(lengths) // 2])

    def compute_corrections(self, query_lengths: Integers) -> Floats:
        """The excess bias in the squared distances from queries to the references, over that to a
        reference of median length.
        """
        rows = query_lengths[:, None]
        return (1 - self.min_retained_fraction**2) * (
            self._compute_squared_null(rows, self.lengths)
            - self._compute_squared_null(rows, self._median_length)
        )

    def compute_reference_corrections(self, index: int) -> Floats:
        """The same from the reference at `index` to all references."""
        lengths = np.minimum(self.lengths, self._median_length)
        return self._compute_pair_corrections(lengths[index], lengths)

    def _compute_pair_corrections(self, lengths: Integers, others: Integers) -> Floats:
        excess = self._compute_squared_null(lengths, others) - self._compute_squared_null(
            self._median_length, self._median_length
        )
        return (1 - self.min_retained_fraction**2) * excess

    def correct_distances(self, distances: Floats, query_lengths: Integers) -> Floats:
        """Subtract the corrections from the `distances` between queries and references."""
        return self.subtract_corrections(distances, self.compute_corrections(query_lengths))

    def correct_condensed(self, distances: Floats) -> Floats:
        """Subtract the corrections from condensed `distances` among the references, in place."""
        lengths, length_indices = np.unique(
            np.minimum(self.lengths, self._median_length), return_inverse=True
        )
        table = self._compute_pair_corrections(lengths[:, None], lengths)
        _core.discount_pairs(
            distances, length_indices.astype(np.int64), table, self.min_retained_fraction
        )
        return distances

    def subtract_corrections(self, distances: Floats, corrections: Floats) -> Floats:
        """Subtract `corrections` from the squared `distances`, down to `min_retained_fraction`."""
        corrected = distances.flatten()
        _core.discount(corrected, corrections.ravel(), self.min_retained_fraction)
        return corrected.reshape(distances.shape)
