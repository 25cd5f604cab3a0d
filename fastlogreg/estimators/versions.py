"""Everything that depends on the installed scikit-learn's version."""

import math
from typing import Any

import sklearn
from sklearn.utils.metadata_routing import MetadataRouter

VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

# What its LogisticRegressionCV does by default.
LEGACY_ATTRIBUTES = VERSION < (1, 10)
GRID_OF_ALPHAS = VERSION >= (1, 10)
CV_SCORE = "accuracy" if VERSION < (1, 11) else "neg_log_loss"

ROUTES_TO_CALLBACKS = VERSION >= (1, 10)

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


def callback_context(estimator: Any, n_subtasks: int) -> Any:
    """The root of a fit's tasks, or None without callbacks. scikit-learn has no public way."""
    if not hasattr(estimator, "_skl_callbacks"):
        return None
    return estimator._init_callback_context(max_subtasks=n_subtasks)


def own_router(estimator: Any) -> MetadataRouter:
    """Routes metadata to the estimator itself, and to any callbacks."""
    if ROUTES_TO_CALLBACKS:
        return CallbackSupportMixin.get_metadata_routing(estimator)
    return MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)


def lists_lone_ratio(given: bool) -> bool:
    """Whether a search's attributes name an l1_ratio that `l1_ratios` did not choose."""
    return VERSION >= (1, 10) or (given and VERSION >= (1, 8))


def penalty_parameters(C: float, alpha: float, l1_ratio: float) -> dict[str, Any]:
    """How scikit-learn's LogisticRegression is told of a penalty without a warning."""
    if VERSION >= (1, 10):
        return {"alpha": alpha, "l1_ratio": l1_ratio}
    if VERSION >= (1, 8):
        return {"C": C, "l1_ratio": l1_ratio}
    if math.isinf(C):
        return {"penalty": None}
    if 0 < l1_ratio < 1:
        return {"C": C, "penalty": "elasticnet", "l1_ratio": l1_ratio}
    return {"C": C, "penalty": "l1" if l1_ratio else "l2"}
