import json
import os
import pickle
from pathlib import Path

import joblib
import laws
import numpy as np
import pytest
from reference import windows
from scipy.spatial.distance import squareform
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import teledist as td
from teledist._sketch.counts import CountMetric

DATA = Path(__file__).parent / "data"
each_reduction = pytest.mark.parametrize("reduce", ["mean", "max"])


def make_collection(rng, count=11, channels=1, phis=(0.0, 0.4, 0.8)):
    return [
        np.array([laws.ar(phis[i % len(phis)])(steps, rng) for _ in range(channels)])
        for i, steps in enumerate(rng.integers(300, 500, count))
    ]


def compute_reference_distances(sketch, features):
    """The distance matrix from `features`, reduced group by group."""
    fitted, reduce = sketch.sketch_, getattr(np, sketch.reduce)
    groups = fitted.group_indices.repeat(fitted.filter_bank.thresholds.shape[1])
    differences = np.abs(features[:, None] - features)
    return sum(
        w * reduce(differences[:, :, groups == i], axis=2)
        for i, w in enumerate(fitted.group_weights)
    )


@each_reduction
@pytest.mark.parametrize("channels", [1, 3, 40])
def test_distances_match_the_quantized_features(reduce, channels, rng):
    X = make_collection(rng, channels=channels)
    sketch = td.TelescopeSketch(reduce=reduce, lags=(1, 3)).fit(X)
    features, square = sketch.transform(X), squareform(sketch.pdist(X))
    np.testing.assert_allclose(
        square,
        compute_reference_distances(sketch, np.rint(features * 255.0).astype(float) / 255),
        atol=1e-12,
    )
    assert (
        np.abs(square - compute_reference_distances(sketch, features)).max()
        <= sketch.sketch_.group_weights.sum() / 255
    )
    assert np.array_equal(sketch.set_params(n_jobs=2).cdist(X[:9], X), square[:9])
    assert (square[:, None, :] <= square[:, :, None] + square[None] + 1e-12).all()


def test_long_groups_do_not_overflow():
    counts = np.repeat(np.array([[0], [255]], np.uint8), 32 * 1000, axis=1)
    out = np.empty(1)
    td._core.fill_sketch_matrix((counts, None), None, [(32_000, 1.0)], False, out, (1, None))
    assert out[0] == 255 * 32_000


def test_max_is_the_telescope_distance_of_its_halfspaces(rng):
    x, y = make_collection(rng, 2, phis=(0.0, 0.8))
    sketch = td.TelescopeSketch(reduce="max", depth=3, weights="geometric").fit([x, y])
    filter_bank, terms = sketch.sketch_.filter_bank, np.zeros(3)
    for index, threshold_index in np.ndindex(filter_bank.thresholds.shape):
        normal, _, offset = filter_bank.get_halfspace(index, threshold_index)
        k = normal.shape[1]
        proportions = [((windows(s, k) * normal).sum(axis=(1, 2)) > offset).mean() for s in (x, y)]
        terms[k - 1] = max(terms[k - 1], abs(proportions[0] - proportions[1]))
    assert sketch.pdist([x, y])[0] == pytest.approx(terms @ [1 / 2, 1 / 4, 1 / 8], abs=1 / 255)
    exact = td.explain(x, y, depth=3, hypothesis=td.Halfspace(3)).terms
    assert (0.6 * exact <= terms).all() and (terms <= exact + 1e-12).all()


def test_a_short_series_is_compared_on_the_counts_that_it_has(rng):
    X = make_collection(rng, 6)
    sketch, short = td.TelescopeSketch().fit(X), [X[0][:, :steps] for steps in (1, 20, 70)]
    counts = td.SketchCounts.concatenate([sketch.encode(X), sketch.encode(short)])
    assert counts.present[:6].all() and (np.diff(counts.present[5:][[1, 2, 3, 0]].sum(1)) > 0).all()
    weights = np.concatenate([[w] * size for size, w in sketch.sketch_._layout[0].groups])
    shared_weights = (counts.present[:, None] & counts.present) * weights
    differences = np.abs(counts.values[:, None].astype(int) - counts.values)
    expected = (
        (differences * shared_weights).sum(axis=2) / shared_weights.sum(axis=2) * weights.sum()
    )
    np.testing.assert_allclose(squareform(sketch.pdist(counts)), expected, atol=1e-12)
    assert np.array_equal(sketch.pdist(X), td.TelescopeSketch().fit([*X, short[1]]).pdist(X))


