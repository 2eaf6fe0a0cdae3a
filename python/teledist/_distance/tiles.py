"""The square tiles of a matrix, and the distances within one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._input.collection import Floats

# The number of threads, and a function to tell how many distances are done.
type Execution = tuple[int, Callable[[int], object]]
# The first row and the first column.
type Tile = tuple[int, int]
# A tile's distances, and how many of them are unfinished.
type TileResult = tuple[NDArray[Any], int]


class Items(Protocol):
    """Series, or their sketches."""

    @property
    def values(self) -> NDArray[Any]: ...
    def __len__(self) -> int: ...
    def take(self, indices: range) -> Items: ...
    def get_identity(self) -> object: ...


class TileMetric(Protocol):
    """A distance between items. It must pickle."""

    def fill(self, x: Any, y: Any, out: Floats, execution: Execution) -> int:
        """Write flat distances within `x` if `y` is None; return how many are unfinished."""

    def choose_tile_size(self, x: Any) -> int: ...
    def get_identity(self) -> object: ...
    def get_identity_v1(self) -> object:
        """The same, as checkpoints of format 1 hashed it."""


def get_matrix_shape(x: Items, y: Items | None) -> tuple[int, ...]:
    """The shape of the distances within `x`, condensed, or between `x` and `y`."""
    return (len(x) * (len(x) - 1) // 2,) if y is None else (len(x), len(y))


@dataclass(frozen=True)
class Grid:
    """The square tiles of a matrix: all of them, or within `x`, those from the diagonal up."""

    x: Items
    y: Items | None
    size: int

    def iterate_tiles(self) -> Iterator[Tile]:
        for row in range(0, len(self.x), self.size):
            columns = (
                range(row, len(self.x), self.size)
                if self.y is None
                else range(0, len(self.y), self.size)
            )
            yield from ((row, column) for column in columns)

    def get_block_keys(self, tile: Tile) -> list[tuple[int, int] | None]:
        """For the rows and the columns of `tile`: the index of the collection, and the first
        series.
        """
        if self.y is None:
            return [(0, tile[0]), None if tile[0] == tile[1] else (0, tile[1])]
        return [(0, tile[0]), (1, tile[1])]

    def get_block(self, collection: int, start: int) -> Items:
        items = self.y if collection and self.y is not None else self.x
        return items.take(range(start, min(start + self.size, len(items))))

    def get_operands(self, tile: Tile) -> tuple[Any, Any]:
        rows, columns = (block and self.get_block(*block) for block in self.get_block_keys(tile))
        return rows, columns

    def get_tile_shape(self, tile: Tile) -> tuple[int, ...]:
        rows = min(self.size, len(self.x) - tile[0])
        if self.y is None and tile[0] == tile[1]:
            return (rows * (rows - 1) // 2,)
        return rows, min(self.size, len(self.x if self.y is None else self.y) - tile[1])

    def write_tile(self, tile: Tile, distances: NDArray[Any], out: NDArray[Any]) -> None:
        (row, column), count = tile, len(self.x)
        if self.y is not None:
            out[row : row + self.size, column : column + self.size] = distances
            return
        flat, position, end = distances.ravel(), 0, min(column + self.size, count)
        for i in range(row, min(row + self.size, count)):
            first = max(column, i + 1)
            start = count * i - i * (i + 1) // 2 + first - i - 1
            out[start : start + end - first] = flat[position : position + end - first]
            position += end - first


def compute_tile(
    metric: TileMetric, x: Items, y: Items | None, dtype: DTypeLike, execution: Execution
) -> TileResult:
    """The distances of the tile with rows `x` and columns `y`."""
    distances = np.empty(get_matrix_shape(x, y))
    unfinished = metric.fill(x, y, distances.reshape(-1), execution)
    return distances.astype(dtype, copy=False), unfinished
