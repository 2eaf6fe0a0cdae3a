"""Slow, obvious twins of the fast paths."""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from operator import mul

import numpy as np


def windows(x, k, lag=1):
    """All windows of a series that span no gap, in shape (windows, channels, k)."""
    x = np.atleast_2d(np.asarray(x, dtype=float))
    count = x.shape[1] - (k - 1) * lag
    stacked = np.stack([x[:, step * lag : step * lag + count].T for step in range(k)], axis=-1)
    broken = np.zeros(count, bool)
    for gap in np.flatnonzero(np.isnan(x).any(axis=0)):
        broken[max(0, gap - (k - 1) * lag) : gap + 1] = True
    return stacked[~broken]


def flat_windows(x, k, lag=1):
    stacked = windows(x, k, lag)
    return stacked.reshape(len(stacked), -1)


def signed_gap(witness, x, y, lag=1):
    """The share of x's windows in a halfspace less that of y's."""
    shares = []
    for series in (x, y):
        scores = (windows(series, witness.normal.shape[1], lag) * witness.normal).sum(axis=(1, 2))
        shares.append(Fraction(int((scores > witness.offset).sum()), len(scores)))
    return float(shares[0] - shares[1])


def best_cut(a, b):
    """The largest gap between the distribution functions of two sets of scores."""
    thresholds = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(s), thresholds, "right") / len(s) for s in (a, b)]
    return np.abs(below[0] - below[1]).max()


def best_halfplane(a, b):
    """The supremum over halfplanes, by turning a line about each distinct point."""
    points, index = np.unique(np.vstack([a, b]), axis=0, return_inverse=True)
    weights = np.bincount(index.ravel(), np.r_[np.full(len(a), len(b)), np.full(len(b), -len(a))])
    best = 0
    for pivot, point in enumerate(points):
        # The points are in lexicographic order, so those after the pivot lie to its right.
        others = np.arange(len(points)) != pivot
        right = (np.arange(len(points)) > pivot)[others]
        run, rise = (points[others] - point).T
        with np.errstate(divide="ignore"):
            slopes = np.where(run == 0, np.inf, rise / run)
        order = np.argsort(slopes)
        change = np.where(right, -1, 1) * weights[others]
        above = weights[others][right].sum() + np.cumsum(change[order])
        above = above[slopes[order] != np.r_[slopes[order][1:], np.nan]]
        best = np.abs(np.r_[best, above, above + weights[pivot]]).max()
    return best / (len(a) * len(b))


def exact_supremum(a, b):
    """The largest gap of any halfspace, times both counts, in exact arithmetic.

    It tries every hyperplane spanned by points, and then, recursively, the points on it.
    """
    weights = Counter()
    for points, weight in ((a, len(b)), (b, -len(a))):
        for point in points.tolist():
            weights[tuple(map(Fraction, point))] += weight
    scale = max(value.denominator for point in weights for value in point)
    return _best_region({tuple(int(v * scale) for v in p): w for p, w in weights.items()})


def _best_region(weights):
    best = max(0, sum(weights.values()))
    dimension = len(next(iter(weights)))
    if dimension == 0:
        return best
    planes = set()
    # Extra corners span hyperplanes where the points themselves are too flat to.
    first = next(iter(weights))
    extra = [tuple(v + (i == j) for j, v in enumerate(first)) for i in range(dimension)]
    for origin, *others in combinations([*weights, *extra], dimension):
        normal = _normal([[v - o for v, o in zip(p, origin, strict=True)] for p in others])
        if not any(normal):
            continue
        scores = [sum(map(mul, normal, point, strict=True)) for point in weights]
        level = sum(map(mul, normal, origin, strict=True))
        signs = tuple((score > level) - (score < level) for score in scores)
        if signs in planes:
            continue
        planes.add(signs)
        axis = next(j for j, value in enumerate(normal) if value)
        sides = {-1: {}, 0: {}, 1: {}}
        for (point, weight), sign in zip(weights.items(), signs, strict=True):
            sides[sign][point if sign else point[:axis] + point[axis + 1 :]] = weight
        outside = max(sum(sides[sign].values()) for sign in (-1, 1))
        if outside + sum(max(0, weight) for weight in sides[0].values()) > best:
            best = max(best, outside + (_best_region(sides[0]) if sides[0] else 0))
    return best


def _normal(edges):
    if not edges:
        return (1,)
    if len(edges) == 1:
        return (-edges[0][1], edges[0][0])
    u, v = edges
    return tuple(
        u[(j + 1) % 3] * v[(j + 2) % 3] - u[(j + 2) % 3] * v[(j + 1) % 3] for j in range(3)
    )


def distributional(x, y, k, levels, lag=1):
    """A term of the paper's Definition 4, on its literal grid."""
    a, b = flat_windows(x, k, lag), flat_windows(y, k, lag)
    shares = np.r_[np.full(len(a), 1 / len(a)), np.full(len(b), -1 / len(b))]
    total = 0.0
    for level in range(1, levels + 1):
        _, cells = np.unique(np.floor(level * np.vstack([a, b])) + 0.0, axis=0, return_inverse=True)
        total += 2.0**-level * np.abs(np.bincount(cells.ravel(), shares)).sum()
    return total
