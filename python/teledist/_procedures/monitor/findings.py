"""What differs between the baseline and the steps that raised an alarm."""

import math
from typing import NamedTuple

import numpy as np

from ..._input.collection import Collection, Floats
from ..._stats.differences import Difference
from ..._stats.findings import add_effect
from ..._stats.measures import Measure, Summary, standardize_values
from ..._stats.samples import Sample

# A band reaches this share of its frequency to each side.
_HALF_BANDWIDTH = 0.2


class Detection(NamedTuple):
    """An alarm, as the core gives it."""

    identifier: int
    steps: tuple[int, int]
    """The step that raised it, and its start."""
    score: float
    cause: tuple[str, int, int, int, float]
    """The name of its measure, the leading and the following channel, the lag and the frequency."""
    excerpts: tuple[Floats, Floats]
    """Since its start, and at the end of the baseline: the values and their deviations from the
    season and the level, in shape (2, channels, steps)."""


def explain_detection(detection: Detection, schema: Collection) -> Difference:
    """Return the measure that raised the alarm, as it is and as it was expected."""
    name, leader, follower, lag, frequency = detection.cause
    (values, deviations), (baseline_values, baseline_deviations) = detection.excerpts
    if name == "missing_share":
        expected, actual = (float(np.isnan(x).mean()) for x in (baseline_values, values))
        return Difference(
            Measure(name, leader), expected, actual, math.nan, effect=actual - expected
        )
    band = frequency * (1 - _HALF_BANDWIDTH), min(frequency * (1 + _HALF_BANDWIDTH), 0.5)
    if schema.alphabet is not None:
        name = {
            "mean": "symbol_share",
            "sd": "symbol_share",
            "band_power": "relative_band_power",
        }.get(name, name)
    is_stuck = name == "sd" and len(np.unique(values[~np.isnan(values)])) == 1
    if name == "sd" and not is_stuck and _is_shifted(deviations):
        name = "mean"
    # The excerpts hold only the channels involved.
    measure = Measure(name, 0, None if leader == follower else 1, band if frequency else None, lag)
    pair = schema.with_values([baseline_deviations, values if is_stuck else deviations])
    pair.channels = len(values)
    segments = pair.get_whole_segments()
    if name in ("mean", "symbol_share", "extreme"):
        with np.errstate(over="ignore", invalid="ignore"):
            expected, actual = (float(np.nanmean(x)) for x in (values - deviations, values))
    else:
        expected, actual = (
            Summary.from_measures(pair, segments, [measure]).get_values([measure])[:, 0].tolist()
        )
    row = Difference(measure, expected, actual, math.nan)
    row = add_effect(
        row, *(Sample(x[None]).collect_scores(pair, measure, row.is_negative) for x in segments)
    )
    other_channel = None if leader == follower else follower
    is_minimum = name == "extreme" and actual < expected
    return row._replace(
        measure=measure._replace(channel=leader, other_channel=other_channel, is_minimum=is_minimum)
    )


def _is_shifted(deviations: Floats) -> bool:
    """Whether one channel's mean deviation exceeds its sd. A shift enlarges magnitudes too."""
    _, mean, sd = standardize_values(deviations[0])
    return bool(abs(mean) > sd)
