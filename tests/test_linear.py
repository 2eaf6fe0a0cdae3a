"""The classifier and the regressor, as users of scikit-learn expect them."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import r2_score, recall_score, roc_auc_score

import teledist as td


def draw(phis, rng, steps=300):
    return np.array([td.processes.ar(steps, phi, rng=rng) for phi in phis])


def test_balanced_weights_find_the_rare_class(rng):
    y, truth = np.arange(200) % 10 == 0, np.arange(300) % 2 == 0
    X, queries = (draw(0.3 + 0.14 * labels, rng) for labels in (y, truth))
    plain, balanced = (td.TelescopeClassifier(class_weight=w).fit(X, y) for w in (None, "balanced"))
    assert roc_auc_score(truth, balanced.decision_function(queries)) > 0.85
    found = balanced.predict(queries)
    assert recall_score(truth, found) >= max(
        0.55, recall_score(truth, plain.predict(queries)) + 0.2
    )
    assert recall_score(~truth, ~found) > 0.7
    by_series = td.TelescopeClassifier().fit(X, y, sample_weight=np.where(y, 9, 1))
    np.testing.assert_allclose(by_series.predict_proba(queries), balanced.predict_proba(queries))


@pytest.mark.parametrize("model", [td.TelescopeClassifier(), td.TelescopeRegressor()], ids=repr)
def test_a_weight_counts_as_copies_in_any_order(model, rng):
    y, weights = np.arange(24) % 3, rng.integers(4, size=24)
    X, copies = draw(y / 4, rng), rng.permutation(np.arange(24).repeat(weights))
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model.fit(X[copies], y[copies]), method)(X)
    np.testing.assert_array_equal(getattr(model.fit(X, y, weights), method)(X), expected)


@pytest.mark.parametrize(
    ("y", "options", "weights", "message"),
    [
        ("aaaa", {}, None, "only one class, 'a'"),
        ("aabb", {}, [0, 0, 1, 1], "only one class, 'b'"),
        ("aabb", {}, [1, 1, 1], "sample_weight has shape"),
        ("aabb", {}, [1, -1, 1, 1], "not negative"),
        ("aabb", {"class_weight": {"a": -1}}, None, "class_weight must be"),
        ("aabb", {"class_weight": "even"}, None, "class_weight"),
    ],
)
def test_invalid_targets_and_weights_raise(y, options, weights, message, rng):
    with pytest.raises(ValueError, match=message):
        td.TelescopeClassifier(**options).fit(draw([0] * 4, rng), list(y), weights)


def test_a_class_of_weight_zero_is_never_predicted(rng):
    y = np.arange(18) % 3
    X = draw(y / 3, rng)
    assert 1 not in td.TelescopeClassifier(class_weight={1: 0}).fit(X, y).predict(X)


def test_another_model_gets_the_weights(rng):
    y = np.arange(40) % 2
    X, model = draw(0 * y, rng), RidgeClassifier(alpha=1e6)
    fitted = td.TelescopeClassifier(estimator=model, class_weight={0: 1, 1: 50}).fit(X, y)
    assert fitted.predict(X).all() and (fitted.decision_function(X) > 0).all()
    assert td.TelescopeRegressor(estimator=Ridge()).fit(X, y).predict(X).shape == (40,)


@pytest.mark.parametrize("classes", [2, 3])
def test_input_unlike_any_class_is_not_given_to_one(classes, rng):
    y = np.arange(45) % classes
    model = td.TelescopeClassifier().fit(draw(0.4 * y, rng, 1000), y)
    assert model.predict_proba(draw(0.4 * y, rng, 1000)).max(axis=1).mean() > 0.9
    noise, steps = rng.normal(size=1000), np.arange(1000)
    odd = [0 * noise, 30 * noise, noise + 8, np.sin(steps / 5), td.processes.ar(1000, -0.9, rng=0)]
    assert model.predict_proba(odd).max() < 0.8


def test_unseen_symbols_are_not_given_to_a_class(rng):
    X = ["".join(rng.choice(list(letters), 400)) for letters in ["ACGT", "AACGT"] * 10]
    model = td.TelescopeClassifier().fit(X, [0, 1] * 10)
    assert model.predict_proba(["".join(rng.choice(list("NXY"), 400))]).max() < 0.8


def test_confidence_follows_accuracy_on_shorter_series(rng):
    # One fit's gap varies by about 0.06 with its training series, so several are averaged.
    y, truth, gaps = np.arange(90) % 3, np.arange(150) % 3, []
    for _ in range(8):
        model = td.TelescopeClassifier().fit(draw(0.12 * y, rng, 2000), y)
        for steps in (100, 300, 2000):
            shares = model.predict_proba(draw(0.12 * truth, rng, steps))
            gaps.append(shares.max(axis=1).mean() - np.mean(shares.argmax(axis=1) == truth))
    np.testing.assert_allclose(np.reshape(gaps, (8, 3)).mean(axis=0), 0, atol=0.07)


def test_the_regressor_learns_several_targets_in_any_units(rng):
    phis, levels = rng.uniform(-0.8, 0.8, (2, 160))
    X, y = (
        draw(phis, rng, 1000) + levels[:, None],
        np.column_stack([1e-9 * phis, 1e12 * levels + 5]),
    )
    found = td.TelescopeRegressor().fit(X[:100], y[:100]).predict(X[100:])
    assert r2_score(y[100:], found, multioutput="raw_values").min() > 0.93
    assert td.TelescopeRegressor().fit(X[:20], np.full(20, 3)).predict(X[:2]) == pytest.approx(3)


@pytest.mark.parametrize("kind", [td.TelescopeClassifier, td.TelescopeRegressor])
def test_findings_name_the_channel_and_band(kind, rng):
    y, X = np.arange(40) % 2, rng.normal(size=(40, 4, 1500))
    X[:, 2] += 0.5 * y[:, None] * np.sin(2 * np.pi * 10 * np.arange(1500) / 100)
    first = kind(sfreq=100).fit(X, y).findings_[0]
    assert (first.channel, first.kind) == (2, "rhythm") and first.low <= 10 <= first.high


@pytest.mark.parametrize("kind", [td.TelescopeClassifier, td.TelescopeKNNClassifier])
def test_a_models_sketch_can_be_called(kind, rng):
    X = draw([0, 0.7] * 4, rng)
    sketch = kind(standardize=True).fit(X, [0, 1] * 4).sketch_
    assert sketch.transform(X).shape == (8, len(sketch.get_feature_names_out()))
    assert sketch.kneighbors(5 * X, X)[1].ravel().tolist() == list(range(8))
    assert len(repr(sketch)) < 80
