"""The search on series with gaps: each term is that of the complete windows."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from scipy.spatial.distance import cdist, squareform
from scipy.stats import ks_2samp
from test_contract import CLASSES

import teledist as td
from teledist import _core
from teledist._distance.pairwise import explain_pair
from teledist._options import Options

each_class = pytest.mark.parametrize("hypothesis", CLASSES, ids=lambda h: repr(h).split(" at ")[0])
LINEAR = [td.Halfspace(), td.LinearSVM(), td.Perceptron()]
nan = np.nan


def gapped(rng, steps, phi=0.3, channels=1, share=0.05):
    """An autoregression, in which about `share` of the steps have a gap in some channel."""
    x = np.array([td.processes.ar(steps, phi, rng=rng) for _ in range(channels)])
    x[rng.random(x.shape) < share / channels] = nan
    return x


def in_pieces(pieces):
    return np.concatenate([np.r_[piece, nan] for piece in pieces])


def halves(x):
    complete = np.flatnonzero(~np.isnan(x).any(axis=0))
    return np.split(x, [complete[len(complete) // 2]], axis=1)


def estimates(hypothesis):
    return ["plugin"] if isinstance(hypothesis, td.Metric) else ["plugin", "heldout"]


@pytest.mark.parametrize("hypothesis", LINEAR, ids=repr)
def test_dimension_one_is_kolmogorov_smirnov(hypothesis, rng):
    x, y = gapped(rng, 500, share=0.3)[0], gapped(rng, 400)[0].round(1)
    expected = ks_2samp(x, y, nan_policy="omit").statistic
    assert td.explain(x, y, hypothesis=hypothesis).terms[0] == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize("hypothesis", LINEAR, ids=repr)
@pytest.mark.parametrize(("steps", "channels"), [(90, 1), (5000, 1), (700, 3), (200, 12)])
def test_a_witness_counts_the_complete_windows(hypothesis, steps, channels, rng):
    x, y = gapped(rng, steps, 0.1, channels), gapped(rng, steps + 37, 0.8, channels)
    found = td.explain(x, y, hypothesis=hypothesis, lags=(1, 3), depth=4)
    for term, witness, lag in zip(found.terms, found.witnesses, found.lags, strict=True):
        assert term == abs(reference.signed_gap(witness, x, y, lag))


@pytest.mark.parametrize("hypothesis", [*LINEAR, td.KernelSVM()], ids=repr)
def test_the_solvers_see_no_window_across_a_gap(hypothesis, rng):
    # Within its pieces x rises and y falls. Joined, half of their windows would do the opposite.
    x = in_pieces(rng.normal(size=(300, 1)) * 0.1 + [-1, 1])
    y = in_pieces(rng.normal(size=(200, 1)) * 0.1 + [1, -1])
    assert td.explain(x, y, hypothesis=hypothesis).terms[1:].tolist() == [1]


@pytest.mark.parametrize("hypothesis", LINEAR, ids=repr)
def test_a_lone_long_run_does_not_blind_the_shorter_windows(hypothesis, rng):
    x, y = (rng.normal(size=(300, 1)) + np.array([-0.3, 0.3]) * sign for sign in (1, -1))
    x, y = (in_pieces([*pieces, np.zeros(6)]) for pieces in (x, y))
    found = td.explain(x, y, hypothesis=hypothesis)
    assert found.lengths[-1] == 6 and found.terms[1] > 0.95


@pytest.mark.parametrize(("dimension", "steps"), [(2, 150), (3, 16)])
@pytest.mark.parametrize("lag", [1, 2])
def test_exact_terms_are_the_supremum_over_the_complete_windows(dimension, steps, lag, rng):
    x, y = rng.normal(size=(2, steps))
    x[6::11] = y[7::23] = nan
    exact = td.Halfspace(exact_dim=dimension)
    found = td.explain(x, y, hypothesis=exact, depth=dimension, lags=[lag])
    a, b = (reference.flat_windows(series, dimension, lag) for series in (x, y))
    if dimension == 2:
        expected = reference.best_halfplane(a, b)
    else:
        expected = reference.exact_supremum(a, b) / (len(a) * len(b))
    assert found.exact.all() and found.terms[-1] == expected


@pytest.mark.parametrize(("approximate", "tolerance"), [(False, 1e-5), (True, 0.03)])
@pytest.mark.parametrize("lag", [1, 3])
def test_mmd_is_that_of_the_complete_windows(approximate, tolerance, lag, rng):
    x, y = gapped(rng, 1200, 0.0, 2, share=0.1), gapped(rng, 300, 0.9, 2, share=0.0)
    mmd = td.MMD(bandwidth=2.0, approximate=approximate)
    for k, term in enumerate(td.explain(x, y, hypothesis=mmd, depth=3, lags=[lag]).terms, 1):
        a, b = (reference.flat_windows(series, k, lag) for series in (x, y))
        aa, bb, ab = (
            np.exp(-cdist(*pair, "sqeuclidean") / 8).mean() for pair in [(a, a), (b, b), (a, b)]
        )
        assert term == pytest.approx(np.sqrt(aa + bb - 2 * ab), abs=tolerance)


@pytest.mark.parametrize("channels", [1, 2])
def test_distributional_counts_the_complete_windows(channels, rng):
    x, y = gapped(rng, 400, 0.1, channels), gapped(rng, 300, 0.8, channels)
    found = td.explain(x, y, hypothesis=td.Distributional(3, scale=1.0), depth=3, lags=(1, 2))
    shapes = zip(found.lengths, found.lags, strict=True)
    assert found.terms == pytest.approx(
        [reference.distributional(x, y, k, 3, d) for k, d in shapes]
    )


def test_a_class_in_python_gets_the_complete_windows(rng):
    x, y, seen = gapped(rng, 100, channels=2), gapped(rng, 200, channels=2), []
    metric = td.Metric(lambda a, b: seen.append((a, b)) or 0.0)
    td.distance(x, y, hypothesis=metric, depth=3, lags=[2], n_jobs=1)
    assert len(seen) == 3
    for k, pair in enumerate(seen, 1):
        for windows, series in zip(pair, (x, y), strict=True):
            np.testing.assert_array_equal(windows, reference.flat_windows(series, k, 2))


def test_held_out_halves_have_equally_many_complete_steps(rng):
    x, y = gapped(rng, 600, 0.0, share=0.0), gapped(rng, 700, 0.9)
    x[:, 5:300:4] = nan
    found = td.explain(x, y, estimate="heldout", depth=3)
    parts = list(zip(halves(x), halves(y), strict=True))
    scores = [
        [
            np.sign(reference.signed_gap(witness, *train)) * reference.signed_gap(witness, *test)
            for witness in td.explain(*train, depth=3).witnesses
        ]
        for train, test in (parts, parts[::-1])
    ]
    assert found.terms == pytest.approx(np.mean(scores, axis=0).clip(0))


@each_class
def test_all_functions_agree_to_the_bit(hypothesis, rng):
    X = [gapped(rng, 150, 0.1)[0], gapped(rng, 130, 0.7, share=0.0)[0]]
    # These two have the same values, and differ only in where the gap is.
    X += [np.insert(X[1], 40, nan), np.insert(X[1], 90, nan)]
    for estimate in estimates(hypothesis):
        options = {"hypothesis": hypothesis, "estimate": estimate, "depth": 3, "n_jobs": 1}
        matrix = squareform(td.pdist(X, **options))
        if not isinstance(hypothesis, td.Sklearn):
            options["n_jobs"] = 3
        np.testing.assert_array_equal(td.cdist(X, X, **options), matrix)
        assert td.distance(X[3], X[2], **options) == matrix[2, 3]
        assert td.explain(X[1], X[0], **options).distance == matrix[0, 1]
        assert estimate == "heldout" or matrix[2, 3] > 0


@each_class
def test_padding_and_the_length_of_a_gap_change_nothing(hypothesis, rng):
    x, y = rng.normal(size=(2, 2, 100))
    options = {"hypothesis": hypothesis, "n_jobs": 1}
    padded = np.c_[[nan, 1], x, [nan, nan], [2, nan]]
    assert td.distance(padded, y, **options) == td.distance(x, y, **options)
    short, long = np.insert(x, 50, nan, 1), np.c_[x[:, :50], [[nan, 3], [4, nan]], x[:, 50:]]
    assert td.distance(short, y, **options) == td.distance(long, y, **options)


@each_class
@pytest.mark.parametrize("run", [1, 2, 3])
def test_the_default_depth_is_the_longest_that_has_windows(hypothesis, run, rng):
    x, y = in_pieces(rng.normal(size=(120 // run, run))), rng.normal(size=100)
    for estimate in estimates(hypothesis):
        found = td.explain(x, y, hypothesis=hypothesis, estimate=estimate, lags="auto", n_jobs=1)
        assert found.lengths.tolist() == [*range(1, run + 1)] and np.isfinite(found.distance)


def test_the_depth_goes_by_the_complete_steps(rng):
    x, y = rng.normal(size=(2, 2, 200))
    x[0, 10:62] = nan
    assert td.explain(x, y).lengths.max() == int(np.log(148)) == 4
    assert Options().fix_for(*Options().series(x=x, y=y)).depth == 4
    x[1, ::4] = nan
    assert Options().fix_for(*Options().series(x=x, y=y)).depth == 3
    assert Options(hypothesis=None).fix_for(*Options().series(y=y, z=y * [[1], [nan]])).depth == 5


def test_automatic_lags_fit_between_the_gaps(rng):
    x, y = rng.normal(size=(2, 4000))
    assert set(td.explain(x, y, lags="auto").lags) >= {1, 4, 16, 64}
    x[::100] = nan
    assert {1, 4} <= set(td.explain(x, y, lags="auto").lags) <= set(range(1, 8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 11}, "at most 10 step.*depth 11"),
        ({"lags": [1, 5]}, "at most 10 step.*lag 5"),
        ({"depth": 4, "estimate": "heldout"}, "at most 3 step.*each half"),
    ],
)
def test_a_series_without_the_given_window_is_refused_by_name(options, message, rng):
    x = in_pieces([rng.normal(size=10), *rng.normal(size=(20, 3))])
    with pytest.raises(ValueError, match=rf"X\[1\] is too short between its gaps.*{message}"):
        td.pdist([rng.normal(size=100), x], **options)


def test_a_series_without_a_complete_step_is_refused_by_name(rng):
    x, y = rng.normal(size=(2, 2, 50))
    y[0, ::2] = y[1, 1::2] = nan
    with pytest.raises(ValueError, match="y has no complete step"):
        td.distance(x, y, standardize=True)


@pytest.mark.parametrize("values", [[nan] * 4, [1, nan, 2, nan], [1, 2, nan, np.inf]])
def test_the_core_refuses_what_has_no_window(values):
    options = Options(depth=2)
    (x,) = options.series(x=[1.0, 2, 3, 4])
    bad, plan = replace(x, values=np.array(values, float)), options.make_plan(x, x)
    with pytest.raises(ValueError, match="a series"):
        _core.explain(x, bad, plan, (1, None))
    with pytest.raises(ValueError, match="a series"):
        _core.arrange(x[0], bad[0], plan)


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda x: x.repeat(2, axis=1)[:, ::2]])
def test_the_core_arranges_arrays_in_any_layout(layout, rng):
    x, y = rng.normal(size=(2, 3, 40))
    plan = Options().make_plan(*Options().series(x=x, y=y))
    np.testing.assert_equal(_core.arrange(layout(x), layout(y), plan), _core.arrange(x, y, plan))


def test_standardizing_keeps_the_gaps_and_ignores_them(rng):
    x = np.vstack([5 + 3 * gapped(rng, 200, share=0.2), np.ones(200), np.full(200, nan)])
    x[1, 7] = nan
    (found,) = Options(standardize=True).series(x=x)[0]
    assert found[0] == pytest.approx((x[0] - np.nanmean(x[0])) / np.nanstd(x[0]), nan_ok=True)
    np.testing.assert_array_equal(found[1:], 0 * x[1:])


@each_class
def test_symbols_with_gaps_do_not_depend_on_their_names(hypothesis, rng):
    options, codes = Options(hypothesis=hypothesis, depth=2, n_jobs=1), rng.integers(3, size=80)

    def explain(*pair):
        one_hot = [np.insert(np.eye(3)[names][:, codes], gap, nan, 1) for names, gap in pair]
        symbolic = (
            replace(x, alphabet=tuple("abc")) for x in options.series(x=one_hot[0], y=one_hot[1])
        )
        return explain_pair(*symbolic, options), one_hot

    found, (x, y) = explain(([0, 1, 2], 20), ([1, 2, 0], 50))
    assert explain(([1, 2, 0], 50), ([0, 1, 2], 20))[0].distance == found.distance
    assert explain(([2, 1, 0], 20), ([0, 2, 1], 50))[0].distance == found.distance
    assert explain(([0, 1, 2], 20), ([0, 1, 2], 50))[0].terms[0] == pytest.approx(0, abs=1e-3)
    if witness := found.witnesses[1]:
        assert found.terms[1] == abs(reference.signed_gap(witness, x, y))


def test_gaps_do_not_become_the_signal(rng):
    phis, shares = np.repeat([0.2, 0.6], 4), [0.0, 0.1] * 4
    X = [gapped(rng, 5000, phi, share=share) for phi, share in zip(phis, shares, strict=True)]
    distances, alike = td.pdist(X), squareform(phis[:, None] == phis, checks=False)
    assert distances[alike].max() < distances[~alike].min()
