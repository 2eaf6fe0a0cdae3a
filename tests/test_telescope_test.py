"""The block permutation test on the terms of the telescope distance."""

import itertools
import os
import signal
import sys
import threading

import laws
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import teledist as td
from teledist._features.blocks import make_jittered_blocks
from teledist._options import Options
from teledist._stats.telescope_test import run_telescope_test


def run_test(*series, alpha=0.05, resample_count=19, seed=0, **options):
    checked = Options.parse({"n_jobs": 1, **options}, lags=None)
    (collection,) = checked.collections(X=list(series))
    rng = np.random.default_rng(seed)
    return run_telescope_test(collection, checked, alpha, resample_count, rng)


def compute_reference_statistics(series, block_counts, resample_count, **options):
    """The statistic of the module's docstring for each sample, from the public `explain`."""
    (collection,) = Options().collections(X=series)
    bounds = make_jittered_blocks(collection, np.array(block_counts))
    blocks = [collection[index][:, start:stop] for index, start, stop in bounds]
    rng, increments = np.random.default_rng(0), []
    orders = [
        np.arange(len(blocks)),
        *(rng.permutation(len(blocks)) for _ in range(resample_count)),
    ]
    for order in orders:
        groups = np.split(order, np.cumsum(block_counts)[:-1])
        samples = [td.Pieces([blocks[index] for index in group]) for group in groups]
        row, weights = [], []
        for x, y in itertools.combinations(samples, 2):
            result = td.explain(x, y, n_jobs=1, **options)
            terms = dict(
                zip(zip(result.lags, result.lengths, strict=True), result.terms, strict=True)
            )
            for (lag, length), weight in zip(terms, result.weights, strict=True):
                row += [terms[lag, length] - terms.get((lag, j), 0) for j in range(length)]
                weights += [weight] * length
        increments.append(row)
    z_scores = (increments - np.mean(increments, axis=0)) / np.std(increments, axis=0)
    return np.log(np.average(np.exp(2 * z_scores), axis=1, weights=weights)) / 2


def compute_mean_product_gap(x, y):
    return abs(x.prod(axis=1).mean() - y.prod(axis=1).mean())


@pytest.mark.parametrize(
    ("lengths", "channels", "block_counts", "options"),
    [
        ((400, 400), 1, (16, 16), {"depth": 4}),
        ((320, 500), 2, (16, 25), {"depth": 3, "weights": "uniform"}),
        ((300, 300), 1, (14, 14), {"depth": 3, "lags": [1, 3], "weights": [1, 0, 2]}),
        ((320, 320, 400), 1, (16, 16, 20), {"depth": 2}),
        ((400, 400), 1, (16, 16), {"depth": 2, "estimate": "heldout"}),
        ((200, 200), 1, (16, 16), {"depth": 2, "hypothesis": td.MMD(bandwidth=1)}),
        ((200, 200), 1, (16, 16), {"depth": 2, "hypothesis": td.KernelSVM()}),
        ((200, 200), 1, (16, 16), {"depth": 3, "hypothesis": td.Metric(compute_mean_product_gap)}),
    ],
)
@pytest.mark.parametrize("gap_fraction", [0, 0.02])
def test_pvalue_matches_reference(lengths, channels, block_counts, options, gap_fraction, rng):
    series = [rng.normal(size=(channels, length)) for length in lengths]
    for index, x in enumerate(series):
        gaps = rng.integers(x.shape[1], size=int(gap_fraction * x.shape[1]))
        series[index] = np.insert(x, gaps, np.nan, axis=1)
    expected = compute_reference_statistics(series, block_counts, 19, **options)
    result = run_test(*series, **options)
    assert [result.statistic, *result.null_distribution] == pytest.approx(expected)
    assert result.pvalue == np.mean(expected >= expected[0])


@pytest.mark.parametrize(
    "process",
    [laws.ar(0.9), laws.seasonal(25), laws.with_gaps(laws.ar(0.5), 0.4)],
    ids=["AR(0.9)", "period equal to the block length", "40% gaps"],
)
def test_false_rejections_are_rare(process, rng):
    pvalues = [run_test(process(400, rng), process(400, rng), seed=x).pvalue for x in range(50)]
    assert np.isnan(pvalues).sum() <= 5
    assert np.less_equal(pvalues, 0.05).sum() <= 6


def test_autocorrelation_difference_is_detected(rng):
    results = [run_test(laws.ar(0)(1000, rng), laws.ar(0.5)(1000, rng)) for _ in range(15)]
    assert sum(result.pvalue <= 0.05 for result in results) >= 13


def test_strongest_window_is_reported(rng):
    result = run_test(rng.normal(size=2000), laws.echo(4)(2000, rng), depth=2, lags="auto")
    assert (result.pvalue, result.window_length, result.lag) == (0.05, 2, 4)


