"""Which candidates differ, without those that another difference accounts for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._input.collection import Floats, Integers
from .candidates import DEFAULT_BANDS, Candidate
from .measures import CORRELATION_MEASURES, FULL_BAND, Band, Measure, compute_scores
from .unit_comparison import UnitComparison, adjust_holm

# The level for the best row of a significant test that has no other: the test is evidence for
# that row, whose p-value still shows how weak it is.
FALLBACK_ALPHA = 0.5
# The half-width of the taper's main lobe, in cycles per segment.
_RESOLUTION = 2.0
# A difference in log power is minor beside one that is this many times as large.
_DOMINANCE = 3.0
# A channel's further rows must reach this share of the level, so that a plain difference is seldom
# followed by a false one.
_SECONDARY_LEVEL = 0.1
# The bands whose median gives the gain: six octaves. Slower ones are estimated less precisely.
_GAIN_BANDS = DEFAULT_BANDS[:12]
# A band is resolved if a segment holds this many cycles of its highest frequency.
_MIN_CYCLES = 4


class Difference(NamedTuple):
    """One row of `Findings`, with channel indices and frequencies in cycles per step."""

    measure: Measure
    reference_value: float
    value: float
    pvalue: float
    samples: tuple[int, int] = (0, 1)
    effect: float = math.nan
    threshold: float = math.nan
    """The score at which the two distribution functions are farthest apart."""
    importance: float = math.nan

    @property
    def sign(self) -> int:
        """The sign of `value - reference_value`."""
        return (self.value > self.reference_value) - (self.value < self.reference_value)

    @property
    def is_negative(self) -> bool:
        """Whether a correlation is negative on average, which `compute_scores` needs to know."""
        return self.reference_value + self.value < 0

    def compute_scores(self, series: Floats) -> Floats:
        """Return the score at each step of a (channels, steps) array, or NaN where it has none."""
        return compute_scores(self.measure, series[self.measure.channels], self.is_negative)


def _is_resolved(measure: Measure, length: float) -> bool:
    """Return whether a segment of `length` steps resolves the band of `measure`, if it has one."""
    return measure.band is None or measure.band[1] * length >= _MIN_CYCLES


def list_required_measures(candidates: Sequence[Candidate]) -> list[Measure]:
    """Return the measures that `select_differences` reads."""
    measures = [x.measure for x in candidates]
    channels = {x.channel for x in measures if x.band}
    return measures + [Measure("band_power", c, band=x) for c in channels for x in _GAIN_BANDS]


def select_differences(
    candidates: Sequence[Candidate],
    comparison: UnitComparison,
    alpha: float,
    fallback_alpha: float = 0.0,
) -> list[Difference]:
    """Return the candidates that differ at the familywise level `alpha`, less redundant ones.

    If none does, the most significant one is returned if it reaches `fallback_alpha`.
    """
    samples = comparison.reference, comparison.other
    length = min(np.median((x.whole or x.summary).lengths) for x in samples)
    candidates = [x for x in candidates if _is_resolved(x.measure, float(length))]
    if not candidates:
        return []
    measures = [x.measure for x in candidates]
    contrast = comparison.test_measures(measures)
    references, values = (x.get_values(measures) for x in samples)
    signs = (values > references).astype(int) - (values < references)
    own_pvalues = np.where(signs * np.sign(contrast.differences) > 0, contrast.pvalues, 1)
    own_pvalues[[x.is_confirmed for x in candidates] & (signs != 0)] = 0
    adjusted = adjust_holm(own_pvalues)

    def select_at(level: float) -> list[Difference]:
        by_channels: dict[frozenset[int], dict[Difference, float]] = defaultdict(dict)
        for i in np.argsort(own_pvalues, kind="stable")[: np.count_nonzero(adjusted <= level)]:
            measure, pvalue, indices, _, importance = candidates[i]
            pvalue = float(np.maximum(pvalue, adjusted[i]))
            pair = float(references[i]), float(values[i])
            row = Difference(measure, *pair, pvalue, indices, importance=importance)
            by_channels[frozenset(measure.channels)][row] = float(adjusted[i])
        differences, reported_channels = [], set[int]()
        for channels, rows in by_channels.items():
            # An sd that accounts for differences in bands has those as further evidence.
            band_signs = {x.sign for x in rows if x.measure.name == "band_power"}
            for row in _remove_redundant(list(rows), comparison, level / len(candidates)):
                is_gain = row.measure.name == "sd" and row.sign in band_signs
                is_secondary = channels <= reported_channels and not is_gain
                if not is_secondary or rows[row] <= _SECONDARY_LEVEL * level:
                    differences.append(row)
                    reported_channels |= channels
        return differences

    differences = select_at(alpha)
    if not differences and fallback_alpha > alpha:
        return select_at(fallback_alpha)[:1]
    return differences


def _remove_redundant(
    rows: list[Difference], comparison: UnitComparison, threshold: float
) -> list[Difference]:
    """Reduce the rows of one channel, or of one pair. `threshold` is the level of a single test."""
    correlations = [x for x in rows if x.measure.name in CORRELATION_MEASURES]
    redundant = sorted(correlations, key=lambda x: -abs(x.value - x.reference_value))[1:]
    extremes = [x for x in rows if x.measure.name == "extreme"]
    if len(extremes) < len(rows):
        redundant += extremes
    rows = [x for x in rows if x not in redundant]
    if any(x.measure.band for x in rows):
        return _reduce_spectral_rows(rows, comparison, threshold)
    return rows


def _reduce_spectral_rows(
    rows: list[Difference], comparison: UnitComparison, threshold: float
) -> list[Difference]:
    """Drop the bands that a gain or another band accounts for, and what a rhythm accounts for."""
    bands = {x: x.measure.band for x in rows if x.measure.band}
    others = {x.measure.name: x for x in rows if not x.measure.band}
    length = min(np.median(x.summary.lengths) for x in (comparison.reference, comparison.other))
    resolution = _RESOLUTION / float(length)
    grid = [x for x in _GAIN_BANDS if x[1] >= resolution]
    shape = _compare_shapes(comparison, rows[0].measure.channel, grid, list(bands.values()))

    def exceeds_gain(row: Difference) -> bool:
        excess, pvalue = shape.excesses[bands[row]]
        return pvalue <= threshold and row.sign * excess * _DOMINANCE > abs(shape.gain)

    def touches(band: Band, row: Difference) -> bool:
        return max(band[0], bands[row][0]) - min(band[1], bands[row][1]) <= resolution

    sd_sign = others["sd"].sign if "sd" in others else 0
    absolute = [x for x in bands if x.measure.name == "band_power"]
    ranked = [x for x in absolute if x.sign != sd_sign or exceeds_gain(x)]
    ranked = ranked or [x for x in bands if x not in absolute and exceeds_gain(x)]
    # Leakage falls with distance, so a rhythm lies in the band whose amplitude changes most.
    ranked.sort(key=lambda x: -abs(math.sqrt(x.value) - math.sqrt(x.reference_value)))
    kept = [
        row
        for rank, row in enumerate(ranked)
        if not any(x.sign == row.sign and touches(bands[x], row) for x in ranked[:rank])
    ]
    peaks = list(filter(exceeds_gain, kept))
    height = max((abs(shape.excesses[bands[x]][0]) for x in peaks), default=0)
    gain = shape.gain * sd_sign
    has_gain = gain * _DOMINANCE > height or (gain > 0 and shape.gain_pvalue <= threshold)
    if not has_gain and any(x in absolute and x.sign == sd_sign for x in peaks):
        del others["sd"]
    elsewhere = [
        y for band, y in shape.excesses.items() if not any(touches(band, x) for x in peaks)
    ]
    if any(touches((0.5, 0.5), x) for x in peaks):
        # With no band above it, only the gain tells a peak from the end of a sloped spectrum.
        elsewhere.append((shape.gain, shape.gain_pvalue))
    is_flat_elsewhere = not any(
        pvalue <= threshold and abs(change) * _DOMINANCE > height for change, pvalue in elsewhere
    )
    correlation = others.get("autocorrelation")
    if correlation and not (is_flat_elsewhere and _can_account_for(correlation, kept, comparison)):
        # A broad change, or a comb: the largest rise and the largest fall describe it.
        kept = list({x.sign: x for x in reversed(kept)}.values())
    elif is_flat_elsewhere and len({x.sign for x in peaks}) == 1:
        # A rhythm moves the autocorrelation at every lag, and a sinusoid lowers the kurtosis.
        kept = peaks
        others.pop("autocorrelation", None)
        if "kurtosis" in others and others["kurtosis"].sign != peaks[0].sign:
            del others["kurtosis"]
    return [x for x in rows if x in kept or x in others.values()]


def _can_account_for(
    correlation: Difference, band_rows: list[Difference], comparison: UnitComparison
) -> bool:
    """Return whether the bands gain or lose enough of the variance to change `correlation` so."""
    measures = [x.measure._replace(name="relative_band_power") for x in band_rows]
    if not measures:
        return False
    first, second = (x.get_values(measures) for x in (comparison.reference, comparison.other))
    # New power that makes up a share w of the variance moves a correlation by at most 2 w.
    shares = np.abs(second - first) / np.maximum(1 - np.minimum(first, second), 1e-9)
    return bool(abs(correlation.value - correlation.reference_value) <= 2 * shares.sum())


class _ShapeContrast(NamedTuple):
    """A difference between log spectra, split into a gain and each band's excess over it."""

    gain: float
    gain_pvalue: float
    excesses: dict[Band, tuple[float, float]]
    """The excess and its p-value."""


