"""Levels and columns are found by what they mean: by name, by value and by having weight."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlogreg import LogisticRegression, logistic_regression_path
from tests.reference import gap, make_data

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CODES = np.arange(90) % 3
Y = np.arange(90) % 10 < 2 + 3 * CODES


def column(levels):
    return pd.DataFrame({"it": pd.Series([levels[code] for code in CODES], dtype=object)})


def coded_model():
    return LogisticRegression(categorical_features=["it"], tol=1e-7)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "spellings",
    [
        ([1, 2, 3], ["1", "2", "3"]),
        ([1, 2.5, None], ["1.0", "2.50", None]),
        ([2134, 501, "x"], ["02134", "00501", "x"]),
        ([2**60, 2**60 + 1, 0], [str(2**60), str(2**60 + 1), "0"]),
        ([False, True, None], ["false", "TRUE", None]),
    ],
)
def test_a_code_is_one_level_as_text_and_as_a_number(spellings, step):
    trained, asked = map(column, spellings[::step])
    model = coded_model().fit(trained, Y)
    for rows in slice(None), slice(3):
        assert_array_equal(model.predict_proba(asked[rows]), model.predict_proba(trained[rows]))
    both = coded_model().fit(pd.concat([trained, asked]), np.tile(Y, 2))
    batches = coded_model().fit_batches([(trained, Y), (asked, Y)])
    twice = coded_model().fit(trained, Y, 2)
    for mixed in both, batches:
        assert mixed.coef_.size == 3
        assert_allclose(mixed.predict_proba(asked), twice.predict_proba(trained), atol=1e-6)


@pytest.mark.parametrize(
    ("trained", "asked"),
    [(["1", "01", "a"], 1), (["01", "2", "a"], "1"), ([12, 1, 2], "1_2"), ([1, 2, None], "a")],
)
def test_other_spellings_stay_unseen(trained, asked):
    model = coded_model().fit(column(trained), Y)
    with pytest.warns(UserWarning, match="did not see"):
        assert model.decision_function(column([asked] * 3))[0] == model.intercept_[0]


class TestWeightlessLevels:
    X = pd.DataFrame({"g": np.repeat(list("abcd"), 10)})
    y = np.arange(40) % 10 < np.repeat([5, 2, 7, 5], 10)
    weights = np.repeat([0, 1, 1, 0], 10)

    def check(self, model, summary):
        assert summary.names.tolist() == ["intercept", "g[c]"] and not summary.notes
        assert_allclose([summary.coef[1], summary.std_err[1]], [2.233592, 1.049376], atol=1e-6)
        assert_allclose(model.coef_[0], [0, 0, 2.2336, 0], atol=2e-3)

    def test_in_memory(self):
        data = self.X, self.y, self.weights
        model = LogisticRegression(C=np.inf).fit(*data)
        self.check(model, model.summary(*data))
        path = logistic_regression_path(self.X, self.y, Cs=[np.inf], sample_weight=self.weights)
        assert_allclose(path.coefs[0], model.coef_, atol=2e-3)

    def test_batches(self):
        batches = [(self.X, self.y, 0 * self.weights), (self.X, self.y, self.weights)]
        batches.append((self.X[10:20], self.y[10:20], np.zeros(10)))
        model = LogisticRegression(C=np.inf).fit_batches(batches)
        self.check(model, model.summary(batches))

    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_as_without_those_rows(self, fit_intercept):
        x, y = make_data(600, 1, 3)
        levels = np.random.default_rng(0).choice(list("abcd"), (600, 2))
        X = pd.DataFrame(levels, columns=["g", "h"]).assign(x=x)
        kept = ((X["g"] != "a") & (X["h"] > "b")).to_numpy()
        model = LogisticRegression(C=np.inf, fit_intercept=fit_intercept)
        ours = model.fit(X, y, kept).summary(X, y, kept)
        expected = model.fit(X[kept], y[kept]).summary(X[kept], y[kept])
        pd.testing.assert_frame_equal(ours.to_frame(), expected.to_frame())

    def test_a_model_with_coefficients_for_them_still_has_a_summary(self):
        data = self.X, self.y, self.weights
        model = LogisticRegression(C=np.inf).fit(*data)
        model.coef_, model.intercept_ = model.coef_ + np.array([0, 1, 1, 0]), model.intercept_ - 1
        assert "g[c]" in model.summary(*data).collinear

    def test_a_stream_may_bring_unseen_levels_with_weights(self):
        model = LogisticRegression(solver="sgd").partial_fit(self.X[:30], self.y[:30], [0, 1])
        n_columns = model.coef_.size
        model.partial_fit(self.X, self.y, sample_weight=1 - self.weights)
        assert model.coef_.size > n_columns


class TestPenaltyFactor:
    X, y = make_data(100, 3)
    frame = pd.DataFrame(X, columns=list("abc"))

    @pytest.mark.parametrize(
        "factors",
        [
            pd.Series({"b": 0, "c": 1, "a": 9}),
            {"b": 0, "a": 9},
            {1: 0, 0: 9},
            pd.Series([9, 0, 1], [4, 5, 6]),
        ],
    )
    def test_by_name(self, factors):
        model = LogisticRegression(penalty_factor=factors, C=0.05).fit(self.frame, self.y)
        assert gap(model.set_params(penalty_factor=[9, 0, 1]), self.X, self.y) < 1e-6

    def test_names_that_repeat_in_the_order_of_the_frame(self):
        frame = self.frame.set_axis(list("aab"), axis=1)
        model = LogisticRegression(penalty_factor=pd.Series([9, 0, 1], frame.columns), C=0.05)
        model.fit(frame, self.y).set_params(penalty_factor=[9, 0, 1])
        assert gap(model, self.X, self.y) < 1e-6

    @pytest.mark.parametrize(
        ("factors", "data", "message"),
        [
            ({"z": 1}, frame, "holds 'z'"),
            ({"a": 1}, X, "have no names"),
            ({"a": 1, 0: 2}, frame, "names a column twice"),
            ({"a": -1}, frame, "not negative"),
            (pd.Series([1, 2, 3], [2, 0, 1]), frame, "labels or positions"),
        ],
    )
    def test_refusals(self, factors, data, message):
        with pytest.raises(ValueError, match=f"penalty_factor.*{message}"):
            LogisticRegression(penalty_factor=factors).fit(data, self.y)


@pytest.mark.parametrize("width", [2, 4])
def test_a_hand_set_coef_of_the_wrong_width(width):
    model = LogisticRegression().fit(X := column("abc"), Y)
    model.coef_ = np.ones((1, width))
    for call in model.predict, lambda X: model.summary(X, Y):
        with pytest.raises(ValueError, match=f"coef_ has {width} columns, but this model needs 3"):
            call(X)
