"""Linear models on the segments of aligned series."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

import teledist as td
from teledist._estimators import ridge
from teledist._estimators.segment_features import SegmentFeatures
from teledist._features import filters, specs
from teledist._features.filter_bank import FilterBankSpec
from teledist._options import Options
from teledist._sketch.sketch import Sketch


def make_bumps(positions, rng, steps=400):
    """Noise with a bump at each of the relative `positions`, far from the ends."""
    times = np.linspace(0, 1, steps)
    return 3.0 * (np.abs(times - np.c_[positions]) < 0.03) + rng.normal(
        size=(len(positions), steps)
    )


def test_features_are_the_proportions_in_each_segment(rng):
    X = [rng.normal(size=steps) for steps in (200, 173, 231)]
    X[1][40:60] = np.nan
    collection = td.TelescopeClassifier()._read(X)
    # `get_halfspace` applies only to filters of values with pooled standardization.
    groups = [x for x in specs.SKETCH.groups if x.units == "shared"]
    filter_bank = Sketch.fit(FilterBankSpec(tuple(groups)), collection, Options())[0].filter_bank
    segment_features = SegmentFeatures.fit(collection, filter_bank)
    filter_bank, expected = (
        segment_features.filter_bank,
        np.zeros((len(X), *segment_features.shape)),
    )
    totals = np.zeros(expected.shape[:3])
    for row, index, pair in np.ndindex(len(X), *segment_features.shape[1:]):
        for threshold_index in (2 * pair, 2 * pair + 1):
            normal, lag, offset = filter_bank.get_halfspace(index, threshold_index)
            span, x = filter_bank.spans[index], X[row]
            windows = np.lib.stride_tricks.sliding_window_view(x, span)
            starts = np.flatnonzero(~np.isnan(windows).any(axis=1))
            above = windows[starts, ::lag] @ normal[0] > offset
            edges = len(x) * np.arange(1, 17) // 16
            segment = np.searchsorted(edges, starts + (span - 1) // 2, "right")
            totals[row, :, index] = np.bincount(segment, minlength=16)
            expected[row, :, index, pair] += np.bincount(segment, above, 16) / 2
    actual = segment_features.compute_features(collection, 1).reshape(expected.shape)
    present = (totals > 0) & (totals >= totals.max(axis=2, keepdims=True) / 4)
    assert np.array_equal(~np.isnan(actual[..., 0]), present) and not present.all()
    counts = np.sin(actual[present] * np.pi / 2) ** 2 * totals[present, None]
    # A score that lies on a threshold may round to either side.
    assert np.abs(counts - expected[present]).max() < 0.51
    assert np.mean(np.abs(counts - expected[present]) > 1e-3) < 0.01


@pytest.mark.parametrize("max_validated_rows", [2000, 24])
def test_classes_that_differ_only_in_timing_are_separated(max_validated_rows, rng, monkeypatch):
    monkeypatch.setattr(ridge, "MAX_VALIDATED_ROWS", max_validated_rows)
    y = np.arange(40) % 2
    model = td.TelescopeClassifier().fit(make_bumps(0.4 + 0.2 * y, rng), y)
    for steps in (340, 400, 600):
        queries = make_bumps(0.4 + 0.2 * y, rng, steps)
        queries[:, 10:100] = np.nan
        assert model.score(queries, y) > 0.95
    assert model.findings_[0].channel == 0


def test_the_regressor_learns_a_time(rng):
    positions = rng.uniform(0.3, 0.7, 160)
    X = make_bumps(positions, rng)
    actual = td.TelescopeRegressor().fit(X[:100], positions[:100]).predict(X[100:])
    assert r2_score(positions[100:], actual) > 0.8


def test_uninformative_segment_features_are_dropped(rng):
    X = [td.processes.ar(1000, [0, 0.4][i % 2], rng=rng) for i in range(40)]
    model = td.TelescopeClassifier().fit(X, [0, 1] * 20)
    assert model.estimator_.coef_.shape[1] == len(model.sketch_.get_feature_names_out())


def test_a_truncated_series_gets_the_regression_on_whole_series(rng, monkeypatch):
    positions = rng.uniform(0.3, 0.7, 40)
    X = make_bumps(positions, rng)
    blended = td.TelescopeRegressor().fit(X, positions)
    monkeypatch.setattr(ridge, "estimate_blend_weight", lambda *_: 0)
    whole = td.TelescopeRegressor().fit(X, positions)
    np.testing.assert_allclose(blended.predict(X[:, :200]), whole.predict(X[:, :200]), atol=1e-4)
    queries = make_bumps(positions, rng)
    assert blended.score(queries, positions) > whole.score(queries, positions) + 0.3


@pytest.mark.parametrize(("noises", "weight"), [((1, 9), 0), ((1, 1), 0.5), ((9, 1), 1)])
def test_the_blend_weight_favors_the_lower_error(noises, weight, rng):
    first, second = (noise * rng.normal(size=(2000, 1)) for noise in noises)
    actual = ridge.estimate_blend_weight(
        first, second, np.zeros((2000, 1)), np.ones(2000), ridge.UNBOUNDED
    )
    assert actual == pytest.approx(weight, abs=0.03)


def test_a_prediction_beyond_the_bounds_is_no_error(rng):
    targets = np.eye(2)[np.arange(30) % 2]
    actual = ridge.fit_leave_one_out(
        3 * targets.repeat(20, 1) + rng.normal(size=(30, 40)), targets, bounds=(0, 1)
    )
    assert actual.error == pytest.approx(np.mean((actual.predictions.clip(0, 1) - targets) ** 2))
    assert actual.error < np.mean((actual.predictions - targets) ** 2)


def test_differenced_filters_cancel_a_linear_trend(rng):
    for fir in filters.make_differenced_random_filters(
        filters.FilterConstraints(2, 100), rng, 4, 3
    ):
        line = 5 + np.arange(fir.length)
        assert fir.normal.any() and abs(fir.normal[0] @ line) < 1e-4


def test_pieces_equal_the_pieces_joined_by_short_gaps(rng):
    y = np.arange(30) % 2
    X = rng.normal(size=(30, 300)) + 3 * (np.abs(np.arange(300) - 80 - 140 * y[:, None]) < 20)
    model = td.TelescopeClassifier().fit(X, y)
    assert model._segment_model is not None
    forms = [
        td.Pieces([X[0, :99], X[0, 99:]]),
        *(np.insert(X[0], [99] * n, np.nan) for n in (1, 7)),
    ]
    assert len({model.predict_proba([x]).tobytes() for x in forms}) == 1
