"""`fit_batches` and `parquet_batches` reach the optimum of all rows in a few reads."""

import itertools
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from fastlogreg import LogisticRegression, parquet_batches
from fastlogreg.remote import parquet, reservoir
from fastlogreg.remote.stream import Stream
from tests.reference import Reference, gap, make_data


class Batches:
    """Cuts arrays into batches, and counts the reads."""

    def __init__(self, *arrays, size=500):
        self.arrays, self.size, self.n_reads = arrays, size, 0

    def __iter__(self):
        self.n_reads += 1
        for start in range(0, self.arrays[0].shape[0], self.size):
            yield tuple(array[start : start + self.size] for array in self.arrays)


@pytest.fixture
def small_sample(monkeypatch):
    """So that small data is sampled as large data is."""
    monkeypatch.setattr(reservoir, "MAX_BYTES", 60_000)


def make_table(n_rows=4000):
    """A frame sorted by a text column, its labels, and its one-hot encoding."""
    rng = np.random.default_rng(1)
    city = np.sort(rng.choice(["10", "a", "b", "c", "rare"], n_rows, p=[0.3, 0.3, 0.2, 0.19, 0.01]))
    frame = pd.DataFrame(
        {
            "city": city[::-1],
            "x": rng.normal(50, 10, n_rows),
            "kind": rng.choice(["u", "v"], n_rows),
            "n": rng.integers(5, size=n_rows),
        }
    )
    columns = [frame[name] if name in "xn" else pd.get_dummies(frame[name]) for name in frame]
    X = pd.concat(columns, axis=1).to_numpy(float)
    margins = (X - X.mean(axis=0)) @ (rng.normal(size=X.shape[1]) / X.std(axis=0).clip(1))
    return frame, np.where(margins > rng.logistic(size=n_rows), "yes", "no"), X


