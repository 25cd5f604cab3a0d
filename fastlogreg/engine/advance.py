"""One more batch of a stream."""

import contextlib
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.constants import golden as GOLDEN_RATIO
from sklearn.exceptions import ConvergenceWarning

from ..kernels.runtime.parallel import serial_blas
from ..notices import warn
from ..objective.function import Objective
from ..objective.penalty import Penalty, elastic_net
from ..read.factors import column_factors
from ..read.inputs import DropFirst
from ..read.problem import Problem, from_public
from ..solvers.online import columns, tail
from ..solvers.online.batch import Batch
from ..solvers.online.head import absorb
from ..solvers.online.mixing import Mixing
from ..solvers.online.summary import Summary
from ..solvers.online.tail import Strengths, Tail
from ..solvers.stochastic import textbook
from ..sources.block import Block
from ..sources.matrices import FLOAT32, FLOAT64, SparseMatrix
from .settings import Settings, penalty_for
from .stream import COMMON, State, batch_of, with_levels

CHUNK_VALUES, CHUNK_ROWS = 1 << 21, 1 << 14  # the most that the head takes at once
UNTHREADED = 1 << 14  # values, on which BLAS keeps to one thread: quicker than telling it to
RUN = 16  # neighbouring rows that stay together when a batch is cut into chunks
FADING_STAGES = 8  # in a half-life: fading the tail costs all of its columns
OVERFLOW = "X holds values whose squares overflow. Rescale its columns."
SORTED = (
    "The classes' shares change greatly along this stream, as when rows are sorted by label. With "
    "{}, one pass in such an order can end far from the optimum. Use fit_batches, which is exact "
    "in any order, or shuffle the rows. To follow a drift instead, set half_life."
)
SEPARATED = (
    "The classes of this stream nearly separate, so the optimum rests on a few rows, which a "
    "stream does not keep. One pass can end far from it. Use fit_batches, which is exact, or a "
    "smaller C."
)


