"""The test of whether series come from one process."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from .._input.collection import Collection, join_collections
from .._options import OptionKeywords, Options
from .._stats.block_moments import BlockMoments, count_needed_steps, has_enough_blocks
from .._stats.block_test import BlockTest, are_identical, find_significant_test
from .._stats.telescope_test import DEFAULT_RESAMPLE_COUNT, run_telescope_test
from .._utils import validation
from .._utils.signatures import keywords
from .._utils.warnings import InconclusiveWarning, warn
from .homogeneity_result import HomogeneityResult

# A series that is too short for its autocorrelation must be at least this many times longer.
_LENGTH_FACTOR = 4


@keywords(OptionKeywords, Options, lags=None)
def homogeneity_test(
    x: Any,
    y: Any,
    *more: Any,
    alpha: float = 0.05,
    rng: Any = None,
    method: str = "permutation",
    n_resamples: int | None = None,
    threshold: float | None = None,
    **options: Unpack[OptionKeywords],
) -> HomogeneityResult:
    """Test whether independent, stationary series come from one process.

    The p-value allows for autocorrelation, and its level is approximate. See the Notes.

    Parameters
    ----------
    x, y : array_like
        Series of any lengths, as for `distance`.
    *more : array_like
        Further series.
    alpha : float
        The level. It decides `reject`, and how short is too short.
    rng : None, int or Generator
    method : {"permutation", "telescope", "threshold"}
        "permutation" compares the moments of a bank of filters. "telescope" compares the terms of
        the paper's distance under any `hypothesis`, at the cost of one distance per resample.
        "threshold" is the paper's rule: reject if the distance reaches a threshold.
    n_resamples : int, optional
        The number of permutations: by default 999 (199 for "telescope"), or 10 / `alpha` if that
        is more. If the default method allows no more than that, it takes each one once.
    threshold : float, optional
        For the paper's rule; n^(-1/8) by default, for the shortest length n.
    **options
        See `Options`. `depth` or `lags` confine the test to those windows. `hypothesis`,
        `weights` and `estimate` shape only the distance, which the other two methods compare.

    Returns
    -------
    HomogeneityResult

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used.

    Warns
    -----
    InconclusiveWarning
        If the series are too short for their autocorrelation.

    Notes
    -----
    **The default method** is a weighted max-T permutation test [1] on step-down statistics [2],
    whose error variances come from a low-frequency model of the spectrum [3]. There are G series,
    and the shortest has n steps.

    *Blocks.* The shortest series has b = floor(min(16, sqrt(n) / 2, n / (4 s))) batches, where s is
    the span of the longest window of the distance. The others have batches of the same length. A
    batch is 4 blocks, so the shortest series has B = 4 b blocks of mean length L = n / B. Block
    edges are jittered by up to half a block, so that no season keeps its phase.

    *Filters.* They do not depend on which series a block is from. Each group shares its weight
    equally among its filters, and each filter splits its weight among four moments. The weights w
    are then scaled to a maximum of 1.

    | Filters | Weight | Location, scale, skewness, tails |
    |---|---|---|
    | Each channel's values | 50 | 0.8, 0.12, 0.02, 0.06 |
    | Its differences at lags 1 and 2 | 12 | 0, 0.8, 0.1, 0.1 |
    | Its sum of 16 absolute deviations | 2 | 0, 0.5, 0.5, 0 |
    | Its bands, 1.5 per octave, for periods from 2.5 steps to n / 15 | 16 | 0, 1, 0, 0 |
    | Sum and difference of two channels: 28 pairs at lag 0; 6 at lag 1 | 5; 5 | 0, 1, 0, 0 |
    | The 4 bands that vary most between batches | 6 | 0, 1, 0, 0 |
    | Likewise 4 lagged correlations | 4 | As differences; between channels 0, 1, 0, 0 |

    *Features.* Each filter has 8 thresholds, at the pooled quantiles whose normal scores are evenly
    spaced from -2.25 to 2.25. With x = -7, -5, ..., 7, the moments of a block are the sums of its
    proportions of windows above the thresholds, times 1, x, (x^2 - 9) / 8 and (x^3 - 25 x) / 24. A
    feature is a moment less its mean over all windows, times the block's number of windows over the
    largest such number, and over the block's length relative to the longest block.

    *Step-down.* A feature's covariates are the location and the scale of the values of each channel
    that it reads. A location has none, and a scale has its location. Regress the feature on them
    once with one intercept, and once with an intercept per series. H is the difference of the two
    residual sums of squares.

    *Long-run variance.* Split the second residuals of each series into whole segments of B blocks,
    m in all. Let c_k^2 be the squared coefficients of their orthonormal DCT-II plus 1 / L^2, for
    k = 1, ..., B - 1, and v = m (B - 1). A spectrum gives coefficient k the variance
    s_k = 1 + h g_k / g_1, where g_k is its variance under one of these autocovariances at lag d:

    | Component | Autocovariance | Heights h | Prior; for a location |
    |---|---|---|---|
    | None | | 0 | 0.7; 0.7 |
    | AR(1), r = 1, 2.5, 5, 10, 20, 40, 100 | exp(-r d / B) | 1, 3, 10, 30, 100, 1000 | 0.23; 0.04 |
    | Smooth, r = 5, 10, 20, 40 | exp(-(r d / B)^2) | 10, 30, 100, 1000 | 0.05; 0.01 |
    | Fractional | (d + 1)^1.9 - 2 d^1.9 + abs(d - 1)^1.9 | 15, 40, 150, 1000 | 0.02; 0.25 |

    The spectra of a row share its prior equally. With Q = sum(c_k^2 / s_k), the likelihood is
    prod(s_k)^(-m / 2) Q^(-v / 2). V is the square of the posterior mean of sqrt(s_0 Q / v), times
    1 + 0.35 (1 - 2 / G) for the error of this model.

    *Statistic.* A feature has T = (v + (G - 3) / 2) log(1 + H / (v V)) / 2 + log(w). The first
    term is 0 if the feature has a unit root: if the AR(1) spectra with r <= 5 and h >= 30 have a
    posterior probability above 1/2. The statistic is the largest T.

    *Null distribution.* Sum the first residuals over each of the N batches, and permute the batches
    among the series. R2 is the sum of squares between the series, over the total one plus N / L^2.
    A permutation's statistic is the largest -(N - (G + 3) / 2) log(1 - R2) / 2 + log(w). Both first
    terms are half of Bartlett's form of Wilks' statistic, so they have about the same distribution
    under the null hypothesis. If e of P random permutations reach the statistic, the p-value is
    (1 + e) / (1 + P). If all permutations are taken, it is e / P. It is never below the smallest
    p-value that the numbers of batches allow.

    *Inconclusive results.* There is no p-value if too few batches exist to reach `alpha`, or if the
    test does not reject and the location or scale of a channel has a unit root. Nor is there one if
    a rejection may come from the envelope of narrow-band noise, which no block of a short series
    sees varying. That applies where the top feature is no location, and reads a channel whose
    periodogram has fewer than 10 effective frequencies. If one autoregression of order up to 16
    fits that channel in all series, and no fixed sinusoid fits it better, the test must reject on
    the residuals too.

    **method="telescope"** splits the shortest series into 16 jittered blocks, each at least 3
    windows long, and the others into blocks of that length. While half-block means of a channel's
    ranks or absolute centered ranks have a lag-1 autocorrelation above 0.35 (or above the expected
    null maximum, if that is larger), the count is halved. The result is inconclusive if that still
    holds at the least count that allows a p-value of `alpha` / 2. A sample is its blocks joined by
    gaps, and each resample permutes all blocks.

    Let T_k be the term of window length k [4], w_k its weight, and T_0 = 0. For j < k, z_jk is
    T_k - T_j, standardized over the observed and the permuted samples. Such increments cancel the
    noise that longer windows share with shorter ones. The statistic is
    log(sum(w_k exp(2 z_jk)) / sum(w_k)) / 2, over all j < k, lags and pairs of series. The p-value
    is the fraction of all samples that reach it, which is exact if the blocks are exchangeable. A
    weak persistent component under white noise can pass the check on half-blocks, and then raises
    the false rejection rate.

    References
    ----------
    [1] P. H. Westfall and S. S. Young (1993), Resampling-Based Multiple Testing, Wiley.

    [2] J. Roy (1958), Step-down procedure in multivariate analysis, Annals of Mathematical
    Statistics 29(4), 1177-1187.

    [3] U. K. Müller and M. W. Watson (2008), Testing models of low-frequency variability,
    Econometrica 76(5), 979-1016.

    [4] D. Ryabko (2012), Reducing statistical time-series problems to kernel-based binary
    classification, hal-00675637.

    See Also
    --------
    group_test : Whether groups of recordings differ.
    change_points : Whether one series stays the same.
    cluster : Which of many series differ.

    Examples
    --------
    >>> import teledist as td
    >>> x, y = td.processes.ar(1000, 0.2, rng=0), td.processes.ar(1500, 0.6, rng=1)
    >>> td.homogeneity_test(x, y, rng=0).reject
    True
    """
    alpha, generator = (
        validation.validate_number("alpha", alpha, 0, 1),
        validation.make_generator(rng),
    )
    validation.validate_choice("method", method, ("permutation", "telescope", "threshold"))
    if method != "threshold":
        default_count = DEFAULT_RESAMPLE_COUNT if method == "telescope" else 999
        resamples = validation.validate_resample_count(n_resamples, alpha, default_count)
        if threshold is not None:
            raise TypeError("threshold has no effect unless method='threshold'")
    checked = Options.parse(options, lags=None)
    series = checked.series(x=x, y=y, **{f"more[{i}]": z for i, z in enumerate(more)})
    # The default method only counts, which needs no step that has all channels.
    fixed = (replace(checked, hypothesis=None) if method == "permutation" else checked).fix_for(
        *series
    )
    collection = join_collections(series)
    result = HomogeneityResult(alpha=alpha, options=checked, _series=collection)
    if method == "threshold":
        limit, distance = get_paper_threshold(threshold, collection), result.distance
        return replace(
            result, options=fixed, statistic=distance, threshold=limit, reject=distance >= limit
        )
    if are_identical(collection):
        return replace(result, statistic=0.0, pvalue=1.0)
    run_test = _run_telescope_test if method == "telescope" else _run_block_test
    return run_test(result, resamples, generator)


def _run_telescope_test(
    result: HomogeneityResult, resample_count: int, rng: np.random.Generator
) -> HomogeneityResult:
    test = run_telescope_test(result._series, result.options, result.alpha, resample_count, rng)
    if test.needed_steps is not None:
        return _mark_inconclusive(result, test.needed_steps)
    return replace(
        result,
        statistic=test.statistic,
        pvalue=test.pvalue,
        reject=test.pvalue <= result.alpha,
        null_distribution=test.null_distribution,
        _window=(test.window_length, test.lag),
    )


def _run_block_test(
    result: HomogeneityResult, resample_count: int, rng: np.random.Generator
) -> HomogeneityResult:
    collection, alpha, options = result._series, result.alpha, result.options
    if not has_enough_blocks(collection, alpha, options):
        return _mark_inconclusive(result, count_needed_steps(collection, alpha, options))
    test = BlockTest.run(BlockMoments.compute(collection, options), options.threads)
    pvalue, null = test.compute_pvalue(resample_count, rng, options)
    reject, memory = pvalue <= alpha, test.autocorrelation_time
    is_conclusive = reject or not test.has_unit_root
    if reject and (residuals := test.prewhiten_top_channels(alpha)) is not None:
        quiet = options.without_progress()
        is_conclusive = find_significant_test(residuals, alpha, rng, quiet) is not None
    if not is_conclusive:
        needed_steps = _LENGTH_FACTOR * int(collection.observed.min())
        return _mark_inconclusive(replace(result, memory=memory, _test=test), needed_steps)
    return replace(
        result,
        statistic=float(test.statistics.max()),
        pvalue=pvalue,
        reject=reject,
        memory=memory,
        null_distribution=null,
        _test=test,
    )


def _mark_inconclusive(result: HomogeneityResult, needed_steps: int) -> HomogeneityResult:
    warn(
        f"the series are too short for their autocorrelation: the shortest has "
        f"{result._series.observed.min():,} steps, and a test needs at least {needed_steps:,}",
        InconclusiveWarning,
    )
    return replace(result, conclusive=False, needed_steps=needed_steps)


def get_paper_threshold(threshold: float | None, collection: Collection) -> float:
    """The given threshold, or the paper's for the smallest number of observed steps."""
    if threshold is None:
        return float(collection.observed.min() ** -0.125)
    return validation.validate_number("threshold", threshold)
