"""Tests of whether measures differ between the units of two samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._input.collection import Floats, Integers
from .measures import BAND_MEASURES, CORRELATION_MEASURES, Measure, Summary, standardize_values

# One unit in this many is trimmed from each end of a sample.
_UNITS_PER_TRIMMED = 8
# The least standard error on the test scale, or of a mean in units of the sd. It keeps rounding
# errors, as in series that were z-scored, from counting as differences.
_MIN_ERROR = 1e-4
# The cap on the lag-1 autocorrelation of consecutive blocks, which few blocks estimate poorly.
_MAX_SERIAL_CORRELATION = 0.8
_LOCATION_MEASURES = ("mean", "symbol_share", "extreme")


@dataclass(frozen=True, eq=False)
class MeasuredSample:
    """The measurements of a sample's segments, and the unit of each."""

    summary: Summary
    units: Integers
    whole: Summary | None = None
    """If the units are consecutive blocks of one segment, the summary of that segment."""

    def average_by_unit(self, values: Floats) -> Floats:
        """Average rows of `values`, weighted by their lengths, into a row per unit."""
        unit_count = int(self.units.max()) + 1
        if np.array_equal(self.units, np.arange(unit_count)):
            return values
        weights = ~np.isnan(values) * self.summary.lengths[:, None]
        totals, means = np.zeros((2, unit_count, values.shape[1]))
        np.add.at(totals, self.units, weights)
        shares = weights / np.maximum(totals, 1)[self.units]
        np.add.at(means, self.units, np.where(weights, values, 0) * shares)
        return np.where(totals > 0, means, np.nan)

    def get_values(self, measures: Sequence[Measure]) -> Floats:
        """Return each measure of the whole segment, or its mean over units but gross outliers."""
        if self.whole is not None:
            return np.asarray(self.whole.get_values(measures)[0])
        values = self.average_by_unit(self.summary.get_values(measures))
        return np.where(np.isnan(values).all(axis=0), np.nan, standardize_values(values.T).means)


class Contrast(NamedTuple):
    """For each column, the second sample's trimmed mean less the first's, and its p-value."""

    differences: Floats
    pvalues: Floats


@dataclass(frozen=True, eq=False)
class UnitComparison:
    """Two measured samples. If `is_paired`, units with the same index belong together."""

    reference: MeasuredSample
    other: MeasuredSample
    is_paired: bool = False

    def get_unit_values(self, measures: Sequence[Measure]) -> tuple[Floats, Floats]:
        """Return each sample's (units, measures) array, on a variance-stabilizing scale."""
        samples = self.reference, self.other
        values = np.vstack([x.summary.get_values(measures) for x in samples])
        names = np.array([x.name for x in measures])
        values[:, names == "kurtosis"] += 3
        columns = np.isin(names, ("sd", "kurtosis", *BAND_MEASURES))
        # An sd of 0 counts as a tenth of the smallest positive one.
        positive = values[:, columns]
        floors = np.where(positive > 0, positive, np.finfo(float).max).min(axis=0) / 10
        values[:, columns] = np.log(np.maximum(positive, floors))
        values[:, names == "skewness"] = np.arcsinh(values[:, names == "skewness"])
        columns = np.isin(names, CORRELATION_MEASURES)
        values[:, columns] = np.arctanh(values[:, columns].clip(-1 + 1e-9, 1 - 1e-9))
        first, second = np.split(values, [len(self.reference.units)])
        return self.reference.average_by_unit(first), self.other.average_by_unit(second)

    def test_measures(self, measures: Sequence[Measure]) -> Contrast:
        """Test each measure."""
        min_errors = np.full(len(measures), _MIN_ERROR)
        if columns := [i for i, x in enumerate(measures) if x.name in _LOCATION_MEASURES]:
            sds = self.reference.summary.get_values(
                [Measure("sd", measures[i].channel) for i in columns]
            )
            min_errors[columns] *= np.nan_to_num(np.fmin.reduce(sds))
        return self.test_columns(*self.get_unit_values(measures), min_errors)

    def test_columns(
        self, first: Floats, second: Floats, min_errors: Floats | float = _MIN_ERROR
    ) -> Contrast:
        """Apply Yuen's test of trimmed means to each column. Untestable ones get a p-value of 1."""
        from scipy.special import stdtr

        # Halved, since a difference of two floats can overflow.
        samples = [second / 2 - first / 2] if self.is_paired else [first / 2, second / 2]
        winsorized = [_winsorize(x) for x in samples]
        scales = np.fmax.reduce(np.abs(np.vstack([x for x, _ in winsorized])), initial=1e-300)
        is_serial = self.reference.whole is not None
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            means, variances, counts = np.array(
                [
                    _estimate_trimmed_mean(x / scales, trimmed, is_serial)
                    for x, trimmed in winsorized
                ]
            ).swapaxes(0, 1)
            freedom = counts - 1
            if len(second) == 1:  # A single unit varies as the reference's do, given its length.
                ratio = np.median(self.reference.summary.lengths) / self.other.summary.lengths.sum()
                variances[1] = variances[0] * counts[0] * (ratio if is_serial else max(ratio, 1))
                variances, freedom = variances.sum(axis=0, keepdims=True), freedom[:1]
            differences = means[0] if self.is_paired else means[1] - means[0]
            variances = variances + (min_errors / 2 / scales) ** 2 / len(variances) + 1e-30
            total = variances.sum(axis=0)
            freedom = 1 / ((variances / total) ** 2 / freedom).sum(axis=0)
            pvalues = 2 * stdtr(freedom, -np.abs(differences) / np.sqrt(total))
            return Contrast(2 * differences * scales, np.nan_to_num(pvalues, nan=1.0))


def _winsorize(values: Floats) -> tuple[Floats, Integers]:
    """Return the winsorized columns, and how many values were moved at each end of each."""
    counts, ordered = (~np.isnan(values)).sum(axis=0), np.sort(values, axis=0)
    trimmed, columns = counts // _UNITS_PER_TRIMMED, np.arange(values.shape[1])
    return values.clip(ordered[trimmed, columns], ordered[counts - 1 - trimmed, columns]), trimmed


def _estimate_trimmed_mean(
    winsorized: Floats, trimmed: Integers, is_serial: bool
) -> tuple[Floats, Floats, Integers]:
    """Return each column's trimmed mean, the variance of that, and the number of values kept."""
    observed = ~np.isnan(winsorized)
    counts, sums = observed.sum(axis=0), np.nansum(winsorized, axis=0)
    kept, ends = counts - 2 * trimmed, np.fmin.reduce(winsorized) + np.fmax.reduce(winsorized)
    deviations = np.where(observed, winsorized - sums / counts, 0)
    squares = (deviations**2).sum(axis=0)
    if is_serial:  # The long-run variance of an AR(1) process.
        correlations = (deviations[1:] * deviations[:-1]).sum(axis=0) / (squares + 1e-300)
        correlations = correlations.clip(0, _MAX_SERIAL_CORRELATION)
        squares *= (1 + correlations) / (1 - correlations)
    return (sums - trimmed * ends) / kept, squares / (kept * (kept - 1)), kept


def adjust_holm(pvalues: Floats) -> Floats:
    """Return Holm's step-down adjustment of `pvalues`."""
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)
