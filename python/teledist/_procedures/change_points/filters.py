"""The filter bank that the core's scan reads, for each range of steps."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._features import specs
from ..._features.blocks import make_even_blocks
from ..._features.filter_bank import FilterBank
from ..._features.filters import FilterConstraints, get_max_window_length
from ..._features.pooled_sample import PooledSample
from ..._input.collection import Collection
from ..._options import Options

# The number of segments that screening compares.
_SCREENING_SEGMENTS = 8
# Windows suit at least _MIN_SEGMENTS segments of at most _MAX_SEGMENT_LENGTH steps.
_MIN_SEGMENTS, _MAX_SEGMENT_LENGTH = 6, 8192


class Role(IntEnum):
    """What a filter is to the scan, in the order of the core's enum of this name."""

    LEVEL = 0
    TARGETED = 1
    RANDOM = 2


type ScanFilters = tuple[_core.Filters, NDArray[np.float32], list[Role]]


def build_filter_bank(series: Collection, options: Options) -> tuple[FilterBank, list[Role]]:
    """The filters of `series`, which start with its channels' values, and the role of each."""
    steps = int(series.lengths[0])
    segment_length = min(steps // _MIN_SEGMENTS, _MAX_SEGMENT_LENGTH)
    constraints = FilterConstraints(
        series.channels,
        get_max_window_length(series, segment_length),
        options.chosen_lags,
        options.depth,
    )
    segments = make_even_blocks(0, steps, min(_SCREENING_SEGMENTS, steps))
    pool = PooledSample(series, segments, options.threads)
    targeted = FilterBank.build(specs.PLAIN_CHANGES, constraints, pool)
    random = FilterBank.build(specs.FINE_CHANGES, constraints, pool)
    roles = [Role.LEVEL if x.kind == "level" else Role.TARGETED for x in targeted.filters]
    roles += [Role.RANDOM] * len(random.filters)
    return targeted.concatenate(random), roles
