"""FIR filters, and the generators of filter groups from which every filter bank is specified.

A generator takes the `FilterConstraints` of the series and a random generator. Data-dependent ones
also take a `PooledSample`. None reads a label.
"""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._input.collection import Collection, Floats
from .pooled_sample import PooledSample

# The number of taps of a short filter, unless the user gives a depth.
DEFAULT_FILTER_LENGTH = 4
# The bandwidth of a Hann taper of L steps, in cycles per L steps.
_HANN_BANDWIDTH = 1.5
# The tap spacings of short filters, about two per octave.
_DEFAULT_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# If windows of this length do not fit, all uniform band filters shrink by one factor, so groups
# of different lengths stay distinct.
_MAX_UNIFORM_BAND_LENGTH = 64
# Beyond this lag a random filter measures only what low-frequency bands measure better.
_MAX_DILATION = 256
# Differenced filters store the steps between their taps as zeros, so their lags stay short.
_MAX_DIFFERENCED_LAG = 12
# The most channels in a random mixture. With more, a change in one channel is diluted.
_MAX_MIXED_CHANNELS = 8
# The limit on depth times the number of lags, to which the number of filters is proportional.
_MAX_DEPTH_TIMES_LAGS = 2048
# The limits on the whitened filters of one bank, and on their coefficients in total.
_MAX_WHITENED_FILTERS, _MAX_COEFFICIENTS = 1 << 14, 1 << 21


class Filter(NamedTuple):
    """A FIR filter: the normal of a family of halfspaces. The core reads the first six fields."""

    normal: NDArray[np.float32]
    """The taps, for standardized values: a row for each of `channels`, and a column per step."""
    channels: tuple[int, ...]
    lag: int = 1
    """The spacing of the taps, in steps."""
    smoothing: int = 1
    """The length of the moving average that is applied first, a power of two."""
    magnitudes: bool = False
    """Whether the input is each value's absolute deviation from its channel's center."""
    units: str = "shared"
    """The standardization: pooled over all series ("shared"), or per series, with gross outliers
    trimmed ("typical") or kept ("classical")."""
    kind: str = "shape"
    band: tuple[float, float] = (math.nan, math.nan)
    """The passband, in cycles per step."""

    @property
    def length(self) -> int:
        """The number of taps per channel."""
        return int(self.normal.shape[1])

    @property
    def has_dc_gain(self) -> bool:
        """Whether the output depends on the mean of a channel, beyond rounding error."""
        sums: list[float] = list(map(sum, self.normal.tolist()))  # NumPy is slower at this size.
        return max(map(abs, sums)) > 1e-5

    @property
    def span(self) -> int:
        """The number of steps that a window covers."""
        return (self.length - 1) * self.lag + self.smoothing


@dataclass(frozen=True)
class FilterConstraints:
    """The dimensions of the series that the filters must fit, and the user's choices."""

    channels: int
    max_window_length: int
    """The most steps that a window may cover."""
    lags: tuple[int, ...] | None = None
    """The tap spacings of short filters, if the user chose them."""
    depth: int | None = None
    """The length of short filters, if the user chose it."""
    segment_length: int | None = None
    """The length of the segments that screening compares, if below `max_window_length`."""

    def __post_init__(self) -> None:
        check_filter_bank_size(self.depth or DEFAULT_FILTER_LENGTH, len(self.lags or [1]))

    @property
    def max_screened_length(self) -> int:
        """The most steps that the window of a screened filter may cover."""
        return min(self.max_window_length, self.segment_length or self.max_window_length) // 2

    def get_lags(self, length: int) -> list[int]:
        """The user's lags, or else the default ones at which a filter of `length` taps fits."""
        if self.lags:
            return list(self.lags)
        return [lag for lag in _DEFAULT_LAGS if (length - 1) * lag <= self.max_window_length]

    def sample_channels(self, count: int, rng: np.random.Generator) -> list[int]:
        """At most `count` distinct channels, in random order."""
        return list(rng.permutation(self.channels)[:count].tolist())


