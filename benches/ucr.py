"""Accuracy on sets of the UCR archive, beside the published figures.

Usage: python benches/ucr.py UCR_DIRECTORY [--train]

With --train, only the training parts are used, by cross-validation: use this to tune parameters.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

from common import show_time, splits, table, timed

# isort: split
import numpy as np

import teledist as td

PEERS = {
    "minirocket": "MiniRocket",
    "multirocket_hydra": "MultiRocket-Hydra",
    "hive_cote_2": "HIVE-COTE 2",
}


def evaluate_split(X: list, y: np.ndarray, queries: list, truth: np.ndarray) -> tuple[float, float]:
    return timed(lambda: td.TelescopeClassifier().fit(X, y).score(queries, truth), 0)


def evaluate_datasets(directory: Path) -> Iterator[list[object]]:
    scores = []
    with (directory / "published.csv").open() as file:
        for line in csv.DictReader(file):
            runs = [
                evaluate_split(*split)
                for split in splits(directory, line["name"], "--train" in sys.argv)
            ]
            seconds, accuracy = np.mean(runs, axis=0)
            scores.append([accuracy, *(float(line[peer]) for peer in PEERS), seconds])
            yield [line["name"], *scores[-1][:-1], show_time(seconds)]
    *means, seconds = np.mean(scores, axis=0)
    yield ["mean", *(f"{mean:.4f}" for mean in means), show_time(seconds)]


if __name__ == "__main__":
    table(["Set", "teledist", *PEERS.values(), "Time"], evaluate_datasets(Path(sys.argv[1])))
