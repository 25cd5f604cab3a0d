"""Each layout's sums against dense NumPy, and the vector maths against higher precision."""

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp, softmax

from fastlogreg.kernels import elementary
from fastlogreg.kernels.runtime.memory import load, store
from fastlogreg.kernels.runtime.simd import lanes
from fastlogreg.objective.link import link_for
from fastlogreg.sources.array_block import ArrayBlock
from fastlogreg.sources.block import Block
from fastlogreg.sources.matrices import Category, RowMatrix, SparseMatrix, TableMatrix
from fastlogreg.sources.source import Detail, Request


def table(X, rng):
    """The columns in several dtypes, and two categories, one of which has a level left out."""
    first, second = rng.integers(-1, 3, len(X), np.int8), rng.integers(0, 6, len(X), np.uint32)
    categories = [
        Category(first, np.array([2, -1, 0, 1]), 3),
        Category(second, np.arange(-1, 6), 6),
    ]
    columns = [X[:, 0].copy(), *(c.astype(t) for c, t in zip(X.T[1:], "hfb" * 99, strict=False))]
    dense = np.column_stack([*columns, first == 1, first == 2, first == -1, np.eye(6)[second]])
    return TableMatrix(columns, categories), dense


LAYOUTS = {
    "rows": lambda X, rng: (RowMatrix(X), X),
    "some columns": lambda X, rng: (
        RowMatrix(X.repeat(2, axis=1)).select(2 * np.arange(X.shape[1])),
        X,
    ),
    "columns": lambda X, rng: (TableMatrix(np.asfortranarray(X).T), X),
    "sparse": lambda X, rng: (SparseMatrix(sparse.csr_array(X)), X),
    "table": table,
}


@pytest.mark.parametrize("kind", [Block, ArrayBlock])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 3, 9])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 1), (37, 16), (700, 33), (4099, 5)])
def test_sums(kind, layout, dtype, n_classes, n_rows, n_columns):
    rng = np.random.default_rng(n_rows)
    X = 3 * rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7)
    matrix, X = LAYOUTS[layout](X.astype(dtype), rng)
    n_scores = 1 if n_classes == 2 else n_classes
    y, weights = rng.integers(0, n_classes, n_rows, np.uint8), rng.random(n_rows)
    offsets = rng.normal(size=(n_rows, n_scores))
    block = kind(matrix, y, np.ones(n_classes), weights=weights, offsets=offsets, weight_scale=1.0)
    if n_rows > 4000:
        block = block.sample(1000)
    X, y, weights, offsets = (array[block.rows] for array in (X, y, weights, offsets))
    centre = matrix.centre()
    coefficients, direction = rng.normal(size=(2, 1 + X.shape[1], n_scores)) / 10

    X = np.column_stack([np.ones(len(X)), X - centre])
    z = X @ coefficients + offsets
    z = np.column_stack([np.zeros(len(z)), z]) if n_classes == 2 else z
    p = softmax(z, axis=1)
    residuals, p = (p - np.eye(n_classes)[y])[:, -n_scores:], p[:, -n_scores:]
    curvatures = weights[:, None, None] * (p[:, :, None] * (np.eye(n_scores) - p[:, None, :]))
    hessian = np.einsum("ikl,ia,ib->akbl", curvatures, X, X, optimize=True)
    own = np.einsum("akbk->kab", hessian)
    hessian = hessian.reshape(coefficients.size, -1)

    def check(actual, expected):
        tolerance = 50 * np.finfo(block.precision).eps * max(1, np.abs(expected).max())
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)

    for detail in Detail:
        sums = block.sums(Request(coefficients, centre, matrix.precision, detail))
        check(sums.weight, weights.sum())
        check(sums.loss, weights @ (logsumexp(z, axis=1) - z[np.arange(len(y)), y]))
        check(sums.gradient, (X.T * weights) @ residuals)
        if detail in (Detail.SQUARES, Detail.HESSIAN):
            check(sums.squares[:, 0], weights @ X**2)
        if detail == Detail.TERMS:
            check(sums.diagonal, (X**2).T @ (weights[:, None] * residuals) ** 2)
        if detail >= Detail.DIAGONAL:
            check(sums.diagonal.ravel(), hessian.diagonal())
        if detail >= Detail.MEANS:
            check(sums.means, own[:, 0].T)
        if detail in (Detail.POOLED, Detail.CLASSES):
            grams = own if detail == Detail.CLASSES else own.sum(axis=0, keepdims=True)
            check(sums.grams, grams[:, : 1 + matrix.n_head])
    check(link_for(n_scores).hessian(sums.grams), hessian[: (1 + matrix.n_head) * n_scores])
    product = block.sums(Request(coefficients, centre, matrix.precision, direction=direction))
    check(product.gradient.ravel(), hessian @ direction.ravel())
    changes = X @ direction
    falls = abs(changes) if n_classes == 2 else np.sum(p * changes, axis=1)[:, None] - changes
    check(product.falls, np.full(2, falls.max()))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp_minus", "log1p", "log"])
def test_error_in_ulps(name, dtype):
    function, info = getattr(elementary, name), np.finfo(dtype)

    @numba.njit
    def apply(values):
        for i in range(0, len(values), lanes(values)):
            store(values, i, function(load(values, i)))
        return values

    exact, largest = {
        "exp_minus": (lambda x: np.exp(-x), 800),
        "log1p": (np.log1p, 1e29),
        "log": (np.log, float(info.max) / 2),
    }[name]
    spread = np.geomspace(float(info.smallest_subnormal), largest, 1 << 15)
    x = np.append(spread, np.linspace(1e-3, 120, 1 << 15)).astype(dtype)
    expected = exact(x.astype(np.longdouble))
    errors = np.abs(apply(x) - expected) / np.spacing(np.abs(expected).astype(dtype))
    assert errors.max() <= 2
