"""False alarms, delays and speed of `Monitor`, beside river's detectors and a range rule.

Usage: python benches/monitor.py [RUNS [GENERATOR_DIRECTORY]]

The directory holds `scenarios.py`, `random_processes.py` and `data/`.
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from common import show_time, table, timed

# isort: split
import laws
import numpy as np
from river.drift import ADWIN, KSWIN

import teledist as td

RUNS, BASELINE = int(sys.argv[1]) if sys.argv[1:] else 40, 20_000
NULL_PROCESSES = laws.SLOW_NULLS | {
    "1/f noise": laws.pink,
    "AR(0.9)": laws.ar(0.9),
    "GARCH": laws.garch,
    "season": laws.seasonal(24),
}
CHANGES = {
    "AR(0.3) to AR(0.6)": (laws.ar(0.3), laws.ar(0.6)),
    "jump of 10 sd": (laws.ar(0.3), laws.ar(0.3, 10)),
    "shift of 0.3 sd": (laws.ar(0.3), laws.ar(0.3, 0.3)),
    **laws.DIFFERENCES,
}
PEERS = {"ADWIN": ADWIN, "KSWIN": lambda: KSWIN(seed=0)}
# Seeds that the constants were not chosen on.
FIRST_SEED = 10_000
rng = np.random.default_rng(0)


def run_monitor(baseline: np.ndarray, stream: np.ndarray, rearm: bool = False) -> list[int]:
    """The steps of the alarms. With `rearm`, the monitor is reset after each."""
    monitor, steps = td.Monitor(baseline), []
    for chunk in np.array_split(stream, 1 + stream.shape[-1] // 1024, axis=-1):
        steps += [alarm.step for alarm in monitor.update(chunk)]
        if rearm and monitor.alarmed:
            monitor.reset()
    return steps


def run_peer(make_detector: Callable, baseline: np.ndarray, stream: np.ndarray) -> list[int]:
    """The alarms of one detector per channel, on z-scores, warmed up on the baseline's end."""
    steps = set()
    for history, values in zip(np.atleast_2d(baseline), np.atleast_2d(stream), strict=True):
        detector, history = make_detector(), history[-1000:]
        scores = (np.r_[history, values] - history.mean()) / (history.std() or 1)
        for step, value in enumerate(scores.tolist(), -len(history)):
            detector.update(value)
            steps |= {step} if detector.drift_detected and step >= 0 else set()
    return sorted(steps)


def measure_false_alarms() -> Iterator[list[object]]:
    def format_run_length(steps: int, alarms: int) -> str:
        return f"{steps // alarms:,}" if alarms else f"over {steps:,}"

    for name, process in NULL_PROCESSES.items():
        alarms = sum(
            len(run_monitor(process(BASELINE, rng), process(100_000, rng), True))
            for _ in range(RUNS)
        )
        peer_alarms = run_peer(ADWIN, process(1000, rng), process(20_000, rng))
        yield [
            name,
            format_run_length(100_000 * RUNS, alarms),
            format_run_length(20_000, len(peer_alarms)),
        ]


def measure_delays() -> Iterator[list[object]]:
    def format_delay(found: list[list[int]]) -> str:
        first_steps = np.array([steps[0] if steps else np.inf for steps in found])
        return f"{np.median(first_steps):,.0f} ({np.isfinite(first_steps).mean():.0%})".replace(
            "inf", "none"
        )

    for name, (before, after, *_) in CHANGES.items():
        cases = [(before(BASELINE, rng), after(5000, rng)) for _ in range(RUNS)]
        subset = cases[:5] if cases[0][0].size <= 2 * BASELINE else []
        peer_delay = format_delay([run_peer(ADWIN, *case) for case in subset]) if subset else ""
        yield [name, format_delay([run_monitor(*case) for case in cases]), peer_delay]


