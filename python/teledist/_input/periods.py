"""Converts the `period` option to steps."""

from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from .._utils import validation
from .collection import Collection

# The most periods of one series.
_MAX_PERIOD_COUNT = 16


def validate_periods(
    period: Any, series: Collection, span: int | None = None
) -> list[float] | None:
    """The periods in steps, shortest first; None for "auto".

    Raises TypeError or ValueError unless `series` holds each at least twice. `span` is its number
    of steps, if skipped times count.
    """
    if isinstance(period, str):
        validation.validate_choice("period", period, ("auto",))
        return None
    if period is None:
        return []
    given = list(period) if isinstance(period, (list, tuple)) or np.ndim(period) == 1 else [period]
    if len(given) > _MAX_PERIOD_COUNT:
        raise ValueError(f"period has {len(given):,} values; the limit is {_MAX_PERIOD_COUNT}")
    if given and series.alphabet is not None:
        raise TypeError(f"period has no effect on {series.name}, which holds symbols")
    first, last = series.to_user_steps(0, np.array([0, series.lengths[0] - 1])).tolist()
    span = span or last + 1 - first
    periods = {_convert_to_steps(value, series) for value in given}
    for steps in periods:
        if not 2 <= steps <= span / 2:
            raise ValueError(
                f"period is {steps:g} steps, but it must be at least 2, and the "
                f"{span:,} steps of {series.name} must hold it twice"
            )
    return sorted(periods)


def _convert_to_steps(value: Any, series: Collection) -> float:
    if isinstance(value, (timedelta, np.timedelta64)):
        if series.sfreq is None:
            raise ValueError(
                f"period is {value!r}, but {series.name} has no sampling rate. Pass sfreq, or give "
                "period in steps"
            )
        if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in "YM":
            raise ValueError(f"period is {value!r}, which has no fixed length; give it in days")
        unit = timedelta(seconds=1) if isinstance(value, timedelta) else np.timedelta64(1, "s")
        # The rate has twelve digits.
        return float(f"{value / unit * series.sfreq:.10g}")
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(
            f"period must be 'auto', None, steps, a timedelta or several of those, not {value!r}"
        )
    return float(value)