class Model(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    state: State


def advance(problem: Problem, settings: Settings, model: Model, half_life: float | None) -> Model:
    """The model after a pass over a batch. Once nothing can fail, wide arrays change in place."""
    block, state = problem.source, model.state
    assert isinstance(block, Block)
    fading = _fading(block, half_life)
    new = {name: state[name] for name in COMMON}
    new["n_rows"] += block.n_rows
    new["weight"] = fading * state["weight"] + block.total_weight
    if not settings.fit_intercept:
        model = model._replace(intercept=np.zeros_like(model.intercept))
    if settings.learning_rate is not None:
        return _at_rate(problem, block, settings, model, new)
    with np.errstate(all="ignore"):
        return _Pass(problem, block, settings, model, new, half_life).run()


def _fading(block: Block, half_life: float | None) -> float:
    return 1.0 if half_life is None else 0.5 ** (block.n_rows / half_life)


def _rng(state: State) -> np.random.Generator:
    return np.random.default_rng([state["seed"], state["n_rows"]])


def _unless_edited(exact: np.ndarray | None, shown: np.ndarray) -> np.ndarray | None:
    """The float64 coefficients that a model shows rounded, or None if they were set by hand."""
    if exact is None or exact.shape != shown.shape:
        return None
    return exact if (exact == shown).all() or (exact.astype(FLOAT32) == shown).all() else None


@serial_blas()
def _at_rate(problem: Problem, block: Block, settings: Settings, model: Model, new: State) -> Model:
    rate, state = settings.learning_rate, model.state
    assert rate is not None
    shown = from_public(model.coef, model.intercept, None)
    exact = _unless_edited(state.get("coefficients"), shown)
    coefficients = np.array(shown if exact is None else exact, FLOAT64)
    # All rows so far share the penalty. While they are few, a step must not pass zero.
    penalty = penalty_for(problem, settings).scaled(block.total_weight / new["weight"])
    penalty = penalty.with_ridge(np.minimum(penalty.l2, 1 / rate))
    objective = Objective.of(block, penalty, settings.fit_intercept, np.zeros(block.n_columns))
    rows = slice(None) if problem.places is None else np.append(0, 1 + problem.places)
    rng = _rng(state) if settings.shuffle else None
    start = coefficients[rows]
    coefficients[rows] = textbook.epoch(objective, block, start, rate, settings.batch_size, rng)
    fits = abs(coefficients).max() <= np.finfo(model.coef.dtype).max
    public = coefficients.astype(model.coef.dtype if fits else FLOAT64)
    return Model(public[1:].T.copy(), public[0], new | {"coefficients": coefficients})


class _Pass:
    """At the automatic rate. The head and the tail each see the other's margins as offsets."""

    def __init__(
        self,
        problem: Problem,
        block: Block,
        settings: Settings,
        model: Model,
        new: State,
        half_life: float | None,
    ) -> None:
        self.problem, self.block, self.settings = problem, block, settings
        self.half_life, self.fading = half_life, _fading(block, half_life)
        self.coef, self.intercept, state = model
        if "head" not in state:
            head = columns.first_head(block.matrix, problem.places, block.n_scores)
            state = with_levels(state | {"head": head}, problem.schema, head[:0], block.n_scores)
        self.state, self.new, self.head = state, new | {"head": state["head"]}, state["head"]
        factors = settings.penalty_factor
        if factors is not None:
            factors = column_factors(problem._replace(places=None), factors)
        ratio, strength = float(settings.l1_ratio), 1 / float(settings.C)
        self.strengths = Strengths(strength * ratio, strength * (1 - ratio), factors)

    def run(self) -> Model:
        block, head, new = self.block, self.head, self.new
        n_categories, drop_first = len(self.problem.schema.categories or ()), new["drop_first"]
        held = max(n_categories - (drop_first == DropFirst.LATER), 0) if drop_first else 0
        has_tail = len(head) < self.problem.width - held or "curvatures" in self.state
        rest = self._open_tail() if has_tail or not len(head) else None
        if not len(head):
            return self._tail_alone(rest)
        is_small = (block.n_rows + len(head)) * len(head) * block.n_scores < UNTHREADED
        with contextlib.nullcontext() if is_small else serial_blas():
            return self._with_head(rest)

    def _with_head(self, rest: Tail | None) -> Model:
        block, head, settings, new = self.block, self.head, self.settings, self.new
        l1, l2, factors = self.strengths
        plain = factors is None
        penalty = _plain_penalty(l1, l2, len(head)) if plain else _penalty(self.strengths, head)
        summary, coefficients = self._open_head(penalty)
        for rows in self._chunks(len(head)):
            X, entries = columns.split(block.matrix, self.problem.places, head, rows)
            batch = whole = batch_of(block, X, rows)
            if rest and entries:
                batch = batch.with_offsets(entries.margins(rest.slopes))
            if not batch.weights.all():
                batch = batch.take(np.flatnonzero(batch.weights))
            try:
                if len(batch.X):
                    summary, coefficients = absorb(summary, batch, penalty, settings.fit_intercept)
            except FloatingPointError:
                block.check_finite()
                raise ValueError(OVERFLOW) from None
            if rest and entries:
                whole = whole.with_offsets(X @ coefficients[1:] + coefficients[0])
                tail.take_steps(rest, None, entries, whole, self.strengths, self._order(whole))
        if rest is None and (last := summary.solve):
            weakness = None if last.is_bell_shaped else "columns so far from bell-shaped"
            self._check_reach(weakness, last.rests_on_few_rows)
        coef = self.coef.copy() if rest is None else rest.slopes.T
        if abs(coefficients).max() > np.finfo(coef.dtype).max:
            coef = coef.astype(FLOAT64)
        coef[:, head] = coefficients[1:].T
        new |= {"summary": summary.plain(), "head_coefficients": coefficients}
        return Model(coef, coefficients[0].astype(coef.dtype), new)

    def _tail_alone(self, rest: Tail | None) -> Model:
        assert rest is not None
        block, intercepts = self.block, np.zeros((2, self.block.n_scores))
        if (saved := self.state.get("intercepts")) is not None:
            intercepts[1] = self.fading * saved[1]
        exact = _unless_edited(None if saved is None else saved[0], self.intercept)
        intercepts[0] = self.intercept if exact is None else exact
        free = intercepts if self.settings.fit_intercept else None
        is_sparse = isinstance(block.matrix, SparseMatrix)
        for rows in [slice(None)] if is_sparse else self._chunks(block.matrix.n_numeric):
            X, entries = columns.split(block.matrix, self.problem.places, self.head, rows)
            batch, nothing = batch_of(block, X, rows), np.zeros(len(X) + 1, np.intp)
            entries = entries or columns.Entries(X.ravel(), nothing[:0], nothing)
            tail.take_steps(rest, free, entries, batch, self.strengths, self._order(batch))
        if block.n_scores > 1:
            intercepts[0] -= intercepts[0].mean()
        state = self.new | {"intercepts": intercepts}
        return Model(rest.slopes.T, intercepts[0].astype(rest.slopes.dtype), state)

    def _open_head(self, penalty: Penalty) -> tuple[Summary, np.ndarray]:
        state, shown = self.state, np.concatenate([self.intercept[None], self.coef.T[self.head]])
        if "summary" not in state:
            return Summary.empty(start := shown.astype(FLOAT64)), start
        summary = Summary.from_plain(state["summary"])
        if self.fading < 1:
            summary = summary.faded(self.fading)
        if not self.settings.fit_intercept and summary.centre.any():
            summary = summary.about(0 * summary.centre)._replace(solve=None)
        if (exact := _unless_edited(state["head_coefficients"], shown)) is not None:
            return summary, exact
        # Coefficients that were set by hand count as the optimum so far.
        anchor = summary.centred(shown)
        gradient = -(penalty.l2 * anchor + penalty.l1 * np.sign(anchor))
        return summary._replace(anchor=anchor, gradient=gradient, solve=None), shown.astype(FLOAT64)

    def _open_tail(self) -> Tail:
        """Check the whole batch first, since what follows changes the model in place."""
        state, block, half_life = self.state, self.block, self.half_life
        matrix = block.matrix
        if isinstance(matrix, SparseMatrix):
            parts = [matrix.layout.data[: matrix.layout.indptr[-1]]]
        else:
            chunks = self._chunks(matrix.n_numeric) if matrix.n_numeric else []
            parts = map(matrix.numeric_rows, chunks)  # type: ignore[assignment]
        if not all(
            -1e150 < float(p.min(initial=0)) <= float(p.max(initial=0)) < 1e150 for p in parts
        ):
            block.check_finite()
            raise ValueError(OVERFLOW)
        self._check_reach("this many columns")
        shape = self.coef.T.shape
        arrays = self.coef.T, state.get("curvatures"), state.get("subgradients")
        shapes = shape, shape, shape if self.strengths.l1 else (0, 0)
        rest = Tail(*map(_writable, arrays, shapes, strict=True))
        self.new["curvatures"] = rest.curvatures
        if self.strengths.l1:
            self.new["subgradients"] = rest.subgradients
        if half_life is not None:
            stage = half_life / FADING_STAGES
            if count := self.new["n_rows"] // stage - state["n_rows"] // stage:
                tail.fade(rest, self.strengths, 0.5 ** (count / FADING_STAGES))
        return rest

    def _check_reach(self, weakness: str | None, is_separated: bool = False) -> None:
        """Warn once where one pass will not do. A `weakness` makes the rows' order matter."""
        n_classes, saved = len(self.problem.classes), self.state.get("mixing", ())
        self.new["mixing"] = None
        if saved is None or self.half_life is not None:  # it has warned, or expects drift
            return
        mixing = Mixing(*saved) if saved else Mixing.empty(n_classes)
        mixing = mixing.added(np.bincount(self.block.targets.labels, minlength=n_classes))
        if is_separated:
            warn(SEPARATED, ConvergenceWarning)
        elif weakness and mixing.is_poor():
            warn(SORTED.format(weakness), ConvergenceWarning)
        else:
            self.new["mixing"] = tuple(mixing)

    def _chunks(self, width: int) -> list[np.ndarray] | list[slice]:
        n_rows = self.block.n_rows
        most = self.settings.batch_size or min(max(CHUNK_VALUES // (1 + width), 2048), CHUNK_ROWS)
        if n_rows <= most:
            return [slice(None)]
        runs = np.arange(0, n_rows, RUN)
        if self.settings.shuffle:
            _rng(self.state).shuffle(runs[: n_rows // RUN])
        rows = (runs[:, None] + np.arange(RUN)).ravel()[:n_rows]
        return np.array_split(rows, math.ceil(n_rows / most))

    def _order(self, batch: Batch) -> np.ndarray:
        """Strides of the golden ratio mix rows as well as a shuffle does, for far less."""
        count = len(batch.weights)
        rows = np.arange(count)
        if self.settings.shuffle:
            strides = itertools.count(int(count / GOLDEN_RATIO))
            rows *= next(stride for stride in strides if math.gcd(stride, count) == 1)
            rows += (self.state["seed"] + self.state["n_rows"]) % count
            rows -= rows // count * count  # NumPy's `%` is several times slower
        return rows if batch.weights.all() else rows[batch.weights[rows] > 0]


@functools.lru_cache(maxsize=1)
def _plain_penalty(l1: float, l2: float, width: int) -> Penalty:
    return _penalty(Strengths(l1, l2, None), np.arange(width))


def _penalty(strengths: Strengths, head: np.ndarray) -> Penalty:
    l1, l2 = np.zeros((2, 1 + len(head), 1))
    l1[1:], l2[1:] = strengths.at(head)
    return elastic_net(l1, l2)


def _writable(array: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if array is None or array.shape != shape:
        return np.zeros(shape)
    return array if array.flags.carray else np.array(array, order="C")
