import math
import warnings

import laws
import numpy as np
import pandas as pd
import pytest
from reference import signed_gap

import teledist as td
from teledist._features.blocks import make_jittered_blocks
from teledist._options import Options

NULLS = laws.NULLS | {f"period {p}": laws.seasonal(p) for p in (2, 25, 62.5)}
SLOW = laws.SLOW_NULLS | {"1/f": laws.pink, "100": laws.switching(100), "500": laws.switching(500)}
allow_inconclusive = pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")


@allow_inconclusive
@pytest.mark.parametrize("name", [*NULLS, "long memory"])
def test_the_level_holds(name, rng):
    law = NULLS.get(name, laws.arfima)
    lengths = [(1000, 1000)] * 70 + [(300, 3000)] * 30
    results = [td.homogeneity_test(law(n, rng), law(m, rng), rng=rng) for n, m in lengths]
    # Three standard errors above 5% in 100 runs.
    assert np.mean([result.reject for result in results]) <= 0.115
    if name in NULLS:
        assert np.mean([result.conclusive for result in results[:70]]) >= 0.95


@allow_inconclusive
@pytest.mark.parametrize("name", SLOW)
def test_the_level_holds_where_the_values_hide_the_memory(name, rng):
    draws = [[SLOW[name](2000, rng) for _ in range(2)] for _ in range(50)]
    results = [td.homogeneity_test(*pair, rng=rng) for pair in draws]
    assert sum(result.reject for result in results) <= 7
    assert sum(result.conclusive for result in results) >= 38


@pytest.mark.parametrize("periods", [8, 16, 32, 64])
def test_a_season_that_fits_the_blocks_is_no_difference(periods, rng):
    law = laws.seasonal(5000 / periods)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", td.InconclusiveWarning)
        results = [td.homogeneity_test(law(5000, rng), law(5000, rng), rng=rng) for _ in range(25)]
    assert sum(x.reject for x in results) <= 4 and sum(x.conclusive for x in results) >= 20


@pytest.mark.parametrize("name", laws.DIFFERENCES)
def test_each_plain_difference_is_seen(name, rng):
    pairs = [[law(5000, rng) for law in laws.DIFFERENCES[name]] for _ in range(8)]
    assert sum(td.homogeneity_test(*pair, rng=rng).reject for pair in pairs) >= 6


@allow_inconclusive
@pytest.mark.parametrize(
    ("first", "second", "truth", "steps"),
    [
        (laws.white(16), laws.white(16), 0, 400),
        (laws.ar(0.9), laws.ar(0.9), 0, 5000),
        (laws.ar(0), laws.ar(0, 0.5), 0.197, 5000),
        (laws.ar(0.9), laws.ar(0.9, 0.5), 0.197, 5000),
    ],
)
def test_the_effect_is_unbiased_and_its_interval_covers(first, second, truth, steps, rng):
    results = [td.homogeneity_test(first(steps, rng), second(steps, rng)) for _ in range(30)]
    low, high = np.transpose([result.confidence_interval() for result in results])
    assert np.mean([result.effect for result in results]) == pytest.approx(truth, abs=0.03)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.8 and np.median(high - low) < 0.3


def test_findings_name_the_channels_and_the_band(rng):
    x, y = rng.normal(size=(2, 5000, 4))
    y[:, 0], y[:, 2] = 1.3 * y[:, 0], laws.tone(25, 0.7)(5000, rng)
    frames = [pd.DataFrame(z, columns=list("abcd")) for z in (x, y)]
    findings = td.homogeneity_test(*frames, sfreq=250, rng=0).findings
    assert set(findings.channel) == {"a", "c"}
    spread, rhythm = (findings[findings.channel == name][0] for name in "ac")
    assert spread.kind == "spread" and spread.effect > 0
    assert rhythm.kind == "rhythm" and rhythm.low < 10 < rhythm.high and rhythm.effect > 0
    assert not len(td.homogeneity_test(x.T, x.T).findings)


def test_a_unit_root_in_one_channel_hides_no_difference_in_another(rng):
    x, y = ([rng.normal(size=1000).cumsum(), laws.ar(phi)(1000, rng)] for phi in (0, 0.6))
    result = td.homogeneity_test(np.array(x), np.array(y), rng=0)
    assert result.reject and result.findings[0].channel == 1


def test_a_small_alpha_raises_the_number_of_resamples(rng):
    x, y = laws.ar(0)(1000, rng), laws.ar(0.7)(1000, rng)
    assert td.homogeneity_test(x, y, alpha=1e-4, rng=0).pvalue < 1e-4


def test_one_very_slow_series_hides_no_cluster(rng):
    X = [*(laws.ar(phi)(1000, rng) for phi in (0, 0.5, -0.5) * 3), rng.normal(size=1000).cumsum()]
    assert td.cluster(X, rng=0).labels.tolist() == [0, 1, 2] * 3 + [3]


