"""Identifies containers and their elements, without importing the libraries that define them."""

from itertools import chain
from typing import Any

import numpy as np


def is_frame(data: Any) -> bool:
    """Whether `data` is a pandas or polars data frame, or an Arrow table."""
    return hasattr(type(data), "columns") and hasattr(type(data), "shape")


def is_xarray(data: Any) -> bool:
    """Whether `data` is a `DataArray` or a `Dataset`."""
    return hasattr(type(data), "coords") and hasattr(type(data), "dims")


def is_mne(data: Any) -> bool:
    """Whether `data` is MNE's `Raw`, `Epochs` or `Evoked`."""
    return hasattr(type(data), "get_channel_types") and hasattr(type(data), "get_data")


def is_arrow(data: Any) -> bool:
    """Whether `data` is an Arrow array or table."""
    return hasattr(type(data), "to_pylist")


def is_pandas(data: Any) -> bool:
    """Whether `data` is a pandas frame or series."""
    return hasattr(type(data), "iloc")


def load_container(data: Any, name: str) -> Any:
    """`data`, or the NumPy array of a Dask array or of Arrow tensors.

    Raises TypeError for a container that resembles a supported one, but holds no series.
    """
    if isinstance(data, (np.ndarray, list, tuple, str)):
        return data
    data_type = type(data)
    if is_xarray(data):
        if hasattr(data_type, "children"):
            raise TypeError(
                f"{name} is a DataTree. Pass one of its nodes, as in {name}['node'].to_dataset()"
            )
    elif is_mne(data):
        if hasattr(data, "freqs"):
            raise TypeError(
                f"{name} is a {data_type.__name__}, which has a frequency axis. Pass the Raw, "
                "Epochs or Evoked that it was computed from"
            )
    elif hasattr(data_type, "compute") and hasattr(data_type, "chunks"):
        return data.compute()  # np.asarray would drop the mask.
    elif hasattr(data_type, "collect") or hasattr(data_type, "npartitions"):
        method = "compute" if hasattr(data_type, "compute") else "collect"
        raise TypeError(f"{name} is a lazy {data_type.__name__}. Pass {name}.{method}()")
    elif is_arrow(data) and "fixed_shape_tensor" in get_type_name(data):
        return _read_tensors(data)
    return data


def _read_tensors(data: Any) -> Any:
    tensors = data.combine_chunks() if hasattr(data, "chunks") else data
    tensor_type, present = tensors.type, np.asarray(tensors.is_valid())
    values = np.asarray(tensors.storage.flatten()).reshape(-1, *tensor_type.shape)
    if not present.all():  # `flatten` skips null tensors.
        filled = np.full((len(present), *tensor_type.shape), np.nan)
        filled[present], values = values, filled
    axes = tensor_type.permutation or range(len(tensor_type.shape))
    return values.transpose(0, *(axis + 1 for axis in axes))


def get_column_names(frame: Any) -> list[Any]:
    """The names of a frame's columns."""
    if is_pandas(frame):
        return list(frame.columns.tolist())
    return list(frame.column_names if is_arrow(frame) else frame.columns)


def get_column(frame: Any, index: int) -> Any:
    """One column of a frame. Its name need not be unique."""
    if is_pandas(frame):
        return frame.iloc[:, index]
    return frame.column(index) if is_arrow(frame) else frame.to_series(index)


def get_column_types(frame: Any) -> list[Any]:
    """The types of a frame's columns."""
    return list(frame.schema.types if is_arrow(frame) else frame.dtypes)


def get_type_name(data: Any) -> str:
    """The type of an array's or a column's elements, in lower case; empty for a list."""
    return str(getattr(data, "type" if is_arrow(data) else "dtype", "")).lower()


def is_numeric_type(dtype: Any) -> bool:
    """Whether a column type of pandas, polars or Arrow holds real numbers or booleans."""
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuf"
    name = str(dtype).lower()
    prefixes = "int", "uint", "float", "halffloat", "double", "bool", "decimal", "sparse"
    return name.startswith(prefixes) and not name.startswith("interval")


def is_categorical(data: Any) -> bool:
    """Whether a column has one of the categorical types of pandas, polars or Arrow."""
    return get_type_name(data).startswith(("categor", "enum", "dictionary"))


def list_elements(data: Any) -> list[Any]:
    """The elements of a sequence, as Python objects. Masked ones and Arrow's nulls are None."""
    if is_arrow(data):
        return list(data.to_pylist())
    return list(data.tolist() if isinstance(data, np.ndarray) else data)


def is_missing(element: object) -> bool:
    """Whether `element` is None, NaN, or a missing-value marker of pandas or NumPy."""
    if isinstance(element, (float, np.floating)):
        return bool(element != element)
    return type(element).__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant")


def get_first_element(data: Any) -> Any:
    """The first element that is not missing, or else None."""
    is_column = hasattr(type(data), "head") or hasattr(type(data), "nlevels")
    # The iterator of a column converts thousands of elements at once.
    elements = chain(data[:1], data) if is_column else data
    if is_arrow(data):
        elements = (x.as_py() for x in data)
    return next((x for x in elements if not is_missing(x)), None)
