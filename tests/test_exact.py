"""The exact halfspace search."""

import numpy as np
import pytest
from families import FAMILIES
from reference import best_halfplane, exact_supremum, flat_windows, signed_gap

import teledist as td

EXACT = td.Halfspace(exact_dim=3)


def nudged(values, rng):
    """Moves some values by one unit in the last place."""
    return np.nextafter(values, values + rng.integers(-1, 2, values.shape))


def flat(shape, rng):
    """Channels that are multiples of one another, or windows on a line."""
    steps = rng.integers(-4, 5, shape[1]) if shape[0] > 1 else np.arange(shape[1]) + rng.integers(9)
    return np.arange(1.0, shape[0] + 1)[:, None] * steps


KINDS = {
    "continuous": lambda shape, rng: rng.normal(size=shape),
    "binary": lambda shape, rng: rng.integers(0, 2, shape) * 1.0,
    "grid": lambda shape, rng: rng.integers(-2, 3, shape) * 1.0,
    "far grid": lambda shape, rng: rng.integers(0, 4, shape) + 1e9,
    "tenths": lambda shape, rng: rng.integers(0, 6, shape) / 10,
    "one ulp apart": lambda shape, rng: nudged(rng.integers(1, 4, shape) * 1.0, rng),
    "subnormal": lambda shape, rng: nudged(rng.integers(0, 2, shape) * 1.0, rng),
    "many scales": lambda shape, rng: rng.normal(size=shape) * 10.0 ** rng.integers(-40, 40, shape),
    "flat": flat,
    "flat but for rounding": lambda shape, rng: flat(shape, rng) * 0.1,
    "partly constant": lambda shape, rng: rng.integers(0, 3, shape) * float(rng.integers(2)),
}
CLEAR_CUT = ("continuous", "binary", "grid", "far grid", "flat", "partly constant")


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_it_equals_brute_force(kind, dimension, rng):
    for _ in range(130):
        channels = rng.choice([1, dimension])
        k = dimension // channels
        most = 30 if dimension == 2 else 14
        x, y = (KINDS[kind]((channels, rng.integers(k, most)), rng) for _ in range(2))
        result = td.explain(x, y, hypothesis=EXACT, depth=k, time_axis=-1, n_jobs=1)
        a, b = flat_windows(x, k), flat_windows(y, k)
        assert result.exact.all()
        assert round(result.terms[-1] * len(a) * len(b)) == exact_supremum(a, b)
        if kind in CLEAR_CUT:
            assert result.witnessed.all()
            assert abs(signed_gap(result.witnesses[-1], x, y)) == result.terms[-1]


@pytest.mark.parametrize("name", FAMILIES)
def test_it_equals_a_rotating_line_on_longer_series(name, rng):
    x, y = FAMILIES[name](500, rng)
    # Integers keep the reference's slopes in their true order.
    x, y = np.round(x * 300), np.round(y[:430] * 300)
    result = td.explain(x, y, hypothesis=EXACT, depth=2)
    assert result.terms[1] == best_halfplane(flat_windows(x, 2), flat_windows(y, 2))
    assert abs(signed_gap(result.witnesses[1], x, y)) == result.terms[1]


