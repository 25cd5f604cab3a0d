"""Rarer encodings of numbers, levels and labels give the fit of the usual ones."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import compute

from fastlogreg import LogisticRegression
from fastlogreg.read.inputs import read_training
from fastlogreg.read.labels import encode_labels
from fastlogreg.sources.matrices import SparseMatrix

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
both_sizes = pytest.mark.parametrize("n_rows", [30, 3000])


def draw(n_rows):
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=n_rows)
    return codes, codes - 1.5 > rng.logistic(size=n_rows)


def assert_same_fit(X, plain, y, **options):
    model, expected = (LogisticRegression(tol=1e-7, **options).fit(data, y) for data in (X, plain))
    assert model.coef_names_.tolist() == expected.coef_names_.tolist()
    assert model.coef_.dtype == expected.coef_.dtype
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_allclose(model.predict_proba(X), expected.predict_proba(plain), atol=1e-5)


def words(codes):
    return np.array(["a", "b", "c", "d"])[codes].tolist()


def small_dictionaries(values):
    """Chunks with 8-bit codes, whose dictionaries hold any missing value."""
    chunks = []
    for start in range(0, len(values), 20):
        levels = list(dict.fromkeys(part := values[start : start + 20]))
        codes = pa.array(map(levels.index, part), pa.int8())
        chunks.append(pa.DictionaryArray.from_arrays(codes, pa.array(levels, pa.string())))
    return pa.chunked_array(chunks)


ARROW_FORMS = {
    "decimal32": (
        lambda codes: [decimal.Decimal(int(code)) for code in codes],
        lambda values: pa.array(values, pa.decimal32(4, 1)),
    ),
    "bool8": (lambda c: (c > 1).tolist(), lambda values: pa.array(values).cast(pa.bool8())),
    "runs of numbers": (np.ndarray.tolist, lambda v: compute.run_end_encode(pa.array(v))),
    "runs of text": (words, lambda values: compute.run_end_encode(pa.array(values))),
    "string views": (words, lambda values: pa.array(values, pa.string_view())),
    "binary views": (
        lambda codes: [word.encode() for word in words(codes)],
        lambda values: pa.array(values, pa.binary_view()),
    ),
    "coded views": (
        lambda codes: sorted(words(codes)),
        lambda values: pa.array(values, pa.string_view()).dictionary_encode(),
    ),
    "small dictionaries": (lambda codes: sorted(words(codes)), small_dictionaries),
}


@both_sizes
@pytest.mark.parametrize(("make", "form"), ARROW_FORMS.values(), ids=ARROW_FORMS)
def test_arrow_encodings(make, form, n_rows):
    if make is ARROW_FORMS["decimal32"][0] and not hasattr(pa, "decimal32"):
        pytest.skip("this pyarrow has no decimal32")
    codes, y = draw(n_rows)
    values = make(codes)
    assert_same_fit(pa.table({"it": form(values)}), pa.table({"it": values}), y)
    for labels in form(values), pd.Series(pd.arrays.ArrowExtensionArray(form(values))):
        classes, places, _ = encode_labels(labels)
        assert classes[places].tolist() == values


def test_dictionaries_with_nulls_and_many_levels_together():
    values = [None if row % 7 == 0 else f"v{row // 10:03}" for row in range(3000)]
    assert_same_fit(
        *(pa.table({"it": v}) for v in (small_dictionaries(values), values)), draw(3000)[1]
    )


@both_sizes
@pytest.mark.parametrize(
    "form", [small_dictionaries, lambda v: pa.chunked_array([v[:9], v[9:]]).dictionary_encode()]
)
def test_a_missing_label_in_a_chunked_dictionary(form, n_rows):
    values = words(draw(n_rows)[0])
    values[17] = None
    with pytest.raises(ValueError, match="row 17 is missing"):
        encode_labels(form(values))


@both_sizes
@pytest.mark.parametrize("library", [pl.from_arrow, pa.table, lambda t: t.to_batches()[0]])
def test_embeddings(library, n_rows):
    codes, y = draw(n_rows)
    values = np.random.default_rng(1).normal(size=(n_rows, 2)).astype(np.float32)
    lists = pa.FixedSizeListArray.from_arrays(values.ravel(), 2)
    X = library(pa.table({"e": lists, "kind": words(codes)}))
    plain = pd.DataFrame({"e[0]": values[:, 0], "e[1]": values[:, 1], "kind": words(codes)})
    assert_same_fit(X, plain, y)
    assert_same_fit(X[7:], plain[7:], y[7:])
    assert_same_fit(library(pa.table({"e": lists})), plain[["e[0]", "e[1]"]], y)
    with pytest.raises(ValueError, match=r"NaN at row 1, column 'e\[0\]'"):
        gappy = pa.array([[1.0, 2.0], None], pa.list_(pa.float64(), 2))
        LogisticRegression().fit(library(pa.table({"e": gappy})), [0, 1])


def test_sparse_dummies_beside_sparse_numbers_stay_sparse():
    codes, y = draw(300)
    X = pd.get_dummies(pd.Series(words(codes)), sparse=True)
    X["x"] = pd.arrays.SparseArray(np.arange(300) % 3 / 2, fill_value=0)
    assert isinstance(read_training(X).matrix, SparseMatrix)
    assert_same_fit(X, X.sparse.to_dense().astype(float), y)


@both_sizes
@pytest.mark.parametrize("dtype", ["i2", "u4", "f4", "f8"])
@pytest.mark.parametrize("named", [None, [0]])
def test_any_byte_order(dtype, named, n_rows):
    codes, y = draw(n_rows)
    plain = pd.DataFrame({"it": codes.astype(dtype), "kind": words(np.roll(codes, 1))})
    swapped = plain.assign(it=codes.astype(np.dtype(dtype).newbyteorder()))
    assert_same_fit(swapped, plain, y, categorical_features=named)
    arrays = (table["it"].to_numpy()[:, None] for table in (swapped, plain))
    assert_same_fit(*arrays, y, categorical_features=named)


@pytest.mark.parametrize("library", ["ml_dtypes", "torch"])
def test_bfloat16(library):
    module = pytest.importorskip(library)

    def narrow(values):
        if library == "torch":
            return module.tensor(values).to(module.bfloat16)
        return values.astype(module.bfloat16)

    codes, y = draw(300)
    X, weights = np.float32(codes[:, None] / 4), np.arange(300.0) % 3
    assert_same_fit(narrow(X), X, y)
    assert_same_fit(narrow(X), X, y, categorical_features=[0])
    model = LogisticRegression().fit(narrow(X), narrow(1.0 * y), narrow(weights))
    assert_array_equal(model.coef_, LogisticRegression().fit(X, y, weights).coef_)
