import pickle
import sys

import laws
import numpy as np
import pytest
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import pdist, squareform

import teledist as td

METHODS = ["ward", "average", "complete", "single", "farthest", "spectral"]


def interleaved(makers, count, steps, rng):
    truth = np.arange(count) % len(makers)
    return [makers[label](steps, rng) for label in truth], truth


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_clear_clusters(method, rng):
    X, truth = interleaved([laws.ar(-0.9), laws.ar(0.9), laws.ar(0, 3)], 12, 1000, rng)
    result = td.cluster(X, 3, method, rng=0)
    assert np.array_equal(result.labels, truth)
    assert (result.linkage is not None and is_valid_linkage(result.linkage)) == (
        method in METHODS[:4]
    )
    for matrix in (result.distances, squareform(result.distances)):
        assert np.array_equal(td.cluster(matrix, 3, method, 0, precomputed=True).labels, truth)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_ties_still_give_as_many_clusters_as_asked(method, count):
    for distances in (np.zeros(10), np.ones(10)):
        assert td.cluster(distances, count, method, 0, precomputed=True).n_clusters == count


def test_farthest_point_follows_the_paper():
    distances = pdist(np.array([[0.0], [4], [6], [10], [11]]))
    assert td.cluster(distances, 2, "farthest", precomputed=True).labels.tolist() == [0, 0, 1, 1, 1]
    assert td.cluster(distances, 3, "farthest", precomputed=True).labels.tolist() == [0, 1, 1, 2, 2]


def test_the_threshold_joins_connected_components(rng):
    distances = pdist(np.array([[0.0], [1], [2], [4], [5]]))
    result = td.cluster(distances, method="threshold", threshold=1, precomputed=True)
    assert result.labels.tolist() == [0, 0, 0, 1, 1]
    X, truth = interleaved([laws.ar(0), laws.ar(0, 5)], 6, 300, rng)
    assert np.array_equal(td.cluster(X, method="threshold").labels, truth)


def test_the_rotation_experiment(rng):
    for _ in range(3):
        X, truth = interleaved([laws.rotation(0), laws.rotation(0.4)], 20, 500, rng)
        assert np.array_equal(td.cluster(X, 2).labels, truth)


@pytest.mark.parametrize("phis", [[0.5], [0.3, 0.5], [0, 0.5, 0.9]])
@pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")
def test_the_number_of_clusters_is_found(phis, rng):
    runs = [interleaved([laws.ar(phi) for phi in phis], 12, 1000, rng) for _ in range(25)]
    assert (
        np.mean([np.array_equal(td.cluster(X, rng=rng).labels, truth) for X, truth in runs]) >= 0.85
    )


def test_a_linkage_can_be_cut_at_the_number_found(rng):
    X, truth = interleaved([laws.ar(-0.7), laws.ar(0.7)], 8, 800, rng)
    result = td.cluster(X, method="average", rng=0)
    assert np.array_equal(result.labels, truth) and result.linkage.shape == (7, 4)


def test_series_too_short_to_test_are_not_passed_off_as_one_cluster(rng):
    with pytest.warns(td.InconclusiveWarning):
        result = td.cluster(rng.normal(size=(5, 12)))
    assert not result.conclusive and "conclusive=False" in repr(result)


