"""Each picture shows its result, on the axes given, with labels as plain text."""

import io
from datetime import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from scipy.spatial.distance import pdist, squareform

import teledist as td
from teledist._stats.findings import Findings

# Invalid as mathematics, hidden by a legend, and markup.
LABELS = [r"$\nope{$", "_under", "<b>&", "$x^2$"]
X = [td.processes.ar(600, phi, rng=seed) for seed, phi in enumerate([0.0, 0.8, 0.0, 0.8])]


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return {own.get_text() for own in ax.figure.findobj(Text) if not own.get_parse_math()}


@pytest.mark.parametrize("method", ["ward", "spectral"])
def test_the_matrix_is_ordered_by_cluster(ax, method):
    result = td.cluster(X, 2, method, rng=0)
    assert td.plot.matrix(result, LABELS, ax=ax) is ax
    assert texts(ax) >= set(LABELS)
    order = [LABELS.index(own.get_text()) for own in ax.get_yticklabels()]
    assert set(order[:2]) in ({0, 2}, {1, 3})
    assert (ax.images[0].get_array() == squareform(result.distances)[np.ix_(order, order)]).all()


def test_a_deep_tree_is_drawn(ax):
    gaps = np.arange(1500.0) ** 2
    result = td.cluster(np.abs(gaps - gaps[:, None]), 2, "single", precomputed=True)
    (line,) = td.plot.matrix(result, ax=ax).child_axes[-1].lines
    assert np.nanmax(line.get_ydata()) == result.linkage[:, 2].max()


def test_terms_stand_out_from_chance_only_where_the_laws_differ(ax):
    assert td.plot.terms(X[0], X[1], labels=LABELS[:2], ax=ax) is ax
    assert f"{LABELS[0]} against {LABELS[1]}" in texts(ax)
    terms = ax.lines[0].get_ydata()
    assert (terms == td.explain(X[0], X[1]).terms).all()
    band = ax.collections[0].get_paths()[0].vertices
    assert terms[0] < 1.5 * band[band[:, 0] == 1, 1].max()
    assert terms[2] > band[band[:, 0] == 3, 1].max()


def test_the_witness_shows_its_gap(ax):
    x, y = (pd.DataFrame(dict(zip(LABELS[2:], own, strict=True))) for own in (X[::2], X[1::2]))
    assert td.plot.witness(x, y, length=2, labels=LABELS[:2], ax=ax) is ax
    assert texts(ax) >= set(LABELS)
    above = [own.get_data().values[own.get_data().edges[:-1] > 0].sum() for own in ax.patches]
    assert abs(above[0] - above[1]) == pytest.approx(td.explain(x, y).terms[1], abs=0.06)


def test_the_null_distribution_holds_every_resample(ax):
    result = td.homogeneity_test(X[0], X[1], rng=0)
    assert td.plot.null_distribution(result, ax=ax) is ax
    assert ax.patches[0].get_data().values.sum() == len(result.null_distribution)
    assert ax.lines[0].get_xdata()[0] == result.statistic


