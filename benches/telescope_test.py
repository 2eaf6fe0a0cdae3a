"""The level and the power of `homogeneity_test(method="telescope")`, at 1,000 steps.

Usage: python benches/telescope_test.py [RUNS]
"""

import sys
import warnings
from collections.abc import Callable, Iterator

from common import table

# isort: split
import laws
import numpy as np

import teledist as td

RUNS, STEP_COUNT = int(sys.argv[1]) if sys.argv[1:] else 200, 1000
HYPOTHESES = {"Halfspace": td.Halfspace(), "MMD": td.MMD()}
NULLS = laws.NULLS | laws.SLOW_NULLS | {"AR(0.98)": laws.ar(0.98), "random walk": laws.walk()}
ALTERNATIVES = {"AR(0), AR(0.5)": (laws.ar(0), laws.ar(0.5))} | {
    name: (first, second)
    for name, (first, second, step_count, _) in laws.ALTERNATIVES.items()
    if step_count == STEP_COUNT
}


def measure_rejections(pairs: dict[str, tuple[Callable, Callable]]) -> Iterator[list[str]]:
    """The rejection rate under each hypothesis class, and in brackets the inconclusive rate."""
    for name, processes in pairs.items():
        row = [name]
        for hypothesis in HYPOTHESES.values():
            results = []
            for seed in range(RUNS):
                rng = np.random.default_rng(seed)
                x, y = (process(STEP_COUNT, rng) for process in processes)
                options = {"hypothesis": hypothesis, "rng": rng, "progress": False}
                results.append(td.homogeneity_test(x, y, method="telescope", **options))
            rejected = np.mean([result.reject for result in results])
            inconclusive = np.mean([not result.conclusive for result in results])
            row.append(f"{rejected:.1%}" + f" ({inconclusive:.1%})" * bool(inconclusive))
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore", td.InconclusiveWarning)
    table(["Alternative", *HYPOTHESES], measure_rejections(ALTERNATIVES))
    table(["Null", *HYPOTHESES], measure_rejections({k: (x, x) for k, x in NULLS.items()}))
