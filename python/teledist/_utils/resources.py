"""The cores and the memory that this process may use."""

import math
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from time import monotonic

from .. import _core

_CGROUP_MEMBERSHIP_FILE, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# Reading a container's limits takes as long as a short distance, so each is cached for one second.


def get_core_count() -> int:
    """The number of cores that affinity, a container's quota and `OMP_NUM_THREADS` allow."""
    available = _read_core_count(os.process_cpu_count(), int(monotonic()))
    # joblib sets this in its workers. Further entries are for nested levels.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(available, int(limit) or available) if limit.isdecimal() else available


@lru_cache(maxsize=1)
def _read_core_count(affinity: int | None, second: int) -> int:
    return _core.cores()


def get_memory_limit() -> float:
    """The physical memory in bytes, or a container's limit if that is lower."""
    return _read_memory_limit(int(monotonic()))


@lru_cache(maxsize=1)
def _read_memory_limit(second: int) -> float:
    if not hasattr(os, "sysconf"):  # Windows does not overcommit memory.
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _list_limit_files():
        with suppress(OSError, ValueError):  # Without a limit there is no file, or it says "max".
            limits.append(int(path.read_text()))
    return min(limits)


def _list_limit_files() -> list[Path]:
    """The memory limit files of the process's control groups and their ancestors."""
    files = []
    with suppress(OSError):  # Only Linux has them.
        for line in os.fsdecode(_CGROUP_MEMBERSHIP_FILE.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            group = PurePosixPath(name.lstrip("/"))
            if controllers in ("", "memory"):  # Versions 2 and 1.
                file = "memory.limit_in_bytes" if controllers else "memory.max"
                files += [
                    _CGROUP_ROOT / controllers / level / file for level in (group, *group.parents)
                ]
    return files
