"""Series and collections as users hold them, checked and packed into a `Collection`."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from . import dataframes
from .agreement import check_agreement, choose_channels, find_common_rate, select_channels
from .arrays import as_numeric, only_last_axis_varies, view_collection, view_series
from .collection import Collection, format_series_label
from .containers import (
    get_first_element,
    is_arrow,
    is_frame,
    is_mne,
    is_pandas,
    is_xarray,
    load_container,
)
from .long_tables import check_single_series
from .missing import close_gaps
from .mne import read_mne
from .packing import pack_list, pack_stack, pack_vectors
from .pieces import Pieces, join_pieces
from .recording import ReadOptions, Recording
from .symbols import encode_one_hot, is_symbolic
from .table import Table, get_index_levels
from .time_column import find_time_columns, find_time_level
from .time_index import read_times
from .xarray import read_xarray


def read_series(data: Any, name: str, options: ReadOptions) -> Collection:
    """Read one series, as a collection of one. Its gaps are not yet closed."""
    return pack_stack(_read_recording(data, name, options), name, single=True)


def read_collection(data: Any, name: str, options: ReadOptions) -> Collection:
    """Read a collection, likewise. A C-ordered float64 array is borrowed, not copied."""
    data = load_container(data, name)
    if is_xarray(data):
        stack, dimension = read_xarray(data, name, options, single=False)
        return replace(pack_stack(stack, name), name_levels=(dimension,))
    if is_mne(data) and hasattr(data, "events"):
        return pack_stack(read_mne(data, name), name)
    if isinstance(data, Pieces) or is_mne(data):
        raise TypeError(f"{name} is one series, where a collection is expected; put it in a list")
    if isinstance(data, (str, bytes, Set)) or not (isinstance(data, Iterable) or is_arrow(data)):
        raise TypeError(f"{name} must be an array or a list of series, not {type(data).__name__}")
    if is_frame(data):
        return _read_table(Table(data), name, options)
    if isinstance(data, Mapping):
        return _read_list(list(data.values()), name, options, tuple(data))
    return _read_array(np.asarray(data) if is_arrow(data) else data, name, options)


def reconcile_collections(
    collections: list[Collection], options: ReadOptions, nan_policy: str | None, sfreq: float | None
) -> list[Collection]:
    """Give collections that are to be compared, with each other or with `options.schema`, the same
    channels and rate. Gaps are closed, unless `nan_policy` is None."""
    schema = options.schema
    if (
        options.names_time_column
        and schema is None
        and all(x.time_name != options.time_column for x in collections)
    ):
        raise ValueError(
            f"time_column is {options.time_column!r}, but {collections[0].name} has no column or "
            "index level of that name"
        )
    prepared = []
    for x, chosen in zip(collections, choose_channels(collections, schema), strict=True):
        if chosen is not None:
            values = np.concatenate([select_channels(y, x.columns or (), chosen) for y in x], None)
            x = replace(x, values=values, channels=len(chosen), columns=chosen)
        prepared.append(replace(x, gaps=True) if nan_policy is None else close_gaps(x, nan_policy))
    prepared = encode_one_hot(prepared, schema)
    parts = prepared if schema is None else [schema, *prepared]
    if len(parts) > 1:
        check_agreement(parts, lambda index: parts[index].get_label(0))
    rates = [sfreq] + [x.sfreq for x in parts]
    if not any(rates):
        return prepared
    sfreq = find_common_rate(rates, lambda index: parts[index - 1].name if index else "sfreq")
    return [x if x.sfreq else replace(x, sfreq=sfreq) for x in prepared]


def _read_recording(data: Any, name: str, options: ReadOptions) -> Recording:
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return Recording(view_series(as_numeric(data, name), name, options))
    data = load_container(data, name)
    if isinstance(data, Pieces):
        return join_pieces(read_collection(data.pieces, name, options))
    if isinstance(data, (list, tuple)):
        if len(data) > 1 and any(map(_is_series_object, data if _is_nested(data) else ())):
            raise TypeError(
                f"{name} is a list of {len(data)} arrays, where one series is expected. Pass "
                f"np.stack({name}) if they are its channels, or Pieces({name}) if they are its "
                "epochs. To compare groups of series, such as subjects, use group_test"
            )
    elif is_xarray(data):
        return read_xarray(data, name, options, single=True)[0]
    elif is_mne(data):
        return _get_single_epoch(read_mne(data, name), name)
    elif is_frame(data):
        return dataframes.read_frame(Table(data), name, options)
    return dataframes.read_sequence(data, name, options)


def _is_series_object(item: Any) -> bool:
    """Whether `item` holds a series, and is more than a row of a nested list."""
    if isinstance(item, (float, int, list, tuple, range)):
        return False
    return isinstance(item, Pieces) or is_mne(item) or is_xarray(item) or np.ndim(item) > 0


def _is_nested(data: Any) -> bool:
    """Whether the elements of a sequence are anything but single values."""
    first = get_first_element(data)
    return isinstance(first, (list, tuple, range)) or _is_series_object(first)


def _get_single_epoch(recording: Recording, name: str) -> Recording:
    # scikit-learn's splitters turn Epochs into a list of Epochs of one.
    if recording.values.ndim == 3:
        if len(recording.values) != 1:
            raise ValueError(
                f"{name} holds {len(recording.values)} epochs, where one series is expected; pass "
                f"Pieces({name})"
            )
        recording.values = recording.values[0]
    return recording


def _read_array(data: Any, name: str, options: ReadOptions) -> Collection:
    """Read a sequence, a column or an array as a collection."""
    if not hasattr(data, "shape"):
        return _read_list(list(data), name, options)
    if len(data.shape) == 1:
        holds_numbers = isinstance(get_first_element(data), (Number, np.generic, type(None)))
        if not holds_numbers or is_symbolic(data):
            levels = get_index_levels(data)
            collection = _read_list(list(data), name, options, dataframes.get_row_names(levels))
            return replace(collection, name_levels=tuple(x.name for x in levels))
        if (panel := _read_panel(data, name, options)) is not None:
            return panel
    elif isinstance(data, np.ndarray) and data.ndim == 2 and data.size and is_symbolic(data[0]):
        rows = data.T if options.time_axis in (0, -2) else data
        return _read_list(list(rows), name, options.with_time_axis(None))
    return pack_stack(Recording(view_collection(as_numeric(data, name), name, options)), name)


def _read_panel(data: Any, name: str, options: ReadOptions) -> Collection | None:
    if (panel := dataframes.split_panel(data, options)) is None:
        return None
    members, level_names = panel
    collection = _read_list(list(members.values()), name, options.with_time_axis(None), (*members,))
    return replace(collection, name_levels=tuple(level_names))


def _read_table(table: Table, name: str, options: ReadOptions) -> Collection:
    level_names = tuple(x.name for x in table.levels)
    if dataframes.is_nested(table):
        series = list(dataframes.read_nested(table, name, options.with_time_axis(-1)))
        collection = pack_list(series, name, dataframes.get_row_names(table.levels))
        return replace(collection, name_levels=level_names)
    if options.time_axis in (0, -2):
        columns = dataframes.read_columns(table, name, options)
        collection = pack_list(list(columns.values()), name, tuple(table.names[i] for i in columns))
        header_names = table.frame.columns.names if is_pandas(table.frame) else ()
        return replace(collection, name_levels=tuple(header_names))
    if options.time_axis is None:
        if (panel := _read_panel(table.source, name, options)) is not None:
            return panel
        if table.row_count > len(table.names) or dataframes.has_time_in_rows(table, name, options):
            level = find_time_level(table.levels, options)
            indexed = [] if level is None else [table.levels[level]]
            for column in [*find_time_columns(table, name, options), *indexed]:
                check_single_series(table, read_times(column, name), name)
            raise ValueError(
                f"{name} is a data frame that may have time in its rows. Pass time_axis=0 if each "
                "column is a series, or time_axis=-1 if each row is. If it stacks several series, "
                f"list them, as in [series for _, series in {name}.groupby(level=0)]"
            )
    return replace(pack_stack(dataframes.read_rows(table, name), name), name_levels=level_names)


def _read_list(
    items: list[Any], name: str, options: ReadOptions, names: tuple[object, ...] | None = None
) -> Collection:
    if items and all(
        type(x) is np.ndarray and x.dtype == np.float64 and x.ndim == 1 and x.size for x in items
    ):
        return pack_vectors(items, name, names)
    if options.time_axis is None and items and only_last_axis_varies(items):
        options = options.with_time_axis(-1)
    series = [
        _read_recording(x, format_series_label(name, names, i), options)
        for i, x in enumerate(items)
    ]
    return pack_list(series, name, names)
