"""Check an estimator's parameters, and say what they mean for the engine."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs

NEWTON_SOLVERS = ("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
SOLVERS = ("auto", "sgd", "lbfgs", "liblinear", *NEWTON_SOLVERS, "sag", "saga")
# scikit-learn's defaults for parameters that it is phasing out or about to change.
PLACEHOLDERS = ("deprecated", "warn")


class InvalidParameterError(ValueError, TypeError):
    """Both, as in scikit-learn, so that programs which catch either keep working."""


def is_unset(value: Any) -> bool:
    """Whether a parameter leaves the choice to us."""
    return isinstance(value, str) and value in ("auto", *PLACEHOLDERS)


Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*options: Any) -> Rule:
    def test(value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in options

    return "one of " + ", ".join(map(repr, options)), test


def _either(first: Rule, second: Rule) -> Rule:
    return f"{first[0]} or {second[0]}", lambda value: first[1](value) or second[1](value)


def _or_placeholder(rule: Rule) -> Rule:
    return rule[0], _either(rule, _one_of(*PLACEHOLDERS))[1]


def _number(text: str, test: Callable[[Any], bool], kinds: Any = (float, Real)) -> Rule:
    return text, lambda value: isinstance(value, kinds) and test(value)


def _integer(least: int) -> Rule:
    return _number(f"an integer of at least {least}", lambda v: v >= least, (int, Integral))


_NONE: Rule = "None", lambda v: v is None
_BOOLEAN: Rule = "True or False", lambda v: isinstance(v, bool | np.bool_)
_NOT_NEGATIVE = _number("a number of at least 0", lambda v: 0 <= v < math.inf)
_POSITIVE = _number("a positive number", lambda v: 0 < v < math.inf)

RULES: dict[str, Rule] = {
    "penalty": _or_placeholder(_one_of("auto", "l1", "l2", "elasticnet", None)),
    "C": _or_placeholder(_number("a positive number or np.inf", lambda v: v > 0)),
    "alpha": _NOT_NEGATIVE,
    "l1_ratio": _either(_NONE, _number("in [0, 1]", lambda v: 0 <= v <= 1)),
    "dual": _or_placeholder(_BOOLEAN),
    "tol": _NOT_NEGATIVE,
    "fit_intercept": _BOOLEAN,
    "intercept_scaling": _or_placeholder(_POSITIVE),
    "class_weight": _either(
        _one_of(None, "balanced"), ("a dict", lambda v: isinstance(v, Mapping))
    ),
    "random_state": _either(
        _either(_NONE, _integer(0)),
        ("a RandomState", lambda v: isinstance(v, np.random.RandomState)),
    ),
    "solver": _one_of(*SOLVERS),
    "max_iter": _integer(0),
    "multi_class": _or_placeholder(_one_of("auto", "multinomial", "ovr")),
    "verbose": _either(_integer(0), _BOOLEAN),
    "warm_start": _BOOLEAN,
    "n_jobs": _either(_NONE, ("a non-zero integer", lambda v: isinstance(v, Integral) and v != 0)),
    "n_threads": _either(_NONE, _integer(1)),
    "batch_size": _either(_one_of("auto"), _integer(1)),
    "learning_rate": _either(_one_of("auto"), _POSITIVE),
    "shuffle": _BOOLEAN,
    "half_life": _either(_NONE, _POSITIVE),
    "firth": _BOOLEAN,
    "standardize": _BOOLEAN,
    "refit": _BOOLEAN,
    "use_legacy_attributes": _or_placeholder(_either(_BOOLEAN, _one_of("auto"))),
}


def check_parameters(values: Mapping[str, Any], owner: str) -> None:
    """Check those of `values` that have a rule. Arrays are checked where they are read."""
    for name, value in values.items():
        if name in RULES and not RULES[name][1](value):
            quoted = isinstance(value, str) and value.lower() == "none" and RULES[name][1](None)
            cure = f" Write {name}=None, without quotes." if quoted else ""
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {RULES[name][0]}. "
                f"Got {value!r} instead.{cure}"
            )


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
