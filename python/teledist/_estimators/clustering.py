"""`cluster` as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .._input.collection import Collection, Integers
from .._input.containers import is_frame
from .._procedures.cluster import fit_clusters
from .._procedures.reference_index import with_execution_options
from .base import DistanceEstimator


@dataclass(repr=False, eq=False)
class TelescopeClustering(ClusterMixin, DistanceEstimator):  # type: ignore[misc]
    """Groups series that come from the same process.

    Takes the parameters of `cluster`, with `random_state` for `rng`. By default that is 0, and
    `n_jobs` one core.

    Attributes
    ----------
    labels_ : ndarray of int
    n_clusters_ : int
    linkage_ : ndarray or None
    result_ : ClusterResult

    See Also
    --------
    cluster : The same as a function.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(500, phi, rng=i) for i, phi in enumerate([-0.6, 0.6, 0.6])]
    >>> model = td.TelescopeClustering(n_clusters=2).fit(X)
    >>> model.labels_, model.predict([td.processes.ar(800, 0.6, rng=3)])
    (array([0, 1, 1]), array([1]))
    """

    n_clusters: int | None = None
    _: KW_ONLY
    method: str | None = None
    precomputed: bool = False
    alpha: float = 0.01
    threshold: float | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a collection, or a square or condensed distance matrix if `precomputed`."""
        if not self.precomputed or np.ndim(X) > 1:
            X = self._inspect(X, fitting=True)
        # `cluster` reads a square frame by rows itself, and checks that it holds no distances.
        is_tall = is_frame(X) and X.shape[0] > X.shape[1] and not self.precomputed
        options = self._given_options(X if is_tall else None)
        if self.precomputed:
            del options["n_jobs"]
        self.result_, model = fit_clusters(
            X,
            self.n_clusters,
            self.method,
            self.random_state,
            self.precomputed,
            self.alpha,
            self.threshold,
            self.sketch,
            self.debias,
            options,
            requires_index=True,
        )
        self._model = model and with_execution_options(model, self.n_jobs, None).copy_references()
        self.labels_, self.linkage_ = self.result_.labels, self.result_.linkage
        self.n_clusters_ = self.result_.n_clusters
        return self

    def _get_schema(self) -> Collection | None:
        return None if self._model is None else self._model.get_schema()

    def predict(self, X: Any) -> Integers:
        """The cluster of the fitted series nearest to each series of a collection.

        If `precomputed`, `X` has a row per new series, of its distances to the fitted ones.
        """
        check_is_fitted(self, "labels_")
        if self._model is None:
            return self.labels_[_nearest_columns(X, len(self.labels_))]
        queries = self._read(X, like=self._model.get_schema())
        _, nearest = with_execution_options(self._model, self.n_jobs, self.progress).find_neighbors(
            queries, 1
        )
        return self.labels_[nearest[:, 0]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.precomputed
        return tags


def _nearest_columns(X: Any, fitted: int) -> Integers:
    if np.shape(X)[1:] != (fitted,):
        raise ValueError(
            f"X has shape {np.shape(X)}, but with precomputed=True it needs a row per new series, "
            f"of its distances to the {fitted} fitted series"
        )
    nearest: Integers = check_array(X, ensure_non_negative=True, input_name="X").argmin(axis=1)
    return nearest
