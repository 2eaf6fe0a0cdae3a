"""What differs between the classes, among the features that a linear model relies on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._features.filters import Filter
from .._features.table import Float32Array, Mask
from .._input.collection import Collection, Floats, Integers
from .._stats.candidates import propose_candidates
from .._stats.differences import Difference
from .._stats.findings import find_differences
from .._stats.samples import Sample, copy_series, spread_indices
from .._utils.deferred import Deferred
from .ridge import Ridge

# Candidates come from at most _MAX_FILTERS filters, down to this share of the largest importance.
_MAX_FILTERS, _MIN_RELATIVE_IMPORTANCE = 200, 0.2
_MAX_SERIES_PER_GROUP = 128
# The features that propose candidates were selected on the same series, so the level is low.
_ALPHA = 0.01

# A row, and the start and the stop of its segment as fractions of a series; NaN for whole series.
type LinearFinding = tuple[Difference, float, float]


class FeatureSet(NamedTuple):
    """The standardized features of the first training series, from one filter bank."""

    features: Float32Array
    shape: tuple[int, ...]
    """Of one row: segments, filters and thresholds."""
    filters: Sequence[Filter]


class _Proposal(NamedTuple):
    """A filter's most important feature."""

    importance: float
    filter_: Filter
    moment: int
    segment: tuple[int, int]
    """Its index, and the number of segments in a series."""
    values: Float32Array


def explain_model(
    model: Ridge,
    feature_sets: Sequence[FeatureSet],
    series: Collection,
    targets: Floats,
    *,
    is_classifier: bool,
    is_standardized: bool,
) -> Deferred[list[LinearFinding]]:
    """Return the rows of `findings_`. `targets` has a row for each row of the features."""
    proposals = _rank_features(model, feature_sets)
    groups = targets.T > 0 if is_classifier else _split_targets(targets)
    values = np.array([x.values for x in proposals]).reshape(len(proposals), len(targets))
    pairs = _choose_group_pairs(values, groups, is_classifier)
    members = {
        group: spread_indices(np.flatnonzero(groups[group]), _MAX_SERIES_PER_GROUP)
        for group in np.unique(pairs).tolist()
    }
    if not members:
        return Deferred(list)
    rows = np.unique(np.concatenate(list(members.values())))
    copy = copy_series(series, rows)

    def build_rows() -> list[LinearFinding]:
        indices: dict[tuple[int, tuple[int, int]], int] = {}
        candidates = []
        for proposal, pair in zip(proposals, pairs.tolist(), strict=True):
            first, second = (indices.setdefault((x, proposal.segment), len(indices)) for x in pair)
            proposed = propose_candidates(
                proposal.filter_, proposal.moment, math.nan, (first, second)
            )
            candidates += [x._replace(importance=proposal.importance) for x in proposed]
        samples, bounds = [], []
        for group, (index, count) in indices:
            segments = copy.split_segments(count)[index::count][rows.searchsorted(members[group])]
            samples.append(Sample(segments, np.arange(len(segments))))
            bounds.append((index / count, (index + 1) / count) if count > 1 else (math.nan,) * 2)
        differences = find_differences(
            copy, samples, candidates, alpha=_ALPHA, is_standardized=is_standardized
        )
        differences.sort(key=lambda x: -x.importance)
        return [(x, *bounds[x.samples[0]]) for x in differences]

    return Deferred(build_rows)


def _rank_features(model: Ridge, feature_sets: Sequence[FeatureSet]) -> list[_Proposal]:
    """Return the filters by the share of the scores' variance that their best feature explains.

    Coefficients would mislead, since they also cancel noise (Haufe et al., 2014).
    """
    weights = np.split(model.coef_.T.astype(np.float32), [feature_sets[0].features.shape[1]])
    scores = np.sum(
        [x.features @ own for x, own in zip(feature_sets, weights, strict=False)], axis=0
    )
    scores -= scores.mean(axis=0)
    proposals = []
    for features, shape, filters in feature_sets:
        norms = np.sqrt(np.einsum("ij,ij->j", features, features) * (scores**2).sum()) + 1e-30
        correlations = (scores.T @ features / norms).reshape(-1, *shape)
        explained = (correlations**2).sum(axis=0)
        # A change of scale moves the proportions above low and high thresholds opposite ways.
        is_scale = np.abs(correlations.sum(3)).sum(0) < np.abs(correlations).sum(axis=(0, 3)) / 2
        importances, segments = explained.max(axis=(0, 2)), explained.max(axis=2).argmax(axis=0)
        columns = features.reshape(-1, *shape)
        for index in np.argsort(-importances, kind="stable")[:_MAX_FILTERS].tolist():
            segment = int(segments[index])
            values = columns[:, segment, index, explained[segment, index].argmax()].copy()
            moment, importance = int(is_scale[segment, index]), float(importances[index])
            proposals.append(
                _Proposal(importance, filters[index], moment, (segment, shape[0]), values)
            )
    proposals.sort(key=lambda x: -x.importance)
    min_importance = _MIN_RELATIVE_IMPORTANCE * proposals[0].importance
    return [x for x in proposals[:_MAX_FILTERS] if x.importance > min_importance]


def _split_targets(targets: Floats) -> Mask:
    """Return two rows per target: the series in its lowest third, and those in its highest."""
    low, high = np.quantile(targets, [1 / 3, 2 / 3], axis=0)
    # Where both quantiles are tied, the tied series go to the side that would be empty.
    tied_low = (low < high) | (low == targets.min(axis=0))
    is_low = np.where(tied_low, targets <= low, targets < low)
    return np.stack([is_low.T, (targets >= high).T & ~is_low.T], axis=1).reshape(-1, len(targets))


def _choose_group_pairs(values: Float32Array, groups: Mask, is_classifier: bool) -> Integers:
    """Return the two comparable groups whose means of each row of `values` differ most."""
    means = values @ groups.T / np.maximum(groups.sum(axis=1), 1)
    if is_classifier:
        return np.sort(np.column_stack([means.argmin(axis=1), means.argmax(axis=1)]))
    target_indices = np.abs(means[:, 1::2] - means[:, ::2]).argmax(axis=1)
    return np.asarray(2 * target_indices[:, None] + [0, 1])
