"""A table that would be misread is refused or warned of, with the column named."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastlogreg import LogisticRegression

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 300
Y = np.arange(N) % 7 < 3
every_library = pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)


def table(library, values):
    """The column under test comes after a category, so its place in the matrix is another."""
    return library({"kind": ["a", "b", "c"] * (N // 3), "it": values})


def repeated(*values):
    return (list(values) * N)[:N]


@every_library
@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1.5"] * 200 + ["?"] + ["2"] * 99, r"'\?' at row 200"),
        (["?"] * 200 + [str(i) for i in range(100)], r"'\?' at row 0"),
        (repeated("3", "1,5", "2,25"), "'1,5' at row 1"),
        (repeated("1,234.50", "12,000.00"), "'1,234.50'"),
        (repeated("1\u00a0234,5", "7,5"), "234,5"),
        (repeated("$12", "($3)"), r"'\$12'"),
        (repeated("12%", "7.5 %"), "'12%'"),
        (repeated("\u22121", "\u22122"), "\u22121"),
        (repeated("1", "2", "#N/A"), "#N/A"),
    ],
)
def test_text_that_is_mostly_numbers(library, values, shown):
    with pytest.raises(ValueError, match=f"'it'.*mostly numbers.*{shown}"):
        LogisticRegression().fit(table(library, values), Y)
    model = LogisticRegression(categorical_features=["it"]).fit(table(library, values), Y)
    assert model.categories_[1] == sorted(set(values))


@pytest.mark.parametrize(
    "values",
    [repeated("1st", "2nd", "10th"), repeated("18-25", "26-40", "65+"), repeated("a", "b", "3")],
)
def test_text_with_digits_is_categorical(values):
    model = LogisticRegression().fit(table(pd.DataFrame, values), Y)
    assert model.categories_[1] == sorted(set(values))


def test_numbers_mixed_with_text_as_a_spreadsheet_gives_them():
    with pytest.raises(ValueError, match=r"'it'.*'n/a' at row 2"):
        LogisticRegression().fit(table(pd.DataFrame, repeated(1.5, 2, "n/a")), Y)


@every_library
@pytest.mark.parametrize("kind", [str, decimal.Decimal])
def test_other_spellings_of_numbers(library, kind):
    values = map(kind, [" 1.5", "2 ", "-3e0"])
    model = LogisticRegression().fit(table(library, repeated(*values)), Y)
    expected = LogisticRegression().fit(table(library, repeated(1.5, 2.0, -3.0)), Y)
    np.testing.assert_array_equal(model.coef_, expected.coef_)


@every_library
@pytest.mark.parametrize(("number", "gap"), [(1, None), (1.5, None), (True, None), ("1", " ")])
def test_a_missing_number(library, number, gap):
    X = table(library, [number] * 17 + [gap] + [number] * (N - 18))
    with pytest.raises(ValueError, match="NaN at row 17, column 'it'"):
        LogisticRegression().fit(X, Y)
    with pytest.raises(ValueError, match="NaN at row 17, column 'it'"):
        LogisticRegression().fit(table(library, np.arange(N)), Y).predict(X)


@pytest.mark.parametrize("dtype", [float, "Int64", "boolean", "int64[pyarrow]", "category"])
def test_a_missing_number_in_each_pandas_dtype(dtype):
    X = pd.DataFrame({"it": pd.Series(repeated(1, 0, None), dtype=dtype)})
    with pytest.raises(ValueError, match="NaN at row 2, column 'it'"):
        LogisticRegression().fit(X, Y)


@every_library
@pytest.mark.parametrize(
    "value",
    [
        datetime.date(2024, 1, 2),
        datetime.datetime(2024, 1, 2, 3),
        datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC),
        datetime.timedelta(1),
        "2024-01-02",
        "2024-01-02T03:00:00Z",
        "1/2/2024 3:00 PM",
        "02.01.2024",
        "2-Jan-24",
    ],
    ids=str,
)
def test_dates(library, value):
    with pytest.raises(ValueError, match=r"'it'.*holds dates"):
        LogisticRegression().fit(table(library, [value] * N), Y)


@every_library
def test_lists(library):
    with pytest.raises((TypeError, ValueError), match="'it'"):
        LogisticRegression().fit(table(library, [[1, 2]] * N), Y)


@every_library
def test_changes_at_prediction(library):
    model = LogisticRegression().fit(table(library, np.arange(N)), Y)
    with pytest.raises(ValueError, match=r"'it'.*numbers in training.*'many' at row 1"):
        model.predict(table(library, repeated("1", "many")))
    with pytest.raises(ValueError, match="now missing:\n- it"):
        model.predict(library({"kind": ["a"]}))
    with pytest.raises(ValueError, match="same order"):
        model.predict(library({"it": [1], "kind": ["a"]}))
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(table(library, np.arange(N))[:0])


@every_library
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"id{i % 290}" for i in range(N)], "'it' has 290 .* likely an identifier"),
        (repeated("x", "y", "x "), "'it' has the levels 'x' and 'x '"),
        (repeated("a", "A", "yes", "Yes."), "'it' has the levels 'Yes.' and 'yes'"),
    ],
)
def test_doubtful_levels(library, values, message):
    with pytest.warns(UserWarning, match=message):
        LogisticRegression().fit(table(library, values), Y)
    LogisticRegression(categorical_features=["it"]).fit(table(library, values), Y)


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table])
@pytest.mark.parametrize("values", [("1", "2"), (1, 2, 3), (0.5, 1.0)])
def test_categories_that_are_numbers(library, values):
    X = library(table(pd.DataFrame, pd.Categorical(repeated(*values))))
    with pytest.warns(UserWarning, match="'it'.*read as numbers.*categorical_features"):
        assert LogisticRegression().fit(X, Y).coef_names_[-1] == "it"
    LogisticRegression(categorical_features=["it"]).fit(X, Y)


def test_categories_that_are_booleans_need_no_warning():
    LogisticRegression().fit(table(pd.DataFrame, pd.Categorical(repeated(True, False))), Y)


FITS = {
    "fit": lambda X, y: LogisticRegression().fit(X, y),
    "batches": lambda X, y: LogisticRegression().fit_batches([(X, y)]),
    "stream": lambda X, y: LogisticRegression(solver="sgd").partial_fit(X, y, np.unique(y)),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (("yes", "no", "yes "), "labels 'yes' and 'yes '"),
        ((">50K", "<=50K", ">50K."), r"labels '>50K' and '>50K\.'"),
        (("yes", "no", " "), "blank label ' '"),
    ],
)
def test_doubtful_labels(fit, labels, message):
    with pytest.warns(UserWarning, match=message):
        fit(np.ones((N, 1)), repeated(*labels))


@pytest.mark.parametrize("name", ["fit", "batches"])
def test_more_classes_than_half_the_rows(name):
    X = np.ones((40, 1))
    with pytest.raises(UserWarning, match=r"greater than 50%.* 21 in 40 rows"):
        FITS[name](X, np.arange(40) % 21)
    FITS[name](X, np.arange(40) % 20)
    FITS[name](X[:20], np.arange(20))
    FITS["stream"](X, np.arange(40))


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda X: X.astype(str)])
def test_text_in_an_array(form):
    with pytest.raises(ValueError, match=r"categorical_features.*set_output"):
        LogisticRegression().fit(form(table(pd.DataFrame, np.ones(N)).to_numpy()), Y)


@pytest.mark.parametrize("X", [pd.DataFrame(index=range(N)), pl.DataFrame(), pa.table({})])
def test_no_feature_columns(X):
    for fit in FITS.values():
        with pytest.raises(ValueError, match="no feature columns"):
            fit(X, Y)


@pytest.mark.parametrize("code", [-2, 2])
def test_codes_out_of_range(code):
    broken = pd.Categorical.from_codes(repeated(0, 1, code), ["a", "b"], validate=False)
    with pytest.raises(ValueError, match=r"'it'.*codes"):
        LogisticRegression().fit(table(pd.DataFrame, broken), Y)


@pytest.mark.parametrize("features", [["absent"], [2], [-3], [0.5], [True]])
def test_bad_categorical_features(features):
    with pytest.raises(ValueError, match="categorical_features holds"):
        LogisticRegression(categorical_features=features).fit(table(pd.DataFrame, np.ones(N)), Y)


def test_containers_that_cannot_be_read():
    with pytest.raises(TypeError, match="Sparse X cannot hold categorical"):
        LogisticRegression(categorical_features=[0]).fit(sparse.eye(N).tocsr(), Y)
    with pytest.raises(TypeError, match="collect"):
        LogisticRegression().fit(table(pl.LazyFrame, np.ones(N)), Y)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_of_lists_is_told_the_cure(library):
    X = library.DataFrame({"embedding": [[0.0, 1.0], [1.0, 0.5], [2.0, 0.0], [3.0, 1.0]]})
    with pytest.raises((TypeError, ValueError), match=r"'embedding'.*stack the lists"):
        LogisticRegression().fit(X, [0, 1, 0, 1])
