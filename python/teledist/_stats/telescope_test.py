"""A block permutation test on the terms of the telescope distance, under any hypothesis class.

The Notes of `homogeneity_test` state the method.
"""

import itertools
import math
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import numpy as np

from .. import _core
from .._distance import custom_classes
from .._features.blocks import make_jittered_blocks
from .._input.collection import Collection, Floats, Integers
from .._options import Options, Plan
from .._utils import validation
from .._utils.progress import Progress
from .._utils.warnings import UnfinishedWarning, warn

# Each resample costs a whole distance.
DEFAULT_RESAMPLE_COUNT = 199
# More blocks in the shortest series add no power, and shorter ones lose more serial dependence.
_MAX_BLOCK_COUNT = 16
# With fewer, one half of a sample may have no window, which `estimate="heldout"` needs.
_MIN_BLOCK_COUNT = 4
# The minimum block length, in spans of the longest window.
_MIN_SPANS_PER_BLOCK = 3
_MAX_HALF_BLOCK_CORRELATION = 0.35
# exp(_EFFECT_SIZE * z) is the likelihood ratio for a shift of this many standard deviations.
_EFFECT_SIZE = 2.0


class TelescopeTest(NamedTuple):
    """The outcome of `run_telescope_test`. Too short series give only `needed_steps`."""

    statistic: float = math.nan
    pvalue: float = math.nan
    null_distribution: Floats | None = None
    window_length: int | None = None
    """The window length that contributes most to `statistic`; `lag` is its lag."""
    lag: int | None = None
    needed_steps: int | None = None
    """An approximate lower bound on the complete steps that each series needs."""


