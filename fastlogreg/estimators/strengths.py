"""The penalty that the parameters name: by `C` or `alpha`, and by `penalty` or `l1_ratio`."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..notices import warn
from . import versions
from .parameters import InvalidParameterError, is_unset

DEFAULT_COUNT = 10  # of both `Cs` and `alphas`


def reciprocal(values: Any) -> Any:
    """alpha from C, or C from alpha. No penalty is 0 in one and infinite in the other."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.abs(np.asarray(values, np.float64))  # the sign is that of -0.0


def _both_given(new: str, old: str) -> InvalidParameterError:
    return InvalidParameterError(
        f"You must set either {new!r} or {old!r}, but not both: one is the other's reciprocal."
    )


def _strength(model: Any) -> float:
    """C, from whichever spelling is not at its default."""
    if is_unset(model.C) or model.C == 1:
        return 1.0 if model.alpha == 1 else float(reciprocal(model.alpha))
    if model.alpha != 1:
        raise _both_given("alpha", "C")
    return float(model.C)


def strength_and_ratio(model: Any) -> tuple[float, float]:
    """The C and l1_ratio that scikit-learn's ways to name a penalty come to."""
    C, penalty, l1_ratio = _strength(model), model.penalty, model.l1_ratio
    if model.firth:
        _check_firth(model, C)
        return math.inf, 0.0
    if is_unset(penalty):
        return C, float(l1_ratio or 0)
    if penalty == "elasticnet":
        if l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        return C, float(l1_ratio)
    if l1_ratio and l1_ratio != (penalty == "l1"):
        warn(
            f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={penalty})"
        )
    if penalty is None and C not in (1, math.inf):
        spelling = "C" if model.alpha == 1 else "alpha"
        warn(f"Setting penalty=None will ignore the {spelling} and l1_ratio parameters")
    return math.inf if penalty is None else C, float(penalty == "l1")


def _check_firth(model: Any, C: float) -> None:
    """Firth's prior takes the place of the default penalty, and joins no other."""
    conflicts = {
        "penalty": not is_unset(model.penalty) and model.penalty is not None,
        "C" if model.alpha == 1 else "alpha": C not in (1, math.inf),
        "l1_ratio": bool(model.l1_ratio),
        "penalty_factor": model.penalty_factor is not None,
        "lower_bounds": model.lower_bounds is not None,
        "upper_bounds": model.upper_bounds is not None,
        "solver": model.solver == "sgd",
    }
    for name in filter(conflicts.get, conflicts):
        raise InvalidParameterError(
            f"firth=True has its own penalty and solver, so it cannot be combined with "
            f"{name}={getattr(model, name)!r}. Leave {name} at its default."
        )


def checked_grid(values: Any, name: str = "Cs") -> np.ndarray:
    """`Cs` or `alphas`. A count stands for scikit-learn's grid, from the strongest penalty."""
    strongest, kind = (-4, "positive") if name == "Cs" else (4, "finite, non-negative")
    if isinstance(values, Integral) and int(values) >= 1:
        return np.logspace(strongest, -strongest, int(values))
    grid = np.array(values)
    valid = grid.ndim == 1 and grid.dtype.kind in "iuf" and grid.size
    if not valid or not (grid > 0 if name == "Cs" else (grid >= 0) & (grid < math.inf)).all():
        raise InvalidParameterError(
            f"The {name!r} parameter must be an integer of at least 1 or a list of {kind} numbers. "
            f"Got {values!r} instead."
        )
    return grid.astype(np.float64)


class Grid(NamedTuple):
    """The candidates of a search."""

    strengths: np.ndarray  # as the user spelled them, so that they come back unrounded
    of_alphas: bool
    l1_ratios: np.ndarray
    lists_ratios: bool  # whether the attributes name them

    def spellings(self, strengths: Any) -> tuple[Any, Any]:
        """C and alpha for some of `strengths`."""
        other = reciprocal(strengths)
        return (other, strengths) if self.of_alphas else (strengths, other)

    @property
    def Cs(self) -> np.ndarray:
        return self.spellings(self.strengths)[0]


def search_grid(model: Any) -> Grid:
    has_Cs, has_alphas = not is_unset(model.Cs) and _differs(model.Cs), _differs(model.alphas)
    if has_Cs and has_alphas:
        raise _both_given("alphas", "Cs")
    of_alphas = has_alphas or (not has_Cs and (is_unset(model.Cs) or versions.GRID_OF_ALPHAS))
    name = "alphas" if of_alphas else "Cs"
    return Grid(checked_grid(getattr(model, name), name), of_alphas, *_ratios(model))


def _differs(grid: Any) -> bool:
    return not (isinstance(grid, Integral) and grid == DEFAULT_COUNT)


def _ratios(model: Any) -> tuple[np.ndarray, bool]:
    penalty, given = model.penalty, model.l1_ratios is not None and not is_unset(model.l1_ratios)
    if penalty is None:
        raise InvalidParameterError(
            "The 'penalty' parameter of LogisticRegressionCV cannot be None. Use Cs=[np.inf]."
        )
    if penalty != "elasticnet" and not (given and is_unset(penalty)):
        if given:
            warn(
                "l1_ratios parameter is only used when penalty is 'elasticnet'. "
                f"Got (penalty={penalty})"
            )
        return np.array([float(penalty == "l1")]), versions.lists_lone_ratio(given)
    if not given:
        raise InvalidParameterError(
            "penalty='elasticnet' needs the mixes to choose among, so l1_ratios must be given: "
            "try l1_ratios=[0.1, 0.5, 0.9]."
        )
    ratios = np.array(model.l1_ratios)
    valid = ratios.ndim == 1 and ratios.size and ratios.dtype.kind in "iuf"
    if not valid or not ((ratios >= 0) & (ratios <= 1)).all():
        raise InvalidParameterError(
            "l1_ratios must be an array-like of numbers between 0 and 1; "
            f"got l1_ratios={model.l1_ratios!r}"
        )
    return ratios.astype(np.float64), True
