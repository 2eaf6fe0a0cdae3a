"""Times the default search beside the release's on one thread, with the distance that each finds;
and the neighbours beside the full matrix.

Usage: python benches/search.py [DATA_FOLDER]
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from common import COLLECTIONS, autoregressions, load, show_time, table, timed

# isort: split
import numpy as np
from release import get_release_python

import teledist as td

# Steps, channels, and the number of series in a matrix. Two are timed through `distance`.
SIZES = [(100, 1, 60), (1000, 1, 36), (10_000, 1, 12), (100_000, 1, 6), (1_000_000, 1, 3)]
SIZES += [(1000, 3, 24), (1000, 16, 12), (1000, 96, 6), (1000, 1, 2)]


def measure(X: list[np.ndarray]) -> tuple[float, float]:
    """The time per pair, and the mean distance."""
    if len(X) == 2:
        return timed(lambda: td.distance(*X, n_jobs=1), 0.3)
    seconds, distances = timed(lambda: td.pdist(X, n_jobs=1), 0.5)
    return seconds / len(distances), distances.mean()


def compare(X: list[np.ndarray]) -> list[object]:
    command = [get_release_python("0.1"), "-E", __file__, "--measure"]

    def turn() -> list[tuple[float, float]]:
        return [pickle.loads(subprocess.check_output(command, input=pickle.dumps(X))), measure(X)]

    # In turns, so that a busy moment slows both.
    (theirs, value), (ours, own_value) = np.min([turn() for _ in range(3)], axis=0)
    return [show_time(theirs), show_time(ours), f"{theirs / ours:.1f}x", own_value / value]


def one_law(count: int, steps: int, channels: int) -> list[np.ndarray]:
    return list(autoregressions(6 * count, steps, channels)[::6])


def generated() -> Iterator[list[object]]:
    for steps, channels, count in SIZES:
        mixed = compare(list(autoregressions(count, steps, channels)))
        name = f"{steps:,} x {channels}" + ", `distance`" * (count == 2)
        yield [name, *mixed, *compare(one_law(count, steps, channels))[2:]]


def recorded(folder: Path) -> Iterator[list[object]]:
    for name in COLLECTIONS:
        series = load(folder, name)[0]
        yield [name, *compare(series[:: max(1, len(series) // 40)])]


def neighbours(folder: Path | None) -> Iterator[list[object]]:
    jobs = {"one law, 1,000 x 1": one_law(110, 1000, 1), "one law, 100 x 1": one_law(110, 100, 1)}
    jobs["one law, 1,000 x 3"] = one_law(110, 1000, 3)
    for name in COLLECTIONS if folder else []:
        jobs[name] = load(folder, name)[0]
    for name, series in jobs.items():
        X, Y = series[::11], [x for index, x in enumerate(series) if index % 11]
        full, matrix = timed(lambda X=X, Y=Y: td.cdist(X, Y, n_jobs=1))
        ratios = []
        for count in (1, 5):
            ours, found = timed(lambda X=X, Y=Y, k=count: td.kneighbors(X, Y, k, n_jobs=1))
            assert (found[1] == matrix.argsort(axis=1, kind="stable")[:, :count]).all()
            ratios.append(f"{full / ours:.2f}x")
        yield [name, len(X), len(Y), show_time(full), *ratios]


if __name__ == "__main__" and sys.argv[1:] == ["--measure"]:
    pickle.dump(tuple(map(float, measure(pickle.load(sys.stdin.buffer)))), sys.stdout.buffer)
elif __name__ == "__main__":
    data = Path(sys.argv[1]) if sys.argv[1:] else None
    columns = ["Release", "Now", "Ratio", "Distance found"]
    table(["Steps x channels", *columns, "One law: ratio", "Distance found"], generated())
    if data:
        table(["Collection", *columns], recorded(data))
    header = ["Series", "Queries", "References", "`cdist`", "One neighbour", "Five"]
    table(header, neighbours(data))
