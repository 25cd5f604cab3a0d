"""Draws varied cases that nobody has tuned on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench import synthetic
from bench.problem import Problem
from bench.real_data import table_problem

PREDICTIONS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
CALLS = ["fit"] * 21 + ["cv", "sgd_epoch", "partial_fit", *PREDICTIONS]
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
        if self.call == "cv":
            grid = self.C * np.logspace(-2, 2, 5)
            return replace(problem, l1_ratio=0.0, task="cv", Cs=grid, fingerprint="")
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


SPARSE_DRAWS = 30


def draw_case(rng, max_size):
    def log_uniform(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))

    def choice(options):
        return options[rng.integers(len(options))]

    call, layout, trait = choice(CALLS), choice(LAYOUTS), choice(TRAITS)
    n_classes = 2 if trait == "rare" or rng.random() < 0.65 else log_uniform(3, 100)
    n_columns = (
        log_uniform(50, 50_000) if layout == "sparse" else log_uniform(2, 5000 // n_classes * 2)
    )
    row_size = (SPARSE_DRAWS if layout == "sparse" else n_columns) * (n_classes - 1)
    most_rows = max_size / max(row_size, 8) / (20 if call == "cv" else 1)
    least_rows = max(100, 10 * n_classes)
    # The larger of two draws, since large fits are the point.
    n_rows = max(log_uniform(least_rows, max(least_rows, most_rows)) for _ in range(2))
    return Case(
        seed=int(rng.integers(2**31)),
        call=call,
        n_rows=n_rows,
        n_columns=n_columns,
        n_classes=n_classes,
        dtype=choice(["float32", "float64"]),
        layout=layout,
        trait=trait,
        C=10.0 ** int(rng.integers(-4, 5)),
        string_labels=bool(rng.random() < 0.2),
        one_thread=bool(rng.random() < 0.2) and call != "cv",
    )


def draw_cases(seed, n_cases, max_size):
    rng = np.random.default_rng(seed)
    return [draw_case(rng, max_size) for _ in range(n_cases)]
