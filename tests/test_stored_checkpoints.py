"""Checkpoints that release 0.1.0 wrote, each with one tile missing, still resume."""

import shutil
import sys
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import pytest
from release_metric import largest_mean_gap
from sklearn.naive_bayes import GaussianNB

import teledist as td
from teledist import _core

STORED = Path(__file__).parent / "data" / "release-0.1"
MISSING = "tile-0-3.npz"

JOBS = {
    "halfspace": td.pdist,
    "mmd": lambda X, **keywords: td.cdist(
        X[:4], X, hypothesis=td.MMD(), lags=(1, 2), weights="uniform", **keywords
    ),
    "sklearn": lambda X, **keywords: td.pdist(
        X, hypothesis=td.Sklearn(GaussianNB()), depth=2, n_jobs=1, **keywords
    ),
    "metric-3.14": lambda X, **keywords: td.pdist(
        X, hypothesis=td.Metric(largest_mean_gap), depth=2, **keywords
    ),
    "sketch": lambda X, **keywords: td.load(STORED / "sketch-mean.npz").pdist(X, **keywords),
}

# A fingerprint of format 1 hashes pickles, so it holds only under the versions that shaped them.
# That was so in the release too.
WRITTEN_UNDER = {
    "sklearn": {"scikit-learn": "1.9.1"},
    "metric-3.14": {"python": "3.14", "joblib": "1.6", "cloudpickle": "3"},
}


def skip_under_other_versions(job):
    for name, written in {"numpy": "2", **WRITTEN_UNDER.get(job, {})}.items():
        try:
            actual = sys.version if name == "python" else version(name)
        except PackageNotFoundError:
            actual = "none"
        if not f"{actual}.".startswith(f"{written}."):
            pytest.skip(f"this checkpoint matches only under {name} {written}")


@pytest.fixture(params=JOBS)
def stored(request, tmp_path):
    """A copy of a checkpoint, the call that resumes it, and the release's result."""
    job = request.param
    skip_under_other_versions(job)
    directory = shutil.copytree(STORED / f"checkpoint-{job}", tmp_path / job)
    with np.load(STORED / "expected.npz") as release:
        X, expected = release["X"], release[f"checkpoint-{job.partition('-')[0]}"]
    return directory, lambda: JOBS[job](X, checkpoint=directory), expected


def test_resumed_matrix_matches_release(stored):
    directory, resume, expected = stored
    assert not (directory / MISSING).exists()
    actual = resume()
    with np.load(directory / MISSING) as tile:
        added = np.isin(actual, tile["distances"])
    if directory.name == "halfspace":  # The missing tile gets today's search.
        with np.load(STORED / "expected.npz") as release:
            expected = np.where(added, td.pdist(release["X"]), expected)
        assert added.sum() == 6
    np.testing.assert_array_equal(actual, expected)


def test_stored_tiles_are_not_recomputed(stored):
    directory, resume, _ = stored
    marked = 0
    for path in directory.glob("tile-*.npz"):
        with np.load(path) as tile:
            distances, unfinished = tile["distances"], tile["unfinished"]
        np.savez(path, distances=np.full_like(distances, -1), unfinished=unfinished)
        marked += distances.size
    actual = resume()
    assert 0 < marked == (actual == -1).sum() < actual.size


def test_a_metric_that_python_3_11_compiled_is_refused_and_kept(tmp_path):
    directory = shutil.copytree(STORED / "checkpoint-metric", tmp_path / "metric")
    before = {path: path.read_bytes() for path in directory.iterdir()}
    with np.load(STORED / "expected.npz") as release, pytest.raises(ValueError, match="other data"):
        JOBS["metric-3.14"](release["X"], checkpoint=directory)
    assert before == {path: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("sides", [1, 2])
def test_a_sketch_resumes_where_numpy_rounded_halves_down(sides, tmp_path, monkeypatch):
    """As it does without AVX-512."""
    monkeypatch.setattr(np, "arcsin", lambda x: np.asin(x, dtype=float).astype(x.dtype))
    sketch = td.load(STORED / "sketch-mean.npz")
    matrix = sketch.cdist if sides == 2 else sketch.pdist
    with np.load(STORED / "expected.npz") as release:
        X = release["X"]
    counts = sketch.encode(X)
    halves = sketch.sketch_.quantize((sketch.transform(X) == 0.5).astype(np.float32) / 255)
    assert halves.any()
    lower = replace(counts, values=counts.values - halves)
    expected = matrix(*[lower] * sides, checkpoint=tmp_path)
    actual = matrix(*[X] * sides, checkpoint=tmp_path)
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(ValueError, match="other data"):
        matrix(*[X[::-1]] * sides, checkpoint=tmp_path)


def test_z_scores_keep_the_bits_that_checkpoints_hold_a_hash_of():
    values = (np.arange(1000) ** 2 % 977) / 7.0
    _core.standardize(values, np.array([1000]))
    assert sha256(values.tobytes()).hexdigest()[:16] == "71c1b724f727280c"  # As in 0.1.0.
