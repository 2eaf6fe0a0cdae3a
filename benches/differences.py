"""Whether the default sketch detects each kind of difference, and is robust to hard inputs.

Usage: python benches/differences.py [RUNS]
"""

import sys
from collections.abc import Callable, Iterator

from common import table

# isort: split
import laws
import numpy as np
from sklearn.metrics import adjusted_rand_score

import teledist as td

RUNS, STEPS = int(sys.argv[1]) if sys.argv[1:] else 40, 5000
RNG = np.random.default_rng(0)


def draw_series(
    processes: list[Callable], count: int, steps: int = STEPS
) -> tuple[list, np.ndarray]:
    labels = np.arange(count) % len(processes)
    return [processes[label](steps, RNG) for label in labels], labels


def evaluate_run(pair: list[Callable]) -> list[float]:
    (X, y), (queries, truth) = draw_series(pair, 10), draw_series(pair, 4)
    return [
        np.array_equal(td.cluster(X, 2, n_jobs=1).labels, y),
        np.mean([td.three_sample(X[0], X[1], queries[i], n_jobs=1).choice == i for i in (0, 1)]),
        td.TelescopeKNNClassifier().fit(X, y).score(queries, truth),
    ]


def evaluate_differences() -> Iterator[list[object]]:
    for name, pair in (laws.DIFFERENCES | laws.MORE_DIFFERENCES).items():
        success_rates = np.mean([evaluate_run(pair) for _ in range(RUNS)], axis=0)
        models = (
            td.TelescopeClassifier().fit(*draw_series(pair, 40)) for _ in range(1 + RUNS // 20)
        )
        accuracy = np.mean([model.score(*draw_series(pair, 40)) for model in models])
        yield [name, *(f"{rate:.0%}" for rate in [*success_rates, accuracy])]


def make_outlier_generator(size: float) -> Callable:
    def make() -> tuple[list, np.ndarray]:
        X, y = draw_series([laws.ar(0.2), laws.ar(0.5)], 20)
        for index in RNG.choice(20, 6, replace=False):
            X[index][RNG.integers(STEPS)] = size
        return X, y

    return make


def draw_with_short_series() -> tuple[list, np.ndarray]:
    X, y = draw_series([laws.ar(0.2), laws.ar(0.5)], 20, 2000)
    return [*X, laws.ar(0.2)(100, RNG)], np.append(y, 0)


LEVELS = [laws.ar(0, 10 * level) for level in range(20)]
SCALES = [lambda n, rng, power=power: 2.0**power * rng.normal(size=n) for power in range(10)]
HARD_CASES = {
    "AR(0.2) or AR(0.5), six of 20 with a sample of 100": make_outlier_generator(100),
    "The same with a sample of 1e6": make_outlier_generator(1e6),
    "20 levels, 10 sd apart": lambda: draw_series(LEVELS, 100),
    "10 scales, a factor 2 apart": lambda: draw_series(SCALES, 50),
    "One reference of 100 steps among 20 of 2,000": draw_with_short_series,
}


def evaluate_hard_cases() -> Iterator[list[object]]:
    for name, make in HARD_CASES.items():
        scores = []
        for _ in range(RUNS):
            (X, y), (queries, truth) = make(), make()
            is_long = [len(x) > 100 for x in queries]
            test_set = [x for x in queries if len(x) > 100], truth[is_long]
            labels = td.cluster(X, len(set(y)), n_jobs=1).labels
            models = td.TelescopeKNNClassifier(), td.TelescopeClassifier()
            accuracies = [model.fit(X, y).score(*test_set) for model in models]
            scores.append([adjusted_rand_score(y[is_long], labels[is_long]), *accuracies])
        yield [name, *np.min(scores, axis=0)]


if __name__ == "__main__":
    table(
        ["Difference", "`cluster`", "`three_sample`", "1-NN", "`TelescopeClassifier`"],
        evaluate_differences(),
    )
    table(
        ["Worst run", "Adjusted Rand index", "1-NN", "`TelescopeClassifier`"], evaluate_hard_cases()
    )
