"""The distance that a procedure compares series by: a search per pair, or sketches."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._distance.length_bias import LengthBias, find_short_series
from .._distance.neighbors import find_nearest_neighbors
from .._distance.pairwise import NeighborQuery, matrix
from .._features import specs
from .._input.collection import Collection, Floats, Integers
from .._options import (
    DECISION_WEIGHTS,
    SEARCH_OPTIONS,
    Options,
    SketchOptions,
    select_given_options,
)
from .._sketch.aligned import AlignedSketch, are_aligned
from .._sketch.counts import SketchCounts
from .._sketch.sketch import Sketch
from .._utils import validation

# The number of pairs that estimate the search's bias, to a relative error of about 5%.
_NULL_PAIR_COUNT = 8


@dataclass(frozen=True, eq=False)
class ReferenceIndex:
    """Reference series under one distance, whose `options` reproduce it."""

    options: Options
    references: Collection | SketchCounts
    sketch: Sketch | AlignedSketch | None = None
    bias: LengthBias | None = None

    def compute_pairwise(self) -> Floats:
        """The condensed distances among the references."""
        distances = self._compute_matrix(self.references, None, self.options)
        return distances if self.bias is None else self.bias.correct_condensed(distances)

    def compute_distances(self, queries: Collection) -> Floats:
        """The distance from each query to each reference."""
        distances = self._compute_matrix(
            self._encode_queries(queries), self.references, self.options
        )
        return (
            distances
            if self.bias is None
            else self.bias.correct_distances(distances, queries.observed)
        )

    def find_neighbors(self, queries: Collection, count: int) -> tuple[Floats, Integers]:
        """The distances and indices of each query's nearest references."""

        def compute_pruned_matrix(x: Collection, y: Collection, options: Options) -> Floats:
            corrections = (
                np.empty(0) if self.bias is None else self.bias.compute_corrections(x.observed)
            )
            return _compute_search_matrix(
                x, y, options, NeighborQuery(count, corrections=corrections.ravel())
            )

        compute_chunk = compute_pruned_matrix if self.sketch is None else self._compute_matrix
        return find_nearest_neighbors(
            self._encode_queries(queries),
            self.references,
            count,
            compute_chunk,
            self.options,
            self.bias,
        )

    def compute_bounded_row(self, index: int, pruning_bounds: Floats, progress: Any) -> Floats:
        """The distances from the reference at `index`, or infinity where above `pruning_bounds`."""
        assert isinstance(self.references, Collection)
        corrections = (
            np.zeros(len(pruning_bounds))
            if self.bias is None
            else self.bias.compute_reference_corrections(index)
        )
        query, options = (
            NeighborQuery(len(pruning_bounds), pruning_bounds, corrections),
            replace(self.options, progress=progress),
        )
        row = _compute_search_matrix(
            self.references.take([index]), self.references, options, query
        )[0]
        return row if self.bias is None else self.bias.subtract_corrections(row, corrections)

    def get_schema(self) -> Collection:
        """The channels and rate that queries must have."""
        if self.sketch is not None:
            return self.sketch.schema
        assert isinstance(self.references, Collection)
        return self.references.get_schema()

    def copy_references(self) -> ReferenceIndex:
        """The same, with its own copy of series that may be a view of the caller's array."""
        if not isinstance(self.references, Collection):
            return self
        return replace(
            self, references=replace(self.references, values=self.references.values.copy())
        )

    def _encode_queries(self, queries: Collection) -> Collection | SketchCounts:
        if self.sketch is not None:
            return self.sketch.encode(queries, self.options.without_progress())
        return queries

    def _compute_matrix(self, x: Any, y: Any, options: Options) -> Floats:
        return (_compute_search_matrix if self.sketch is None else self.sketch.compute_matrix)(
            x, y, options
        )


def resolve_options(
    sketch: Any, keywords: Mapping[str, Any], search_option_names: Iterable[str]
) -> Options:
    """Check a procedure's keywords, and decide between the search and a sketch.

    `sketch=None` asks for the default sketch, unless one of `search_option_names` is given.
    """
    given = select_given_options(keywords)
    if sketch is None:
        sketch = all(
            name not in given or str(given[name]) == "auto" for name in search_option_names
        )
    if not hasattr(sketch, "_fit_sketch") and not validation.validate_flag("sketch", sketch):
        return Options.parse(given, weights=DECISION_WEIGHTS)
    unused = SEARCH_OPTIONS
    if hasattr(sketch, "_fit_sketch"):
        unused += ("depth", "lags")
        if sketch.standardize and not given.get("standardize"):
            raise ValueError("pass standardize=True beside the sketch, not to it")
    return SketchOptions.parse(given, unused=unused, sketch=sketch)


