"""Where the process that generates one recording changes."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._features.filter_bank import FilterBank
from ..._input.collection import Collection, Floats, Integers
from ..._input.periods import validate_periods
from ..._options import SEARCH_OPTIONS, Options, WindowKeywords
from ..._stats.findings import Findings
from ..._utils import validation
from ..._utils.deferred import Deferred, resolve
from ..._utils.progress import Progress
from ..._utils.signatures import keywords
from ..._utils.warnings import InconclusiveWarning, warn
from .filters import ScanFilters, build_filter_bank
from .findings import Change, explain_changes
from .states import fit_states, label_states


class _Request(NamedTuple):
    """The core's struct of this name."""

    alpha: float
    change_count: int | None
    min_change_count: int
    min_size: int | None
    periods: list[float] | None
    is_symbolic: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChangePointResult:
    """The outcome of `change_points`.

    Attributes
    ----------
    locations : ndarray of int
        The first step of each new segment, in increasing order. Gaps count as steps.
    times : ndarray
        Their times: from the input's index, or in seconds if only `sfreq` is known, or the steps.
    pvalues : ndarray of float
        The approximate p-value of each against stationarity, adjusted for all positions. NaN for a
        change that `n_changes` or `n_states` added, and that could not be tested.
    states : ndarray of int
        A label for each segment, which the segments of one process share. Neighbours differ,
        unless `n_states` was given.
    findings : Findings
        What changes, with a first column `change`: its index in `locations`. Rows are in the order
        of the changes. For a change of a line, `mean` and `slope` are those of the fitted lines
        at the change.
    positions, scores : ndarray
        The score curve: minus the logarithm of the p-value of a change at each position.
    conclusive : bool
        False if no change was found but none is ruled out, as the series is too short for its
        autocorrelation; or if a requested change could not be tested.
    sfreq : float or None
        The steps per second, if the input or the options gave them.
    alpha : float
    options : Options
    """

    locations: Integers
    times: NDArray[Any]
    pvalues: Floats
    states: Integers
    positions: Integers
    scores: Floats
    conclusive: bool
    sfreq: float | None
    alpha: float
    options: Options
    _findings: Findings | Deferred[Findings]

    @property
    def findings(self) -> Findings:
        """What changes."""
        return resolve(self._findings)

    def __repr__(self) -> str:
        shown = (
            f"{name}={np.array2string(getattr(self, name), precision=3, threshold=20)}"
            for name in ("locations", "pvalues", "states")
        )
        suffix = "" if self.conclusive else ", conclusive=False"
        return f"ChangePointResult({', '.join(shown)}{suffix})"


