from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import teledist as td


@pytest.fixture
def X(rng):
    return rng.integers(0, 100, (4, 2, 60)).astype(float)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


ARRAY_FORMS = [
    *(lambda a, t=t: a.astype(t) for t in ["i1", "u2", ">i4", "u8", "f2", "f4", ">f8", "g", "O"]),
    np.asfortranarray,
    np.ma.array,
    read_only,
    unaligned,
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: a[..., ::-1].copy()[..., ::-1],
    lambda a: a.tolist(),
    lambda a: tuple(a.tolist()),
    np.vectorize(Decimal),
]


@pytest.mark.parametrize("form", ARRAY_FORMS)
def test_the_form_of_an_array_does_not_matter(X, form):
    assert np.array_equal(td.pdist(form(X)), td.pdist(X))
    assert np.array_equal(td.pdist(form(X[:, 0])), td.pdist(X[:, :1]))
    assert td.distance(form(X[0]), X[1]) == td.distance(X[0], X[1])


def test_booleans_memory_maps_and_generators(X, tmp_path):
    assert np.array_equal(td.pdist(X > 50), td.pdist((X > 50) * 1.0))
    np.save(tmp_path / "X.npy", X)
    assert np.array_equal(td.pdist(np.load(tmp_path / "X.npy", mmap_mode="r")), td.pdist(X))
    assert np.array_equal(td.pdist(x for x in X), td.pdist(X))


def test_large_input_is_converted_whole(rng):
    X = rng.integers(0, 9, (1, 2, 2_200_000), dtype=np.int8)
    y = [rng.integers(0, 9, (2, 50))]
    assert td.cdist(X, y, depth=1) == td.cdist(X.astype(float), y, depth=1)


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames(X, library):
    frames = [library.DataFrame({"a": x[0], "b": x[1].astype(int)}) for x in X]
    assert np.array_equal(td.pdist(frames), td.pdist(X))
    assert td.distance(frames[0], X[1]) == td.distance(X[0], X[1])
    assert np.array_equal(td.pdist([frame["a"] for frame in frames]), td.pdist(X[:, 0]))
    assert np.array_equal(td.pdist(library.DataFrame(X[:, 0])), td.pdist(X[:, 0]))
    assert np.array_equal(td.pdist(frames[0], time_axis=0), td.pdist(X[0]))
    with pytest.raises(ValueError, match="time_axis=0 if each column"):
        td.pdist(frames[0])
    with pytest.raises(ValueError, match="different orders"):
        td.distance(frames[0], frames[1][["b", "a"]])


def test_nullable_and_nested_columns(X):
    expected = td.distance(X[0], X[1])
    assert td.distance(pd.DataFrame(X[0].T).convert_dtypes(), X[1]) == expected
    ragged = [X[0, 0], X[1, 0, :40]]
    for nested in (pd.Series(ragged), pl.Series(ragged), np.array(ragged, dtype=object)):
        assert td.pdist(nested) == td.distance(*ragged)


def test_time_axis(X):
    swapped = X.swapaxes(1, 2)
    assert np.array_equal(td.pdist(swapped, time_axis=-2), td.pdist(X))
    assert np.array_equal(td.pdist(list(swapped), time_axis=0), td.pdist(X))
    assert td.distance(X[0].T, X[1].T, time_axis=0) == td.distance(X[0], X[1])
    assert td.explain(X[0].T, X[1].T, time_axis=-1).witnesses[0].normal.shape == (60, 1)
    with pytest.raises(ValueError, match=r"X has shape.*transposed.*time_axis=-2"):
        td.pdist(swapped)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1, np.nan, 2], "NaN .*at step 1"),
        ([1, 2, np.nan, np.nan], "NaN .*at step 2"),
        ([1, 2, -np.inf], "infinite value at step 2"),
        ([1, None, 2], "missing"),
        ([1, 10**400], "too large"),
        (pd.Series([1, None, 2], dtype="Int64"), "NaN|missing"),
        (pl.Series([1, None, 2]), "NaN"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), "missing value at step 1"),
        ([np.ma.array([1, 2, 3], mask=[0, 1, 0])], "missing value at step 1"),
        ([1j, 2], "complex"),
        ([], "empty"),
        (np.ones((2, 30)), "2"),
        (np.ones((30, 2)), "transposed"),
        (np.ones((2, 2, 30)), "shape"),
        ([[1, 2, 3], [1, 2]], "different lengths"),
        (3.0, "shape"),
        (None, "NoneType"),
        (np.arange(5).astype("M8[s]"), "real numbers"),
        (pd.DataFrame({"t": pd.date_range("2020", periods=5)}), "dates"),
        (pl.DataFrame({"t": [1, 2], "v": [1, 2]}).cast(pl.Date), "dates"),
        ("ACGT", "symbols|text"),
        (["1.5", "2"], "numbers as text|strings"),
        (pd.DataFrame({"a": [1, 2], "b": [1, 2]}).astype({"b": "category"}), "categorical"),
    ],
)
def test_a_bad_series_is_named_with_the_cause(bad, message):
    good = np.arange(30.0)
    with pytest.raises((ValueError, TypeError), match=rf"\by\b.*({message})"):
        td.distance(good, bad, nan_policy="raise")
    with pytest.raises((ValueError, TypeError), match=rf"Y\[1\].*({message})"):
        td.cdist([good], [good, bad], nan_policy="raise")


@pytest.mark.parametrize(
    ("held", "time_axis"),
    [
        (lambda X: X, None),
        (lambda X: X.swapaxes(1, 2), -2),
        (lambda X: [pd.DataFrame(own.T) for own in X], None),
    ],
)
def test_padding_is_stripped(X, held, time_axis):
    X[2, :, 50:] = np.nan
    assert td.pdist(held(X), time_axis=time_axis)[1] == td.distance(X[0], X[2, :, :50])


def test_the_axis_whose_length_varies_is_time(rng):
    X = [rng.normal(size=(12, steps)) for steps in (20, 9, 15)]
    assert td.pdist(X).tolist() == td.pdist(X, time_axis=-1).tolist()
    with pytest.raises(ValueError, match="looks transposed"):
        td.pdist([own.T for own in X])
    with pytest.raises(ValueError, match="looks transposed"):
        td.pdist([np.ones((100, 2)), np.ones((100, 3))])


def test_nested_and_stacked_frames(X):
    nested = pd.DataFrame({name: list(map(pd.Series, X[:, i])) for i, name in enumerate("ab")})
    assert td.pdist(nested).tolist() == td.pdist(X).tolist()
    stacked = pd.concat({index: pd.DataFrame(own.T) for index, own in enumerate(X)})
    assert td.pdist(stacked).tolist() == td.pdist(X).tolist()
    stacked = stacked.rename_axis(["subject", "trial"])
    with pytest.raises(ValueError, match="stacks several series") as error:
        td.pdist(stacked)
    listed = eval(str(error.value).split("as in ")[1], {"X": stacked})
    assert td.pdist(listed).tolist() == td.pdist(X).tolist()


@pytest.mark.parametrize("bad", [[], np.ones((0, 9)), np.ones(9), {}, {1, 2}, "ACGT", 3])
def test_a_bad_collection_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=r"^X"):
        td.pdist(bad)


def test_one_series_has_no_pairs():
    assert td.pdist([[1, 2, 3]]).shape == (0,)
