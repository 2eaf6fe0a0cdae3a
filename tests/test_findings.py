"""Findings: each measure against a plain formula, and which rows each procedure reports."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import teledist as td
from teledist._options import Options
from teledist._stats.candidates import Candidate
from teledist._stats.findings import find_differences
from teledist._stats.measures import FULL_BAND, Measure, Summary, compute_scores
from teledist._stats.samples import Sample
from teledist._stats.unit_comparison import MeasuredSample, UnitComparison, adjust_holm


def draw_ar(rng, step_count, phi=0.5):
    noise = rng.normal(size=step_count + 500)
    return signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise)[500:]


def draw_tone(rng, step_count, period):
    return np.sin(2 * np.pi * (np.arange(step_count) / period + rng.random()))


def measure_series(x, *measures):
    (series,) = Options().series(x=x)
    return Summary.from_measures(series, series.get_whole_segments(), measures).get_values(
        measures
    )[0]


def compare_groups(draw_first, draw_second, count=12, **options):
    X = [draw() for draw in [draw_first] * count + [draw_second] * count]
    return td.group_test(
        X, np.arange(2 * count) >= count, n_resamples=199, rng=0, **options
    ).findings


def compare_series(draw_first, draw_second):
    return td.homogeneity_test(draw_first(), draw_second(), rng=0).findings


def compare_segments(draw_first, draw_second):
    return td.change_points(np.concatenate([draw_first(), draw_second()], axis=-1), 1).findings


def compare_with_baseline(draw_first, draw_second):
    monitor = td.Monitor(np.concatenate([draw_first() for _ in range(5)], axis=-1))
    return monitor.update(draw_second())[0].findings


def compare_with_inliers(draw_first, draw_second):
    return td.TelescopeNovelty().fit([draw_first() for _ in range(24)]).findings(draw_second())


def compare_classes(draw_first, draw_second):
    X = [draw() for draw in [draw_first, draw_second] * 12]
    return td.TelescopeClassifier().fit(X, [0, 1] * 12).findings_


# Those that see both samples whole; a monitor measures only the steps up to its alarm.
BATCH_PROCEDURES = [
    compare_series,
    compare_groups,
    compare_segments,
    compare_with_inliers,
    compare_classes,
]
PROCEDURES = [*BATCH_PROCEDURES, compare_with_baseline]


@pytest.mark.parametrize("gap_share", [0, 0.1])
def test_moments_and_correlations_match_scipy(gap_share, rng):
    x = 50 + rng.gamma(2, size=(2, 999))
    x[1] += np.roll(x[0], 3)
    x[0, 1:-1][rng.random(997) < gap_share] = np.nan
    observed = x[0][~np.isnan(x[0])]
    expected = {
        Measure("mean", 0): observed.mean(),
        Measure("sd", 0): observed.std(),
        Measure("skewness", 0): stats.skew(observed),
        Measure("kurtosis", 0): stats.kurtosis(observed),
        Measure("extreme", 0): observed.max(),
        Measure("extreme", 0, is_minimum=True): observed.min(),
    }
    assert measure_series(x, *expected) == pytest.approx(list(expected.values()))
    first, second = map(pd.Series, x)
    correlations = Measure("cross_correlation", 0, 1, lag=3), Measure("autocorrelation", 1, lag=2)
    pearson = [first.corr(second.shift(-3)), second.autocorr(2)]
    assert measure_series(x, *correlations) == pytest.approx(pearson, abs=1e-3)


@pytest.mark.parametrize("step_count", [1000, 1001])
def test_band_power_integrates_the_tukey_periodogram(step_count, rng):
    x = 7 + 3 * draw_ar(rng, step_count)
    _, density = signal.periodogram(x, window=("tukey", 0.5))
    band = 49.5 / step_count, 120.5 / step_count
    power, share = measure_series(
        x, *(Measure(name, 0, band=band) for name in ("band_power", "relative_band_power"))
    )
    assert power == pytest.approx(density[50:121].sum() / step_count, rel=0.005)
    assert share == pytest.approx(density[50:121].sum() / density.sum(), rel=0.005)


@pytest.mark.parametrize("phi", [0, 0.98])
def test_gaps_do_not_bias_band_power(phi, rng):
    x = draw_ar(rng, 40_000, phi)
    bands = [Measure("band_power", 0, band=band) for band in [(0.3, 0.5), (0.01, 0.05), FULL_BAND]]
    gappy = np.array([np.where(rng.random(len(x)) < 0.2, np.nan, x), x])
    assert measure_series(gappy, *bands) == pytest.approx(measure_series(x, *bands), rel=0.15)


def test_gross_outliers_count_only_as_extremes(rng):
    x = rng.normal(size=300)
    measures = Measure("mean", 0), Measure("sd", 0), Measure("kurtosis", 0), Measure("extreme", 0)
    expected = [x.mean(), x.std(), stats.kurtosis(x), 1e300]
    assert measure_series(np.r_[x, 1e300, -999], *measures) == pytest.approx(expected)


def test_unit_test_matches_scipy(rng):
    first, second = rng.standard_t(3, size=(16, 5)), 1 + 3 * rng.normal(size=(24, 5))
    sample = MeasuredSample(None, np.arange(16))
    pvalues = UnitComparison(sample, sample).test_columns(first, second, 0.0).pvalues
    expected = stats.ttest_ind(first, second, equal_var=False, trim=1 / 8).pvalue
    assert pvalues == pytest.approx(expected)
    assert adjust_holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_effect_is_the_kolmogorov_smirnov_distance(rng):
    x = np.r_[rng.normal(size=3000), rng.normal(0.5, 1, 3000)]
    result = td.change_points(x, 1)
    before, after = np.split(x, result.locations)
    row = result.findings[0]
    assert (row.reference_value, row.value) == pytest.approx((before.mean(), after.mean()))
    assert row.effect == pytest.approx(stats.ks_2samp(before, after).statistic)


def test_ties_do_not_inflate_the_effect_of_a_correlation(rng):
    measure = Measure("autocorrelation", 0, lag=1)
    first, second = (
        compute_scores(measure, 1.0 * (rng.random((1, 5000)) < 0.5))[:-1] for _ in range(2)
    )
    assert stats.ks_2samp(first, second).statistic < 0.04


def test_level_shifts_have_signs_and_values_in_order(rng):
    findings = td.change_points(np.repeat([100.0, 106, 100], 100) + rng.normal(size=300)).findings
    assert findings.measure.tolist() == ["mean", "mean"] and findings.change.tolist() == [0, 1]
    assert findings.value == pytest.approx([106, 100], abs=0.4)
    assert findings.effect == pytest.approx([1, -1], abs=0.03)


@pytest.mark.parametrize("compare", PROCEDURES)
@pytest.mark.parametrize("scale", [1, 1e200])
def test_level_shift_is_one_mean_row(compare, scale, rng):
    (row,) = compare(
        lambda: scale * (716 + 99 * draw_ar(rng, 2000)),
        lambda: scale * (617 + 99 * draw_ar(rng, 2000)),
    )
    assert (row.measure, row.kind) == ("mean", "level")
    assert [row.reference_value / scale, row.value / scale] == pytest.approx([716, 617], abs=35)
    assert row.effect == pytest.approx(-0.383, abs=0.15)


@pytest.mark.parametrize("compare", PROCEDURES)
def test_gain_is_one_sd_row(compare, rng):
    (row,) = compare(lambda: rng.uniform(-3, 3, 2000), lambda: rng.uniform(-1.5, 1.5, 2000))
    assert row.measure == "sd" and row.effect == pytest.approx(-0.25, abs=0.1)
    assert [row.reference_value, row.value] == pytest.approx([3**0.5, 3**0.5 / 2], rel=0.15)


@pytest.mark.parametrize("compare", BATCH_PROCEDURES)
@pytest.mark.parametrize("period", [7, 60])
def test_rhythm_is_one_band_that_contains_it(compare, period, rng):
    (row,) = compare(
        lambda: draw_ar(rng, 3000), lambda: draw_ar(rng, 3000) + draw_tone(rng, 3000, period)
    )
    assert row.measure == "band_power" and row.low <= 1 / period <= row.high and row.effect > 0
    assert row.value - row.reference_value == pytest.approx(0.5, rel=0.25)


@pytest.mark.parametrize("compare", PROCEDURES)
def test_coupling_has_its_lag_and_correlation(compare, rng):
    def draw_coupled():
        x = rng.normal(size=(2, 2000))
        return np.array([0.6 * x[0] - 0.8 * np.roll(x[1], 3), x[1]])

    (row,) = compare(lambda: rng.normal(size=(2, 2000)), draw_coupled)
    assert (row.measure, row.channel, row.other_channel, row.lag) == ("cross_correlation", 1, 0, 3)
    assert [row.reference_value, row.value] == pytest.approx([0, -0.8], abs=0.12)
    assert row.effect == pytest.approx(-0.185, abs=0.06)


@pytest.mark.parametrize("compare", BATCH_PROCEDURES)
def test_change_of_dynamics_reports_the_autocorrelation(compare, rng):
    findings = compare(lambda: draw_ar(rng, 3000, 0), lambda: draw_ar(rng, 3000, 0.6))
    (row,) = findings[findings.measure == "autocorrelation"]
    assert [row.reference_value, row.value] == pytest.approx([0, 0.6**row.lag], abs=0.06)
    assert set(findings.kind) == {"rhythm"}


@pytest.mark.parametrize("compare", BATCH_PROCEDURES)
def test_gross_outlier_does_not_hide_a_gain(compare, rng):
    def draw_with_outlier():
        return np.where(np.arange(2000) == rng.integers(2000), 1e9, draw_ar(rng, 2000))

    (row,) = compare(draw_with_outlier, lambda: 2 * draw_ar(rng, 2000))
    assert row.measure == "sd" and [row.reference_value, row.value] == pytest.approx(
        [1, 2], rel=0.1
    )


@pytest.mark.parametrize("compare", BATCH_PROCEDURES)
def test_symbols_are_reported_by_their_shares(compare, rng):
    shares = [0.5, 0.3, 0.2], [0.2, 0.3, 0.5]
    findings = compare(*(lambda p=p: rng.choice(list("abc"), 2000, p=p) for p in shares))
    assert set(findings.measure) == {"symbol_share"}
    values = dict(zip(findings.channel, findings.value, strict=True))
    assert values == pytest.approx({"a": 0.2, "c": 0.5}, abs=0.04)


@pytest.mark.parametrize(
    ("gain_sd", "options", "measure"),
    [
        (0.1, {}, "band_power"),
        (1.5, {}, "relative_band_power"),
        (0.1, {"standardize": True}, "relative_band_power"),
    ],
)
def test_rise_in_one_band_is_no_fall_in_others_and_no_level(gain_sd, options, measure, rng):
    band_pass = signal.butter(4, [9, 11], "band", fs=128, output="sos")
    high_pass = signal.butter(4, 1, "high", fs=128, output="sos")

    def draw_eeg(amplitude):
        x = draw_ar(rng, 4000, 0.8) + amplitude * signal.sosfilt(band_pass, rng.normal(size=4000))
        return rng.lognormal(0, gain_sd) * signal.sosfiltfilt(high_pass, x)

    (row,) = compare_groups(lambda: draw_eeg(2), lambda: draw_eeg(4), 16, sfreq=128, **options)
    assert row.measure == measure and row.low < 10 < row.high and row.value > row.reference_value


def test_one_faulty_subject_does_not_hide_a_difference(rng):
    X = rng.normal(size=(24, 500)) + (np.arange(24) >= 12)[:, None]
    X[0] += 1e6
    (collection,) = Options().collections(X=X)
    samples = [Sample(x, np.arange(12)) for x in np.split(collection.get_whole_segments(), 2)]
    (row,) = find_differences(collection, samples, [Candidate(Measure("mean", 0), 0)], alpha=0.01)
    assert [row.reference_value, row.value] == pytest.approx([X[1:12].mean(), X[12:].mean()])


def test_three_groups_report_a_gain_once(rng):
    X = rng.normal(size=(18, 1000)) * np.repeat([1, 1, 2], 6)[:, None]
    (row,) = td.group_test(X, np.arange(18) // 6, n_resamples=199, rng=0).findings
    assert row.measure == "sd" and [row.reference_value, row.value] == pytest.approx(
        [1, 2], rel=0.05
    )


def test_forced_change_in_noise_has_no_row(rng):
    assert not len(td.change_points(rng.normal(size=2000), 1).findings)


def test_inliers_seldom_have_rows(rng):
    model = td.TelescopeNovelty().fit(rng.normal(size=(39, 500)))
    assert np.mean([len(model.findings(x)) > 0 for x in rng.normal(size=(40, 500))]) <= 0.15


def test_regressor_compares_low_with_high_targets(rng):
    targets = np.linspace(1, 4, 30)
    row = (
        td.TelescopeRegressor()
        .fit(targets[:, None] * rng.normal(size=(30, 500)), targets)
        .findings_[0]
    )
    assert row.measure == "sd" and 0.5 < row.importance <= 1 and np.isnan(row.start)
    assert [row.reference_value, row.value] == pytest.approx(
        [targets[:10].mean(), targets[20:].mean()], rel=0.05
    )


def test_classes_that_differ_in_timing_name_the_segment(rng):
    X, y = rng.normal(size=(40, 160)), np.arange(40) % 2
    X[y == 0, 40:50] += 3
    X[y == 1, 110:120] += 3
    row = td.TelescopeClassifier().fit(X, y).findings_[0]
    segment = X[:, round(160 * row.start) : round(160 * row.stop)]
    assert row.measure == "mean"
    assert [row.reference_value, row.value] == pytest.approx(
        [segment[y == k].mean() for k in (0, 1)]
    )


def test_findings_ignore_later_writes_to_the_input(rng):
    X = rng.normal(size=(12, 2, 500)) + 5 * (np.arange(12) >= 6)[:, None, None]
    stream = np.concatenate(X[5:7], axis=-1)
    results = td.group_test(X, np.arange(12) >= 6, rng=0), td.change_points(stream)
    X[:], stream[:] = 0, 0
    for result in results:
        assert result.findings.value == pytest.approx([5, 5], abs=0.2)


def test_pickled_result_holds_findings_but_no_series(rng):
    result = td.change_points(np.repeat([0, 5], 20_000) + rng.normal(size=40_000))
    assert len(stored := pickle.dumps(result)) < 40_000
    assert repr(pickle.loads(stored).findings) == repr(result.findings) != "no findings"


def test_repr_resolves_close_values_and_omits_empty_columns(rng):
    header, row = repr(
        td.change_points(np.repeat([1e6, 1e6 + 2], 100) + 0.01 * rng.normal(size=200)).findings
    ).splitlines()
    assert header.split() == [
        "change",
        "channel",
        "measure",
        "reference_value",
        "value",
        "effect",
        "pvalue",
    ]
    assert row.split()[3:5] == ["1000000", "1000002"]
