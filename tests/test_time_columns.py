"""Which column holds the time, how it is parsed, and which sampling is refused."""

import io
from datetime import time, timedelta

import cftime
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from test_reading_gaps import read, read_all, same

import teledist as td

HOURS = pd.date_range("2025-03-28", periods=120, freq="h", tz="Europe/Berlin")
each_library = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture
def values(rng):
    return rng.normal(size=120)


def make_series(seconds):
    index = pd.Timestamp("2025") + pd.to_timedelta(seconds, unit="s")
    return pd.Series(np.sin(np.arange(len(index)) ** 2), index)


@each_library
@pytest.mark.parametrize(
    "name",
    ["time", "Time (s)", "TIMESTAMP", "timestamp_ms", "date", "DateTime [UTC]", "t", "Step", "t_s"],
)
def test_named_time_column_with_missing_values(library, name, values):
    times = np.arange(120) / 10
    times[[0, 70]] = np.nan
    series = read(library({name: times, "flow": values}))
    assert same(series.values, values) and series.get_times(0, np.array([5])) == 0.5


@each_library
@pytest.mark.parametrize("name", ["speed_ms", "Response time", "T (°C)", "time_to_failure"])
def test_increasing_channel_with_time_word(library, name, values):
    increasing = np.abs(values).cumsum()
    assert same(read(library({name: increasing, "flow": values}))[0], [increasing, values])


