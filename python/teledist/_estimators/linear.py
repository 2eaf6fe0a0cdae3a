"""What the classifier and the regressor share: a linear model on standardised sketch features."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._distance.custom_classes import accepts_sample_weight
from .._distance.length_bias import find_short_series
from .._features import specs
from .._features.table import Float32Array, Mask
from .._input.collection import Collection, Floats, Integers
from .._options import Lags, Options
from .._sketch.aligned import are_aligned
from .._sketch.count_cache import CountCache
from .._sketch.sketch import Sketch
from .._stats.findings import Findings, make_findings
from .._utils import validation
from .._utils.deferred import Deferred, resolve
from .._utils.progress import Progress
from . import ridge
from .base import SeriesEstimator, check_target_count, seed
from .feature_scaler import FeatureScaler
from .linear_findings import FeatureSet, LinearFinding, explain_model
from .segment_features import SegmentFeatures
from .sketch import TelescopeSketch

# Features are scaled by one of these powers of their weights in the sketch. The labels do most of
# the selection, but from few series they cannot identify one filter among hundreds.
_WEIGHT_POWERS = (0.25, 1.0)
# With more series than this they can, and only the first power is tried.
_FEW_SERIES = 300
# Up to _FEW_SERIES series of up to this many values are cheap to count in segments too.
_FEW_VALUES = 2048
# Segment features are dropped below this blend weight. Whole series always keep as much, since
# truncated series have no other features.
_MIN_BLEND_WEIGHT = 0.05


class Training(NamedTuple):
    """Distinct series in an order that their content decides, with their targets and weights."""

    series: Collection
    targets: Any
    weights: Floats


class Validated(NamedTuple):
    """The first rows of a `Training`: their features, and their predictions when left out."""

    features: Float32Array
    predictions: Floats
    whole_predictions: Floats
    """Those of the regression on whole series alone, which truncated series get."""


class Batch(NamedTuple):
    """The standardised features of some series."""

    whole: Float32Array
    """Those of the whole series."""
    all: Float32Array
    """Those, and then any of their segments."""
    steps: Integers
    is_truncated: Mask


class _Problem(NamedTuple):
    """What a regression is to predict, as `ridge` takes it."""

    targets: Floats
    weights: Floats
    bounds: ridge.Bounds


class _Trial(NamedTuple):
    """A regression on one kind of features of the first block of series."""

    scaler: FeatureScaler
    features: Float32Array
    fit: ridge.Validation

    @classmethod
    def run(cls, raw: Float32Array, scaler: FeatureScaler, problem: _Problem) -> _Trial:
        features = scaler.transform(raw.copy())
        return cls(scaler, features, ridge.fit_leave_one_out(features, *problem))

    def fit_all(
        self, rest: Iterable[Float32Array], targets: Floats, row_weights: Floats
    ) -> ridge.Ridge:
        """The same regression on all series, given the raw features of the other blocks."""
        if len(targets) == len(self.features):
            return self.fit.model
        rows = itertools.chain([self.features], map(self.scaler.transform, rest))
        return ridge.fit_blocks(rows, targets, self.fit.model.alpha_, row_weights)


@dataclass(repr=False, eq=False, kw_only=True)
class LinearEstimator(SeriesEstimator):
    """A ridge regression on the exceedance proportions of a filter bank."""

    estimator: Any = None
    lags: Lags | None = None
    standardize: bool = False

    def _get_schema(self) -> Collection:
        return self._sketch.schema

    def _read_training(self, X: Any, targets: Any, sample_weight: Any) -> Training:
        """Duplicates become one row with their summed weight, since they would leak into
        leave-one-out predictions. So a weight counts as copies, and order does not matter."""
        collection = self._read(X)
        check_target_count(collection, targets)
        weights = _validate_weights(sample_weight, len(collection))
        kept = np.flatnonzero(weights)
        keys = [collection.compute_digest(i) + targets[i].tobytes() for i in kept.tolist()]
        _, first, row = np.unique(np.array(keys), return_index=True, return_inverse=True)
        rows = kept[first]
        return Training(
            collection.take(rows), targets[rows], np.bincount(row, weights[kept]).astype(float)
        )

    def _fit_sketch(self, series: Collection) -> tuple[Sketch, CountCache, Options]:
        """A sketch that is fitted without the targets, with its count cache and its options."""
        options = Options.parse(self._given_options(), lags=None)
        return *Sketch.fit(specs.CLASSIFIER, series, options, seed=seed(self.random_state)), options

    def _fit_given(self, series: Collection, targets: Any, weights: Floats) -> None:
        """Fit the user's `estimator` on the features of whole series."""
        sketch, count_cache, options = self._fit_sketch(series)
        features = sketch.compute_features(series, options, count_cache, missing=np.nan)
        scaler = FeatureScaler.fit(features, find_short_series(series), _get_median_length(series))
        scaler = scaler.rescale(_compute_feature_scales(sketch, _WEIGHT_POWERS[0]))
        features, estimator = scaler.transform(features), clone(self.estimator)
        if (weights != 1).any() and accepts_sample_weight(estimator):
            self.estimator_ = estimator.fit(features, targets, sample_weight=weights)
        elif (weights % 1 == 0).all():
            validation.check_memory(
                "a copy per unit of weight", int(weights.sum()) * features[0].nbytes
            )
            rows = np.repeat(np.arange(len(weights)), weights.astype(np.int64))
            self.estimator_ = estimator.fit(features[rows], targets[rows])
        else:
            raise ValueError(
                f"estimator is a {type(estimator).__name__}, which takes no sample_weight, so "
                "weights must be whole numbers of copies"
            )
        self._sketch, self._scaler = sketch, scaler
        self._segment_model: tuple[SegmentFeatures, FeatureScaler, float] | None = None

    def _fit_ridge(
        self,
        series: Collection,
        targets: Floats,
        weights: Floats,
        bounds: ridge.Bounds = ridge.UNBOUNDED,
    ) -> Validated:
        """Regress a matrix of targets on whole series and on their segments, and blend the two."""
        sketch, count_cache, options = self._fit_sketch(series)
        # The first block sets the scaler and the penalties. The others pass through, one at a time.
        size, short, steps = (
            ridge.MAX_VALIDATED_ROWS,
            find_short_series(series),
            _get_median_length(series),
        )
        blocks = list(series.iterate_batches(size))
        # A short series is weighted by its length.
        row_weights = np.minimum(series.observed / series.observed[~short].min(), 1)
        row_weights *= weights / weights.mean()
        problem, short = _Problem(targets[:size], row_weights[:size], bounds), short[:size]
        with Progress(options.progress, len(series), "series") as progress:
            wholes = _iterate_features(sketch, blocks, options, count_cache, progress)
            scaler = FeatureScaler.fit(first := next(wholes), short, steps)
            trials = (
                _Trial.run(first, scaler.rescale(_compute_feature_scales(sketch, x)), problem)
                for x in _choose_weight_powers(series, classes=bounds != ridge.UNBOUNDED)
            )
            whole = min(trials, key=lambda trial: trial.fit.error)
            model, left_out = whole.fit_all(wholes, targets, row_weights), whole.fit.predictions
            shape = 1, *sketch.filter_bank.thresholds.shape
            feature_sets = [FeatureSet(whole.features, shape, sketch.filter_bank.filters)]
            blended = None
            if _should_try_segments(series):
                regular = blocks[0].take(np.flatnonzero(~short)) if short.any() else blocks[0]
                segments = SegmentFeatures.fit(regular, sketch.filter_bank)
                pieces = (segments.compute_features(block, options.threads) for block in blocks)
                segment_scaler = FeatureScaler.fit(
                    first := next(pieces), short, steps / segments.segment_count
                )
                segmented = _Trial.run(first, segment_scaler, problem)
                blend_weight = min(
                    ridge.estimate_blend_weight(left_out, segmented.fit.predictions, *problem),
                    1 - _MIN_BLEND_WEIGHT,
                )
                if blend_weight >= _MIN_BLEND_WEIGHT:
                    members = [
                        (model, 1 - blend_weight),
                        (segmented.fit_all(pieces, targets, row_weights), blend_weight),
                    ]
                    model, blended = (
                        ridge.concatenate_models(members),
                        (segments, segment_scaler, blend_weight),
                    )
                    left_out = (
                        1 - blend_weight
                    ) * left_out + blend_weight * segmented.fit.predictions
                    feature_sets.append(
                        FeatureSet(segmented.features, segments.shape, segments.filter_bank.filters)
                    )
        self._sketch, self._scaler, self._segment_model = sketch, whole.scaler, blended
        self.estimator_ = model
        self._findings: list[LinearFinding] | Deferred[list[LinearFinding]] = explain_model(
            model,
            feature_sets,
            series,
            problem.targets,
            is_classifier=bounds != ridge.UNBOUNDED,
            is_standardized=self.standardize,
        )
        return Validated(whole.features, left_out, whole.fit.predictions)

    @property
    def sketch_(self) -> TelescopeSketch:
        """The fitted sketch whose features the model reads."""
        check_is_fitted(self, "estimator_")
        return TelescopeSketch._from_fitted(self._sketch, self)

    @property
    def findings_(self) -> Findings:
        """The measures that differ between classes, among those that the model relies on.

        A row compares the two classes that are farthest apart in it, or the lowest third of a
        target with the highest. It has no `pvalue`, and three further columns. `importance`, which
        orders the rows, is the share of the variance of the training scores that the feature behind
        the row explains. `start` and `stop` delimit the part of each series that was measured, as
        fractions of its length; they are NaN for whole series.
        """
        check_is_fitted(self, "estimator_")
        if not isinstance(self.estimator_, ridge.Ridge):
            raise AttributeError("findings_ needs the default estimator")
        rows = resolve(self._findings)
        differences = [row[0] for row in rows]
        starts, stops = np.reshape([row[1:] for row in rows], (-1, 2)).T
        importances = [x.importance for x in differences]
        return make_findings(
            differences, self._sketch.schema, importance=importances, start=starts, stop=stops
        )

    def _get_stored_overrides(self) -> dict[str, Any]:
        return {"findings": resolve(self._findings)} if "_findings" in vars(self) else {}

    def _iterate_batches(self, X: Any) -> Iterator[Batch]:
        """The features of a bounded number of series at a time."""
        check_is_fitted(self, "estimator_")
        collection = self._read(X, like=self._sketch.schema)
        options = Options.parse(self._given_options())

        def make_batch(rows: slice, features: Float32Array) -> Batch:
            whole = both = self._scaler.transform(features)
            is_truncated = np.zeros(len(whole), bool)
            if self._segment_model is not None:
                segments, scaler, blend_weight = self._segment_model
                series = collection.take(range(rows.start, rows.stop))
                both = np.hstack(
                    [whole, scaler.transform(segments.compute_features(series, options.threads))]
                )
                # A truncated series gets the regression on whole series alone.
                both[is_truncated := segments.find_truncated(series)] /= 1 - blend_weight
            return Batch(whole, both, collection.observed[rows], is_truncated)

        batches = self._sketch.iterate_features(collection, options, missing=np.nan)
        return (make_batch(rows, features) for rows, features, _ in batches)

    def _apply(self, method: str, X: Any) -> Any:
        """A method of the model, on the features of `X`."""
        return np.concatenate(
            [getattr(self.estimator_, method)(x.all) for x in self._iterate_batches(X)]
        )


