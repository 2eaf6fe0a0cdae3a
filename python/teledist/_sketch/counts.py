"""The compact counts of series, and the distance between them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._distance.output import Execution
from .._features.table import Mask
from .._input.collection import Floats, Integers
from .._serialization.model_file import Savable


@dataclass(frozen=True, eq=False)
class SketchCounts(Savable):
    """The sketches of some series, a byte per halfspace, which can replace those series.

    Attributes
    ----------
    values : ndarray of uint8
        A row per series.
    lengths : ndarray of int
        The number of steps observed in each.
    fingerprint : str
        Identifies the fitted sketch that counted them.
    present : ndarray of bool, or None
        False where a series had too few windows for a value. None if all had enough.
    """

    values: NDArray[np.uint8]
    lengths: Integers
    fingerprint: str
    present: Mask | None = None

    def __post_init__(self) -> None:
        # Stored counts come back from a data frame or a database in any order and integer type.
        values, lengths = np.asarray(self.values), np.asarray(self.lengths, np.int64)
        if values.ndim != 2 or lengths.shape != values.shape[:1]:
            raise ValueError(
                f"values has shape {values.shape} and lengths {lengths.shape}, but both need a row "
                "per series"
            )
        if values.dtype != np.uint8 and not np.isin(values, np.arange(256)).all():
            raise ValueError("values must be whole numbers from 0 to 255, as `encode` returns them")
        if self.present is not None and np.shape(self.present) != values.shape:
            raise ValueError(f"present must have the shape of values, {values.shape}")
        present = None if self.present is None else np.ascontiguousarray(self.present, bool)
        values = np.ascontiguousarray(values, np.uint8)
        vars(self).update(values=values, lengths=lengths, present=present)

    @property
    def observed(self) -> Integers:
        """The lengths, under the name that collections give them."""
        return self.lengths

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: range) -> SketchCounts:
        """A range of the series."""
        rows = slice(indices.start, indices.stop, indices.step)
        present = None if self.present is None else self.present[rows]
        return SketchCounts(self.values[rows], self.lengths[rows], self.fingerprint, present)

    def get_identity(self) -> object:
        """What a distance depends on."""
        return self.values if self.present is None else (self.values, self.present)

    @classmethod
    def concatenate(cls, batches: Iterable[SketchCounts]) -> SketchCounts:
        """Join batches that one fitted sketch counted.

        Raises
        ------
        ValueError
            If there is no batch, or if several sketches counted them.
        """
        parts = list(batches)
        if len({part.fingerprint for part in parts}) != 1:
            raise ValueError("batches must be one or more results of the same fitted sketch")
        values = np.concatenate([part.values for part in parts])
        lengths, present = np.concatenate([part.lengths for part in parts]), None
        if any(part.present is not None for part in parts):
            present = np.concatenate(
                [np.ones_like(x.values, bool) if x.present is None else x.present for x in parts]
            )
        return cls(values, lengths, parts[0].fingerprint, present)


def _to_core_arrays(counts: SketchCounts) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """The values, and the presence mask as bytes of 0 or 255."""
    return counts.values, None if counts.present is None else counts.present * np.uint8(255)


@dataclass(frozen=True)
class CountMetric:
    """The weighted sum, over groups of bytes, of the sum or the maximum of their differences.

    A pair is compared on the bytes that both have, rescaled to the total weight.
    """

    groups: list[tuple[int, float]]
    """The number of bytes and the weight of each group."""
    uses_maximum: bool

    def fill(
        self, x: SketchCounts, y: SketchCounts | None, out: Floats, execution: Execution
    ) -> int:
        columns = None if y is None else _to_core_arrays(y)
        _core.fill_sketch_matrix(
            _to_core_arrays(x), columns, self.groups, self.uses_maximum, out, execution
        )
        return 0

    def choose_tile_size(self, x: SketchCounts) -> int:
        return 2048

    def get_identity(self) -> object:
        return self.groups, self.uses_maximum

    get_identity_v1 = get_identity
