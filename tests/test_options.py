import numpy as np
import pytest
from reference import best_cut

import teledist as td


@pytest.fixture
def pair(rng):
    return td.processes.ar(300, 0.2, rng=rng), 2 + 3 * td.processes.ar(500, 0.7, rng=rng)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
        ({"weights": "inverse_square", "depth": 3}, [1, 1 / 4, 1 / 9]),
        ({"weights": "uniform"}, [1 / 5] * 5),
        ({"weights": [3, 0, 1]}, [3, 0, 1]),
        ({"weights": np.array([3, 2, 1]), "depth": 2}, [3, 2]),
        ({"weights": lambda k: k}, [1, 2, 3, 4, 5]),
        ({"lags": [1, 4], "depth": 2}, [1 / 4, 1 / 8, 1 / 4, 1 / 8]),
    ],
)
def test_the_distance_is_the_weighted_sum(pair, options, expected):
    result = td.explain(*pair, **options)
    assert result.weights.tolist() == expected
    in_order = np.cumsum(result.terms * expected)[-1]  # A dot product may add in any order.
    assert td.distance(*pair, **options) == pytest.approx(in_order, abs=1e-15)


@pytest.mark.parametrize(("steps", "depth"), [(1, 1), (7, 1), (8, 2), (1096, 6), (1097, 7)])
def test_the_default_depth_follows_the_shorter_series(steps, depth, rng):
    assert len(td.explain(rng.normal(size=steps), rng.normal(size=3000)).terms) == depth


def test_lags_see_what_adjacent_steps_cannot(rng):
    x, noise = rng.normal(size=(2, 3010))
    y = (noise[10:] + noise[:-10]) / np.sqrt(2)
    result = td.explain(x, y, depth=2, lags=(1, 10))
    assert result.lags.tolist() == [1, 1, 10, 10]
    assert result.terms[3] > 1.5 * result.terms[1]


def test_standardize_compares_z_scores(pair):
    before = [series.copy() for series in pair]
    scored = [(series - series.mean()) / series.std() for series in pair]
    assert td.explain(*pair, standardize=True).terms[0] == pytest.approx(best_cut(*scored))
    assert td.distance([0.1] * 30, [7] * 40, standardize=True) == 0
    assert all(map(np.array_equal, before, pair, strict=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dept": 3}, "did you mean 'depth'"),
        ({"colour": 3}, "unknown option 'colour'"),
        ({"depth": 0}, "depth"),
        ({"depth": 2.5}, "depth"),
        ({"depth": True}, "depth"),
        ({"depth": 10**30}, "depth"),
        ({"depth": 301}, "x is too short"),
        ({"depth": 151, "estimate": "heldout"}, "x is too short.*each half"),
        ({"lags": (1, 75)}, "x is too short.*lag 75"),
        ({"lags": ()}, "lags"),
        ({"lags": (0,)}, "lags"),
        ({"lags": "1"}, "lags"),
        ({"weights": "geometrc"}, "weights must be one of"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [0, 0]}, "weights"),
        ({"weights": [1], "depth": 2}, "weights has 1 values"),
        ({"weights": lambda k: np.nan}, "weights"),
        ({"weights": 0.5}, "weights"),
        ({"estimate": "held-out"}, "estimate"),
        ({"standardize": "no"}, "standardize"),
        ({"hypothesis": td.Halfspace}, "hypothesis"),
        ({"hypothesis": "svm"}, "hypothesis"),
        ({"time_axis": 2}, "time_axis"),
        ({"nan_policy": "propagate"}, "nan_policy"),
        ({"sfreq": 0}, "sfreq"),
        ({"sfreq": "100"}, "sfreq"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_options_are_named(pair, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.distance(*pair, **options)


@pytest.mark.parametrize("C", [0, -1, np.inf, np.nan, "1"])
def test_a_bad_penalty_is_named(C):
    with pytest.raises((ValueError, TypeError), match="C must"):
        td.LinearSVM(C)
