"""Saved files, mapped outputs and pickles."""

import errno
import io
import os
import pickle
import stat
import sys
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest

import teledist as td

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture
def X(rng):
    return rng.normal(size=(6, 200))


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444], ids=oct)
def test_saving_keeps_permissions(mode, X, tmp_path):
    path = tmp_path / "sketch.npz"
    path.touch()
    path.chmod(mode)
    td.TelescopeSketch().fit(X).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode and path.stat().st_size


def test_memory_error_is_not_reported_as_corruption(X, tmp_path, monkeypatch):
    def read_array(*arguments, **keywords):
        raise MemoryError

    td.TelescopeSketch().fit(X).save(tmp_path / "sketch.npz")
    monkeypatch.setattr(np.lib.npyio.NpzFile, "__getitem__", read_array)
    with pytest.raises(MemoryError):
        td.load(tmp_path / "sketch.npz")


def test_oversized_array_header_is_reported_as_corruption(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "sketch.npz", "w") as archive:
        archive.writestr("cuts.npy", header.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        td.load(tmp_path / "sketch.npz")


@posix_only
@pytest.mark.parametrize("replaced", [False, True])
def test_out_may_map_an_unlinked_file(replaced, X, tmp_path):
    path = tmp_path / "out"
    out = np.memmap(path, np.float64, "w+", shape=15)
    path.unlink()
    if replaced:
        path.touch()
    assert np.array_equal(td.pdist(X, out=out), td.pdist(X))


@posix_only
@pytest.mark.parametrize("name", ["same", "linked", "unlinked"])
def test_out_may_not_overlap_the_input_through_a_second_map(name, X, tmp_path):
    path = other = tmp_path / "data"
    np.append(X, np.zeros(15)).tofile(path)
    if name == "linked":
        (other := tmp_path / "link").hardlink_to(path)
    mapped = np.memmap(path, np.float64, "r", shape=X.shape)
    tail = np.memmap(other, np.float64, "r+", offset=X.nbytes - 8)
    private = np.memmap(other, np.float64, "c", shape=15)
    if name == "unlinked":
        path.unlink()
    for out in (tail[:15], np.asarray(tail)[14::-1]):
        with pytest.raises(ValueError, match="overlaps"):
            td.pdist(mapped, out=out)
    for out in (tail[1:], private):
        assert np.array_equal(td.pdist(mapped, out=out), td.pdist(X))
    assert np.array_equal(mapped, X)


@pytest.mark.parametrize(
    "compute",
    [
        lambda X, **options: td.explain(*X[:2], **options),
        lambda X, **options: td.three_sample(*X[:3], **options),
        lambda X, **options: td.homogeneity_test(*X[:2], **options),
        lambda X, **options: td.change_points(X.ravel(), **options),
        lambda X, **options: td.cluster(X, 2, **options),
        lambda X, **options: td.TelescopeClustering(2, **options).fit(X).result_,
    ],
)
def test_results_pickle_whatever_progress_was(compute, X):
    result = compute(X, progress=lambda done, total: None)
    copy = pickle.loads(pickle.dumps(result))
    assert {**copy.options} == {**result.options, "progress": None}


def test_a_result_pickles_whatever_the_progress_of_its_sketch_was(X):
    sketch = td.TelescopeSketch(progress=lambda done, total: None)
    copy = pickle.loads(pickle.dumps(td.cluster(X, 2, sketch=sketch)))
    assert copy.options.sketch.progress is None and callable(sketch.progress)


def test_save_names_a_missing_directory(X, tmp_path):
    with pytest.raises(FileNotFoundError, match="directory does not exist") as error:
        td.TelescopeSketch().fit(X).save(tmp_path / "absent" / "sketch")
    assert error.value.filename == str(tmp_path / "absent")


@posix_only
def test_save_syncs_the_directory_after_the_rename(X, tmp_path, monkeypatch):
    calls = []

    def record_sync(descriptor):
        calls.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), (tmp_path / "sketch").exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    td.TelescopeSketch().fit(X).save(tmp_path / "sketch")
    assert calls == [(False, False), (True, True)]


def test_save_removes_only_abandoned_partial_files(X, tmp_path, monkeypatch):
    sketch, write_arrays = td.TelescopeSketch().fit(X), np.savez
    (tmp_path / "0123.teledist-partial").write_bytes(b"PK")

    def save_concurrently(file, **arrays):
        monkeypatch.undo()
        sketch.save(tmp_path / "second")
        write_arrays(file, **arrays)

    monkeypatch.setattr(np, "savez", save_concurrently)
    sketch.save(tmp_path / "first")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]


def test_out_needs_space_but_no_preallocation(X, tmp_path, monkeypatch):
    def fill_with_error(error_code):
        error = OSError(error_code, os.strerror(error_code))
        monkeypatch.setattr(os, "posix_fallocate", Mock(side_effect=error), raising=False)
        return td.pdist(X, out=np.memmap(tmp_path / "out", np.float64, "w+", shape=15))

    for error_code in errno.EOPNOTSUPP, errno.EINVAL:
        assert np.array_equal(fill_with_error(error_code), td.pdist(X))
    with pytest.raises(OSError, match="space"):
        fill_with_error(errno.ENOSPC)
