"""Clustering series that share a mean curve."""

import laws
import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

import teledist as td
from teledist._options import Options
from teledist._procedures import graph
from teledist._sketch.aligned import AlignedSketch, are_aligned

TIME = np.linspace(0, 1, 160)


def read_collection(X):
    return Options.parse({}).collections(X=X)[0]


def make_bumps(count, rng):
    """One bump, early or late: the same windows in another order."""
    truth = np.arange(count) % 2
    centers = 0.37 + 0.26 * truth[:, None]
    X = 4 * np.exp(-(((TIME - centers) / 0.06) ** 2)) + 0.3 * rng.normal(size=(count, len(TIME)))
    return X, truth


def cluster_with_plain_sketch(X, count):
    return td.cluster(X, count, sketch=td.TelescopeSketch())


@pytest.mark.parametrize("method", ["ward", "average", "spectral"])
def test_timing_separates_aligned_series(method, rng):
    (X, truth), (new, expected) = make_bumps(60, rng), make_bumps(10, rng)
    model = td.TelescopeClustering(2, method=method, random_state=0).fit(X)
    assert np.array_equal(model.labels_, truth) and not np.array_equal(
        cluster_with_plain_sketch(X, 2).labels, truth
    )
    assert np.array_equal(model.predict(X), truth) and np.array_equal(model.predict(new), expected)


@pytest.mark.parametrize("count", [12, 300])
def test_the_count_cache_does_not_change_segment_counts(count, rng):
    X = make_bumps(count, rng)[0]
    X[::3, 20:50] = np.nan
    model = td.TelescopeClustering(2).fit(X)._model
    uncached = model.sketch.encode(read_collection(X), model.options)
    assert np.array_equal(model.references.values, uncached.values)


def test_the_result_holds_the_matrix_that_was_clustered(rng):
    result = td.cluster(make_bumps(60, rng)[0], 2)
    assert np.allclose(result.linkage, linkage(np.sqrt(result.distances), "ward"), 1e-12, 0)
    assert np.array_equal(td.cluster(result.distances, 2, precomputed=True).labels, result.labels)


def test_aligned_series_may_have_gaps_and_unequal_lengths(rng):
    X, truth = make_bumps(60, rng)
    X[rng.random(X.shape) < 0.01] = np.nan
    X = [x[index % 7 : 160 - index % 5] for index, x in enumerate(X)]
    model = td.TelescopeClustering(2).fit(X)
    assert np.array_equal(model.labels_, truth) and np.array_equal(model.predict(X), truth)


@pytest.mark.parametrize("steps", [1, 3, 20])
def test_a_short_series_changes_nothing_among_aligned_ones(steps, rng):
    X, truth = make_bumps(40, rng)
    result = td.cluster([*X, 5 * rng.normal(size=steps)], 2)
    assert np.array_equal(result.labels[:-1], truth)
    assert np.allclose(
        squareform(result.distances)[:-1, :-1], squareform(td.cluster(X, 2).distances)
    )


@pytest.mark.parametrize("count", [1, 2, 7, 19, 20])
def test_duplicate_series_give_the_requested_cluster_count(count):
    assert td.cluster([np.sin(9 * TIME)] * 20, count).n_clusters == count


@pytest.mark.parametrize("sizes", [(50, 3), (25, 25, 3), (100, 1), (12,) * 8])
def test_the_graph_preserves_separated_clusters_of_any_size(sizes, rng):
    truth = np.repeat(range(len(sizes)), sizes)
    X = 3 * np.sin(2 * np.pi * TIME) + 2 * np.sin(2 * np.pi * TIME * (3 + 4 * truth[:, None]))
    X += 0.1 * rng.normal(size=X.shape)
    assert are_aligned(read_collection(X)) and np.array_equal(
        td.cluster(X, len(sizes)).labels, truth
    )


@pytest.mark.parametrize("count", [3, 12, 100])
@pytest.mark.parametrize("phi", [0, 0.9, 0.99])
def test_stationary_series_keep_the_plain_sketch(phi, count, rng):
    X = [laws.ar(phi)(300, rng) for _ in range(count)]
    assert np.array_equal(td.cluster(X, 2).distances, cluster_with_plain_sketch(X, 2).distances)


@pytest.mark.parametrize("pooled", [1, 4])
def test_the_distance_is_half_the_whole_and_half_the_quarters(pooled, rng):
    X, options = read_collection(make_bumps(12, rng)[0]), Options.parse({})
    whole = td.cluster(list(X), 1, "average", sketch=td.TelescopeSketch()).distances
    sketch = td.TelescopeSketch().fit(list(X))._fit_sketch(X)[0]
    weights, expected = sketch.filter_weights, whole / 2
    for start in range(0, 160, 40):
        rows = np.array([[index, start, start + 40] for index in range(12)])
        table = sketch.filter_bank.count(X, rows, 1)
        enough = table.totals >= table.totals.max() / 4
        proportions = np.where(
            enough[:, :, None],
            table.proportions,
            sketch.filter_bank.count(X, X.get_whole_segments(), 1).proportions,
        )
        features = (
            np.arcsin(proportions.reshape(12, -1, 8 // pooled, pooled).mean(3) ** 0.5) * 2 / np.pi
        )
        features *= weights[:, None] * pooled / 8
        expected += pdist(features.reshape(12, -1), "cityblock") / 8
    aligned_sketch = AlignedSketch(sketch, pooled)
    actual = aligned_sketch.compute_matrix(aligned_sketch.encode(X, options), None, options)
    np.testing.assert_allclose(actual, expected, rtol=0.01)


@pytest.mark.parametrize("separation", [2, 50])
def test_the_embedding_is_that_of_the_dense_graph(separation, rng):
    square = squareform(
        pdist(rng.normal(size=(300, 5)) + separation * np.eye(5).repeat(60, axis=0))
    )
    links = (square.argsort().argsort() <= 10) * 1.0
    links = links + links.T + graph._REGULARIZATION * 11 / 300
    values, axes = np.linalg.eigh(links / np.sqrt(np.outer(links.sum(0), links.sum(0))))
    expected = pdist(axes[:, -5:] * values[-5:] ** graph._DIFFUSION_STEPS, "cosine")
    actual = pdist(graph._compute_embedding(square.argsort()[:, :11], 5), "sqeuclidean") / 2
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_chain_is_split_at_its_gap(rng):
    is_correct = []
    for _ in range(10):
        chain = np.r_[np.arange(130.0), np.arange(141.0, 201)] + 0.1 * rng.random(190)
        distances = pdist(chain[:, None])
        both = distances.copy(), distances
        graph.add_spectral_distances(distances, 2, np.zeros(190, bool))
        is_correct.append([td.cluster(x, 2, precomputed=True).labels.sum() == 60 for x in both])
    plain_count, spectral_count = np.sum(is_correct, axis=0)
    assert plain_count < 8 and spectral_count == 10


def test_a_model_of_aligned_series_is_saved(tmp_path, rng):
    X, truth = make_bumps(40, rng)
    td.TelescopeClustering(2).fit(X).save(tmp_path / "model")
    assert np.array_equal(td.load(tmp_path / "model").predict(X), truth)
