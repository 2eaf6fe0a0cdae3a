"""The warnings that teledist emits."""

import sys
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent.parent)


class UnfinishedWarning(UserWarning):
    """A solver exhausted its budget, so a term may be below its supremum."""


class InconclusiveWarning(UserWarning):
    """The data are too short for their autocorrelation, or too few, for a conclusive test."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into teledist."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
