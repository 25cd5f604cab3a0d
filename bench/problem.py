"""What every contender is given, and what it hands back."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

N_FOLDS = 5


@dataclass
class Problem:
    X: Any  # a numeric array or CSR matrix
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    sample_weight: np.ndarray | None = None
    frame: Any = None  # the table that X encodes, for contenders that read tables
    task: str = "fit"  # or "path", "cv", "summary"
    Cs: np.ndarray | None = None  # the grid of a path or of cross-validation
    fingerprint: str = ""  # keys cached optima; survives a reordering of the rows

    def __post_init__(self):
        if not self.fingerprint:
            values = self.X.data if sparse.issparse(self.X) else self.X
            totals = values.sum(axis=0, dtype=np.float64)
            settings = (self.X.shape, self.X.dtype, self.C, self.l1_ratio, self.task)
            digest = hashlib.sha256(repr(settings).encode())
            for part in (totals, self.class_codes(), self.sample_weight, self.Cs):
                digest.update(b"" if part is None else part.tobytes())
            self.fingerprint = digest.hexdigest()[:16]

    @property
    def n_rows(self):
        return self.X.shape[0]

    @property
    def native_input(self):
        return self.X if self.frame is None else self.frame

    @property
    def grid(self):
        return np.array([self.C]) if self.Cs is None else self.Cs

    def class_codes(self):
        return np.searchsorted(np.unique(self.y), self.y)

    def sorted_by(self, key):
        order = np.argsort(key, kind="stable")
        return replace(self, X=self.X[order], y=self.y[order])


class Solution(NamedTuple):
    """One model for each value of C."""

    Cs: Any
    coefs: Any
    intercepts: Any
    passes: float | None = None
    seconds: float | None = None  # of the fit alone, where the call did more than fit
    penalised_intercept: bool = False  # as one more column of ones

    @classmethod
    def of(cls, model, C):
        passes = getattr(model, "n_passes_", None)
        return cls(np.ravel(C)[:1], [model.coef_], [model.intercept_], passes)
