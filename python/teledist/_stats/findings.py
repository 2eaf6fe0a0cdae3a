"""Findings: what differs between two samples, in the user's names and units."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._features.names import get_channel_names
from .._input.collection import Collection, Floats
from .candidates import Candidate, merge_candidates
from .differences import Difference, list_required_measures, select_differences
from .samples import Sample
from .unit_comparison import UnitComparison

_COLUMNS = [
    ("channel", object),
    ("other_channel", object),
    ("kind", object),
    ("low", np.float64),
    ("high", np.float64),
    ("lag", np.int64),
    ("effect", np.float64),
    ("pvalue", np.float64),
    ("measure", object),
    ("reference_value", np.float64),
    ("value", np.float64),
]
_KINDS = {
    "mean": "level",
    "slope": "level",
    "symbol_share": "level",
    "missing_share": "level",
    "sd": "spread",
    "skewness": "shape",
    "kurtosis": "shape",
    "extreme": "level",
    "band_power": "rhythm",
    "relative_band_power": "rhythm",
    "autocorrelation": "rhythm",
    "cross_correlation": "coupling",
}
_MAX_PRINTED_ROWS = 12


class Findings(np.recarray):
    """A table of what differs between a reference and another sample, the strongest first.

    The reference is the first series, the first group, the segment before a change, or the
    baseline. The table is a NumPy record array: `findings[0].channel` and `findings["measure"]`
    work, and so does `pandas.DataFrame(findings)`. Printing omits `kind` and empty columns.

    Attributes
    ----------
    channel, other_channel : object
        Names, or else indices; for symbolic series, symbols. The second is None unless the measure
        is `cross_correlation`.
    kind : {"level", "spread", "shape", "rhythm", "coupling"}
        The class of `measure`, as listed in the Notes.
    low, high : float
        The band, in Hz if the rate is known and else in cycles per step. NaN without one.
    lag : int
        For a correlation, the steps from `channel` to `other_channel`, or to itself; else 0.
    effect : float
        The Kolmogorov-Smirnov distance between the two distributions of the measure's per-step
        score, with the sign of `value - reference_value`. A shift of the mean by half a standard
        deviation gives 0.2, and values that do not overlap give 1 or -1.
    pvalue : float
        Adjusted for multiple comparisons: the larger of the procedure's p-value for the feature
        that proposed the row, and that of the measure itself.
    measure : str
        The quantity that differs.
    reference_value, value : float
        The measure in the reference and in the other sample, in the data's units. For a group it
        is the mean over subjects.
    sfreq : float or None
        Not a column: the steps per second, if the bands are in Hz.

    Notes
    -----
    | `measure` | `kind` | Definition | Per-step score |
    |---|---|---|---|
    | `mean` | level | Arithmetic mean | Value |
    | `slope` | level | Of the line that `change_points` fits, per step | Increment |
    | `symbol_share` | level | Share of the steps that hold the symbol | Its indicator |
    | `missing_share` | level | Share of the steps without a value | Its indicator |
    | `sd` | spread | Standard deviation | Centered value |
    | `skewness` | shape | Third standardized moment | Z-score |
    | `kurtosis` | shape | Fourth standardized moment, less 3 | Z-score |
    | `extreme` | level | Maximum, or minimum | Value |
    | `band_power` | rhythm | Variance in the band, from a tapered periodogram | Band-pass output |
    | `relative_band_power` | rhythm | Share of the variance in the band | That output over the sd |
    | `autocorrelation` | rhythm | Pearson correlation at `lag` | Difference of two z-scores |
    | `cross_correlation` | coupling | The same, between two channels | Difference of two z-scores |

    Gaps are skipped. So are gross outliers, beyond about 25 standard deviations, except by
    `extreme`. Scores are centered on the median, and a negative correlation has the sum of the
    z-scores.

    A procedure's features propose measures. Each is then computed on every unit (a subject, a
    recording, or one of up to 12 blocks of a segment), and is reported only if it differs between
    the units by Yuen's test of trimmed means, with Holm's adjustment. A significant
    `homogeneity_test`, change or outlier that would have no row keeps its best one, up to an
    adjusted p-value of 0.5. Its `pvalue` then shows that the row is only a suggestion.

    Redundant rows are omitted. A gain is one `sd` row: a band must then differ by more than the
    channel's median band does. Among adjacent bands, the one whose amplitude changes most is kept.
    `relative_band_power` appears only where no `band_power` does, a correlation only at the lag
    where it changes most, and `extreme` only where nothing else differs.
    """

    sfreq: float | None

    def __array_finalize__(self, source: Any) -> None:
        super().__array_finalize__(source)
        self.__dict__["sfreq"] = getattr(source, "sfreq", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_findings, (np.asarray(self), self.sfreq)

    def __repr__(self) -> str:
        if self.dtype.names is None or self.ndim != 1:
            return repr(np.asarray(self))
        if not len(self):
            return "no findings"
        shown, columns = self[:_MAX_PRINTED_ROWS], []
        for name in _order_printed_columns(self.dtype.names):
            cells = _format_column(shown, name)
            if any(cells):
                width = max(map(len, [name, *cells]))
                columns.append([cell.rjust(width) for cell in (name, *cells)])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        if len(self) > len(shown):
            lines.append(f"and {len(self) - len(shown)} more")
        return "\n".join(lines)

    __str__ = __repr__


def _restore_findings(rows: Any, sfreq: float | None) -> Findings:
    table: Findings = rows.view(Findings)
    table.sfreq = sfreq
    return table


def _order_printed_columns(names: Sequence[str]) -> list[str]:
    """Return the columns in reading order. `measure` replaces `kind`, which it implies."""
    if "measure" not in names:
        return list(names)
    middle = ("measure", "low", "high", "lag", "reference_value", "value", "effect")
    last = [name for name in ("importance", "pvalue") if name in names]
    first = [name for name in names if name not in (*middle, *last, "kind")]
    return first + [name for name in middle if name in names] + last


def _format_column(table: Any, name: str) -> list[str]:
    cells, digits = table[name].tolist(), [3] * len(table)
    if name in ("reference_value", "value") and {"reference_value", "value"} <= {
        *table.dtype.names
    }:
        pairs = zip(table["reference_value"].tolist(), table["value"].tolist(), strict=True)
        digits = [_count_digits(*pair) for pair in pairs]
    for index, (cell, precision) in enumerate(zip(cells, digits, strict=True)):
        if isinstance(cell, float):
            if 1 <= abs(cell) < 1e6:  # No exponent.
                precision = max(precision, len(str(round(abs(cell)))))
            cells[index] = "" if math.isnan(cell) else f"{cell:.{precision}g}"
        else:
            cells[index] = "" if cell is None or (name == "lag" and not cell) else str(cell)
    return list(cells)


def _count_digits(first: float, second: float) -> int:
    """Return enough significant digits to show the difference of two values."""
    magnitude = max(abs(first), abs(second))
    if not 0 < abs(second - first) < math.inf:
        return 3
    return max(3, min(2 + int(math.log10(magnitude / abs(second - first))), 17))


def find_differences(
    collection: Collection,
    samples: Sequence[Sample],
    candidates: Iterable[Candidate],
    *,
    alpha: float,
    fallback_alpha: float = 0.0,
    is_paired: bool = False,
    is_standardized: bool = False,
) -> list[Difference]:
    """Measure the `candidates` on the `samples` of `collection`, and return those that differ.

    They come strongest first. `alpha` and `fallback_alpha` are as for `select_differences`.
    `is_standardized` says that each series was z-scored, and so has lost its units.
    """
    merged = merge_candidates(
        candidates, is_symbolic=collection.alphabet is not None, is_standardized=is_standardized
    )
    differences: list[Difference] = []
    for indices in dict.fromkeys(x.samples for x in merged):
        proposed, pair = [x for x in merged if x.samples == indices], [samples[i] for i in indices]
        measures = list_required_measures(proposed)
        shortest = min(int(np.diff(x.segments[:, 1:]).min()) for x in pair)
        reference, other = (x.measure(collection, measures, shortest) for x in pair)
        comparison = UnitComparison(reference, other, is_paired)
        # Among more than two samples, several pairs can show the same difference.
        reported = {(x.measure.name, *x.measure.pair[:2]) for x in differences}
        level = alpha * len(proposed) / len(merged)
        for row in select_differences(proposed, comparison, level, fallback_alpha):
            if (row.measure.name, *row.measure.pair[:2]) not in reported:
                scores = (x.collect_scores(collection, row.measure, row.is_negative) for x in pair)
                differences.append(add_effect(row, *scores))
    return sort_differences(differences)


def add_effect(difference: Difference, reference_scores: Floats, scores: Floats) -> Difference:
    """Return `difference` with the Kolmogorov-Smirnov distance of two sorted arrays of scores."""
    if not (len(reference_scores) and len(scores)):
        return difference
    thresholds = np.concatenate([reference_scores, scores])
    first, second = (
        x.searchsorted(thresholds, "right") / len(x) for x in (reference_scores, scores)
    )
    index = np.abs(second - first).argmax()
    effect = difference.sign * abs(float(second[index] - first[index]))
    return difference._replace(effect=effect, threshold=float(thresholds[index]))


def sort_differences(differences: Iterable[Difference]) -> list[Difference]:
    """Return the rows by increasing p-value, and then by decreasing size of effect.

    Among equal p-values, shapes come last: those of counts follow from their means.
    """

    def get_key(row: Difference) -> tuple[float, bool, float]:
        is_shape = row.measure.name in ("skewness", "kurtosis")
        return float(np.nan_to_num(row.pvalue)), is_shape, -abs(row.effect)

    return sorted(differences, key=get_key)


def make_findings(
    differences: Sequence[Difference], schema: Collection, **first_columns: ArrayLike
) -> Findings:
    """Return the table, with the channel names and the rate of `schema`."""
    names, rate = get_channel_names(schema), schema.sfreq or 1.0
    extra = {name: np.asarray(column) for name, column in first_columns.items()}
    table = Findings(len(differences), [*((name, x.dtype) for name, x in extra.items()), *_COLUMNS])
    table.sfreq = schema.sfreq
    for index, row in enumerate(differences):
        name, channel, other_channel, band, lag, _ = row.measure
        table[index] = (
            *(column[index] for column in extra.values()),
            names[channel],
            None if other_channel is None else names[other_channel],
            _KINDS.get(name, name),
            *(rate * frequency for frequency in band or (math.nan, math.nan)),
            lag,
            row.effect,
            row.pvalue,
            name if name in _KINDS else None,
            row.reference_value,
            row.value,
        )
    return table
