"""Speed and memory of the sketch on large collections, on one thread. Linux only.

Usage: python benches/sketch.py
"""

import warnings
from collections.abc import Iterator

from common import show_time, table, timed

# isort: split
import numpy as np
from aeon.distances import dtw_pairwise_distance
from dtaidistance import dtw
from memory import peak_memory
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

import teledist as td


def make_collection(count: int) -> np.ndarray:
    rng = np.random.default_rng(count)
    return np.array(
        [lfilter([1], [1, -rng.uniform(0, 0.9)], rng.normal(size=1000)) for _ in range(count)]
    )


def measure_sketches() -> Iterator[list[object]]:
    X, large, queries = make_collection(10_000), make_collection(100_000), make_collection(1000)
    jobs = [
        lambda: dtw_pairwise_distance(X[:20], window=0.1),
        lambda: dtw.distance_matrix_fast(X[:20], window=100, parallel=False),
    ]
    jobs[0]()  # aeon compiles on first use.
    banded = min(timed(job)[0] for job in jobs) / 190
    for reduce in ("mean", "max"):
        sketch = td.TelescopeSketch(reduce=reduce, progress=False)
        seconds, distances = timed(lambda s=sketch: s.fit(X).pdist(X), 0)
        counts, features = sketch.encode(X[:1000]), sketch.transform(X[:1000])
        kernel = timed(lambda s=sketch, c=counts: s.pdist(c))[0]
        scipy = timed(lambda f=features: pdist(f, "chebyshev"))[0]
        search, peak = peak_memory(lambda s=sketch: s.fit(large).kneighbors(queries, large, 5))
        ratios = f"{banded * len(distances) / seconds:,.0f}x", f"{scipy / kernel:.0f}x"
        yield [
            reduce,
            counts.values.shape[1],
            show_time(seconds),
            *ratios,
            show_time(search),
            f"{peak / 1e6:.0f} MB",
        ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["reduce", "Bytes per series", "10,000 series", "Against DTW", "Kernel against SciPy"]
    table([*header, "1,000 queries in 100,000", "Extra memory"], measure_sketches())
