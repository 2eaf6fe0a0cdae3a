"""The files behind arrays that are memory maps."""

import errno
import mmap
import os
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What `posix_fallocate` reports on a file system that cannot preallocate.
_UNSUPPORTED_ERRORS = errno.EINVAL, errno.ENODEV, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP


def reserve_disk_space(out: NDArray[Any]) -> None:
    """Preallocate a mapped file's disk space. A full disk during a write would kill the process."""
    memory_map = _find_memory_map(out)
    if (
        memory_map is None
        or memory_map.mode == "c"
        or not out.size
        or not hasattr(os, "posix_fallocate")
    ):
        return
    start, end = _get_byte_range(out, memory_map)
    # The file may have been unlinked, and its name given to another, which must not grow.
    with suppress(FileNotFoundError), open(str(memory_map.filename), "r+b") as file:
        if os.fstat(file.fileno()).st_size >= end:
            try:
                os.posix_fallocate(file.fileno(), start, end - start)
            except OSError as error:
                if error.errno not in _UNSUPPORTED_ERRORS:
                    raise


def may_overwrite(out: NDArray[Any], values: NDArray[Any]) -> bool:
    """Whether writing to `out` may change `values`, in memory or through a file that both map."""
    if np.may_share_memory(out, values):
        return True
    written, read = _find_memory_map(out), _find_memory_map(values)
    if written is None or read is None or written.mode == "c" or not (out.size and values.size):
        return False
    starts, ends = zip(_get_byte_range(out, written), _get_byte_range(values, read), strict=True)
    return max(starts) < min(ends) and _is_same_file(str(written.filename), str(read.filename))


def _find_memory_map(array: Any) -> np.memmap[Any, Any] | None:
    """The memory map of a named file that `array` is a view of. Only its `offset` is valid."""
    while array is not None:
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array if array.filename else None
        array = getattr(array, "base", None)
    return None


def _get_byte_range(view: NDArray[Any], memory_map: np.memmap[Any, Any]) -> tuple[int, int]:
    """The byte range of `view` in its file."""
    first = memory_map.offset + view.ctypes.data - memory_map.ctypes.data
    offsets = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    negative_offset, positive_offset = (
        sum(x for x in offsets if x < 0),
        sum(x for x in offsets if x > 0),
    )
    return first + negative_offset, first + positive_offset + view.itemsize


def _is_same_file(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except FileNotFoundError:
        return first == second
