"""Tables with categorical columns give the one-hot model, whichever library holds them."""

import itertools
import json
import pickle
import tracemalloc
from contextlib import nullcontext

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

from fastlogreg import LogisticRegression
from fastlogreg.read import categories
from fastlogreg.read.inputs import read_like, read_training
from fastlogreg.read.schema import merge_schemas
from tests.reference import gap, make_data

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXT = ["town", "size"]


def make_table(n_rows=900, n_classes=2, seed=0, n_towns=12):
    rng = np.random.default_rng(seed)
    towns, sizes = rng.integers(n_towns, size=n_rows), rng.integers(4, size=n_rows)
    table = pd.DataFrame(
        {
            "town": [f"t{town:03}" for town in towns],
            "age": rng.integers(18, 90, n_rows).astype(np.int16),
            "size": np.array(["small", "medium", "large", None])[sizes],
            "income": rng.normal(5e4, 1e4, n_rows),
            "owner": rng.random(n_rows) < 0.4,
        }
    )
    z = rng.normal(size=(n_towns, n_classes))[towns] + rng.normal(size=(4, n_classes))[sizes]
    z = z / 2 + np.outer(table["age"] / 40 - table["income"] / 4e4, np.arange(n_classes))
    return table, np.argmax(z + rng.gumbel(size=z.shape), axis=1)


def one_hot(table):
    parts = [
        pd.get_dummies(column, dummy_na=column.hasnans) if name in TEXT else column
        for name, column in table.items()
    ]
    return pd.concat(parts, axis=1).to_numpy(float)


def in_chunks(table, cuts):
    """An Arrow table whose columns are each cut at other rows, and lie apart in memory."""
    columns = {}
    for shift, (name, column) in enumerate(table.items()):
        bounds = [0, *(cut + shift for cut in cuts), len(table)]
        pieces = [column[start:end].copy() for start, end in itertools.pairwise(bounds)]
        columns[name] = pa.concat_tables(pa.table(p.to_frame()).select([0]) for p in pieces)[0]
    return pa.table(columns)


def as_category(table):
    return table.astype(dict.fromkeys(TEXT, "category"))


def polars_enums(table):
    enums = {name: pl.Enum(sorted(table[name].dropna().unique())) for name in TEXT}
    return pl.from_pandas(table).cast(enums)


FORMS = {
    "pandas": lambda t: t,
    "objects": lambda t: t.astype(object),
    "category": as_category,
    "nullable": lambda t: t.convert_dtypes(),
    "arrow-backed": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars-categorical": lambda t: pl.from_pandas(as_category(t)),
    "polars-enum": polars_enums,
    "arrow": lambda t: pa.Table.from_pandas(t, preserve_index=False),
    "arrow-views": lambda t: pl.from_pandas(t).to_arrow(compat_level=pl.CompatLevel.newest()),
    "arrow-dictionary": lambda t: pa.Table.from_pandas(as_category(t), preserve_index=False),
    "arrow-batch": lambda t: pa.RecordBatch.from_pandas(t, preserve_index=False),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(scope="module")
def fitted():
    table, y = make_table()
    return LogisticRegression().fit(table, y), table, y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 1.0, "C": 0.2}, {"l1_ratio": 0.5, "C": 0.1}, {"C": np.inf}]
)
def test_the_model_is_the_one_hot_model(options, fit_intercept, n_classes):
    table, y = make_table(n_classes=n_classes)
    weights = np.random.default_rng(1).uniform(0, 3, len(y))
    model = LogisticRegression(fit_intercept=fit_intercept, **options).fit(table, y, weights)
    assert gap(model, one_hot(table), y, weights) <= 1e-6
    margins = one_hot(table) @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(table), margins.squeeze(), atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0, "C": 0.5}])
def test_many_levels(options):
    table, y = make_table(3000, n_towns=300)
    assert gap(LogisticRegression(**options).fit(table, y), one_hot(table), y) <= 1e-6


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_sgd_fits_the_one_hot_model(l1_ratio):
    table, y = make_table(3000)
    model = LogisticRegression(solver="sgd", l1_ratio=l1_ratio, random_state=0).fit(table, y)
    assert gap(model, one_hot(table), y) <= 1e-4


def test_categories_alone():
    table, y = make_table()
    for columns in TEXT, TEXT[:1]:
        assert gap(LogisticRegression().fit(table[columns], y), one_hot(table[columns]), y) <= 1e-6


def test_a_single_level_leaves_the_intercept():
    table = pd.DataFrame({"kind": ["a"] * 100})
    model = LogisticRegression(C=np.inf).fit(table, np.arange(100) < 10)
    assert model.coef_.tolist() == [[0]]
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], 0.1, rtol=1e-4)


