"""Filter banks, screening and resampling, against NumPy."""

from hashlib import sha256

import laws
import numpy as np
import pytest
from reference import windows

import teledist as td
from teledist import _core
from teledist._features import specs
from teledist._features.blocks import BlockTable, make_even_blocks
from teledist._features.filter_bank import FilterBank
from teledist._features.filters import FilterConstraints
from teledist._features.pooled_sample import PooledSample
from teledist._features.table import FeatureTable, apply_arcsine
from teledist._input.collection import Collection

UNSTAGGERED_SPEC = specs.make_novelty_spec(3)._replace(
    groups=specs.make_novelty_spec(3).groups[:7], threshold_count=16
)


def make_pool(X):
    X = [np.atleast_2d(x) for x in X]
    lengths = np.array([x.shape[1] for x in X])
    collection = Collection(np.concatenate(X, axis=None), lengths, len(X[0]), "X")
    return PooledSample(collection, collection.get_whole_segments(), 1)


def count_reference(filter_bank, index, x, start, stop):
    """The counts and the total of the gap-free windows whose middle steps lie in [start, stop)."""
    fir = filter_bank.filters[index]
    if fir.span > x.shape[1]:
        return [0] * filter_bank.thresholds.shape[1], 0
    centers, scales = filter_bank.scalings.T[:, :, None]
    if fir.units == "typical":
        x = (x - np.nanmean(x, 1, keepdims=True)) / np.nanstd(
            x, 1, keepdims=True
        ) * scales + centers
    normal, lag, _ = filter_bank.get_halfspace(index, 0)
    read = np.nan_to_num(np.abs(x - centers) if fir.magnitudes else x)
    scores = (windows(read, normal.shape[1], lag) * normal).sum(axis=(1, 2))
    gaps = np.convolve(x[list(fir.channels)].sum(axis=0), np.ones(fir.span), "valid")
    middles = np.arange(len(scores)) + (fir.span - 1) // 2
    scores = scores[~np.isnan(gaps) & (start <= middles) & (middles < stop)]
    offsets = [
        filter_bank.get_halfspace(index, threshold_index)[2]
        for threshold_index in range(filter_bank.thresholds.shape[1])
    ]
    return (scores[:, None] > offsets).sum(axis=0), len(scores)


@pytest.mark.parametrize("gaps", [0, 0.004])
@pytest.mark.parametrize(("channels", "levels"), [(1, 1), (1, 1000), (3, 1), (3, 1000)])
@pytest.mark.parametrize("spec", [specs.SKETCH, UNSTAGGERED_SPEC], ids=["sketch", "unstaggered"])
def test_counts_are_those_of_the_halfspaces(spec, channels, levels, gaps, rng):
    X = [5 + np.round(rng.normal(size=(channels, n)) * levels) for n in (70, 200, 2600)]
    for x in X:
        x[rng.random(x.shape) < gaps] = np.nan
    pool = make_pool(X)
    filter_bank = FilterBank.build(spec, FilterConstraints(channels, 180), pool)
    segments = np.array([[0, 0, 70], [1, 3, 67], [1, 67, 68], [1, 68, 200], [2, 100, 2599]])
    table = filter_bank.count(pool.collection, segments, 2)
    for index in rng.permutation(len(filter_bank.filters))[:60]:
        for row, (series, start, stop) in enumerate(segments):
            counts, total = count_reference(filter_bank, index, X[series], start, stop)
            assert table.totals[row, index] == total
            # A score that is not tied may fall within float32 rounding of a threshold.
            tied = levels == 1 and filter_bank.filters[index].kind == "level"
            assert np.abs(table.counts[row, index] - np.array(counts)).max() <= (0 if tied else 1)


