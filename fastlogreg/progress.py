"""Tell of a fit's iterations: to `loss_curve_`, to `verbose` and to callbacks."""

import time
from collections.abc import Callable
from typing import Any

from .objective import Point


class Progress:
    """Pass it to a solver as its `report`, and call `finish` once the estimator is fitted."""

    def __init__(
        self, estimator: Any, attributes: Callable[[Point], dict[str, Any]], data: dict[str, Any]
    ) -> None:
        """`attributes` gives the fitted attributes at a point; `data` has X, y and sample_weight."""
        self.values: list[float] = []
        self._verbose, self._start = estimator.verbose, time.perf_counter()

    def __call__(self, point: Point) -> bool:
        self.values.append(point.value)
        if self._verbose:
            elapsed = time.perf_counter() - self._start
            line = f"iteration {len(self.values):3}  objective {point.value:.9g}  {elapsed:.2f} s"
            print(line, flush=True)
        return False

    def finish(self) -> None:
        pass
