"""The three-sample problem: which of two series is a third one like?"""

from dataclasses import dataclass, field
from typing import Any, Unpack

from .._input.collection import join_collections
from .._options import PROCEDURE_DEFAULTS, SEARCH_OPTIONS, OptionKeywords, Options
from .._utils.signatures import keywords
from .reference_index import fit_reference_index, resolve_options

# The options that make the neighbour rules search each pair, unless a sketch is asked for.
SEARCH_SELECTING_OPTIONS = (*SEARCH_OPTIONS, "depth", "lags")


@dataclass(frozen=True)
class ThreeSampleResult:
    """The outcome of `three_sample`.

    Attributes
    ----------
    choice : int
        0 if z is like x, and 1 if it is like y. A tie gives 0.
    distances : tuple of float
        From z to x and to y. With `debias`, that to the shorter of the two is reduced.
    options : Options
        What ran. `three_sample(x, y, z, **options)` repeats it.
    """

    choice: int
    distances: tuple[float, float]
    options: Options = field(repr=False)


@keywords(OptionKeywords, Options, **PROCEDURE_DEFAULTS)
def three_sample(
    x: Any,
    y: Any,
    z: Any,
    *,
    sketch: Any = None,
    debias: bool = True,
    **options: Unpack[OptionKeywords],
) -> ThreeSampleResult:
    """Decide whether `z` comes from the process of `x` or from that of `y`.

    Parameters
    ----------
    x, y, z : array_like
        Series of any lengths, as for `distance`.
    sketch : bool or TelescopeSketch, optional
        Whether to compare sketches, or the paper's distance from a search per pair. By default
        sketches, unless `hypothesis`, `weights`, `estimate`, `depth` or a list of `lags` is given.
    debias : bool
        If x and y differ in length, correct the upward bias of the shorter one's distance.
    **options
        See `Options`. A search has the weights "slow_geometric", and the depth of the shorter
        of x and y.

    Returns
    -------
    ThreeSampleResult

    Raises
    ------
    TypeError, ValueError
        If a series or an option cannot be used.

    See Also
    --------
    TelescopeKNNClassifier : The same rule for many references.

    References
    ----------
    D. Ryabko (2012), Reducing statistical time-series problems to kernel-based binary
    classification, hal-00675637.

    Examples
    --------
    >>> import teledist as td
    >>> x, y = td.processes.ar(200, 0.1, rng=0), td.processes.ar(5000, 0.6, rng=1)
    >>> td.three_sample(x, y, td.processes.ar(1000, 0.1, rng=2)).choice
    0
    """
    parsed_options = resolve_options(sketch, options, SEARCH_SELECTING_OPTIONS)
    *references, query = parsed_options.series(x=x, y=y, z=z)
    model = fit_reference_index(join_collections(references), parsed_options, debias)
    to_x, to_y = model.compute_distances(query)[0].tolist()
    return ThreeSampleResult(int(to_y < to_x), (to_x, to_y), model.options)
