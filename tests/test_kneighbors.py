"""Pruning never changes a result."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import squareform

import teledist as td
from teledist._distance.pairwise import NeighborQuery, matrix
from teledist._options import Options


def make_mixed_series(rng, count, steps=(150, 151), channels=1):
    def series(index):
        length, phi = rng.integers(*steps), rng.choice([-0.5, 0.2, 0.8])
        values = [td.processes.ar(length, phi, rng=rng) for _ in range(channels)]
        return np.array(values) * rng.choice([1, 3]) + index % 3

    return [series(index) for index in range(count)]


def insert_gaps(X, rng):
    return [np.where(rng.random(x.shape) < 0.05, np.nan, x) for x in X]


COLLECTIONS = {
    "plain": lambda rng: make_mixed_series(rng, 30),
    "short": lambda rng: make_mixed_series(rng, 30, (21, 25)),
    "uneven": lambda rng: make_mixed_series(rng, 30, (60, 400)),
    "channels": lambda rng: make_mixed_series(rng, 24, channels=3),
    "gaps": lambda rng: insert_gaps(make_mixed_series(rng, 30), rng),
    "ties": lambda rng: [x.round() for x in make_mixed_series(rng, 10, (60, 61))] * 3,
    "symbols": lambda rng: ["".join(rng.choice(list("AAACG"[i % 3 :]), 90)) for i in range(20)],
}
OPTIONS = [
    {},
    {"weights": "uniform", "n_jobs": 1},
    {"lags": [1, 3], "depth": 3},
    {"lags": "auto"},
    {"estimate": "heldout", "depth": 2},
    {"hypothesis": td.Halfspace(exact_dim=2), "depth": 3},
    {"hypothesis": td.LinearSVM()},
    {"hypothesis": td.KernelSVM(), "depth": 2},
]


def assert_nearest(actual, full):
    expected = full.argsort(axis=1, kind="stable")[:, : actual[1].shape[1]]
    np.testing.assert_array_equal(actual[1], expected)
    np.testing.assert_array_equal(actual[0], np.take_along_axis(full, expected, axis=1))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", COLLECTIONS)
def test_neighbours_are_those_of_the_full_matrix(kind, options, rng):
    series = COLLECTIONS[kind](rng)
    X, Y = series[:4], series[4:]
    full = td.cdist(X, Y, **options)
    for count in (1, 3, len(Y)):
        assert_nearest(td.kneighbors(X, Y, count, **options), full)


def test_classes_written_in_python_have_neighbours_too(rng):
    X, hypothesis = make_mixed_series(rng, 8), td.Metric(lambda a, b: abs(a.mean() - b.mean()))
    full = td.cdist(X[:2], X[2:], hypothesis=hypothesis)
    assert_nearest(td.kneighbors(X[:2], X[2:], 2, hypothesis=hypothesis), full)


@pytest.mark.parametrize("channels", [1, 3])
def test_most_distant_pairs_are_pruned(channels, rng):
    series, options = make_mixed_series(rng, 64, (500, 501), channels), Options.parse({})
    x, y = options.collections(X=series[:4], Y=series[4:])
    assert np.isinf(matrix(x, y, options, query=NeighborQuery(1))).mean() > 0.7


@pytest.mark.parametrize("count", [0, 4, 1.5])
def test_invalid_neighbor_count_raises(count, rng):
    with pytest.raises((TypeError, ValueError), match="n_neighbors"):
        td.kneighbors(make_mixed_series(rng, 1), make_mixed_series(rng, 3), count)


@pytest.mark.parametrize("kind", ["plain", "uneven", "ties", "gaps"])
def test_the_estimator_finds_the_neighbours_of_its_full_matrix(kind, rng):
    series = COLLECTIONS[kind](rng)
    model = td.TelescopeKNNRegressor(sketch=False).fit(series[5:], np.arange(25))
    distances, indices = model.kneighbors(series[:5], 25)
    for count in (1, 4):
        actual = model.kneighbors(series[:5], count)
        np.testing.assert_array_equal(actual, (distances[:, :count], indices[:, :count]))


@pytest.mark.parametrize("n_clusters", [1, 2, 5, 14, 30])
@pytest.mark.parametrize("kind", ["plain", "uneven", "ties"])
def test_farthest_points_are_those_of_the_full_matrix(kind, n_clusters, rng):
    X = COLLECTIONS[kind](rng)
    result = pickle.loads(pickle.dumps(td.cluster(X, n_clusters, "farthest")))
    square, centres = squareform(result.distances), [0]
    while len(centres) < n_clusters:
        nearest = square[centres].min(axis=0)
        nearest[centres] = -1
        centres.append(nearest.argmax())
    expected = square[centres].argmin(axis=0)
    expected[centres] = range(n_clusters)
    np.testing.assert_array_equal(
        result.labels[:, None] == result.labels, expected[:, None] == expected
    )


def test_lazy_matrix_ignores_later_mutation_of_input(rng):
    X = np.array(make_mixed_series(rng, 6))
    expected, result = td.cluster(X, 2, "single").distances, td.cluster(X, 2, "farthest")
    X[:] = 0
    np.testing.assert_array_equal(result.distances, expected)