@pytest.mark.parametrize("name", laws.ALTERNATIVES)
def test_the_power_holds(name, rng):
    first, second, n, power = laws.ALTERNATIVES[name]
    results = [td.homogeneity_test(first(n, rng), second(n, rng), rng=rng) for _ in range(200)]
    assert np.mean([result.reject for result in results]) >= power


def test_the_result_says_what_differs(rng):
    noise = rng.normal(size=3003)
    x, y = 50 + 3 * rng.normal(size=2000), 50 + 3 * (noise[3:] + noise[:-3]) / np.sqrt(2)
    result = td.homogeneity_test(x, y, rng=1)
    assert result.pvalue == 0.001 and result.statistic > result.null_distribution.max()
    assert (result.window_length - 1) * result.lag == 3
    assert abs(signed_gap(result.witness, x, y, result.lag)) > 0.05
    assert result.distance == td.distance(x, y)
    assert "the series differ" in repr(result)


def test_it_is_reproducible(rng):
    x, y = rng.normal(size=(2, 2, 800))
    same = [td.homogeneity_test(x, y, rng=7, n_jobs=n).null_distribution for n in (1, 2)]
    assert np.array_equal(*same)
    one, other = (td.homogeneity_test(x, y, rng=seed) for seed in (7, 8))
    assert one.statistic == other.statistic and one.pvalue == pytest.approx(other.pvalue, abs=0.07)


def test_more_than_two_series(rng):
    def run(last):
        series = [
            laws.ar(phi)(n, rng) for phi, n in [(0.3, 700), (0.3, 1000), (0.3, 1500), (last, 900)]
        ]
        return td.homogeneity_test(*series, rng=rng).reject

    assert np.mean([run(0.3) for _ in range(60)]) <= 0.14
    assert np.mean([run(0.6) for _ in range(20)]) >= 0.9


def test_few_blocks_are_enumerated(rng):
    result = td.homogeneity_test(rng.normal(size=100), rng.normal(9, size=100), rng=rng)
    assert len(result.null_distribution) == math.comb(10, 5) and result.pvalue == 2 / 252


@allow_inconclusive
def test_too_short_is_inconclusive_and_says_what_would_do(rng):
    walks = rng.normal(size=(2, 500)).cumsum(axis=1)
    with pytest.warns(td.InconclusiveWarning, match="too short for their autocorrelation"):
        result = td.homogeneity_test(*walks)
    assert not result.conclusive and not result.reject and math.isnan(result.pvalue)
    assert result.needed_steps > 500 and "inconclusive" in repr(result)
    needed = td.homogeneity_test([1.0] * 9, [2.0] * 9).needed_steps
    assert not td.homogeneity_test([1.0] * (needed - 1), [2.0] * needed).conclusive
    assert td.homogeneity_test([1.0] * needed, [2.0] * needed).reject


def test_copies_and_constants(rng):
    walk = rng.normal(size=300).cumsum()
    assert td.homogeneity_test(walk, walk.copy()).pvalue == 1
    assert td.homogeneity_test([0.1] * 5, [0.1] * 900).pvalue == 1
    assert td.homogeneity_test([0.1] * 500, np.full(500, 0.1, np.float32)).pvalue == 1
    for other in (0.0, 0.1 + 1e-7, 1e300):
        for n, m in [(500, 500), (200, 5000), (5000, 200)]:
            assert 0 < td.homogeneity_test([0.1] * n, [other] * m).pvalue <= 0.01


def test_units_and_outliers_do_not_matter(rng):
    x, y = laws.ar(0.2)(1000, rng), laws.ar(0.6)(1000, rng)
    x[5] = 1e15
    results = [
        td.homogeneity_test(x * scale, y * scale, rng=0) for scale in (1, 2.0**-400, 2.0**400)
    ]
    assert results[0].reject and len({result.statistic for result in results}) == 1


def test_standardize_ignores_level_and_scale(rng):
    x, y = laws.ar(0.4)(1000, rng), 5 + 3 * laws.ar(0.4)(1000, rng)
    assert td.homogeneity_test(x, y, rng=0).reject
    assert not td.homogeneity_test(x, y, rng=0, standardize=True).reject