@pytest.mark.parametrize("width", [1, 5, 11])
def test_the_features_of_blocks(width, rng):
    x = rng.normal(size=(2, 900))
    x[0, 200:400] = np.nan
    pool, blocks = make_pool([x]), make_even_blocks(0, 900, 20)
    filter_bank = FilterBank.build(UNSTAGGERED_SPEC, FilterConstraints(2, 100), pool)
    contrasts = rng.normal(size=(16, width)).astype(np.float32)
    actual = BlockTable.count(pool.collection, filter_bank, blocks, contrasts, 1)
    table = filter_bank.count(pool.collection, blocks, 1)
    sums, totals = table.proportions @ contrasts, table.totals[:, :, None]
    means = (sums * totals).sum(axis=0) / totals.sum(axis=0)
    np.testing.assert_allclose(actual.features, np.where(totals, sums, means), atol=1e-5)
    deviations = (sums - means) * totals / totals.max(axis=0)
    np.testing.assert_allclose(actual.deviations, deviations.reshape(20, -1), atol=1e-5)


@pytest.mark.parametrize("thresholds", [4, 8, 16])
def test_proportions_and_their_quantization(thresholds, rng):
    totals = rng.integers(7, size=(9, 6)).astype(np.uint32)
    counts = rng.integers(totals[..., None] + 1, size=(9, 6, thresholds)).astype(np.uint32)
    table = FeatureTable(counts, totals, np.ones(6, np.int64))
    proportions = counts.astype(np.float32) / np.maximum(totals, 1).astype(np.float32)[..., None]
    assert np.array_equal(table.proportions, proportions)
    np.testing.assert_allclose(
        table.arcsines, np.arcsin(np.sqrt(proportions)) * 2 / np.pi, atol=3e-7
    )
    words = np.rint(255 * proportions).reshape(9, -1, 8)
    _core.quantize_features(
        proportions.reshape(9, -1), np.array([2, -1, 0]), actual := np.empty((9, 24), np.uint8)
    )
    assert np.array_equal(actual, np.hstack([words[:, 2], 0 * words[:, 0], words[:, 0]]))


def test_arcsines_have_the_same_bits_on_every_cpu():
    sines = np.sqrt(np.arange(100_001, dtype=np.float32) / 100_000)
    actual = apply_arcsine(sines.copy())
    np.testing.assert_allclose(actual, np.arcsin(sines, dtype=float) * 2 / np.pi, 3e-7, 1e-9)
    assert actual[::50_000].tolist() == [0, 0.5, 1]
    assert sha256(actual.tobytes()).hexdigest()[:16] == "8faf90abe8d5a0d8"


def test_windows_with_per_series_standardization(rng):
    X = [rng.normal(level, level**2, (3, 40 * level)) for level in (1, 2, 3)]
    X[0][2], X[1][0, 0] = 5, np.nan
    scores = [(x - np.nanmean(x, 1)[:, None]) / (np.nanstd(x, 1)[:, None] + 1e-300) for x in X]
    expected = np.vstack([windows(x[[0, 2]], 3, 2).reshape(-1, 6) for x in scores])
    actual = make_pool(X).standardized.sample_windows((0, 2), 3, 2).T
    np.testing.assert_allclose(actual, expected[~np.isnan(expected).any(axis=1)], atol=1e-12)


