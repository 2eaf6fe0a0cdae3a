"""Groups the segments of a series into recurring states."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._features.filter_bank import FilterBank
from ..._features.table import Cells
from ..._input.collection import Collection, Floats, Integers

# Each segment is measured in this many parts, whose spread estimates the noise. A part is cut to
# _MAX_PART_LENGTH steps.
_PART_COUNT, _MAX_PART_LENGTH = 4, 8192
# The segments that are measured at a time.
_BATCH_SIZE = 256
# A difference of log amplitudes that counts as noise, however long the segments are.
_AMPLITUDE_TOLERANCE = 0.02
# Segments of one state have squared z-scores below these: the largest among the channels' means,
# and the root mean square among all features.
_MAX_LEVEL_SCORE, _MAX_FEATURE_SCORE = 50, 6
# The blocks whose state may switch within a segment.
_MAX_BLOCK_COUNT, _MIN_BLOCK_LENGTH = 512, 256
# The cost of such a switch, in mean squared distances of a block from its state.
_SWITCH_PENALTY = 4.0
_ITERATION_COUNT = 3


class _Summaries(NamedTuple):
    """A row per segment: each channel's mean, and then the log amplitude of each other filter."""

    means: Floats
    """NaN for a filter that is too long for the segment."""
    variances: Floats
    """Of those means."""


def label_states(series: Collection, bank: FilterBank, edges: Integers, threads: int) -> Integers:
    """A label for each segment between `edges`, numbered by first appearance. Neighbours differ.

    `bank` starts with the channels' values.
    """
    if len(edges) <= 3:
        return np.arange(len(edges) - 1)
    return _assign_by_distance(_summarize_segments(series, bank, edges, threads), series.channels)


