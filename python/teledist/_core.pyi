from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._features.filters import Filter
from ._input.collection import Collection
from ._options import Plan

_Execution = tuple[int, Callable[[int], object] | None]

MAX_DEPTH: int
MAX_STEPS: int
MIN_SCAN_STEPS: int
MIN_WINDOW_COUNT: int
VERSION: str

_TimedSeries = tuple[NDArray[np.float64], NDArray[np.int64] | None]

def detect_anomalies(
    series: _TimedSeries, baseline: _TimedSeries | None, request: object, execution: _Execution
) -> tuple[NDArray[np.float64], list[tuple[int, int, dict[int, float]]]]: ...
def count_tail_exceedances(
    peaks: NDArray[np.float64], values: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def standardize(
    values: NDArray[np.float64], lengths: NDArray[np.int64], *, classical: bool = False
) -> None: ...
def arrange(
    x: NDArray[np.float64], y: NDArray[np.float64], plan: Plan
) -> tuple[list[list[NDArray[np.float64]]], list[tuple[int, int, float]]]: ...
def explain(
    x: Collection, y: Collection, plan: Plan, execution: _Execution
) -> tuple[float, list[dict[str, Any]]]: ...
def matrix(
    x: Collection,
    y: Collection | None,
    plan: Plan,
    out: NDArray[np.float64],
    execution: _Execution,
    small: tuple[int, NDArray[np.float64], NDArray[np.float64]] | None = None,
) -> int: ...
def cores() -> int: ...
def lag_ladder(steps: int, depth: int) -> list[int]: ...
def estimate_pooled_scalings(collection: Collection) -> NDArray[np.float64]: ...
def sample_windows(
    collection: Collection,
    scalings: NDArray[np.float64],
    channels: Sequence[int],
    length: int,
    lag: int,
) -> NDArray[np.float64]: ...
def estimate_series_scalings(collection: Collection) -> NDArray[np.float64]: ...
def compute_proportions(
    table: tuple[NDArray[np.uint32], NDArray[np.uint32]], roots: bool, out: NDArray[np.float32]
) -> None: ...
def compute_pooled_roots(
    segments: tuple[NDArray[np.uint32], NDArray[np.uint32]],
    wholes: tuple[NDArray[np.uint32], NDArray[np.uint32]],
    present: NDArray[np.bool_],
    pooled: int,
    out: NDArray[np.float32],
) -> None: ...
def apply_arcsine(sines: NDArray[np.float32]) -> None: ...
def quantize_features(
    rows: NDArray[np.float32], order: NDArray[np.int64], out: NDArray[np.uint8]
) -> None: ...
def fit_thresholds(sorted: NDArray[np.float32], levels: NDArray[np.float32]) -> None: ...
def measure_runs(collection: Collection) -> NDArray[np.int64]: ...
def apply_contrasts(
    table: tuple[NDArray[np.uint32], NDArray[np.uint32]],
    contrasts: NDArray[np.float32],
    features: NDArray[np.float32],
) -> None: ...
def center_features(
    features: NDArray[np.float32], totals: NDArray[np.float32], deviations: NDArray[np.float32]
) -> None: ...
def estimate_variances(
    segments: tuple[NDArray[np.float32], NDArray[np.uint32]],
    wholes: tuple[NDArray[np.float32], NDArray[np.bool_]],
) -> NDArray[np.float64]: ...
def screen_correlations(
    collection: Collection,
    rows: NDArray[np.int64],
    max_lag: int,
    max_count: int,
    execution: _Execution,
) -> list[tuple[int, int, int]]: ...
def screen_bands(
    collection: Collection,
    rows: NDArray[np.int64],
    max_length: int,
    max_count: int,
    execution: _Execution,
) -> list[tuple[int, float, int]]: ...
def permute(
    table: NDArray[np.float32],
    design: tuple[NDArray[np.int64], NDArray[np.int64]],
    offsets: NDArray[np.float32],
    weights: NDArray[np.float32],
    count: int,
    seed: int,
    execution: _Execution,
) -> NDArray[np.float32]: ...
def estimate_long_run_variance(
    segments: NDArray[np.float32], is_location: bool, min_variance: float
) -> float: ...
def compute_step_down(
    values: NDArray[np.float32],
    channels: NDArray[np.int64],
    batch_counts: list[int],
    block_length: float,
    columns: NDArray[np.int64],
    execution: _Execution,
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]: ...
def digest(bytes: NDArray[np.uint8]) -> int: ...
def linkage(distances: NDArray[np.float64], series: int, method: str) -> NDArray[np.float64]: ...
def nearest_within(
    distances: NDArray[np.float64], eligible: NDArray[np.bool_], count: int
) -> NDArray[np.int64]: ...
def linked_sums(nearest: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.float64]: ...
def among(
    distances: NDArray[np.float64], chosen: NDArray[np.bool_], out: NDArray[np.float64]
) -> None: ...
def add_squares(distances: NDArray[np.float64], points: NDArray[np.float64]) -> None: ...
def discount(
    distances: NDArray[np.float64], discounts: NDArray[np.float64], kept: float
) -> None: ...
def discount_pairs(
    distances: NDArray[np.float64],
    kinds: NDArray[np.int64],
    table: NDArray[np.float64],
    kept: float,
) -> None: ...
def bandwidth(collection: Collection, hypothesis: object) -> float: ...
def fill_sketch_matrix(
    x: tuple[NDArray[np.uint8], NDArray[np.uint8] | None],
    y: tuple[NDArray[np.uint8], NDArray[np.uint8] | None] | None,
    groups: list[tuple[int, float]],
    use_max: bool,
    out: NDArray[np.float64],
    execution: _Execution,
) -> None: ...

class Filters:
    def __init__(self, filters: Sequence[Filter], scalings: NDArray[np.float64]) -> None: ...
    def get_spans(self) -> NDArray[np.int64]: ...
    def sample_scores(
        self, collection: Collection, sample_size: int, execution: _Execution
    ) -> NDArray[np.float32]: ...
    def count(
        self,
        collection: Collection,
        rows: NDArray[np.int64],
        thresholds: NDArray[np.float32],
        table: tuple[
            NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float64], NDArray[np.float32]
        ],
        execution: _Execution,
    ) -> None: ...

