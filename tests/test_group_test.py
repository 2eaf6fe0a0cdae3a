"""The group test: its level, power, findings and messages."""

import itertools

import laws
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import teledist as td


def make_labels(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def draw_subject(rng, phi=0.4, channels=1):
    """A subject with a coefficient and an amplitude of its own, who gives recordings."""
    phi, amplitude = rng.normal(phi, 0.08), rng.lognormal(0, 0.2)
    return lambda n: amplitude * lfilter([1], [1, -phi], rng.normal(size=(channels, n)))


def run_test(X, groups, rng=0, **options):
    return td.group_test(X, groups, rng=rng, n_resamples=199, n_jobs=1, **options)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return [laws.ar(phi)(600, rng) for phi in [0.1] * 6 + [0.6] * 6]


def unequal(rng):
    return run_test([draw_subject(rng)(400) for _ in range(18)], make_labels(4, 5, 9), rng)


def repeated(rng):
    people, subjects = [draw_subject(rng) for _ in range(12)], make_labels(*rng.integers(2, 5, 12))
    X = [people[subject](rng.integers(200, 400)) for subject in subjects]
    return run_test(X, subjects < 5, rng, subjects=subjects)


def paired(rng):
    X = [record(400) for record in [draw_subject(rng) for _ in range(9)] for _ in range(2)]
    return run_test(X, [0, 1] * 9, rng, subjects=np.arange(18) // 2, paired=True)


def short_in_the_small_group(rng):
    return run_test(
        [draw_subject(rng)(n) for n in [300] * 5 + [1200] * 15], make_labels(5, 15), rng
    )


@pytest.mark.parametrize("design", [unequal, repeated, paired, short_in_the_small_group])
def test_level(design, rng):
    pvalues = np.array([design(rng).pvalue for _ in range(200)])
    assert np.mean(pvalues <= 0.05) <= 0.085
    assert 0.42 < pvalues.mean() < 0.58


def test_power_among_subjects_that_differ(rng):
    draws = ([draw_subject(rng, phi)(1000) for phi in [0.4] * 12 + [0.52] * 12] for _ in range(100))
    assert np.mean([run_test(X, make_labels(12, 12), rng).reject for X in draws]) >= 0.75


@pytest.mark.parametrize("name", laws.DIFFERENCES)
def test_plain_differences(name, rng):
    X = [laws.DIFFERENCES[name][group](5000, rng) for group in make_labels(8, 8)]
    result = run_test(X, make_labels(8, 8))
    assert result.reject and len(result.findings)


def test_pairing_removes_subject_offsets(rng):
    X = rng.normal(size=(10, 2, 500)) + 3 * rng.normal(size=(10, 1, 1)) + [[0], [0.4]]
    X, conditions = X.reshape(20, 500), ["a", "b"] * 10
    assert not run_test(X, conditions).reject
    found = run_test(X, conditions, subjects=np.arange(20) // 2, paired=True).findings
    assert found[0].kind == "level" and found[0].effect > 0


def test_findings_name_the_channels_and_the_band(rng):
    X = np.array([draw_subject(rng, channels=32)(1500) for _ in range(24)])
    X[12:, [5, 20]] += np.sin(2 * np.pi * (10 * np.arange(1500) / 128 + rng.random((12, 2, 1))))
    frames = [pd.DataFrame(x.T).add_prefix("E") for x in X]
    found = pd.DataFrame(run_test(frames, make_labels(12, 12), sfreq=128).findings)
    assert set(found.channel) == set(found.channel[:2]) == {"E5", "E20"}
    for row in found[:2].itertuples():
        assert row.kind == "rhythm" and row.low < 10 < row.high and row.effect > 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_coupling_has_its_lag_and_sign(sign, rng):
    X = rng.normal(size=(14, 4, 1000))
    X[7:, 3, 5:] = 0.8 * X[7:, 3, 5:] + sign * 0.6 * X[7:, 1, :-5]
    top = run_test(X, make_labels(7, 7)).findings[0]
    assert (top.channel, top.other_channel, top.kind, top.lag) == (1, 3, "coupling", 5)
    assert top.effect * sign > 0


def test_gain_in_one_channel_is_one_row(rng):
    X = rng.normal(size=(16, 3, 1000))
    X[8:, 1] *= 2
    found = run_test(X, make_labels(8, 8)).findings
    assert [(x.channel, x.other_channel, x.kind) for x in found] == [(1, None, "spread")]
    assert not run_test(X, make_labels(8, 8), standardize=True).reject


def test_effect_of_half_an_sd(rng):
    X = rng.normal(size=(15, 3000)) + 0.5 * (make_labels(5, 5, 5) == 2)[:, None]
    top = run_test(X, make_labels(5, 5, 5)).findings[0]
    assert top.kind == "level" and top.effect == pytest.approx(0.197, abs=0.02)


def test_exhaustive_permutations_give_an_exact_level(rng):
    X = rng.normal(size=(8, 300))
    pvalues = np.array(
        [run_test(X, np.isin(range(8), x)).pvalue for x in itertools.combinations(range(8), 4)]
    )
    assert pvalues.min() >= 2 / 70
    assert all(np.mean(pvalues <= p) == pytest.approx(p) for p in pvalues)


def test_a_result_repeats_on_any_threads(X):
    first = td.group_test(X, make_labels(6, 6), rng=1, n_resamples=499, n_jobs=1)
    again = td.group_test(
        X, make_labels(6, 6), rng=1, n_resamples=499, **{**first.options, "n_jobs": 3}
    )
    assert np.array_equal(first.null_distribution, again.null_distribution)
    assert repr(first) == repr(again) and repr(first.findings) == repr(again.findings)
    assert first.pvalue == (1 + np.sum(first.null_distribution >= first.statistic)) / 500


def test_a_small_alpha_takes_more_resamples(rng):
    X = [laws.ar(phi)(300, rng) for phi in [0] * 14 + [0.7] * 14]
    result = td.group_test(X, make_labels(14, 14), alpha=8e-5, rng=0)
    assert result.reject and len(result.null_distribution) > 100_000


def test_gaps_pieces_and_short_recordings(X, rng):
    X[0][rng.random(600) < 0.2] = np.nan
    X[1], X[7], X[8] = td.Pieces(np.split(X[1], 10)), X[7][:3], np.tile(X[8], 5)
    assert run_test(X, make_labels(6, 6)).reject


def test_constant_recordings_do_not_differ():
    result = run_test(np.ones((10, 100)), make_labels(5, 5))
    assert result.pvalue == 1 and not len(result.findings)


def test_labels_of_any_type(X):
    expected = run_test(X, make_labels(6, 6))
    words, names = ["low"] * 6 + ["high"] * 6, [f"s{index}" for index in range(12)]
    ordered = pd.Series(pd.Categorical(words, ["unused", "low", "high"]), names)
    named = dict(zip(names, X, strict=True))
    for series, groups in [
        (X, ordered),
        (named, ordered.iloc[::-1]),
        (named, dict(zip(names, make_labels(6, 6), strict=True))),
        (X, [("a", 1)] * 6 + [2.5] * 6),
    ]:
        assert repr(run_test(series, groups).findings) == repr(expected.findings)
    result = run_test(X, words)
    assert result.groups == ("high", "low")
    assert result.findings[0].effect == -expected.findings[0].effect


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"groups": [0, 1]}, ValueError, "groups has 2 label.*12 series"),
        ({"groups": ["a"] * 12}, ValueError, "at least two"),
        ({"groups": "aaaaaabbbbbb"}, TypeError, "flat sequence"),
        ({"groups": np.zeros((12, 2))}, TypeError, "flat sequence"),
        ({"groups": [[0]] * 12}, TypeError, "one label per series"),
        ({"groups": {0: "a"}}, TypeError, "have names"),
        ({"groups": np.r_[make_labels(6, 5), np.nan]}, ValueError, r"no label for X\[11\]"),
        ({"groups": pd.array([*make_labels(6, 5), None])}, ValueError, r"no label for X\[11\]"),
        ({"groups": make_labels(1, 11)}, ValueError, "smallest possible p-value is 0.0833"),
        ({"subjects": range(5)}, ValueError, "subjects has 5"),
        ({"subjects": list("abcdefabcdef")}, ValueError, "'a' is in both 0 and 1.*paired=True"),
        ({"subjects": np.arange(12) // 2}, ValueError, "groups of 3 and 3.* 0.1,"),
        ({"paired": True}, ValueError, "needs subjects"),
        ({"paired": True, "subjects": list("abcdefabcdea")}, ValueError, "'f' has no recording"),
        ({"paired": True, "subjects": list("abcdeaabcdea")}, ValueError, "5 paired.*0.0625"),
        ({"n_resamples": 9}, ValueError, "at least 19"),
        ({"lags": (400,)}, ValueError, "lags must be under 300"),
        ({"depth": 3}, TypeError, "no effect"),
    ],
)
def test_messages(arguments, error, message, X):
    with pytest.raises(error, match=message):
        td.group_test(X, **{"groups": make_labels(6, 6), **arguments})
