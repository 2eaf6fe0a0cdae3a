"""Channel names, the schema of a fitted model, and the conventions of each container."""

import pickle

import dask.array as da
import dask.dataframe as dd
import mne
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from test_estimator_habits import METHODS, each, fitted
from test_reading_gaps import read, read_all, same

import teledist as td
from teledist._input.chunks import read_chunk

NAN = np.nan


def make_raw(rng, bads=()):
    info = mne.create_info(["Fz", "Cz", "Pz"], 100, "eeg")
    raw = mne.io.RawArray(rng.normal(size=(3, 400)), info, first_samp=30, verbose="ERROR")
    raw.info["bads"] = list(bads)
    return raw


def get_method(model):
    return next(getattr(model, name) for name in METHODS if hasattr(model, name))


@pytest.mark.parametrize("columns", [["a", "c"], ["c", "b"], ["A", "c"], ["b", "c", "d"]])
def test_overlapping_channel_names_are_refused(columns, rng):
    x, y = (pd.DataFrame(rng.random((30, len(c))), columns=c) for c in (["a", "b"], columns))
    for call in td.distance, lambda *X: td.pdist(X), lambda *X: read(td.Pieces(X)):
        with pytest.raises(ValueError, match=r"share only some channels.*'c'"):
            call(x, y)


@each
def test_estimators_record_and_check_column_names(name, rng, tmp_path):
    wide = pd.DataFrame(rng.normal(size=(6, 4)), columns=list("abcd"))
    frames = [pd.DataFrame(x, columns=list("abcd")) for x in rng.normal(size=(6, 30, 4))]
    for X, reordered in (wide, wide[list("bacd")]), (frames, [frames[0][list("bacd")]]):
        fitted(name, X).save(tmp_path / "model")
        model = td.load(tmp_path / "model")
        assert model.feature_names_in_.tolist() == list("abcd")
        with pytest.raises(ValueError, match="different orders"):
            get_method(model)(reordered)
    assert not hasattr(model.fit(wide.to_numpy(), [0, 1] * 3), "feature_names_in_")
    assert not hasattr(getattr(td, name)(), "feature_names_in_")


@each
def test_estimators_read_later_input_by_their_schema(name, rng):
    arrays = rng.normal(size=(6, 12, 40))
    columns = ["steps", *"abcdefghijk"]
    model = fitted(name, [pd.DataFrame(x.T, columns=columns) for x in arrays])
    arrays[0, 0], arrays[0, 1] = np.sort(arrays[0, 0]), np.arange(40)
    for query in arrays[:1], arrays[:1, :, :10]:
        frames = [pd.DataFrame(query[0].T, columns=columns)]
        assert same(get_method(model)(frames), get_method(model)(query))


def test_chunks_are_read_by_the_schema(rng):
    times = pd.date_range("2025", periods=50, freq="s")
    frame = pd.DataFrame({"at": times, "steps": rng.random(50), "p": rng.random(50)})
    schema = read(frame).get_schema()
    steps = [
        {"p": 2, "steps": 1},
        {"at": times[0], "steps": [1], "p": np.array([2])},
        pd.Series({"at": times[0], "p": 2, "steps": 1}),
        pl.DataFrame({"steps": [1], "p": [2]}),
        xr.Dataset({"steps": 1, "p": 2}),
        (1, 2),
    ]
    for step in steps:
        assert same(read_chunk(step, schema)[0], [[1], [2]])
    masked = np.ma.array([1, -9999], mask=[0, 1])
    for step in masked, list(masked), da.from_array(masked), {"steps": 1, "p": None}, [1, pd.NA]:
        assert same(read_chunk(step, schema)[0], [[1], [NAN]])
    for step in {"p": 2}, {"steps": 1, "p": 2, "q": 3}:
        with pytest.raises(ValueError, match=r"keys .* baseline are \['steps', 'p'\]"):
            read_chunk(step, schema)
    assert same(read_chunk({"base": "b"}, read(pd.DataFrame({"base": [*"ab"]})))[0], [[0], [1]])


