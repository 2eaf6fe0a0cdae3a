"""The distance between two series, and matrices of distances."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from .. import _core
from .._input.collection import Collection, Floats, Integers
from .._options import OptionKeywords, Options, Plan
from .._utils.progress import Progress
from .._utils.signatures import keywords
from .._utils.warnings import UnfinishedWarning, warn
from . import custom_classes
from .explanation import Explanation, Witness
from .neighbors import find_nearest_neighbors
from .output import Execution, MatrixOutputKeywords, MatrixOutputOptions

# The number of values, summed over pairs, that the default search processes in a few seconds.
_VALUES_PER_TILE = 2e7
# Smaller tiles would prepare each series too often, and larger ones take much memory.
_MIN_TILE_SIZE, _MAX_TILE_SIZE = 4, 1024


class MatrixKeywords(OptionKeywords, MatrixOutputKeywords, total=False):
    """The keywords of `pdist` and `cdist`."""


@keywords(OptionKeywords, Options)
def distance(x: Any, y: Any, **options: Unpack[OptionKeywords]) -> float:
    """The telescope distance between the processes that generated two series.

    Parameters
    ----------
    x, y : array_like
        Series of shape (time,) or (channels, time), or data frames with time in their rows. Their
        lengths may differ.
    **options
        See `Options`.

    Returns
    -------
    float
        From 0 to the sum of the weights, for classes of sets.

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used. The message names it, and the cause.

    See Also
    --------
    explain : The distance with its summands.
    pdist, cdist : Many pairs, each series prepared once.

    References
    ----------
    D. Ryabko (2012), Reducing statistical time-series problems to kernel-based binary
    classification, hal-00675637.

    Examples
    --------
    >>> import teledist as td
    >>> x, y, z = (td.processes.ar(2000, phi, rng=i) for i, phi in enumerate([0.1, 0.1, 0.8]))
    >>> td.distance(x, y) < td.distance(x, z)
    True
    """
    parsed_options = Options.parse(options)
    first, second = parsed_options.series(x=x, y=y)
    return float(matrix(first, second, parsed_options)[0, 0])


@keywords(OptionKeywords, Options)
def explain(x: Any, y: Any, **options: Unpack[OptionKeywords]) -> Explanation:
    """The distance between two series, with each of its summands.

    Takes the arguments of `distance`.

    Returns
    -------
    Explanation

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used. The message names it, and the cause.

    See Also
    --------
    plot.terms, plot.witness : Plots of the summands.

    Examples
    --------
    >>> import teledist as td
    >>> td.explain([0, 1] * 50, [0, 0, 1, 1] * 25, depth=2)
    Explanation(distance=0.0631313)
    lag    k    weight      term
      1    1       0.5    0.0000  exact
      1    2      0.25    0.2525
    """
    parsed_options = Options.parse(options)
    first, second = parsed_options.series(x=x, y=y)
    return explain_pair(first, second, parsed_options)


def explain_pair(first: Collection, second: Collection, parsed_options: Options) -> Explanation:
    """`explain`, for series that have been read."""
    plan = parsed_options.make_plan(first, second)
    with Progress(parsed_options.progress, 1) as progress:
        total, rows = _select_backend(plan).explain(
            first, second, plan, (parsed_options.threads, progress)
        )

    def get_column(name: str) -> Any:
        return np.array([row[name] for row in rows])

    _warn_if_unfinished(int(not get_column("converged").all()))
    return Explanation(
        distance=total,
        terms=get_column("value"),
        weights=get_column("weight"),
        lengths=get_column("length"),
        lags=get_column("lag"),
        exact=get_column("exact"),
        witnesses=tuple(
            row["witness"] and Witness._from_core(row["witness"], first.channels, row["length"])
            for row in rows
        ),
        upper_bounds=get_column("upper"),
        witnessed=get_column("witnessed"),
        limits=tuple(row["limit"] for row in rows),
        converged=get_column("converged"),
        approximate=get_column("approximate"),
        objectives=get_column("objective"),
        alphabet=first.alphabet,
        options=parsed_options,
    )


@keywords(MatrixKeywords, Options, MatrixOutputOptions)
def pdist(X: Any, **options: Unpack[MatrixKeywords]) -> Floats:
    """The distances between all pairs in a collection, condensed in SciPy's order.

    Parameters
    ----------
    X : array_like
        Shape (series, time) or (series, channels, time), or a list of series of any lengths.
    **options
        See `Options`; and `MatrixOutputOptions` for `dtype`, `out`, `checkpoint`, `client` and
        `tile_size`.

    Returns
    -------
    ndarray of shape (n * (n - 1) / 2,)
        For n series. Each entry has the bits of `distance`.

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used. The message names it, and the cause.
    MemoryError
        At once, if the matrix cannot fit and no `out` is given.

    See Also
    --------
    cdist : Between two collections.
    TelescopeSketch.pdist : A far faster distance, for large collections.

    Examples
    --------
    >>> import teledist as td
    >>> from scipy.spatial.distance import squareform
    >>> X = [td.processes.ar(500 + 100 * i, 0.5, rng=i) for i in range(4)]
    >>> squareform(td.pdist(X)).shape
    (4, 4)
    """
    output_options, rest = MatrixOutputOptions.split_keywords(options)
    parsed_options = Options.parse(rest)
    (collection,) = parsed_options.collections(X=X)
    return matrix(collection, None, parsed_options, output_options)


@keywords(MatrixKeywords, Options, MatrixOutputOptions)
def cdist(X: Any, Y: Any, **options: Unpack[MatrixKeywords]) -> Floats:
    """The distance from each series of `X` to each of `Y`.

    Takes collections and options as `pdist` does.

    Returns
    -------
    ndarray of shape (len(X), len(Y))

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used. The message names it, and the cause.

    See Also
    --------
    pdist : Within one collection.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(1000, phi, rng=0) for phi in (-0.5, 0.5)]
    >>> td.cdist([td.processes.ar(3000, 0.5, rng=1)], X).argmin(axis=1)
    array([1])
    """
    output_options, rest = MatrixOutputOptions.split_keywords(options)
    parsed_options = Options.parse(rest)
    first, second = parsed_options.collections(X=X, Y=Y)
    return matrix(first, second, parsed_options, output_options)


@keywords(OptionKeywords, Options)
def kneighbors(
    X: Any, Y: Any, n_neighbors: int = 1, **options: Unpack[OptionKeywords]
) -> tuple[Floats, Integers]:
    """The series of `Y` that are nearest to each series of `X`.

    The answer is that of `cdist`, to the bit. But a pair is pruned once its first terms show
    that it is too far apart, which saves most of the work if the series differ.

    Parameters
    ----------
    X, Y : array_like
        Collections, as for `pdist`.
    n_neighbors : int
    **options
        See `Options`.

    Returns
    -------
    distances, indices : ndarray of shape (len(X), n_neighbors)
        The nearest first, and ties by index.

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used. The message names it, and the cause.

    See Also
    --------
    TelescopeSketch.kneighbors : The same under a far faster distance.

    Examples
    --------
    >>> import teledist as td
    >>> Y = [td.processes.ar(1000, phi, rng=0) for phi in (-0.5, 0, 0.5)]
    >>> td.kneighbors([td.processes.ar(3000, 0.6, rng=1)], Y, 2)[1]
    array([[2, 1]])
    """
    parsed_options = Options.parse(options)
    queries, references = parsed_options.collections(X=X, Y=Y)
    # The plan depends on the whole job, so it is fixed and validated before chunking.
    plan = parsed_options.make_plan(queries, references)

    def compute_chunk(x: Collection, y: Collection, chunk_options: Options) -> Floats:
        return _compute_matrix(
            _SeriesMetric(plan, NeighborQuery(n_neighbors)),
            x,
            y,
            chunk_options,
            MatrixOutputOptions(),
        )

    return find_nearest_neighbors(queries, references, n_neighbors, compute_chunk, parsed_options)


class NeighborQuery(NamedTuple):
    """Which distances between two collections are needed. Any other may come back as infinity."""

    neighbor_count: int
    """The number of smallest distances that each row needs, with their ties."""
    pruning_bounds: Floats = np.empty(0)
    """Larger distances are not needed. Flat, or empty for no bounds."""
    corrections: Floats = np.empty(0)
    """The most that is subtracted from each squared distance first. Flat, or empty for none."""


def matrix(
    x: Collection,
    y: Collection | None,
    options: Options,
    output_options: MatrixOutputOptions = MatrixOutputOptions(),
    query: NeighborQuery | None = None,
) -> Floats:
    """The distances within `x`, condensed, or between `x` and `y`."""
    return _compute_matrix(
        _SeriesMetric(options.make_plan(x, y), query), x, y, options, output_options
    )


def _compute_matrix(
    metric: _SeriesMetric,
    x: Collection,
    y: Collection | None,
    options: Options,
    output_options: MatrixOutputOptions,
) -> Floats:
    out = output_options.prepare_array(x, y)
    unfinished = output_options.fill_matrix(out, metric, x, y, options)
    _warn_if_unfinished(unfinished)
    return out


@dataclass(frozen=True)
class _SeriesMetric:
    plan: Plan
    query: NeighborQuery | None = None

    def fill(self, x: Collection, y: Collection | None, out: Floats, execution: Execution) -> int:
        if _select_backend(self.plan) is custom_classes:
            return custom_classes.matrix(x, y, self.plan, out, execution)
        return _core.matrix(x, y, self.plan, out, execution, self.query)

    def choose_tile_size(self, x: Collection) -> int:
        """The side of a tile that takes a core a few seconds."""
        work = len(x.values) / len(x) * len(self.plan.lags or range(4)) * self.plan.hypothesis._cost
        return min(max(int((_VALUES_PER_TILE / work) ** 0.5), _MIN_TILE_SIZE), _MAX_TILE_SIZE)

    def get_identity(self) -> object:
        return self.plan.hypothesis._get_identity(), *self.plan[1:]

    def get_identity_v1(self) -> object:
        if self.plan.symbolic and _select_backend(self.plan) is custom_classes:
            # Release 0.1 gave such a class the whole collection's symbols, so its tiles differ.
            return self._get_plan_identity(), "symbols of the pair"
        return self._get_plan_identity()

    def _get_plan_identity(self) -> object:
        from joblib import wrap_non_picklable_objects

        # By value, so that lambdas work, and with the code of a function that pickles by name.
        code = getattr(getattr(self.plan.hypothesis, "function", None), "__code__", None)
        if code is None:
            return tuple(self.plan)
        constants = [value for value in code.co_consts if not isinstance(value, type(code))]
        return (
            wrap_non_picklable_objects(self.plan.hypothesis),
            self.plan[1:],
            code.co_code,
            constants,
        )


def _select_backend(plan: Plan) -> Any:
    """The module that computes the terms of the plan's hypothesis class."""
    return custom_classes if isinstance(plan.hypothesis, custom_classes.PythonHypothesis) else _core


def _warn_if_unfinished(pair_count: int) -> None:
    if pair_count:
        message = (
            f"a solver exhausted its budget for {pair_count:,} pair(s), whose distances may be too "
            "low; explain() shows the terms and their bounds. An exact search goes further with "
            "Halfspace(budget=...)"
        )
        warn(message, UnfinishedWarning)
