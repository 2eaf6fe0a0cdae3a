"""An outlier detector for whole recordings, with conformal p-values."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from .._features import specs
from .._features.filter_bank import FilterBank
from .._features.filters import FilterConstraints, get_max_window_length
from .._features.moment_features import MAX_LAG_COUNT, MomentFeatures
from .._features.pooled_sample import PooledSample
from .._features.table import Float32Array, Mask
from .._input.collection import Collection, Floats, Integers
from .._input.containers import is_missing
from .._options import Options
from .._stats.candidates import Candidate
from .._stats.differences import FALLBACK_ALPHA, Difference
from .._stats.findings import Findings, make_findings
from .._stats.measures import Measure
from .._stats.reference_summary import (
    FeatureDeviation,
    ReferenceSummary,
    describe_deviations,
    list_candidates,
)
from .._stats.samples import copy_series, spread_indices
from .._utils import validation
from .._utils.deferred import Deferred, resolve
from .._utils.progress import Progress
from .._utils.warnings import InconclusiveWarning, warn
from .base import SeriesEstimator, seed
from .extremes import PeakReference
from .overlaps import find_overlaps, hash_series
from .reference import Deviations, Reference

# The limits on sign correlations per series (16 lags of 128 channels), and over all series.
_MAX_SIGN_CORRELATIONS, _MAX_TOTAL_SIGN_CORRELATIONS = 1 << 18, 1 << 24
# The table cells (series times features) per batch.
_BATCH_CELLS = 1 << 20
# Candidates come from at most _MAX_FINDINGS features, down to this share of the largest z-score.
_MAX_FINDINGS, _MIN_RELATIVE_Z_SCORE = 100, 0.5
# Findings compare a recording with the nearer half of at most _MAX_SUMMARIZED reference recordings,
# and with at least _MIN_COMPARED.
_MAX_SUMMARIZED, _MIN_COMPARED = 64, 10
# The rounding error of sums of weights.
_ROUNDING = 1e-9
# The most series that neighbours are sought among, which keeps the time of `fit` linear.
_MAX_NEIGHBOR_CANDIDATES = 512
# The weight in a score of the deviation of the most outlying peak.
_PEAK_WEIGHT = 0.5
# Scores of short recordings are calibrated on about _EXCERPT_COUNT excerpts of each length: that of
# the shortest series, over each divisor.
_EXCERPT_DIVISORS, _EXCERPT_COUNT, _MAX_EXCERPT_SOURCES, _MIN_EXCERPT_LENGTH = (
    (3, 9, 27),
    160,
    40,
    8,
)


class _Measurements(NamedTuple):
    """What is read from each series, a row each."""

    means: Float32Array
    peaks: Float32Array
    lengths: Integers
    has_channel: Mask

    @classmethod
    def concatenate(cls, batches: list[_Measurements]) -> _Measurements:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def take(self, rows: Integers) -> _Measurements:
        return _Measurements(
            self.means[rows], self.peaks[rows], self.lengths[rows], self.has_channel[rows]
        )


@dataclass(repr=False, eq=False, kw_only=True)
class TelescopeNovelty(OutlierMixin, SeriesEstimator):  # type: ignore[misc]
    """Tests whether a recording comes from the process of the reference recordings.

    It compares location, scale, skewness, band power and cross-correlation features with those of
    the nearest reference recordings, and each filter's largest output with a Pareto tail fitted to
    theirs. A recording without a channel that they all have is an outlier. Its conformal p-values
    rank a recording among their leave-one-out scores, so they are valid under any autocorrelation,
    if recordings are exchangeable.

    Parameters
    ----------
    alpha : float
        The share of inliers that `predict` may label as outliers. It takes `1 / alpha - 1`
        distinct recordings, or as many groups: 19 by default.
    random_state : int, None, Generator or RandomState
        Draws a few of the filters.
    time_axis, time_column, nan_policy, sfreq, n_jobs, progress
        As in `Options`.

    Attributes
    ----------
    offset_ : float
        The score below which a recording is an outlier; `-inf` if there were too few for `alpha`.

    Warns
    -----
    InconclusiveWarning
        If there are too few recordings or groups for `alpha`. Scores still rank recordings, but
        `predict` labels none as an outlier.

    See Also
    --------
    find_anomalies : The same question for the windows of one recording.
    Monitor : The same question for a stream.

    Examples
    --------
    >>> import teledist as td
    >>> model = td.TelescopeNovelty().fit([td.processes.ar(2000, 0.3, rng=i) for i in range(39)])
    >>> new = [td.processes.ar(2000, phi, rng=39) for phi in (0.3, 0.6)]
    >>> model.predict(new)
    array([ 1, -1])
    >>> float(model.pvalues(new)[1])
    0.025
    >>> model.findings(new[1])[0].kind
    'rhythm'
    """

    alpha: float = 0.05

    def _get_schema(self) -> Collection:
        return self._moment_features.schema

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Fit to reference recordings. `y` is ignored.

        `groups` names the machine, subject or load of each. Each group is then left out whole and
        has a total weight of 1, so that p-values hold for a recording from a new group. Series
        that share steps, such as sliding windows, are found and left out together.
        """
        alpha, series = validation.validate_number("alpha", self.alpha, 0, 1), self._read(X)
        options, hashes = Options.parse(self._given_options()), hash_series(series)
        codes = _encode_groups(hashes.tolist() if groups is None else groups, len(series))
        left_out, weights = _find_dependent_series(series, hashes, codes, groups is not None)
        unit = "distinct series" if groups is None else "groups"
        if any(len(rows) == len(series) for rows in left_out):
            raise ValueError(
                f"X needs at least 2 {unit} that differ and do not overlap, to learn how inliers "
                "vary; 1 sample cannot show that. For one recording, use find_anomalies or Monitor"
            )
        features = _choose_features(series, options.threads, seed(self.random_state))
        # The first series of each group comes first, so that a few large groups crowd out none.
        is_first = np.zeros(len(series), bool)
        is_first[np.unique(codes, return_index=True)[1]] = True
        rows = spread_indices(np.flatnonzero(is_first), _MAX_NEIGHBOR_CANDIDATES)
        others = spread_indices(np.flatnonzero(~is_first), _MAX_NEIGHBOR_CANDIDATES - len(rows))
        rows = np.sort(np.r_[rows, others])
        own = _Measurements.concatenate(list(_iterate_measurements(features, series, options)))
        self._moment_features = features
        self._reference = Reference(own.means[rows], own.lengths[rows])
        is_independent = np.diff(np.floor(weights.cumsum() + _ROUNDING), prepend=0) > 0
        median_length, is_required = float(np.median(own.lengths)), own.has_channel.all(axis=0)
        self._peaks: PeakReference | None = PeakReference.fit(
            own.peaks[is_independent], median_length, is_required
        )
        self._length_factors = np.ones((2, 1))
        excluded = [np.flatnonzero(np.isin(rows, x, kind="table")) for x in left_out]
        scores, max_z_scores = self._score_left_out(own, codes, excluded)
        # Neighbour candidates come first, so that a hash has the index of its reference row.
        order = np.r_[rows, np.delete(np.arange(len(series)), rows)]
        self._hashes, self._weights = hashes[order], weights[order]
        self._scores, self._max_z_scores = scores[order], max_z_scores[order]
        self._summarized_rows = spread_indices(np.arange(len(rows)), _MAX_SUMMARIZED)
        copy = copy_series(series, rows[self._summarized_rows])
        self._summary: ReferenceSummary | Deferred[ReferenceSummary] | None = Deferred(
            lambda: ReferenceSummary.compute(features, copy)
        )
        count = int(weights.sum() + _ROUNDING)
        unit = unit if count == len(left_out) else "series' worth of steps"
        self._sample_size_warning = _make_sample_size_warning(count, unit, alpha)
        lowest = float(
            scores[self._compute_pvalues(scores, self._scores) > alpha + _ROUNDING].min()
        )
        self.offset_ = -math.inf if self._sample_size_warning else lowest
        excerpts, sources = _cut_excerpts(series)
        if len(sources) and lowest < 0:
            quiet = options.without_progress()
            parts = _Measurements.concatenate(
                list(_iterate_measurements(features, excerpts, quiet))
            )
            excerpt_scores = self._score_left_out(parts, codes[sources], excluded)[0]
            lengths = np.unique(excerpts.lengths)
            quantiles = [np.quantile(excerpt_scores[excerpts.lengths == x], alpha) for x in lengths]
            factors = np.maximum(np.array(quantiles) / lowest, 1)
            self._length_factors = np.array([[*lengths, own.lengths.min()], [*factors, 1]])
        self._warn_of_sample_size()
        return self

    def score_samples(self, X: Any) -> Floats:
        """A score per recording, lower for outliers.

        A training series is scored without itself, its group and the series that overlap it.
        """
        check_is_fitted(self)
        return self._score_series(self._read(X, like=self._moment_features.schema))

    def _score_series(self, series: Collection) -> Floats:
        options, no_rows = Options.parse(self._given_options()), np.empty(0, np.int64)
        batches = _iterate_measurements(self._moment_features, series, options)
        scores = np.concatenate(
            [self._combine_scores(x, self._compare(x, no_rows).scores) for x in batches]
        )
        indices = self._find_training_indices(series)
        if self._peaks is not None:
            return np.where(indices < 0, scores, self._scores[indices])
        # Models of formats 3 to 6 leave out only the series itself.
        for row in np.flatnonzero(indices >= 0).tolist():
            (own,) = _iterate_measurements(self._moment_features, series.take([row]), options)
            (scores[row],) = self._compare(own, indices[[row]]).scores
        return scores

    def decision_function(self, X: Any) -> Floats:
        """The scores less `offset_`: negative for outliers."""
        scores = self.score_samples(X)
        self._warn_of_sample_size()
        return scores - self.offset_

    def predict(self, X: Any) -> Integers:
        """-1 for each recording whose p-value is at most `alpha`, and +1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def pvalues(self, X: Any) -> Floats:
        """The probability that an inlier scores as low as each recording.

        After `n` recordings or groups, none is below `1 / (n + 1)`.
        """
        return self._compute_pvalues(self.score_samples(X), self._scores)

    def findings(self, x: Any) -> Findings:
        """Return the measures in which one recording differs from the reference recordings.

        A `reference_value` is the mean over the nearer half of those. A `pvalue` is at least the
        probability that an inlier deviates as far in any feature. The `effect` of a band or a
        correlation assumes Gaussian scores.
        """
        check_is_fitted(self)
        features = self._moment_features
        series = self._collection([x], features.schema, "x")
        (own,) = _iterate_measurements(features, series, Options.parse(self._given_options()))
        (index,) = self._find_training_indices(series)
        batch = self._compare(own, np.flatnonzero(np.arange(len(self._reference.steps)) == index))
        score = self._score_series(series)
        (gaps,), (z_scores,), (distances,) = batch.gaps, batch.z_scores, batch.distances
        order = np.argsort(-z_scores, kind="stable")[:_MAX_FINDINGS]
        order = order[z_scores[order] > _MIN_RELATIVE_Z_SCORE * z_scores.max()]
        pvalues = self._compute_pvalues(-z_scores[order], -self._max_z_scores).tolist()
        deviations = [
            FeatureDeviation(*features.get_filter(feature), float(gaps[feature]), pvalue)
            for feature, pvalue in zip(order.tolist(), pvalues, strict=True)
        ]
        # Among thousands of features some always stand out, so an inlier may have no row.
        is_outlier = bool(score[0] < self.offset_)
        level = max(
            self.alpha, float(self._compute_pvalues(np.array([-math.inf]), self._scores)[0])
        )
        significant = [x for x in deviations if x.pvalue <= level + _ROUNDING]
        deviations = significant or deviations[: int(is_outlier)]
        summary = resolve(self._summary)
        if summary is None:
            return make_findings(describe_deviations(series, deviations), features.schema)
        distances = distances[self._summarized_rows]
        count = min(max(len(distances) // 2, _MIN_COMPARED), int(np.isfinite(distances).sum()))
        pvalue = float(self._compute_pvalues(score, self._scores)[0])
        candidates, differences = self._describe_peaks(own, pvalue) if is_outlier else ([], [])
        nearest = np.argsort(distances, kind="stable")[:count]
        # The extremes are compared apart, since the sd that they inflate would displace them.
        differences += summary.find_differences(series, candidates, 0, nearest)
        fallback_alpha = FALLBACK_ALPHA if is_outlier and not differences else 0
        others = summary.find_differences(
            series, list_candidates(deviations), fallback_alpha, nearest
        )
        differences += [x for x in others if x.measure not in {y.measure for y in differences}]
        return make_findings(differences, features.schema)

    def _get_stored_overrides(self) -> dict[str, Any]:
        return {"reference_summary": resolve(self._summary)} if "_summary" in vars(self) else {}

    def _find_training_indices(self, series: Collection) -> Integers:
        """Return the index of each series among the training series, or -1."""
        indices = {key: index for index, key in reversed(list(enumerate(self._hashes.tolist())))}
        return np.array([indices.get(key, -1) for key in hash_series(series).tolist()])

    def _compare(self, own: _Measurements, excluded: Integers) -> Deviations:
        priors, spans = self._moment_features.priors, self._moment_features.spans
        return self._reference.compute_deviations(own.means, own.lengths, priors, spans, excluded)

    def _combine_scores(self, own: _Measurements, scores: Floats) -> Floats:
        """Add the deviations of the peaks to `scores`, and correct for a short length."""
        if self._peaks is not None:
            bank = self._moment_features.filter_bank
            peak_deviations = self._peaks.compute_deviations(own.peaks, own.lengths, bank)
            scores = scores - _PEAK_WEIGHT * peak_deviations.max(axis=1)
            scores -= self._peaks.compute_missing_deviations(own.has_channel)
        lengths, factors = self._length_factors
        return np.asarray(scores / np.interp(np.log(own.lengths), np.log(lengths), factors))

    def _score_left_out(
        self, own: _Measurements, codes: Integers, excluded: list[Integers]
    ) -> tuple[Floats, Floats]:
        """Return the scores and the largest z-scores, each without `excluded[code]`."""
        scores, max_z_scores = np.empty((2, len(codes)))
        size = _get_batch_size(self._moment_features)
        for members in _list_members(codes):
            for rows in np.split(members, range(size, len(members), size)):
                batch = self._compare(own.take(rows), excluded[codes[rows[0]]])
                scores[rows], max_z_scores[rows] = batch.scores, batch.z_scores.max(axis=1)
        return self._combine_scores(own, scores), max_z_scores

    def _describe_peaks(
        self, own: _Measurements, pvalue: float
    ) -> tuple[list[Candidate], list[Difference]]:
        """Return the measures that an outlying peak proposes, and the rows of missing channels."""
        if self._peaks is None:
            return [], []
        bank = self._moment_features.filter_bank
        (deviations,) = self._peaks.compute_deviations(own.peaks, own.lengths, bank)
        channels = bank.filters[deviations.argmax()].channels if deviations.any() else ()
        missing = np.flatnonzero(self._peaks.is_required & ~own.has_channel[0]).tolist()
        return (
            [
                Candidate(Measure("extreme", x, is_minimum=y), pvalue)
                for x in channels
                for y in (False, True)
            ],
            [Difference(Measure("missing_share", x), 0.0, 1.0, pvalue, effect=1) for x in missing],
        )

    def _compute_pvalues(self, scores: Floats, reference_scores: Floats) -> Floats:
        """Hierarchical conformal p-values (Lee, Barber and Willett, 2023): the weighted share
        of scores that are as low, with a weight of 1 for the new recording's group."""
        order = np.argsort(reference_scores)
        weights = np.append(1, self._weights[order]).cumsum()
        return np.asarray(
            weights[np.searchsorted(reference_scores[order], scores, "right")] / weights[-1]
        )

    def _warn_of_sample_size(self) -> None:
        if self._sample_size_warning:
            warn(self._sample_size_warning, InconclusiveWarning)


