"""The effect size of the homogeneity test, and its confidence interval."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .._features.blocks import BlockTable
from .._features.table import Mask
from .._input.collection import Floats, Integers
from .block_moments import BLOCKS_PER_BATCH, BlockMoments
from .block_test import BlockTest
from .differences import Difference


class Effect(NamedTuple):
    """An estimate, its standard error, and the degrees of freedom of that."""

    value: float
    error: float
    degrees_of_freedom: int

    def compute_interval(self, level: float) -> tuple[float, float]:
        """Student's interval, within the range of a difference of proportions."""
        from scipy.special import stdtrit

        half_width = stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.error
        low, high = np.clip([self.value - half_width, self.value + half_width], -1, 1).tolist()
        return low, high


UNKNOWN_EFFECT = Effect(math.nan, math.nan, 1)


def estimate_finding_effect(features: BlockMoments, finding: Difference) -> Effect:
    """The size of a finding's effect, with the error of the proportions above its threshold."""
    proportions = []
    for series in finding.samples:
        scores = finding.compute_scores(features.collection[series])
        starts = features.blocks[features.blocks[:, 0] == series, 1]
        counts, totals = (
            np.add.reduceat(x, starts) for x in (scores > finding.threshold, ~np.isnan(scores))
        )
        mean = int(counts.sum()) / max(int(totals.sum()), 1)
        proportions.append(np.where(totals > 0, counts / np.maximum(totals, 1), mean))
    error = _compute_standard_error(features, proportions, finding.measure.name == "mean")
    return Effect(abs(finding.effect), error, 2 * int(features.batch_counts.min()) - 2)


def estimate_held_out_effect(features: BlockMoments, threads: int) -> Effect:
    """Choose a halfspace on the first halves of the series and measure its gap on the second ones,
    and the other way round."""
    counts, series = features.batch_counts, features.blocks[:, 0]
    if counts.min() < 2 or counts.max() < 4:  # A half would have too few blocks for a variance.
        return UNKNOWN_EFFECT
    batches = np.arange(len(series)) // BLOCKS_PER_BATCH - (counts.cumsum() - counts)[series]
    is_early, folds = batches < counts[series] // 2, []
    for is_training in is_early, ~is_early:
        test = BlockTest.run(features, threads, is_training)
        bank = features.table.filter_bank.take([test.top_filter])
        identity = np.eye(bank.thresholds.shape[1], dtype=np.float32)
        table = BlockTable.count(features.collection, bank, features.blocks, identity, threads)
        training, held_out = (
            _average_by_series(table, series, x) for x in (is_training, ~is_training)
        )
        threshold = int(np.ptp(training, axis=0).argmax())
        low, *_, high = np.argsort(training[:, threshold]).tolist()
        proportions = [table.rows[series == x, threshold] for x in (low, high)]
        error = _compute_standard_error(features, proportions, bank.filters[0].has_dc_gain)
        folds.append((held_out[high, threshold] - held_out[low, threshold], math.sqrt(2) * error))
    # The two estimates share their data, so their errors need not cancel.
    value, error = np.mean(folds, axis=0).tolist()
    return Effect(value, error, 2 * int(counts.min()) - 2)


def _average_by_series(table: BlockTable, series: Integers, is_selected: Mask) -> Floats:
    """A row per series: the mean of its selected blocks, weighted by their numbers of windows."""
    weights, starts = (
        (table.totals + 1e-9) * is_selected[:, None],
        np.unique(series, return_index=True)[1],
    )
    return np.asarray(
        np.add.reduceat(table.rows * weights, starts) / np.add.reduceat(weights, starts)
    )


def _compute_standard_error(
    features: BlockMoments, proportions: list[Floats], is_location: bool
) -> float:
    """The standard error of the difference between the means of two series' block proportions."""
    length, variance = BLOCKS_PER_BATCH * int(features.batch_counts.min()), 0.0
    for values in proportions:
        segments = values[: len(values) // length * length].reshape(-1, length).astype(np.float32)
        floor = features.block_length**-2 / len(values)
        variance += _core.estimate_long_run_variance(segments, is_location, floor) / len(values)
    return math.sqrt(variance)
