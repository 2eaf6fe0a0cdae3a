"""Accuracy and time of change-point detection, beside ruptures and claspy.

Usage: python benches/change_points.py [RUNS [SEGMENTATION_DIRECTORY]]
"""

import csv
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from common import show_time, table, timed

# isort: split
import laws
import numpy as np
from memory import peak_memory
from sklearn.metrics import adjusted_mutual_info_score

import teledist as td

RUNS = int(sys.argv[1]) if sys.argv[1:] else 200
STATIONARY = laws.SLOW_NULLS | {
    "AR(0.9)": laws.ar(0.9),
    "GARCH": laws.garch,
    **{f"period {period}": laws.seasonal(period) for period in (12, 100, 312.5)},
}
SHORT_LENGTHS = (100, 400, 1000, 3000)
SUITES = ("tssb", "utsa", "skab", "mocap", "tcpd")


def run_teledist(x: np.ndarray, count: int | None = None) -> td.ChangePointResult:
    return td.change_points(x, count, n_jobs=1, progress=False, time_axis=-1)


def standardize_series(x: np.ndarray) -> np.ndarray:
    """Time first, and with gaps at the mean, as the peers need it."""
    x = np.atleast_2d(x)
    return np.nan_to_num((x.T - np.nanmean(x, axis=1)) / (np.nanstd(x, axis=1) + 1e-12))


def run_ruptures(x: np.ndarray) -> list:
    from ruptures import KernelCPD

    # Its cost is quadratic in the length.
    stride = 1 + x.shape[-1] // 6001
    values = standardize_series(x)[::stride]
    return [stride * t for t in KernelCPD("rbf").fit(values).predict(pen=np.log(len(values)))[:-1]]


def run_claspy(x: np.ndarray) -> list:
    from claspy.segmentation import BinaryClaSPSegmentation

    return list(BinaryClaSPSegmentation(n_jobs=1).fit_predict(standardize_series(x).squeeze()))


def format_detection_rate(results: list[td.ChangePointResult]) -> str:
    found = np.mean([len(result.locations) > 0 for result in results])
    inconclusive_rate = np.mean([not result.conclusive for result in results])
    return f"{found:.1%}" + f" ({inconclusive_rate:.1%})" * bool(inconclusive_rate)


