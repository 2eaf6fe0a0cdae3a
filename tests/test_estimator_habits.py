"""What all estimators do alike: one bare recording, `random_state`; and the names of features."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from stored_models import METHODS, QUERIES, X, compute_outputs

import teledist as td

Y = [0, 0, 0, 1, 1, 1]
each = pytest.mark.parametrize("name", [x for x in td.__all__ if x.startswith("Telescope")])


def fitted(name, series, **parameters):
    needed = {"TelescopeClustering": {"n_clusters": 2}, "TelescopeNovelty": {"alpha": 0.3}}
    return getattr(td, name)(**needed.get(name, {}), **parameters).fit(series, Y)


def bare_recordings(rng):
    """Training series, and one more such series in each form."""
    one, two = rng.normal(size=(6, 20)), rng.normal(size=(6, 2, 20))
    x, index = one[0], pd.date_range("2020", periods=20, freq="s")
    frames = [pd.DataFrame({"x": x}), pd.DataFrame({"x": x}, index)]
    yield one, [x, list(x), pd.Series(x), *frames, td.Pieces(one), xr.DataArray(x, dims="time")]
    yield two, [two[0], pd.DataFrame(two[0].T), pd.DataFrame(two[0].T, index), td.Pieces(two)]
    texts = ["".join(rng.choice(list("ACGT"), 20)) for _ in Y]
    yield texts, [texts[0], list(texts[0])]
    words = rng.choice(["walk", "run"], (6, 20)).tolist()
    yield words, [words[0], np.array(words[0]), pd.Series(words[0], dtype="category")]


@each
def test_one_bare_recording_is_told_to_go_in_a_list(name, rng):
    for series, forms in bare_recordings(rng):
        model = fitted(name, series)
        for method in (getattr(model, x) for x in (*METHODS, "encode") if hasattr(model, x)):
            for recording in forms:
                with pytest.raises((TypeError, ValueError), match=r"one recording.*list: \[X\]"):
                    method(recording)
                assert len(method([recording])) == 1


def test_other_mistakes_keep_their_errors(rng):
    model = fitted("TelescopeKNNClassifier", rng.normal(size=(6, 20)))
    with pytest.raises(ValueError, match=r"list: \[X.T\]"):
        model.predict(rng.normal(size=(20, 1)))
    with pytest.raises(ValueError, match="same channels"):
        model.predict(rng.normal(size=(3, 2, 20)))
    with pytest.raises(ValueError, match=r"X\[1\] is empty"):
        fitted("TelescopeKNNClassifier", ["ABAB", "AABB"] * 3).predict(["ABBA", ""])


@each
def test_random_state_means_the_same_everywhere(name):
    def said(state):
        model = fitted(name, X, random_state=state)
        return compute_outputs(model), model.kneighbors(QUERIES) if "KNN" in name else None

    assert getattr(td, name)().random_state == 0 and said(None)
    for make in int, np.random.default_rng, np.random.RandomState:
        np.testing.assert_equal(said(make(5)), said(make(5)))
    np.testing.assert_equal(said(np.int64(5)), said(5))
    for bad in -1, 0.0, "0", True:
        with pytest.raises((TypeError, ValueError), match="random_state must be"):
            said(bad)


def test_neighbours_draw_the_filters_of_the_sketch_with_their_random_state():
    names = "TelescopeKNNClassifier", "TelescopeSketch"
    models = [fitted(name, X, random_state=state) for state in (0, 1) for name in names]
    prints = [
        x.encode(X).fingerprint
        for x in (models[0].sketch_, models[1], models[2].sketch_, models[3])
    ]
    assert prints[0] == prints[1] != prints[2] == prints[3]


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_feature_names_are_unique_even_if_channel_names_are_not(reduce, rng):
    frames = [pd.DataFrame(x, columns=["a", "a"]) for x in rng.normal(size=(3, 100, 2))]
    sketch = td.TelescopeSketch(reduce=reduce).fit(frames)
    names = sketch.get_feature_names_out()
    assert len(set(names)) == len(names) == sketch.transform(frames).shape[1]


def test_feature_names_say_what_is_measured(rng):
    values = rng.normal(size=(8, 2000, 2))
    values[4:, :, 1] += np.sin(2 * np.pi * 10 * np.arange(2000) / 100)
    frames = [pd.DataFrame(x, columns=["Cz", "Pz"]) for x in values]
    table = td.TelescopeSketch(sfreq=100).set_output(transform="pandas").fit_transform(frames)
    strongest = (table[4:].mean() - table[:4].mean()).abs().idxmax()
    low, high = re.fullmatch(r"Pz_rhythm_(.+)-(.+)Hz(?:_z)?_\d+_q.+", strongest).groups()
    assert float(low) < 10 < float(high)
    for name in table.filter(like="Cz_level"):
        above = np.sin(table[name] * np.pi / 2) ** 2
        # Cuts are placed on 500 scores, so a quantile has a standard error of up to 0.022.
        assert above.mean() == pytest.approx(1 - float(name.split("_q")[1]), abs=0.08)
    unnamed = td.TelescopeSketch().fit(values[:, :, 0]).get_feature_names_out()
    for pattern in r"ch0_rhythm_0\.\d+-0\.5cps_", "ch0_rhythm_lag2_", "ch0_shape_4steps_lag3_":
        assert any(re.match(pattern, name) for name in unnamed)
