"""Processes on which the tests must keep their level, and pairs that they must tell apart."""

import math

import numpy as np
from families import skewed_ar
from scipy.signal import butter, fftconvolve, lfilter, sosfilt

from teledist import processes


def ar(phi, shift=0.0):
    return lambda n, rng: processes.ar(n, phi, rng=rng) + shift


def seasonal(period):
    """A sinusoid in noise, from a random step. Any other phase would be another ergodic law."""

    def make(n, rng):
        steps = np.arange(n) + rng.integers(10**6)
        return 2 * np.sin(2 * np.pi * steps / period + 1) + rng.normal(size=n)

    return make


def var(n, rng):
    """Three channels whose modes decay at 0.8, 0.5 and -0.4, mixed."""
    modes = [lfilter([1], [1, -phi], rng.normal(size=n + 100))[100:] for phi in (0.8, 0.5, -0.4)]
    return np.array([[1, 0.5, 0], [0.3, 1, 0.4], [-0.5, 0.2, 1]]) @ modes


def arfima(n, rng, d=0.3):
    lags = np.arange(1, 20 * n)
    weights = np.r_[1, np.cumprod((lags - 1 + d) / lags)]
    return fftconvolve(rng.normal(size=21 * n - 1), weights, "valid")


def rotation(turn=0.0, channels=3):
    return lambda n, rng: processes.rotation(n, (math.pi + turn) / 10, channels=channels, rng=rng)


def garch(n, rng):
    return processes.garch(n, rng=rng)


NULLS = {
    "i.i.d.": lambda n, rng: rng.normal(size=n),
    "AR(0.5)": ar(0.5),
    "AR(0.9)": ar(0.9),
    "AR(-0.8)": ar(-0.8),
    "GARCH": garch,
    "sticky chain": lambda n, rng: processes.markov(n, [[0.95, 0.05], [0.05, 0.95]], rng=rng),
    "t(2)": lambda n, rng: rng.standard_t(2, n),
    "rotation": rotation(),
    "VAR, three channels": var,
}

# Two laws, their length, and the power that the test must have.
ALTERNATIVES = {
    "AR(0.3), AR(0.5)": (ar(0.3), ar(0.5), 1000, 0.70),
    "time reversal": (skewed_ar, lambda n, rng: skewed_ar(n, rng)[::-1], 1000, 0.95),
    "rotation, one channel": (rotation(0, 1), rotation(0.4, 1), 1000, 0.55),
    "shift of 0.2 sd": (ar(0.5), ar(0.5, 0.2), 1000, 0.45),
    "GARCH, its i.i.d. twin": (garch, lambda n, rng: rng.permutation(garch(n, rng)), 5000, 0.20),
}


def white(channels=1):
    return lambda n, rng: rng.normal(size=(channels, n)).squeeze()


def tone(period, amplitude=1.0):
    """A sinusoid of random phase in white noise, with unit variance."""

    def make(n, rng):
        phases = 2 * np.pi * (rng.random() + np.arange(n) / period)
        return (amplitude * np.sin(phases) + rng.normal(size=n)) / math.hypot(1, amplitude / 2**0.5)

    return make


def echo(lag):
    def make(n, rng):
        source = rng.normal(size=lag + n)
        return (source[lag:] + 0.8 * source[:n]) / math.hypot(1, 0.8)

    return make


