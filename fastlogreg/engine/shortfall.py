"""Tell the user of a fit whose gap was not proved: the bound, the cause and the cure."""

import math

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..inference.separation import listed
from ..notices import warn
from ..read.problem import Problem
from ..solvers.newton import Solution, Status
from ..solvers.truncated import Truncated
from .settings import Settings

NEARLY_FLAT = 1e-9  # a singular value of unit columns that may be what stopped a fit


def warn_of_shortfall(problem: Problem, settings: Settings, solution: Solution, gap: float) -> None:
    if solution.status == Status.STOPPED:
        return
    if names := _columns_at_fault(problem, solution):
        cause = (
            f"the columns {listed(names)} are so nearly collinear that float64 cannot tell them "
            "apart. Look for a huge value that stands for 'missing' in them, or drop one"
        )
    elif solution.status == Status.OUT_OF_ITERATIONS:
        cause = f"it used all max_iter={settings.max_iter} iterations. Raise max_iter"
        if settings.sgd and settings.learning_rate is not None:
            cause += ", or use learning_rate='auto': a fixed rate may be too small or too large"
    else:
        cause = "rounding errors hide further progress. Look for huge values in X, or lower C"
    bound = "" if math.isnan(gap) else " No bound on its gap was proved."
    if math.isfinite(gap):
        bound = f" Its gap is at most {gap:.1e}, and the goal was {settings.gap:.0e}."
    warn(f"The fit failed to converge: {cause}.{bound}", ConvergenceWarning)


def _columns_at_fault(problem: Problem, solution: Solution) -> list[str]:
    model = solution.model
    whitening = model.whitening if isinstance(model, Truncated) else None
    if whitening is None or solution.status != Status.STALLED or problem.span is not None:
        return []
    rows = whitening.rows[whitening.flat(NEARLY_FLAT) != 0]
    return [repr(str(name)) for name in problem.column_names()[np.setdiff1d(rows, 0) - 1]]
