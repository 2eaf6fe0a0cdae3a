"""Which series share steps, as sliding windows of one recording do."""

from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from .._input.collection import Collection, Floats, Integers

# A fingerprint covers this many changes of value. Two binary series share one by chance at about
# one position in 2^24, which only leaves one more series out.
_SHINGLE_LENGTH = 12
# Ratios of changes are rounded to this many levels, so that rescaling a series keeps them.
_LEVEL_COUNT = 256
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def hash_series(series: Collection) -> Integers:
    """Return a 64-bit hash of each series. Model files hold these."""
    return np.frombuffer(b"".join(sha256(x.data).digest()[:8] for x in series), "<i8").copy()


def find_overlaps(series: Collection) -> list[Integers]:
    """Return for each series the indices of the others that hold its start, or start within it."""
    shingles = [_hash_shingles(values) for values in series]
    owners = np.array([index for index, x in enumerate(shingles) if len(x)], np.int64)
    heads = np.array([shingles[index][0] for index in owners], np.uint64)
    order = np.argsort(heads)
    owners, heads = owners[order], heads[order]
    # A table of the heads' top bits rules out most shingles faster than a search does.
    is_possible = np.zeros(1 << 22, bool)
    is_possible[heads >> 42] = True
    overlaps: list[set[int]] = [set() for _ in shingles]
    for index, own in enumerate(shingles):
        keys, counts = np.unique(own[is_possible[own >> 42]], return_counts=True)
        # A periodic series repeats its shingles, so they do not show where it was cut from.
        keys = keys[counts == 1]
        for start, stop in zip(
            heads.searchsorted(keys), heads.searchsorted(keys, "right"), strict=True
        ):
            for other in owners[start:stop].tolist():
                overlaps[index].add(other)
                overlaps[other].add(index)
    return [np.array(sorted(x - {index}), np.int64) for index, x in enumerate(overlaps)]


def _hash_shingles(values: Floats) -> NDArray[np.uint64]:
    """Hash each run of changes of the first channel that has enough, up to shift and scale."""
    for channel in values:
        changes = np.diff(channel / 4)
        steps = np.flatnonzero(np.abs(changes) > 0)
        if len(steps) > _SHINGLE_LENGTH:
            changes = changes[steps]
            # The offset keeps the simple ratios of integers away from a rounding boundary.
            ratios = changes[1:] / (np.abs(changes[1:]) + np.abs(changes[:-1]))
            levels = ((ratios + 1) * _LEVEL_COUNT + 0.37).astype(np.int64)
            keys = (levels + 4 * _LEVEL_COUNT * np.diff(steps)).astype(np.uint64)
            factors = np.full(_SHINGLE_LENGTH, _HASH_FACTOR).cumprod()
            return np.convolve(keys, factors, "valid")
    return np.empty(0, np.uint64)
