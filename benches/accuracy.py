"""Accuracy and time on the real collections, beside DTW, the log spectrum and MiniRocket.

Usage: python benches/accuracy.py DATA_DIRECTORY [--train]

With --train, only the training parts are used, by cross-validation: use this to tune parameters.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from common import COLLECTIONS, load, show_time, splits, table, timed

# isort: split
import numpy as np
from scipy.signal import welch
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

import teledist as td

DATA_DIRECTORY, TRAIN_ONLY = Path(sys.argv[1]), "--train" in sys.argv
NAMES = [name.split("_")[0] for name in COLLECTIONS]
# DTW on whole series would take hours.
DTW_CROPS = {"bonn_eeg": 512, "cwru_bearing": 2048, "fsdd_speakers": 1024}


def compute_dtw_distances(name: str, X: list, Y: list) -> np.ndarray:
    from aeon.distances import dtw_pairwise_distance

    steps = DTW_CROPS.get(name, min(x.shape[1] for x in X + Y))
    first, second = (np.array([x[:, :steps] for x in values], float) for values in (X, Y))
    return dtw_pairwise_distance(first, None if X is Y else second, window=0.1)


def compute_spectral_distances(name: str, X: list, Y: list) -> np.ndarray:
    size = min(256, *(x.shape[1] for x in X + Y))
    return cdist(
        *([np.log(welch(x, nperseg=size)[1] + 1e-30).ravel() for x in values] for values in (X, Y))
    )


def make_sketch_distance(**parameters: object) -> Callable:
    return lambda name, X, Y: td.TelescopeSketch(**parameters).fit(Y).cdist(X, Y)


def compute_search_distances(name: str, X: list, Y: list) -> np.ndarray:
    return (
        squareform(td.pdist(X, n_jobs=1, progress=False))
        if X is Y
        else td.cdist(X, Y, n_jobs=1, progress=False)
    )


DISTANCES = {
    "TelescopeSketch()": make_sketch_distance(),
    'TelescopeSketch(reduce="max")': make_sketch_distance(reduce="max"),
    "td.cdist": compute_search_distances,
    "Log Welch spectrum": compute_spectral_distances,
    "DTW, 10% band": compute_dtw_distances,
}


def format_row(label: str, scores: list, *extra_cells: object) -> list[object]:
    return [label, *(f"{score:.2f}" for score in scores), float(np.mean(scores)), *extra_cells]


def evaluate_neighbors(distances: dict) -> Iterator[list[object]]:
    for label, distance in distances.items():
        scores, total = [], 0.0
        for name in COLLECTIONS:
            hits = []
            for X, y, queries, truth in splits(DATA_DIRECTORY, name, TRAIN_ONLY):
                seconds, matrix = timed(lambda d=distance, n=name, Q=queries, X=X: d(n, Q, X), 0)
                hits += list(y[matrix.argmin(axis=1)] == truth)
                total += seconds
            scores.append(np.mean(hits))
        yield format_row(label, scores, show_time(total))


def evaluate_clusterings(distances: dict) -> Iterator[list[object]]:
    for label, distance in distances.items():
        scores = {"ward": [], "average": []}
        for name in COLLECTIONS:
            series, labels, is_train = load(DATA_DIRECTORY, name)
            chosen = np.random.default_rng(0).permutation(
                np.flatnonzero(is_train | (not TRAIN_ONLY))
            )[:120]
            X = [series[i] for i in chosen]
            matrix = distance(name, X, X)
            for method, values in scores.items():
                predicted = td.cluster(matrix, len(set(labels)), method, precomputed=True).labels
                values.append(adjusted_rand_score(labels[chosen], predicted))
        yield from (format_row(f"{label}, {method}", values) for method, values in scores.items())


def evaluate_classifiers() -> Iterator[list[object]]:
    from aeon.classification.convolution_based import MiniRocketClassifier

    def predict_minirocket(X: list, y: np.ndarray, queries: list) -> np.ndarray:
        # It takes only equal lengths, so shorter series are padded with their means.
        steps = max(x.shape[1] for x in X + queries)
        X, queries = (
            np.array([np.pad(x, [(0, 0), (0, steps - x.shape[1])], "mean") for x in values])
            for values in (X, queries)
        )
        return MiniRocketClassifier(random_state=0).fit(X, y).predict(queries)

    models = {
        "TelescopeClassifier()": lambda X, y, queries: (
            td.TelescopeClassifier().fit(X, y).predict(queries)
        ),
        "MiniRocketClassifier()": predict_minirocket,
        "TelescopeKNNClassifier(sketch=True)": lambda X, y, queries: (
            td.TelescopeKNNClassifier(sketch=True).fit(X, y).predict(queries)
        ),
    }
    for label, model in models.items():
        for channels in (1, 2):  # Triggers JIT compilation.
            warm_up = list(np.random.default_rng(0).standard_normal((6, channels, 99), np.float32))
            model(warm_up, np.arange(6) % 2, warm_up)
        runs = [
            [
                (timed(lambda m=model, s=s: m(*s[:3]), 0), s[3])
                for s in splits(DATA_DIRECTORY, name, TRAIN_ONLY)
            ]
            for name in COLLECTIONS
        ]
        scores = [
            np.mean(np.concatenate([predicted == truth for (_, predicted), truth in values]))
            for values in runs
        ]
        yield format_row(
            label, scores, show_time(sum(seconds for values in runs for (seconds, _), _ in values))
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(["Classifier", *NAMES, "Mean", "Time"], evaluate_classifiers())
    table(["1-NN", *NAMES, "Mean", "Time"], evaluate_neighbors(DISTANCES))
    table(["Adjusted Rand index", *NAMES, "Mean"], evaluate_clusterings(DISTANCES))
