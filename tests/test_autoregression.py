"""The autoregression fit, against `np.linalg.lstsq` on an explicit design matrix."""

import laws
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from teledist._core import Autoregression


def fit_reference(windows, regressors, weights):
    """The residual sum of squares of each nested fit, and the residuals of the largest."""
    design = np.column_stack([np.ones(len(windows)), regressors, windows[:, :-1][:, ::-1]])
    response, sums = windows[:, -1], []
    complete = ~np.isnan(design).any(axis=1) & ~np.isnan(response)
    roots = np.sqrt(weights[complete])
    for size in range(1, design.shape[1] + 1):
        scaled = design[complete, :size] * roots[:, None]
        coefficients = np.linalg.lstsq(scaled, response[complete] * roots)[0]
        residuals = response - design[:, :size] @ coefficients
        sums.append(weights[complete] @ residuals[complete] ** 2)
    return sums, residuals


@pytest.mark.parametrize("seed", range(30))
def test_fit_matches_least_squares(seed):
    rng = np.random.default_rng(seed)
    order, stride = rng.integers(17), rng.integers(1, 4)
    values = 3 + laws.ar(0.95)(rng.integers(200, 900), rng)
    values[rng.integers(len(values), size=seed % 4)] = np.nan
    windows = sliding_window_view(values.round() if seed % 2 else values, order + 1)[::stride]
    regressors = rng.normal(size=(len(windows), seed % 3))
    regressors[rng.integers(len(windows))] = np.nan
    weights = rng.integers(4, size=len(windows)) / 2

    expected = fit_reference(windows, regressors, weights)[0]
    assert Autoregression(windows, regressors, weights).residual_sums == pytest.approx(expected)
    sides = np.array_split(np.arange(len(windows)), [rng.integers(len(windows))])
    before, after = (Autoregression(windows[x], regressors[x], weights[x]) for x in sides)
    assert before.merge(after).residual_sums == pytest.approx(expected)

    expected = fit_reference(windows, regressors[:, :0], np.ones(len(windows)))[1]
    residuals = Autoregression(windows).compute_residuals(windows)
    np.testing.assert_allclose(residuals, expected, atol=1e-9)


def test_collinear_columns_explain_nothing(rng):
    windows = sliding_window_view(laws.ar(0.5)(300, rng), 3)
    regressors = np.column_stack([np.full(298, 2.0), np.zeros(298), windows[:, 1]])
    expected = fit_reference(windows, regressors, np.ones(298))[0]
    assert Autoregression(windows, regressors).residual_sums == pytest.approx(expected)


@pytest.mark.parametrize("values", [np.zeros(50), np.arange(50.0), np.full(50, np.nan)])
def test_exact_fit_has_small_positive_residual_sum(values):
    assert 0 < Autoregression(sliding_window_view(values, 4)).residual_sums[-1] < 1e-9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: Autoregression(x[:, :0]), "a column for the response"),
        (lambda x: Autoregression(x, x[1:]), "a row for each window"),
        (lambda x: Autoregression(x, weights=np.ones(8)), "weights"),
        (lambda x: Autoregression(x, weights=-np.ones(9)), "weights"),
        (lambda x: Autoregression(x).merge(Autoregression(x[:, 1:])), "columns"),
        (lambda x: Autoregression(x).compute_residuals(x[:, 1:]), "columns"),
    ],
)
def test_invalid_arguments_are_rejected(call, message, rng):
    with pytest.raises(ValueError, match=message):
        call(rng.normal(size=(9, 3)))