def test_monitor_keeps_its_time_column(rng):
    frame = pd.DataFrame({"elapsed": np.arange(9000), "time": rng.normal(20, 1, 9000)})
    monitor = td.Monitor(frame, time_column="elapsed")
    monitor.reset(frame)
    steps = [frame[:5], frame.iloc[5], np.ma.masked, np.ma.array(1e9, mask=True), {"time": 20}]
    assert not any([monitor.update(step) for step in steps]) and monitor.steps == 9


def test_dask_masks_are_gaps(rng):
    X = np.ma.masked_greater(rng.normal(size=(3, 60)), 1.5)
    lazy = da.from_array(X, chunks=20)
    for form in lazy, list(lazy), xr.DataArray(lazy, dims=["x", "time"]), [list(x) for x in X]:
        assert same(td.pdist(form), td.pdist(X.filled(NAN)))
    assert same(*(td.TelescopeSketch().fit_transform(x) for x in (lazy, X)))


@pytest.mark.parametrize("index_name", [None, "row"])
def test_stored_pandas_index_is_no_channel(index_name, rng):
    frame = pd.DataFrame(rng.random((60, 2)), columns=["a", "b"]).rename_axis(index_name)
    frame = frame[rng.random(60) < 0.7]
    table = pa.Table.from_pandas(frame)
    for x in table, table.to_batches()[0], table.select(["a", "b"]):
        assert same(read(x)[0], frame.to_numpy().T)
    assert read_all(table, time_axis=-1).names == tuple(frame.index)


def test_arrow_tensors_keep_their_shape(rng):
    X = rng.normal(size=(4, 2, 30))
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    swapped = pa.FixedShapeTensorArray.from_numpy_ndarray(X.swapaxes(1, 2).copy().swapaxes(1, 2))
    chunked = pa.chunked_array([tensors[:1], tensors[1:]])
    for form in tensors, swapped, chunked, pa.table({"x": chunked}):
        assert same(td.pdist(form), td.pdist(X))
        assert same(*(td.TelescopeSketch().fit_transform(x) for x in (form, X)))
    with pytest.raises(ValueError, match=r"X\[1\] has no values"):
        td.pdist(tensors.take([0, None, 1]))


@pytest.mark.parametrize("metadata", ["attrs", "encoding"])
def test_static_variables_and_bounds_are_no_channels(metadata, rng):
    values, days = rng.normal(size=(3, 40)), np.arange(40)
    dataset = xr.Dataset(
        {
            "t2m": (("site", "time"), values),
            "elevation": ("site", [1, 2, 3]),
            "edges": (("time", "nv"), np.c_[days, days + 1]),
        },
        {"time": days},
    )
    getattr(dataset.time, metadata)["bounds"] = "edges"
    assert same(td.pdist(dataset), td.pdist(values))
    assert same(read(dataset.isel(site=0)).values, values[0])


def test_unsupported_containers_are_named(rng):
    spectrum = make_raw(rng).compute_psd(verbose="ERROR")
    for x, message in [
        (pl.LazyFrame({"a": [1, 2]}), r"lazy LazyFrame.*collect\(\)"),
        (dd.from_pandas(pd.DataFrame({"a": [1, 2]})), r"lazy DataFrame.*compute\(\)"),
        (xr.DataTree(xr.Dataset({"a": ("time", [1, 2])})), "DataTree.*to_dataset"),
        (spectrum, "Spectrum.*frequency axis"),
    ]:
        for call in td.change_points, td.pdist, td.TelescopeClustering(2).fit, td.Monitor:
            with pytest.raises(TypeError, match=message):
                call(x)
        with pytest.raises(TypeError, match=message):
            td.pdist([x, x])


def test_bad_channel_is_a_gap_where_another_series_has_it(rng):
    raws = [make_raw(rng, bads) for bads in (["Cz", "Pz"], ["Fz", "Pz"], ["Pz"])]
    expected = np.array([raw.get_data(["Fz", "Cz"]) for raw in raws])
    expected[0, 1] = expected[1, 0] = NAN
    collection = read_all(raws)
    assert same(collection.values, expected.ravel()) and collection.columns == ("Fz", "Cz")
    assert same([x[0] for x in td.Options().series(x=raws[0], y=raws[1])], expected[:2])
    with pytest.raises(ValueError, match="mostly gaps, such as 'Cz'"):
        td.distance(raws[0], raws[2])
    sketch, repaired = td.TelescopeSketch().fit(raws), raws[2].copy()
    repaired.info["bads"] = []
    assert same(sketch.transform([raws[0]]), sketch.transform(expected[:1]))
    assert same(sketch.transform([repaired]), sketch.transform(expected[2:]))


