"""The gap of a solution, in float64 NumPy and SciPy that share nothing with the package.

Weights are one matrix with a row for each class (one row for two classes) and the intercept in
its last column. The objective is divided by C, which leaves the gap as it is and allows C = inf.
"""

import copy

import numpy as np
from scipy import linalg, optimize, sparse, special
from scipy.sparse.linalg import LinearOperator, cg

PROMISED_GAP = 1e-6
OPTIMUM_ACCURACY = 1e-9


class Objective:
    def __init__(self, problem):
        self.X = problem.X.astype(np.float64, copy=False)
        self.codes = problem.class_codes()
        self.l1_ratio = problem.l1_ratio
        weight = problem.sample_weight
        self.row_weight = (np.ones(problem.n_rows) if weight is None else weight)[:, None]
        self.binary = self.codes.max() == 1
        self.shape = (1 if self.binary else self.codes.max() + 1, self.X.shape[1] + 1)
        self.penalised = np.append(np.ones(self.X.shape[1]), 0.0)

    def with_penalised_intercept(self):
        other = copy.copy(self)
        other.penalised = np.ones_like(self.penalised)
        return other

    def strengths(self, C):
        """The L1 and L2 weights of each column."""
        return self.penalised * self.l1_ratio / C, self.penalised * (1 - self.l1_ratio) / C

    def margins(self, weights):
        return self.X @ weights[:, :-1].T + weights[:, -1]

    def column_sums(self, by_row):
        by_row = by_row * self.row_weight
        return np.column_stack([by_row.T @ self.X, by_row.sum(axis=0)])

    def loss(self, margins):
        if self.binary:
            losses = np.logaddexp(0, margins[:, 0] * (1 - 2 * self.codes))
        else:
            losses = -special.log_softmax(margins, axis=1)[np.arange(len(margins)), self.codes]
        return np.sum(losses * self.row_weight[:, 0])

    def probabilities(self, margins):
        return special.expit(margins) if self.binary else special.softmax(margins, axis=1)

    def value(self, weights, C):
        l1, l2 = self.strengths(C)
        return self.loss(self.margins(weights)) + np.sum(l1 * abs(weights) + l2 * weights**2 / 2)

    def loss_gradient(self, probabilities):
        classes = [1] if self.binary else np.arange(self.shape[0])
        return self.column_sums(probabilities - (self.codes[:, None] == classes))


def hessian_preconditioner(objective, probabilities, l2):
    """Invert each class's own Hessian block: from sampled rows, or its diagonal if too wide."""
    X, n_weights = objective.X, objective.shape[1]
    curvature = probabilities * (1 - probabilities) * objective.row_weight
    if n_weights > 5000:
        squares = X.power(2) if sparse.issparse(X) else X**2
        diagonal = np.column_stack([curvature.T @ squares, curvature.sum(axis=0)]) + l2
        return lambda residual: residual / diagonal
    share = min(1, 10 / objective.shape[0])  # each of many classes has few rows that matter
    sample_size = max(30_000 * share, 20 * n_weights * share, 3 * n_weights)
    sample_size = np.inf if sparse.issparse(X) else sample_size
    rng, factors = np.random.default_rng(0), []
    for class_curvature in curvature.T + 1e-300:
        # Near the optimum a few rows hold most of the curvature, so draw in proportion to it.
        chance = np.minimum(1, sample_size * class_curvature / class_curvature.sum())
        rows = np.flatnonzero(rng.random(len(chance)) < chance)
        parts = [X[rows], np.ones((len(rows), 1))]
        sample = sparse.hstack(parts, "csr") if sparse.issparse(X) else np.hstack(parts)
        if sparse.issparse(sample) and sample.nnz > np.prod(sample.shape) / 10:
            sample = sample.toarray()
        scaled = sparse.diags(np.sqrt(class_curvature[rows] / chance[rows])) @ sample
        block = scaled.T @ scaled
        block = block.toarray() if sparse.issparse(block) else block
        block[np.diag_indices(n_weights)] += l2 + 1e-10 * block.diagonal() + 1e-12
        factors.append(linalg.cho_factor(block))
    return lambda residual: np.array(
        [
            linalg.cho_solve(*pair, check_finite=False)
            for pair in zip(factors, residual, strict=True)
        ]
    )


def newton_step(objective, probabilities, gradient, l2):
    """Solve with the exact Hessian on all rows, by preconditioned conjugate gradients."""
    precondition = hessian_preconditioner(objective, probabilities, l2)

    def hessian_times(direction):
        change = probabilities * objective.margins(direction)
        change -= probabilities * change.sum(axis=1, keepdims=True)
        return objective.column_sums(change) + l2 * direction

    def centred(weights):  # the softmax optimum sums to zero over the classes
        return weights if objective.binary else weights - weights.mean(axis=0)

    def operator(function):
        def on_vector(vector):
            return centred(function(centred(vector.reshape(objective.shape)))).ravel()

        return LinearOperator((gradient.size,) * 2, on_vector, dtype=float)

    step, _ = cg(
        operator(hessian_times),
        -centred(gradient).ravel(),
        rtol=0.03,
        maxiter=300,
        M=operator(precondition),
    )
    return step.reshape(objective.shape)


