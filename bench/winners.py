"""Each workload's fastest peers, with the loosest tolerance that is known to reach the gap.

`--search` chooses which workloads are searched again. The others time only these solvers, and
tighten a tolerance that misses the gap. The seconds are rough, and only spare slow fits a warm-up.
"""

from typing import NamedTuple


class Winner(NamedTuple):
    peer: str
    solver: str
    tol: float
    seconds: float


SKLEARN, INTELEX = "scikit-learn", "scikit-learn-intelex"
WINNERS = {
    "tall": [Winner(INTELEX, "lbfgs", 1000, 0.9)],
    "correlated": [Winner(INTELEX, "lbfgs", 100, 2)],
    "unscaled": [Winner("glum", "irls-ls", 3.2e-3, 1.4)],
    "easy": [Winner(INTELEX, "lbfgs", 100, 0.5)],
    "wide": [Winner(INTELEX, "lbfgs", 3.2, 1.9), Winner(SKLEARN, "lbfgs", 3.2e-5, 2.7)],
    "adult": [Winner("glum", "irls-ls", 3.2e-3, 0.4)],
    "float64": [Winner(INTELEX, "lbfgs", 100, 2), Winner("glum", "irls-ls", 0.01, 3)],
    "misspecified": [
        Winner(SKLEARN, "lbfgs", 1e-3, 0.5),
        Winner(INTELEX, "lbfgs", 1000, 0.5),
        Winner("glum", "irls-ls", 0.01, 0.9),
    ],
    "rare_events": [Winner(INTELEX, "lbfgs", 3.2, 0.9), Winner("glum", "irls-ls", 3.2e-5, 2)],
    "softmax": [Winner(INTELEX, "lbfgs", 10, 1.7)],
    "text": [Winner("snapml", "dual", 3.2e-4, 1.7)],
    "lasso": [Winner("adelie", "grpnet", 1e-6, 1), Winner(SKLEARN, "newton-cd-gram", 1e-3, 2)],
    "flights": [Winner(SKLEARN, "newton-cholesky", 1, 0.3)],
    "flights_tailnum": [Winner(SKLEARN, "newton-cholesky", 1, 3)],
    "letter": [Winner(SKLEARN, "newton-cholesky", 3.2e-4, 2)],
    "news20": [Winner(SKLEARN, "sag", 3.2e-3, 1.2)],
    "news20_l1": [
        Winner("skglm", "prox-newton", 3.2e-6, 0.4),
        Winner(SKLEARN, "liblinear", 1e-6, 0.7),
    ],
    "cross_validation": [Winner(SKLEARN, "newton-cholesky", 0.1, 8)],
    "path_tall": [Winner("adelie", "grpnet", 3.2e-7, 0.7)],
    "path_wide": [Winner("adelie", "grpnet", 3.2e-8, 0.1)],
    "summary": [Winner("glum", "irls-ls", 3.2e-3, 5)],
    "clicks": [Winner("snapml", "dual", 3.2e-4, 30)],
    "crossed_flights": [Winner("snapml", "dual", 3.2e-4, 3)],
    "crossed_flights_frame": [Winner("snapml", "dual", 3.2e-4, 3)],
    "news20_counts": [Winner(SKLEARN, "newton-cg", 1e-4, 110)],
    "news20_weak_l1": [Winner(SKLEARN, "liblinear", 3.2e-6, 2)],
    "wordnet_41": [Winner(SKLEARN, "newton-cg", 3.2e-5, 5)],
    "wordnet_398": [Winner(SKLEARN, "newton-cg", 1e-4, 22)],
    "wordnet_raw": [Winner(SKLEARN, "newton-cg", 3.2e-6, 7)],
    "fashion_mnist": [Winner(SKLEARN, "newton-cg", 3.2e-6, 40)],
}
