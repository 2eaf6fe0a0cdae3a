"""Parameters of the hypothesis, as scikit-learn's searches reach them."""

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import teledist as td


def test_grid_search_reaches_a_field_of_the_hypothesis():
    X = [td.processes.ar(100, phi, rng=i) for i, phi in enumerate([-0.6, 0.6] * 3)]
    model = Pipeline([("near", td.TelescopeKNNClassifier(hypothesis=td.KernelSVM(gamma=0.5)))])
    search = GridSearchCV(model, {"near__hypothesis__C": [0.1, 10]}, cv=3, error_score="raise")
    best = search.fit(X, [0, 1] * 3).best_params_["near__hypothesis__C"]
    assert search.best_estimator_[0].options_.hypothesis == td.KernelSVM(C=best, gamma=0.5)
    assert model.get_params()["near__hypothesis__C"] == 1


def test_a_field_applies_to_the_hypothesis_set_with_it():
    model = td.TelescopeClustering().set_params(hypothesis__C=3, hypothesis=td.LinearSVM(), depth=2)
    assert (model.hypothesis, model.depth) == (td.LinearSVM(3), 2)


def test_a_classifier_is_reached_and_the_original_is_left_alone():
    original = SVC()
    model = td.TelescopeClustering(hypothesis=td.Sklearn(original))
    assert (
        model.set_params(hypothesis__estimator__C=5).get_params()["hypothesis__estimator__C"] == 5
    )
    assert original.C == 1


@pytest.mark.parametrize(
    ("hypothesis", "name", "message"),
    [
        (None, "hypothesis__C", "hypothesis is None"),
        (td.MMD(), "hypothesis__C", "bandwidth"),
        (td.LinearSVM(), "hypothesis__C__x", "hypothesis__C__x"),
        (td.LinearSVM(), "hypothesis__C", "C must be"),
    ],
)
def test_what_cannot_be_set_is_named(hypothesis, name, message):
    with pytest.raises(ValueError, match=message):
        td.TelescopeClustering(hypothesis=hypothesis).set_params(**{name: -1})
