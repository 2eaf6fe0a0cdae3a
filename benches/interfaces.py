"""The time of the distances, procedures and estimators, on tiny, usual and tenfold inputs.

Usage: python benches/interfaces.py [PART_OF_A_NAME]
"""

import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator

from common import autoregressions, show_time, table, timed

# isort: split
import numpy as np

import teledist as td

SERIES = 24
LABELS = np.arange(SERIES) % 2
ONE = {"n_jobs": 1}


def fit_and_predict(kind: type) -> Callable:
    return lambda X: kind(**ONE).fit(X[:16], LABELS[:16]).predict(X[16:])


def with_class(hypothesis: object) -> Callable:
    return lambda X: td.distance(X[0], X[1], hypothesis=hypothesis, **ONE)


JOBS = {
    "distance": lambda X: td.distance(X[0], X[1], **ONE),
    "explain": lambda X: td.explain(X[0], X[1], **ONE),
    "pdist": lambda X: td.pdist(X, **ONE),
    "cdist": lambda X: td.cdist(X[:12], X[12:], **ONE),
    "three_sample": lambda X: td.three_sample(*X[:3], **ONE),
    "homogeneity_test": lambda X: td.homogeneity_test(X[0], X[1], rng=0, **ONE),
    "cluster, two": lambda X: td.cluster(X, 2, **ONE),
    "cluster, by testing": lambda X: td.cluster(X, rng=0, **ONE),
    "change_points": lambda X: td.change_points(np.hstack(X[:4]), **ONE),
    "TelescopeKNNClassifier": fit_and_predict(td.TelescopeKNNClassifier),
    "TelescopeKNNRegressor": fit_and_predict(td.TelescopeKNNRegressor),
    "TelescopeClassifier": fit_and_predict(td.TelescopeClassifier),
    "TelescopeClustering": lambda X: td.TelescopeClustering(2, **ONE).fit(X),
    "TelescopeSketch": lambda X: td.TelescopeSketch(**ONE).fit(X).pdist(X),
    **{
        f"distance, {kind.__name__}": with_class(kind())
        for kind in (td.LinearSVM, td.Perceptron, td.KernelSVM, td.MMD, td.Distributional)
    },
}
SHAPES = [(steps, channels) for channels in (1, 32) for steps in (100, 1000, 10_000)]


def rows(part: str) -> Iterator[list[str]]:
    inputs = [autoregressions(SERIES, *shape) for shape in SHAPES]
    for name, job in JOBS.items():
        if part in name:
            times = (timed(lambda X=X, job=job: job(X), 0.5)[0] for X in inputs)
            yield [name, *map(show_time, times)]


def import_time(module: str) -> float:
    script = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ours, base = import_time("teledist"), import_time("numpy")
    print(f"import teledist: {show_time(ours)}, {ours / base:.2f} times import numpy")
    header = ["Steps x channels", *(f"{steps:,} x {channels}" for steps, channels in SHAPES)]
    table(header, rows("".join(sys.argv[1:])))