@every_form
def test_every_form_gives_the_same_fit(fitted, form):
    expected, table, y = fitted
    model = LogisticRegression().fit(form(table), y)
    assert json.dumps(model.categories_) == json.dumps(expected.categories_)
    assert model.feature_names_in_.tolist() == list(table)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)


@every_form
@pytest.mark.parametrize("n_rows", [1, 5, 40, 900])
def test_prediction_matches_levels_by_value(fitted, form, n_rows):
    model, table, _ = fitted
    rows = np.argsort(table["town"].to_numpy())[::-1][:n_rows]  # few levels, so other codes
    expected = one_hot(table)[rows] @ model.coef_[0] + model.intercept_
    for X in form(table.iloc[rows]), form(table.iloc[np.resize(rows, 1000)])[:n_rows]:
        np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-10)


def test_names_follow_the_columns_and_the_declared_order():
    table, y = make_table(n_towns=2)
    order = ["tiny", "small", "medium", "large"]
    declared = table.astype({"size": pd.CategoricalDtype(order)})
    for X in declared, pa.table(declared), pl.from_pandas(table).cast({"size": pl.Enum(order)}):
        model = LogisticRegression(C=np.inf).fit(X, y)
        assert " ".join(model.coef_names_) == (
            "town[t000] town[t001] age size[small] size[medium] size[large] size[<missing>] "
            "income owner"
        )
        assert np.flatnonzero(model.coef_[0] == 0).tolist() == [0, 3]
    model = LogisticRegression(C=np.inf, fit_intercept=False).fit(declared, y)
    assert np.flatnonzero(model.coef_[0] == 0).tolist() == [3]


def test_intervals_are_levels():
    table, y = make_table()
    bands = pd.DataFrame({"age": pd.cut(table["age"], [0, 30, 100, 200])})
    model = LogisticRegression().fit(bands, y)
    assert model.categories_ == {0: ["(0, 30]", "(30, 100]"]}
    assert model.predict_proba(bands[:1]).tolist() == model.predict_proba(bands)[:1].tolist()


def test_penalty_factor_covers_all_levels_of_a_column():
    table, y = make_table()
    model = LogisticRegression(penalty_factor=[5, 0, 20, 1, 2]).fit(table, y)
    model.penalty_factor = np.repeat(model.penalty_factor, [12, 1, 4, 1, 1])
    assert gap(model, one_hot(table), y) <= 1e-6


@pytest.mark.parametrize("n_rows", [2, 900])
def test_an_unseen_level_adds_nothing_and_warns_once(fitted, n_rows):
    model, table, _ = pickle.loads(pickle.dumps(fitted))
    new, encoded = table[:n_rows].copy(), one_hot(table)[:n_rows]
    new.loc[0, "town"], new.loc[1, "town"], encoded[:2, :12] = "nowhere", None, 0
    with pytest.warns(UserWarning, match="'town'.*'nowhere'") as caught:
        margins = [model.decision_function(new) for _ in range(2)]
    assert [warning.filename for warning in caught] == [__file__]
    assert "a missing value" in str(caught[0].message)
    np.testing.assert_allclose(margins[1], encoded @ model.coef_[0] + model.intercept_, atol=1e-10)


def test_level_tables_are_built_once_for_each_fit(monkeypatch):
    table, y = make_table()
    model = LogisticRegression().fit(table, y)
    model.predict(table[:1])
    with monkeypatch.context() as patch:
        patch.setattr(categories.Lookup, "__init__", None)
        model.predict(table[1:2])
    renamed = table.assign(town="new " + table["town"])
    expected = model.predict_proba(table)
    np.testing.assert_array_equal(model.fit(renamed, y).predict_proba(renamed), expected)


@pytest.mark.parametrize("codes", [[7, -3, 120], [0.5, 2, np.nan], [1, 10**12, 5]])
@pytest.mark.parametrize("features", [[1], [-2], [False, True, False]])
def test_categorical_features_of_an_array(codes, features):
    X, y = make_data(n_columns=3)
    X[:, 1] = np.array(codes)[np.digitize(X[:, 1], [-0.5, 0.5])]
    dummies = pd.get_dummies(X[:, 1], dummy_na=bool(np.isnan(codes).any()))
    encoded = np.column_stack([X[:, 0], dummies, X[:, 2]])
    for form in np.array, np.asfortranarray, np.ndarray.tolist, lambda a: a.astype(object):
        model = LogisticRegression(categorical_features=features).fit(form(X), y)
        assert gap(model, encoded, y) <= 1e-6
        expected = encoded @ model.coef_[0] + model.intercept_
        np.testing.assert_allclose(model.decision_function(form(X)), expected, atol=1e-10)
        np.testing.assert_allclose(model.decision_function(form(X[:3])), expected[:3], atol=1e-10)


