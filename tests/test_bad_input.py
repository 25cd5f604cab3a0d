"""Bad input is refused with its cause, and spoils nothing."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastlogreg import LogisticRegression
from tests.reference import make_data

X, y = make_data(50, 4)


def changed(array, place, value, dtype=None):
    result = np.array(array, dtype)
    result[place] = value
    return result


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(50, 2), (50, 3), (200_000, 2)])
def test_non_finite_values_are_located(layout, value, word, n_rows, n_classes):
    X, y = make_data(n_rows, 4, n_classes)
    model = LogisticRegression().fit(X, y)
    before = model.coef_.copy()
    bad = layout(changed(X, ([n_rows - 9, n_rows - 2], [2, 0]), value))
    for call in (lambda X: model.fit(X, y), model.predict, model.predict_proba):
        with pytest.raises(ValueError, match=f"{word} at row {n_rows - 9}, column 2"):
            call(bad)
    np.testing.assert_array_equal(model.coef_, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, np.zeros(50)), "only one class"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, :0], y), "0 feature"),
        ((X[:, 0], y), "2D array"),
        ((X, y[1:]), "inconsistent numbers of samples"),
        ((X, X[:, 0]), "continuous"),
        ((X, changed(y, 3, np.nan, float)), "row 3"),
        ((X, changed(y, 3, None, object)), "row 3"),
        ((X, changed(y, 3, "a", object)), "mix text and numbers"),
        ((X, ["a", "b", "nan", np.nan] + ["a"] * 46), "row 3 is missing"),
        ((X, [b"a", b"b", b"a", np.nan] + [b"a"] * 46), "row 3 is missing"),
        ((X, np.c_[y, y]), "1d array"),
        ((np.ma.masked_greater(X, 1), y), "NaN at row"),
        ((X + 1j, y), "Complex"),
        ((X * 1e200, y), "overflow"),
        ((X, y, changed(np.ones(50), 7, -1)), "negative.*position 7"),
        ((X, y, changed(np.ones(50), 7, np.nan)), "finite.*position 7"),
        ((X, y, np.zeros(50)), "all weights are zero"),
        ((X, y, y), "Only one class"),
        ((X, y, np.ones(49)), "shape"),
    ],
)
def test_bad_data(arguments, message):
    model = LogisticRegression()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("C", 0),
        ("C", np.nan),
        ("C", "1"),
        ("l1_ratio", 1.5),
        ("penalty", "ridge"),
        ("tol", -1),
        ("max_iter", 2.5),
        ("solver", "adam"),
        ("n_threads", 0),
        ("fit_intercept", "yes"),
        ("class_weight", "auto"),
        ("class_weight", {0: -1}),
        ("class_weight", {5: 1}),
        ("penalty_factor", [1, 1]),
        ("penalty_factor", [1, 1, 1, -1]),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=name):
        LogisticRegression(**{name: value}).fit(X, y)


@pytest.mark.parametrize("offset", [np.zeros(49), np.zeros((50, 2)), np.full(50, np.inf)])
def test_bad_offsets(offset):
    with pytest.raises(ValueError, match="offset"):
        LogisticRegression().fit(X, y, offset=offset)


def test_the_text_nan_is_a_label_like_any_other():
    assert LogisticRegression().fit(X, ["nan", "a"] * 25).classes_.dtype == "U3"


def test_wrong_columns_at_prediction():
    with pytest.raises(ValueError, match=r"3 features.*expecting 4"):
        LogisticRegression().fit(X, y).predict(X[:, :3])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("part", "place", "value"),
    [
        ("indices", 5, 50),
        ("indices", 5, -1),
        ("indptr", 2, 10**6),
        ("indptr", -1, 10**6),
        ("indptr", 0, -3),
    ],
)
def test_malformed_sparse_structure(kind, part, place, value):
    model, matrix = LogisticRegression().fit(X, y), kind(X)
    getattr(matrix, part)[place] = value
    for call in (lambda X: model.fit(X, y), model.predict):
        with pytest.raises(ValueError, match="malformed"):
            call(matrix)
