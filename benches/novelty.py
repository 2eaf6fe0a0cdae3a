"""TelescopeNovelty: its false alarms, and what it finds in generated and real recordings.

Usage: python benches/novelty.py [DATA_FOLDER]
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from common import load, table

# isort: split
import numpy as np
from laws import DIFFERENCES, MORE_DIFFERENCES, NULLS, ar, pink
from sklearn.metrics import roc_auc_score

import teledist as td

COLLECTIONS = ["bonn_eeg", "cwru_bearing", "fsdd_speakers", "epilepsy_wrist"]


def gappy(n: int, rng: np.random.Generator) -> np.ndarray:
    x = ar(0.5)(rng.integers(n // 4, 2 * n), rng)
    return np.where(rng.random(len(x)) < rng.uniform(0, 0.05), np.nan, x)


LAWS = {name: NULLS[name] for name in ("AR(0.9)", "GARCH", "sticky chain", "t(2)")} | {
    "VAR, three channels": NULLS["VAR, three channels"],
    "1/f noise": pink,
    "random walk": lambda n, rng: rng.normal(size=n).cumsum(),
    "levels far apart": lambda n, rng: rng.normal(10 * rng.normal(), size=n),
    "gaps, unequal lengths": gappy,
}
GROUP_SIZES = {
    "4 each": lambda rng: 4,
    "1 to 8": lambda rng: rng.integers(1, 9),
    "1, or one in ten 25": lambda rng: 25 if rng.random() < 0.1 else 1,
}


def share(rates: list[float]) -> str:
    return f"{np.mean(rates):.1%} ± {np.std(rates) / len(rates) ** 0.5:.1%}"


def false_alarms(runs: int = 200) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for name, law in LAWS.items():
        pool = [law(500, rng) for _ in range(3000)]

        def rate(count: int, pool: list = pool) -> float:
            X = [pool[i] for i in rng.choice(len(pool), count + 40, replace=False)]
            return np.mean(td.TelescopeNovelty().fit(X[:count]).predict(X[count:]) < 0)

        sizes = (19, runs), (40, runs), (200, runs // 4)
        yield [name, *(share([rate(count) for _ in range(times)]) for count, times in sizes)]


def fresh_groups(runs: int = 100) -> Iterator[list[object]]:
    """Each machine has its own gain and memory. Each new recording is from a new one."""
    rng = np.random.default_rng(0)

    def resources(count: int) -> list[np.ndarray]:
        gain, law = rng.lognormal(0, 0.4), ar(rng.uniform(-0.5, 0.8))
        return [gain * law(500, rng) for _ in range(count)]

    def rate(size: Callable, count: int, grouped: bool) -> float:
        machines = [resources(size(rng)) for _ in range(count)]
        groups = [index for index, own in enumerate(machines) for _ in own] if grouped else None
        model = td.TelescopeNovelty().fit([x for own in machines for x in own], groups=groups)
        return np.mean(model.predict([resources(1)[0] for _ in range(40)]) < 0)

    for name, size in GROUP_SIZES.items():
        cases = (19, True), (40, True), (19, False)
        yield [name, *(share([rate(size, *case) for _ in range(runs)]) for case in cases)]


def auc(healthy: list, fresh: list, odd: list) -> float:
    scores = td.TelescopeNovelty(progress=False).fit(healthy).score_samples(fresh + odd)
    return roc_auc_score([1] * len(fresh) + [0] * len(odd), scores)


def differences() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for name, (first, second) in (DIFFERENCES | MORE_DIFFERENCES).items():
        sets = (first, 40), (first, 20), (second, 20)
        yield [name, auc(*([law(5000, rng) for _ in range(count)] for law, count in sets))]


def collections(folder: Path) -> Iterator[list[object]]:
    """Each class of the training part in turn is healthy, and the test part is scored."""
    means = []
    for name in COLLECTIONS:
        series, labels, train = load(folder, name)
        masks = [
            (train & own, ~train & own, ~train & ~own) for own in labels == np.c_[np.unique(labels)]
        ]
        aucs = [auc(*([series[i] for i in np.flatnonzero(x)] for x in sets)) for sets in masks]
        means.append(np.mean(aucs))
        yield [name, means[-1], min(aucs)]
    yield ["Mean", np.mean(means), ""]


def bearings(folder: Path) -> Iterator[list[object]]:
    with np.load(folder / "femto_bearings.npz") as data:
        names, life = data["names"], data["life"]
        series = data["values"].reshape(len(life), -1, 2).swapaxes(1, 2)
    for name in np.unique(names):
        own, age = series[names == name], life[names == name]
        scores = td.TelescopeNovelty().fit(own[age <= 0.2]).score_samples(own)
        yield [name, (age <= 0.2).sum(), scores[age <= 0.2].min(), scores[age > 0.97].max()]


if __name__ == "__main__":
    warnings.simplefilter("ignore", td.InconclusiveWarning)  # Scores need no calibration.
    table(["Law", "19 series", "40", "200"], false_alarms())
    table(["Recordings of a machine", "19 groups", "40", "19, without groups="], fresh_groups())
    table(["Difference", "AUC"], differences())
    if sys.argv[1:]:
        table(["Collection", "Mean AUC", "Worst class"], collections(Path(sys.argv[1])))
        header = ["Bearing", "Fitted on", "Lowest score of those", "Highest past 0.97 of its life"]
        table(header, bearings(Path(sys.argv[1])))
