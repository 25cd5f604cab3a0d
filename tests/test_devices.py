"""X on a device: array-api-strict's pretended ones, which NumPy cannot view, and PyTorch's CPU."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from fastlogreg import (
    LogisticRegression,
    LogisticRegressionCV,
    SeparationWarning,
    devices,
    logistic_regression_path,
    loss_and_gradient,
)
from fastlogreg.devices import Place, to_host
from fastlogreg.objective.function import Objective
from fastlogreg.solvers import planning
from fastlogreg.sources import device_matrix
from fastlogreg.sources.array_block import ArrayBlock
from fastlogreg.sources.device_block import DeviceBlock
from fastlogreg.sources.device_matrix import DeviceMatrix
from fastlogreg.sources.matrices import FLOAT32, FLOAT64, RowMatrix
from fastlogreg.sources.source import Detail, Request
from tests.interpreter import python
from tests.reference import gap, make_data
from tests.test_contract import PENALTIES
from tests.test_properties import fit, problems

strict = pytest.importorskip("array_api_strict")
WIDE, NARROW = (Place(strict, strict.Device(name)) for name in ("device1", "no_float64"))


@pytest.fixture(params=["float64 device", "float32 device", "torch"])
def place(request, monkeypatch):
    if request.param != "torch":
        return WIDE if request.param == "float64 device" else NARROW
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available():
        return Place.of(torch.zeros(1, device="cuda"))
    monkeypatch.setattr(devices, "HOST_MEMORY", ())
    return Place.of(torch.zeros(1))


@pytest.fixture
def crossings(monkeypatch):
    """The size of each array that goes to or from a device."""
    sizes, from_dlpack, put = [], np.from_dlpack, Place.put

    def counted(function, position):
        def wrapper(*arguments, **options):
            sizes.append(math.prod(arguments[position].shape))
            return function(*arguments, **options)

        return wrapper

    monkeypatch.setattr(np, "from_dlpack", counted(from_dlpack, 0))
    monkeypatch.setattr(Place, "put", counted(put, 1))
    return sizes


@pytest.fixture
def rows_read(monkeypatch):
    """How many rows of X each read by the host takes."""
    counts, read = [], DeviceMatrix.numeric_rows

    def counted(self, rows):
        counts.append(len(values := read(self, rows)))
        return values

    monkeypatch.setattr(DeviceMatrix, "numeric_rows", counted)
    return counts


def data(n_rows, n_columns, n_classes, **options):
    X, y = make_data(n_rows, n_columns, n_classes, **options)
    return X.astype(np.float32), y.astype(np.int32)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("rows", ["all", "sample", "counts"])
def test_sums_are_those_of_the_host(place, n_classes, precision, rows, monkeypatch):
    monkeypatch.setattr(device_matrix, "CHUNK", 1)  # a long tile at a time
    X, y = data(2900, 7, n_classes, raw=True)
    rng, n_scores = np.random.default_rng(0), 1 if n_classes == 2 else n_classes
    labels = rng.random((len(y), n_classes)) if rows == "counts" else y.astype(np.uint8)
    options = {"weights": rng.random(len(y)), "offsets": rng.normal(size=(len(y), n_scores))}
    blocks = [
        kind(matrix, labels, np.ones(n_classes), **options).select(np.arange(1, 7))
        for kind, matrix in [(ArrayBlock, RowMatrix(X)), (DeviceBlock, DeviceMatrix(place.put(X)))]
    ]
    blocks = [block.sample(1300) if rows == "sample" else block for block in blocks]
    centre = blocks[0].centre()
    at, direction = rng.normal(size=(2, 7, n_scores)) / np.append(1, X[:, 1:].std(0))[:, None] / 3
    requests = [Request(at, centre, precision, detail) for detail in Detail]
    for request in [*requests, Request(at, centre, precision, direction=direction)]:
        expected, found = (vars(block.sums(request)) for block in blocks)
        for name, value in expected.items():
            assert (value is None) == (found[name] is None)
            if value is not None:
                tolerance = 50 * np.finfo(precision).eps * np.max(np.abs(value))
                np.testing.assert_allclose(found[name], value, atol=tolerance, rtol=0)
    np.testing.assert_allclose(*(block.margins(at, centre) for block in blocks), atol=1e-12)


@pytest.mark.parametrize("detail", Detail, ids=lambda detail: detail.name)
def test_a_pass_holds_no_array_beyond_its_budget(detail, monkeypatch):
    monkeypatch.setattr(device_matrix, "CHUNK", 300_000)
    X, y = data(40_000, 20, 4)
    block = DeviceBlock(DeviceMatrix(WIDE.put(X)), y.astype(np.uint8), np.ones(4))
    sizes, kind = [], type(WIDE.put(y))
    make = kind._new.__func__

    def noted(cls, array, *arguments, **options):
        sizes.append(np.size(array))
        return make(cls, array, *arguments, **options)

    monkeypatch.setattr(kind, "_new", classmethod(noted))
    block.sums(Request(np.zeros((21, 4)), np.ones(20), FLOAT64, detail))
    assert max(sizes) < device_matrix.CHUNK / 2


def test_only_columns_far_from_zero_cost_a_centred_copy():
    X, _ = data(500, 3, 2)
    assert not DeviceMatrix(WIDE.put(X + 1)).centre().any()
    assert DeviceMatrix(WIDE.put(X + 100 * np.eye(3)[1])).centre()[1] == pytest.approx(100, abs=1)


def test_tiles_are_added_as_in_float64(place):
    """The first tile dwarfs the rest, so float32 would lose each of them."""
    X = np.ones((256 * 33, 1), np.float32)
    X[:256] = 2**26
    block = DeviceBlock(DeviceMatrix(place.put(X)), np.zeros(len(X), np.uint8), np.ones(2))
    sums = block.sums(Request(np.zeros((2, 1)), np.zeros(1), FLOAT32))
    assert sums.gradient[1, 0] / sums.weight == pytest.approx(X.mean(dtype=float) / 2, rel=1e-12)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("extras", [False, True])
def test_gap(place, n_classes, penalty, extras, rows_read):
    X, y = data(2500, 9, n_classes, raw=True, density=0.6)
    rng, more = np.random.default_rng(1), {}
    if extras:
        more["sample_weight"] = rng.integers(0, 50, len(y)).astype(np.float32)
        more["offset"] = rng.normal(size=(len(y), n_classes)[: n_classes // 2]).astype(np.float32)
    model = LogisticRegression(**PENALTIES[penalty])
    model.fit(place.put(X), place.put(y), **{name: place.put(v) for name, v in more.items()})
    assert gap(model, X, y, more.get("sample_weight"), offset=more.get("offset")) <= model.gap_
    assert model.gap_ <= 1e-6 and model.coef_.dtype == FLOAT32
    # Softmax with L1 turns to float64 here, and must find it on the host if the device lacks it.
    assert sum(rows_read) <= 31 or (place is NARROW and model.l1_ratio and n_classes > 2)


@pytest.mark.parametrize("detail", [Detail.MEANS, Detail.POOLED, Detail.CLASSES], ids=str)
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_matrix_free_steps(place, detail, n_classes, fit_intercept, monkeypatch):
    if n_classes == 2 and detail == Detail.CLASSES:
        pytest.skip("Two classes have one block.")
    monkeypatch.setattr(planning.costs, "DEVICE_STEP_COST", 0)
    monkeypatch.setattr(planning, "_kinds", lambda _: (detail,))
    X, y = data(600, 30, n_classes, rho=0.9)
    model = LogisticRegression(C=10, fit_intercept=fit_intercept).fit(place.put(X), y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6


@settings(max_examples=settings.default.max_examples // 2)
@given(problems(widest_scale=4), st.sampled_from([Detail.MEANS, Detail.POOLED, Detail.HESSIAN]))
def test_every_fit_is_proved_from_any_first_model(problem, detail):
    X, y, weights, options = problem
    first_plan = planning.first_plan

    def forced(objective):
        plan = first_plan(objective)
        return plan._replace(detail=detail) if objective.penalty.is_smooth else plan

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning.costs, "DEVICE_STEP_COST", 0)
        patch.setattr(planning, "first_plan", forced)
        model = fit(WIDE.put(X), y, weights, options)
    assert model.gap_ == np.inf or gap(model, X, y, weights) <= model.gap_


@pytest.mark.parametrize("detail", [Detail.MEANS, Detail.POOLED], ids=str)
def test_an_iteration_moves_only_a_few_numbers(detail, crossings, monkeypatch):
    monkeypatch.setattr(planning, "_kinds", lambda _: (detail,))
    X, y = data(500, 100, 160, rho=0.9)
    y[:160] = np.arange(160)
    passes, means = [], Objective.means

    def noted(self, at, detail, direction=None):
        passes.append((detail, direction is not None, max(crossings, default=0)))
        crossings.clear()
        return means(self, at, detail, direction)

    monkeypatch.setattr(Objective, "means", noted)
    model = LogisticRegression(C=30).fit(WIDE.put(X), y)
    assert model.converged_
    # Only making a model, and the proof at the end, move arrays of the coefficients' size.
    moves = [
        (is_product, largest)
        for (detail, is_product, _), (_, _, largest) in itertools.pairwise(passes[:-3])
        if detail == Detail.GRADIENT
    ]
    assert {is_product for is_product, _ in moves} == {False, True} and len(moves) > 30
    assert max(largest for _, largest in moves) <= 160


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_samples_working_sets_and_chunks(place, l1_ratio, monkeypatch, rows_read):
    monkeypatch.setattr(device_matrix, "CHUNK", 1 << 19)
    for shape in (60_000, 5), (80, 400):
        X, y = data(*shape, 2, raw=True)
        order = np.argsort(y, kind="stable")
        model = LogisticRegression(C=0.1, l1_ratio=l1_ratio)
        model.fit(place.put(X[order]), place.put(y[order]))
        assert gap(model, X, y) <= model.gap_ <= 1e-6
    assert sum(rows_read) <= 62 or place is NARROW


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int32, bool])
def test_predictions_keep_the_digits_of_a_timestamp(place, dtype):
    X, y = data(400, 4, 3)
    X = (9 * X).astype(dtype) if dtype is not bool else X > 0
    if dtype == np.float32:
        X[:, 0] = 1.7e9 + 1e5 * X[:, 0]
    model = LogisticRegression().fit(place.put(X), y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6
    for method in "decision_function", "predict_proba", "predict_log_proba", "predict":
        found, expected = (getattr(model, method)(rows) for rows in (place.put(X), X))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_and_gradients_in_torch(name, monkeypatch, rows_read):
    torch = pytest.importorskip("torch")
    X, y = data(3000, 6, 3)
    tensor = torch.from_numpy(X).to(getattr(torch, name)).requires_grad_()
    for host_memory in devices.HOST_MEMORY, ():
        assert not rows_read  # a CPU tensor is NumPy's to read
        monkeypatch.setattr(devices, "HOST_MEMORY", host_memory)
        model = LogisticRegression().fit(tensor, torch.from_numpy(y))
        assert gap(model, tensor.detach().float().numpy(), y) <= model.gap_ <= 1e-6
        assert model.predict_proba(tensor).dtype == FLOAT32
    assert rows_read


def test_products_that_round_their_factors_are_not_trusted(monkeypatch):
    kind = type(WIDE.put(np.zeros(1)))
    multiply = kind.__matmul__

    def rounding(*factors):
        if factors[0].dtype == strict.float32:
            factors = [WIDE.put(to_host(each).astype(np.float16), FLOAT32) for each in factors]
        return multiply(*factors)

    monkeypatch.setattr(kind, "__matmul__", rounding)
    X, y = data(500, 4, 2)
    assert DeviceMatrix(WIDE.put(X)).precision == FLOAT64
    model = LogisticRegression().fit(WIDE.put(X), y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6


@pytest.mark.parametrize("scoring", ["auto", "roc_auc_ovr"])
def test_cross_validation(place, scoring, rows_read):
    X, y = data(600, 5, 3, raw=True)
    search = LogisticRegressionCV(Cs=3, cv=3, scoring=scoring, use_legacy_attributes=False)
    expected = clone(search).fit(X, y)
    search.fit(place.put(X), place.put(y))
    np.testing.assert_allclose(search.scores_, expected.scores_, atol=1e-3)
    assert search.C_ == expected.C_ and search.converged_ and max(rows_read) <= 31
    assert search.score(place.put(X), place.put(y)) == pytest.approx(expected.score(X, y), abs=1e-3)


@pytest.mark.parametrize("refit", [True, False])
def test_a_search_keeps_float32_unless_it_is_too_coarse(refit):
    X, y = data(300, 3, 2)
    search = LogisticRegressionCV(Cs=[1], cv=2, refit=refit)
    assert search.fit(WIDE.put(X), y).coef_.dtype == FLOAT32
    far = np.float32(X * 64 + [2**26, 0, 0])
    found, expected = (search.fit(rows, y).predict_proba(far) for rows in (WIDE.put(far), far))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_everything_else_agrees_with_the_host(place):
    X, y = data(300, 4, 2)

    def results(X, y):
        unpenalised = LogisticRegression(C=np.inf, tol=1e-7).fit(X, y)
        counts = np.eye(2, dtype=np.float32)[to_host(y)] + 1
        return [
            unpenalised.coef_,
            unpenalised.summary(X, y, cov_type="HC0").std_err,
            LogisticRegression(lower_bounds=0.1, standardize=True).fit(X, y).coef_,
            LogisticRegression(firth=True).fit(X, y).coef_,
            LogisticRegression().fit_counts(X, devices.beside(counts, X)).coef_,
            LogisticRegression(solver="sgd", tol=1e-8).fit(X, y).coef_,
            LogisticRegression(solver="sgd", random_state=0).partial_fit(X, y, [0, 1]).coef_,
            LogisticRegression().fit_batches([(X, y)]).coef_,
            logistic_regression_path(X, y, Cs=3, l1_ratio=1).coefs,
            loss_and_gradient(X, y, np.ones(4))[1],
            pickle.loads(pickle.dumps(unpenalised)).predict_proba(X),
        ]

    for found, expected in zip(results(place.put(X), place.put(y)), results(X, y), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_bad_input(place):
    X, y = data(3000, 3, 2)
    bad = X.copy()
    bad[2077, 1] = np.nan
    model = LogisticRegression().fit(place.put(X), y)
    for call in lambda X: model.fit(X, y), model.predict:
        with pytest.raises(ValueError, match="NaN at row 2077, column 1"):
            call(place.put(bad))
    with pytest.raises(ValueError, match="row 2077"):
        model.fit(place.put(X), place.put(0 * bad[:, 1] + y, FLOAT32))
    with pytest.raises(ValueError, match="continuous"):
        model.fit(place.put(X), place.put(X[:, 0]))
    with pytest.raises(ValueError, match="2D"):
        model.fit(place.put(X[:, 0]), y)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(place.put(X[:, :2]))
    with pytest.raises(TypeError, match="device"):
        LogisticRegression(categorical_features=[0]).fit(place.put(X), y)
    with pytest.raises(TypeError, match="device"):
        LogisticRegression(solver="sgd", learning_rate=0.1).fit(place.put(X), y)
    with pytest.warns(SeparationWarning, match="x0"):
        LogisticRegression(C=np.inf).fit(place.put(X), X[:, 0] > 0)


def test_results_follow_x_under_dispatch():
    """SciPy must be told before it is imported."""
    code = """
