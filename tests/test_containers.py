"""Names and time come through from containers, and none is misread in silence."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from test_reading_gaps import numbers, read, read_all, same

import teledist as td

TIMES = pd.date_range("2020", periods=40, freq="10ms")
DAYS = pd.date_range("2020", periods=40)
ESTIMATORS = [td.TelescopeClustering(2), td.TelescopeSketch(), td.TelescopeKNNClassifier()]


@pytest.fixture
def X(rng):
    return rng.normal(size=(3, 2, 40))


def frame(x, index=None, columns="ab"):
    return pd.DataFrame(x.T, index, list(columns))


def labelled(X, columns="ab"):
    coords = {"unit": list("pqr"), "channel": list(columns), "time": TIMES}
    return xr.DataArray(X, coords, list(coords))


def nested(X, columns="ab"):
    cells = {name: [pd.Series(x, TIMES) for x in X[:, i]] for i, name in enumerate(columns)}
    return pd.DataFrame(cells, list("pqr"))


def panel(X, columns="ab"):
    return pd.concat({key: frame(x, TIMES, columns) for key, x in zip("pqr", X, strict=True)})


TIMED = [
    lambda x, t: frame(x, t),
    lambda x, t: frame(x, t.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    lambda x, t: frame(x, t.to_period("ms")),
    lambda x, t: frame(x, t - TIMES[0]),
    lambda x, t: frame(x, t.astype(str)),
    lambda x, t: frame(x, t.astype(object)),
    lambda x, t: frame(x, pd.Index(t, dtype="timestamp[ms][pyarrow]")),
    lambda x, t: frame(x).assign(when=t),
    lambda x, t: frame(x).assign(when=t.tz_localize("UTC")),
    lambda x, t: pl.DataFrame({"when": t.to_numpy(), "a": x[0], "b": x[1]}),
    lambda x, t: pa.table({"a": x[0], "when": t, "b": x[1]}),
    lambda x, t: xr.DataArray(x.T, {"time": t, "c": list("ab")}, ["time", "c"]),
    lambda x, t: xr.Dataset({"a": ("time", x[0]), "b": ("time", x[1])}, {"time": t}),
]


@pytest.mark.parametrize("form", TIMED)
def test_a_series_with_times(form, X, rng):
    series = read(form(X[0], TIMES))
    assert same(series[0], X[0]) and series.columns == ("a", "b") and series.sfreq == 100
    first, last = series.get_times(0, np.array([0, 39]))
    assert last - first == pd.Timedelta("390ms")
    for times in TIMES[::-1], TIMES[rng.permutation(40)]:
        with pytest.raises(ValueError, match=r"time of x runs backwards.*Sort"):
            read(form(X[0], times))
    with pytest.raises(ValueError, match=r"rates differ: x has 100 .* y has"):
        td.distance(form(X[0], TIMES), form(X[1], DAYS))


@pytest.mark.parametrize(
    "form",
    [
        labelled,
        lambda X: labelled(X).transpose("time", "channel", "unit"),
        lambda X: labelled(X).to_dataset("channel"),
        nested,
        panel,
        lambda X: panel(X).swaplevel().sort_index(),
        lambda X: {key: frame(x, TIMES) for key, x in zip("pqr", X, strict=True)},
    ],
)
def test_a_collection_with_names_and_times(form, X):
    collection = read_all(form(X))
    assert same(collection.values, X.ravel())
    assert (collection.names, collection.columns) == (tuple("pqr"), tuple("ab"))
    assert collection.sfreq == 100 and collection.get_times(2, np.array([7])) == TIMES[7]
    assert same(td.TelescopeSketch().fit_transform(form(X)), td.TelescopeSketch().fit_transform(X))
    X[1, 1, 5] = np.inf
    with pytest.raises(ValueError, match=r"X\['q'\] has an infinite .* step 5 of channel 'b'"):
        td.pdist(form(X))


def test_a_panel_keeps_its_order_and_is_not_one_series(X):
    stacked = pd.concat({key: frame(x) for key, x in zip([7, 2, 5], X, strict=True)})
    assert read_all(stacked).names == (7, 2, 5)
    assert same(read_all(stacked["a"]).values, X[:, 0].ravel())
    with pytest.raises(ValueError, match="stacks several series"):
        read(panel(X))
    with pytest.raises(ValueError, match=r"time of X\['r'\] runs backwards"):
        td.pdist(panel(X)[::-1])


def test_rates(X):
    assert read(X[0], sfreq=4).get_times(0, np.array([2])) == 0.5
    assert read(frame(X[0], TIMES), sfreq=100).sfreq == 100
    with pytest.raises(ValueError, match=r"sfreq has 250 .* x has 100"):
        read(frame(X[0], TIMES), sfreq=250)
    with pytest.raises(ValueError, match=r"rates differ: X\[1\] .* X\[2\]"):
        td.pdist([X[0], frame(X[1], TIMES), frame(X[2], DAYS)])
    with pytest.raises(ValueError, match="rates differ: the training X"):
        td.TelescopeSketch().fit(panel(X)).transform([frame(X[0], DAYS)])


def test_row_labels_that_are_not_time_may_have_any_order(X, rng):
    assert same(read(frame(X[0], rng.permutation(40)))[0], X[0])
    for index in pd.Index(rng.permutation(40), name="step"), rng.random(40):
        with pytest.raises(ValueError, match="runs backwards"):
            read(frame(X[0], index))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_time_and_running_numbers_are_no_channels(library, X, rng):
    seconds = rng.random(40).cumsum()
    series = read(library({"Time (s)": seconds, "a": X[0, 0]}))
    assert same(series.values, X[0, 0]) and series.get_times(0, np.array([3])) == seconds[3]
    with pytest.raises(ValueError, match=r"x\['row'\] is a row counter"):
        read(library({"row": np.delete(np.arange(41), 9), "a": X[0, 0]}))
    with pytest.raises(ValueError, match="runs backwards"):
        read(library({"time": rng.permutation(40), "a": X[0, 0]}))
    assert read(library({"t": X[0, 1], "odometer": seconds})).channels == 2


@pytest.mark.parametrize(
    "form",
    [
        lambda A: pd.DataFrame(A, DAYS[:12]),
        lambda A: pd.DataFrame(A, DAYS[:12].date),
        lambda A: pd.DataFrame(A, pd.Index(DAYS[:12].date, dtype="date32[pyarrow]")),
        lambda A: pd.DataFrame(A, pd.MultiIndex.from_product([[2020], range(12)])),
        lambda A: pl.DataFrame(A).with_columns(day=pl.Series(list(DAYS[:12].date))),
    ],
)
def test_time_in_the_rows_of_a_collection(form, rng):
    A = rng.normal(size=(12, 20))
    for call in td.pdist, *(lambda X, e=e: e.fit(X, [0, 1] * 6) for e in ESTIMATORS):
        with pytest.raises(ValueError, match="time_axis=0 if each column"):
            call(form(A))
    assert same(td.pdist(form(A), time_axis=0), td.pdist(A.T))


def test_xarray_says_where_time_is(rng):
    A = rng.normal(size=(12, 20))
    for array in xr.DataArray(A, dims=["time", "x"]), xr.DataArray(pd.DataFrame(A, DAYS[:12])):
        assert same(td.pdist(array), td.pdist(A.T))
        assert len(td.TelescopeClustering(2).fit_predict(array)) == 20
    assert same(td.pdist(xr.DataArray(A)), td.pdist(A))


@pytest.mark.parametrize("form", [labelled, nested, panel])
@pytest.mark.parametrize(
    ("fitted", "given"), [("ab", "ba"), ("ab", "bA"), ("ab", "BA"), ([0, 1], [1, 0])]
)
def test_no_column_may_move(form, fitted, given, X, tmp_path):
    sketch = td.TelescopeSketch().fit(form(X, fitted))
    sketch.save(tmp_path / "sketch")
    for model in sketch, td.load(tmp_path / "sketch"):
        with pytest.raises(ValueError, match="different orders"):
            model.transform(form(X, given))
        assert same(model.transform(form(X, "xy")), model.transform(X))


def test_integer_names_match_the_text_of_old_files(X):
    sketch = td.TelescopeSketch().fit(panel(X, "01"))
    assert same(sketch.transform(panel(X, [0, 1])), sketch.transform(X))
    with pytest.raises(ValueError, match="different orders"):
        sketch.transform(panel(X, [1, 0]))
    with pytest.raises(ValueError, match=r"X\[1\] and X\[2\] .* different orders"):
        td.pdist([X[0], frame(X[1]), frame(X[2], columns="ba")])


def test_a_list_of_arrays_is_not_one_series(X):
    for form in list, tuple, lambda A: list(map(pd.Series, A)):
        with pytest.raises(TypeError, match=r"np.stack\(x\).*Pieces\(x\).*group_test"):
            td.homogeneity_test(form(X[:, 0]), form(X[:, 1]))


def test_arrow_categories_have_no_order():
    codes = pa.array([5, 1, 3, 1]).dictionary_encode()
    for x in codes, pa.table({"a": codes}), pd.Series(pd.arrays.ArrowExtensionArray(codes)):
        assert read(x).alphabet == (1, 3, 5)
    with pytest.raises(TypeError, match=r"x\['a'\] .* categorical"):
        read(pa.table({"a": codes, "b": [1, 2, 1, 2]}))


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        lambda x: [*x, None],
        lambda x: [x[1]] * 3,
        lambda x: pl.Series([*x, None]),
        lambda x: pd.Series([*x, None], dtype="Int64"),
        lambda x: pd.DataFrame({"a": x, "b": 0.5}),
    ],
)
def test_integers_may_not_collapse(form):
    with pytest.raises(ValueError, match=r"beyond 2\*\*53.*Subtract"):
        read(form([2**62, 2**62 + 1, 2**62 + 2]))


def test_large_integers_that_stay_apart_are_read(rng):
    hashes = rng.integers(2**63, size=100)
    assert same(read(hashes).values, hashes.astype(float))


@pytest.mark.parametrize("x", [[1.5, "n/a", 2], ["n/a", "?", 1.5]])
@pytest.mark.parametrize("form", [list, pd.Series, lambda x: pd.DataFrame({"a": 1, "b": x})])
def test_strings_among_numbers(form, x):
    with pytest.raises(TypeError, match=r"mixes strings such as 'n/a' with numbers.*to_numeric"):
        read(form(x))


@pytest.mark.parametrize("estimator", [td.TelescopeClassifier(), td.TelescopeKNNClassifier()])
@pytest.mark.parametrize(
    "y",
    [["a", np.nan, "b"], [0, None, 1], pd.Categorical(["a", None, "b"]), pl.Series([0, None, 1])],
)
def test_a_missing_label_is_no_class(estimator, y, X):
    with pytest.raises(ValueError, match="missing label, at position 1"):
        estimator.fit(X, y)


def test_reading_imports_no_container():
    code = (
        "import sys, teledist as td; td.pdist({'a': td.Pieces([[1, 2]]), 'b': [None, 1]});"
        "print({'pandas', 'polars', 'pyarrow', 'xarray', 'mne'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore")
class TestMne:
    @pytest.fixture
    def raw(self, rng):
        import mne

        info = mne.create_info(["Fz", "Cz", "Pz", "eye", "STI"], 100, ["eeg"] * 3 + ["eog", "stim"])
        return mne.io.RawArray(rng.normal(size=(5, 400)), info, first_samp=250)

    def test_raw_has_its_good_data_channels(self, raw):
        raw.info["bads"] = ["Cz"]
        series = read(raw)
        assert same(series[0], raw.get_data(["Fz", "Pz"]))
        assert (series.columns, series.sfreq) == (("Fz", "Pz"), 100)
        assert read(raw.pick(["eye", "STI"])).columns == ("eye",)

    def test_bad_spans_and_seams_are_gaps(self, raw):
        import mne

        values = raw.get_data("eeg")
        marked = raw.copy().set_annotations(mne.Annotations([1, 3], [0.5, 0.5], ["bad_move", "go"]))
        series = read(mne.concatenate_raws([marked, raw]))
        assert same(series[0], read(td.Pieces([values[:, :100], values[:, 150:], values]))[0])
        assert numbers(series)[99:102] == [99, 150, 150] and numbers(series)[-1] == 799

    def test_epochs_are_a_collection_or_pieces(self, raw):
        import mne

        epochs = mne.make_fixed_length_epochs(raw, 1)
        collection, values = read_all(epochs), epochs.get_data("eeg")
        assert same(collection.values, values.ravel()) and collection.sfreq == 100
        assert same(read(td.Pieces(epochs))[0], read(td.Pieces(values))[0])
        assert same(read(epochs.average())[0], epochs.average().get_data("eeg"))
        sketch = td.TelescopeSketch().fit(epochs)
        assert same(sketch.transform([epochs[i] for i in range(4)]), sketch.transform(values))
        with pytest.raises(ValueError, match=r"Pieces\(x\)"):
            read(epochs)
