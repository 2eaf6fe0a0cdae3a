"""Compare time series by the process that generated them, with Ryabko's telescope distance."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _core, bounds, processes
from ._distance.custom_classes import Metric, Sklearn
from ._distance.explanation import Explanation, Witness
from ._distance.pairwise import cdist, distance, explain, kneighbors, pdist
from ._hypothesis import MMD, Distributional, Halfspace, KernelSVM, LinearSVM, Perceptron
from ._input.pieces import Pieces
from ._options import Options
from ._utils.warnings import InconclusiveWarning, UnfinishedWarning

__version__ = _core.VERSION

__all__ = [
    "MMD",
    "Alarm",
    "AnomalyResult",
    "ChangePointResult",
    "ClusterResult",
    "Distributional",
    "Explanation",
    "Findings",
    "GroupResult",
    "Halfspace",
    "HomogeneityResult",
    "InconclusiveWarning",
    "KernelSVM",
    "LinearSVM",
    "Metric",
    "Monitor",
    "Options",
    "Perceptron",
    "Pieces",
    "SketchCounts",
    "Sklearn",
    "TelescopeClassifier",
    "TelescopeClustering",
    "TelescopeKNNClassifier",
    "TelescopeKNNRegressor",
    "TelescopeNovelty",
    "TelescopeRegressor",
    "TelescopeSketch",
    "ThreeSampleResult",
    "UnfinishedWarning",
    "Witness",
    "bounds",
    "cdist",
    "change_points",
    "cluster",
    "distance",
    "explain",
    "find_anomalies",
    "group_test",
    "homogeneity_test",
    "kneighbors",
    "load",
    "pdist",
    "plot",
    "processes",
    "three_sample",
]

# These are imported on first use. The estimators bring scikit-learn, which takes far longer than
# all the rest, and the others together take half as long as NumPy.
_LAZY = {
    "AnomalyResult": "._procedures.anomalies.procedure",
    "find_anomalies": "._procedures.anomalies.procedure",
    "ChangePointResult": "._procedures.change_points.procedure",
    "change_points": "._procedures.change_points.procedure",
    "ClusterResult": "._procedures.cluster",
    "cluster": "._procedures.cluster",
    "GroupResult": "._procedures.group_test",
    "group_test": "._procedures.group_test",
    "HomogeneityResult": "._procedures.homogeneity_result",
    "homogeneity_test": "._procedures.homogeneity",
    "ThreeSampleResult": "._procedures.three_sample",
    "three_sample": "._procedures.three_sample",
    "Findings": "._stats.findings",
    "SketchCounts": "._sketch.counts",
    "load": "._serialization.model_file",
    "Alarm": "._procedures.monitor.monitor",
    "Monitor": "._procedures.monitor.monitor",
    "plot": ".plot",
    "TelescopeClassifier": "._estimators.classifier",
    "TelescopeNovelty": "._estimators.novelty",
    "TelescopeRegressor": "._estimators.regressor",
    "TelescopeSketch": "._estimators.sketch",
    "TelescopeClustering": "._estimators.clustering",
    "TelescopeKNNClassifier": "._estimators.neighbors",
    "TelescopeKNNRegressor": "._estimators.neighbors",
}

if TYPE_CHECKING:
    from . import plot
    from ._estimators.classifier import TelescopeClassifier
    from ._estimators.clustering import TelescopeClustering
    from ._estimators.neighbors import TelescopeKNNClassifier, TelescopeKNNRegressor
    from ._estimators.novelty import TelescopeNovelty
    from ._estimators.regressor import TelescopeRegressor
    from ._estimators.sketch import TelescopeSketch
    from ._procedures.anomalies.procedure import AnomalyResult, find_anomalies
    from ._procedures.change_points.procedure import ChangePointResult, change_points
    from ._procedures.cluster import ClusterResult, cluster
    from ._procedures.group_test import GroupResult, group_test
    from ._procedures.homogeneity import homogeneity_test
    from ._procedures.homogeneity_result import HomogeneityResult
    from ._procedures.monitor.monitor import Alarm, Monitor
    from ._procedures.three_sample import ThreeSampleResult, three_sample
    from ._serialization.model_file import load
    from ._sketch.counts import SketchCounts
    from ._stats.findings import Findings
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(_LAZY[name], __name__)
        return globals().setdefault(name, getattr(module, name, module))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