import numpy as np, pytest, sklearn
from fastlogreg import LogisticRegression
from tests.test_devices import NARROW, WIDE, Place, data, to_host
X, y = data(200, 3, 3)
sklearn.set_config(array_api_dispatch=True)
model = LogisticRegression(C=np.inf).fit(WIDE.put(X), NARROW.put(y))
results = model.coef_, model.n_iter_, model.predict(WIDE.put(X)), model.predict_proba(WIDE.put(X))
assert {Place.of(result) for result in results} == {WIDE} and Place.of(model.classes_) == NARROW
assert model.summary(WIDE.put(X), y).std_err.size and model.contributions(WIDE.put(X)).size
assert isinstance(model.to_sklearn().coef_, np.ndarray)
with pytest.raises(ValueError, match="NaN"):
    model.fit(X * np.nan, y)
assert Place.of(model.coef_) == WIDE and isinstance(model.fit(X, y).coef_, np.ndarray)
assert Place.of(model.predict(WIDE.put(X))) == WIDE
stream = LogisticRegression(solver="sgd")
for _ in range(2):
    stream.partial_fit(WIDE.put(X), WIDE.put(y), WIDE.put(np.arange(3)))
assert Place.of(stream.coef_) == Place.of(stream.classes_) == WIDE
"""
    python("-c", code, SCIPY_ARRAY_API="1")
