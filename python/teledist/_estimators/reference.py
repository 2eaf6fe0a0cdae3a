"""The features of reference series, and the deviation of another series from the nearest ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._features.table import Float32Array, Mask
from .._input.collection import Floats, Integers


class Deviations(NamedTuple):
    """How some series differ from their nearest reference series, a row each."""

    gaps: Floats
    """In each feature; 0 where it is missing."""
    z_scores: Floats
    """The absolute standardized gaps, over the expected maximum for each feature's prior."""
    scores: Floats
    """Minus the sum of the root mean square deviation and a multiple of the largest."""
    distances: Float32Array
    """Squared distances to the reference series, up to a constant per row; inf if left out."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Reference series. Any can be left out, of the variances as well as of the neighbours."""

    features: Float32Array
    """A row per series, with NaN for a missing one."""
    steps: Integers
    # The next two defaults were chosen on the cases of benches/novelty.py.
    neighbor_count: int = 3
    """A series is compared with the mean of this many, so that inliers may be multimodal."""
    max_deviation_weight: float = 0.3
    """The weight of the largest deviation in a score, so that one among thousands counts."""
    variance_floor: float = 0.02
    """Each variance is raised by this over the step count: about that of independent steps."""

    @cached_property
    def _means(self) -> Float32Array:
        known = np.maximum((~np.isnan(self.features)).sum(axis=0), 1)
        return np.asarray(np.nansum(self.features, axis=0) / known, np.float32)

    @cached_property
    def _powers(self) -> tuple[Mask, Float32Array, Float32Array]:
        """The powers 0, 1 and 2 of the centered features, with 0 for a missing one."""
        centered = np.nan_to_num(self.features - self._means, copy=False)
        return ~np.isnan(self.features), centered, centered**2

    @cached_property
    def _sums(self) -> Floats:
        return np.array([x.sum(axis=0, dtype=float) for x in self._powers])

    def compute_deviations(
        self,
        features: Float32Array,
        steps: Integers,
        priors: Floats,
        spans: Integers,
        excluded: Integers,
    ) -> Deviations:
        """Compare series with the reference series, leaving out the indices in `excluded`."""
        count, sums, squares = self._sums - [x[excluded].sum(0, dtype=float) for x in self._powers]
        kept = np.delete(np.arange(len(self.steps)), excluded)
        median_length = np.median(self.steps[kept])
        variances = (squares - sums**2 / np.maximum(count, 1)) / np.maximum(count - 1, 1)
        variances = np.maximum(variances, 0) + self.variance_floor / median_length
        # Shrunk halfway to their mean, since few series underestimate some variances badly.
        variances = (variances + variances @ priors / priors.sum()) / 2
        known = ~np.isnan(features) & (count > 0)
        own, (_, centered, squared) = np.nan_to_num(features - self._means), self._powers

        weights = (known * (priors / variances)).astype(np.float32)
        distances = weights @ squared.T - 2 * (weights * own) @ centered.T
        distances[:, excluded] = np.inf
        nearest = kept[
            np.argsort(distances[:, kept], axis=1, kind="stable")[:, : self.neighbor_count]
        ]
        gaps = known * (own - centered[nearest].mean(axis=1, dtype=float))

        # A series with fewer windows than the median is noisier, but is no outlier for that.
        windows = (steps[:, None] - spans + 1) / np.maximum(median_length - spans + 1, 1)
        standard = np.abs(gaps) * np.sqrt(windows.clip(0, 1) / variances)
        overall = np.sqrt(standard**2 @ priors / np.maximum(known @ priors, np.finfo(float).tiny))
        z_scores = standard / np.sqrt(2 * np.log(2 / priors))
        return Deviations(
            gaps, z_scores, -overall - self.max_deviation_weight * z_scores.max(axis=1), distances
        )
