"""The schema of a model file: each stored type, its stored keys, and the attribute of each key.

Type names and keys are the format, so renaming a class or an attribute changes only the right-hand
side of its line. A new key needs a value for older files, in `migrations.py`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from .. import _core

# The key of the attributes that no schema declares, such as a user's note on an estimator.
CUSTOM_ATTRIBUTES = "custom_attributes"


@dataclass(frozen=True)
class RecordSchema:
    """The stored form of a dataclass or named tuple. Each mapping is from key to attribute."""

    class_path: str
    """Relative to the package. It is imported on first use, so that counts load without
    scikit-learn."""
    required: Mapping[str, str]
    fitted: Mapping[str, str] = field(default_factory=dict)
    """A fitted estimator has all of these. One that is a parameter of another may have none."""
    optional: Mapping[str, str] = field(default_factory=dict)
    transient: tuple[str, ...] = ()
    """Attributes that are not stored, besides cached properties."""

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute of every key."""
        return {**self.required, **self.fitted, **self.optional}

    @cached_property
    def record_class(self) -> Any:
        """The class that `class_path` names."""
        module, _, name = self.class_path.rpartition(".")
        return getattr(import_module(f"teledist.{module}"), name)

    def validate_keys(self, keys: Collection[str]) -> None:
        """Raise ValueError if a record with these `keys` lacks one, or has an undeclared one."""
        is_fitted = any(key in keys for key in self.fitted)
        expected = [*self.required, *(self.fitted if is_fitted else ())]
        if missing := [key for key in expected if key not in keys]:
            raise ValueError(f"a {self.record_class.__name__} lacks the keys {missing}")
        if unknown := sorted({*keys} - {*self.attributes, CUSTOM_ATTRIBUTES}):
            raise ValueError(f"a {self.record_class.__name__} has the unknown keys {unknown}")


_OPTION_FIELDS = {
    "hypothesis": "hypothesis",
    "weights": "weights",
    "depth": "depth",
    "lags": "lags",
    "standardize": "standardize",
    "estimate": "estimate",
    "time_axis": "time_axis",
    "time_column": "time_column",
    "nan_policy": "nan_policy",
    "sfreq": "sfreq",
    "n_jobs": "n_jobs",
    "progress": "progress",
}
_ESTIMATOR_FIELDS = {
    "time_axis": "time_axis",
    "time_column": "time_column",
    "nan_policy": "nan_policy",
    "sfreq": "sfreq",
    "n_jobs": "n_jobs",
    "progress": "progress",
    "random_state": "random_state",
}
_ESTIMATOR_OPTIONAL_FIELDS = {
    "input_width": "n_features_in_",
}
_LINEAR_FIELDS = {
    **_ESTIMATOR_FIELDS,
    "estimator": "estimator",
    "lags": "lags",
    "standardize": "standardize",
}
_LINEAR_FITTED_FIELDS = {
    "fitted_sketch": "_sketch",
    "scaler": "_scaler",
    "segment_model": "_segment_model",
    "fitted_estimator": "estimator_",
}
_DISTANCE_FIELDS = {
    **_ESTIMATOR_FIELDS,
    "hypothesis": "hypothesis",
    "weights": "weights",
    "depth": "depth",
    "lags": "lags",
    "standardize": "standardize",
    "estimate": "estimate",
    "sketch": "sketch",
    "debias": "debias",
}
_NEIGHBOR_FIELDS = {
    **_DISTANCE_FIELDS,
    "n_neighbors": "n_neighbors",
    "vote": "vote",
}
_NEIGHBOR_FITTED_FIELDS = {
    "reference_index": "_model",
    "schema": "_schema",
    "options": "options_",
}
# What scikit-learn routes to an estimator in a parameter search.
_ESTIMATOR_TRANSIENT = ("_metadata_request",)

