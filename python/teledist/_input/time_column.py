"""Decides which column or index level holds the time. docs/usage.md lists the rules."""

import re
from typing import Any

from .containers import get_type_name
from .long_tables import check_single_series
from .recording import ReadOptions
from .table import Column, Table, format_column_label
from .time_index import Times, holds_times, read_times

_UNIT = (
    r"[nuµμm]?s|(nano|micro|milli|m)?sec(ond)?s?|min(ute)?s?|h|hrs?|hours?|d|days?|years?"
    r"|utc|unix|epoch"
)
_FULL_NAME = re.compile(
    rf"(time|time[ _]?stamp|date|date[ _]?time)( ?[(\[].*[)\]]|[ _/.,-]+({_UNIT}))?"
)
_SHORT_NAME = re.compile(
    r"(t|ts|ms|secs?|seconds?|years?|times|dates|timestamps|(time[ _]?)?steps?|time[ _]?points?)"
    rf"( ?[(\[]({_UNIT})[)\]]|[ _/]+({_UNIT}))?"
)


def has_full_time_name(name: object) -> bool:
    """Whether `name` is time, timestamp, date or datetime, in any case and with any unit."""
    return isinstance(name, str) and bool(_FULL_NAME.fullmatch(name.strip().lower()))


def has_short_time_name(name: object) -> bool:
    """Whether `name` is one, such as t or step, that channels have too."""
    return isinstance(name, str) and bool(_SHORT_NAME.fullmatch(name.strip().lower()))


def find_time_level(levels: list[Column], options: ReadOptions) -> int | None:
    """The index of the level that holds the time, if one says so by its type or its name."""
    if options.names_time_column:
        return next((i for i, x in enumerate(levels) if x.name == options.time_column), None)
    for index in range(len(levels) - 1, -1, -1):
        name, values = levels[index].name, levels[index].values
        # An outer year is a part of a date, as in (year, month).
        is_outer_year = index < len(levels) - 1 and str(name).lower().startswith("year")
        is_named = has_full_time_name(name) or (has_short_time_name(name) and not is_outer_year)
        if holds_times(values) or (is_named and _has_real_type(values, "int", "uint", "float")):
            return index
    return None


def find_index_times(levels: list[Column], name: str, options: ReadOptions) -> Times | None:
    """The time in the index of one series.

    Unnamed integers say nothing about time, since sorting rows leaves them shuffled.
    """
    level = _find_index_level(levels, name, options)
    return None if level is None else read_times(level, name)


def _find_index_level(levels: list[Column], name: str, options: ReadOptions) -> Column | None:
    index = find_time_level(levels, options)
    if index is None:
        is_float = len(levels) == 1 and _has_real_type(levels[0].values, "float")
        return levels[0] if is_float and not options.names_time_column else None
    if len(levels) > 1 and len(levels[index].values.unique()) < len(levels[0].values):
        raise ValueError(
            f"{name} stacks several series, where one is expected. Pass it as a collection, "
            f"without time_axis, or as Pieces({name}) if they are pieces of one series"
        )
    return levels[index]


def _has_real_type(values: Any, *prefixes: str) -> bool:
    return get_type_name(values).replace("double", "float").startswith(prefixes)


def find_time_columns(table: Table, name: str, options: ReadOptions) -> list[Column]:
    """The columns that the rules make time. A channel of `options.schema` is never one."""
    schema, candidates = options.schema, list(enumerate(table.names))
    if options.time_column is False:
        return []
    if options.names_time_column:
        return [table.get_column(i) for i, x in candidates if x == options.time_column]
    reads_short_names = True
    if schema is not None and schema.columns:
        channels = set(schema.columns)
        candidates = [(i, x) for i, x in candidates if x not in channels]
        if settled := [table.get_column(i) for i, x in candidates if x == schema.time_name]:
            return settled
    if schema is not None and schema.alphabet is None:
        reads_short_names = len(table.names) > schema.channels
    columns = []
    for position, column_name in candidates:
        if not table.is_numeric[position]:
            is_time = holds_times(table.get_column(position).values)
        elif len(table.names) == 1:
            is_time = False
        elif reads_short_names and has_short_time_name(column_name):
            times = read_times(table.get_column(position), name)
            check_single_series(table, times, name)
            is_time = times.is_increasing and len(times.known) > 0
        else:
            is_time = has_full_time_name(column_name)
        if is_time:
            columns.append(table.get_column(position))
    return columns


def find_times(table: Table, name: str, options: ReadOptions) -> Times | None:
    """The one column or index level that holds the time of a table's rows, or else None."""
    found = find_time_columns(table, name, options)
    schema = options.schema
    if found and schema is not None and found[0].name == schema.time_name:
        return read_times(found[0], name)
    if (level := _find_index_level(table.levels, name, options)) is not None:
        found.insert(0, level)
    if options.names_time_column and not found:
        if schema is not None:  # Later input needs only the channels.
            return None
        raise ValueError(
            f"time_column is {options.time_column!r}, but {name} has no such column or index "
            f"level; its columns are {table.names[:20]}"
        )
    if len(found) > 1 and not options.names_time_column:
        first, second = (format_column_label(name, x) for x in found[:2])
        raise TypeError(
            f"both {first} and {second} hold dates or times, but a series has one time. Drop or "
            "combine one of them; or, if one is a channel, name the other with time_column"
        )
    return read_times(found[-1], name) if found else None
