import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import signed_gap

import teledist as td

CLASSES = [td.Halfspace(), td.Distributional()]


def chain(stay, steps, rng, letters="ACGT"):
    transition = np.full((4, 4), (1 - stay) / 3) + np.eye(4) * (stay - (1 - stay) / 3)
    return "".join(np.array(list(letters))[td.processes.markov(steps, transition, rng=rng)])


FORMS = [
    list,
    str.encode,
    lambda s: np.array(list(s)),
    lambda s: np.array(list(s), "S1"),
    lambda s: pd.Series(list(s)),
    lambda s: pd.Categorical(list(s), categories=list("TGCAN")),
    lambda s: pd.DataFrame({"base": list(s)}),
    lambda s: pl.Series(list(s)),
    lambda s: pl.Series(list(s), dtype=pl.Categorical),
]


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_symbols_does_not_matter(form, rng):
    X = [chain(stay, 300, rng) for stay in (0.25, 0.5, 0.7)]
    assert np.array_equal(td.pdist([form(x) for x in X]), td.pdist(X))
    assert td.distance(form(X[1]), X[0]) == td.distance(X[0], X[1])


def test_witnesses_apply_to_a_channel_per_symbol(rng):
    x, y = chain(0.25, 500, rng, "TGCA"), chain(0.5, 400, rng, "GCTN")
    result = td.explain(x, y)
    channels = [np.array(list(own)) == np.array(result.alphabet)[:, None] for own in (x, y)]
    assert [
        abs(signed_gap(witness, *channels)) for witness in result.witnesses
    ] == result.terms.tolist()


def test_collections_of_strings(rng):
    X = [chain(0.4, 100, rng) for _ in range(3)]
    for form in (np.array(X), pd.Series(X), pl.Series(X), np.array([list(x) for x in X])):
        assert np.array_equal(td.pdist(form), td.pdist(X))


@pytest.mark.parametrize("hypothesis", CLASSES, ids=repr)
def test_no_symbol_lies_between_two_others(hypothesis, rng):
    # Coded 0, 1, 2, the middle symbol could not be cut from the outer two.
    terms = td.explain("b" * 200, "ac" * 100, hypothesis=hypothesis).terms
    assert terms[0] == td.explain("a" * 200, "bc" * 100, hypothesis=hypothesis).terms[0] >= 1
    x, y = chain(0.25, 2000, rng), chain(0.5, 2000, rng)
    renamed = [own.translate(str.maketrans("ACGT", "zaqb")) for own in (x, y)]
    expected = td.distance(x, y, hypothesis=hypothesis)
    assert td.distance(*renamed, hypothesis=hypothesis) == expected
    assert td.pdist([x, y, "N" + x], hypothesis=hypothesis)[0] == expected


def test_one_step_is_the_total_variation(rng):
    x, y = (rng.choice(list("ACGT"), 900, p=rng.dirichlet([9] * 4)) for _ in range(2))
    result = td.explain(x, y)
    assert result.alphabet == tuple("ACGT")
    assert result.terms[0] == pytest.approx(
        sum(abs(np.mean(x == s) - np.mean(y == s)) for s in "ACGT") / 2
    )


@pytest.mark.parametrize("hypothesis", CLASSES, ids=repr)
def test_procedures_take_symbols(hypothesis, rng):
    X = [chain(stay, 1000, rng) for stay in (0.25, 0.6) * 3]
    assert td.cluster(X, 2, hypothesis=hypothesis).labels.tolist() == [0, 1] * 3
    # By chance, the three series of the first chain differ with a p-value of 0.005.
    assert td.cluster(X, alpha=0.001, rng=0).labels.tolist() == [0, 1] * 3
    assert td.homogeneity_test(X[0], X[1], hypothesis=hypothesis, rng=0).reject
    model = td.TelescopeKNNClassifier(hypothesis=hypothesis).fit(X[:2], [0, 1])
    assert model.predict([x + "N" for x in X[2:]]).tolist() == [0, 1] * 2


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ("ACGT", [1, 2, 3], {}, "x holds symbols, but y holds numbers"),
        ("ACGT", "", {}, "y is empty"),
        ("ACGT", ["A", None], {"nan_policy": "raise"}, "y has NaN or a missing"),
        ("ACGT", pd.Series(["A", None], dtype="category"), {"nan_policy": "raise"}, "missing"),
        (["0.5", "1.5", "n/a"], "AC", {}, "x holds numbers as text"),
        ("ACGT", "ACGT", {"standardize": True}, "no meaning"),
        ([f"w{i}" for i in range(1001)] * 2, ["w1"], {}, "limit is 1,000"),
    ],
)
def test_what_is_ambiguous_is_refused(x, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.distance(x, y, **options)
