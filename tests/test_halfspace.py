"""The classes of halfspaces, against references and population values."""

import numpy as np
import pytest
from families import FAMILIES
from reference import best_cut, best_halfplane, flat_windows, signed_gap, windows
from scipy.stats import ks_2samp, norm
from sklearn.svm import LinearSVC

import teledist as td

LINEAR = [td.Halfspace(), td.LinearSVM(), td.Perceptron()]


def random_pair(rng):
    channels, levels = rng.choice([1, 1, 2, 5]), rng.choice([1, 3, 1000])
    shapes = [(channels, rng.integers(20, 300)) for _ in range(2)]
    return [np.round(rng.standard_t(3, shape) * levels) / 10 for shape in shapes]


def test_dimension_one_is_the_kolmogorov_smirnov_statistic(rng):
    for _ in range(300):
        x, y = (rng.normal(size=rng.integers(2, 90)).round(rng.integers(3)) for _ in range(2))
        result = td.explain(x, y, depth=1)
        assert result.exact[0]
        assert result.terms[0] == pytest.approx(ks_2samp(x, y, method="asymp")[0], abs=1e-15)


def test_sorting_in_pieces_matches_too(rng):
    x, y = rng.normal(size=1_100_000).round(3), rng.normal(size=5000)
    assert td.explain(x, y, depth=1).terms[0] == pytest.approx(best_cut(x, y), abs=1e-15)


@pytest.mark.parametrize("hypothesis", LINEAR, ids=repr)
def test_each_term_is_the_count_of_its_witness(hypothesis, rng):
    for _ in range(60):
        x, y = random_pair(rng)
        result = td.explain(x, y, hypothesis=hypothesis, lags=(1, 3))
        for term, witness, k, lag in zip(
            result.terms, result.witnesses, result.lengths, result.lags, strict=True
        ):
            assert witness.normal.shape == (len(x), k)
            assert abs(signed_gap(witness, x, y, lag)) == term


@pytest.mark.parametrize("hypothesis", LINEAR[1:], ids=repr)
def test_a_trained_normal_gets_its_best_cut(hypothesis, rng):
    for _ in range(60):
        x, y = random_pair(rng)
        result = td.explain(x, y, hypothesis=hypothesis)
        for k, (term, witness) in enumerate(zip(result.terms, result.witnesses, strict=True), 1):
            scores = [(windows(s, k) * witness.normal).sum(axis=(1, 2)) for s in (x, y)]
            assert term == pytest.approx(best_cut(*scores), abs=1e-12)


def test_held_out_terms_come_from_the_other_half(rng):
    x, y = td.processes.ar(401, 0.1, rng=rng), td.processes.ar(600, 0.6, rng=rng)
    halves = [(x[:200], y[:300]), (x[200:], y[300:])]
    scores = [
        [
            np.sign(signed_gap(witness, *fit)) * signed_gap(witness, *test)
            for witness in td.explain(*fit, depth=5).witnesses
        ]
        for fit, test in (halves, halves[::-1])
    ]
    expected = np.maximum(np.mean(scores, axis=0), 0)
    np.testing.assert_allclose(
        td.explain(x, y, depth=5, estimate="heldout").terms, expected, atol=1e-15
    )


@pytest.mark.parametrize("hypothesis", LINEAR, ids=repr)
@pytest.mark.parametrize("shift", [0.1, -0.5])
def test_terms_converge_to_their_population_values(hypothesis, shift, rng):
    x, y = rng.normal(size=100_000), rng.normal(shift, size=100_000)
    result = td.explain(x, y, hypothesis=hypothesis)
    expected = 2 * norm.cdf(abs(shift) * np.sqrt(result.lengths) / 2) - 1
    np.testing.assert_allclose(result.terms, expected, atol=0.02)


@pytest.mark.parametrize("lag", [4, 5, 6])
@pytest.mark.parametrize(("steps", "theta"), [(2000, 0.8), (50_000, 0.8), (50_000, 0.2)])
def test_deep_terms_are_searched(lag, steps, theta, rng):
    x, y = rng.normal(size=(2, steps + lag))
    x, y = x[lag:] + theta * x[:-lag], y[lag:] - theta * y[:-lag]
    # The best normal adds the two ends of a window, whose variance is 1 ± rho in some unit.
    rho, thresholds = theta / (1 + theta**2), np.linspace(0, 3, 3000)
    population = (
        norm.cdf(thresholds / np.sqrt(1 - rho)) - norm.cdf(thresholds / np.sqrt(1 + rho))
    ).max()
    terms = td.explain(x, y, depth=lag + 1).terms
    assert terms[lag] >= 0.9 * population > terms[lag - 1]


@pytest.mark.parametrize("lag", [5, 7])
def test_a_deep_term_is_searched_where_only_its_shape_differs(lag, rng):
    noise = rng.normal(size=(2, 50_000 + lag))
    squares = (noise[:, :-lag] ** 2 - 1) / np.sqrt(2)
    x, y = noise[0, lag:] + squares[0], noise[1, lag:] + rng.permutation(squares[1])
    y = y + 0.1  # The lead then lies along all steps.
    terms = td.explain(x, y, depth=lag + 1).terms
    assert terms[lag] > terms[lag - 1] + 0.01


