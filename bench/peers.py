"""Every peer's solvers, set to minimise the same objective as we do.

A solver's `prepare(problem)` does what is not timed and returns `fit(tol)`, which is.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module, metadata
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bench import peer_process
from bench.problem import N_FOLDS, Solution

MAX_ITER = 100_000  # so that only the tolerance stops a solver
MAX_HESSIAN_SIDE = 6000
MODULES = {
    "scikit-learn": "sklearn.linear_model",
    "glum": "glum",
    "skglm": "skglm",
    "statsmodels": "statsmodels.api",
}
PEERS = [*MODULES, *peer_process.VARIABLES]


class Solver(NamedTuple):
    peer: str
    name: str
    prepare: Callable
    first_tol: float = 1e-3  # where the search for the loosest sufficient tolerance starts


@cache
def version(peer):
    """None if the peer is not installed."""
    if peer in peer_process.VARIABLES:
        return peer_process.version(peer)
    try:
        return metadata.version(peer)
    except metadata.PackageNotFoundError:
        return None


def penalty_settings(problem):
    """scikit-learn's arguments for the penalty; before 1.8 it had to be named."""
    settings = {"C": problem.C}
    if problem.l1_ratio:
        settings["l1_ratio"] = problem.l1_ratio
        if not scikit_learn_is(1, 8):
            settings["penalty"] = "l1" if problem.l1_ratio == 1 else "elasticnet"
    return settings


def scikit_learn_is(*least):
    return tuple(map(int, version("scikit-learn").split(".")[:2])) >= least


def lambdas(problem):
    """The penalty's weight beside the mean loss, for each C."""
    weight = problem.n_rows if problem.sample_weight is None else problem.sample_weight.sum()
    return 1 / (weight * problem.grid)


def peer_settings(problem, **settings):
    return settings | penalty_settings(problem) | {"max_iter": MAX_ITER, "random_state": 0}


def intelex(problem, solver):
    weights = {} if problem.sample_weight is None else {"sample_weight": problem.sample_weight}
    settings = {"solver": solver, "C": problem.C, "max_iter": MAX_ITER} | weights
    return peer_process.prepare("scikit-learn-intelex", problem, **settings)


def scikit_learn(problem, **settings):
    estimator = import_module(MODULES["scikit-learn"]).LogisticRegression
    settings = peer_settings(problem, **settings)

    def fit(tol):
        model = estimator(tol=tol, **settings).fit(problem.X, problem.y, problem.sample_weight)
        return Solution.of(model, problem.C)._replace(
            penalised_intercept=model.solver == "liblinear"
        )

    return fit


def scikit_learn_path(problem, solver):
    """A loop over the grid, in which each fit starts from the last."""
    settings = peer_settings(problem, solver=solver, warm_start=True)

    def fit(tol):
        model = import_module(MODULES["scikit-learn"]).LogisticRegression(tol=tol, **settings)
        fits = (model.set_params(C=C).fit(problem.X, problem.y) for C in problem.Cs)
        copies = [(each.coef_.copy(), each.intercept_.copy()) for each in fits]
        coefs, intercepts = zip(*copies, strict=True)
        return Solution(problem.Cs, coefs, intercepts, penalised_intercept=solver == "liblinear")

    return fit


def scikit_learn_cv(problem, solver):
    from sklearn.linear_model import LogisticRegressionCV

    settings = {"Cs": problem.Cs, "cv": N_FOLDS, "scoring": "neg_log_loss", "n_jobs": -1}

    def fit(tol):
        model = LogisticRegressionCV(solver=solver, tol=tol, max_iter=MAX_ITER, **settings)
        model.fit(problem.X, problem.y)
        return Solution.of(model, model.C_)

    return fit


def glum(problem, solver, from_frame=False):
    from glum import GeneralizedLinearRegressor

    X, y = problem.frame if from_frame else problem.X, problem.class_codes()
    settings = {"family": "binomial", "l1_ratio": problem.l1_ratio, "solver": solver}
    if problem.task == "summary":  # its coefficient table fails on float32
        X = X.astype(np.float64)
    is_path = problem.task == "path"
    if is_path:  # glum fails unless these have the data's dtype
        settings |= {"alpha_search": True, "alphas": lambdas(problem).astype(problem.X.dtype)}
    else:
        settings["alpha"] = float(lambdas(problem)[0])

    def fit(tol):
        model = GeneralizedLinearRegressor(gradient_tol=tol, max_iter=MAX_ITER, **settings)
        model.fit(X, y, problem.sample_weight)
        if is_path:
            return Solution(problem.Cs, model.coef_path_, model.intercept_path_)
        if problem.task == "summary":
            model.coef_table(X=X, y=y, robust=False)
        return Solution.of(model, problem.C)

    return fit


def snapml(problem, dual):
    settings = {"regularizer": 1 / problem.C, "penalty": "l1" if problem.l1_ratio else "l2"}
    settings |= {"dual": dual, "fit_intercept": False, "max_iter": MAX_ITER, "random_state": 0}
    fit = peer_process.prepare("snapml", problem, **settings)
    return lambda tol: fit(tol)._replace(penalised_intercept=True)


