"""How input is to be read, and series as their containers gave them, before they are packed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .collection import TRIVIAL_INDEX, Collection, TimeIndex


class ReadOptions(NamedTuple):
    """The fields of `Options` that describe the input, and the schema of a fitted model."""

    time_axis: int | None = None
    time_column: Any = None
    schema: Collection | None = None

    @property
    def names_time_column(self) -> bool:
        """Whether `time_column` is a column's name. The name 0 is not False."""
        return self.time_column is not None and self.time_column is not False

    def with_time_axis(self, time_axis: int | None) -> ReadOptions:
        """The same options with another `time_axis`."""
        return self._replace(time_axis=time_axis)


@dataclass(slots=True, eq=False)
class Recording:
    """One series, or a stack of them with one time index. Other fields are as in `Collection`."""

    values: NDArray[Any]
    """Real numbers of any dtype, as (channels, time) or (series, channels, time)."""
    time_index: TimeIndex = TRIVIAL_INDEX
    sfreq: float | None = None
    columns: tuple[object, ...] | None = None
    alphabet: tuple[object, ...] | None = None
    names: tuple[object, ...] | None = None
    excluded: tuple[object, ...] = ()
    recorded_columns: tuple[object, ...] | None = None
    time_name: object = None
    time_interval: float | None = None
    step_names: tuple[str, ...] | None = None

    @property
    def channels(self) -> int:
        """The number of channels."""
        return self.values.shape[-2]  # type: ignore[no-any-return]
