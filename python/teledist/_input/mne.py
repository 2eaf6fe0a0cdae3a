"""MNE's `Raw`, `Epochs` and `Evoked`, read as MNE's own analyses read them."""

from typing import Any

import numpy as np

from .arrays import as_numeric
from .collection import TimeIndex
from .pieces import insert_gaps
from .recording import Recording


def read_mne(data: Any, name: str) -> Recording:
    """The good data channels, projected: one series, or a stack of them for `Epochs`."""
    types, bads = data.get_channel_types(), data.info["bads"]
    try:
        data_types = set(data.get_channel_types(only_data_chs=True))
    except ValueError:  # It has no data channels in MNE's sense: only "misc" or "emg", say.
        data_types = set(types) - {"stim"}
    channels = tuple(x for x, kind in zip(data.ch_names, types, strict=True) if kind in data_types)
    good = tuple(x for x in channels if x not in bads)
    if not good:
        raise ValueError(f"{name} has only bad and stimulus channels")
    if not all(projector["active"] for projector in data.info["projs"]):
        data = data.copy().apply_proj(verbose="ERROR")
    picks = [data.ch_names.index(channel) for channel in good]
    is_raw = hasattr(data, "first_samp")
    values = data.get_data(
        picks, **{"reject_by_annotation": "NaN", "verbose": False} if is_raw else {}
    )
    recording = Recording(
        as_numeric(values, name),
        TimeIndex() if is_raw else TimeIndex(index=data.times),
        float(data.info["sfreq"]),
        good,
        excluded=tuple(x for x in channels if x in bads),
        recorded_columns=channels,
    )
    if not is_raw:
        return recording
    # These annotations mask no step. The duration of EEGLAB's "boundary" is that of removed data.
    annotations = data.annotations
    is_break = np.array(
        [x.upper().startswith(("BAD", "EDGE", "BOUNDARY")) for x in annotations.description], bool
    )
    onsets = annotations.onset[is_break] - data.first_time
    # EEGLAB places a boundary halfway between two steps, and the later one starts the next piece.
    return insert_gaps(recording, np.floor(onsets * recording.sfreq + 0.501).astype(np.int64))
