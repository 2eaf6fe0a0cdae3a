"""Matrices in tiles: memory maps, checkpoints and Dask."""

import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import teledist as td


@pytest.fixture
def X(rng):
    return [rng.normal(size=n) for n in rng.integers(100, 300, 11)]


def compute_mean_difference(a, b):
    return abs(a.mean() - b.mean())


def list_tiles(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("tile-*")}


CLASSES = [td.Halfspace(), td.KernelSVM(), td.MMD(), td.Distributional(), td.Sklearn(GaussianNB())]


@pytest.mark.parametrize(
    "hypothesis", [*CLASSES, td.Metric(compute_mean_difference)], ids=lambda h: type(h).__name__
)
def test_tiled_matrix_equals_untiled_for_every_class(hypothesis, X, tmp_path):
    options = {"hypothesis": hypothesis, "n_jobs": 1}
    expected = td.pdist(X, **options)
    for _ in range(2):
        assert np.array_equal(td.pdist(X, checkpoint=tmp_path, tile_size=4, **options), expected)


@pytest.mark.parametrize("tile_size", [1, 3, 10, 11, None])
@pytest.mark.parametrize("sketched", [False, True])
def test_float32_and_memory_maps(tile_size, sketched, X, tmp_path):
    source = td.TelescopeSketch().fit(X) if sketched else td
    single = source.pdist(X, dtype=np.float32, tile_size=tile_size)
    assert single.dtype == np.float32 and np.array_equal(single, source.pdist(X).astype(np.float32))
    out = np.lib.format.open_memmap(
        tmp_path / "out.npy", "w+", np.float64, (4, 11), fortran_order=True
    )
    assert source.cdist(X[:4], X, out=out, tile_size=tile_size) is out
    assert np.array_equal(np.load(tmp_path / "out.npy"), source.cdist(X[:4], X))


KILLED_RUN = """
import os, signal, sys
import numpy as np, teledist as td

def die_half_way(done, total):
    if 2 * done > total:
        os.kill(os.getpid(), signal.SIGKILL)

X = np.random.default_rng(0).normal(size=(12, 200))
own = td.Metric(lambda a, b: abs(a.std() - b.std()))
hypothesis = own if sys.argv[2] == "own" else td.Halfspace()
progress = die_half_way if sys.argv[3] == "die" else None
found = td.pdist(X, hypothesis=hypothesis, checkpoint=sys.argv[1], tile_size=3, progress=progress)
assert np.array_equal(found, td.pdist(X, hypothesis=hypothesis))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("kind", ["built in", "own"])
def test_killed_run_resumes(kind, tmp_path):
    command = [sys.executable, "-c", KILLED_RUN, str(tmp_path), kind]
    assert subprocess.run([*command, "die"], check=False).returncode == -signal.SIGKILL
    before = list_tiles(tmp_path)
    subprocess.run([*command, "live"], check=True)
    assert 0 < len(before) < 10 == len(list_tiles(tmp_path))
    assert before.items() <= list_tiles(tmp_path).items()


def test_a_full_disk_loses_no_finished_tile(X, tmp_path, monkeypatch):
    def fsync(descriptor):
        if len(list_tiles(tmp_path)) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        td.pdist(X, checkpoint=tmp_path, tile_size=3)
    before = list_tiles(tmp_path)
    assert len(os.listdir(tmp_path)) == 4
    assert np.array_equal(td.pdist(X, checkpoint=tmp_path, n_jobs=1), td.pdist(X))
    assert before.items() <= list_tiles(tmp_path).items()


def test_a_damaged_tile_is_computed_again(X, tmp_path):
    expected = td.pdist(X, checkpoint=tmp_path, tile_size=4)
    tile = tmp_path / "tile-0-4.npz"
    tile.write_bytes(tile.read_bytes().replace(expected[3].tobytes(), bytes(8)))
    assert np.array_equal(td.pdist(X, checkpoint=tmp_path), expected)


def test_a_checkpoint_of_another_job_is_refused(X, tmp_path):
    td.pdist(X, checkpoint=tmp_path, hypothesis=td.Metric(lambda a, b: 1.0), depth=2)
    same = {"checkpoint": tmp_path, "hypothesis": td.Metric(lambda a, b: 2.0), "depth": 2}
    with pytest.raises(ValueError, match="other data or options"):
        td.pdist(X, **same)
    directory = tmp_path / "second"
    td.pdist(X, checkpoint=directory)
    before = list_tiles(directory)
    others = [
        lambda: td.pdist([*X[:-1], X[-1] + 1e-9], checkpoint=directory),
        lambda: td.pdist(X, checkpoint=directory, lags=(2,)),
        lambda: td.pdist(X, checkpoint=directory, hypothesis=td.LinearSVM()),
        lambda: td.pdist(X, checkpoint=directory, dtype="float32"),
        lambda: td.cdist(X, X, checkpoint=directory),
        lambda: td.TelescopeSketch().fit(X).pdist(X, checkpoint=directory),
    ]
    for other in others:
        with pytest.raises(ValueError, match="other data or options"):
            other()
    assert list_tiles(directory) == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dtype": int}, "dtype"),
        ({"out": np.empty(54)}, r"shape \(55,\)"),
        ({"out": np.empty(55, int)}, "out must have dtype"),
        ({"out": np.empty(55), "dtype": "float32"}, "out must have dtype"),
        ({"out": "matrix.npy"}, "writeable array"),
        ({"checkpoint": 3}, "checkpoint"),
        ({"client": "tcp"}, "client"),
    ],
)
def test_errors_name_invalid_keywords(keywords, message, X):
    with pytest.raises((ValueError, TypeError), match=message):
        td.pdist(X, **keywords)


def test_out_may_not_overwrite_the_input():
    X = np.zeros((3, 3))
    with pytest.raises(ValueError, match="overlaps"):
        td.cdist(X, X, out=X)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_bits(rng, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Dask sets it here too; this way it is restored.
    X = rng.normal(size=(48, 1000))
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(local_directory=str(tmp_path), **settings) as cluster,
        Client(cluster) as client,
    ):
        victims, sent, submit = list(client.run(os.getpid).values())[:1], [], client.submit

        def kill_one(done, total):
            if victims and total / 4 < done < total:
                os.kill(victims.pop(), signal.SIGKILL)

        def spy(function, *arguments, **keywords):
            sent.extend(own.values.nbytes for own in arguments if hasattr(own, "lengths"))
            return submit(function, *arguments, **keywords)

        monkeypatch.setattr(client, "submit", spy)
        assert np.array_equal(
            td.pdist(X, client=client, tile_size=6, progress=kill_one), td.pdist(X)
        )
        assert not victims and sum(sent) == X.nbytes
        sketch = td.TelescopeSketch().fit(X)
        found = sketch.cdist(X[:9], X, client=client, checkpoint=tmp_path / "tiles")
        assert np.array_equal(found, sketch.cdist(X[:9], X))
        with pytest.raises(ZeroDivisionError):
            td.pdist(X[:4], client=client, hypothesis=td.Metric(lambda a, b: 1 / 0))


def test_dask_does_not_warn_of_a_large_graph(rng):
    from distributed import Client

    X = rng.normal(size=(2, 700_000))
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert np.array_equal(
            td.pdist(X, client=client, depth=1, tile_size=2), td.pdist(X, depth=1)
        )
