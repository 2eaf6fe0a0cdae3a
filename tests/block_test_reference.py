"""The homogeneity test in plain NumPy, written from the Notes of `homogeneity_test`."""

import itertools

import numpy as np
from scipy.fft import dct
from scipy.linalg import toeplitz
from scipy.special import softmax

GRID = np.arange(-7, 8, 2)
CONTRASTS = np.column_stack([GRID**0, GRID, (GRID**2 - 9) / 8, (GRID**3 - 25 * GRID) / 24])


def compute_features(counts, totals, lengths):
    """Shape (blocks, filters, 4), from counts of shape (blocks, filters, 8)."""
    totals = totals[..., None].astype(float)
    moments = counts / np.maximum(totals, 1) @ CONTRASTS
    means = (moments * totals).sum(axis=0) / np.maximum(totals.sum(axis=0), 1)
    weights = totals / np.maximum(totals.max(axis=0), 1) / (lengths / lengths.max())[:, None, None]
    return (moments - means) * weights


def list_spectra(block_count):
    """Tuples of the DCT coefficients' variances, the two priors, and whether it is a unit root."""
    lags = np.arange(block_count)

    def transform(autocovariance):
        basis = dct(np.eye(block_count), norm="ortho", axis=0)
        variances = np.diag(basis @ toeplitz(autocovariance) @ basis.T)
        return variances / variances[1]

    spectra = [(np.ones(block_count), (0.7, 0.7), False)]
    for rate in (1, 2.5, 5, 10, 20, 40, 100):
        component = transform(np.exp(-rate * lags / block_count))
        for height in (1, 3, 10, 30, 100, 1000):
            priors = 0.23 / 42, 0.04 / 42
            spectra.append((1 + height * component, priors, rate <= 5 and height >= 30))
    for rate in (5, 10, 20, 40):
        component = transform(np.exp(-((rate * lags / block_count) ** 2)))
        spectra += [(1 + x * component, (0.05 / 16, 0.01 / 16), False) for x in (10, 30, 100, 1000)]
    component = transform((lags + 1) ** 1.9 - 2 * lags**1.9 + abs(lags - 1) ** 1.9)
    return spectra + [(1 + x * component, (0.02 / 4, 0.25 / 4), False) for x in (15, 40, 150, 1000)]


def estimate_long_run_variance(segments, is_location, floor, spectra=None):
    """The estimate, and the posterior probability of a unit root."""
    variances, priors, is_unit_root = map(
        np.array, zip(*spectra or list_spectra(segments.shape[1]), strict=True)
    )
    squares = dct(segments, norm="ortho")[:, 1:] ** 2 + floor
    forms = (squares.sum(axis=0) / variances[:, 1:]).sum(axis=1)
    log_determinants = len(segments) * np.log(variances[:, 1:]).sum(axis=1)
    log_priors = np.log(priors[:, int(is_location)])
    posterior = softmax(log_priors - (log_determinants + squares.size * np.log(forms)) / 2)
    deviation = posterior @ np.sqrt(variances[:, 0] * forms / squares.size)
    return deviation**2, posterior @ is_unit_root


def compute_residuals(values, *regressors):
    design = np.column_stack(regressors)
    return values - design @ np.linalg.lstsq(design, values, rcond=1e-5)[0]


def compute_statistics(features, channels, weights, series, block_length):
    """For each feature with a weight: its statistic, and its normalized batch sums."""
    indicators, floor = np.eye(series.max() + 1)[series], block_length**-2.0
    series_count, length = indicators.shape[1], np.bincount(series).min()
    spectra, statistics, batch_sums = list_spectra(length), [], []
    for index, moment in np.argwhere(weights > 0).tolist():
        earlier = [(c, m) for c in {*channels[index]} for m in (0, 1) if (c, m) < (index, moment)]
        values, covariates = features[:, index, moment], [features[:, *x] for x in earlier]
        total = compute_residuals(values, np.ones(len(values)), *covariates)
        within = compute_residuals(values, indicators, *covariates)
        parts = [within[series == x] for x in range(series_count)]
        segments = np.vstack([x[: len(x) // length * length].reshape(-1, length) for x in parts])
        variance, unit_root = estimate_long_run_variance(segments, not earlier, floor, spectra)
        variance *= 1 + 0.35 * (1 - 2 / series_count)
        freedom = len(segments) * (length - 1)
        ratio = max(total @ total - within @ within, 0) / freedom / variance
        statistic = (freedom + (series_count - 3) / 2) * np.log1p(ratio) * (unit_root <= 0.5)
        statistics.append(statistic / 2 + np.log(weights[index, moment]))
        sums = total.reshape(-1, 4).sum(axis=1)
        batch_sums.append(sums / np.sqrt(sums @ sums + len(sums) * floor))
    return np.array(statistics), np.transpose(batch_sums)


def compute_between_squares(table, labels):
    """Each column's sum of squares between the groups, if its mean is 0."""
    return sum(table[labels == x].sum(axis=0) ** 2 / np.sum(labels == x) for x in set(labels))


def compute_null(batch_sums, weights, permuted_labels):
    """The largest statistic under each labelling of the batches."""
    shares = np.array([compute_between_squares(batch_sums, x) for x in permuted_labels])
    factor = len(batch_sums) - (len(set(permuted_labels[0])) + 3) / 2
    return np.max(-factor / 2 * np.log1p(-shares) + np.log(weights[weights > 0]), axis=1)


def list_labellings(first_size, second_size):
    """Every assignment of batches to two series of these sizes."""
    batches = np.arange(first_size + second_size)
    return [np.isin(batches, x) for x in itertools.combinations(batches, second_size)]
