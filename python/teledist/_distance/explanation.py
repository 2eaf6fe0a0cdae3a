"""A distance, summand by summand."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._input.collection import Floats, Integers
from .._options import Options


@dataclass(frozen=True, eq=False)
class Witness:
    """The halfspace `(normal * window).sum() > offset`, in the data's own units.

    Attributes
    ----------
    normal : ndarray of shape (channels, k)
    offset : float
    """

    normal: Floats
    offset: float

    @classmethod
    def _from_core(
        cls, halfspace: tuple[list[float], float], channels: int, length: int
    ) -> Witness:
        normal, offset = halfspace
        by_step = np.zeros(length * channels)
        by_step[: len(normal)] = normal
        return cls(by_step.reshape(length, channels).T.copy(), offset)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A distance, summand by summand: lag by lag, and within a lag by window length.

    Attributes
    ----------
    distance : float
        The sum of `weights * terms`.
    terms, weights : ndarray of float
        Each discrepancy, and its weight divided by the number of lags.
    lengths, lags : ndarray of int
        The window of each summand.
    exact : ndarray of bool
        Whether the term is proven to be the supremum over its class.
    upper_bounds : ndarray of float
        A certified bound on that supremum, of which the term is a lower bound; else NaN.
    witnesses : tuple of Witness or None
        The halfspace whose window counts give the term. With `standardize` it applies to the
        z-scored series; with `estimate="heldout"` it is the one fitted on the first halves.
    witnessed : ndarray of bool
        False where there is no witness, or where an exact term needs a halfspace finer than float64
        could express, so that the witness falls short of it.
    limits : tuple of int or None
        How many coordinates the witness was allowed, where the series are too short for all.
    converged : ndarray of bool
        False where a solver exhausted its budget.
    approximate : ndarray of bool
        True where a kernel class used its low-rank path.
    objectives : ndarray of float
        The value of the objective that an SVM reached; else NaN.
    alphabet : tuple or None
        For symbolic series, the symbol that each channel of a witness stands for.
    options : Options
    """

    distance: float
    terms: Floats
    weights: Floats
    lengths: Integers
    lags: Integers
    exact: NDArray[np.bool_]
    upper_bounds: Floats
    witnesses: tuple[Witness | None, ...]
    witnessed: NDArray[np.bool_]
    limits: tuple[int | None, ...]
    converged: NDArray[np.bool_]
    approximate: NDArray[np.bool_]
    objectives: Floats
    alphabet: tuple[object, ...] | None
    options: Options

    def __repr__(self) -> str:
        lines = [f"Explanation(distance={self.distance:.6g})", "lag    k    weight      term"]
        for i, term in enumerate(self.terms):
            row = f"{self.lags[i]:3} {self.lengths[i]:4} {self.weights[i]:9.4g} {term:9.4f}"
            lines.append("  ".join([row, *self._list_annotations(i)]))
        return "\n".join(lines)

    def _list_annotations(self, index: int) -> list[str]:
        annotations = {
            "exact": self.exact[index],
            f"at most {self.upper_bounds[index]:.4f}": self.upper_bounds[index] > self.terms[index],
            "witness falls short": self.witnesses[index] and not self.witnessed[index],
            f"limited to {self.limits[index]} coordinates": self.limits[index],
            "low rank": self.approximate[index],
            "not converged": not self.converged[index],
        }
        return [annotation for annotation, applies in annotations.items() if applies]
