"""Temperature scaling of a classifier's scores, tempered further far from the training series."""

from dataclasses import dataclass

import numpy as np

from .._features.table import Float32Array, Mask
from .._input.collection import Floats, Integers

# The radius of a class is this quantile of its series' distances from its centroid.
_RADIUS_QUANTILE = 0.75
# The radius of a class is shrunk toward the pooled one, with the weight of this many series.
_SHRINKAGE_STRENGTH = 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from scores to logits, fitted to leave-one-out scores."""

    inverse_temperatures: tuple[float, float]
    """The factor from scores to logits, for complete series and for truncated ones."""
    log_odds_offsets: Floats
    """The logarithm of the factor on each class's odds."""
    class_centroids: Float32Array
    """The mean features of each class."""
    squared_class_radii: Floats
    """The upper quartile of the squared distances from each class's centroid."""
    reference_length: float
    """The lower quartile of the lengths of the training series."""
    # These defaults were chosen on the benchmarks' collections, whole and truncated.
    inlier_ratio: float = 1.5
    """Beyond this multiple of a class's squared radius, logits shrink by the square of the excess.
    Scores grow only with its root, so the probabilities become uniform."""
    length_exponent: float = 0.33
    """Logits also shrink by this power of `reference_length` over a shorter series' length."""
    distance_exponent: float = 0.65
    """Or, if that is more, by this power of the relative distance that its length explains."""

    @classmethod
    def fit(
        cls,
        features: Float32Array,
        scores: Floats,
        whole_scores: Floats,
        codes: Integers,
        odds: Floats,
        steps: Integers,
    ) -> Calibration:
        """Fit to the training series' features, leave-one-out scores, class codes and lengths.

        `whole_scores` are the leave-one-out scores of the regression that truncated series get.
        """
        one_hot = np.eye(len(odds), dtype=np.float32)[codes]
        sizes = one_hot.sum(axis=0)
        class_centroids = one_hot.T @ features / np.maximum(sizes, 1)[:, None]
        # Leave-one-out distances: from the centroid of the other series in the class.
        squared_distances = (
            _compute_squared_distances(features, class_centroids, codes)
            * (sizes / np.maximum(sizes - 1, 1))[codes] ** 2
        )
        has_peers = sizes[codes] > 1
        # With one series a class, only the distances between classes give a scale.
        pooled = (
            np.quantile(squared_distances[has_peers], _RADIUS_QUANTILE)
            if has_peers.any()
            else features.var(axis=0).sum()
        )
        by_class = [
            np.quantile(squared_distances[codes == c], _RADIUS_QUANTILE) if n > 1 else 0
            for c, n in enumerate(sizes)
        ]
        degrees_of_freedom = np.maximum(sizes - 1, 0)
        squared_class_radii = (degrees_of_freedom * by_class + _SHRINKAGE_STRENGTH * pooled) / (
            degrees_of_freedom + _SHRINKAGE_STRENGTH
        ) + 1e-9
        targets, reference_length = one_hot.astype(float), np.quantile(steps, 1 - _RADIUS_QUANTILE)
        inverse_temperatures = (
            _fit_inverse_temperature(scores, targets),
            _fit_inverse_temperature(whole_scores, targets),
        )
        return cls(
            inverse_temperatures,
            np.log(odds / odds.max()),
            class_centroids,
            squared_class_radii,
            float(reference_length),
        )

    def compute_logits(
        self, features: Float32Array, scores: Floats, steps: Integers, is_truncated: Mask
    ) -> Floats:
        """The logits of series with these features, scores and numbers of steps."""
        inverse_temperatures = np.take(self.inverse_temperatures, is_truncated.astype(int))[:, None]
        logits, length_ratio = (
            inverse_temperatures * scores + self.log_odds_offsets,
            np.maximum(self.reference_length / steps, 1),
        )
        predicted = logits.argmax(axis=1)
        # Sampling noise alone increases the distance of a short series.
        distance_ratio = (
            _compute_squared_distances(features, self.class_centroids, predicted)
            / self.squared_class_radii[predicted]
        )
        temperature_factor = np.maximum(
            length_ratio**self.length_exponent,
            np.minimum(distance_ratio, length_ratio) ** self.distance_exponent,
        )
        excess = np.maximum(distance_ratio / (self.inlier_ratio * length_ratio), 1)
        return np.asarray(logits / (temperature_factor * excess**2)[:, None])


def _compute_squared_distances(
    features: Float32Array, class_centroids: Float32Array, codes: Integers
) -> Floats:
    differences = features - class_centroids[codes]
    return np.asarray(np.einsum("ij,ij->i", differences, differences), np.float64)


def _fit_inverse_temperature(scores: Floats, targets: Floats) -> float:
    """The factor from `scores` to logits that maximizes the likelihood of `targets`."""
    # Smoothed labels bound the factor when no series is misclassified.
    smoothed = (targets * len(targets) + 1 / targets.shape[1]) / (len(targets) + 1)
    factors = np.geomspace(0.3, 100, 40)
    # The logarithm of the softmax is linear in the factor, but for its denominator.
    shifted = scores - scores.max(axis=1, keepdims=True)
    denominators = [np.log(np.exp(factor * shifted).sum(axis=1)).sum() for factor in factors]
    return float(factors[np.argmax(factors * (smoothed * shifted).sum() - denominators)])
