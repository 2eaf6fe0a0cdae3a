"""Pictures of results. They need the extra `teledist[plot]`.

Each function draws on `ax`, or on a new figure, and returns the axes. Legends and further panels
take their room from `ax`, and are among its `child_axes`. Labels are drawn as they are, never as
mathematics.
"""

from ._anomalies import anomalies
from ._changes import change_points
from ._distances import embedding, matrix
from ._findings import findings
from ._null import null_distribution
from ._pairs import terms, witness

__all__ = [
    "anomalies",
    "change_points",
    "embedding",
    "findings",
    "matrix",
    "null_distribution",
    "terms",
    "witness",
]
