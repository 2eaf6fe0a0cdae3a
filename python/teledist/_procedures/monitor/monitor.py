"""The monitor: it reads baselines and chunks, and turns the core's detections into alarms."""

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._features.names import get_channel_names
from ..._input.chunks import read_chunk
from ..._input.collection import Collection
from ..._input.containers import get_column_names, is_frame
from ..._input.periods import validate_periods
from ..._options import Options
from ..._serialization.model_file import Savable
from ..._stats.differences import Difference
from ..._stats.findings import Findings, make_findings
from ..._utils import validation
from ..._utils.deferred import Deferred, resolve
from .clock import StreamClock
from .findings import Detection, explain_detection

# The steps of the shortest baseline, in which the shortest moving sum is seen about twice.
_MIN_BASELINE_STEPS = 48


class _Request(NamedTuple):
    """The core's struct of this name."""

    average_run_length: float
    periods: list[float] | None
    is_symbolic: bool


@dataclass(frozen=True, eq=False)
class Alarm:
    """A deviation of one channel of a stream from its baseline.

    Attributes
    ----------
    step : int
        The step at which it was raised. The stream's first is 0, and every row counts.
    start : int
        The estimated first step of the change.
    time : object
        The time of `step`: from the chunk's index, or in seconds if only `sfreq` is known, or
        the step.
    score : float
        The statistic that raised it, over its limit: at least 1.
    findings : Findings
        One row, with the channel and the measure. A `reference_value` is the model's prediction for
        `mean` and `extreme`, and else the baseline's value. Those others are measured about the
        season and the level. `pvalue` is NaN, as limits are set by `false_alarm_every`.
    """

    step: int
    start: int
    time: Any
    score: float
    _difference: Difference | Deferred[Difference] = field(repr=False)
    _schema: Collection = field(repr=False)

    @cached_property
    def findings(self) -> Findings:
        """What has changed."""
        return make_findings([resolve(self._difference)], self._schema)

    def _get_stored_overrides(self) -> dict[str, Any]:
        is_plain = isinstance(self.time, (int, float, np.generic)) or hasattr(self.time, "date")
        return {
            "difference": resolve(self._difference),
            "time": self.time if is_plain else str(self.time),
        }


