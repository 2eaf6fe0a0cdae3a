"""Speed, approximation error and accuracy of the hypothesis classes, on one thread.

Usage: python benches/classes.py [DATA_FOLDER]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from common import (
    COLLECTIONS,
    autoregressions,
    classifier_loop,
    geometric_sum,
    load,
    show_time,
    table,
    timed,
)

# isort: split
import numpy as np
from memory import peak_memory
from reference import distributional, flat_windows
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import teledist as td

CLASSES = [
    td.Halfspace(),
    td.LinearSVM(),
    td.Perceptron(),
    td.KernelSVM(),
    td.MMD(),
    td.Distributional(),
]


def rbf_terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    pairs = ((flat_windows(x, k), flat_windows(y, k)) for k in range(1, 7))
    means = [
        [rbf_kernel(*own, gamma=0.5).mean() for own in ((a, a), (b, b), (a, b))] for a, b in pairs
    ]
    return np.sqrt(np.array(means) @ [1, 1, -2])


def against_peers() -> Iterator[list[object]]:
    svc = ("SVC loop", lambda x, y: classifier_loop(x, y, lambda: SVC(class_weight="balanced")))
    unique = (
        "numpy.unique",
        lambda x, y: np.array([distributional(x, y, k, 6) for k in range(1, 7)]),
    )
    cases = [
        (td.KernelSVM(), 1000, 6, *svc),
        (td.KernelSVM(), 5000, 3, *svc),
        (td.MMD(bandwidth=1), 1000, 12, "rbf_kernel", rbf_terms),
        (td.Distributional(scale=1), 1000, 40, *unique),
    ]
    for hypothesis, steps, count, name, peer in cases:
        X, options = autoregressions(count, steps), {"hypothesis": hypothesis, "n_jobs": 1}
        theirs, terms = timed(lambda X=X, peer=peer: peer(X[0], X[1]))
        seconds, distances = timed(lambda X=X, o=options: td.pdist(X, **o), 2)
        ours, gaps = seconds / len(distances), td.explain(X[0], X[1], **options).terms - terms
        times = show_time(theirs), geometric_sum(terms), show_time(ours), distances[0]
        difference = f"{gaps.min():.1g} to {gaps.max():.1g}"
        yield [type(hypothesis).__name__, steps, name, *times, f"{theirs / ours:.0f}x", difference]


def long_series() -> Iterator[list[object]]:
    for hypothesis in CLASSES[3:]:
        short, long = (autoregressions(2, steps) for steps in (10_000, 100_000))
        options = {"hypothesis": hypothesis, "n_jobs": 1}
        times = [timed(lambda X=X, o=options: td.pdist(X, depth=9, **o))[0] for X in (short, long)]
        _, peak = peak_memory(lambda X=long, h=hypothesis: td.pdist(X, hypothesis=h))
        yield [
            type(hypothesis).__name__,
            *map(show_time, times),
            f"{times[1] / times[0]:.1f}x",
            f"{peak / 1e6:.0f} MB",
        ]


def approximations() -> Iterator[list[object]]:
    for kind, steps in [(td.KernelSVM, 8000), (td.MMD, 20_000)]:
        X = autoregressions(7, steps)
        for name, pair in [("one law", X[[0, 6]]), ("two laws", X[:2])]:
            for estimate in ("plugin", "heldout"):
                exact, rough = (
                    td.explain(*pair, hypothesis=kind(approximate=a), estimate=estimate).terms
                    for a in (False, True)
                )
                gaps = rough - exact
                yield [
                    kind.__name__,
                    steps,
                    name,
                    estimate,
                    exact.max(),
                    f"{gaps.min():.4f} to {gaps.max():.4f}",
                ]


def per_pair() -> Iterator[list[object]]:
    X = autoregressions(8, 1000)
    for hypothesis in CLASSES:
        seconds, distances = timed(lambda h=hypothesis: td.pdist(X, hypothesis=h, n_jobs=1))
        yield [type(hypothesis).__name__, show_time(seconds / len(distances))]


def accuracy(folder: Path) -> Iterator[list[object]]:
    collections = []
    for name in COLLECTIONS:
        series, labels, _ = load(folder, name)
        chosen = np.random.default_rng(0).permutation(len(series))[:60]
        collections.append(([series[i][:, :1000] for i in chosen], labels[chosen]))
    for hypothesis in CLASSES:
        scores = []
        for series, labels in collections:
            square = squareform(td.pdist(series, hypothesis=hypothesis, progress=False))
            np.fill_diagonal(square, np.inf)
            scores.append((labels[square.argmin(axis=1)] == labels).mean())
        yield [type(hypothesis).__name__, *(f"{s:.2f}" for s in [*scores, np.mean(scores)])]


if __name__ == "__main__":
    table(["Class", "Per pair"], per_pair())
    table(["Class", "10,000 steps", "100,000 steps", "Growth", "Extra memory"], long_series())
    header = ["Class", "Steps", "Peer", "Time", "Value", "teledist", "Value", "Ratio"]
    table([*header, "Terms less the peer's"], against_peers())
    table(["Class", "Steps", "Pair", "Estimate", "Largest exact term", "Error"], approximations())
    for folder in map(Path, sys.argv[1:]):
        table(["Class", *(name.split("_")[0] for name in COLLECTIONS), "Mean"], accuracy(folder))