def test_the_papers_rule(rng):
    x, y = rng.normal(size=(2, 256))
    result = td.homogeneity_test(x, y, method="threshold")
    assert (result.threshold, result.statistic, result.reject) == (0.5, td.distance(x, y), False)
    assert td.homogeneity_test(x, y + 3, method="threshold").reject
    assert td.homogeneity_test(x, y, method="threshold", threshold=0.01).reject


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha"),
        ({"alpha": 1e-4, "n_resamples": 999}, "n_resamples must be at least 9999"),
        ({"method": "bootstrap"}, "method"),
        ({"threshold": 0.1}, "no effect"),
        ({"rng": "seed"}, "rng"),
        ({"depth": 90}, "y is too short"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.homogeneity_test(np.arange(99), np.arange(50), **options)


def test_the_papers_threshold_goes_by_the_observed_steps(rng):
    x, y = rng.normal(size=(2, 6561))
    x[128:-128] = np.nan
    y += 0.85
    result = td.homogeneity_test(x, y, method="threshold")
    assert 6561**-0.125 < result.distance < result.threshold == 0.5
    assert td.cluster([x, y], method="threshold").n_clusters == 1


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_series_are_cut_together_as_each_is_alone(gaps, rng):
    X = [np.where(rng.random(n) < gaps, np.nan, rng.normal(size=n)) for n in (90, 301, 150)]
    (collection,), counts = Options.parse({}).collections(X=X), np.array([1, 20, 8])
    blocks = make_jittered_blocks(collection, counts)
    for index in range(len(X)):
        alone = make_jittered_blocks(collection.take([index]), counts[[index]])[:, 1:]
        assert np.array_equal(blocks[blocks[:, 0] == index, 1:], alone)
        assert np.array_equal(alone[1:, 0], alone[:-1, 1]) and len(alone) == counts[index]
        assert (alone[0, 0], alone[-1, 1]) == (0, collection.lengths[index])


@pytest.mark.filterwarnings("ignore::teledist.InconclusiveWarning")
@pytest.mark.parametrize("gaps", [0, 0.02])
@pytest.mark.parametrize("law", [laws.band_passed(9, 11), laws.resonant(25, 0.995)])
def test_an_envelope_that_is_slower_than_the_series_is_no_difference(law, gaps, rng):
    law = laws.with_gaps(law, gaps)
    results = [td.homogeneity_test(law(200, rng), law(200, rng), rng=0) for _ in range(60)]
    assert sum(result.reject for result in results) <= 6
    assert sum(result.conclusive for result in results) >= 20
    assert all(result.conclusive or result.needed_steps > 200 for result in results)


def test_steady_tones_of_other_sizes_differ(rng):
    tone = laws.tone(12, 10)
    assert all(td.homogeneity_test(tone(300, rng), 1.3 * tone(300, rng)).reject for _ in range(10))


@pytest.mark.parametrize("steps", [20, 40, 63])
def test_series_too_short_to_halve_have_no_effect(steps, rng):
    with pytest.warns(td.InconclusiveWarning):
        result = td.homogeneity_test(*rng.normal(size=(2, steps)))
    assert np.isnan([result.effect, *result.confidence_interval()]).all()


@pytest.mark.parametrize(("steps", "shift"), [(1000, 5), (10_000, 2), (100_000, 1)])
def test_a_large_shift_is_not_taken_for_autocorrelation(steps, shift, rng):
    result = td.homogeneity_test(rng.normal(size=steps), rng.normal(shift, size=steps))
    assert result.reject and result.memory == 0


@pytest.mark.parametrize(
    ("first", "second", "measure"),
    [
        (laws.ar(0.5, 0.6), laws.ar(0.5), "mean"),
        (laws.white(2), laws.follower(2, 3), "cross_correlation"),
        (lambda n, rng: rng.poisson(0.01, n), lambda n, rng: rng.poisson(0.05, n), "mean"),
    ],
)
def test_the_effect_is_that_of_the_first_finding(first, second, measure, rng):
    result = td.homogeneity_test(first(5000, rng), second(5000, rng), rng=0)
    low, high = result.confidence_interval()
    assert result.findings[0].measure == measure
    assert 0 < low < result.effect == abs(result.findings[0].effect) < high


def test_a_rejection_by_the_telescope_distance_has_findings(rng):
    x, y = rng.normal(size=(2, 2, 400))
    y[1] *= 2
    top = td.homogeneity_test(x, y, method="telescope", rng=0).findings[0]
    assert (top.channel, top.measure) == (1, "sd") and top.effect > 0


@pytest.mark.parametrize("lag", [0, 1])
def test_a_weak_cross_correlation_is_detected(lag, rng):
    def sample(correlation):
        x = rng.normal(size=(2, 2001))
        return np.array([x[0, 1:], correlation * np.roll(x[0], lag)[1:] + x[1, 1:]])

    assert sum(td.homogeneity_test(sample(0), sample(0.2), rng=0).reject for _ in range(20)) >= 17


@allow_inconclusive
def test_a_gain_is_detected_under_a_smooth_envelope(rng):
    law = laws.band_passed(9, 11)
    results = [td.homogeneity_test(law(5000, rng), 2 * law(5000, rng), rng=0) for _ in range(20)]
    assert sum(result.reject for result in results) >= 16
