"""The room that a picture has, and how its panels, legend and names share it."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
CHANCE, FOUND = "0.6", "C3"
# In points. Journals refuse smaller print.
SMALLEST_PRINT = 5.0
_LINE_SPACING = 1.15


class Canvas:
    """Axes that give parts of their room to panels, so that a picture fits into any figure.

    `width` and `height` are that room in inches, and `em` is the font's size in inches.
    """

    def __init__(self, ax: Axes | None, width: float, height: float, square: bool = False) -> None:
        try:
            from matplotlib import rcParams
            from mpl_toolkits.axes_grid1 import make_axes_locatable
        except ImportError as error:
            raise ImportError(
                "teledist.plot needs matplotlib: install teledist's extra 'plot'"
            ) from error
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        self.ax: Axes = ax
        self.figure: Any = ax.figure
        room = ax.get_position(original=True).transformed(self.figure.transSubfigure)
        self.width: float = room.width / self.figure.dpi
        self.height: float = room.height / self.figure.dpi
        self.em: float = rcParams["font.size"] / 72
        self._divider = make_axes_locatable(ax)
        self._divider.set_aspect(square)

    def panel(self, side: str, size: float | str, pad: float, **shared: Axes) -> Axes:
        """New axes at one side: `size` is in ems or a percentage of the main axes, `pad` in ems."""
        size = size if isinstance(size, str) else size * self.em
        place = self._divider.append_axes(side, size, pad * self.em)
        # Layout engines and the title make way only for children of the axes.
        panel = self.ax.inset_axes((0, 0, 1, 1), **shared)  # type: ignore[arg-type]
        panel.set_axes_locator(place.get_axes_locator())
        place.remove()
        return panel

    def reserve(self, side: str, texts: Sequence[Any], pad: float) -> None:
        """Keep room at the left or right for the widest of some texts, and `pad` ems more."""
        widest = max((text.get_window_extent().width for text in texts), default=0)
        inches = min(widest / self.figure.dpi + pad * self.em, self.width / 2)
        self._divider.append_axes(side, inches, 0).remove()

    def legend(self, handles: Sequence[Any], labels: Sequence[object], pad: float = 0.3) -> None:
        """A legend in a strip of its own above all so far, in as few rows as the width allows."""
        for rows in range(1, len(handles) + 1):
            trial = _legend(self.ax, handles, labels, rows)
            width, height = trial.get_window_extent().size / self.figure.dpi
            trial.remove()
            if width <= self.width:
                break
        strip = self.panel("top", height / self.em, pad)
        strip.set_axis_off()
        _legend(strip, handles, labels, rows)

    def colorbar(self, colored: Any, label: str) -> Axes:
        """A scale of colours at the right."""
        from matplotlib.ticker import MaxNLocator

        bar = self.panel("right", 0.7, 0.5)
        self.figure.colorbar(colored, cax=bar, label=label, ticks=MaxNLocator(5, steps=[1, 2, 5]))
        return bar

    def print_size(self, rows: int, height: float) -> float:
        """The font size, in points, at which so many lines fit into so many inches."""
        return 72 * min(0.9 * self.em, height / rows / _LINE_SPACING)


def most_lines(height: float) -> int:
    """How many lines of the smallest print fit into so many inches."""
    return max(1, int(72 * height / SMALLEST_PRINT / _LINE_SPACING))


def _legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object], rows: int) -> Any:
    # Labels are set afterwards, since a legend drops those that start with an underscore.
    legend = ax.legend(
        handles,
        [" "] * len(handles),
        frameon=False,
        ncols=-(-len(handles) // rows),
        loc="lower left",
        fontsize="small",
        borderpad=0,
        borderaxespad=0,
        labelspacing=0.3,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.1,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN)
    return legend


def expect(name: str, value: object, kind: type) -> None:
    """Refuse a value of another type."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
