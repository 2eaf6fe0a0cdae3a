"""The typical interval between the times of a series, and whether it changes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .collection import Floats

# The relative tolerance of intervals and rates, since timestamps have jitter and rounding.
TOLERANCE = 0.01
# Jitter does not accumulate, and twelve months make a year, so sums of this many intervals agree
# where single ones do not. Intervals between events, such as heartbeats, do accumulate.
_SPAN_INTERVALS = 12
# The intervals are read in up to this many parts, each of a length within these bounds.
_MAX_PARTS, _MIN_PART_LENGTH, _MAX_PART_LENGTH = 16, 5 * _SPAN_INTERVALS, 20 * _SPAN_INTERVALS
# The number of intervals at either end that form a part of their own.
_END_LENGTH = 16
# The minimum number of intervals that can have a significant majority.
_MIN_INTERVALS = 4
# Typical intervals of parts differ beyond this ratio. Month lengths and clock drift stay below it.
_CHANGE_RATIO = 1.1


def measure_interval(times: NDArray[Any], name: str) -> float | None:
    """The typical interval of sorted `times`, in seconds unless they are numbers.

    Returns None if they are irregular. Raises ValueError if they are regular at two intervals.
    """
    count = len(times) - 1
    part_count = min(max(count // _MIN_PART_LENGTH, 1), _MAX_PARTS)
    length = min(max(count, 0) // part_count, _MAX_PART_LENGTH)
    if not length:
        return None
    starts = (count - length) * np.arange(part_count) // max(part_count - 1, 1)
    parts = _compute_intervals(times[starts[:, None] + np.arange(length + 1)])
    if parts.min() == parts.max() > 0 and count >= _MIN_INTERVALS:
        return float(parts[0, 0])
    if count >= 2 * _END_LENGTH:
        _check_constant_interval(
            [parts[0, :_END_LENGTH], *parts, _compute_intervals(times[-_END_LENGTH - 1 :])],
            [0, *(starts + length // 2).tolist(), count],
            name,
            "" if times.dtype.kind in "iuf" else " s",
        )
    return _find_typical_interval(parts.ravel())


def _compute_intervals(times: NDArray[Any]) -> Floats:
    differences = np.diff(times)
    if differences.dtype.kind in "iuf":
        return differences.astype(np.float64)
    durations = differences.astype("m8[us]") if differences.dtype == object else differences
    return np.asarray(durations / np.timedelta64(1, "s"))


def _find_typical_interval(intervals: Floats) -> float | None:
    """The interval of a regular series: one in which most intervals, or most spans, agree."""
    spans = intervals[: len(intervals) // _SPAN_INTERVALS * _SPAN_INTERVALS]
    for sample in intervals, spans.reshape(-1, _SPAN_INTERVALS).mean(axis=1):
        # A majority by two standard deviations, so that a short series has none by chance.
        required_count = len(sample) / 2 + math.sqrt(len(sample))
        if not 0 < required_count <= len(sample):
            continue
        median = float(np.sort(sample)[len(sample) // 2])
        if median == 0:  # The times are coarser than the steps.
            return None
        deviations = np.abs(sample / median - 1)
        if np.count_nonzero(deviations <= TOLERANCE) >= required_count:
            # Rounded times bias the median, and the mean without holes and repeats corrects it.
            mean = float(sample[deviations < 0.5].mean())
            return median if abs(mean / median - 1) < TOLERANCE / 4 else mean
    return None


def _check_constant_interval(parts: list[Floats], steps: list[int], name: str, unit: str) -> None:
    """Raise ValueError if most `parts`, which lie at `steps`, have one of two typical intervals."""
    typical = np.array([_find_typical_interval(x) or np.nan for x in parts])
    ratios = typical[:, None] / typical
    agreeing = np.abs(ratios - 1) <= TOLERANCE
    first = int(agreeing.sum(axis=1).argmax())
    differing = np.maximum(ratios[first], ratios[:, first]) > _CHANGE_RATIO
    second = int((agreeing.sum(axis=1) * differing).argmax())
    if differing.any() and 2 * agreeing[[first, second]].sum() > len(parts):
        first, second = sorted((first, second))
        raise ValueError(
            f"the sampling interval of {name} changes from {typical[first]:g}{unit} near step "
            f"{steps[first]} to {typical[second]:g}{unit} near step {steps[second]}, which would "
            "look like a change of the process. Resample it to one interval, or pass an array to "
            "read its rows as equal steps"
        )
