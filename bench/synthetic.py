"""Generated data. Labels are drawn from the model, except in `misspecified`."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from bench.problem import Problem


def correlated_columns(rng, n_rows, n_columns, rho, dtype=np.float32):
    """Standard normal columns i and j with correlation rho ** |i - j|."""
    X = np.empty((n_rows, n_columns), dtype)
    for start in range(0, n_rows, 8192):  # in blocks, so that X is the only large array
        rows = X[start : start + 8192]
        columns = rng.standard_normal(rows.shape[::-1], dtype)
        for j in range(1, n_columns):
            columns[j] = rho * columns[j - 1] + (1 - rho**2) ** 0.5 * columns[j]
        rows[:] = columns.T
    return X


def draw_labels(rng, X, n_classes=2, support=1.0, margin_spread=2.0, shift=0.0):
    """Labels of a random model that uses the share `support` of the columns."""
    n_columns = X.shape[1]
    coef = rng.standard_normal((n_columns, 1 if n_classes == 2 else n_classes)).astype(X.dtype)
    coef[rng.permutation(n_columns)[max(1, round(support * n_columns)) :]] = 0
    margins = X @ coef
    margins = (margins - margins.mean(axis=0)) * (margin_spread / margins.std(axis=0))
    if n_classes == 2:
        return (margins[:, 0] + shift > rng.logistic(size=len(margins))).astype(np.int64)
    return np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)


def dense(n_rows, n_columns, rho, n_classes=2, support=1.0, dtype=np.float32, **settings):
    rng = np.random.default_rng(0)
    X = correlated_columns(rng, n_rows, n_columns, rho, dtype)
    return Problem(X, draw_labels(rng, X, n_classes, support), **settings)


def misspecified(n_rows, n_columns):
    """Heavy tails, effects that level off, an interaction, and 5% of the labels flipped."""
    rng = np.random.default_rng(0)
    X = correlated_columns(rng, n_rows, n_columns, 0.5, np.float64)
    X /= np.sqrt(rng.chisquare(3, (n_rows, 1)) / 3)  # Student's t with 3 degrees of freedom
    margins = np.tanh(X) @ rng.standard_normal(n_columns) + X[:, 0] * X[:, 1]
    y = 3 * margins / margins.std() > rng.logistic(size=n_rows)
    return Problem(X, (y ^ (rng.random(n_rows) < 0.05)).astype(np.int64))


def rare_events(n_rows, n_columns):
    """About one row in a thousand is an event."""
    rng = np.random.default_rng(0)
    X = correlated_columns(rng, n_rows, n_columns, 0.5)
    y = draw_labels(rng, X, shift=-8.7)
    y[0] = 1  # so that a few rows have an event too
    return Problem(X, y)


def embeddings(n_rows, n_columns, n_classes):
    """Rows of unit length about their class's centre, with variances that fall as a power law."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    X += rng.standard_normal((n_classes, n_columns), np.float32)[y] / 3
    X /= np.sqrt(np.arange(1, n_columns + 1, dtype=np.float32))
    X = X @ np.linalg.qr(rng.standard_normal((n_columns, n_columns), np.float32)).Q
    return Problem(X / np.linalg.norm(X, axis=1, keepdims=True), y)


def shift_and_scale(rng, X):
    """Give the columns, in place, means away from zero and scales from 1e-2 to 1e4."""
    X += rng.uniform(-5, 5, X.shape[1]).astype(X.dtype)
    X *= np.logspace(-2, 4, X.shape[1], dtype=X.dtype)


def unscaled(n_rows, n_columns):
    problem = dense(n_rows, n_columns, rho=0.5)
    shift_and_scale(np.random.default_rng(1), problem.X)
    return Problem(problem.X, problem.y)


def tfidf_of_zipf_words(rng, n_rows, n_words, draws):
    frequency = np.cumsum(1 / np.arange(1, n_words + 1))
    # A table of quantiles is many times faster to draw from than a search for each word.
    table = np.searchsorted(frequency, np.linspace(0, frequency[-1], 50 * n_words, endpoint=False))
    words = table.astype(np.int32)[rng.integers(len(table), size=n_rows * draws, dtype=np.int32)]
    words.reshape(n_rows, draws).sort(axis=1)
    starts = np.arange(n_rows + 1) * draws
    counts = sparse.csr_matrix((np.ones(len(words), np.float32), words, starts), (n_rows, n_words))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts).astype(np.float32, copy=False)


def text(n_rows, n_words, draws=75):
    rng = np.random.default_rng(0)
    X = tfidf_of_zipf_words(rng, n_rows, n_words, draws)
    return Problem(X, draw_labels(rng, X))


def lasso_path(n_rows, n_columns, support, span):
    """100 values of C, from where the first coefficient enters to `span` times that."""
    data = dense(n_rows, n_columns, rho=0.8, support=support)
    first_C = 1 / np.abs((data.y - data.y.mean()) @ data.X).max()
    Cs = np.geomspace(1, span, 100) * float(f"{first_C:.6g}")
    return Problem(data.X, data.y, l1_ratio=1.0, task="path", Cs=Cs)
