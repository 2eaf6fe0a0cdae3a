"""Partitions from a condensed distance matrix."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arrays import as_numeric
from .._input.collection import Collection, Floats, Integers

LINKAGES = ("ward", "average", "complete", "single")


def read_condensed(data: Any, name: str) -> tuple[Floats, int]:
    """Read a square or condensed distance matrix. Returns it condensed, and its order."""
    from scipy.spatial.distance import squareform

    values = np.require(as_numeric(data, name), np.float64, ["W", "C"])
    if not np.isfinite(values).all() or (values < 0).any():
        raise ValueError(f"{name} is not a distance matrix: it has negative or non-finite values")
    if values.ndim == 1:
        order = round((2 * len(values)) ** 0.5 + 0.5) if len(values) else 1
        if order * (order - 1) // 2 == len(values):
            return values, order
    if values.ndim != 2 or not 0 < values.shape[0] == values.shape[1]:
        raise ValueError(
            f"{name} is not a distance matrix: its shape {values.shape} is neither square "
            "nor condensed"
        )
    tolerance = 1e-6 * values.max()
    if values.diagonal().max() > tolerance:
        raise ValueError(f"{name} is not a distance matrix: its diagonal is not zero")
    if np.abs(values - values.T).max() > tolerance:
        raise ValueError(f"{name} is not a distance matrix: it is not symmetric")
    return squareform(values, checks=False), len(values)


def in_order_of_appearance(labels: Any) -> Integers:
    """Renumber clusters from 0 by their first members."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    renumbered: Integers = np.argsort(np.argsort(first)).astype(np.int64)[inverse]
    return renumbered


def cut_linkage(linkage: Floats, n_clusters: int) -> Integers:
    """Undo the last merges. Cutting at a height would give fewer clusters where merges tie."""
    count = len(linkage) + 1
    merged, roots = linkage[: count - n_clusters, :2].astype(np.int64), np.arange(2 * count - 1)
    roots[merged] = count + np.arange(len(merged))[:, None]
    for _ in range(count.bit_length()):  # Pointer jumping.
        roots = roots[roots]
    return in_order_of_appearance(roots[:count])


def _compute_linkage(distances: Floats, count: int, method: str, overwrite: bool) -> Floats:
    # Scaling by a power of four is exact, and keeps the sums of huge distances finite.
    if distances.max() > 1e280:
        tree = _compute_linkage(distances / 4.0**64, count, method, True)
        tree[:, 2] *= 2.0**64 if method == "ward" else 4.0**64
        return tree
    # Ward's linkage needs Euclidean distances. The root of an L1 distance is one.
    transform = np.sqrt if method == "ward" else np.positive
    return _core.linkage(transform(distances, out=distances if overwrite else None), count, method)


def find_nearest_selected(
    selected_mask: NDArray[np.bool_], distances: Floats, count: int
) -> Integers:
    """A row per series: its `count` nearest in `selected_mask`, as indices among those."""
    ranks: Integers = (
        np.cumsum(selected_mask)[_core.nearest_within(distances, selected_mask, count)] - 1
    )
    return ranks


def get_entries(distances: Floats, count: int, rows: Integers, columns: Integers) -> Floats:
    """The entries at `rows` and `columns` of the square matrix of `count` series."""
    first, second = np.minimum(rows, columns), np.maximum(rows, columns)
    indices = first * (2 * count - first - 3) // 2 + second - 1
    return np.where(first == second, 0, distances[indices])


def partition(
    distances: Floats,
    count: int,
    n_clusters: int,
    method: str,
    rng: np.random.Generator,
    overwrite: bool = False,
) -> tuple[Integers, Floats | None]:
    """Labels for `count` series, and the linkage if the method has one."""
    if method in LINKAGES and count > 1:
        tree = _compute_linkage(distances, count, method, overwrite)
        return cut_linkage(tree, n_clusters), tree
    if n_clusters in (1, count):
        return np.arange(count, dtype=np.int64) % n_clusters, None
    from scipy.spatial.distance import squareform

    square = squareform(distances)
    if method == "farthest":
        return cluster_farthest_points(count, n_clusters, lambda centre, _: square[centre]), None
    return in_order_of_appearance(_cluster_spectrally(square, n_clusters, rng)), None


