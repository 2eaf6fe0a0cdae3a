"""The calls that read the counts, timed beside release 0.2 on one thread. Linux only.

Usage: python benches/counts.py [PART_OF_A_NAME ...]
       python benches/counts.py --ucr DATA_DIRECTORY

A cell is the time, how many times faster that is than the release, and what 1% of gaps multiply
it by. The last table, "memory", has the peak of a whole process, and the longest that Ctrl-C would
have waited. With --ucr, `cluster` is given each set of that archive and its number of classes.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from common import load, show_time, table, timed

# isort: split
import numpy as np
from scipy.signal import lfilter

import teledist as td

ONE_THREAD = {"n_jobs": 1}
# Series, steps and channels.
SHAPES = [
    (24, 100, 1),
    (24, 1000, 1),
    (1000, 1000, 1),
    (24, 10_000, 1),
    (24, 100_000, 1),
    (200, 1000, 3),
    (24, 100, 32),
    (24, 1000, 32),
    (24, 10_000, 32),
]


def make_labels(X: np.ndarray) -> np.ndarray:
    return np.arange(len(X)) % 2


def add_mean_curve(X: np.ndarray) -> np.ndarray:
    return X + np.sin(np.linspace(0, 9, X.shape[-1]))


def fit_sketch(X: np.ndarray, **options: Any) -> Any:
    return td.TelescopeSketch(**ONE_THREAD, **options).fit(X)


def fit_classifier(X: np.ndarray) -> Any:
    return td.TelescopeClassifier(**ONE_THREAD).fit(X, make_labels(X))


def run_monitor(baseline: np.ndarray, stream: np.ndarray) -> list:
    return td.Monitor(baseline).update(stream)


def make_counts_job(X: np.ndarray) -> Callable[[], Any]:
    fitted = fit_sketch(X)
    return partial(fitted.pdist, fitted.encode(X))


# Each takes the series, and returns the call to time. A sketch is fitted on shifted series where
# its count cache would otherwise be hit.
JOBS: dict[str, Callable[[np.ndarray], Callable[[], Any]]] = {
    "sketch: fit": lambda X: partial(fit_sketch, X),
    "sketch: transform": lambda X: partial(fit_sketch(X + 0.01).transform, X),
    "sketch: pdist of counts": make_counts_job,
    "sketch: kneighbors": lambda X: partial(fit_sketch(X + 0.01).kneighbors, X[::4], X),
    "sketch: fit and pdist": lambda X: lambda: fit_sketch(X).pdist(X),
    "max: fit and pdist": lambda X: lambda: fit_sketch(X, reduce="max").pdist(X),
    "classifier: fit": lambda X: partial(fit_classifier, X),
    "classifier: predict": lambda X: partial(fit_classifier(X).predict, X),
    "cluster, two": lambda X: partial(td.cluster, X, 2, **ONE_THREAD),
    "cluster, two, aligned": lambda X: partial(td.cluster, add_mean_curve(X), 2, **ONE_THREAD),
    "cluster, by testing": lambda X: partial(td.cluster, X[:24], rng=0, **ONE_THREAD),
    "three_sample": lambda X: partial(td.three_sample, *X[:3], **ONE_THREAD),
    "homogeneity_test": lambda X: partial(td.homogeneity_test, *X[:2], rng=0, **ONE_THREAD),
    "change_points": lambda X: partial(td.change_points, np.hstack(X[:4]), **ONE_THREAD),
    "novelty: fit": lambda X: partial(td.TelescopeNovelty(**ONE_THREAD).fit, X[:100]),
    "monitor: fit and update": lambda X: partial(run_monitor, np.hstack(X[::6][:4]), X[0]),
    "group_test": lambda X: partial(
        td.group_test, X[:200], make_labels(X[:200]), rng=0, **ONE_THREAD
    ),
}
# The deepest telescope that a sketch accepts, and one that it rejects.
DEEP_JOBS = {
    f"max: fit, depth {depth}": lambda X, depth=depth: partial(
        fit_sketch, X, reduce="max", depth=depth
    )
    for depth in (362, 1000)
}


@lru_cache(1)
def make_collection(count: int, steps: int, channels: int, gaps: float) -> np.ndarray:
    """Autoregressions of six strengths in turn."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, channels, steps))
    for index, phi in enumerate([0.3, 0.6, 0.0, 0.45, 0.15, 0.75]):
        X[index::6] = lfilter([np.sqrt(1 - phi**2)], [1, -phi], X[index::6])
    return np.where(rng.random((count, 1, steps)) < gaps, np.nan, X) if gaps else X


def measure_time(job: Callable[[], Any]) -> float:
    return timed(job, 0.05)[0]