def excess_under_ridge(objective, probabilities, gradient, l2):
    """About the most that the value can fall, were the ridge the slopes' only curvature."""
    if l2[-1]:
        return np.sum(gradient**2 / l2) / 2
    if not l2[0]:
        return np.inf
    means = objective.column_sums(probabilities * (1 - probabilities))
    intercept_steps = gradient[:, -1:] / (means[:, -1:] + 1e-300)
    left = (gradient - means * intercept_steps)[:, :-1]
    return np.sum(left**2 / l2[:-1]) / 2 + np.vdot(intercept_steps, gradient[:, -1])


def smooth_optimum(objective, C, start=None):
    """Damped Newton, until the decrease that it predicts is negligible."""
    _, l2 = objective.strengths(C)
    weights = np.zeros(objective.shape) if start is None else start
    value = objective.value(weights, C)
    for _ in range(200):
        probabilities = objective.probabilities(objective.margins(weights))
        gradient = objective.loss_gradient(probabilities) + l2 * weights
        if excess_under_ridge(objective, probabilities, gradient, l2) < OPTIMUM_ACCURACY * value:
            return value  # which spares a solve that is slow on wide data
        step = newton_step(objective, probabilities, gradient, l2)
        if abs(np.vdot(gradient, step)) < OPTIMUM_ACCURACY * value:
            return min(value, objective.value(weights + step, C))
        while (new_value := objective.value(weights + step, C)) > value:
            step /= 2
        weights, value = weights + step, new_value
    raise RuntimeError("the reference optimum did not converge")


def l1_optimum(objective, C, start=None):
    """L-BFGS-B on the weights' positive and negative parts, then a check of optimality."""
    l1, l2 = objective.strengths(C)
    X = objective.X
    squares = X.power(2) if sparse.issparse(X) else X**2
    curvature = np.append(objective.row_weight.T @ squares, objective.row_weight.sum()) / 4
    unit = 1 / np.sqrt(curvature + l2 + 1e-12)

    def value_and_gradient(parts):
        positive, negative = parts.reshape(2, *objective.shape) * unit
        weights = positive - negative
        margins = objective.margins(weights)
        value = objective.loss(margins) + np.sum(l1 * (positive + negative) + l2 * weights**2 / 2)
        gradient = objective.loss_gradient(objective.probabilities(margins)) + l2 * weights
        return value, (np.stack([l1 + gradient, l1 - gradient]) * unit).ravel()

    start = np.zeros(objective.shape) if start is None else start
    parts = (np.maximum([start, -start], 0) / unit).ravel()
    for _ in range(20):  # a restart clears curvature pairs that have stalled the search
        result = optimize.minimize(
            value_and_gradient,
            parts,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0, np.inf),
            options={"ftol": 1e-15, "gtol": 0, "maxiter": 10_000},
        )
        parts = result.x
        violation = parts - np.maximum(parts - result.jac, 0)
        if violation @ violation < 1e-3 * OPTIMUM_ACCURACY * result.fun:
            return result.fun
    raise RuntimeError("the reference optimum did not converge")


class Scorer:
    """Scores solutions of one problem. `cache` has pytest's `get` and `set`.

    `closer(penalised_intercept)` may give a solution from which the search for an optimum is short.
    With a penalised intercept it stands for the optimum itself: only peers are judged by that, and
    a value that is too high can only flatter them.
    """

    def __init__(self, problem, cache, closer=None):
        self.objective = Objective(problem)
        self.cache, self.closer = cache, closer
        self.key = f"bench/optima/{problem.fingerprint}"

    def weights(self, solution, index):
        coef = np.asarray(solution.coefs[index], float).reshape(self.objective.shape[0], -1)
        return np.column_stack([coef, np.ravel(solution.intercepts[index])])

    def optimum(self, objective, C, start):
        """A start only shortens the search, which ends on its own test of optimality."""
        penalised = bool(objective.penalised[-1])
        key = f"{self.key}/{C:.12g}" + "-penalised-intercept" * penalised
        value = self.cache.get(key, None)
        if value is None:
            start = self.weights(self.closer(penalised), 0) if self.closer else start
            solve = l1_optimum if objective.l1_ratio else smooth_optimum
            sound = objective.value(start, C) < objective.value(0 * start, C)
            if self.closer and penalised:
                value = float(objective.value(start, C))
            else:
                value = float(solve(objective, C, start if sound else None))
            self.cache.set(key, value)
        return value

    def gap(self, solution):
        """The worst (objective - optimum) / optimum; of a path, at every tenth C from the last.

        A solver that penalises its intercept is judged by its own objective.
        """
        objective, gaps = self.objective, []
        if solution.penalised_intercept:
            objective = objective.with_penalised_intercept()
        for index in range(len(solution.Cs) - 1, -1, -10):
            C, weights = float(solution.Cs[index]), self.weights(solution, index)
            gaps.append(objective.value(weights, C) / self.optimum(objective, C, weights) - 1)
        rough = self.closer and solution.penalised_intercept
        assert rough or not min(gaps) < -10 * OPTIMUM_ACCURACY, "a fit beat the reference optimum"
        return float(np.nan_to_num(np.max(gaps), nan=1e300))
