"""Builds a release in an environment of its own, to be timed beside the working tree."""

import io
import os
import subprocess
import sys
import tarfile
import zlib
from functools import cache
from pathlib import Path

COMMITS = {"0.1": "f32b9ac", "0.2": "42c6575"}
ROOT = Path(__file__).parent.parent


@cache
def get_release_python(version: str) -> Path:
    """The interpreter that has this release. The first call builds it, under `target`."""
    # A build that is held to AVX2 must meet a release that is held likewise.
    flags = zlib.crc32(os.environ.get("RUSTFLAGS", "").encode())
    directory = ROOT / "target" / f"release-{COMMITS[version]}-{flags:x}"
    python, ready = directory / "env" / "bin" / "python", directory / "ready"
    if not ready.exists():
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMITS[version]])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(directory / "source", filter="data")
        subprocess.check_call([sys.executable, "-m", "venv", directory / "env"])
        install = [python, "-m", "pip", "install", "--quiet", directory / "source"]
        subprocess.check_call(install, stdout=sys.stderr)
        ready.touch()
    return python
