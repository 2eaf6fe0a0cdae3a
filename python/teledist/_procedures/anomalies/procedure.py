"""Where one recording is anomalous."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from ... import _core
from ..._input.collection import Collection, Floats, Integers
from ..._input.periods import validate_periods
from ..._options import SEARCH_OPTIONS, InputKeywords, Options
from ..._stats.findings import Findings
from ..._stats.samples import copy_channels
from ..._utils import validation
from ..._utils.deferred import Deferred, resolve
from ..._utils.progress import Progress
from ..._utils.signatures import keywords
from .findings import Interval, explain_intervals

# The steps of the shortest reference: its tail is then fitted to about three peaks.
_MIN_REFERENCE_STEPS = 48


class _Request(NamedTuple):
    """The core's struct of this name."""

    alpha: float
    window: int | None
    periods: list[float] | None
    is_symbolic: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AnomalyResult:
    """The outcome of `find_anomalies`.

    Attributes
    ----------
    scores : ndarray of float
        One per step of `x`; higher is more anomalous. Scores rank the steps of one recording, and
        are 0 in its gaps.
    intervals : numpy.recarray
        The significant stretches, the highest `score` first, which is that of their top step. One
        holds the steps from `start` to before `stop`, and gaps count as steps. `start_time` and
        `stop_time` are the times of its first and last steps: from the input's index, or in seconds
        if only `sfreq` is known, or the steps. `pvalue` is adjusted for the whole search.
    findings : Findings
        What is unusual, with a first column `interval`: its row in `intervals`. A `reference_value`
        is the mean over the stretches of the reference whose surroundings are most alike.
    sfreq : float or None
        The steps per second, if the input or the options gave them.
    alpha : float
    options : Options
    """

    scores: Floats
    intervals: np.recarray[Any, Any]
    sfreq: float | None
    alpha: float
    options: Options
    _findings: Findings | Deferred[Findings]

    @property
    def findings(self) -> Findings:
        """What is unusual."""
        return resolve(self._findings)

    def __repr__(self) -> str:
        ends = np.column_stack([self.intervals["start"], self.intervals["stop"]])
        shown = np.array2string(ends, threshold=20, separator=", ").replace("\n", "")
        return f"AnomalyResult(step_count={len(self.scores)}, intervals={shown})"


@keywords(InputKeywords, Options)
def find_anomalies(
    x: Any,
    baseline: Any = None,
    *,
    window: int | None = None,
    period: Any = "auto",
    alpha: float = 0.01,
    **options: Unpack[InputKeywords],
) -> AnomalyResult:
    """Score every step of a recording, and find the stretches that are significantly unusual.

    A season, a drifting level and a gap are not anomalies.

    Parameters
    ----------
    x : array_like
        One series, as for `distance`.
    baseline : array_like, optional
        A normal recording with the same channels, of at least 48 steps. By default each window is
        compared with the rest of `x`. It may hold a few anomalies of its own.
    window : int, optional
        The only window length, at most a quarter of the reference. By default 1 and 8, 16, ... 256.
    period : "auto", None, float, timedelta or a sequence of those
        The seasonal periods, as for `change_points`. They are fitted to the reference.
    alpha : float
        The approximate probability of any interval in a recording that has no anomaly.
    **options
        See `Options`.

    Returns
    -------
    AnomalyResult

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used, the channels of `baseline` differ, or the
        reference is too short for `window`.

    See Also
    --------
    TelescopeNovelty : The same question for whole recordings.
    Monitor : The same question for a stream.
    plot.anomalies : A plot of the result.

    Notes
    -----
    **Statistics.** At each window length, each channel has four *nearest-neighbour statistics*: the
    distance from a window to the nearest reference window that does not overlap it [1]_, in its
    shape, its normalized shape, and the hinge sums and the extremes of a bank of difference
    filters. The search is exact for the largest distances [2]_. *Deviation statistics* measure the
    values less their seasons: one value, its residual from an autoregression, a window's mean and
    spread, and the length of a run of one value. The Mahalanobis norm of each step is a further
    channel.

    **Scores.** With C channels, the score is ln(1 + sqrt(A / C)) + 0.6 sqrt(B) / C. A sums
    d^2 / mean(d^2) over the nearest-neighbour statistics d, and B sums ln(d / d_2)^2 where d
    exceeds d_2, its second highest peak. B also has such a term for the residual.

    **Intervals.** The upper tail of each statistic is fitted to its 30 highest peaks in the
    reference, with exponential excesses after a power transform [3]_. Outliers among those peaks
    are first removed by an outward test [4]_, so up to 0.4 sqrt(steps) equal anomalies do not mask
    each other. `alpha` is split evenly over statistics and channels. Significant windows are
    joined from the narrowest up.

    docs/anomalies.md gives the constants and the limits.

    References
    ----------
    .. [1] E. Keogh, J. Lin and A. Fu, "HOT SAX: efficiently finding the most unusual time series
       subsequence", IEEE International Conference on Data Mining, 2005.
    .. [2] S. D. Bay and M. Schwabacher, "Mining distance-based outliers in near linear time with
       randomization and a simple pruning rule", ACM SIGKDD, 2003.
    .. [3] I. Weissman, "Estimation of parameters and large quantiles based on the k largest
       observations", Journal of the American Statistical Association 73, 1978.
    .. [4] B. Rosner, "Percentage points for a generalized ESD many-outlier procedure",
       Technometrics 25, 1983.

    Examples
    --------
    >>> import teledist as td
    >>> x = td.processes.ar(5000, 0.6, rng=0)
    >>> x[1200] += 20
    >>> x[3000:3060] = x[3000]
    >>> result = td.find_anomalies(x)
    >>> sorted(result.intervals[["start", "stop"]].tolist())
    [(1200, 1201), (3000, 3060)]
    """
    alpha = validation.validate_number("alpha", alpha, 0, 1)
    checked = Options.parse(options, unused=(*SEARCH_OPTIONS, "standardize", "depth", "lags"))
    collections = (
        checked.series(x=x) if baseline is None else checked.series(baseline=baseline, x=x)
    )
    reference, series = collections[0], collections[-1]
    window = _validate_window(window, reference, series)
    is_symbolic = series.alphabet is not None
    request = _Request(alpha, window, validate_periods(period, reference), is_symbolic)
    # The norm of several channels is one more.
    channel_count = series.channels + (series.channels > 1)
    total = channel_count * sum(int(part.lengths[0]) for part in collections)
    with Progress(checked.progress, total, "value") as progress:
        scores, rows = _core.detect_anomalies(
            _get_timed_values(series),
            None if baseline is None else _get_timed_values(reference),
            request,
            (checked.threads, progress),
        )
    intervals = sorted(map(Interval._make, rows), key=lambda x: -scores[x.start : x.stop].max())
    channels = {channel for x in intervals for channel in x.pvalues}
    if series.channels in channels:
        channels = set(range(series.channels))
    copies = [copy_channels(part, channels) for part in collections]
    return AnomalyResult(
        scores=_unpack_scores(scores, series),
        intervals=_make_interval_table(intervals, scores, series),
        sfreq=series.sfreq,
        alpha=alpha,
        options=checked,
        _findings=Deferred(partial(explain_intervals, copies, intervals)),
    )