def _choose_features(series: Collection, threads: int, seed: int) -> MomentFeatures:
    """Of the series, only their lengths and pooled quantiles decide these. Filters that were chosen
    on them would suit them better than new ones, and spoil the p-values."""
    channels = series.channels
    max_window_length = get_max_window_length(series)
    pool = PooledSample(series, series.get_whole_segments(), threads)
    filter_bank = FilterBank.build(
        specs.make_novelty_spec(channels),
        FilterConstraints(channels, max_window_length),
        pool,
        seed,
    )
    max_correlations = min(_MAX_SIGN_CORRELATIONS, _MAX_TOTAL_SIGN_CORRELATIONS // len(series))
    return MomentFeatures(
        filter_bank,
        series.get_schema(),
        min(MAX_LAG_COUNT, max_correlations // channels**2, max_window_length),
    )


def _get_batch_size(moment_features: MomentFeatures) -> int:
    return max(_BATCH_CELLS // len(moment_features.priors), 1)


def _iterate_measurements(
    features: MomentFeatures, series: Collection, options: Options
) -> Iterator[_Measurements]:
    """Yield the measurements of each batch of series."""
    done = 0
    with Progress(options.progress, len(series), "series") as progress:
        for batch in series.iterate_batches(_get_batch_size(features)):
            has_channel = np.ones((len(batch), batch.channels), bool)
            if batch.gaps:
                has_channel[:] = [~np.isnan(values).all(axis=1) for values in batch]
            means, peaks = features.summarize(batch, options.threads)
            yield _Measurements(means, peaks, batch.observed, has_channel)
            progress(done := done + len(batch))


def _list_members(codes: Integers) -> list[Integers]:
    """Return the indices of each distinct code, by increasing code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _find_dependent_series(
    series: Collection, hashes: Integers, codes: Integers, has_groups: bool
) -> tuple[list[Integers], Floats]:
    """Return the series that are left out with each group, and the weight of each series."""
    overlaps, members = find_overlaps(series), _list_members(codes)
    duplicates = {int(hashes[rows[0]]): rows for rows in _list_members(hashes)}
    left_out = [
        np.unique(
            np.concatenate(
                [*(duplicates[x] for x in {*hashes[rows].tolist()}), *(overlaps[x] for x in rows)]
            )
        )
        for rows in members
    ]
    weights = 1 / np.bincount(codes)
    if not has_groups:
        # A sliding window overlaps about as many others on each side as hold each of its steps.
        weights /= [1 + (len(np.unique(codes[rows])) - 1) / 2 for rows in left_out]
    return left_out, weights[codes]


def _cut_excerpts(series: Collection) -> tuple[Collection, Integers]:
    """Return excerpts that are shorter than every series, and the series that each is from."""
    lengths = [int(series.observed.min()) // x for x in _EXCERPT_DIVISORS]
    excerpts, sources = [], []
    indices = spread_indices(np.arange(len(series)), _MAX_EXCERPT_SOURCES).tolist()
    for index, length in itertools.product(indices, lengths):
        count = min(-(-_EXCERPT_COUNT // len(indices)), series.lengths[index] // max(length, 1))
        for start in np.linspace(0, series.lengths[index] - length, count).astype(int):
            excerpt = series[index][:, start : start + length]
            if length >= _MIN_EXCERPT_LENGTH and not np.isnan(excerpt).all():
                excerpts.append(excerpt)
                sources.append(index)
    return series.with_values(excerpts or [series[0]]), np.array(sources, np.int64)


def _encode_groups(groups: Any, count: int) -> Integers:
    labels = np.asarray(groups, object)
    if labels.shape != (count,):
        raise ValueError(f"X has {count} series, but groups has shape {labels.shape}")
    for position in (i for i, label in enumerate(labels) if is_missing(label)):
        raise ValueError(f"groups has a missing label, at position {position}")
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in labels])


def _make_sample_size_warning(count: int, unit: str, alpha: float) -> str:
    """Return the warning if `count` is too small for a p-value of `alpha`; else empty."""
    needed = math.ceil(1 / (alpha + _ROUNDING)) - 1
    return (count < needed) * (
        f"{count} {unit} are too few for alpha={alpha:g}, which needs {needed}: no p-value can be "
        f"below 1/{count + 1}, so predict labels no outliers. Fit on more, raise alpha, or rank "
        "recordings by score_samples"
    )