@pytest.mark.parametrize("patterns", [1, 3, 150])
def test_distances_with_equal_and_distinct_presence_masks(patterns, rng):
    values = rng.integers(256, size=(150, 96), dtype=np.uint8)
    present = (rng.random((patterns, 96)) < 0.7)[rng.integers(patterns, size=150)]
    present[::7] = True
    counts, actual = td.SketchCounts(values, np.ones(150), "", present), np.empty(150 * 150)
    CountMetric([(32, 1.0), (64, 0.25)], False).fill(counts, counts, actual, (1, None))
    shared_weights = (present[:, None] & present) * np.repeat([1, 0.25], [32, 64])
    differences = np.abs(values[:, None].astype(int) - values)
    np.testing.assert_allclose(
        actual,
        np.ravel((differences * shared_weights).sum(2) / shared_weights.sum(2) * 48),
        rtol=1e-12,
    )


@each_reduction
def test_a_used_sketch_works_from_read_only_memory(reduce, rng, tmp_path):
    X = [*make_collection(rng, 4), np.where(np.arange(300) % 5, rng.normal(size=(1, 300)), np.nan)]
    sketch = td.TelescopeSketch(reduce=reduce).fit(X)
    features = sketch.transform(X)
    joblib.dump(sketch, tmp_path / "sketch")
    assert sketch.encode(X).present is not None
    assert np.array_equal(joblib.load(tmp_path / "sketch", mmap_mode="r").transform(X), features)


def test_batches_give_the_same_counts(rng, monkeypatch):
    X = make_collection(rng, 12)
    sketch = td.TelescopeSketch()
    for start in range(0, 12, 4):
        sketch.partial_fit(X[start : start + 4])
    expected = sketch.pdist(X)
    counts = td.SketchCounts.concatenate(sketch.encode(X[i : i + 5]) for i in range(0, 12, 5))
    assert counts.values.dtype == np.uint8 and np.array_equal(sketch.pdist(counts), expected)
    monkeypatch.setattr("teledist._sketch.sketch._BATCH_VALUES", 1)
    assert np.array_equal(sketch.pdist(X), expected)
    with pytest.raises(ValueError, match="another filter bank"):
        sketch.partial_fit(X[:3]).pdist(counts)


def test_kneighbors_breaks_ties_by_index(rng, monkeypatch):
    X = make_collection(rng, 20) * 2
    sketch = td.TelescopeSketch().fit(X)
    monkeypatch.setattr("teledist._distance.neighbors._CHUNK_CELLS", 1)
    distances, indices = sketch.kneighbors(X, X, 3)
    square = squareform(sketch.pdist(X))
    assert np.array_equal(indices, square.argsort(axis=1, kind="stable")[:, :3])
    assert np.array_equal(distances, np.sort(square, axis=1)[:, :3])


@each_reduction
def test_units_constants_and_symbols(reduce, rng):
    X = [*make_collection(rng, 5), np.zeros((1, 300))]
    distances = [
        td.TelescopeSketch(reduce=reduce).fit(series).pdist(series)
        for series in (X, [x * 2.0**300 for x in X])
    ]
    assert np.array_equal(*distances) and distances[0].min() > 0
    words = ["AC" * 100, "AACC" * 50, "CA" * 100]
    assert td.TelescopeSketch(reduce=reduce).fit(words).kneighbors(words[2:], words[:2])[1] == 0


def test_the_estimators_run_on_a_sketch(rng):
    X, truth = make_collection(rng, 18, phis=(-0.7, 0, 0.7)), np.arange(18) % 3
    for sketch in (True, td.TelescopeSketch(reduce="max")):
        assert cross_val_score(td.TelescopeKNNClassifier(sketch=sketch), X, truth, cv=3).mean() == 1
    assert np.array_equal(td.TelescopeClustering(3, sketch=True).fit_predict(X), truth)
    result = td.cluster(X, 3, sketch=sketch, debias=False)
    assert np.array_equal(result.distances, sketch.fit(X).pdist(X))
    assert td.cluster(X, 3).sketched and not td.cluster(X, 3, weights="uniform").sketched
    with pytest.raises(TypeError, match="'hypothesis' has no effect"):
        td.TelescopeKNNClassifier(sketch=True, hypothesis=td.MMD()).fit(X, truth)
    assert (
        cross_val_score(
            make_pipeline(td.TelescopeSketch(), RidgeClassifier()), X, truth, cv=3
        ).mean()
        == 1
    )