def _validate_window(window: int | None, reference: Collection, series: Collection) -> int | None:
    step_count = int(reference.observed[0])
    if step_count < _MIN_REFERENCE_STEPS:
        advice = "; pass a longer baseline" if reference is series else ""
        raise ValueError(
            f"{reference.name} has {step_count} step(s) with values, but learning what is normal "
            f"takes at least {_MIN_REFERENCE_STEPS}{advice}"
        )
    if window is None:
        return None
    window = validation.validate_integer("window", window)
    if window * _core.MIN_WINDOW_COUNT > step_count:
        raise ValueError(
            f"window is {window:,} steps, but the {step_count:,} steps of {reference.name} must "
            f"hold it {_core.MIN_WINDOW_COUNT} times"
        )
    if window > series.observed[0]:
        raise ValueError(f"window is {window:,} steps, but x has {series.observed[0]:,}")
    return window


def _get_timed_values(series: Collection) -> tuple[Floats, Integers | None]:
    return series[0], series.time_indexes[0].steps if series.time_indexes else None


def _unpack_scores(scores: Floats, series: Collection) -> Floats:
    """The scores at the input's steps."""
    time_index = series.time_indexes[0] if series.time_indexes else None
    if time_index is None or time_index.steps is None:
        return scores
    unpacked = np.zeros(series.count_input_steps(0))
    is_observed = ~np.isnan(series[0]).all(axis=0)
    unpacked[time_index.steps[is_observed]] = scores[is_observed]
    return unpacked


def _make_interval_table(
    intervals: list[Interval], scores: Floats, series: Collection
) -> np.recarray[Any, Any]:
    ends = np.array([(x.start, x.stop - 1) for x in intervals], np.int64).reshape(-1, 2)
    # A step that stands for a gap has the index of the next one.
    ends[:, 1] -= np.isnan(series[0][:, ends[:, 1]]).all(axis=0) & (ends[:, 1] > ends[:, 0])
    firsts, lasts = series.to_user_steps(0, ends.T)
    columns = {
        "start": firsts,
        "stop": lasts + 1,
        "start_time": series.get_times(0, firsts),
        "stop_time": series.get_times(0, lasts),
        "score": np.array([scores[x.start : x.stop].max() for x in intervals]),
        "pvalue": np.array([min(x.pvalues.values()) for x in intervals]),
    }
    return np.rec.fromarrays(list(columns.values()), names=list(columns))