def run_telescope_test(
    collection: Collection,
    options: Options,
    alpha: float,
    resample_count: int,
    rng: np.random.Generator,
) -> TelescopeTest:
    """Test whether two or more series have one distribution. `alpha` sets the least block count."""
    fixed = options.fix_for(collection)
    if collection.gaps:
        # A window reads all channels, so blocks share out the steps at which none has a gap.
        masked = [np.where(np.isnan(x).any(axis=0), np.nan, x) for x in collection]
        collection = collection.with_values(masked)
    step_count, min_count = int(collection.observed.min()), _get_min_block_count(alpha)
    max_count = step_count // (_MIN_SPANS_PER_BLOCK * fixed.get_span(step_count))
    if max_count < min_count:
        return TelescopeTest(needed_steps=_compute_needed_steps(step_count, min_count, options))
    block_counts = _choose_block_counts(collection, min_count, max_count)
    if block_counts is None:
        return TelescopeTest(needed_steps=2 * step_count)

    bounds = make_jittered_blocks(collection, block_counts)
    blocks = collection.with_values([collection[i][:, start:stop] for i, start, stop in bounds])
    depth = fixed.get_depth(step_count)
    lags = fixed.chosen_lags or (1,)
    if options.lags == "auto":
        # Not the lag at which the series differ most, which would depend on the observed labels.
        lags = tuple(_core.lag_ladder(step_count // int(block_counts.min()), depth))
    max_depths = np.array(Options(lags=lags).get_max_depths(blocks))
    if options.depth is None:
        depth = min(depth, int(np.median(max_depths)))
    # Without the blocks whose gaps leave no window, every permuted sample has one.
    usable = np.flatnonzero(max_depths >= depth)
    block_counts = np.bincount(bounds[usable, 0], minlength=len(collection))
    if block_counts.min() < min_count:
        return TelescopeTest(needed_steps=2 * step_count)

    plan = fixed.make_plan(collection)._replace(depth=depth, lags=lags)
    pairs = _iterate_sample_pairs(blocks.take(usable), block_counts, resample_count, rng)
    shape = resample_count + 1, math.comb(len(collection), 2), len(lags), depth
    terms = _compute_terms(pairs, shape, collection, plan, options)
    weights = np.ones(depth) if plan.weights is None else np.array(plan.weights[:depth])
    statistics, lag_index, window_length = _compute_statistics(terms, weights)
    pvalue = float(np.mean(statistics >= statistics[0]))
    return TelescopeTest(
        float(statistics[0]), pvalue, statistics[1:], window_length, lags[lag_index]
    )


def _get_min_block_count(alpha: float) -> int:
    """The least count per series at which two series have 2 / `alpha` distinct partitions."""
    counts = itertools.count(_MIN_BLOCK_COUNT)
    return next(count for count in counts if math.comb(2 * count, count) >= 4 / alpha)


def _compute_needed_steps(step_count: int, block_count: int, options: Options) -> int:
    """The least length above `step_count` that gives `block_count` blocks."""
    # The default depth grows with the length.
    while step_count < (steps := block_count * _MIN_SPANS_PER_BLOCK * options.get_span(step_count)):
        step_count = steps
    return step_count


def _choose_block_counts(collection: Collection, min_count: int, max_count: int) -> Integers | None:
    """The number of blocks of each series; None if even the longest blocks are correlated."""
    features = [_compute_rank_features(x) for x in collection]
    relative_lengths = collection.observed / collection.observed.min()
    count = max(min(max_count, _MAX_BLOCK_COUNT), min_count)
    while True:
        counts: Integers = np.rint(count * relative_lengths).astype(np.int64)
        correlations = list(map(_compute_batch_correlations, features, 2 * counts, strict=True))
        null_maximum = math.sqrt(2 * math.log(len(features[0])) / (2 * counts.sum()))
        limit = max(_MAX_HALF_BLOCK_CORRELATION, null_maximum)
        if np.average(correlations, axis=0, weights=counts).max() < limit:
            return counts
        if count == min_count:
            return None
        count = max(count // 2, min_count)


def _compute_rank_features(series: Floats) -> Floats:
    """The centred ranks of each channel's complete steps, and their absolute values."""
    from scipy.stats import rankdata

    ranks = rankdata(series[:, ~np.isnan(series[0])], axis=1)
    ranks -= (ranks.shape[1] + 1) / 2
    return np.vstack([ranks, np.abs(ranks)])


def _compute_batch_correlations(features: Floats, batch_count: int) -> Floats:
    """The lag-1 autocorrelation of each row's batch means; 0 if they are constant."""
    edges = np.arange(batch_count + 1) * features.shape[1] // batch_count
    means = np.add.reduceat(features, edges[:-1], axis=1) / np.diff(edges)
    means -= means.mean(axis=1, keepdims=True)
    return np.asarray(np.vecdot(means[:, 1:], means[:, :-1]) / (np.vecdot(means, means) + 1e-9))


def _iterate_sample_pairs(
    blocks: Collection, block_counts: Integers, resample_count: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Each pair of the observed samples, and then of the samples of each permutation."""
    padded = [np.pad(x, ((0, 0), (0, 1)), constant_values=np.nan) for x in blocks]
    edges = [0, *block_counts.cumsum().tolist()]
    for index in range(resample_count + 1):
        order = rng.permutation(len(padded)).tolist() if index else range(len(padded))
        samples = [
            np.concatenate([padded[block] for block in order[start:stop]], axis=1)
            for start, stop in itertools.pairwise(edges)
        ]
        yield from itertools.combinations(samples, 2)


def _compute_terms(
    pairs: Iterable[tuple[Floats, Floats]],
    shape: tuple[int, int, int, int],
    schema: Collection,
    plan: Plan,
    options: Options,
) -> Floats:
    """The terms of `pairs`, in `shape`: (samples, pairs of series, lags, window lengths)."""
    validation.check_memory("the terms of all resamples", 32 * math.prod(shape))
    terms, unfinished_count = np.empty((shape[0] * shape[1], shape[2] * shape[3])), 0
    results = _iterate_terms(pairs, schema, plan, options.threads)
    with Progress(options.progress, len(terms)) as progress, closing(results):
        for index, (row, converged) in enumerate(results):
            terms[index] = row
            unfinished_count += not converged
            progress(index + 1)
    if unfinished_count:
        warn(
            f"a solver ran out of its budget for {unfinished_count:,} of {len(terms):,} pairs of "
            "samples. The p-value stays valid, but the test may have less power",
            UnfinishedWarning,
        )
    return terms.reshape(shape)


def _iterate_terms(
    pairs: Iterable[tuple[Floats, Floats]], schema: Collection, plan: Plan, thread_count: int
) -> Generator[tuple[list[float], bool]]:
    """Each pair's terms, and whether their solvers converged. Closing it stops the workers."""
    if isinstance(plan.hypothesis, custom_classes.PythonHypothesis):
        for summands in custom_classes.iterate_summands(plan, pairs, thread_count):
            yield [summand.value for summand in summands], True
        return
    cancelled = threading.Event()

    # Only the main thread receives Ctrl-C, so the core polls this on the others.
    def check_cancelled(_: int) -> None:
        if cancelled.is_set():
            raise CancelledError

    def explain_pair(pair: tuple[Floats, Floats]) -> tuple[list[float], bool]:
        x, y = (schema.with_values([sample]) for sample in pair)
        _, rows = _core.explain(x, y, plan, (1, check_cancelled))
        return [row["value"] for row in rows], all(row["converged"] for row in rows)

    executor = ThreadPoolExecutor(thread_count)
    try:
        yield from executor.map(explain_pair, pairs, buffersize=2 * thread_count)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)


def _compute_statistics(terms: Floats, weights: Floats) -> tuple[Floats, int, int]:
    """S for each sample; and the lag index and window length that add most to the first one's."""
    from scipy.special import logsumexp

    terms = np.insert(terms, 0, 0.0, axis=-1)
    lengths = np.flatnonzero(weights) + 1
    log_sums = np.empty((len(terms), terms.shape[2], len(lengths)))
    for index, length in enumerate(lengths):
        increments = terms[..., length, None] - terms[..., :length]
        increments -= increments[0]  # Constant increments become exactly 0.
        increments -= increments.mean(axis=0)
        scales = np.sqrt(np.square(increments).mean(axis=0))
        z_scores = increments / np.where(scales > 0, scales, 1)
        log_sums[..., index] = logsumexp(_EFFECT_SIZE * z_scores, axis=(1, 3))
    log_sums += np.log(weights[lengths - 1])
    total_weight = terms.shape[1] * terms.shape[2] * (weights[lengths - 1] @ lengths)
    statistics = (logsumexp(log_sums, axis=(1, 2)) - math.log(total_weight)) / _EFFECT_SIZE
    lag_index, index = divmod(int(log_sums[0].argmax()), len(lengths))
    return statistics, lag_index, int(lengths[index])