@keywords(WindowKeywords, Options, lags=None)
def change_points(
    x: Any,
    n_changes: int | None = None,
    *,
    n_states: int | None = None,
    period: Any = "auto",
    min_size: int | None = None,
    alpha: float = 0.01,
    **options: Unpack[WindowKeywords],
) -> ChangePointResult:
    """Find where the process that generates a series changes, in its values or in its dynamics.

    A season, a linear trend, an isolated outlier, rounding and a gap are not changes. A change of
    slope and a stuck sensor are.

    Parameters
    ----------
    x : array_like
        One series, as for `distance`.
    n_changes : int, optional
        By default, as many as are significant.
    n_states : int, optional
        The number of states that the segments are grouped into. Without `n_changes`, a segment
        is also split where its state switches. By default, segments share a state unless they
        differ significantly.
    period : "auto", None, float, timedelta or a sequence of those
        The seasonal periods, in steps or as durations. "auto" finds those that the series holds
        about eight times or more; one that is given needs two cycles.
    min_size : int, optional
        The minimum segment length. By default 5 for the piecewise model, and a 32nd of the scanned
        steps for other changes, or less if `n_changes` needs it.
    alpha : float
        The approximate probability of reporting any change in a series that has none.
    **options
        See `Options`. `depth` and `lags` replace the lengths and spacings of the random filters.

    Returns
    -------
    ChangePointResult

    Raises
    ------
    TypeError, ValueError
        If the series or an option cannot be used, or if the requested segments do not fit.

    Warns
    -----
    InconclusiveWarning
        If no change is found in a series that is too short for its autocorrelation.

    See Also
    --------
    homogeneity_test : Whether two given segments differ.
    plot.change_points : A plot of the result.

    Notes
    -----
    **The piecewise model.** In segment k, each channel is x(t) = s(t) + a_k + b_k t + e(t), where s
    is a sum of harmonics and e is AR(1) with coefficient phi_k and innovation variance sigma_k^2.
    Isolated outliers are removed by a Hampel filter [1]_, and runs of one value far longer than
    all others are stuck. The partition minimises minus twice the Gaussian log-likelihood, plus a
    BIC-type penalty [2]_ for each of b_k, phi_k and sigma_k that is not the channel's common value,
    plus 2 ln(steps * channels / alpha) per change. It is found by bottom-up merging [3]_. Each
    change's likelihood ratio is then divided by a power of the overdispersion of the residuals, as
    in quasi-likelihood [4]_, so dependence that the model lacks gives no changes. A narrow-band
    channel gets a piecewise autoregression of order up to 16 instead.

    **The scan.** What the model leaves is split into 256 blocks, whose features are the exceedance
    proportions of a filter bank. Dynamic programming finds the best steps in the whitened features
    [3]_, and each is tested against their low-frequency variation, as in [5]_. A likelihood ratio
    of a Poisson process tests for changes in the rate of outliers.

    docs/change-points.md gives every stage, with its constants and limits.

    References
    ----------
    .. [1] F. R. Hampel, "The influence curve and its role in robust estimation", Journal of the
       American Statistical Association 69, 1974.
    .. [2] Y.-C. Yao, "Estimating the number of change-points via Schwarz' criterion", Statistics &
       Probability Letters 6, 1988.
    .. [3] C. Truong, L. Oudre and N. Vayatis, "Selective review of offline change point detection
       methods", Signal Processing 167, 2020.
    .. [4] R. W. M. Wedderburn, "Quasi-likelihood functions, generalized linear models, and the
       Gauss-Newton method", Biometrika 61, 1974.
    .. [5] U. K. Müller and M. W. Watson, "Testing models of low-frequency variability",
       Econometrica 76, 2008.

    Examples
    --------
    >>> import numpy as np, teledist as td
    >>> rng = np.random.default_rng(0)
    >>> x = np.concatenate([td.processes.ar(2000, phi, rng=rng) for phi in (0, 0.7, 0)])
    >>> result = td.change_points(x)
    >>> result.locations.round(-2), result.states
    (array([2000, 4000]), array([0, 1, 0]))
    """
    alpha = validation.validate_number("alpha", alpha, 0, 1)
    checked = Options.parse(options, unused=(*SEARCH_OPTIONS, "standardize"), lags=None)
    (series,) = checked.series(x=x)
    observed = int(series.observed[0])
    if checked.chosen_lags or checked.depth:
        checked.check_windows(series, int(series.lengths[0]))
    if min_size is not None:
        min_size = validation.validate_integer("min_size", min_size, 1, _core.MAX_STEPS)
    n_changes, n_states = _validate_counts(n_changes, n_states, min_size or 1, observed)
    periods, is_symbolic = validate_periods(period, series), series.alphabet is not None
    request = _Request(alpha, n_changes, (n_states or 1) - 1, min_size, periods, is_symbolic)

    times = series.time_indexes[0].steps if series.time_indexes else None
    detector = _core.ChangeDetector(series[0], times, request, (checked.threads, None))
    changes, curve, can_rule_out, bank = _scan_residuals(detector, series, checked)
    conclusive = not any(np.isnan(change.neg_log_pvalue) for change in changes)
    if not (changes or can_rule_out or n_changes == 0):
        conclusive = False
        _warn_inconclusive(observed, min_size or 1)

    # The detector's buffer, which findings may keep, unlike the caller's array.
    outliers = detector.detrend(series[0])
    values = detector.values if changes else np.zeros((series.channels, 1))
    detrended = _wrap_values(series, values)
    edges = np.array([0, *(change.step for change in changes), series.lengths[0]], np.int64)
    states = np.zeros(len(edges) - 1, np.int64)
    if changes and n_states != 1:
        removed, detrended.values[outliers] = detrended.values[outliers], np.nan
        inliers = replace(detrended, gaps=True)
        if n_states is None:
            states = label_states(inliers, bank, edges, checked.threads)
        else:
            split_size = (min_size or 1) if n_changes is None else None
            edges, states = fit_states(inliers, bank, edges, n_states, split_size, checked.threads)
            by_step = {change.step: change for change in changes}
            changes = [by_step.get(x, Change(x, np.nan, [])) for x in edges[1:-1].tolist()]
        detrended.values[outliers] = removed
    # Each change is on the curve, also where the model or a finer scan found it.
    points = dict(curve) | {x.step: max(0.0, x.neg_log_pvalue) for x in changes}
    positions = np.array(sorted(points), np.int64)
    locations = series.to_user_steps(0, edges[1:-1])
    return ChangePointResult(
        locations=locations,
        times=series.get_times(0, locations),
        pvalues=np.array([change.pvalue for change in changes]),
        states=states,
        _findings=Deferred(partial(explain_changes, detrended, bank.filters, changes, alpha)),
        positions=series.to_user_steps(0, positions),
        scores=np.array([points[step] for step in positions.tolist()]),
        conclusive=conclusive,
        sfreq=series.sfreq,
        alpha=alpha,
        options=checked,
    )


