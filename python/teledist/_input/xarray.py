"""xarray's `DataArray` and `Dataset`, read by the names of their dimensions."""

import re
from typing import Any

from .arrays import as_numeric, view_collection, view_series
from .containers import load_container
from .recording import ReadOptions, Recording
from .symbols import is_symbolic, read_symbols
from .table import Column
from .time_column import find_index_times, has_full_time_name, has_short_time_name
from .time_index import attach_times, holds_times

_CHANNEL_NAMES = ("channel", "channels", "variable")


def read_xarray(
    data: Any, name: str, options: ReadOptions, *, single: bool
) -> tuple[Recording, object]:
    """One series or a stack, and the name of its first dimension.

    A `Dataset`'s variables are its channels, or else its series.
    """
    time_dimension, time_name = _find_time_dimension(data, options)
    if hasattr(data, "data_vars"):
        data = _select_variables(data, time_dimension, name, options).to_dataarray("variable")
    dims, index_options = list(data.dims), ReadOptions()
    if time_dimension is not None:
        dims.remove(time_dimension)
        dims = [*sorted(dims, key=lambda dim: dim in _CHANNEL_NAMES), time_dimension]
        data, options = data.transpose(*dims), options.with_time_axis(-1)
    elif options.time_axis in (0, -2) and len(dims) > 1:
        dims[-2:] = dims[-1], dims[-2]
    values = load_container(data.data, name)
    if single and is_symbolic(values):
        recording = read_symbols(values, name, options)
    else:
        view = view_series if single else view_collection
        recording = Recording(view(as_numeric(values, name), name, options))
    if (coordinate := dims[-1] if time_name is None else time_name) in data.coords:
        index = data[coordinate].to_index()
        levels = [Column(x, index.get_level_values(i)) for i, x in enumerate(index.names)]
        if time_dimension is not None and index.nlevels == 1 and index.dtype.kind in "iuf":
            levels, index_options = [Column(coordinate, index)], ReadOptions(None, coordinate)
        attach_times(recording, find_index_times(levels, name, index_options), name)
    recording.time_name = time_name
    labels = [tuple(data.indexes[dim]) if dim in data.indexes else None for dim in dims[:-1]]
    if single:
        recording.names = None if data.name is None else (data.name,)
    else:
        recording.names = labels.pop(0)
    recording.columns = labels[0] if labels else None
    return recording, dims[0]


def _find_time_dimension(data: Any, options: ReadOptions) -> tuple[Any, Any]:
    """The dimension of time, and the name of its coordinate.

    That is `time_column`, or "time"; or else, unless `time_axis` says which, the last dimension
    that has times or a name of time.
    """
    dimensions = {name: x.dims[0] for name, x in data.coords.items() if x.ndim == 1}
    dimensions |= {dim: dim for dim in data.dims}
    if options.names_time_column and options.time_column in dimensions:
        return dimensions[options.time_column], options.time_column
    if "time" in data.dims or ("time" in dimensions and options.time_axis is None):
        return dimensions["time"], "time"
    for name in reversed(list(data.dims)) if options.time_axis is None else ():
        # A dimension is never a channel, so a word of its name suffices, as in "valid_time".
        words = re.split(r"[\W_]+", str(name))
        has_time_name = any(has_full_time_name(x) or has_short_time_name(x) for x in words)
        if has_time_name or (name in data.indexes and holds_times(data.indexes[name])):
            return name, name
    return None, None


def _select_variables(dataset: Any, time_dimension: Any, name: str, options: ReadOptions) -> Any:
    """The variables that vary in time, without the bounds that the CF conventions describe."""
    bounds = {
        metadata.get(key)
        for variable in dataset.variables.values()
        for metadata in (variable.attrs, variable.encoding)
        for key in ("bounds", "climatology")
        if isinstance(metadata.get(key), str)
    }
    # Arithmetic drops attributes, and leaves the conventional name.
    variables = {
        key: x
        for key, x in dataset.data_vars.items()
        if key not in bounds and not (str(key).endswith(("_bnds", "_bounds")) and x.ndim == 2)
    }
    if time_dimension is None and (
        dims := max((x.dims for x in variables.values()), key=len, default=())
    ):
        time_dimension = dims[-2 if options.time_axis in (0, -2) and len(dims) > 1 else -1]
    selected = [key for key, x in variables.items() if time_dimension in x.dims]
    if not selected:
        raise ValueError(f"{name} has no variable with a time dimension")
    return dataset[selected]
