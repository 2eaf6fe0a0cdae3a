"""Arrays of numbers: which values they may hold, and which axis is time."""

from numbers import Integral, Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .collection import Floats
from .containers import (
    get_column,
    get_column_names,
    get_column_types,
    get_type_name,
    is_categorical,
    is_frame,
    is_missing,
    list_elements,
    load_container,
)
from .recording import ReadOptions
from .time_index import is_temporal

_CODING_ADVICE = (
    "a series of symbols is one string, sequence or categorical column. To mix symbols with other "
    "channels, code each as a channel of zeros and ones, as pandas.get_dummies does"
)
# Up to here, float64 holds every integer.
_MAX_EXACT_INTEGER = 2**53


def as_numeric(data: Any, name: str) -> NDArray[Any]:
    """View `data` as an array of real numbers, of whatever dtype it has. What is missing is NaN."""
    if type(data) is np.ndarray and data.dtype.kind == "f":
        return data
    data = load_container(data, name)
    if isinstance(data, np.ndarray):
        if hasattr(data, "mask") and np.any(data.mask):
            filled = np.full(data.shape, np.nan)
            filled[~data.mask] = as_numeric(np.asarray(data)[~data.mask], name)
            return filled
        array = np.asarray(data)
    elif is_frame(data):
        return _convert_frame(data, name)
    else:
        array = _convert_sequence(data, name)
    kind = array.dtype.kind
    if kind in "iu" and array.itemsize == 8 and array.size:
        _check_integers(array, name)
    if kind in "biuf":
        return array
    if kind in "OSUT" and array.ndim > 0:
        # NumPy turns the numbers of a list into text, if there is any text among them.
        return _convert_objects(array if kind == "O" else np.asarray(data, object), name)
    if kind == "c":
        raise TypeError(f"{name} is complex; pass its real and imaginary parts as two channels")
    found = type(data).__name__ if array.ndim == 0 else f"dtype {array.dtype}"
    raise TypeError(f"{name} must be an array of real numbers, not {found}")


def _convert_frame(frame: Any, name: str) -> NDArray[Any]:
    if all(isinstance(x, np.dtype) and x.kind == "f" for x in set(get_column_types(frame))):
        return np.asarray(frame)
    # Column by column, since a common dtype would hide categories and round integers.
    names = enumerate(get_column_names(frame))
    return np.stack([as_numeric(get_column(frame, i), f"{name}[{x!r}]") for i, x in names]).T


def _convert_sequence(data: Any, name: str) -> NDArray[Any]:
    if isinstance(data, (str, bytes)):
        raise TypeError(f"{name} is text, where numbers are needed")
    if is_categorical(data):
        raise TypeError(f"{name} is categorical; {_CODING_ADVICE}")
    if is_temporal(data):
        raise TypeError(f"{name} holds dates or times; drop it, or convert it to numbers")
    if isinstance(data, (list, tuple)):
        data = _fill_masked(data, name)
    try:
        array = np.asarray(data)
    except ValueError as error:
        if not isinstance(data, (list, tuple)):
            raise TypeError(f"{name} must be an array, not {type(data).__name__}") from error
        raise ValueError(f"{name} has channels of different lengths") from error
    nullable = array.dtype.kind == "f" and get_type_name(data).startswith(("int", "uint"))
    if nullable and (np.abs(array) >= _MAX_EXACT_INTEGER).any():
        _convert_objects(np.array(list_elements(data), object), name)
    return array


def _fill_masked(items: Any, name: str) -> Any:
    """A nested list with NaN for its masked entries, whose masks NumPy would drop."""
    if set(map(type, items)) <= {int, float, str, np.float64}:
        return items
    filled = []
    for item in items:
        if isinstance(item, (list, tuple)):
            item = _fill_masked(item, name)
        elif hasattr(item, "shape") and not isinstance(item, np.generic):
            item = as_numeric(item, name)
        filled.append(item)
    return filled


