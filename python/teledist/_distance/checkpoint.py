"""A directory of finished tiles, from which an interrupted matrix resumes.

docs/large.md describes its formats.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._serialization.archive import read_archive, remove_partial_files, write_archive
from .tiles import Grid, Tile, TileMetric, TileResult

_FORMAT = 2


class CheckpointMismatchError(ValueError):
    """A checkpoint belongs to other data or options."""


class Checkpoint:
    """Opens or creates the checkpoint of a matrix. An existing one keeps its tile size."""

    def __init__(
        self, directory: Path, metric: TileMetric, grid: Grid, dtype: np.dtype[Any]
    ) -> None:
        self._directory, self._dtype, path = directory, dtype, directory / "manifest.npz"
        if path.exists():
            self._format, self._fingerprint, size = _read_manifest(path)
            if self._fingerprint not in _compute_fingerprints(self._format, metric, grid, dtype):
                raise CheckpointMismatchError(
                    f"checkpoint {directory} belongs to other data or options; use another "
                    "directory, or delete this one"
                )
        elif any(directory.glob("tile-*.npz")):
            raise ValueError(
                f"checkpoint {directory} has tiles but no manifest; use another directory"
            )
        else:
            self._format, size = _FORMAT, grid.size
            [self._fingerprint] = _compute_fingerprints(_FORMAT, metric, grid, dtype)
            directory.mkdir(parents=True, exist_ok=True)
            write_archive(
                path, {"format": _FORMAT, "fingerprint": self._fingerprint, "tile_size": size}
            )
        self.grid = Grid(grid.x, grid.y, size)
        remove_partial_files(directory)

    def _get_tile_path(self, tile: Tile) -> Path:
        return self._directory / "tile-{}-{}.npz".format(*tile)

    def _get_tile_metadata(self, tile: Tile) -> dict[str, Any]:
        return {"fingerprint": self._fingerprint, "position": [*tile, self.grid.size]}

    def load_tile(self, tile: Tile) -> TileResult | None:
        """A finished tile; None if it is missing or damaged, or from another job or position."""
        try:
            stored = read_archive(self._get_tile_path(tile))
            distances, unfinished = stored.pop("distances"), stored.pop("unfinished").tolist()
        except FileNotFoundError, KeyError, ValueError:
            return None
        metadata = {name: array.tolist() for name, array in stored.items()}
        matches_job = metadata == self._get_tile_metadata(tile) or (
            self._format == 1 and not metadata
        )
        matches_grid = (
            distances.shape == self.grid.get_tile_shape(tile)
            and distances.dtype.name == self._dtype.name
        )
        has_valid_count = isinstance(unfinished, int) and 0 <= unfinished <= distances.size
        return (distances, unfinished) if matches_job and matches_grid and has_valid_count else None

    def store_tile(self, tile: Tile, distances: NDArray[Any], unfinished: int) -> None:
        """Write a finished tile."""
        content = {"distances": distances, "unfinished": unfinished}
        write_archive(self._get_tile_path(tile), {**content, **self._get_tile_metadata(tile)})


def _read_manifest(path: Path) -> tuple[int, str, int]:
    """The format version, the fingerprint and the tile size."""
    manifest = {name: array.tolist() for name, array in read_archive(path).items()}
    match manifest:
        case {"format": int(version)} if version > _FORMAT:
            raise ValueError(
                f"checkpoint {path.parent} is from a newer teledist; upgrade to resume it"
            )
        case {"format": int(version), "fingerprint": str(job), "tile_size": int(size)} if (
            min(version, size) > 0
        ):
            return version, job, size
    raise ValueError(f"{path} is damaged, or not a checkpoint's manifest; use another directory")


def _compute_fingerprints(
    version: int, metric: TileMetric, grid: Grid, dtype: np.dtype[Any]
) -> Iterable[str]:
    """The fingerprints that a manifest of format `version` may hold for this job."""
    # Imported lazily, since only hashing needs their dependencies.
    data = grid.x.get_identity(), grid.y and grid.y.get_identity(), dtype.name
    if version == 1:
        from .._serialization import fingerprint_v1

        return fingerprint_v1.compute_fingerprints((metric.get_identity_v1(), *data))
    from .._serialization import fingerprint

    return [fingerprint.compute_fingerprint((metric.get_identity(), *data))]
