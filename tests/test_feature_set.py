"""The whitened feature sets behind change points, against a reference implementation."""

from typing import NamedTuple

import laws
import numpy as np
import pytest
from scipy.fft import dct

from teledist._core import WhitenedFeatureSet


class ScanParameters(NamedTuple):
    clip_factor: float
    penalty_per_change: float
    variance_correction_exponent: float = 0.5


class ReferenceFeatureSet:
    """Forms the covariance of the features, and whitens each block with its root."""

    def __init__(self, features, parameters):
        values, blocks = features.astype(float), len(features)
        self.parameters, basis = parameters, dct(np.eye(blocks), axis=0, norm="ortho")
        self.low_frequency_count, width = (
            min(16, blocks // 4),
            max(round(blocks / 37), 1),
        )
        high_frequencies = np.arange(self.low_frequency_count + 1, 3 * blocks // 4)
        octave_weights = 1 / high_frequencies / (1 / high_frequencies).sum()
        noise = np.sqrt(octave_weights)[:, None] * (basis[high_frequencies] @ values)
        norms = np.linalg.norm(noise, axis=0)
        floored = norms + 0.05 * norms.mean() + 1e-9
        self.covariance = noise.T @ noise + np.diag(np.mean((norms / floored) ** 2) * floored**2)
        self.white = np.linalg.solve(np.linalg.cholesky(self.covariance), values.T).T

        distances = np.abs(np.arange(blocks) - np.arange(blocks)[:, None])
        taps = np.clip((width + 1) / 2 - distances, 0, 1)
        means = taps @ self.white / taps.sum(axis=1, keepdims=True)
        radii = np.linalg.norm(means, axis=1)
        weights = 1 / np.maximum(radii, parameters.clip_factor * np.median(radii))[:, None]
        self.means = means * weights / np.median(weights)

        leverage = np.zeros(blocks)
        leverage[high_frequencies] = octave_weights * (
            (basis[high_frequencies] @ self.white) ** 2
        ).sum(axis=1)
        self.basis = basis[1 : 3 * self.low_frequency_count + 1]
        self.leverage_factors = 1 / np.sqrt(1 - leverage[1 : 3 * self.low_frequency_count + 1])
        self.spectrum = self.leverage_factors[:, None] * (
            self.basis @ (self.white * weights / weights.mean())
        )

    def make_steps(self, splits):
        return np.column_stack([self.basis[:, split:].sum(axis=1) for split in splits])

    def test_step(self, splits, index, edge):
        """For a step at `edge`, in place of one of the splits."""
        count = min(self.low_frequency_count + 2 * len(splits), len(self.basis))
        steps, spectrum = self.make_steps(splits)[:count], self.spectrum[:count]
        degrees_of_freedom, others = count - len(splits), np.delete(steps, index, axis=1)
        moved, own = (
            normalize_vector(compute_residuals(x, others))
            for x in self.make_steps([edge, splits[index]])[:count].T
        )
        residuals, direction = compute_residuals(spectrum, steps), moved @ spectrum
        gain, noise = (
            direction @ direction,
            ((residuals @ direction) ** 2).sum() / degrees_of_freedom,
        )
        excess = max(gain - 1.5 * (residuals**2).sum() / degrees_of_freedom, 0) * gain / noise
        along = self.leverage_factors * (self.spectrum @ (own @ spectrum))
        excess *= (
            compute_variance_correction(along, self.make_steps(splits), index)
            ** self.parameters.variance_correction_exponent
        )
        log_multiplicity = 5.8 + self.parameters.penalty_per_change * (len(splits) - 1)
        return degrees_of_freedom / 2 * np.log1p(excess / degrees_of_freedom) - log_multiplicity


def normalize_vector(vector):
    return vector / np.linalg.norm(vector)


def compute_residuals(values, columns):
    return values - columns @ np.linalg.pinv(columns) @ values


def compute_variance_correction(values, steps, index):
    """A weighted regression under each spectrum of the noise."""
    frequencies, log_posteriors, log_statistics = np.arange(1, len(values) + 1), [], []
    power_ratios, corners = [1, 3, 8, 20, 60, 200, 1e3, 1e4, 1e5], [0, 4, 8, 16, 32, 64]
    for power_ratio, corner in [
        (0, 0),
        *((power_ratio, corner) for power_ratio in power_ratios for corner in corners),
    ]:
        norms = np.sqrt(1 + power_ratio * (1 + corner**2) / (frequencies**2 + corner**2))
        x, y = steps / norms[:, None], values / norms
        fitted, (residuals,) = np.linalg.lstsq(x, y, rcond=None)[:2]
        log_determinant = 2 * np.log(norms).sum() + np.linalg.slogdet(x.T @ x)[1]
        log_posteriors.append(
            -(log_determinant + (len(y) - len(fitted)) * np.log(residuals)) / 2
            - np.log(54) * (power_ratio > 0)
        )
        log_statistics.append(
            np.log(fitted[index] ** 2 / np.linalg.inv(x.T @ x)[index, index] / residuals)
        )
    log_ratios = np.minimum(log_statistics - log_statistics[0], 0)
    return np.exp(np.average(log_ratios, weights=np.exp(log_posteriors - np.max(log_posteriors))))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(
    ("blocks", "count", "parameters"),
    [
        (33, 1, ScanParameters(1.5, 0.0)),
        (75, 200, ScanParameters(0.5, 0.8)),
        (150, 17, ScanParameters(0.5, 0.8, variance_correction_exponent=1.0)),
        (256, 300, ScanParameters(10.0, 0.3)),
    ],
)
def test_feature_set_matches_reference(blocks, count, parameters, ties, rng):
    splits = [blocks // 5, blocks // 2, blocks - 7]
    features = np.array([laws.ar(0.9 * rng.random())(blocks, rng) for _ in range(count)]).T
    features += 2 * rng.normal(size=(4, count)).repeat(np.diff([0, *splits, blocks]), axis=0)
    features[:, 1:2] = 0
    features = (features.round() if ties else features).astype(np.float32)
    feature_set, reference = (
        WhitenedFeatureSet(features, parameters),
        ReferenceFeatureSet(features, parameters),
    )

    def assert_close(actual, expected):
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())

    assert_close(feature_set.smoothed_gram, reference.means @ reference.means.T)
    assert_close(
        feature_set.compute_gram_matrix(features[:9]), reference.white[:9] @ reference.white[:9].T
    )
    assert_close(
        feature_set.compute_discriminants(features[:2]),
        np.linalg.solve(reference.covariance, features[:2].T).T,
    )
    neg_log_pvalues = [
        reference.test_step(splits, index, split) for index, split in enumerate(splits)
    ]
    assert_close(feature_set.test_splits(splits, min(neg_log_pvalues) - 0.1), neg_log_pvalues)
    assert feature_set.test_splits(splits, min(neg_log_pvalues) + 0.1) is None
    edges = np.arange(2, blocks - 1, blocks // 8)
    curve = [reference.test_step(splits, np.abs(edge - splits).argmin(), edge) for edge in edges]
    assert_close(feature_set.compute_curve(splits, 2)[edges - 1], curve)


def test_feature_set_rejects_invalid_arguments(rng):
    feature_set = WhitenedFeatureSet(rng.random((40, 3), np.float32), ScanParameters(1.5, 0.0))
    assert feature_set.test_splits(list(range(1, 39)), -np.inf) is None
    for splits in ([40], [9, 3]):
        with pytest.raises(ValueError, match="sorted block indices"):
            feature_set.compute_curve(splits, 2)
    with pytest.raises(ValueError, match="wrong column count"):
        feature_set.compute_gram_matrix(np.zeros((2, 4), np.float32))
