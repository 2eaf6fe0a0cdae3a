"""The options of the distance, declared and checked once for every function and estimator."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from . import _core
from ._hypothesis import Halfspace, Hypothesis
from ._input.collection import Collection, join_collections
from ._input.reading import read_collection, read_series, reconcile_collections
from ._input.recording import ReadOptions
from ._utils import resources, validation

type Weights = str | Sequence[float] | Callable[[int], float]
type Lags = str | Sequence[int]
type Reporter = bool | Callable[[int, int], object]

_NAMED_WEIGHTS: dict[str, Callable[[int], float] | None] = {
    "geometric": lambda k: 2.0**-k,
    "slow_geometric": lambda k: 0.1 * 0.9 ** (k - 1),
    "inverse_square": lambda k: 1 / k**2,
    "uniform": None,
}


# The procedures' default: summable, as the theorems need, but without half the weight on amplitude.
DECISION_WEIGHTS = "slow_geometric"
# The options that do not apply to counts against a filter bank.
SEARCH_OPTIONS: tuple[str, ...] = ("hypothesis", "weights", "estimate")
# The options whose defaults a procedure chooses, as its signature shows them.
PROCEDURE_DEFAULTS = dict.fromkeys((*SEARCH_OPTIONS, "lags"))


def get_default_depth(steps: int) -> int:
    """The depth for a pair whose shorter series has `steps` steps, unless another is given."""
    return max(1, int(math.log(steps)))


class Plan(NamedTuple):
    """A distance as the core takes it. No weights means one over each pair's depth, and no lags
    that each pair chooses its own."""

    hypothesis: Hypothesis
    weights: Sequence[float] | None
    depth: int | None
    lags: Sequence[int] | None
    heldout: bool
    symbolic: bool


class InputKeywords(TypedDict, total=False):
    """The fields of `Options` that every procedure takes, for editors and type checkers."""

    time_axis: int | None
    time_column: Hashable
    nan_policy: str
    sfreq: float | None
    n_jobs: int | None
    progress: Reporter | None


class WindowKeywords(InputKeywords, total=False):
    """Those, and the lengths and spacings of windows."""

    depth: int | None
    lags: Lags | None


class OptionKeywords(WindowKeywords, total=False):
    """All fields of `Options`, likewise."""

    hypothesis: Hypothesis | None
    weights: Weights | None
    standardize: bool
    estimate: str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword options of `distance` and of everything built on it.

    A result's `options` say what ran, with None for an option that played no part. Passing them
    back, as `**result.options`, repeats it. As a keyword, None asks for the function's default.

    Parameters
    ----------
    hypothesis : Hypothesis
        The class of functions; `Halfspace()` by default.
    weights : {"geometric", "slow_geometric", "inverse_square", "uniform"}, sequence or callable
        The weight of window length k: 2^-k, 0.1 * 0.9^(k-1), 1/k^2, 1/depth, the k-th value, or a
        function of k.
    depth : int, optional
        The longest window, at most 1,000. By default the floor of the logarithm of each pair's
        shorter length, less if its gaps leave no such window; or the number of weights, if they are
        a sequence.
    lags : sequence of int or "auto"
        Spacings between a window's steps. The distance is the mean over them. "auto" covers the
        time scales of each pair: the powers of 4 that fit its length, and the spacing at which its
        correlations differ most.
    standardize : bool
        Z-score each channel of each series first, to compare dynamics alone.
    estimate : {"plugin", "heldout"}
        "plugin" fits and scores on the same windows. "heldout" fits on one half of each series and
        scores on the other, both ways, which removes the upward bias on short series.
    time_axis : {None, -1, 0, -2}
        -1 confirms that time comes last. 0 and -2 say that it comes before the channels (or, in a
        two-dimensional collection, before the series).
    time_column : column name or False, optional
        The column or index level of a frame that holds time. By default it is found by its type or
        its name. False makes every column a channel.
    nan_policy : {"omit", "raise"}
        "omit" reads NaN, masked entries and nulls as gaps: windows that touch one are not counted.
        "raise" raises `ValueError`.
    sfreq : float, optional
        Steps per second, if the input does not say. It labels results, and changes no value.
    n_jobs : int or None
        The number of threads. -1 means all cores that affinity, a container and `OMP_NUM_THREADS`
        allow, -2 all but one, and None one.
    progress : bool or callable, optional
        Whether to show a bar; by default, on long interactive runs. A callable gets
        `(done, total)` instead.
    """

    hypothesis: Hypothesis | None = Halfspace()  # noqa: RUF009
    weights: Weights | None = "geometric"
    depth: int | None = None
    lags: Lags | None = (1,)
    standardize: bool = False
    estimate: str | None = "plugin"
    time_axis: int | None = None
    time_column: Hashable = None
    nan_policy: str = "omit"
    sfreq: float | None = None
    n_jobs: int | None = -1
    progress: Reporter | None = None

    def __post_init__(self) -> None:
        if (
            not isinstance(self.hypothesis, Hypothesis | None)
            or type(self.hypothesis) is Hypothesis
        ):
            raise TypeError(
                f"hypothesis must be a value such as teledist.Halfspace(), not {self.hypothesis!r}"
            )
        if self.depth is not None:
            self._set_field(
                "depth", validation.validate_integer("depth", self.depth, 1, _core.MAX_DEPTH)
            )
        self._check_weights()
        if isinstance(self.lags, str):
            validation.validate_choice("lags", self.lags, ("auto",))
        elif self.lags is not None:
            lags = (
                [self.lags]
                if isinstance(self.lags, Integral)
                else _validate_sequence("lags", self.lags)
            )
            self._set_field(
                "lags",
                tuple(validation.validate_integer("lags", x, 1, _core.MAX_STEPS) for x in lags),
            )
        self._set_field("standardize", validation.validate_flag("standardize", self.standardize))
        if self.estimate is not None:
            validation.validate_choice("estimate", self.estimate, ("plugin", "heldout"))
        if self.time_axis is not None:
            validation.validate_integer("time_axis", self.time_axis, -2, 0)
        if self.time_column is True or not isinstance(self.time_column, Hashable):
            raise TypeError(
                f"time_column must be a column's name, False or None, not {self.time_column!r}"
            )
        validation.validate_choice("nan_policy", self.nan_policy, ("omit", "raise"))
        if self.sfreq is not None:
            self._set_field("sfreq", validation.validate_number("sfreq", self.sfreq))
        if (
            self.n_jobs is not None
            and validation.validate_integer("n_jobs", self.n_jobs, -4096, 4096) == 0
        ):
            raise ValueError("n_jobs must not be 0; use -1 for all cores")
        if self.progress is not None and not callable(self.progress):
            self._set_field("progress", validation.validate_flag("progress", self.progress))

    def __getstate__(self) -> dict[str, Any]:
        # A callback serves only the finished run, and may not pickle.
        return {**vars(self), "progress": None} if callable(self.progress) else vars(self)

    def _set_field(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_weights(self) -> None:
        if isinstance(self.weights, str):
            validation.validate_choice("weights", self.weights, _NAMED_WEIGHTS)
        elif self.weights is not None and not callable(self.weights):
            weights = _validate_weights(_validate_sequence("weights", self.weights))
            self._set_field("weights", weights)
            if self.depth is None:
                count = validation.validate_integer(
                    "the number of weights", len(weights), 1, _core.MAX_DEPTH
                )
                self._set_field("depth", count)
            elif len(weights) < self.depth:
                raise ValueError(f"weights has {len(weights)} values, but depth is {self.depth}")

    @classmethod
    def parse(
        cls, given: Mapping[str, Any], *, unused: Iterable[str] = (), **defaults: Any
    ) -> Self:
        """Validate the keywords `given`. Those in `unused` could have no effect, and raise
        TypeError.
        """
        given = select_given_options(given)
        for name in given:
            if name in unused:
                raise TypeError(f"the option {name!r} has no effect here; leave it out")
            if name not in OPTION_NAMES:
                from difflib import get_close_matches

                close = get_close_matches(name, OPTION_NAMES, 1)
                known = ", ".join(OPTION_NAMES)
                hint = f"did you mean {close[0]!r}?" if close else f"the options are {known}"
                raise TypeError(f"unknown option {name!r}; {hint}")
        unused_defaults = {name: None for name in unused if name in PROCEDURE_DEFAULTS}
        return cls(**{**unused_defaults, **defaults, **given})

    def keys(self) -> list[str]:
        """The names of the options, so that `**options` passes them on."""
        return [option.name for option in fields(self)]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def without_progress(self) -> Self:
        """The same options, for a subtask that reports no progress."""
        silent = object.__new__(type(self))
        vars(silent).update(vars(self), progress=False)
        return silent

    @property
    def chosen_lags(self) -> tuple[int, ...] | None:
        """The lags, if they are listed."""
        return self.lags if isinstance(self.lags, tuple) else None

    @property
    def threads(self) -> int:
        """The number of threads that `n_jobs` stands for."""
        if self.n_jobs is None or self.n_jobs > 0:
            return int(self.n_jobs or 1)
        return max(1, resources.get_core_count() + 1 + int(self.n_jobs))

    def series(self, **named: Any) -> list[Collection]:
        """Read single series that are to be compared."""
        options = ReadOptions(self.time_axis, self.time_column)
        return self._prepare_collections(
            [read_series(x, name, options) for name, x in named.items()], options
        )

    def collections(self, like: Collection | None = None, **named: Any) -> list[Collection]:
        """Read collections that are to be compared, with each other or with the schema `like`."""
        options = ReadOptions(self.time_axis, self.time_column, like)
        return self._prepare_collections(
            [read_collection(x, name, options) for name, x in named.items()], options
        )

    def _prepare_collections(
        self, collections: list[Collection], options: ReadOptions
    ) -> list[Collection]:
        collections = reconcile_collections(collections, options, self.nan_policy, self.sfreq)
        if self.standardize and collections[0].alphabet:
            raise ValueError(
                f"standardize has no meaning for {collections[0].name}, which holds symbols"
            )
        return [x.standardize() for x in collections] if self.standardize else collections

    def get_depth(self, steps: int) -> int:
        """The depth of a pair whose shorter series has `steps` steps."""
        return self.depth or get_default_depth(max(steps, 1))

    def get_span(self, steps: int) -> int:
        """The number of steps that such a pair's longest window covers."""
        return (self.get_depth(steps) - 1) * max(self.chosen_lags or [1]) + 1

    def fix_for(self, *collections: Collection) -> Options:
        """These options, made the same for all pairs: the depth is that of the shortest series."""
        extents = [self._measure_runs(collection) for collection in collections]
        steps, run_length = (min(map(min, pairs)) for pairs in zip(*extents, strict=True))
        fixed = replace(self, depth=self._limit_depth(steps, run_length))
        for collection, extent in zip(collections, extents, strict=True):
            fixed._check_runs(collection, extent, steps)
        if self.hypothesis is None:
            return fixed
        joined = collections[0] if len(collections) == 1 else join_collections(collections)
        return replace(fixed, hypothesis=self.hypothesis._fix_parameters(joined))

    def make_plan(self, x: Collection, y: Collection | None = None) -> Plan:
        """Describe the distance within `x`, or between `x` and `y`, if their windows exist."""
        collections = [x] if y is None else [x, y]
        extents = [self._measure_runs(collection) for collection in collections]
        observed = [steps for steps, _ in extents]
        steps = sorted(observed[0])[-2:][0] if y is None else min(map(max, observed))
        for collection, extent in zip(collections, extents, strict=True):
            self._check_runs(collection, extent, steps)
        weights = self.get_weights(self.get_depth(steps))
        heldout, symbolic = self.estimate == "heldout", x.alphabet is not None
        lags = None if self.lags == "auto" else self.chosen_lags or (1,)
        return Plan(self.hypothesis or Halfspace(), weights, self.depth, lags, heldout, symbolic)

    def get_weights(self, depth: int) -> Sequence[float] | None:
        """The weights of the lengths up to `depth`, or None for uniform ones."""
        rule = _NAMED_WEIGHTS[self.weights] if isinstance(self.weights, str) else self.weights
        if not callable(rule):
            return rule and rule[:depth]
        weights = [rule(length) for length in range(1, depth + 1)]
        return weights if isinstance(self.weights, str) else _validate_weights(weights)

    def _measure_runs(self, collection: Collection) -> tuple[list[int], list[int]]:
        """Each series' observed steps, and the longest gap-free run in each of its fitted parts."""
        parts = 2 if self.estimate == "heldout" else 1
        if not collection.gaps:
            return collection.lengths.tolist(), (collection.lengths // parts).tolist()
        # The search needs all channels of a step. Counts need only one.
        is_gap = np.all if self.hypothesis is None else np.any
        observed, run_lengths = [], []
        for series in collection:
            gaps = np.flatnonzero(is_gap(np.isnan(series), axis=0))
            steps = series.shape[1] - len(gaps)
            edges = np.concatenate([[0], gaps - np.arange(len(gaps)), [steps]])
            halves = [edges.clip(max=steps // 2), edges.clip(min=steps // 2)] if parts == 2 else []
            observed.append(steps)
            run_lengths.append(min(int((part[1:] - part[:-1]).max()) for part in halves or [edges]))
        return observed, run_lengths

    def get_max_depths(self, collection: Collection) -> list[int]:
        """The greatest depth at which each series has a window."""
        lag = max(self.chosen_lags or [1])
        return [(run_length - 1) // lag + 1 for run_length in self._measure_runs(collection)[1]]

    def _limit_depth(self, steps: int, run_length: int) -> int:
        """`get_depth`, lowered to fit `run_length` unless a depth or a lag was given."""
        if self.depth or max(self.chosen_lags or [1]) > 1:
            return self.get_depth(steps)
        return max(1, min(self.get_depth(steps), run_length))

    def check_windows(self, collection: Collection, partner_steps: int) -> None:
        """Raise ValueError if a series has no window, when paired with one of `partner_steps`."""
        self._check_runs(collection, self._measure_runs(collection), partner_steps)

    def _check_runs(
        self, collection: Collection, extents: tuple[list[int], list[int]], partner_steps: int
    ) -> None:
        lag, pairs = max(self.chosen_lags or [1]), list(zip(*extents, strict=True))
        halves = ", once in each half for estimate='heldout'" * (self.estimate == "heldout")
        for steps, run_length in sorted(set(pairs)):
            depth = self._limit_depth(min(steps, partner_steps), run_length)
            span = (depth - 1) * lag + 1
            if run_length >= span:
                continue
            index = pairs.index((steps, run_length))
            name = collection.get_label(index)
            window = f"a window of depth {depth} at lag {lag} spans {span}{halves}"
            if steps == 0:
                channel_index = int(np.isnan(collection[index]).sum(axis=1).argmax())
                channel = collection.columns[channel_index] if collection.columns else channel_index
                raise ValueError(
                    f"{name} has no complete step: at each one, some channel has a gap. "
                    f"Leave out the channels that are mostly gaps, such as {channel!r}"
                )
            if steps < collection.lengths[index]:
                raise ValueError(
                    f"{name} is too short between its gaps: it has runs of at most {run_length} "
                    f"step(s){' in one half' if halves else ''}, but {window}. Lower depth or lags"
                )
            raise ValueError(
                f"{name} is too short: it has {steps} step(s), but {window}. Lower depth or lags"
            )


@dataclass(frozen=True, kw_only=True)
class SketchOptions(Options):
    """The options of a procedure that compared sketches. `sketch` is its argument of that name."""

    lags: Lags | None = "auto"
    sketch: Any = True

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if callable(getattr(self.sketch, "progress", None)):
            return {**state, "sketch": copy.copy(self.sketch).set_params(progress=None)}
        return state


OPTION_NAMES = tuple(option.name for option in fields(Options))


def select_given_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that differ from a function's default."""
    return {
        name: value
        for name, value in keywords.items()
        if not (value is None and name in OPTION_NAMES and name != "n_jobs")
        and not (name == "standardize" and value is False)
        and not (name == "nan_policy" and str(value) == "omit")
    }


def _validate_sequence(name: str, values: Any) -> list[Any]:
    if isinstance(values, (str, bytes, Mapping, Set)) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a sequence of numbers, not {values!r}")
    if not 0 < len(values) <= 100_000:
        raise ValueError(f"{name} must have from 1 to 100,000 values, not {len(values):,}")
    return list(values)


def _validate_weights(values: Iterable[object]) -> tuple[float, ...]:
    weights = tuple(validation.validate_number("weights", value, closed=True) for value in values)
    if not 0 < sum(weights) < math.inf:
        raise ValueError("weights must have a positive, finite sum")
    return weights
