"""The procedures and estimators on gaps, short series and data as users store it."""

import laws
import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import squareform
from sklearn.linear_model import RidgeClassifier

import teledist as td


def two_laws(count, rng, steps=1000, phis=(0.2, 0.6)):
    labels = np.arange(count) % len(phis)
    return np.array([laws.ar(phis[label])(steps, rng) for label in labels]), labels


@pytest.mark.parametrize("sketch", [None, False])
def test_gaps_do_not_become_the_signal(sketch, rng):
    X, y = two_laws(20, rng, 2000)
    X[:10][rng.random((10, 2000)) < 0.1] = np.nan
    assert np.array_equal(td.cluster(X, 2, sketch=sketch).labels, y)
    assert td.TelescopeKNNClassifier(sketch=sketch).fit(X[10:], y[10:]).score(X[:10], y[:10]) == 1
    for known, tested in [(slice(10), slice(10, 20)), (slice(10, 20), slice(10))]:
        assert td.TelescopeClassifier().fit(X[known], y[known]).score(X[tested], y[tested]) == 1


def test_a_gap_in_one_channel_costs_only_the_directions_that_read_it(rng):
    X = rng.normal(size=(6, 3, 500))
    sketch, dead = td.TelescopeSketch().fit(X), X[:1].copy()
    dead[0, 1] = np.nan
    spared = [1 not in x.channels for x in sketch.sketch_.filter_bank.filters]
    same = (sketch.transform(dead) == sketch.transform(X[:1])).reshape(len(spared), -1).all(axis=1)
    assert same.tolist() == spared and sketch.cdist(dead, X[:1]) == 0


@pytest.mark.parametrize("sketch", [None, False])
@pytest.mark.parametrize("steps", [1, 20, 90])
def test_a_short_series_changes_no_other_label(steps, sketch, rng):
    X, _ = two_laws(15, rng, phis=(0.2, 0.4, 0.6))
    alone = td.cluster(X, 3, sketch=sketch)
    result = td.cluster([*X, 5 * rng.normal(size=steps)], 3, sketch=sketch)
    assert np.array_equal(result.labels[:-1], alone.labels) and is_valid_linkage(result.linkage)
    assert np.array_equal(squareform(result.distances)[:-1, :-1], squareform(alone.distances))


def test_short_series_of_their_own_law_keep_their_cluster(rng):
    X = [laws.ar(0.2)(5000, rng) for _ in range(6)] + [laws.ar(0.9)(600, rng) for _ in range(2)]
    assert td.cluster(X, 2).labels.tolist() == [0] * 6 + [1] * 2


@pytest.mark.parametrize(
    "model",
    [
        td.TelescopeClassifier(),
        td.TelescopeKNNClassifier(),
        td.TelescopeKNNClassifier(sketch=False),
    ],
    ids=repr,
)
def test_short_series_are_fitted_and_predicted(model, rng):
    (X, y), (tested, truth) = (two_laws(count, rng, phis=(-0.6, 0.6)) for count in (12, 20))
    assert model.fit([*X, [9.0]], [*y, 0]).score(tested, truth) == 1
    assert model.fit(X, y).score(tested[:, :60], truth) >= 0.9
    assert len(model.predict([[0.5], [0.5, 1]])) == 2


@pytest.mark.parametrize("offset", [0.1, 1000.1])
def test_rounding_to_float32_is_no_difference(offset, rng):
    x = np.array([np.full(800, offset), offset + 0.1 * rng.integers(3, size=800)])
    assert td.TelescopeSketch().fit([x, x.astype("f4")]).pdist([x, x.astype("f4")]) < 1e-5
    pvalues = [td.homogeneity_test(x, x[:, ::-1].astype(t), rng=0).pvalue for t in ("f4", "f8")]
    assert pvalues[0] == pytest.approx(pvalues[1], abs=0.05)


def test_a_distance_matrix_is_not_taken_for_series(rng):
    X, y = two_laws(8, rng, phis=(-0.6, 0.6))
    condensed = td.pdist(X)
    condensed.flags.writeable = False
    for cluster in (lambda X: td.cluster(X, 2), td.TelescopeClustering(2).fit):
        with pytest.raises(ValueError, match="precomputed=True"):
            cluster(squareform(condensed))
    for matrix in (condensed, squareform(condensed)):
        model = td.TelescopeClustering(2, precomputed=True).fit(matrix)
        assert np.array_equal(model.labels_, y)
        assert np.allclose(model.linkage_, linkage(np.sqrt(condensed), "ward"), 1e-12, 0)


def test_time_in_the_rows_is_refused_or_named(rng):
    frame = pd.DataFrame(two_laws(4, rng)[0].T, columns=list("abcd"))
    with pytest.raises(ValueError, match="time_axis=0"):
        td.cluster(frame, 2)
    assert td.cluster(frame, 2, time_axis=0).names == tuple("abcd")
    sketch = td.TelescopeSketch(time_axis=0).set_output(transform="pandas")
    assert sketch.fit_transform(frame).index.tolist() == list("abcd")


def test_the_inner_model_sees_the_labels(rng):
    X, y = two_laws(20, rng, 100, (0.3, 0.3))
    inner = RidgeClassifier(alpha=1e6, class_weight={1: 100, 2: 1})
    model = td.TelescopeClassifier(estimator=inner).fit(X, y + 1)
    assert model.predict(two_laws(10, rng, 100, (0.3,))[0]).tolist() == [1] * 10


def test_counts_come_back_from_a_data_frame(rng):
    X, _ = two_laws(5, rng)
    sketch = td.TelescopeSketch().fit(X)
    counts = sketch.encode(X)
    for values in (np.asfortranarray(counts.values), pd.DataFrame(counts.values).astype(int)):
        stored = td.SketchCounts(values, counts.lengths.tolist(), counts.fingerprint)
        assert np.array_equal(sketch.pdist(stored), sketch.pdist(X))
    with pytest.raises(ValueError, match="0 to 255"):
        td.SketchCounts(counts.values / 255, counts.lengths, counts.fingerprint)


def test_partial_fit_goes_on_from_fit(rng, tmp_path):
    X, _ = two_laws(8, rng)
    sketch = td.TelescopeSketch().fit(X[:4]).partial_fit(X[4:] + 50)
    whole = td.TelescopeSketch().fit([*X[:4], *X[4:] + 50])
    assert np.array_equal(sketch.pdist(X), whole.pdist(X))
    sketch.save(tmp_path / "sketch")
    with pytest.raises(ValueError, match="would forget"):
        td.load(tmp_path / "sketch").partial_fit(X)


def test_a_loaded_sketch_knows_its_rate(rng, tmp_path):
    def recorded(period):
        index = pd.date_range("2024", periods=300, freq=period)
        return [pd.Series(rng.normal(size=300), index) for _ in range(3)]

    td.TelescopeSketch().fit(recorded("10ms")).save(tmp_path / "sketch")
    with pytest.raises(ValueError, match="100"):
        td.load(tmp_path / "sketch").pdist(recorded("20ms"))
