"""What the benchmark scripts share. Import it first: it holds the peers to one thread."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
# The slow references and the hard pairs are those of the tests.
sys.path.append(str(Path(__file__).parent.parent / "tests"))

import numpy as np  # noqa: E402
from reference import flat_windows  # noqa: E402

import teledist as td  # noqa: E402

# claspy still uses this name, which NumPy has dropped.
np.trapz = np.trapezoid  # noqa: NPY201
# Given explicitly, since `n_jobs=-1` would follow the limit above.
CORES = os.cpu_count()
COLLECTIONS = [
    "bonn_eeg",
    "cwru_bearing",
    "fsdd_speakers",
    "hrv_chf",
    "epilepsy_wrist",
    "bci3v_subject2",
    "dna_genomes",
]


def timed(job: Callable[[], Any], seconds: float = 1.0) -> tuple[float, Any]:
    """The best time of `job` within about `seconds` of repeats, and its result."""
    best, deadline = float("inf"), time.perf_counter() + seconds
    while best == float("inf") or time.perf_counter() + best < deadline:
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
    return best, result


def show_time(seconds: float) -> str:
    """A time with three digits and a unit."""
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}" if seconds * factor < 999 else f"{seconds:.3g} s"


def table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def autoregressions(count: int, steps: int, channels: int = 1) -> np.ndarray:
    """Series of equal variance whose coefficients cycle through 0.3, 0.6, 0, 0.45, ..."""
    rng, phis = np.random.default_rng(0), [0.3, 0.6, 0.0, 0.45, 0.15, 0.75]
    return np.array(
        [
            [td.processes.ar(steps, phis[index % len(phis)], rng=rng) for _ in range(channels)]
            for index in range(count)
        ]
    )


def classifier_loop(x: np.ndarray, y: np.ndarray, make: Callable[[], Any]) -> np.ndarray:
    """The paper's recipe: the terms from a classifier fitted and scored on each summand."""
    terms = []
    for k in range(1, int(np.log(min(x.shape[-1], y.shape[-1]))) + 1):
        a, b = flat_windows(x, k), flat_windows(y, k)
        windows, labels = np.vstack([a, b]), np.repeat([1, 0], [len(a), len(b)])
        predicted = make().fit(windows, labels).predict(windows)
        terms.append(abs(predicted[: len(a)].mean() - predicted[len(a) :].mean()))
    return np.array(terms)


def geometric_sum(terms: np.ndarray) -> float:
    """The distance that these terms give under the default weights."""
    return float(terms @ 0.5 ** np.arange(1, len(terms) + 1))


def load(folder: Path, name: str) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The series, labels and training mask of one collection of recordings."""
    with np.load(folder / f"{name}.npz") as data:
        series = [part.T for part in np.split(data["values"], data["offsets"][1:-1])]
        return series, data["labels"], data["is_train"]


def splits(
    folder: Path, name: str, train_only: bool
) -> Iterator[tuple[list, np.ndarray, list, np.ndarray]]:
    """The published split; or folds of its training part, by which to choose settings."""
    from sklearn.model_selection import StratifiedKFold

    series, labels, is_train = load(folder, name)
    parts = [(np.flatnonzero(is_train), np.flatnonzero(~is_train))]
    if train_only:
        known = parts[0][0]
        folds = StratifiedKFold(5, shuffle=True, random_state=0).split(known, labels[known])
        parts = [(known[train], known[test]) for train, test in folds]
    for train, test in parts:
        yield [series[i] for i in train], labels[train], [series[i] for i in test], labels[test]