def fit_states(
    series: Collection,
    bank: FilterBank,
    edges: Integers,
    state_count: int,
    min_size: int | None,
    threads: int,
) -> tuple[Integers, Integers]:
    """Group the segments into `state_count` states. Returns their edges and their labels.

    Unless `min_size` is None, a segment is also split where a part of it is far nearer to another
    state: blocks are clustered by k-means with a penalty per switch, which known edges do not pay.
    """
    block_edges = edges
    if min_size is not None:
        length = max(int(edges[-1]) // _MAX_BLOCK_COUNT, _MIN_BLOCK_LENGTH, min_size)
        grids = (np.linspace(a, b, max((b - a) // length, 1) + 1) for a, b in pairwise(edges))
        block_edges = np.unique(np.concatenate(list(grids)).round().astype(np.int64))
    summaries = _summarize_segments(series, bank, block_edges, threads)
    is_known = np.isin(block_edges[:-1], edges)
    labels = _cluster_blocks(summaries, np.diff(block_edges), is_known, state_count)
    starts = np.flatnonzero(is_known | (labels != np.roll(labels, 1)))
    _, firsts, codes = np.unique(labels[starts], return_index=True, return_inverse=True)
    return np.append(block_edges[starts], edges[-1]), firsts.argsort().argsort()[codes]


def _summarize_segments(
    series: Collection, bank: FilterBank, edges: Integers, threads: int
) -> _Summaries:
    bank = replace(bank, scalings=_core.estimate_pooled_scalings(series))
    lengths, channels = np.diff(edges), series.channels
    bounds = edges[:-1, None] + lengths[:, None] * np.arange(_PART_COUNT + 1) // _PART_COUNT
    starts, stops = bounds[:, :-1], np.minimum(bounds[:, 1:], bounds[:, :-1] + _MAX_PART_LENGTH)
    parts = np.stack([0 * starts, starts, stops], axis=-1)
    means, variances = np.empty((2, len(lengths), len(bank.filters)))
    for first in range(0, len(lengths), _BATCH_SIZE):
        rows = slice(first, first + _BATCH_SIZE)
        table = bank.count(series, parts[rows].reshape(-1, 3), threads, cells=Cells.HINGE_SUMS)
        assert table.hinge_sums is not None
        positive, negative = np.moveaxis(table.hinge_sums, -1, 0) / np.maximum(table.totals, 1)
        values: Floats = np.log(positive + negative + 1e-6)
        values[:, :channels] = (positive - negative)[:, :channels]
        # A longer window reads the neighbouring segments.
        part_lengths = np.maximum(lengths[rows] // _PART_COUNT, 1).repeat(_PART_COUNT)
        fits = bank.spans <= part_lengths[:, None]
        shape = -1, _PART_COUNT, len(bank.filters)
        values, weights = values.reshape(shape), ((table.totals > 0) & fits).reshape(shape)
        counts: Floats = weights.sum(axis=1, dtype=np.float64)
        counts[counts == 0] = np.nan
        sums: Floats = (values * weights).sum(axis=1)
        means[rows] = sums / counts
        squares: Floats = np.square(values - means[rows, None]) * weights
        variances[rows] = squares.sum(axis=1) / np.maximum(counts - 1, 1) / counts
    # Three degrees of freedom are few, so each variance is at least the typical one for its length.
    counted = (stops - starts).sum(axis=1)[:, None]
    typical = np.ma.median(np.ma.masked_invalid(variances * counted), axis=0).filled(np.nan)
    variances = np.maximum(variances, typical / counted)
    variances[:, channels:] += _AMPLITUDE_TOLERANCE**2
    return _Summaries(means, variances + 1e-12)


def _assign_by_distance(summaries: _Summaries, channel_count: int) -> Integers:
    """Assign each segment to the nearest earlier state that it does not differ from."""
    means, variances = summaries
    labels = np.zeros(len(means), np.int64)
    # The mean of each state's segments, and that of their variances.
    state_means, state_variances = means.copy(), variances.copy()
    sizes, state_count = np.ones(len(means)), 1
    for index in range(1, len(means)):
        levels = np.s_[:state_count, :channel_count]
        errors: Floats = np.square(state_means[levels] - means[index, :channel_count])
        errors /= state_variances[levels] + variances[index, :channel_count]
        distances: Floats = np.fmax.reduce(errors, axis=1, initial=0) / _MAX_LEVEL_SCORE
        distances[labels[index - 1]] = np.inf
        # The levels rule out most states at little cost.
        near = np.flatnonzero(distances < 1)
        errors = np.square(state_means[near] - means[index])
        errors /= state_variances[near] + variances[index]
        counts = np.maximum(np.isfinite(errors).sum(axis=1), 1)
        # The root mean square of squared z-scores also notices a difference in a few features.
        distances = np.sqrt(np.nansum(np.square(errors), axis=1) / counts) / _MAX_FEATURE_SCORE
        if len(near) and distances.min() < 1:
            state = labels[index] = near[distances.argmin()]
            sizes[state] += 1
            for state_rows, rows in (state_means, means), (state_variances, variances):
                row = np.where(np.isnan(state_rows[state]), rows[index], state_rows[state])
                state_rows[state] = row + np.nan_to_num(rows[index] - row) / sizes[state]
        else:
            labels[index] = state_count
            state_means[state_count], state_variances[state_count] = means[index], variances[index]
            state_count += 1
    return labels


def _cluster_blocks(
    summaries: _Summaries, lengths: Integers, is_known: NDArray[np.bool_], state_count: int
) -> Integers:
    """Cluster blocks, weighted by length, with each feature in units of its noise."""
    from scipy.spatial.distance import cdist
    from sklearn.cluster import KMeans

    means, variances = (np.ma.masked_invalid(x) for x in summaries)
    scores = (means - means.mean(axis=0)) / np.sqrt(np.ma.median(variances, axis=0))
    # Distinct rows give `state_count` clusters even if blocks are identical.
    filled: Floats = scores.filled(0)
    offsets: Floats = np.linspace(0, 1e-3 * max(1.0, np.abs(filled).max()), len(lengths))
    points = np.column_stack([filled, offsets])
    weights: Floats = lengths / np.median(lengths)
    model = KMeans(state_count, n_init=10, random_state=0).fit(points, sample_weight=weights)
    centers, labels = model.cluster_centers_, model.labels_.astype(np.int64)
    penalty = _SWITCH_PENALTY * model.inertia_ / weights.sum()
    for _ in range(0 if is_known.all() else _ITERATION_COUNT):
        costs: Floats = weights[:, None] * cdist(points, centers, "sqeuclidean")
        labels = _find_best_path(costs, np.where(is_known, 0, penalty))
        for state in np.unique(labels):
            centers[state] = np.average(points[labels == state], 0, weights[labels == state])
    if len(np.unique(labels)) == state_count:
        return np.asarray(labels)
    # The penalty emptied a state, so no switch is needed beyond the known edges.
    firsts = np.flatnonzero(is_known)
    totals: Floats = np.add.reduceat(weights, firsts)
    pooled: Floats = np.add.reduceat(points * weights[:, None], firsts) / totals[:, None]
    segment_labels = model.fit_predict(pooled, sample_weight=totals).astype(np.int64)
    return np.asarray(segment_labels[is_known.cumsum() - 1])


def _find_best_path(costs: Floats, penalties: Floats) -> Integers:
    """The label of each row that minimises `costs`, plus the row's penalty if the label changes."""
    totals = costs.copy()
    for row in range(1, len(costs)):
        totals[row] += np.minimum(totals[row - 1], totals[row - 1].min() + penalties[row])
    labels = np.full(len(costs), totals[-1].argmin())
    for row in range(len(costs) - 1, 0, -1):
        previous, label = totals[row - 1], labels[row]
        stays = previous[label] <= previous.min() + penalties[row]
        labels[row - 1] = label if stays else previous.argmin()
    return labels
