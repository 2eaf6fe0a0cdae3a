"""`find_anomalies`: public suites, false intervals, power, time and memory.

Usage: python benches/anomalies.py [GENERATOR_DIRECTORY]

The directory holds `anomaly_metrics.py`, `random_processes.py` and `data/`. Without it, only the
time is measured.
"""

import resource
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from common import show_time, table, timed

# isort: split
import laws
import numpy as np

import teledist as td

SUITES = {
    "UCR archive, top-1 accuracy": (["ucr_anomaly"], True),
    "TSB-AD univariate, VUS-PR": (["tsb_ad_u"], True),
    "The same without a baseline": (["tsb_ad_u"], False),
    "TSB-AD multivariate": (["tsb_ad_m_msl", "tsb_ad_m_smap", "tsb_ad_m_smd"], True),
}
# Seeds that the constants were not chosen on.
FIRST_SEED, STEP_COUNT = 20_000, 5000
rng = np.random.default_rng(FIRST_SEED)


def score_suite(path: Path, has_baseline: bool) -> Iterator[float]:
    metrics, data = import_module("anomaly_metrics"), dict(np.load(path))
    for index, length in enumerate(data["train_length"].tolist()):
        steps = slice(*data["offsets"][index : index + 2])
        x, labels = data["values"][steps].T, data["is_anomaly"][steps]
        scores = td.find_anomalies(x, x[:, :length] if has_baseline else None).scores
        if "max_buffer" in data:
            yield metrics.compute_vus_pr(labels, scores, data["max_buffer"][index])
        else:
            yield metrics.is_top_score_correct(labels, scores, length)


def measure_false_intervals(run_count: int, has_baseline: bool) -> float:
    def has_interval(seed: int) -> bool:
        process = import_module("random_processes").draw_process(seed, STEP_COUNT)
        series = [process.sample(STEP_COUNT, rng) for _ in range(1 + has_baseline)]
        return len(td.find_anomalies(*series).intervals) > 0

    return np.mean([has_interval(FIRST_SEED + index) for index in range(run_count)])


def find_covered_share(x: np.ndarray, starts: np.ndarray, length: int) -> float:
    """The share of the anomalies whose middle step is in an interval."""
    intervals, middles = td.find_anomalies(x).intervals, starts[:, None] + length // 2
    return ((intervals.start <= middles) & (middles < intervals.stop)).any(axis=1).mean()


def measure_power(directory: Path, run_count: int = 100) -> Iterator[list[object]]:
    wave = np.sin(2 * np.pi * np.arange(STEP_COUNT) / 50)
    # The length, the amplitude of a rhythm, and the anomalous values, in units of the AR(0.6)'s sd.
    kinds = {
        "Spike of 15 sd": (1, 0, lambda x: x + 15),
        "60 stuck steps": (60, 0, lambda x: x[0]),
        "200 steps at four times the scale": (200, 0, lambda x: 4 * x),
        "Skipped period of 50 steps, amplitude 4 sd": (50, 4, lambda x: x - 4 * wave[:50]),
        "The same at 3 sd": (50, 3, lambda x: x - 3 * wave[:50]),
        "The same at 2 sd": (50, 2, lambda x: x - 2 * wave[:50]),
    }
    for name, (length, amplitude, distort) in kinds.items():
        shares = []
        for start in 50 * rng.integers(5, 90, run_count):
            x = laws.ar(0.6)(STEP_COUNT, rng)
            x = x / x.std() + amplitude * wave
            x[start : start + length] = distort(x[start : start + length])
            shares.append(find_covered_share(x, np.array([start]), length))
        yield [name, np.mean(shares)]
    shares = []
    for x in np.load(directory / "eeg_arithmetic.npz")["values"].reshape(-1, STEP_COUNT, 8).mT:
        starts = 50 + 240 * np.arange(20) + rng.integers(0, 150, 20)
        x[rng.integers(8), starts[:, None] + np.arange(5)] += 300
        shares.append(find_covered_share(x, starts, 5))
    yield ["Twenty pops of 300 µV in EEG", np.mean(shares)]


def measure_time() -> Iterator[list[object]]:
    for shape in [(1, 1000), (1, 100_000), (16, 100_000), (1, 10_000_000)]:
        x = rng.normal(size=shape)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        times = [timed(lambda n=n, x=x: td.find_anomalies(x, n_jobs=n), 3)[0] for n in (1, 2)]
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        yield [f"{shape[1]:,} x {shape[0]}", *map(show_time, times), f"{growth // 1024} MB"]
    stumpy, x = import_module("stumpy"), rng.normal(size=100_000)
    stumpy.stump(x[:1000], 100)
    yield ["`stumpy.stump`, 100,000 x 1", show_time(timed(lambda: stumpy.stump(x, 100))[0]), "", ""]


if __name__ == "__main__":
    table(["Steps x channels", "One thread", "Two", "Growth of the peak memory"], measure_time())
    for root in map(Path, sys.argv[1:]):
        sys.path.append(str(root))
        rows = []
        for suite, (names, has_baseline) in SUITES.items():
            paths = [root / "data" / "anomaly" / f"{name}.npz" for name in names]
            rows.append([suite, np.mean([x for y in paths for x in score_suite(y, has_baseline)])])
        table(["Suite", "Result"], rows)
        cases = ("No baseline", 500, False), ("A baseline of the same length", 200, True)
        table(
            ["Random processes", "Any interval"],
            ([x, measure_false_intervals(*y)] for x, *y in cases),
        )
        table(["Anomaly", "Inside an interval"], measure_power(root / "data"))
