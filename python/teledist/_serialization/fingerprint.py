"""The fingerprint of a checkpoint of format 2: a hash of arrays' bytes and of a canonical text.

Users' functions and classes are hashed by their code and every value that it reads, and those of
installed libraries by their public name. Stored checkpoints depend on each token hashed here.
"""

import copyreg
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .function_text import find_referenced_names, get_function_text

_LITERALS = type(None), bool, int, float, complex, str, type(...)
_LOCKS = type(threading.Lock()), type(threading.RLock())
_LIBRARY_DIRECTORIES = Path(sysconfig.get_path("stdlib")), Path(__file__).parent.parent
# The name under which format 2 hashes a module that has been renamed since.
_STORED_MODULES = {
    "teledist._distance.custom_classes": "teledist.python_classes",
    "teledist._distance.pairwise": "teledist.distance",
    "teledist._procedures.change_points.procedure": "teledist.change_points",
    "teledist._procedures.homogeneity_result": "teledist.homogeneity",
    "teledist._procedures.monitor.monitor": "teledist.monitor",
    "teledist._serialization.model_file": "teledist.loading",
}
# The same for a class that has moved to another module.
_STORED_NAMES = {"teledist.monitor.Alarm": "teledist.watch.Alarm"}
# What Python and `dataclass` add to a class, differently in each version.
_GENERATED_MEMBERS = {
    "_abc_impl",
    *(f"__{name}__" for name in ("repr", "eq", "hash", "setattr", "delattr", "replace")),
    *(f"__{name}__" for name in ("getstate", "setstate", "annotate", "annotate_func")),
}


def compute_fingerprint(identity: object) -> str:
    """A hash that is equal for equal jobs, in any process and Python version."""
    return _Hasher().hash_value(identity)


class _Hasher:
    def __init__(self) -> None:
        # Each value is stored with its digest, which prevents the reuse of its id.
        self._memo: dict[tuple[object, ...], tuple[object, str]] = {}
        self._depth = 0

    def hash_value(self, value: Any, attributes: Sequence[str] = ()) -> str:
        """The hash of `value`. `attributes` are those that the caller may read from a module."""
        if type(value) in (np.float64, np.int64, np.bool_, np.str_):
            value = value.item()
        if type(value) in _LITERALS:
            return ascii(value)
        key = (id(value), *attributes) if isinstance(value, ModuleType) else (id(value),)
        if key not in self._memo:
            self._memo[key] = value, f"cycle to {self._depth}"
            self._depth += 1
            text = " ".join(self._tokenize_value(value, attributes))
            self._depth -= 1
            self._memo[key] = value, sha256(text.encode()).hexdigest()
        return self._memo[key][1]

    def _tokenize_value(self, value: Any, attributes: Sequence[str]) -> Sequence[str]:
        if type(value) in (bytes, bytearray):
            return "bytes", sha256(value).hexdigest()
        if type(value) in (list, tuple):
            return "sequence", *map(self.hash_value, value)
        if type(value) in (set, frozenset):
            return "set", *sorted(map(self.hash_value, value))
        if type(value) is dict:
            return "dict", *map(self.hash_value, value.items())
        if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return self._tokenize_array(np.asarray(value))
        if isinstance(value, ModuleType):
            referenced = [] if _is_library(value.__name__) else attributes
            members = ((name, vars(value)[name]) for name in referenced if name in vars(value))
            return (
                "module",
                value.__name__,
                *(f"{n}={self.hash_value(x, referenced)}" for n, x in members),
            )
        # Only newer NumPy releases give a ufunc a module. One from `frompyfunc` hides its function.
        if isinstance(value, np.ufunc) and "(vectorized)" not in value.__name__:
            return "ufunc", value.__name__
        if (name := _find_library_name(value)) is not None:
            return "library", name
        if isinstance(value, FunctionType):
            return "function", *self._tokenize_function(value)
        if isinstance(value, type):
            return (
                "class",
                value.__name__,
                self.hash_value((value.__bases__, _list_class_members(value))),
            )
        return "object", self.hash_value(_get_pickle_state(value))

    def _tokenize_array(self, array: NDArray[Any]) -> Sequence[str]:
        if array.dtype.kind in "OT":  # These hold addresses.
            return "array", str(array.shape), self.hash_value(array.tolist())
        content = sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return "array", str(array.shape), str(array.dtype.descr), content.hexdigest()

    def _tokenize_function(self, function: FunctionType) -> Iterator[str]:
        code, scope = function.__code__, function.__globals__
        referenced = dict(function.__kwdefaults__ or {})
        referenced.update(
            (str(index), value) for index, value in enumerate(function.__defaults__ or ())
        )
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                referenced[name] = cell.cell_contents
        if _is_library(scope.get("__name__")):  # Such as a decorator's wrapper.
            yield f"{_get_public_module_name(scope['__name__'])}.{code.co_name}"
        else:
            yield get_function_text(code)
            names = find_referenced_names(code, "LOAD_GLOBAL", "LOAD_NAME")
            referenced.update((f"global {name}", scope[name]) for name in names if name in scope)
        attributes = find_referenced_names(code, "LOAD_ATTR", "LOAD_METHOD")
        referenced.update(
            (f"attribute {n}", x) for n, x in vars(function).items() if n in attributes
        )
        yield from (
            f"{name}={self.hash_value(referenced[name], attributes)}" for name in sorted(referenced)
        )


