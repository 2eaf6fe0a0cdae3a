"""The statistics of the core, against plain implementations."""

import itertools
import math

import block_test_reference as reference
import laws
import numpy as np
import pytest
from scipy.fft import dct
from scipy.linalg import toeplitz
from scipy.stats import chisquare, f_oneway, ttest_rel

import teledist as td
from teledist import _core
from teledist._options import Options
from teledist._stats.block_moments import BlockMoments
from teledist._stats.block_test import BlockTest
from teledist._stats.permutation import compute_min_pvalue, count_exceedances, run_permutations

OPTIONS = Options.parse({}, lags=None)


def normalize(values):
    centered = values - values.mean(axis=0)
    return (centered / np.linalg.norm(centered, axis=0)).astype(np.float32)


def list_labellings(labels, strata):
    """The distinct permutations of `labels` within `strata`."""
    orders = map(list, itertools.permutations(range(len(labels))))
    return np.unique([labels[x] for x in orders if np.array_equal(strata[x], strata)], axis=0)


DESIGNS = [
    ([0, 1, 1, 0, 1, 0, 1], [0] * 7),
    ([2, 0, 1, 2, 0, 1, 2], [0] * 7),
    ([0, 1, 0, 1, 1, 0, 1], [5, 5, 2, 2, 5, 9, 2]),
    ([0, 1, 2, 2, 1, 0], [0, 0, 0, 1, 1, 1]),
]


@pytest.mark.parametrize(("labels", "strata"), DESIGNS)
@pytest.mark.parametrize("column_count", [1, 70])
def test_enumerated_statistics_match_the_definition(labels, strata, column_count, rng):
    labels, strata = np.array(labels), np.array(strata)
    table = normalize(rng.normal(size=(len(labels), column_count)))
    offsets, *weights = coefficients = rng.random((3, column_count), np.float32)

    def compute_row(labelling):
        squares = reference.compute_between_squares(table, labelling)
        return [np.max(squares - offsets), *(weights @ squares)]

    found = run_permutations(
        table, labels, 999, rng, OPTIONS, strata=strata, offsets=offsets, weights=coefficients[1:]
    )
    expected = [compute_row(x) for x in list_labellings(labels, strata)]
    np.testing.assert_allclose(found[0], compute_row(labels), atol=1e-4)
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-4)


@pytest.mark.parametrize(("labels", "strata"), DESIGNS)
def test_random_permutations_are_uniform_within_strata(labels, strata, rng):
    labels, strata = np.array(labels), np.array(strata)
    table = normalize(rng.normal(size=(len(labels), 1)))
    everything = run_permutations(table, labels, 999, rng, OPTIONS, strata=strata)[:, 0]
    count = len(everything) - 2
    runs = [run_permutations(table, labels, count, rng, OPTIONS, strata=strata) for _ in range(200)]
    assert all(len(x) == count + 1 and x[0, 0] == everything[0] for x in runs)
    drawn = np.concatenate([x[1:, 0] for x in runs])
    distinct = np.sort(everything)[np.diff(np.sort(everything), prepend=-1) > 1e-6]
    assert np.abs(drawn[:, None] - distinct).min(axis=1).max() < 1e-5
    observed, expected = (
        np.bincount(np.abs(x[:, None] - distinct).argmin(axis=1)) for x in (drawn, everything)
    )
    assert chisquare(observed, expected * len(drawn) / len(everything)).pvalue > 1e-3


def test_statistics_order_as_f_and_the_paired_t_do(rng):
    values, labels = rng.normal(size=(12, 1)), np.arange(12) % 3
    f = f_oneway(*(values[labels == x, 0] for x in range(3))).statistic
    found = run_permutations(normalize(values), labels, 1, rng, OPTIONS)
    assert found[0, 0] == pytest.approx(f / (f + 9 / 2), rel=1e-4)
    t = ttest_rel(values[::2, 0], values[1::2, 0]).statistic
    within = normalize(values - values.reshape(6, 2).mean(axis=1).repeat(2)[:, None])
    found = run_permutations(within, np.arange(12) % 2, 99, rng, OPTIONS, strata=np.arange(12) // 2)
    assert len(found) == 2**6 and found[0, 0] == pytest.approx(t**2 / (t**2 + 5), rel=1e-4)


def test_permutations_do_not_depend_on_the_threads(rng):
    table, labels = normalize(rng.normal(size=(60, 3000))), np.arange(60) % 2
    first, second = (
        run_permutations(table, labels, 2000, np.random.default_rng(1), Options(n_jobs=threads))
        for threads in (1, 3)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 2, 2], [0, 1], [0, -1, 1]])
def test_a_malformed_design_is_refused(labels, rng):
    with pytest.raises(ValueError, match=r"groups|label|shape"):
        run_permutations(np.zeros((3, 1), np.float32), np.array(labels), 9, rng, OPTIONS)


