"""Classes made of users' own code."""

import numpy as np
import pytest
from joblib import parallel_config
from reference import flat_windows
from sklearn import config_context, get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import teledist as td


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        GaussianNB(),
        LinearDiscriminantAnalysis(),
        make_pipeline(StandardScaler(), GaussianNB()),
    ],
    ids=repr,
)
def test_classes_are_balanced(estimator, rng):
    x, y = rng.normal(size=300), rng.normal(0.5, size=3000)
    result = td.explain(x, y, hypothesis=td.Sklearn(estimator), depth=1, n_jobs=1)
    assert result.terms[0] == pytest.approx(0.2, abs=0.07)
    assert not hasattr(estimator, "classes_")


def test_a_random_classifier_is_reproducible(rng):
    x, y = rng.normal(size=(2, 200))
    hypothesis = td.Sklearn(ExtraTreesClassifier(3, max_depth=3))
    assert len({td.distance(x, y, hypothesis=hypothesis, n_jobs=1) for _ in range(3)}) == 1


def test_a_metric_gets_the_windows(rng):
    def spread(a, b):
        return np.abs(a.std(axis=0) - b.std(axis=0)) @ np.arange(1, a.shape[1] + 1)

    x, y = rng.normal(size=(2, 90)), rng.normal(size=(2, 70))
    result = td.explain(x, y, hypothesis=td.Metric(spread), lags=(1, 5), weights="uniform")
    expected = [
        spread(flat_windows(x, k, lag), flat_windows(y, k, lag))
        for lag in (1, 5)
        for k in range(1, 5)
    ]
    np.testing.assert_allclose(result.terms, expected)
    assert result.distance == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_exceptions_propagate_unchanged(n_jobs, rng):
    error = KeyError("mine")

    def fail(a, b):
        raise error

    x, y = rng.normal(size=(2, 50))
    with pytest.raises(KeyError) as caught:
        td.distance(x, y, hypothesis=td.Metric(fail), n_jobs=n_jobs)
    assert caught.value is error
    with pytest.raises(ValueError, match="'tol' parameter of LogisticRegression"):
        td.distance(x, y, hypothesis=td.Sklearn(LogisticRegression(tol=-1)), n_jobs=n_jobs)


@pytest.mark.parametrize("value", [np.nan, -1.0, None, [1.0, 2.0]])
def test_a_metric_must_return_a_distance(value):
    with pytest.raises((ValueError, TypeError), match="result of Metric's function"):
        td.distance([1, 2], [3, 4], hypothesis=td.Metric(lambda a, b: value))


@pytest.mark.parametrize("bad", [LinearRegression(), LogisticRegression, "svm"])
def test_non_classifier_raises(bad):
    with pytest.raises(TypeError, match="classifier"):
        td.Sklearn(bad)


def compute_mean_difference(a, b):
    return np.abs(a.mean(axis=0) - b.mean(axis=0)).mean()


def compute_first_column_difference(a, b):
    return abs(a[:, 0].mean() - b[:, 0].mean())


@pytest.mark.parametrize(
    ("hypothesis", "estimate"),
    [
        (td.Metric(compute_mean_difference), "plugin"),
        (td.Metric(compute_first_column_difference), "plugin"),
        (td.Sklearn(ExtraTreesClassifier(2, max_depth=2)), "heldout"),
    ],
    ids=["mean", "first column", "trees"],
)
def test_a_pair_of_strings_depends_on_no_other_symbols(hypothesis, estimate, rng):
    x, y = ("".join(rng.choice(list("bdf"), 200, p=p)) for p in ([0.6, 0.3, 0.1], [0.2, 0.3, 0.5]))
    options = {"hypothesis": hypothesis, "estimate": estimate, "depth": 2, "n_jobs": 1}
    expected = td.distance(x, y, **options)
    assert expected > 0
    assert td.pdist([x, y, "aceg" * 50], **options)[0] == expected
    assert td.cdist([y, "aceg" * 50], [x], **options)[0, 0] == expected
    renamed = [text.translate(str.maketrans("bdf", "zax")) for text in (x, y)]
    assert td.distance(*renamed, **options) == expected


@pytest.mark.parametrize(
    "estimator",
    [make_pipeline(StandardScaler(), GaussianNB()), BaggingClassifier(GaussianNB(), 2)],
    ids=["pipeline", "bagging"],
)
def test_metadata_routing_changes_no_classifier(estimator, rng):
    x, y = rng.normal(size=100), rng.normal(0.5, size=300)
    options = {"hypothesis": td.Sklearn(estimator), "depth": 2, "n_jobs": 1}
    expected = td.distance(x, y, **options)
    with config_context(enable_metadata_routing=True):
        assert td.distance(x, y, **options) == expected


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sklearn_config_propagates_to_threads(n_jobs):
    routed = td.Metric(lambda a, b: float(get_config()["enable_metadata_routing"]))
    with config_context(enable_metadata_routing=True):
        assert td.distance([1, 2], [3, 4], hypothesis=routed, weights=[1], n_jobs=n_jobs) == 1


@pytest.mark.parametrize(
    "estimator",
    [
        BaggingClassifier(KNeighborsClassifier(50), 3),
        VotingClassifier([("near", KNeighborsClassifier(50))]),
        CalibratedClassifierCV(KNeighborsClassifier(50), cv=2),
    ],
    ids=["bagging", "voting", "calibration"],
)
def test_a_wrapper_of_an_estimator_without_weights_is_balanced(estimator, rng):
    x, y = rng.normal(size=300), rng.normal(1, size=3000)
    result = td.explain(x, y, hypothesis=td.Sklearn(estimator), depth=1, n_jobs=1)
    assert result.terms[0] == pytest.approx(0.38, abs=0.08)


@pytest.mark.parametrize("splitter", [KFold(2, shuffle=True), ShuffleSplit(2)], ids=repr)
def test_a_shuffling_splitter_is_reproducible(splitter, rng):
    x, y = rng.normal(size=(2, 60))
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9]}, cv=splitter)
    options = {"hypothesis": td.Sklearn(search), "depth": 2, "n_jobs": 1}
    assert len({td.distance(x, y, **options) for _ in range(4)}) == 1
    assert splitter.random_state is None


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "settings", [{"backend": "multiprocessing"}, {"require": "sharedmem"}], ids=str
)
@pytest.mark.parametrize(
    "hypothesis",
    [td.Sklearn(GaussianNB()), td.Metric(lambda a, b: abs(a.std() - b.std()))],
    ids=["classifier", "lambda"],
)
def test_joblibs_settings_change_nothing(settings, hypothesis, rng):
    X, options = rng.normal(size=(7, 50)), {"hypothesis": hypothesis, "depth": 2}
    expected = td.pdist(X, n_jobs=1, **options)
    with parallel_config(**settings):
        assert np.array_equal(td.pdist(X, n_jobs=2, **options), expected)
