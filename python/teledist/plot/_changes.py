"""A series with its changes."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.collection import Collection
from .._procedures.change_points.procedure import ChangePointResult
from .._utils.validation import validate_flag
from ._canvas import CHANCE, FOUND, PLAIN, Canvas, expect
from ._traces import (
    MAX_CHANNELS,
    convert_times,
    draw_traces,
    find_long_gaps,
    format_time_axis,
    get_foreground,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The score curve is cut off here, or one sharp jump would flatten the rest.
_MAX_SCORE = 40


def change_points(
    x: Any, result: ChangePointResult, *, fit: bool = False, ax: Axes | None = None
) -> Axes:
    """A series with the changes that `teledist.change_points` found, under the score curve.

    Segments of one state share a shade. A change is a solid line if its p-value is at most `alpha`,
    and else a dotted one. Up to eight channels are shown, those that the findings name first: each
    is scaled to a lane of its own, at whose edge gross outliers stop. A symbol's lane shows its
    share of the steps, from 0 to 1. With `fit`, each segment of a channel has its least-squares
    line, which shows its level and its trend.
    """
    expect("result", result, ChangePointResult)
    fit = validate_flag("fit", fit)
    (series,) = result.options.series(x=x)
    ends = series.to_user_steps(0, np.array([0, series.lengths[0] - 1]))
    if len(result.positions) and result.positions[-1] > ends[1]:
        raise ValueError(f"x has {ends[1] + 1} steps, so it is not the series that result is about")
    canvas = Canvas(ax, 7, 3 + 0.2 * min(series.channels, MAX_CHANNELS))
    ax = canvas.ax
    draw_traces(ax, series, result.findings, result.locations if fit else None)
    first, last = convert_times(series, ends)
    changes = convert_times(series, result.locations)
    edges = [first, *changes, last]
    for state, start, stop in zip(result.states, edges, edges[1:], strict=False):
        ax.axvspan(start, stop, color=f"C{state % 10}", alpha=0.16, linewidth=0)

    above = canvas.panel("top", "30%", 0.6, sharex=ax)
    _draw_score_curve(above, series, result)
    handles: list[Any] = [
        above.axhline(-np.log(result.alpha), color=CHANCE, linestyle="--", linewidth=1)
    ]
    labels, proven = [f"p = {result.alpha:g}"], result.pvalues <= result.alpha
    width = 1.2 if len(changes) <= 5 * canvas.width else 0.5
    kinds: list[tuple[str, Any, Any]] = [("change", "-", proven), ("not proven", ":", ~proven)]
    for label, style, chosen in kinds:
        if chosen.any():
            # Above, the line stays behind the peak that it marks.
            for panel, layer in (ax, 3), (above, 1):
                across = panel.get_xaxis_transform()
                lines = panel.vlines(changes[chosen], 0, 1, FOUND, style, transform=across)
                lines.set(zorder=layer, linewidth=width)
            handles, labels = [*handles, lines], [*labels, label]
    canvas.legend(handles, labels)
    format_time_axis(canvas, series, above)
    return ax


def _draw_score_curve(ax: Axes, series: Collection, result: ChangePointResult) -> None:
    scores = np.minimum(result.scores, _MAX_SCORE)
    breaks = np.searchsorted(result.positions, series.to_user_steps(0, find_long_gaps(series)))
    breaks = breaks[breaks < len(scores)]
    positions = np.insert(result.positions, breaks, result.positions[breaks])
    if len(positions):
        curve = np.insert(scores, breaks, np.nan)
        ax.plot(convert_times(series, positions), curve, color=get_foreground(ax), linewidth=0.8)
    ax.set_ylabel("\N{MINUS SIGN}ln p")
    if (scores == _MAX_SCORE).any():
        ax.set_yticks([0, _MAX_SCORE], ["0", f"≥{_MAX_SCORE}"], **PLAIN)
    ax.set_ylim(0, 1.15 * np.nanmax(np.r_[scores, 1 - np.log(result.alpha)]))