def skglm(problem):
    from skglm import SparseLogisticRegression

    def fit(tol, rows=None):
        X, y = (problem.X, problem.y) if rows is None else (problem.X[rows], problem.y[rows])
        model = SparseLogisticRegression(lambdas(problem)[0], tol=tol, max_iter=1000).fit(X, y)
        return Solution.of(model, problem.C)

    one_of_each_class = np.unique(problem.y, return_index=True)[1]
    fit(1e-2, np.append(one_of_each_class, np.arange(min(problem.n_rows, 1000))))  # compiles
    return fit


def statsmodels(problem):
    from statsmodels.api import Logit

    X, codes = np.column_stack([problem.X, np.ones(problem.n_rows)]), problem.class_codes()

    def fit(tol):
        result = Logit(codes, X, check_rank=False).fit(tol=tol, disp=False)
        result.summary()
        return Solution([problem.C], [result.params[:-1]], [result.params[-1]])

    return fit


def adelie(problem):
    return peer_process.prepare("adelie", problem, lambdas=lambdas(problem))


def solvers_for(problem):
    """All solvers that take this problem, the likely winners first: they set the time limit."""

    def stock(name, first_tol=1e-3):
        return Solver("scikit-learn", name, partial(scikit_learn, solver=name), first_tol)

    def by_intelex(name, first_tol):
        return Solver("scikit-learn-intelex", name, partial(intelex, solver=name), first_tol)

    def by_glum(name):
        return Solver("glum", name, partial(glum, solver=name))

    by_adelie = Solver("adelie", "grpnet", adelie, 1e-5)
    has_cd = scikit_learn_is(1, 10)
    if problem.task == "cv":
        names = ["lbfgs", "newton-cholesky", "newton-cg"] + ["newton-cd-gram"] * has_cd
        return [Solver("scikit-learn", n, partial(scikit_learn_cv, solver=n), 1e-4) for n in names]
    if problem.task == "summary":
        return [by_glum("irls-ls"), Solver("statsmodels", "newton", statsmodels, 1e-1)]

    n_classes = len(np.unique(problem.y))
    binary, is_dense = n_classes == 2, not sparse.issparse(problem.X)
    n_coefs = problem.X.shape[1] * (1 if binary else n_classes)
    hessian_fits = n_coefs <= MAX_HESSIAN_SIDE
    by_coordinates = (["newton-cd-gram"] * hessian_fits + ["newton-cd"]) * has_cd
    if problem.task == "path":
        names = ["lbfgs", "newton-cg"] + ["newton-cholesky"] * hessian_fits + by_coordinates
        special = [by_glum("irls-ls")] * (binary and hessian_fits)
        if problem.l1_ratio:
            names = ["liblinear"] * binary + by_coordinates + ["saga"]
            special = [by_adelie, by_glum("irls-cd")] * binary
        loops = [Solver("scikit-learn", n, partial(scikit_learn_path, solver=n)) for n in names]
        return special + loops
    unweighted = problem.sample_weight is None  # Snap ML takes no weights
    primal = Solver("snapml", "primal", partial(snapml, dual=False), 1e-2)
    if problem.l1_ratio:
        pure_lasso = binary and problem.l1_ratio == 1
        candidates = [
            (by_glum("irls-cd"), binary and hessian_fits),
            (stock("liblinear"), pure_lasso),
            (by_adelie, pure_lasso),
            (Solver("skglm", "prox-newton", skglm), pure_lasso),
            *((stock(name, 1e-4), True) for name in by_coordinates),
            (primal, pure_lasso and unweighted),
            (stock("saga", 1e-2), True),
        ]
    else:
        on_frame = Solver("glum", "irls-ls-frame", partial(glum, solver="irls-ls", from_frame=True))
        dual = stock("liblinear", 1e-1)
        dual = dual._replace(name="liblinear-dual", prepare=partial(dual.prepare, dual=True))
        candidates = [
            (on_frame, binary and hessian_fits and problem.frame is not None),
            (by_glum("irls-ls"), binary and hessian_fits),
            # intelex hands other input to scikit-learn. Its lbfgs tests the summed gradient.
            (by_intelex("lbfgs", 1e-4 * problem.n_rows), is_dense),
            (stock("newton-cholesky"), n_coefs <= 500),
            (stock("newton-cg", 1e-4), True),
            (stock("newton-cholesky"), n_coefs > 500 and hessian_fits),
            (by_intelex("newton-cg", 1e-4), is_dense),
            (Solver("snapml", "dual", partial(snapml, dual=True), 1e-2), binary and unweighted),
            (stock("lbfgs", 1e-4), True),
            (by_glum("lbfgs"), binary and not hessian_fits),
            *((stock(name, 1e-4), True) for name in by_coordinates),
            (primal, binary and unweighted),
            (stock("liblinear"), binary),
            (dual, binary and not is_dense),
            (stock("sag", 1e-2), True),
            (stock("saga", 1e-2), True),
        ]
    return [solver for solver, applies in candidates if applies]
