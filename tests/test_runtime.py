"""Threads, signals, forks, memory and progress."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config

import teledist as td
from teledist._utils import resources

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")


@pytest.fixture
def huge_collection(rng):
    """A collection whose matrix would take hours."""
    return rng.normal(size=(5000, 2000))


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@posix_only
@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sigint_interrupts_a_matrix_and_later_calls_succeed(huge_collection, n_jobs):
    expected = td.pdist(huge_collection[:8])
    # The timer is a Python thread, so it can only fire if the GIL is released.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    # If that signal were lost, the test must fail and not run for hours.
    rescue = threading.Timer(60, os.kill, (os.getpid(), signal.SIGINT))
    rescue.start()
    with pytest.raises(KeyboardInterrupt):
        td.pdist(huge_collection, n_jobs=n_jobs)
    rescued = rescue.finished.is_set()
    rescue.cancel()
    assert not rescued
    assert np.array_equal(td.pdist(huge_collection[:8]), expected)


@pytest.mark.parametrize(
    "hypothesis",
    [
        td.Halfspace(),
        td.LinearSVM(),
        td.Perceptron(),
        td.KernelSVM(),
        td.MMD(),
        td.Distributional(),
    ],
    ids=repr,
)
def test_an_exception_from_the_callback_stops_one_long_pair(hypothesis, rng):
    def stop(done, total):
        raise ZeroDivisionError(done)

    x, y = rng.normal(size=(2, 1_000_000))
    with pytest.raises(ZeroDivisionError, match="0"):
        td.distance(x, y, hypothesis=hypothesis, depth=1000, lags=range(1, 50), progress=stop)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_compute(rng):
    X = rng.normal(size=(20, 1000))
    expected = td.pdist(X, n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(td.pdist, (X,), {"n_jobs": 2}).get(60), expected)


def test_oversized_input_raises():
    with pytest.raises(MemoryError):
        td.pdist(np.zeros((3_000_000, 2)))
    with pytest.raises(MemoryError):
        td.pdist(np.broadcast_to(np.float32(0), (10**5, 10**7)))
    with pytest.raises(ValueError, match=r"x has .* steps; the limit"):
        td.distance(np.broadcast_to(0.0, 2**31), [1, 2])
    with pytest.raises(ValueError, match="4096"):
        td.distance(*np.zeros((2, 500, 600)), depth=10, hypothesis=td.LinearSVM())


def test_progress_counts_up_to_the_total(rng):
    reports = []
    td.pdist(rng.normal(size=(70, 1000)), progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and reports[-1] == (2415, 2415)


def test_progress_bar_shows_remaining_time_only_if_requested(rng, capsys):
    X = rng.normal(size=(10, 100))
    td.pdist(X)
    assert capsys.readouterr().err == ""
    td.pdist(X, progress=True)
    assert "45/45 [00:00<00:00" in capsys.readouterr().err


def test_a_long_run_in_a_terminal_gets_a_bar(rng, capsys, monkeypatch):
    monkeypatch.setattr("teledist._utils.progress._DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    td.pdist(rng.normal(size=(100, 1000)), n_jobs=1)
    assert "4950/4950" in capsys.readouterr().err


def test_progress_bar_leaks_no_thread():
    program = (
        "import threading, teledist as td; td.pdist([[1, 2], [3, 4]], progress=True); "
        "print(threading.active_count())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program])) == 1


@pytest.fixture
def clock(monkeypatch):
    """A mock of the clock of the resource cache, which advances only when a test sets it."""
    now = [-100.0]
    monkeypatch.setattr(resources, "monotonic", lambda: now[0])
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    resources._read_core_count.cache_clear()
    resources._read_memory_limit.cache_clear()
    return now


@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), (" 2,1", 2), ("64", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_all_cores_means_no_more_than_omp_num_threads(setting, expected, clock, monkeypatch):
    monkeypatch.setattr("teledist._core.cores", lambda: 8)
    assert td.Options().threads == 8
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert [td.Options(n_jobs=n).threads for n in (-1, -2, 5)] == [expected, expected - 1, 5]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_all_cores_follows_affinity_at_once(clock):
    allowed, before = os.sched_getaffinity(0), td.Options().threads
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert td.Options().threads == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert td.Options().threads == before


def test_a_quota_of_cores_is_read_once_a_second(clock, monkeypatch):
    monkeypatch.setattr("teledist._core.cores", iter([8, 4]).__next__)
    assert td.Options().threads == td.Options().threads == 8
    clock[0] += 1
    assert td.Options().threads == 4


def test_joblib_worker_respects_its_thread_limit():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(lambda: td.Options().threads)() for _ in "ab") == [1, 1]


@posix_only
@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": "1000000"}),
        ("0::/job/step", {"job/memory.max": "1000000", "job/step/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "1000000"}),
        ("4:memory:/only/on/the/host", {"memory/memory.limit_in_bytes": "1000000"}),
    ],
)
def test_the_memory_check_respects_a_container(membership, limits, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    X = np.zeros((600, 2))
    assert not td.pdist(X).any()
    for name, content in {"membership": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    clock[0] += 1
    with pytest.raises(MemoryError, match="179,700 distances"):
        td.pdist(X)
    assert not td.pdist(X[:400]).any()
