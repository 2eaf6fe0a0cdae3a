"""The test of whether groups of subjects differ in the processes behind their recordings."""

import contextlib
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from .._input.collection import Collection, Floats, Integers
from .._options import SEARCH_OPTIONS, Lags, Options, Reporter
from .._stats.findings import Findings, find_differences, make_findings
from .._stats.samples import Sample, copy_channels
from .._stats.study_design import Design, GroupComparison
from .._stats.subject_features import SubjectFeatures
from .._utils import validation
from .._utils.deferred import Deferred, resolve
from .._utils.signatures import keywords


class GroupKeywords(TypedDict, total=False):
    """The fields of `Options` that `group_test` takes."""

    lags: Lags | None
    standardize: bool
    time_axis: int | None
    time_column: Hashable
    nan_policy: str
    sfreq: float | None
    n_jobs: int | None
    progress: Reporter | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupResult:
    """The outcome of `group_test`.

    Attributes
    ----------
    statistic : float
        The test statistic. It depends on the rank of the observed labels among the permutations, so
        it is not an effect size: `findings` has those.
    pvalue : float
    reject : bool
        Whether the groups differ at level `alpha`.
    findings : Findings
        What differs, with an adjusted p-value of at most `alpha`. There may be none although the
        test rejects, if the difference is spread over many features. Among more than two groups, a
        row compares the two that are farthest apart.
    groups : tuple
        The labels, sorted or in the order of their categories. The earlier of two groups is the
        reference of `findings`.
    null_distribution : ndarray
        The statistic under each permutation of the labels.
    alpha : float
    options : Options
    """

    statistic: float
    pvalue: float
    reject: bool
    groups: tuple[object, ...]
    null_distribution: Floats
    alpha: float
    options: Options
    _findings: Findings | Deferred[Findings]

    @property
    def findings(self) -> Findings:
        """What differs."""
        return resolve(self._findings)

    def __repr__(self) -> str:
        verdict = "the groups differ" if self.reject else "no difference found"
        values = f"pvalue={self.pvalue:.4g}, statistic={self.statistic:.4g}, groups={self.groups}"
        return f"GroupResult({verdict}: {values}, {len(self.findings)} finding(s))"


@keywords(GroupKeywords, Options, lags=None)
def group_test(
    X: Any,
    groups: Any,
    *,
    subjects: Any = None,
    paired: bool = False,
    alpha: float = 0.05,
    rng: Any = None,
    n_resamples: int | None = None,
    **options: Unpack[GroupKeywords],
) -> GroupResult:
    """Test whether groups of subjects differ in their recordings, and find where.

    It permutes whole subjects, so its level holds under any autocorrelation or drift within a
    recording, and however the subjects of a group differ among themselves.

    Parameters
    ----------
    X : array_like
        A collection of recordings of any lengths, as for `pdist`.
    groups : array_like or mapping
        The group of each recording or, if `paired`, its condition. If the recordings have names, a
        mapping, or a pandas Series indexed by those names, is matched by name.
    subjects : array_like or mapping, optional
        Whom each recording is from. By default, each is from another subject.
    paired : bool
        Whether every subject was recorded in every condition. Conditions are then permuted within
        each subject.
    alpha : float
        The level of the test, and the familywise error rate of `findings`.
    rng : None, int or Generator
    n_resamples : int, optional
        The number of permutations: 9,999, or more for an `alpha` under 0.001. If the design allows
        no more, all are tried.
    **options
        See `Options`. `standardize` removes each recording's means and scales. `lags` are
        the lags of each channel's autocorrelation, besides those that screening selects.

    Returns
    -------
    GroupResult

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used, if the design is inconsistent, or if it has too
        few subjects for any p-value to reach `alpha`.

    See Also
    --------
    homogeneity_test : Whether two single recordings differ.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(1000, phi, rng=i) for i, phi in enumerate([0.2] * 6 + [0.6] * 6)]
    >>> td.group_test(X, ["control"] * 6 + ["patient"] * 6).reject
    True
    """
    alpha, generator = (
        validation.validate_number("alpha", alpha, 0, 1),
        validation.make_generator(rng),
    )
    if validation.validate_flag("paired", paired) and subjects is None:
        raise ValueError("paired=True needs subjects, to say which recordings belong together")
    checked = Options.parse(options, unused=(*SEARCH_OPTIONS, "depth"), lags=None)
    (collection,) = checked.collections(X=X)
    names, design, rows = _read_design(collection, groups, subjects, paired)
    if design.min_pvalue > alpha:
        sizes = " and ".join(map(str, design.sizes))
        few = f"{design.sizes[0]} paired" if paired else f"groups of {sizes}"
        raise ValueError(
            f"with {few} subject(s), the smallest possible p-value is "
            f"{design.min_pvalue:.3g}, above alpha={alpha}. It takes more subjects: more "
            "recordings of the same ones do not help. homogeneity_test compares single recordings"
        )
    resamples = validation.validate_resample_count(n_resamples, alpha, 9999)
    features = SubjectFeatures.count(collection, rows, checked)
    comparison = GroupComparison.run(
        features, design, resamples, generator, checked.without_progress()
    )
    return GroupResult(
        statistic=float(comparison.statistics[0]),
        pvalue=comparison.pvalue,
        reject=comparison.pvalue <= alpha,
        _findings=_defer_findings(collection, rows, comparison, alpha, checked.standardize),
        groups=names,
        null_distribution=comparison.statistics[1:],
        alpha=alpha,
        options=checked,
    )


