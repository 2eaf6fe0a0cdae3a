"""Migrations of model files: each converts the records of one format to those of the next.

They describe what earlier releases did, so they hold copies of those releases' names and constants,
and import none from the models.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from .findings_migration import convert_importances
from .monitor_migration import convert_monitor
from .schema import CUSTOM_ATTRIBUTES
from .tree import StoredRecord


def migrate_records(records: list[StoredRecord], version: int) -> None:
    """Convert all `records` of a file of format `version`, 3 or later, to the current format."""
    for source_version, migrate_record in _MIGRATIONS.items():
        if version <= source_version:
            for record in records:
                migrate_record(record)


def _migrate_3_to_4(record: StoredRecord) -> None:
    if record.name == "AlignedSketch":
        record.fields["pooled"] = 1


def _migrate_4_to_5(record: StoredRecord) -> None:
    record.name = _RENAMED_TYPES_5.get(record.name, record.name)
    fields, renamed_keys = record.fields, _RENAMED_KEYS_5.get(record.name, {})
    if record.name == "Collection":
        del fields["clocks"]  # Always None.
    # Format 4 stored every attribute, also those that a user had set.
    if record.name in _UNCHANGED_KEYS_5:
        known_keys = {*renamed_keys, *_UNCHANGED_KEYS_5[record.name].split()}
        if custom := {key: fields.pop(key) for key in list(fields) if key not in known_keys}:
            fields[CUSTOM_ATTRIBUTES] = custom
    record.fields = {renamed_keys.get(key, key): value for key, value in fields.items()}
    for key, value in _ADDED_FIELDS_5.get(record.name, {}).items():
        record.fields[key] = value(record.fields) if callable(value) else deepcopy(value)
    if record.name == "TelescopeNovelty" and "reference" in record.fields:
        record.fields |= {"reference_summary": None, "summarized_indices": np.empty(0, np.int64)}
    if importances := record.fields.pop("feature_importances", None):
        record.fields["findings"] = convert_importances(record.fields, *importances)


def _migrate_5_to_6(record: StoredRecord) -> None:
    if record.name == "Collection":
        record.fields |= dict.fromkeys(("time_name", "time_interval", "step_names"))
    elif "time_axis" in record.fields:  # Options and estimators.
        record.fields["time_column"] = None


def _migrate_6_to_7(record: StoredRecord) -> None:
    if record.name == "TelescopeNovelty" and "reference" in record.fields:
        record.fields |= {"peak_reference": None, "length_factors": np.ones((2, 1))}


def _migrate_7_to_8(record: StoredRecord) -> None:
    if record.name == "Monitor":
        convert_monitor(record.fields)
    elif record.name == "ReferenceSummary":
        del record.fields["whole_summary"]  # Only monitors had one.


_MIGRATIONS: dict[int, Callable[[StoredRecord], None]] = {
    3: _migrate_3_to_4,
    4: _migrate_4_to_5,
    5: _migrate_5_to_6,
    6: _migrate_6_to_7,
    7: _migrate_7_to_8,
}

_MOMENT_CONSTANTS_4 = {
    "contrasts": np.array(
        [[1] * 8, [-7, -5, -3, -1, 1, 3, 5, 7], [9, 3, -1, -3, -3, -1, 3, 9]], np.float32
    ).T.copy(),
    "single_step_priors": (0.5, 0.4, 0.1),
    "multi_step_priors": (0.05, 0.85, 0.1),
    "sign_correlation_prior": 0.15,
}
# The fields that format 5 adds, by the type's name in format 5. Each has the constant of release
# 0.2, or a function that computes its value from the record's other fields.
_ADDED_FIELDS_5: dict[str, dict[str, Any]] = {
    "AlignedSketch": {"segment_count": 4},
    "BlockFeatures": _MOMENT_CONSTANTS_4,
    "Calibration": {"inlier_ratio": 1.5, "length_exponent": 0.33, "distance_exponent": 0.65},
    "ControlLimits": {
        "window_lengths": np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64], np.int64),
        "fixed_point_scale": 8,
    },
    "LengthBias": {"min_retained_fraction": 0.6, "short_fraction": 0.25},
    "MomentFeatures": _MOMENT_CONSTANTS_4,
    "Monitor": {"baseline_summary": None},
    "MosumDetector": {
        "run_lengths": (1, 3, 12),
        "recovery_window_factor": 8,
        "recovery_ratios": (0.3, 0.85),
        "cooldown_blocks": (8, 32),
    },
    "NoveltyReference": {"neighbor_count": 3, "max_deviation_weight": 0.3, "variance_floor": 0.02},
}
_RENAMED_TYPES_5 = {
    "Episode": "AlarmState",
    "Probes": "BlockFeatures",
    "Limits": "ControlLimits",
    "Units": "FeatureScaler",
    "Direction": "Filter",
    "Dictionary": "FilterBank",
    "Gauges": "MomentFeatures",
    "Watch": "MosumDetector",
    "Reference": "NoveltyReference",
    "Neighborhood": "ReferenceIndex",
    "Parts": "SegmentFeatures",
}
_RENAMED_KEYS_5 = {
    "AlarmState": {"until": "end_block", "window": "window_index", "feature": "feature_index"},
    "AlignedSketch": {"whole": "sketch", "pooled": "pooled_threshold_count"},
    "BlockFeatures": {
        "dictionary": "filter_bank",
        "outline": "schema",
        "lags": "lag_count",
        "block": "block_length",
    },
    "Calibration": {
        "sharpness": "inverse_temperatures",
        "shifts": "log_odds_offsets",
        "centres": "class_centroids",
        "reaches": "squared_class_radii",
        "steps": "reference_length",
    },
    "ClusterResult": {"_distances": "distances"},
    "Collection": {
        "channels": "channel_count",
        "name": "argument_name",
        "single": "is_single_series",
        "columns": "channel_names",
        "gaps": "has_gaps",
        "names": "series_names",
        "excluded": "excluded_channels",
    },
    "ControlLimits": {"inverses": "inverse_limits", "sigmas": "z_scores"},
    "FeatureScaler": {"centres": "means", "spreads": "scales"},
    "Filter": {
        "normal": "coefficients",
        "smoothing": "smoothing_length",
        "magnitudes": "uses_magnitudes",
        "units": "standardization",
    },
    "FilterBank": {
        "directions": "filters",
        "cuts": "thresholds",
        "levels": "quantile_levels",
        "sizes": "group_sizes",
        "weights": "group_weights",
        "z_scalings": "z_score_scalings",
    },
    "MomentFeatures": {"dictionary": "filter_bank", "outline": "schema", "lags": "lag_count"},
    "Monitor": {
        "_seed": "seed",
        "steps": "step_count",
        "_watch": "detector",
        "_fences": "outlier_thresholds",
        "_filled": "buffer_length",
        "_values": "buffer_values",
        "_numbers": "buffer_step_indices",
    },
    "MosumDetector": {
        "probes": "block_features",
        "every": "average_run_length",
        "running": "cumulative_sums",
        "firsts": "block_start_steps",
        "blocks": "block_count",
        "episode": "alarm_state",
    },
    "NoveltyReference": {"steps": "step_counts"},
    "ReferenceIndex": {"bias": "length_bias"},
    "Ridge": {"coef_": "coefficients", "intercept_": "intercepts", "alpha_": "penalty"},
    "SegmentFeatures": {
        "dictionary": "filter_bank",
        "count": "segment_count",
        "shortest": "min_length",
    },
    "Sketch": {
        "dictionary": "filter_bank",
        "groups": "group_indices",
        "weights": "group_weights",
        "largest": "uses_maximum",
        "outline": "schema",
        "chance": "null_distance",
        "classical": "standardizes_input",
        "stored_fingerprint": "fingerprint",
    },
    "TelescopeClassifier": {
        "_sketch": "fitted_sketch",
        "_units": "scaler",
        "_parts": "segment_model",
        "estimator_": "fitted_estimator",
        "classes_": "classes",
        "n_features_in_": "input_width",
        "_reliance": "feature_importances",
        "_calibration": "calibration",
    },
    "TelescopeClustering": {
        "result_": "result",
        "_model": "reference_index",
        "labels_": "labels",
        "linkage_": "linkage",
        "n_clusters_": "cluster_count",
        "n_features_in_": "input_width",
    },
    "TelescopeKNNClassifier": {
        "_model": "reference_index",
        "_outline": "schema",
        "options_": "options",
        "classes_": "classes",
        "_codes": "class_indices",
        "n_features_in_": "input_width",
    },
    "TelescopeKNNRegressor": {
        "_model": "reference_index",
        "_outline": "schema",
        "options_": "options",
        "_targets": "targets",
        "n_features_in_": "input_width",
    },
    "TelescopeNovelty": {
        "_gauges": "moment_features",
        "_reference": "reference",
        "_keys": "series_hashes",
        "_scores": "reference_scores",
        "_peaks": "reference_max_deviations",
        "_votes": "reference_weights",
        "_shortfall": "sample_size_warning",
        "offset_": "offset",
        "n_features_in_": "input_width",
    },
    "TelescopeRegressor": {
        "_sketch": "fitted_sketch",
        "_units": "scaler",
        "_parts": "segment_model",
        "estimator_": "fitted_estimator",
        "_single": "has_single_target",
        "n_features_in_": "input_width",
        "_reliance": "feature_importances",
    },
    "TelescopeSketch": {
        "sketch_": "fitted_sketch",
        "n_features_in_": "input_width",
        "_sklearn_output_config": "output_config",
    },
}
_ESTIMATOR_KEYS_4 = "time_axis nan_policy sfreq n_jobs progress random_state"
_DISTANCE_KEYS_4 = (
    f"{_ESTIMATOR_KEYS_4} hypothesis weights depth lags standardize estimate sketch debias"
)
# The other keys of the types on which users can set attributes.
_UNCHANGED_KEYS_5 = {
    "Monitor": "false_alarm_every",
    "TelescopeClassifier": f"{_ESTIMATOR_KEYS_4} estimator lags standardize class_weight",
    "TelescopeClustering": f"{_DISTANCE_KEYS_4} n_clusters method precomputed alpha threshold",
    "TelescopeKNNClassifier": f"{_DISTANCE_KEYS_4} n_neighbors vote",
    "TelescopeKNNRegressor": f"{_DISTANCE_KEYS_4} n_neighbors vote",
    "TelescopeNovelty": f"{_ESTIMATOR_KEYS_4} alpha",
    "TelescopeRegressor": f"{_ESTIMATOR_KEYS_4} estimator lags standardize",
    "TelescopeSketch": f"{_ESTIMATOR_KEYS_4} reduce lags depth weights standardize",
}