def _validate_counts(
    n_changes: int | None, n_states: int | None, min_size: int, step_count: int
) -> tuple[int | None, int | None]:
    max_count = max(step_count // min_size, 1)
    limit = f"the {step_count} step(s) of x allow at most {{}} with segments of at least {min_size}"
    if n_changes is not None:
        n_changes = validation.validate_integer("n_changes", n_changes, 0)
        if n_changes >= max_count:
            raise ValueError(f"n_changes is {n_changes}, but {limit.format(max_count - 1)}")
    if n_states is not None:
        n_states = validation.validate_integer("n_states", n_states)
        if n_states > max_count:
            raise ValueError(f"n_states is {n_states}, but {limit.format(max_count)}")
        if n_changes is not None and n_states > n_changes + 1:
            raise ValueError(
                f"n_states is {n_states}, but n_changes={n_changes} gives fewer segments"
            )
    return n_changes, n_states


def _wrap_values(series: Collection, values: Floats) -> Collection:
    """`values` as a series with the channels of `series`. Contiguous ones are not copied."""
    lengths, has_gaps = np.array([values.shape[1]]), bool(np.isnan(values).any())
    return replace(series, values=values.ravel(), lengths=lengths, gaps=has_gaps, time_indexes=None)


def _scan_residuals(
    detector: _core.ChangeDetector, series: Collection, options: Options
) -> tuple[list[Change], list[tuple[int, float]], bool, FilterBank]:
    """The changes, the score curve, whether a change can be ruled out, and the first filters."""
    banks: list[FilterBank] = []
    done, step_count = itertools.count(), int(series.lengths[0])
    with Progress(options.progress, detector.count_scans(step_count), "scan") as progress:

        def make_filters(start: int, stop: int) -> ScanFilters:
            progress(next(done))
            bank, roles = build_filter_bank(
                _wrap_values(series, detector.values[:, start:stop]), options
            )
            if not banks:
                banks.append(bank)
            return bank.core_filters, bank.thresholds, roles

        changes, curve, can_rule_out = detector.detect(
            series[0], make_filters, (options.threads, None)
        )
    return [Change(*x) for x in changes], curve, can_rule_out, banks[0]


def _warn_inconclusive(step_count: int, min_size: int) -> None:
    cause = f"x has {step_count:,} steps, too few for its autocorrelation to rule out a change"
    if step_count < _core.MIN_SCAN_STEPS:
        cause = f"x has {step_count} step(s), and ruling out a change needs {_core.MIN_SCAN_STEPS}"
    advice = "; n_changes=1 gives the most likely one" if step_count >= 2 * min_size else ""
    warn(cause + advice, InconclusiveWarning)
