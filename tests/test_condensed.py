"""What clustering does to a condensed matrix, against SciPy and the square matrix."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import (
    cophenet,
    fcluster,
    is_monotonic,
    is_valid_linkage,
    linkage,
    to_tree,
)
from scipy.spatial.distance import pdist, squareform

import teledist as td
from teledist import _core
from teledist._distance.length_bias import LengthBias
from teledist._procedures import graph
from teledist._procedures.partition import (
    LINKAGES,
    cut_linkage,
    find_nearest_selected,
    get_entries,
    partition_excluding,
)


def compute_linkage(distances, method):
    return td.cluster(distances, 1, method, precomputed=True).linkage


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("count", [2, 3, 90])
@pytest.mark.parametrize("unit", [1, 4.0**-490, 4.0**509])
def test_the_trees_are_those_of_scipy(method, count, unit, rng):
    distances = pdist(rng.random((count, 3)), "cityblock")
    power = 0.5 if method == "ward" else 1
    expected = linkage(distances**power, method) * [1, 1, unit**power, 1]
    np.testing.assert_allclose(compute_linkage(distances * unit, method), expected, rtol=1e-12)


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("values", [1, 2, 5])
def test_ties_give_a_valid_tree(method, values, rng):
    for _ in range(20):
        actual = compute_linkage(rng.integers(values, size=780) * 0.1, method)
        assert is_valid_linkage(actual) and is_monotonic(actual) and actual[-1, 3] == 40


@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_cut_is_that_of_scipy(method, rng):
    # Growing gaps make a tree as deep as it can be.
    actual = compute_linkage(pdist(rng.permutation(1.1 ** np.arange(70))[:, None]), method)
    for count in range(1, 71):
        labels, expected = cut_linkage(actual, count), fcluster(actual, count, "maxclust")
        assert np.array_equal(labels[:, None] == labels, expected[:, None] == expected)


@pytest.mark.parametrize("count", [2, 3, 40, 150])
@pytest.mark.parametrize("values", [1, 4, 10**6])
def test_neighbors_and_submatrices_match_square_matrix(count, values, rng):
    for fraction in (0.3, 1):
        distances = rng.integers(values, size=count * (count - 1) // 2) * 1.0
        square, selected_mask = squareform(distances), rng.random(count) < fraction
        selected_mask[rng.integers(count)] = True
        order = (square - np.eye(count))[:, selected_mask].argsort(kind="stable")
        for neighbor_count in {1, min(5, selected_mask.sum()), selected_mask.sum()}:
            actual = _core.nearest_within(distances, selected_mask, neighbor_count)
            assert np.array_equal(actual, np.flatnonzero(selected_mask)[order[:, :neighbor_count]])
        assert np.array_equal(find_nearest_selected(selected_mask, distances, 1)[:, 0], order[:, 0])
        expected = squareform(square[np.ix_(selected_mask, selected_mask)])
        _core.among(distances, selected_mask, submatrix := np.empty_like(expected))
        assert np.array_equal(submatrix, expected)
        assert np.array_equal(get_entries(distances, count, *np.indices(square.shape)), square)


@pytest.mark.parametrize("count", [2, 3, 70])
def test_squares_are_added_in_place(count, rng):
    distances, points = rng.random(count * (count - 1) // 2), rng.integers(3, size=(count, 4)) * 0.3
    expected = distances + pdist(points, "sqeuclidean")
    _core.add_squares(distances, points)
    np.testing.assert_allclose(distances, expected, rtol=1e-14)


@pytest.mark.parametrize("count", [2, 91, 92, 300])
def test_sampled_pairs_are_evenly_spaced_cells(count):
    pairs = np.array(np.triu_indices(count, 1))
    assert np.array_equal(graph._sample_pairs(count), pairs[:, :: 1 + pairs.shape[1] // 4096])


def test_length_corrections_match_formula(rng):
    lengths = rng.choice([20, 50, 400, 400, 900], 41)
    bias, distances = LengthBias(lengths, 1.0, 0.5), rng.integers(6, size=820) / 20
    corrections = squareform(
        [bias.compute_reference_corrections(index) for index in range(41)], checks=False
    )
    expected = np.sqrt(np.maximum(distances**2 - corrections, (0.6 * distances) ** 2))
    assert (expected == distances).any() and (expected < distances).any()
    np.testing.assert_allclose(
        bias.subtract_corrections(distances, corrections), expected, rtol=1e-14
    )
    np.testing.assert_allclose(bias.correct_condensed(distances), expected, rtol=1e-14)
    assert bias.subtract_corrections(np.array([0.3, np.inf]), np.array([-1.0, 1.0])).tolist() == [
        0.3,
        np.inf,
    ]


@pytest.mark.parametrize("method", LINKAGES)
def test_excluded_series_merge_with_their_nearest_first(method, rng):
    square, excluded_mask = squareform(pdist(rng.random((30, 2)))), np.arange(30) % 3 > 0
    _, full_tree = partition_excluding(excluded_mask, squareform(square), 3, method, rng)
    nearest_indices = square[:, ~excluded_mask].argmin(axis=1)
    included_cophenetic = squareform(
        cophenet(compute_linkage(square[np.ix_(~excluded_mask, ~excluded_mask)], method))
    )
    assert np.array_equal(
        squareform(cophenet(full_tree)),
        included_cophenetic[np.ix_(nearest_indices, nearest_indices)],
    )
    assert [node.count for node in to_tree(full_tree, True)[1][30:]] == full_tree[:, 3].tolist()
