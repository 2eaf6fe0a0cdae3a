"""Times the exact search, and measures how close the default search comes to it.

Usage: python benches/exact.py [DATA_FOLDER]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from common import CORES, autoregressions, classifier_loop, load, show_time, table, timed

# isort: split
import numpy as np
from families import FAMILIES
from sklearn.svm import SVC, LinearSVC

import teledist as td

EXACT = td.Halfspace(exact_dim=3)
RECORDINGS = ["bonn_eeg", "cwru_bearing", "fsdd_speakers", "hrv_chf", "dna_genomes"]


def per_pair(pairs: list, depth: int, n_jobs: int = 1) -> float:
    options = {"hypothesis": EXACT, "depth": depth, "n_jobs": n_jobs}
    return timed(lambda: [td.distance(*pair, **options) for pair in pairs])[0] / len(pairs)


def pairs_of(law: str, steps: int, count: int) -> list:
    X = autoregressions(6 * count + 6, steps)
    return [(X[6 * i], X[6 * i + (6 if law == "one law" else 1)]) for i in range(count)]


def against_loops() -> Iterator[list[object]]:
    for depth, peer in [(2, LinearSVC), (3, SVC)]:
        for law in ("one law", "two laws"):
            pairs = pairs_of(law, 1000, 12)
            theirs, _ = timed(
                lambda p=pairs, c=peer: classifier_loop(*p[0], lambda: c(class_weight="balanced"))
            )
            ours = per_pair(pairs, depth)
            times = map(show_time, [theirs, ours])
            yield [depth, law, peer.__name__, *times, f"{theirs / ours:.0f}x"]


def growth() -> Iterator[list[object]]:
    for depth, lengths in [(2, [1000, 10_000, 100_000]), (3, [1000, 10_000])]:
        for law in ("one law", "two laws"):
            pairs = [pairs_of(law, steps, 6) for steps in lengths]
            times = np.array([per_pair(own, depth) for own in pairs])
            factors = ", ".join(f"{factor:.0f}x" for factor in times[1:] / times[:-1])
            speed_up = times[-1] / per_pair(pairs[-1], depth, n_jobs=2)
            yield [depth, law, ", ".join(map(show_time, times)), factors, f"{speed_up:.2f}x"]


def at_the_limits() -> Iterator[list[object]]:
    for depth, steps in [(2, 1_000_000), (3, 50_000)]:
        yield [
            depth,
            f"{steps:,}",
            show_time(per_pair(pairs_of("one law", steps, 1), depth, CORES)),
        ]


def shares(folder: Path | None) -> Iterator[list[object]]:
    rng = np.random.default_rng(2)
    families = {name: [make(1000, rng) for _ in range(40)] for name, make in FAMILIES.items()}
    for name in RECORDINGS if folder else []:
        series = [x[0, :1000] for x in load(folder, name)[0]]
        picks = (rng.choice(len(series), 2, replace=False) for _ in range(40))
        families[name] = [(series[i], series[j]) for i, j in picks]
    rows = []
    for name, pairs in families.items():
        exact = [timed(lambda p=p: td.explain(*p, hypothesis=EXACT, n_jobs=1), 0) for p in pairs]
        assert all(result.exact[:3].all() and result.witnessed.all() for _, result in exact), name
        best = np.array([result.terms[1:3] for _, result in exact])
        found = [
            np.array([td.explain(*pair, hypothesis=h).terms[1:3] for pair in pairs]) / best
            for h in (td.Halfspace(), td.LinearSVM())
        ]
        rows.append(np.hstack(found).mean(axis=0))
        yield [name, *rows[-1], show_time(max(seconds for seconds, _ in exact))]
    yield ["mean", *np.mean(rows, axis=0), ""]


if __name__ == "__main__":
    table(["Dimension", "Pairs", "Peer", "Loop", "Exact", "Ratio"], against_loops())
    table(["Dimension", "Pairs", "From 1,000 steps, tenfold", "Growth", "Two threads"], growth())
    table(["Dimension", "Steps", "One law, all cores"], at_the_limits())
    header = ["Pairs", "Default, 2", "Default, 3", "LinearSVM, 2", "LinearSVM, 3", "Slowest exact"]
    table(header, shares(Path(sys.argv[1]) if sys.argv[1:] else None))
