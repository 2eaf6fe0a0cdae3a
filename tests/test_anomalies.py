"""Anomalies inside one recording."""

import pickle
from datetime import timedelta

import laws
import numpy as np
import pandas as pd
import pytest

import teledist as td


def list_intervals(result):
    return sorted(result.intervals[["start", "stop"]].tolist())


def assert_one_interval(result, start, stop, tolerance):
    assert np.ravel(list_intervals(result)) == pytest.approx([start, stop], abs=tolerance)
    assert start - tolerance <= result.scores.argmax() < stop + tolerance


def make_wave(step_count, period=50, amplitude=8):
    return amplitude * np.sin(2 * np.pi * np.arange(step_count) / period)


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize(
    ("kind", "length", "tolerance", "measures"),
    [
        ("spike", 1, 0, {"extreme"}),
        ("stuck", 60, 8, {"sd"}),
        ("burst", 200, 50, {"sd", "band_power"}),
        ("shift", 200, 70, {"mean"}),
        ("skipped period", 50, 35, {"sd", "band_power"}),
    ],
)
def test_each_kind_is_one_interval(kind, length, tolerance, measures, has_baseline, rng):
    x = laws.ar(0.6)(10_000, rng) + (kind == "skipped period") * make_wave(10_000)
    part = x[7000 : 7000 + length]
    part[:] = {
        "spike": part + 20,
        "stuck": part[0],
        "burst": 4 * part,
        "shift": part + 3,
        "skipped period": part - make_wave(length),
    }[kind]
    result = td.find_anomalies(x[5000:], x[17:5000] if has_baseline else None)
    assert_one_interval(result, 2000, 2000 + length, tolerance)
    assert result.intervals[0].pvalue < 0.01 and result.findings[0].measure in measures


def test_stationary_processes_have_few_intervals(rng):
    processes = [*laws.NULLS.values(), *laws.SLOW_NULLS.values()] * 2
    found = [len(td.find_anomalies(process(3000, rng)).intervals) > 0 for process in processes]
    assert np.mean(found) < 0.1


def test_equal_anomalies_do_not_mask_each_other(rng):
    x, starts = laws.ar(0.9)(5000, rng), 100 + 240 * np.arange(20) + rng.integers(0, 100, 20)
    x[starts[:, None] + np.arange(5)] += 25 * x.std()
    assert np.array(list_intervals(td.find_anomalies(x))) == pytest.approx(
        np.column_stack([starts, starts + 5]), abs=4
    )


def test_anomalies_of_the_baseline_hide_none(rng):
    baseline, x = rng.normal(size=(2, 3000))
    baseline[[500, 1500]], x[700] = 1e30, 15
    assert list_intervals(td.find_anomalies(x, baseline)) == [(700, 701)]


@pytest.mark.parametrize("has_baseline", [False, True])
def test_single_steps_rank_first_under_season_and_trend(has_baseline, rng):
    x = make_wave(1500, 24) + 0.1 * np.arange(1500) + 0.3 * rng.normal(size=1500)
    x[[700, 1000, 1300]] += [5, -5, 5]
    result = td.find_anomalies(x, x[:500] if has_baseline else None)
    assert sorted(np.argsort(-result.scores)[:3]) == [700, 1000, 1300]
    assert result.intervals.start.tolist() == pytest.approx(result.intervals.stop - 1, abs=8)
    assert len(result.intervals) == 3


def test_changed_shape_of_one_cycle_scores_highest(rng):
    phases = np.cumsum(1 + 0.05 * laws.ar(0.99)(20_000, rng) / 7) / 80 % 1
    x = np.exp(-8 * phases) * np.sin(20 * phases) + 0.01 * rng.normal(size=20_000)
    x[15_000:15_080] = x[15_000:15_080][::-1]
    assert 14_950 < td.find_anomalies(x, x[:5000]).scores.argmax() < 15_130


def test_broken_relation_between_channels_is_found(rng):
    x = rng.normal(size=4000) + 0.1 * rng.normal(size=(3, 4000))
    x[2, 2000:2100] = rng.normal(size=100)
    result = td.find_anomalies(x)
    assert_one_interval(result, 2000, 2100, 30)
    assert (result.findings[0].measure, result.findings[0].other_channel) == (
        "cross_correlation",
        2,
    )


