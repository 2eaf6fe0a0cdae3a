"""Level, power and speed of the homogeneity test, and how often the other procedures are right.

Usage: python benches/procedures.py [RUNS [DATA_FOLDER]]
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import COLLECTIONS, load, show_time, table, timed

# isort: split
import laws
import numpy as np
from scipy.stats import ks_2samp, norm
from sklearn.metrics import adjusted_rand_score

import teledist as td

# At import, so that worker processes ignore it too.
warnings.simplefilter("ignore", td.InconclusiveWarning)
RUNS = int(sys.argv[1]) if sys.argv[1:] else 1000
LENGTHS = [(1000, 1000), (5000, 5000), (300, 3000)]
PERIODS = {"2": 2, "7": 7, "12": 12, "n/40": 1 / 40, "n/32": 1 / 32, "n/20": 1 / 20, "n/16": 1 / 16}
HARD = {"AR(0.97)": laws.ar(0.97), "ARFIMA(0.3)": laws.arfima}
SLOW = laws.SLOW_NULLS | {f"switching coupling, dwell {k}": laws.switching(k) for k in (100, 500)}
SLOW["1/f under white noise"] = laws.pink
# These played no part in the tuning, and are not in the tests.
UNSEEN = {
    "4-7 Hz at 250 Hz": laws.band_passed(4, 7, 250),
    "resonance, period 60": laws.resonant(60, 0.98),
    "log-normal AR(0.95)": lambda n, rng: np.exp(laws.ar(0.95)(n, rng)),
    "Poisson counts at a slow rate": lambda n, rng: rng.poisson(np.exp(laws.ar(0.98)(n, rng))),
    "AR(0.98) in 1 of 8 channels": laws.among(8, laws.ar(0.98)),
}
ONE_LAW = laws.NULLS | HARD | SLOW | UNSEEN
TWO_LAWS = laws.ALTERNATIVES | laws.DIFFERENCES | laws.MORE_DIFFERENCES


def mean_over_runs(trial: Callable, runs: int = RUNS) -> np.ndarray:
    with ProcessPoolExecutor() as pool:
        seeds = np.random.default_rng(list(repr(trial.args).encode())).spawn(runs)
        return np.mean(list(pool.map(trial, seeds, chunksize=10)), axis=0)


def one_test(name: str, n: int, m: int, rng: np.random.Generator) -> tuple[bool, bool]:
    if name in PERIODS:
        first = second = laws.seasonal(PERIODS[name] * (n if PERIODS[name] < 1 else 1))
    else:
        first, second = TWO_LAWS.get(name, [ONE_LAW.get(name)] * 2)[:2]
    result = td.homogeneity_test(first(n, rng), second(m, rng), rng=rng, n_jobs=1)
    return result.reject, not result.conclusive


def rejections(name: str, n: int, m: int, runs: int = RUNS) -> str:
    rejected, inconclusive = mean_over_runs(partial(one_test, name, n, m), runs)
    return f"{rejected:.1%}" + (f" ({inconclusive:.1%})" if inconclusive else "")


def levels() -> Iterator[list[object]]:
    for name in [*laws.NULLS, *PERIODS]:
        label = f"period {name}" if name in PERIODS else name
        yield [label, *(rejections(name, n, m) for n, m in LENGTHS)]


def one_split(name: str, rng: np.random.Generator) -> bool:
    X = [ONE_LAW[name](2000, rng) for _ in range(12)]
    return td.cluster(X, rng=rng, n_jobs=1).n_clusters > 1


def slow_levels() -> Iterator[list[object]]:
    for name in SLOW | UNSEEN:
        split = mean_over_runs(partial(one_split, name), RUNS // 4)
        yield [name + "*" * (name in UNSEEN), rejections(name, 2000, 2000), f"{split:.1%}"]


def one_effect(phi: float, shift: float, rng: np.random.Generator) -> tuple[float, bool]:
    result = td.homogeneity_test(laws.ar(phi)(5000, rng), laws.ar(phi, shift)(5000, rng), n_jobs=1)
    low, high = result.confidence_interval()
    return result.effect, low <= 2 * norm.cdf(shift / 2) - 1 <= high


def effects() -> Iterator[list[object]]:
    for phi, shift in [(0, 0), (0.9, 0), (0, 0.5), (0.9, 0.5)]:
        mean, covered = mean_over_runs(partial(one_effect, phi, shift))
        yield [f"AR({phi}), shift of {shift}", 2 * norm.cdf(shift / 2) - 1, mean, f"{covered:.1%}"]


def returns(directory: Path) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    indices = np.load(directory / "index_returns.npz")["values"].reshape(2, -1)
    for name, steps, twin in [
        ("Gaussian noise", 1000, lambda x: rng.normal(x.mean(), x.std(), len(x))),
        ("their shuffle", 2500, rng.permutation),
    ]:
        starts = rng.integers(indices.shape[1] - steps, size=RUNS)
        pieces = [indices[run % 2, start : start + steps] for run, start in enumerate(starts)]
        rejected = np.mean([td.homogeneity_test(x, twin(x), rng=rng).reject for x in pieces])
        yield [f"Index returns, {name}", steps, f"{rejected:.1%}"]


def powers() -> Iterator[list[object]]:
    cases = [(name, law[2]) for name, law in laws.ALTERNATIVES.items()]
    for name, steps in [*cases, ("AR(0.97)", 200), ("ARFIMA(0.3)", 1000)]:
        yield [name + ", one law" * (name in HARD), steps, rejections(name, steps, steps)]
    for name in laws.DIFFERENCES | laws.MORE_DIFFERENCES:
        unseen = name in laws.MORE_DIFFERENCES
        yield [name + "*" * unseen, 5000, rejections(name, 5000, 5000, RUNS // 10)]


def one_choice(source: int, rng: np.random.Generator) -> list[bool]:
    x, y, z = (
        laws.ar(0.1)(200, rng),
        laws.ar(0.6)(5000, rng),
        laws.ar([0.1, 0.6][source])(1000, rng),
    )
    nearest = td.TelescopeKNNClassifier().fit([x, y], [0, 1]).predict([z])[0]
    plain = td.three_sample(x, y, z, debias=False, n_jobs=1).choice
    return [
        choice == source for choice in (td.three_sample(x, y, z, n_jobs=1).choice, nearest, plain)
    ]


def one_clustering(kinds: tuple, steps: int, known: bool, rng: np.random.Generator) -> bool:
    truth = np.arange(20 if known else 12) % len(kinds)
    X = [(laws.rotation if known else laws.ar)(kinds[label])(steps, rng) for label in truth]
    labels = td.cluster(X, len(kinds) if known else None, rng=rng, n_jobs=1).labels
    return np.array_equal(labels, truth)


def decisions() -> Iterator[list[object]]:
    for source, name in enumerate(["the short AR(0.1)", "the long AR(0.6)"]):
        shares = mean_over_runs(partial(one_choice, source))
        yield [
            f"Query like {name}: three_sample, 1-NN, debias=False",
            ", ".join(f"{s:.1%}" for s in shares),
        ]
    for steps in (2000, 500):
        share = mean_over_runs(partial(one_clustering, (0, 0.4), steps, True), RUNS // 10)
        yield [f"Rotation, 10 + 10 series of {steps} steps", f"{share:.1%}"]
    for phis in [(0.5,), (0.3, 0.5), (0, 0.5, 0.9)]:
        share = mean_over_runs(partial(one_clustering, phis, 1000, False))
        yield [f"Unknown count, 12 series of AR{list(phis)}", f"{share:.1%}"]


def speed() -> Iterator[list[object]]:
    from hyppo.ksample import MMD

    x, y = td.processes.ar(1000, 0.3, rng=0), td.processes.ar(1000, 0.5, rng=1)
    MMD().test(x[:, None], y[:, None])  # It compiles on first use.
    theirs, peer = timed(lambda: MMD().test(x[:, None], y[:, None]), 4)
    ours, own = timed(lambda: td.homogeneity_test(x, y, rng=0, n_jobs=1))
    yield [show_time(theirs), peer.pvalue, show_time(ours), own.pvalue, f"{theirs / ours:.0f}x"]


def recordings(directory: Path) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for name in ("bonn_eeg", "cwru_bearing"):
        series, labels, _ = load(directory, name)
        halves = [(x[:, :2048], x[:, 2048:4096]) for x in series]
        others = [rng.choice(np.flatnonzero(labels != label)) for label in labels]
        mixed = [(own[0], halves[other][1]) for own, other in zip(halves, others, strict=True)]
        for kind, pairs in [("halves of one series", halves), ("different classes", mixed)]:
            results = [td.homogeneity_test(*pair, rng=rng) for pair in pairs]
            ks = [ks_2samp(x[0], y[0], method="asymp").pvalue <= 0.05 for x, y in pairs]
            shares = [r.reject for r in results], [not r.conclusive for r in results], ks
            yield [name, kind, *(f"{np.mean(share):.0%}" for share in shares)]


def cluster_methods(directory: Path, methods: list[str]) -> Iterator[list[object]]:
    rows = []
    for name in COLLECTIONS:
        series, labels, _ = load(directory, name)
        chosen = np.random.default_rng(0).permutation(len(series))[:120]
        count = len(set(labels))
        distances = td.cluster([series[i] for i in chosen], count, progress=False).distances
        found = [td.cluster(distances, count, m, 0, precomputed=True).labels for m in methods]
        rows.append([adjusted_rand_score(labels[chosen], own) for own in found])
        yield [name, *rows[-1]]
    yield ["mean", *np.mean(rows, axis=0)]


if __name__ == "__main__":
    table(["One law", "1,000 steps", "5,000 steps", "300 against 3,000"], levels())
    table(["One law", "Rejected", "Split"], slow_levels())
    table(["Laws", "Steps", "Rejected"], powers())
    table(["Laws", "Gap", "Mean effect", "Covered"], effects())
    table(["Task", "Exactly right"], decisions())
    table(["hyppo MMD", "p-value", "teledist", "p-value", "Ratio"], speed())
    for directory in map(Path, sys.argv[2:]):
        table(["Laws", "Steps", "Rejected"], returns(directory))
        table(
            ["Collection", "Pairs", "Rejected", "Inconclusive", "ks_2samp"], recordings(directory)
        )
        methods = ["ward", "spectral", "average", "complete", "farthest", "single"]
        table(["Collection", *methods], cluster_methods(directory, methods))
