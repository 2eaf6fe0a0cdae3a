"""Data frames and their columns, as one series or as a collection."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import as_numeric, view_collection, view_series
from .containers import get_first_element, is_arrow, is_frame, is_pandas, load_container
from .long_tables import check_single_series
from .recording import ReadOptions, Recording
from .sampling import TOLERANCE
from .symbols import is_symbolic, read_symbols
from .table import Column, Table, get_index_levels
from .time_column import find_index_times, find_time_columns, find_time_level, find_times
from .time_index import Times, attach_times, is_iso_text, is_temporal, read_times

# The minimum steps to detect a row counter. Fewer are often evenly spaced by chance.
_MIN_COUNTER_STEPS = 10
# The names that pandas and polars give a column of a CSV file without a header.
_UNNAMED_COLUMN = re.compile(r"(Unnamed: \d+|_duplicated_\d+)?")
_SEPARATOR = re.compile(r"[;\t]")


def read_sequence(data: Any, name: str, options: ReadOptions) -> Recording:
    """One series from text, a list, an array or a column."""
    times = find_index_times(get_index_levels(data), name, options)
    recording = attach_times(_read_values(data, name, options), times, name)
    if hasattr(type(data), "to_frame") and getattr(data, "name", None) not in (None, ""):
        recording.names = (data.name,)
    return recording


def _read_values(data: Any, name: str, options: ReadOptions) -> Recording:
    if is_symbolic(data):
        return read_symbols(data, name, options)
    return Recording(view_series(as_numeric(data, name), name, options))


def read_frame(table: Table, name: str, options: ReadOptions) -> Recording:
    """One series from a frame, which has a channel per column unless `time_axis` is -1."""
    if options.time_axis == -1 and len(table.names) > 1:
        rows = read_rows(table, name)
        rows.values = view_series(rows.values[:, 0], name, options)
        rows.columns, rows.names = rows.names, None
        return rows
    times, positions = _split_columns(table, name, options)
    recording = attach_times(Recording(np.empty((0, 0))), times, name)
    recording.columns = tuple(table.names[position] for position in positions)
    if (block := table.get_float_block(positions)) is not None:
        recording.values = block
    else:
        parts = [_read_column(table, position, name, options) for position in positions]
        recording.values = _stack_channels(parts, recording.columns, name)
        recording.alphabet = parts[0].alphabet
    _check_row_counters(recording.values, recording.columns, name, options)
    return recording


def read_columns(table: Table, name: str, options: ReadOptions) -> dict[int, Recording]:
    """Each column but the time as a series, by its position."""
    times, positions = _split_columns(table, name, options._replace(schema=None))
    timed = attach_times(Recording(np.empty((0, 0))), times, name)
    series = {position: _read_column(table, position, name, options) for position in positions}
    for position, x in series.items():
        x.time_index, x.sfreq = timed.time_index, timed.sfreq
        x.time_name, x.time_interval = timed.time_name, timed.time_interval
        if len(series) > 1 and x.alphabet is None:
            _check_row_counter(x.values[0], table.names[position], name, options)
    return series


def _split_columns(table: Table, name: str, options: ReadOptions) -> tuple[Times | None, list[int]]:
    """The time of a table's rows, and the positions of its other columns."""
    if not (table.row_count and table.names):
        raise ValueError(f"{name} is empty")
    if len(table.names) == 1 and _SEPARATOR.search(str(table.names[0])):
        raise ValueError(
            f"{name} has the single column {table.names[0]!r}, as a CSV file has that was read "
            "with the wrong separator. Read it with its separator, or rename the column"
        )
    times = find_times(table, name, options)
    positions = [i for i in range(len(table.names)) if times is None or i != times.column.position]
    while positions[1:] and _is_blank(table, positions[-1]):
        positions.pop()
    if times is not None:
        check_single_series(table, times, name)
    if not positions:
        raise TypeError(f"{name} has no channels: its only column holds dates or times")
    return times, positions


def _is_blank(table: Table, position: int) -> bool:
    """Whether a column has no name and no value, as after a trailing separator in a CSV file."""
    is_unnamed = _UNNAMED_COLUMN.fullmatch(str(table.names[position])) is not None
    return is_unnamed and get_first_element(table.get_column(position).values) is None


def _read_column(table: Table, position: int, name: str, options: ReadOptions) -> Recording:
    column = table.get_column(position)
    label = name if len(table.names) == 1 else f"{name}[{column.name!r}]"
    return _read_values(column.values, label, options.with_time_axis(-1))


def _stack_channels(parts: list[Recording], names: tuple[object, ...], name: str) -> NDArray[Any]:
    if len(parts) == 1:
        return parts[0].values
    for part, channel_name in zip(parts, names, strict=True):
        if part.alphabet is not None:
            raise TypeError(
                f"{name}[{channel_name!r}] holds strings or is categorical, such as "
                f"{list(part.alphabet[:3])}, and a series of symbols has no other channels. Drop "
                "it, parse it if it holds times or numbers, split the frame by it with groupby, or "
                "code each symbol as a channel of zeros and ones, as pandas.get_dummies does"
            )
    if len({part.values.shape[1] for part in parts}) > 1:
        raise ValueError(f"{name} has channels of different lengths")
    return np.concatenate([part.values for part in parts], dtype=np.float64)


