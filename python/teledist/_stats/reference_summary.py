"""Findings against a reference whose series are no longer available: a model keeps a summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._features.filters import Filter
from .._features.moment_features import MomentFeatures
from .._input.collection import Collection, Floats, Integers
from .candidates import (
    DEFAULT_BANDS,
    Candidate,
    get_primary_measure,
    merge_candidates,
    propose_candidates,
)
from .differences import Difference, list_required_measures, select_differences
from .findings import add_effect, sort_differences
from .measures import CORRELATION_MEASURES, Measure, Summary
from .samples import Sample
from .unit_comparison import MeasuredSample, UnitComparison

# The measures whose scores are stored as quantiles, and the index of those that each measure uses.
_SCORED_MEASURES = ("mean", "sd", "skewness")
_SCORE_INDICES = {"mean": 0, "symbol_share": 0, "extreme": 0, "sd": 1, "skewness": 2, "kurtosis": 2}
_QUANTILE_LEVELS = (np.arange(256) + 0.5) / 256
# Every channel has pair filters up to this lag, even where sign correlations stop earlier.
_MAX_PAIR_FILTER_LAG = 4
# The features that propose candidates were selected among many, so the level is low.
_ALPHA = 0.01


class FeatureDeviation(NamedTuple):
    """A feature in which a series deviates from the reference."""

    filter_: Filter
    moment: int
    mean_gap: float
    """The mean difference in exceedance proportions over the filter's thresholds."""
    pvalue: float


@dataclass(frozen=True, eq=False)
class ReferenceSummary:
    """Every measure that a model's features can propose, on each unit of the reference."""

    units: Summary
    quantiles: Floats
    """Of the scores of `_SCORED_MEASURES`, in shape (channels, 3, levels)."""

    @classmethod
    def compute(cls, features: MomentFeatures, collection: Collection) -> ReferenceSummary:
        """Summarize each series of `collection`."""
        channels, segments = np.arange(collection.channels), collection.get_whole_segments()
        bands = [x.band for x in features.filter_bank.filters if not math.isnan(x.band[0])]
        bands += [x for x in DEFAULT_BANDS if x[1] * collection.lengths.max() >= 1]
        lags = np.arange(1, _MAX_PAIR_FILTER_LAG + 1)
        within = np.column_stack([channels.repeat(len(lags))] * 2 + [np.tile(lags, len(channels))])
        pairs = np.vstack([features.list_pairs(), within])
        summary = Summary.compute(collection, segments, channels, bands, pairs)
        quantiles = np.full((len(channels), len(_SCORED_MEASURES), len(_QUANTILE_LEVELS)), np.nan)
        for channel, index in np.ndindex(quantiles.shape[:2]):
            measure = Measure(_SCORED_MEASURES[index], channel)
            if len(scores := Sample(segments).collect_scores(collection, measure)):
                quantiles[channel, index] = scores[(_QUANTILE_LEVELS * len(scores)).astype(int)]
        return cls(summary, quantiles)

    def find_differences(
        self,
        series: Collection,
        candidates: Sequence[Candidate],
        fallback_alpha: float,
        rows: Integers,
    ) -> list[Difference]:
        """Compare one series with the reference's units at `rows`."""
        merged = merge_candidates(candidates, is_symbolic=series.alphabet is not None)
        if not merged:
            return []
        units = self.units.take(rows)
        reference = MeasuredSample(units, np.arange(len(units.lengths)))
        sample = Sample(series.get_whole_segments(), np.zeros(1, np.int64))
        comparison = UnitComparison(
            reference, sample.measure(series, list_required_measures(merged))
        )
        differences = []
        for row in select_differences(merged, comparison, _ALPHA, fallback_alpha):
            if row.measure.name in _SCORE_INDICES:
                expected = self.quantiles[row.measure.channel, _SCORE_INDICES[row.measure.name]]
                scores = expected[~np.isnan(expected)], sample.collect_scores(series, row.measure)
            else:
                scores = _model_gaussian_scores(row)
            differences.append(add_effect(row, *scores))
        return sort_differences(differences)


def _model_gaussian_scores(row: Difference) -> tuple[Floats, Floats]:
    """Return quantiles of Gaussian scores with the variances that a band or a correlation gives."""
    from scipy.special import ndtri

    variances = np.array([row.reference_value, row.value])
    if row.measure.name in CORRELATION_MEASURES:
        variances = np.maximum(2 + (2 if row.is_negative else -2) * variances, 0)
    first, second = np.sqrt(variances)[:, None] * ndtri(_QUANTILE_LEVELS)
    return first, second


def list_candidates(deviations: Sequence[FeatureDeviation]) -> list[Candidate]:
    """Return the candidates of all `deviations`."""
    return [x for y in deviations for x in propose_candidates(y.filter_, y.moment, y.pvalue)]


def describe_deviations(
    series: Collection, deviations: Sequence[FeatureDeviation]
) -> list[Difference]:
    """Return a row for the strongest deviation in each measure, without a reference value.

    This serves models whose files hold no `ReferenceSummary`. The effect is the mean gap over a
    filter's thresholds, a lower bound of the largest.
    """
    rows: dict[object, Difference] = {}
    for filter_, moment, mean_gap, pvalue in deviations:
        if measure := get_primary_measure(filter_, moment, series.alphabet is not None):
            # The difference of two values varies less as their correlation rises.
            is_opposed = measure.name in CORRELATION_MEASURES and filter_.normal.min() < 0
            effect = -mean_gap if is_opposed else mean_gap
            row = Difference(measure, math.nan, math.nan, pvalue, effect=effect)
            rows.setdefault((measure.name, *measure.channels), row)
    if not rows:
        return []
    measures = [x.measure for x in rows.values()]
    summary = Summary.from_measures(series, series.get_whole_segments(), measures)
    values = summary.get_values(measures)[0].tolist()
    return [x._replace(value=value) for x, value in zip(rows.values(), values, strict=True)]
