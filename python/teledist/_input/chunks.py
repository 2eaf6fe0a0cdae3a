"""The chunks of a stream, read by the schema of its baseline."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from numbers import Number, Real
from typing import Any

import numpy as np

from .collection import TRIVIAL_INDEX, Collection, Floats
from .containers import (
    is_frame,
    is_missing,
    is_mne,
    is_pandas,
    is_xarray,
    list_elements,
    load_container,
)
from .pieces import Pieces
from .reading import read_series, reconcile_collections
from .recording import ReadOptions
from .time_column import has_full_time_name
from .time_index import holds_times


def read_chunk(data: Any, schema: Collection) -> tuple[Floats, Any]:
    """The values of a chunk with their gaps, and their times if it has any.

    One step may be a number, a number for each channel, or a mapping from channel names.
    """
    data = load_container(data, "chunk")
    step_time, data = _find_step_time(data, schema), _expand_step(data, schema)
    if hasattr(data, "__len__") and 0 in (getattr(data, "shape", None) or (len(data),)):
        return np.empty((schema.channels, 0)), None
    has_named_axes = is_frame(data) or is_xarray(data) or is_mne(data)
    options = ReadOptions(None if has_named_axes else -1, None, schema)
    raw = read_series(data, "chunk", options)
    if np.isinf(raw.values).any():
        raise ValueError(f"chunk holds infinity, at its step {np.isinf(raw[0]).any(0).argmax()}")
    if schema.alphabet is not None and raw.alphabet is None and np.isnan(raw.values).all():
        raw = replace(raw, alphabet=schema.alphabet)
    (raw,) = reconcile_collections([raw], options, None, None)
    values, time_index = raw[0], raw.time_indexes[0] if raw.time_indexes else TRIVIAL_INDEX
    if time_index.steps is not None:
        # The gap between two pieces is no step of the stream: the next step overwrites it.
        values = np.full((raw.channels, raw.count_input_steps(0)), np.nan)
        values[:, time_index.steps] = raw[0]
    return values, step_time if values.shape[1] == 1 and step_time is not None else time_index.index


def _find_step_time(data: Any, schema: Collection) -> Any:
    """The time of a mapping or of a frame's row, as an array of one; else None."""
    is_row = is_pandas(data) and data.ndim == 1 and data.index.dtype.kind == "O"
    if not (is_row or isinstance(data, Mapping)):
        return None
    items = [item for item in data.items() if item[0] not in (schema.columns or ())]
    for key, value in [*items, (None, data.name)] if is_row else items:
        if isinstance(value, (datetime, np.datetime64)) or (
            key is not None and key == schema.time_name and isinstance(value, Real)
        ):
            # Without a zone, a time is read as NumPy reads a column of them.
            is_naive = isinstance(value, datetime) and value.tzinfo is None
            return np.array([value], "M8[us]" if is_naive else None)
    return None


def _expand_step(data: Any, schema: Collection) -> Any:
    """A single step as a series of one step. Anything else is returned as it is."""
    has_channels = schema.channels > 1 and schema.alphabet is None
    has_text_index = is_pandas(data) and data.ndim == 1 and data.index.dtype.kind == "O"
    if has_text_index and not set(schema.columns or ()).isdisjoint(data.index):
        data = data.to_dict()  # A row of a frame.
    if isinstance(data, Mapping):
        values = [_expand_scalar(x) for x in _select_values(data, schema)]
        return values[0] if len(values) == 1 else [list_elements(x) for x in values]
    if not has_channels or isinstance(data, Pieces) or is_mne(data) or is_frame(data):
        return _expand_scalar(data)
    if is_xarray(data) and hasattr(data, "data_vars"):
        return data if data.sizes else _expand_step(dict(data.data_vars), schema)
    if isinstance(data, (list, tuple)):
        return [_expand_scalar(x) for x in data]
    if np.ndim(data) != 1:
        return _expand_scalar(data)
    return data.to_frame().T.infer_objects() if is_pandas(data) else np.asanyarray(data)[:, None]


def _expand_scalar(value: Any) -> Any:
    if is_missing(value):
        return [np.nan]
    if isinstance(value, (Number, np.generic)) or getattr(value, "ndim", 1) == 0:
        return [np.nan if np.ma.is_masked(value) else np.asarray(value)[()]]
    return value


def _select_values(step: Mapping[Any, Any], schema: Collection) -> list[Any]:
    """The values of `step` in the order of the channels. A symbol is wrapped in a list."""
    named = set(schema.columns or ())
    keys = [
        key
        for key, value in step.items()
        if key in named
        or not (
            (key == schema.time_name and key is not None)
            or has_full_time_name(key)
            or holds_times(np.array([value], object))
        )
    ]
    count = schema.channels if schema.alphabet is None else 1
    expected = schema.columns or (keys if len(keys) == 1 == count else range(count))
    if set(keys) != set(expected):
        raise ValueError(
            f"chunk has the keys {keys}, but the channels of the baseline are {list(expected)}. "
            "Give each channel a value, or None for a gap"
        )
    return [[step[key]] if isinstance(step[key], str) else step[key] for key in expected]
