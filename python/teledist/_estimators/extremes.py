"""How far the extremes of a recording lie beyond those of the reference recordings."""

from dataclasses import dataclass

import numpy as np

from .. import _core
from .._features.filter_bank import FilterBank
from .._features.table import Float32Array, Mask
from .._input.collection import Floats, Integers

# The largest peaks that are kept of each filter, which is more than a tail is fitted to.
_MAX_PEAK_COUNT = 128
# Added to each peak, in standard deviations, since the tail is fitted to logarithms.
_PEAK_OFFSET = 1e-3
# Only a peak with a smaller p-value counts. Counting all lowers the AUC on real collections.
_MAX_PVALUE = 0.05
# The deviation of a recording without a channel that every reference recording has.
_MISSING_DEVIATION = 100.0


@dataclass(frozen=True, eq=False)
class PeakReference:
    """The peaks of independent reference recordings. A peak is a filter's largest absolute output.

    Counts above thresholds are bounded, and so cannot see how far out a value is.
    """

    peaks: Floats
    """A row per filter, in decreasing order."""
    series_count: int
    median_length: float
    is_required: Mask
    """For each channel, whether all reference recordings have it."""

    @classmethod
    def fit(cls, peaks: Float32Array, median_length: float, is_required: Mask) -> PeakReference:
        """`peaks` has a row per recording."""
        largest = np.sort(peaks.T.astype(np.float64))[:, : -_MAX_PEAK_COUNT - 1 : -1]
        return cls(largest + _PEAK_OFFSET, len(peaks), median_length, is_required)

    def compute_deviations(
        self, peaks: Float32Array, lengths: Integers, bank: FilterBank
    ) -> Floats:
        """Return ln(_MAX_PVALUE / p) or 0 for each peak, with p adjusted by its filter's prior."""
        values = np.ascontiguousarray(peaks.T, np.float64) + _PEAK_OFFSET
        counts = _core.count_tail_exceedances(np.require(self.peaks, None, ["A", "C"]), values).T
        # A longer recording has more chances of a high peak.
        rates = np.maximum(lengths / self.median_length, 1) / (self.series_count + 1)
        pvalues = counts * rates[:, None] / bank.priors / _MAX_PVALUE
        return np.asarray(-np.log(pvalues.clip(np.finfo(float).tiny, 1)))

    def compute_missing_deviations(self, has_channel: Mask) -> Floats:
        """Return a deviation for each row of `has_channel`."""
        return np.asarray(_MISSING_DEVIATION * (self.is_required & ~has_channel).any(axis=1))
