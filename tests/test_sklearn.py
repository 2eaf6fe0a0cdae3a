"""scikit-learn's own checks of each estimator."""

import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

import teledist as td

ANY_LENGTH = "expects an error for another number of columns, but series may have any length"
EXPECTED_FAILURES = {
    "TelescopeKNNClassifier": {
        "check_n_features_in_after_fitting": ANY_LENGTH,
        "check_classifiers_train": ANY_LENGTH,
    },
    "TelescopeClassifier": {
        "check_n_features_in_after_fitting": ANY_LENGTH,
        "check_classifiers_train": ANY_LENGTH,
    },
    "TelescopeSketch": {
        "check_n_features_in_after_fitting": ANY_LENGTH,
        "check_transformer_general": ANY_LENGTH,
    },
    "TelescopeClustering": {"check_n_features_in_after_fitting": ANY_LENGTH},
    "TelescopeNovelty": {
        "check_n_features_in_after_fitting": ANY_LENGTH,
        "check_outliers_train": ANY_LENGTH,
    },
    "TelescopeRegressor": {"check_n_features_in_after_fitting": ANY_LENGTH},
    "TelescopeKNNRegressor": {"check_n_features_in_after_fitting": ANY_LENGTH},
}
ESTIMATORS = [
    td.TelescopeKNNClassifier(),
    td.TelescopeKNNRegressor(),
    td.TelescopeClustering(2),
    td.TelescopeSketch(),
    td.TelescopeClassifier(),
    td.TelescopeRegressor(),
    td.TelescopeNovelty(),
]
CHECKS = [
    check
    for estimator in ESTIMATORS
    for check in estimator_checks_generator(
        estimator,
        mark="xfail",
        expected_failed_checks=EXPECTED_FAILURES.get(type(estimator).__name__),
    )
]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("estimator", "check"), CHECKS, ids=lambda own: getattr(own, "func", type(own)).__name__
)
def test_estimator(estimator, check):
    check(estimator)
