"""The nearest references to each query, from a matrix that is computed in chunks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._input.collection import Floats, Integers
from .._options import Options
from .._utils import validation
from .._utils.progress import Progress
from .length_bias import LengthBias

# The number of distances per chunk.
_CHUNK_CELLS = 1 << 22


def validate_neighbor_count(requested: int, available: int) -> int:
    """Check `n_neighbors` against the number of references."""
    if validation.validate_integer("n_neighbors", requested) > available:
        raise ValueError(
            f"n_neighbors is {requested}, but there are only n_samples={available} series"
        )
    return int(requested)


def find_nearest_neighbors(
    queries: Any,
    references: Any,
    count: int,
    compute_matrix: Callable[[Any, Any, Options], Floats],
    options: Options,
    bias: LengthBias | None = None,
) -> tuple[Floats, Integers]:
    """Distances and indices, nearest first and ties by index, for series or for their sketches."""
    count, chunk_rows = (
        validate_neighbor_count(count, len(references)),
        max(16, _CHUNK_CELLS // len(references)),
    )
    distances, indices = np.empty((len(queries), count)), np.empty((len(queries), count), np.int64)
    with Progress(options.progress, len(queries) * len(references)) as progress:
        for start in range(0, len(queries), chunk_rows):
            chunk_queries = queries.take(range(start, min(start + chunk_rows, len(queries))))
            chunk = compute_matrix(
                chunk_queries,
                references,
                replace(options, progress=progress.make_offset_callback(start * len(references))),
            )
            if bias is not None:
                chunk = bias.correct_distances(chunk, chunk_queries.observed)
            limits = np.partition(chunk, count - 1, axis=1)[:, count - 1]
            for row, (entries, limit) in enumerate(zip(chunk, limits, strict=True), start):
                candidates = np.flatnonzero(entries <= limit)
                indices[row] = candidates[np.argsort(entries[candidates], kind="stable")[:count]]
                distances[row] = entries[indices[row]]
    return distances, indices