@pytest.mark.usefixtures("small_sample")
class TestOptimum:
    @pytest.mark.parametrize("n_classes", [2, 4])
    @pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csr_array])
    @pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0, "C": 0.01}, {"C": np.inf}])
    def test_rows_sorted_by_label(self, layout, n_classes, options):
        X, y = make_data(4000, 7, n_classes, raw=True, density=0.7)
        order = np.argsort(-y, kind="stable")
        weights = np.random.default_rng(0).integers(4, size=len(y))
        batches = [(layout(a), b, c) for a, b, c in Batches(X[order], y[order], weights[order])]
        model = LogisticRegression(**options).fit_batches(batches)
        assert gap(model, X, y, weights) < 1e-6

    @pytest.mark.parametrize("options", [{"fit_intercept": False}, {"tol": 1e-8}])
    def test_options(self, options):
        X, y = make_data(4000)
        model = LogisticRegression(penalty_factor=np.arange(7), C=0.01, **options)
        assert gap(model.fit_batches(Batches(X, y)), X, y) < 100 * model.tol**2 + 1e-13

    def test_balanced_class_weights_count_all_batches(self):
        X, y = make_data(4000, n_classes=3)
        order = np.argsort(y)
        model = LogisticRegression(class_weight="balanced").fit_batches(Batches(X[order], y[order]))
        assert gap(model, X, y, (len(y) / 3 / np.bincount(y))[y]) < 1e-6

    def test_offsets(self):
        X, y = make_data(4000)
        offset = np.random.default_rng(0).normal(size=len(y))
        model = LogisticRegression().fit_batches(Batches(X, y, np.ones(len(y)), offset))
        assert gap(model, X, y, offset=offset) < 1e-6
        assert model.uses_offset_

    def test_wide_lasso(self):
        X, y = make_data(600, 400, density=0.1)
        model = LogisticRegression(l1_ratio=1.0, C=0.5)
        assert gap(model.fit_batches(Batches(sparse.csr_array(X), y, size=200)), X, y) < 1e-6

    def test_empty_weightless_and_one_row_batches(self):
        X, y = make_data(3000)
        weights = (np.arange(len(y)) >= 2000) * 1.0
        cuts = [0, 0, 1, 2000, 2000, 2001, 3000, 3000]
        batches = [(X[a:b], y[a:b], weights[a:b]) for a, b in itertools.pairwise(cuts)]
        model = LogisticRegression().fit_batches([([], []), *batches])
        assert gap(model, X, y, weights) < 1e-6

    def test_a_stream_may_reuse_its_buffer_and_shuffle_within_batches(self):
        X, y = make_data(4000)
        rng, buffer = np.random.default_rng(0), np.empty((500, 7), np.float32)

        def batches():
            for rows, labels in Batches(X, y):
                order = rng.permutation(500)
                buffer[:] = rows[order]
                yield buffer, labels[order]

        model = LogisticRegression().fit_batches(batches)
        assert model.coef_.dtype == np.float32
        assert gap(model, X.astype(np.float32), y) < 1e-6

    def test_dtypes_may_differ(self):
        X, y = make_data(2000)
        X[:1000] = X[:1000].round()
        batches = [(X[:1000].astype(np.float32), y[:1000]), (X[1000:], y[1000:].astype(float))]
        model = LogisticRegression().fit_batches(batches)
        assert model.coef_.dtype == np.float64
        assert gap(model, X, y) < 1e-6

    @pytest.mark.parametrize("C", [1.0, np.inf])
    @pytest.mark.parametrize(
        "convert",
        [
            pd.DataFrame,
            lambda frame: frame.astype({"city": "category"}),
            pl.from_pandas,
            lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        ],
    )
    def test_levels_are_found_on_the_way(self, convert, C):
        frame, y, X = make_table()
        batches = [(convert(rows), labels) for rows, labels in Batches(frame, y)]
        model = LogisticRegression(C=C).fit_batches(batches)
        assert model.categories_ == {0: ["10", "a", "b", "c", "rare"], 2: ["u", "v"]}
        assert list(model.feature_names_in_) == list(frame)
        assert (model.coef_[0, [0, 6]] == 0).all() == (np.inf == C)
        assert gap(model, X, y) < 1e-6

    def test_categories_alone_with_missing_values(self):
        rng = np.random.default_rng(0)
        codes = np.sort(rng.integers(4, size=4000))
        y = codes / 2 - 1 > rng.logistic(size=4000)
        X = np.where(codes == 3, np.nan, codes)[:, None]
        model = LogisticRegression(categorical_features=[0]).fit_batches(Batches(X, y))
        assert model.categories_ == {0: [0, 1, 2, None]}
        assert gap(model, np.eye(4)[codes], y) < 1e-6

    def test_thread_count_changes_nothing(self):
        batches = Batches(*make_data(60_000), size=30_000)
        one, two = (LogisticRegression(n_threads=n).fit_batches(batches) for n in (1, 2))
        np.testing.assert_array_equal(one.coef_, two.coef_)


class TestReads:
    @pytest.mark.parametrize("by_label", [False, True])
    @pytest.mark.parametrize("options", [{}, {"rho": 0.8}, {"raw": True}])
    def test_at_most_four(self, options, by_label):
        X, y = make_data(300_000, 12, **options)
        order = np.argsort(y, kind="stable") if by_label else slice(None)
        batches = Batches(X[order].astype(np.float32), y[order], size=20_000)
        model = LogisticRegression().fit_batches(batches)
        assert batches.n_reads <= 4
        reference = Reference(batches.arrays[0], y[order])
        gradient, hessian = reference.derivatives(theta := reference.flatten(model))
        assert gradient @ np.linalg.solve(hessian, gradient) / 2 < 1e-6 * reference.value(theta)

    def test_the_sample_proves_a_corrected_step(self, monkeypatch):
        monkeypatch.setattr(reservoir, "MAX_BYTES", 1_000_000)
        batches = Batches(*make_data(200_000, 8), size=50_000)
        assert LogisticRegression().fit_batches(batches).converged_ and batches.n_reads == 3

    def test_common_columns_get_a_hessian(self, monkeypatch):
        monkeypatch.setattr(reservoir, "MAX_BYTES", 500_000)
        rng = np.random.default_rng(0)
        ids = rng.zipf(1.2, 30_000) % 9000  # nested fields make their columns correlate
        fields = np.c_[ids, 9000 + ids % 300, 9300 + ids % 60, 9360 + ids % 12, 9372 + ids % 3]
        X = sparse.csr_array((np.ones(fields.size), fields.ravel(), np.arange(30_001) * 5))
        y = X @ rng.normal(0, 0.5, X.shape[1]) + rng.logistic(size=30_000) > 0
        batches = Batches(X, y, size=15_000)
        model, expected = LogisticRegression().fit_batches(batches), LogisticRegression().fit(X, y)
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=0.01)
        assert batches.n_reads <= 20

    def test_rare_events(self):
        X = np.repeat([0.0, 1.0], [100_005, 100_020])[:, None]
        y = np.repeat([1, 0, 0, 1], [5, 100_000, 100_000, 20])
        batches = Batches(X, y, size=10_000)
        model = LogisticRegression().fit_batches(batches)
        assert model.coef_[0, 0] == pytest.approx(1.12536, abs=2e-3)
        assert model.intercept_[0] == pytest.approx(-9.70048, abs=2e-3)
        assert batches.n_reads <= 4

    @pytest.mark.usefixtures("small_sample")
    def test_the_sample_is_bounded_and_keeps_what_is_rare(self):
        rng, rows = np.random.default_rng(0), np.arange(50_000)
        frame = pd.DataFrame({"row": rows * 1.0, "level": np.where(rows % 5000, "usual", "rare")})
        y = np.where(rows % 9001 == 7, 2, rng.integers(2, size=len(rows)))
        stream = Stream(Batches(frame, y, rows % 3 > 0, size=2000), 1)
        sample = LogisticRegression()._read(stream, None, None, None, False).source.at_hand
        kept = sample.matrix.numeric_rows(slice(None))[:, 0]
        assert 500 < len(kept) < 2000
        assert (kept % 3 > 0).all()
        assert set(rows[((y == 2) | (rows % 5000 == 0)) & (rows % 3 > 0)]) <= set(kept)
        assert np.average(kept, weights=sample.targets.weights) == pytest.approx(25_000, rel=0.08)