RECORDS = {
    "Alarm": RecordSchema(
        "_procedures.monitor.monitor.Alarm",
        {
            "step": "step",
            "start": "start",
            "time": "time",
            "score": "score",
            "difference": "_difference",
            "schema": "_schema",
        },
    ),
    "AlignedSketch": RecordSchema(
        "_sketch.aligned.AlignedSketch",
        {
            "sketch": "sketch",
            "pooled_threshold_count": "pooled_threshold_count",
            "segment_count": "segment_count",
        },
    ),
    "Calibration": RecordSchema(
        "_estimators.calibration.Calibration",
        {
            "inverse_temperatures": "inverse_temperatures",
            "log_odds_offsets": "log_odds_offsets",
            "class_centroids": "class_centroids",
            "squared_class_radii": "squared_class_radii",
            "reference_length": "reference_length",
            "inlier_ratio": "inlier_ratio",
            "length_exponent": "length_exponent",
            "distance_exponent": "distance_exponent",
        },
    ),
    "ClusterResult": RecordSchema(
        "_procedures.cluster.ClusterResult",
        {
            "labels": "labels",
            "method": "method",
            "linkage": "linkage",
            "distances": "_distances",
            "conclusive": "conclusive",
            "sketched": "sketched",
            "options": "options",
            "names": "names",
        },
    ),
    "Collection": RecordSchema(
        "_input.collection.Collection",
        {
            "values": "values",
            "lengths": "lengths",
            "channel_count": "channels",
            "argument_name": "name",
            "is_single_series": "single",
            "channel_names": "columns",
            "alphabet": "alphabet",
            "has_gaps": "gaps",
            "series_names": "names",
            "sfreq": "sfreq",
            "excluded_channels": "excluded",
            "time_name": "time_name",
            "time_interval": "time_interval",
            "step_names": "step_names",
        },
        # No model reads the times of its training series, which may be of any library's type.
        transient=("time_indexes", "recorded_columns", "name_levels"),
    ),
    "Difference": RecordSchema(
        "_stats.differences.Difference",
        {
            "measure": "measure",
            "reference_value": "reference_value",
            "value": "value",
            "pvalue": "pvalue",
            "sample_indices": "samples",
            "effect": "effect",
            "threshold": "threshold",
            "importance": "importance",
        },
    ),
    "Distributional": RecordSchema(
        "_hypothesis.Distributional",
        {
            "levels": "levels",
            "scale": "scale",
        },
    ),
    "FeatureScaler": RecordSchema(
        "_estimators.feature_scaler.FeatureScaler",
        {
            "means": "means",
            "scales": "scales",
        },
    ),
    "Filter": RecordSchema(
        "_features.filters.Filter",
        {
            "coefficients": "normal",
            "channels": "channels",
            "lag": "lag",
            "smoothing_length": "smoothing",
            "uses_magnitudes": "magnitudes",
            "standardization": "units",
            "kind": "kind",
            "band": "band",
        },
    ),
    "FilterBank": RecordSchema(
        "_features.filter_bank.FilterBank",
        {
            "scalings": "scalings",
            "filters": "filters",
            "thresholds": "thresholds",
            "quantile_levels": "quantile_levels",
            "group_sizes": "group_sizes",
            "group_weights": "group_weights",
            "z_score_scalings": "z_scalings",
        },
    ),
    "Halfspace": RecordSchema(
        "_hypothesis.Halfspace",
        {
            "exact_dim": "exact_dim",
            "tolerance": "tolerance",
            "budget": "budget",
        },
    ),
    "KernelSVM": RecordSchema(
        "_hypothesis.KernelSVM",
        {
            "kernel": "kernel",
            "C": "C",
            "gamma": "gamma",
            "degree": "degree",
            "coef0": "coef0",
            "approximate": "approximate",
        },
    ),
    "LengthBias": RecordSchema(
        "_distance.length_bias.LengthBias",
        {
            "lengths": "lengths",
            "factor": "factor",
            "exponent": "exponent",
            "min_retained_fraction": "min_retained_fraction",
            "short_fraction": "short_fraction",
        },
    ),
    "LinearSVM": RecordSchema(
        "_hypothesis.LinearSVM",
        {
            "C": "C",
        },
    ),
    "MMD": RecordSchema(
        "_hypothesis.MMD",
        {
            "kernel": "kernel",
            "bandwidth": "bandwidth",
            "approximate": "approximate",
        },
    ),
    "Measure": RecordSchema(
        "_stats.measures.Measure",
        {
            "name": "name",
            "channel": "channel",
            "other_channel": "other_channel",
            "band": "band",
            "lag": "lag",
            "is_minimum": "is_minimum",
        },
    ),
    "MeasureSummary": RecordSchema(
        "_stats.measures.Summary",
        {
            "lengths": "lengths",
            "channels": "channels",
            "moments": "moments",
            "bands": "bands",
            "band_powers": "powers",
            "pairs": "pairs",
            "correlations": "correlations",
        },
    ),
    "MomentFeatures": RecordSchema(
        "_features.moment_features.MomentFeatures",
        {
            "filter_bank": "filter_bank",
            "schema": "schema",
            "lag_count": "lags",
            "contrasts": "contrasts",
            "single_step_priors": "single_step_priors",
            "multi_step_priors": "multi_step_priors",
            "sign_correlation_prior": "sign_correlation_prior",
        },
    ),
    "Monitor": RecordSchema(
        "_procedures.monitor.monitor.Monitor",
        {
            "false_alarm_every": "false_alarm_every",
            "period": "_period",
            "schema": "_schema",
            "state": "_state",
            "clock": "_clock",
            "alarms": "_alarms",
        },
    ),
    "StreamClock": RecordSchema(
        "_procedures.monitor.clock.StreamClock",
        {
            "interval": "interval",
            "last_time": "last_time",
            "last_tick": "last_tick",
            "baseline_start": "baseline_start",
        },
    ),
    "NoveltyReference": RecordSchema(
        "_estimators.reference.Reference",
        {
            "features": "features",
            "step_counts": "steps",
            "neighbor_count": "neighbor_count",
            "max_deviation_weight": "max_deviation_weight",
            "variance_floor": "variance_floor",
        },
    ),
    "PeakReference": RecordSchema(
        "_estimators.extremes.PeakReference",
        {
            "peaks": "peaks",
            "series_count": "series_count",
            "median_length": "median_length",
            "required_channel_mask": "is_required",
        },
    ),
    "Options": RecordSchema(
        "_options.Options",
        _OPTION_FIELDS,
    ),
    "Perceptron": RecordSchema(
        "_hypothesis.Perceptron",
        {},
    ),
    "ReferenceIndex": RecordSchema(
        "_procedures.reference_index.ReferenceIndex",
        {
            "options": "options",
            "references": "references",
            "sketch": "sketch",
            "length_bias": "bias",
        },
    ),
    "ReferenceSummary": RecordSchema(
        "_stats.reference_summary.ReferenceSummary",
        {
            "unit_summary": "units",
            "score_quantiles": "quantiles",
        },
    ),
    "Ridge": RecordSchema(
        "_estimators.ridge.Ridge",
        {
            "coefficients": "coef_",
            "intercepts": "intercept_",
            "penalty": "alpha_",
        },
    ),
    "SegmentFeatures": RecordSchema(
        "_estimators.segment_features.SegmentFeatures",
        {
            "filter_bank": "filter_bank",
            "segment_count": "segment_count",
            "min_length": "min_length",
        },
    ),
    "Sketch": RecordSchema(
        "_sketch.sketch.Sketch",
        {
            "filter_bank": "filter_bank",
            "group_indices": "group_indices",
            "group_weights": "group_weights",
            "uses_maximum": "uses_maximum",
            "schema": "schema",
            "null_distance": "null_distance",
            "standardizes_input": "standardizes_input",
            "fingerprint": "stored_fingerprint",
        },
    ),
    "SketchCounts": RecordSchema(
        "_sketch.counts.SketchCounts",
        {
            "values": "values",
            "lengths": "lengths",
            "fingerprint": "fingerprint",
            "present": "present",
        },
    ),
    "SketchOptions": RecordSchema(
        "_options.SketchOptions",
        {
            **_OPTION_FIELDS,
            "sketch": "sketch",
        },
    ),
    "TelescopeClassifier": RecordSchema(
        "_estimators.classifier.TelescopeClassifier",
        {
            **_LINEAR_FIELDS,
            "class_weight": "class_weight",
        },
        fitted={
            **_LINEAR_FITTED_FIELDS,
            "classes": "classes_",
        },
        optional={
            **_ESTIMATOR_OPTIONAL_FIELDS,
            "findings": "_findings",
            "calibration": "_calibration",
        },
        transient=_ESTIMATOR_TRANSIENT,
    ),
    "TelescopeClustering": RecordSchema(
        "_estimators.clustering.TelescopeClustering",
        {
            **_DISTANCE_FIELDS,
            "n_clusters": "n_clusters",
            "method": "method",
            "precomputed": "precomputed",
            "alpha": "alpha",
            "threshold": "threshold",
        },
        fitted={
            "result": "result_",
            "reference_index": "_model",
            "labels": "labels_",
            "linkage": "linkage_",
            "cluster_count": "n_clusters_",
        },
        optional=_ESTIMATOR_OPTIONAL_FIELDS,
        transient=_ESTIMATOR_TRANSIENT,
    ),
    "TelescopeKNNClassifier": RecordSchema(
        "_estimators.neighbors.TelescopeKNNClassifier",
        _NEIGHBOR_FIELDS,
        fitted={
            **_NEIGHBOR_FITTED_FIELDS,
            "classes": "classes_",
            "class_indices": "_codes",
        },
        optional=_ESTIMATOR_OPTIONAL_FIELDS,
        transient=_ESTIMATOR_TRANSIENT,
    ),
    "TelescopeKNNRegressor": RecordSchema(
        "_estimators.neighbors.TelescopeKNNRegressor",
        _NEIGHBOR_FIELDS,
        fitted={
            **_NEIGHBOR_FITTED_FIELDS,
            "targets": "_targets",
        },
        optional=_ESTIMATOR_OPTIONAL_FIELDS,
        transient=_ESTIMATOR_TRANSIENT,
    ),
    "TelescopeNovelty": RecordSchema(
        "_estimators.novelty.TelescopeNovelty",
        {
            **_ESTIMATOR_FIELDS,
            "alpha": "alpha",
        },
        fitted={
            "moment_features": "_moment_features",
            "reference": "_reference",
            "peak_reference": "_peaks",
            "length_factors": "_length_factors",
            "reference_summary": "_summary",
            "summarized_indices": "_summarized_rows",
            "series_hashes": "_hashes",
            "reference_scores": "_scores",
            "reference_max_deviations": "_max_z_scores",
            "reference_weights": "_weights",
            "sample_size_warning": "_sample_size_warning",
            "offset": "offset_",
        },
        optional=_ESTIMATOR_OPTIONAL_FIELDS,
        transient=_ESTIMATOR_TRANSIENT,
    ),
    "TelescopeRegressor": RecordSchema(
        "_estimators.regressor.TelescopeRegressor",
        _LINEAR_FIELDS,
        fitted={
            **_LINEAR_FITTED_FIELDS,
            "has_single_target": "_single",
        },
        optional={
            **_ESTIMATOR_OPTIONAL_FIELDS,
            "findings": "_findings",
        },
        transient=_ESTIMATOR_TRANSIENT,
    ),
    "TelescopeSketch": RecordSchema(
        "_estimators.sketch.TelescopeSketch",
        {
            **_ESTIMATOR_FIELDS,
            "reduce": "reduce",
            "lags": "lags",
            "depth": "depth",
            "weights": "weights",
            "standardize": "standardize",
        },
        fitted={
            "fitted_sketch": "sketch_",
        },
        optional={
            **_ESTIMATOR_OPTIONAL_FIELDS,
            "output_config": "_sklearn_output_config",
        },
        transient=(*_ESTIMATOR_TRANSIENT, "_reservoir", "_count_cache"),
    ),
}
_RECORD_NAMES = {f"teledist.{schema.class_path}": name for name, schema in RECORDS.items()}


