"""Blocks of series, and the table of their features."""

import math
from dataclasses import dataclass

import numpy as np

from .. import _core
from .._input.collection import Collection, Integers
from .._utils import validation
from .filter_bank import FilterBank
from .table import Float32Array

# Block edges are displaced by a triangular wave of half a block's amplitude, with this period in
# blocks. Evenly spaced edges would keep one phase of a season that divides the block length, and a
# different phase in each series.
_JITTER_PERIOD = 13.7
# The counts that each thread holds at a time, few enough to stay in cache until they are summed.
_BATCH_CELLS = 1 << 20


def make_jittered_blocks(collection: Collection, counts: Integers) -> Integers:
    """Rows of (series, start, stop) that split the observed steps of series i into counts[i]."""
    series, firsts = np.arange(len(counts)).repeat(counts + 1), (counts + 1).cumsum() - counts - 1
    ranks, sizes = np.arange(len(series)) - firsts[series], counts[series]
    jitter = np.abs((ranks / _JITTER_PERIOD + 0.25) % 1 * 2 - 1) - 0.5
    fractions = np.where(ranks < sizes, (ranks + jitter) / np.maximum(sizes, 1), 1)
    edges = np.rint(fractions * collection.observed[series]).astype(np.int64)
    if collection.gaps:
        for values, own in zip(collection, np.split(edges, firsts[1:]), strict=True):
            steps = np.flatnonzero(~np.isnan(values).all(axis=0))
            own[:] = np.append(steps, steps[-1] + 1)[own]
    starts = np.flatnonzero(ranks < sizes)
    return np.column_stack([series[starts], edges[starts], edges[starts + 1]])


def make_even_blocks(start: int, stop: int, count: int) -> Integers:
    """Rows of (0, start, stop) that split steps `start` to `stop` into `count` blocks."""
    edges = start + np.arange(count + 1) * (stop - start) // count
    return np.column_stack([0 * edges[1:], edges[:-1], edges[1:]])


@dataclass(frozen=True, eq=False)
class BlockTable:
    """Blocks of series, with features for each filter of a bank."""

    filter_bank: FilterBank
    features: Float32Array
    """Shape (blocks, filters, features). A missing cell has the mean of its column."""
    totals: Float32Array
    """The number of complete windows, in shape (blocks, filters)."""
    deviations: Float32Array
    """A row per block: its features less their means, shrunk where it has few windows."""

    @classmethod
    def count(
        cls,
        collection: Collection,
        filter_bank: FilterBank,
        blocks: Integers,
        contrasts: Float32Array,
        threads: int,
    ) -> BlockTable:
        """Count `blocks`. Each column of `contrasts` turns proportions into a feature."""
        shape = len(blocks), len(filter_bank.filters), contrasts.shape[1]
        validation.check_memory("the table of blocks", 16 * math.prod(shape))
        features, totals = np.empty(shape, "f4"), np.empty(shape[:2], "f4")
        size = threads * (1 + _BATCH_CELLS // filter_bank.thresholds.size)
        for rows in (slice(start, start + size) for start in range(0, len(blocks), size)):
            table = filter_bank.count(collection, blocks[rows], threads)
            _core.apply_contrasts((table.counts, table.totals), contrasts, features[rows])
            totals[rows] = table.totals
        deviations = np.empty((len(features), features[0].size), "f4")
        _core.center_features(features, totals, deviations)
        return cls(filter_bank, features, totals, deviations)

    @property
    def rows(self) -> Float32Array:
        """The features, in a row per block."""
        return self.features.reshape(len(self.features), -1)