def partition_excluding(
    excluded_mask: NDArray[np.bool_],
    distances: Floats,
    n_clusters: int,
    method: str,
    rng: np.random.Generator,
) -> tuple[Integers, Floats | None]:
    """`partition` of the series outside `excluded_mask`. Each excluded one joins its nearest."""
    count, nearest_indices = (
        len(excluded_mask) - int(excluded_mask.sum()),
        find_nearest_selected(~excluded_mask, distances, 1)[:, 0],
    )
    _core.among(distances, ~excluded_mask, included_distances := np.empty(math.comb(count, 2)))
    labels, tree = partition(included_distances, count, n_clusters, method, rng, overwrite=True)
    full_tree = None if tree is None else _attach_excluded(tree, excluded_mask, nearest_indices)
    return in_order_of_appearance(labels[nearest_indices]), full_tree


def _attach_excluded(
    tree: Floats, excluded_mask: NDArray[np.bool_], nearest_indices: Integers
) -> Floats:
    """The linkage of all series: excluded ones join `nearest_indices` at height 0, and then the
    others merge as in `tree`.
    """
    nodes, joins = np.flatnonzero(~excluded_mask), np.zeros((np.count_nonzero(excluded_mask), 4))
    for index, series in enumerate(np.flatnonzero(excluded_mask)):
        joins[index, :2], nodes[nearest_indices[series]] = (
            (series, nodes[nearest_indices[series]]),
            len(excluded_mask) + index,
        )
    full_tree, sizes = np.vstack([joins, tree]), [1] * len(excluded_mask)
    nodes = np.append(nodes, len(excluded_mask) + np.arange(len(joins), len(full_tree)))
    full_tree[len(joins) :, :2] = nodes[tree[:, :2].astype(np.int64)]
    full_tree[:, :2].sort()
    for first, second in full_tree[:, :2].astype(np.int64).tolist():
        sizes.append(sizes[first] + sizes[second])
    full_tree[:, 3] = sizes[len(excluded_mask) :]
    return full_tree


def looks_like_distances(collection: Collection) -> bool:
    """Whether the series, as rows, make a symmetric, positive matrix with a diagonal of zeros."""
    count = len(collection)
    if collection.channels > 1 or count < 3 or (collection.lengths != count).any():
        return False
    try:
        return bool(read_condensed(collection.values.reshape(count, count), "X")[0].any())
    except ValueError:
        return False


def cluster_farthest_points(
    count: int, n_clusters: int, get_row: Callable[[int, Floats], Floats]
) -> Integers:
    """The paper's farthest-point clustering.

    `get_row(index, bounds)` gives the distances from one series, exact wherever they are below
    `bounds`.
    """
    centres, labels, nearest = [0], np.zeros(count, np.int64), np.full(count, np.inf)
    for label in range(n_clusters):
        distances = get_row(centres[label], np.maximum(nearest, 0))
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
        # Duplicates of one series may each be a centre.
        labels[centres[label]], nearest[centres[label]] = label, -1
        centres.append(int(nearest.argmax()))
    return in_order_of_appearance(labels)


def _cluster_spectrally(square: Floats, n_clusters: int, rng: np.random.Generator) -> Any:
    """Spectral clustering with Zelnik-Manor and Perona's local scales."""
    from sklearn.cluster import spectral_clustering

    neighbour = min(3, max(1, len(square) // n_clusters - 1))
    scales = np.partition(square, neighbour, axis=1)[:, neighbour]
    scales = np.maximum(scales, 1e-3 * square.max() or 1.0)
    # The floor keeps the graph connected.
    affinity = np.exp(-(square / scales) * (square / scales[:, None])) + 1e-6
    seed = int(rng.integers(2**31))
    return spectral_clustering(
        affinity, n_clusters=n_clusters, assign_labels="cluster_qr", random_state=seed
    )
