"""What differs at each change."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._features.filters import Filter
from ..._features.moments import SCALE
from ..._input.collection import Collection
from ..._stats.candidates import Candidate, list_channel_measures, propose_candidates
from ..._stats.differences import FALLBACK_ALPHA, Difference
from ..._stats.findings import Findings, add_effect, find_differences, make_findings
from ..._stats.measures import Measure
from ..._stats.samples import Sample

_MAX_ROWS_PER_CHANGE = 3


class Change(NamedTuple):
    """One change, as the core gives it."""

    step: int
    """A packed step."""
    neg_log_pvalue: float
    """NaN if the change could not be tested."""
    causes: list[tuple[int, str, float, float]]
    """The channel, the measure and the two values of each parameter of the piecewise model that
    changes."""

    @property
    def pvalue(self) -> float:
        """Within the range of normal floats."""
        return float(np.exp(-np.clip(self.neg_log_pvalue, 0, 700)))


def explain_changes(
    series: Collection, filters: Sequence[Filter], changes: Sequence[Change], alpha: float
) -> Findings:
    """Compare the segments on either side of each change, in `series` less its trend."""
    # Random filters, of kind "shape", stand for no particular measure.
    named = [x for x in filters if x.kind != "shape"]
    measures = [x for channel in range(series.channels) for x in list_channel_measures(channel)]
    measures += [x.measure for filter_ in named for x in propose_candidates(filter_, SCALE, 1.0)]
    measures = list(dict.fromkeys(measures))
    edges = [0, *(change.step for change in changes), int(series.lengths[0])]
    samples = [Sample(np.array([[0, *ends]])) for ends in itertools.pairwise(edges)]
    rows = []
    for index, change in enumerate(changes):
        sides, pvalue = samples[index : index + 2], change.pvalue
        modelled = [_describe_cause(series, sides, pvalue, *cause) for cause in change.causes]
        # The model knows best its lines and its stuck runs, whose sd is 0. Another variance or
        # correlation may stand for a finer measure.
        differences = [
            x
            for x in modelled
            if x.measure.name in ("mean", "slope") or 0 in (x.reference_value, x.value)
        ]
        if len(differences) < len(modelled) or not modelled:
            explained = {x.measure.channel for x in differences}
            candidates = [Candidate(x, pvalue) for x in measures if x.channel not in explained]
            fallback_alpha = FALLBACK_ALPHA if pvalue <= alpha and not modelled else 0
            differences += (
                find_differences(
                    series, sides, candidates, alpha=alpha, fallback_alpha=fallback_alpha
                )
                if candidates
                else []
            )
            explained = {x.measure.channel for x in differences}
            differences += [x for x in modelled if x.measure.channel not in explained]
        rows += [(index, x) for x in differences[:_MAX_ROWS_PER_CHANGE]]
    indices = np.array([index for index, _ in rows], np.int64)
    return make_findings([x for _, x in rows], series, change=indices)


def _describe_cause(
    series: Collection,
    sides: Sequence[Sample],
    pvalue: float,
    channel: int,
    name: str,
    before: float,
    after: float,
) -> Difference:
    measure = Measure(name, channel, lag=int(name == "autocorrelation"))
    row = Difference(measure, before, after, pvalue)
    return add_effect(row, *(x.collect_scores(series, measure, row.is_negative) for x in sides))