def measure_false_changes() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for name, process in STATIONARY.items():
        cells = [
            format_detection_rate([run_teledist(process(n, rng)) for _ in range(RUNS)])
            for n in (5000, 20_000)
        ]
        peer = np.mean([len(run_ruptures(process(5000, rng))) > 0 for _ in range(RUNS // 40)])
        yield [name, *cells, f"{peer:.0%}"]


def measure_narrow_band() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for name, process in laws.SWINGING.items():
        runs = ([run_teledist(process(steps, rng)) for _ in range(RUNS)] for steps in SHORT_LENGTHS)
        yield [name, *map(format_detection_rate, runs)]


def measure_true_changes() -> Iterator[list[object]]:
    def format_accuracy(method: Callable, draw_case: Callable, tolerance: int, runs: int) -> str:
        cases = (draw_case(rng) for _ in range(runs))
        pairs = [(np.sort(method(x)), truth) for x, truth in cases]
        correct = [len(a) == len(b) and np.abs(a - b).max() <= tolerance for a, b in pairs]
        return f"{np.mean(correct):.0%}"

    rng, jumps = (
        np.random.default_rng(0),
        {name: (draw_case, 5) for name, draw_case in laws.JUMPS.items()},
    )
    for name, case in (jumps | laws.REGIMES).items():
        peer = format_accuracy(run_ruptures, *case, RUNS // 40)
        yield [
            name,
            case[1],
            format_accuracy(lambda x: run_teledist(x).locations, *case, RUNS),
            peer,
        ]


def compute_covering(truth: list | dict, found: list, steps: int) -> float:
    """The mean, over true segments by length, of the best Jaccard overlap with a found one."""
    if isinstance(truth, dict):
        return float(np.mean([compute_covering(each, found, steps) for each in truth.values()]))
    a, b = (np.unique([0, *changes, steps]) for changes in (truth, found))
    shared = np.maximum(np.minimum(a[1:, None], b[1:]) - np.maximum(a[:-1, None], b[:-1]), 0)
    overlaps = shared / (np.diff(a)[:, None] + np.diff(b) - shared)
    return float(overlaps.max(axis=1) @ np.diff(a) / steps)


def measure_suites(directory: Path) -> Iterator[list[object]]:
    with (directory / "published.csv").open() as file:
        published = list(csv.DictReader(file))

    def get_published_mean(suites: tuple, column: str) -> float | str:
        cells = [float(row[column]) for row in published if row["suite"] in suites and row[column]]
        return float(np.mean(cells)) if cells else ""

    def expand_labels(labels: list, changes: list, steps: int) -> np.ndarray:
        return np.repeat(labels, np.diff([0, *changes, steps]))

    for channels in (1, 2):  # claspy compiles on first use.
        run_claspy(np.sin(np.arange(999.0 * channels)).reshape(channels, -1))
    agreements, totals = [], np.zeros(2)
    for suite in SUITES:
        with np.load(directory / f"{suite}.npz") as data:
            series = [x.T.astype(float) for x in np.split(data["values"], data["offsets"][1:-1])]
            truths, states = (json.loads(str(data.get(key, "[]"))) for key in ("changes", "states"))
        cases = [(x, truth, x.shape[1]) for x, truth in zip(series, truths, strict=True)]
        seconds, results = timed(lambda series=series: [run_teledist(x) for x in series], 2)
        claspy_seconds = timed(lambda series=series: [run_claspy(x) for x in series], 0)[0]
        found = [(t, r.locations, n) for (_, t, n), r in zip(cases, results, strict=True)]
        peer = np.mean(
            [compute_covering(truth, run_ruptures(x), steps) for x, truth, steps in cases]
        )
        others = (get_published_mean((suite,), column) for column in ("clasp", "clap", "pelt"))
        mean, totals = (
            np.mean([compute_covering(*x) for x in found]),
            totals + np.array([seconds, claspy_seconds]),
        )
        yield [
            suite.upper(),
            mean,
            *others,
            peer,
            show_time(seconds),
            f"{claspy_seconds / seconds:.0f}x",
        ]
        if suite == "tssb":
            given = np.mean(
                [compute_covering(t, run_teledist(x, len(t)).locations, n) for x, t, n in cases]
            )
            yield [
                "TSSB, count given",
                given,
                get_published_mean((suite,), "clasp_known"),
                *[""] * 5,
            ]
        for labels, (truth, locations, n), result in zip(
            states if suite in SUITES[:3] else [], found, results, strict=False
        ):
            pair = expand_labels(labels, truth, n), expand_labels(result.states, locations, n)
            agreements.append(adjusted_mutual_info_score(*pair))
    clap = get_published_mean(SUITES[:3], "clap_ami")
    yield ["States of the first three", np.mean(agreements), "", clap, *[""] * 4]
    yield ["All five", *[""] * 5, show_time(totals[0]), f"{totals[1] / totals[0]:.0f}x"]


def measure_scaling() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    three = [laws.ar(0.2), laws.ar(0.7), laws.ar(0.2)]
    inputs = {f"{10**k:,} steps": laws.regimes(three, 10**k // 3)(rng)[0] for k in range(4, 8)}
    inputs["2,000 steps of 1,000 channels"] = rng.normal(size=(1000, 2000))
    inputs["2,000 steps of 1,000 symbols"] = [f"s{code}" for code in rng.permutation(2000) % 1000]
    for name, x in inputs.items():
        (seconds, found), (_, peak) = (
            timed(lambda x=x: run_teledist(x)),
            peak_memory(lambda x=x: run_teledist(x)),
        )
        yield [name, show_time(seconds), f"{peak / 1e6:.0f} MB", found.locations.tolist()]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(["Input", "Time", "Extra memory", "Found"], measure_scaling())
    table(
        ["Stationary law", "5,000 steps", "20,000 steps", "ruptures, 5,000"],
        measure_false_changes(),
    )
    table(["Law", *(f"{steps:,} steps" for steps in SHORT_LENGTHS)], measure_narrow_band())
    table(["Changes", "Within", "teledist", "ruptures"], measure_true_changes())
    header = ["Suite", "teledist", "ClaSP", "CLaP", "PELT", "ruptures", "Time", "Against claspy"]
    for directory in map(Path, sys.argv[2:]):
        table(header, measure_suites(directory))
