"""Recordings, copied end to end into a `Collection`. Its gaps are not yet closed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._utils.validation import check_memory
from .agreement import check_agreement, choose_channels, find_common_rate, select_channels
from .collection import BATCH_SIZE, Collection, Floats, format_series_label
from .recording import Recording


def pack_stack(stack: Recording, name: str, *, single: bool = False) -> Collection:
    """Pack one series, or a stack. A C-ordered float64 array is borrowed, not copied."""
    array = stack.values
    count, (channels, steps) = 1 if single else len(array), array.shape[-2:]
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has {count} series of {steps} steps")
    if array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned:
        _check_size(name, steps, 0)
        values = array
    else:
        _check_size(name, steps, array.size)
        values = np.empty(array.shape)
        _convert(array, values)
    return Collection(
        values.reshape(-1),
        np.array([steps], np.int64) if single else np.full(count, steps, np.int64),
        channels,
        name,
        single,
        stack.columns,
        stack.alphabet,
        time_indexes=None if stack.time_index.is_trivial else (stack.time_index,) * count,
        names=stack.names,
        sfreq=stack.sfreq,
        excluded=stack.excluded,
        recorded_columns=stack.recorded_columns,
        time_name=stack.time_name,
        time_interval=stack.time_interval,
        step_names=stack.step_names,
    )


def pack_list(
    series: Sequence[Recording], name: str, names: tuple[object, ...] | None
) -> Collection:
    """Pack series of any lengths. Without `names` they keep their own, if those tell them apart."""
    if not series:
        raise ValueError(f"{name} is empty: it has no series")
    if names is None and all(x.names for x in series):
        own_names = tuple(x.names[0] for x in series if x.names)
        names = own_names if len(set(own_names)) == len(own_names) else None

    def label(index: int) -> str:
        return format_series_label(name, names, index)

    alphabet = _merge_alphabets(series, label)
    for x, chosen in zip(series, choose_channels(series, None), strict=True):
        if chosen is not None:
            x.values, x.columns = select_channels(x.values, x.columns or (), chosen), chosen
    check_agreement(series, label)
    named = next((x for x in series if x.columns), series[0])
    timed = next((x for x in series if x.time_interval), None) or next(
        (x for x in series if x.time_name is not None), series[0]
    )
    lengths = np.array([x.values.shape[1] for x in series], np.int64)
    channels = len(series[0].values)
    size = int(lengths.sum()) * channels
    _check_size(name, int(lengths.max()), size)
    values, start = np.empty(size), 0
    for x in series:
        target = values[start : start + x.values.size].reshape(channels, -1)
        _convert(x.values if alphabet is None else _recode_symbols(x, alphabet), target)
        start += target.size
    return Collection(
        values,
        lengths,
        channels,
        name,
        columns=named.columns,
        alphabet=None if alphabet is None else tuple(alphabet),
        time_indexes=None
        if all(x.time_index.is_trivial for x in series)
        else tuple(x.time_index for x in series),
        names=names,
        sfreq=find_common_rate([x.sfreq for x in series], label),
        excluded=tuple(x for x in named.excluded if x not in (named.columns or ())),
        recorded_columns=named.recorded_columns,
        time_name=timed.time_name,
        time_interval=timed.time_interval,
    )


def pack_vectors(vectors: list[Floats], name: str, names: tuple[object, ...] | None) -> Collection:
    """`pack_list` for plain one-dimensional arrays, which have nothing to reconcile."""
    lengths = np.array([len(x) for x in vectors], np.int64)
    _check_size(name, int(lengths.max()), int(lengths.sum()))
    return Collection(np.concatenate(vectors), lengths, 1, name, names=names)


def _merge_alphabets(
    series: Sequence[Recording], label: Callable[[int], str]
) -> dict[object, int] | None:
    """A code for each symbol of any of the series, or None if they hold numbers."""
    symbolic = [x.alphabet is not None for x in series]
    if not any(symbolic):
        return None
    for index, x in enumerate(series):
        # Nothing but gaps is as much symbols as numbers.
        if x.alphabet is None and not np.isnan(x.values).all():
            first = label(symbolic.index(True))
            raise TypeError(f"{first} holds symbols, but {label(index)} holds numbers")
    symbols = dict.fromkeys(symbol for x in series for symbol in x.alphabet or ())
    return {symbol: code for code, symbol in enumerate(symbols)}


def _recode_symbols(series: Recording, alphabet: dict[object, int]) -> Floats:
    codes = np.array([*(alphabet[symbol] for symbol in series.alphabet or ()), np.nan])
    return codes[np.where(np.isnan(series.values), -1, series.values).astype(np.intp)]


def _check_size(name: str, steps: int, copied_values: int) -> None:
    if steps > _core.MAX_STEPS:
        raise ValueError(f"{name} has {steps:,} steps; the limit is {_core.MAX_STEPS:,}")
    if copied_values > BATCH_SIZE:
        check_memory(f"{name} as float64", 8 * copied_values)


def _convert(source: NDArray[Any], target: Floats) -> None:
    if source.size > BATCH_SIZE:
        axis = next(axis for axis, size in enumerate(source.shape) if size > 1)
        halves = (np.array_split(array, 2, axis) for array in (source, target))
        for source_half, target_half in zip(*halves, strict=True):
            _convert(source_half, target_half)
    elif source.dtype.itemsize > 8:
        with np.errstate(over="ignore"):  # The infinities are reported afterwards.
            target[...] = source
    else:
        target[...] = source
