"""`save` and `load`: what survives, and what is refused."""

import datetime
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from stored_models import DATA, LABELS, MODELS, NEWEST, X, compute_outputs

import teledist as td
from teledist._serialization import schema
from teledist._serialization.model_file import VERSION

ESTIMATORS = [getattr(td, name) for name in td.__all__ if name.startswith("Telescope")]


@pytest.fixture
def round_trip(tmp_path):
    def reload(model):
        model.save(tmp_path / "model")
        return td.load(tmp_path / "model")

    return reload


def assert_same_outputs(model, loaded, queries=None, name=""):
    assert type(loaded) is type(model)
    np.testing.assert_equal(
        compute_outputs(loaded, name, queries), compute_outputs(model, name, queries)
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_the_same_bits(name, round_trip):
    loaded = round_trip(model := MODELS[name]())
    assert_same_outputs(model, loaded, name=name)
    assert_same_outputs(model, round_trip(loaded), name=name)
    if hasattr(model, "get_params"):
        assert repr(loaded.get_params()) == repr(model.get_params())


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 2, "method": "farthest"},
        {"method": "threshold", "lags": range(1, 3), "weights": np.array([0.5, 0.25])},
        {"n_clusters": np.int32(2), "sketch": td.TelescopeSketch(reduce="max", progress=print)},
    ],
)
def test_a_clustering_keeps_its_result(parameters, round_trip):
    names = [Path("a"), ("b", 1), pd.Timestamp("2020-01-01", tz="UTC"), 4, 5.5, None]
    model = td.TelescopeClustering(**parameters).fit(dict(zip(names, X, strict=True)))
    assert_same_outputs(model, loaded := round_trip(model))
    assert np.array_equal(loaded.result_.distances, model.result_.distances)
    assert loaded.result_.names == ("a", *names[1:]) and loaded.labels_ is loaded.result_.labels


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["é", ""]),
        np.array(["a", "b"], object),
        np.array([False, True]),
        np.array([3, 2**63 + 1], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        pd.Categorical(["a", "b"]),
    ],
    ids=lambda x: str(x.dtype),
)
def test_labels_keep_their_type(classes, round_trip):
    model = td.TelescopeKNNClassifier(sketch=False).fit(X, classes[[0, 0, 0, 1, 1, 1]])
    assert_same_outputs(model, loaded := round_trip(model))
    assert loaded.classes_.dtype == model.classes_.dtype


@pytest.mark.parametrize(
    "symbols",
    [
        ["walk", "\ud800"],
        [datetime.date(2020, 1, 1), datetime.timedelta(1, 2, 3)],
        pd.interval_range(0.0, 2.0),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.to_timedelta([1, 2]),
    ],
    ids=["words", "dates", "intervals", "periods", "durations"],
)
def test_alphabets_survive(symbols, round_trip):
    categories = pd.Index(list(symbols), object)
    series = [pd.Series(pd.Categorical.from_codes((x > 0) * 1, categories)) for x in X]
    model = td.TelescopeKNNClassifier(sketch=False).fit(series, LABELS)
    assert_same_outputs(model, loaded := round_trip(model), series)
    assert loaded._schema.alphabet == model._schema.alphabet


def test_channels_rates_and_gaps_survive(rng, round_trip):
    index = pd.date_range("2020", periods=20, freq="10ms", tz="UTC")
    frames = [pd.DataFrame(rng.normal(size=(20, 2)), index, ["Cz", ("P", 3)]) for _ in range(6)]
    frames[0].iloc[5:7] = np.nan
    model = td.TelescopeKNNClassifier(sketch=False).fit(frames, LABELS)
    assert_same_outputs(model, loaded := round_trip(model), frames)
    with pytest.raises(ValueError, match="different orders"):
        loaded.predict([frames[1].iloc[:, ::-1]])
    with pytest.raises(ValueError, match="rates differ"):
        loaded.predict([frames[1].iloc[::2]])


def test_counts_keep_their_mask(rng, round_trip):
    sketch = td.TelescopeSketch().fit(rng.normal(size=(3, 100)))
    counts = sketch.encode([rng.normal(size=steps) for steps in (100, 10, 50)])
    assert counts.present is not None
    assert np.array_equal(round_trip(sketch).pdist(round_trip(counts)), sketch.pdist(counts))


@pytest.mark.parametrize("state", [np.random.default_rng(1), np.random.RandomState(1)])
def test_callbacks_and_generators_are_stored_as_none(state, round_trip):
    model = td.TelescopeKNNClassifier(random_state=state, progress=lambda *_: None).fit(X, LABELS)
    assert_same_outputs(model, loaded := round_trip(model))
    assert loaded.get_params() == model.get_params() | {"random_state": None, "progress": None}
    assert model.random_state is state and callable(model.progress)