@pytest.mark.parametrize("max_validated_rows", [2000, 40])
def test_the_classifier_gives_calibrated_probabilities(max_validated_rows, rng, monkeypatch):
    monkeypatch.setattr("teledist._estimators.ridge.MAX_VALIDATED_ROWS", max_validated_rows)
    X, y = make_collection(rng, 400, phis=(0.3, 0.45)), np.array(["low", "high"] * 200)
    model = pickle.loads(pickle.dumps(td.TelescopeClassifier().fit(X[:150], y[:150])))
    probabilities, accuracy = model.predict_proba(X[150:]), model.score(X[150:], y[150:])
    assert accuracy > 0.8 and log_loss(y[150:], probabilities) < 0.45
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


def test_the_classifier_takes_another_model(rng):
    X, y = make_collection(rng, 30), np.arange(30) % 3
    assert td.TelescopeClassifier(estimator=LogisticRegression()).fit(X, y).predict_proba(
        X
    ).shape == (30, 3)
    model = td.TelescopeClassifier(estimator=LinearSVC()).fit(X, y)
    assert model.score(X, y) == 1 and not hasattr(model, "predict_proba")


def test_invalid_parameters_are_named(rng):
    X = make_collection(rng, 4)
    for parameters in ({"reduce": "sum"}, {"lags": (500,)}, {"weights": "uniform"}):
        with pytest.raises((ValueError, TypeError), match=next(iter(parameters))):
            td.TelescopeSketch(**parameters).fit(X)


@each_reduction
@pytest.mark.parametrize("symbols", [False, True])
def test_a_saved_sketch_gives_the_same_counts(reduce, symbols, rng, tmp_path):
    X = (
        ["".join(rng.choice(list("ACGT"), 200)) for _ in range(4)]
        if symbols
        else make_collection(rng, 4, 2)
    )
    sketch = td.TelescopeSketch(reduce=reduce, lags=np.array([1, 2]), standardize=not symbols).fit(
        X
    )
    sketch.save(tmp_path / "sketch")
    loaded = td.load(tmp_path / "sketch")
    assert np.array_equal(loaded.cdist(X, sketch.encode(X)), sketch.cdist(X, X))
    assert os.listdir(tmp_path) == ["sketch"] and loaded.lags.tolist() == [1, 2]


def test_a_file_of_version_one_still_opens():
    steps = np.arange(200)
    X = [np.array([np.sin(steps * f), (steps * f) % 3]) for f in (0.31, 0.83, 1.9)]
    distances = td.load(DATA / "sketch-v1.npz").pdist(X)
    np.testing.assert_allclose(distances, [0.12585, 0.18295, 0.15916], atol=1e-4)


def test_a_failed_save_keeps_the_old_file(rng, tmp_path, monkeypatch):
    path, sketch = tmp_path / "sketch", td.TelescopeSketch().fit(make_collection(rng, 3))
    path.write_text("previous")
    monkeypatch.setattr(os, "fsync", lambda _: open(tmp_path / "no" / "space"))  # noqa: SIM115
    with pytest.raises(OSError):
        sketch.save(path)
    assert path.read_text() == "previous" and os.listdir(tmp_path) == ["sketch"]


def test_a_corrupt_file_is_rejected_or_loads_unchanged(rng, tmp_path):
    whole, path = (DATA / "sketch-v1.npz").read_bytes(), tmp_path / "sketch"
    expected = td.load(DATA / "sketch-v1.npz").sketch_.fingerprint
    for position in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match="damaged"):
            td.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            assert td.load(path).sketch_.fingerprint == expected
        except ValueError as error:
            assert "damaged" in str(error)


def test_foreign_newer_and_inconsistent_files_are_rejected(tmp_path):
    with np.load(DATA / "sketch-v1.npz") as archive:
        arrays = dict(archive)
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 99})
    changes = [
        ({"header": newer}, "newer teledist"),
        ({"header": "{}"}, "not a saved model"),
        ({"sizes": np.array([print], object)}, "damaged"),
        ({"0.taps": arrays["0.taps"] + 1000}, "damaged"),
        ({"weights": arrays["weights"] * np.nan}, "damaged"),
    ]
    for change, message in changes:
        np.savez(tmp_path / "sketch.npz", **(arrays | change))
        with pytest.raises(ValueError, match=message):
            td.load(tmp_path / "sketch.npz")
