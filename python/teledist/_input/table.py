"""A uniform view of pandas, polars and Arrow frames: named columns beside an index.

narwhals has no index, no duplicate column names and no periods, so it serves single columns only.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from .collection import Floats
from .containers import (
    get_column,
    get_column_names,
    get_column_types,
    is_arrow,
    is_numeric_type,
    is_pandas,
)

# The column name under which Arrow and Parquet store an unnamed level of a pandas index.
_UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")


class Column(NamedTuple):
    """A column of a table, or a level of its index."""

    name: Any
    values: Any
    position: int | None = None
    """None for a level."""


class Table:
    """A frame, with any stored pandas index separated from its columns."""

    def __init__(self, frame: Any) -> None:
        self.source = frame
        self.levels = get_index_levels(frame)
        if not is_pandas(frame) and (stored := _find_stored_index(frame)):
            self.levels = [
                Column(None if _UNNAMED_LEVEL.fullmatch(x) else x, frame[x]) for x in stored
            ]
            frame = frame.drop_columns(stored) if is_arrow(frame) else frame.drop(stored)
        self.frame = frame
        self.names = get_column_names(frame)
        self.types = get_column_types(frame)
        is_numeric = {dtype: is_numeric_type(dtype) for dtype in set(self.types)}
        self.is_numeric = [is_numeric[dtype] for dtype in self.types]
        self.row_count: int = frame.shape[0]

    def get_column(self, position: int) -> Column:
        """The column at `position`."""
        return Column(self.names[position], get_column(self.frame, position), position)

    def get_float_block(self, positions: list[int]) -> Floats | None:
        """The columns at `positions` as rows, if their library can give them without a cast.

        It is a view where the library holds them in one block.
        """
        types = {self.types[position] for position in positions}
        # pandas' own "Float64" is nullable, and gives objects.
        if set(map(str, types)) != {"float64" if is_pandas(self.frame) else "Float64"}:
            return None
        indexer = self.frame.iloc if is_pandas(self.frame) else self.frame
        frame = self.frame if len(positions) == len(self.names) else indexer[:, positions]
        return np.asarray(frame.to_numpy()).T


def get_index_levels(data: Any) -> list[Column]:
    """The levels of the index of a pandas frame or series. Other containers have none."""
    if not is_pandas(data):
        return []
    index = data.index
    return [Column(name, index.get_level_values(i)) for i, name in enumerate(index.names)]


def _find_stored_index(frame: Any) -> list[str]:
    names = get_column_names(frame)
    metadata = frame.schema.pandas_metadata if is_arrow(frame) else None
    # A RangeIndex is described by a dict, and a selection may have dropped a listed column.
    listed = [x for x in (metadata or {}).get("index_columns", ()) if x in names]
    return listed or [x for x in names if _UNNAMED_LEVEL.fullmatch(x)]


def format_column_label(name: str, column: Column) -> str:
    """How messages refer to a column or an index level of the argument `name`."""
    if column.position is not None:
        return f"{name}[{column.name!r}]"
    return f"the index of {name}" if column.name is None else f"the index {column.name!r} of {name}"
