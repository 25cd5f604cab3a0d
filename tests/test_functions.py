"""The public maths functions, against mpmath and plain NumPy."""

import mpmath
import numpy as np
import pytest
from scipy import sparse, special

from fastlogreg import functions as f
from tests.reference import make_data

pytestmark = pytest.mark.filterwarnings("error")
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def high_precision():
    with mpmath.workprec(200):
        yield


def ulps(got, exact):
    spacings = np.spacing(np.abs(np.array(exact, float)).astype(got.dtype) / 2) * 2
    spacings = np.maximum(spacings, np.finfo(got.dtype).smallest_subnormal)
    triples = zip(got.tolist(), exact, spacings.tolist(), strict=True)
    return max(float(abs(a - b) / spacing) if a == a else np.inf for a, b, spacing in triples)


def margins(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    tail = -np.log(float(info.smallest_subnormal)) + 3
    whole = np.geomspace(float(info.smallest_subnormal), float(info.max) / 4, 300)
    sizes = np.r_[0, whole, rng.uniform(0, 20, 500), rng.uniform(0, tail, 500)]
    return np.r_[sizes, -sizes].astype(dtype)


def probabilities(dtype):
    info = np.finfo(dtype)
    small = np.geomspace(float(info.eps), 0.4, 200)
    tiny = np.geomspace(float(info.smallest_subnormal), 0.5, 400)
    uniform = np.random.default_rng(0).random(500)
    return np.r_[tiny, uniform, 0.5 - small, 0.5 + small, 1 - small].astype(dtype)


def softplus(z):
    return max(z, 0) + (mpmath.log1p(mpmath.exp(-abs(z))) if abs(z) < 1000 else 0)


def loss_of(label, **options):
    return lambda x: f.binary_cross_entropy(label, x, reduction="none", **options)


@both_dtypes
@pytest.mark.parametrize(
    ("function", "exact", "inputs"),
    [
        (f.sigmoid, lambda z: mpmath.exp(-min(softplus(-z), 1000)), margins),
        (f.log_sigmoid, lambda z: -softplus(-z), margins),
        (f.logit, lambda p: mpmath.log(p / (1 - p)), probabilities),
        (loss_of(0), lambda p: -mpmath.log1p(-p), probabilities),
        (loss_of(1), lambda p: -mpmath.log(p), probabilities),
        (loss_of(0, from_logits=True), softplus, margins),
        (loss_of(0.25, from_logits=True), lambda z: softplus(z) - z / 4, margins),
    ],
)
def test_error_in_ulps(function, exact, inputs, dtype):
    x = inputs(dtype)
    assert ulps(function(x), [exact(mpmath.mpf(value)) for value in x.tolist()]) <= 3


@both_dtypes
@pytest.mark.parametrize("width", [1, 2, 10, 16, 33, 3000])
@pytest.mark.parametrize("spread", [1, 30, 300])
def test_softmax_error_in_ulps(width, spread, dtype):
    z = (spread * np.random.default_rng(0).standard_normal((200 // width + 1, width))).astype(dtype)
    logs = []
    for row in z.tolist():
        below = [mpmath.mpf(value) - max(row) for value in row]
        log_sum = mpmath.log1p(mpmath.fsum(map(mpmath.exp, sorted(below)[:-1])))
        logs += [value - log_sum for value in below]
    assert ulps(f.log_softmax(z).ravel(), logs) <= 5
    assert ulps(f.softmax(z).ravel(), [mpmath.exp(value) for value in logs]) <= 5


@both_dtypes
@pytest.mark.parametrize("shape", [(2, 32), (65, 33), (5001, 70), (40, 3)])
@pytest.mark.parametrize("function", [f.softmax, f.log_softmax])
def test_softmax_does_not_depend_on_the_order_in_memory(function, shape, dtype):
    z = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    assert np.array_equal(function(np.asfortranarray(z)), function(z))
    assert np.array_equal(function(z.T.copy(), axis=0).T, function(z))


@both_dtypes
def test_special_values(dtype):
    inf, nan, most = np.inf, np.nan, np.finfo(dtype).max
    z = np.array([-inf, -most, most, inf, nan], dtype)
    same = np.testing.assert_array_equal
    same(f.sigmoid(z), [0, 0, 1, 1, nan])
    same(f.log_sigmoid(z), [-inf, -most, 0, 0, nan])
    p = np.array([0, 0.5, 1, -0.1, 1.1, inf, -inf, nan], dtype)
    same(f.logit(p), [-inf, 0, inf, nan, nan, nan, nan, nan])
    rows = np.array(
        [[-inf, 0], [most, -most], [most, most], [nan, 0], [inf, 0], [-inf, -inf]], dtype
    )
    same(f.softmax(rows), [[0, 1], [1, 0], [0.5, 0.5], *[[nan, nan]] * 3])
    same(np.isnan(f.log_softmax(rows)), np.isnan(f.softmax(rows)))
    same(loss_of(1, from_logits=True)(z), [inf, most, 0, 0, nan])
    same(
        loss_of([0, 1, 0, 1, 0, nan])(np.array([0, 1, 1, 0, nan, 1], dtype)),
        [0, 0, inf, inf, nan, nan],
    )
    for labels in [0, 1, nan], [[1, 0], [0, 1], [nan, 0]]:
        losses = f.categorical_cross_entropy(labels, [[1, 0]] * 3, reduction="none")
        same(losses, [0, inf, nan])


@pytest.mark.parametrize("function", [f.sigmoid, f.log_sigmoid, f.logit, f.softmax, f.log_softmax])
def test_numpy_conventions(function):
    assert type(function(0.25)) is type(function(1)) is type(function(True)) is np.float64
    assert type(function(np.float32(0.25))) is np.float32
    assert function(np.ones(3, np.float16)).dtype == np.float16
    assert function(np.empty((0, 3))).shape == (0, 3)
    x = np.random.default_rng(0).random((4, 5, 6))
    for view in x.T, x[::-1, :, ::2], x.astype(">f8"), x.tolist():
        np.testing.assert_array_equal(function(view), function(np.array(view, float, order="C")))
    assert np.isnan(function(np.ma.array([0.5, 0.5], mask=[0, 1]))[1])
    for bad in 1j, "1":
        with pytest.raises(TypeError, match="real numbers"):
            function(bad)


@pytest.mark.parametrize("axis", [0, 1, -1, None, (0, 2)])
def test_large_arrays_along_any_axis(axis):
    z = np.random.default_rng(0).standard_normal((301, 103, 7))
    np.testing.assert_allclose(f.softmax(z, axis), special.softmax(z, axis), rtol=1e-13)
    np.testing.assert_allclose(f.log_softmax(z, axis), special.log_softmax(z, axis), rtol=1e-12)
    np.testing.assert_allclose(f.sigmoid(z), special.expit(z), rtol=1e-14)


@both_dtypes
def test_cross_entropies_agree(dtype):
    rng = np.random.default_rng(0)
    z, y = rng.standard_normal((50, 2), dtype), rng.integers(2, size=50)
    p = special.softmax(z, axis=1)
    results = [
        f.binary_cross_entropy(y, p[:, 1]),
        f.binary_cross_entropy(y == 1, z[:, 1] - z[:, 0], from_logits=True),
        f.categorical_cross_entropy(y, p),
        f.categorical_cross_entropy(np.eye(2)[y], p),
        f.categorical_cross_entropy(y, z, from_logits=True),
        f.categorical_cross_entropy(np.eye(2)[y], z, from_logits=True),
    ]
    assert {type(result) for result in results} == {dtype}
    expected = -np.log(p[np.arange(50), y]).mean()
    np.testing.assert_allclose(results, expected, rtol=10 * np.finfo(dtype).eps)
    assert f.categorical_cross_entropy(y, p, reduction="sum") == pytest.approx(50 * expected)
    assert f.categorical_cross_entropy(1, [800, 0], from_logits=True) == 800


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: f.binary_cross_entropy([1], [2.0]), "from_logits=True"),
        (lambda: f.binary_cross_entropy([-1], [0.5]), "y_true must lie"),
        (lambda: f.binary_cross_entropy([0, 1], [[0.5], [0.5]]), "shape"),
        (lambda: f.binary_cross_entropy(1, 0.5, reduction="max"), "reduction"),
        (lambda: f.categorical_cross_entropy([2], [[0.5, 0.5]]), "from 0 to 1"),
        (lambda: f.categorical_cross_entropy([0, 1], [[0.5, 0.5]]), "shape"),
        (lambda: f.loss_and_gradient([[1.0]], [2], [1.0]), "not among the classes"),
        (lambda: f.loss_and_gradient([[1.0]], [1], [1.0, 2.0]), "coef has shape"),
        (lambda: f.loss_and_gradient([[1.0]], [1, 0], [1.0]), "inconsistent"),
        (lambda: f.loss_and_gradient([[np.nan]], [1], [1.0]), "NaN at row 0"),
        (lambda: f.loss_and_gradient([[1.0]], [1], [1.0], sample_weight=[0]), "positive"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("n_scores", [1, 2, 3])
def test_loss_and_gradient(layout, n_scores):
    X, y = make_data(n_classes=max(n_scores, 2))
    rng = np.random.default_rng(1)
    coef, intercept = rng.normal(size=(n_scores, 7)), rng.normal(size=n_scores)
    weight, offset = rng.random(600), rng.normal(size=(600, n_scores))
    z = X @ coef.T + intercept + offset
    logs = special.log_softmax(np.c_[0 * z, z] if n_scores == 1 else z, axis=1)
    share = weight / weight.sum()
    residuals = (np.exp(logs) - np.eye(logs.shape[1])[y]).T[-n_scores:] * share
    expected = -share @ logs[np.arange(600), y], residuals @ X, residuals.sum(axis=1)
    got = f.loss_and_gradient(layout(X), y, coef, intercept, sample_weight=weight, offset=offset)
    for result, reference in zip(got, expected, strict=True):
        np.testing.assert_allclose(result, reference, atol=1e-6 if layout is np.float32 else 1e-13)


def test_loss_and_gradient_of_one_class_with_a_scalar_intercept():
    loss, by_coef, by_intercept = f.loss_and_gradient([[2.0, 4.0]], [1], [0, 0], 0)
    assert (loss, by_coef.tolist(), by_intercept) == (pytest.approx(np.log(2)), [-1, -2], -0.5)
    assert np.ndim(by_intercept) == 0