def _make_pandas_constructor(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module("pandas"), name)(*arguments)


# The types of labels and parameters: a function that splits a value, and one that rebuilds it.
VALUES: dict[str, tuple[Callable[[Any], Any], Callable[..., Any]]] = {
    "builtins.tuple": (list, lambda *items: items),
    "builtins.dict": (lambda x: map(list, x.items()), lambda *items: dict(items)),
    "builtins.bytes": (lambda x: [x.hex()], bytes.fromhex),
    "builtins.range": (lambda x: [x.start, x.stop, x.step], range),
    "datetime.date": (lambda x: [x.isoformat()], date.fromisoformat),
    "datetime.datetime": (lambda x: [x.isoformat()], datetime.fromisoformat),
    "datetime.timedelta": (lambda x: [x.days, x.seconds, x.microseconds], timedelta),
    "teledist.MonitorState": (
        lambda x: [np.frombuffer(x.serialize(), np.uint8)],
        lambda data: _core.MonitorState(data.tobytes()),
    ),
    "pandas.Interval": (
        lambda x: [x.left, x.right, x.closed],
        _make_pandas_constructor("Interval"),
    ),
    "pandas.Period": (lambda x: [x.start_time, x.freqstr], _make_pandas_constructor("Period")),
    "pandas.Timedelta": (lambda x: [x.to_timedelta64()], _make_pandas_constructor("Timedelta")),
    "pandas.Timestamp": (lambda x: [x.isoformat()], _make_pandas_constructor("Timestamp")),
}


def get_stored_name(value_type: type) -> str | None:
    """The key of exactly this type in `RECORDS` or `VALUES`. A subclass has none."""
    module, name = value_type.__module__, value_type.__qualname__
    value_name = f"{module.partition('.')[0]}.{name}"
    return value_name if value_name in VALUES else _RECORD_NAMES.get(f"{module}.{name}")
