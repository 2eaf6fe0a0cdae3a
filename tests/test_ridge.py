"""The ridge regression, against scikit-learn's and against refitting without each row."""

import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import teledist as td
from teledist._estimators import ridge


def make_problem(rows, width, weighted):
    rng = np.random.default_rng(rows)
    features = rng.normal(1, 1, (rows, width)).astype(np.float32).astype(float)
    targets = features[:, :3] + rng.normal(2, 1, (rows, 3))
    return features, targets, rng.integers(0, 4, rows) / 2 if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(20, 50), (30, 5)])
def test_leave_one_out_matches_refitting(shape, weighted):
    features, targets, weights = make_problem(*shape, weighted)

    def validate_by_refitting(penalty):
        def predict_left_out(row):
            kept = np.arange(len(targets)) != row
            kept_weights = weights[kept] if weighted else None
            return (
                Ridge(penalty)
                .fit(features[kept], targets[kept], kept_weights)
                .predict(features)[row]
            )

        predictions = np.array([predict_left_out(row) for row in range(len(targets))])
        return np.average(((predictions - targets) ** 2).mean(1), 0, weights), penalty, predictions

    error, penalty, predictions = min(map(validate_by_refitting, shape[1] * ridge._PENALTIES))
    actual = ridge.fit_leave_one_out(features.astype(np.float32), targets, weights)
    assert (actual.error, actual.model.alpha_) == pytest.approx((error, penalty))
    np.testing.assert_allclose(actual.predictions, predictions, atol=1e-8)
    expected = Ridge(penalty).fit(features, targets, weights).predict(features)
    np.testing.assert_allclose(actual.model.predict(features), expected, atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(40, 70), (200, 37), (200, 32)])
def test_blocks_give_the_fit_of_all_rows(shape, weighted, monkeypatch):
    sizes = {
        "_MAX_UNBLOCKED_ORDER": 10,
        "_PANEL_COLUMNS": 16,
        "_BLOCK_CELLS": 300,
        "_BLOCK_COLUMNS": 8,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(ridge, name, size)
    features, targets, weights = make_problem(*shape, weighted)
    actual = ridge.fit_blocks(np.array_split(features, 7), targets, 3.0, weights)
    expected = Ridge(3.0).fit(features, targets, weights)
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-9)
    np.testing.assert_allclose(actual.intercept_, expected.intercept_, atol=1e-9)


@pytest.mark.parametrize("noise", [0, 1, 30])
def test_local_search_finds_the_best_penalty(noise, monkeypatch):
    features, targets, _ = make_problem(150, 40, False)
    targets = features[:, :3] + noise * (targets - features[:, :3])
    best = ridge.fit_leave_one_out(features, targets).model.alpha_
    monkeypatch.setattr(ridge, "_MAX_EXHAUSTIVE_ROWS", 0)
    assert ridge.fit_leave_one_out(features, targets).model.alpha_ == best


def test_a_single_row_gives_a_constant_model():
    actual = ridge.fit_leave_one_out(np.ones((1, 4)), np.array([[3.0]]))
    assert actual.model.predict(np.zeros((1, 4))) == 3


def test_the_classifier_never_holds_all_features(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_VALIDATED_ROWS", 300)
    y = np.arange(30_000) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 12)) + 2 * y[:, None]
    reports = []
    model = td.TelescopeClassifier(progress=lambda done, total: reports.append((done, total)))
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(y) * model.sketch_.sketch_.filter_bank.thresholds.size / 2
    assert reports == sorted(reports)
    assert reports[-1] == (len(y), len(y))
    assert model.score(X[:500], y[:500]) > 0.98


@pytest.mark.parametrize("rank", [3, 60])
@pytest.mark.parametrize("rows", [2000, 200_000])
def test_float32_predictions_match_float64(rank, rows, rng):
    features = (rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, 60)) / rank**0.5).astype(
        "f4"
    )
    targets = features[:, :2] + rng.normal(size=(rows, 2))
    single, double = (
        ridge.fit_blocks(np.split(x, rows // 2000), targets, 0.06).predict(features)
        for x in (features, features.astype(float))
    )
    np.testing.assert_allclose(single, double, atol=2e-3)
