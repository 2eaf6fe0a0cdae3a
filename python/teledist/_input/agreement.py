"""What series must share to be compared: their channels, and their sampling rate."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .collection import Collection
from .recording import Recording
from .sampling import TOLERANCE

type _Label = Callable[[int], str]
type _Names = tuple[object, ...]
type _Parts = Sequence[Collection | Recording]


def choose_channels(parts: _Parts, schema: Collection | None) -> list[_Names | None]:
    """The channels of each part once its bad ones are reconciled, or None if they stay.

    A bad channel is a gap if another series has it. One that a `schema` lacks is left out.
    """
    everything = parts if schema is None else [schema, *parts]
    if not [part for part in everything if part.excluded]:
        return [None] * len(parts)
    deciding = parts if schema is None else [schema]
    good = {channel for part in deciding for channel in part.columns or ()}
    unnamed_counts = {part.channels for part in deciding if part.columns is None}
    chosen: list[_Names | None] = []
    for part in parts:
        recorded = part.recorded_columns or part.columns or ()
        dropped = {*part.excluded, *(() if schema is None else schema.excluded)} - good
        names = recorded
        if len(recorded) not in unnamed_counts:
            names = tuple(x for x in recorded if x not in dropped)
        chosen.append(None if names == (part.columns or ()) else names)
    return chosen


def select_channels(
    values: NDArray[np.number], columns: _Names, chosen: _Names
) -> NDArray[np.float64]:
    """The `chosen` channels of a series, with gaps for those that are not among its `columns`."""
    padded = np.concatenate([values, np.full((1, values.shape[1]), np.nan)], dtype=np.float64)
    return padded[[columns.index(x) if x in columns else -1 for x in chosen]]


def check_agreement(parts: _Parts, label: _Label) -> None:
    """Raise ValueError if the channels, step names or numeric time intervals of `parts` differ."""
    # Each distinct tuple of names, with a part that has it.
    namings = {part.columns: index for index, part in enumerate(parts) if part.columns}
    if len(namings) > 1 and parts[0].alphabet is None:
        _check_channel_names(namings, label)
    channel_count = parts[0].channels
    for index, part in enumerate(parts):
        if part.channels != channel_count:
            raise ValueError(
                f"{label(0)} has {channel_count} channel(s) but {label(index)} has "
                f"{part.channels}; all series need the same channels"
            )
    step_namings = {part.step_names: index for index, part in enumerate(parts) if part.step_names}
    for (first, first_index), (second, index) in pairwise(step_namings.items()):
        shared = set(first) & set(second)
        if list(dict.fromkeys(filter(shared.__contains__, first))) != list(
            dict.fromkeys(filter(shared.__contains__, second))
        ):
            raise ValueError(
                f"{label(first_index)} and {label(index)} have their columns in different orders. "
                "Feature names must be in the same order as they were in fit"
            )
    # Numeric times have no known unit, unless the same name implies the same one.
    intervals: dict[object, tuple[float, int]] = {}
    for index, part in enumerate(parts):
        if (interval := part.time_interval) is not None:
            expected, source = intervals.setdefault(part.time_name, (interval, index))
            if abs(interval / expected - 1) > TOLERANCE:
                raise ValueError(
                    f"the sampling rates differ: the time advances by {expected:g} per step in "
                    f"{label(source)}, but by {interval:g} in {label(index)}. {_RATE_ADVICE}"
                )


def _check_channel_names(namings: dict[_Names, int], label: _Label) -> None:
    """Channels are matched by position, so two series share all of their names, or none."""
    # As text, which is how some saved files hold names.
    first_naming: dict[str, tuple[_Names, list[str]]] = {}
    for columns, index in namings.items():
        folded = [str(x).strip().casefold() for x in columns]
        for channel in folded:
            others, others_folded = first_naming.setdefault(channel, (columns, folded))
            if others is columns:
                continue
            texts, other_texts = list(map(str, columns)), list(map(str, others))
            is_permuted = texts != other_texts and sorted(texts) == sorted(other_texts)
            if folded == others_folded and not is_permuted:
                break
            pair = f"{label(namings[others])} and {label(index)}"
            if sorted(folded) == sorted(others_folded):
                raise ValueError(
                    f"{pair} have their columns in different orders, {list(others)} and "
                    f"{list(columns)}, so their channels would be mismatched. Select them in the "
                    "same order, or pass arrays to match them by position"
                )
            raise ValueError(
                f"{pair} share only some channels: the first alone has "
                f"{[x for x in others if str(x) not in texts]}, and the second alone "
                f"{[x for x in columns if str(x) not in other_texts]}. All series need the same "
                "channels: select those, or pass arrays to match them by position"
            )


_RATE_ADVICE = "Resample to one rate, or pass arrays to compare them step by step"


def find_common_rate(rates: Sequence[float | None], label: _Label) -> float | None:
    """The first known sampling rate. Raises ValueError if another known one differs from it."""
    common, source = None, 0
    for index, rate in enumerate(rates):
        if common is None:
            common, source = rate, index
        elif rate is not None and abs(rate / common - 1) > TOLERANCE:
            raise ValueError(
                f"the sampling rates differ: {label(source)} has {common:g} steps per second, but "
                f"{label(index)} has {rate:g}. {_RATE_ADVICE}"
            )
    return common