def _convert_objects(array: NDArray[Any], name: str) -> Floats:
    if not all(issubclass(kind, Number) for kind in set(map(type, array.flat))):
        missing = np.fromiter(map(is_missing, array.flat), bool).reshape(array.shape)
        check_unmixed(array[~missing].tolist(), name)
        array = np.where(missing, np.nan, array)
    kinds = set(map(type, array.flat))
    if any(issubclass(kind, (str, bytes)) for kind in kinds):
        raise TypeError(f"{name} holds strings; {_CODING_ADVICE}")
    for kind in kinds:
        if not issubclass(kind, (Number, np.bool_)) or issubclass(kind, complex):
            raise TypeError(f"{name} must hold real numbers, not {kind.__name__}")
    try:
        floats = array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} has a value too large for float64") from error
    large = [int(x) for x in array[np.abs(floats) >= _MAX_EXACT_INTEGER] if isinstance(x, Integral)]
    if large:
        _check_integers(np.array(large, object), name)
    return floats


def check_unmixed(present: list[Any], name: str) -> None:
    """Refuse text among numbers, which is neither a series of numbers nor one of symbols."""
    text = next((x for x in present if isinstance(x, (str, bytes))), None)
    number = None if text is None else next((x for x in present if isinstance(x, Number)), None)
    if number is not None:
        raise TypeError(
            f"{name} mixes strings such as {text!r} with numbers such as {number!r}. If the "
            "strings mark missing values, make them NaN, as pandas.to_numeric(errors='coerce') "
            "does; if all are labels, make it a categorical"
        )


def _check_integers(array: NDArray[Any], name: str) -> None:
    """Refuse integers that float64 cannot tell apart. Rounding that keeps them apart is fine."""
    if array.min() >= -_MAX_EXACT_INTEGER and array.max() <= _MAX_EXACT_INTEGER:
        return
    distinct = np.unique(array)
    rounded = distinct.astype(np.float64)
    # A constant has no neighbours here, but may have some in the series it is compared with.
    is_rounded_constant = len(distinct) == 1 and int(rounded[0]) != int(distinct[0])
    if is_rounded_constant or (rounded[1:] == rounded[:-1]).any():
        raise ValueError(
            f"{name} has integers beyond 2**53, which float64 cannot tell apart. Subtract the same "
            f"offset, such as {distinct[0]}, from all series, or make them categorical if they are "
            "labels"
        )


def view_series(array: NDArray[Any], name: str, options: ReadOptions) -> NDArray[Any]:
    """View one series as (channels, time)."""
    if array.ndim not in (1, 2):
        advice = f". If it holds epochs of one series, pass Pieces({name})" * (array.ndim == 3)
        raise ValueError(
            f"{name} has shape {array.shape}, but a series is (time,) or (channels, time){advice}"
        )
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    return array[None] if array.ndim == 1 else _move_time_last(array, name, options)


def view_collection(array: NDArray[Any], name: str, options: ReadOptions) -> NDArray[Any]:
    """View a collection as (series, channels, time)."""
    if array.ndim == 2:
        return (array.T if options.time_axis in (0, -2) else array)[:, None, :]
    if array.ndim == 3:
        return _move_time_last(array, name, options)
    raise ValueError(
        f"{name} has shape {array.shape}, but a collection is (series, time), "
        "(series, channels, time) or a list of series"
    )


def _move_time_last(array: NDArray[Any], name: str, options: ReadOptions) -> NDArray[Any]:
    time_axis, schema = options.time_axis, options.schema
    fits_schema = schema is not None and schema.channels == array.shape[-2]
    if time_axis is None and array.shape[-2] > array.shape[-1] > 0 and not fits_schema:
        raise ValueError(
            f"{name} has shape {array.shape}, which means {array.shape[-2]} channels of "
            f"{array.shape[-1]} steps and looks transposed. Pass time_axis="
            f"{0 if array.ndim == 2 else -2} if time comes before channels, or time_axis=-1 "
            "if the shape is right"
        )
    return array.swapaxes(-1, -2) if time_axis in (0, -2) else array


def only_last_axis_varies(items: list[Any]) -> bool:
    """Whether that axis can only be time: it alone varies, and somewhere it is the longer one."""
    if not all(isinstance(item, np.ndarray) and item.ndim == 2 for item in items):
        return False
    channels, steps = zip(*(item.shape for item in items), strict=True)
    return len(set(channels)) == 1 < len(set(steps)) and max(steps) >= channels[0]