def test_change_points_show_the_fit_on_a_dark_background_with_times_of_day(ax, rng):
    steps = np.arange(600)
    trend = 0.05 * steps - 10 * (steps >= 400)
    clock = [time(8 + i // 60, i % 60) for i in steps]
    x = pl.DataFrame({"clock": clock, "flow": trend + rng.normal(size=600)})
    ax.set_facecolor("black")
    td.plot.change_points(x, td.change_points(x), fit=True, ax=ax)
    ax.figure.draw_without_rendering()
    trace, fit = ax.lines
    assert fit.get_ydata()[[0, 1, 3, 4]] == pytest.approx(trend[[0, 399, 400, 599]], abs=0.5)
    assert float(trace.get_color()) > 0.5 and "12:00:00" in map(Text.get_text, ax.get_xticklabels())


def test_anomalies_are_shaded_under_their_scores(ax, rng):
    x = rng.normal(size=(2, 3000))
    x[1, 700], x[:, 2000:2300] = 30, np.nan
    result = td.find_anomalies(x, sfreq=10)
    assert td.plot.anomalies(x, result, ax=ax) is ax
    assert [span.get_x() for span in ax.patches] == [70]
    times, scores = ax.child_axes[0].lines[0].get_data()
    assert times[np.nanargmax(scores)] == 70 and np.isnan(scores[2000:2300]).all()
    with pytest.raises(ValueError, match="x has 500 steps, but result has 3000 scores"):
        td.plot.anomalies(x[:, :500], result, ax=ax)


def test_change_points_are_marked(ax):
    x = pd.DataFrame({LABELS[0]: np.concatenate(X[:2]), LABELS[1]: np.concatenate(X[2:])})
    result = td.change_points(x, 1)
    assert td.plot.change_points(x, result, ax=ax) is ax
    assert texts(ax) >= set(LABELS[:2])
    assert [own[0, 0] for own in ax.collections[0].get_segments()] == result.locations.tolist()


def test_the_matrix_of_clusters_found_by_testing(ax):
    result = td.cluster(X, rng=0)
    assert np.array_equal(result.distances, td.cluster(X, 2).distances)
    td.plot.matrix(result, ax=ax)
    assert [own.get_text() for own in ax.get_yticklabels()] == list("0213")


def test_many_labels_become_a_strip_of_colours(ax):
    groups = np.arange(90) % 3
    td.plot.matrix(pdist(groups[:, None]), np.array(LABELS)[groups], ax=ax)
    assert texts(ax) >= set(LABELS[:3])
    colors = ax.child_axes[-2].images[0].get_array()[:, 0]
    assert np.flatnonzero(np.diff(colors, axis=0).any(axis=1)).tolist() == [29, 59]


def test_the_embedding_recovers_points_in_a_plane(ax, rng):
    distances = pdist(rng.normal(size=(4, 2)))
    frame = pd.DataFrame(squareform(distances), LABELS, LABELS)
    assert td.plot.embedding(frame, ax=ax) is ax
    assert pdist(ax.collections[0].get_offsets()) == pytest.approx(distances)
    assert texts(ax) >= set(LABELS)


def test_the_embedding_groups_by_cluster_or_by_label():
    for labels, sizes in [(None, [2, 2]), (list("abbb"), [1, 3]), ([0.1, 0.5, 2, 3], [4])]:
        ax = td.plot.embedding(td.cluster(X, 2), labels, ax=Figure().subplots())
        assert [len(own.get_offsets()) for own in ax.collections] == sizes


@pytest.mark.parametrize("distances", [np.zeros((1, 1)), [0.5], np.zeros(6), np.ones(45)])
@pytest.mark.parametrize("draw", [td.plot.embedding, td.plot.matrix])
def test_degenerate_matrices(ax, draw, distances):
    texts(draw(distances, ax=ax))


def test_the_response_is_that_of_the_filter(ax):
    td.plot.witness(X[0], X[1], length=3, lags=[2], sfreq=100, ax=ax)
    taps, response = ax.child_axes[-1].child_axes
    steps, weights = taps.lines[-1].get_data()
    hertz, gain = response.lines[0].get_data()
    assert steps.tolist() == [0, 2, 4] and hertz[-1] == 25
    expected = np.abs(np.fft.rfft(weights, 510))
    assert gain == pytest.approx(expected / expected.max())


def table(*rows):
    names = "channel", "other_channel", "kind", "low", "high", "lag", "effect", "pvalue"
    return np.array(list(rows), list(zip(names, "OOOddldd", strict=True))).view(Findings)


FOUND = table(
    (LABELS[0], None, "rhythm", 8, 12, 0, 0.3, 1e-9),
    (LABELS[1], None, "spread", np.nan, np.nan, 0, -0.2, 1e-5),
    ("a", "b", "coupling", np.nan, np.nan, 2, 0.1, 1e-3),
    ("b", "a", "coupling", 0, 2, 0, -0.1, 2e-3),
)


def test_findings_lie_at_their_bands_or_under_their_kinds(ax):
    found = FOUND.copy()
    found.sfreq = 100
    assert td.plot.findings(SimpleNamespace(findings=found), ax=ax) is ax
    kinds = ax.child_axes[0]
    assert [own.get_text() for own in kinds.get_yticklabels()] == [*LABELS[:2], "a & b"]
    assert [own.get_text() for own in kinds.get_xticklabels()] == ["spread", "coupling"]
    assert [own.get_center() for own in kinds.patches] == pytest.approx(np.array([[1, 2], [0, 1]]))
    strongest = ax.patches[-1]
    assert strongest.get_bbox().intervalx.tolist() == [8, 12]
    assert strongest.get_facecolor()[0] > strongest.get_facecolor()[2]
    assert ax.get_xlabel() == "frequency (Hz)" and texts(ax) >= set(LABELS[:2])


def test_findings_without_bands_or_rate_or_rows():
    axes = Figure().subplots(3)
    for ax, found in zip(axes, [FOUND[:1], FOUND[1:3], FOUND[:0]], strict=True):
        td.plot.findings(found, ax=ax)
    assert [ax.get_xlabel() for ax in axes] == ["frequency", "", ""]
    assert axes[2].texts[0].get_text() == "no findings"


def test_findings_say_if_rows_are_left_out(ax):
    pyplot.switch_backend("agg")
    many = table(*((i, None, "rhythm", 1, 2, 0, 0.2, 0.01 / (1 + i)) for i in range(64)))
    whole = td.plot.findings(many)
    pyplot.close(whole.figure)
    assert len(whole.patches) == 64 and whole.get_ylabel() == "channel"
    td.plot.findings(many, ax=ax)
    assert ax.get_ylabel() == f"channel (strongest {len(ax.patches)} of 64)"
    assert ax.get_yticklabels()[0].get_text() == "63"


def test_findings_of_one_change(ax):
    result = td.change_points(np.r_[X[0], X[2] + 3, X[0]], 2)
    td.plot.findings(result, change=1, ax=ax)
    drawn = sum(len(own.patches) for own in [ax, *ax.child_axes])
    assert 0 < drawn == (result.findings["change"] == 1).sum() < len(result.findings)
    with pytest.raises(ValueError, match="2 changes"):
        td.plot.findings(result, change=2, ax=ax)


def test_no_line_crosses_a_gap_in_a_dated_series(ax, rng):
    x = pd.Series(rng.normal(size=9000), pd.date_range("2020", periods=9000, tz="Asia/Tokyo"))
    x.iloc[2001:3000] = np.nan
    x.iloc[6000:] += 2
    td.plot.change_points(x, td.change_points(x, 1), ax=ax)
    for line in ax.lines[0], ax.child_axes[0].lines[0]:
        assert np.nanmax(np.diff(line.get_xydata()[:, 0] + 0 * line.get_xydata()[:, 1])) < 999


def test_symbols_show_their_shares(ax, rng):
    x = np.r_[rng.choice(["a", "b"], 2000, p=[0.9, 0.1]), rng.choice(["a", "b"], 2000)]
    td.plot.change_points(x, td.change_points(x, 1), ax=ax)
    shares = ax.lines[0].get_ydata().reshape(2, -1).mean(axis=1) / 0.9 + 0.5
    assert shares == pytest.approx([0.9, 0.5], abs=0.03)


PICTURES = {
    "matrix": lambda ax: td.plot.matrix(pdist(np.arange(80.0)[:, None]), LABELS * 20, ax=ax),
    "names": lambda ax: td.plot.matrix(td.pdist(X), [f"participant {i}" for i in range(4)], ax=ax),
    "embedding": lambda ax: td.plot.embedding(td.cluster(X, 3), ax=ax),
    "terms": lambda ax: td.plot.terms(*X[:2], depth=2, lags=[1, 2, 4], ax=ax),
    "witness": lambda ax: td.plot.witness(np.array(X), np.array(X[::-1]), depth=2, ax=ax),
    "null": lambda ax: td.plot.null_distribution(td.homogeneity_test(*X[:2], rng=0), ax=ax),
    "changes": lambda ax: td.plot.change_points(X[0], td.change_points(X[0], 1), ax=ax),
    "findings": lambda ax: td.plot.findings(FOUND, ax=ax),
}


@pytest.mark.parametrize("layout", ["constrained", "tight"])
@pytest.mark.parametrize("name", PICTURES)
def test_all_fits_into_one_column_and_no_legend_covers_anything(name, layout):
    figure = Figure((3.5, 3.5), layout=layout)
    ax = PICTURES[name](figure.subplots())
    ax.set_title("title")
    texts(ax)
    assert figure.bbox_inches.padded(0.02).count_contains(figure.get_tightbbox().corners()) == 4
    panels = [own.bbox for own in figure.findobj(type(ax)) if own.has_data()]
    for legend in figure.findobj(Legend):
        assert not legend.get_window_extent().count_overlaps(
            [*panels, ax.title.get_window_extent()]
        )


def test_without_axes_a_figure_is_made():
    pyplot.switch_backend("agg")
    ax = td.plot.matrix(td.pdist(X))
    assert ax.images[0].get_array().shape == (4, 4)
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda ax: td.plot.matrix(td.pdist(X), ["a"], ax=ax), ValueError, "labels has 1"),
        (lambda ax: td.plot.witness(*X[:2], hypothesis=td.MMD(), ax=ax), ValueError, "no halfsp"),
        (lambda ax: td.plot.witness(*X[:2], length=40, ax=ax), ValueError, "length"),
        (lambda ax: td.plot.terms(*X[:2], labels="ab", ax=ax), ValueError, "two series"),
        (lambda ax: td.plot.embedding(np.ones((3, 3)), ax=ax), ValueError, "distances is not"),
        (lambda ax: td.plot.findings(0.5, ax=ax), TypeError, "must have findings"),
        (lambda ax: td.plot.findings(FOUND, change=0, ax=ax), TypeError, "no effect"),
        (lambda ax: td.plot.null_distribution(0.5, ax=ax), TypeError, "HomogeneityResult"),
        (
            lambda ax: td.plot.change_points(X[0][:99], td.change_points(X[0], 1), ax=ax),
            ValueError,
            "not the series",
        ),
    ],
)
def test_bad_arguments(ax, draw, error, message):
    with pytest.raises(error, match=message):
        draw(ax)