@every_form
def test_categorical_features_by_name(form):
    table, y = make_table()
    table["age"] = (table["age"] // 30).where(table.index > 9).astype("Int64")
    model = LogisticRegression(categorical_features=["age", "owner"]).fit(form(table), y)
    assert repr(model.categories_[1]) == "[0, 1, 2, None]"
    assert repr(model.categories_[4]) == "[False, True]"
    floats = table.astype({"age": float})
    np.testing.assert_array_equal(model.predict_proba(floats), model.predict_proba(form(table)))


@pytest.mark.parametrize("dtype", [str, object, "category", "Int64", "Sparse[int]"])
def test_what_scikit_learn_accepts_stays_numeric(dtype):
    table, y = make_table()
    X = table[["age"]].astype(int).astype(dtype)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    with pytest.warns(UserWarning, match="one slope") if dtype == "category" else nullcontext():
        ours = LogisticRegression(tol=1e-8).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, 1e-6)


def test_feature_names_are_checked_as_in_scikit_learn(fitted):
    check_dataframe_column_names_consistency("LogisticRegression", LogisticRegression())
    model, table, y = fitted
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        np.testing.assert_array_equal(model.predict(table.to_numpy()), model.predict(table))
    with pytest.warns(UserWarning, match="X has feature names, but LogisticRegression was"):
        LogisticRegression().fit(table[["age"]].to_numpy(), y).predict(table[["age"]])
    with pytest.raises(TypeError, match="only supported if all input features have string names"):
        LogisticRegression().fit(table.rename(columns={"age": 0}), y)


def test_chunked_columns():
    table, y = make_table(6000)
    expected = LogisticRegression().fit(table, y)
    arrow = in_chunks(table, [1, 2001, 2050, 5000])
    for X in arrow, pl.from_arrow(arrow, rechunk=False):
        model = LogisticRegression().fit(X, y)
        np.testing.assert_array_equal(model.coef_, expected.coef_)
        np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(table))
    table.loc[5500, "income"] = np.inf
    with pytest.raises(ValueError, match="infinity at row 5500, column 'income'"):
        expected.predict(in_chunks(table, [3000]))


def test_chunks_with_dictionaries_of_their_own(fitted):
    model, table, _ = fitted
    table = table.sort_values("town")
    X = pa.concat_tables(map(FORMS["arrow-dictionary"], (table[:400], table[400:])))
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(table))


NUMERIC_FORMS = {
    "one array": lambda t: pd.DataFrame(np.ascontiguousarray(t), columns=t.columns, copy=False),
    "one array and a category": lambda t: NUMERIC_FORMS["one array"](t).assign(
        kind=pd.Categorical.from_codes(np.arange(len(t)) % 2, ["a", "b"])
    ),
    "columns": lambda t: pd.concat([t[name].copy() for name in t], axis=1),
    "nullable": lambda t: t.astype("Float32"),
    "polars": pl.from_pandas,
    "polars chunks": lambda t: pl.from_arrow(in_chunks(t, [50_000]), rechunk=False),
    "arrow chunks": lambda t: in_chunks(t, [50_000]),
}


@pytest.mark.parametrize("form", NUMERIC_FORMS.values(), ids=NUMERIC_FORMS)
def test_numeric_columns_are_read_in_place(form):
    values, y = make_data(100_000, 6)
    values = values.astype(np.float32)
    X = form(pd.DataFrame(values).add_prefix("x"))
    tracemalloc.start()
    before = pa.total_allocated_bytes()
    design = read_training(X)
    used = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert used < values.nbytes / 3
    np.testing.assert_array_equal(design.matrix.numeric_rows(slice(None)), values)
    model = LogisticRegression().fit(X, y)
    assert model.coef_.dtype == np.float32
    np.testing.assert_allclose(
        model.coef_[:, :6], LogisticRegression().fit(values, y).coef_, atol=2e-3
    )


