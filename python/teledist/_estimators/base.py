"""What the scikit-learn estimators share: the options as parameters, and reading `X`."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from .._hypothesis import Hypothesis
from .._input.collection import Collection
from .._input.containers import is_frame, is_missing, is_xarray, load_container
from .._input.dataframes import has_time_in_rows
from .._input.recording import ReadOptions
from .._input.symbols import is_symbolic
from .._input.table import Table
from .._options import OPTION_NAMES, Lags, Options, Reporter, Weights, select_given_options
from .._serialization.model_file import Savable
from .._utils import validation
from .nested import NestedHypothesis

# Parameters are dataclass fields, so that subclasses inherit them and scikit-learn still finds
# them all in the signature.


@dataclass(repr=False, eq=False, kw_only=True)
class SeriesEstimator(Savable, BaseEstimator):  # type: ignore[misc]
    """An estimator whose `X` is a collection of series.

    `random_state` decides all that `fit` draws at random. An int, 0 by default, gives the same
    model at each fit; None draws afresh; a `Generator` or a `RandomState` is drawn from, and so
    moves on. A fitted model draws nothing.
    """

    time_axis: int | None = None
    time_column: Hashable = None
    nan_policy: str = "omit"
    sfreq: float | None = None
    n_jobs: int | None = None
    progress: Reporter | None = None
    random_state: Any = 0

    def __sklearn_is_fitted__(self) -> bool:
        # A fit that fails has noted the width of `X` already.
        return any(name.endswith("_") and name != "n_features_in_" for name in vars(self))

    def _get_schema(self) -> Collection | None:
        """The schema of the training series of a fitted estimator, if it was given series."""
        raise NotImplementedError

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names of the training frame, or else the channel names, if all are strings."""
        check_is_fitted(self)
        schema = self._get_schema()
        names = () if schema is None else schema.columns or schema.step_names or ()
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ needs training series with string column names")
        return np.array(names, object)

    def _check_savable(self) -> None:
        check_is_fitted(self, msg="This %(name)s is not fitted yet; call fit before save")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        return tags

    def _given_options(self, X: Any = None, schema: Collection | None = None) -> dict[str, Any]:
        """The options that have been set, as keywords.

        A data frame `X` has a series per row, however many rows it has, unless they look like time.
        """
        given = {name: getattr(self, name, None) for name in OPTION_NAMES}
        if self.time_axis is None and is_frame(X):
            options = ReadOptions(None, self.time_column, schema)
            if not has_time_in_rows(Table(X), "X", options):
                given["time_axis"] = -1
        return select_given_options(given)

    def _inspect(self, X: Any, *, fitting: bool) -> Any:
        """Refuse what scikit-learn refuses, in its words, and note the width of a table."""
        X = load_container(X, "X")
        if not hasattr(X, "shape") and hasattr(X, "__array__") and not is_xarray(X):
            X = np.asarray(X)
        if issparse(X) or (isinstance(X, np.ndarray) and (X.ndim > 1 or X.dtype.kind in "biufc")):
            objects = X.flat if X.dtype.kind == "O" else [None]
            plain = not any(isinstance(x, str) or is_missing(x) for x in objects)
            dtype = "numeric" if plain else None
            check_array(X, dtype=dtype, allow_nd=True, ensure_all_finite=False, estimator=self)
        if fitting:
            _check_random_state(self.random_state)
            self.__dict__.pop("n_features_in_", None)
            if len(getattr(X, "shape", ())) > 1:
                self.n_features_in_ = X.shape[1]
        return X

    def _read(self, X: Any, like: Collection | None = None, name: str = "X") -> Collection:
        """Read `X` to fit on it, or else to compare it with series `like` those fitted on."""
        if like is None:
            return self._collection(X, None, name)
        advice = (
            f"{name} is one recording, where a collection of them is expected. Reshape your data "
            f"by putting it in a list: [{name}]"
        )
        X = load_container(X, name)
        try:
            collection = self._collection(X, like, name)
        except (TypeError, ValueError) as error:
            if self._is_one_series(X, like):
                raise (TypeError if isinstance(error, TypeError) else ValueError)(advice) from None
            raise
        # A column also reads as many series of one step, and a list of words as many texts.
        steps = collection.lengths.max() == 1 != getattr(self, "n_features_in_", None)
        if len(collection) > 1 and (steps or is_symbolic(X)):
            column = getattr(X, "shape", ())[1:] == (1,) and not is_frame(X)
            if self._is_one_series(np.ravel(X) if column else X, like):
                raise ValueError(advice.replace(f"[{name}]", f"[{name}.T]") if column else advice)
        return collection

    def _collection(self, X: Any, like: Collection | None, name: str) -> Collection:
        X = self._inspect(X, fitting=like is None)
        return Options.parse(self._given_options(X, like)).collections(like, **{name: X})[0]

    def _is_one_series(self, X: Any, like: Collection) -> bool:
        """Whether `[X]` is a series like those fitted on: if of symbols, mostly of theirs."""
        try:
            series = self._collection([X], like, "X")
        except TypeError, ValueError:
            return False
        return like.alphabet is None or bool(2 * np.nansum(series.values) > series.observed[0])


@dataclass(repr=False, eq=False, kw_only=True)
class DistanceEstimator(NestedHypothesis, SeriesEstimator):
    """An estimator that takes the options of the distance. None means the procedure's default."""

    hypothesis: Hypothesis | None = None
    weights: Weights | None = None
    depth: int | None = None
    lags: Lags | None = None
    standardize: bool | None = None
    estimate: str | None = None
    sketch: Any = None
    debias: bool = True


def _check_random_state(value: Any) -> None:
    if isinstance(value, Integral):
        validation.validate_integer("random_state", value, 0)
    elif not isinstance(value, np.random.Generator | np.random.RandomState | None):
        raise TypeError(
            f"random_state must be an int, None, a Generator or a RandomState, not {value!r}"
        )


def seed(random_state: Any) -> int:
    """The seed of a filter bank's random filters. 0 gives those that the procedures use."""
    _check_random_state(random_state)
    return int(validation.make_generator(random_state).integers(2**63)) if random_state != 0 else 0


def class_labels(y: Any) -> tuple[Any, Any]:
    """The sorted classes in `y`, and each label's position among them."""
    # As objects, since among strings NumPy turns NaN into "nan".
    given = np.asarray(y.tolist() if isinstance(y, np.ndarray) else required(y), object).ravel()
    for position in (i for i, label in enumerate(given) if is_missing(label)):
        raise ValueError(
            f"Input y contains NaN or another missing label, at position {position}. Drop that "
            "series, or give it a label"
        )
    labels = column_or_1d(y, warn=True)
    check_classification_targets(labels)
    return np.unique(labels, return_inverse=True)


def numeric_targets(y: Any) -> Any:
    """A copy of one or several targets, as floats."""
    return check_array(required(y), ensure_2d=False, dtype=np.float64, copy=True, input_name="y")


def required(y: Any) -> Any:
    """Refuse a missing `y`, in scikit-learn's words."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    return y


def check_target_count(collection: Collection, targets: Any) -> None:
    """Refuse targets that are not one per series."""
    if len(targets) != len(collection):
        raise ValueError(f"X has {len(collection)} series, but y has {len(targets)} values")
