"""The table of blocks on which the homogeneity test compares series."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from .._features import filters
from .._features.blocks import BlockTable, make_jittered_blocks
from .._features.filter_bank import FilterBank, FilterBankSpec, FilterGroupSpec
from .._features.filters import FilterConstraints, get_max_window_length
from .._features.moments import MAX_THRESHOLD, MOMENT_CONTRASTS
from .._features.pooled_sample import PooledSample
from .._input.collection import Collection, Floats, Integers
from .._options import Options
from .permutation import compute_min_pvalue

# Blocks show the spectrum of a feature, and batches of consecutive blocks are permuted.
BLOCKS_PER_BATCH = 4
# More batches than this in the shortest series add no power.
_MAX_BATCH_COUNT = 16
# How a filter's prior weight is split among location, scale, skewness and tails. The rows are for a
# channel's values, its absolute deviations, two of its values, and all other filters.
_MOMENT_WEIGHTS = np.array(
    [(0.8, 0.12, 0.02, 0.06), (0, 0.5, 0.5, 0), (0, 0.8, 0.1, 0.1), (0, 1, 0, 0)]
)


def count_batches(collection: Collection, options: Options) -> Integers:
    """The number of batches in each series. All batches have about the same length."""
    steps = max(int(collection.observed.min()), 1)
    window_limit = steps / BLOCKS_PER_BATCH / options.get_span(steps)
    count = math.floor(min(_MAX_BATCH_COUNT, math.sqrt(steps) / 2, window_limit))
    return np.rint(count * (collection.observed / steps)).astype(np.int64)


def has_enough_blocks(collection: Collection, alpha: float, options: Options) -> bool:
    """Whether permuting batches can give a p-value of at most `alpha`."""
    counts = count_batches(collection, options).tolist()
    return min(counts) > 1 and compute_min_pvalue(counts) <= alpha


def count_needed_steps(collection: Collection, alpha: float, options: Options) -> int:
    """The length at which all series would have enough blocks."""
    counts = itertools.count(2)
    count = next(x for x in counts if compute_min_pvalue([x] * len(collection)) <= alpha)
    return BLOCKS_PER_BATCH * count * max(count, options.get_span(int(collection.observed.min())))


@lru_cache(64)
def _make_spec(
    channels: int, difference_count: int, magnitudes: tuple[tuple[int, int], ...], has_bands: bool
) -> FilterBankSpec:
    """The filter groups with their prior weights. `magnitudes` holds pairs of length and lag."""
    group = FilterGroupSpec
    groups = [
        group(filters.make_identity_filters, (), 50),
        group(filters.make_difference_filters, (difference_count, channels), 12),
        *(group(filters.make_magnitude_filters, x, 2 / len(magnitudes)) for x in magnitudes),
        group(filters.make_cross_channel_filters, (0, 28), 5),
        group(filters.make_cross_channel_filters, (1, 6 if difference_count else 0), 5),
        group(filters.make_screened_pair_filters, (4,), 4),
    ]
    if has_bands:
        groups += [
            group(filters.make_octave_band_filters, (2.5, 1.5, 2.5, channels), 16),
            group(filters.make_screened_band_filters, (4,), 6),
        ]
    return FilterBankSpec(tuple(groups), max_threshold=MAX_THRESHOLD, staggered=False)


def _classify_filter(filter_: filters.Filter) -> int:
    """The row of `_MOMENT_WEIGHTS` that a filter has."""
    if filter_.kind == "rhythm":
        return 2 if math.isnan(filter_.band[0]) else 3
    return 0 if filter_.kind == "level" else 1 if filter_.magnitudes else 3


@dataclass(frozen=True, eq=False)
class BlockMoments:
    """The moment features of the blocks of some series, and which of them are tested."""

    collection: Collection
    batch_counts: Integers
    blocks: Integers
    """Rows of (series, start, stop)."""
    table: BlockTable

    @classmethod
    def compute(cls, collection: Collection, options: Options) -> BlockMoments:
        """Choose filters without regard to which series a block is from, and count the blocks."""
        batch_counts, steps = count_batches(collection, options), int(collection.observed.min())
        blocks = make_jittered_blocks(collection, BLOCKS_PER_BATCH * batch_counts)
        batches = blocks[::BLOCKS_PER_BATCH].copy()
        batches[:, 2] = blocks[BLOCKS_PER_BATCH - 1 :: BLOCKS_PER_BATCH, 2]
        # Jitter shortens a batch by a few steps.
        screened_length = max(steps // int(batch_counts.min()) - 4, 2)
        if options.lags == "auto" or not (options.depth or options.chosen_lags):
            lags, max_length = None, get_max_window_length(collection, 2 * steps // 3)
            spec = _make_spec(collection.channels, 2, ((16, 1),), has_bands=True)
        else:
            depth, spacings = options.get_depth(steps), options.chosen_lags or (1,)
            filters.check_filter_bank_size(depth, len(spacings))
            lags = tuple(sorted({k * x for x in spacings for k in range(1, depth)}))
            # Screening proposes lags up to half of this length.
            max_length = 2 * options.get_span(steps) - 1
            magnitudes = tuple((depth, x) for x in spacings if depth > 1)
            spec = _make_spec(collection.channels, len(lags), magnitudes, has_bands=False)
        filter_bank = FilterBank.build(
            spec,
            FilterConstraints(
                collection.channels, max_length, lags, segment_length=screened_length
            ),
            PooledSample(collection, batches, options.threads),
        )
        table = BlockTable.count(collection, filter_bank, blocks, MOMENT_CONTRASTS, options.threads)
        # Deviations are weighted by their numbers of windows. Left so, a large difference between
        # the series would follow the jitter of the block lengths, and pass for autocorrelation.
        lengths = (blocks[:, 2:] - blocks[:, 1:2]).astype(np.float32)
        np.multiply(table.deviations, lengths.max() / lengths, out=table.deviations)
        return cls(collection, batch_counts, blocks, table)

    @property
    def block_length(self) -> float:
        """The mean number of steps in a block."""
        return float(self.collection.observed.min() / self.batch_counts.min() / BLOCKS_PER_BATCH)

    @cached_property
    def channels(self) -> Integers:
        """For each filter, the first and the last channel that it reads."""
        pairs = [(x.channels[0], x.channels[-1]) for x in self.table.filter_bank.filters]
        return np.fromiter(itertools.chain.from_iterable(pairs), np.int64).reshape(-1, 2)

    @cached_property
    def weights(self) -> Floats:
        """The prior weight of each column of the table, the largest being 1."""
        bank = self.table.filter_bank
        weights = _MOMENT_WEIGHTS[list(map(_classify_filter, bank.filters))] * bank.priors[:, None]
        return np.asarray(weights.ravel() / weights.max())