def _check_row_counters(
    channels: NDArray[Any], names: tuple[object, ...], name: str, options: ReadOptions
) -> None:
    if len(channels) > 1 and options.schema is None:
        # Most channels both rise and fall within their first steps.
        first = channels[:, :_MIN_COUNTER_STEPS]
        rises, falls = first[:, 1:] >= first[:, :-1], first[:, 1:] <= first[:, :-1]
        for index in np.flatnonzero(~(rises.any(axis=1) & falls.any(axis=1))):
            _check_row_counter(channels[index], names[index], name, options)


def _check_row_counter(
    values: NDArray[Any], column_name: object, name: str, options: ReadOptions
) -> None:
    """Refuse a strictly monotonic column that is unnamed, or has equal increments but for a few."""
    if options.time_column is False:
        return
    known = values[np.isfinite(values)].astype(np.float64)
    rises, falls = known[1:] > known[:-1], known[1:] < known[:-1]
    if len(known) < _MIN_COUNTER_STEPS or not (rises.all() or falls.all()):
        return
    increments = np.diff(known / 2)  # Halves cannot overflow.
    share = np.mean(np.abs(increments / np.median(increments) - 1) <= TOLERANCE)
    if share >= 0.8 or _UNNAMED_COLUMN.fullmatch(str(column_name)):
        raise ValueError(
            f"{name}[{column_name!r}] is a row counter, which would outweigh the other channels. "
            f"Drop it, or pass time_column={column_name!r} if it is the time, or time_column=False "
            "if it is a channel"
        )


def read_rows(table: Table, name: str) -> Recording:
    """A stack with a series per row."""
    values = view_collection(as_numeric(table.frame, name), name, ReadOptions(-1))
    stack = Recording(values, names=get_row_names(table.levels))
    if all(isinstance(x, str) for x in table.names):
        stack.step_names = tuple(table.names)
    # Names in another date format are only names.
    if is_pandas(table.frame) and (
        is_temporal(header := table.frame.columns) or all(map(is_iso_text, table.names))
    ):
        attach_times(stack, read_times(Column(None, header), f"{name}.T"), f"{name}.T")
    return stack


def get_row_names(levels: list[Column]) -> tuple[object, ...] | None:
    """The labels of the rows, unless they are unnamed and merely count them."""
    labels = [x.values.to_pylist() if is_arrow(x.values) else list(x.values) for x in levels]
    if len(levels) != 1:
        return tuple(zip(*labels, strict=True)) or None
    is_count = levels[0].name is None and all(
        type(label) is int and label == index for index, label in enumerate(labels[0])
    )
    return None if is_count else tuple(labels[0])


def has_time_in_rows(table: Table, name: str, options: ReadOptions) -> bool:
    """Whether a frame's index or one of its columns suggests that its rows are steps."""
    if find_time_level(table.levels, options) is not None:
        return True
    if len(table.levels) > 1 and np.asarray(table.levels[-1].values[:1]).dtype.kind in "iuf":
        return True
    if options.schema is not None and options.schema.step_names == tuple(table.names):
        return False
    return bool(find_time_columns(table, name, options._replace(schema=None)))


def is_nested(table: Table) -> bool:
    """Whether a frame has a row per series with a channel in each cell, as sktime's do."""
    if not (table.row_count and table.names) or table.is_numeric[0]:
        return False
    return np.ndim(get_first_element(table.get_column(0).values)) > 0


def read_nested(table: Table, name: str, options: ReadOptions) -> Iterator[Recording]:
    """The series of a nested frame. A cell may also be a tensor of several channels."""
    names = tuple(table.names)
    columns = (load_container(table.get_column(i).values, name) for i in range(len(names)))
    rows = zip(*(np.asarray(x) if is_arrow(x) else x for x in columns), strict=True)
    keys = get_row_names(table.levels) or range(table.row_count)
    for key, row in zip(keys, rows, strict=True):
        label = f"{name}[{key!r}]"
        parts = [read_sequence(cell, label, options) for cell in row]
        series = parts[0]
        series.values, series.names = _stack_channels(parts, names, label), None
        series.columns = names if series.channels == len(names) else None
        yield series


def split_panel(data: Any, options: ReadOptions) -> tuple[dict[object, Any], list[object]] | None:
    """The series that a MultiIndex stacks, in order of appearance, and the names of the levels that
    identify them. None if it stacks none."""
    levels = Table(data).levels if is_frame(data) else get_index_levels(data)
    if len(levels) < 2 or not (is_pandas(data) or is_arrow(data)):
        return None
    data = data.to_pandas() if is_arrow(data) else data
    time_level = find_time_level(levels, options)
    if time_level is None:
        # As pandas.concat leaves it. A wide frame, or another name, may as well mean trials.
        is_tall = not is_frame(data) or data.shape[0] > data.shape[1]
        if not (is_tall and levels[-1].name is None and data.index.levels[-1].dtype.kind in "iuf"):
            return None
        time_level = len(levels) - 1
    keys = [i for i in range(len(levels)) if i != time_level]
    groups = data.groupby(
        level=keys if keys[1:] else keys[0], sort=False, dropna=False, observed=True
    )
    return {key: part.droplevel(keys) for key, part in groups}, [levels[i].name for i in keys]