def test_exceedances_and_the_smallest_pvalue(rng):
    values, null = rng.integers(9, size=40) * 1.0, rng.integers(9, size=99) * 1.0
    assert np.array_equal(count_exceedances(values, null), (null >= values[:, None]).sum(axis=1))
    assert compute_min_pvalue([1, 19]) == 0.05 and compute_min_pvalue([1, 1], 6) == 2 / 64
    assert compute_min_pvalue([4, 4]) == pytest.approx(2 / math.comb(8, 4))


@pytest.mark.parametrize("shape", [(1, 8), (2, 64), (30, 20)])
@pytest.mark.parametrize("law", [laws.white(), laws.ar(0.6), laws.pink, laws.walk()])
@pytest.mark.parametrize("is_location", [False, True])
def test_long_run_variance_matches_the_reference(shape, law, is_location, rng):
    segments = np.array([law(shape[1], rng) for _ in range(shape[0])], np.float32)
    expected, _ = reference.estimate_long_run_variance(segments.astype(float), is_location, 0.01)
    found = _core.estimate_long_run_variance(segments, is_location, 0.01)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("phi", [0, 0.6, 0.9])
def test_long_run_variance_is_near_the_true_one(phi, rng):
    segments = np.array([laws.ar(phi)(64, rng) for _ in range(40)], np.float32)
    basis = dct(np.eye(64), norm="ortho", axis=0)
    expected = basis[0] @ toeplitz(phi ** np.arange(64)) @ basis[0]
    found = _core.estimate_long_run_variance(segments, False, 1e-6)
    # Time constants on the grid are a factor of 2 apart, so one is within its root of the true one.
    assert 1 / 1.5 < found / expected < 1.5


def compute_reference(X):
    """The reference's statistics and batch sums, from the counts of the blocks; and the weights."""
    features = BlockMoments.compute(*OPTIONS.collections(X=X), OPTIONS)
    bank, weights = features.table.filter_bank, features.weights.reshape(-1, 4)
    table = bank.count(features.collection, features.blocks, 1)
    series = features.blocks[:, 0]
    return (
        *reference.compute_statistics(
            reference.compute_features(table.counts, table.totals, np.diff(features.blocks)[:, 1]),
            [x.channels for x in bank.filters],
            weights,
            series,
            features.collection.observed.min() / np.bincount(series).min(),
        ),
        weights,
        series[::4],
    )


@pytest.mark.parametrize(
    "law", [laws.ar(0.5), laws.var, laws.garch, laws.with_gaps(laws.ar(0), 0.05)]
)
@pytest.mark.parametrize("lengths", [(120, 120), (110, 150)])
def test_the_notes_reproduce_an_enumerated_pvalue(law, lengths, rng):
    X = [law(n, rng) + shift for n, shift in zip(lengths, (0, 0.2), strict=True)]
    statistics, batch_sums, weights, labels = compute_reference(X)
    labellings = reference.list_labellings(*np.bincount(labels))
    null = reference.compute_null(batch_sums, weights, labellings)
    result = td.homogeneity_test(*X)
    assert result.statistic == pytest.approx(statistics.max(), abs=1e-3)
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-3)
    assert result.pvalue == pytest.approx(np.mean(null >= statistics.max() - 1e-3), abs=1e-9)


@pytest.mark.parametrize("law", [laws.ar(0.9), laws.var, laws.pink, laws.among(3, laws.walk())])
@pytest.mark.parametrize("lengths", [(1500, 1500), (400, 1000, 2100)])
def test_the_notes_reproduce_a_sampled_pvalue(law, lengths, rng):
    X = [law(n, rng) for n in lengths]
    statistics, batch_sums, weights, labels = compute_reference(X)
    test = BlockTest.run(BlockMoments.compute(*OPTIONS.collections(X=X), OPTIONS), 1)
    np.testing.assert_allclose(test.statistics, statistics, atol=5e-3)
    null = reference.compute_null(
        batch_sums, weights, [rng.permutation(labels) for _ in range(2000)]
    )
    pvalue, _ = test.compute_pvalue(9999, rng, OPTIONS)
    assert pvalue == pytest.approx(np.mean(null >= statistics.max()), abs=0.04)


@pytest.mark.parametrize(("count", "steps"), [(2, 100), (3, 300), (12, 200)])
@pytest.mark.parametrize("is_rounded", [False, True])
def test_the_sequential_test_decides_as_a_long_run_does(count, steps, is_rounded, rng):
    decisions = set()
    for shift in np.linspace(0, 1.5, 25) ** 2:
        X = rng.normal(size=(count, steps)) + shift * (np.arange(count)[:, None] == 0)
        (collection,) = OPTIONS.collections(X=np.maximum(X, 1).round() if is_rounded else X)
        test = BlockTest.run(BlockMoments.compute(collection, OPTIONS), 1)
        pvalue, _ = test.compute_pvalue(3000, rng, OPTIONS)
        if not 0.01 < pvalue < 0.2:
            assert test.is_significant(0.05, rng, OPTIONS) == (pvalue < 0.05)
            decisions.add(pvalue < 0.05)
    assert len(decisions) == 2