def test_frame_gives_times_names_and_units(rng):
    index = pd.date_range("2024-01-01", periods=24 * 60, freq="h", tz="Europe/Paris")
    load = 50 + make_wave(len(index), 24, 30) + rng.normal(size=len(index))
    frame = pd.DataFrame({"noise": rng.normal(size=len(index)), "load": load}, index)
    frame.iloc[24 * 55 + 18, 1] += 40
    result = td.find_anomalies(frame[-200:], frame[:-200], period=timedelta(days=1))
    (interval,), row = result.intervals, result.findings[0]
    assert interval.start_time == interval.stop_time == index[24 * 55 + 18]
    assert (row.interval, row.channel, row.measure) == (0, "load", "extreme")
    assert (row.reference_value, row.value) == pytest.approx((20, 60), abs=4)
    assert repr(pickle.loads(pickle.dumps(result)).findings) == repr(result.findings)


@pytest.mark.parametrize("missing_share", [0, 0.3])
def test_gaps_count_as_steps_and_score_zero(missing_share, rng):
    x = make_wave(6000) + rng.normal(size=6000)
    x[rng.random(6000) < missing_share] = np.nan
    x[:30] = x[1000:1777] = x[-40:] = np.nan
    x[4000] = 40
    result = td.find_anomalies(x)
    assert_one_interval(result, 4000, 4001, 16 if missing_share else 0)
    assert np.array_equal(result.scores == 0, np.isnan(x))


def test_pieces_count_end_to_end(rng):
    pieces = np.array([laws.ar(0.9)(200, rng) for _ in range(30)])
    pieces[7, 199] = 60
    result = td.find_anomalies(td.Pieces(pieces))
    assert len(result.scores) == 6000 and list_intervals(result) == [(1599, 1600)]


def test_repeat_of_one_symbol_is_found(rng):
    symbols = rng.choice(list("ACGT"), 5000)
    symbols[3000:3150] = "G"
    result = td.find_anomalies("".join(symbols))
    assert_one_interval(result, 3000, 3150, 30)
    assert "symbol_share" in result.findings.measure


@pytest.mark.parametrize("window", [1, 2, 5, 100])
def test_given_window_is_the_only_length(window, rng):
    x = rng.normal(size=5000)
    x[2500 : 2500 + window] += 15
    result = td.find_anomalies(x, window=window)
    assert_one_interval(result, 2500, 2500 + window, window + 1)


def test_units_and_threads_do_not_matter(rng):
    x = rng.normal(size=(3, 3000))
    x[1, 900] = 20
    expected = td.find_anomalies(x, n_jobs=1)
    for scale in (1, 2.0**-600, 2.0**600):
        result = td.find_anomalies(scale * x, n_jobs=3)
        assert np.array_equal(result.scores, expected.scores)
        assert list_intervals(result) == [(900, 901)] and result.findings[0].channel == 1


def test_constant_series_and_baselines():
    result = td.find_anomalies(np.ones(100))
    assert not result.scores.any() and not len(result.intervals) and not len(result.findings)
    assert list_intervals(td.find_anomalies([0, 0, 5, 0], np.zeros(500))) == [(2, 3)]


def test_long_recording_is_scored_across_parts_with_progress(rng):
    x, calls = rng.normal(size=140_000), []
    x[131_060:131_160] *= 5
    result = td.find_anomalies(x, progress=lambda done, total: calls.append((done, total)))
    assert_one_interval(result, 131_060, 131_160, 30)
    assert calls[-1] == (140_000, 140_000) and calls == sorted(calls)


def test_short_random_inputs_give_finite_scores(rng):
    for _ in range(60):
        channel_count, length = rng.choice([1, 2]), rng.choice([1, 2, 9, 70, 300])
        baseline = rng.standard_t(1, (channel_count, rng.integers(70, 400))).round(
            rng.choice([-2, 0, 5])
        )
        baseline[rng.random(baseline.shape) < rng.choice([0, 0.1])] = np.nan
        result = td.find_anomalies(
            1e6 * rng.normal(size=(channel_count, length)), baseline, time_axis=-1
        )
        assert result.scores.shape == (length,) and np.isfinite(result.scores).all()
        assert set(result.findings.interval) <= set(range(len(result.intervals)))


@pytest.mark.parametrize(
    ("shapes", "keywords", "message"),
    [
        ([20], {}, "x has 20 step.* at least 48"),
        ([500, 20], {}, "baseline has 20 step"),
        ([(2, 500), (3, 500)], {}, "channel"),
        (
            [500],
            {"window": 200},
            "window is 200 steps, but the 500 steps of x must hold it 4 times",
        ),
        ([50, 500], {"window": 100}, "window is 100 steps, but x has 50"),
        ([500], {"window": 0}, "window"),
        ([500], {"alpha": 2}, "alpha"),
        ([500], {"period": 400}, "period is 400 steps"),
        ([500], {"depth": 3}, "depth"),
    ],
)
def test_invalid_arguments_are_named(shapes, keywords, message, rng):
    with pytest.raises((TypeError, ValueError), match=message):
        td.find_anomalies(*(rng.normal(size=shape) for shape in shapes), **keywords)
