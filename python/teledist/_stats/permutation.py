"""The interface to the core's permutation engine."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .. import _core
from .._features.table import Float32Array
from .._input.collection import Floats, Integers
from .._options import Options
from .._utils.progress import Progress


def run_permutations(
    table: Float32Array,
    labels: Integers,
    count: int,
    rng: np.random.Generator,
    options: Options,
    *,
    strata: Integers | None = None,
    offsets: Float32Array | None = None,
    weights: Float32Array | None = None,
) -> Floats:
    """A row of statistics for the observed `labels`, then for `count` permutations of them within
    `strata`; or for all other distinct permutations, if there are at most `count`.

    The columns of `table` must have mean 0. With B their sums of squares between the groups, the
    first statistic is `max(B - offsets)`, and the others are `weights @ B`.
    """
    zeros = np.zeros((1, table.shape[1]), np.float32)
    with Progress(options.progress, count + 1, "resample") as progress:
        statistics = _core.permute(
            table,
            (labels, np.zeros_like(labels) if strata is None else strata),
            zeros[0] if offsets is None else offsets,
            zeros[:0] if weights is None else weights,
            count,
            int(rng.integers(2**63)),
            (options.threads, progress),
        )
    return statistics.astype(np.float64)


def count_exceedances(values: Floats, null: Floats) -> Integers:
    """For each of `values`, the number of entries of `null` that are at least as large."""
    order, counts = values.argsort(), np.empty(len(values), np.int64)
    counts[order] = len(null) - np.sort(null).searchsorted(values[order])  # Faster when sorted.
    return counts


def compute_min_pvalue(group_sizes: Sequence[int], stratum_count: int = 1) -> float:
    """The smallest p-value of a permutation test whose strata each have groups of these sizes.

    Groups of equal size can swap their labels without changing the statistic.
    """
    repeats = Counter(group_sizes).values()
    log_count = math.lgamma(sum(group_sizes) + 1) - sum(math.lgamma(x + 1) for x in group_sizes)
    log_symmetries = sum(math.lgamma(x + 1) for x in repeats)
    log_ratio = stratum_count * log_count - log_symmetries
    # The ratio is an integer. Rounding it makes 1/20 compare equal to 0.05.
    return 1 / round(math.exp(log_ratio)) if log_ratio < 30 else math.exp(-log_ratio)
