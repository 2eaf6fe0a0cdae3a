"""Moment features: contrasts of a filter's exceedance proportions."""

import numpy as np

LOCATION, SCALE, SKEWNESS, TAILS = range(4)

# The normal score of the outermost of eight evenly spaced thresholds that the contrasts suit best.
MAX_THRESHOLD = 2.25
_GRID = np.arange(-7.0, 8, 2)
# A row per threshold and a column per moment. Column k is about the derivative of the Hermite
# polynomial of degree k + 1, so its contrast follows the mean of that polynomial over the clipped
# normal scores. The weights are integers, which makes contrasts of counts exact.
MOMENT_CONTRASTS = np.column_stack(
    [_GRID**0, _GRID, (_GRID**2 - 9) / 8, (_GRID**3 - 25 * _GRID) / 24]
).astype(np.float32)
