"""Default settings detect each kind of difference, and are robust to outliers."""

import laws
import numpy as np
import pytest

import teledist as td

KINDS = laws.DIFFERENCES | laws.MORE_DIFFERENCES


def draw_series(processes, count, rng, steps=5000):
    labels = np.arange(count) % len(processes)
    return [processes[label](steps, rng) for label in labels], labels


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_difference_is_detected(name, rng):
    (X, y), (queries, truth) = draw_series(KINDS[name], 10, rng), draw_series(KINDS[name], 4, rng)
    assert np.array_equal(td.cluster(X, 2).labels, y)
    assert [td.three_sample(X[0], X[1], z).choice for z in queries] == truth.tolist()
    for model in (td.TelescopeKNNClassifier(), td.TelescopeClassifier()):
        assert model.fit(X, y).score(queries, truth) == 1


@pytest.mark.parametrize("size", [100, 1e6])
def test_an_outlier_does_not_change_the_clusters(size, rng):
    X, y = draw_series([laws.ar(0.2), laws.ar(0.5)], 20, rng)
    for x in X[:6]:
        x[rng.integers(5000)] = size
    assert np.array_equal(td.cluster(X, 2).labels, y)


@pytest.mark.parametrize("kind", ["levels", "scales"])
def test_many_classes_far_apart_are_resolved(kind, rng):
    scaled = [lambda n, rng, power=power: 2.0**power * rng.normal(size=n) for power in range(10)]
    processes = scaled if kind == "scales" else [laws.ar(0, 10 * level) for level in range(20)]
    (X, y), test_set = draw_series(processes, 60, rng), draw_series(processes, 40, rng)
    assert np.array_equal(td.cluster(X, len(processes)).labels, y)
    assert td.TelescopeClassifier().fit(X, y).score(*test_set) == 1


@pytest.mark.parametrize("sketch", [None, False])
def test_a_short_reference_does_not_become_a_hub(sketch, rng):
    processes = [laws.ar(0.2), laws.ar(0.6)]
    (X, y), test_set = draw_series(processes, 20, rng, 2000), draw_series(processes, 10, rng, 2000)
    for _ in range(12):
        model = td.TelescopeKNNClassifier(sketch=sketch).fit([*X, processes[0](100, rng)], [*y, 0])
        assert model.score(*test_set) == 1


@pytest.mark.parametrize(
    "name", ["period 200 or 400", "period 20 or 22", "echo at lag 77", "2 channels, lag 10"]
)
def test_automatic_lags_detect_differences_at_long_lags(name, rng):
    X, _ = draw_series(KINDS[name], 4, rng)
    distances = td.pdist(X, lags="auto", weights="uniform")
    assert distances[[0, 2, 3, 5]].min() > 1.3 * distances[[1, 4]].max()
    result = td.explain(X[1], X[0], lags="auto", weights="uniform")
    assert result.distance == distances[0] and {1, 4, 16, 64} <= set(result.lags)
    listed = td.distance(X[0], X[1], lags=result.lags[::8], weights="uniform")
    assert listed == pytest.approx(distances[0], rel=0.02)
