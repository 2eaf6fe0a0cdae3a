"""Descriptions of filters and thresholds, in the user's channel names and units."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._input.collection import Collection
from .filter_bank import FilterBank
from .filters import Filter


def get_channel_names(schema: Collection) -> Sequence[object]:
    """The symbols or the names of the channels, or else their indices."""
    return schema.alphabet or schema.columns or range(schema.channels)


def get_passband(fir: Filter, schema: Collection) -> tuple[float, float]:
    """The passband in Hz if the rate is known, else in cycles per step. NaN if there is none."""
    (low, high), rate = fir.band, schema.sfreq or 1.0
    return rate * low, rate * high


def get_pair_lag(fir: Filter) -> int:
    """The lag between the two values that a pair filter reads; 0 for any other filter."""
    is_pair = np.count_nonzero(fir.normal) == 2 and math.isnan(fir.band[0])
    return (fir.length - 1) * fir.lag if is_pair else 0


def describe_filter(fir: Filter, schema: Collection) -> str:
    """Such as "Cz_rhythm_8-12Hz", "Cz+Pz_coupling_lag3" or "ch0_shape_4steps_lag2"."""
    names, prefix = get_channel_names(schema), "" if schema.alphabet or schema.columns else "ch"
    words = ["+".join(f"{prefix}{names[x]}" for x in fir.channels), fir.kind]
    low, high = get_passband(fir, schema)
    if not math.isnan(low):
        unit = "Hz" if schema.sfreq else "cps"
        words.append(f"{_format_frequency(max(low, 0))}-{_format_frequency(high)}{unit}")
    elif lag := get_pair_lag(fir):
        words.append(f"lag{lag}")
    elif fir.length > 1:
        words.append(f"{fir.length}steps_lag{fir.lag}")
    return "_".join(words + ["z"] * (fir.units != "shared"))


def make_feature_names(filter_bank: FilterBank, schema: Collection) -> list[str]:
    """Per threshold: its filter's description, an ordinal among equal ones, and its quantile."""
    names, seen = [], Counter[str]()
    for fir, levels in zip(filter_bank.filters, filter_bank.quantile_levels.tolist(), strict=True):
        seen[description := describe_filter(fir, schema)] += 1
        names += [f"{description}_{seen[description]}_q{level:.3f}" for level in levels]
    return names


def _format_frequency(frequency: float) -> str:
    return np.format_float_positional(frequency, 3, fractional=False, trim="-")
