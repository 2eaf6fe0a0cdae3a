"""Writes docs/api.md from the signatures and docstrings of the installed teledist.

Usage: python .ci/reference.py

It reads only teledist's own text, so the page is the same under any Python or scikit-learn.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import teledist
from teledist._distance.output import MatrixOutputOptions

PAGE = Path(__file__).resolve().parent.parent / "docs" / "api.md"
CHAPTERS = {
    "Distances": "distance explain pdist cdist kneighbors Pieces Options MatrixOutputOptions",
    "Procedures": """three_sample homogeneity_test group_test cluster change_points find_anomalies
        Monitor""",
    "Estimators": """TelescopeClassifier TelescopeRegressor TelescopeKNNClassifier
        TelescopeKNNRegressor TelescopeClustering TelescopeNovelty TelescopeSketch load""",
    "Results": """Explanation Witness ThreeSampleResult HomogeneityResult GroupResult ClusterResult
        ChangePointResult AnomalyResult Alarm Findings SketchCounts""",
    "Hypothesis classes": """Halfspace LinearSVM Perceptron KernelSVM MMD Distributional Sklearn
        Metric""",
    "Modules": "plot bounds processes",
    "Warnings": "InconclusiveWarning UnfinishedWarning",
}
# Users never call these classes, so their signatures are left out.
UNCALLED = {*CHAPTERS["Results"].split(), *CHAPTERS["Warnings"].split(), "MatrixOutputOptions"}
# Classes whose methods serve only the library, and single methods that do so or are scikit-learn's.
UNLISTED = {"Options", "MatrixOutputOptions", "get_identity", "get_params", "set_params"}
# The sections of a NumPy docstring that list entries, each with its text indented below.
LIST_SECTIONS = {"Parameters", "Attributes", "Returns", "Raises", "Warns", "See Also"}
INTRODUCTION = """\
<!-- Written by `python .ci/reference.py`. Edit the docstrings, and run it again. -->

# API reference

The names are those of `import teledist as td`, but for `MatrixOutputOptions`, which only lists
keywords. The estimators also have scikit-learn's methods, such as `score` and `set_params`."""


def format_signature(name: str, function: Any) -> str:
    """A call with its defaults. The types are in the docstring."""
    full_signature = inspect.signature(function)
    bare = [
        x.replace(annotation=x.empty)
        for x in full_signature.parameters.values()
        if x.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def format_entry(text: str) -> str:
    """`name : type` and its indented text, as an item of a list."""
    head, _, body = text.partition("\n")
    name, _, kind = head.partition(" : ")
    start = f"- `{name}`" + f" ({kind})" * bool(kind)
    return f"{start}: {' '.join(body.split())}" if body else start


def format_docstring(item: Any) -> Iterator[str]:
    """The paragraphs of a NumPy docstring, in Markdown."""
    summary, *rest = re.split(r"^(.+)\n-{3,}\n", inspect.cleandoc(item.__doc__), flags=re.M)
    yield summary.strip()
    for title, body in zip(rest[::2], map(str.strip, rest[1::2]), strict=True):
        yield f"**{title}**"
        if title == "See Also":
            yield re.sub(r"^(.+?) : ", r"- `\1`: ", body, flags=re.M)
        elif title in LIST_SECTIONS:
            yield "\n".join(map(format_entry, re.split(r"\n(?=\S)", body)))
        else:
            yield f"```pycon\n{body}\n```" if title == "Examples" else body


def list_members(owner: type) -> Iterator[tuple[str, Any]]:
    """The documented methods and properties that teledist defines, a class's own first."""
    bases = [base for base in owner.__mro__ if base.__module__.startswith("teledist")]
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        if name.startswith("_") or {name, owner.__name__} & UNLISTED:
            continue
        member = getattr(owner, name)
        # A property, a cached property, or else a method.
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if inspect.isroutine(function) and function.__doc__ and "teledist" in function.__module__:
            yield name, member


def format_section(name: str, item: Any, level: int, called: bool) -> Iterator[str]:
    """The paragraphs on one name, and on what it holds."""
    yield f"{'#' * level} {name}"
    if called and callable(item):
        call = textwrap.fill(format_signature(name, item), 100, subsequent_indent="    ")
        yield f"```\n{call}\n```"
    yield from format_docstring(item)
    if inspect.ismodule(item):
        children = [(key, getattr(item, key)) for key in item.__all__]
    else:
        children = list(list_members(item)) if inspect.isclass(item) else []
    for key, member in children:
        yield from format_section(f"{name}.{key}", member, level + 1, called=True)


def format_page() -> str:
    """The whole reference."""
    contents, paragraphs = [], []
    for title, names in CHAPTERS.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names.split())
        contents.append(f"- {title}: {links}")
        paragraphs.append(f"## {title}")
        for name in names.split():
            item = MatrixOutputOptions if name == "MatrixOutputOptions" else getattr(teledist, name)
            paragraphs += format_section(name, item, 3, called=name not in UNCALLED)
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *paragraphs]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), "utf-8", newline="\n")
