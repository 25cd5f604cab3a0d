"""The same numbers give the same model however they are held, and are not copied or changed."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax
from sklearn.utils.class_weight import compute_sample_weight

from fastlogreg import LogisticRegression
from tests.reference import Reference, gap, make_data


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def untidy_csr(X):
    """Each entry split in two and each row reversed, with int64 indices."""
    tidy = sparse.csr_array(X[:, ::-1])
    result = sparse.csr_matrix(X.shape)
    result.data = tidy.data.repeat(2) * np.tile([3.0, -2.0], tidy.nnz)
    result.indices = (X.shape[1] - 1 - tidy.indices).repeat(2).astype(np.int64)
    result.indptr = 2 * tidy.indptr.astype(np.int64)
    return result


FORMS = {
    "list": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "read-only": read_only,
    "column-major": np.asfortranarray,
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "top of a column-major array": lambda X: np.asfortranarray(np.r_[X, X])[: len(X)],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "float16": lambda X: X.astype(np.float16),
    "float16, column-major": lambda X: np.asfortranarray(X, np.float16),
    "float16, every other column": lambda X: X.astype(np.float16).repeat(2, axis=1)[:, ::2],
    "int8": lambda X: X.astype(np.int8),
    "int64, column-major": lambda X: np.asfortranarray(X, np.int64),
    "masked": np.ma.masked_invalid,
    "coo": sparse.coo_array,
    "csc": sparse.csc_matrix,
    "untidy csr": untidy_csr,
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_x(form, n_classes):
    X, y = make_data(301, 19, n_classes, density=0.15)
    X = np.round(4 * X)
    assert not X.any(axis=1).all()
    model = LogisticRegression().fit(FORMS[form](X), y)
    assert gap(model, X, y) <= 1e-6
    reference = Reference(X, y)
    expected = log_softmax(reference.margins(reference.flatten(model)), axis=1)
    np.testing.assert_allclose(model.predict_log_proba(FORMS[form](X)), expected, atol=1e-5)


@pytest.mark.parametrize("form", ["C", "F", "mapped", "uint8", "bool", "csr"])
def test_x_is_not_copied(form, tmp_path):
    X, y = make_data(100_000, 64)
    X = (X > 0).astype(form) if form in ("uint8", "bool") else X.astype(np.float32)
    size = X.nbytes
    if form == "mapped":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    X = {"F": np.asfortranarray, "csr": sparse.csr_array}.get(form, lambda X: X)(X)
    LogisticRegression().fit(X, y).predict(X)  # compile first
    tracemalloc.start()
    LogisticRegression().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2


def test_arguments_are_left_unchanged():
    X, y = make_data()
    arguments = [X, y, np.linspace(0, 3, len(y)), np.linspace(-1, 1, len(y))]
    copies = [array.copy() for array in arguments]
    LogisticRegression(class_weight="balanced").fit(*arguments[:3], offset=arguments[3])
    for array, copy in zip(arguments, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


@pytest.mark.parametrize("n_rows", [100, 50_000])
@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([-7.0, 1e12]),
        np.array(["no", "yes"]),
        np.array(["no", "yes"], object),
        np.array(["a", "bb", "rare"]),
        np.array([3, 2**40, 2**62]),
    ],
    ids=str,
)
def test_labels_of_any_type(classes, n_rows):
    X, codes = make_data(n_rows)
    codes[n_rows // 3] = len(classes) - 1
    model, plain = LogisticRegression().fit(X, classes[codes]), LogisticRegression().fit(X, codes)
    np.testing.assert_array_equal(model.classes_, classes, strict=True)
    np.testing.assert_array_equal(model.coef_, plain.coef_)
    np.testing.assert_array_equal(model.predict(X), classes[plain.predict(X)])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.1}])
def test_class_weights_multiply_sample_weights(class_weight):
    X, y = make_data(n_classes=3)
    weights = np.random.default_rng(0).exponential(size=len(y))
    if class_weight == "balanced":
        factors = (weights.sum() / 3 / np.bincount(y, weights))[y]
    else:
        factors = compute_sample_weight(class_weight, y)
    model = LogisticRegression(class_weight=class_weight).fit(X, y, weights)
    assert gap(model, X, y, weights * factors) <= 1e-6


@pytest.mark.parametrize(("dtype", "margin"), [(np.float32, 26), (np.float64, 800)])
def test_predictions_in_the_tails(dtype, margin):
    model = LogisticRegression()
    model.coef_, model.intercept_ = np.ones((1, 1), dtype), np.zeros(1, dtype)
    model.classes_ = np.array(["first", "second"])
    X = np.array([[margin], [0]], dtype)
    logs = model.predict_log_proba(X)
    assert logs.dtype == dtype
    np.testing.assert_allclose(logs, [[-margin, -np.exp(-margin)], [-np.log(2)] * 2], rtol=1e-6)
    assert model.predict(X).tolist() == ["second", "first"]


def test_loss_curve_warm_start_and_verbose(capsys):
    X, y = make_data()
    model = LogisticRegression(warm_start=True, verbose=1).fit(X, y)
    curve, reference = model.loss_curve_, Reference(X, y)
    assert len(curve) == model.n_iter_[0] == capsys.readouterr().out.count("iteration")
    assert curve == sorted(curve, reverse=True)
    assert curve[-1] == pytest.approx(reference.value(reference.flatten(model)) / len(y))
    assert model.fit(X, y).n_iter_[0] == 1 < len(curve)


def test_a_nearly_constant_sparse_column_with_gaps_and_repeats_fits_as_dense():
    X, y = make_data(3000, 4, density=0.3)
    X[:, 2] += 2000
    X[[5, 1700], 2] = 0
    stored = sparse.coo_array(X)
    order = np.argsort(np.tile(stored.row, 2), kind="stable")
    parts = np.append(stored.data - 1, np.ones(stored.nnz))[order], np.tile(stored.col, 2)[order]
    repeated = sparse.csr_array((*parts, 2 * stored.tocsr().indptr), X.shape)
    dense = LogisticRegression(C=np.inf, tol=1e-7).fit(X, y)
    for form in sparse.csr_array(X), repeated:
        given = form.data.copy()
        model = LogisticRegression(C=np.inf, tol=1e-7).fit(form, y)
        np.testing.assert_allclose(model.coef_, dense.coef_, rtol=1e-5)
        errors = (m.summary(Z, y, cov_type="HC0").std_err for m, Z in ((model, form), (dense, X)))
        np.testing.assert_allclose(*errors, rtol=1e-4)
        np.testing.assert_array_equal(form.data, given)


@pytest.mark.parametrize("order", "CF")
def test_float16_is_read_where_it_lies(order):
    X, y = make_data(100_000, 40)
    X = np.asarray(X, np.float16, order)
    expected = LogisticRegression().fit(X, y).predict_proba(X.astype(np.float32))
    tracemalloc.start()
    model = LogisticRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes and model.coef_.dtype == np.float32 and gap(model, X, y) <= 1e-6
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=1e-6)
