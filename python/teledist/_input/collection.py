"""The one form in which the core reads series."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

# The number of values converted or checked per batch. It bounds the latency of Ctrl-C and the size
# of temporaries.
BATCH_SIZE = 1 << 22
# A gap is long above this fraction of its series: half of the shortest segment that is counted.
_LONG_GAP_FRACTION = 1 / 32


class CoreArrays:
    """Holds arrays that the core reads in place."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Dask unpickles arrays as views of its messages, at any address.
        for name, value in state.items():
            self.__dict__[name] = (
                np.require(value, None, ["A", "C"]) if isinstance(value, np.ndarray) else value
            )


@dataclass(frozen=True, eq=False)
class TimeIndex:
    """Maps the packed steps of one series to the steps and times of the input."""

    steps: Integers | None = None
    """The input index of each packed step, if gaps were dropped. The step that stands for a run of
    gaps has the index of the next value."""
    index: Any = None
    """The time of each of the user's steps, as an array, if the input has one."""
    step_count: int | None = None
    """The number of the user's steps, if gaps were dropped."""

    @property
    def is_trivial(self) -> bool:
        """Whether the packed steps are the user's, and have no times."""
        return self.steps is None and self.index is None


TRIVIAL_INDEX = TimeIndex()


# Not frozen, which would triple the cost of creating one; but no field is ever assigned.
@dataclass(eq=False)
class Collection(CoreArrays):
    """Series of float64 values, end to end, each channel by channel.

    NaN is a gap. Steps at which all channels have one are dropped from both ends of a series, and
    each run of them within it is a single step, so that the length of a gap never matters.
    """

    values: Floats
    lengths: Integers
    channels: int
    name: str
    """The argument that it came from."""
    single: bool = False
    """Whether that argument is one series."""
    columns: tuple[object, ...] | None = None
    """The channels' names, if they have any."""
    alphabet: tuple[object, ...] | None = None
    """For symbolic series, what each code or, once they are one-hot, each channel stands for."""
    gaps: bool = False
    """False only if no value is NaN."""
    time_indexes: tuple[TimeIndex, ...] | None = None
    """How each series' steps relate to the user's, unless all are trivial."""
    names: tuple[object, ...] | None = None
    """The series' names, if they have any."""
    sfreq: float | None = None
    """Steps per second, if that is known."""
    excluded: tuple[object, ...] = ()
    """The names of the channels that were left out as bad."""
    recorded_columns: tuple[object, ...] | None = None
    """For MNE's recordings, the names of all channels in their order, bad ones included."""
    time_name: object = None
    """The name of the column or index level that held the times."""
    time_interval: float | None = None
    """The typical interval of numeric times, if they are regular."""
    step_names: tuple[str, ...] | None = None
    """The column names of a frame with a series per row."""
    name_levels: tuple[object, ...] = ()
    """The names of the index levels that `names` came from."""

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Integers:
        """Where each series starts in `values`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.lengths * self.channels)])

    def __getitem__(self, index: int) -> Floats:
        return self.values[self.starts[index] : self.starts[index + 1]].reshape(self.channels, -1)

    def __iter__(self) -> Iterator[Floats]:
        return (self[index] for index in range(len(self)))

    def take(self, indices: Iterable[int] | Integers) -> Collection:
        """Some of the series; a view, if they are consecutive and given as a range."""
        if isinstance(indices, range) and indices.step == 1:
            values = self.values[self.starts[indices.start] : self.starts[indices.stop]]
            part = slice(indices.start, indices.stop)
            time_indexes, names = (
                self.time_indexes and self.time_indexes[part],
                self.names and self.names[part],
            )
            return replace(
                self,
                values=values,
                lengths=self.lengths[part],
                time_indexes=time_indexes,
                names=names,
            )
        selected = [int(index) for index in indices]
        ends = self.starts[:-1][selected].tolist(), self.starts[1:][selected].tolist()
        values = np.concatenate([self.values[a:b] for a, b in zip(*ends, strict=True)])
        return replace(
            self,
            values=values,
            lengths=self.lengths[selected],
            gaps=self.gaps and bool(np.isnan(values).any()),
            time_indexes=self.time_indexes
            and tuple(self.time_indexes[index] for index in selected),
            names=self.names and tuple(self.names[index] for index in selected),
        )

    @cached_property
    def median_run_length(self) -> int:
        """The median length of an unbroken run of steps: the lower one, if there are two."""
        return int(np.sort(self.runs)[(len(self) - 1) // 2])

    @cached_property
    def runs(self) -> Integers:
        """For each series, the length of the unbroken run that its median step lies in."""
        return self._run_statistics[:, 1] if self.gaps else self.lengths

    @cached_property
    def observed(self) -> Integers:
        """For each series, the number of steps at which some channel has a value."""
        return self._run_statistics[:, 0] if self.gaps else self.lengths

    @cached_property
    def _run_statistics(self) -> Integers:
        return np.asfortranarray(_core.measure_runs(self))

    def to_user_steps(self, index: int, steps: Integers) -> Integers:
        """The input indices of the packed `steps` of the series at `index`."""
        input_indices = self.time_indexes[index].steps if self.time_indexes else None
        return steps if input_indices is None else input_indices[steps]

    def count_input_steps(self, index: int) -> int:
        """The number of steps, gaps included, that the series at `index` had in the input."""
        step_count = self.time_indexes[index].step_count if self.time_indexes else None
        return step_count or int(self.to_user_steps(index, self.lengths[[index]] - 1)[0]) + 1

    def get_times(self, index: int, steps: Integers) -> NDArray[Any]:
        """The times of the input's `steps`: from its index, else in seconds, else the steps."""
        times = self.time_indexes[index].index if self.time_indexes else None
        if times is not None:
            return np.asarray(times[steps])
        return steps if self.sfreq is None else steps / self.sfreq

    def get_whole_segments(self) -> Integers:
        """Each series as a segment: a row of its index, its first step and its end."""
        segments = np.zeros((len(self), 3), np.int64)
        segments[:, 0], segments[:, 2] = np.arange(len(self)), self.lengths
        return segments

    def _iterate_elapsed_times(self) -> Iterator[tuple[int, Integers]]:
        """Each series whose gaps were collapsed, with the elapsed time at its packed steps.

        Only a long gap takes time. A short one counts as one step, like a boundary between pieces.
        """
        for index, time_index in enumerate(self.time_indexes or ()):
            if time_index.steps is not None:
                strides = np.diff(time_index.steps, prepend=time_index.steps[0])
                long = strides > _LONG_GAP_FRACTION * (time_index.steps[-1] - time_index.steps[0])
                yield index, np.where(long, np.maximum(strides - 1, 1), 1).cumsum() - 1

    @property
    def durations(self) -> Integers:
        """The time from each series' first value to its last."""
        durations = self.lengths.copy()
        for index, times in self._iterate_elapsed_times():
            durations[index] = times[-1] + 1
        return durations

    def split_segments(self, count: int) -> Integers:
        """Each series as `count` consecutive segments of equal duration."""
        edges = self.durations[:, None] * np.arange(count + 1) // count
        for index, times in self._iterate_elapsed_times():
            edges[index] = times.searchsorted(edges[index])
        segments = self.get_whole_segments().repeat(count, axis=0)
        segments[:, 1], segments[:, 2] = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        return segments

    def get_identity(self) -> object:
        """What a distance depends on."""
        return self.values, self.lengths, self.channels

    def compute_digest(self, index: int) -> bytes:
        """A hash of the values of the series at `index`."""
        return _core.digest(self[index].ravel().view(np.uint8)).to_bytes(16, "big")

    def with_values(self, series: Sequence[Floats]) -> Collection:
        """A collection of `series` with the same channels and rate, but no names or times."""
        lengths = np.array([x.shape[1] for x in series], np.int64)
        values = np.concatenate(series, axis=None)
        gaps = bool(np.isnan(values).any())
        return replace(
            self, values=values, lengths=lengths, gaps=gaps, time_indexes=None, names=None
        )

    def iterate_batches(self, size: int) -> Iterator[Collection]:
        """Views of `size` series at a time."""
        if size >= len(self):
            return iter([self])
        return (self.take(range(i, min(i + size, len(self)))) for i in range(0, len(self), size))

    def get_schema(self) -> Collection:
        """An empty collection, with the channels and rate that comparable series must have."""
        return replace(
            self,
            values=np.empty(0),
            lengths=np.empty(0, np.int64),
            name="the training X",
            single=True,
            gaps=False,
            time_indexes=None,
            names=None,
        )

    def get_label(self, index: int) -> str:
        """How messages refer to one series."""
        return self.name if self.single else format_series_label(self.name, self.names, index)

    def standardize(self, *, classical: bool = False) -> Collection:
        """Z-score each channel of each series; constant ones become 0.

        Unless `classical`, gross outliers are left out of the mean and the standard deviation.
        """
        values = self.values.copy()
        lengths = np.repeat(self.lengths, self.channels)
        _core.standardize(values, lengths, classical=classical)
        return replace(self, values=values)


def format_series_label(name: str, names: Sequence[object] | None, index: int) -> str:
    """How messages refer to one series of the argument `name`."""
    return f"{name}[{index if names is None else names[index]!r}]"


def join_collections(collections: Sequence[Collection]) -> Collection:
    """The series of several collections, as one."""
    values = np.concatenate([part.values for part in collections])
    lengths = np.concatenate([part.lengths for part in collections])
    time_indexes = None
    if any(part.time_indexes for part in collections):
        time_indexes = tuple(
            x for part in collections for x in part.time_indexes or (TRIVIAL_INDEX,) * len(part)
        )
    names = tuple(name for part in collections for name in part.names or ())
    return replace(
        collections[0],
        values=values,
        lengths=lengths,
        columns=next((part.columns for part in collections if part.columns), None),
        gaps=any(part.gaps for part in collections),
        time_indexes=time_indexes,
        names=names if len(names) == len(lengths) else None,
        sfreq=next((part.sfreq for part in collections if part.sfreq), None),
    )
