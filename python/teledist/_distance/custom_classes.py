"""Hypothesis classes defined by users' code.

The core arranges each pair, as for its own classes. Only the terms are computed here, by `explain`
and `matrix`, which have the interface of the core's functions of those names.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import _core
from .._hypothesis import Hypothesis
from .._input.collection import Collection, Floats
from .._options import Plan
from .._utils import validation
from .tiles import Execution

_Windows = tuple[Floats, Floats]

# Each batch of pairs ends in a barrier, so the batch size doubles until one takes this long.
_BATCH_SECONDS = 0.5


@dataclass(frozen=True)
class PythonHypothesis(Hypothesis):
    """A class whose terms are computed in Python, on copies of the windows."""

    _prefer: ClassVar[str | None] = None
    """joblib's hint for the kind of worker. It takes processes unless the user says otherwise."""

    @property
    def _cost(self) -> float:
        return 500

    def _compute_plugin_term(self, windows: _Windows) -> float:
        raise NotImplementedError

    def _compute_heldout_term(self, train: _Windows, test: _Windows) -> float:
        raise ValueError(
            f"estimate='heldout' has no meaning for {type(self).__name__}, which fits nothing"
        )


@dataclass(frozen=True)
class Sklearn(PythonHypothesis):
    """The decision regions of any scikit-learn classifier.

    A clone is fitted for each summand, in parallel through joblib. Classes are balanced through
    `class_weight` or `sample_weight`, or else by subsampling the larger one. A `random_state` of
    None, also that of a splitter, is set to 0, so that the distance is reproducible.

    Parameters
    ----------
    estimator : classifier
        It gets a row per window: the steps of the first channel, then those of the next.
    """

    estimator: Any

    def __post_init__(self) -> None:
        from sklearn.base import is_classifier

        is_estimator = hasattr(self.estimator, "__sklearn_tags__") and not isinstance(
            self.estimator, type
        )
        if not is_estimator or not is_classifier(self.estimator):
            raise TypeError(f"estimator must be a scikit-learn classifier, not {self.estimator!r}")

    def _get_identity(self) -> object:
        from sklearn.base import clone

        # The fitted state of the estimator is irrelevant.
        return type(self), clone(self.estimator)

    def _fit_classifier(self, windows: _Windows) -> Any:
        from sklearn import config_context
        from sklearn.utils.class_weight import compute_sample_weight

        model = _make_seeded_clone(self.estimator)
        final, prefix = model, ""
        while hasattr(final, "steps"):
            prefix, final = f"{prefix}{final.steps[-1][0]}__", final.steps[-1][1]
        has_class_weight = "class_weight" in final.get_params(deep=False)
        has_sample_weight = not has_class_weight and accepts_sample_weight(final)
        parts = list(windows)
        if has_class_weight:
            final.set_params(class_weight="balanced")
        elif not has_sample_weight:
            count = min(map(len, parts))
            parts = [part[np.arange(count) * len(part) // count] for part in parts]
        labels = np.repeat([1, 0], [len(part) for part in parts])
        weights = (
            {f"{prefix}sample_weight": compute_sample_weight("balanced", labels)}
            if has_sample_weight
            else {}
        )
        # Metadata routing would reject these weights, which no estimator has requested.
        with config_context(enable_metadata_routing=False):
            model.fit(np.vstack(parts), labels, **weights)
        return model

    @staticmethod
    def _compute_rate_difference(model: Any, windows: _Windows) -> float:
        return float(np.mean(model.predict(windows[0])) - np.mean(model.predict(windows[1])))

    def _compute_plugin_term(self, windows: _Windows) -> float:
        return abs(self._compute_rate_difference(self._fit_classifier(windows), windows))

    def _compute_heldout_term(self, train: _Windows, test: _Windows) -> float:
        model = self._fit_classifier(train)
        return float(
            np.sign(self._compute_rate_difference(model, train))
        ) * self._compute_rate_difference(model, test)


def _make_seeded_clone(estimator: Any) -> Any:
    from sklearn.base import clone

    model = clone(estimator)
    for name, value in model.get_params().items():
        if value is None and name.endswith("random_state"):
            model.set_params(**{name: 0})
        # A splitter has no parameters to set, but the clone has its own copy.
        elif hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
            value.random_state = 0
    return model


def accepts_sample_weight(classifier: Any) -> bool:
    """A wrapper's `fit` names `sample_weight` even if the classifiers inside it take none."""
    from sklearn.utils.validation import has_fit_parameter

    inner = (x for x in classifier.get_params().values() if hasattr(x, "predict"))
    return all(has_fit_parameter(x, "sample_weight") for x in (classifier, *inner))


@dataclass(frozen=True)
class Metric(PythonHypothesis):
    """Any distance between two sets of windows, telescoped.

    Parameters
    ----------
    function : callable
        Takes two arrays with a row per window (the steps of the first channel, then those of the
        next) and returns a non-negative number. It must be symmetric, and may run on any thread.
        Symbolic series have a channel for each symbol of the pair, in order of first appearance.
    """

    function: Callable[[Floats, Floats], float]
    _prefer = "threads"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"function must be callable, not {self.function!r}")

    def _get_identity(self) -> object:
        from .._serialization.function_text import get_function_text

        # Includes the function's code even if it is installed, unlike other library functions.
        return self, isinstance(self.function, FunctionType) and get_function_text(
            self.function.__code__
        )

    def _compute_plugin_term(self, windows: _Windows) -> float:
        value = np.asarray(self.function(*windows))
        return validation.validate_number("the result of Metric's function", value[()], closed=True)


def _extract_windows(series: Floats, length: int, lag: int) -> Floats:
    span = (length - 1) * lag + 1
    view = np.lib.stride_tricks.sliding_window_view(series, span, axis=1)[:, :, ::lag]
    validation.check_memory("a copy of the windows", 32 * view.size)
    stacked, gaps = view.transpose(1, 0, 2), np.flatnonzero(np.isnan(series).any(axis=0))
    edges = itertools.pairwise([-1, *gaps.tolist(), series.shape[1]])
    runs = [stacked[gap + 1 : end - span + 1] for gap, end in edges if end - gap > span]
    # Without `out`, the copy would keep the order of the view, and be copied again.
    windows = np.empty((sum(map(len, runs)), *stacked.shape[1:]))
    return np.concatenate(runs, out=windows).reshape(len(windows), -1)


def _compute_term(
    hypothesis: PythonHypothesis, parts: list[list[Floats]], length: int, lag: int
) -> float:
    windows = [
        (_extract_windows(x, length, lag), _extract_windows(y, length, lag)) for x, y in parts
    ]
    if len(windows) == 1:
        return hypothesis._compute_plugin_term(windows[0])
    first, second = windows
    return max(
        0.0,
        (
            hypothesis._compute_heldout_term(first, second)
            + hypothesis._compute_heldout_term(second, first)
        )
        / 2,
    )


class _Summand(NamedTuple):
    length: int
    lag: int
    weight: float
    value: float


def iterate_summands(
    plan: Plan, pairs: Iterable[tuple[Floats, Floats]], threads: int
) -> Iterator[list[_Summand]]:
    """Each pair's summands. A batch's terms share a queue, so that few pairs occupy all workers."""
    from joblib import Parallel, delayed, wrap_non_picklable_objects
    from sklearn import get_config

    assert isinstance(plan.hypothesis, PythonHypothesis)
    # By value: joblib's multiprocessing backend cannot send a lambda itself.
    hypothesis = wrap_non_picklable_objects(plan.hypothesis, keep_wrapper=False)
    settings, remaining, size = get_config(), iter(pairs), 1 if threads == 1 else 4 * threads
    # In batches, since not every backend can stream its results. No memory maps: joblib would keep
    # a file for each pair's parts until the whole job ends.
    with Parallel(threads, prefer=plan.hypothesis._prefer, max_nbytes=None) as run:
        while batch := [_core.arrange(x, y, plan) for x, y in itertools.islice(remaining, size)]:
            tasks = (
                delayed(_compute_term_with_config)(settings, hypothesis, parts, length, lag)
                for parts, summands in batch
                for length, lag, _ in summands
            )
            start, terms = time.monotonic(), iter(run(tasks))
            if time.monotonic() - start < _BATCH_SECONDS:
                size *= 2
            for _, summands in batch:
                yield [_Summand(*summand, next(terms)) for summand in summands]


def _compute_term_with_config(settings: dict[str, Any], *arguments: Any) -> float:
    """A term under the caller's scikit-learn configuration, which workers do not inherit."""
    from sklearn import config_context

    with config_context(**settings):
        return _compute_term(*arguments)


def _sum_summands(summands: list[_Summand]) -> float:
    return math.fsum(summand.weight * summand.value for summand in summands)


def explain(
    x: Collection, y: Collection, plan: Plan, execution: Execution
) -> tuple[float, list[dict[str, Any]]]:
    """The distance between two series, and its summands."""
    (summands,) = iterate_summands(plan, [(x[0], y[0])], execution[0])
    unknown = {"upper": math.nan, "objective": math.nan, "limit": None, "witness": None}
    flags = {"exact": False, "witnessed": False, "approximate": False, "converged": True}
    return _sum_summands(summands), [
        {**summand._asdict(), **unknown, **flags} for summand in summands
    ]


def matrix(
    x: Collection, y: Collection | None, plan: Plan, out: Floats, execution: Execution
) -> int:
    """Fill `out` with the distances within `x`, or between `x` and `y`."""
    threads, report = execution
    pairs = itertools.combinations(x, 2) if y is None else itertools.product(x, y)
    for cell, summands in enumerate(iterate_summands(plan, pairs, threads)):
        out[cell] = _sum_summands(summands)
        report(cell + 1)
    return 0
