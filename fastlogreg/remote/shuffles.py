"""Find the shuffles behind a Dask collection, such as those of `merge` and `set_index`.

Dask puts shuffled rows in another order each time it computes them. Two collections therefore
stay in line only while one run of the same shuffle feeds them both.
"""

import re
from typing import Any

from ..notices import warn

# The names of the tasks that put out shuffled rows, on disk, in memory and between workers.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle-|hashjoinp2p-")


def shuffles(collection: Any) -> set[str]:
    """Their names. Values in memory have none."""
    if not hasattr(collection, "__dask_graph__"):
        return set()
    return {
        key[0]
        for key, task in collection.__dask_graph__().items()
        if isinstance(key, tuple) and _SHUFFLE.match(key[0]) and _is_still_to_run(task)
    }


def _is_still_to_run(task: Any) -> bool:
    """Persisted partitions keep their tasks' names, but their order is settled."""
    return callable(task[0] if isinstance(task, tuple) else getattr(task, "func", None))


def warn_if_shuffled_apart(X: Any, values: Any, name: str) -> None:
    ours, theirs = shuffles(X), shuffles(values)
    if (ours or theirs) and ours.isdisjoint(theirs):
        warn(
            f"X and {name} are matched by position, but they do not share the shuffle (a merge, "
            "sort or set_index) behind one of them, and Dask may order its rows anew each time. "
            "Pass both as columns of one Dask data frame, or persist() it before taking them."
        )
