"""A series with its anomalies."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from typing import TYPE_CHECKING, Any

import numpy as np

from .._procedures.anomalies.procedure import AnomalyResult
from ._canvas import FOUND, Canvas, expect
from ._traces import (
    MAX_CHANNELS,
    TRACE_BINS,
    convert_times,
    draw_traces,
    format_time_axis,
    get_foreground,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def anomalies(x: Any, result: AnomalyResult, *, ax: Axes | None = None) -> Axes:
    """A series with the intervals that `teledist.find_anomalies` found, under its scores.

    Channels are chosen and drawn as in `change_points`.
    """
    expect("result", result, AnomalyResult)
    (series,) = result.options.series(x=x)
    step_count = series.count_input_steps(0)
    if step_count != len(result.scores):
        raise ValueError(f"x has {step_count} steps, but result has {len(result.scores)} scores")
    canvas = Canvas(ax, 7, 3 + 0.2 * min(series.channels, MAX_CHANNELS))
    ax = canvas.ax
    draw_traces(ax, series, result.findings)
    above = canvas.panel("top", "30%", 0.6, sharex=ax)
    ends = series.to_user_steps(0, np.array([0, series.lengths[0] - 1]))
    # The maximum of each bin, so that a single step shows. A gap has no score.
    starts = np.arange(ends[0], ends[1] + 1, max(1, step_count // TRACE_BINS))
    maxima = np.maximum.reduceat(result.scores, starts)
    curve = np.where(maxima > 0, maxima, np.nan)
    above.plot(convert_times(series, starts), curve, color=get_foreground(ax), linewidth=0.6)
    above.set_ylabel("score")

    firsts, lasts = result.intervals["start"], result.intervals["stop"] - 1
    # The outline keeps an interval of one step visible.
    style: dict[str, Any] = {"facecolor": (FOUND, 0.2), "edgecolor": (FOUND, 0.5), "zorder": 0}
    spans = [
        panel.axvspan(first, last, linewidth=1, **style)
        for first, last in zip(*(convert_times(series, x) for x in (firsts, lasts)), strict=True)
        for panel in (ax, above)
    ]
    if spans:
        canvas.legend(spans[:1], [f"anomaly at p ≤ {result.alpha:g}"])
    format_time_axis(canvas, series, above)
    return ax
