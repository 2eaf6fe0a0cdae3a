"""Migrations of formats 1 and 2, which hold one fitted sketch as named arrays and no digest."""

import math
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tree import StoredRecord

type Arrays = dict[str, NDArray[Any]]

# Format 2 stores indices into these.
_KINDS = ("level", "spread", "shape", "rhythm", "coupling")
_STANDARDIZATIONS = ("shared", "typical", "classical")
# The parameters of a TelescopeSketch in format 3, with the values of those that a header omits.
_DEFAULT_PARAMETERS = {
    **dict.fromkeys(("time_axis", "sfreq", "n_jobs", "progress", "lags", "depth", "weights")),
    "nan_policy": "omit",
    "random_state": 0,
    "reduce": "mean",
    "standardize": False,
}
# The dtype and the number of dimensions of each array of a filter bank in format 1.
_FILTER_BANK_ARRAYS_1 = {
    "centres": (np.float64, 1),
    "spreads": (np.float64, 1),
    "taps": (np.int64, 2),
    "coefficients": (np.float32, 1),
    "offsets": (np.float32, 2),
    "lengths": (np.int64, 1),
    "lags": (np.int64, 1),
}


def migrate_1_to_2(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Merge the two filter banks of format 1: one on the values, and one on their z-scores."""
    banks = [
        {
            name: _read_array(arrays, f"{index}.{name}", *array_type)
            for name, array_type in _FILTER_BANK_ARRAYS_1.items()
        }
        for index in range(len(header["z_scored"]))
    ]
    windows, channels, normals = [], [], []
    for bank, z_scored in zip(banks, header["z_scored"], strict=True):
        channel_count, (filters, sources, delays) = len(bank["centres"]), bank["taps"].T
        _check_valid(bank["taps"].min() >= 0 and filters.max() < len(bank["lags"]), "a filter")
        _check_valid(bank["lags"].min() > 0 and bank["lengths"].max() <= 1000, "a window")
        standardization = _STANDARDIZATIONS.index("classical" if z_scored else "shared")
        for index, (length, lag) in enumerate(zip(bank["lengths"], bank["lags"], strict=True)):
            taps = filters == index
            used, rows = np.unique(sources[taps] if taps.any() else [0], return_inverse=True)
            normal = np.zeros((len(used), length), np.float32)
            normal[rows[: taps.sum()], delays[taps] // lag] = bank["coefficients"][taps]
            kind = _KINDS.index("coupling" if len(used) > 1 else "shape" if length > 1 else "level")
            magnitudes = used[0] >= channel_count
            windows.append((len(used), length, lag, 1, magnitudes, standardization, kind))
            channels.append(used - channel_count * magnitudes)
            normals.append(normal.ravel())
    thresholds = np.vstack([bank["offsets"] for bank in banks])
    sizes = _read_array(arrays, "sizes", np.int64, 1)
    _check_valid(sizes.min() > 0 and sizes.sum() == thresholds.size, "a group")
    groups = np.arange(len(sizes), dtype=np.int64).repeat(sizes // thresholds.shape[1])
    scalings = [np.column_stack([bank["centres"], bank["spreads"]]) for bank in banks]
    # The thresholds of every filter are at evenly spaced normal scores.
    scores = np.linspace(-2, 2, thresholds.shape[1]) / math.sqrt(2)
    levels = np.array([(1 + math.erf(score)) / 2 for score in scores], np.float32)
    hashed = [*(array for bank in banks for array in bank.values()), sizes, bool(header["largest"])]
    added_fields: dict[str, Any] = {
        "sfreq": None,
        "excluded": [],
        "chance": 0.0,
        "classical": bool(header["parameters"].get("standardize")),
        "fingerprint": sha256(b"".join(np.asarray(x).tobytes() for x in hashed)).hexdigest(),
    }
    return header | added_fields, {
        "scalings": scalings[0],
        "z_scalings": scalings[-1],
        "windows": np.array(windows, np.int64),
        "channels": np.concatenate(channels),
        "normals": np.concatenate(normals),
        "bands": np.full((len(thresholds), 2), -1.0),
        "cuts": thresholds,
        "levels": np.tile(levels, (len(thresholds), 1)),
        "priors": (arrays["weights"] / sizes)[groups],
        "groups": groups,
        "weights": arrays["weights"],
    }


def migrate_2_to_3(header: dict[str, Any], arrays: Arrays) -> list[StoredRecord]:
    """The records of a file of format 2, each after those that it holds."""
    scalings, z_scalings = (
        _read_array(arrays, x, np.float64, 2) for x in ("scalings", "z_scalings")
    )
    _check_valid(scalings.shape == z_scalings.shape == (len(scalings), 2), "a scale")
    _check_valid(min(scalings[:, 1].min(), z_scalings[:, 1].min()) > 0, "a scale")
    thresholds, levels = (_read_array(arrays, name, np.float32, 2) for name in ("cuts", "levels"))
    priors, weights = (_read_array(arrays, name, np.float64, 1) for name in ("priors", "weights"))
    filters = _read_filters(arrays, len(scalings))
    groups = _read_array(arrays, "groups", np.int64, 1)
    _check_valid(len(filters) == len(thresholds) == len(groups) == len(priors), "a filter")
    _check_valid(thresholds.shape == levels.shape and thresholds.shape[1] % 8 == 0, "a threshold")
    _check_valid(
        np.array_equal(np.unique(groups), range(len(weights))) and weights.min() >= 0, "a group"
    )
    _check_valid(header["parameters"].keys() <= _DEFAULT_PARAMETERS.keys(), "a parameter")
    schema = _read_schema(header, len(scalings))
    filter_bank = StoredRecord(
        "Dictionary",
        {
            "scalings": scalings,
            "directions": tuple(filters),
            "cuts": thresholds,
            "levels": levels,
            "sizes": (1,) * len(filters),
            "weights": tuple(priors),
            "z_scalings": z_scalings,
        },
    )
    sketch = StoredRecord(
        "Sketch",
        {
            "dictionary": filter_bank,
            "groups": groups,
            "weights": weights,
            "largest": bool(header["largest"]),
            "outline": schema,
            "chance": float(header["chance"]),
            "classical": bool(header["classical"]),
            "stored_fingerprint": str(header["fingerprint"]),
        },
    )
    fields = _DEFAULT_PARAMETERS | header["parameters"] | {"sketch_": sketch}
    return [*filters, schema, filter_bank, sketch, StoredRecord("TelescopeSketch", fields)]


def _read_schema(header: dict[str, Any], channel_count: int) -> StoredRecord:
    alphabet, columns = (header[name] and tuple(header[name]) for name in ("alphabet", "columns"))
    _check_valid(alphabet is None or len(alphabet) == channel_count, "the alphabet")
    fields = {
        "values": np.empty(0),
        "lengths": np.empty(0, np.int64),
        "channels": channel_count,
        "name": "the training X",
        "single": True,
        "columns": columns,
        "alphabet": alphabet,
        "gaps": False,
        "clocks": None,
        "names": None,
        "sfreq": header["sfreq"] and float(header["sfreq"]),
        "excluded": tuple(header["excluded"]),
    }
    return StoredRecord("Collection", fields)


def _read_filters(arrays: Arrays, channel_count: int) -> list[StoredRecord]:
    windows = _read_array(arrays, "windows", np.int64, 2)
    bands = _read_array(arrays, "bands", np.float64, 2)
    channels = _read_array(arrays, "channels", np.int64, 1)
    normals = _read_array(arrays, "normals", np.float32, 1)
    _check_valid(
        windows[:, :4].min() > 0 and 0 <= windows.min() <= windows.max() < 2**30, "a window"
    )
    _check_valid((windows[:, 3] & (windows[:, 3] - 1) == 0).all(), "a running mean")
    _check_valid(windows[:, 0].sum() == len(channels), "a filter")
    _check_valid(0 <= channels.min() <= channels.max() < channel_count, "a channel")
    rows = zip(
        np.split(normals, windows[:, :2].prod(axis=1).cumsum()[:-1]),
        np.split(channels, windows[:, 0].cumsum()[:-1]),
        windows.tolist(),
        np.where(bands < 0, np.nan, bands).tolist(),
        strict=True,
    )
    return [
        StoredRecord(
            "Direction",
            {
                "normal": normal.reshape(len(used), length),
                "channels": tuple(used.tolist()),
                "lag": lag,
                "smoothing": smoothing,
                "magnitudes": bool(magnitudes),
                "units": _STANDARDIZATIONS[units],
                "kind": _KINDS[kind],
                "band": (low, high),
            },
        )
        for normal, used, (_, length, lag, smoothing, magnitudes, units, kind), (low, high) in rows
    ]


def _read_array(arrays: Arrays, name: str, dtype: type, dimension_count: int) -> NDArray[Any]:
    array: NDArray[Any] = arrays[name].astype(dtype, order="C", casting="equiv")
    _check_valid(array.ndim == dimension_count and array.size and np.isfinite(array).all(), name)
    return array


def _check_valid(condition: object, subject: str) -> None:
    if not condition:
        raise ValueError(f"{subject} is not valid")
