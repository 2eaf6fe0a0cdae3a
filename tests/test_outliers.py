"""A few huge samples must not hide what the rest of a series shows."""

import numpy as np
import pytest

import teledist as td

SETTINGS = {
    "standardize": {"standardize": True},
    "rbf": {"hypothesis": td.KernelSVM()},
    "laplacian": {"hypothesis": td.KernelSVM("laplacian")},
    "poly": {"hypothesis": td.KernelSVM("poly")},
    "poly of low rank": {"hypothesis": td.KernelSVM("poly", approximate=True)},
    "low rank": {"hypothesis": td.KernelSVM(approximate=True)},
}


@pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("samples", [[100], [1e6], [100, -1e3, 1e6], [1e300]], ids=str)
def test_huge_samples_barely_move_a_distance(samples, options, rng):
    x, y = (td.processes.ar(1000, phi, rng=rng) for phi in (0, 0.8))
    spoilt = x.copy()
    spoilt[rng.choice(len(x), len(samples), replace=False)] = samples
    expected = td.explain(x, y, **options).terms
    np.testing.assert_allclose(td.explain(spoilt, y, **options).terms, expected, atol=0.02)