def test_it_equals_a_rotating_line_at_unequal_sizes_and_heavy_tails(rng):
    """The first boxes lose the tails, unless the gap lies there."""
    for _ in range(12):
        x, y = (np.round(rng.standard_t(2, rng.integers(110, 400)) * 300) for _ in range(2))
        x[rng.choice(len(x), rng.integers(len(x) // 8))] += 30_000
        result = td.explain(x, y, hypothesis=EXACT, depth=2)
        assert result.terms[1] == best_halfplane(flat_windows(x, 2), flat_windows(y, 2))


def test_a_term_that_rests_on_rounding_errors_says_so(rng):
    # Tenths that are collinear as decimals are not quite so as floats, and an exact search sees it.
    x, y = (np.array([t * 0.1, 0.7 - t * 0.3]) for t in rng.permutation(200).reshape(2, 100))
    result = td.explain(x, y, hypothesis=EXACT, depth=1)
    assert result.exact[0] and not result.witnessed[0]
    assert abs(signed_gap(result.witnesses[0], x, y)) < result.terms[0]
    assert "witness falls short" in repr(result)


def test_it_is_a_metric_above_the_search(rng):
    for levels in (1, 3, 1000):
        X = [np.round(rng.normal(size=rng.integers(20, 200)) * levels) for _ in range(6)]
        D = td.cdist(X, X, hypothesis=EXACT, depth=3)
        assert np.array_equal(D, D.T)
        assert (D[:, None, :] <= D[:, :, None] + D[None] + 1e-15).all()
        for x in X[1:]:
            exact, searched = (
                td.explain(X[0], x, hypothesis=h, depth=5) for h in (EXACT, td.Halfspace())
            )
            assert (exact.terms >= searched.terms).all()
            assert exact.exact.tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("levels", [2, 30, 10_000])
def test_affine_maps_change_nothing(levels, rng):
    for _ in range(5):
        x, y = rng.integers(0, levels, (2, 3, 250))
        matrix = (np.eye(3) + np.triu(rng.integers(-9, 9, (3, 3)), 1))[rng.permutation(3)]
        mapped = [(matrix @ s + 2.0**30) * 2.0**-500 for s in (x, y)]
        options = {"hypothesis": EXACT, "depth": 1}
        assert td.distance(*mapped, **options) == td.distance(x, y, **options)


def test_windows_that_are_flat_but_for_rounding_finish(rng):
    x, y = rng.normal(size=(2, 400))
    assert td.explain(
        np.stack([x, 0.1 * x]), np.stack([y, 0.1 * y]), hypothesis=EXACT, depth=1
    ).exact[0]


def test_shared_windows_cancel(rng):
    x = rng.normal(size=50_000)
    result = td.explain(x[:-7], x[7:], hypothesis=td.Halfspace(3, budget=1e-4), depth=3)
    assert result.exact.all() and result.terms[2] <= 7 / 49_991


def test_threads_change_neither_terms_nor_witnesses(rng):
    x, y = rng.normal(size=(2, 1500))
    one, many = (td.explain(x, y, hypothesis=EXACT, depth=3, n_jobs=n) for n in (1, 4))
    assert one.distance == many.distance
    assert np.array_equal(one.witnesses[2].normal, many.witnesses[2].normal)


def test_a_spent_budget_gives_a_warning_and_true_bounds(rng):
    x = rng.normal(size=200)
    y = x + 0.01 * rng.normal(size=200)
    truth = td.explain(x, y, hypothesis=EXACT, depth=3)
    frugal = {"hypothesis": td.Halfspace(3, budget=0.001), "depth": 3}
    with pytest.warns(td.UnfinishedWarning):
        one, many = (td.explain(x, y, n_jobs=n, **frugal) for n in (1, 3))
    assert truth.exact[2] and not one.exact[2] and not one.converged[2]
    assert one.terms[2] <= truth.terms[2] <= one.upper_bounds[2] < 0.5
    assert (one.distance, one.upper_bounds[2]) == (many.distance, many.upper_bounds[2])
    with pytest.warns(td.UnfinishedWarning, match="1 pair"):
        td.pdist([x, y], **frugal)


def test_a_tolerance_gives_bounds_that_close(rng):
    x, y = rng.normal(size=(2, 800))
    truth = td.explain(x, y, hypothesis=EXACT, depth=3).terms
    result = td.explain(x, y, hypothesis=td.Halfspace(3, tolerance=0.02), depth=3)
    assert (result.terms <= truth).all() and (truth <= result.upper_bounds).all()
    assert (result.upper_bounds - result.terms <= 0.02).all() and not result.exact[2]


def test_one_pair_can_be_stopped(rng):
    x = rng.normal(size=20_000)
    with pytest.raises(ZeroDivisionError):
        hopeless = td.Halfspace(3, budget=1e9)
        td.distance(x, x + 1e-6 * x[::-1], hypothesis=hopeless, progress=lambda *_: 1 / 0)


def test_what_cannot_finish_is_refused():
    with pytest.raises(ValueError, match="exact_dim=3"):
        td.Halfspace(exact_dim=4)
    with pytest.raises(ValueError, match=r"50001 steps.*use exact_dim=2"):
        td.distance(np.zeros(50_001), np.zeros(99), hypothesis=EXACT)
    assert not td.explain(*np.ones((2, 4, 99)), hypothesis=EXACT).exact.any()


def test_the_default_search_nears_the_optimum_in_three_dimensions(rng):
    shares = {}
    for name, family in FAMILIES.items():
        pairs = [family(1000, rng) for _ in range(8)]
        best = [td.explain(*pair, hypothesis=EXACT).terms[2] for pair in pairs]
        shares[name] = np.mean(np.array([td.explain(*pair).terms[2] for pair in pairs]) / best)
    assert min(shares.values()) >= 0.88 and np.mean(list(shares.values())) >= 0.95, shares


@pytest.mark.parametrize("decimals", [0, 1])
def test_rounded_data_is_invariant_under_reordering_its_channels(decimals, rng):
    """Large enough for every stage of the tree, with an answer that a fault would make differ."""
    for _ in range(6):
        x, y = rng.normal(size=(2, 3, 500)).round(decimals)
        orders = ([0, 1, 2], [2, 0, 1], [1, 0, 2])
        assert len({td.distance(x[o], y[o], hypothesis=EXACT, depth=1) for o in orders}) == 1