def _validate_weights(sample_weight: Any, count: int) -> Floats:
    weights = np.ones(count) if sample_weight is None else np.array(sample_weight, np.float64)
    if weights.ndim and weights.shape != (count,):
        raise ValueError(f"X has {count} series, but sample_weight has shape {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite, and not negative")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero number")
    return np.broadcast_to(weights, count)


def _iterate_features(
    sketch: Sketch,
    blocks: list[Collection],
    options: Options,
    count_cache: CountCache | None,
    progress: Progress,
) -> Iterator[Float32Array]:
    """The features of each block of the series, with NaN for those that are missing."""
    for index, block in enumerate(blocks):
        reporting = replace(options, progress=progress.make_offset_callback(index * len(blocks[0])))
        yield sketch.compute_features(
            block, reporting, count_cache if len(blocks) == 1 else None, np.nan
        )


def _get_median_length(series: Collection) -> float:
    return float(np.median(series.observed))


def _should_try_segments(series: Collection) -> bool:
    """Whether the series are aligned, or few and short enough that segments cost little."""
    cheap = (
        len(series) <= _FEW_SERIES and _get_median_length(series) * series.channels <= _FEW_VALUES
    )
    return cheap or are_aligned(series)


def _choose_weight_powers(series: Collection, classes: bool) -> tuple[float, ...]:
    """The powers of the sketch's weights to try. Those take what varies within a series for noise,
    which misleads on aligned series, and hides the small differences that a regression needs. There
    they are worth a try only to find a channel."""
    mild = (
        len(series) > _FEW_SERIES
        or (series.channels <= 2 and not classes)
        or (series.channels == 1 and are_aligned(series))
    )
    return _WEIGHT_POWERS[:1] if mild else _WEIGHT_POWERS


def _compute_feature_scales(sketch: Sketch, power: float) -> Float32Array:
    """A factor for each feature: this power of its weight in the sketch."""
    weights = sketch.filter_weights.repeat(sketch.filter_bank.thresholds.shape[1])
    scales: Floats = weights**power / np.sqrt(np.mean(weights ** (2 * power)))
    return scales.astype(np.float32)
