"""Adds distances in a spectral embedding of the nearest-neighbour graph.

A class of shapes is often an elongated cluster, which Ward's linkage alone would split in the
middle rather than at the gap to the next class.
"""

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.collection import Floats, Integers
from .partition import find_nearest_selected, get_entries

# Chosen among a few values on the UCR archive: the neighbours per series, and the relative weight
# of a uniform edge to all series, which keeps eigenvectors from localising on a few outliers.
_NEIGHBOR_COUNT, _REGULARIZATION = 10, 0.1
# Chosen likewise: the weight of the embedding, in typical within-cluster distances. Clusters that
# are much farther apart are unaffected.
_EMBEDDING_WEIGHT = 1.0
# Each eigenvector is weighted by this power of its eigenvalue, as in a diffusion map. That
# suppresses one that only bisects a compact cluster.
_DIFFUSION_STEPS = 16
# Resolving eigenvalues closer than the tolerance takes thousands of iterations, and their order is
# noise. A Lanczos basis of _BASIS_SIZE vectors finds the relevant ones.
_TOLERANCE, _BASIS_SIZE = 1e-3, 30
# The approximate number of pairs that estimate the within-cluster distance.
_SAMPLED_PAIR_COUNT = 4096


def add_spectral_distances(
    distances: Floats, n_clusters: int, excluded_mask: NDArray[np.bool_]
) -> None:
    """Add the squared distances in the embedding of Ng, Jordan and Weiss to condensed `distances`.

    Series in `excluded_mask` are not in the graph, and get the coordinates of their nearest
    neighbour.
    """
    included = np.flatnonzero(~excluded_mask)
    neighbor_count = min(_NEIGHBOR_COUNT, len(included) // (2 * n_clusters))
    if n_clusters == 1 or neighbor_count < 2:
        return
    # Each included series is its own nearest neighbour.
    neighbors = find_nearest_selected(~excluded_mask, distances, neighbor_count + 1)
    # However unequal the clusters, about one pair in `n_clusters` at least lies within one.
    pairs = np.sort(
        get_entries(distances, len(excluded_mask), *included[_sample_pairs(len(included))])
    )
    within_distance = pairs[len(pairs) // (2 * n_clusters)]
    coordinates = _compute_embedding(neighbors[included], n_clusters)[neighbors[:, 0]] * np.sqrt(
        _EMBEDDING_WEIGHT * within_distance
    )
    _core.add_squares(distances, coordinates)


def _sample_pairs(count: int) -> Integers:
    """The rows and the columns of evenly spaced cells of a condensed matrix."""
    ends = np.arange(count - 1, 0, -1).cumsum()
    cells = np.arange(0, ends[-1], 1 + ends[-1] // _SAMPLED_PAIR_COUNT)
    rows = ends.searchsorted(cells, "right")
    return np.array([rows, count + cells - ends[rows]])


def _compute_embedding(neighbors: Integers, dimensions: int) -> Floats:
    """A unit vector per series, from the leading eigenvectors of the graph of `neighbors`."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    count, size = neighbors.shape
    regularization = _REGULARIZATION * size
    scales = (_core.linked_sums(neighbors, np.ones(count)) + regularization) ** -0.5

    def apply_operator(vector: Floats) -> Floats:
        product = _core.linked_sums(neighbors, scales * vector)
        product += regularization / count * scales.dot(vector)
        product *= scales
        return product

    start = np.random.default_rng(0).random(count)
    operator = LinearOperator((count, count), apply_operator, dtype=np.float64)
    basis_size = min(max(_BASIS_SIZE, 2 * dimensions + 1), count)
    eigenvalues, eigenvectors = eigsh(
        operator, dimensions, which="LA", v0=start, ncv=basis_size, tol=_TOLERANCE
    )
    vectors: Floats = eigenvectors * eigenvalues**_DIFFUSION_STEPS
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
