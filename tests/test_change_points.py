"""Change points: the partition against a reference, the level, the power and the locations."""

import functools
import itertools

import laws
import numpy as np
import pandas as pd
import pytest
from scipy.stats import f

import teledist as td
from teledist import _core
from teledist._stats import prewhitening

STATIONARY = laws.SLOW_NULLS | {
    "i.i.d.": laws.white(),
    "AR(0.9)": laws.ar(0.9),
    "GARCH": laws.garch,
    "t(2)": laws.NULLS["t(2)"],
    **{f"period {period}": laws.seasonal(period) for period in (12, 100, 312.5)},
}


def draw_ar_regimes(phis, steps, rng):
    return np.concatenate([laws.ar(phi)(steps, rng) for phi in phis])


def measure_accuracy(draw_case, tolerance, runs, rng, given=False):
    cases = [draw_case(rng) for _ in range(runs)]
    found = [(td.change_points(x, len(c) if given else None).locations, c) for x, c in cases]
    return np.mean([len(a) == len(b) and np.abs(a - b).max() <= tolerance for a, b in found])


@pytest.mark.parametrize("seed", range(10))
def test_partitions_minimize_squared_error(seed):
    rng = np.random.default_rng(seed)
    rows, allowed, min_length = (
        rng.integers(0, 3, (19, 2)) * 1.0,
        rng.random(19) < 0.8,
        1 + seed % 3,
    )

    def compute_error(splits):
        if np.diff([0, *splits, 19]).min() < min_length or not allowed[list(splits)].all():
            return np.inf
        return sum(((part - part.mean(axis=0)) ** 2).sum() for part in np.split(rows, splits))

    found = _core.find_partitions((rows @ rows.T).astype(np.float32), allowed, min_length, 3)
    best = [min(map(compute_error, itertools.combinations(range(1, 19), k))) for k in (1, 2, 3)]
    assert list(map(compute_error, found)) == pytest.approx(best)


