"""The examples in docstrings, the README, the manual and examples/ run as written.

Those that need a heavy package carry the mark `peers`, and run only when it is asked for.
"""

import doctest
import importlib
import os
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import teledist

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "docs" / "api.md"
MODULES = [module.name for module in pkgutil.walk_packages(teledist.__path__, "teledist.")]
HEAVY = re.compile(r"^(?:from|import) (?:aeon|arch|sktime|tslearn)\b", re.M)
# The heavy packages warn about their own dependencies.
PEERS = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


def programs():
    """A page is one program, unless each of its sections imports teledist afresh."""
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        sections = [
            "\n".join(re.findall(r"^```python\n(.*?)^```", section, re.M | re.S))
            for section in page.read_text("utf-8").split("\n## ")
        ]
        sections = [code for code in sections if code]
        alone = all("import teledist" in code for code in sections)
        for index, code in enumerate(sections if alone else ["\n".join(sections)]):
            marks = PEERS if HEAVY.search(code) else []
            if "TELEDIST_DATA" in code and "TELEDIST_DATA" not in os.environ:
                marks = [pytest.mark.skip("TELEDIST_DATA names no folder of recordings")]
            yield pytest.param(code, id=f"{page.stem}-{index}", marks=marks)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    assert doctest.testmod(importlib.import_module(name)).failed == 0


@pytest.mark.parametrize("code", list(programs()))
def test_pages(code):
    exec(code, {"__name__": "page"})


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("rotation.py", "adjusted Rand index 1.00"),
        pytest.param("basic_motions.py", "adjusted Rand index 1.00", marks=PEERS),
        pytest.param(
            "rotation_by_length.py", "2000 steps: teledist, default sketch 0.00", marks=PEERS
        ),
    ],
)
def test_examples(script, expected, capsys):
    runpy.run_path(str(ROOT / "examples" / script))
    assert expected in capsys.readouterr().out


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^### (\w+)$", REFERENCE.read_text("utf-8"), re.M)
    assert set(listed) >= set(teledist.__all__), "add the name to .ci/reference.py"


def test_the_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / ".ci" / "reference.py"))["format_page"]
    assert REFERENCE.read_text("utf-8") == page(), "run python .ci/reference.py"