def _defer_findings(
    collection: Collection,
    rows: Integers,
    comparison: GroupComparison,
    alpha: float,
    is_standardized: bool,
) -> Deferred[Findings]:
    """Return the findings between groups. `rows` has each recording's row of the design."""
    candidates, design = comparison.list_candidates(alpha), comparison.design
    segments = collection.get_whole_segments()
    masks = (design.labels[rows] == group for group in range(len(design.sizes)))
    samples = [Sample(segments[x], np.unique(rows[x], return_inverse=True)[1]) for x in masks]

    copy = copy_channels(collection, {i for x in candidates for i in x.measure.channels})

    def build_findings() -> Findings:
        differences = find_differences(
            copy,
            samples,
            candidates,
            alpha=alpha,
            is_paired=design.paired,
            is_standardized=is_standardized,
        )
        return make_findings(differences, copy)

    return Deferred(build_findings)


def _read_design(
    collection: Collection, groups: Any, subjects: Any, paired: bool
) -> tuple[tuple[object, ...], Design, Integers]:
    """The names of the groups, the design, and the row of it that each recording belongs to."""
    names, group = _encode_labels("groups", groups, collection)
    if len(names) < 2:
        raise ValueError(f"groups must hold at least two different labels, not only {names[0]!r}")
    if subjects is None:
        return names, Design(group, False), np.arange(len(group))
    subject_names, subject = _encode_labels("subjects", subjects, collection)
    seen = np.zeros((len(subject_names), len(names)), np.bool_)
    seen[subject, group] = True
    if paired:
        if not seen.all():
            subject_index, condition = np.argwhere(~seen)[0]
            raise ValueError(
                f"paired=True needs every subject in every condition, but subject "
                f"{subject_names[subject_index]!r} has no recording in {names[condition]!r}"
            )
        labels = np.tile(np.arange(len(names)), len(subject_names))
        return names, Design(labels, True), subject * len(names) + group
    for subject_index in np.flatnonzero(seen.sum(axis=1) > 1):
        first, second = np.flatnonzero(seen[subject_index])[:2]
        raise ValueError(
            f"subject {subject_names[subject_index]!r} is in both {names[first]!r} and "
            f"{names[second]!r}. Pass paired=True if these are conditions, or give different "
            "subjects different labels"
        )
    return names, Design(seen.argmax(axis=1), False), subject


def _encode_labels(
    name: str, given: Any, collection: Collection
) -> tuple[tuple[object, ...], Integers]:
    """The distinct labels in order, and the index among them of each recording's."""
    labels = _list_labels(name, given, collection)
    if len(labels) != len(collection):
        raise ValueError(f"{name} has {len(labels)} label(s), but X has {len(collection)} series")
    try:
        distinct = list(dict.fromkeys(labels))
    except TypeError:
        raise TypeError(f"{name} must hold one label per series, such as a string") from None
    for label in filter(_is_missing, distinct):
        index = next(i for i, x in enumerate(labels) if x is label)
        raise ValueError(f"{name} has no label for {collection.get_label(index)}: it is {label!r}")
    categories = getattr(getattr(given, "dtype", None), "categories", None)
    with contextlib.suppress(TypeError):  # Labels without an order keep that of their appearance.
        distinct = sorted(distinct, key=None if categories is None else list(categories).index)
    codes = {label: code for code, label in enumerate(distinct)}
    return tuple(distinct), np.array([codes[label] for label in labels], np.int64)


def _list_labels(name: str, given: Any, collection: Collection) -> list[Any]:
    names = collection.names
    if names and hasattr(given, "iloc") and given.ndim == 1 and given.index.is_unique:
        given = dict(given.items()) if set(names) <= set(given.index) else given
    if isinstance(given, Mapping):
        if names is None:
            raise TypeError(f"{name} can be a mapping only if the series of X have names")
        given = [given.get(key) for key in names]
    flat = hasattr(given, "__len__") and len(getattr(given, "shape", (0,))) == 1
    if not flat or isinstance(given, (str, bytes, Set)):
        raise TypeError(f"{name} must be a flat sequence with a label for each series of X")
    labels = given.tolist() if hasattr(given, "tolist") else given
    return [x.item() if isinstance(x, np.generic) else x for x in labels]


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value.
        return True
