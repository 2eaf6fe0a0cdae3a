"""The jobs whose checkpoints of format 2 are in data/checkpoints-v2."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import teledist as td
from teledist import distance

RELEASE = Path(__file__).parent / "data" / "release-0.2"
X = (np.arange(4 * 40).reshape(4, 40) ** 2 % 37).astype(float)
SCALES = {"mean": 2.0, "std": np.array([0.5])}


@dataclass(frozen=True)
class Summary:
    name: str

    def __call__(self, windows):
        return getattr(np, self.name)(windows) * SCALES[self.name]


def summary_gap(a, b, power=1, *, names=frozenset({"mean", "std"})):
    gaps = [np.abs(Summary(name)(a) - Summary(name)(b)) for name in sorted(names)]
    return float(sum(np.sum(gap) ** power for gap in gaps))


class AboveMean(ClassifierMixin, BaseEstimator):
    """Unlike a library's classifier, it keeps its parameters in every release."""

    def __init__(self, score_of=None):
        self.score_of = score_of

    def fit(self, X, y):
        self.cut_ = self.score_of(X).mean()
        return self

    def predict(self, X):
        return self.score_of(X) > self.cut_


def compute_nested_distance(a, b):
    """A function of teledist is hashed by the name of its module."""
    return distance(a[:, 0], b[:, 0], depth=1)


HYPOTHESES = {
    "halfspace": td.Halfspace(),
    "metric": td.Metric(summary_gap),
    "mmd": td.MMD(),
    "nested": td.Metric(compute_nested_distance),
    "sklearn": td.Sklearn(AboveMean(lambda X: (X**2).sum(axis=1))),
}
JOBS = (*HYPOTHESES, "sketch")


def run_job(job, directory=None):
    if job == "sketch":
        # Stored counts, since counting may round differently on another CPU.
        counts = td.load(RELEASE / "SketchCounts.npz")
        counts = td.SketchCounts.concatenate([counts, counts.take(range(1))])
        sketch = td.load(RELEASE / "TelescopeSketch.npz")
        return sketch.pdist(counts, checkpoint=directory, tile_size=3)
    options = {"hypothesis": HYPOTHESES[job], "depth": 2, "n_jobs": 1}
    return td.pdist(X, checkpoint=directory, tile_size=3, **options)