@dataclass(init=False, repr=False, eq=False)
class Monitor(Savable):
    """Raises an alarm when a channel of a stream deviates from what its baseline predicts.

    Limits start wide on a short baseline, and narrow as healthy data arrives. Memory use is
    constant, the alarms do not depend on how the stream is split into chunks, and `update` may be
    called from several threads.

    Parameters
    ----------
    baseline : array_like or Pieces
        One series of the healthy process, of at least 48 steps.
    false_alarm_every : float
        The target average run length: steps per false alarm, over all channels.
    period : "auto", None, float, timedelta or a sequence of those
        The seasonal periods, in steps or as durations. "auto" finds one that the baseline holds
        three times or more, such as a week with its days; one that is given needs two cycles.
    rng : None, int or Generator
        Has no effect: the monitor draws nothing.
    sfreq, time_column : optional
        As in `Options`.

    Raises
    ------
    TypeError, ValueError
        If the baseline or an option cannot be used.

    See Also
    --------
    TelescopeNovelty : The same question for whole recordings.
    find_anomalies, change_points : The same questions for a finished recording.

    Notes
    -----
    Each channel is x(t) = s(t) + m(t) + u(t). The season s is the running mean of each phase. The
    level m is an exponential mean, and u is an autoregression of order up to 16; BIC chooses the
    gain of one and the order of the other. Three kinds of statistic are watched:

    - The size of each innovation and the length of each run of one value, against limits from a
      tail fitted to their 30 highest peaks.
    - Moving sums [1]_ over 16 to 4,096 steps of the clipped innovation, its magnitude and its
      product with the previous u, of u, and of the indicator of a gap.
    - Moving sums over 256 to 4,096 steps of its amplitude in 24 bands, and of products of the
      signs of its increments at up to 63 lags, within and between channels.

    The limit of a sum is the larger of a Student quantile of its healthy values, and their extreme
    extrapolated to that quantile. An alarm is over when a cumulative sum [2]_ shows that its
    statistic has returned. docs/health.md gives the constants and the limits.

    References
    ----------
    .. [1] C.-S. J. Chu, K. Hornik and C.-M. Kuan, "MOSUM tests for parameter constancy",
       Biometrika 82, 1995.
    .. [2] E. S. Page, "Continuous inspection schemes", Biometrika 41, 1954.

    Examples
    --------
    >>> import teledist as td
    >>> monitor = td.Monitor(td.processes.ar(20_000, 0.3, rng=0))
    >>> monitor.update(td.processes.ar(5000, 0.3, rng=1))
    []
    >>> (alarm,) = monitor.update(td.processes.ar(5000, 0.6, rng=2))
    >>> 5000 < alarm.step < 5600, monitor.active_alarms == [alarm]
    (True, True)
    """

    false_alarm_every: float
    _period: Any
    _schema: Collection
    _state: _core.MonitorState
    _clock: StreamClock | None
    _alarms: dict[int, Alarm]
    """By the core's identifier: the active ones, and any that ended since the last was raised."""

    def __init__(
        self,
        baseline: Any,
        *,
        false_alarm_every: float = 100_000,
        period: Any = "auto",
        rng: Any = None,
        sfreq: float | None = None,
        time_column: Hashable = None,
    ) -> None:
        self.false_alarm_every = validation.validate_number(
            "false_alarm_every", false_alarm_every, 100, 1e15, closed=True
        )
        self._period = (
            period.tolist()
            if isinstance(period, np.ndarray) and period.dtype.kind in "iuf"
            else period
        )
        self._fit_baseline(
            Options(sfreq=sfreq, time_column=time_column).series(baseline=baseline)[0], 0
        )

    def __repr__(self) -> str:
        return f"Monitor(steps={self.steps}, score={self.score:.2f}, alarmed={self.alarmed})"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = vars(self) | {"_state": copy(self._state)}
        return {name: value for name, value in state.items() if name != "_lock"}

    @cached_property
    def _lock(self) -> RLock:
        lock: RLock = vars(self).setdefault("_lock", RLock())
        return lock

    @property
    def steps(self) -> int:
        """The number of steps processed."""
        return self._state.step_count

    @property
    def score(self) -> float:
        """The largest of the latest statistics, each over its limit. 1 raises an alarm."""
        return self._state.compute_score()

    @property
    def active_alarms(self) -> list[Alarm]:
        """The alarms that are not yet over, the oldest first."""
        with self._lock:
            return [self._alarms[x] for x in sorted(self._state.list_active_ids())]

    @property
    def alarmed(self) -> bool:
        """Whether any alarm is active."""
        return bool(self._state.list_active_ids())

    def reset(self, baseline: Any = None, *, time_column: Hashable = None) -> None:
        """Clear the stream's history and its alarms, and refit to `baseline` if one is given.

        Step indices continue, and times may start anywhere. `time_column` is by default that of the
        previous baseline.
        """
        with self._lock:
            if baseline is None:
                self._state.reset()
                self._clock = self._clock and self._clock.restart()
                return
            if time_column is None and is_frame(baseline):
                names = get_column_names(baseline)
                if tuple(names) == self._schema.columns:
                    time_column = False
                elif self._schema.time_name in names:
                    time_column = self._schema.time_name
            series = Options(time_column=time_column).series(baseline=baseline)[0]
            self._fit_baseline(
                replace(series, sfreq=series.sfreq or self._schema.sfreq), self.steps
            )

    def _fit_baseline(self, baseline: Collection, step_count: int) -> None:
        counts = (~np.isnan(baseline[0])).sum(axis=1)
        if counts.min() < _MIN_BASELINE_STEPS:
            name = get_channel_names(baseline)[int(counts.argmin())]
            location = f" in channel {name!r}" * (len(counts) > 1)
            raise ValueError(
                f"baseline has {counts.min():,} step(s){location}, "
                f"and needs at least {_MIN_BASELINE_STEPS}"
            )
        clock, ticks = StreamClock.fit(baseline)
        periods = validate_periods(self._period, baseline, int(ticks[-1] - ticks[0]) + 1)
        request = _Request(self.false_alarm_every, periods, baseline.alphabet is not None)
        self._state = _core.MonitorState.fit(baseline[0], ticks, request, step_count)
        self._schema = replace(baseline.get_schema(), name="the baseline")
        self._clock, self._alarms = clock, {}

    def _get_stored_overrides(self) -> dict[str, Any]:
        with self._lock:
            return {"clock": self._clock, "alarms": self._alarms, "state": copy(self._state)}

    def update(self, chunk: Any) -> list[Alarm]:
        """Process the next steps of the stream.

        Parameters
        ----------
        chunk : array_like
            A series like the baseline, of any length; or one step, as a number, a number for
            each channel, or a dict by channel name. NaN, None and masked entries are gaps. If it
            and the baseline have times, a skipped time is a gap too.

        Returns
        -------
        list of Alarm
            Those that these steps raised.

        Raises
        ------
        TypeError, ValueError
            If the chunk cannot be used, or repeats a time. The monitor is then unchanged.
        """
        with self._lock:
            # One number is no symbol, and so takes the general path for its error.
            rows = self._state.try_update(chunk) if self._schema.alphabet is None else None
            if rows is not None:
                return self._register_alarms(rows, None, 0) if rows else []
            values, labels = read_chunk(chunk, self._schema)
            clock, ticks = self._clock.advance(labels) if self._clock else (None, None)
            is_first = self._clock is not None and self._clock.baseline_start is not None
            first_step = self.steps
            rows = self._state.update(values, ticks, is_first)
            self._clock = clock
            return self._register_alarms(rows, labels, first_step) if rows else []

    def _register_alarms(self, rows: Iterable[Any], labels: Any, first_step: int) -> list[Alarm]:
        """Return the alarms of a chunk that starts at `first_step`, and has the times `labels`."""
        new, sfreq = {}, self._schema.sfreq
        for detection in map(Detection._make, rows):
            step, start = detection.steps
            time: Any = step if sfreq is None else step / sfreq
            if labels is not None:
                time = labels[np.array([step - first_step])][0]
            difference = Deferred(partial(explain_detection, detection, self._schema))
            new[detection.identifier] = Alarm(
                step, start, time, detection.score, difference, self._schema
            )
        known = self._alarms | new
        self._alarms = {x: known[x] for x in self._state.list_active_ids()}
        return list(new.values())
