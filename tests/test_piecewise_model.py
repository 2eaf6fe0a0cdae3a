"""Change points under seasons, trends, outliers, rounding and gaps; and their states."""

import itertools
import tracemalloc

import laws
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import teledist as td
from teledist._procedures.change_points.states import _find_best_path

pytestmark = pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")

EDGES = [700, 1500, 2100]
STEPS = np.arange(3000)
IS_ODD = np.searchsorted(EDGES, STEPS, "right") % 2 == 1
CHANGES = {
    "none": lambda x, rng: x,
    "level": lambda x, rng: x + 6 * IS_ODD,
    "slope": lambda x, rng: x + np.where(IS_ODD, 0.05, -0.05).cumsum(),
    "scale": lambda x, rng: x * (1 + 3 * IS_ODD),
    "autocorrelation": lambda x, rng: np.where(IS_ODD, laws.ar(-0.5)(3000, rng), x),
}
NUISANCES = {
    "season": lambda x, rng: x + 9 * np.exp(np.sin(2 * np.pi * STEPS / 30.4 + rng.random())),
    "trend": lambda x, rng: x + STEPS / 150,
    "outliers": lambda x, rng: x + np.isin(STEPS, rng.integers(3000, size=3)) * -999,
    "rounding": lambda x, rng: x.round(),
    "gaps": lambda x, rng: np.where((rng.random(3000) < 0.03) | (STEPS // 100 == 3), np.nan, x),
}


def has_locations(x, expected, tolerance, **options):
    found = td.change_points(x, **options).locations
    return len(found) == len(expected) and bool(np.all(np.abs(found - expected) <= tolerance))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("nuisances", [*([x] for x in NUISANCES), list(NUISANCES)], ids="+".join)
def test_changes_under_nuisances(change, nuisances, rng):
    def draw_series():
        x = CHANGES[change](laws.ar(0.4)(3000, rng), rng)
        for name in nuisances:
            x = NUISANCES[name](x, rng)
        return x

    expected = [] if change == "none" else EDGES
    assert sum(has_locations(draw_series(), expected, 60) for _ in range(6)) >= 5


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_stuck_sensor(nuisance, rng):
    x = NUISANCES[nuisance](laws.ar(0.4)(3000, rng), rng)
    x[1000:1200] = x[999]
    result = td.change_points(x)
    assert result.locations == pytest.approx([1000, 1200], abs=8)
    assert result.findings[0].measure == "sd" and result.findings[0].value < 0.2


@pytest.mark.parametrize(
    "draw_series",
    [
        lambda rng: laws.ar(0.99)(3000, rng).round(),
        lambda rng: np.maximum(laws.ar(0.9)(3000, rng) - 1, 0),
        lambda rng: rng.poisson(0.03, 3000),
        lambda rng: rng.normal(size=200).repeat(24),
        lambda rng: rng.normal(size=3000) + 8 * (STEPS // 24 % 7 >= 5),
    ],
    ids=["rounded", "rectified", "sparse", "held", "weekends"],
)
def test_ties_and_sharp_seasons_are_no_changes(draw_series, rng):
    assert sum(has_locations(draw_series(rng), [], 0) for _ in range(10)) >= 9


@pytest.mark.parametrize("poles", [[1], [1, -1.2, 0.6]], ids=["white", "AR(2)"])
@pytest.mark.parametrize("gain, shift", [(5, 0), (1, 12)])
def test_many_changes(poles, gain, shift, rng):
    lengths = rng.integers(300, 600, 61)
    is_odd = np.repeat(np.arange(61) % 2 == 1, lengths)
    x = (
        lfilter([1], poles, rng.normal(size=len(is_odd))) * np.where(is_odd, gain, 1)
        + shift * is_odd
    )
    for count in None, 60:
        assert has_locations(x, lengths.cumsum()[:-1], 40, n_changes=count)


def test_dense_and_regular_shifts(rng):
    for lengths, shift in (rng.integers(15, 45, 101), 20), (np.full(101, 200), 6):
        x = np.repeat(shift * (np.arange(101) % 2), lengths) + rng.normal(size=lengths.sum())
        assert has_locations(x, lengths.cumsum()[:-1], 2)


def test_twenty_values():
    assert has_locations(
        np.repeat([20, 105, 43], [6, 7, 7]) + np.sin(np.arange(20) ** 2), [6, 13], 0
    )


def test_extreme_first_value_after_a_jump():
    x = [19, 19.2, 20, 20.1, 18, 19, 119, 106, 112, 101, 116, 117, 99, 40, 41, 44, 40, 41, 40.5, 42]
    assert has_locations(x, [6, 13], 0)


def test_slow_oscillation_that_starts(rng):
    slow = laws.resonant(80, 0.98)(1000, rng)
    x = np.where(np.arange(1000) < 250, laws.ar(0.9)(1000, rng) * 2, slow)
    assert has_locations(x, [250], 40)


def test_given_period_needs_only_a_few_cycles(rng):
    hours = np.arange(4 * 168)
    values = 20 * np.sin(2 * np.pi * hours / 168) ** 3 + 5 * (hours >= 400) + rng.normal(size=672)
    x = pd.Series(values, pd.date_range("2025", periods=672, freq="h"))
    for period in 168, pd.Timedelta("7D"), [np.timedelta64(1, "W"), 24]:
        assert has_locations(x, [400], 2, period=period)


def test_findings_give_the_fitted_lines(rng):
    x = NUISANCES["season"](100 + 0.01 * STEPS + 8 * (STEPS >= 1000), rng) + rng.normal(size=3000)
    x += 0.04 * np.maximum(STEPS - 2000, 0)
    jump, kink = td.change_points(x).findings
    assert (jump.measure, jump.value - jump.reference_value) == ("mean", pytest.approx(8, abs=0.5))
    assert (kink.measure, kink.change) == ("slope", 1)
    assert (kink.reference_value, kink.value) == pytest.approx((0.01, 0.05), abs=0.001)


def test_input_is_not_changed(rng):
    x = NUISANCES["outliers"](CHANGES["level"](rng.normal(size=3000), rng), rng)
    original = x.copy()
    assert len(td.change_points(x).findings) and np.array_equal(x, original)


def test_states_ignore_trend_season_and_artifact(rng):
    x = CHANGES["level"](rng.normal(size=3000), rng)
    for name in "season", "trend", "outliers":
        x = NUISANCES[name](x, rng)
    assert td.change_points(x).states.tolist() == [0, 1, 0, 1]
    x = np.r_[laws.ar(0.5)(9000, rng), 20 * rng.normal(size=900), laws.ar(0.7)(9000, rng)]
    assert td.change_points(x).states.tolist() == [0, 1, 2]


def test_n_states_groups_segments(rng):
    x = np.repeat([0, 5, 40, 45, 0, 40], 600) + rng.normal(size=3600)
    result = td.change_points(x, n_states=2)
    assert result.states.tolist() == [0, 0, 1, 1, 0, 1]
    assert result.locations == pytest.approx(np.arange(600, 3600, 600), abs=2)
    assert td.change_points(x, n_states=1).states.tolist() == [0] * 6
    assert len(set(td.change_points(rng.normal(size=500), n_states=3).states)) == 3


def test_best_path_matches_enumeration(rng):
    def compute_cost(path):
        return costs[range(6), path].sum() + penalties[1:] @ (np.diff(path) != 0)

    for _ in range(10):
        costs, penalties = rng.random((6, 3)), rng.random(6) * (rng.random(6) < 0.7)
        expected = min(map(compute_cost, itertools.product(range(3), repeat=6)))
        assert compute_cost(_find_best_path(costs, penalties)) == pytest.approx(expected)


def test_memory_is_linear_in_the_number_of_changes(rng):
    lengths = rng.integers(30, 90, 4001)
    x = np.repeat(20 * (np.arange(4001) % 2), lengths) + rng.normal(size=lengths.sum())
    tracemalloc.start()
    result = td.change_points(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(result.locations, lengths.cumsum()[:-1])
    assert peak < 4 * 4001**2  # Half of a matrix of the segments.
