"""Imports run one way, in both languages."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE, CRATE = ROOT / "python" / "teledist", ROOT / "src"

# Each layer may import only from itself and from those before it.
PYTHON_LAYERS = [
    "_core",
    "_utils",
    "_serialization",
    "_input",
    "_hypothesis",
    "_options",
    "_distance",
    "_features",
    "_sketch",
    "_stats",
    "_procedures",
    "_estimators",
    "bounds plot processes",
    "__init__",
]
RUST_LAYERS = [
    "error",
    "runtime",
    "data",
    "simd",
    "screening",
    "geometry",
    "kernel",
    "solver",
    "hypothesis",
    "telescope",
    "features",
    "stats",
    "change_points",
    "anomalies",
    "monitor",
    # The root of the crate exports from all the above, for the bindings.
    "lib",
    "python",
]


def find_python_imports(source, path):
    """The top-level names in the package that a module imports, also inside its functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            targets = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = ["teledist", *path.parts][: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            targets = [[*start, *module, alias.name] for alias in node.names]
        else:
            continue
        yield from ([*target, "__init__"][1] for target in targets if target[0] == "teledist")


def find_rust_imports(source, path):
    """The top-level names in the crate that a module's paths start with."""
    code = re.sub(r"//.*", "", source)
    depth = len(path.parts) - (path.name == "mod.rs")
    for match in re.finditer(r"\b(crate::|(?:super::)+)(\w+|\{[^;]*)", code):
        start, names = match.groups()
        in_tests = "mod tests {" in code[: match.start()]
        if start == "crate::" or start.count("super") >= depth + in_tests:
            while (flat := re.sub(r"::\{[^{}]*\}", "", names)) != names:
                names = flat
            yield from re.findall(r"(?:^|[{,])\s*(\w+)", names)


def find_upward_imports(source, path):
    """The names that a module imports from later layers."""
    layers, imports, root = {
        ".py": (PYTHON_LAYERS, find_python_imports, "__init__"),
        ".rs": (RUST_LAYERS, find_rust_imports, "lib"),
    }[path.suffix]
    rank = {name: index for index, names in enumerate(layers) for name in names.split()}
    layer = Path(path.parts[0]).stem
    assert layer in rank, f"{layer} is not a declared layer"
    # A name that is no layer is one that the root exports.
    return {name for name in imports(source, path) if rank.get(name, rank[root]) > rank[layer]}


@pytest.mark.parametrize(
    ("directory", "pattern"), [(PACKAGE, "*.py"), (CRATE, "*.rs")], ids=["py", "rs"]
)
def test_imports_respect_layer_order(directory, pattern):
    violations = {
        str(path.relative_to(directory)): find_upward_imports(
            path.read_text("utf-8"), path.relative_to(directory)
        )
        for path in directory.rglob(pattern)
    }
    assert violations
    assert {path: names for path, names in violations.items() if names} == {}


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        ("_input/a.py", "from .._distance.pairwise import matrix", {"_distance"}),
        ("_distance/a.py", "def f():\n    from .. import _core, plot, pdist", {"plot", "pdist"}),
        ("_distance/a.py", "import teledist._features, numpy\nfrom . import plot", {"_features"}),
        ("_options.py", "from ._distance import tiles\nimport teledist", {"_distance", "__init__"}),
        ("data/a.rs", "let size = crate::simd::BLOCK; // crate::solver", {"simd"}),
        ("data/a.rs", "use crate::{error::{A, B}, Series, simd::dot};", {"Series", "simd"}),
        ("data/a.rs", "use super::series; use super::super::kernel;", {"kernel"}),
        ("data/mod.rs", "use super::simd; mod tests { use super::series; }", {"simd"}),
    ],
)
def test_every_import_form_is_detected(path, source, expected):
    assert find_upward_imports(source, Path(path)) == expected
