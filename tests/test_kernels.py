"""KernelSVM and MMD, against scikit-learn and their own exact paths."""

import laws
import numpy as np
import pytest
from reference import best_cut, flat_windows
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

import teledist as td

KERNELS = {"rbf": rbf_kernel, "laplacian": laplacian_kernel, "poly": polynomial_kernel}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("C", "gamma"), [(1, "scale"), (0.05, 0.3), (20, 0.05)])
@pytest.mark.parametrize("decimals", [0, 9])
def test_the_svm_matches_scikit_learn(kernel, C, gamma, decimals, rng):
    x = (2 * laws.ar(0.2)(250, rng)).round(decimals)
    y = (2 * laws.ar(0.7)(450, rng)).round(decimals)
    centre = (x.mean() + y.mean()) / 2
    spread = np.sqrt((np.mean((x - centre) ** 2) + np.mean((y - centre) ** 2)) / 2)
    result = td.explain(x, y, hypothesis=td.KernelSVM(kernel, C, gamma), depth=4)
    assert result.converged.all() and not result.approximate.any()
    for k in (1, 2, 4):
        a, b = flat_windows(x - centre, k), flat_windows(y - centre, k)
        scale = 1 / (k * spread ** (1 if kernel == "laplacian" else 2))
        gram = KERNELS[kernel](np.vstack([a, b]), gamma=scale if gamma == "scale" else gamma)
        labels = np.repeat([1, 0], [len(a), len(b)])
        model = SVC(C=C, kernel="precomputed", class_weight="balanced").fit(gram, labels)
        dual, support = model.dual_coef_[0], model.support_
        objective = np.abs(dual).sum() - dual @ gram[np.ix_(support, support)] @ dual / 2
        assert result.objectives[k - 1] == pytest.approx(objective, rel=1e-3)
        predicted = model.predict(gram)
        assert result.terms[k - 1] >= predicted[: len(a)].mean() - predicted[len(a) :].mean() - 0.01
        if decimals and k > 1:
            scores = model.decision_function(gram)
            assert result.terms[k - 1] == pytest.approx(
                best_cut(*np.split(scores, [len(a)])), abs=0.02
            )


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_cut_parts_equal_windows(kernel, rng):
    x = rng.normal(size=900)
    same = td.explain(x, rng.permutation(x), hypothesis=td.KernelSVM(kernel), depth=1)
    assert same.terms[0] == 0


@pytest.mark.parametrize("steps", [(12, 3000), (150, 1500), (1100, 1100)])
@pytest.mark.parametrize("shift", [0, 3])
def test_either_start_reaches_the_optimum(steps, shift, rng):
    """Series that overlap start at their limits, and those that lie apart start at 0."""
    x, y = (rng.normal(mean, size=(2, n)) for mean, n in zip((0, shift), steps, strict=True))
    result = td.explain(x, y, hypothesis=td.KernelSVM(gamma=0.5), depth=1, time_axis=-1)
    model = SVC(gamma=0.5, class_weight="balanced").fit(
        np.hstack([x, y]).T, np.repeat([1, 0], steps)
    )
    dual, gram = model.dual_coef_[0], rbf_kernel(model.support_vectors_, gamma=0.5)
    assert result.converged[0]
    assert result.objectives[0] == pytest.approx(
        np.abs(dual).sum() - dual @ gram @ dual / 2, rel=1e-3
    )


def test_an_ill_posed_problem_ends_and_says_so(rng):
    x, y = rng.normal(size=(2, 400))
    with pytest.warns(td.UnfinishedWarning):
        result = td.explain(x, y, hypothesis=td.KernelSVM(C=1e9), depth=2)
    assert not result.converged.all() and "not converged" in repr(result)