def fit_reference_index(
    references: Collection, options: Options, debias: bool, seed: int = 0, *, parts: bool = False
) -> ReferenceIndex:
    """Fix the distance that `resolve_options` chose, for these references.

    With `parts`, the default sketch compares aligned references part by part too.
    """
    lengths = references.observed
    needs_correction = validation.validate_flag("debias", debias) and lengths.min() < lengths.max()
    if not isinstance(options, SketchOptions):
        short = find_short_series(references)
        regular_series = references.take(np.flatnonzero(~short)) if short.any() else references
        fixed = options.fix_for(regular_series)
        bias = (
            _estimate_search_bias(references, fixed, seed)
            if needs_correction and fixed.estimate == "plugin"
            else None
        )
        return ReferenceIndex(fixed, references, bias=bias)
    sketch: Sketch | AlignedSketch
    if given := hasattr(options.sketch, "_fit_sketch"):
        sketch, count_cache = options.sketch._fit_sketch(references)
    else:
        spec = specs.SKETCH if len(references) > 2 else specs.PAIR
        sketch, count_cache = Sketch.fit(spec, references, options, seed=seed)
    if parts and not given and are_aligned(references):
        sketch = AlignedSketch.from_sketch(sketch)
    counts = sketch.encode(references, options.without_progress(), count_cache)
    bias = LengthBias(lengths, sketch.null_distance, 0.5) if needs_correction else None
    return ReferenceIndex(options, counts, sketch, bias)


def _compute_search_matrix(
    x: Collection, y: Collection | None, options: Options, query: NeighborQuery | None = None
) -> Floats:
    """The search's matrix. A series too short for the depth is compared on the terms it has."""
    operands, max_depth = (x, x if y is None else y), options.get_depth(1)
    depths = [np.clip(options.get_max_depths(operand), 1, max_depth) for operand in operands]
    if min(depth.min() for depth in depths) == max_depth:
        return matrix(x, y, options, query=query)
    from scipy.spatial.distance import squareform

    weights = np.cumsum(options.get_weights(max_depth) or np.ones(max_depth))
    distances = np.empty((len(depths[0]), len(depths[1])))
    for pair in itertools.product(*map(np.unique, depths)):
        rows, columns = (
            np.flatnonzero(operand_depths == depth)
            for operand_depths, depth in zip(depths, pair, strict=True)
        )
        depth, estimate = int(min(pair)), options.estimate if min(pair) > 1 else "plugin"
        block_options = replace(options.without_progress(), depth=depth, estimate=estimate)
        if y is None and pair[0] == pair[1]:
            block = squareform(matrix(x.take(rows), None, block_options))
        else:
            block = matrix(x.take(rows), operands[1].take(columns), block_options)
        scale = 1 if options.weights == "uniform" else weights[-1] / (weights[depth - 1] or 1)
        distances[np.ix_(rows, columns)] = block * scale
    return distances if y is not None else np.asarray(squareform(distances, checks=False))


def _estimate_search_bias(references: Collection, options: Options, seed: int) -> LengthBias:
    """Estimate the null distance from pairs that resample the steps of one reference independently.

    That applies to any class. Autocorrelated series have more bias, and keep some of it.
    """
    lengths, rng, silent_options = (
        references.observed,
        np.random.default_rng(seed),
        options.without_progress(),
    )
    source_indices = np.linspace(0, len(lengths) - 1, _NULL_PAIR_COUNT).round().astype(int)

    sources = [x[:, ~np.isnan(x).any(axis=0)] for x in references.take(source_indices)]

    def estimate_null_distance(steps: int) -> float:
        pairs = ([x[:, rng.integers(x.shape[1], size=steps)] for _ in range(2)] for x in sources)
        return float(
            np.mean([matrix(references.with_values(pair), None, silent_options) for pair in pairs])
        )

    # The shortest length at which the power law holds, since only its parameters are needed.
    min_length = int(lengths[~find_short_series(references)].min())
    span = options.get_span(min_length)
    steps = min(max(min_length, 2 * span), 8 * span + 512)
    short, long = estimate_null_distance(steps), estimate_null_distance(4 * steps)
    # No class converges much faster than the root of the length.
    exponent = min(max(math.log(short / long, 4), 0), 0.6) if short > 0 and long > 0 else 0
    return LengthBias(lengths, short * steps**exponent, exponent)


def with_execution_options(
    model: ReferenceIndex, n_jobs: int | None, progress: Any
) -> ReferenceIndex:
    """`model` with other values of `n_jobs` and `progress`."""
    return replace(model, options=replace(model.options, n_jobs=n_jobs, progress=progress))