def test_procedures_read_the_good_channels(rng):
    raws = [make_raw(rng, bads) for bads in (["Cz"], [], [], ["Fz"])]
    for raw in raws[2:]:
        raw.apply_function(lambda x: 3 * x, picks="Pz", verbose="ERROR")
    assert not td.homogeneity_test(raws[0], raws[1], rng=0).reject
    result = td.homogeneity_test(raws[0], raws[3], rng=0)
    assert result.findings[0].channel == "Pz" and result.effect > 0.1
    assert (
        td.cluster(raws, 2).labels.tolist()
        == td.cluster(raws, rng=0).labels.tolist()
        == [0, 0, 1, 1]
    )
    dead = [np.r_[[[NAN] * 400], raw.get_data()] for raw in raws[1:3]]
    assert td.homogeneity_test(*dead, rng=0).findings[0].channel == 3


def test_projectors_are_applied_to_a_copy(rng):
    raw = make_raw(rng).set_eeg_reference(projection=True, verbose="ERROR")
    original = raw.get_data()
    epochs = mne.make_fixed_length_epochs(raw, 4, proj=False, verbose="ERROR")
    for x in raw, epochs:
        assert read(x)[0] == pytest.approx(original - original.mean(axis=0))
    assert same(raw.get_data(), original) and not raw.proj


def test_boundary_annotations_are_gaps(rng):
    raw = make_raw(rng)
    values = raw.get_data()
    raw.set_annotations(mne.Annotations([0.995, 2.5], [1, 0], "boundary"))
    assert same(read(raw)[0], read(td.Pieces(np.split(values, [100, 250], axis=1)))[0])


def test_rate_reaches_plots_of_findings(rng):
    raws = [make_raw(rng) for _ in range(12)]
    for raw in raws[6:]:
        raw.apply_function(lambda x: x + np.sin(0.6 * np.arange(400)), verbose="ERROR")
    labels = np.arange(12) // 6
    result, model = td.group_test(raws, labels, rng=0), td.TelescopeClassifier().fit(raws, labels)
    for source in result, model.findings_, pickle.loads(pickle.dumps(result.findings[:2])):
        axes = td.plot.findings(source, ax=Figure().gca())
        assert axes.get_xlabel() == "frequency (Hz)"


def test_clustering_takes_a_tall_frame(rng):
    X = rng.normal(size=(40, 30))
    assert same(*(td.TelescopeClustering(2).fit_predict(x) for x in (X, pd.DataFrame(X))))


def test_set_output_keeps_index_names(rng):
    sketch = td.TelescopeSketch().set_output(transform="pandas")
    pairs = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "unit"])
    for index in pairs.set_levels(["x", "y"], level=1), pd.RangeIndex(4, name="unit"):
        wide = pd.DataFrame(rng.normal(size=(4, 30)), index).rename_axis(columns="time")
        for X in wide, wide.stack():
            pd.testing.assert_index_equal(sketch.fit_transform(X).index, index, exact=False)


def test_duplicates_with_an_estimator_without_weights(rng):
    X = rng.normal(size=(4, 50))[[0, 0, 0, 1, 2, 3]]
    y = [0, 0, 0, 1, 1, 0]
    classifier = td.TelescopeClassifier(estimator=KNeighborsClassifier(1))
    for model in classifier, td.TelescopeRegressor(estimator=KNeighborsRegressor(1)):
        assert model.fit(X, y).predict(X).tolist() == y and model.estimator_.n_samples_fit_ == 6
    with pytest.raises(ValueError, match="KNeighborsClassifier, which takes no sample_weight"):
        classifier.fit(X, y, sample_weight=np.full(6, 0.5))
