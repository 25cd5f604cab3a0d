"""Everything that depends on the installed scikit-learn's version."""

import copy
import inspect
import math
from typing import Any

import numpy as np
import sklearn

VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

LEGACY_ATTRIBUTES = VERSION < (1, 10)  # the default of `use_legacy_attributes`
CV_SCORE = "accuracy" if VERSION < (1, 11) else "neg_log_loss"  # its default `score`

if VERSION >= (1, 9):
    from sklearn.callback import CallbackSupportMixin, with_callbacks

    class Callbacks:
        # scikit-learn's LogisticRegression has its own, which warns for all solvers but one.
        set_callbacks = CallbackSupportMixin.set_callbacks

else:

    class Callbacks:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


def penalty_parameters(C: float, l1_ratio: float) -> dict[str, Any]:
    """How scikit-learn's LogisticRegression is told of a penalty without a warning."""
    if VERSION >= (1, 8):
        return {"C": C, "l1_ratio": l1_ratio}
    if math.isinf(C):
        return {"penalty": None}
    if 0 < l1_ratio < 1:
        return {"C": C, "penalty": "elasticnet", "l1_ratio": l1_ratio}
    return {"C": C, "penalty": "l1" if l1_ratio else "l2"}


def told_of_classes(scorer: Any, classes: np.ndarray) -> Any:
    """A scorer whose metric knows all classes, since a fold may lack some.

    LogisticRegressionCV does this from 1.8 on. Scorers have no public way to add an argument.
    """
    if not hasattr(scorer, "_score_func"):
        return scorer
    accepted = inspect.signature(scorer._score_func).parameters
    if "labels" not in accepted:
        return scorer
    known: dict[str, Any] = {"labels": classes}
    if VERSION >= (1, 8) and len(classes) == 2 and "pos_label" in accepted:
        known["pos_label"] = classes[1]
    scorer = copy.copy(scorer)
    scorer._kwargs = known | scorer._kwargs
    return scorer