def get_max_window_length(collection: Collection, segment_length: int | None = None) -> int:
    """The most steps that a window may cover: half of the median gap-free run of `collection`.

    A procedure that must resolve shorter segments passes their `segment_length`.
    """
    run_length = collection.median_run_length
    return max(min(run_length, run_length if segment_length is None else segment_length) // 2, 1)


def check_filter_bank_size(
    depth: int, lag_count: int, whitened_count: int = 0, channels: int = 1
) -> None:
    """Raise ValueError if filters of `depth` taps at `lag_count` lags would take gigabytes.

    `whitened_count` is the number of whitened filters per lag and per length up to `depth`.
    """
    max_depth = _MAX_DEPTH_TIMES_LAGS // lag_count
    if whitened_count:
        per_step = whitened_count * lag_count * min(channels, _MAX_MIXED_CHANNELS)
        max_depth = min(
            _MAX_WHITENED_FILTERS // (whitened_count * lag_count),
            math.isqrt(2 * _MAX_COEFFICIENTS // per_step),
        )
    if depth > max_depth:
        remedies = ["fewer lags"] * (lag_count > 1)
        remedies += [f"a depth of at most {max_depth:,}"] * (max_depth > 0)
        raise ValueError(
            f"depth {depth:,} at {lag_count:,} lag(s) needs too large a filter bank. "
            f"Give {', or '.join(remedies)}. A few widely spaced lags, such as (1, 8, 64), cover "
            "long windows at little cost"
        )


@lru_cache(256)
def get_spaced_indices(size: int, max_count: int) -> list[int]:
    """At most `max_count` evenly spaced indices below `size`. The list is cached: do not edit."""
    return list(np.linspace(0, size - 1, min(size, max_count)).round().astype(int).tolist())


def _as_taps(values: ArrayLike) -> NDArray[np.float32]:
    return np.array(values, np.float32, ndmin=2)


def _floor_power_of_two(value: float) -> int:
    return 1 << max(int(value), 1).bit_length() - 1


@lru_cache(4096)
def make_band_filter(channel: int, period: float, cycles: float, phase: float = 0.0) -> Filter:
    """A band-pass filter: a Hann-tapered sinusoid of `cycles` periods.

    It has a tap every third of a period, after a moving average of about that length, which
    suppresses aliasing.
    """
    lag = max(int(period / 3), 1)
    smoothing = _floor_power_of_two(1.5 * lag)
    length = max((round(cycles * period) - smoothing) // lag + 1, 2)
    steps = np.arange(length)
    taper = np.sin(np.pi * (steps + 0.5) / length) ** 2
    wave = np.cos(2 * np.pi * ((steps - (length - 1) / 2) * lag / period + phase)) * taper
    if period < 2.1 or length < 4:  # Here the sinusoid would vanish at some phases.
        wave = (-1.0) ** steps * taper
    half_width = _HANN_BANDWIDTH / 2 / cycles
    passband = max(1 - half_width, 0) / period, min((1 + half_width) / period, 0.5)
    taps = _as_taps(wave - taper * (wave.sum() / taper.sum()))
    return Filter(taps, (channel,), lag, smoothing, kind="rhythm", band=passband)


@lru_cache(4096)
def make_pair_filters(leader: int, follower: int, lag: int) -> tuple[Filter, Filter]:
    """The sum and the difference of two values, whose variances give their correlation at `lag`."""
    if leader == follower:
        taps, channels, kind = ([1, 1], [1, -1]), (leader,), "rhythm"
    else:
        both = ([[1, 0], [0, 1]], [[1, 0], [0, -1]]) if lag else ([[1], [1]], [[1], [-1]])
        taps, channels, kind = both, (leader, follower), "coupling"  # type: ignore[assignment]
    added, subtracted = (Filter(_as_taps(x), channels, max(lag, 1), kind=kind) for x in taps)
    return added, subtracted


def make_identity_filters(
    constraints: FilterConstraints, rng: np.random.Generator, min_count: int = 1
) -> list[Filter]:
    """The values of each channel, repeated up to `min_count` filters for staggered thresholds."""
    channels = list(range(constraints.channels)) * math.ceil(min_count / constraints.channels)
    return [Filter(_as_taps(1), (channel,), kind="level") for channel in channels]


def make_uniform_band_filters(
    constraints: FilterConstraints, rng: np.random.Generator, length: int, channel_count: int
) -> list[Filter]:
    """Bands of equal width over all frequencies, from filters of `length` steps if those fit."""
    fitting_length = constraints.max_window_length * length / _MAX_UNIFORM_BAND_LENGTH
    length = min(length, _floor_power_of_two(fitting_length))
    if length < 2:
        return []
    return [
        make_band_filter(channel, length / cycles, cycles, rng.random())
        for cycles in np.arange(0.5, length / 2).tolist()
        for channel in constraints.sample_channels(channel_count, rng)
    ]


def make_octave_band_filters(
    constraints: FilterConstraints,
    rng: np.random.Generator,
    min_period: float,
    bands_per_octave: float,
    cycles: float,
    channel_count: int,
) -> list[Filter]:
    """Constant-Q bands from `min_period` up, while they span at most half the longest window."""
    max_period = constraints.max_window_length / 2 / cycles
    last_index = math.floor(bands_per_octave * math.log2(max(max_period / min_period, 1e-9)))
    return [
        make_band_filter(
            channel, min_period * 2 ** (index / bands_per_octave), cycles, 0.25 * (index % 2)
        )
        for index in range(last_index + 1)
        for channel in constraints.sample_channels(channel_count, rng)
    ]


def make_random_filters(
    constraints: FilterConstraints, rng: np.random.Generator, count: int, length: int | None = None
) -> list[Filter]:
    """Random filters without DC gain, `count` per lag. Half of them mix a few channels."""
    length = length or constraints.depth or DEFAULT_FILTER_LENGTH
    filters = []
    for lag in constraints.get_lags(length) if length > 1 else []:
        taps = rng.standard_normal((count * min(constraints.channels, 2), length))
        taps -= taps.mean(axis=1, keepdims=True)
        candidates = constraints.sample_channels(_MAX_MIXED_CHANNELS, rng)
        mixed = (rng.random((len(taps), len(candidates))) < 2 / len(candidates)) & (
            rng.random((len(taps), 1)) < 0.5
        )
        signs = mixed * rng.choice([-1.0, 1.0], mixed.shape)
        signs[np.arange(len(taps)), np.arange(len(taps)) % len(candidates)] = 1
        normals = (signs[:, :, None] * taps[:, None]).astype(np.float32)
        for normal, used in zip(normals, signs != 0, strict=True):
            channels = tuple(itertools.compress(candidates, used.tolist()))
            kind = "coupling" if len(channels) > 1 else "shape"
            filters.append(Filter(normal[used], channels, lag, kind=kind))
    return filters


def make_differenced_random_filters(
    constraints: FilterConstraints, rng: np.random.Generator, count: int, length: int
) -> list[Filter]:
    """Random filters of the first differences, `count` per short lag.

    They measure high-frequency structure, which low frequencies mask in a smooth series.
    """
    filters = []
    for lag in (x for x in constraints.get_lags(length + 1) if x <= _MAX_DIFFERENCED_LAG):
        taps = rng.standard_normal((count, length))
        taps -= taps.mean(axis=1, keepdims=True)
        normals = np.zeros((count, (length - 1) * lag + 2))
        normals[:, 1::lag] += taps
        normals[:, :-1:lag] -= taps
        channels = itertools.cycle(constraints.sample_channels(count, rng))
        filters += [Filter(_as_taps(normal), (next(channels),)) for normal in normals]
    return filters


def make_dilated_random_filters(
    constraints: FilterConstraints, rng: np.random.Generator, count: int, max_lag_ratio: float
) -> list[Filter]:
    """Random filters of 3, 5 and 9 taps without DC gain, `count` of each at eight lags.

    The lags grow geometrically, up to `max_lag_ratio` times the longest window.
    """
    max_lag = min(max(max_lag_ratio * constraints.max_window_length, 1), _MAX_DILATION)
    lags = np.resize(
        constraints.lags or np.unique(np.geomspace(1, max_lag, 8).round().astype(int)), 8
    ).tolist()
    lengths = [constraints.depth] * 3 if constraints.depth else [3, 5, 9]
    filters: list[Filter] = []
    for lag, length, _ in itertools.product(lags, lengths, range(count)):
        taps = rng.standard_normal(length)
        normal = _as_taps(taps - taps.mean() * (length > 1))
        filters.append(Filter(normal, (len(filters) % constraints.channels,), lag))
    return filters


def make_lag_pair_filters(
    constraints: FilterConstraints, rng: np.random.Generator, lag: int
) -> list[Filter]:
    """In each channel, the sum and the difference of two values `lag` steps apart."""
    channels = range(constraints.channels if lag < constraints.max_window_length else 0)
    return [x for channel in channels for x in make_pair_filters(channel, channel, lag)]


def make_cross_channel_filters(
    constraints: FilterConstraints, rng: np.random.Generator, lag: int, pair_count: int
) -> list[Filter]:
    """Pair filters at `lag` for up to `pair_count` pairs of channels, neighbours first."""
    count = constraints.channels if lag < constraints.max_window_length else 0
    pairs = ((a, a + step) for step in range(1, count) for a in range(count - step))
    return [
        x
        for a, b in itertools.islice(pairs, pair_count)
        for leader, follower in [(a, b), (b, a)][: 1 + (lag > 0)]
        for x in make_pair_filters(leader, follower, lag)
    ]


def make_magnitude_filters(
    constraints: FilterConstraints, rng: np.random.Generator, length: int, lag: int
) -> list[Filter]:
    """In each channel, the sum of `length` absolute deviations, or one if those do not fit."""
    taps = _as_taps(np.ones(length if (length - 1) * lag < constraints.max_window_length else 1))
    return [
        Filter(taps, (channel,), lag, magnitudes=True, kind="spread")
        for channel in range(constraints.channels)
    ]


def make_difference_filters(
    constraints: FilterConstraints, rng: np.random.Generator, lag_count: int, channel_count: int
) -> list[Filter]:
    """The differences at the first `lag_count` lags."""
    lags = constraints.get_lags(2)[:lag_count] if constraints.depth != 1 else []
    return [
        make_pair_filters(channel, channel, lag)[1]
        for lag in lags
        for channel in constraints.sample_channels(channel_count, rng)
    ]


def make_envelope_filters(
    constraints: FilterConstraints, rng: np.random.Generator, channel_count: int
) -> list[Filter]:
    """The local mean, slope and curvature of the absolute deviations."""
    return [
        Filter(_as_taps(taps), (channel,), lag, magnitudes=True, kind="spread")
        for lag in constraints.get_lags(4)[::2]
        for taps in ([1, 1, 1, 1], [1, 1, -1, -1], [1, -1, -1, 1])
        for channel in constraints.sample_channels(channel_count, rng)
    ]


def make_whitened_filters(
    constraints: FilterConstraints,
    rng: np.random.Generator,
    pool: PooledSample,
    length: int,
    lag: int,
    count: int,
) -> list[Filter]:
    """Principal axes of the windows, then filters that are isotropic in the whitened space."""
    channels = tuple(sorted(constraints.sample_channels(_MAX_MIXED_CHANNELS, rng)))
    variances, axes = _compute_principal_axes(pool.sample_windows(channels, length, lag))
    kept = axes[get_spaced_indices(len(axes), count // 2)]
    mixtures = rng.standard_normal((count - len(kept), len(axes)))
    # The floor prevents amplifying rounding error along axes without variance.
    mixtures /= np.sqrt(variances + 1e-6 * variances[0] + 1e-12)
    mixtures /= np.sqrt(np.square(mixtures).sum(axis=1, keepdims=True))
    normals = np.concatenate([kept, mixtures @ axes], dtype=np.float32)
    kind = "coupling" if len(channels) > 1 else "shape"
    return [Filter(x, channels, lag, kind=kind) for x in normals.reshape(count, -1, length)]


def _compute_principal_axes(windows: Floats) -> tuple[Floats, Floats]:
    """The variances, in descending order, and the principal axes of the columns of `windows`."""
    # A window with a value beyond 4 is scaled down as a whole, since clipping would distort it.
    bounded = np.abs(windows)
    np.multiply(windows, 4 / bounded.max(axis=0, initial=4), out=bounded)
    bounded -= bounded.sum(axis=1, keepdims=True) / bounded.shape[1]
    variances, axes = np.linalg.eigh(bounded @ bounded.T / bounded.shape[1])
    axes = axes.T[::-1]
    # Fix the eigenvector signs, which eigh leaves unspecified.
    axes *= np.where(axes @ np.cos(np.arange(len(axes))) < 0, -1, 1)[:, None]
    return np.maximum(variances[::-1], 0), axes


def make_single_step_filters(
    constraints: FilterConstraints, rng: np.random.Generator, pool: PooledSample, count: int
) -> list[Filter]:
    """The values of each channel, and `count` whitened filters across the channels of one step."""
    filters = make_identity_filters(constraints, rng)
    if constraints.channels > 1:
        filters += make_whitened_filters(constraints, rng, pool, 1, 1, count)
    return filters


def make_multiscale_whitened_filters(
    constraints: FilterConstraints,
    rng: np.random.Generator,
    pool: PooledSample,
    lengths: tuple[int, ...],
    count: int,
) -> list[Filter]:
    """`count` whitened filters for each of `lengths`, at every second lag."""
    return [
        whitened
        for length in lengths
        for lag in constraints.get_lags(length)[::2]
        for whitened in make_whitened_filters(constraints, rng, pool, length, lag, count)
    ]


def make_screened_pair_filters(
    constraints: FilterConstraints, pool: PooledSample, max_count: int
) -> list[Filter]:
    """Pair filters for the lagged correlations that vary most between the segments of `pool`."""
    pairs = pool.screen_correlations(constraints.max_screened_length, max_count)
    return [x for pair in pairs for x in make_pair_filters(*pair)]


def make_screened_band_filters(
    constraints: FilterConstraints, pool: PooledSample, max_count: int
) -> list[Filter]:
    """Band filters for the bands whose power varies most between the segments of `pool`."""
    bands = pool.screen_bands(constraints.max_screened_length, max_count)
    return [make_band_filter(*band) for band in bands]


# The data-dependent generators. Those that screen take no random generator.
WHITENING_GENERATORS = (
    make_whitened_filters,
    make_single_step_filters,
    make_multiscale_whitened_filters,
)
SCREENING_GENERATORS = (make_screened_pair_filters, make_screened_band_filters)
