"""The measures that a difference in a filter's output could stand for."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._features.filters import Filter
from .._features.moments import SCALE
from .measures import BAND_MEASURES, CORRELATION_MEASURES, Band, Measure

# Overlapping bands, two an octave from the Nyquist frequency down, each 25% either side of its
# center.
DEFAULT_BANDS: tuple[Band, ...] = tuple(
    (0.3 * 2 ** (-index / 2), 0.5 * 2 ** (-index / 2)) for index in range(32)
)
_MARGINAL_MEASURES = ("mean", "sd", "skewness", "kurtosis", "extreme")
_MAX_PROPOSED_LAGS = 4
# What remains of each measure in series that are z-scored, and in one-hot channels.
_STANDARDIZED = {"mean": None, "sd": None, "extreme": None, "band_power": "relative_band_power"}
_SYMBOLIC = dict.fromkeys(_MARGINAL_MEASURES, "symbol_share") | {
    "band_power": "relative_band_power"
}


class Candidate(NamedTuple):
    """A measure that may differ."""

    measure: Measure
    pvalue: float
    """The procedure's adjusted p-value for the feature that proposed it; NaN if it has none."""
    samples: tuple[int, int] = (0, 1)
    """The indices of the reference sample and of the other."""
    is_confirmed: bool = False
    """Whether the procedure tested this measure itself, so that it needs no second test."""
    importance: float = math.nan
    """For a linear model, that of the feature that proposed it."""


def propose_candidates(
    filter_: Filter, moment: int, pvalue: float, samples: tuple[int, int] = (0, 1)
) -> list[Candidate]:
    """Return the candidates for a difference in one moment of a filter's output."""
    return [Candidate(x, pvalue, samples) for x in _propose_measures(filter_, moment)]


def get_primary_measure(filter_: Filter, moment: int, is_symbolic: bool) -> Measure | None:
    """Return the measure that a feature tracks most closely, or None for a random filter."""
    measures, channel = _propose_measures(filter_, moment), filter_.channels[0]
    if filter_.kind == "level" or filter_.magnitudes:
        name = "sd" if filter_.magnitudes else _MARGINAL_MEASURES[moment]
        return Measure("symbol_share" if is_symbolic else name, channel)
    if moment != SCALE or not (measures[0].band or measures[0].name in CORRELATION_MEASURES):
        return None
    return measures[bool(measures[0].band) and (is_symbolic or filter_.units != "shared")]


def list_marginal_measures(channel: int) -> list[Measure]:
    """Return the measures of the distribution of a channel's single values."""
    minimum = Measure("extreme", channel, is_minimum=True)
    return [*(Measure(name, channel) for name in _MARGINAL_MEASURES), minimum]


def list_channel_measures(channel: int) -> list[Measure]:
    """Return the marginal measures of a channel, its default bands and lag-1 autocorrelation."""
    bands = [Measure(name, channel, band=x) for x in DEFAULT_BANDS for name in BAND_MEASURES]
    return [*list_marginal_measures(channel), *bands, Measure("autocorrelation", channel, lag=1)]


def _propose_measures(filter_: Filter, moment: int) -> list[Measure]:
    """Return the filter's own measure first, and then what else would move its output so."""
    channel = filter_.channels[0]
    # A change of variance or of autocorrelation may lie in one band.
    spectrum = [Measure("band_power", channel, band=x) for x in DEFAULT_BANDS]
    if filter_.kind == "level" or filter_.magnitudes:
        is_scale = filter_.magnitudes or moment == SCALE
        return list_marginal_measures(channel) + (spectrum if is_scale else [])
    if not math.isnan(filter_.band[0]):
        bands = [Measure(name, channel, band=filter_.band) for name in BAND_MEASURES]
        return bands + _list_confounders(channel, moment)
    weights = np.abs(filter_.normal)
    rows = np.argsort(-weights.sum(axis=1), kind="stable")[:2].tolist()
    channels = [filter_.channels[row] for row in rows]
    if np.count_nonzero(weights) > 2:  # A random filter: anything in its two heaviest channels.
        measures = [x for channel in channels for x in list_channel_measures(channel)]
        taps = range(min(filter_.length, _MAX_PROPOSED_LAGS))
        for leader, follower, tap in itertools.product(channels, channels, taps):
            measures += _list_correlation(leader, follower, tap * filter_.lag)
        return measures
    steps = weights[rows].argmax(axis=1).tolist() if len(rows) > 1 else [0, filter_.length - 1]
    measures = _list_correlation(channels[0], channels[-1], (steps[1] - steps[0]) * filter_.lag)
    measures += spectrum if len(channels) == 1 and moment == SCALE else []
    return measures + [x for channel in channels for x in _list_confounders(channel, moment)]


def _list_confounders(channel: int, moment: int) -> list[Measure]:
    """Return the marginal measures that change one moment of any filter's output."""
    names = ("sd", "extreme") if moment == SCALE else _MARGINAL_MEASURES
    return [x for x in list_marginal_measures(channel) if x.name in names]


def _list_correlation(leader: int, follower: int, lag: int) -> list[Measure]:
    """Return the correlation in its canonical form, or nothing for a value with itself."""
    if leader == follower:
        return [Measure("autocorrelation", leader, lag=abs(lag))] if lag else []
    if lag < 0 or (lag == 0 and leader > follower):
        leader, follower = follower, leader
    return [Measure("cross_correlation", leader, follower, lag=abs(lag))]


def merge_candidates(
    candidates: Iterable[Candidate], *, is_symbolic: bool, is_standardized: bool = False
) -> list[Candidate]:
    """Return each measure that the data can have once, with its smallest p-value, or else first."""
    renamed = _SYMBOLIC if is_symbolic else _STANDARDIZED if is_standardized else {}
    merged: dict[tuple[Measure, tuple[int, int]], Candidate] = {}
    for candidate in sorted(candidates, key=lambda x: (not x.is_confirmed, x.pvalue)):
        measure = candidate.measure
        name = renamed.get(measure.name, measure.name)
        # Symbols exclude each other, so their correlation at lag 0 follows from their shares.
        if name is None or (is_symbolic and name == "cross_correlation" and not measure.lag):
            continue
        if name != measure.name:
            measure = measure._replace(name=name, is_minimum=False)
        merged.setdefault((measure, candidate.samples), candidate._replace(measure=measure))
    return list(merged.values())
