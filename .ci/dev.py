"""Installs the project into the virtual environment .venv, and runs one task there.

Usage: python3 .ci/dev.py TASK

  demo      clusters the rotation process
  test      runs the Rust and Python tests
  oldest    runs the Python tests on the oldest allowed dependencies
  examples  runs the examples that need aeon, arch, sktime, tslearn or MNE
  docs      builds the manual into site/
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Old releases get an environment of their own, so that no other task runs on them.
ENVIRONMENT = ROOT / (".venv/oldest" if sys.argv[1:] == ["oldest"] else ".venv")
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALL = [PYTHON, "-m", "pip", "install", "--quiet"]
PYTEST = [PYTHON, "-m", "pytest", "-q", "--numprocesses", "auto", "--maxprocesses", "4"]
# The release series of each lower bound, such as numpy==2.5.* for "numpy>=2.5".
BOUNDS = re.findall(r'"([\w-]+)>=([\d.]+)"', (ROOT / "pyproject.toml").read_text("utf-8"))
OLDEST = sorted({f"{name}=={version}.*" for name, version in BOUNDS})
TASKS = {
    "demo": [[*INSTALL, "."], [PYTHON, "examples/rotation.py"]],
    "test": [[*INSTALL, ".[test]"], ["cargo", "test", "--quiet"], PYTEST],
    "oldest": [[*INSTALL, ".[test]", *OLDEST], PYTEST],
    "examples": [[*INSTALL, ".[test]", "--group", "integrations"], [*PYTEST, "-m", "peers"]],
    "docs": [
        [*INSTALL, "--group", "docs"],
        [PYTHON, "-m", "mkdocs", "build", "--strict", "--config-file", ".ci/mkdocs.yml"],
    ],
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    # Test workers fill the cores, and BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for command in TASKS[sys.argv[1]]:
        if status := subprocess.call(command, cwd=ROOT):
            sys.exit(status)