def test_the_low_rank_svm_is_close_to_the_exact_one(rng):
    x, y = laws.ar(0.3)(6000, rng), laws.ar(0.6)(6000, rng)
    exact, rough = (td.explain(x, y, hypothesis=td.KernelSVM(approximate=a)) for a in (None, True))
    assert rough.approximate.all() and not exact.approximate.any() and "low rank" in repr(rough)
    np.testing.assert_allclose(rough.terms, exact.terms, atol=0.03)


@pytest.mark.parametrize("hypothesis", [td.KernelSVM(), td.MMD()], ids=repr)
def test_long_series_take_the_low_rank_path(hypothesis, rng):
    result = td.explain(*rng.normal(size=(2, 21_000)), hypothesis=hypothesis, depth=2)
    assert result.approximate.all() and not result.exact.any() and result.terms.max() < 0.05


def mean_kernel(kernel, bandwidth, a, b):
    gamma = 1 / (2 * bandwidth**2) if kernel == "rbf" else 1 / bandwidth
    return KERNELS[kernel](a, b, gamma=gamma).mean()


def embedding_product(kernel, bandwidth, first, second, k, lag=1):
    (x, y), (u, v) = ([flat_windows(series, k, lag) for series in pair] for pair in (first, second))
    signed = [(1, x, u), (1, y, v), (-1, x, v), (-1, y, u)]
    return sum(sign * mean_kernel(kernel, bandwidth, a, b) for sign, a, b in signed)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_mmd_is_the_root_of_the_biased_estimate(kernel, rng):
    for steps in [12, 33, 64, 90, 1100]:
        channels, bandwidth = rng.choice([1, 3]), rng.choice([0.3, 2])
        pair = [rng.normal(size=(channels, n)).round(1) for n in (steps, rng.integers(12, 200))]
        result = td.explain(*pair, hypothesis=td.MMD(kernel, bandwidth), depth=4, lags=(1, 3))
        squares = [
            embedding_product(kernel, bandwidth, pair, pair, k, lag)
            for lag in (1, 3)
            for k in range(1, 5)
        ]
        assert result.exact.all()
        np.testing.assert_allclose(result.terms, np.sqrt(squares), atol=1e-5)


def test_held_out_mmd_scores_the_unit_witness(rng):
    x, y = rng.normal(size=200), rng.normal(1, size=300)
    halves = [(x[:100], y[:150]), (x[100:], y[150:])]
    result = td.explain(x, y, hypothesis=td.MMD(bandwidth=1), estimate="heldout")
    for k, term in enumerate(result.terms, 1):
        norms = np.sqrt([embedding_product("rbf", 1, half, half, k) for half in halves])
        assert term == pytest.approx(
            np.mean(embedding_product("rbf", 1, *halves, k) / norms), abs=1e-5
        )


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_random_features_are_close_to_the_exact_mmd(kernel, rng):
    x, y = (
        np.array([laws.ar(phi)(n, rng) for _ in range(2)]) for phi, n in [(0.3, 2501), (0.7, 3000)]
    )
    exact, rough = (
        td.explain(x, y, hypothesis=td.MMD(kernel, approximate=a), lags=(1, 2))
        for a in (False, True)
    )
    np.testing.assert_allclose(rough.terms, exact.terms, rtol=0.15)


def test_estimators_fix_the_bandwidth_in_fit(rng):
    X = rng.normal(scale=5, size=(4, 300))
    model = td.TelescopeKNNClassifier(hypothesis=td.MMD()).fit(X, [0, 1, 0, 1])
    assert model.options_.hypothesis.bandwidth == pytest.approx(5 * np.sqrt(2), rel=0.15)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: td.KernelSVM("sigmoid"), "kernel"),
        (lambda: td.KernelSVM(gamma="auto"), "gamma"),
        (lambda: td.KernelSVM(gamma=-1), "gamma"),
        (lambda: td.KernelSVM("poly", degree=0), "degree"),
        (lambda: td.MMD("poly"), "kernel"),
        (lambda: td.MMD(bandwidth=0), "bandwidth"),
        (lambda: td.Distributional(0), "levels"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
