"""Encode labels against classes that are known beforehand, of which a batch may lack some."""

from typing import Any

import numpy as np

from .labels import Labels, code_dtype, encode_labels


def encode_known(y: Any, classes: np.ndarray, n_threads: int | None) -> Labels:
    if type(y) is np.ndarray and y.dtype == classes.dtype and y.dtype.kind in "biuf":  # noqa: SIM102
        if y.ndim == 1 and len(classes) == 2:
            is_second = y == classes[1]
            counts = np.count_nonzero(y == classes[0]), np.count_nonzero(is_second)
            if sum(counts) == len(y):
                return Labels(classes, is_second.view(np.uint8), np.array(counts))
    found = encode_labels(y, n_threads)
    known = {label: place for place, label in enumerate(classes.tolist())}
    if strays := [label for label in found.classes.tolist() if label not in known]:
        raise ValueError(
            f"y holds labels, {strays[:10]}, that are not among the classes {classes}."
        )
    if len(found.classes) == len(classes):  # both are sorted
        return found._replace(classes=classes)
    places: np.ndarray = np.array(
        [known[label] for label in found.classes.tolist()], code_dtype(len(classes))
    )
    totals = np.zeros(len(classes), np.int64)
    totals[places] = found.counts
    return Labels(classes, places[found.codes], totals)
