"""Ridge regression on a matrix of targets, with its penalty chosen by leaving one row out.

The intercept is not penalised. Ctrl-C is seen only between calls of BLAS, so each call is short.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular

from .._input.collection import Floats
from .._utils import validation

type Features = NDArray[np.floating]
type Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)

# The most rows for leave-one-out validation, whose cost is cubic in their number.
MAX_VALIDATED_ROWS = 2000
# The penalties to try, per standardised feature.
_PENALTIES = np.geomspace(1e-3, 3, 8)
# With more rows than this the error is unimodal in the penalty, so a local search suffices.
_MAX_EXHAUSTIVE_ROWS = 100
# The candidate weights of a second model; and the inverse power of their errors by which they are
# averaged. In cross-validation on the UCR archive that did better than the best candidate.
_BLEND_WEIGHTS, _BLEND_EXPONENT = np.linspace(0, 1, 5), 30
# The values multiplied at a time.
_BLOCK_CELLS = 1 << 21
# Rounding moves no eigenvalue of the products by this much, in epsilons of their trace. It is the
# minimum penalty, which matters only for hundreds of thousands of rows.
_ROUNDING_BOUND = 0.02
# The features multiplied at a time: enough for BLAS, and few enough to stay in cache.
_BLOCK_COLUMNS = 256
# A matrix of an order above `_MAX_UNBLOCKED_ORDER` is factorized `_PANEL_COLUMNS` at a time.
_MAX_UNBLOCKED_ORDER, _PANEL_COLUMNS = 3500, 512


@dataclass(frozen=True, eq=False, repr=False)
class Ridge:
    """A fitted linear model, whose attributes are named as in scikit-learn."""

    coef_: Floats
    """Shape (targets, features)."""
    intercept_: Floats
    alpha_: float
    """The penalty."""

    def predict(self, features: Features) -> Floats:
        """Shape (rows, targets)."""
        return np.asarray(features @ self.coef_.T + self.intercept_)


class Validation(NamedTuple):
    """The model fitted to all rows, and the leave-one-out prediction for each."""

    model: Ridge
    predictions: Floats
    error: float
    """Their weighted mean squared error."""


def fit_leave_one_out(
    features: Features, targets: Floats, weights: Floats | None = None, bounds: Bounds = UNBOUNDED
) -> Validation:
    """Fit `targets`, of shape (rows, targets), under the penalty that predicts left-out rows best.

    The features should have variances of about 1. No weight may be negative, nor all of them 0.
    Predictions are clipped to `bounds` before their error is computed.
    """
    dual = _DualProblem(features, targets, weights)
    weight_fractions, penalties = dual.weights / dual.weights.sum(), features.shape[1] * _PENALTIES

    @cache
    def evaluate_penalty(index: int) -> tuple[float, int, Floats, Floats]:
        # The inverse of the penalised kernel is inverse.T @ inverse.
        factor = _factorize(dual.kernel.copy("F"), penalties[index])
        inverse, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
        half = blas.dtrmm(1, inverse, dual.targets, lower=True)
        solution = blas.dtrmm(1, inverse, half, lower=True, trans_a=True)
        # (1 - leverage) / penalty for each row, including the leverage of the intercept.
        denominators = np.einsum("ij,ij->j", inverse, inverse) - weight_fractions / penalties[index]
        residuals = solution / np.maximum(denominators * dual.roots, 1e-300)[:, None]
        return (
            _compute_error(targets - residuals, targets, weight_fractions, bounds),
            index,
            solution,
            residuals,
        )

    radius = len(penalties) if len(targets) <= _MAX_EXHAUSTIVE_ROWS else 1
    previous, best = None, len(penalties) - 3
    while best != previous:
        previous, neighbors = (
            best,
            range(max(best - radius, 0), min(best + radius + 1, len(penalties))),
        )
        error, best, solution, residuals = min(
            map(evaluate_penalty, neighbors), key=lambda fit: fit[0]
        )
    penalty = float(penalties[best])
    model, predictions = dual.make_model(solution, penalty), targets - residuals
    predictions[weight_fractions == 0] = model.predict(features[weight_fractions == 0])
    return Validation(model, predictions, error)


def estimate_blend_weight(
    first: Floats, second: Floats, targets: Floats, weights: Floats, bounds: Bounds
) -> float:
    """The weight of the second of two models, from their leave-one-out predictions."""
    mixtures = (first + weight * (second - first) for weight in _BLEND_WEIGHTS)
    errors = np.array([_compute_error(x, targets, weights, bounds) for x in mixtures]) + 1e-12
    return float(np.average(_BLEND_WEIGHTS, weights=(errors.min() / errors) ** _BLEND_EXPONENT))


def concatenate_models(models: Sequence[tuple[Ridge, float]]) -> Ridge:
    """One model of the concatenated features, which predicts the weighted sum of `models`.

    Its `alpha_` is that of the first.
    """
    coefficients = np.hstack([weight * model.coef_ for model, weight in models])
    intercepts = np.sum([weight * model.intercept_ for model, weight in models], axis=0)
    return Ridge(coefficients, intercepts, models[0][0].alpha_)


def _compute_error(predictions: Floats, targets: Floats, weights: Floats, bounds: Bounds) -> float:
    return float(weights @ ((predictions.clip(*bounds) - targets) ** 2).mean(axis=1))


def fit_blocks(
    blocks: Iterable[Features], targets: Floats, penalty: float, weights: Floats | None = None
) -> Ridge:
    """Fit rows that come a block at a time. They are held together only if they are fewer than
    the features, so memory does not grow past the square of that number."""
    first = next(blocks := iter(blocks))
    blocks, width = itertools.chain([first], blocks), first.shape[1]
    if len(targets) <= width:
        dual = _DualProblem(np.vstack(list(blocks)), targets, weights)
        return dual.make_model(_solve_penalized(dual.kernel, penalty, dual.targets), penalty)
    weights = np.ones(len(targets)) if weights is None else weights
    target_means, roots = np.average(targets, 0, weights), np.sqrt(weights)[:, None]
    # The last column gives the sums of the features.
    right_sides = roots * np.column_stack([targets - target_means, np.ones(len(targets))])
    gram, cross, start = _allocate_square(width), np.zeros((width, right_sides.shape[1])), 0
    # A block's products are computed in its own precision, which for float32 halves the time.
    products, syrk = np.zeros_like(gram, first.dtype), blas.get_blas_funcs("syrk", [first])
    for block in blocks:
        for index, chunk in enumerate(np.array_split(block, 1 + block.size // _BLOCK_CELLS)):
            rows = slice(start, start := start + len(chunk))
            columns = (chunk * roots[rows].astype(chunk.dtype)).T
            products = syrk(1, columns, min(index, 1), products, lower=True, overwrite_c=True)
            cross += blas.dgemm(1, columns, right_sides[rows])
        gram += products
    penalty = max(penalty, _ROUNDING_BOUND * float(np.finfo(first.dtype).eps * gram.trace()))
    means = cross[:, -1] / weights.sum()
    gram = blas.dsyr(-weights.sum(), means, lower=True, a=gram, overwrite_a=True)
    coefficients = _solve_penalized(gram, penalty, cross[:, :-1]).T
    return Ridge(coefficients, target_means - coefficients @ means, penalty)


class _DualProblem:
    """The dual problem, with rows that are centered and scaled by the roots of their weights."""

    def __init__(self, features: Features, targets: Floats, weights: Floats | None) -> None:
        self.weights = np.ones(len(targets)) if weights is None else np.asarray(weights, float)
        self.roots, self._target_means = np.sqrt(self.weights), np.average(targets, 0, self.weights)
        self._weighted = bool((self.weights != 1).any())
        self.targets = self.roots[:, None] * (targets - self._target_means)
        self._column_blocks = np.array_split(
            features, 1 + features.shape[1] // _BLOCK_COLUMNS, axis=1
        )
        self._means = [
            np.einsum("i,ij->j", self.weights, x) / self.weights.sum() for x in self._column_blocks
        ]
        self.kernel = _allocate_square(len(targets))
        """The inner products of the rows, in the lower triangle."""
        for columns in self._iterate_columns():
            self.kernel = blas.dsyrk(1, columns, 1, self.kernel, 1, lower=True, overwrite_c=True)

    def _iterate_columns(self) -> Iterable[Floats]:
        for chunk, means in zip(self._column_blocks, self._means, strict=True):
            rows = chunk.astype(float)  # Faster than a subtraction of mixed types.
            rows -= means
            if self._weighted:
                rows *= self.roots[:, None]
            yield rows.T

    def make_model(self, solution: Floats, penalty: float) -> Ridge:
        coefficients = np.vstack([blas.dgemm(1, x, solution) for x in self._iterate_columns()]).T
        return Ridge(
            coefficients, self._target_means - coefficients @ np.hstack(self._means), penalty
        )


def _allocate_square(order: int) -> Floats:
    validation.check_memory("the ridge regression", 8 * order**2)
    return np.zeros((order, order), order="F")


def _solve_penalized(products: Floats, penalty: float, right_sides: Floats) -> Floats:
    return np.asarray(
        cho_solve((_factorize(products, penalty), True), right_sides, check_finite=False)
    )


def _factorize(products: Floats, penalty: float) -> Floats:
    """Replace a lower triangle by its Cholesky factor, once `penalty` is on its diagonal."""
    products[np.diag_indices(len(products))] += penalty
    if len(products) <= _MAX_UNBLOCKED_ORDER:
        return np.asarray(cholesky(products, lower=True, overwrite_a=True, check_finite=False))
    for start in range(0, len(products), _PANEL_COLUMNS):
        factorized, panel = (
            products[start:, :start],
            products[start:, start : start + _PANEL_COLUMNS],
        )
        panel -= factorized @ factorized[:_PANEL_COLUMNS].T
        panel[:_PANEL_COLUMNS] = corner = cholesky(
            panel[:_PANEL_COLUMNS], lower=True, check_finite=False
        )
        below = solve_triangular(corner, panel[_PANEL_COLUMNS:].T, lower=True, check_finite=False)
        panel[_PANEL_COLUMNS:] = below.T
    return products
