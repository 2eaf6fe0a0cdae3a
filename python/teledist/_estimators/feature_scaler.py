"""The standardization of a linear model's features."""

import math
from dataclasses import dataclass

import numpy as np

from .._features.table import Float32Array, Mask

# Over n independent windows a feature has a standard error of 1 / (π √n). This fraction of it is
# added to each scale, so that nearly constant features are not amplified.
_NOISE_FRACTION = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class FeatureScaler:
    """A mean and a scale for each feature."""

    means: Float32Array
    """NaN for a feature that no training series had."""
    scales: Float32Array

    @classmethod
    def fit(cls, features: Float32Array, is_short: Mask, window_count: float) -> FeatureScaler:
        """Fit each column, ignoring NaN and the rows that `is_short` marks.

        `window_count` is the typical number of windows in a series.
        """
        features = features[~is_short] if is_short.any() else features
        means, scales = features.mean(axis=0), features.std(axis=0)
        if (has_missing := np.isnan(means)).any():
            columns = np.ma.masked_invalid(features[:, has_missing])
            means[has_missing] = columns.mean(axis=0).filled(np.nan)
            scales[has_missing] = columns.std(axis=0).filled(1)
        return cls(
            means, scales + np.float32(_NOISE_FRACTION / math.pi / math.sqrt(max(window_count, 1)))
        )

    def rescale(self, factors: Float32Array) -> FeatureScaler:
        """The scaler whose output is `factors` times that of this one."""
        return FeatureScaler(self.means, self.scales / factors)

    def transform(self, features: Float32Array) -> Float32Array:
        """Standardize `features` in place. A missing one is imputed with the training mean."""
        features -= self.means
        features /= self.scales
        np.copyto(features, 0, where=np.isnan(features))
        return features