def find_partitions(
    products: NDArray[np.float32], allowed: NDArray[np.bool_], min_length: int, max_splits: int
) -> list[list[int]]: ...
def close_gaps(
    collection: Collection,
) -> tuple[NDArray[np.float64] | None, NDArray[np.int64], list[tuple[int, NDArray[np.int64]]]]: ...

class WhitenedFeatureSet:
    def __init__(self, features: NDArray[np.float32], parameters: object) -> None: ...
    @property
    def smoothed_gram(self) -> NDArray[np.float32]: ...
    def test_splits(
        self, splits: list[int], log_threshold: float
    ) -> NDArray[np.float64] | None: ...
    def compute_curve(self, splits: list[int], min_length: int) -> NDArray[np.float64]: ...
    def compute_gram_matrix(self, features: NDArray[np.float32]) -> NDArray[np.float32]: ...
    def compute_discriminants(self, differences: NDArray[np.float32]) -> NDArray[np.float32]: ...

class ChangeDetector:
    def __init__(
        self,
        series: NDArray[np.float64],
        times: NDArray[np.int64] | None,
        request: object,
        execution: _Execution,
    ) -> None: ...
    @property
    def values(self) -> NDArray[np.float64]: ...
    def count_scans(self, step_count: int) -> int: ...
    def detect(
        self,
        series: NDArray[np.float64],
        make_filters: Callable[[int, int], object],
        execution: _Execution,
    ) -> tuple[
        list[tuple[int, float, list[tuple[int, str, float, float]]]], list[tuple[int, float]], bool
    ]: ...
    def detrend(self, series: NDArray[np.float64]) -> NDArray[np.int64]: ...

class MonitorState:
    def __new__(cls, data: bytes) -> MonitorState: ...
    @staticmethod
    def fit(
        baseline: NDArray[np.float64], times: NDArray[np.int64], request: object, step_count: int
    ) -> MonitorState: ...
    @property
    def step_count(self) -> int: ...
    def serialize(self) -> bytes: ...
    def compute_score(self) -> float: ...
    def list_active_ids(self) -> list[int]: ...
    def reset(self) -> None: ...
    def try_update(self, step: object) -> list[Any] | None: ...
    def update(
        self, values: NDArray[np.float64], times: NDArray[np.int64] | None, is_first: bool
    ) -> list[Any]: ...

class Autoregression:
    def __init__(
        self,
        windows: NDArray[np.float64],
        regressors: NDArray[np.float64] | None = None,
        weights: NDArray[np.float64] | None = None,
    ) -> None: ...
    def merge(self, other: Autoregression) -> Autoregression: ...
    @property
    def residual_sums(self) -> NDArray[np.float64]: ...
    def compute_residuals(self, windows: NDArray[np.float64]) -> NDArray[np.float64]: ...
