"""Read a model's attributes. Only `coef_` is needed, as programs that set it by hand expect."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from ..devices import on_host
from ..read.schema import Schema

# Each model's level tables. They are kept outside it, since its attributes are plain data.
_LOOKUPS: WeakKeyDictionary[Any, dict[int, Any]] = WeakKeyDictionary()


def dense_coef(model: Any) -> np.ndarray:
    if not hasattr(model, "coef_"):
        raise NotFittedError(
            f"This {type(model).__name__} instance is not fitted yet. Call 'fit' first."
        )
    return (
        model.coef_.toarray()
        if sparse.issparse(model.coef_)
        else np.atleast_2d(on_host(model.coef_))
    )


def schema_of(model: Any) -> Schema:
    names = getattr(model, "feature_names_in_", None)
    if not getattr(model, "categories_", None):
        return Schema(dense_coef(model).shape[1], names)
    lookups = _LOOKUPS.setdefault(model, {})
    by_text = frozenset(getattr(model, "_known_by_text", ()))
    schema = Schema(
        model.n_features_in_, names, model.categories_, lookups=lookups, by_text=by_text
    )
    width, needed = np.shape(model.coef_)[-1], sum(schema.widths())
    if width != needed:
        raise ValueError(
            f"coef_ has {width} columns, but this model needs {needed}: one for each numeric "
            "column of X, and one for each level in categories_."
        )
    return schema
