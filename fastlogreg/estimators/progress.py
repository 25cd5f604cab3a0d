"""Tell of a fit's iterations: to `loss_curve_`, to `verbose` and to callbacks."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.training import Iteration
from ..read.counts import Counts
from .routing import Routed
from .versions import callback_context

Attributes = Callable[[], dict[str, Any]]  # of the model so far, made only if a callback asks


def task_data(X: Any, y: Any, routed: Routed) -> dict[str, Any]:
    """What callbacks are given, with the metadata for the beginning and the end of each task."""
    y = y.table if isinstance(y, Counts) else y
    return {"X": X, "y": y, "begin": routed.task_begin, "end": routed.task_end}


class Task:
    """A node in the tree of tasks that scikit-learn's callbacks see. Without any, it is idle."""

    def __init__(self, estimator: Any, context: Any, data: dict[str, Any]) -> None:
        self._estimator, self._context, self._data = estimator, context, data

    @classmethod
    def root(cls, estimator: Any, n_subtasks: int, data: dict[str, Any]) -> Task:
        """Begin a fit, whose method needs `with_callbacks`. `data` is from `task_data`."""
        context = callback_context(estimator, n_subtasks)
        return IDLE if context is None else cls(estimator, context, data)._begin(None)

    def subtask(
        self,
        name: str,
        n_subtasks: int = 0,
        attributes: Attributes | None = None,
        data: Callable[[], dict[str, Any]] | None = None,
    ) -> Task:
        """Begin a subtask, on other `data` if given."""
        if self is IDLE:
            return self
        context = self._context.subcontext(task_name=name, max_subtasks=n_subtasks)
        return Task(self._estimator, context, data() if data else self._data)._begin(attributes)

    def _begin(self, attributes: Attributes | None) -> Task:
        self._context.call_on_fit_task_begin(**self._arguments("begin", attributes))
        return self

    def end(self, attributes: Attributes | None = None) -> bool:
        """Whether a callback asks to stop."""
        if self._context is None:
            return False
        return self._context.call_on_fit_task_end(**self._arguments("end", attributes))

    def abandon(self) -> None:
        """End a task that proved needless. As in scikit-learn, it gets no data and no model."""
        Task(self._estimator, self._context, {}).end()

    def _arguments(self, moment: str, attributes: Attributes | None) -> dict[str, Any]:
        return {
            "estimator": self._estimator,
            "X": self._data.get("X"),
            "y": self._data.get("y"),
            "metadata": self._data.get(moment) or None,
            "reconstruction_attributes": attributes,
        }


IDLE = Task(None, None, {})


class Progress:
    """Pass it to `train` as its `report`, and call `finish` once the estimator is fitted."""

    def __init__(
        self,
        estimator: Any,
        describe: Callable[[np.ndarray, np.ndarray], dict[str, Any]],
        data: dict[str, Any],
        parent: Task | None = None,
    ) -> None:
        """`describe` gives the fitted attributes for a `coef_` and an `intercept_`.

        `data` is from `task_data`. With a `parent`, this is the refit that ends a search.
        """
        self.values: list[float] = []
        self._verbose, self._start = estimator.verbose, time.perf_counter()
        self._describe = describe
        # As in scikit-learn, the last task has no model: it finds that no iteration is needed.
        count = max(estimator.max_iter, 1) + 1
        self._fit = parent.subtask("refit", count) if parent else Task.root(estimator, count, data)
        self._iteration = self._fit.subtask("iteration")

    def attributes(self, coef: np.ndarray, intercept: np.ndarray) -> dict[str, Any]:
        return {k: v for k, v in self._describe(coef, intercept).items() if v is not None}

    def _print(self, line: str) -> None:
        if self._verbose:
            print(f"{line}  {time.perf_counter() - self._start:.2f} s", flush=True)

    def __call__(self, iteration: Iteration) -> bool:
        self.values.append(iteration.value)
        gap = f"  gap about {iteration.gap:.0e}" if np.isfinite(iteration.gap) else ""
        self._print(f"iteration {len(self.values):3}  objective {iteration.value:.9g}{gap}")
        if self._fit is IDLE:
            return False

        def attributes() -> dict[str, Any]:
            return self.attributes(*iteration.coefficients())

        stop = self._iteration.end(attributes)
        self._iteration = IDLE if stop else self._fit.subtask("iteration", 0, attributes)
        return stop

    def finish(self, gap: float, attributes: dict[str, Any] | None = None) -> None:
        """`attributes` are those that the estimator does not have yet."""
        if np.isfinite(gap):
            self._print(f"proved a gap of at most {gap:.1e}")
        self._iteration.abandon()
        self._fit.end(lambda: attributes or {})