def test_deep_terms_find_a_difference_no_larger_than_luck(rng):
    same, other = (
        np.mean(
            [
                td.explain(*(td.processes.rotation(1000, a, rng=rng) for a in angles)).terms
                for _ in range(40)
            ],
            axis=0,
        )
        for angles in ([np.pi / 10] * 2, [np.pi / 10, (np.pi + 0.4) / 10])
    )
    assert (other[4:] - same[4:] > [0.025, 0.045]).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_search_nears_the_optimum_of_lopsided_laws(sign, rng):
    pairs = [np.multiply(sign, FAMILIES["log-normal AR"](400, rng)) for _ in range(20)]
    found, exact = (
        np.array([td.explain(*pair, hypothesis=h, depth=3).terms for pair in pairs])
        for h in (td.Halfspace(), td.Halfspace(exact_dim=3))
    )
    assert (found / exact).mean(axis=0).min() >= 0.94


def test_a_limited_class_finds_the_channel_with_a_distant_echo(rng):
    x, y = rng.normal(size=(2, 80, 500))
    for series, sign in ((x, 1), (y, -1)):
        series[41] = td.processes.ar(500, sign * 0.9, rng=rng).reshape(4, -1).T.ravel()
    assert np.abs(td.explain(x, y).witnesses[4].normal).sum(axis=1).argmax() == 41


def test_the_search_nears_the_optimum_in_the_plane(rng):
    shares, svm_shares = {}, []
    for name, family in FAMILIES.items():
        pairs = [family(400, rng) for _ in range(5)]
        best = [best_halfplane(flat_windows(x, 2), flat_windows(y, 2)) for x, y in pairs]
        found = np.array([td.explain(*pair).terms[1] for pair in pairs])
        assert (found <= np.array(best) + 1e-12).all()
        shares[name] = np.mean(found / best)
        svm = np.array([td.explain(*pair, hypothesis=td.LinearSVM()).terms[1] for pair in pairs])
        svm_shares.append(np.mean(svm / best))
    assert min(shares.values()) >= 0.88, shares
    assert np.mean(list(shares.values())) >= max(0.95, np.mean(svm_shares))


@pytest.mark.parametrize("C", [1e-3, 1.0, 30.0])
@pytest.mark.parametrize("shift", [0.0, 0.4, 2.0])
def test_the_svm_reaches_scikit_learns_objective(C, shift, rng):
    x, y = rng.normal(size=(2, 300)), rng.normal(shift, 1.5, size=(2, 900))
    mean = (x.mean(axis=1) + y.mean(axis=1)) / 2
    spread = np.sqrt(sum(((s.T - mean) ** 2).mean(axis=0) for s in (x, y)) / 2)
    x, y = (((s.T - mean) / spread).T for s in (x, y))
    result = td.explain(x, y, hypothesis=td.LinearSVM(C), depth=3)
    a, b = flat_windows(x, 3), flat_windows(y, 3)
    data, labels = np.vstack([a, b]), np.repeat([1, -1], [len(a), len(b)])
    weights = np.where(labels > 0, len(data) / 2 / len(a), len(data) / 2 / len(b))

    def objective(features):
        model = LinearSVC(C=C, class_weight="balanced", tol=1e-9, dual=False).fit(features, labels)
        slack = np.maximum(0, 1 - labels * model.decision_function(features))
        return ((model.coef_**2).sum() + model.intercept_[0] ** 2) / 2 + C * weights @ slack**2

    # The witness keeps only the direction, so refit the length and the intercept along it.
    normal = result.witnesses[2].normal.ravel()
    along = data @ normal[:, None] / np.linalg.norm(normal)
    assert result.converged.all()
    assert objective(along) <= objective(data) * (1 + 1e-4)


def test_wide_windows_limit_the_class_until_the_series_grow(rng):
    def series(steps, shift):
        return np.array([td.processes.ar(steps, 0.8, rng=rng) for _ in range(60)]) + shift

    x, near, far = series(200, 0), series(200, 0), series(200, 0.7)
    result = td.explain(x, near)
    assert "limited to 8 coordinates" in repr(result)
    for limit, witness in zip(result.limits, result.witnesses, strict=True):
        assert 0 < np.count_nonzero(witness.normal) <= limit < 60
    assert result.terms.max() < 0.95
    assert result.distance < td.distance(x, far)
    assert td.explain(series(1000, 0), series(1000, 0), depth=2).limits == (None, None)


def test_a_limited_class_finds_the_channel_whose_dynamics_differ(rng):
    x, y = rng.normal(size=(2, 80, 300))
    x[41], y[41] = td.processes.ar(300, 0.9, rng=rng), td.processes.ar(300, -0.9, rng=rng)
    assert np.abs(td.explain(x, y).witnesses[1].normal).sum(axis=1).argmax() == 41


def test_deep_windows_on_short_series_inherit_shorter_witnesses(rng):
    result = td.explain(rng.normal(size=100), rng.normal(1, size=100), depth=60)
    assert result.terms.min() > 0.2 and result.limits[-1] < 60
