"""Check an estimator's parameters, and say what they mean for the engine."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from ..notices import warn

SOLVERS = ("auto", "sgd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
UNSET = ("auto", "deprecated")  # `penalty` values that leave the choice to `l1_ratio` and `C`


class InvalidParameterError(ValueError, TypeError):
    """Both, as in scikit-learn, so that programs which catch either keep working."""


Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*options: Any) -> Rule:
    def test(value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in options

    return "one of " + ", ".join(map(repr, options)), test


def _either(first: Rule, second: Rule) -> Rule:
    return f"{first[0]} or {second[0]}", lambda value: first[1](value) or second[1](value)


def _number(text: str, test: Callable[[Any], bool], kinds: Any = (float, Real)) -> Rule:
    return text, lambda value: isinstance(value, kinds) and test(value)


def _integer(least: int) -> Rule:
    return _number(f"an integer of at least {least}", lambda v: v >= least, (int, Integral))


_NONE: Rule = "None", lambda v: v is None
_BOOLEAN: Rule = "True or False", lambda v: isinstance(v, bool | np.bool_)
_POSITIVE = _number("a positive number", lambda v: 0 < v < math.inf)

RULES: dict[str, Rule] = {
    "penalty": _one_of(*UNSET, "l1", "l2", "elasticnet", None),
    "C": _number("a positive number or np.inf", lambda v: v > 0),
    "l1_ratio": _either(_NONE, _number("in [0, 1]", lambda v: 0 <= v <= 1)),
    "dual": _BOOLEAN,
    "tol": _number("a number of at least 0", lambda v: 0 <= v < math.inf),
    "fit_intercept": _BOOLEAN,
    "intercept_scaling": _POSITIVE,
    "class_weight": _either(
        _one_of(None, "balanced"), ("a dict", lambda v: isinstance(v, Mapping))
    ),
    "random_state": _either(
        _either(_NONE, _integer(0)),
        ("a RandomState", lambda v: isinstance(v, np.random.RandomState)),
    ),
    "solver": _one_of(*SOLVERS),
    "max_iter": _integer(0),
    "multi_class": _one_of(*UNSET, "multinomial", "ovr"),
    "verbose": _either(_integer(0), _BOOLEAN),
    "warm_start": _BOOLEAN,
    "n_jobs": _either(_NONE, ("a non-zero integer", lambda v: isinstance(v, Integral) and v != 0)),
    "n_threads": _either(_NONE, _integer(1)),
    "batch_size": _either(_one_of("auto"), _integer(1)),
    "learning_rate": _either(_one_of("auto"), _POSITIVE),
    "shuffle": _BOOLEAN,
    "firth": _BOOLEAN,
    "refit": _BOOLEAN,
    "use_legacy_attributes": _either(_BOOLEAN, _one_of("auto", "warn")),
}


def check_parameters(values: Mapping[str, Any], owner: str) -> None:
    """Check those of `values` that have a rule. Arrays are checked where they are read."""
    for name, value in values.items():
        if name in RULES and not RULES[name][1](value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {RULES[name][0]}. "
                f"Got {value!r} instead."
            )


def strength_and_ratio(
    penalty: str | None, C: float, l1_ratio: float | None
) -> tuple[float, float]:
    """The C and l1_ratio that scikit-learn's two ways to name a penalty come to."""
    if penalty in UNSET:
        return float(C), float(l1_ratio or 0)
    if penalty == "elasticnet":
        if l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        return float(C), float(l1_ratio)
    if l1_ratio and l1_ratio != (penalty == "l1"):
        warn(
            f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={penalty})"
        )
    if penalty is None and C not in (1, math.inf):
        warn("Setting penalty=None will ignore the C and l1_ratio parameters")
    return math.inf if penalty is None else float(C), float(penalty == "l1")


def firth_strength(model: Any) -> tuple[float, float]:
    """C and l1_ratio. Firth's prior takes the place of the default penalty, and joins no other."""
    conflicts = {
        "penalty": model.penalty not in (*UNSET, None),
        "C": model.C not in (1, math.inf),
        "l1_ratio": bool(model.l1_ratio),
        "penalty_factor": model.penalty_factor is not None,
        "solver": model.solver == "sgd",
    }
    for name in filter(conflicts.get, conflicts):
        raise InvalidParameterError(
            f"firth=True has its own penalty and solver, so it cannot be combined with "
            f"{name}={getattr(model, name)!r}. Leave {name} at its default."
        )
    return math.inf, 0.0


def gap_for(tol: float) -> float:
    """The relative gap that `tol` asks for.

    As in scikit-learn, `tol` is on the scale of a gradient, and so of the square root of a gap.
    """
    return max(min(100 * tol**2, tol), 1e-18)


def thread_limit(n_threads: int | None, n_jobs: int | None) -> int | None:
    """None means all that are allowed."""
    if n_threads is not None or n_jobs is None or n_jobs == -1:
        return n_threads
    return effective_n_jobs(n_jobs)