@each_library
def test_short_name_is_time_only_if_strictly_increasing(library, values):
    assert read(library({"steps": np.arange(120) // 50, "flow": values})).channels == 2
    with pytest.raises(ValueError, match=r"runs backwards.*x\['time'\].*time_column=False"):
        read(library({"time": values, "flow": values}))


@each_library
def test_time_column_option(library, values):
    frame = library({"elapsed": np.arange(120.0), "time": values, "flow": -values})
    assert read(frame, time_column="elapsed").columns == ("time", "flow")
    assert read(frame, time_column=False).columns == ("elapsed", "time", "flow")
    for x in frame, values:
        with pytest.raises(ValueError, match="time_column is 'clock', but x has no"):
            read(x, time_column="clock")
    with pytest.raises(TypeError, match="time_column must be"):
        read(frame, time_column=True)


def test_column_named_zero_is_not_false(values):
    assert read(pd.DataFrame({0: np.arange(120), 1: values}), time_column=0).columns == (1,)


def test_time_column_in_every_call(rng, tmp_path):
    arrays = rng.normal(size=(6, 200))
    frames = [pd.DataFrame({"elapsed": np.arange(200), "flow": x}) for x in arrays]
    labels = [0, 1] * 3
    calls = [
        lambda X, **options: td.pdist(X, **options),
        lambda X, **options: td.cluster(X, 2, **options).distances,
        lambda X, **options: td.group_test(X, labels, alpha=0.2, rng=0, **options).statistic,
        lambda X, **options: td.homogeneity_test(X[0], X[1], rng=0, **options).pvalue,
        lambda X, **options: td.three_sample(*X[:3], **options).distances,
        lambda X, **options: td.change_points(X[0], **options).scores,
        lambda X, **options: td.TelescopeClassifier(**options).fit(X, labels).predict_proba(X),
        lambda X, **options: td.TelescopeKNNRegressor(**options).fit(X, labels).predict(X[::-1]),
    ]
    for call in calls:
        assert same(call(frames, time_column="elapsed"), call(arrays))
    td.TelescopeSketch(time_column="elapsed").fit(frames).save(tmp_path / "sketch")
    sketch = td.load(tmp_path / "sketch")
    assert same(sketch.transform(frames), sketch.transform([x[["flow"]] for x in frames]))


def test_two_times_are_refused(values):
    frame = pd.DataFrame({"time": np.arange(120), "flow": values}, HOURS)
    with pytest.raises(TypeError, match=r"both the index of x and x\['time'\]"):
        read(frame)
    assert read(frame, time_column="time").sfreq is None


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_iso_text_with_empty_rows(read_csv, zone, values):
    times = HOURS.tz_convert(zone)
    header, *rows = pd.DataFrame({"created": times, "flow": values}).to_csv(index=False).split("\n")
    series = read(read_csv(io.StringIO("\n".join([header, ",", *rows[:-1], ","]))))
    assert series.values == pytest.approx(values) and series.sfreq == pytest.approx(1 / 3600)
    (found,) = series.get_times(0, np.array([101]))
    assert pd.Timestamp(found).isoformat() == times[100].isoformat()


@each_library
def test_iso_months(library, values):
    months = pd.period_range("2000", periods=120, freq="M").astype(str).tolist()
    series = read(library({"month": months, "flow": values}))
    assert 1 / series.sfreq / 86400 == pytest.approx(365.25 / 12, rel=0.003)


@pytest.mark.parametrize(
    "layout", ["%d/%m/%Y %H:%M", "%d.%m.%y", "%b %d, %Y", "%Y/%m/%d", "%H:%M:%S", "%d-%b-%Y"]
)
def test_other_date_text_is_refused(layout, values):
    frame = pd.DataFrame({"when": HOURS.strftime(layout), "flow": values})
    for x in frame, pl.from_pandas(frame), frame.set_index("when"):
        with pytest.raises(ValueError, match=r"'when'.* not ISO 8601.*Parse it"):
            read(x)


@pytest.mark.parametrize("label", ["mark1", "1001-23", "1.2.10", "may 1"])
def test_identifiers_are_not_dates(label, rng):
    assert read_all(pd.DataFrame(rng.random((2, 9)), [label, "other"])).names == (label, "other")


def test_time_of_xarray_by_coordinate_or_word(values):
    assert (
        read(xr.DataArray(values, {"time": ("obs", HOURS.tz_convert(None))}, ["obs"])).sfreq
        is not None
    )
    assert len(read_all(xr.DataArray(values.reshape(40, 3), dims=["valid_time", "site"]))) == 3


def test_invalid_iso_text_is_named(values):
    text = pd.date_range("2025", periods=120).astype(str).tolist()
    with pytest.raises(ValueError, match=r"x\['when'\].*Total"):
        read(pd.DataFrame({"when": [*text[:-1], "Total"], "flow": values}))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.set_index("when"),
        lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
        lambda x: x.set_index("when").to_xarray(),
        lambda x: pa.Table.from_pandas(x.set_index("when")),
        lambda x: td.Pieces([pl.from_pandas(x[:50]), pl.from_pandas(x[50:])]),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_time_zone_reaches_results(convert, values):
    frame = pd.DataFrame({"when": HOURS, "flow": values + 20 * (np.arange(120) >= 80)})
    assert [x.isoformat() for x in td.change_points(convert(frame)).times] == [
        HOURS[80].isoformat()
    ]


def test_cftime_and_time_of_day(values):
    days = [cftime.Datetime360Day(2000, 1, 1) + timedelta(i) for i in range(120)]
    minutes = [time(i // 60, i % 60) for i in range(120)]
    for x, times, seconds in [
        (xr.DataArray(values, {"day": days}), days, 86400),
        (pd.DataFrame({"day": days, "flow": values}), days, 86400),
        (pl.DataFrame({"clock": minutes, "flow": values}), minutes, 60),
    ]:
        series = read(x)
        assert same(series.values, values) and series.sfreq == pytest.approx(1 / seconds)
        assert series.get_times(0, np.array([70]))[0] == times[70]


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
@pytest.mark.parametrize("times", [pd.Index(range(40), name="time"), HOURS[:40]])
def test_any_level_may_be_time(order, times, rng):
    header = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "sensor"])
    wide = pd.DataFrame(rng.normal(size=(40, 4)), times, header)
    stacked = wide.stack(["site", "sensor"]).reorder_levels(order)
    for X in stacked, pa.Table.from_pandas(stacked.to_frame("flow")):
        assert same(td.pdist(X), td.pdist(wide.to_numpy().T))
    with pytest.raises(ValueError, match="stacks several series"):
        read(stacked)


def test_year_and_month_index_is_one_series(values):
    index = pd.MultiIndex.from_product([range(10), range(12)], names=["year", "month"])
    assert same(read(pd.Series(values, index)).values, values)


@pytest.mark.parametrize(
    ("index", "seconds"),
    [
        (pd.date_range("2025", periods=200, tz="Europe/Berlin"), 86400),
        (pd.bdate_range("2025", periods=200), 86400),
        (pd.date_range("2025", periods=300, freq="min")[np.arange(300) % 7 > 0], 60),
        (make_series(np.round(np.arange(2000) / 256, 3)).index, 1 / 256),
        (make_series(np.arange(500) + 0.04 * np.sin(np.arange(500) ** 2)).index, 1),
    ],
)
def test_rates_are_compared_by_typical_interval(index, seconds, rng):
    x = pd.Series(rng.normal(size=len(index)), index)
    assert read(x).sfreq == pytest.approx(1 / seconds, rel=0.002)
    with pytest.raises(ValueError, match="rates differ"):
        td.distance(x, make_series(3600 * np.arange(200)))


def test_numeric_times_of_one_name_must_have_one_interval(values):
    def make_frame(name, interval):
        return pd.DataFrame({name: interval * np.arange(120), "flow": values})

    with pytest.raises(ValueError, match=r"rates differ.* 0.1 per step in x, but by 0.2 in y"):
        td.distance(make_frame("time", 0.1), make_frame("time", 0.2))
    assert td.distance(make_frame("time (s)", 0.1), make_frame("time (ms)", 100)) == 0


@pytest.mark.parametrize("counts", [(300, 300), (40, 40), (5000, 30), (30, 5000), (400, 300, 400)])
@pytest.mark.parametrize("hole_share", [0, 0.03])
def test_changed_interval_is_refused(counts, hole_share, rng):
    seconds = np.repeat([10, 5, 10][: len(counts)], counts).cumsum()
    x = make_series(seconds[rng.random(len(seconds)) >= hole_share])
    for form in x, pl.DataFrame({"time": (x.index - x.index[0]).total_seconds(), "flow": x.values}):
        with pytest.raises(ValueError, match=r"interval of x changes from 10( s)? near .* to 5"):
            read(form)


@pytest.mark.parametrize("step_count", [10, 100, 3000])
def test_event_times_and_holes_are_consecutive_steps(step_count, rng):
    for _ in range(20):
        heartbeats = np.repeat([1, 0.6], step_count) * rng.normal(1, 0.04, 2 * step_count)
        for intervals in rng.exponential(size=step_count), heartbeats:
            assert read(make_series(intervals.cumsum())).sfreq is None
        kept = np.flatnonzero(rng.random(2 * step_count) < 0.7)
        assert read(make_series(kept)).lengths[0] == len(kept)


@each_library
@pytest.mark.parametrize("identifiers", [[1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("time_name", ["time", "t"])
def test_long_table_is_refused_with_the_code_that_splits_it(
    library, identifiers, order, time_name, rng
):
    wide = rng.normal(size=(40, 3))
    columns = {"id": identifiers, time_name: np.arange(40)[:, None], "flow": wide}
    x = library({k: np.broadcast_to(v, wide.shape).ravel(order) for k, v in columns.items()})
    for call in td.change_points, td.pdist, td.TelescopeSketch().fit:
        with pytest.raises(ValueError, match=r"long table.*'id'") as error:
            call(x)
        parts = eval(str(error.value).split("collection with ")[1], {"x": x, "X": x})
        assert same(td.pdist(parts), td.pdist(wide.T))


def test_long_table_with_two_keys(rng):
    index = pd.MultiIndex.from_product(
        [HOURS[:30], range(3), range(5)], names=["at", "shop", "item"]
    )
    frame = pd.DataFrame({"promotion": rng.integers(2, size=450), "sales": rng.random(450)}, index)
    with pytest.raises(ValueError, match=r"groupby\(\['shop', 'item'\]\)"):
        read(frame.reset_index(["shop", "item"]))


def test_times_coarser_than_steps_are_one_series(rng):
    for _ in range(20):
        counts = rng.integers(20, size=(2, 400))
        frame = pd.DataFrame({"time": np.arange(400) // 4, "a": counts[0], "b": counts[1]})
        assert same(read(frame)[0], counts)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("separator", [";", "\t", " ", "|"])
@pytest.mark.parametrize("first", [HOURS.tz_localize(None), np.arange(120) % 2, ["on", "off"] * 60])
def test_wrong_separator_is_refused(read_csv, separator, first, values):
    text = pd.DataFrame({"first": first, "flow": values}).to_csv(index=False, sep=separator)
    with pytest.raises((TypeError, ValueError), match="separator"):
        read(read_csv(io.StringIO(text.replace('"', ""))))


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_trailing_separators_add_no_channel(read_csv, values):
    text = pd.DataFrame({"when": HOURS, "flow": values}).to_csv(index=False).replace("\n", ",,\n")
    assert read(read_csv(io.StringIO(text))).columns == ("flow",)


def test_unconverted_number_is_named(values):
    with pytest.raises(TypeError, match=r"numbers as text.* beside '#N/A'"):
        read([*values.astype(str), "#N/A"])


def test_index_column_of_csv_is_refused(values, rng):
    text = pd.DataFrame({"flow": values})[rng.random(120) < 0.6].to_csv()
    for read_csv in pd.read_csv, pl.read_csv:
        with pytest.raises(ValueError, match="row counter"):
            read(read_csv(io.StringIO(text)))


def test_concatenated_frames_keep_their_time_column(rng):
    arrays = rng.normal(size=(2, 120))
    stacked = pd.concat({i: pd.DataFrame({"at": HOURS, "flow": x}) for i, x in enumerate(arrays)})
    assert same(read_all(stacked).values, arrays.ravel())