def test_one_series_and_copies():
    assert (
        td.cluster([[1, 2, 3]]).labels.tolist() == td.cluster([[1, 2, 3]], 1).labels.tolist() == [0]
    )
    assert td.cluster([[1, 2, 3]] * 4).n_clusters == 1


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(3, 40), {"n_clusters": 4}, "only 3 series"),
        (np.eye(3, 40), {"n_clusters": 0}, "n_clusters"),
        (np.eye(3, 40), {"n_clusters": 2, "method": "kmeans"}, "method"),
        (np.eye(3, 40), {"n_clusters": 2, "method": "threshold"}, "leave n_clusters out"),
        (np.eye(3, 40), {"weights": "uniform"}, "no effect"),
        (1 - np.eye(3), {"precomputed": True}, "needs n_clusters"),
        (1 - np.eye(3), {"n_clusters": 2, "precomputed": True, "depth": 2}, "no effect"),
        (np.eye(3), {"n_clusters": 2, "precomputed": True}, "diagonal"),
        (np.tri(3, k=-1), {"n_clusters": 2, "precomputed": True}, "symmetric"),
        (np.eye(3) - 1, {"n_clusters": 2, "precomputed": True}, "negative"),
        (np.ones(4), {"n_clusters": 2, "precomputed": True}, "neither square nor condensed"),
    ],
)
def test_impossible_requests_are_refused(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.cluster(X, **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"n_clusters": 2, "method": method} for method in METHODS),
        {"n_clusters": 2, "sketch": False},
        {"n_clusters": 2, "sketch": td.TelescopeSketch(reduce="max")},
        {"n_clusters": 2, "standardize": True},
        {"method": "test"},
        {"method": "average"},
        {"method": "threshold", "threshold": 0.2},
    ],
    ids=str,
)
def test_new_series_join_the_clusters_of_their_laws(options, rng):
    makers = [laws.ar(-0.8), laws.ar(0.8, 3)]
    (X, truth), (new, expected) = interleaved(makers, 8, 600, rng), interleaved(makers, 4, 400, rng)
    X, new[0][50:60] = np.array(X), np.nan
    model, fitted = td.TelescopeClustering(random_state=0, **options).fit(X), X.copy()
    X[:] = 0
    model = pickle.loads(pickle.dumps(model))
    assert np.array_equal(model.labels_, truth) and np.array_equal(model.predict(fitted), truth)
    assert np.array_equal(model.predict(new), expected)
    assert model.predict([[0.5]]).shape == (1,)
    with pytest.raises(ValueError, match="channel"):
        model.predict(np.zeros((2, 3, 100)))


def test_testing_predicts_without_a_matrix(monkeypatch, rng):
    monkeypatch.setattr(sys.modules["teledist._procedures.cluster"], "_MAX_PLOTTED_SERIES", 3)
    X, truth = interleaved([laws.ar(-0.8), laws.ar(0.8)], 8, 600, rng)
    model = td.TelescopeClustering(random_state=0).fit(X[:6])
    assert model.result_.distances is None and np.array_equal(model.predict(X), truth)


def test_a_precomputed_model_predicts_from_distances_to_the_fitted_series():
    model = td.TelescopeClustering(2, precomputed=True).fit([1.0, 9, 8])
    assert model.predict([[7, 6, 2], [2, 1, 7]]).tolist() == [1, 0]
    for X, message in [
        ([1, 2, 3], "3 fitted series"),
        ([[1, 2]], "3 fitted series"),
        ([[1, 2, -1]], "Negative"),
        ([[1, 2, np.nan]], "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)


@pytest.mark.parametrize(
    ("law", "steps", "count"),
    [
        (laws.walk(), 1000, 40),
        (laws.walk(), 250, 60),
        (laws.walk(3), 1000, 12),
        (laws.resonant(10, 0.995), 100, 12),
        (laws.band_passed(9, 11), 200, 12),
    ],
)
def test_series_that_are_short_for_their_memory_are_left_together(law, steps, count, rng):
    with pytest.warns(td.InconclusiveWarning, match="too short for their autocorrelation"):
        results = [td.cluster([law(steps, rng) for _ in range(count)], rng=0) for _ in range(8)]
    assert sum(result.n_clusters > 1 for result in results) <= 1


@pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")
@pytest.mark.parametrize(("law", "steps"), [(laws.walk(), 1000), (laws.resonant(10, 0.995), 200)])
def test_such_series_are_still_split_by_the_size_of_their_innovations(law, steps, rng):
    X = [(1 + 9 * (index % 2)) * law(steps, rng) for index in range(12)]
    assert td.cluster(X, rng=0).n_clusters == 2
