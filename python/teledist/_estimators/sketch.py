"""The sketch as a scikit-learn transformer."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .._distance.checkpoint import CheckpointMismatchError
from .._distance.neighbors import find_nearest_neighbors
from .._distance.output import MatrixOutputKeywords, MatrixOutputOptions
from .._features import specs
from .._features.names import make_feature_names
from .._input.collection import Collection, Floats, Integers
from .._options import DECISION_WEIGHTS, Lags, Options, Weights
from .._sketch.count_cache import CountCache
from .._sketch.counts import SketchCounts
from .._sketch.sketch import Sketch
from .._utils import validation
from .._utils.signatures import keywords
from .base import SeriesEstimator, seed

# The limits on the series that `partial_fit` keeps, and on the steps and values of each: as much as
# screening reads of a series with up to four channels.
_RESERVOIR_SERIES, _RESERVOIR_STEPS, _RESERVOIR_VALUES = 128, 1 << 13, 1 << 15


@dataclass(frozen=True, eq=False)
class _Reservoir:
    """A uniform random sample of all series seen: those with the lowest random keys."""

    series: Collection
    keys: Floats
    seen_count: int

    @classmethod
    def make_empty(cls, like: Collection) -> _Reservoir:
        return cls(like.get_schema(), np.empty(0), 0)

    def with_batch(self, batch: Collection) -> _Reservoir:
        keys = np.r_[self.keys, np.random.default_rng(self.seen_count).random(len(batch))]
        kept, old_count = np.sort(keys.argsort()[:_RESERVOIR_SERIES]), len(self.keys)
        steps = max(
            min(_RESERVOIR_STEPS, _RESERVOIR_VALUES // batch.channels), _RESERVOIR_STEPS // 8
        )
        series = [
            self.series[i] if i < old_count else batch[i - old_count][:, :steps] for i in kept
        ]
        sample = batch.with_values(series)
        return _Reservoir(sample, keys[kept], self.seen_count + len(batch))


@dataclass(repr=False, eq=False, kw_only=True)
class TelescopeSketch(TransformerMixin, SeriesEstimator):  # type: ignore[misc]
    """Counts each series once against a fixed filter bank, whose thresholds define halfspaces.

    Distances between the counts obey the triangle inequality, and cost the same at any length.
    Counts are rounded to one byte, which moves a distance by at most 1/255 (for `reduce="max"`,
    times the sum of the weights).

    `standardize`, `time_axis`, `time_column`, `nan_policy`, `sfreq`, `n_jobs` and `progress` are as
    in `Options`, but `n_jobs` defaults to one core.

    Parameters
    ----------
    reduce : {"mean", "max"}
        "mean" averages the differences of arcsine-transformed proportions over a bank of filters:
        single values, bands, short random filters, and the bands and lagged correlations that vary
        among the fitted series. A filter's weight grows with the excess of its variance between
        those over its sampling variance. "max" is the telescope distance of a finite class: the
        weighted sum, over window lengths, of the largest difference of proportions.
    lags : sequence of int, optional
        The spacings of the short filters. By default those from 1 to 32 that fit, or 1 for "max".
    depth : int, optional
        Their length: 4 by default, or as in `Options` for "max".
    weights : optional
        Only for "max"; see `Options`. "slow_geometric" by default.
    random_state : int, None, Generator or RandomState

    See Also
    --------
    pdist : The paper's distance, from a search per pair.

    Examples
    --------
    >>> import teledist as td
    >>> X = [td.processes.ar(1000, phi, rng=i) for i, phi in enumerate([0, 0.6, 0, 0.6])]
    >>> sketch = td.TelescopeSketch().fit(X)
    >>> sketch.kneighbors(X[2:], X[:2])[1].ravel()
    array([0, 1])
    """

    reduce: str = "mean"
    lags: Lags | None = None
    depth: int | None = None
    weights: Weights | None = None
    standardize: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @classmethod
    def _from_fitted(cls, sketch: Sketch, owner: SeriesEstimator) -> Self:
        """Wrap the `sketch` of the estimator `owner`, with that estimator's input options."""
        given = owner._given_options()
        names = "standardize", "time_axis", "time_column", "nan_policy", "sfreq", "n_jobs"
        fitted = cls(reduce="max" if sketch.uses_maximum else "mean")
        fitted.set_params(**{name: given[name] for name in names if name in given})
        fitted.sketch_ = sketch
        return fitted

    def _fit_sketch(self, collection: Collection) -> tuple[Sketch, CountCache]:
        """Fit a sketch to series that have been read already."""
        uses_maximum = validation.validate_choice("reduce", self.reduce, ("mean", "max")) == "max"
        unused, given = () if uses_maximum else ["weights"], self._given_options()
        options = Options.parse(given, unused=unused, weights=DECISION_WEIGHTS, lags=None)
        spec = specs.SKETCH
        if uses_maximum:
            steps = collection.median_run_length
            depth = options.get_depth(steps)
            options = replace(options, depth=depth)
            lags = options.chosen_lags or (1,)
            if options.lags == "auto":
                lags = tuple(_core.lag_ladder(steps, depth))
            spec = specs.make_telescope_spec(options, depth, lags, collection.channels)
        return Sketch.fit(
            spec, collection, options, seed=seed(self.random_state), uses_maximum=uses_maximum
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the filter bank and its weights, without labels, on a sample of the collection.

        The weights are estimated from counts of up to 64 series, which later calls on `X` reuse.
        """
        self._fit(self._read(X))
        return self

    def _fit(self, collection: Collection, reservoir: _Reservoir | None = None) -> None:
        sketch, cache = self._fit_sketch(collection)
        reservoir = reservoir or _Reservoir.make_empty(collection).with_batch(collection)
        self._count_cache = cache.merged, cache.compute_key(collection)
        self.sketch_, self._reservoir = sketch, reservoir

    def _get_count_cache(self, collection: Collection) -> CountCache | None:
        """The counts from `fit`, if `collection` holds the same series, unchanged."""
        if not hasattr(self, "_count_cache"):
            return None
        cache, key = self._count_cache
        return cache if cache.compute_key(collection) == key else None

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and then `transform`, with `X` read once."""
        self._fit(collection := self._read(X))
        return self._transform(collection)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Refit the filter bank, on a bounded random sample of all series that it has seen.

        Counts from before the call no longer compare with those after it.

        Raises
        ------
        ValueError
            If the sketch was loaded from a file, which holds no series.
        """
        if not hasattr(self, "sketch_"):
            return self.fit(X)
        if not hasattr(self, "_reservoir"):
            raise ValueError(
                "a loaded sketch has none of the series that it was fitted on, so partial_fit "
                "would forget them; call fit on old and new series together"
            )
        reservoir = self._reservoir.with_batch(self._read(X, like=self.sketch_.schema))
        self._fit(reservoir.series, reservoir)
        return self

    def _get_schema(self) -> Collection:
        return self.sketch_.schema

    def _get_fitted(self) -> tuple[Sketch, Options]:
        check_is_fitted(self, "sketch_")
        return self.sketch_, Options(n_jobs=self.n_jobs, progress=self.progress)

    def transform(self, X: Any) -> Any:
        """A float32 row per series: its proportion of windows in each halfspace, unrounded.

        With `reduce="mean"` a proportion p is given as arcsin(sqrt(p)) * 2 / pi. Where a series has
        too few windows, it gets the proportion of the fitted series.
        """
        return self._transform(self._read(X, like=self._get_fitted()[0].schema))

    def _transform(self, collection: Collection) -> Any:
        sketch, options = self._get_fitted()
        features = sketch.compute_features(collection, options, self._get_count_cache(collection))
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (output or get_config()["transform_output"]) != "pandas":
            return features
        from pandas import DataFrame, Index

        # scikit-learn would index the rows as those of X, which may be steps and not series.
        index = None if collection.names is None else Index(list(collection.names))
        if index is not None and index.nlevels == len(collection.name_levels):
            index = index.set_names(list(collection.name_levels))
        return DataFrame(features, index, self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """A unique name for each column of `transform`, such as "Cz_rhythm_8-12Hz_1_q0.310".

        It gives the channels; the kind, as in `Findings`; the band (in Hz, or else "cps", cycles
        per step) or the lag; "z" if each series is z-scored first; an ordinal among the filters
        with the same description; and the approximate quantile level of the threshold.
        `input_features` is ignored, since the columns of a table are steps.
        """
        sketch, _ = self._get_fitted()
        return np.array(make_feature_names(sketch.filter_bank, sketch.schema), object)

    def encode(self, X: Any, *, name: str = "X") -> SketchCounts:
        """Compact counts, which `pdist`, `cdist` and `kneighbors` take in place of the series."""
        return self._encode_input(self._validate_input(X, name))

    def _validate_input(self, X: Any, name: str) -> Collection | SketchCounts:
        sketch, _ = self._get_fitted()
        if not isinstance(X, SketchCounts):
            return self._read(X, like=sketch.schema, name=name)
        if X.fingerprint != sketch.fingerprint:
            raise ValueError(
                f"{name} was counted against another filter bank; encode the series again"
            )
        return X

    def _encode_input(self, X: Collection | SketchCounts, use_numpy: bool = False) -> SketchCounts:
        if isinstance(X, SketchCounts):
            return X
        sketch, options = self._get_fitted()
        quiet = replace(options, progress=None if callable(self.progress) else self.progress)
        if use_numpy and not sketch.uses_maximum:
            return sketch.encode_with_numpy(X, quiet)
        return sketch.encode(X, quiet, self._get_count_cache(X))

    def _compute_matrix(self, output_options: MatrixOutputOptions, **given: Any) -> NDArray[Any]:
        sketch, options = self._get_fitted()
        inputs = [self._validate_input(series, name) for name, series in given.items()]

        def compute_matrix(use_numpy: bool) -> NDArray[Any]:
            x, *y = (self._encode_input(series, use_numpy) for series in inputs)
            return sketch.compute_matrix(x, y[0] if y else None, options, output_options)

        with suppress(CheckpointMismatchError):
            return compute_matrix(use_numpy=False)
        return compute_matrix(use_numpy=True)  # The checkpoint may be from release 0.1.

    @keywords(MatrixOutputKeywords, MatrixOutputOptions)
    def pdist(self, X: Any, **output_options: Unpack[MatrixOutputKeywords]) -> NDArray[Any]:
        """The distances between all pairs, condensed. Keywords: `MatrixOutputOptions`."""
        return self._compute_matrix(MatrixOutputOptions(**output_options), X=X)

    @keywords(MatrixOutputKeywords, MatrixOutputOptions)
    def cdist(self, X: Any, Y: Any, **output_options: Unpack[MatrixOutputKeywords]) -> NDArray[Any]:
        """The distances between the series of `X` and `Y`. Keywords: `MatrixOutputOptions`."""
        return self._compute_matrix(MatrixOutputOptions(**output_options), X=X, Y=Y)

    def kneighbors(self, X: Any, Y: Any, n_neighbors: int = 1) -> tuple[Floats, Integers]:
        """Find the series of `Y` that are nearest to each of `X`.

        Returns
        -------
        distances, indices : ndarray of shape (len(X), n_neighbors)
            The nearest first, and ties by index.
        """
        sketch, options = self._get_fitted()
        return find_nearest_neighbors(
            self.encode(X), self.encode(Y, name="Y"), n_neighbors, sketch.compute_matrix, options
        )

    def _get_stored_overrides(self) -> dict[str, Any]:
        """A function as `weights` is stored as its values."""
        if not (callable(self.weights) and hasattr(self, "sketch_")):
            return {}
        depth = max(x.length for x in self.sketch_.filter_bank.filters)
        return {"weights": [self.weights(length) for length in range(1, depth + 1)]}