class TestRefusals:
    X, y = make_data(1500)

    def batches(self):
        return list(Batches(self.X.copy(), self.y.copy(), np.ones(1500)))

    def test_one_shot_iterator_is_left_unread(self):
        iterator = iter(self.batches())
        with pytest.raises(TypeError, match="partial_fit"):
            LogisticRegression().fit_batches(iterator)
        assert len(list(iterator)) == 3

    def test_function_that_returns_one_iterator(self):
        iterator = iter(self.batches())
        with pytest.raises(ValueError, match="partial_fit"):
            LogisticRegression().fit_batches(lambda: iterator)

    def test_sgd(self):
        batches = Batches(self.X, self.y)
        with pytest.raises(ValueError, match="partial_fit"):
            LogisticRegression(solver="sgd").fit_batches(batches)
        assert batches.n_reads == 0

    @pytest.mark.parametrize(
        ("batches", "message"),
        [
            (None, "re-iterable"),
            ("a.parquet", "parquet_batches"),
            (X, "re-iterable"),
            ((X, y), r"batch 0: A batch must be \(X, y\)"),
            ([], "no rows"),
            ([(X[:0], y[:0])], "no rows"),
            ([(X, 0 * y), (X, 0 * y)], "only one class"),
            ([(X, y, 0 * y)], "all weights are zero"),
            ([(X, y, None, X[:, :2])], "offset has 2 values"),
        ],
    )
    def test_bad_stream(self, batches, message):
        with pytest.raises((TypeError, ValueError), match=message):
            LogisticRegression().fit_batches(batches)

    @pytest.mark.parametrize(
        ("bad", "message"),
        [
            ((np.where(X[4, 2] == X, np.nan, X), y), "NaN at row 4, column 2"),
            ((np.where(X[4, 2] == X, np.inf, X), y, 0 * y), "infinity at row 4, column 2"),
            ((X[:, 1:], y), "6 features"),
            ((X, y[1:]), "inconsistent numbers"),
            ((X, None), "y is None"),
            ((X[:0], None), "0 sample"),
            ((X, y + 0.5), "continuous"),
            ((X, y.astype(str)), "text labels"),
            ((X, y, -y), "not negative"),
            ((X, y, None, y), "offset"),
            ((sparse.csr_array(X), y), "sparse"),
            ((X,), "length 1"),
        ],
    )
    def test_bad_batch_is_named(self, bad, message):
        with pytest.raises((TypeError, ValueError), match=f"batch 3: .*{message}"):
            LogisticRegression().fit_batches([*self.batches(), bad])

    @pytest.mark.parametrize(
        "change",
        [
            lambda b: b[2][0].__setitem__((5, 3), 9.0),
            lambda b: b[2][0].__imul__(2),
            lambda b: b[2][1].__setitem__(slice(None), b[2][1][::-1].copy()),
            lambda b: b[2][1].__setitem__(0, 7),
            lambda b: b[2][2].__imul__(2),
            lambda b: b.__setitem__(2, tuple(array[1:] for array in b[2])),
            lambda b: b.pop(),
        ],
    )
    def test_change_between_reads(self, change):
        model = LogisticRegression().fit(self.X, self.y)
        before, later = pickle.dumps(model), self.batches()
        change(later)
        reads = iter([self.batches(), later])
        with pytest.raises(ValueError, match=r"(?=.*batch 2\b).*changed between reads"):
            model.fit_batches(lambda: next(reads))
        assert pickle.dumps(model) == before

    def test_extra_batch(self):
        reads = iter([self.batches(), 2 * self.batches()])
        with pytest.raises(ValueError, match="batch 3: The data changed"):
            LogisticRegression().fit_batches(lambda: next(reads))

    def test_changed_level(self):
        frame, y, _ = make_table()
        reads = iter([[(frame, y)], [(frame.replace("b", "c"), y)]])
        with pytest.raises(ValueError, match="batch 0: The data changed"):
            LogisticRegression().fit_batches(lambda: next(reads))


