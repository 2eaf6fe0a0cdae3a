"""Reads the times of a series from a column or an index."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .collection import TimeIndex
from .containers import get_first_element, get_type_name, is_numeric_type
from .recording import Recording
from .sampling import measure_interval
from .table import Column, format_column_label

_ISO_TEXT = re.compile(
    r"\d{4}-(0[1-9]|1[0-2])(-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d+)?)?)?"
    r"(?P<offset>Z|[+-]\d\d(:?\d\d)?)?)?)?|(?P<basic>\d{8}T\d{4}[\d.Z+-]*)"
)
_NAT = np.iinfo(np.int64).min
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
# Text that starts with a date or a time of day, after any weekday.
_DATE_TEXT = re.compile(
    r"\W*([a-z]+,? )?(\d{4}([-/.])\d\d?\3\d\d?|\d\d?([-/])\d\d?\4\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.\d\d?\.\d{{4}}|\d\d?:\d\d|\d\d?\W*{_MONTH}\W*\d\d|{_MONTH}\W+(\d\d?\W+)?\d\d)",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class ZonedTimes:
    """Instants in UTC, which become `datetime` objects in their time zone only when indexed."""

    instants: NDArray[Any]
    zone: tzinfo
    dtype = np.dtype(object)

    def __getitem__(self, steps: Any) -> NDArray[np.object_]:
        naive = self.instants[steps].astype("M8[us]").tolist()
        return np.array([x and x.replace(tzinfo=UTC).astimezone(self.zone) for x in naive], object)


def is_temporal(values: Any) -> bool:
    """Whether a column or an index has a type of dates, instants, times of day or durations."""
    type_name = get_type_name(values)
    if type_name.startswith(("object", "categor", "dictionary")):
        first = get_first_element(values)
        return isinstance(first, (date, time, timedelta)) or hasattr(first, "calendar")  # cftime
    return type_name.startswith(("date", "time", "duration", "period"))


def is_iso_text(value: object) -> bool:
    """Whether `value` is a date in ISO 8601, with any time and offset."""
    return isinstance(value, str) and _ISO_TEXT.fullmatch(value) is not None


def holds_times(values: Any) -> bool:
    """Whether a column or an index is temporal, or is text that starts with a date or a time."""
    if is_numeric_type(getattr(values, "dtype", None)):
        return False
    if is_temporal(values):
        return True
    first = get_first_element(values)
    return is_iso_text(first) or (isinstance(first, str) and _DATE_TEXT.match(first) is not None)


class Times(NamedTuple):
    """The parsed times of a column."""

    column: Column
    labels: Any
    """One per row, as results give them."""
    known: NDArray[Any]
    """Those that are not missing, as an array that can be sorted."""
    present: NDArray[np.bool_]
    is_increasing: bool
    """Whether `known` strictly increases."""


def read_times(column: Column, name: str) -> Times:
    """Parse `column` of the argument `name`. Raises ValueError if it is not all times."""
    label = format_column_label(name, column)
    labels, times, present = _convert_times(column.values, label)
    known = times if present.all() else times[present]
    # As integers, instants compare several times as fast.
    ticks = known.view(np.int64) if known.dtype.kind in "mM" else known
    try:
        return Times(column, labels, known, present, bool((ticks[1:] > ticks[:-1]).all()))
    except TypeError as error:
        raise ValueError(f"{label} has times that do not compare: {error}") from None


def attach_times(recording: Recording, times: Times | None, name: str) -> Recording:
    """Give `recording` the `times`, with their rate or their interval.

    Raises ValueError if they run backwards or change their interval.
    """
    if times is None:
        return recording
    column, labels, known, present, is_increasing = times
    is_numeric = known.dtype.kind in "iuf"
    if not is_increasing and (backwards := known[1:] < known[:-1]).any():
        step = np.flatnonzero(present)[backwards.argmax() + 1]
        advice = "pass time_column=False if it is a channel"
        if column.position is None or not is_numeric:
            advice = "drop it if the rows are in the right order"
        raise ValueError(
            f"the time of {name} runs backwards at step {step}. Sort the rows by "
            f"{format_column_label(name, column)}, or {advice}"
        )
    interval = measure_interval(known, name)
    recording.time_index, recording.time_name = TimeIndex(index=labels), column.name
    if is_numeric:
        recording.time_interval = interval
    elif interval is not None:
        recording.sfreq = float(f"{1 / interval:.12g}")
    return recording


def _convert_times(values: Any, label: str) -> tuple[Any, NDArray[Any], NDArray[np.bool_]]:
    """The times as results give them, the same as they are compared, and which are present."""
    type_name = get_type_name(values)
    if type_name.startswith("period"):
        values = getattr(values, "dt", values).to_timestamp()
    elif type_name.startswith(("datetime", "timestamp")) and (zone := _get_zone(values)):
        instants = _convert_to_utc(values)
        labels = values.array if hasattr(values, "array") else ZonedTimes(instants, zone)
        return labels, instants, instants.view(np.int64) != _NAT
    # polars would otherwise copy text into fixed-width strings.
    times = np.asarray(values, object if type_name == "string" else None)
    if times.dtype.kind in "mM":
        return times, times, times.view(np.int64) != _NAT
    if times.dtype.kind in "iuf":
        return times, times, times == times
    present = ~np.asarray(values.isna() if hasattr(values, "isna") else values.is_null())
    known = times if present.all() else times[present]
    first = known[0] if len(known) else None
    if isinstance(first, time):
        since_midnight = np.zeros(len(times), "m8[us]")
        since_midnight[present] = [
            timedelta(0, 3600 * x.hour + 60 * x.minute + x.second, x.microsecond) for x in known
        ]
        return times, since_midnight, present
    if first is None or is_temporal(known):
        return times, times, present
    parsed = _parse_text(known, label) if isinstance(first, str) else known.astype(np.float64)
    if len(parsed) < len(times):
        times = np.full(len(times), None, parsed.dtype)
        times[present] = parsed
        return times, times, present
    return parsed, parsed, present


def _get_zone(values: Any) -> tzinfo | None:
    return getattr(get_first_element(values), "tzinfo", None)


def _convert_to_utc(values: Any) -> NDArray[Any]:
    import narwhals

    if hasattr(values, "tz_convert") and hasattr(values, "asi8"):  # A pandas DatetimeIndex.
        return np.asarray(values.tz_convert(None))
    column = values.to_series() if hasattr(values, "nlevels") else values
    series = narwhals.from_native(column, series_only=True)
    return np.asarray(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy())


def _parse_text(text: NDArray[Any], label: str) -> NDArray[Any]:
    """ISO 8601 text as times. NumPy reads no offset or basic format, and `datetime` no month."""
    cause = f"such as {text[0]!r}"
    if match := _ISO_TEXT.fullmatch(text[0]):
        try:
            if match["offset"] or match["basic"]:
                return np.fromiter(map(datetime.fromisoformat, text), object, len(text))
            return text.astype("M8[us]")
        except (TypeError, ValueError) as error:
            cause = f"({error})"
    raise ValueError(
        f"{label} holds times as text that is not ISO 8601 {cause}. Parse it, as "
        "pandas.to_datetime or polars' str.to_datetime does with a format; or correct the "
        "separator and the header row, if it is from a CSV file and holds more than times"
    )
