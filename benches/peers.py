"""Times the distance beside its peers, on one thread, with the value that each reaches.

Usage: python benches/peers.py
"""

import warnings
from collections.abc import Iterator
from functools import cache

from common import autoregressions, classifier_loop, geometric_sum, show_time, table, timed

# isort: split
import numpy as np
from aeon.distances import dtw_pairwise_distance
from dtaidistance import dtw, dtw_ndim
from sklearn.svm import LinearSVC
from telescope_distance.telescope import TelescopeDistance

import teledist as td

# Steps, channels, and the number of series in a matrix.
SIZES = [(100, 1, 60), (1000, 1, 40), (10_000, 1, 16), (100_000, 1, 8)]
SIZES += [(1000, 3, 20), (1000, 16, 12), (300, 96, 12), (1000, 96, 8)]
data = cache(autoregressions)


def balanced() -> LinearSVC:
    return LinearSVC(class_weight="balanced")


@cache
def loop(steps: int, channels: int) -> tuple[float, np.ndarray]:
    return timed(lambda: classifier_loop(*data(2, steps, channels), balanced))


@cache
def per_pair(size: tuple[int, int, int], hypothesis: object) -> tuple[float, float]:
    """The time per pair in a matrix, and the distance of the first pair, which the peers get."""
    X = data(size[2], *size[:2])
    seconds, distances = timed(lambda: td.pdist(X, hypothesis=hypothesis, n_jobs=1), 2)
    return seconds / len(distances), distances[0]


def against_loop(hypothesis: object) -> Iterator[list[object]]:
    for size in SIZES:
        (theirs, terms), (ours, value) = loop(*size[:2]), per_pair(size, hypothesis)
        X = data(size[2], *size[:2])
        options, half = {"hypothesis": hypothesis, "n_jobs": 1}, len(X) // 2
        single, _ = timed(lambda X=X, o=options: td.distance(X[0], X[1], **o), 0.3)
        cross, cells = timed(lambda X=X, o=options, h=half: td.cdist(X[:h], X[h:], **o))
        margin = (td.explain(X[0], X[1], **options).terms - terms).min()
        ratios = [f"{theirs / own:.0f}x" for own in (ours, cross / cells.size, single)]
        times = show_time(theirs), geometric_sum(terms), show_time(ours), value
        yield [*size[:2], *times, *ratios, margin]


def against_dtw() -> Iterator[list[object]]:
    for size in (size for size in SIZES if size[0] <= 10_000):
        X = data(size[2], *size[:2])[: 3 if size[0] > 1000 else 8]
        module, layout = (dtw, X[:, 0]) if size[1] == 1 else (dtw_ndim, X.transpose(0, 2, 1).copy())
        jobs = [
            lambda X=X: dtw_pairwise_distance(X, window=0.1),
            lambda m=module, X=layout, w=size[0] // 10: m.distance_matrix_fast(
                X, window=w, parallel=False
            ),
        ]
        jobs[0]()  # aeon compiles on first use.
        theirs = [timed(job)[0] / (len(X) * (len(X) - 1) / 2) for job in jobs]
        ours, _ = per_pair(size, td.Halfspace())
        yield [*size[:2], *map(show_time, [*theirs, ours]), f"{min(theirs) / ours:.3g}x"]


def against_package() -> Iterator[list[object]]:
    for size in SIZES[:3]:
        x, y = data(2, *size[:2])
        # Its windows do not overlap, and it stops one short of max_k.
        peer = TelescopeDistance(balanced, lambda k: 0.5**k, max_k=int(np.log(size[0])) + 1)
        theirs, value = timed(lambda p=peer, x=x, y=y: p.distance(x.T, y.T))
        ours, own_value = per_pair(size, td.Halfspace())
        yield [
            size[0],
            show_time(theirs),
            value,
            show_time(ours),
            own_value,
            f"{theirs / ours:.0f}x",
        ]


def threads() -> Iterator[list[object]]:
    for count, steps in [(100, 1000), (30, 10_000), (2, 1_000_000)]:
        X = data(count, steps)
        one, two = (timed(lambda X=X, n=n: td.pdist(X, n_jobs=n), 4)[0] for n in (1, 2))
        yield [count, steps, show_time(one), show_time(two), f"{one / two:.2f}x"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers' convergence and compiler warnings.
    for hypothesis in (td.Halfspace(), td.LinearSVM(), td.Perceptron()):
        header = ["Steps", "Channels", "Loop", "Value", type(hypothesis).__name__, "Value"]
        table(
            [*header, "pdist", "cdist", "distance", "Worst term less loop"],
            against_loop(hypothesis),
        )
    table(["Steps", "Channels", "aeon DTW", "dtaidistance DTW", "teledist", "Ratio"], against_dtw())
    table(["Steps", "telescope-distance", "Value", "teledist", "Value", "Ratio"], against_package())
    table(["Series", "Steps", "One thread", "Two threads", "Ratio"], threads())
