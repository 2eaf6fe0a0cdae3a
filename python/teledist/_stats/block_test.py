"""The weighted max-T test of whether autocorrelated series have the same feature means.

The Notes of `homogeneity_test` state the method.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import _core
from .._features.moments import LOCATION, MOMENT_CONTRASTS, SCALE
from .._features.table import Float32Array, Mask
from .._input.collection import Collection, Floats, Integers
from .._options import Options
from .block_moments import BlockMoments, has_enough_blocks
from .candidates import Candidate, propose_candidates
from .permutation import compute_min_pvalue, count_exceedances, run_permutations
from .prewhitening import prewhiten_series

MOMENT_COUNT: int = MOMENT_CONTRASTS.shape[1]
# The first number of permutations of a sequential test.
_INITIAL_RESAMPLE_COUNT = 32
# A maximum has about a Gumbel distribution, whose tail falls by a factor of e every 0.8 standard
# deviations. A sequential test stops at twice the distance that its level needs.
_STOPPING_DISTANCE = 1.6


def are_identical(collection: Collection) -> bool:
    """Whether the series are copies or equal constants, which no length could tell apart."""
    first = collection[0]
    if not np.array_equal(first[:, 0], collection[len(collection) - 1][:, 0], equal_nan=True):
        return False
    if (first == first[:, :1]).all():
        return all((x == first[:, :1]).all() for x in collection)
    return all(np.array_equal(x, first, equal_nan=True) for x in collection)


@dataclass(frozen=True, eq=False)
class BlockTest:
    """The step-down statistics of the features that have a prior weight."""

    features: BlockMoments
    batch_counts: Integers
    columns: Integers
    """The column of each feature in the table of blocks."""
    unweighted_statistics: Float32Array
    unit_root_probabilities: Float32Array
    time_constants: Float32Array
    """Relative to the length of the shortest series."""
    batch_means: Float32Array
    """A row per batch and a column per feature, with mean 0 and a norm of at most 1."""

    @classmethod
    def run(cls, features: BlockMoments, threads: int, blocks: Mask | None = None) -> BlockTest:
        """Compare the series on all blocks, or on the whole batches that `blocks` selects."""
        values, counts = features.table.deviations, features.batch_counts
        if blocks is not None:
            values = values[blocks]
            counts = (
                counts
                * np.bincount(features.blocks[blocks, 0])
                // np.bincount(features.blocks[:, 0])
            )
        columns = np.flatnonzero(features.weights)
        statistics, (_, unit_roots, time_constants), batch_means = _core.compute_step_down(
            values,
            features.channels,
            counts.tolist(),
            features.block_length,
            columns,
            (threads, None),
        )
        return cls(features, counts, columns, statistics, unit_roots, time_constants, batch_means.T)

    @cached_property
    def _log_weights(self) -> Floats:
        return np.log(self.features.weights[self.columns])

    @cached_property
    def statistics(self) -> Floats:
        """Each feature's weighted statistic: about the logarithm of its weight over its p-value."""
        return self.unweighted_statistics / 2 + self._log_weights

    @property
    def top_filter(self) -> int:
        """The index of the filter with the largest statistic."""
        return int(self.columns[self.statistics.argmax()]) // MOMENT_COUNT

    @cached_property
    def _is_marginal(self) -> Mask:
        """Which features are the location or the scale of a channel."""
        is_identity = self.columns < MOMENT_COUNT * self.features.collection.channels
        return np.asarray(is_identity & (self.columns % MOMENT_COUNT <= SCALE))

    @property
    def has_unit_root(self) -> bool:
        """Whether the location or the scale of some channel cannot be told from a random walk."""
        return bool(self.unit_root_probabilities[self._is_marginal].max() > 0.5)

    @property
    def autocorrelation_time(self) -> float:
        """The longest time constant of a channel's location or scale, in steps."""
        steps = self.features.collection.observed.min()
        return float(self.time_constants[self._is_marginal].max() * steps)

    def compute_pvalue(
        self, resample_count: int, rng: np.random.Generator, options: Options
    ) -> tuple[float, Floats]:
        """The p-value, and the null distribution of the largest statistic."""
        null = self._sample_null(resample_count, rng, options)
        min_pvalue = compute_min_pvalue(self.batch_counts.tolist())
        if len(null) <= resample_count:  # Every distinct permutation is there.
            return max(self._count_exceedances(null) / len(null), min_pvalue), null
        null = null[1:]
        return max((1 + self._count_exceedances(null)) / (1 + len(null)), min_pvalue), null

    def is_significant(self, alpha: float, rng: np.random.Generator, options: Options) -> bool:
        """Whether the p-value is at most `alpha`, from as few permutations as decide that."""
        total = math.ceil(5 / alpha)
        if compute_min_pvalue(self.batch_counts.tolist()) * total > 1:
            return self.compute_pvalue(total, rng, options)[0] <= alpha
        null = np.empty(0)
        while len(null) < total:
            count = min(max(2 * len(null), _INITIAL_RESAMPLE_COUNT), total - len(null))
            null = np.append(null, self._sample_null(count, rng, options)[1:])
            if (1 + self._count_exceedances(null)) / (1 + total) > alpha:
                return False
            distance = _STOPPING_DISTANCE * (1 - math.log(alpha)) * null.std()
            if self.statistics.max() > null.mean() + distance:
                break
        return True

    def _count_exceedances(self, null: Floats) -> int:
        # The engine works in float32, so near ties count as ties.
        return int(np.count_nonzero(null >= self.statistics.max() - 1e-3))

    def _sample_null(self, count: int, rng: np.random.Generator, options: Options) -> Floats:
        """The largest statistic of independent batches: in their order, and then permuted."""
        series_count = len(self.batch_counts)
        factor = (len(self.batch_means) - (series_count + 3) / 2) / 2
        # With R2 the share of variance between series, -factor * log(1 - R2) + log(weight) equals
        # -factor * log(offset - offset * R2), which is monotone in the engine's statistic.
        offsets = np.exp(self._log_weights / -factor).astype(np.float32)
        labels = np.arange(series_count).repeat(self.batch_counts)
        table = self.batch_means * np.sqrt(offsets)
        maxima = run_permutations(table, labels, count, rng, options, offsets=offsets)[:, 0]
        return -factor * np.log(np.maximum(-maxima, 1e-6))

    def list_candidates(self, pvalue: float, null: Floats, alpha: float) -> list[Candidate]:
        """Candidate findings from the features whose adjusted p-value is at most `alpha`."""
        pvalues = np.maximum(
            (1 + count_exceedances(self.statistics, null)) / (1 + len(null)), pvalue
        )
        pvalues[self.statistics.argmax()] = pvalue
        features, candidates = np.flatnonzero(pvalues <= alpha), []
        means = self.compute_series_means(features)
        for feature, column in zip(features.tolist(), means.T, strict=True):
            index, moment = divmod(int(self.columns[feature]), MOMENT_COUNT)
            first, *_, second = np.argsort(column).tolist()
            pair = min(first, second), max(first, second)
            filter_ = self.features.table.filter_bank.filters[index]
            candidates += propose_candidates(filter_, moment, float(pvalues[feature]), pair)
        return candidates

    def compute_series_means(self, features: Integers) -> Floats:
        """A row per series, with the mean of `batch_means` for each of `features`."""
        counts = self.batch_counts
        sums: Floats = np.add.reduceat(self.batch_means[:, features], counts.cumsum() - counts)
        return sums / counts[:, None]

    def prewhiten_top_channels(self, alpha: float) -> Collection | None:
        """The series with residuals in place of narrow-band channels, if the top feature reads one.

        The envelope of such a channel can differ between short series of one process.
        """
        bank, top_column = self.features.table.filter_bank, self.columns[self.statistics.argmax()]
        if top_column % MOMENT_COUNT == LOCATION:  # Residuals say little about a mean.
            return None
        channels = bank.filters[self.top_filter].channels
        return prewhiten_series(self.features.collection, bank.scalings, channels, -math.log(alpha))


def find_significant_test(
    collection: Collection, alpha: float, rng: np.random.Generator, options: Options
) -> BlockTest | None:
    """The test of `collection`, if it has enough blocks and rejects at level `alpha`."""
    if not has_enough_blocks(collection, alpha, options):
        return None
    test = BlockTest.run(BlockMoments.compute(collection, options), options.threads)
    return test if test.is_significant(alpha, rng, options) else None
