"""Passes over an X that lies on a device. Only sums, and samples of its rows, reach the host."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import costs
from ..devices import Array, beside, to_host, true_float32
from ..kernels import passes
from .array_block import ArrayBlock, output_of, sum_piece
from .array_links import Outcomes, probabilities
from .device_matrix import LONG_TILE, DeviceMatrix, DevicePiece, Rows, chunks
from .matrices import FLOAT32, FLOAT64
from .source import Detail, Request, Sums

MARGIN_COPIES = 6  # arrays of the margins' size that a pass holds at once
HOST_CHUNK = 1 << 20  # values at a time, where the host must do the arithmetic


class DeviceBlock(ArrayBlock):
    """Its targets are on the host, like any block's, with a copy on the device."""

    matrix: DeviceMatrix

    def __init__(self, matrix: DeviceMatrix, *arguments: Any, **options: Any) -> None:
        super().__init__(matrix, *arguments, **options)
        self._uploaded: dict[np.dtype, tuple[Any, list[Array]]] = {}  # shared with its samples
        self.place = matrix.place if matrix.can_keep_coefficients else None

    def _price(self) -> None:
        self.pass_cost += costs.DEVICE_CALL_COST

    def computes_in(self, precision: np.dtype) -> bool:
        return precision == FLOAT32 or self.matrix.has_float64

    def sums(self, request: Request) -> Sums:
        coefficients, centre, precision, detail, direction = request
        if not self.computes_in(precision):
            parts = (ArrayBlock.sums(part, request) for part in self._for_host())
            return functools.reduce(operator.add, parts)
        request = request._replace(
            coefficients=_put(self.matrix, coefficients, precision),
            direction=None if direction is None else _put(self.matrix, direction, precision),
        )
        room = _room(self.n_columns, coefficients.shape[1], detail)
        with true_float32(self.matrix.place):
            sums = functools.reduce(
                operator.add,
                (
                    sum_piece(piece, self._outcomes_of(rows, precision), request, self.n_head)
                    for rows, piece in self._pieces(centre, precision, room)
                ),
            )
        for name, value in vars(sums).items():
            if name in ("gradient", "grams") and value is not None:
                setattr(sums, name, beside(value, coefficients))
            elif name not in ("weight", "loss") and value is not None:
                setattr(sums, name, to_host(value))
        return sums.completed(detail)

    def margins(self, coefficients: np.ndarray, centre: np.ndarray) -> np.ndarray:
        if self.computes_in(FLOAT64):
            return self._margins(coefficients, centre, FLOAT64)
        return np.vstack(
            [ArrayBlock.margins(part, coefficients, centre) for part in self._for_host()]
        )

    def scoring_margins(self, coefficients: np.ndarray) -> np.ndarray:
        return self._margins(*_for_prediction(self.matrix, coefficients, FLOAT32))

    def _margins(self, model: np.ndarray, centre: np.ndarray, precision: np.dtype) -> np.ndarray:
        on_device = _put(self.matrix, model, precision)
        with true_float32(self.matrix.place):
            pieces = self._pieces(centre, precision, model.shape[1])
            found = [to_host(piece.margins(on_device)).T for _, piece in pieces]
        return np.ascontiguousarray(np.vstack(found), FLOAT64)

    def intercept_pairs(
        self, coefficients: np.ndarray, centre: np.ndarray, precision: np.dtype
    ) -> np.ndarray:
        """The corners of the Hessian's Gram matrices, followed by the rows' weight."""
        model, n_classes = _put(self.matrix, coefficients, precision), len(self.class_totals)
        products, weight = np.zeros((n_classes, n_classes)), 0.0
        room = n_classes * (MARGIN_COPIES + 3 * n_classes / LONG_TILE)
        with true_float32(self.matrix.place):
            for rows, piece in self._pieces(centre, precision, room):
                outcomes, margins = self._outcomes_of(rows, precision), piece.margins(model)
                margins += 0 if outcomes.offsets is None else outcomes.offsets
                p = probabilities(piece.xp, margins, logarithms=False)
                products += to_host(piece.products(p * outcomes.weights, p.T))
                weight += piece.total(outcomes.weights)
        return np.append(products[np.tri(n_classes, k=-1, dtype=bool)], weight)

    def _pieces(
        self, centre: np.ndarray, precision: np.dtype, room: float
    ) -> Iterator[tuple[Rows, DevicePiece]]:
        """`room` is the number of values that the caller will make of each row."""
        matrix, (xp, device) = self.matrix, self.matrix.place
        room += matrix.copied_values(centre, precision, gathered=not self.is_whole)
        shift = _put(matrix, centre, precision) if centre.any() else None
        if not self.is_whole:
            starts = matrix.place.indices(self.starts)
            along = xp.arange(self._run, dtype=starts.dtype, device=device)
            numbers = xp.reshape(starts[:, None] + along, (-1,))
        for part in chunks(self.n_rows, room):
            rows = part if self.is_whole else numbers[part]
            yield rows, DevicePiece(matrix, rows, shift, precision)

    def _for_host(self) -> Iterator[Any]:
        """A few rows at a time, for float64 arithmetic that the device lacks."""
        rows = np.arange(self.n_rows) if self.is_whole else np.asarray(self.rows)
        step = max(HOST_CHUNK // (self.n_columns + self.n_scores), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            yield self.in_runs(some, 1, len(some))

    def _outcomes_of(self, rows: Rows, precision: np.dtype) -> Outcomes:
        place, kept = self.matrix.place, self._uploaded.get(precision)
        if kept is None or kept[0] is not self.targets:
            kept = self._uploaded[precision] = self.targets, self._upload(precision)

        def of_rows(array: Array) -> Array:
            if array is None:
                return None
            return array[..., rows] if isinstance(rows, slice) else xp.take(array, rows, axis=-1)

        xp = place.xp
        labels, weights, offsets = map(of_rows, kept[1])
        if weights is None:
            scale, dtype = self.targets.weight_scale, place.dtype(precision)
            weights = xp.full(labels.shape, scale, dtype=dtype, device=place.device)
        labels = labels if self.has_counts else xp.astype(labels, place.index_dtype)
        return Outcomes(xp, labels, weights, offsets, self.n_scores)

    def _upload(self, precision: np.dtype) -> list[Array]:
        """The targets of all the matrix's rows, as `Outcomes` takes them."""
        targets, put = self.targets, self.matrix.place.put
        if not (self.has_counts or targets.weights.size or targets.class_weights.size):
            offsets = put(targets.offsets.T, precision) if targets.offsets.size else None
            return [put(targets.labels), None, offsets]
        labels, weights, offsets = self.targets_of(slice(None))
        return [
            put(labels, precision if self.has_counts else None),
            put(weights, precision),
            None if offsets is None else put(offsets, precision),
        ]


def _room(n_columns: int, n_scores: int, detail: Detail) -> float:
    """How many values a pass makes of each row."""
    n_grams = min(detail.n_grams(n_scores), n_scores)  # those of pairs come a class at a time
    n_lines = n_scores + n_grams * n_columns
    by_tile = 3 * n_lines * n_columns / LONG_TILE  # in float32, and again in float64
    n_copies = (detail > Detail.GRADIENT) + 2 * n_grams
    return 8 + MARGIN_COPIES * n_scores + n_copies * n_columns + by_tile


def _put(matrix: DeviceMatrix, values: Array, precision: np.dtype) -> Array:
    place = matrix.place
    if not isinstance(values, np.ndarray):
        return place.xp.astype(values, place.dtype(precision), copy=False)
    with np.errstate(over="ignore"):  # a wild step gets an infinite value
        return place.put(values, precision)


def _for_prediction(
    matrix: DeviceMatrix, coefficients: np.ndarray, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.dtype]:
    """Centred coefficients, their centre and the arithmetic, for results of this dtype.

    Many devices are far slower in float64. Centring lets float32 keep the margins' digits.
    """
    if matrix.has_float64 and FLOAT64 in (dtype, matrix.precision):
        return coefficients, np.zeros(matrix.n_columns), FLOAT64
    centre = np.nan_to_num(matrix.centre().astype(FLOAT32), posinf=0, neginf=0).astype(FLOAT64)
    centred = coefficients.copy()
    centred[0] += np.einsum("j,jk->k", centre, coefficients[1:])
    return centred, centre, FLOAT32


def predict(
    matrix: DeviceMatrix,
    coefficients: np.ndarray,
    output: int,
    dtype: np.dtype = FLOAT64,
    offsets: np.ndarray | None = None,
    n_threads: int | None = None,
) -> Array:
    """As `block.predict`, with the result on the device."""
    coefficients, centre, precision = _for_prediction(matrix, coefficients, dtype)
    model, xp, results = _put(matrix, coefficients, precision), matrix.place.xp, []
    shift = _put(matrix, centre, precision) if centre.any() else None
    result_dtype = matrix.place.dtype(dtype if matrix.has_float64 else FLOAT32)
    room = MARGIN_COPIES * coefficients.shape[1] + matrix.copied_values(centre, precision, False)
    for rows in chunks(matrix.n_rows, room):
        with true_float32(matrix.place):
            margins = DevicePiece(matrix, rows, shift, precision).margins(model)
        if offsets is not None:
            margins += _put(matrix, offsets[rows].T, precision)
        if not xp.all(xp.isfinite(margins[0, :])):
            matrix.check_finite()
        values = output_of(xp, margins, output)
        is_classes = output == passes.CLASSES
        results.append(values if is_classes else xp.astype(values, result_dtype, copy=False))
    return results[0] if len(results) == 1 else xp.concat(results)
