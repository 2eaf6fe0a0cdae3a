"""Checks of single arguments, with errors that name them."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from . import resources


def validate_integer(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return int(value)


def validate_number(
    name: str, value: object, low: float = 0.0, high: float = math.inf, *, closed: bool = False
) -> float:
    """Return `value` as a finite float between `low` and `high`, or on them if `closed`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result) or not (low <= result <= high if closed else low < result < high):
        left, right = "[]" if closed else "()"
        raise ValueError(
            f"{name} must be finite and in {left}{low:g}, {high:g}{right}, not {value}"
        )
    return result


def validate_flag(name: str, value: object) -> bool:
    """Return `value` as a bool, refusing values that are merely truthy."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def validate_choice(name: str, value: object, allowed: Iterable[str]) -> str:
    """Return `value` if it is one of the `allowed` names."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def check_memory(description: str, size: int) -> None:
    """Raise MemoryError if `size` bytes exceed the limit, since the system may overcommit."""
    if size > (memory := resources.get_memory_limit()):
        raise MemoryError(
            f"{description} needs {size / 1e9:,.1f} GB, "
            f"and this process may use {memory / 1e9:,.1f} GB"
        )


def make_generator(rng: Any) -> np.random.Generator:
    """Convert an `rng` argument to a generator."""
    if isinstance(rng, np.random.RandomState):
        rng = rng.randint(2**31, size=4)
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be None, a seed or a Generator, not {rng!r}") from error


def validate_resample_count(value: object, alpha: float, default: int) -> int:
    """Return `n_resamples` if it allows a p-value of `alpha`.

    None means `default`, or the count that gives ten expected exceedances at `alpha` if that is
    larger.
    """
    max_count = 10**7
    if value is None:
        value = int(min(max(default, 10 / alpha - 1), max_count))
    count = validate_integer("n_resamples", value, 1, max_count)
    if alpha * (count + 1) < 1:
        raise ValueError(
            f"n_resamples must be at least {math.ceil(1 / alpha) - 1} for alpha={alpha}"
        )
    return count
