"""Share out a call's metadata among the splitter, the scorer and the callbacks."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from .parameters import InvalidParameterError
from .versions import ROUTES_TO_CALLBACKS

Metadata = dict[str, Any]


class Routed(NamedTuple):
    splitter: Metadata
    scorer: Metadata
    task_begin: Metadata
    task_end: Metadata


def routing_is_on() -> bool:
    return get_config()["enable_metadata_routing"]


def route(
    estimator: Any, method: str, sample_weight: Any, params: Metadata, free: tuple[str, ...] = ()
) -> Routed:
    """`free` names the splitter's arguments that are taken even while routing is off."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if not (weights or params):
        return Routed({}, {}, {}, {})
    # An estimator with nothing to route to has requests of its own, but no router.
    if not (routing_is_on() and isinstance(estimator.get_metadata_routing(), MetadataRouter)):
        if unknown := params.keys() - set(free):
            raise InvalidParameterError(
                f"Passing extra keyword arguments to {type(estimator).__name__}.{method} is only "
                "supported if enable_metadata_routing=True, which sklearn.set_config sets, and if "
                f"a splitter, scorer or callback requests them. Got {sorted(unknown)}."
            )
        return Routed(params, weights, weights, weights)
    routed = process_routing(estimator, method, **weights, **params)

    def of(consumer: str, name: str) -> Metadata:
        return routed.get(consumer, {}).get(name, {})

    hooks = "on_fit_task_begin", "on_fit_task_end"
    for_hooks = (of("callback", hook) if ROUTES_TO_CALLBACKS else weights for hook in hooks)
    return Routed(of("splitter", "split"), of("scorer", "score"), *for_hooks)
