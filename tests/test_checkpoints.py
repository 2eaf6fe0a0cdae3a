"""Which jobs and tiles a checkpoint accepts."""

import ast
import itertools
import linecache
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import stored_jobs
from sklearn.naive_bayes import GaussianNB
from stored_jobs import X

import teledist as td
from teledist._serialization import fingerprint

STORED = Path(__file__).parent / "data" / "checkpoints-v2"
CELLS = itertools.count()
RELEASED_MODULES = {
    "teledist": "MMD Distributional Halfspace KernelSVM LinearSVM Options Perceptron",
    "teledist.change_points": "ChangePointResult change_points",
    "teledist.classifier": "TelescopeClassifier",
    "teledist.cluster": "ClusterResult cluster",
    "teledist.clustering": "TelescopeClustering",
    "teledist.counts": "SketchCounts",
    "teledist.distance": "cdist distance explain kneighbors pdist",
    "teledist.explanation": "Explanation Witness",
    "teledist.findings": "Findings",
    "teledist.group_test": "GroupResult group_test",
    "teledist.homogeneity": "HomogeneityResult homogeneity_test",
    "teledist.loading": "load",
    "teledist.monitor": "Monitor",
    "teledist.neighbors": "TelescopeKNNClassifier TelescopeKNNRegressor",
    "teledist.novelty": "TelescopeNovelty",
    "teledist.pieces": "Pieces",
    "teledist.python_classes": "Metric Sklearn",
    "teledist.regressor": "TelescopeRegressor",
    "teledist.sketch": "TelescopeSketch",
    "teledist.three_sample": "ThreeSampleResult three_sample",
    "teledist.warnings": "InconclusiveWarning UnfinishedWarning",
    "teledist.watch": "Alarm",
}

PROGRAM = """
import functools, threading
import numpy as np
from numpy import median as centre
from scipy.stats import norm
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
import teledist as td

OFFSETS, LOCK = np.array([1.0, 2.0]), threading.Lock()

class Scale:
    unit = 1.5
    def __init__(self, factor):
        self.factor = factor
    @property
    def value(self):
        return self.factor * self.unit

@functools.cache
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

@np.errstate(all="ignore")
def summary(a):
    with LOCK:
        return np.mean(a) + centre(a) * norm.cdf(OFFSETS[0]) + factorial(3)

def make(scale):
    def gap(a, b, power=1, *, floor=0.0, extra=None):
        return max(floor, scale.value * abs(summary(a) - summary(b)) ** power) + extra
    return gap

metric = td.Metric(functools.partial(make(Scale(2)), extra=0.25))
unused, used = (lambda x: x + 7), (lambda x: np.abs(x))
classifier = td.Sklearn(make_pipeline(FunctionTransformer(used), GaussianNB(var_smoothing=1e-9)))
"""


def load_from_file(source, directory):
    path = directory / "program.py"
    path.write_text(source)
    scope = {"__name__": "__main__"}
    exec(compile(source, str(path), "exec"), scope)
    return scope


def load_from_cell(source, directory):
    """As IPython runs a cell: under a new name, statement by statement."""
    name, scope = f"<cell {next(CELLS)}>", {"__name__": "__main__"}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)
    return scope


def load_without_source(source, directory):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope


LOADERS = pytest.mark.parametrize("load", [load_from_file, load_from_cell, load_without_source])


def run_job(hypothesis, directory):
    return td.pdist(X, hypothesis=hypothesis, depth=1, n_jobs=1, checkpoint=directory / "tiles")


def rewrite_archive(path, **changes):
    with np.load(path) as tile:
        arrays = {**tile, **changes}
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def mark_tiles(directory):
    """Set all stored distances to a sentinel, to detect whether they are recomputed."""
    for path in directory.rglob("tile-*.npz"):
        with np.load(path) as tile:
            marked = np.full_like(tile["distances"], -1)
        rewrite_archive(path, distances=marked)


@LOADERS
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("metric", "np.mean", "np.std"),
        ("metric", "import median", "import std"),
        ("metric", "import norm", "import cauchy as norm"),
        ("metric", "[1.0, 2.0]", "[1.5, 2.0]"),
        ("metric", "Scale(2)", "Scale(3)"),
        ("metric", "unit = 1.5", "unit = 2.5"),
        ("metric", "factor * self", "factor / self"),
        ("metric", "n * factorial", "n + factorial"),
        ("metric", "power=1", "power=2"),
        ("metric", "floor=0.0", "floor=0.1"),
        ("metric", "extra=0.25", "extra=0.5"),
        ("classifier", "np.abs", "np.sin"),
        ("classifier", "Transformer(used)", "Transformer(unused)"),
        ("classifier", "1e-9", "1e-2"),
    ],
)
def test_changed_code_is_refused(load, name, old, new, tmp_path):
    run_job(load(PROGRAM, tmp_path)[name], tmp_path)
    with pytest.raises(ValueError, match="other data or options"):
        run_job(load(PROGRAM.replace(old, new), tmp_path)[name], tmp_path)


