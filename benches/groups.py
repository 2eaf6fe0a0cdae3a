"""Level, power, findings and time of the group test, beside Welch spectra under MNE's tests.

Usage: python benches/groups.py [RUNS [DATA_FOLDER]]
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import load, show_time, table

# isort: split
import laws
import numpy as np
from scipy.signal import lfilter, welch

import teledist as td

RUNS = int(sys.argv[1]) if sys.argv[1:] else 1000
PLANTED, RATE = (5, 20), 128


def ours(X: object, groups: object, rng: np.random.Generator, **more: object) -> td.GroupResult:
    return td.group_test(X, groups, rng=rng, n_resamples=999, n_jobs=1, progress=False, **more)


def person(rng: np.random.Generator, phi: float = 0.4, channels: int = 1) -> Callable:
    """A subject with a coefficient and an amplitude of its own, who gives recordings."""
    phi, amplitude = rng.normal(phi, 0.08), rng.lognormal(0, 0.2)
    return lambda n: amplitude * lfilter([1], [1, -phi], rng.normal(size=(channels, n)))


def labels(*sizes: int) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def single(rng: np.random.Generator, *sizes: int) -> td.GroupResult:
    return ours([person(rng)(1000) for _ in labels(*sizes)], labels(*sizes), rng)


def several(rng: np.random.Generator, counts: np.ndarray, *sizes: int) -> td.GroupResult:
    people, subjects = [person(rng) for _ in counts], labels(*counts)
    X = [people[subject](rng.integers(300, 900)) for subject in subjects]
    return ours(X, labels(*sizes)[subjects], rng, subjects=subjects)


def paired(rng: np.random.Generator) -> td.GroupResult:
    X = [record(1000) for record in [person(rng) for _ in range(10)] for _ in range(2)]
    return ours(X, [0, 1] * 10, rng, subjects=np.arange(20) // 2, paired=True)


def uneven(rng: np.random.Generator, few: int, many: int) -> td.GroupResult:
    return ours([person(rng)(n) for n in [few] * 6 + [many] * 18], labels(6, 18), rng)


NULLS = {
    "12 against 12": lambda rng: single(rng, 12, 12),
    "5 against 19": lambda rng: single(rng, 5, 19),
    "three groups of 5, 7 and 9": lambda rng: single(rng, 5, 7, 9),
    "6 against 10, one to four recordings each": lambda rng: several(
        rng, rng.integers(1, 5, 16), 6, 10
    ),
    "10 subjects, paired": paired,
    "8 against 8 random walks": lambda rng: ours(
        rng.normal(size=(16, 1000)).cumsum(axis=1), labels(8, 8), rng
    ),
    "6 of 500 steps against 18 of 2,000": lambda rng: uneven(rng, 500, 2000),
    "6 of 2,000 steps against 18 of 500": lambda rng: uneven(rng, 2000, 500),
}


def rate(trial: Callable[[np.random.Generator], td.GroupResult], runs: int) -> list[object]:
    rng = np.random.default_rng(0)
    return [runs, f"{np.mean([trial(rng).reject for _ in range(runs)]):.1%}"]


def power() -> Iterator[list[object]]:
    def coefficients(rng: np.random.Generator) -> td.GroupResult:
        X = [person(rng, phi)(1000) for phi in [0.4] * 12 + [0.52] * 12]
        return ours(X, labels(12, 12), rng)

    yield ["AR(0.40) or AR(0.52), 12 against 12, 1,000 steps", *rate(coefficients, RUNS)]
    for name, pair in (laws.DIFFERENCES | laws.MORE_DIFFERENCES).items():

        def trial(rng: np.random.Generator, pair: tuple = pair) -> td.GroupResult:
            return ours([pair[group](5000, rng) for group in labels(8, 8)], labels(8, 8), rng)

        yield [name, *rate(trial, max(RUNS // 50, 1))]


def planted(runs: int) -> Iterator[list[object]]:
    """A 10 Hz rhythm in two of 32 channels of the second group."""
    for amplitude in (0.5, 1.0):
        rng, named, false = np.random.default_rng(0), 0, 0
        for _ in range(runs):
            X = np.array([person(rng, channels=32)(2000) for _ in range(24)])
            phases = 10 * np.arange(2000) / RATE + rng.random((12, 2, 1))
            X[12:, PLANTED] += amplitude * np.sin(2 * np.pi * phases)
            found = ours(X, labels(12, 12), rng, sfreq=RATE).findings
            named += {x.channel for x in found[:2] if x.low <= 10 <= x.high} == set(PLANTED)
            false += not {*found.channel, *found.other_channel} <= {*PLANTED, None}
        yield [str(amplitude), runs, f"{named / runs:.1%}", f"{false / runs:.1%}"]


def times() -> Iterator[list[object]]:
    """CPU time on one thread, for 100 recordings of 64 channels and 15,000 steps."""
    from mne.stats import permutation_cluster_test, permutation_t_test

    X, groups = np.random.default_rng(0).normal(size=(100, 64, 15_000)), labels(50, 50)
    theirs = {"n_permutations": 9999, "rng": 0, "verbose": "error"}

    def spectra() -> np.ndarray:
        return np.log([welch(x)[1] for x in X]).reshape(2, 50, -1)

    jobs = {
        "`group_test`": lambda: td.group_test(X, groups, rng=0, n_jobs=1),
        "`group_test`, paired": lambda: td.group_test(
            X, groups, subjects=np.arange(100) % 50, paired=True, rng=0, n_jobs=1
        ),
        "Welch and `permutation_t_test`, paired": lambda: permutation_t_test(
            np.subtract(*spectra()), **theirs
        ),
        "Welch and `permutation_cluster_test`": lambda: permutation_cluster_test(
            list(spectra()), **theirs
        ),
    }
    for name, job in jobs.items():
        start = time.process_time()
        job()
        yield [name, show_time(time.process_time() - start)]


def recordings(folder: Path) -> Iterator[list[object]]:
    for name in ("hrv_chf", "eeg_alcoholism"):
        X, groups, _ = load(folder, name)
        with np.load(folder / f"{name}.npz") as data:
            result = td.group_test(X, groups, subjects=data.get("subject"), rng=0)
        yield [name, f"{result.pvalue:.2g}", len(result.findings)]


if __name__ == "__main__":
    table(["No difference", "Runs", "Rejected"], ([x, *rate(NULLS[x], RUNS)] for x in NULLS))
    table(["Difference", "Runs", "Rejected"], power())
    table(["Amplitude", "Runs", "Both named first", "Any false finding"], planted(RUNS // 20))
    if sys.argv[2:]:
        table(["Recordings", "p", "Findings"], recordings(Path(sys.argv[2])))
    table(["Method", "CPU time"], times())