class TestParquet:
    def test_file_with_text_weights_and_a_saved_index(self, tmp_path, monkeypatch):
        monkeypatch.setattr(parquet, "BATCH_VALUES", 3000)
        frame, y, X = make_table()
        weights = np.arange(len(y)) % 3
        table = frame.assign(late=y, w=weights).set_axis(np.arange(len(y)) ** 2)
        table.to_parquet(tmp_path / "a.parquet", row_group_size=1500)
        batches = parquet_batches(tmp_path / "a.parquet", target="late", weight="w")
        assert max(len(labels) for _, labels, _ in batches) <= 500
        model = LogisticRegression().fit_batches(batches)
        assert list(model.feature_names_in_) == list(frame)
        assert list(model.classes_) == ["no", "yes"]
        assert gap(model, X, y, weights) < 1e-6

    def test_folder_partitioned_by_a_feature_and_by_the_label(self, tmp_path):
        frame, y, X = make_table()
        frame.assign(target=y).to_parquet(tmp_path, partition_cols=["kind", "target"])
        model = LogisticRegression().fit_batches(parquet_batches(tmp_path, columns=["x", "kind"]))
        assert gap(model, X[:, 5:8], y) < 1e-6

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"target": "z"}, "no column 'z'"),
            ({"target": "y", "weight": "z"}, "no column 'z'"),
            ({"target": "y", "columns": ["x", "y"]}, "not the target"),
            ({"target": "y", "columns": []}, "some features"),
        ],
    )
    def test_bad_columns(self, tmp_path, options, message):
        pq.write_table(pa.table({"x": [1.0, 2.0], "y": [0, 1]}), tmp_path / "a.parquet")
        with pytest.raises(ValueError, match=message):
            parquet_batches(tmp_path, **options)

    def test_empty_folder(self, tmp_path):
        with pytest.raises(ValueError, match="no Parquet files"):
            parquet_batches(tmp_path)

    @pytest.mark.parametrize("labels", [[0, None, 1], ["a", None, "b"]])
    def test_missing_label_is_named_and_the_reader_stops(self, tmp_path, labels):
        pq.write_table(pa.table({"x": [1.0, 2, 3], "target": labels}), tmp_path / "a.parquet")
        before = threading.active_count()
        with pytest.raises(ValueError, match=r"batch 0: .*row 1"):
            LogisticRegression().fit_batches(parquet_batches(tmp_path))
        assert threading.active_count() <= before

    def test_missing_pyarrow_names_the_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "pyarrow", None)
        with pytest.raises(ImportError, match=r"fastlogreg\[parquet\]"):
            parquet_batches("a.parquet")


def test_other_input_does_not_import_dask():
    program = """
import sys, numpy as np, fastlogreg
X, y = np.arange(4.0)[:, None], [0, 1, 0, 1]
fastlogreg.LogisticRegression().fit(X, y).fit_batches([(X, y)]).predict(X)
assert "dask" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
