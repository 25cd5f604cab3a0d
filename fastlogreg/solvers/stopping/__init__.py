"""When to stop: on a proof, by weak duality, that the value is near the optimum.

Any probabilities q give a lower bound on the optimum. With p the fitted probabilities, v the loss's
gradient at q and R* the conjugate of the penalty R, the gap at coefficients w is at most

    sum_i s_i KL(q_i || p_i)  +  R(w) + R*(-v) + v.w

Here q is p after the first-order effect of a Newton step, which makes both terms small. The step
may act on a sample of the rows only, magnified to stand for all, and may come from any model: what
it leaves of the gradient is measured, and paid for. So a poor model gives no proof, never a false
one. docs/architecture.md has the derivation.
"""

from .dual_point import UNPROVED, Certificate, Verdict
from .proof import certify, certify_without_model, may_enter
from .rounding import rise_to
from .rules import FINEST, FINEST_IN_FLOAT32, Estimated, Proved, Rough, Rule, allowed_excess

__all__ = [
    "FINEST",
    "FINEST_IN_FLOAT32",
    "UNPROVED",
    "Certificate",
    "Estimated",
    "Proved",
    "Rough",
    "Rule",
    "Verdict",
    "allowed_excess",
    "certify",
    "certify_without_model",
    "may_enter",
    "rise_to",
]
