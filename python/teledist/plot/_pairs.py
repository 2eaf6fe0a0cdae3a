"""Pictures of the distance between two series."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from .._distance.explanation import Witness
from .._distance.pairwise import explain_pair
from .._features.blocks import make_jittered_blocks
from .._input.collection import Collection, Floats, join_collections
from .._options import OptionKeywords, Options
from .._utils import validation
from .._utils.signatures import keywords
from ._canvas import CHANCE, Canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colours of a filter's strongest channels. The first two of the cycle are the series'.
_CHANNEL_COLORS = ("C2", "C3", "C4", "C5")


def _check_pair(labels: Sequence[object]) -> None:
    if isinstance(labels, str) or len(labels) != 2:
        raise ValueError(f"labels must name the two series, not be {labels!r}")


@keywords(OptionKeywords, Options)
def terms(
    x: Any,
    y: Any,
    *,
    labels: Sequence[object] = ("x", "y"),
    ax: Axes | None = None,
    rng: Any = 0,
    **options: Unpack[OptionKeywords],
) -> Axes:
    """The terms of a distance by window length, against the level that chance alone gives.

    That level is the range of the terms of 19 pairs of series that each mix blocks of both `x` and
    `y`. Takes the arguments of `distance`, and in `labels` the names of the two series.
    """
    _check_pair(labels)
    checked, generator = Options.parse(options), validation.make_generator(rng)
    pair = checked.series(x=x, y=y)
    checked = checked.fix_for(*pair)
    result = explain_pair(pair[0], pair[1], checked)
    quiet = replace(checked, lags=result.lags[result.lengths == 1].tolist(), progress=False)
    lags = list(dict.fromkeys(result.lags.tolist()))
    chance = np.array(
        [explain_pair(*_mixed(join_collections(pair), generator), quiet).terms for _ in range(19)]
    )
    canvas = Canvas(ax, 5, 3)
    ax, handles = canvas.ax, []
    for lag in lags:
        rows = np.flatnonzero(result.lags == lag)[: checked.depth]
        lengths, levels = result.lengths[rows], chance[:, rows]
        band = ax.fill_between(
            lengths, levels.min(axis=0), levels.max(axis=0), color="0.86", linewidth=0
        )
        handles += ax.plot(lengths, result.terms[rows], marker="o", markersize=4)
    title = "{} against {}".format(*labels)
    if len(lags) > 1:
        canvas.legend([*handles, band], [*(f"lag {lag}" for lag in lags), "chance alone"])
        canvas.legend(ax.plot([], [], " "), [title])
    else:
        canvas.legend([*handles, band], [title, "chance alone"])
    ax.set(
        xlabel="window length (steps)" if lags == [1] else "window length (values)",
        ylabel="discrepancy",
        ylim=(0, None),
    )
    ax.locator_params("x", integer=True)
    return ax


def _mixed(pair: Collection, rng: np.random.Generator) -> tuple[Collection, Collection]:
    """Two series of the pair's lengths, each with the same share of blocks from both."""
    shortest = int(pair.observed.min())
    counts = min(16, shortest) * pair.observed // shortest
    blocks = make_jittered_blocks(pair, counts)
    turns = np.concatenate([(rng.permutation(count) + rng.random()) / count for count in counts])
    pooled = np.hstack(
        [pair[series][:, start:stop] for series, start, stop in blocks[np.argsort(turns)]]
    )
    first, second = np.split(pooled, [pair.lengths[0]], axis=1)
    return pair.with_values([first]), pair.with_values([second])


