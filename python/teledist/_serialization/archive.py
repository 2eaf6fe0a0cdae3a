"""Archives of arrays that are written atomically, and that run no code when read."""

import errno
import math
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

if sys.platform != "win32":
    import fcntl

PARTIAL_SUFFIX = ".teledist-partial"


def write_archive(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file atomically and durably: on any failure, `path` keeps its old content."""
    target = path.resolve()
    if not target.parent.is_dir():
        message = f"cannot write {target.name}: its directory does not exist"
        raise FileNotFoundError(errno.ENOENT, message, str(target.parent))
    while True:
        partial = target.with_name(os.urandom(8).hex() + PARTIAL_SUFFIX)
        try:
            with partial.open("xb") as file:
                # Before it is locked, a concurrent save may take the file for an abandoned one.
                if _try_lock(file, blocking=True) and not partial.exists():
                    continue
                _inherit_permissions(target, partial)
                np.savez(file, **arrays)
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "win32":  # It renames no open file.
                    file.close()
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        return _sync_directory(target.parent)


def remove_partial_files(directory: Path) -> None:
    """Remove the partial files of killed processes. A running one holds a lock on its own."""
    for partial in directory.glob(f"*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if sys.platform == "win32":  # It removes no open file.
                partial.unlink()
                continue
            with partial.open("rb") as file:
                if _try_lock(file, blocking=False):
                    partial.unlink()


def _try_lock(file: IO[bytes], *, blocking: bool) -> bool:
    """Lock `file` until it is closed. False if it is locked, or its file system has no locks."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _sync_directory(directory: Path) -> None:
    """Make a rename survive a power failure, where the system can open and sync a directory."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _inherit_permissions(old: Path, new: Path) -> None:
    if not old.exists():
        return
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only a member of a group may give it a file.
            os.chown(new, -1, old.stat().st_gid)
    shutil.copymode(old, new)


def read_archive(path: Path, required: str | None = None) -> dict[str, NDArray[Any]]:
    """Read all arrays of an .npz file, and verify their checksums.

    Raises ValueError if it is damaged, or lacks the array `required`.
    """
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if archive.zip is None or (required and required not in archive.files):
                    raise ValueError(f"it has no {required}")
                _check_sizes(archive.zip, os.fstat(file.fileno()).st_size)
                if archive.zip.testzip() is not None:
                    raise ValueError("a checksum does not match")
                return dict(archive)
        except MemoryError:
            raise
        except Exception as error:  # Parsers of damaged bytes raise errors of many types.
            raise ValueError(f"{path} is damaged, or not a file of teledist's: {error}") from error


def _check_sizes(archive: ZipFile, size: int) -> None:
    """NumPy allocates the size in a header, so a corrupt one would raise MemoryError."""
    if sum(member.file_size for member in archive.infolist()) > size:
        raise ValueError("it is compressed, or shorter than its index says")
    for member in archive.infolist():
        with archive.open(member) as file:
            np.lib.format.read_magic(file)
            # NumPy writes later versions only for structured arrays, which these files never hold.
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
            raise ValueError(f"{member.filename} is shorter than its header says")