def measure_speed() -> Iterator[list[object]]:
    values, monitor = laws.ar(0.3)(200_000, rng), td.Monitor(laws.ar(0.3)(BASELINE, rng))

    def time_per_step(update: Callable, chunks: list, size: int = 1) -> float:
        return timed(lambda: [update(chunk) for chunk in chunks])[0] / len(chunks) / size

    times = {
        name: time_per_step(make_detector().update, values[:5000].tolist())
        for name, make_detector in PEERS.items()
    }
    times["Monitor, one step at a time"] = time_per_step(monitor.update, values[:20_000].tolist())
    for size in (100, 10_000):
        chunks = np.split(values, len(values) // size)
        times[f"Monitor, {size:,} at a time"] = time_per_step(monitor.update, chunks, size)
    for name, seconds in times.items():
        yield [name, show_time(seconds)]


def run_range_rule(baseline: np.ndarray, stream: np.ndarray) -> list[int]:
    """The steps at which a channel leaves the range seen so far by 5% of it."""
    series = np.hstack([baseline, stream])
    lows, highs = (
        f.accumulate(series, axis=1)[:, -stream.shape[1] - 1 : -1] for f in (np.minimum, np.maximum)
    )
    margins = 0.05 * (highs - lows)
    return np.flatnonzero(
        ((stream < lows - margins) | (stream > highs + margins)).any(axis=0)
    ).tolist()


def measure_suites(directory: Path) -> Iterator[list[object]]:
    """A fault is found by an alarm within its range, and an alarm outside all is false."""
    methods = {
        "Monitor": run_monitor,
        "Range rule": run_range_rule,
        "ADWIN": partial(run_peer, ADWIN),
    }
    for suite in "anomaly/nab", "anomaly/tennessee_eastman", "segmentation/skab":
        data, cases = dict(np.load(directory / f"{suite}.npz")), []
        for index, (start, stop) in enumerate(pairwise(data["offsets"])):
            if "changes" in data:
                length, labels = (
                    400,
                    np.arange(stop - start) >= json.loads(str(data["changes"]))[index][0],
                )
            else:
                length, labels = data["train_length"][index], data["is_anomaly"][start:stop] > 0
            cases.append(
                (
                    np.split(data["values"][start:stop].T.astype(float), [length], axis=1),
                    labels[length:],
                )
            )
        for name, method in methods.items():
            fault_count, false_count, delays = 0, 0, []
            for parts, labels in cases:
                steps = np.array(method(*parts), int)
                false_count += np.count_nonzero(~labels[steps])
                for start, stop in np.flatnonzero(np.diff(np.r_[0, labels, 0])).reshape(-1, 2):
                    fault_count += 1
                    delays += (steps[(start <= steps) & (steps < stop)][:1] - start).tolist()
            yield [
                Path(suite).name,
                name,
                f"{len(delays)} of {fault_count}",
                false_count,
                f"{np.median(delays):.0f}",
            ]


def measure_random_streams() -> Iterator[list[object]]:
    is_early, is_found = [], ([], [])
    for stream in map(
        import_module("scenarios").draw_stream, range(FIRST_SEED, FIRST_SEED + 15 * RUNS)
    ):
        alarms = td.Monitor(stream.baseline).update(stream.values)
        is_early.append(any(x.step < stream.faults[0][0] for x in alarms))
        for outcomes, (start, channel, deadline) in zip(is_found, stream.faults, strict=False):
            outcomes.append(
                any(
                    0 <= x.step - start <= deadline and channel in x.findings.channel
                    for x in alarms
                )
            )
    yield ["Streams with an alarm before the first fault", f"{np.mean(is_early):.1%}"]
    yield [
        "First fault, and second, named in time",
        "{:.1%}, {:.1%}".format(*map(np.mean, is_found)),
    ]
    count = 0
    for seed in range(FIRST_SEED, FIRST_SEED + 5 * RUNS):
        series = (
            import_module("random_processes").draw_process(seed, BASELINE).sample(3 * BASELINE, rng)
        )
        count += len(run_monitor(series[:, :BASELINE], series[:, BASELINE:], True))
    yield [
        "Steps per false alarm on random processes",
        f"{10 * RUNS * BASELINE // max(count, 1):,}",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers' own.
    table(["Detector", "Per step"], measure_speed())
    for root in map(Path, sys.argv[2:]):
        sys.path.append(str(root))
        table(
            ["Suite", "Detector", "Faults found", "False alarms", "Median delay"],
            measure_suites(root / "data"),
        )
        table(["Random inputs", "Result"], measure_random_streams())
    table(["Change", "Monitor", "ADWIN"], measure_delays())
    table(["Process", "Monitor", "ADWIN"], measure_false_alarms())