def test_homogeneity_test_reports_the_outcome(rng):
    x, y = laws.ar(0)(300, rng), laws.ar(0.8)(300, rng)
    expected = run_test(x, y, depth=2, resample_count=199)
    result = td.homogeneity_test(x, y, method="telescope", depth=2, rng=0)
    assert (result.statistic, result.pvalue) == expected[:2]
    assert (result.reject, result.window_length, result.lag) == (True, 2, 1)
    np.testing.assert_array_equal(result.null_distribution, expected.null_distribution)
    with pytest.warns(td.InconclusiveWarning, match="at least 45"):
        assert not td.homogeneity_test(x[:30], y, method="telescope").conclusive


def test_symbols_are_compared(rng):
    x, y = ("".join(rng.choice(list("ACGT"), 600)) for _ in range(2))
    repetitive = "".join(np.repeat(list(y[:300]), 2))
    assert run_test(x, repetitive, depth=3).pvalue == 0.05 < run_test(x, y, depth=3).pvalue


def test_classifier_detects_scale_difference(rng):
    hypothesis = td.Sklearn(DecisionTreeClassifier(max_depth=2))
    x, y = rng.normal(size=(2, 200)) * [[1], [3]]
    assert run_test(x, y, hypothesis=hypothesis, depth=1).pvalue == 0.05


def test_default_bandwidth_is_fixed_for_all_permutations(rng):
    x, y = rng.normal(size=(2, 200)) * [[1], [5]]
    options = Options(hypothesis=td.MMD())
    hypothesis = options.fix_for(*options.collections(X=[x, y])).hypothesis
    actual, expected = (run_test(x, y, hypothesis=h, depth=2) for h in (td.MMD(), hypothesis))
    np.testing.assert_array_equal(actual.null_distribution, expected.null_distribution)


def test_gap_in_one_channel_removes_the_step(rng):
    x, y = rng.normal(size=(2, 2, 500))
    x[0, 100:300] = np.nan
    actual = run_test(x, y)
    x[1, 100:300] = np.nan
    np.testing.assert_array_equal(actual.null_distribution, run_test(x, y).null_distribution)


def test_blocks_without_a_window_are_excluded(rng):
    x, y = rng.normal(size=(2, 1000)) * [[1], [2]]
    x[:600:2] = np.nan
    assert run_test(x, y, depth=3, estimate="heldout").pvalue == 0.05
    x[:900:2] = np.nan
    assert run_test(x, y, depth=3).needed_steps > 550


def test_constants_and_copies_are_not_rejected(rng):
    assert run_test(np.ones(300), np.ones(500))[:2] == (0, 1)
    assert run_test(*[rng.normal(size=300)] * 2).pvalue > 0.5
    assert run_test(np.ones(300), np.zeros(300)).pvalue == 0.05


@pytest.mark.parametrize("options", [{}, {"alpha": 0.001}, {"depth": 3, "lags": [5]}])
def test_needed_steps_is_the_least_sufficient_length(options, rng):
    def run_at_length(length):
        return run_test(np.arange(length) % 2, rng.normal(size=length), **options)

    result = run_at_length(20)
    assert np.isnan(result.pvalue) and result.null_distribution is None
    assert run_at_length(result.needed_steps - 1).needed_steps == result.needed_steps
    assert run_at_length(result.needed_steps).needed_steps is None


def test_random_walks_are_too_short_but_white_channels_are_not(rng):
    walks = [run_test(*rng.normal(size=(2, 1000)).cumsum(axis=1), depth=1) for _ in range(20)]
    assert sum(result.needed_steps == 2000 for result in walks) >= 15
    for _ in range(10):
        result = run_test(*rng.normal(size=(2, 64, 100)), depth=1, resample_count=1)
        assert result.needed_steps is None


@pytest.mark.parametrize("hypothesis", [td.Halfspace(), td.Metric(compute_mean_product_gap)])
def test_result_depends_on_rng_but_not_on_threads(hypothesis, rng):
    x, y = rng.normal(size=(2, 300))
    one, two, reseeded = (
        run_test(x, y, hypothesis=hypothesis, n_jobs=n_jobs, seed=seed).null_distribution.tolist()
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert one == two != reseeded


def test_progress_counts_pairs_of_samples(rng):
    reports = []
    run_test(*rng.normal(size=(2, 200)), progress=lambda *report: reports.append(report))
    assert reports[:20] == [(done, 20) for done in range(1, 21)]


def test_unfinished_solvers_give_one_warning(rng):
    hypothesis = td.Halfspace(exact_dim=3, budget=1e-9)
    with pytest.warns(td.UnfinishedWarning, match="of 20 pairs") as caught:
        run_test(*rng.normal(size=(2, 300)), hypothesis=hypothesis, depth=3, n_jobs=2)
    assert len(caught) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_workers(rng):
    """Each pair of samples would take minutes."""
    x, y = rng.normal(size=(2, 100_000))
    hypothesis, threads = td.MMD(approximate=False), set(threading.enumerate())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            run_test(x, y, hypothesis=hypothesis, depth=50, lags=range(1, 20), n_jobs=2)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert set(threading.enumerate()) <= threads
