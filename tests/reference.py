"""The objective and its optimum in float64, sharing no code with the package."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax


class Reference:
    """C * sum(weight * loss) + penalty, on coefficients of shape (scores, columns + 1)."""

    def __init__(
        self,
        X,
        y,
        *,
        C=1.0,
        l1_ratio=0.0,
        weight=None,
        offset=None,
        factor=None,
        fit_intercept=True,
        lower_bounds=None,
        upper_bounds=None,
        standardize=False,
    ):
        X = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
        classes, self.codes = np.unique(y, return_inverse=True)
        self.n_scores = 1 if len(classes) == 2 else len(classes)
        self.centre = np.median(X, axis=0) * fit_intercept
        self.X = np.column_stack([X - self.centre, np.full(len(X), float(fit_intercept))])
        self.weight = np.ones(len(X)) if weight is None else np.asarray(weight, np.float64)
        self.offset = 0.0 if offset is None else np.reshape(offset, (len(X), -1))
        factor = np.append(np.ones(X.shape[1]) if factor is None else factor, 0) / C
        scale = np.ones(len(factor))
        if standardize:
            deviations = self.X - np.average(self.X, 0, self.weight)
            varies = np.ptp(self.X[self.weight > 0], axis=0) > 0
            scale[varies] = np.sqrt(np.average(deviations**2, 0, self.weight))[varies]
        self.l1 = np.tile(factor * scale * l1_ratio, self.n_scores)
        self.l2 = np.tile(factor * scale**2 * (1 - l1_ratio), self.n_scores)
        self.lower, self.upper = (
            np.tile(np.append(np.full(X.shape[1], end if b is None else b), end), self.n_scores)
            for b, end in [(lower_bounds, -np.inf), (upper_bounds, np.inf)]
        )

    def flatten(self, model, balanced=False):
        coef = np.asarray(model.coef_, np.float64)
        intercept = model.intercept_ + coef.astype(np.longdouble) @ self.centre
        if (
            balanced and self.n_scores > 1
        ):  # a common shift changes nothing, but a huge one would cost digits
            intercept -= intercept.mean()
        return np.column_stack([coef, intercept.astype(np.float64)]).ravel()

    def margins(self, theta):
        z = self.X @ theta.reshape(self.n_scores, -1).T + self.offset
        return np.column_stack([np.zeros(len(z)), z]) if self.n_scores == 1 else z

    def value(self, theta):
        """The objective over C."""
        z = self.margins(theta)
        loss = logsumexp(z - z[np.arange(len(z)), self.codes, None], axis=1)
        return self.weight @ loss + self.l1 @ np.abs(theta) + self.l2 @ theta**2 / 2

    def derivatives(self, theta):
        p = softmax(self.margins(theta), axis=1)
        residual = (p - np.eye(p.shape[1])[self.codes])[:, -self.n_scores :]
        gradient = ((residual.T * self.weight) @ self.X).ravel() + self.l2 * theta
        scores = range(p.shape[1] - self.n_scores, p.shape[1])

        def block(k, m):
            other = np.delete(p, k, axis=1).sum(axis=1) if k == m else -p[:, m]
            return (self.X.T * (self.weight * p[:, k] * other)) @ self.X

        lower = {(k, m): block(k, m) for k in scores for m in scores if m <= k}
        blocks = [[lower[max(k, m), min(k, m)] for m in scores] for k in scores]
        return gradient, np.block(blocks) + np.diag(self.l2)

    def _is_held(self, theta, step):
        return (theta <= self.lower) & (step < 0) | (theta >= self.upper) & (step > 0)

    def optimum(self, theta):
        """Newton's method within an orthant, with steps cut and stretched until none helps."""
        theta = np.clip(theta, self.lower, self.upper)
        value, unbounded = self.value(theta), np.isinf(self.lower) & np.isinf(self.upper)
        for _ in range(300):
            gradient, hessian = self.derivatives(theta)
            at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - self.l1, 0)
            pull = np.where(theta == 0, at_zero, gradient + self.l1 * np.sign(theta))
            pull[self._is_held(theta, -pull)] = 0
            signs = np.where(theta == 0, -np.sign(pull), np.sign(theta)) * (self.l1 > 0)
            inside = (theta != 0) & (self.lower < theta) & (theta < self.upper)
            free = (inside | (pull != 0)) & (hessian.diagonal() > 0)
            newton, steepest = solve(hessian, pull, free), np.zeros(len(theta))
            steepest[free] = -pull[free] / hessian.diagonal()[free]
            while (
                wrong := (theta == 0) & (newton * signs < 0) | self._is_held(theta, newton)
            ).any():
                free &= ~wrong
                newton = solve(hessian, pull, free)
            if self.n_scores > 1:  # moving all classes together only adds rounding errors
                by_class = newton.reshape(self.n_scores, -1)
                by_class -= (
                    by_class.mean(axis=0) * ((self.l1 == 0) & unbounded)[: by_class.shape[1]]
                )
            trials = [theta + t * newton for t in (64, 8, 1, 0.5, 0.1, 1e-2, 1e-4, 1e-7)]
            trials += [theta + t * steepest for t in (1, 0.1, 1e-2, 1e-3)]
            trials = [np.where(trial * signs < 0, 0, trial) for trial in trials]
            trials = np.clip(trials, self.lower, self.upper)
            values = [self.value(trial) for trial in trials]
            if min(values) >= value * (1 - 1e-14):
                break
            theta, value = trials[np.argmin(values)], min(values)
        return theta

    def gap(self, model):
        theta = self.flatten(model, balanced=True)
        # Extended precision, since the search would pick whichever point rounding flatters.
        ends = [self.value(point.astype(np.longdouble)) for point in (theta, self.optimum(theta))]
        return float(ends[0] / ends[1] - 1)