def test_a_sketch_keeps_the_values_of_its_weights_and_its_output(round_trip):
    model = td.TelescopeSketch(reduce="max", depth=2, weights=lambda k: 1 / k).fit(X)
    loaded = round_trip(model.set_output(transform="pandas"))
    assert loaded.weights == [1, 0.5] and loaded.transform(X).equals(model.transform(X))


class SketchSubclass(td.TelescopeSketch):
    pass


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            td.TelescopeKNNClassifier(hypothesis=td.Metric(lambda a, b: 0.0)),
            "hypothesis holds a Metric",
        ),
        (
            td.TelescopeKNNClassifier(hypothesis=td.Sklearn(LogisticRegression()), debias=False),
            "a Sklearn",
        ),
        (td.TelescopeKNNClassifier(weights=lambda k: 1), "weights as a list"),
        (td.TelescopeClassifier(estimator=LogisticRegression()), "estimator holds a Logistic"),
        (SketchSubclass(), "SketchSubclass is a subclass"),
    ],
)
def test_a_model_with_other_code_is_refused(model, cause, tmp_path):
    (path := tmp_path / "model").write_text("precious")
    with pytest.raises(TypeError, match=f"cannot be saved.*{cause}.*pickle"):
        model.fit(X, LABELS).save(path)
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unfitted_model_is_refused(estimator, tmp_path):
    with pytest.raises(ValueError, match="inf"):
        (failed := estimator()).fit(np.full((2, 9), np.inf), [0, 1])
    for model in estimator(), failed:
        with pytest.raises(NotFittedError, match="fit before save"):
            model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_corrupted_file_raises_or_loads_unchanged(rng, tmp_path):
    source, path = NEWEST["TelescopeKNNRegressor"], tmp_path / "model"
    whole = source.read_bytes()
    for position in [*rng.integers(len(whole), size=60), *range(len(whole) - 140, len(whole))]:
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match="damaged"):
            td.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            loaded = td.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert_same_outputs(td.load(source), loaded)


def test_foreign_edited_and_newer_files_are_refused(tmp_path, monkeypatch):
    source, path = NEWEST["TelescopeRegressor"], tmp_path / "model.npz"
    with np.load(source) as archive:
        arrays = dict(archive)
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": VERSION + 1})
    for write, content, message in [
        (np.savez, {"X": X[0]}, "not a file of teledist's"),
        (np.savez, {"header": "[" * 10**5}, "not a saved model"),
        (np.savez, arrays | {"0": arrays["0"][::-1]}, "changed after"),
        (np.savez, arrays | {"tree": arrays["tree"][:-1]}, "changed after"),
        (np.savez, arrays | {"0": np.array([print])}, "damaged"),
        (np.savez, arrays | {"header": newer}, "newer teledist"),
        (np.savez_compressed, arrays, "compressed"),
    ]:
        write(path, **content)
        with pytest.raises(ValueError, match=message):
            td.load(path)
    monkeypatch.delitem(schema.RECORDS, "Sketch")
    with pytest.raises(ValueError, match="newer teledist: it holds a 'Sketch'"):
        td.load(source)


@pytest.mark.parametrize("name", ["sketch-v1.npz", "sketch-v2.npz"])
def test_load_opens_older_sketches(name, round_trip):
    resaved = round_trip(old := td.load(DATA / name))
    assert type(old) is td.TelescopeSketch and resaved.get_params() == old.get_params()
    assert resaved.sketch_.fingerprint == old.sketch_.fingerprint
    assert len(set(old.get_feature_names_out())) == old.sketch_.filter_bank.thresholds.size


def test_counts_load_without_scikit_learn():
    code = "import sys, teledist; teledist.load(sys.argv[1]); print('sklearn' in sys.modules)"
    command = [sys.executable, "-c", code, NEWEST["SketchCounts"]]
    assert subprocess.check_output(command, text=True).strip() == "False"


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (td.TelescopeSketch(), "transform"),
        (td.TelescopeSketch(), "pdist"),
        (td.TelescopeClassifier(), "predict_proba"),
        (td.TelescopeClustering(2), "predict"),
        (td.TelescopeKNNClassifier(), "predict"),
    ],
)
@pytest.mark.parametrize("used", [False, True])
def test_a_model_is_unpickled_at_any_address(model, method, used, rng):
    """As Dask does it: the arrays are views of its messages."""
    X, buffers = [rng.normal(size=n) + np.linspace(0, 9, n) for n in range(200, 212)], []
    expected = getattr(model.fit(X, np.arange(12) % 2), method)(X)
    stream = pickle.dumps(
        model if used else model.fit(X, np.arange(12) % 2), 5, buffer_callback=buffers.append
    )
    moved = [memoryview(bytearray(b"\0" + x.raw().tobytes()))[1:] for x in buffers]
    np.testing.assert_allclose(getattr(pickle.loads(stream, buffers=moved), method)(X), expected)
