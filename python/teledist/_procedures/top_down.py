"""Finds the number of clusters by splitting a collection while a test finds a difference."""

import numpy as np

from .._input.collection import Collection, Integers
from .._options import Options
from .._stats.block_moments import BlockMoments, has_enough_blocks
from .._stats.block_test import BlockTest, are_identical, find_significant_test
from .._utils.progress import Progress
from .partition import cut_linkage, in_order_of_appearance

# The number of features, those with the largest statistics, on which a group is split.
_SPLIT_FEATURE_COUNT = 8


def top_down(
    collection: Collection, alpha: float, rng: np.random.Generator, options: Options
) -> tuple[Integers, bool]:
    """Labels, and whether every cluster had enough data to be tested.

    A group with a fraction s of the series is tested at level s * alpha, so that the probability of
    splitting any true cluster is about alpha.
    """
    quiet, labels = options.without_progress(), np.zeros(len(collection), np.int64)
    conclusive, labeled_count, pending = True, 0, [np.arange(len(collection))]
    with Progress(options.progress, len(collection), "series") as progress:
        while pending:
            members = pending.pop()
            group = collection if len(members) == len(collection) else collection.take(members)
            if len(members) > 1 and not are_identical(group):
                sides, is_tested = _split_group(
                    group, alpha * len(members) / len(labels), rng, quiet
                )
                if sides is not None:
                    pending += [members[sides == side] for side in (0, 1)]
                    continue
                conclusive &= is_tested
            labels[members] = members[0]
            labeled_count += len(members)
            progress(labeled_count)
    return in_order_of_appearance(labels), conclusive


def _split_group(
    group: Collection, alpha: float, rng: np.random.Generator, options: Options
) -> tuple[Integers | None, bool]:
    """The side, 0 or 1, of each series if they differ; and whether the test was conclusive."""
    if not has_enough_blocks(group, alpha, options):
        return None, False
    test = BlockTest.run(BlockMoments.compute(group, options), options.threads)
    is_significant = test.is_significant(alpha, rng, options)
    if not (is_significant or test.has_unit_root):
        return None, True
    # Where the model of the features fails, that of the residuals decides and splits.
    if (residuals := test.prewhiten_top_channels(alpha)) is not None:
        confirmed = find_significant_test(residuals, alpha, rng, options)
        return (_bisect_series(confirmed), True) if confirmed else (None, False)
    return (_bisect_series(test), True) if is_significant else (None, False)


def _bisect_series(test: BlockTest) -> Integers:
    """Two groups of series, by Ward's linkage on the features that differ most among them."""
    from scipy.cluster.hierarchy import linkage

    strongest, counts = np.argsort(-test.statistics)[:_SPLIT_FEATURE_COUNT], test.batch_counts
    means = test.compute_series_means(strongest)
    means /= np.sqrt(counts @ means**2) + 1e-12
    # Each feature gets the variance by which its statistic exceeds the null mean.
    excess = np.maximum(test.unweighted_statistics[strongest] - (len(counts) - 1), 0)
    return cut_linkage(linkage(means * np.sqrt(excess), "ward"), 2)
