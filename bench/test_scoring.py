"""The reference optima themselves, against known values and against each other."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

from bench.peers import peer_settings
from bench.problem import Problem, Solution
from bench.scoring import Objective, Scorer, l1_optimum, smooth_optimum
from bench.synthetic import dense

pytestmark = pytest.mark.profiles("tiny")


def test_optimum_of_raw_breast_cancer_data():
    objective = Objective(Problem(*load_breast_cancer(return_X_y=True)))
    assert smooth_optimum(objective, C=1) == pytest.approx(53.7946, abs=1e-4)


def test_optimum_with_no_slopes_left_is_the_entropy_of_the_labels():
    objective = Objective(Problem(dense(100, 3, 0.5).X, np.arange(100) < 10, l1_ratio=1.0))
    assert l1_optimum(objective, C=1e-4) == pytest.approx(-10 * np.log(0.1) - 90 * np.log(0.9))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_both_methods_agree_on_a_smooth_objective(n_classes):
    objective = Objective(dense(500, 8, 0.8, n_classes, sample_weight=np.linspace(0, 3, 500)))
    assert smooth_optimum(objective, C=1) == pytest.approx(l1_optimum(objective, C=1), rel=1e-10)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalised_intercept_is_judged_by_its_own_objective(request, l1_ratio):
    problem = Problem(dense(100, 3, 0.5).X.astype(float), np.arange(100) < 10, l1_ratio=l1_ratio)
    model = LogisticRegression(**peer_settings(problem, solver="liblinear", tol=1e-10))
    solution = Solution.of(model.fit(problem.X, problem.y), problem.C)
    scorer = Scorer(problem, request.config.cache)
    assert (
        scorer.gap(solution._replace(penalised_intercept=True)) < 1e-8 < 1e-4 < scorer.gap(solution)
    )
