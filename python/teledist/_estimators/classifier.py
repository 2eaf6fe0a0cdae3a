"""A linear classifier on sketch features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from .._input.collection import Floats, Integers
from .base import class_labels
from .calibration import Calibration
from .linear import LinearEstimator

# The substitute for a class weight of 0, whose logarithm must stay finite.
_MIN_CLASS_WEIGHT = 1e-200
# A score beyond its target of 0 or 1 has no loss.
_SCORE_BOUNDS = (0.0, 1.0)


def _require_model_method(method: str) -> Any:
    return available_if(lambda self: self.estimator is None or hasattr(self.estimator, method))


@dataclass(repr=False, eq=False, kw_only=True)
class TelescopeClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """Classifies series by a linear model on their proportions of windows in many halfspaces.

    Where that lowers the leave-one-out error, the model also reads each sixteenth of a series, and
    so learns the timing of events in aligned series.

    `standardize`, `time_axis`, `time_column`, `nan_policy`, `sfreq`, `n_jobs` and `progress` are as
    in `Options`, but `n_jobs` defaults to one core.

    Parameters
    ----------
    estimator : classifier, optional
        The model for the standardised features. By default a ridge classifier, whose penalty and
        whose scale of probabilities are chosen by leaving one series out.
    class_weight : dict or "balanced", optional
        Multiplies the odds of each class. "balanced" gives all classes equal priors.
    lags : sequence of int, optional
        The spacings of the short filters; by default those from 1 to 32 that fit.
    random_state : None, int or Generator

    Attributes
    ----------
    classes_ : ndarray
    estimator_ : estimator
        By default the ridge regression, with `coef_`, `intercept_`, `alpha_` and `predict`. Its
        columns are the features of `sketch_`, and then any of the segments.
    sketch_ : TelescopeSketch
    findings_ : Findings
        The channels and bands that the model relies on.

    See Also
    --------
    TelescopeKNNClassifier : Needs only one series of each class.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(500, [0.1, 0.5][i % 2], rng=i) for i in range(24)]
    >>> td.TelescopeClassifier().fit(X[:20], [0, 1] * 10).predict(X[20:])
    array([0, 1, 0, 1])
    """

    class_weight: Mapping[Any, float] | str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a filter bank without the labels, and then the model.

        A series with a `sample_weight` counts as that many copies.
        """
        classes, codes = class_labels(y)
        series, codes, weights = self._read_training(X, codes, sample_weight)
        present, codes = np.unique(codes, return_inverse=True)
        if len(present) < 2:
            raise ValueError(
                f"y has only one class, {classes[present].tolist()[0]!r}, among the series with "
                "weight, and a classifier needs two. TelescopeNovelty learns from one"
            )
        factors = self._compute_class_factors(classes, present, np.bincount(codes, weights))
        classes, weights = (
            classes[present],
            weights * np.maximum(factors, _MIN_CLASS_WEIGHT * factors.max())[codes],
        )
        if self.estimator is not None:
            self._fit_given(series, classes[codes], weights)
        else:
            # The regression nearly interpolates, so the mean weight of a class scales its odds.
            odds = np.bincount(codes, weights) / np.bincount(codes)
            targets = np.eye(len(classes))[codes]
            validated = self._fit_ridge(
                series, targets, weights / odds[codes], bounds=_SCORE_BOUNDS
            )
            rows = codes[: len(validated.features)]
            self._calibration = Calibration.fit(*validated, rows, odds, series.observed)
        self.classes_ = classes
        return self

    def _compute_class_factors(self, classes: Any, present: Integers, totals: Any) -> Floats:
        """The weight of each class that is `present`, given the total weight of its series."""
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return np.asarray(totals.mean() / totals)
        factors: Floats = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors).all() and factors.min() >= 0 < factors[present].max()):
            raise ValueError(
                f"class_weight must be finite, not negative and not all 0; not {self.class_weight}"
            )
        return factors[present]

    def _compute_logits(self, X: Any) -> Floats:
        batches, logits = self._iterate_batches(X), self._calibration.compute_logits
        return np.vstack(
            [
                logits(x.whole, self.estimator_.predict(x.all), x.steps, x.is_truncated)
                for x in batches
            ]
        )

    @_require_model_method("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """A score for each class; for two classes, the log-odds of the second."""
        if self.estimator is not None:
            return np.asarray(self._apply("decision_function", X))
        logits = self._compute_logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    @_require_model_method("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. They tend to uniform for a series unlike any class."""
        if self.estimator is not None:
            return np.asarray(self._apply("predict_proba", X))
        return np.asarray(softmax(self._compute_logits(X), axis=1))

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        if self.estimator is not None:
            return self._apply("predict", X)
        codes = self._compute_logits(X).argmax(axis=1)
        return self.classes_[codes]
