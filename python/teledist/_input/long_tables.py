"""Detects a long table: several series in one frame, which an identifier tells apart."""

import numpy as np

from .collection import Integers
from .containers import is_arrow, is_missing, is_pandas, list_elements
from .table import Column, Table, format_column_label
from .time_index import Times

# The number of rows with a repeated time that are examined.
_MAX_ROWS = 1 << 13
# A key identifies series if rows of one time would share it this often by chance, and do so at
# most a tenth as often. Times that are only coarser than the steps pass with probability 0.9997.
_MIN_EXPECTED_PAIRS, _MAX_OBSERVED_RATIO = 8, 0.1


def check_single_series(table: Table, times: Times, name: str) -> None:
    """Raise ValueError, with the code that splits it, if `table` is a long table."""
    time, _, known, present, is_increasing = times
    if is_increasing:
        return
    order = np.argsort(known, kind="stable")
    is_repeat = known[order[1:]] == known[order[:-1]]
    repeated = np.flatnonzero(np.r_[is_repeat, False] | np.r_[False, is_repeat])[:_MAX_ROWS]
    if not len(repeated):
        return
    time_codes = np.r_[0, np.cumsum(~is_repeat)][repeated]
    rows = np.flatnonzero(present)[order[repeated]]
    others = [*table.levels, *map(table.get_column, range(len(table.names)))]
    candidates = [
        (x, _encode_rows(x, rows))
        for x in others
        if (x.name, x.position) != (time.name, time.position)
    ]
    candidates.sort(key=lambda candidate: candidate[1].max())
    for count in range(1, len(candidates) + 1):
        keys = candidates[:count]
        if _identifies_series([codes for _, codes in keys], time_codes):
            for key in keys[::-1]:
                rest = [x for x in keys if x is not key]
                if rest and _identifies_series([codes for _, codes in rest], time_codes):
                    keys = rest
            raise ValueError(_describe_long_table(table, time, [x for x, _ in keys], name))


def _encode_rows(column: Column, rows: Integers) -> Integers:
    """A code for each distinct value of `column` at `rows`."""
    values = column.values
    selected = values.take(rows) if hasattr(values, "take") else values[rows]
    codes: dict[object, int] = {}
    elements = (None if is_missing(x) else str(x) for x in list_elements(selected))
    return np.array([codes.setdefault(x, len(codes)) for x in elements], np.int64)


def _count_equal_pairs(*codes: Integers) -> float:
    combined = codes[0]
    for other in codes[1:]:
        combined = np.unique(combined * (other.max() + 1) + other, return_inverse=True)[1]
    counts = np.unique_counts(combined).counts
    return float(counts @ (counts - 1)) / 2


def _identifies_series(keys: list[Integers], time_codes: Integers) -> bool:
    pair_count = len(time_codes) * (len(time_codes) - 1) / 2
    expected = _count_equal_pairs(time_codes) * _count_equal_pairs(*keys) / pair_count
    observed = _count_equal_pairs(time_codes, *keys)
    return expected >= _MIN_EXPECTED_PAIRS and observed <= _MAX_OBSERVED_RATIO * expected


def _describe_long_table(table: Table, time: Column, keys: list[Column], name: str) -> str:
    names = [x.name for x in keys]
    by = names if len(names) > 1 else names[0]
    if is_pandas(table.source) or is_arrow(table.source):
        frame = name + ".to_pandas()" * is_arrow(table.source)
        dropped = [x.name for x in keys if x.position is not None]
        part = f"part.drop(columns={dropped})" if dropped else "part"
        grouping = "level=0" if by is None else repr(by)
        code = f"{{key: {part} for key, part in {frame}.groupby({grouping})}}"
    else:
        code = f"{name}.partition_by({by!r}, include_key=False, as_dict=True)"
    return (
        f"{name} is a long table: {format_column_label(name, time)} repeats its times for each "
        f"value of {'its index' if by is None else repr(by)}, so it holds several series. "
        f"Split it into a collection with {code}"
    )
