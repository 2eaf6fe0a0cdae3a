"""Generators of stationary series, for tests, benchmarks and experiments.

Each takes the number of steps first, and an `rng` that `numpy.random.default_rng` accepts.
"""

import math
from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._input.collection import Floats, Integers
from ._utils import validation

__all__ = ["ar", "garch", "hidden_markov", "markov", "rotation"]


def rotation(n: int, alpha: float = math.pi / 10, *, channels: int = 3, rng: Any = None) -> Floats:
    """Ryabko and Mary's rotation process, which is ergodic but not mixing.

    A point starts uniformly in [0, 1) and moves by `alpha`, modulo 1, at each step. Each channel is
    Gaussian with standard deviation 0.5, around 0 while the point is below 1/2 and else around 1.
    The result has shape (channels, n).

    >>> rotation(100, rng=0).shape
    (3, 100)
    """
    shape = validation.validate_integer("channels", channels), validation.validate_integer("n", n)
    alpha = validation.validate_number("alpha", alpha, -math.inf)
    generator = validation.make_generator(rng)
    upper = (generator.random() + alpha * np.arange(n)) % 1 >= 0.5
    return generator.normal(upper, 0.5, shape)


def ar(n: int, phi: ArrayLike = 0.5, *, unit_variance: bool = True, rng: Any = None) -> Floats:
    """A Gaussian autoregression, x[t] = phi[0] x[t-1] + phi[1] x[t-2] + ... + noise.

    The process has variance 1, so that two of them differ only in their dynamics; or, if not
    `unit_variance`, its noise has.

    >>> round(float(ar(100_000, [0.5, 0.3], rng=0).var()), 1)
    1.0
    """
    from scipy.linalg import solve_discrete_lyapunov
    from scipy.signal import lfilter, lfiltic

    validation.validate_integer("n", n)
    coefficients = np.atleast_1d(np.asarray(phi, dtype=float))
    if coefficients.ndim != 1 or not coefficients.size or not np.isfinite(coefficients).all():
        raise ValueError(f"phi must be a finite number or a sequence of them, not {phi!r}")
    order = len(coefficients)
    companion = np.vstack([coefficients, np.eye(order - 1, order)])
    if np.abs(np.linalg.eigvals(companion)).max() >= 1 - 1e-12:
        raise ValueError(f"phi={phi!r} gives no stationary process")
    covariance = solve_discrete_lyapunov(companion, np.diag(np.arange(order) == 0).astype(float))
    generator = validation.make_generator(rng)
    past = np.linalg.cholesky(covariance) @ generator.standard_normal(order)
    recursion = np.r_[1, -coefficients]
    series: Floats
    series, _ = lfilter(
        [1], recursion, generator.standard_normal(n), zi=lfiltic([1], recursion, past)
    )
    return series / math.sqrt(covariance[0, 0]) if unit_variance else series


def garch(n: int, alpha: float = 0.1, beta: float = 0.85, *, rng: Any = None) -> Floats:
    """A GARCH(1, 1) process of variance 1: uncorrelated values whose size clusters in time.

    The next variance is (1 - alpha - beta) + alpha x[t]^2 + beta times the current one.

    >>> garch(100, rng=0).shape
    (100,)
    """
    validation.validate_integer("n", n)
    persistence = validation.validate_number("alpha", alpha, closed=True)
    persistence += validation.validate_number("beta", beta, closed=True)
    if persistence >= 1:
        raise ValueError(f"alpha + beta must be below 1, not {persistence:g}")
    warm_up = min(int(20 / (1 - persistence)), 1_000_000)
    values = validation.make_generator(rng).standard_normal(warm_up + n).tolist()
    variance = 1.0
    for step, noise in enumerate(values):
        values[step] = noise * math.sqrt(variance)
        variance = 1 - persistence + alpha * values[step] ** 2 + beta * variance
    return np.array(values[warm_up:])


def markov(n: int, transition: ArrayLike, *, rng: Any = None) -> Integers:
    """The states 0, 1, ... of a Markov chain, started from a stationary distribution.

    `transition[i][j]` is the probability of going from state i to state j.

    >>> set(markov(100, [[0.9, 0.1], [0.2, 0.8]], rng=0).tolist())
    {0, 1}
    """
    validation.validate_integer("n", n)
    matrix = np.asarray(transition, dtype=float)
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"transition must be a square matrix, not of shape {matrix.shape}")
    if not ((matrix >= 0).all() and np.allclose(matrix.sum(axis=1), 1)):
        raise ValueError("each row of transition must hold probabilities that add up to 1")
    size = len(matrix)
    balance = np.vstack([matrix.T - np.eye(size), np.ones(size)])
    stationary = np.linalg.lstsq(balance, np.eye(size + 1)[size], rcond=None)[0]
    # The extra row is a state that only the first step leaves from.
    edges = np.vstack([matrix, stationary]).cumsum(axis=1)[:, :-1].tolist()
    state, states = size, []
    for draw in validation.make_generator(rng).random(n).tolist():
        state = bisect_right(edges[state], draw)
        states.append(state)
    return np.array(states, dtype=np.int64)


def hidden_markov(
    n: int, transition: ArrayLike, means: ArrayLike, scales: ArrayLike = 1.0, *, rng: Any = None
) -> Floats:
    """A Markov chain seen through Gaussian noise.

    `means` has shape (states,), or (states, channels) for a result of shape (channels, n).
    `scales` is the standard deviation: one value, or one per state.

    >>> hidden_markov(100, [[0.9, 0.1], [0.2, 0.8]], [[0, 0], [3, 1]], rng=0).shape
    (2, 100)
    """
    generator = validation.make_generator(rng)
    states = markov(n, transition, rng=generator)
    size = np.shape(transition)[0]
    centres, spreads = np.asarray(means, dtype=float), np.asarray(scales, dtype=float)
    if centres.ndim not in (1, 2) or len(centres) != size or not np.isfinite(centres).all():
        raise ValueError(f"means must have one finite value or row for each of {size} states")
    if spreads.shape not in ((), (size,)) or not (np.isfinite(spreads) & (spreads >= 0)).all():
        raise ValueError(f"scales must be one non-negative value, or one for each of {size} states")
    return generator.normal(centres[states].T, np.broadcast_to(spreads, size)[states])
