"""The level and the power of `homogeneity_test` on randomly drawn processes.

Usage: python benches/random_inputs.py GENERATORS [SEED_COUNT [FIRST_SEED]]

GENERATORS is the path of a Python file with `draw_process(seed, step_count)`. A process has
`sources` (each with a `function`), `sensor`, `sample(step_count, rng)` and `perturb(rng)`.
"""

import runpy
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache

from common import table

# isort: split
import numpy as np

import teledist as td

STEP_COUNTS = (500, 2000, 8000)
warnings.simplefilter("ignore", td.InconclusiveWarning)


@cache
def load_generators(path: str) -> dict:
    return runpy.run_path(path)


def run_trial(path: str, seed: int) -> tuple[set[str], list[bool]]:
    """The tags of one process; and whether the test rejects it against itself, is inconclusive
    there, and rejects it against its perturbation."""
    step_count, rng = STEP_COUNTS[seed % len(STEP_COUNTS)], np.random.default_rng([seed, 1])
    process = load_generators(path)["draw_process"](seed, step_count)
    x, y = process.sample(step_count, rng), process.sample(step_count, rng)
    z = process.perturb(rng).sample(step_count, rng)
    null, alternative = (td.homogeneity_test(x, other, rng=rng, n_jobs=1) for other in (y, z))
    sources = {f"Source: {x.function.__name__.removeprefix('sample_')}" for x in process.sources}
    tags = {"All", f"Sensor: {process.sensor}", f"Steps: {step_count:5,}", *sources}
    return tags, [null.reject, not null.conclusive, alternative.reject]


def main(path: str, seed_count: str = "3000", first_seed: str = "0") -> None:
    seeds, outcomes = range(int(first_seed), int(first_seed) + int(seed_count)), defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for tags, outcome in pool.map(run_trial, [path] * len(seeds), seeds, chunksize=25):
            for tag in tags:
                outcomes[tag].append(outcome)
    table(
        ["Processes", "Count", "False rejections", "Inconclusive", "Power"],
        (
            [tag, len(rows), *(f"{rate:.1%}" for rate in np.mean(rows, axis=0))]
            for tag, rows in sorted(outcomes.items())
        ),
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 4 else sys.exit(__doc__)
