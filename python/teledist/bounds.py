"""The paper's finite-sample bounds, for halfspaces and geometrically mixing processes.

All assume that the beta-mixing coefficients obey beta(t) <= gamma^t, and return a probability that
is clipped at 1. They are rigorous and very loose: expect millions of steps before one is below 1.
`type_one_error` holds for any search. The others need exact terms, to a depth past which the
weights add up to at most half the deviation.

Each function takes `gamma`, `channels`, and `weights`: "geometric", "slow_geometric",
"inverse_square" or a finite sequence.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from . import _core
from ._options import Options
from ._utils import validation

__all__ = [
    "clustering_error",
    "delta",
    "deviation",
    "length_needed",
    "threshold_clustering_error",
    "type_one_error",
    "type_two_error",
]

_TOTALS = {"geometric": 1.0, "slow_geometric": 1.0, "inverse_square": math.pi**2 / 6}
_LONGEST = 10**18
Weights = str | Sequence[float]


def delta(
    epsilon: float, n: int, gamma: float, *, channels: int = 1, weights: Weights = "geometric"
) -> float:
    """The paper's Delta: the chance that one series misstates the weighted means by `epsilon`.

    >>> delta(0.0625, 10**7, 0.5) < 1e-6 < delta(0.0625, 10**6, 0.5)
    True
    """
    epsilon, n = (
        validation.validate_number("epsilon", epsilon),
        validation.validate_integer("n", n, 1, _LONGEST),
    )
    gamma, channels = (
        validation.validate_number("gamma", gamma, 0, 1, closed=True),
        validation.validate_integer("channels", channels),
    )
    if gamma == 1:
        raise ValueError("gamma must be below 1: without mixing there is no bound")
    if isinstance(weights, str) or callable(weights):
        validation.validate_choice("weights", weights, _TOTALS)
    listed = Options(weights=weights).get_weights(_core.MAX_DEPTH) or ()
    total = _TOTALS[weights] if isinstance(weights, str) else math.fsum(listed)
    tail, bound = total, 0.0
    for length, weight in enumerate(listed, 1):
        if tail <= 2 * epsilon or bound >= 1:
            break
        bound += _uniform_deviation(epsilon / total, n, length, channels, gamma)
        tail -= weight
    return min(bound, 1.0) if tail <= 2 * epsilon + 1e-15 * total else 1.0


def _uniform_deviation(size: float, steps: int, length: int, channels: int, gamma: float) -> float:
    """Bounds the chance that some halfspace's share of windows is off by more than `size`.

    The windows are dealt into t interleaved subsequences. Coupling makes each independent, at the
    price of the first term, and the Vapnik-Chervonenkis inequality gives the second.
    """
    windows, dimension = steps - length + 1, length * channels + 1
    most = windows // math.ceil(dimension / 2)
    if gamma > 0 and windows > 0:  # Wider spacing than this leaves nothing of the first term.
        most = min(most, length + math.ceil((math.log(windows) + 750) / -math.log(gamma)))
    if most < length:
        return 1.0
    last = most if gamma > 0 else length
    spacings = np.linspace(length, last, min(last - length + 1, 20_000)).round()
    samples = np.floor(windows / spacings)
    coupling = math.log(windows) + (spacings - length + 1) * (
        math.log(gamma) if gamma else -math.inf
    )
    growth = dimension * np.log(2 * math.e * (samples + 1) / dimension)
    chance = np.log(4 * spacings) + growth - samples * size**2 / 8
    return math.exp(min(np.logaddexp(coupling, chance).min(), 0))


def _sum(
    epsilon: float, lengths: Iterable[int], gamma: float, channels: int, weights: Weights
) -> float:
    values, repeats = np.unique(
        [validation.validate_integer("a length", n, 1, _LONGEST) for n in lengths],
        return_counts=True,
    )
    if not len(values):
        raise ValueError("lengths is empty")
    bounds = [delta(epsilon, n, gamma, channels=channels, weights=weights) for n in values]
    return min(1.0, float(repeats @ bounds))


def deviation(
    epsilon: float,
    n: int,
    m: int,
    gamma: float,
    *,
    channels: int = 1,
    weights: Weights = "geometric",
) -> float:
    """Lemma 2: the chance that the distance of series of `n` and `m` steps is off by `epsilon`."""
    return _sum(
        validation.validate_number("epsilon", epsilon) / 4, (n, m), gamma, channels, weights
    )


def type_one_error(
    epsilon: float,
    n: int,
    m: int,
    gamma: float,
    *,
    channels: int = 1,
    weights: Weights = "geometric",
) -> float:
    """Theorem 5: the chance that the threshold `epsilon` calls series of one law different."""
    return deviation(epsilon, n, m, gamma, channels=channels, weights=weights)


def type_two_error(
    epsilon: float,
    distance: float,
    n: int,
    m: int,
    gamma: float,
    *,
    channels: int = 1,
    weights: Weights = "geometric",
) -> float:
    """Theorem 5: the chance that the threshold `epsilon` misses laws that are `distance` apart."""
    margin = validation.validate_number(
        "distance", distance, closed=True
    ) - validation.validate_number("epsilon", epsilon)
    return deviation(margin, n, m, gamma, channels=channels, weights=weights) if margin > 0 else 1.0


def clustering_error(
    separation: float,
    lengths: Iterable[int],
    gamma: float,
    *,
    channels: int = 1,
    weights: Weights = "geometric",
) -> float:
    """Theorem 6: the chance that single linkage or farthest point misses the true clusters.

    `separation` is the smallest distance between two distinct laws.
    """
    return _sum(
        validation.validate_number("separation", separation) / 8, lengths, gamma, channels, weights
    )


def threshold_clustering_error(
    epsilon: float,
    separation: float,
    lengths: Iterable[int],
    gamma: float,
    *,
    channels: int = 1,
    weights: Weights = "geometric",
) -> float:
    """Theorem 7: the chance that joining series within `epsilon` misses the true clusters."""
    epsilon = validation.validate_number("epsilon", epsilon)
    margin = min(epsilon, validation.validate_number("separation", separation) - epsilon)
    return _sum(margin / 4, lengths, gamma, channels, weights) if margin > 0 else 1.0


def length_needed(
    error: float, epsilon: float, gamma: float, *, channels: int = 1, weights: Weights = "geometric"
) -> int:
    """The length of two series at which `deviation`, and so the type I error, falls to `error`.

    >>> f"{length_needed(0.05, 0.25, 0.5):.1e}"
    '3.5e+06'
    """
    error = validation.validate_number("error", error, 0, 1)

    def suffices(n: int) -> bool:
        return deviation(epsilon, n, n, gamma, channels=channels, weights=weights) <= error

    if not suffices(_LONGEST):
        raise ValueError(f"no length up to 10^18 bounds the error by {error} at epsilon={epsilon}")
    short, long = 0, _LONGEST
    while long - short > 1:
        middle = (short + long) // 2
        short, long = (short, middle) if suffices(middle) else (middle, long)
    return long