def test_observed_steps_and_median_run_lengths(rng):
    X = [np.where(rng.random((2, n)) < 0.4, np.nan, 1) for n in range(1, 90)]
    for x, (observed, run) in zip(X, _core.measure_runs(make_pool(X).collection), strict=True):
        steps = "".join(np.where(np.isnan(x).all(axis=0), " ", "x"))
        runs = sorted(len(word) for word in steps.split() for _ in word)
        assert (observed, run) == (len(runs), runs[(len(runs) - 1) // 2] if runs else 0)


@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize("lengths", [(70_000, 30_000, 66_000), (9, 200, 2, 260) * 400])
def test_the_count_cache_does_not_change_features(reduce, lengths, rng, tmp_path):
    X = [rng.normal(size=steps) for steps in lengths]
    X[1][::50] = np.nan
    sketch = td.TelescopeSketch(reduce=reduce)
    features = sketch.fit_transform(X)
    sketch.save(tmp_path / "sketch")
    uncached = td.load(tmp_path / "sketch")
    assert np.array_equal(features, uncached.transform(X))
    assert np.array_equal(sketch.encode(X).values, uncached.encode(X).values)
    for others in (X[:2], X[::-1], X + X[:1]):
        assert np.array_equal(sketch.transform(others), uncached.transform(others))
    for x in X:
        x[-1] = 50
    assert np.array_equal(sketch.transform(X), uncached.transform(X))


def test_no_window_is_counted_twice(rng, monkeypatch):
    steps, count = [], FilterBank.count

    def record_steps(self, collection, segments, *rest, **keywords):
        steps.append((segments[:, 2] - segments[:, 1]).sum())
        return count(self, collection, segments, *rest, **keywords)

    monkeypatch.setattr(FilterBank, "count", record_steps)
    X = rng.normal(size=(100, 300))
    td.TelescopeSketch().fit(X).pdist(X)
    td.cluster(X + 5 * np.sin(np.arange(300) / 30), 2)
    assert sum(steps) == 2 * X.size


@pytest.mark.parametrize(
    "call",
    [
        lambda X: td.TelescopeSketch(reduce="max", depth=1000).fit(X),
        lambda X: td.TelescopeSketch(reduce="max", lags=range(1, 200)).fit(X),
        lambda X: td.TelescopeSketch(lags=range(1, 1000)).fit(X),
        lambda X: td.TelescopeClassifier(lags=range(1, 1000)).fit(X, [0, 1] * 4),
        lambda X: td.cluster(X, depth=2, lags=range(1, 1100)),
        lambda X: td.group_test(X, [0, 1] * 4, lags=range(1, 1000)),
        lambda X: td.change_points(X[0], lags=range(1, 1000)),
    ],
)
def test_an_oversized_filter_bank_is_rejected(call, rng):
    with pytest.raises(ValueError, match=r"too large a filter bank.*Give (fewer lags|a depth)"):
        call(rng.normal(size=(8, 20_000)))


def test_thresholds_lie_at_their_quantiles(rng):
    pool = make_pool(rng.exponential(size=(20, 2000)))
    filter_bank = FilterBank.build(specs.SKETCH, FilterConstraints(1, 200), pool)
    proportions = filter_bank.count(pool.collection, pool.segments, 1).merge_rows(20).proportions[0]
    assert np.abs(proportions - (1 - filter_bank.quantile_levels)).max() < 0.07


def test_each_band_filter_peaks_in_its_passband(rng):
    filter_bank = FilterBank.build(
        specs.SKETCH, FilterConstraints(1, 2500), make_pool([rng.normal(size=5000)])
    )
    bands = [i for i, x in enumerate(filter_bank.filters) if x.band[0] > 0]
    assert len(bands) > 50
    for index in bands:
        normal, lag, _ = filter_bank.get_halfspace(index, 0)
        low, high = filter_bank.filters[index].band
        peak = np.abs(np.fft.rfft(normal[0], 1 << 16)).argmax() / (1 << 16)
        assert lag == 1 and low <= peak <= high


@pytest.mark.parametrize(("channels", "lag"), [(2, 0), (2, 200), (5, 64), (40, 63), (128, 13)])
def test_screening_finds_a_correlation_and_its_lag(channels, lag, rng):
    X = [process(3000, rng) for process in (laws.white(channels), laws.follower(channels, lag))]
    X[1][:, rng.random(3000) < 0.02] = np.nan
    assert make_pool(X).screen_correlations(255, 3)[0] == (channels // 3, channels - 1, lag)


@pytest.mark.parametrize("period", [2.7, 10, 61, 300])
def test_screening_finds_a_band_and_its_channel(period, rng):
    X = [
        process(5000, rng) for process in (laws.white(6), laws.among(6, laws.tone(period, 0.6))) * 2
    ]
    channel, actual, cycles = make_pool(X).screen_bands(1250, 3)[0]
    assert channel == 3 and abs(np.log(actual / period)) < 0.75 / cycles


def test_screening_selects_few_features_under_the_null(rng):
    pools = [make_pool([laws.var(2000, rng) for _ in range(6)]) for _ in range(20)]
    assert (
        np.mean([len(x.screen_correlations(255, 9)) + len(x.screen_bands(500, 9)) for x in pools])
        < 2
    )
