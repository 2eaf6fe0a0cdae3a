"""Converts the times of a stream to numbers of sampling intervals."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from ..._input.collection import Collection, Floats, Integers
from ..._input.sampling import measure_interval
from ..._input.time_index import ZonedTimes

# A longer gap counts as this many intervals, so that their sums fit 64 bits.
_MAX_INTERVAL_COUNT = 2.0**36


@dataclass(frozen=True)
class StreamClock:
    """The last time that a monitor has read: in seconds, unless times are numbers."""

    interval: float | None
    """None if the baseline's times are irregular. Each step is then one tick."""
    last_time: float
    last_tick: int
    """The sampling intervals from the start of the baseline to `last_time`."""
    baseline_start: float | None
    """Until the first chunk with times, the start of the baseline. A stream may begin at any time
    but within that. None afterwards."""

    @classmethod
    def fit(cls, baseline: Collection) -> tuple[StreamClock | None, Integers]:
        """Return the clock of `baseline`, if it has times, and the tick of each packed step."""
        steps = baseline.to_user_steps(0, np.arange(baseline.lengths[0]))
        labels = baseline.time_indexes[0].index if baseline.time_indexes else None
        # MNE's times restart in each recording.
        times = None if baseline.recorded_columns else _convert_to_numbers(labels)
        if times is None or not len(known := times[~np.isnan(times)]):
            return None, steps
        start = cls(measure_interval(known, "baseline"), known[0], 0, None)
        ticks = start._count_ticks(times, 0)
        # Numbers may count from the start of each file, so a stream may repeat those.
        is_numeric = getattr(labels, "dtype", np.dtype(object)).kind in "iufm"
        first = np.inf if is_numeric else float(known[0])
        return cls(start.interval, float(known[-1]), int(ticks[-1]), first), ticks[steps]

    def advance(self, labels: Any) -> tuple[StreamClock, Integers | None]:
        """Return the clock after a chunk with the times `labels`, and their ticks.

        Raises ValueError if they repeat a time.
        """
        times = _convert_to_numbers(labels)
        if times is None or not len(known := times[~np.isnan(times)]):
            return self, None
        increments = np.diff(known, prepend=self.last_time)
        is_replayed = increments <= 0 if self.interval else increments < 0
        is_earlier = self.baseline_start is not None and known[0] < self.baseline_start
        is_replayed[0] &= not is_earlier
        if is_replayed.any():
            step = int(np.flatnonzero(~np.isnan(times))[is_replayed.argmax()])
            raise ValueError(
                f"chunk has the time {labels[[step]][0]} at its step {step}, which is not after "
                "the last time that the monitor has read. Drop the replayed rows, or call reset() "
                "to start another stream"
            )
        ticks = self.last_tick + self._count_ticks(times, -np.inf if is_earlier else 1)
        clock = StreamClock(self.interval, float(known[-1]), int(ticks[-1]), None)
        return clock, ticks if self.interval else None

    def restart(self) -> StreamClock:
        """Return the clock of a new stream, which may begin at any time."""
        return replace(self, baseline_start=np.inf)

    def _count_ticks(self, times: Floats, min_first: float) -> Integers:
        """The intervals since `last_time`. Each step takes at least one, also without a time."""
        if self.interval is None:
            return np.arange(len(times))
        steps = np.flatnonzero(~np.isnan(times))
        counts = np.ones(len(times))
        elapsed = np.rint(np.diff(times[steps], prepend=self.last_time) / self.interval)
        counts[steps] = elapsed - (np.diff(steps, prepend=-1) - 1)
        counts = counts.clip(np.r_[min_first, np.ones(len(times) - 1)], None)
        return counts.clip(-_MAX_INTERVAL_COUNT, _MAX_INTERVAL_COUNT).astype(np.int64).cumsum()


def _convert_to_numbers(labels: Any) -> Floats | None:
    """Instants and durations in seconds, or numbers. None for others, such as times of day."""
    if labels is None:
        return None
    if isinstance(labels, ZonedTimes):
        labels = labels.instants
    elif hasattr(labels, "tz_convert"):
        labels = labels.tz_convert(None)
    times = np.asarray(labels)
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    if times.dtype.kind == "m":
        return np.asarray(times / np.timedelta64(1, "s"))
    if times.dtype.kind in "iuf":
        return times.astype(np.float64)
    if any(isinstance(x, datetime) for x in times[:64]):
        return np.array(
            [x.timestamp() if isinstance(x, datetime) and x == x else np.nan for x in times]
        )
    return None