@keywords(OptionKeywords, Options)
def witness(
    x: Any,
    y: Any,
    *,
    length: int | None = None,
    labels: Sequence[object] = ("x", "y"),
    ax: Axes | None = None,
    **options: Unpack[OptionKeywords],
) -> Axes:
    """The windows of two series projected onto a witness, with its cut, under its filter.

    The filter is shown by its weights and by its frequency response. Each channel's weights are
    multiplied by its standard deviation, so that units do not matter, and the largest weight and
    the largest gain are scaled to 1. The four strongest channels are named.

    Parameters
    ----------
    x, y : array_like
    length : int, optional
        The window length; by default, the shortest whose term is within a tenth of the largest.
    labels : pair
        The names of the two series.
    **options
        As for `distance`, with a class of halfspaces.
    """
    _check_pair(labels)
    checked = Options.parse(options)
    pair = checked.series(x=x, y=y)
    result = explain_pair(pair[0], pair[1], checked)
    if length is None:
        length = int(result.lengths[result.terms >= 0.9 * result.terms.max()].min())
    validation.validate_integer("length", length, 1, int(result.lengths.max()))
    index = int(np.where(result.lengths == length, result.terms, -1).argmax())
    found, lag = result.witnesses[index], int(result.lags[index])
    if found is None:
        raise ValueError(f"{type(checked.hypothesis).__name__} has no halfspace to show")
    scores = [_scores(found, series[0], lag) for series in pair]
    low, high = np.quantile(np.concatenate(scores), [0.002, 0.998])
    edges = np.histogram_bin_edges([low, high], 50)
    canvas = Canvas(ax, 6, 4.4)
    ax = canvas.ax
    heights = [np.histogram(side, edges)[0] / len(side) for side in scores]
    handles = [ax.stairs(side, edges, fill=True, alpha=0.45) for side in heights]
    cut = ax.axvline(0, color="black", linewidth=1)
    canvas.legend([*handles, cut], [*labels, f"cut, gap {result.terms[index]:.2f}"])
    ax.set(xlabel="filter output \N{MINUS SIGN} threshold", ylabel="share of windows")
    _filter(canvas, found, lag, join_collections(pair))
    return ax


def _filter(canvas: Canvas, found: Witness, lag: int, pair: Collection) -> None:
    """A witness's weights and frequency response, side by side above the main axes."""
    weights = found.normal * np.nanstd(np.hstack(list(pair)), axis=1, keepdims=True)
    weights /= np.abs(weights).max() or 1
    steps = lag * np.arange(weights.shape[1])
    # Beyond this range the response only repeats.
    cycles = np.linspace(0, 0.5 / lag, 256)
    gains = np.abs(weights @ np.exp(-2j * np.pi * np.outer(steps, cycles)))
    gains /= gains.max() or 1

    row = canvas.panel("top", "65%", 3.6)
    row.set_axis_off()
    width = max(0.25, 0.5 - 1.9 * canvas.em / canvas.width)
    taps, response = (row.inset_axes((left, 0, width, 1)) for left in (0, 1 - width))
    taps.axhline(0, color=CHANCE, linewidth=0.6)
    strengths = np.linalg.norm(weights, axis=1)
    used = np.argsort(-strengths, kind="stable")[: max(1, np.count_nonzero(strengths))]
    names = pair.alphabet or pair.columns or [f"channel {i}" for i in range(pair.channels)]
    entries = []
    for rank, channel in enumerate(used):
        named = rank < len(_CHANNEL_COLORS)
        style: dict[str, Any] = {"color": "0.8", "linewidth": 0.6, "zorder": 1}
        if named:
            style = {"color": _CHANNEL_COLORS[rank], "linewidth": 1.2}
        taps.plot(steps, weights[channel], marker="o", markersize=3 if named else 1.5, **style)
        (line,) = response.plot(cycles * (pair.sfreq or 1), gains[channel], **style)
        if rank <= len(_CHANNEL_COLORS):
            entries.append((line, names[channel] if named else f"{len(used) - rank} more"))
    taps.set(xlabel="step in window", ylabel="weight", ylim=(-1.15, 1.15), yticks=[-1, 0, 1])
    taps.locator_params("x", integer=True, min_n_ticks=1, nbins=4)
    response.set(ylabel="gain", ylim=(0, 1.08), yticks=[0, 1])
    response.set_xlabel("frequency (Hz)" if pair.sfreq else "cycles per step")
    response.margins(x=0)
    response.locator_params("x", nbins=2 if canvas.width < 30 * canvas.em else 5)
    response.ticklabel_format(axis="x", scilimits=(-3, 5))
    if pair.channels > 1 or pair.columns:
        canvas.legend(*zip(*entries, strict=True))


def _scores(found: Witness, series: Floats, lag: int) -> Floats:
    count = series.shape[1] - (found.normal.shape[1] - 1) * lag
    parts = (
        taps @ series[:, step * lag : step * lag + count]
        for step, taps in enumerate(found.normal.T)
    )
    gaps = np.r_[0, np.isnan(series).any(axis=0).cumsum()]
    complete = gaps[len(gaps) - count :] == gaps[:count]
    return np.asarray(sum(parts) - found.offset).compress(complete)
