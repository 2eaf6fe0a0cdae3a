"""Findings as channels against bands."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from typing import TYPE_CHECKING, Any

import numpy as np

from .._stats.findings import Findings
from .._utils import validation
from ._canvas import PLAIN, Canvas, most_lines

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = ("level", "spread", "shape", "rhythm", "coupling")
_MAX_ROWS = 80
_BAR_HEIGHT = 0.8


def findings(result: Any, *, change: int | None = None, ax: Axes | None = None) -> Axes:
    """Where a difference lies: a row for each channel or pair of channels, against frequency.

    A band is a bar, and a finding without one is a cell under its kind. Red is more and blue is
    less, as for `Findings.effect`. The strongest rows come first. If not all can be named in the
    available space, the axis says how many are shown.

    Parameters
    ----------
    result : result with `findings`, or Findings
    change : int, optional
        For `change_points`, the index of the one change to show. By default each has its own rows.
    """
    table = _select_rows(result, change)
    keys = _get_row_keys(table)
    ranked = list(dict.fromkeys(keys))
    canvas = Canvas(ax, 6, 1.6 + min(0.25 * len(ranked), 2 + 0.09 * len(ranked), 9))
    ax = canvas.ax
    if not ranked:
        suffix = "" if getattr(result, "conclusive", True) else ": inconclusive"
        ax.text(0.5, 0.5, f"no findings{suffix}", ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax

    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    # The strongest of the changes decide which rows are shown, and time decides their order.
    shown = sorted(ranked[: min(_MAX_ROWS, most_lines(canvas.height))], key=lambda key: key[0])
    indices = {key: index for index, key in enumerate(shown)}
    rows = np.array([indices.get(key, -1) for key in keys])
    # The strongest is drawn last, on top.
    table, rows = table[rows >= 0][::-1], rows[rows >= 0][::-1]
    largest = float(np.fmax.reduce(np.abs(np.asarray(table["effect"])), initial=0)) or 1.0
    scale = ScalarMappable(Normalize(-largest, largest), "RdBu_r")
    colors = scale.to_rgba(np.nan_to_num(np.asarray(table["effect"])))
    banded, named = ~np.isnan(table["high"]), ax
    if banded.any():
        _draw_bands(canvas, table[banded], rows[banded], colors[banded])
        ax.set_xlabel("frequency (Hz)" if table.sfreq else "frequency")
    if not banded.all():
        plain = table["kind"][~banded].tolist()
        kinds = list(dict.fromkeys([*(kind for kind in _KINDS if kind in plain), *plain]))
        if banded.any():
            named = canvas.panel("left", 1.1 * len(kinds), 0.5, sharey=ax)
            ax.tick_params(axis="y", left=False, labelleft=False)
        columns = np.array([kinds.index(kind) for kind in plain])
        _draw_bars(named, rows[~banded], columns - 0.45, columns + 0.45, colors[~banded])
        upright = banded.any() or canvas.width < 8 * canvas.em * len(kinds)
        named.set_xticks(range(len(kinds)), kinds, rotation=90 * upright, fontsize="small")
        named.set_xlim(-0.55, len(kinds) - 0.45)

    several = len({key[0] for key in ranked}) > 1
    names = [f"{index}: " * several + name for index, name in shown]
    size = canvas.print_size(len(shown), canvas.height)
    named.set_yticks(range(len(shown)), names, fontsize=size, **PLAIN)
    named.set_ylim(len(shown) - 0.4, -0.6)
    cut = f" (strongest {len(shown)} of {len(ranked)})" * (len(shown) < len(ranked))
    named.set_ylabel("change: " * several + f"channel{cut}")
    for panel in {ax, named}:
        panel.set_axisbelow(True)
        panel.grid(axis="y", color="0.92", linewidth=0.5)
        for edge in np.flatnonzero(np.diff([key[0] for key in shown])) + 0.5:
            panel.axhline(edge, color="0.3", linewidth=0.6)
    canvas.colorbar(scale, "effect")
    return ax


def _select_rows(result: Any, change: int | None) -> Any:
    """The findings to show, the strongest first."""
    table = getattr(result, "findings", result)
    if not isinstance(table, Findings):
        raise TypeError(f"result must have findings or be Findings, not {type(result).__name__}")
    if change is not None:
        if "change" not in (table.dtype.names or ()):
            raise TypeError("change has no effect unless the findings are of change_points")
        validation.validate_integer("change", change, 0)
        if hasattr(result, "locations") and change >= len(result.locations):
            raise ValueError(f"change is {change}, but there are {len(result.locations)} changes")
        table = table[table["change"] == change]
    return table[np.argsort(table["pvalue"], kind="stable")]


def _get_row_keys(table: Any) -> list[tuple[int, str]]:
    """For each finding, its change and the name of its channel or pair."""
    changes = table["change"].tolist() if "change" in table.dtype.names else [0] * len(table)
    # A pair has one row, whichever of its channels leads.
    names: dict[frozenset[object], str] = {}
    keys = []
    for change, *pair in zip(changes, table["channel"], table["other_channel"], strict=True):
        name = " & ".join(str(channel) for channel in pair if channel is not None)
        keys.append((change, names.setdefault(frozenset(pair), name)))
    return keys


def _draw_bars(ax: Axes, rows: Any, starts: Any, stops: Any, colors: Any) -> None:
    # The outline keeps a weak effect, which is nearly white, visible.
    ax.barh(rows, stops - starts, _BAR_HEIGHT, starts, color=colors, edgecolor="0.3", linewidth=0.4)


def _draw_bands(canvas: Canvas, table: Any, rows: Any, colors: Any) -> None:
    from matplotlib.ticker import NullFormatter

    ax = canvas.ax
    low, high = np.asarray(table["low"]), np.asarray(table["high"])
    # A band that starts at zero runs off the axis.
    right = 1.25 * high.max()
    left = min(np.where(low > 0, low, high / 4).min() / 1.25, right / 12)
    _draw_bars(ax, rows, np.maximum(low, left / 2), high, colors)
    ax.set(xscale="log", xlim=(left, right))
    # Names, kinds and the scale of colours take about 12 ems from the axis.
    available_width = max(canvas.width / canvas.em - 12, 6)
    powers = 10.0 ** np.arange(np.floor(np.log10(left)), np.log10(right))
    for multiples in (1, 2, 5), (1, 3), (1,):
        spaced = [x for x in np.outer(powers, multiples).flat if left <= x <= right]
        if len(spaced) < 2:
            continue
        ticks = spaced
        if len(ticks) * (1 + 0.7 * max(len(f"{x:g}") for x in ticks)) <= available_width:
            break
    else:  # It takes two to read a scale.
        ticks = [ticks[0], ticks[-1]]
    ax.set_xticks(ticks, [f"{x:g}" for x in ticks])
    ax.xaxis.set_minor_formatter(NullFormatter())