def test_batches_merge_to_the_schema_of_all_rows():
    table, _ = make_table()
    table = table.sort_values(TEXT, ascending=False)
    declared = table.astype({"size": pd.CategoricalDtype(["small", "large", "medium", "huge"])})
    for whole, form in (table, lambda t: t), (table, as_category), (declared, lambda t: t):
        batches = [form(whole[start : start + 25]) for start in range(0, len(whole), 25)]
        merged = read_training(batches[-1], ["size"], warn_of_levels=False).schema
        for batch in batches:
            schema = read_training(batch, ["size"], warn_of_levels=False).schema
            merged = merge_schemas(merged, schema)
        design = read_training(whole, drop_first=True)
        assert merged.categories == design.schema.categories
        assert read_like(batches[3], merged, "", True).places.tolist() == design.places.tolist()
    with pytest.raises(ValueError, match="'town' holds text in one batch"):
        merge_schemas(merged, read_training(table.assign(town=1)).schema)


def test_coefficients_of_r(data_folder):
    table = pd.read_csv(data_folder / "raw" / "SAheart.data")
    columns = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
    model = LogisticRegression(C=np.inf, tol=1e-8).fit(table[columns], table["chd"])
    coef = dict(zip(model.coef_names_, model.coef_[0], strict=True))
    assert coef["famhist[Absent]"] == 0
    assert coef["famhist[Present]"] == pytest.approx(0.939185, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "separator", "header"),
    [("adult.data", ",", False), ("bank-additional.csv", ";", True), ("SAheart.data", ",", True)],
)
def test_raw_files_read_by_either_library(data_folder, name, separator, header):
    path = data_folder / "raw" / name
    first = pd.read_csv(path, sep=separator, header=0 if header else None)
    second = pl.read_csv(path, separator=separator, has_header=header, infer_schema_length=None)
    second = second[: len(first)]  # polars reads a blank last line as a row
    first.columns = second.columns
    model = LogisticRegression().fit(first.iloc[:, :-1], first.iloc[:, -1])
    other = LogisticRegression().fit(second[:, :-1], second[:, -1])
    assert other.coef_names_.tolist() == model.coef_names_.tolist()
    np.testing.assert_allclose(
        model.predict_proba(second[:, :-1]), other.predict_proba(first.iloc[:, :-1]), atol=1e-8
    )


@pytest.mark.parametrize("n_rows", [20, 40_000])
@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.astype(np.float16),
        lambda t: t.astype(">f8"),
        lambda t: t.astype(pd.SparseDtype(float, 0)),
        lambda t: t.astype(pd.SparseDtype(float, 1)),
        lambda t: t[::-1].astype(float).copy()[::-1],
        lambda t: pl.from_pandas(t).cast(pl.Int128),
        lambda t: pa.table(t.astype(np.float16)),
        lambda t: pa.record_batch(t.astype(float)),
        lambda t: narwhals.from_native(pa.table(t.astype(float))),
    ],
)
def test_rarer_numeric_tables(form, n_rows):
    rng = np.random.default_rng(0)
    values, y = rng.integers(5, size=(n_rows, 7)), np.arange(n_rows) % 2
    table = pd.DataFrame(values).add_prefix("x")
    assert gap(LogisticRegression().fit(form(table), y), values, y) <= 1e-6


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("n_rows", [1, 100])
def test_a_category_that_is_missing_throughout(fitted, library, n_rows):
    model, table, _ = fitted
    row = table[table["size"].isna()][:1]
    X = library({name: [None if name == "size" else row[name].item()] * n_rows for name in row})
    np.testing.assert_allclose(model.predict_proba(X)[-1:], model.predict_proba(row))


@pytest.mark.parametrize("n_columns", [1, 6, 67])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_of_one_dtype_in_odd_chunks(n_columns, dtype):
    values, y = make_data(5003, n_columns, raw=True)
    table = pd.DataFrame(values.astype(dtype)).add_prefix("x")
    table["town"] = make_table(len(y))[0]["town"]
    X = in_chunks(table, [1001, 3333])
    model = LogisticRegression().fit(X, y)
    assert gap(model, one_hot(table), y) <= 1e-6
    expected = one_hot(table) @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_a_short_frame_of_many_mixed_columns_is_read_like_its_encoding():
    X, y = make_data(80, 130)
    kinds = [np.float64, np.float32, np.int16, "Float64"]
    frame = pd.DataFrame(np.round(4 * X)).astype({j: kinds[j % 4] for j in range(130)})
    frame[7] = np.where(X[:, 7] > 0, "high", "low")
    encoded = np.insert(np.round(4 * X), 8, X[:, 7] <= 0, axis=1)
    encoded[:, 7] = X[:, 7] > 0
    model, plain = (LogisticRegression(tol=1e-7).fit(data, y) for data in (frame, encoded))
    np.testing.assert_allclose(model.coef_, plain.coef_, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(frame), plain.predict_proba(encoded), atol=1e-5)
