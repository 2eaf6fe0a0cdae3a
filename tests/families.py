"""Pairs of one-channel series that are hard for a halfspace search in different ways."""

import math

import numpy as np

from teledist import processes


def skewed_ar(n, rng):
    """An AR(0.5) with exponential noise, which looks different backwards."""
    return np.convolve(rng.exponential(size=n + 39) - 1, 0.5 ** np.arange(40), "valid")


def logistic_map(n, rng):
    values = [rng.uniform(0.1, 0.9)]
    for _ in range(n + 49):
        values.append(3.99 * values[-1] * (1 - values[-1]))
    return np.array(values[50:])


def with_outliers(x, rng):
    x[rng.choice(len(x), 3, replace=False)] = rng.choice([-1, 1], 3) * 10 ** rng.uniform(3, 6, 3)
    return x


def against_shuffle(x, rng):
    return x, rng.permutation(x)


def cauchy_ar(n, phi, rng):
    return np.convolve(rng.standard_cauchy(n + 39), (1 - phi) * phi ** np.arange(40), "valid")


def chains(n, rng):
    states = rng.integers(2, 6)
    return [processes.markov(n, rng.dirichlet([3] * states, states), rng=rng) for _ in range(2)]


def ar_pair(n, rng):
    return [processes.ar(n, phi, rng=rng) for phi in rng.choice([0, 0.3, 0.5, 0.9], 2, False)]


FAMILIES = {
    "AR, equal variance": ar_pair,
    "log-normal AR": lambda n, rng: [np.exp(2 * x) for x in ar_pair(n, rng)],
    "mean shift": lambda n, rng: [processes.ar(n, 0.5, rng=rng) + shift for shift in (0, 0.3)],
    "rotation": lambda n, rng: [
        processes.rotation(n, (math.pi + turn) / 10, channels=1, rng=rng)[0] for turn in (0, 0.4)
    ],
    "time reversal": lambda n, rng: (skewed_ar(n, rng), skewed_ar(n, rng)[::-1]),
    "GARCH, shuffled": lambda n, rng: against_shuffle(processes.garch(n, rng=rng), rng),
    "chaotic map, shuffled": lambda n, rng: against_shuffle(logistic_map(n, rng), rng),
    "Cauchy noise": lambda n, rng: [cauchy_ar(n, phi, rng) for phi in (0, rng.choice([0, 0.5]))],
    "huge outliers": lambda n, rng: [with_outliers(x, rng) for x in ar_pair(n, rng)],
    "discrete chains": chains,
    "one law": lambda n, rng: [processes.ar(n, 0.5, rng=rng) for _ in range(2)],
}
