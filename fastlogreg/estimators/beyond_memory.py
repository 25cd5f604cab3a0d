"""How the estimators fit, predict and score on batches and on Dask collections."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..devices import on_host
from ..kernels import passes
from ..read.problem import Problem
from ..read.schema import check_columns, feature_names
from ..remote.partitions import Partitions, computed_in_line, is_dask, map_rows
from ..remote.source import Parts, remote_problem
from ..remote.stream import Stream, is_stream
from ..sources.matrices import FLOAT32, FLOAT64
from .fitted import dense_coef, schema_of


def is_elsewhere(X: Any, y: Any) -> bool:
    """Whether X is a Dask collection, or batches that carry their own labels."""
    return is_dask(X) or (y is None and is_stream(X))


def read_elsewhere(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    drop_first: int,
    threads: int | None,
) -> Problem:
    """Refuses what cannot work before it reads anything."""
    if model.solver == "sgd":
        raise ValueError(
            "solver='sgd' takes rows one after another, in a new order each epoch, which batches "
            "and Dask collections do not allow. Use solver='auto', which is exact in a few reads, "
            "or pass each batch to partial_fit."
        )
    parts: Parts
    if is_dask(X):
        parts = Partitions(X, y, sample_weight, offset, threads)
    elif sample_weight is None and offset is None:
        parts = X if isinstance(X, Stream) else Stream(X, threads)
    else:
        raise ValueError("Batches carry their own weights and offsets: (X, y, weight, offset).")
    return remote_problem(parts, model.categorical_features, model.class_weight, drop_first)


def predict_lazily(
    predict: Callable[..., np.ndarray], model: Any, X: Any, offset: Any, output: int
) -> Any:
    """A Dask collection of `predict(model, partition, offset, output)` for each partition of X."""
    is_frame = hasattr(X, "columns")
    if len(X.shape) == 2:  # `map_rows` refuses the others
        names = feature_names(X.columns.tolist()) if is_frame else None
        check_columns(schema_of(model), names, X.shape[1], type(model).__name__)
    coef = dense_coef(model)
    dtypes = set(X.dtypes) if is_frame and X.ndim == 2 else {X.dtype}
    numbers = [kind for kind in dtypes if isinstance(kind, np.dtype) and kind.kind in "biuf"]
    narrow = bool(numbers) and np.result_type(*numbers) == coef.dtype == FLOAT32
    empty = np.empty((0, max(len(coef), 2)), FLOAT32 if narrow else FLOAT64)
    if output == passes.CLASSES:
        empty = np.asarray(model.classes_)[:0]
    elif output == passes.MARGINS and len(coef) == 1:
        empty = empty[:, 0]
    frozen = copy.deepcopy(model)  # a later fit must not change a result that is still lazy
    frozen.n_threads = Partitions.n_threads
    return map_rows(functools.partial(predict, frozen, output=output), X, offset, empty)


def for_scoring(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[Any, Any, Any]:
    """The model, y and the weights to score with. For rows in memory they only come to the host.

    A metric would compute Dask's predictions and labels apart, and a shuffle would then pair the
    wrong rows. So all are computed here at once, and the model answers for X from those margins.
    """
    if not is_dask(X):
        return model, on_host(y), on_host(sample_weight)
    margins, y, sample_weight = computed_in_line(
        model.decision_function(X, offset=offset), y=y, sample_weight=sample_weight
    )
    margins = margins.reshape(len(margins), -1)
    link, answering = copy.copy(model), copy.copy(model)
    link.coef_, link.intercept_ = np.eye(margins.shape[1]), np.zeros(margins.shape[1])
    link.feature_names_in_, link.categories_, link.uses_offset_ = None, None, False
    answering._predict = lambda rows, offset, output: (
        link._predict(margins, None, output) if rows is X else model._predict(rows, offset, output)
    )
    return answering, y, sample_weight
