"""Peak memory beyond the input and output, as a multiple of the input as float64. Linux only.

Usage: python benches/memory.py
"""

import ctypes
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import CORES, show_time, table

# isort: split
import numpy as np

import teledist as td


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(job: Callable[[], object]) -> tuple[float, int]:
    """The time that `job` takes, and how many bytes it adds to the process at its peak."""
    ctypes.CDLL(None).malloc_trim(0)  # Memory that was freed earlier would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = resident("VmRSS"), time.perf_counter()
    job()
    return time.perf_counter() - start, resident("VmHWM") - before


def rows() -> Iterator[list[object]]:
    cases = [
        ((2, 1, 10_000_000), np.float64, {}),
        ((2, 1, 10_000_000), np.float32, {}),
        ((2, 1, 10_000_000), np.float32, {"standardize": True, "estimate": "heldout"}),
        ((2, 1, 10_000_000), np.float64, {"hypothesis": td.LinearSVM()}),
        ((4, 1, 10_000_000), np.float64, {}),
        ((2, 3, 10_000_000), np.float64, {}),
    ]
    for shape, dtype, options in cases:
        X = np.random.default_rng(0).standard_normal(shape, dtype)
        seconds, extra = peak_memory(
            lambda X=X, options=options: td.pdist(X, n_jobs=CORES, **options)
        )
        size = " x ".join(f"{n:,}" for n in shape)
        yield [size, X.dtype, options or "", show_time(seconds), f"{extra / (8 * X.size):.2f}x"]


if __name__ == "__main__":
    table(["Series x channels x steps", "dtype", "Options", "Time", "Extra memory"], rows())