@pytest.mark.parametrize("min_length", [1, 2])
def test_partitions_match_reference_recursion(min_length, rng):
    rows = rng.integers(0, 3, (40, 2)).astype(np.float32)

    def compute_error(part):
        return ((part - part.mean(axis=0)) ** 2).sum() if len(part) >= min_length else np.inf

    @functools.cache
    def compute_min_error(start, splits):
        rest = (
            compute_error(rows[start:x]) + compute_min_error(x, splits - 1)
            for x in range(start + 1, 40)
        )
        return min(rest, default=np.inf) if splits else compute_error(rows[start:])

    found = _core.find_partitions(rows @ rows.T, np.ones(40, bool), min_length, 50)
    errors = [sum(map(compute_error, np.split(rows, splits))) for splits in found]
    assert errors == pytest.approx(
        [compute_min_error(0, k) for k in range(1, 40 // min_length)], abs=1e-4
    )


@pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")
@pytest.mark.parametrize("name", STATIONARY)
def test_stationary_series_rarely_show_a_change(name, rng):
    results = [td.change_points(STATIONARY[name](n, rng)) for n in [5000] * 24 + [20_000] * 6]
    assert sum(len(result.locations) > 0 for result in results) <= 2
    assert sum(result.conclusive for result in results) >= 27


@pytest.mark.parametrize("name", laws.JUMPS)
def test_jumps_are_located(name, rng):
    assert measure_accuracy(laws.JUMPS[name], 5, 20, rng) >= 0.85


@pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")
@pytest.mark.parametrize("name", laws.REGIMES)
def test_each_kind_of_change_is_found(name, rng):
    assert measure_accuracy(*laws.REGIMES[name], 12, rng) >= 0.75


@pytest.mark.parametrize("name", list(laws.REGIMES)[:4])
def test_requested_changes_are_located(name, rng):
    assert measure_accuracy(*laws.REGIMES[name], 6, rng, given=True) >= 0.8


@pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")
@pytest.mark.parametrize("name", laws.SWINGING)
def test_low_frequency_fluctuations_are_not_changes(name, rng):
    series = [laws.SWINGING[name](n, rng) for n in (400, 1000) * 15]
    results = [td.change_points(x) for x in series]
    assert sum(len(result.locations) > 0 for result in results) <= 2
    if "walk" not in name:
        assert all(result.conclusive for result in results[1::2])


def scale_process(process, factor):
    return lambda n, rng: factor * process(n, rng)


@pytest.mark.parametrize(
    "draw_case",
    [
        laws.regimes([laws.tone(12, 10), scale_process(laws.tone(12, 10), 1.5)], 500),
        laws.regimes([laws.tone(12, 5), laws.tone(14, 5)], 500),
        laws.regimes([laws.ar(0), laws.ar(0, 1.5)], 150),
        laws.regimes([laws.ar(0.99), laws.resonant(30, 0.99)], 600),
    ],
    ids=["sinusoid amplitude", "sinusoid period", "level", "narrow-band on both sides"],
)
def test_change_in_narrow_band_channel_is_detected(draw_case, rng):
    assert measure_accuracy(draw_case, 40, 20, rng) >= 0.9


def test_a_burst_is_not_widened_by_wide_windows(rng):
    gains = np.repeat([1, 10, 1], [2000, 300, 1500])
    assert (
        measure_accuracy(lambda rng: (gains * rng.normal(size=3800), [2000, 2300]), 20, 10, rng)
        >= 0.9
    )


@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_a_random_walk_adds_no_change_to_that_of_another_channel(unit, rng):
    other = laws.regimes([laws.ar(0), laws.ar(0.7)], 500)
    X = [unit * np.array([laws.walk()(1000, rng), other(rng)[0]]) for _ in range(15)]
    found = [td.change_points(x).locations for x in X]
    assert sum(len(x) == 1 and abs(x[0] - 500) < 50 for x in found) >= 13


@pytest.mark.parametrize("order", [0, 1, 3])
def test_chow_test_matches_reference(order, rng):
    rows, weights = rng.integers(-3, 4, (300, 9)) * 1.0, rng.integers(3, size=300) / 2
    rows[:, 0] = 1
    rows[:, -1] += 5 * rows[:, : order + 1].sum(axis=1) + 0.5 * (np.arange(300) < 120)

    def compute_residual_sum(part, size):
        scaled = (rows * weights[:, None])[part]
        return np.linalg.lstsq(scaled[:, :size], scaled[:, -1], rcond=None)[1][0]

    count, sizes = np.count_nonzero(weights), np.arange(1, 9)
    separate = np.array(
        [
            compute_residual_sum(slice(120), x) + compute_residual_sum(slice(120, None), x)
            for x in sizes
        ]
    )
    size = 2 * np.argmin(costs := count / 2 * np.log(separate / count) + 2 * sizes) + 1
    ratio = (
        (compute_residual_sum(slice(None), size) / separate[size - 1] - 1)
        * (count - 2 * size)
        / size
    )
    assert size >= 2 * order + 1
    expected = -f.logsf(ratio, size, count - 2 * size)
    windows = np.column_stack([rows[:, -2:0:-1], rows[:, -1]])
    actual = prewhitening._run_chow_test(windows, rows[:, :0], weights**2, 120)
    assert actual == pytest.approx((expected, costs.min(), size // 2))


def test_a_short_episode_in_a_long_recording_is_found(rng):
    x = rng.normal(size=200_000)
    x[150_000:152_000] = laws.ar(0.7)(2000, rng)
    result = td.change_points(x)
    assert result.locations == pytest.approx([150_000, 152_000], abs=100)
    assert result.states.tolist() == [0, 1, 0]


def test_regimes_that_recur_share_a_state(rng):
    assert td.change_points(draw_ar_regimes([0, 0.7, -0.7, 0, 0.7], 1500, rng)).states.tolist() == [
        0,
        1,
        2,
        0,
        1,
    ]
    x, _ = laws.JUMPS["short segments"](rng)
    states = td.change_points(x).states
    assert states[0] == states[5] and len(set(states[:3])) == 3


def test_findings_and_times_use_the_names_and_the_index(rng):
    x = rng.normal(size=(9000, 3))
    x[2250:, 0] += 6
    x[4500:, 1] *= 2
    x[6750:, 2] = laws.tone(10)(2250, rng)
    index = pd.date_range("2024", periods=9000, freq="10ms")
    result = td.change_points(pd.DataFrame(x, index, ["flow", "noise", "hum"]))
    assert list(result.times) == list(index[result.locations])
    top_findings = pd.DataFrame(result.findings).groupby("change").first()
    assert top_findings["channel"].tolist() == ["flow", "noise", "hum"]
    assert (
        top_findings["kind"].tolist() == ["level", "spread", "rhythm"]
        and (top_findings["effect"][:2] > 0).all()
    )
    assert ((result.findings.low < 10) & (result.findings.high > 10)).any()
    assert td.change_points(x.T, sfreq=100).times == pytest.approx([22.5, 45, 67.5], abs=0.5)


def test_gaps_preserve_step_indices(rng):
    x = draw_ar_regimes([0, 0.7], 2000, rng) + 9 * (np.arange(4000) >= 3000)
    x[rng.random(4000) < 0.02] = x[500:900] = np.nan
    for count in (None, 2):
        found = td.change_points(np.r_[[np.nan] * 300, x], count).locations
        assert found == pytest.approx([2300, 3300], abs=70) and abs(found[1] - 3300) <= 2
    pieces = td.Pieces(np.nan_to_num(x).reshape(40, 100))
    assert td.change_points(pieces).locations[-1] == pytest.approx(3000, abs=2)


@pytest.mark.parametrize(
    ("steps", "count", "size"),
    [(2, 1, None), (9, 8, None), (100, 9, 10), (500, 120, 3), (3000, 70, None), (3000, 2, 1000)],
)
def test_any_feasible_change_count_is_returned(steps, count, size, rng):
    x = rng.normal(size=steps) + 9 * (np.arange(steps) > steps // 7)
    result = td.change_points(x, count, min_size=size)
    assert np.diff([0, *result.locations, steps]).min() >= (size or 1)
    assert len(result.locations) == len(result.pvalues) == len(result.states) - 1 == count


def test_min_size_holds_for_changes_that_are_found(rng):
    x, _ = laws.JUMPS["two pulses"](rng)
    assert np.diff([0, *td.change_points(x, min_size=400).locations, 5000]).min() >= 400


def test_many_changes_are_not_mistaken_for_autocorrelation():
    x = np.random.default_rng(2).normal(size=60_000) + 3 * (np.arange(60_000) // 1000 % 2)
    found = td.change_points(x).locations
    assert found == pytest.approx(np.arange(1000, 60_000, 1000), abs=20)


def test_change_of_long_period_is_detected():
    rng = np.random.default_rng(3)
    x = np.concatenate([laws.seasonal(period)(3000, rng) for period in (40, 55)])
    assert td.change_points(x).locations == pytest.approx([3000], abs=100)


@pytest.mark.parametrize("count", [None, 3])
def test_noiseless_steps(count):
    x = np.repeat([0, 5, 2, 7], [300, 411, 222, 400])
    assert td.change_points(x, count).locations == pytest.approx([300, 711, 933], abs=1)


def test_the_result_describes_each_change():
    x = draw_ar_regimes([0.0, 0.7], 1500, np.random.default_rng(4))
    result = td.change_points(x, 2)
    real = np.abs(result.locations - 1500).argmin()
    assert result.locations[real] == pytest.approx(1500, abs=60)
    assert result.pvalues[real] < 0.001
    assert result.pvalues[1 - real] > 0.05
    assert result.positions[result.scores.argmax()] == pytest.approx(1500, abs=100)
    assert np.isfinite(result.scores).all()


def test_untestable_change_has_nan_pvalue(rng):
    result = td.change_points(rng.normal(size=60), 50)
    assert np.isnan(result.pvalues).any() and not result.conclusive


@pytest.mark.parametrize("count", [0, 1, 7, 23])
def test_requested_count_is_returned_sorted(count):
    for x in (np.random.default_rng(5).normal(size=2000), np.zeros(2000)):
        bounds = [0, *td.change_points(x, count).locations, 2000]
        assert len(bounds) == count + 2
        assert (np.diff(bounds) > 0).all()


def test_channels_frames_and_symbols():
    rng = np.random.default_rng(6)
    x = rng.normal(size=(3, 4000))
    x[1, 2500:] = 0.6 * x[0, 2500:] + 0.8 * x[1, 2500:]
    found = td.change_points(x).locations
    assert found == pytest.approx([2500], abs=50)
    assert td.change_points(pd.DataFrame(x.T)).locations.tolist() == found.tolist()
    text = "".join([*rng.choice(list("ACGT"), 2000), *rng.choice(list("AACCCGT"), 2000)])
    assert td.change_points(text).locations == pytest.approx([2000], abs=100)


def test_threads_do_not_change_the_result():
    x = draw_ar_regimes([0.2, 0.6], 10_000, np.random.default_rng(7))
    one, two = (td.change_points(x, n_jobs=jobs) for jobs in (1, 2))
    assert (one.locations.tolist(), one.pvalues.tolist()) == (
        two.locations.tolist(),
        two.pvalues.tolist(),
    )


def test_a_constant_has_no_change():
    result = td.change_points(np.full(1000, 3.0))
    assert result.conclusive
    assert len(result.locations) == 0


@pytest.mark.parametrize("steps", [1, 5, 30, 200])
def test_series_too_short_for_its_autocorrelation_is_inconclusive(steps):
    message = "needs 32" if steps < 32 else "too few for its autocorrelation"
    with pytest.warns(td.InconclusiveWarning, match=f"x has {steps} step.*{message}"):
        result = td.change_points(np.random.default_rng(8).normal(size=steps).cumsum())
    assert not result.conclusive
    assert len(result.locations) == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n_changes": -1}, ValueError, "n_changes"),
        ({"n_changes": 1.5}, TypeError, "n_changes"),
        ({"n_changes": 500, "min_size": 2}, ValueError, "allow at most"),
        ({"n_states": 0}, ValueError, "n_states must be at least 1"),
        ({"n_states": 2.0}, TypeError, "n_states must be an integer"),
        ({"n_states": 4, "n_changes": 2}, ValueError, "n_states is 4, but n_changes=2"),
        ({"period": 501}, ValueError, "period is 501 steps.*hold it twice"),
        ({"period": (7, np.nan)}, ValueError, "period is nan"),
        ({"period": "daily"}, ValueError, "period must be"),
        ({"period": True}, TypeError, "period must be"),
        ({"period": pd.Timedelta("1D")}, ValueError, "no sampling rate"),
        ({"alpha": 2}, ValueError, "alpha"),
        ({"min_size": 0}, ValueError, "min_size"),
        ({"hypothesis": td.MMD()}, TypeError, "no effect"),
        ({"lags": [400]}, ValueError, "too short"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        td.change_points(np.arange(1000.0) % 7, **arguments)


def test_removed_arguments_are_rejected():
    x = np.arange(1000.0) % 7
    with pytest.raises(TypeError, match="positional"):
        td.change_points(x, 1, 0)
    for name in ("rng", "n_resamples"):
        with pytest.raises(TypeError, match=name):
            td.change_points(x, **{name: 99})
