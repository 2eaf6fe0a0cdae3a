"""Where a matrix is computed and kept: in a memory map, a checkpoint, or on a Dask cluster."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._options import Options
from .._utils import validation
from .._utils.progress import Progress
from .checkpoint import Checkpoint
from .dask import compute_tiles_on_cluster, count_cluster_threads
from .memory_maps import may_overwrite, reserve_disk_space
from .tiles import (
    Execution,
    Grid,
    Items,
    Tile,
    TileMetric,
    TileResult,
    compute_tile,
    get_matrix_shape,
)

__all__ = ["Execution", "MatrixOutputOptions", "TileMetric"]


class MatrixOutputKeywords(TypedDict, total=False):
    """The fields of `MatrixOutputOptions`, for editors and type checkers."""

    dtype: DTypeLike | None
    out: NDArray[Any] | None
    checkpoint: str | os.PathLike[str] | None
    client: Any
    tile_size: int | None


@dataclass(frozen=True, kw_only=True)
class MatrixOutputOptions:
    """The keyword options of `pdist` and `cdist` that say where a matrix is computed and kept.

    None of them changes a distance, beyond rounding to `dtype`.

    Parameters
    ----------
    dtype : {float64, float32}, optional
        That of `out` if there is one, and else float64.
    out : ndarray, optional
        An array of the result's shape to fill and return, such as a `numpy.memmap`.
    checkpoint : path, optional
        A directory that stores each finished tile. The same call resumes from it after any
        interruption; a call with other data or options raises `ValueError`.
    client : dask.distributed.Client, optional
        Computes the tiles on a cluster, one thread each.
    tile_size : int, optional
        The number of series along a tile's side. By default a tile takes some seconds.
    """

    dtype: DTypeLike | None = None
    out: NDArray[Any] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    client: Any = None
    tile_size: int | None = None

    def __post_init__(self) -> None:
        if self.out is not None and not (
            isinstance(self.out, np.ndarray) and self.out.flags.writeable
        ):
            raise TypeError("out must be a writeable array, such as a numpy.memmap")
        if self.dtype is not None and self.dtype not in (
            float,
            np.float32,
            np.float64,
            "float32",
            "float64",
            "f4",
            "f8",
        ):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype!r}")
        if self.out is not None:
            allowed = ["float32", "float64"] if self.dtype is None else [np.dtype(self.dtype).name]
            if self.out.dtype.name not in allowed:
                raise ValueError(
                    f"out must have dtype {' or '.join(allowed)}, not {self.out.dtype}"
                )
        if self.checkpoint is not None and not isinstance(self.checkpoint, (str, os.PathLike)):
            raise TypeError(f"checkpoint must be the path of a directory, not {self.checkpoint!r}")
        if self.client is not None and not hasattr(self.client, "nthreads"):
            raise TypeError(f"client must be a dask.distributed.Client, not {self.client!r}")
        if self.tile_size is not None:
            validation.validate_integer("tile_size", self.tile_size, 1, 16384)

    @classmethod
    def split_keywords(
        cls, keywords: Mapping[str, Any]
    ) -> tuple[MatrixOutputOptions, dict[str, Any]]:
        """The output options among `keywords`, and the remaining keywords."""
        rest = dict(keywords)
        return cls(**{x.name: rest.pop(x.name) for x in fields(cls) if x.name in rest}), rest

    def prepare_array(self, x: Items, y: Items | None) -> NDArray[Any]:
        """The array for the distances within `x`, or between `x` and `y`."""
        shape = get_matrix_shape(x, y)
        if self.out is None:
            dtype, cells = np.dtype(self.dtype), math.prod(shape)
            validation.check_memory(
                f"a matrix of {cells:,} distances without out=", cells * dtype.itemsize
            )
            return np.empty(shape, dtype)
        if self.out.shape != shape:
            raise ValueError(f"out must have shape {shape}, not {self.out.shape}")
        if any(may_overwrite(self.out, side.values) for side in (x, y) if side is not None):
            raise ValueError("out overlaps the input")
        return self.out

    def fill_matrix(
        self, out: NDArray[Any], metric: TileMetric, x: Items, y: Items | None, options: Options
    ) -> int:
        """Compute the matrix. Returns how many of its distances are unfinished."""
        with Progress(options.progress, out.size) as progress:
            if out.dtype == np.float64 and all(
                option is None for option in (self.out, self.checkpoint, self.client)
            ):
                return metric.fill(x, y, out.reshape(-1), (options.threads, progress))
            return self._fill_by_tiles(out, metric, x, y, options.threads, progress)

    def _fill_by_tiles(
        self,
        out: NDArray[Any],
        metric: TileMetric,
        x: Items,
        y: Items | None,
        threads: int,
        progress: Progress,
    ) -> int:
        size, checkpoint = self.tile_size or metric.choose_tile_size(x), None
        if self.client is not None and self.tile_size is None:
            # Enough tiles to keep every worker busy.
            size = min(
                size, max(1, math.isqrt(out.size // (4 * count_cluster_threads(self.client))))
            )
        grid, done, unfinished = Grid(x, y, size), 0, 0
        if self.checkpoint is not None:
            checkpoint = Checkpoint(Path(self.checkpoint), metric, grid, out.dtype)
            grid = checkpoint.grid
        reserve_disk_space(out)

        def write_result(tile: Tile, result: TileResult) -> None:
            nonlocal done, unfinished
            grid.write_tile(tile, result[0], out)
            done, unfinished = done + result[0].size, unfinished + result[1]
            progress(done)

        def iterate_missing_tiles() -> Iterator[Tile]:
            for tile in grid.iterate_tiles():
                if checkpoint is None or (stored := checkpoint.load_tile(tile)) is None:
                    yield tile
                else:
                    write_result(tile, stored)

        if self.client is None:
            execution = threads, lambda cells: progress(done + cells)
            results = (
                (tile, compute_tile(metric, *grid.get_operands(tile), out.dtype, execution))
                for tile in iterate_missing_tiles()
            )
        else:
            results = compute_tiles_on_cluster(
                self.client, metric, grid, iterate_missing_tiles(), out.dtype
            )
        with closing(results):
            for tile, result in results:
                if checkpoint is not None:
                    checkpoint.store_tile(tile, *result)
                write_result(tile, result)
        if isinstance(out, np.memmap):
            out.flush()
        return unfinished
