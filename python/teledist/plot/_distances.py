"""Pictures of a distance matrix."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.collection import Floats, Integers
from .._procedures.cluster import ClusterResult, cluster
from .._procedures.partition import read_condensed
from ._canvas import PLAIN, SMALLEST_PRINT, Canvas, most_lines

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED_ROWS, _MOST_NAMED_POINTS, _MOST_GROUPS = 60, 30, 20
# Shapes tell groups apart in grey print too.
_MARKERS = "os^DvP<X>"
# Where a name may go: its offset from the point, and its alignment.
_SIDES = [
    ((5, 0), "left", "center"),
    ((-5, 0), "right", "center"),
    ((0, 4), "center", "bottom"),
    ((0, -4), "center", "top"),
]


def matrix(
    result: ClusterResult | Any, labels: Sequence[object] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A distance matrix ordered by cluster, under its dendrogram if it has one.

    Parameters
    ----------
    result : ClusterResult or array_like
        The result of `cluster`; or a square, condensed or data-frame matrix, which gets Ward's
        linkage.
    labels : sequence, optional
        A name or a group for each series. Up to 60 are written out, if there is room. Otherwise up
        to 20 groups get a strip of colours, and of other names an evenly spaced choice is written.
    """
    from scipy.cluster.hierarchy import leaves_list
    from scipy.spatial.distance import squareform

    square, names = _read(result, "result")
    if not isinstance(result, ClusterResult):
        result = cluster(squareform(square), 1, precomputed=True)
    count, tree = len(square), result.linkage
    texts = _texts(names if labels is None else labels, count)
    order = np.argsort(result.labels, kind="stable") if tree is None else leaves_list(tree)
    canvas = Canvas(ax, 6.4, 5.8, square=True)
    ax = canvas.ax
    image = ax.imshow(square[np.ix_(order, order)], interpolation="nearest")
    if result.n_clusters <= _MOST_NAMED_ROWS:
        for edge in np.flatnonzero(np.diff(result.labels[order])) + 0.5:
            ax.axhline(edge, color="white", linewidth=0.8)
            ax.axvline(edge, color="white", linewidth=0.8)
    ax.set(xticks=[], yticks=[])
    # Layout engines misjudge the margins of square axes, and would cut their labels off.
    canvas.reserve("right", canvas.colorbar(image, "distance").get_yticklabels(), 2.2)
    if tree is not None:
        _dendrogram(canvas.panel("top", "16%", 0.2, sharex=ax), tree, order)

    # Names and the scale of colours take about nine ems.
    side = max(min(1.2 * canvas.width - 9 * canvas.em, canvas.height), canvas.em)
    fits = count <= _MOST_NAMED_ROWS and canvas.print_size(count, side) >= SMALLEST_PRINT
    if not fits and (groups := _groups(texts)):
        _strip(canvas, *groups, order)
    elif fits or labels is not None or names is not None:
        rows = range(0, count, 1 if fits else -(-2 * count // most_lines(side)))
        size = canvas.print_size(len(rows), side)
        ax.set_yticks(rows, [texts[order[row]] for row in rows], fontsize=size, **PLAIN)
        ax.tick_params(length=2, pad=2)
        canvas.reserve("left", ax.get_yticklabels(), 0.4)
    return ax


def embedding(
    distances: ClusterResult | Any,
    labels: Sequence[object] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The series as points in a plane, placed by classical scaling of their distances.

    Parameters
    ----------
    distances : ClusterResult or array_like
        A square, condensed or data-frame matrix, or the result of `cluster`.
    labels : sequence, optional
        A group, a number or a name for each series; by default the clusters and the series' names.
        Up to 20 groups get a colour and a shape each, and other numbers a scale of colours. Names
        are written beside up to 30 points, where they cover nothing.
    """
    square, names = _read(distances, "distances")
    if labels is None and isinstance(distances, ClusterResult):
        texts = [f"cluster {label}" for label in distances.labels]
    else:
        names = names if labels is None else None
        texts = _texts(names if labels is None else labels, len(square))
    points = _scaled(square)
    canvas = Canvas(ax, 4.8, 4.2)
    ax = canvas.ax
    area = float(np.clip(500 * canvas.width / len(points), 4, 30))
    style: dict[str, Any] = {"s": area, "linewidths": 0, "alpha": 0.85}
    if groups := _groups(texts):
        kinds, codes = groups
        handles = [
            ax.scatter(
                *points[codes == code].T,
                color=color,
                marker=_MARKERS[code % len(_MARKERS)],
                **style,
            )
            for code, color in enumerate(_colors(len(kinds)))
        ]
        canvas.legend(handles, kinds)
    elif labels is not None and (values := np.asarray(labels)).dtype.kind in "iuf":
        canvas.colorbar(ax.scatter(points[:, 0], points[:, 1], c=values, **style), "")
    else:
        ax.scatter(*points.T, **style)
        names = names if labels is None else texts
    ax.set(xlabel="coordinate 1", ylabel="coordinate 2")
    ax.margins(0.12)
    ax.set_aspect("equal", adjustable="datalim")
    ax.locator_params(nbins=4)
    if names is not None and len(points) <= _MOST_NAMED_POINTS:
        _name_points(ax, points, names)
    return ax


def _read(source: Any, name: str) -> tuple[Floats, Sequence[object] | None]:
    """The square matrix, and the series' names if it has any."""
    from scipy.spatial.distance import squareform

    if isinstance(source, ClusterResult):
        if source.distances is None:
            raise ValueError(
                f"{name} has no matrix, as method='test' keeps none for so many series. "
                "Cluster with method='ward'"
            )
        return squareform(source.distances), source.names
    square = squareform(read_condensed(source, name)[0])
    return square, list(source.columns) if hasattr(source, "columns") else None


def _texts(labels: Sequence[object] | None, count: int) -> list[str]:
    texts = [str(label) for label in (range(count) if labels is None else labels)]
    if len(texts) != count:
        raise ValueError(f"labels has {len(texts)} values, but there are {count} series")
    return texts


def _groups(texts: list[str]) -> tuple[list[str], Integers] | None:
    """The distinct labels and each series' index among them, if they repeat and are few."""
    # Sorted, so that a group has one colour in all pictures; the shorter first, so that 9 < 10.
    kinds = sorted(set(texts), key=lambda text: (len(text) * text[-1:].isdigit(), text))
    if len(kinds) > min(_MOST_GROUPS, len(texts) - 1):
        return None
    return kinds, np.array([kinds.index(text) for text in texts], np.int64)


def _colors(count: int) -> Any:
    from matplotlib import colormaps, rcParams
    from matplotlib.colors import to_rgba_array

    cycle = rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return to_rgba_array(cycle[:count])
    return colormaps["tab20"](np.r_[0:20:2, 1:20:2][:count])


def _strip(canvas: Canvas, kinds: list[str], codes: Integers, order: Any) -> None:
    from matplotlib.patches import Patch

    colors = _colors(len(kinds))
    strip = canvas.panel("left", 0.8, 0.2)
    strip.imshow(colors[codes[order], None], aspect="auto", interpolation="nearest")
    strip.set_axis_off()
    canvas.legend([Patch(color=color) for color in colors], kinds)


def _dendrogram(ax: Axes, tree: Floats, order: Any) -> None:
    """SciPy's own recurses, and fails on a deep tree."""
    places, heights, path = np.argsort(order).tolist(), [0.0] * len(order), []
    for first, second, height, _ in tree:
        left, right = int(first), int(second)
        path += [(places[left], heights[left]), (places[left], height), (places[right], height)]
        path += [(places[right], heights[right]), (np.nan, np.nan)]
        places.append((places[left] + places[right]) / 2)
        heights.append(height)
    ax.plot(*np.transpose(path), color="0.25", linewidth=0.6, scalex=False)
    ax.set_axis_off()


def _scaled(square: Floats) -> Floats:
    """The two leading coordinates of classical scaling."""
    from scipy.linalg import eigh

    count, products = len(square), -0.5 * square**2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    # Asking for a subset can return too few vectors where eigenvalues tie.
    values, vectors = (part[..., :-3:-1] for part in eigh(products, overwrite_a=True))
    # An eigenvector's sign is arbitrary, and would differ between machines.
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(values))])
    points = np.zeros((count, 2))
    points[:, : len(values)] = vectors * signs * np.sqrt(np.maximum(values, 0))
    return points


def _name_points(ax: Axes, points: Floats, names: Sequence[object]) -> None:
    """Each name takes the first free side of its point, and is left out if there is none."""
    from matplotlib.transforms import Bbox

    ax.autoscale_view()
    ax.apply_aspect()
    radius = 2.5 * ax.figure.dpi / 72
    taken = [Bbox([at - radius, at + radius]) for at in ax.transData.transform(points)]
    for point, name in zip(points, names, strict=True):
        for offset, across, up in _SIDES:
            style = {"ha": across, "va": up, "fontsize": "x-small", **PLAIN}
            text = ax.annotate(str(name), point, offset, textcoords="offset points", **style)
            # Wider than it is, as the figure's layout may yet move the points closer.
            box = text.get_window_extent().expanded(1.15, 1)
            if not box.count_overlaps(taken) and ax.bbox.count_contains(box.corners()) == 4:
                taken.append(box.padded(1))
                break
            text.remove()
