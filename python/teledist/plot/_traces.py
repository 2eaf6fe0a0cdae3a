"""A series on its time axis."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from datetime import date, datetime, time
from typing import TYPE_CHECKING, Any

import numpy as np

from .._features.names import get_channel_names
from .._input.collection import Collection, Floats, Integers
from .._input.containers import get_first_element
from .._stats.findings import Findings
from ._canvas import PLAIN, Canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Matplotlib has no axis for times of day, so they get this date, which is not shown.
_PLACEHOLDER_DATE = date(2000, 1, 1)
MAX_CHANNELS = 8
_FIT_COLOR = "C1"
# The number of bins that a trace is drawn from, and that a symbol's share is taken in.
TRACE_BINS, _SHARE_BINS = 3000, 100


def convert_times(series: Collection, steps: Integers) -> Any:
    """The times of the user's steps as Matplotlib takes them: durations become seconds."""
    times = series.get_times(0, steps)
    if _holds_times_of_day(times):
        return np.array([x and datetime.combine(_PLACEHOLDER_DATE, x) for x in times], "M8[us]")
    return times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times


def _holds_times_of_day(times: Any) -> bool:
    return bool(times.dtype == object) and isinstance(get_first_element(times[:64]), time)


def draw_traces(
    ax: Axes, series: Collection, findings: Findings, locations: Integers | None = None
) -> None:
    """Draw the channels that `findings` name first, with a line fitted between any `locations`."""
    names = list(get_channel_names(series))
    found = findings[np.argsort(findings["pvalue"], kind="stable")]
    pairs = zip(found["channel"], found["other_channel"], strict=True)
    named = [names.index(name) for pair in pairs for name in pair if name in names]
    shown = sorted(list(dict.fromkeys([*named, *range(series.channels)]))[:MAX_CHANNELS])
    values, steps = series[0], int(series.lengths[0])
    stride = max(1, steps // (_SHARE_BINS if series.alphabet else TRACE_BINS))
    # A gap is a bin of its own, so that no line crosses it.
    gaps = find_long_gaps(series)
    starts = np.unique(np.r_[0 : steps - stride // 2 : stride, gaps, gaps + 1])
    bounds = np.column_stack([starts, np.r_[starts[1:], steps] - 1]).ravel()
    times = convert_times(series, series.to_user_steps(0, bounds))
    input_steps = series.to_user_steps(0, np.arange(0 if locations is None else steps))
    for lane, channel in enumerate(shown):
        row = values[channel]
        if series.alphabet:
            trace = _compute_shares(row, starts).repeat(2) - 0.5
        else:
            # The extremes of each bin draw the same picture as all its values would.
            trace = np.column_stack([f.reduceat(row, starts) for f in (np.fmin, np.fmax)]).ravel()
        curves = [(times, trace, get_foreground(ax), 0.8 if series.alphabet else 0.4)]
        if locations is not None and not series.alphabet:
            ends, levels = _fit_lines(row, input_steps, locations)
            curves.append((convert_times(series, ends), levels, _FIT_COLOR, 1.4))
        for x, y, color, width in curves:
            if series.channels > 1:
                y = 0.9 * (y if series.alphabet else _scale_to_lane(y, trace)) - lane
            ax.plot(x, y, color=color, linewidth=width)
    if series.channels == 1 and not series.alphabet:
        ax.set_ylabel(str(names[0]) if series.columns else "value", **PLAIN)
        return
    ax.set_yticks(-np.arange(len(shown)), [str(names[i]) for i in shown], size="small", **PLAIN)
    ax.set_ylim(0.45 - len(shown), 0.55)
    cut = f" ({len(shown)} of {len(names)})" * (len(shown) < len(names))
    ax.set_ylabel(("symbol" if series.alphabet else "channel") + cut)


def find_long_gaps(series: Collection) -> Integers:
    """The packed steps that stand for gaps wide enough to be seen."""
    gaps = np.flatnonzero(np.isnan(series[0]).all(axis=0))
    widths = series.to_user_steps(0, gaps) - series.to_user_steps(0, gaps - 1)
    # A share needs many steps between two gaps.
    min_width = series.lengths[0] / TRACE_BINS * (10 if series.alphabet else 1)
    return gaps.compress(widths - 1 > min_width)


def _compute_shares(row: Floats, starts: Integers) -> Floats:
    """The share of ones in each bin."""
    ones = np.add.reduceat(row > 0, starts, dtype=np.float64)
    seen = np.add.reduceat(~np.isnan(row), starts, dtype=np.float64)
    return ones / np.where(seen, seen, np.nan)


def get_foreground(ax: Axes) -> str:
    """A grey that contrasts with the background of `ax`."""
    red, green, blue = np.asarray(ax.get_facecolor())[:3]
    return "0.15" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "0.85"


def _fit_lines(row: Floats, steps: Integers, locations: Integers) -> tuple[Integers, Floats]:
    """The ends of each segment's least-squares line, and a gap. Outliers are clipped."""
    points: list[tuple[int, float]] = []
    splits = steps.searchsorted(locations)
    for values, times in zip(np.split(row, splits), np.split(steps, splits), strict=True):
        values, times = values[~np.isnan(values)], times[~np.isnan(values)]
        if len(values) > 1:
            low, high = np.quantile(values, [0.25, 0.75])
            clipped = values.clip(low - 3 * (high - low), high + 3 * (high - low))
            line = np.polynomial.Polynomial.fit(times, clipped, 1)
            first, last = int(times[0]), int(times[-1])
            points += [(first, float(line(first))), (last, float(line(last))), (last, np.nan)]
    return np.array([x for x, _ in points], np.int64), np.array([y for _, y in points])


def _scale_to_lane(values: Floats, trace: Floats) -> Floats:
    """`values` on the scale that puts `trace` within a half of zero."""
    known = trace[~np.isnan(trace)]
    if not len(known):
        return values
    low, high = np.quantile(known, [0.005, 0.995])
    span = (high - low) or np.inf
    low, high = max(known.min(), low - span / 2), min(known.max(), high + span / 2)
    return np.asarray((values.clip(low, high) - (low + high) / 2) / ((high - low) or 1))


def format_time_axis(canvas: Canvas, series: Collection, above: Axes) -> None:
    """Label the time axis of the canvas, which the panel `above` shares."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter

    above.tick_params(labelbottom=False)
    above.xaxis.get_offset_text().set_visible(False)
    ends = series.to_user_steps(0, np.array([0, series.lengths[0] - 1]))
    first, last = convert_times(series, ends)
    ax, ticks = canvas.ax, max(4, int(canvas.width / canvas.em / 4.5))
    index = series.time_indexes[0].index if series.time_indexes else None
    seconds = series.sfreq if index is None else index.dtype.kind == "m"
    ax.set_xlabel("time (s)" if seconds else "step" if index is None else "time")
    ax.set_xlim(first, last)
    if isinstance(first, (date, np.datetime64)):
        zone = getattr(first, "tzinfo", None)
        # With less than this ratio of maximum to minimum ticks, some spans have no ticks that suit.
        locator = AutoDateLocator(zone, max(2, ticks // 3), max(5, ticks))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        formatter = ConciseDateFormatter(locator, zone)  # type: ignore[no-untyped-call]
        if index is not None and _holds_times_of_day(index):
            formatter = DateFormatter("%H:%M:%S")  # type: ignore[assignment, no-untyped-call]
        ax.xaxis.set_major_formatter(formatter)
    else:
        ax.locator_params("x", nbins=ticks)
