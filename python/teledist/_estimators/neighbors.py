"""Nearest neighbours under the telescope distance: the three-sample rule for many classes."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._distance.neighbors import validate_neighbor_count
from .._input.collection import Collection, Floats, Integers
from .._procedures.reference_index import (
    fit_reference_index,
    resolve_options,
    with_execution_options,
)
from .._procedures.three_sample import SEARCH_SELECTING_OPTIONS
from .._sketch.sketch import Sketch
from .._utils import validation
from .base import DistanceEstimator, check_target_count, class_labels, numeric_targets, seed
from .sketch import TelescopeSketch


@dataclass(repr=False, eq=False)
class _Neighbors(DistanceEstimator):
    n_neighbors: int = 1
    _: KW_ONLY
    vote: str = "uniform"

    def _get_schema(self) -> Collection:
        return self._schema

    def _remember(self, X: Any, targets: Any) -> None:
        collection = self._read(X)
        check_target_count(collection, targets)
        validate_neighbor_count(self.n_neighbors, len(collection))
        validation.validate_choice("vote", self.vote, ("uniform", "distance"))
        options = resolve_options(self.sketch, self._given_options(), SEARCH_SELECTING_OPTIONS)
        model = fit_reference_index(collection, options, self.debias, seed(self.random_state))
        model = with_execution_options(model, self.n_jobs, None)
        self._model, self._schema = model.copy_references(), collection.get_schema()
        self.options_ = model.options

    @property
    def sketch_(self) -> TelescopeSketch | None:
        """The fitted sketch whose counts are compared; None under the search."""
        check_is_fitted(self, "options_")
        sketch = self._model.sketch
        return TelescopeSketch._from_fitted(sketch, self) if isinstance(sketch, Sketch) else None

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[Floats, Integers]:
        """Find the training series nearest to each series of a collection.

        Returns
        -------
        distances, indices : ndarray of shape (len(X), n_neighbors)
            The nearest first, and ties by index.
        """
        check_is_fitted(self, "options_")
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        queries = self._read(X, like=self._schema)
        return with_execution_options(self._model, self.n_jobs, self.progress).find_neighbors(
            queries, count
        )

    def _votes(self, X: Any) -> tuple[Floats, Integers]:
        """Each neighbour's share of the vote, and its index."""
        distances, indices = self.kneighbors(X)
        votes = np.ones_like(distances)
        if self.vote == "distance":
            # Relative to the nearest, so that copies, if there are any, get the whole vote.
            np.divide(distances[:, :1], distances, out=votes, where=distances > 0)
        return votes / votes.sum(axis=1, keepdims=True), indices


class TelescopeKNNClassifier(ClassifierMixin, _Neighbors):  # type: ignore[misc]
    """Classifies a series by the training series nearest to it.

    The fields of `Options` are parameters too, as in `three_sample`, but `n_jobs` defaults to one
    core.

    Parameters
    ----------
    n_neighbors : int
    vote : {"uniform", "distance"}
        Whether neighbours count equally, or by the inverse of their distance.
    sketch : bool or TelescopeSketch, optional
        Whether to compare sketches, or the paper's distance from a search per pair. By default
        sketches, which are far faster and see more, unless `hypothesis`, `weights`, `estimate`,
        `depth` or a list of `lags` is given.
    debias : bool
        If training series differ in length, make up for short ones looking far from everything.
    random_state : int, None, Generator or RandomState
        Draws the filters of the default sketch, or the pairs on which `debias` measures the search.

    Attributes
    ----------
    classes_ : ndarray
    options_ : Options
        The distance that is used.

    See Also
    --------
    three_sample : The same rule for two references.
    TelescopeClassifier : More accurate, given several series of each class.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(500, phi, rng=i) for i, phi in enumerate([-0.6, 0.6, 0.6])]
    >>> td.TelescopeKNNClassifier().fit(X[:2], ["rough", "smooth"]).predict(X[2:]).tolist()
    ['smooth']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Store a collection and its labels."""
        classes, codes = class_labels(y)
        self._remember(X, codes)
        self.classes_, self._codes = classes, codes
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the neighbours' votes."""
        votes, indices = self._votes(X)
        shares = np.zeros((len(votes), len(self.classes_)))
        np.add.at(shares, (np.arange(len(votes))[:, None], self._codes[indices]), votes)
        return shares

    def predict(self, X: Any) -> Any:
        """The class with the most votes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On tables whose rows are not series.
        return tags


class TelescopeKNNRegressor(RegressorMixin, _Neighbors):  # type: ignore[misc]
    """Predicts the mean target of the training series nearest to a series.

    Takes the parameters of `TelescopeKNNClassifier`, and one or several targets.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Store a collection and its targets."""
        targets = numeric_targets(y)
        self._remember(X, targets)
        self._targets = targets
        return self

    def predict(self, X: Any) -> Floats:
        """The neighbours' mean target."""
        votes, indices = self._votes(X)
        means: Floats = np.einsum("ij,ij...->i...", votes, self._targets[indices])
        return means

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # On tables whose rows are not series.
        tags.target_tags.multi_output = True
        return tags
