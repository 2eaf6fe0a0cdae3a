"""Converts missing values to the form that `Collection` describes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .collection import BATCH_SIZE, TRIVIAL_INDEX, Collection, Floats, TimeIndex

# Below this count, the overhead of `einsum` exceeds its gain.
_MIN_SUMMED_VALUES = 1 << 16


def close_gaps(raw: Collection, nan_policy: str) -> Collection:
    """Drop the gaps at the ends of each series, and collapse each inner run of gaps to one step.

    Raises ValueError for infinity, a series that is all gaps, and NaN if `nan_policy` is "raise".
    """
    if _is_finite(raw.values):
        return raw
    values, lengths, input_indices = _core.close_gaps(raw)
    if (
        nan_policy == "raise"
        or not lengths.all()
        or not _holds_for_all(lambda x: ~np.isinf(x), raw.values)
    ):
        for index in range(len(raw)):
            _check_values(raw, index, nan_policy)
            if not lengths[index]:
                raise ValueError(f"{raw.get_label(index)} has no values: it is all gaps")
    time_indexes = list(raw.time_indexes or (TRIVIAL_INDEX,) * len(raw))
    for index, steps in input_indices:
        time_indexes[index] = TimeIndex(
            raw.to_user_steps(index, steps), time_indexes[index].index, raw.count_input_steps(index)
        )
    return replace(
        raw,
        values=raw.values if values is None else values,
        lengths=lengths,
        gaps=values is None or not _is_finite(values),
        time_indexes=None
        if all(time_index.is_trivial for time_index in time_indexes)
        else tuple(time_indexes),
    )


def _is_finite(values: Floats) -> bool:
    if len(values) <= _MIN_SUMMED_VALUES:
        return int(np.count_nonzero(np.isfinite(values))) == len(values)
    # A finite sum proves it without a temporary. Unlike `sum`, `einsum` warns of no overflow.
    return math.isfinite(np.einsum("i->", values)) or _holds_for_all(np.isfinite, values)


def _holds_for_all(predicate: Callable[[Floats], NDArray[np.bool_]], values: Floats) -> bool:
    if len(values) <= BATCH_SIZE:
        return bool(predicate(values).all())
    return all(
        predicate(values[start : start + BATCH_SIZE]).all()
        for start in range(0, len(values), BATCH_SIZE)
    )


def _check_values(raw: Collection, index: int, nan_policy: str) -> None:
    series = raw[index]
    invalid_mask = ~np.isfinite(series) if nan_policy == "raise" else np.isinf(series)
    if not invalid_mask.any():
        return
    input_indices = raw.to_user_steps(index, np.arange(series.shape[1]))
    # The gap between two pieces, which has the index of the next step, is not a NaN of the input.
    steps = invalid_mask.any(axis=0) & (np.diff(input_indices, append=-1) != 0)
    if steps.any():
        step = int(steps.argmax())
        channel = int(invalid_mask[:, step].argmax())
        location = f"step {input_indices[step]}"
        if raw.channels > 1:
            location += f" of channel {raw.columns[channel] if raw.columns else channel!r}"
        label = raw.get_label(index)
        if np.isinf(series[channel, step]):
            raise ValueError(f"{label} has an infinite value at {location}")
        raise ValueError(
            f"{label} has NaN or a missing value at {location}; nan_policy='omit' makes it a gap"
        )
