"""The line search, the factors, the penalty and the certificate, each by itself."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from fastlogreg.objective.function import Meter, Objective
from fastlogreg.objective.penalty import elastic_net
from fastlogreg.solvers import curvature, exact
from fastlogreg.solvers.history import History
from fastlogreg.solvers.line_search import line_search, rounding
from fastlogreg.solvers.linear import Factor, completed, conjugate_residuals
from fastlogreg.solvers.planning import Plan, correcting_sample
from fastlogreg.solvers.stopping import certify
from fastlogreg.solvers.stopping.rounding import Rounding
from fastlogreg.solvers.truncated import Truncated
from fastlogreg.sources.block import Block
from fastlogreg.sources.matrices import RowMatrix
from fastlogreg.sources.source import Detail
from tests.reference import Reference, make_data

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the solver's loop hides them
KINDS = [(0, 0), (0, 1), (1, 0), (0.5, 0.5)]  # of L1 and L2


def objective_of(X, y, l1=0.0, l2=1.0):
    block = Block(RowMatrix(X), y.astype(np.uint8), np.bincount(y).astype(float))
    weights = np.r_[0, np.ones(X.shape[1])][:, None] / len(y)
    return Objective.of(block, elastic_net(l1 * weights, l2 * weights), True)


def optimum_of(near, X, y, l1, l2):
    """The least value, by the reference."""
    C, ratio = (1 / (l1 + l2), l1 / (l1 + l2)) if l1 + l2 else (np.inf, 0)
    reference = Reference(X, y, C=C, l1_ratio=ratio)
    start = np.c_[near[1:].T, near[0] + reference.centre @ near[1:]].ravel()
    return reference.value(reference.optimum(start)) / len(y)


class TestLineSearch:
    def search(self, point, step, stretch=False):
        return line_search(point, step, Detail.GRADIENT, rounding(point), stretch)

    def start(self, X, y, **options):
        objective = objective_of(X, y, **options)
        return objective.evaluate(np.zeros(objective.shape))

    def test_a_good_step_takes_one_pass(self):
        point = self.start(*make_data())
        new, length = self.search(point, -point.gradient)
        assert length == 1 and new.value < point.value and point.objective.n_passes == 2

    @pytest.mark.parametrize("scale", [1e2, 1e8, 1e16])
    def test_a_long_step_is_cut_to_a_fall(self, scale):
        point = self.start(*make_data())
        new, length = self.search(point, -scale * point.gradient)
        assert 0.3 < scale * length < 30 and new.value < point.value

    def test_an_uphill_step_is_refused_at_no_cost(self):
        point = self.start(*make_data())
        assert self.search(point, point.gradient)[0] is None and point.objective.n_passes == 1

    def test_it_goes_up_to_an_outlier(self):
        X, y = make_data(n_columns=1)
        y = y if X[y == 1].mean() > 0 else 1 - y
        X[np.argmin(y)] = 1e12
        objective = objective_of(X, y)
        point = objective.evaluate(np.array([[0.0], [-1e-3]]))
        new, _ = self.search(point, np.array([[0.0], [1.0]]))
        assert abs(new.coefficients[1, 0]) < 1e-10

    def test_a_step_is_stretched_where_the_loss_falls_exponentially(self):
        X, y = np.array([[-1.0], [1.0]]), np.array([0, 1])
        point = objective_of(X, y, l2=0).evaluate(np.array([[5.0], [5.0]]))
        step = np.array([[1.0], [1.0]])
        assert self.search(point, step)[1] == 1 < self.search(point, step, stretch=True)[1]


class TestLinearSolves:
    @pytest.mark.parametrize("n_scores", [1, 3])
    def test_a_factor_with_a_category_eliminated(self, n_scores):
        rng = np.random.default_rng(0)
        X = np.c_[np.ones(200), rng.normal(size=(200, 2)), np.eye(4)[rng.integers(0, 4, 200)]]
        roots = rng.normal(size=(200, n_scores, n_scores))
        hessian = np.einsum("ia,ib,ikm,ilm->akbl", X, X, roots, roots).reshape(7 * n_scores, -1)
        top, ridge, right = hessian[: 3 * n_scores], *rng.random((2, 7 * n_scores))
        np.testing.assert_allclose(completed(top, n_scores), hessian, atol=1e-12)
        expected = np.linalg.solve(hessian + np.diag(ridge), right)
        np.testing.assert_allclose(Factor(top, ridge, 0, n_scores).solve(right), expected, 1e-8)

    def test_a_singular_factor_splits_evenly_and_says_so(self):
        factor = Factor(np.ones((2, 2)), np.zeros(2), 1e-10)
        np.testing.assert_allclose(factor.solve(np.ones(2)), 0.5, 1e-5)
        assert factor.is_singular(1) and not Factor(np.eye(2), np.zeros(2), 1e-10).is_singular(1)

    def test_an_indefinite_matrix_gets_more_damping(self):
        assert Factor(np.array([[1, 1.001], [1.001, 1]]), np.zeros(2), 1e-10).damping > 1e-3

    def test_conjugate_residuals_on_a_singular_system_with_no_solution(self):
        diagonal, right = np.r_[0, np.arange(1.0, 9)], np.r_[1e-3, np.ones(8)]
        solution = conjugate_residuals(lambda v: diagonal * v, lambda v: v.copy(), right, 1e-30)
        np.testing.assert_allclose(solution[1:], 1 / diagonal[1:], 1e-6)
        assert abs(solution[0]) < 1


@pytest.mark.parametrize(("l1", "l2"), KINDS[1:])
class TestPenalty:
    w = np.array([[0.0, 1.5, -0.7, 0.0, 0.0]]).T
    gradient = np.array([[0.2, -0.9, 0.1, -3.0, 1.2]]).T

    def penalty(self, l1, l2):
        return elastic_net(np.full((5, 1), float(l1)), np.full((5, 1), float(l2)))

    def test_prox_is_a_minimum(self, l1, l2):
        found = self.penalty(l1, l2).prox(self.gradient, 0.4)
        for value, start in zip(found[:, 0], self.gradient[:, 0], strict=True):
            best = minimize_scalar(lambda w, v=start: (w - v) ** 2 / 0.8 + l1 * abs(w), tol=1e-12)
            assert value == pytest.approx(best.x, abs=1e-6)

    def test_slope_is_a_one_sided_derivative(self, l1, l2):
        penalty, step = self.penalty(l1, l2), np.array([[1.0, -1, 2, -3, 0]]).T
        rise = (penalty.value(self.w + 1e-8 * step) - penalty.value(self.w)) / 1e-8
        assert penalty.slope(self.w, l2 * self.w, step) == pytest.approx(rise, abs=1e-5)

    def test_violation_gives_the_steepest_descent(self, l1, l2):
        penalty = self.penalty(l1, l2)
        violation = penalty.violation(self.w, self.gradient)
        assert penalty.slope(self.w, self.gradient, -violation) == pytest.approx(
            -np.sum(violation**2)
        )
        ends = [abs(penalty.violation(self.w, self.gradient + error)) for error in (-0.5, 0.5)]
        worst = penalty.worst_violation(self.w, self.gradient, np.full((5, 1), 0.5))
        np.testing.assert_allclose(worst, np.maximum(*ends))

    def test_conjugate_gap_bounds_the_conjugate_found_by_search(self, l1, l2):
        penalty, v = self.penalty(l1, l2), self.gradient / (1 if l2 else 4)
        grid = np.linspace(-20, 20, 400_001)
        conjugate = np.max(-v * grid - l1 * abs(grid) - l2 * grid**2 / 2, axis=1).sum()
        expected = penalty.value(self.w) + conjugate + np.vdot(v, self.w)
        near = penalty.prox(-v, 1) / l2 if l2 else 0 * v  # where the conjugate is attained
        with np.errstate(all="ignore"):
            tight = penalty.conjugate_gap(self.w, near, v + l2 * near, 0 * v, 10.0)
            left = abs(penalty.violation(self.w, v + l2 * self.w))
            loose = penalty.conjugate_gap(self.w, self.w, v + l2 * self.w, left, 10.0)
        assert tight == pytest.approx(expected, abs=1e-6) and loose >= expected - 1e-6


@pytest.mark.parametrize(("l1", "l2"), KINDS)
@pytest.mark.parametrize("n_classes", [2, 3])
class TestCertificate:
    def near_optimum(self, l1, l2, n_classes, n_rows, distance):
        X, y = make_data(n_rows, 5, n_classes, raw=True)
        objective = objective_of(X, y, l1, l2)
        best = exact.solve(objective, None, 1e-12, 100).point.coefficients
        noise = np.random.default_rng(0).normal(size=best.shape) * (best != 0)
        moved = objective.penalty.balance(
            best + distance * noise / np.r_[1, X.std(axis=0)][:, None]
        )
        point = objective.evaluate(moved)
        return point, point.value - optimum_of(objective.uncentred(best), X, y, l1, l2)

    @pytest.mark.parametrize("distance", [1e-2, 1e-4])
    def test_all_rows_give_a_tight_bound(self, l1, l2, n_classes, distance):
        point, excess = self.near_optimum(l1, l2, n_classes, 3000, distance)
        _, model = curvature.build(point, Plan(Detail.HESSIAN, 3000))
        assert excess <= certify(point, model, 2 * excess).excess <= 1.3 * excess

    def test_a_sample_gives_a_bound_in_a_part_of_a_pass(self, l1, l2, n_classes):
        point, excess = self.near_optimum(l1, l2, n_classes, 100_000, 1e-4)
        point, model = curvature.build(point.with_squares(), Plan(Detail.HESSIAN, 3000))
        point.objective.meter.rows = 0
        assert excess <= certify(point, model, 12 * excess).excess <= 12 * excess
        assert point.objective.n_passes < 0.5

    @pytest.mark.parametrize("scale", [0, 0.5, 0.9, 3])
    def test_a_model_from_elsewhere_proves_nothing_false(self, l1, l2, n_classes, scale):
        point, excess = self.near_optimum(l1, l2, n_classes, 3000, 1e-3)
        elsewhere = point.objective.evaluate(scale * point.coefficients)
        for detail in Detail.MEANS, Detail.HESSIAN:
            _, model = curvature.build(elsewhere, Plan(detail, 500))
            for allowed in excess / 10, 10 * excess, 1e4 * excess:
                assert certify(point, model, allowed).excess >= excess


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("order", ["random", "sorted", "repeated"])
def test_the_allowance_covers_the_rounding_of_float32_sums(n_classes, order):
    X, y = make_data(200_000, 6, n_classes, raw=True)
    rows = {"random": slice(None), "sorted": np.argsort(y), "repeated": np.arange(200_000) // 50}
    objective = objective_of(X[rows[order]].astype(np.float32), y[rows[order]])
    point = exact.solve(objective, None, 1e-3, 100).point
    fine = Objective(**{**vars(objective.with_precision()), "meter": Meter()})
    error = abs(point.gradient - fine.evaluate(point.coefficients).gradient)
    allowance = Rounding.of(point)
    scale = np.sqrt(point.objective.squares) * allowance.margins  # what the margins' errors explain
    assert point.objective.precision == np.float32 and (error <= allowance.gradient + scale).all()


def test_portions_are_disjoint_and_spread():
    block = objective_of(*make_data(100_000, 2)).source
    first, second = block.portion(0, 0.1).rows, block.portion(0.1, 0.4).rows
    assert not np.intersect1d(first, second).size
    assert abs(np.bincount(second // 10_000) / 10_000 - 0.3).max() < 0.02


def test_a_correction_gives_up_its_margin_before_it_gives_way_to_a_pass():
    objective = objective_of(*make_data(1_000_000, 19))
    modelled, error_size = objective.source.sample(20_000), 1.5 * 20
    for needed, expected in (100_000, 200_000), (400_000, 450_000):
        sample = correcting_sample(objective, modelled, needed / error_size)
        assert sample.n_rows == pytest.approx(expected, rel=0.05)
    assert correcting_sample(objective, modelled, 500_000 / error_size) is None


def test_a_solve_on_a_shared_block_ends_in_time_to_buy_a_better_model():
    X, y = make_data(1000, 60, 10)
    objective = objective_of(X, (X[:, :10] + 0.1 * (y[:, None] == range(10))).argmax(1), l2=1e-4)
    point = exact.solve(objective, None, 1e-6, 100).point
    point = Objective(**{**vars(point.objective), "meter": Meter()}).evaluate(point.coefficients)
    point, base = curvature.build(point, Plan(Detail.POOLED, 2000))
    step = Truncated(base).propose(point, History(0), 0).step()
    assert point.slope(step) < 0 and 30 <= point.objective.n_passes <= 35
