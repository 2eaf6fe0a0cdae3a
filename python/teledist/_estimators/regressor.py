"""A linear regression on sketch features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._input.collection import Floats
from .base import numeric_targets
from .linear import LinearEstimator


@dataclass(repr=False, eq=False, kw_only=True)
class TelescopeRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """Predicts one or several numbers for a series, by a ridge regression on its sketch features.

    Takes the parameters of `TelescopeClassifier` but for `class_weight`, with a regressor as
    `estimator`; and has its attributes but for `classes_`.

    See Also
    --------
    TelescopeKNNRegressor : The mean target of the nearest series.

    Examples
    --------
    >>> import numpy as np, teledist as td
    >>> phis = np.linspace(-0.8, 0.8, 30)
    >>> X = [td.processes.ar(2000, phi, rng=i) for i, phi in enumerate(phis)]
    >>> td.TelescopeRegressor().fit(X, phis).predict([td.processes.ar(2000, 0.5, rng=30)]).round(1)
    array([0.5])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a filter bank without the targets, and then the model.

        A series with a `sample_weight` counts as that many copies.
        """
        series, targets, weights = self._read_training(X, numeric_targets(y), sample_weight)
        self._single = targets.ndim == 1
        if self.estimator is not None:
            self._fit_given(series, targets, weights)
            return self
        # Standardized, so that each target has the same weight in the choice of the penalty.
        columns = targets.reshape(len(targets), -1)
        magnitudes = np.abs(columns).max(axis=0) + np.finfo(float).tiny
        scales = magnitudes * np.maximum((columns / magnitudes).std(axis=0), 1e-12)
        scales[scales == 0] = 1
        self._fit_ridge(series, columns / scales, weights)
        model = self.estimator_
        self.estimator_ = replace(
            model, coef_=model.coef_ * scales[:, None], intercept_=model.intercept_ * scales
        )
        return self

    def predict(self, X: Any) -> Floats:
        """A value for each series, or a row of them for several targets."""
        values: Floats = self._apply("predict", X)
        return values.reshape(-1) if self._single else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # On tables whose rows are not series.
        tags.target_tags.multi_output = True
        return tags
