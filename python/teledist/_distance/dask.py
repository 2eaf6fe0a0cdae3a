"""Tiles computed on a Dask cluster."""

import itertools
import sys
from collections.abc import Generator, Iterable
from typing import Any

from numpy.typing import DTypeLike

from .tiles import Grid, Tile, TileMetric, TileResult, compute_tile

# Enough that a thread never waits for its next tile.
_TILES_IN_FLIGHT_PER_THREAD = 3


def count_cluster_threads(client: Any) -> int:
    """The number of threads that the cluster has now."""
    return max(1, sum(client.nthreads().values()))


def _return_value(value: object) -> object:
    return value


def _submit_value(client: Any, value: object) -> Any:
    """Send a value as a task. Unlike scattered data, a task outlives a lost worker."""
    from dask import config

    # Dask warns that a large task may repeat data, but each value is sent once.
    with config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        return client.submit(_return_value, value, pure=False)


def compute_tiles_on_cluster(
    client: Any, metric: TileMetric, grid: Grid, tiles: Iterable[Tile], dtype: DTypeLike
) -> Generator[tuple[Tile, TileResult]]:
    """Tiles as a Dask cluster finishes them, with few enough in flight to bound its memory."""
    from distributed import as_completed

    blocks: dict[tuple[int, int] | None, Any] = {None: None}
    shared_metric, pending = _submit_value(client, metric), iter(tiles)
    running: dict[Any, Tile] = {}
    finished = as_completed(loop=client.loop)

    def submit_pending() -> None:
        free_slot_count = _TILES_IN_FLIGHT_PER_THREAD * count_cluster_threads(client) - len(running)
        for tile in itertools.islice(pending, max(0, free_slot_count)):
            for block in grid.get_block_keys(tile):
                if block is not None and block not in blocks:
                    blocks[block] = _submit_value(client, grid.get_block(*block))
            operands = (blocks[block] for block in grid.get_block_keys(tile))
            future = client.submit(
                compute_tile, shared_metric, *operands, dtype, (1, _return_value), pure=False
            )
            running[future] = tile
            finished.add(future)

    try:
        submit_pending()
        for future in finished:
            result = future.result()
            tile = running.pop(future)
            future.release()
            yield tile, result
            submit_pending()
    finally:
        for future in [*running, shared_metric, *filter(None, blocks.values())]:
            future.release()
