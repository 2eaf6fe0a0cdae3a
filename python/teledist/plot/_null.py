"""A test's statistic against its null distribution."""

from __future__ import annotations  # `inspect.signature` must not look up `Axes`.

from typing import TYPE_CHECKING

import numpy as np

from .._procedures.homogeneity_result import HomogeneityResult
from ._canvas import CHANCE, FOUND, Canvas, expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def null_distribution(result: HomogeneityResult, *, ax: Axes | None = None) -> Axes:
    """The statistic of `homogeneity_test` under permutations of blocks, and as it was observed."""
    expect("result", result, HomogeneityResult)
    if result.null_distribution is None:
        raise ValueError(f"result has no null distribution, as nothing was resampled: {result}")
    canvas = Canvas(ax, 5, 3)
    ax = canvas.ax
    bars = ax.stairs(*np.histogram(result.null_distribution, 40), fill=True, color=CHANCE)
    line = ax.axvline(result.statistic, color=FOUND, linewidth=2)
    canvas.legend([bars, line], ["blocks permuted", f"observed, p = {result.pvalue:.2g}"])
    ax.set(xlabel="test statistic", ylabel="permutations")
    return ax
