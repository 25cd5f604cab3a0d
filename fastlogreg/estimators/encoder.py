"""scikit-learn's own encoder for a model's categorical columns, fitted without any data."""

import functools
import re
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import get_pandas
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from ..read.schema import Schema

MISSING_CODE = -(2**62)  # no real code is likely to be this, and float32 holds it exactly
MISSING_TEXTS = "None", "nan", "<NA>", "NaT"
WHOLE_INTERVAL = re.compile(r"^([(\[]-?\d+), (-?\d+)([)\]])$")
NA_STAND_IN = "\0<NA>"  # for pandas' NA, which an encoder can look up but cannot be fitted to


class _Column(NamedTuple):
    steps: list[Any]  # that come before the encoder
    ranks: dict[Any, int]  # for each value that the encoder knows, its level's place


def _column(levels: list[Any], by_text: bool) -> _Column:
    """We have one missing level, whereas an encoder tells None from NaN and from NA."""
    ranks = {level: rank for rank, level in enumerate(levels)}
    missing = ranks.pop(None, None)
    is_text = {isinstance(level, str) for level in ranks}
    if by_text or len(is_text) > 1:  # such as the intervals of `pandas.cut`
        casts = [FunctionTransformer(np.asarray, feature_names_out="one-to-one") for _ in "12"]
        casts[0].kw_args, casts[1].kw_args = {"dtype": object}, {"dtype": str}
        spellings = {} if missing is None else dict.fromkeys(MISSING_TEXTS, missing)
        for level, rank in ranks.items():  # a missing value turns an interval's ends into floats
            spellings[WHOLE_INTERVAL.sub(r"\1.0, \2.0\3", str(level))] = rank
        return _Column(casts, spellings | {str(level): rank for level, rank in ranks.items()})
    if is_text == {False}:  # an encoder needs numbers in order
        if missing is None:
            return _Column([], dict(sorted(ranks.items())))
        # The strategy "constant" would not turn None into NaN first.
        imputer = SimpleImputer(strategy=functools.partial(np.min, initial=MISSING_CODE))
        return _Column([imputer], dict(sorted((ranks | {MISSING_CODE: missing}).items())))
    if missing is not None:  # in ONNX all are text, and the later of two equal texts wins
        ranks = {None: missing, NA_STAND_IN: missing} | ranks | {np.nan: missing}
    return _Column([], ranks)


def encoder_for(schema: Schema) -> tuple[ColumnTransformer, np.ndarray]:
    """With the place in `coef_` of each column that it gives."""
    categories, starts = schema.categories or {}, schema.starts()
    numeric = [j for j in range(schema.n_features) if j not in categories]
    parts: list[tuple[str, Any, list[int]]] = [("numbers", "passthrough", numeric)] * bool(numeric)
    places, example = [starts[j] for j in numeric], np.zeros((1, schema.n_features), object)
    for j, levels in categories.items():
        steps, ranks = _column(levels, j in schema.by_text)
        encoder = OneHotEncoder(categories=[list(ranks)], handle_unknown="ignore")
        parts.append((f"levels_{j}", make_pipeline(*steps, encoder), [j]))
        places += [starts[j] + rank for rank in ranks.values()]
        example[0, j] = next(iter(ranks))
    transformer = ColumnTransformer(parts).fit(example)
    for _, part, columns in transformer.transformers_:
        if isinstance(part, Pipeline):
            _restore_types(part[-1])
            part = part[0]
        if schema.names is not None:
            part.feature_names_in_ = schema.names[columns]
    if schema.names is not None:
        transformer.feature_names_in_ = schema.names.copy()
    return transformer, np.array(places)


def _restore_types(encoder: OneHotEncoder) -> None:
    """It was fitted to objects, but must compare numbers with numbers."""
    (values,) = encoder.categories_
    if not any(isinstance(value, str) for value in values):
        encoder.categories_ = [np.array(values.tolist()) * 1]  # booleans become integers
    elif pandas := get_pandas():
        values[values == NA_STAND_IN] = pandas.NA