def follower(channels, lag):
    """White channels, the last of which repeats another with a correlation of 0.9."""

    def make(n, rng):
        x = rng.normal(size=(channels, lag + n))
        x[-1, lag:] = 0.9 * x[channels // 3, :n] + 0.19**0.5 * x[-1, lag:]
        return x[:, lag:]

    return make


def spikes(n, rng):
    return rng.normal(size=n) + 20 * (rng.random(n) < 0.005)


def among(channels, law):
    """One channel of a law, in the middle of white ones."""
    return lambda n, rng: np.insert(white(channels - 1)(n, rng), channels // 2, law(n, rng), axis=0)


# Two laws each, whose values are alike or nearly so, and which 5,000 steps tell apart with ease.
DIFFERENCES = {
    "period 100 or 200": (tone(100), tone(200)),
    "period 200 or 400": (tone(200), tone(400)),
    "period 20 or 22": (tone(20, 0.7), tone(22, 0.7)),
    "weak peak": (white(), tone(10, 0.4)),
    "echo at lag 20": (white(), echo(20)),
    "2 channels, lag 3": (white(2), follower(2, 3)),
    "2 channels, lag 10": (white(2), follower(2, 10)),
    "32 channels, lag 0": (white(32), follower(32, 0)),
    "32 channels, lag 1": (white(32), follower(32, 1)),
    "rare spikes": (white(), spikes),
}
# Their like, with other periods, lags and numbers of channels.
MORE_DIFFERENCES = {
    "period 500 or 900": (tone(500), tone(900)),
    "period 50 or 54": (tone(50, 0.7), tone(54, 0.7)),
    "weak peak at period 37": (white(), tone(37, 0.4)),
    "echo at lag 77": (white(), echo(77)),
    "8 channels, lag 45": (white(8), follower(8, 45)),
    "128 channels, lag 13": (white(128), follower(128, 13)),
    "weak peak in 1 of 32": (white(32), among(32, tone(10, 0.4))),
    "spikes in 1 of 32": (white(32), among(32, spikes)),
}


def band_passed(low, high, rate=500):
    sections = butter(4, [low, high], "bandpass", fs=rate, output="sos")
    return lambda n, rng: sosfilt(sections, rng.normal(size=5000 + n))[5000:]


def resonant(period, radius):
    poles = [1, -2 * radius * math.cos(2 * math.pi / period), radius**2]
    return lambda n, rng: lfilter([1], poles, rng.normal(size=4000 + n))[4000:]


def switching(dwell):
    """Two white channels whose correlation of 0.8 changes its sign at random."""

    def make(n, rng):
        x, flips = rng.normal(size=(2, n)), rng.integers(2) + (rng.random(n) < 1 / dwell).cumsum()
        return np.array([x[0], 0.8 * (1 - 2 * (flips % 2)) * x[0] + 0.6 * x[1]])

    return make


def pink(n, rng):
    """A piece of a longer 1/f noise, under white noise of the same variance."""
    frequencies = np.maximum(np.arange(4 * n + 1), 1)
    slow = np.fft.irfft([1, 1j] @ rng.normal(size=(2, len(frequencies))) / np.sqrt(frequencies))
    return slow[:n] / slow.std() + rng.normal(size=n)


# Stationary laws with a memory that their values hide: a slow envelope, level or volatility.
SLOW_NULLS = {
    "8-12 Hz at 500 Hz": band_passed(8, 12),
    "9-11 Hz at 500 Hz": band_passed(9, 11),
    "resonance, period 25": resonant(25, 0.99),
    "resonance, period 10": resonant(10, 0.995),
    "white over a slow level": lambda n, rng: rng.normal(size=n) + 0.2 * ar(0.99)(n, rng),
    "season over a slow level": lambda n, rng: 2 * tone(24, 3)(n, rng) + ar(0.98)(n, rng),
    "weak stochastic volatility": lambda n, rng: (
        rng.normal(size=n) * np.exp(0.15 * ar(0.99)(n, rng))
    ),
}


def walk(channels=1):
    return lambda n, rng: white(channels)(n, rng).cumsum(axis=-1)


def with_gaps(law, share):
    return lambda n, rng: np.where(rng.random(n) < share, np.nan, law(n, rng))


# Linear laws that swing only a few times in some hundred steps.
SWINGING = {
    "random walk": walk(),
    "three random walks": walk(3),
    "random walk with gaps": with_gaps(walk(), 0.05),
    "random walk among white channels": among(3, walk()),
    "9-11 Hz at 500 Hz": band_passed(9, 11),
    "1-4 Hz at 250 Hz": band_passed(1, 4, 250),
    "resonance, period 10": resonant(10, 0.995),
    "resonance under noise": lambda n, rng: resonant(10, 0.995)(n, rng) + 4 * white()(n, rng),
}


def staircase(levels, lengths, noise=None):
    """A function of rng that gives a series with these levels under noise, and its changes."""

    def make(rng):
        steps = lengths(rng) if callable(lengths) else lengths
        return np.repeat(levels, steps) + (noise or white())(sum(steps), rng), np.cumsum(steps)[:-1]

    return make


def _beside_a_slow_channel(rng):
    x, changes = staircase([0, 50, 0], [600, 400, 200])(rng)
    return np.array([x, ar(0.99)(1200, rng)]), changes


# Jumps that anyone sees in a plot.
JUMPS = {
    "thirty jumps": staircase(np.arange(31) % 2 * 5, lambda rng: rng.integers(150, 450, 31)),
    "short segments": staircase([0, 3, 7, 1, 5, 0, 4], [120, 80, 20, 50, 30, 60, 40]),
    "two pulses": staircase([0, 20, 0, 20, 0], [1250, 100, 2150, 100, 1400]),
    "a transient": staircase([0, 10, 0], [5000, 50, 4950]),
    "near the end": staircase([0, 10], [2980, 20]),
    "120 steps": staircase([0, 50], [70, 50]),
    "35 steps": staircase([40, 90], [21, 14]),
    "under slow noise": staircase([0, 50, 0], [600, 400, 200], ar(0.95)),
    "beside a slow channel": _beside_a_slow_channel,
}


def regimes(makers, steps):
    """A function of rng that gives these laws one after another, and the changes."""
    changes = steps * np.arange(1, len(makers))
    return lambda rng: (np.hstack([make(steps, rng) for make in makers]), changes)


# Changes that only a test finds, and how closely each must be placed.
REGIMES = {
    "AR(0.2), AR(0.7), AR(0.2)": (regimes([ar(0.2), ar(0.7), ar(0.2)], 2000), 100),
    "nine shifts of 1 sd": (regimes([ar(0), ar(0, 1)] * 5, 300), 30),
    "AR(0) and AR(0.6), seven changes": (regimes([ar(0), ar(0.6)] * 4, 600), 100),
    **{name: (regimes(pair, 5000), 500) for name, pair in DIFFERENCES.items()},
}
