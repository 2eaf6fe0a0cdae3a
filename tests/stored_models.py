"""The models whose files are in data/models-v* and data/release-0.2, and their outputs.

`python tests/stored_models.py` rewrites the directory of the current format. Once a format is
released, its files never change. A directory as argument is written instead: release 0.2.0 wrote
data/release-0.2 that way.
"""

import sys
from copy import deepcopy
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import teledist as td

DATA = Path(__file__).parent / "data"
FILES = sorted(
    path
    for pattern in ("models-v*/*.npz", "release-0.2/*.npz")
    for path in DATA.glob(pattern)
    if path.stem != "expected"
)
NEWEST = {path.stem: path for path in FILES if path.parent.name.startswith("models-v")}
# Short series, which get small filter banks; of two lengths, so that models hold a length bias.
X = [np.sin(np.arange(8 + i % 2) * (0.4, 2.3)[i // 3] + i) * (1 + i // 3) for i in range(6)]
QUERIES = [np.cos(np.arange(9) * step) * size for step, size in [(0.5, 1), (2.2, 2), (2.4, 1.9)]]
LABELS, TARGETS = ["slow"] * 3 + ["fast"] * 3, np.arange(6.0)
# Spikes whose classes differ only in their position.
TIMED = [np.eye(11)[4 + 2 * (i // 3)] * (1 + i % 3 / 4) for i in range(6)]
# Series with a common mean curve.
ALIGNED = [np.arange(12.0) + np.sin(np.arange(12) * (1 + i // 4) + i) for i in range(8)]
TEXTS = ["abababcab", "babababa", "abacababa", "aabbccaab", "ccaabbcc", "bbaaccbba"]
METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples", "pvalues")


def make_noise(step_count, start=0):
    """Pseudo-random values that do not depend on NumPy's generators."""
    return np.sin(np.arange(start, start + step_count) ** 2)


def make_timed_noise(step_count, start=0):
    index = pd.date_range("2025-01-01", periods=start + step_count, freq="h")[start:]
    return pd.Series(make_noise(step_count, start), index)


def make_frame(step_count, start=0, coupling=0.0):
    leader, follower = make_noise(step_count, start), make_noise(step_count, start + 5000)
    return pd.DataFrame({"flow": leader, "pressure": follower + coupling * np.roll(leader, 1)})


FRAMES = [make_frame(24 + i % 2, 100 * i, coupling=i // 4) for i in range(8)]
# The inputs of the models that QUERIES does not suit, or does not test fully.
MODEL_QUERIES = {
    "ChannelClassifier": [make_frame(24, 900), make_frame(6, 950, 1), 9 * make_frame(24, 990, 1)],
    "GroupedNovelty": [make_frame(24, 900), make_frame(12, 950, -2), 3 * FRAMES[0], FRAMES[1]],
    "SegmentClassifier": [np.eye(11)[4], 2 * np.eye(11)[6], np.eye(7)[3]],
    "SymbolKNNClassifier": ["abababab", "aaccbbaac"],
    "UnevenKNNRegressor": [make_noise(5, 900), make_noise(30, 950), 2 * make_noise(12, 990)],
}


def fit_sketch():
    return td.TelescopeSketch(lags=(1,)).fit(X)


def make_search_factory(hypothesis):
    return lambda: td.TelescopeKNNRegressor(2, vote="distance", hypothesis=hypothesis).fit(
        X, TARGETS
    )


def make_monitor(baseline, chunk, **keywords):
    monitor = td.Monitor(baseline, **keywords)
    monitor.update(chunk)
    return monitor


def fit_segment_classifier():
    return td.TelescopeClassifier(lags=(1,)).fit(TIMED, LABELS)


MODELS = {
    "Monitor": lambda: make_monitor(make_noise(256), [0.5, 30, 0.2]),
    "IdleMonitor": lambda: make_monitor(make_noise(256), make_noise(21, 300)),
    "AlarmedMonitor": lambda: make_monitor(make_noise(256), 0.1 * make_noise(150, 300)),
    "ChannelMonitor": lambda: make_monitor(make_frame(256), make_frame(10, 300), sfreq=50),
    "TimedMonitor": lambda: make_monitor(
        make_timed_noise(256), 50 * make_timed_noise(3, 256), period=timedelta(hours=6)
    ),
    "SketchCounts": lambda: fit_sketch().encode(QUERIES),
    "TelescopeClassifier": lambda: td.TelescopeClassifier(lags=(1,)).fit(X, LABELS),
    "ChannelClassifier": lambda: td.TelescopeClassifier(lags=(1,), sfreq=50).fit(
        [frame[:12] for frame in FRAMES], [0] * 4 + [1] * 4
    ),
    "LevelClassifier": lambda: td.TelescopeClassifier(lags=(1,)).fit(
        [make_noise(9, 9 * i) + 20 * (i // 4) for i in range(8)], [0] * 4 + [1] * 4
    ),
    "SegmentClassifier": fit_segment_classifier,
    "TelescopeClustering": lambda: td.TelescopeClustering(2, lags=(1,)).fit(X),
    "TelescopeKNNClassifier": lambda: td.TelescopeKNNClassifier(
        sketch=td.TelescopeSketch(lags=(1,))
    ).fit(X, LABELS),
    "SymbolKNNClassifier": lambda: td.TelescopeKNNClassifier(2, vote="distance", lags=(1,)).fit(
        TEXTS, LABELS
    ),
    "TelescopeKNNRegressor": make_search_factory(td.LinearSVM(C=2)),
    "UnevenKNNRegressor": lambda: td.TelescopeKNNRegressor(6, vote="distance", lags=(1,)).fit(
        [make_noise(n, 40 * n) for n in (3, 6, 10, 16, 20, 24)], TARGETS
    ),
    "TelescopeNovelty": lambda: td.TelescopeNovelty(alpha=0.3).fit(X),
    "GroupedNovelty": lambda: td.TelescopeNovelty(alpha=0.3, sfreq=50).fit(
        FRAMES, groups=list("aabbbcdd")
    ),
    "TelescopeRegressor": lambda: td.TelescopeRegressor(lags=(1,)).fit(X, TARGETS),
    "TelescopeSketch": fit_sketch,
    "MaxSketch": lambda: td.TelescopeSketch(reduce="max", depth=2, lags=(1,), standardize=True).fit(
        np.array([x[:8] for x in X])
    ),
    "AlignedSketch": lambda: td.TelescopeClustering(2, lags=(1,)).fit(ALIGNED),
    "Distributional": make_search_factory(td.Distributional(3)),
    "Halfspace": make_search_factory(td.Halfspace(2)),
    "KernelSVM": make_search_factory(td.KernelSVM(C=2)),
    "MMD": make_search_factory(td.MMD("laplacian")),
    "Perceptron": make_search_factory(td.Perceptron()),
}


def run_monitor(monitor, name):
    """The alarms on a change of scale; then the scores through a recovery and an outlier."""
    monitor, starts = deepcopy(monitor), [0, 5000] if name == "ChannelMonitor" else [0]
    scales = np.repeat([1, 2, 1, 40, 1, 0.1], [300, 300, 700, 1, 299, 600])
    stream = scales * [np.r_[make_noise(300, x), make_noise(1900, x)] for x in starts]
    alarms, chunks = monitor.update(stream[:, :600]), np.split(stream[:, 600:], 80, axis=1)
    states = [(len(monitor.update(x)), monitor.alarmed, monitor.score) for x in chunks]
    return {"alarms": np.array([(x.step, x.start) for x in alarms]), "states": np.array(states)}


def compute_outputs(model, name="", queries=None):
    """Every output of a model, by the name of its method. `name` is its key in MODELS."""
    if isinstance(model, td.SketchCounts):
        return {key: np.asarray(x) for key, x in vars(model).items() if x is not None}
    if isinstance(model, td.Monitor):
        return run_monitor(model, name)
    queries = MODEL_QUERIES.get(name, QUERIES) if queries is None else queries
    outputs = {x: getattr(model, x)(queries) for x in METHODS if hasattr(model, x)}
    if isinstance(model, td.TelescopeSketch):
        outputs["names"] = model.get_feature_names_out()[::50].astype(str)
        outputs["pdist"] = model.pdist(queries)
    if isinstance(model, td.TelescopeKNNClassifier | td.TelescopeKNNRegressor):
        outputs["neighbor_distances"] = model.kneighbors(queries)[0]
    if hasattr(model, "findings_"):
        findings = model.findings_
        for column in ("channel", "other_channel", "kind", "low", "high", "lag"):
            values = np.asarray(findings[column])
            outputs[f"findings_{column}"] = values.astype(str) if values.dtype == object else values
    return outputs


def write_models(directory):
    directory.mkdir(exist_ok=True)
    expected = {}
    for name, make_model in MODELS.items():
        (model := make_model()).save(directory / f"{name}.npz")
        expected |= {f"{name}.{key}": x for key, x in compute_outputs(model, name).items()}
    np.savez_compressed(directory / "expected.npz", **expected)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_models(Path(sys.argv[1]))
    else:
        from teledist._serialization.model_file import VERSION

        write_models(DATA / f"models-v{VERSION}")
