"""Study designs, and the permutation test between groups of subjects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._features.table import Mask
from .._input.collection import Floats, Integers
from .._options import Options
from .candidates import Candidate, propose_candidates
from .permutation import compute_min_pvalue, count_exceedances, run_permutations
from .subject_features import SubjectFeatures

# Values this close, relatively, differ only by rounding.
_TIE_TOLERANCE = 1e-5
# The weights of three statistics: the largest R squared, its sum over features in per-series units,
# and its sum in pooled units. The last mostly repeats the amplitudes, which the first detects.
_PRIORS = (0.35, 0.6, 0.05)
_MIN_WEIGHT = 0.02


@dataclass(frozen=True, eq=False)
class Design:
    """The group of each row. A row is a subject or, if paired, one of its conditions in turn."""

    labels: Integers
    paired: bool

    @cached_property
    def sizes(self) -> list[int]:
        """The number of rows in each group."""
        return [int(size) for size in np.bincount(self.labels)]

    @property
    def strata(self) -> Integers:
        """The stratum of each row: labels are exchangeable only within one."""
        return np.arange(len(self.labels)) // (len(self.sizes) if self.paired else len(self.labels))

    @property
    def min_pvalue(self) -> float:
        """The smallest p-value that permuting the labels can give."""
        if self.paired:
            return compute_min_pvalue([1] * len(self.sizes), self.sizes[0])
        return compute_min_pvalue(self.sizes)


def _center_rows(values: Floats, weights: Floats) -> Floats:
    """Subtract the weighted mean over rows, and multiply by the root of each weight."""
    total = np.maximum(weights.sum(axis=-2, keepdims=True), 1e-300)
    deviations = values - (values * weights).sum(axis=-2, keepdims=True) / total
    return np.asarray(deviations * np.sqrt(weights))


def _normalize_columns(columns: Floats) -> Floats:
    """Scale each column to unit norm, or to zero if it holds only rounding error."""
    norms = np.sqrt((columns**2).sum(axis=0))
    return np.asarray(columns / np.where(norms > 1e-6, norms, np.inf))


def compute_residuals(
    values: Floats, present: Mask, noise: Floats, design: Design
) -> tuple[Floats, Floats]:
    """Return columns with mean 0 and norm 1, and each one's reliability: the share of its variance
    that is not sampling `noise`. Neither depends on the labels.

    A missing cell gets its column's mean, and so favours no permutation.
    """
    weights = present.astype(np.float64)
    sets = -1, len(design.sizes) if design.paired else len(values), values.shape[1]
    deviations = _center_rows(values.reshape(sets), weights.reshape(sets)).reshape(values.shape)
    freedom = np.maximum(weights.reshape(sets).sum(axis=1) - 1, 0).sum(axis=0)
    variance = (deviations**2).sum(axis=0) / np.maximum(freedom, 1) + 1e-12
    mean_noise = (noise * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
    true_variance = np.maximum(variance - mean_noise, 0)
    if not design.paired:
        # Short recordings are noisier, so without weights a small group of them would be extreme.
        precision = weights * variance / (true_variance + noise + 1e-12)
        deviations = _center_rows(_center_rows(values, precision), weights)
    return _normalize_columns(deviations), true_variance / variance


def _compute_tail_probabilities(
    values: Floats, null: Floats, tie: float = _TIE_TOLERANCE
) -> Floats:
    """Return the share of `null` that is at least each of the `values`."""
    return count_exceedances(values * (1 - tie), null) / len(null)


@dataclass(frozen=True, eq=False)
class GroupComparison:
    """The subjects' features, compared under the observed labels and under permuted ones."""

    features: SubjectFeatures
    design: Design
    columns: Floats
    summaries: Floats
    """The three statistics, in a row per permutation. The observed labels come first."""

    @classmethod
    def run(
        cls,
        features: SubjectFeatures,
        design: Design,
        resamples: int,
        rng: np.random.Generator,
        options: Options,
    ) -> GroupComparison:
        """Compute the statistics of the observed labels, and of up to `resamples` permutations."""
        columns, reliability = compute_residuals(
            features.values, features.present, features.noise, design
        )
        # Columns that are mostly noise, as those of long windows tend to be, would dilute the sums.
        spans = features.filter_bank.spans[[x.filter_index for x in features.contrasts]]
        masks = np.array([features.is_standardized, ~features.is_standardized])
        weights = masks * (reliability**2 + _MIN_WEIGHT) / np.sqrt(spans)
        summaries = run_permutations(
            columns.astype(np.float32),
            design.labels,
            resamples,
            rng,
            options,
            strata=design.strata,
            weights=weights.astype(np.float32),
        )
        return cls(features, design, columns, summaries)

    @cached_property
    def statistics(self) -> Floats:
        """For each permutation, minus the logarithm of the weighted harmonic mean of its three
        p-values. That tracks their minimum, but has far fewer ties."""
        each = zip(_PRIORS, self.summaries.T, strict=True)
        return np.asarray(
            np.log(sum(prior / _compute_tail_probabilities(x, x) for prior, x in each))
        )

    @cached_property
    def pvalue(self) -> float:
        """The share of permutations whose statistic is at least the observed one."""
        return float(_compute_tail_probabilities(self.statistics[:1], self.statistics, 1e-12)[0])

    def list_candidates(self, alpha: float) -> list[Candidate]:
        """Return candidates from the features with a max-T adjusted p-value of at most `alpha`.

        Each compares the two groups whose means of the feature are farthest apart.
        """
        sizes, labels = np.array(self.design.sizes)[:, None], self.design.labels
        sums = np.array([self.columns[labels == group].sum(axis=0) for group in range(len(sizes))])
        # The summaries come from float32 columns.
        r_squared = np.minimum((sums**2 / sizes).sum(axis=0), self.summaries[0, 0])
        pvalues = np.maximum(
            _compute_tail_probabilities(r_squared, self.summaries[:, 0], 1e-4), self.pvalue
        )
        candidates = []
        for column in np.flatnonzero(pvalues <= alpha).tolist():
            index, moment, _ = self.features.contrasts[column]
            means = sums[:, column] / sizes[:, 0]
            first, second = sorted([int(means.argmin()), int(means.argmax())])
            filter_, pvalue = self.features.filter_bank.filters[index], float(pvalues[column])
            candidates += propose_candidates(filter_, moment, pvalue, (first, second))
        return candidates
