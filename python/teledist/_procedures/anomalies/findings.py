"""What is unusual in each anomalous interval."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._input.collection import Collection, Integers, join_collections
from ..._stats.candidates import Candidate, list_channel_measures
from ..._stats.differences import Difference
from ..._stats.findings import Findings, find_differences, make_findings
from ..._stats.measures import Measure, standardize_values
from ..._stats.samples import Sample, spread_indices

_MAX_CHANNELS_PER_INTERVAL, _MAX_ROWS_PER_CHANNEL = 8, 2
# An interval is compared with _ANALOGUE_COUNT stretches of the reference. They are those, of at
# most _MAX_POSITIONS, whose _CONTEXT_LENGTH steps on each side are nearest to its own.
_ANALOGUE_COUNT, _MAX_POSITIONS, _CONTEXT_LENGTH = 24, 4096, 8
# A shorter interval is described by its extremes alone.
_MIN_MEASURED_STEPS = 12
# The level for the measures of one channel, which is already known to be anomalous.
_ALPHA = 0.01


class Interval(NamedTuple):
    """One interval as the core gives it, in packed steps."""

    start: int
    stop: int
    pvalues: dict[int, float]
    """By channel. The one after the last stands for the relation between channels."""


def explain_intervals(collections: Sequence[Collection], intervals: Sequence[Interval]) -> Findings:
    """Compare each interval of the last of `collections` with its analogues in the first."""
    series = join_collections(collections) if len(collections) > 1 else collections[0]
    # The number of anomalous steps of the reference before each step.
    is_anomalous = np.zeros(series.lengths[0] + 1, np.int32)
    for start, stop, _ in intervals if len(series) == 1 else ():
        is_anomalous[start + 1 : stop + 1] = 1
    anomalous_counts = is_anomalous.cumsum()
    rows = [
        (index, row)
        for index, interval in enumerate(intervals)
        for row in _explain_interval(series, interval, anomalous_counts)
    ]
    indices = np.array([index for index, _ in rows], np.int64)
    return make_findings([row for _, row in rows], collections[-1], interval=indices)


def _explain_interval(
    series: Collection, interval: Interval, anomalous_counts: Integers
) -> list[Difference]:
    start, stop, pvalues = interval
    own = Sample(np.array([[len(series) - 1, start, stop]]), np.zeros(1, np.int64))
    channels = sorted(pvalues.keys() - {series.channels}, key=pvalues.__getitem__)
    rows = []
    for channel in channels[:_MAX_CHANNELS_PER_INTERVAL] or [series.channels]:
        involved = [channel] if channels else list(range(series.channels))
        measures = [Measure("extreme", x, is_minimum=y) for x in involved for y in (False, True)]
        if stop - start >= _MIN_MEASURED_STEPS:
            pairs = itertools.combinations(involved, 2)
            measures = [Measure("cross_correlation", *pair) for pair in pairs]
            measures = measures or [
                x for x in list_channel_measures(channel) if x.name not in ("skewness", "kurtosis")
            ]
        segments = _find_analogues(series, interval, involved, anomalous_counts)
        samples = Sample(segments, np.arange(len(segments))), own
        candidates = [Candidate(x, pvalues[channel]) for x in measures]
        differences = find_differences(series, samples, candidates, alpha=_ALPHA, fallback_alpha=1)
        rows += differences[: _MAX_ROWS_PER_CHANNEL if stop - start >= _MIN_MEASURED_STEPS else 1]
    return rows


def _find_analogues(
    series: Collection, interval: Interval, channels: list[int], anomalous_counts: Integers
) -> Integers:
    """Return segments of the reference that are as long as `interval`, and in a like context."""
    reference, scored = series[0], series[len(series) - 1]
    length = min(interval.stop - interval.start, reference.shape[1] // 4)
    starts = spread_indices(np.arange(reference.shape[1] - length + 1), _MAX_POSITIONS)
    before, after = np.arange(-_CONTEXT_LENGTH, 0), np.arange(_CONTEXT_LENGTH)
    steps = (starts[:, None] + np.r_[before, length + after]).clip(0, reference.shape[1] - 1)
    own_steps = np.r_[interval.start + before, interval.stop + after].clip(0, scored.shape[1] - 1)
    distances = np.zeros(len(starts))
    for channel in channels:
        contexts = np.vstack([reference[channel, steps], scored[channel, own_steps]])
        scores = standardize_values(contexts.ravel()).scores.reshape(contexts.shape)
        # Two unrelated z-scores differ by about 1.
        distances += np.nan_to_num(np.abs(scores[:-1] - scores[-1]), nan=1).sum(axis=1)
    # Analogues lie outside anomalies, and overlap each other by at most half.
    order = np.lexsort([distances, anomalous_counts[starts + length] > anomalous_counts[starts]])
    chosen: list[int] = []
    for start in starts[order].tolist():
        if all(2 * abs(start - other) >= length for other in chosen):
            chosen.append(start)
            if len(chosen) == min(_ANALOGUE_COUNT, reference.shape[1] // length):
                break
    return np.array([[0, start, start + length] for start in chosen])
