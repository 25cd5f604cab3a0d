"""Score a search's models by any of scikit-learn's scorers, or by a callable."""

import copy
import inspect
import re
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
from sklearn import config_context, metrics
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from ..devices import Place, is_foreign, on_host
from ..engine.scoring import METRICS, held_out_scores
from ..engine.search import Score
from ..read.known_labels import encode_known
from ..read.problem import Problem
from ..read.weights import checked_weights
from ..sources.block import Block
from .parameters import InvalidParameterError, is_unset
from .routing import Metadata


def checked_scoring(scoring: Any, default: str) -> Any:
    """A scorer's name, or a callable."""
    if is_unset(scoring):
        return default
    scoring = "accuracy" if scoring is None else scoring
    if callable(scoring) or (isinstance(scoring, str) and scoring in metrics.get_scorer_names()):
        return scoring
    raise InvalidParameterError(
        "The 'scoring' parameter of LogisticRegressionCV must be 'auto', None, a callable "
        f"or one of sklearn.metrics.get_scorer_names(). Got {scoring!r} instead."
    )


def take_rows(values: Metadata, n_rows: int, rows: np.ndarray) -> Metadata:
    """Some rows of each value that has one for each training row."""

    def take(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if hasattr(value, "to_pylist"):  # Arrow, of which narwhals knows only some kinds
            return value.take(rows) if len(value) == n_rows else value
        if shape[:1] != (n_rows,):
            return value
        if is_foreign(value):
            place = Place.of(value)
            return place.xp.take(value, place.indices(rows), axis=0)
        if hasattr(value, "iloc"):  # narwhals refuses pandas' repeated column labels
            return value.iloc[rows]
        value = np.asarray(value) if isinstance(value, list | tuple) else indexable(value)[0]
        table = narwhals.from_native(value, pass_through=True, allow_series=True)
        return narwhals.to_native(table[rows], pass_through=True)

    # scikit-learn's names for a validation set end so, and it may be as long as X by chance.
    return {name: v if name.endswith("_val") else take(v) for name, v in values.items()}


def _open_arguments(scorer: Any) -> set[str]:
    """The arguments of a scorer's metric that `make_scorer` was not given.

    A scorer shows its metric only in its requests, which a program can replace, and in its text.
    """
    made = re.match(r"make_scorer\((\w+)", text := repr(scorer))
    if not made:
        return set()
    names = set(get_routing_for_object(scorer).score.requests)
    if callable(metric := getattr(metrics, made[1], None)):
        names |= set(inspect.signature(metric).parameters)
    given = set(re.findall(r", (\w+)=", text))
    return set() if "labels" in given else names - given  # its classes must keep their labels


def _as_scored(model: Any, offset: Any, numbered: bool) -> Any:
    """The model with an offset built in, since scorers cannot pass one, or with classes 0 and 1."""
    if offset is None and not numbered:
        return model
    scored = copy.copy(model)
    if numbered:
        scored.classes_ = np.arange(2)
    if offset is not None:
        predict = copy.copy(scored)._predict
        scored._predict = lambda X, _, output: predict(X, offset, output)
    return scored


def score_model(model: Any, scoring: Any, X: Any, y: Any, offset: Any, params: Metadata) -> float:
    """Where a metric's default positive class, 1, is not a label, it is the second of two."""
    scorer, classes = metrics.get_scorer(scoring), np.asarray(getattr(model, "classes_", ()))
    lacks_one = len(classes) == 2 and 1 not in classes.tolist()
    if numbered := lacks_one and "pos_label" in _open_arguments(scorer):
        y = encode_known(y, classes, None).codes.astype(np.intp)
    return scorer(_as_scored(model, offset, numbered), X, y, **params)


def fold_scorer(
    scoring: Any,
    params: Metadata,
    problem: Problem,
    X: Any,
    model_at: Callable[[int, float, np.ndarray], Any],
) -> Score:
    """`model_at` makes an estimator from a place in the grid, an l1_ratio and coefficients."""
    block = problem.source
    assert isinstance(block, Block)
    params = {name: on_host(value) for name, value in params.items()}
    if isinstance(scoring, str) and scoring in METRICS:
        weights = checked_weights(params.get("sample_weight"), block.n_rows)

        def score_in_place(rows: np.ndarray, _: float, models: np.ndarray) -> np.ndarray:
            some = None if weights is None else weights[rows]
            return held_out_scores(block, rows, some, models, METRICS[scoring])

        return score_in_place
    scorer = metrics.get_scorer(scoring)
    open_arguments = _open_arguments(scorer)
    # As in scikit-learn's search, the positive class is the second of two, whatever its label.
    numbered = len(problem.classes) == 2 and "pos_label" in open_arguments
    classes = np.arange(2) if numbered else problem.classes
    # A fold may lack a class. A scorer hands arguments to its metric only while routing is on.
    known = {"labels": classes} if "labels" in open_arguments else {}

    def score(rows: np.ndarray, l1_ratio: float, models: np.ndarray) -> list[float]:
        codes, counts = block.targets.labels[rows], None
        if block.has_counts:  # a scorer takes one weighted row for each count
            places, own = codes.nonzero()
            rows, codes, counts = rows[places], own, codes[places, own]
        test = take_rows({"X": X}, block.n_rows, rows)["X"], classes[codes]
        arguments = known | take_rows(params, block.n_rows, rows)
        if counts is not None:
            arguments["sample_weight"] = counts * np.asarray(arguments.get("sample_weight", 1))
        offset = block.targets.offsets[rows] if problem.has_offset else None
        fitted = (model_at(place, l1_ratio, values) for place, values in enumerate(models))
        with config_context(enable_metadata_routing=bool(known) or None):
            return [scorer(_as_scored(m, offset, numbered), *test, **arguments) for m in fitted]

    return score
