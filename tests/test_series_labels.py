"""Labels in pandas, polars and Arrow series give the classes that scikit-learn finds."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.utils import column_or_1d

from fastlogreg.read.labels import encode_labels

WORDS, NUMBERS = ["yes", "no", "a rare one"], [5, -1, 3]
FORMS = {
    "pandas text": (WORDS, pd.Series),
    "pandas objects": (WORDS, lambda v: pd.Series(v, dtype=object)),
    "pandas category": (WORDS, lambda v: pd.Series(pd.Categorical(v, ["unused", *WORDS]))),
    "pandas arrow text": (WORDS, lambda v: pd.Series(v, dtype=pd.ArrowDtype(pa.string()))),
    "pandas numbers": (NUMBERS, pd.Series),
    "pandas nullable": (NUMBERS, lambda v: pd.Series(v, dtype="Int64")),
    "pandas number category": (NUMBERS, lambda v: pd.Series(pd.Categorical(v, NUMBERS))),
    "polars text": (WORDS, pl.Series),
    "polars categorical": (WORDS, lambda v: pl.Series(v, dtype=pl.Categorical)),
    "polars enum": (WORDS, lambda v: pl.Series(v, dtype=pl.Enum(["quite unused", *WORDS]))),
    "polars numbers": (NUMBERS, pl.Series),
    "polars booleans": ([True, False, False], pl.Series),
    "polars dates": ([datetime.date(2024, 1, day) for day in (3, 2, 1)], pl.Series),
    "arrow text": (WORDS, pa.array),
    "arrow chunks": (WORDS, lambda v: pa.chunked_array([v[:50], v[50:]])),
    "arrow dictionary": (WORDS, lambda v: pa.array(v).dictionary_encode()),
    "arrow numbers": (NUMBERS, pa.array),
}
pytestmark = [
    pytest.mark.parametrize(("classes", "form"), FORMS.values(), ids=FORMS),
    pytest.mark.parametrize("n_rows", [100, 20_000]),
]


def draw(classes, n_rows):
    return [classes[i] for i in np.random.default_rng(0).integers(2, size=n_rows - 1)] + classes[2:]


def test_classes(classes, form, n_rows):
    y = form(draw(classes, n_rows))
    expected = np.unique(column_or_1d(y), return_inverse=True, return_counts=True)
    labels = encode_labels(y)
    assert labels.classes.dtype == expected[0].dtype
    for ours, theirs in zip(labels, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_missing_label(classes, form, n_rows):
    values = draw(classes, n_rows)
    values[77] = None
    with pytest.raises(ValueError, match="row 77 is missing"):
        encode_labels(form(values))