@LOADERS
@pytest.mark.parametrize("name", ["metric", "classifier"])
def test_the_same_code_is_accepted(load, name, tmp_path):
    run_job(load(PROGRAM, tmp_path)[name], tmp_path)
    mark_tiles(tmp_path)
    edited = "# A note.\n" + PROGRAM.replace("x + 7", "x + 8").replace("LOCK:", "LOCK:  # Why.\n")
    assert (run_job(load(edited, tmp_path)[name], tmp_path) == -1).all()


@pytest.mark.parametrize("name", ["metric", "classifier"])
def test_code_may_move_from_a_notebook_to_a_file_and_gain_docs(name, tmp_path):
    run_job(load_from_cell(PROGRAM, tmp_path)[name], tmp_path)
    mark_tiles(tmp_path)
    edited = PROGRAM.replace("summary(a):", 'summary(a: np.ndarray) -> float:\n    "Its level."')
    assert (run_job(load_from_file(edited, tmp_path)[name], tmp_path) == -1).all()


def test_fingerprint_uses_loaded_code_not_edited_source(tmp_path):
    loaded, edited = load_from_file(PROGRAM, tmp_path), PROGRAM.replace("np.mean", "np.std")
    reloaded = load_from_file(edited, tmp_path)
    run_job(loaded["metric"], tmp_path)
    with pytest.raises(ValueError, match="other data or options"):
        run_job(reloaded["metric"], tmp_path)


def test_fingerprint_covers_imported_user_functions(tmp_path):
    helpers = ModuleType("helpers")
    helpers.summary = np.mean
    metric = td.Metric(lambda a, b: abs(helpers.summary(a) - helpers.summary(b)))
    run_job(metric, tmp_path)
    helpers.summary = np.std
    with pytest.raises(ValueError, match="other data or options"):
        run_job(metric, tmp_path)


def test_fingerprint_ignores_fitted_state(tmp_path):
    estimator = GaussianNB()
    run_job(td.Sklearn(estimator), tmp_path)
    mark_tiles(tmp_path)
    assert (run_job(td.Sklearn(estimator.fit(X, [0, 0, 1, 1])), tmp_path) == -1).all()


def test_unpicklable_value_raises(tmp_path):
    numbers = (number for number in itertools.count())
    with pytest.raises(TypeError, match="whether <generator"):
        run_job(td.Metric(lambda a, b: next(numbers)), tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"distances": None},
        {"unfinished": None},
        {"fingerprint": None, "position": None},
        {"fingerprint": "of another job"},
        {"position": [0, 2, 3]},
        {"distances": np.zeros(1)},
        {"distances": np.zeros((2, 2), np.float32)},
        {"unfinished": [1, 2]},
        {"unfinished": -1},
    ],
    ids=str,
)
def test_invalid_tile_is_recomputed(changes, tmp_path):
    expected = td.pdist(X, checkpoint=tmp_path, tile_size=2)
    rewrite_archive(tmp_path / "tile-0-2.npz", **{"distances": np.full((2, 2), -1.0), **changes})
    assert np.array_equal(td.pdist(X, checkpoint=tmp_path), expected)


def test_a_tile_copied_from_another_job_or_position_is_computed_again(tmp_path):
    own, other = tmp_path / "own", tmp_path / "other"
    expected = td.cdist(X, X, checkpoint=own, tile_size=2)
    td.cdist(X, -X, checkpoint=other, tile_size=2)
    shutil.copy(other / "tile-0-0.npz", own)
    shutil.copy(own / "tile-0-2.npz", own / "tile-2-2.npz")
    assert np.array_equal(td.cdist(X, X, checkpoint=own), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 3}, "newer"), ({"tile_size": None}, "damaged"), ({"tile_size": 0}, "damaged")],
)
def test_invalid_manifest_raises(changes, message, tmp_path):
    td.pdist(X, checkpoint=tmp_path)
    rewrite_archive(tmp_path / "manifest.npz", **changes)
    with pytest.raises(ValueError, match=message):
        td.pdist(X, checkpoint=tmp_path)


@pytest.mark.parametrize("job", stored_jobs.JOBS)
def test_a_stored_checkpoint_of_format_2_resumes(job, tmp_path):
    """Earlier releases wrote these, and only the tile of the first three series is kept."""
    directory, expected = shutil.copytree(STORED / job, tmp_path / job), stored_jobs.run_job(job)
    rtol = 1e-5 if job == "mmd" else 1e-7  # Its float32 rounding depends on the instruction set.
    np.testing.assert_allclose(stored_jobs.run_job(job, directory), expected, rtol=rtol)
    shutil.rmtree(directory)
    mark_tiles(shutil.copytree(STORED / job, directory))
    expected[[0, 1, 3]] = -1
    np.testing.assert_array_equal(stored_jobs.run_job(job, directory), expected)


@pytest.mark.parametrize(("module", "names"), RELEASED_MODULES.items())
def test_public_names_are_hashed_under_their_modules_of_release_0_2(module, names):
    for name in names.split():
        assert fingerprint._find_library_name(getattr(td, name)) == f"{module}.{name}"


def test_another_process_accepts_the_same_program(tmp_path):
    script = tmp_path / "script.py"
    call = "td.pdist(np.eye(3), hypothesis=own, n_jobs=1, checkpoint=type(own).__name__)"
    script.write_text(f"{PROGRAM}\nfor own in metric, classifier:\n    print({call})")
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    mark_tiles(tmp_path)
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path).count(b"-1.") == 6
