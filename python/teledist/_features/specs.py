"""The filter bank specification of each procedure.

The groups, their sizes and their weights were chosen by cross-validation on the training parts of
the collections in docs/benchmarks.md, and on generated series.
"""

from collections.abc import Sequence

from .._options import Options
from . import filters as filter_groups
from .filter_bank import FilterBankSpec, FilterGroupSpec

# The most channels that get a copy of each filter.
_CHANNEL_COUNT = 4
# A screened filter is one of a few among hundreds, and may be the only informative one.
_SCREENED_WEIGHT = 8.0
# The number of filters that represent all halfspaces of one window length.
_FILTERS_PER_SUMMAND = 32

SKETCH = FilterBankSpec(
    (
        FilterGroupSpec(filter_groups.make_identity_filters, (8,)),
        FilterGroupSpec(filter_groups.make_uniform_band_filters, (32, _CHANNEL_COUNT)),
        FilterGroupSpec(filter_groups.make_octave_band_filters, (2.5, 4, 4, _CHANNEL_COUNT)),
        FilterGroupSpec(filter_groups.make_random_filters, (8,)),
        FilterGroupSpec(filter_groups.make_difference_filters, (3, _CHANNEL_COUNT)),
        FilterGroupSpec(
            filter_groups.make_uniform_band_filters, (32, _CHANNEL_COUNT), units="typical"
        ),
        FilterGroupSpec(filter_groups.make_screened_pair_filters, (4,), 0.5),
        FilterGroupSpec(filter_groups.make_screened_band_filters, (4,), 0.5),
    )
)

# For two references, where screening finds most differences and few other filters are needed.
# `SKETCH` in its place makes `three_sample` 1.3 to 2.2 times slower.
PAIR = FilterBankSpec(
    (
        FilterGroupSpec(filter_groups.make_identity_filters, (2,)),
        FilterGroupSpec(filter_groups.make_octave_band_filters, (2.5, 2, 4, 2)),
        FilterGroupSpec(filter_groups.make_random_filters, (1,)),
        FilterGroupSpec(filter_groups.make_difference_filters, (3, 2)),
        FilterGroupSpec(filter_groups.make_octave_band_filters, (2.5, 2, 3, 1), units="typical"),
        FilterGroupSpec(filter_groups.make_screened_pair_filters, (4,), 0.5),
        FilterGroupSpec(filter_groups.make_screened_band_filters, (4,), 0.5),
    )
)

# For linear models, whose labels select among more filters than a distance can average. Without the
# envelope and the whitened filters, the mean accuracy on the UCR archive falls by 0.005.
CLASSIFIER = FilterBankSpec(
    (
        FilterGroupSpec(filter_groups.make_identity_filters, (12,)),
        *(
            FilterGroupSpec(filter_groups.make_uniform_band_filters, (length, _CHANNEL_COUNT))
            for length in (8, 16, 32, 64)
        ),
        FilterGroupSpec(filter_groups.make_random_filters, (16,)),
        FilterGroupSpec(filter_groups.make_random_filters, (12, 9)),
        FilterGroupSpec(filter_groups.make_difference_filters, (12, _CHANNEL_COUNT)),
        FilterGroupSpec(filter_groups.make_envelope_filters, (_CHANNEL_COUNT,)),
        FilterGroupSpec(filter_groups.make_multiscale_whitened_filters, ((2, 3, 6), 8)),
        FilterGroupSpec(filter_groups.make_identity_filters, (1,), units="typical"),
        FilterGroupSpec(
            filter_groups.make_uniform_band_filters, (32, _CHANNEL_COUNT), units="typical"
        ),
        FilterGroupSpec(
            filter_groups.make_multiscale_whitened_filters, ((3, 6), 8), units="typical"
        ),
        FilterGroupSpec(filter_groups.make_screened_pair_filters, (8,), _SCREENED_WEIGHT),
        FilterGroupSpec(filter_groups.make_screened_band_filters, (8,), _SCREENED_WEIGHT),
        FilterGroupSpec(filter_groups.make_differenced_random_filters, (8, 3)),
        FilterGroupSpec(filter_groups.make_differenced_random_filters, (8, 6)),
    ),
    weight_per_filter=True,
)

# The channels' values come first. Thresholds stay near the median, since blocks are short.
PLAIN_CHANGES = FilterBankSpec(
    (
        FilterGroupSpec(filter_groups.make_identity_filters),
        FilterGroupSpec(filter_groups.make_lag_pair_filters, (1,)),
        FilterGroupSpec(filter_groups.make_screened_pair_filters, (2,)),
        FilterGroupSpec(filter_groups.make_screened_band_filters, (3,)),
    ),
    max_threshold=1.8,
    staggered=False,
)
FINE_CHANGES = FilterBankSpec(
    (
        FilterGroupSpec(filter_groups.make_dilated_random_filters, (5, 0.2)),
        FilterGroupSpec(filter_groups.make_octave_band_filters, (2.5, 2, 3, 1)),
    ),
    max_threshold=1.6,
)


def make_telescope_spec(
    options: Options, depth: int, lags: Sequence[int], channels: int
) -> FilterBankSpec:
    """A filter group for each summand of the telescope distance, with that summand's weight."""
    filter_groups.check_filter_bank_size(depth, len(lags), _FILTERS_PER_SUMMAND, channels)
    first, *weights = options.get_weights(depth) or [1 / depth] * depth
    multi_step_groups = (
        FilterGroupSpec(
            filter_groups.make_whitened_filters,
            (length, lag, _FILTERS_PER_SUMMAND),
            weight / len(lags),
        )
        for lag in lags
        for length, weight in enumerate(weights, 2)
    )
    return FilterBankSpec(
        (
            FilterGroupSpec(filter_groups.make_single_step_filters, (_FILTERS_PER_SUMMAND,), first),
            *multi_step_groups,
        ),
        16,
        staggered=False,
    )


def make_novelty_spec(channels: int) -> FilterBankSpec:
    """The filters of `TelescopeNovelty`. Any channel may differ, so each has every filter.

    The last three groups are narrow bands, mostly standardized per series, since the gain of
    reference recordings often varies. Without them the mean AUC falls by 0.02.
    """
    lag_pairs = (
        FilterGroupSpec(filter_groups.make_lag_pair_filters, (lag,), 0.2 / lag) for lag in (1, 2, 4)
    )
    octave_bands = filter_groups.make_octave_band_filters, (2.5, 3, 4, channels)
    uniform_bands = filter_groups.make_uniform_band_filters, (32, channels)
    return FilterBankSpec(
        (
            FilterGroupSpec(filter_groups.make_identity_filters, (), 0.3),
            *lag_pairs,
            FilterGroupSpec(filter_groups.make_magnitude_filters, (8, 1), 0.05),
            FilterGroupSpec(filter_groups.make_random_filters, (1,), 0.05),
            FilterGroupSpec(*octave_bands, 0.25),
            FilterGroupSpec(*uniform_bands, 0.25),
            FilterGroupSpec(*uniform_bands, 0.8, "typical"),
            FilterGroupSpec(*octave_bands, 0.6, "typical"),
        ),
        staggered=False,
    )
