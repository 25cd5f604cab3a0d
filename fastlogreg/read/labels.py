"""Find the classes among labels of any type, and encode them, without sorting all of them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import column_or_1d

from .. import costs
from ..devices import Array, Place, is_on_device, to_host
from ..kernels import labels as kernel
from ..kernels.runtime.parallel import count_parts, read_only, run
from ..notices import warn
from .arrays import with_standard_dtype
from .categories import Coded, is_missing
from .counts import Counts, refuse_columns
from .frames import Reader, series_reader

SAMPLE = 2048  # fewer labels than this are simply sorted
FEW_PATTERNS = 32  # comparing all labels with each of so many is quicker than searching


class Labels(NamedTuple):
    classes: np.ndarray  # sorted
    codes: np.ndarray  # each row's place in `classes`, or a column of counts for each class
    counts: np.ndarray  # of each class in all rows

    @property
    def are_counts(self) -> bool:
        return self.codes.ndim == 2


def code_dtype(n_classes: int) -> type:
    return np.uint8 if n_classes < 255 else np.int32


def encode_labels(y: Any, n_threads: int | None = 1) -> Labels:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if isinstance(y, Counts):
        return Labels(*y.read())
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        raise ValueError(f"Input y has a missing label at row {y.mask.argmax()}.")
    if type(y) is not np.ndarray or y.ndim != 1:
        refuse_columns(y)
        if is_on_device(y) and (found := _on_device(y)):
            return found
        if reader := series_reader(y):
            y = reader.simplified(y)
            if labels := _from_series(y, reader, n_threads):
                return labels
        y = with_standard_dtype(y) if hasattr(y, "shape") else keeping_missing(y)
        given_shape = y.shape
        y = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y)
        if len(given_shape) == 2:  # scikit-learn's checks look for these very words
            warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples, ), for example using ravel().",
                DataConversionWarning,
            )
    if y.dtype.kind == "V":
        y = with_standard_dtype(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    try:
        labels = _sorted(y) if len(y) <= SAMPLE else _matched(y, n_threads)
    except TypeError:
        _check_present(y)
        raise TypeError("The labels in y cannot be sorted: do they mix text and numbers?") from None
    if labels.classes.dtype.kind not in "biuSU":
        _check_classes(labels.classes, y)
    return labels


def keeping_missing(values: Any) -> np.ndarray:
    """As `np.asarray`, which would turn a NaN among text into the text "nan"."""
    array = np.asarray(values)
    if array.dtype.kind in "SU" and (suspects := array == array.dtype.type("nan")).any():
        objects = np.asarray(values, object)
        if _missing(objects[suspects]).any():
            return objects
    return array


def class_totals(labels: Labels, weights: np.ndarray | None, n_threads: int | None) -> np.ndarray:
    if weights is None:
        return labels.counts.astype(np.float64)
    if labels.are_counts:
        return weights @ labels.codes
    n_classes, cost = len(labels.classes), costs.VALUE_COST * len(weights)
    if len(weights) <= costs.SMALL_DATA:
        return np.bincount(labels.codes, weights, n_classes)
    totals = np.zeros((count_parts(cost), 4, n_classes + 8))
    job = kernel.Tally(read_only(labels.codes), read_only(weights), totals)
    run(job, len(totals), n_threads)
    return totals.sum(axis=(0, 1))[:n_classes]


def _on_device(y: Array) -> Labels | None:
    """Only a code for each row comes to the host. None for labels that must be looked at there."""
    xp = (place := Place.of(y)).xp
    if y.ndim != 1 or y.shape[0] <= SAMPLE or xp.isdtype(y.dtype, ("bool", "complex floating")):
        return None
    values, counts = xp.unique_counts(y)
    order = xp.argsort(values)
    values, counts = xp.take(values, order), xp.take(counts, order)
    classes = to_host(values)
    if not np.all(np.isfinite(classes) & (classes == np.floor(classes))):
        return None
    dtype = place.dtype(np.dtype(code_dtype(len(classes))))
    codes = to_host(xp.astype(xp.searchsorted(values, y), dtype))
    return Labels(classes, codes, to_host(counts).astype(np.int64))


def _from_series(y: Any, reader: Reader, n_threads: int | None) -> Labels | None:
    """Encode a series by its own codes, which makes no Python object for each row."""
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, np.dtype):
        return encode_labels(y.to_numpy(), n_threads)
    if len(y) <= SAMPLE:
        return None
    try:
        column = reader.read(y, as_category=False)
    except TypeError, ValueError:  # dates cannot be features, but they can be classes
        return None
    if not isinstance(column, Coded):
        return None
    by_code = encode_labels(column.codes, n_threads)
    if by_code.classes[0] < 0:
        raise _missing_label((column.codes < 0).argmax())
    # One row of each class, converted as scikit-learn would convert them all.
    rows = _first_rows(by_code.codes, len(by_code.classes))
    examples = column_or_1d(reader.take(y, rows))
    if (missing := _missing(examples)).any():
        raise _missing_label(rows[missing].min())
    classes, places, _ = encode_labels(examples)
    in_order = np.array_equal(places, np.arange(len(places)))
    codes = by_code.codes if in_order else places[by_code.codes]
    return Labels(classes, codes, np.bincount(places, by_code.counts).astype(np.int64))


def _first_rows(codes: np.ndarray, n_classes: int) -> np.ndarray:
    rows = np.full(n_classes, len(codes))
    for start in range(0, len(codes), 4 * SAMPLE):
        piece = codes[start : start + 4 * SAMPLE]
        new = np.flatnonzero((rows == len(codes))[piece])
        np.minimum.at(rows, piece[new], start + new)
        if rows.max() < len(codes):
            break
    return rows


def _missing_label(row: Any) -> ValueError:
    return ValueError(
        f"Input y contains NaN: the label at row {row} is missing. Drop such rows, which may come "
        "from blank lines in a file."
    )


def _missing(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind != "O":
        return labels != labels
    return np.array([is_missing(label) for label in labels], bool)


def _check_present(y: np.ndarray) -> None:
    if (missing := _missing(y)).any():
        raise _missing_label(missing.argmax())


def _check_classes(classes: np.ndarray, y: np.ndarray) -> None:
    if _missing(classes).any():
        _check_present(y)
    if classes.dtype.kind == "O":
        classes = np.array([value for value in classes if isinstance(value, float | np.floating)])
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            row = (y == classes[np.isinf(classes)][0]).argmax()
            raise ValueError(f"Input y contains infinity at row {row}.")
        if (fractions := classes[classes != np.floor(classes)]).size:
            raise ValueError(
                f"Unknown label type: continuous. y holds values such as {fractions[0]}, but a "
                "classifier needs discrete classes. For rates or probabilities, use fit_counts."
            )


def _sorted(y: np.ndarray) -> Labels:
    classes = np.unique(y)
    codes = np.minimum(classes.searchsorted(y), len(classes) - 1)
    counts = np.bincount(codes, minlength=len(classes))
    return Labels(classes, codes.astype(code_dtype(len(classes))), counts)


def _words(y: np.ndarray) -> np.ndarray:
    """The bytes of each label as a row of integers. For an object, they are its address."""
    size = next(size for size in (8, 4, 2, 1) if y.itemsize % size == 0)
    return read_only(np.frombuffer(y.data, f"u{size}").reshape(len(y), -1))


def _matched(y: np.ndarray, n_threads: int | None) -> Labels:
    """Match the rows against the byte patterns of a sample, then against those that it missed."""
    if y.dtype.kind not in "biufSUO" or not y.itemsize:
        return _sorted(y)
    y = np.ascontiguousarray(y)
    words = _words(y)
    examples = np.arange(0, len(y), len(y) // (SAMPLE // 4) | 1)
    known = examples[:0]
    while True:
        known = np.concatenate([known, examples])
        patterns = words[known].view(f"V{y.itemsize}" if words.shape[1] > 1 else words.dtype)
        known = known[np.unique(patterns.ravel(), return_index=True)[1]]
        if y.dtype.kind == "O" and len(known) > SAMPLE // 8:  # equal labels, each its own object
            return _looked_up(y)
        if len(known) > SAMPLE:
            return _sorted(y)
        classes, pattern_codes, _ = _sorted(y[known])
        if len(y) <= costs.SMALL_DATA:
            codes, counts = _match_few(words, known, pattern_codes, len(classes))
        else:
            job = _match(words, known, pattern_codes, len(classes))
            run(job, len(job.counts), n_threads)
            codes, counts = job.codes, job.counts.sum(axis=0)[: len(known)]
        if counts.sum() == len(y):
            return Labels(classes, codes, np.bincount(pattern_codes, counts).astype(np.int64))
        examples = np.flatnonzero(codes == len(classes))


def _match_few(
    words: np.ndarray, known: np.ndarray, codes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `kernel.Match`, without compiling: each row's code, and each pattern's count."""
    if words.shape[1] == 1 and len(known) <= FEW_PATTERNS:
        found, counts = np.full(len(words), n_classes, codes.dtype), np.zeros(len(known), int)
        for place, code in enumerate(codes):
            counts[place] = np.count_nonzero(equal := words[:, 0] == words[known[place], 0])
            found -= equal * (n_classes - code)
        return found, counts
    rows = words[:, 0] if words.shape[1] == 1 else words.view(f"S{words[0].nbytes}")[:, 0]
    order = rows[known].argsort()
    patterns = rows[known[order]]
    places = np.minimum(patterns.searchsorted(rows), len(known) - 1)
    places = np.where(patterns[places] == rows, order[places], len(known))
    counts = np.bincount(places, minlength=len(known))[: len(known)]
    return np.append(codes, codes.dtype.type(n_classes))[places], counts


def _match(words: np.ndarray, known: np.ndarray, codes: np.ndarray, n_classes: int) -> kernel.Match:
    patterns = words[known]
    buckets = np.full(1 << (64 * len(known)).bit_length(), -1, np.int32)
    with np.errstate(over="ignore"):
        for pattern in range(len(known)):
            bucket = kernel.bucket_of(patterns, pattern, len(buckets))
            while buckets[bucket] >= 0:
                bucket = (bucket + 1) % len(buckets)
            buckets[bucket] = pattern
    counts = np.zeros((count_parts(4 * words.size), len(known) + 16), np.int64)
    out = np.empty(len(words), codes.dtype)
    return kernel.Match(words, patterns, buckets, codes, out, n_classes, counts)


def _looked_up(y: np.ndarray) -> Labels:
    classes = np.unique(np.fromiter(set(y), object))
    places = {label: place for place, label in enumerate(classes)}
    codes: np.ndarray = np.fromiter(map(places.__getitem__, y), code_dtype(len(classes)), len(y))
    return Labels(classes, codes, np.bincount(codes, minlength=len(classes)))
