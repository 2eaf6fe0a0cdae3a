"""The classes of functions over which a discrepancy is the supremum."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from . import _core
from ._input.collection import Collection
from ._utils import validation


@dataclass(frozen=True)
class Hypothesis:
    """Base of the values that the `hypothesis` option takes."""

    _core_name: ClassVar[str]

    @property
    def _cost(self) -> float:
        """Roughly how many times the default search's time a pair takes, for sizing tiles."""
        return 1

    def _fix_parameters(self, collection: Collection) -> Hypothesis:
        """This class with its per-pair settings fixed for all of `collection`."""
        return self

    def _get_identity(self) -> object:
        """What a distance depends on."""
        return self


@dataclass(frozen=True)
class Halfspace(Hypothesis):
    """Halfspaces, searched directly for the largest difference of window counts.

    Where a window has more coordinates than an eighth of the number of windows, the search is
    limited to halfspaces that use only some of them; `Explanation.limits` shows it.

    Parameters
    ----------
    exact_dim : {1, 2, 3}
        Terms whose dimension (window length times channels) is at most this are the true supremum.
        Four or more channels get no exact term.
    tolerance : float
        Lets an exact search stop once its term is certified to within this.
    budget : float
        The work that an exact search may take, as a multiple of the default. A term that uses it
        up is not exact, and comes with a warning and a certified upper bound.
    """

    exact_dim: int = 1
    _: KW_ONLY
    tolerance: float = 0.0
    budget: float = 1.0
    _core_name = "halfspace"

    def __post_init__(self) -> None:
        if validation.validate_integer("exact_dim", self.exact_dim) > 3:
            raise ValueError(
                f"exact_dim must be 1, 2 or 3, not {self.exact_dim}: an exact search above "
                "dimension 3 would not finish. With exact_dim=3, longer windows get the fast search"
            )
        validation.validate_number("tolerance", self.tolerance, 0, 1, closed=True)
        validation.validate_number("budget", self.budget)

    @property
    def _cost(self) -> float:
        return 15.0 ** (self.exact_dim - 1)


@dataclass(frozen=True)
class LinearSVM(Hypothesis):
    """The best threshold along the normal of a class-balanced, squared-hinge linear SVM.

    This is the paper's method. It has little power when the two series have the same mean.

    Parameters
    ----------
    C : float
        The weight of the loss against the penalty, as in scikit-learn's `LinearSVC`. Channels are
        standardised over the pair first, so it does not depend on their units.
    """

    C: float = 1.0
    _core_name = "linear_svm"

    def __post_init__(self) -> None:
        validation.validate_number("C", self.C)


@dataclass(frozen=True)
class Perceptron(Hypothesis):
    """The best threshold along the normal of a class-balanced pocket perceptron."""

    _core_name = "perceptron"


@dataclass(frozen=True)
class KernelSVM(Hypothesis):
    """The best threshold on a class-balanced kernel SVM's decision function.

    A flexible kernel overfits, so its plug-in terms are far above 0 even for one distribution.

    Parameters
    ----------
    kernel : {"rbf", "poly", "laplacian"}
        exp(-gamma |a - b|^2), (gamma a.b + coef0)^degree on centred channels, or
        exp(-gamma |a - b|_1). The polynomial kernel sees gross outliers clipped.
    C : float
        The weight of the loss against the penalty, as in scikit-learn's `SVC`.
    gamma : "scale" or float
        "scale" is one over the dimension times the variance of the pair's values (for the
        Laplacian kernel, their standard deviation), without gross outliers.
    degree : int
    coef0 : float
    approximate : bool, optional
        Whether to confine the function to 256 landmark windows, which makes the cost linear in
        length. By default, if the two series have over 16,000 windows together.
    """

    kernel: str = "rbf"
    C: float = 1.0
    gamma: float | str = "scale"
    degree: int = 3
    _: KW_ONLY
    coef0: float = 1.0
    approximate: bool | None = None
    _core_name = "kernel_svm"

    def __post_init__(self) -> None:
        validation.validate_choice(
            "kernel", self.kernel, ("rbf", "poly", "polynomial", "laplacian")
        )
        validation.validate_number("C", self.C)
        if isinstance(self.gamma, str):
            validation.validate_choice("gamma", self.gamma, ("scale",))
        else:
            validation.validate_number("gamma", self.gamma)
        validation.validate_integer("degree", self.degree, 1, 10)
        validation.validate_number("coef0", self.coef0, 0, 1e6, closed=True)
        if self.approximate is not None:
            validation.validate_flag("approximate", self.approximate)

    @property
    def _cost(self) -> float:
        return 150


@dataclass(frozen=True)
class MMD(Hypothesis):
    """The unit ball of a kernel's space. A term is the root of the biased estimate of MMD^2.

    Parameters
    ----------
    kernel : {"rbf", "laplacian"}
        exp(-|a - b|^2 / (2 bandwidth^2)) or exp(-|a - b|_1 / bandwidth).
    bandwidth : float, optional
        One for all window lengths. By default the typical distance between two steps: of each pair
        for the distance functions, and of all the series for procedures and estimators.
    approximate : bool, optional
        Whether to use 1,024 random frequencies, which makes the cost linear in length. By default,
        if the two series have over 40,000 steps together.
    """

    kernel: str = "rbf"
    bandwidth: float | None = None
    _: KW_ONLY
    approximate: bool | None = None
    _core_name = "mmd"

    def __post_init__(self) -> None:
        validation.validate_choice("kernel", self.kernel, ("rbf", "laplacian"))
        if self.bandwidth is not None:
            validation.validate_number("bandwidth", self.bandwidth)
        if self.approximate is not None:
            validation.validate_flag("approximate", self.approximate)

    @property
    def _cost(self) -> float:
        return 12

    def _fix_parameters(self, collection: Collection) -> MMD:
        return replace(self, bandwidth=self.bandwidth or _core.bandwidth(collection, self))


@dataclass(frozen=True)
class Distributional(Hypothesis):
    """The paper's distributional distance, which counts windows in the cells of grids.

    A term is the sum, over levels l, of 2^-l times the total difference of the proportions of
    windows in cubes of side `scale / l`. It is at most 2.

    Parameters
    ----------
    levels : int, optional
        The number of grids; 6 by default.
    scale : float, optional
        `scale=1` is the paper's literal grid, with cell indices floor(l x). By default each
        channel's grid starts at the pair's median, with a scale of 1.5 robust standard deviations.
    """

    levels: int | None = None
    _: KW_ONLY
    scale: float | None = None
    _core_name = "distributional"

    def __post_init__(self) -> None:
        if self.levels is not None:
            validation.validate_integer("levels", self.levels, 1, 64)
        if self.scale is not None:
            validation.validate_number("scale", self.scale)

    @property
    def _levels(self) -> int:
        return self.levels or 6
