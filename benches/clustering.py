"""The adjusted Rand index of `cluster`, given the number of classes, beside the published figures.

Usage: python benches/clustering.py DATA_DIRECTORY

Training and test parts are clustered together. Of each collection of recordings, up to 120 series.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

from common import COLLECTIONS, load, show_time, table, timed

# isort: split
import numpy as np
from sklearn.metrics import adjusted_rand_score

import teledist as td

# Its matrix alone would take a gigabyte.
EXCLUDED_DATASET = "ElectricDevices"
HEADER = ["teledist", "With sketch=TelescopeSketch()"]


def evaluate_datasets(
    directory: Path, published: dict[str, list[float]], max_series: int | None = None
) -> Iterator[list]:
    scores = []
    for name, published_scores in published.items():
        series, labels, _ = load(directory, name)
        if max_series:
            chosen = np.random.default_rng(0).permutation(len(series))[:max_series]
            series, labels = [series[i] for i in chosen], labels[chosen]
        model = td.TelescopeClustering(len(set(labels)))
        seconds, predicted = timed(lambda m=model, X=series: m.fit_predict(X), 0)
        plain = model.set_params(sketch=td.TelescopeSketch()).fit_predict(series)
        scores.append(
            [
                *(adjusted_rand_score(labels, x) for x in (predicted, plain)),
                *published_scores,
                seconds,
            ]
        )
        yield [name, *scores[-1][:-1], show_time(seconds)]
    *means, seconds = np.mean(scores, axis=0)
    yield ["mean", *means, show_time(seconds)]


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    with (directory / "ucr" / "published.csv").open() as file:
        lines = {x["name"]: x["r_clustering_ari"] for x in csv.DictReader(file)}
    del lines[EXCLUDED_DATASET]
    compared = {name: [float(score)] for name, score in lines.items() if score}
    others = {name: [] for name in lines if name not in compared}
    table(["Set", *HEADER, "R-Clustering", "Time"], evaluate_datasets(directory / "ucr", compared))
    table(["Set", *HEADER, "Time"], evaluate_datasets(directory / "ucr", others))
    table(
        ["Collection", *HEADER, "Time"],
        evaluate_datasets(directory, {name: [] for name in COLLECTIONS}, 120),
    )
