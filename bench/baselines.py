"""Logistic regression as a tutorial writes it, in plain NumPy."""

import numpy as np

from bench.problem import Solution


def targets_of(problem):
    codes = problem.class_codes()
    classes = [1] if codes.max() == 1 else np.arange(codes.max() + 1)
    return (codes[:, None] == classes).astype(problem.X.dtype)


def loss_and_gradient(X, y, coef, intercept):
    margins = X @ coef + intercept
    residuals = 1 / (1 + np.exp(-margins)) - y
    loss = np.mean(np.logaddexp(0, margins) - y * margins)
    return loss, residuals @ X / len(y), residuals.mean()


def probabilities(margins):
    if margins.shape[1] == 1:
        return 1 / (1 + np.exp(-margins.clip(-80, 80)))
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def safe_rate(X):
    """One over the loss's largest curvature, by power iteration on spread rows."""
    sample = X[:: max(1, X.shape[0] // 2000)].astype(np.float64)
    direction = np.ones(X.shape[1])
    for _ in range(10):
        direction = sample.T @ (sample @ (direction / np.linalg.norm(direction)))
    return float(4 / (1 + np.linalg.norm(direction) / sample.shape[0]))


def gradient_descent(problem, epochs, batch_size=None, rate=None):
    """Full-batch steps, or with `batch_size` shuffled mini-batch steps."""
    X, targets, n_rows = problem.X, targets_of(problem), problem.n_rows
    rate = rate or safe_rate(X)
    coef = np.zeros((X.shape[1], targets.shape[1]), X.dtype)
    intercept = np.zeros(targets.shape[1], X.dtype)
    rng = np.random.default_rng(0)
    for _ in range(epochs):
        batches = [(X, targets)]
        if batch_size:
            parts = np.split(rng.permutation(n_rows), range(batch_size, n_rows, batch_size))
            batches = ((X[rows], targets[rows]) for rows in parts)
        for X_batch, batch_targets in batches:
            residuals = probabilities(X_batch @ coef + intercept) - batch_targets
            coef -= rate * (X_batch.T @ residuals / len(residuals) + coef / (problem.C * n_rows))
            intercept -= rate * residuals.mean(axis=0)
    return Solution([problem.C], [coef.T], [intercept], float(epochs))
