"""Values that are computed when first read."""

from collections.abc import Callable
from typing import Any


class Deferred[T]:
    """The result of `compute`, which is called on first use and then released with its inputs.

    A copy or a pickle is the plain result, so an attribute may hold either: see `resolve`.
    """

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    def get_value(self) -> T:
        """Return the result."""
        value = self._compute()
        self._compute = lambda: value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve, (self.get_value(),)


def resolve[T](value: T | Deferred[T]) -> T:
    """Return the result of a `Deferred`, or any other `value` itself."""
    return value.get_value() if isinstance(value, Deferred) else value
