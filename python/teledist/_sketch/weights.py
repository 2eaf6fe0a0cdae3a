"""The weight of each filter in the distance between sketches.

An unweighted mean would bury the few informative filters in the noise of the others. So a filter's
weight grows with the excess of its variance between series over its sampling variance, which is
estimated from the segments of each series. No label is used.
"""

import math

import numpy as np

from .. import _core
from .._features.filter_bank import FilterBank
from .._features.pooled_sample import PooledSample
from .._input.collection import Floats, Integers
from .count_cache import SEGMENT_COUNT, CountCache

# A filter gains weight once its variance between series exceeds this multiple of its sampling
# variance, and otherwise keeps this fraction of its prior. Both were tuned with the specifications.
_MIN_VARIANCE_RATIO, _MIN_PRIOR_FRACTION = 2.0, 0.05
# The mean of |a - b| for two standard normal values, and about the maximum of a few hundred.
_MEAN_DIFFERENCE, _MAX_DIFFERENCE = 2 / math.sqrt(math.pi), 3.0


def fit_weights(
    filter_bank: FilterBank, pool: PooledSample, prefixes: Integers, uses_maximum: bool
) -> tuple[Integers, Floats, float, CountCache]:
    """The group of each filter, the weight of each group, the null distance, and the counts.

    They are estimated on `prefixes`: segments that each start a series of `pool`. If
    `uses_maximum`, the groups are those of `filter_bank`, with their prior weights.
    """
    segments, steps = prefixes.repeat(SEGMENT_COUNT, axis=0), prefixes[:, 2:]
    edges = steps * np.arange(SEGMENT_COUNT + 1) // SEGMENT_COUNT
    segments[:, 1], segments[:, 2] = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    cache = CountCache(filter_bank.count(pool.collection, segments, pool.threads), segments)
    by_segment, by_series = (
        table.proportions if uses_maximum else table.arcsines
        for table in (cache.table, cache.merged.table)
    )
    within, between = _core.estimate_variances(
        (by_segment, cache.table.totals), (by_series, cache.merged.table.present)
    ).T
    noise = np.sqrt(within * (len(steps) / (1 / steps).sum()))
    if uses_maximum:
        starts = np.cumsum([0, *filter_bank.group_sizes[:-1]])
        weights: Floats = np.array(filter_bank.group_weights)
        groups = np.arange(len(weights), dtype=np.int64).repeat(filter_bank.group_sizes)
        null_distance = _MAX_DIFFERENCE * weights @ np.maximum.reduceat(noise, starts)
        return groups, weights, float(null_distance), cache
    signal_fraction = np.maximum(1 - _MIN_VARIANCE_RATIO * within / (between + 1e-6), 0)
    weights = filter_bank.priors * (_MIN_PRIOR_FRACTION + signal_fraction)
    weights /= weights.sum()
    # Filters within a factor of two share a weight, which the kernel then applies only once.
    octaves = np.log2(weights.max() / weights).astype(np.int64)
    groups = (np.bincount(octaves) > 0).cumsum()[octaves] - 1
    group_weights: Floats = np.bincount(groups, weights).astype(np.float64)
    return groups, group_weights, float(_MEAN_DIFFERENCE * weights @ noise), cache