def solve(hessian, pull, free):
    """The Newton step of the free coefficients."""
    scale, step = hessian.diagonal()[free] ** -0.5, np.zeros(len(pull))
    scaled = hessian[np.ix_(free, free)] * scale * scale[:, None] + 1e-13 * np.eye(len(scale))
    step[free] = -scale * np.linalg.solve(scaled, scale * pull[free])
    return step


class SparseReference(Reference):
    """For two classes and thousands of levels, which a dense X would make slow."""

    def __init__(self, X, y, **options):
        super().__init__(X[:3], [0, 1, 1], **options)
        self.codes, self.weight, self.centre = y * 1, np.ones(len(y)), np.zeros(X.shape[1])
        self.X = sparse.hstack([X, np.ones((len(y), 1))], "csr")

    def derivatives(self, theta):
        p = softmax(self.margins(theta), axis=1)
        hessian = (self.X.T @ (self.X * p.prod(axis=1)[:, None])).toarray()
        return (p[:, 1] - self.codes) @ self.X + self.l2 * theta, hessian + np.diag(self.l2)


def gap(model, X, y, sample_weight=None, offset=None):
    """The model's relative gap on the objective that its `C`, `l1_ratio` and the like define."""
    options = {"weight": sample_weight, "offset": offset, "factor": model.penalty_factor}
    options |= {key: getattr(model, key) for key in ("lower_bounds", "upper_bounds", "standardize")}
    return Reference(
        X, y, C=model.C, l1_ratio=model.l1_ratio, fit_intercept=model.fit_intercept, **options
    ).gap(model)


def make_data(n_rows=600, n_columns=7, n_classes=2, *, seed=0, rho=0.5, raw=False, density=1.0):
    """Labels drawn from a model. `raw` shifts the columns and scales them from 1e-2 to 1e4."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    for j in range(1, n_columns):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    X *= rng.random(X.shape) < density
    z = X @ rng.standard_normal((n_columns, n_classes))
    y = np.argmax(1.5 * z / z.std() + rng.gumbel(size=z.shape), axis=1)
    if raw:
        X = (X + (X != 0) * rng.uniform(-5, 5, n_columns)) * np.logspace(-2, 4, n_columns)
    return X, y
