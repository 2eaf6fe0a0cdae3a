"""One series in pieces."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .collection import Collection, Integers, TimeIndex
from .containers import is_missing, is_mne
from .recording import Recording


class Pieces:
    """One series in pieces, such as epochs or trials. No window spans two of them.

    It goes wherever a series does, and equals the pieces joined by gaps. Step numbers in results
    count the pieces end to end.

    Parameters
    ----------
    pieces : collection
        A list of series of any lengths, an array of shape (epochs, time) or (epochs, channels,
        time), MNE's `Epochs`, or any other collection. It is read with the call's `time_axis`.

    Examples
    --------
    >>> import teledist as td
    >>> epochs = td.processes.ar(1000, 0.6, rng=0).reshape(10, 100)
    >>> td.Pieces(epochs)
    Pieces(<ndarray of length 10>)
    """

    def __init__(self, pieces: Any) -> None:
        if isinstance(pieces, (str, bytes)) or not (isinstance(pieces, Iterable) or is_mne(pieces)):
            raise TypeError(f"pieces must be an array or a list, not {type(pieces).__name__}")
        # A generator could be read only once. Epochs are their own iterator.
        is_iterator = isinstance(pieces, Iterator) and not is_mne(pieces)
        self.pieces = list(pieces) if is_iterator else pieces

    def __repr__(self) -> str:
        length = f" of length {len(self.pieces)}" if hasattr(self.pieces, "shape") else ""
        return f"Pieces(<{type(self.pieces).__name__}{length}>)"


def join_pieces(pieces: Collection) -> Recording:
    """The series of a collection as one, with a gap between each two."""
    values = np.full((pieces.channels, int(pieces.lengths.sum()) + len(pieces) - 1), np.nan)
    steps, start, count = np.empty(values.shape[1], np.int64), 0, 0
    for index, piece in enumerate(pieces):
        stop = start + piece.shape[1]
        values[:, start:stop] = piece
        steps[start:stop] = count + pieces.to_user_steps(index, np.arange(piece.shape[1]))
        count = steps[stop : stop + 1] = steps[stop - 1] + 1
        start = stop + 1
    time_index = TimeIndex(steps, _join_times(pieces))
    return Recording(
        values,
        time_index,
        pieces.sfreq,
        pieces.columns,
        pieces.alphabet,
        excluded=pieces.excluded,
        recorded_columns=pieces.recorded_columns,
        time_name=pieces.time_name,
        time_interval=pieces.time_interval,
    )


def _join_times(pieces: Collection) -> Any:
    """The times of all steps, if the pieces follow each other on one time axis."""
    indices = [time_index.index for time_index in pieces.time_indexes or ()]
    if not indices or any(x is None or x.dtype != indices[0].dtype for x in indices):
        return None
    arrays = [np.asarray(x[:]) for x in indices]
    known = [x[[not is_missing(y) for y in x]] if x.dtype == object else x[x == x] for x in arrays]
    try:
        is_ordered = all(x[-1] <= y[0] for x, y in pairwise(filter(len, known)))
    except TypeError:  # Times with and without a time zone, or of two calendars.
        return None
    return np.concatenate(arrays) if is_ordered else None


def insert_gaps(series: Recording, steps: Integers) -> Recording:
    """Put a gap before each of the `steps` of a series that has no time index yet."""
    length = series.values.shape[1]
    steps = np.unique(steps[(steps > 0) & (steps < length)])
    if len(steps):
        series.values = np.insert(series.values, steps, np.nan, axis=1)
        series.time_index = TimeIndex(np.insert(np.arange(length), steps, steps))
    return series
