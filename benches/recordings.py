"""The whole default matrix of each collection of real recordings.

Usage: python benches/recordings.py DATA_FOLDER
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from common import COLLECTIONS, CORES, load, show_time, table, timed

# isort: split
import numpy as np
from scipy.spatial.distance import squareform

import teledist as td


def rows(folder: Path) -> Iterator[list[object]]:
    for name in COLLECTIONS:
        series, labels, _ = load(folder, name)
        seconds, distances = timed(
            lambda series=series: td.pdist(series, n_jobs=CORES, progress=False), 0
        )
        nearest = (squareform(distances) + np.diag(np.full(len(series), np.inf))).argmin(axis=1)
        accuracy, ties = (labels[nearest] == labels).mean(), (distances == distances.max()).mean()
        yield [name, f"{len(distances):,}", show_time(seconds), accuracy, f"{ties:.2%}"]


if __name__ == "__main__":
    header = ["Collection", "Pairs", "All cores", "1-NN, one left out", "Ties at the maximum"]
    table(header, rows(Path(sys.argv[1])))
