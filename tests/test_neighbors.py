import pickle

import laws
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import teledist as td


@pytest.fixture
def data(rng):
    phis = np.tile([-0.6, 0.0, 0.6], 6)
    return np.array([laws.ar(phi)(400, rng) for phi in phis]), phis


@pytest.mark.parametrize("sketch", [None, False])
@pytest.mark.parametrize("source", [0, 1])
def test_a_short_reference_is_not_at_a_disadvantage(source, sketch, rng):
    right = 0
    for _ in range(40):
        x, y = laws.ar(0.1)(200, rng), laws.ar(0.6)(5000, rng)
        z = laws.ar([0.1, 0.6][source])(1000, rng)
        result = td.three_sample(x, y, z, sketch=sketch)
        model = td.TelescopeKNNClassifier(2, sketch=sketch).fit([x, y], [0, 1])
        distances, indices = model.kneighbors([z])
        assert distances[0].tolist() == sorted(result.distances) and indices[0, 0] == result.choice
        right += result.choice == source
    assert right >= 30


def test_equal_lengths_compare_plain_distances(rng):
    x, y, z = rng.normal(size=(3, 2, 300))
    result = td.three_sample(x, y, z, weights="geometric")
    assert result.distances == (td.distance(z, x), td.distance(z, y))
    assert td.three_sample(x[:, :60], y, y).choice == 1


def test_the_classifier_in_scikit_learn(data):
    X, phis = data
    labels = np.array(["a", "b", "c"] * 6)
    pipeline = make_pipeline(FunctionTransformer(np.negative), td.TelescopeKNNClassifier())
    grid = {
        "telescopeknnclassifier__depth": [1, 3],
        "telescopeknnclassifier__hypothesis": [td.Halfspace()],
    }
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, labels)
    assert search.best_score_ == 1 and search.best_params_["telescopeknnclassifier__depth"] == 3
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), labels)
    model = clone(td.TelescopeKNNRegressor(3, vote="distance")).fit(pd.DataFrame(X[:12]), phis[:12])
    np.testing.assert_allclose(model.predict(X[12:, :300]), phis[12:], atol=0.15)


def test_fit_computes_nothing_and_fixes_the_depth(data, monkeypatch):
    X, phis = data
    with monkeypatch.context() as patch:
        patch.delattr("teledist._core.matrix")
        model = td.TelescopeKNNRegressor(sketch=False).fit(X, phis)
    queries = [X[0, :30].copy(), np.tile(X[1], 9)]
    expected = td.cdist(queries, X, depth=5, weights="slow_geometric").min(axis=1)
    X[:] = 0
    assert np.array_equal(model.kneighbors(queries)[0][:, 0], expected)


def test_chunks_change_nothing(data, monkeypatch):
    X, phis = data
    reports = []
    model = td.TelescopeKNNRegressor(2, depth=2).fit([X[0], X[1, :200], X[2]], phis[:3])
    whole = model.kneighbors(X)
    monkeypatch.setattr("teledist._distance.neighbors._CHUNK_CELLS", 1)
    chunked = model.set_params(progress=lambda *report: reports.append(report)).kneighbors(X)
    assert all(map(np.array_equal, whole, chunked, strict=True))
    assert reports == sorted(reports) and (48, 54) in reports


def test_impossible_requests_are_refused(data):
    X, _ = data
    with pytest.raises(ValueError, match="18 series, but y has 2"):
        td.TelescopeKNNClassifier().fit(X, [0, 1])
    with pytest.raises(ValueError, match="n_neighbors is 19"):
        td.TelescopeKNNClassifier(19).fit(X, [0, 1] * 9)
    model = td.TelescopeKNNClassifier(sketch=False).fit(X, [0, 1] * 9)
    with pytest.raises(ValueError, match="channel"):
        model.predict(np.ones((1, 2, 99)))
