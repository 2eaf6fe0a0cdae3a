"""Converts the feature importances of a linear model in format 4 to the rows that 0.2 listed."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tree import StoredRecord

_MIN_RELATIVE_IMPORTANCE = 0.2


class _Row(NamedTuple):
    """A filter's stored fields, whether its scale matters, and its importance."""

    filter_: dict[str, Any]
    is_scale: bool
    importance: float

    @property
    def has_dc_gain(self) -> bool:
        return bool(np.abs(self.filter_["coefficients"].sum(axis=1, dtype=float)).max() > 1e-5)

    @property
    def kind(self) -> str:
        kind: str = self.filter_["kind"]
        if self.filter_["uses_magnitudes"] or (kind == "level" and self.is_scale):
            return "spread"
        if not self.is_scale and self.has_dc_gain:
            return "level"
        return kind if self.is_scale or kind == "coupling" else "shape"

    def repeats(self, other: _Row) -> bool:
        """Whether `other`, an earlier row on the same channels, made this one redundant."""
        (low, high), (other_low, other_high) = self.filter_["band"], other.filter_["band"]
        if self.kind == other.kind and math.isnan(low) == math.isnan(other_low):
            overlap = min(high, other_high) - max(low, other_low)
            if math.isnan(low) or overlap >= 0.5 * min(high - low, other_high - other_low):
                return True
        return self.filter_["kind"] == other.filter_["kind"] == "level" and not other.is_scale

    def to_record(self) -> StoredRecord:
        """Return the stored `Difference`. The file tells neither its values nor its effect."""
        taps, band = self.filter_["coefficients"], self.filter_["band"]
        has_band = not math.isnan(band[0])
        is_pair = np.count_nonzero(taps) == 2 and not has_band
        name = self.kind
        if self.filter_["kind"] == "level" and self.filter_["standardization"] == "shared":
            name = "sd" if self.is_scale else "mean"
        elif self.kind == "rhythm" and has_band:
            name = "relative_" * (self.filter_["standardization"] != "shared") + "band_power"
        elif is_pair and self.kind in ("rhythm", "coupling"):
            name = "autocorrelation" if self.kind == "rhythm" else "cross_correlation"
        channel, other_channel = [*self.filter_["channels"], None][:2]
        measure = {
            "name": name,
            "channel": channel,
            "other_channel": other_channel,
            "band": band if has_band else None,
            "lag": (taps.shape[1] - 1) * self.filter_["lag"] if is_pair else 0,
            "is_minimum": False,
        }
        fields = {"measure": StoredRecord("Measure", measure), "sample_indices": (0, 1)}
        unknown = dict.fromkeys(
            ("reference_value", "value", "pvalue", "effect", "threshold"), math.nan
        )
        return StoredRecord("Difference", fields | unknown | {"importance": self.importance})


def convert_importances(
    model: dict[str, Any], importances: NDArray[np.float64], is_scale: NDArray[np.bool_]
) -> list[tuple[StoredRecord, float, float]]:
    """Return the stored findings, given the other fields of the `model` in format 5."""
    sources = [model["fitted_sketch"], *(model["segment_model"] or ())[:1]]
    filters = [x.fields for y in sources for x in y.fields["filter_bank"].fields["filters"]]
    count = np.count_nonzero(importances > _MIN_RELATIVE_IMPORTANCE * importances.max())
    by_channels: dict[tuple[int, ...], list[_Row]] = {}
    rows = []
    for index in np.argsort(-importances, kind="stable")[:count].tolist():
        row = _Row(filters[index], bool(is_scale[index]), float(importances[index]))
        earlier = by_channels.setdefault(row.filter_["channels"][:2], [])
        if not any(map(row.repeats, earlier)):
            earlier.append(row)
            rows.append((row.to_record(), math.nan, math.nan))
    return rows