def measure_footprint(job: Callable[[], Any]) -> str:
    """Run once, under a timer whose handler Python calls whenever it could also see Ctrl-C."""
    signal_times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: signal_times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        job()
    except ValueError:
        return f"refused in {show_time(time.perf_counter() - signal_times[0])}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    waits, peak = (
        np.diff([*signal_times, time.perf_counter()]),
        resource.getrusage(0).ru_maxrss * 1024,
    )
    return f"{show_time(waits.sum())}, {peak / 1e6:,.0f} MB, Ctrl-C in {show_time(waits.max())}"


@lru_cache(1)
def make_clustering_job(path: str) -> Callable[[], Any]:
    """The call that clusters a set of recordings."""
    series, classes, _ = load(Path(path).parent, Path(path).stem)
    X = np.array(series) if len({x.shape for x in series}) == 1 else series
    return partial(td.cluster, X, len(set(classes)), **ONE_THREAD)


def serve_requests() -> None:
    """Answer each line that names a measure, a job and its input."""
    # Both versions get the same core, since the cores of a shared machine are not equally busy.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    fit_classifier(make_collection(4, 100, 1, 0))  # Imports what is loaded on first use.
    for line in sys.stdin:
        measure, name, *shape = json.loads(line)
        job = (
            make_clustering_job(name)
            if name.endswith(".npz")
            else (JOBS | DEEP_JOBS)[name](make_collection(*shape))
        )
        print(
            json.dumps({"speed": measure_time, "footprint": measure_footprint}[measure](job)),
            flush=True,
        )


class Worker(subprocess.Popen):
    """A process that times jobs in the working tree, or in another interpreter's version."""

    def __init__(self, python: Path | None = None) -> None:
        environment = {**os.environ, "PYTHONPATH": ""} if python else None
        command, pipe = [python or sys.executable, __file__, "--serve"], subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, text=True, env=environment)

    def request(self, measure: str, name: str, shape: tuple[int, ...], gaps: float = 0) -> Any:
        print(json.dumps([measure, name, *shape, gaps]), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())


def compare_times(names: list[str], release: Path) -> Iterator[list[str]]:
    with Worker() as new, Worker(release) as old:

        def format_cell(name: str, shape: tuple[int, ...]) -> str:
            # Interleaved, so that background load affects both.
            timings = [
                [worker.request("speed", name, shape) for worker in (new, old)] for _ in range(4)
            ]
            (new_seconds, old_seconds), gap_seconds = (
                np.min(timings, axis=0),
                new.request("speed", name, shape, 0.01),
            )
            ratio = f"{old_seconds / new_seconds:.2f}x"
            return f"{show_time(new_seconds)}, {ratio} ({gap_seconds / new_seconds:.1f})"

        for name in names:
            yield [name, *(format_cell(name, shape) for shape in SHAPES)]


def compare_clustering_times(directory: Path, release: Path) -> Iterator[list[str]]:
    with Worker() as new, Worker(release) as old:
        for path in sorted((directory / "ucr").glob("*.npz")):
            timings: list[list[float]] = []
            while len(timings) < 3 or (np.sum(timings) < 3 and len(timings) < 25):
                timings.append([worker.request("speed", str(path), ()) for worker in (new, old)])
            new_seconds, old_seconds = np.min(timings, axis=0)
            yield [path.stem, show_time(new_seconds), f"{old_seconds / new_seconds:.2f}x"]


def compare_footprints(release: Path) -> Iterator[list[str]]:
    def measure_once(name: str, shape: tuple[int, ...], python: Path | None = None) -> str:
        with Worker(python) as worker:
            return worker.request("footprint", name, shape)

    name, shape = "classifier: fit", (100_000, 100, 1)
    yield [name, format_shape(shape), measure_once(name, shape), measure_once(name, shape, release)]
    for name in DEEP_JOBS:
        yield [name, format_shape(shape := (10, 5000, 1)), measure_once(name, shape), "not run"]


def format_shape(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if (parts := sys.argv[1:] or [""]) == ["--serve"]:
        sys.exit(serve_requests())
    from release import get_release_python

    if parts[0] == "--ucr":
        sys.exit(
            table(
                ["Set", "Time", "Ratio"],
                compare_clustering_times(Path(parts[1]), get_release_python("0.2")),
            )
        )
    if names := [name for name in JOBS if any(part in name for part in parts)]:
        table(
            ["Series x steps x channels", *map(format_shape, SHAPES)],
            compare_times(names, get_release_python("0.2")),
        )
    if any(part in "memory" for part in parts):
        table(["Call", "Input", "Now", "Release"], compare_footprints(get_release_python("0.2")))