def _is_library(name: str | None) -> bool:
    """Whether a module is installed, rather than a script, a notebook or a file being edited."""
    module = sys.modules.get(name or "")
    if module is None or name == "__main__":
        return False
    if getattr(module, "__file__", None) is None:
        return module.__name__.partition(".")[0] in sys.stdlib_module_names
    path = Path(str(module.__file__))
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or any(map(path.is_relative_to, _LIBRARY_DIRECTORIES))


def _get_public_module_name(module: str) -> str:
    """A module's name without its private components, which change between releases."""
    package, *parts = _STORED_MODULES.get(module, module).split(".")
    return ".".join([package, *(part for part in parts if not part.startswith("_"))])


def _find_library_name(value: Any) -> str | None:
    """The name under which a library defines a function, a class or an object, if it does."""
    module = getattr(value, "__module__", None)
    if not isinstance(module, str) or not _is_library(module):
        return None
    name = getattr(value, "__qualname__", None)
    if isinstance(name, str):
        member: object = sys.modules[module]
        for part in name.split("."):
            member = getattr(member, part, None)
        if member is not value and not isinstance(value, type):
            return None
        public_name = f"{_get_public_module_name(module)}.{name}"
        return _STORED_NAMES.get(public_name, public_name)
    # Such as `scipy.stats.norm`, which holds NumPy's global random state.
    names = (name for name, member in vars(sys.modules[module]).items() if member is value)
    return next((f"{_get_public_module_name(module)}.{name}" for name in names), None)


def _list_class_members(cls: type) -> list[tuple[str, object]]:
    skipped = {*_GENERATED_MEMBERS, "__init__"} if is_dataclass(cls) else _GENERATED_MEMBERS
    return [
        (name, member)
        for name, member in sorted(vars(cls).items())
        if name not in skipped and (not name.startswith("__") or isinstance(member, FunctionType))
    ]


def _get_pickle_state(value: Any) -> object:
    """The values from which pickle would rebuild an object."""
    if isinstance(value, (staticmethod, classmethod)):
        return type(value), value.__func__
    if isinstance(value, property):
        return value.fget
    if isinstance(value, cached_property):
        return value.func
    if isinstance(value, _LOCKS):
        return "lock"
    if isinstance(value, np.ufunc):
        _raise_unhashable(value)
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        return value.py_func  # Its pickle has a random id.
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        parts = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:  # Pickling fails with errors of many types.
        _raise_unhashable(value, error)
    if isinstance(parts, str):  # It pickles by name, as a cached function does.
        return parts, getattr(value, "__wrapped__", None)
    constructor, arguments, state, items, pairs = (*parts, None, None, None)[:5]
    if type(state) is dict:  # The order of attributes is irrelevant.
        state = {name: state[name] for name in sorted(state, key=str) if name != "_sklearn_version"}
    return constructor, arguments, state, list(items or ()), list(pairs or ())


def _raise_unhashable(value: object, cause: Exception | None = None) -> NoReturn:
    raise TypeError(
        f"a checkpoint cannot tell whether {value!r}, which the hypothesis uses, has changed; "
        "create it inside the function, or leave checkpoint= out"
    ) from cause
