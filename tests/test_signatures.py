"""Keywords show in signatures, and a result's options repeat it."""

import dataclasses
import inspect

import laws
import numpy as np
import pytest

import teledist as td
from teledist._distance.output import MatrixOutputKeywords, MatrixOutputOptions
from teledist._options import OptionKeywords

MODULES = td, td.plot, td.bounds, td.processes
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]
FUNCTIONS = [x for x in PUBLIC if inspect.isfunction(x)]


@pytest.mark.parametrize(
    "function", [*FUNCTIONS, td.TelescopeSketch.pdist, td.TelescopeSketch.cdist]
)
def test_no_keyword_is_hidden(function):
    assert all(x.kind is not x.VAR_KEYWORD for x in inspect.signature(function).parameters.values())


def test_editors_and_help_see_the_same_keywords():
    for typed, checked in [
        (OptionKeywords, td.Options),
        (MatrixOutputKeywords, MatrixOutputOptions),
    ]:
        assert set(typed.__annotations__) == {x.name for x in dataclasses.fields(checked)}
    shown = inspect.signature(td.pdist).parameters
    assert len(shown) == 18 and shown["weights"].default == "geometric"


@pytest.fixture
def X(rng):
    return [laws.ar(phi)(n, rng) for phi, n in zip([0, 0.6] * 3, range(600, 900, 50), strict=True)]


CALLS = {
    "cluster": lambda X, **options: td.cluster(X, 2, **options),
    "farthest": lambda X, **options: td.cluster(X, 2, "farthest", **options),
    "three_sample": lambda X, **options: td.three_sample(*X[:3], **options),
}
REQUESTS = [
    {},
    {"depth": 3},
    {"lags": "auto"},
    {"sketch": False},
    {"sketch": True, "lags": (2, 5)},
    {"sketch": td.TelescopeSketch(reduce="max")},
    {"hypothesis": td.MMD(), "standardize": True},
]


@pytest.mark.parametrize("request_", REQUESTS, ids=str)
@pytest.mark.parametrize("call", CALLS)
def test_the_options_of_a_result_repeat_it(call, request_, X):
    result = CALLS[call](X, **request_)
    for options in (result.options, vars(result.options)):
        assert np.array_equal(CALLS[call](X, **options).distances, result.distances)


def test_the_options_say_which_engine_ran(X):
    sketched, searched = (td.cluster(X, 2, sketch=sketch).options for sketch in (None, False))
    assert (sketched.sketch, sketched.hypothesis, sketched.depth) == (True, None, None)
    assert (searched.hypothesis, searched.depth) == (td.Halfspace(), 6)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, **options: td.homogeneity_test(X[0], X[2], rng=0, **options),
        lambda X, **options: td.change_points(np.concatenate(X[:2]), **options),
        lambda X, **options: td.cluster(X, rng=0, **options),
        lambda X, **options: td.explain(X[0], X[1], **options),
    ],
)
def test_the_other_results_repeat_too(call, X):
    result = call(X)
    assert repr(call(X, **result.options)) == repr(result)
