"""What gaps cost the search: the CPU time of `pdist` with 1% of the steps missing, and without."""

import re
import time
from functools import partial

import common
import numpy as np
from sklearn.linear_model import RidgeClassifier

import teledist as td
from teledist._hypothesis import Hypothesis


def mean_gap(a: np.ndarray, b: np.ndarray) -> float:
    """So cheap a metric that the time is that of laying the windows out."""
    return float(np.abs(a.mean(axis=0) - b.mean(axis=0)).max())


# Each class, with the number of series that it gets at 1,000 and at 10,000 steps.
CLASSES = [
    (td.Halfspace(), 12, 6),
    (td.Halfspace(exact_dim=2), 4, 2),
    (td.LinearSVM(), 12, 4),
    (td.Perceptron(), 8, 3),
    (td.KernelSVM(), 2, 2),
    (td.MMD(), 4, 2),
    (td.MMD(approximate=True), 3, 2),
    (td.Distributional(), 8, 3),
    (td.Sklearn(RidgeClassifier()), 2, 2),
    (td.Metric(mean_gap), 4, 2),
]


def cell(hypothesis: Hypothesis, count: int, steps: int, channels: int) -> str:
    """The ratio of the best times, taken in turns so that both meet the same load."""
    whole = common.autoregressions(count, steps, channels)
    gapped = np.where(np.random.default_rng(1).random((count, 1, steps)) < 0.01, np.nan, whole)
    pdist = partial(td.pdist, hypothesis=hypothesis, n_jobs=1, progress=False)
    best, deadline = [np.inf, np.inf], time.process_time() + 0.5
    while time.process_time() < deadline:
        for index, X in enumerate([whole, gapped]):
            start = time.process_time()
            pdist(X)
            best[index] = min(best[index], time.process_time() - start)
    return f"{best[1] / best[0]:.2f} of {common.show_time(best[0])}"


if __name__ == "__main__":
    sizes = [(steps, channels) for steps in (1000, 10_000) for channels in (1, 16)]
    common.table(
        ["Class", *(f"{steps:,} steps, {channels} ch." for steps, channels in sizes)],
        (
            [
                re.sub(r" at 0x\w+", "", repr(hypothesis)),
                *(cell(hypothesis, few if n > 1000 else many, n, c) for n, c in sizes),
            ]
            for hypothesis, many, few in CLASSES
        ),
    )
