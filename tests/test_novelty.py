"""TelescopeNovelty: its level, its power, its findings, and its reference implementations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from laws import DIFFERENCES, ar, follower, tone, white

import teledist as td
from teledist._estimators.overlaps import find_overlaps
from teledist._estimators.reference import Reference
from teledist._features.names import get_pair_lag
from teledist._options import Options


def draw_series(process, count, rng, steps=300):
    return [process(steps, rng) for _ in range(count)]


def test_false_positive_rate_matches_alpha(rng):
    pool, rates = np.array(draw_series(ar(0.9), 1000, rng, 60)), []
    for _ in range(100):
        X = pool[rng.choice(len(pool), 39, replace=False)]
        rates.append(np.mean(td.TelescopeNovelty(alpha=0.2).fit(X[:9]).predict(X[9:]) < 0))
    assert np.mean(rates) == pytest.approx(0.2, abs=0.05)  # The standard error is 0.015.


def test_groups_keep_the_level_on_fresh_groups(rng):
    def draw_machine(count):
        return rng.normal(rng.normal(0, 3), size=(count, 1, 60)) * rng.lognormal(size=(2, 1))

    rates = []
    for _ in range(30):
        sizes = rng.integers(3, 8, 9)
        X, fresh = (np.vstack([draw_machine(x) for x in counts]) for counts in (sizes, [1] * 20))
        models = (
            td.TelescopeNovelty(alpha=0.2).fit(X, groups=groups)
            for groups in (np.repeat(list("abcdefghi"), sizes), None)
        )
        rates.append([np.mean(model.predict(fresh) < 0) for model in models])
    grouped, ungrouped = np.mean(rates, axis=0)
    assert 0.05 < grouped < 0.25 and ungrouped > 0.4


def test_large_group_has_unit_weight(rng):
    X = [*draw_series(white(), 9, rng), *draw_series(ar(0.9), 30, rng)]
    model = td.TelescopeNovelty(alpha=0.2).fit(X, groups=[*range(9), *[9] * 30])
    assert model.pvalues([ar(0.5)(300, rng)]) == pytest.approx(2 / 11)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_each_difference_is_detected(name, rng):
    inlier, outlier = DIFFERENCES[name]
    steps = 300 if "32" in name else 5000
    model = td.TelescopeNovelty().fit(draw_series(inlier, 19, rng, steps))
    assert (model.predict(draw_series(outlier, 4, rng, steps)) == -1).all()


def test_the_methods_agree(rng):
    model = td.TelescopeNovelty(alpha=0.1).fit(X := draw_series(ar(0.3), 29, rng))
    new = [ar(phi)(300, rng) for phi in np.linspace(0.3, 0.7, 40)]
    scores, pvalues, outlier = (
        model.score_samples(new),
        model.pvalues(new),
        model.predict(new) == -1,
    )
    assert 0 < outlier.sum() < 40 and np.array_equal(outlier, pvalues <= 0.1)
    assert np.array_equal(model.decision_function(new), scores - model.offset_)
    left_out = model.score_samples(X)
    assert pvalues == pytest.approx((1 + (left_out <= scores[:, None]).sum(axis=1)) / 30)


def test_leave_out_equals_refit(rng):
    features, steps = rng.normal(size=(12, 30)).astype(np.float32), rng.integers(50, 99, 12)
    new = features[:3], steps[:3], rng.dirichlet(np.ones(30)), np.arange(30)
    excluded = np.arange(3)
    features[1, :5] = np.nan
    fast = Reference(features, steps).compute_deviations(*new, excluded)
    slow = Reference(features[3:], steps[3:]).compute_deviations(*new, excluded[:0])
    for actual, expected in zip(fast[:-1], slow[:-1], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert np.isinf(fast.distances[:, :3]).all()
    np.testing.assert_allclose(np.diff(fast.distances[:, 3:]), np.diff(slow.distances), atol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_sign_correlations_match_reference(missing, rng):
    X = rng.integers(4, size=(3, 2, 2500)).astype(float)
    X[:, 0][rng.random((3, 2500)) < missing] = np.nan
    model = td.TelescopeNovelty(alpha=0.3).fit(X)
    moment_features = replace(model._moment_features, lags=5)
    signs = np.where(np.isnan(X[0]), np.nan, X[0] > np.nanmedian(X[0], axis=1, keepdims=True))
    signs = 2 * (signs - np.nanmean(signs, axis=1, keepdims=True))
    (means,), first = (
        moment_features.summarize(model._read(X[:1]), 1)[0],
        moment_features.moment_count * len(moment_features.filter_bank.thresholds),
    )
    assert len(means) == first + 17
    for feature in range(first, len(means)):
        filter_ = moment_features.get_filter(feature)[0]
        lag, channels = get_pair_lag(filter_), filter_.channels
        expected = np.nanmean(signs[channels[0], : 2500 - lag] * signs[channels[-1], lag:])
        assert 2 * means[feature] == pytest.approx(expected, abs=1e-5)


def test_findings_name_the_channel_band_and_lag(rng):
    def frame(x):
        return pd.DataFrame(x.T, columns=list("abc"))

    model = td.TelescopeNovelty(sfreq=100).fit(
        [frame(x) for x in draw_series(white(3), 19, rng, 2000)]
    )
    first = model.findings(frame(follower(3, 7)(2000, rng)))[0]
    assert (first.channel, first.other_channel, first.kind, first.lag) == ("b", "c", "coupling", 7)
    assert first.effect > 0 and first.pvalue == 0.05
    first = model.findings(frame(np.vstack([white(2)(2000, rng), tone(10)(2000, rng)])))[0]
    assert first.channel == "c" and first.low < 10 < first.high and first.effect > 0
    first = model.findings(frame(white(3)(2000, rng) - [[1], [0], [0]]))[0]
    assert (first.channel, first.kind) == ("a", "level") and first.effect < 0


def test_leave_one_out_excludes_duplicates(rng):
    X, fresh = draw_series(white(), 19, rng), draw_series(white(), 60, rng)
    assert np.mean(td.TelescopeNovelty().fit(X * 4).predict(fresh) < 0) < 0.3
    with pytest.warns(td.InconclusiveWarning, match="10 distinct series"):
        td.TelescopeNovelty().fit(X[:10] * 4)
    idle = np.zeros(300)
    assert td.TelescopeNovelty().fit(X + [idle] * 5).predict([idle]) == 1


def test_gaps_lengths_and_symbols(rng):
    def draw_with_gaps(phi):
        x = np.array(draw_series(ar(phi), 2, rng, rng.integers(400, 1500)))
        x[rng.random(x.shape) < 0.02] = np.nan
        return x

    model = td.TelescopeNovelty().fit([draw_with_gaps(0.2) for _ in range(39)])
    assert (model.predict([draw_with_gaps(0.8) for _ in range(5)]) == -1).all()
    assert np.median(model.pvalues([draw_with_gaps(0.2) for _ in range(20)])) > 0.2
    texts = ["".join(rng.choice(list("ACGT"), 300)) for _ in range(29)]
    model = td.TelescopeNovelty().fit(texts[:19])
    assert model.predict(["ACGT" * 75]) == -1 and np.median(model.pvalues(texts[19:])) > 0.1


def test_variance_scales_with_series_length(rng):
    model = td.TelescopeNovelty().fit(draw_series(ar(0.5), 99, rng, 2000))
    assert np.mean(model.predict(draw_series(ar(0.5), 100, rng, 200)) < 0) < 0.15


def test_too_few_series_for_alpha_warns(rng):
    X = draw_series(white(), 20, rng)
    with pytest.warns(td.InconclusiveWarning, match="4 groups .* alpha=0.05, which needs 19"):
        td.TelescopeNovelty().fit(X, groups=np.arange(20) % 4)
    with pytest.warns(td.InconclusiveWarning, match="18 distinct series are too few"):
        model = td.TelescopeNovelty().fit(X[:18])
    with pytest.warns(td.InconclusiveWarning, match="labels no outliers"):
        assert model.predict([X[19] + 9]) == 1
    assert model.pvalues([X[19] + 9]) == 1 / 19


@pytest.mark.parametrize(
    ("alpha", "groups", "message"),
    [
        (0, None, "alpha must be"),
        (0.5, [0, 1], "X has 3 series, but groups has shape"),
        (0.5, ["a", None, "b"], "missing label, at position 1"),
        (0.5, [1, 1, 1], "at least 2 groups"),
    ],
)
def test_bad_arguments(alpha, groups, message, rng):
    with pytest.raises(ValueError, match=message):
        td.TelescopeNovelty(alpha=alpha).fit(draw_series(white(), 3, rng), groups=groups)


def test_y_is_ignored(rng):
    X, groups = rng.normal(size=(60, 200)), np.arange(60) // 3
    named, labelled, plain = (
        td.TelescopeNovelty().fit(X, *y, **keywords).pvalues(1.1 * X).tolist()
        for y, keywords in [((), {"groups": groups}), ([groups], {}), ((), {})]
    )
    assert named != plain == labelled
    X[0] *= 3
    expected = td.TelescopeNovelty().fit(X, groups=groups).predict(X)
    assert np.array_equal(td.TelescopeNovelty().fit_predict(X, groups=groups), expected)


def test_few_extreme_steps_make_an_outlier(rng):
    model = td.TelescopeNovelty().fit(draw_series(ar(0.5), 40, rng, 2000))
    X = np.array(draw_series(ar(0.5), 20, rng, 2000))
    X[:, 700] = 25
    assert (model.predict(X) == -1).all()
    assert (model.findings(X[0])[0].measure, model.findings(X[0])[0].value) == ("extreme", 25)


def test_missing_channel_is_an_outlier_unless_training_has_one(rng):
    X = rng.normal(size=(42, 3, 300))
    X[-2:, 1] = np.nan
    model = td.TelescopeNovelty().fit(X[:-2])
    assert model.predict(X[-1:]) == -1
    assert (model.findings(X[-1])[0].channel, model.findings(X[-1])[0].measure) == (
        1,
        "missing_share",
    )
    assert td.TelescopeNovelty().fit(X[:-1]).score_samples(X[-1:]) > -5


@pytest.mark.parametrize("stride", [7, 20, 100])
def test_overlapping_windows_keep_the_level(stride, rng):
    windows = np.lib.stride_tricks.sliding_window_view(ar(0.5)(10_000, rng), 200)[::stride]
    model = td.TelescopeNovelty().fit(rng.permutation(windows))
    assert np.mean(model.predict(draw_series(ar(0.5), 200, rng, 200)) < 0) < 0.15
    assert (model.predict(draw_series(ar(-0.3), 10, rng, 200)) < 0).all()


@pytest.mark.parametrize("rounding", [0, 9])
def test_overlaps_match_the_positions_of_rescaled_windows(rounding, rng):
    recording, starts = (3 * ar(0.5)(3000, rng)).round(rounding), rng.integers(0, 2900, 60)
    windows = [rng.normal() + rng.uniform(1, 5) * recording[x : x + 100] for x in starts]
    overlaps = find_overlaps(Options().collections(X=windows)[0])
    for index, others in enumerate(overlaps):
        distances = np.delete(np.abs(starts - starts[index]), index)
        is_found = np.delete(np.isin(np.arange(60), others), index)
        assert is_found[distances < 70].all() and not is_found[distances >= 100].any()


def test_series_beyond_the_neighbor_limit_are_calibrated(rng):
    model = td.TelescopeNovelty().fit(X := rng.normal(size=(700, 60)))
    assert np.mean(model.predict(X) < 0) == pytest.approx(0.05, abs=0.005)
    assert np.mean(model.predict(rng.normal(size=(1000, 60))) < 0) == pytest.approx(0.05, abs=0.03)
