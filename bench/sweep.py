"""Draws varied cases that nobody has tuned on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench import synthetic
from bench.calls import EPOCHS, FUNCTIONS, PREDICTIONS
from bench.problem import Problem
from bench.real_data import table_problem

SOLVED = ["fit", "cv", "path", "summary"]  # calls that must reach the gap
CALLS = ["fit"] * 26 + 2 * [*SOLVED[1:], *EPOCHS] + PREDICTIONS + FUNCTIONS
MAX_ROWS = 20_000_000
SPARSE_DRAWS = 30
PATH_GRID = np.logspace(-3, 0, 21)  # times the case's C
LAYOUTS = ["C", "C", "C", "F", "frame", "categories", "sparse"]
TRAITS = ["plain", "weights", "rare", "sorted", "heavy_tails", "separable", "unscaled", "lasso"]


@dataclass(frozen=True)
class Case:
    seed: int
    call: str
    n_rows: int
    n_columns: int
    n_classes: int
    dtype: str
    layout: str
    trait: str
    C: float
    string_labels: bool
    one_thread: bool

    @property
    def name(self):
        shape = f"{self.n_rows}x{self.n_columns}"
        words = [self.call, shape, f"k{self.n_classes}", self.dtype, self.layout, self.trait]
        flags = ["strings"] * self.string_labels + ["1thread"] * self.one_thread
        return "_".join([*words, f"C{self.C:g}", *flags])

    def problem(self):
        rng = np.random.default_rng(self.seed)
        X = self.columns(rng)
        y = synthetic.draw_labels(
            rng,
            X,
            self.n_classes,
            margin_spread=30.0 if self.trait == "separable" else 2.0,
            shift=-8.7 if self.trait == "rare" else 0.0,  # about one event in a thousand
        )
        y[: 5 * self.n_classes] = np.tile(np.arange(self.n_classes), 5)  # enough for five folds
        if self.trait == "unscaled" and self.layout != "sparse":
            synthetic.shift_and_scale(rng, X)
        if self.trait == "sorted":
            X, y = X[np.argsort(y, kind="stable")], np.sort(y)
        if self.string_labels:
            y = np.array([f"class {code}" for code in range(self.n_classes)])[y]
        problem = replace(
            self.laid_out(rng, X, y),
            C=self.C,
            l1_ratio=float(self.trait == "lasso"),
            fingerprint="",
        )
        if self.call in ("cv", "path"):
            grid = self.C * np.logspace(-2, 2, 5) if self.call == "cv" else self.C * PATH_GRID
            l1_ratio = problem.l1_ratio * (self.call == "path")
            return replace(problem, l1_ratio=l1_ratio, task=self.call, Cs=grid, fingerprint="")
        if self.call == "summary":
            return replace(problem, C=np.inf, task="summary", fingerprint="")
        if self.trait == "weights":
            return replace(problem, sample_weight=rng.lognormal(size=len(y)), fingerprint="")
        return problem

    def columns(self, rng):
        if self.layout == "sparse":
            X = synthetic.tfidf_of_zipf_words(rng, self.n_rows, self.n_columns, SPARSE_DRAWS)
            return X.astype(self.dtype)
        rho = rng.choice([0.0, 0.5, 0.9])
        X = synthetic.correlated_columns(rng, self.n_rows, self.n_columns, rho, self.dtype)
        if self.trait == "heavy_tails":  # Student's t with 3 degrees of freedom
            X /= np.sqrt(rng.chisquare(3, (self.n_rows, 1)) / 3)
        return X

    def laid_out(self, rng, X, y):
        if self.layout == "categories":
            frame = pd.DataFrame(X).add_prefix("x")
            for name in frame.columns[:3]:
                bins = pd.qcut(frame[name], rng.integers(2, 40), labels=False)
                frame[name] = "bin " + bins.astype(str)
            return table_problem(frame, y, self.dtype)
        if self.layout == "frame":
            return Problem(X, y, frame=pd.DataFrame(X).add_prefix("x"))
        return Problem(np.asfortranarray(X) if self.layout == "F" else X, y)


def draw_case(rng, call, min_size, max_size):
    """A case's size is its stored values times its classes less one."""

    def log_uniform(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(max(low, high))))))

    def choice(options):
        return options[rng.integers(len(options))]

    layout, trait = choice(LAYOUTS), choice(TRAITS)
    n_classes = 2 if trait == "rare" or rng.random() < 0.65 else log_uniform(3, 100)
    most_columns = 10_000 // n_classes
    if call in FUNCTIONS:
        layout, trait = choice(["C", "F"]), "plain"
        n_classes = log_uniform(3, 100) if call == "categorical_cross_entropy" else 2
    if call == "summary":  # what has an unpenalised optimum, in the forms that its peers read
        layout, trait = choice(["C", "F", "frame"]), choice(["plain", "sorted", "unscaled"])
        n_classes, most_columns = 2, 300
    n_columns = log_uniform(50, 50_000) if layout == "sparse" else log_uniform(2, most_columns)
    least_rows = max(100, 10 * n_classes, 30 * n_columns * (call == "summary"))
    row_size = max((SPARSE_DRAWS if layout == "sparse" else n_columns) * (n_classes - 1), 8)
    if layout == "categories":  # text, and the peers' encoding of it, take several times the memory
        row_size = 3 * (row_size + 30)
    row_size *= 20 if call in ("cv", "path") else 1
    rows = max(least_rows, min(min_size / row_size, MAX_ROWS)), min(max_size / row_size, MAX_ROWS)
    return Case(
        seed=int(rng.integers(2**31)),
        call=call,
        n_rows=max(log_uniform(*rows) for _ in range(2)),  # since large fits are the point
        n_columns=n_columns,
        n_classes=n_classes,
        dtype=choice(["float32", "float64"]),
        layout=layout,
        trait=trait,
        C=10.0 ** int(rng.integers(-4, 5)),
        string_labels=bool(rng.random() < 0.2),
        one_thread=bool(rng.random() < 0.2) and call != "cv",
    )


def draw_cases(seed, n_cases, min_size, max_size):
    """Every kind of call comes up once there are as many cases as `CALLS`."""
    rng = np.random.default_rng(seed)
    order = np.resize(rng.permutation(CALLS), n_cases).tolist()
    return [draw_case(rng, call, min_size, max_size) for call in order]
