"""The fields of an estimator's hypothesis, as its parameters `hypothesis__*`."""

from dataclasses import fields, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from .._hypothesis import Hypothesis

_PREFIX = "hypothesis__"


class NestedHypothesis(BaseEstimator):  # type: ignore[misc]
    """A hypothesis is a frozen value, so setting one of its fields replaces it with a copy."""

    hypothesis: Hypothesis | None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if `deep`, also those of nested estimators and of the hypothesis."""
        nested = _parameters(self.hypothesis) if deep else {}
        return {**super().get_params(deep), **{_PREFIX + name: x for name, x in nested.items()}}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including those of the hypothesis, such as `hypothesis__C`."""
        nested = [name for name in params if name.startswith(_PREFIX)]
        if nested:
            changes = {name.removeprefix(_PREFIX): params.pop(name) for name in nested}
            params["hypothesis"] = _changed(params.get("hypothesis", self.hypothesis), changes)
        super().set_params(**params)
        return self


def _parameters(hypothesis: object) -> dict[str, Any]:
    if not isinstance(hypothesis, Hypothesis):
        return {}
    found = {field.name: getattr(hypothesis, field.name) for field in fields(hypothesis)}
    inner = found["estimator"].get_params() if "estimator" in found else {}
    return {**found, **{f"estimator__{name}": value for name, value in inner.items()}}


def _changed(hypothesis: Any, changes: dict[str, Any]) -> Any:
    known = [name for name in _parameters(hypothesis) if "__" not in name]
    own, inner = {}, {}
    for name, value in changes.items():
        if name in known:
            own[name] = value
        elif name.startswith("estimator__") and "estimator" in known:
            inner[name.removeprefix("estimator__")] = value
        else:
            cure = f"its fields are {', '.join(known)}" if known else "give one that has this field"
            raise ValueError(f"cannot set {_PREFIX}{name}: hypothesis is {hypothesis!r}; {cure}")
    if inner:
        estimator = clone(own.get("estimator", hypothesis.estimator))
        own["estimator"] = estimator.set_params(**inner)
    return replace(hypothesis, **own)
