"""Gaps and pieces, as they are read."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import teledist as td
from teledist._input import missing as gaps
from teledist._input.collection import join_collections

NAN = np.nan


def read(x, **options):
    return td.Options(**options).series(x=x)[0]


def read_all(X, **options):
    return td.Options(**options).collections(X=X)[0]


def numbers(collection, index=0):
    return collection.to_user_steps(index, np.arange(collection.lengths[index])).tolist()


def same(a, b):
    return np.array_equal(a, b, equal_nan=True)


HOLED = [None, 1, None, None, 2, 3, None]
MASKED = np.ma.array([9, 1, 9, 9, 2, 3, 9], mask=[x is None for x in HOLED])


@pytest.mark.parametrize(
    "x",
    [
        HOLED,
        MASKED,
        [MASKED],
        np.array(HOLED, "f4"),
        np.ma.masked_invalid([np.inf if x is None else x for x in HOLED]),
        [pd.NA if x is None else x for x in HOLED],
        pd.Series(HOLED, dtype="Int64"),
        pd.Series(HOLED, dtype="double[pyarrow]"),
        pd.DataFrame({"a": HOLED}, dtype=object),
        pl.Series(HOLED),
        pa.chunked_array([HOLED]),
        pa.table({"a": HOLED}),
    ],
)
def test_every_mark_of_no_value_is_a_gap(x):
    series = read(x)
    assert same(series.values, [1, NAN, 2, 3]) and series.gaps
    assert numbers(series) == [1, 4, 4, 5]
    with pytest.raises(ValueError, match=r"X\['b'\] has NaN or a missing value at step 0"):
        read_all({"a": [1, 2], "b": x}, nan_policy="raise")


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda x: pl.Series(x, dtype=pl.Categorical),
        lambda x: pa.chunked_array([pa.array(x).dictionary_encode()]),
        lambda x: np.ma.masked_equal([symbol or "?" for symbol in x], "?"),
        lambda x: td.Pieces(["b", "ab"]),
    ],
)
def test_a_missing_symbol_is_a_gap_in_every_channel(form):
    series = read(form([None, "b", None, None, "a", "b"]))
    assert series.alphabet == ("a", "b")
    assert same(series[0], [[0, NAN, 1, 0], [1, NAN, 0, 1]])


@pytest.mark.parametrize("batch", [7, 100, 1 << 22])
@pytest.mark.parametrize("lengths", [[12] * 40, [12, 12, 5, 30, 30, 30, 2] * 5])
def test_closing_up_equals_a_slow_twin(batch, lengths, rng, monkeypatch):
    monkeypatch.setattr(gaps, "BATCH_SIZE", batch)
    X = [np.where(rng.random((2, n)) < 0.6, NAN, rng.random((2, n))) for n in lengths]
    for x in X:
        x[0, rng.integers(x.shape[1])] = 1
    collection = read_all(X)
    for index, x in enumerate(X):
        columns, steps = [], []
        for step in np.flatnonzero(~np.isnan(x).all(axis=0)):
            if steps and step > steps[-1] + 1:
                columns, steps = [*columns, [NAN, NAN]], [*steps, step]
            columns, steps = [*columns, x[:, step]], [*steps, step]
        assert same(collection[index].T, columns) and numbers(collection, index) == steps


def test_padding_gives_the_bits_of_the_stripped_series(rng):
    X = [rng.normal(size=steps) for steps in (90, 60, 75)]
    padded = np.stack([np.r_[x, [NAN] * (90 - len(x))] for x in X])[..., None]
    days = pd.date_range("2020", periods=90)
    assets = pd.DataFrame({k: pd.Series(x, days[-len(x) :]) for k, x in zip("abc", X, strict=True)})
    for held in padded, assets:
        for options in {}, {"standardize": True}:
            assert same(td.pdist(held, time_axis=0, **options), td.pdist(X, **options))
    collection = read_all(assets, time_axis=0)
    assert not collection.gaps
    assert collection.get_times(1, collection.to_user_steps(1, np.array([0]))) == days[30]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([NAN, None], "x has no values"),
        ([NAN, NAN, 1, np.inf], "x has an infinite value at step 3$"),
        (td.Pieces([[1, 2], [3, np.inf]]), "infinite value at step 3$"),
        (pd.DataFrame({"a": [1, NAN], "b": [1, np.inf]}), "step 1 of channel 'b'"),
        (td.Pieces([[1, 2], "ab"]), r"x\[1\] holds symbols, but x\[0\] holds numbers"),
        (td.Pieces([]), "x is empty"),
    ],
)
def test_what_is_no_gap_is_refused(x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(x)


def test_z_scores_go_by_what_was_observed(rng):
    x = rng.normal(3, 2, (3, 50))
    x[0, 0] = x[:, 20] = x[1] = NAN
    scores = read(x, standardize=True)[0]
    assert same(np.isnan(scores), np.isnan(x))
    for channel in 0, 2:
        observed = ~np.isnan(x[channel])
        assert same(scores[channel, observed], read(x[channel, observed], standardize=True).values)


@pytest.mark.parametrize(
    ("form", "time_axis"),
    [
        (lambda E: E, None),
        (list, None),
        (iter, None),
        (lambda E: E.swapaxes(1, 2), -2),
        (lambda E: [pd.DataFrame(x.T) for x in E], None),
        (lambda E: [td.Pieces(E[:2]), E[2]], None),
    ],
)
def test_pieces_equal_the_pieces_joined_by_gaps(form, time_axis, rng):
    E, gap = rng.normal(size=(3, 2, 5)), np.full((2, 3), NAN)
    pieces = pickle.loads(pickle.dumps(td.Pieces(form(E))))
    for policy in "omit", "raise":
        series = read(pieces, time_axis=time_axis, nan_policy=policy)
        assert same(series.values, read(np.hstack([E[0], gap, E[1], gap, E[2]])).values)
        assert numbers(series) == [0, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10, 10, 11, 12, 13, 14]


def test_pieces_keep_their_steps_and_times_across_gaps():
    days = pd.date_range("2020", periods=9)
    series = read(td.Pieces([pd.Series([1, 2, NAN], days[:3]), pd.Series([NAN, 3], days[7:])]))
    assert same(series.values, [1, 2, NAN, 3]) and numbers(series) == [0, 1, 4, 4]
    assert series.get_times(0, np.array([4])) == days[8]


def test_estimators_take_pieces_and_the_options_of_reading(rng):
    E = rng.normal(size=(4, 5, 80))
    holed = np.pad(E, [(0, 0), (0, 0), (0, 2)], constant_values=NAN).reshape(4, -1)
    expected = td.TelescopeSketch().fit_transform(holed)
    pieces = [td.Pieces(x) for x in E]
    for X in pieces, np.array(pieces), dict(enumerate(pieces)), pd.Series(pieces):
        assert same(td.TelescopeSketch(nan_policy="raise", sfreq=5).fit_transform(X), expected)
    assert same(
        td.TelescopeSketch().fit_transform(np.where(np.isnan(holed), pd.NA, holed)), expected
    )
    with pytest.raises(ValueError, match=r"X\[0\] has NaN .* step 80"):
        td.TelescopeClustering(2, nan_policy="raise").fit(holed)
    with pytest.raises(TypeError, match="put it in a list"):
        td.pdist(pieces[0])


def test_names_and_clocks_follow_their_series():
    X = read_all({"a": [1, 2], "b": [NAN, 1, NAN, 2], "c": [NAN, NAN, 5]}, sfreq=2)
    for part in X.take(range(1, 3)), X.take([1, 2]):
        assert part.names == ("b", "c") and part.gaps
        assert (numbers(part, 0), numbers(part, 1)) == ([1, 3, 3], [2])
    both = join_collections([read_all({"z": [1]}), X])
    assert both.names == tuple("zabc") and both.gaps and both.sfreq == 2
    assert (numbers(both, 0), numbers(both, 3)) == ([0], [2])
    for other in X.with_values([X[0]]), X.get_schema():
        assert (other.names, other.time_indexes, other.gaps, other.sfreq) == (None, None, False, 2)
    assert read([1, 2]).with_values([X[1]]).gaps