def _compare_shapes(
    comparison: UnitComparison, channel: int, grid: list[Band], bands: list[Band]
) -> _ShapeContrast:
    """Take the median difference in log power over the bands of `grid` as the gain."""
    bands = list(dict.fromkeys(grid + bands))
    measures = [Measure("relative_band_power", channel, band=x) for x in bands]
    totals = comparison.get_unit_values([Measure("band_power", channel, band=FULL_BAND)])
    shapes, gains, centers = [], [], []
    for powers in comparison.get_unit_values(measures):
        centers.append(_compute_median(powers[:, : len(grid)]))
        gains.append(_compute_median((powers[:, : len(grid)] - centers[-1]).T)[:, None])
        shapes.append(powers - gains[-1])
    shift = _compute_median((centers[1] - centers[0])[:, None])
    contrast = comparison.test_columns(
        np.hstack([totals[0] + gains[0], shapes[0]]),
        np.hstack([totals[1] + gains[1] + shift, shapes[1] - shift]),
    )
    (gain, gain_pvalue), *excesses = zip(*(x.tolist() for x in contrast), strict=True)
    return _ShapeContrast(
        0 if math.isnan(gain) else gain, gain_pvalue, dict(zip(bands, excesses, strict=True))
    )


def _compute_median(values: Floats) -> Floats:
    """Return each column's median, ignoring NaN. `np.nanmedian` warns, and is far slower."""
    ordered = np.sort(np.vstack([values, np.full(values.shape[1], np.nan)]), axis=0)
    counts, columns = (~np.isnan(values)).sum(axis=0), np.arange(values.shape[1])
    lower: Integers = (counts - 1) // 2
    upper: Integers = counts // 2
    middles: Floats = ordered[np.stack([lower, upper]), columns]
    return np.asarray(middles.mean(axis=0))
