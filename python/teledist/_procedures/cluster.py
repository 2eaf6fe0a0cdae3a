"""Clustering series by the process that generated them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from .._distance.length_bias import LengthBias, find_short_series
from .._distance.pairwise import matrix
from .._input.collection import Collection, Floats, Integers
from .._options import OPTION_NAMES, PROCEDURE_DEFAULTS, SEARCH_OPTIONS, OptionKeywords, Options
from .._sketch.aligned import AlignedSketch
from .._utils import validation
from .._utils.progress import Progress
from .._utils.signatures import keywords
from .._utils.warnings import InconclusiveWarning, warn
from .graph import add_spectral_distances
from .homogeneity import get_paper_threshold
from .partition import (
    LINKAGES,
    cluster_farthest_points,
    cut_linkage,
    find_nearest_selected,
    get_entries,
    looks_like_distances,
    partition,
    partition_excluding,
    read_condensed,
)
from .reference_index import (
    ReferenceIndex,
    fit_reference_index,
    resolve_options,
    with_execution_options,
)
from .top_down import top_down

_METHODS = (*LINKAGES, "farthest", "spectral", "test", "threshold")
# A short series may form its own cluster only if its nearest neighbour is _MIN_NULL_RATIO null
# distances away. One under _MIN_STEP_COUNT may not, unless such series exceed
# _MAX_TOO_SHORT_FRACTION of the collection.
_MIN_NULL_RATIO, _MIN_STEP_COUNT, _MAX_TOO_SHORT_FRACTION = 3.0, 128, 0.05
# The method "test" needs no matrix. One is computed for plots up to this number of series.
_MAX_PLOTTED_SERIES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class ClusterResult:
    """The outcome of `cluster`.

    Attributes
    ----------
    labels : ndarray of int
        Clusters are numbered from 0 in the order of their first series.
    method : str
    linkage : ndarray or None
        The tree in SciPy's format, for the methods that build one. Ward's is that of the roots of
        the distances, for which it is valid.
    distances : ndarray or None
        The condensed matrix that was clustered. The method "test" clusters none, and keeps that
        of the default sketch for up to 2,000 series. "farthest" under the search needs few of
        the distances, and computes the matrix when it is first read.
    conclusive : bool
        False if the number of clusters was to be found, and some series were too short to test.
    sketched : bool
        Whether those distances are between sketches.
    options : Options or None
        What ran: passed back with the same other arguments, they repeat it. None for a
        precomputed matrix.
    names : tuple or None
        The series' names, if `X` has any.
    """

    labels: Integers
    method: str
    linkage: Floats | None = None
    _distances: Floats | ReferenceIndex | None = None
    conclusive: bool = True
    sketched: bool = False
    options: Options | None = None
    names: tuple[object, ...] | None = None

    @cached_property
    def distances(self) -> Floats | None:
        """The condensed matrix."""
        stored_distances = self._distances
        return (
            stored_distances.compute_pairwise()
            if isinstance(stored_distances, ReferenceIndex)
            else stored_distances
        )

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.labels.max()) + 1

    def __repr__(self) -> str:
        labels = np.array2string(self.labels, threshold=40)
        suffix = "" if self.conclusive else ", conclusive=False"
        fields = f"n_clusters={self.n_clusters}, method={self.method!r}, labels={labels}{suffix}"
        return f"ClusterResult({fields})"


@keywords(OptionKeywords, Options, **PROCEDURE_DEFAULTS)
def cluster(
    X: Any,
    n_clusters: int | None = None,
    method: str | None = None,
    rng: Any = None,
    *,
    precomputed: bool = False,
    alpha: float = 0.01,
    threshold: float | None = None,
    sketch: Any = None,
    debias: bool = True,
    **options: Unpack[OptionKeywords],
) -> ClusterResult:
    """Group series that come from the same process.

    Parameters
    ----------
    X : array_like
        A collection, as for `pdist`; or a square or condensed distance matrix if `precomputed`.
    n_clusters : int, optional
        By default it is found by testing: a group is split in two while its series differ.
    method : str, optional
        "ward" (the default if `n_clusters` is given), "average", "complete", "spectral", or the
        paper's "single" and "farthest". Without `n_clusters`: "test" (the default) keeps the groups
        that testing found, and the paper's "threshold" joins series closer than `threshold`.
    rng : None, int or Generator
    precomputed : bool
    alpha : float
        The probability that testing splits any true cluster.
    threshold : float, optional
        For the paper's rule; n^(-1/8) by default, for the shortest length n.
    sketch : bool or TelescopeSketch, optional
        Whether to cluster sketches, or the paper's distance from a search per pair. By default
        sketches, which cluster real data far better; but the search for the paper's own methods,
        and if `hypothesis`, `weights` or `estimate` is given. The default sketch also compares
        aligned series, such as beats, quarter by quarter, and for "ward" by their graph of
        neighbours; a `TelescopeSketch` is used as it is.
    debias : bool
        If lengths differ, correct the upward bias of short series' distances. One that is within
        sampling noise of the others then joins its nearest, and changes no other label.
    **options
        See `Options`. A search has the depth of the shortest series and, except for the paper's
        threshold, the weights "slow_geometric". For sketches, `depth` and `lags` are those of
        `TelescopeSketch`.

    Returns
    -------
    ClusterResult

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used, or if an option could have no effect.

    Warns
    -----
    InconclusiveWarning
        If the number of clusters is to be found, and series are too short to be tested.

    See Also
    --------
    TelescopeClustering : The same as a scikit-learn estimator.
    plot.matrix : A plot of the result.

    References
    ----------
    D. Ryabko (2012), Reducing statistical time-series problems to kernel-based binary
    classification, hal-00675637.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(1000, phi, rng=i) for i, phi in enumerate([0, 0, 0.8, 0.8, 0])]
    >>> td.cluster(X, rng=0)
    ClusterResult(n_clusters=2, method='test', labels=[0 0 1 1 0])
    """
    return fit_clusters(
        X, n_clusters, method, rng, precomputed, alpha, threshold, sketch, debias, options
    )[0]


def fit_clusters(
    X: Any,
    n_clusters: int | None,
    method: str | None,
    rng: Any,
    precomputed: bool,
    alpha: float,
    threshold: float | None,
    sketch: Any,
    debias: bool,
    options: Mapping[str, Any],
    *,
    requires_index: bool = False,
) -> tuple[ClusterResult, ReferenceIndex | None]:
    """`cluster`, and an index of its series. `requires_index` builds one even if unused."""
    generator, alpha = (
        validation.make_generator(rng),
        validation.validate_number("alpha", alpha, 1e-6, 1),
    )
    debias = validation.validate_flag("debias", debias)
    if method is None:
        method = "test" if n_clusters is None else "ward"
    validation.validate_choice("method", method, _METHODS)
    if n_clusters is not None and method in ("test", "threshold"):
        raise ValueError(f"method={method!r} finds the number of clusters; leave n_clusters out")
    if threshold is not None and method != "threshold":
        raise TypeError("threshold has no effect unless method='threshold'")
    if sketch and (precomputed or method in ("test", "threshold")):
        raise TypeError(
            "sketch has no effect on a precomputed matrix, or on a method that finds n_clusters"
        )

    if validation.validate_flag("precomputed", precomputed):
        Options.parse(options, unused=OPTION_NAMES)
        distances, count = read_condensed(X, "X")
        if n_clusters is None and threshold is None:
            raise ValueError(
                "a precomputed matrix needs n_clusters, or method='threshold' with a threshold: "
                "testing for the number of clusters takes the series"
            )
        if n_clusters is None:
            return _cluster_by_threshold(
                distances, count, validation.validate_number("threshold", threshold)
            ), None
        return _cluster_distances(
            distances, count, _validate_cluster_count(n_clusters, count), method, generator
        ), None

    if method in ("test", "threshold"):
        parsed_options = Options.parse(
            options, unused=SEARCH_OPTIONS * (method == "test"), lags=None
        )
    else:
        is_paper_method = sketch is None and method in ("single", "farthest")
        parsed_options = resolve_options(
            False if is_paper_method else sketch, options, SEARCH_OPTIONS
        )
    (collection,) = parsed_options.collections(X=X)
    if parsed_options.time_axis is None and looks_like_distances(collection):
        raise ValueError(
            "X looks like a matrix of distances. Pass precomputed=True if it is one, or "
            "time_axis=-1 if its rows are series"
        )
    if method == "threshold":
        parsed_options, limit = (
            parsed_options.fix_for(collection),
            get_paper_threshold(threshold, collection),
        )
        result = _cluster_by_threshold(
            matrix(collection, None, parsed_options), len(collection), limit
        )
        return replace(result, options=parsed_options, names=collection.names), ReferenceIndex(
            parsed_options, collection
        )

    conclusive = True
    if n_clusters is None:
        labels, conclusive = top_down(collection, alpha, generator, parsed_options)
        if not conclusive:
            cause = "some series are too short for their autocorrelation to be tested"
            warn(f"{cause}, and are not split; pass n_clusters", InconclusiveWarning)
        if method == "test":
            model, stores_distances = None, len(collection) <= _MAX_PLOTTED_SERIES
            if stores_distances or requires_index:
                sketch_options = resolve_options(True, options, SEARCH_OPTIONS).without_progress()
                model = fit_reference_index(collection, sketch_options, debias, parts=True)
            stored_distances = model.compute_pairwise() if model and stores_distances else None
            return ClusterResult(
                labels,
                method,
                _distances=stored_distances,
                conclusive=conclusive,
                sketched=stored_distances is not None,
                options=parsed_options,
                names=collection.names,
            ), model
        n_clusters = int(labels.max()) + 1
    n_clusters = _validate_cluster_count(n_clusters, len(collection))
    model = fit_reference_index(collection, parsed_options, debias, parts=True)
    if method == "farthest" and model.sketch is None and not find_short_series(collection).any():
        result = _cluster_farthest_with_pruning(model, n_clusters)
    else:
        result = _cluster_series(collection, model, n_clusters, method, generator)
    sketched = model.sketch is not None
    return replace(
        result,
        conclusive=conclusive,
        sketched=sketched,
        options=model.options,
        names=collection.names,
    ), model


def _cluster_farthest_with_pruning(model: ReferenceIndex, n_clusters: int) -> ClusterResult:
    """Farthest-point clustering that prunes the distances above those to an earlier centre."""
    count = len(model.references)
    with Progress(model.options.progress, n_clusters * count) as progress:
        callbacks = map(progress.make_offset_callback, range(0, n_clusters * count, count))
        labels = cluster_farthest_points(
            count,
            n_clusters,
            lambda centre, limits: model.compute_bounded_row(centre, limits, next(callbacks)),
        )
    detached_index = with_execution_options(model.copy_references(), model.options.n_jobs, None)
    return ClusterResult(labels, "farthest", None, detached_index)


def _cluster_series(
    collection: Collection,
    model: ReferenceIndex,
    n_clusters: int,
    method: str,
    rng: np.random.Generator,
) -> ClusterResult:
    distances = model.compute_pairwise()
    excluded_mask = _find_excluded_series(collection, distances, model.bias)
    if method == "ward" and isinstance(model.sketch, AlignedSketch):
        add_spectral_distances(distances, n_clusters, excluded_mask)
    if excluded_mask.any() and len(collection) - excluded_mask.sum() >= max(n_clusters, 2):
        labels, linkage = partition_excluding(excluded_mask, distances, n_clusters, method, rng)
        return ClusterResult(labels, method, linkage, distances)
    return _cluster_distances(distances, len(collection), n_clusters, method, rng)


def _find_excluded_series(
    collection: Collection, distances: Floats, bias: LengthBias | None
) -> NDArray[np.bool_]:
    """A mask of the short series that sampling noise alone could isolate as a cluster."""
    short = find_short_series(collection)
    if bias is None or not short.any():
        return np.zeros_like(short)
    nearest_indices = np.flatnonzero(~short)[find_nearest_selected(~short, distances, 1)[:, 0]]
    nearest_distances = get_entries(distances, len(short), np.arange(len(short)), nearest_indices)
    too_short_mask = short & (collection.observed < _MIN_STEP_COUNT)
    are_rare = too_short_mask.sum() <= max(1, _MAX_TOO_SHORT_FRACTION * len(short))
    excluded_mask: NDArray[np.bool_] = (too_short_mask & are_rare) | (
        short & (nearest_distances < _MIN_NULL_RATIO * bias.compute_null_distances())
    )
    return excluded_mask


def _validate_cluster_count(n_clusters: int, series: int) -> int:
    if validation.validate_integer("n_clusters", n_clusters) > series:
        raise ValueError(f"n_clusters is {n_clusters}, but X has only {series} series")
    return int(n_clusters)


def _cluster_distances(
    distances: Floats, count: int, n_clusters: int, method: str, rng: np.random.Generator
) -> ClusterResult:
    labels, linkage = partition(distances, count, n_clusters, method, rng)
    return ClusterResult(labels, method, linkage, distances)


def _cluster_by_threshold(distances: Floats, count: int, threshold: float) -> ClusterResult:
    """The connected components of the pairs that are at most `threshold` apart."""
    labels, linkage = partition(distances, count, 1, "single", np.random.default_rng(0))
    if linkage is not None:
        labels = cut_linkage(linkage, 1 + int((linkage[:, 2] > threshold).sum()))
    return ClusterResult(labels, "threshold", linkage, distances)
