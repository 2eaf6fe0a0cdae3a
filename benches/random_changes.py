"""The accuracy of `change_points` on randomly drawn recordings, and its level on random processes.

Usage: python benches/random_changes.py SCENARIOS PROCESSES [SEED_COUNT [FIRST_SEED]]

SCENARIOS is the path of a Python file with `draw_segmentation(seed)` and `compute_f1`. PROCESSES is
that of one with `draw_process`, `SOURCES` and `sample_duty_cycle`, whose switches are changes.
"""

import runpy
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

from common import table

# isort: split
import numpy as np

import teledist as td

warnings.simplefilter("ignore", td.InconclusiveWarning)
load_generators = cache(runpy.run_path)


def run_trial(scenario_path: str, process_path: str, seed: int) -> dict[str, float]:
    """The outcomes of one recording and one stationary process, by the row that they count for."""
    scenarios, processes = load_generators(scenario_path), load_generators(process_path)
    values, changes, tolerance, tags = scenarios["draw_segmentation"](seed)
    result = td.change_points(values, time_axis=-1, n_jobs=1)
    f1 = scenarios["compute_f1"](changes, result.locations, tolerance)
    outcomes = {f"F1: {tag}": f1 for tag in ("all", *tags)}
    if len(changes):
        outcomes["Empty and conclusive"] = result.conclusive and not len(result.locations)
    else:
        outcomes["Any change where there is none"] = len(result.locations) > 0
    rng = np.random.default_rng([seed, 3])
    step_count = int(500 * 16 ** rng.random())
    sources = [x for x in processes["SOURCES"] if x is not processes["sample_duty_cycle"]]
    x = processes["draw_process"](seed, step_count, sources).sample(step_count, rng)
    locations = td.change_points(x, n_jobs=1).locations
    outcomes["Any change in a stationary process"] = len(locations) > 0
    return outcomes


def main(scenarios: str, processes: str, seed_count: str = "1000", first_seed: str = "0") -> None:
    seeds, rows = range(int(first_seed), int(first_seed) + int(seed_count)), defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for outcomes in pool.map(partial(run_trial, scenarios, processes), seeds, chunksize=25):
            for name, value in outcomes.items():
                rows[name].append(value)
    table(
        ["Measure", "Count", "Mean"],
        ([name, len(values), float(np.mean(values))] for name, values in sorted(rows.items())),
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 5 else sys.exit(__doc__)
