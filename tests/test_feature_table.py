"""The cells of the feature table, against a plain NumPy implementation."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from teledist._features import specs
from teledist._features.filter_bank import FilterBank, FilterBankSpec, FilterGroupSpec
from teledist._features.filters import (
    FilterConstraints,
    make_identity_filters,
    make_screened_band_filters,
)
from teledist._features.pooled_sample import PooledSample
from teledist._features.table import Cells
from teledist._input.collection import Collection
from teledist._sketch.count_cache import CountCache, count_with_cache

ALL_CELLS = ~Cells(0)


def build_filter_bank(spec, X):
    X = [np.atleast_2d(x) for x in X]
    lengths = np.array([x.shape[1] for x in X])
    collection = Collection(np.concatenate(X, axis=None), lengths, len(X[0]), "X")
    pool = PooledSample(collection, collection.get_whole_segments(), 1)
    return FilterBank.build(spec, FilterConstraints(len(X[0]), 180), pool), collection


def make_series(rng, channels=2, gap_rate=0.003):
    X = [5 + rng.standard_t(8, (channels, steps)).cumsum(1) / 9 for steps in (70, 200, 5300)]
    return [np.where(rng.random(x.shape) < gap_rate, np.nan, x) for x in X]


def make_adjacent_segments(edges, series=0):
    return np.array([[series, *pair] for pair in itertools.pairwise(edges)])


def compute_scores(filter_bank, fir, x):
    """The score of the window that starts at each step; NaN if the window contains a gap."""
    if fir.span > x.shape[1]:
        return np.empty(0)
    centers, scales = filter_bank.scalings.T[..., None]
    if fir.units == "typical":
        centers, scales = np.nanmean(x, 1, keepdims=True), np.nanstd(x, 1, keepdims=True)
    values = ((x - centers) / scales)[list(fir.channels)]
    values = np.abs(values) if fir.magnitudes else values
    has_gap = np.isnan(sliding_window_view(values, fir.span, axis=1)).any(axis=(0, 2))
    smoothed = sliding_window_view(values, fir.smoothing, axis=1).mean(axis=2)
    windows = sliding_window_view(smoothed, fir.span - fir.smoothing + 1, axis=1)[..., :: fir.lag]
    return np.where(has_gap, np.nan, np.einsum("cwt,ct->w", windows, fir.normal))


def assert_tables_match(actual, expected):
    assert actual.cells == expected.cells == ALL_CELLS
    for name in ("counts", "totals", "extremes"):
        assert np.array_equal(getattr(actual, name), getattr(expected, name))
    np.testing.assert_allclose(actual.hinge_sums, expected.hinge_sums, 1e-5)


@pytest.mark.parametrize(("channels", "gap_rate"), [(1, 0), (1, 0.004), (3, 0), (3, 0.004)])
def test_cells_match_the_reference(channels, gap_rate, rng):
    X = make_series(rng, channels, gap_rate)
    groups = specs.CLASSIFIER.groups + specs.make_novelty_spec(channels).groups[:7]
    filter_bank, collection = build_filter_bank(FilterBankSpec(groups), X)
    edges = np.sort(np.r_[0, 0, 1, 17, 33, rng.integers(2000, size=4), 5300])
    segments = np.vstack([[[0, 0, 70], [1, 3, 67]], make_adjacent_segments(edges, 2)])
    table = filter_bank.count(collection, segments, 2, ALL_CELLS)
    for index in rng.permutation(len(filter_bank.filters))[:60]:
        fir, thresholds = filter_bank.filters[index], filter_bank.thresholds[index]
        all_scores = [compute_scores(filter_bank, fir, x) for x in X]
        tolerance = 1e-5 * np.abs(fir.normal).sum()
        for row, (series, start, stop) in enumerate(segments):
            z = all_scores[series]
            anchors = np.arange(len(z)) + (fir.span - 1) // 2
            z = z[(start <= anchors) & (anchors < stop) & ~np.isnan(z)]
            assert table.totals[row, index] == len(z)
            low, high = ((z[:, None] > thresholds + x).sum(0) for x in (tolerance, -tolerance))
            assert (low <= table.counts[row, index]).all()
            assert (table.counts[row, index] <= high).all()
            hinge_sums = np.maximum(z, 0).sum(), np.maximum(-z, 0).sum()
            np.testing.assert_allclose(
                table.hinge_sums[row, index], hinge_sums, 1e-5, tolerance * len(z)
            )
            extremes = z.min(initial=np.inf), z.max(initial=-np.inf)
            np.testing.assert_allclose(table.extremes[row, index], extremes, 1e-5, tolerance)


@pytest.mark.parametrize("cells", [Cells(value) for value in range(8)])
def test_only_requested_cells_are_computed(cells, rng):
    filter_bank, collection = build_filter_bank(specs.SKETCH, make_series(rng))
    table, full = (
        filter_bank.count(collection, collection.split_segments(3), 1, cells=x)
        for x in (cells, ALL_CELLS)
    )
    assert table.cells == table.merge_rows(3).cells == cells
    assert np.array_equal(table.totals, full.totals)
    for name in (kind.name.lower() for kind in cells):
        assert np.array_equal(getattr(table, name), getattr(full, name))


def test_merged_rows_equal_the_row_of_the_whole_series(rng):
    filter_bank, collection = build_filter_bank(specs.CLASSIFIER, make_series(rng)[2:])
    segments = make_adjacent_segments(np.r_[0, np.sort(rng.integers(5300, size=99)), 5300])
    table, whole = (
        filter_bank.count(collection, x, 2, cells=ALL_CELLS)
        for x in (segments, collection.get_whole_segments())
    )
    assert_tables_match(table.merge_rows(100), whole)


def test_cached_prefixes_merge_with_their_remainders(rng):
    filter_bank, collection = build_filter_bank(specs.SKETCH, make_series(rng))
    prefixes, segments = np.array([[2, 0, 3000], [0, 0, 70]]), collection.get_whole_segments()
    cache = CountCache(filter_bank.count(collection, prefixes, 1, cells=ALL_CELLS), prefixes, 1)
    assert_tables_match(
        count_with_cache(cache, filter_bank, collection, 0, segments, 1),
        filter_bank.count(collection, segments, 1, cells=ALL_CELLS),
    )


def test_hinge_sums_do_not_depend_on_the_thread_count(rng):
    filter_bank, collection = build_filter_bank(specs.SKETCH, rng.normal(size=(3, 60_000)))
    single, multiple = (
        filter_bank.count(collection, collection.split_segments(37), threads, cells=ALL_CELLS)
        for threads in (1, 3)
    )
    assert single.hinge_sums.tobytes() == multiple.hinge_sums.tobytes()


def test_hinge_sums_are_accurate_over_ten_million_steps(rng):
    period = rng.exponential(size=1000)
    spec = FilterBankSpec((FilterGroupSpec(make_identity_filters),))
    filter_bank, collection = build_filter_bank(spec, [np.tile(period, 10_000)])
    table = filter_bank.count(collection, collection.get_whole_segments(), 1, cells=ALL_CELLS)
    z = compute_scores(filter_bank, filter_bank.filters[0], period[None])
    expected = 10_000 * np.maximum([z, -z], 0).sum(axis=1)
    np.testing.assert_allclose(table.hinge_sums[0, 0], expected, 1e-6)


@pytest.mark.parametrize("groups", [(), (FilterGroupSpec(make_screened_band_filters, (4,)),)])
def test_a_filter_bank_may_be_empty(groups, rng):
    X = [rng.normal(size=300)]  # Screening needs two segments, so it selects nothing.
    empty, collection = build_filter_bank(FilterBankSpec(groups), X)
    assert empty.spans.shape == empty.priors.shape == (0,)
    table = empty.count(collection, collection.split_segments(4), 1, cells=ALL_CELLS).merge_rows(2)
    assert table.arcsines.shape == (2, 0, 8) and table.present.shape == (2, 0)
    other, _ = build_filter_bank(specs.SKETCH, X)
    assert np.array_equal(empty.concatenate(other).priors, other.priors)
