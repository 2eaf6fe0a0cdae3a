"""The result of `homogeneity_test`, whose effect size and findings are computed when read."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._distance.explanation import Witness
from .._distance.pairwise import matrix
from .._input.collection import Collection, Floats
from .._options import Options
from .._stats.block_moments import BlockMoments, has_enough_blocks
from .._stats.block_test import BlockTest, are_identical
from .._stats.candidates import Candidate, list_channel_measures
from .._stats.differences import FALLBACK_ALPHA, Difference
from .._stats.effect_size import (
    UNKNOWN_EFFECT,
    Effect,
    estimate_finding_effect,
    estimate_held_out_effect,
)
from .._stats.findings import Findings, find_differences, make_findings
from .._stats.samples import Sample
from .._utils import validation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HomogeneityResult:
    """The outcome of `homogeneity_test`.

    Attributes
    ----------
    statistic : float
        The test statistic of the Notes; for `method="threshold"`, the distance.
    pvalue : float
        NaN if the test is inconclusive, and for `method="threshold"`, which has none.
    conclusive : bool
        False if a series is too short for its autocorrelation.
    reject : bool
        Whether the series differ at level `alpha`, or by the threshold.
    effect : float
        The absolute `effect` of the first finding: a Kolmogorov-Smirnov distance, at most 1.
        Without findings, that distance along the filter with the largest statistic, chosen on one
        half of the data and measured on the other. That is near 0 for one process, and may be
        negative. NaN if a series is too short.
    findings : Findings
        What differs, if the test has a p-value and rejects. Each row compares y with x, or the two
        of more series that lie farthest apart. There may be no row if the rejection is marginal.
    distance : float
        The telescope distance, or the largest one among more than two series. It is computed when
        first read, and is biased upward.
    needed_steps : int or None
        If inconclusive, about how long each series must be at least.
    memory : float
        The autocorrelation time: the longest time constant of a channel's location or scale, in
        steps. It is 0 if that is too short to matter.
    window_length, lag : int or None
        The window with the largest statistic.
    witness : Witness or None
        For the default method, the halfspace of that window's filter whose proportions differ most.
    magnitudes_from : ndarray or None
        If not None, the witness applies to `abs(x - magnitudes_from[:, None])` and not to x.
    null_distribution : ndarray or None
        The statistic under each permutation.
    threshold : float or None
        The distance from which `method="threshold"` rejects.
    alpha : float
    options : Options
    """

    statistic: float = math.nan
    pvalue: float = math.nan
    conclusive: bool = True
    reject: bool = False
    needed_steps: int | None = None
    memory: float = math.nan
    null_distribution: Floats | None = None
    threshold: float | None = None
    alpha: float
    options: Options
    _series: Collection
    _test: BlockTest | None = None
    _window: tuple[int | None, int | None] = (None, None)

    @cached_property
    def distance(self) -> float:
        """The telescope distance."""
        if self.threshold is not None:
            return self.statistic
        return float(matrix(self._series, None, self.options.fix_for(self._series)).max())

    @cached_property
    def _effect(self) -> Effect:
        if are_identical(self._series):
            return Effect(0.0, 0.0, 1)
        if not has_enough_blocks(self._series, 0.5, self.options):
            return UNKNOWN_EFFECT
        features = (
            self._test.features if self._test else BlockMoments.compute(self._series, self.options)
        )
        if self._differences and math.isfinite(self._differences[0].effect):
            return estimate_finding_effect(features, self._differences[0])
        return estimate_held_out_effect(features, self.options.threads)

    @cached_property
    def _differences(self) -> list[Difference]:
        if self.null_distribution is None or not self.reject:
            return []
        if self._test is not None:
            candidates = self._test.list_candidates(self.pvalue, self.null_distribution, self.alpha)
        else:  # The terms of the distance point to no particular measure.
            candidates = [
                Candidate(measure, self.pvalue, (0, other))
                for other in range(1, len(self._series))
                for channel in range(self._series.channels)
                for measure in list_channel_measures(channel)
            ]
        return find_differences(
            self._series,
            [Sample(segment[None]) for segment in self._series.get_whole_segments()],
            candidates,
            alpha=self.alpha,
            fallback_alpha=FALLBACK_ALPHA,
            is_standardized=self.options.standardize,
        )

    @cached_property
    def _halfspace(self) -> tuple[Witness, int, Floats | None] | None:
        """The top feature's witness, its lag, and the centers from which it reads magnitudes."""
        if self._test is None or not self.conclusive:
            return None
        bank = self._test.features.table.filter_bank.take([self._test.top_filter])
        table = bank.count(self._series, self._series.get_whole_segments(), self.options.threads)
        normal, lag, offset = bank.get_halfspace(0, int(np.ptp(table.proportions, axis=0).argmax()))
        return (
            Witness(normal, offset),
            lag,
            bank.scalings[:, 0] if bank.filters[0].magnitudes else None,
        )

    @property
    def witness(self) -> Witness | None:
        """The halfspace of the top feature's filter whose proportions differ most."""
        return self._halfspace and self._halfspace[0]

    @property
    def magnitudes_from(self) -> Floats | None:
        """The center of each channel, if the witness applies to absolute deviations."""
        return self._halfspace and self._halfspace[2]

    @property
    def window_length(self) -> int | None:
        """The number of steps that the window with the largest statistic reads."""
        return self._halfspace[0].normal.shape[1] if self._halfspace else self._window[0]

    @property
    def lag(self) -> int | None:
        """The spacing of those steps."""
        return self._halfspace[1] if self._halfspace else self._window[1]

    @property
    def sfreq(self) -> float | None:
        """The steps per second, if the input or the options gave them."""
        return self._series.sfreq

    @property
    def effect(self) -> float:
        """The effect size."""
        return self._effect.value

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and the upper bound of `effect`, allowing for autocorrelation."""
        return self._effect.compute_interval(validation.validate_number("level", level, 0, 1))

    @cached_property
    def findings(self) -> Findings:
        """Where the series differ."""
        return make_findings(self._differences, self._series)

    def __repr__(self) -> str:
        verdict = "the series differ" if self.reject else "no difference found"
        if not self.conclusive:
            verdict = f"inconclusive, needs series of at least {self.needed_steps:,} steps"
        shown = ["distance", "threshold"] if self.threshold else ["pvalue", "statistic", "effect"]
        shown += ["window_length"] if self.reject and self.window_length else []
        values = ", ".join(f"{name}={getattr(self, name):.4g}" for name in shown)
        return f"HomogeneityResult({verdict}: {values})"
