"""Dask orders shuffled rows anew each time, and predictions must stay in line with their labels."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer

from fastlogreg import LogisticRegression, LogisticRegressionCV
from fastlogreg.estimators.beyond_memory import for_scoring
from tests.reference import gap

pytestmark = pytest.mark.filterwarnings("error:.*matched by position")

rng = np.random.default_rng(0)
SHOPS = pd.DataFrame({"shop": range(100), "z": rng.normal(size=100)})
SALES = pd.DataFrame({"shop": rng.integers(100, size=2000), "x": rng.normal(size=2000)})
SALES["y"] = np.where(2 * SALES["x"] > rng.logistic(size=2000), "yes", "no")
SALES["w"] = rng.random(2000)
WHOLE, FEATURES = SALES.merge(SHOPS), ["x", "z"]
SHUFFLES = {
    "merge": lambda sales: sales.merge(dd.from_pandas(SHOPS, npartitions=3), broadcast=False),
    "shuffle": lambda sales: sales.merge(SHOPS).shuffle("shop"),
    "sort": lambda sales: sales.merge(SHOPS).sort_values("shop"),
    "index": lambda sales: sales.merge(SHOPS).set_index("shop"),
}


def merged():
    return SHUFFLES["merge"](dd.from_pandas(SALES, npartitions=6))


@pytest.fixture(params=SHUFFLES)
def table(request, tmp_path):
    dd.from_pandas(SALES, npartitions=6).to_parquet(tmp_path)
    return SHUFFLES[request.param](dd.read_parquet(tmp_path))


@pytest.fixture(scope="module")
def model():
    return LogisticRegression().fit(WHOLE[FEATURES], WHOLE["y"])


def check_predictions(model, table):
    X = table[FEATURES]
    labels, chances, rows = dask.compute(model.predict(X), model.predict_proba(X), X)
    assert np.asarray(labels).tolist() == model.predict(rows[FEATURES]).tolist()
    assert_allclose(chances, model.predict_proba(rows[FEATURES]))
    labels, y = dask.compute(model.predict(X), table["y"])
    assert np.mean(np.asarray(labels) == np.asarray(y)) == model.score(WHOLE[FEATURES], WHOLE["y"])
    assert labels.index.equals(y.index)


def test_fit(table):
    model = LogisticRegression().fit(table[FEATURES], table["y"], table["w"])
    assert gap(model, WHOLE[FEATURES].to_numpy(), WHOLE["y"], WHOLE["w"].to_numpy()) < 1e-6


def test_predictions(model, table):
    check_predictions(model, table)


def test_on_a_cluster(model):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster):
        for method, name in itertools.product(["tasks", "p2p"], ["merge", "shuffle"]):
            with dask.config.set({"dataframe.shuffle.method": method}):
                # Dask remembers how it shuffled a frame, so each method gets a frame of its own.
                table = SHUFFLES[name](dd.from_pandas(SALES.assign(method=method), npartitions=6))
                check_predictions(model, table)
                assert hasattr(model.predict(table.persist()[FEATURES]), "chunks")


def test_offsets(model, table):
    margins = model.decision_function(table[FEATURES], offset=table["w"])
    rows = table.assign(margin=margins).compute()
    assert_allclose(rows["margin"], model.decision_function(rows[FEATURES]) + rows["w"])


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "roc_auc"])
def test_scorers(model, table, scoring):
    X, scorer = table[FEATURES], get_scorer(scoring)
    answering, y, weights = for_scoring(model, X, table["y"], table["w"], None)
    expected = scorer(model, WHOLE[FEATURES], WHOLE["y"], sample_weight=WHOLE["w"])
    assert scorer(answering, X, y, sample_weight=weights) == pytest.approx(expected)
    assert len(answering.predict(WHOLE[FEATURES][:3])) == 3


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LogisticRegressionCV(Cs=2, scoring="roc_auc")]
)
def test_score(model, table):
    model.fit(WHOLE[FEATURES], WHOLE["y"], offset=WHOLE["w"])
    lazy, expected = (
        model.score(t[FEATURES], t["y"], t["w"], offset=t["w"]) for t in (table, WHOLE)
    )
    assert lazy == pytest.approx(expected)


def test_rows_that_do_not_share_the_shuffle_are_warned_of(model):
    table = merged()
    X, y = table[FEATURES], table["y"]
    for call in (
        lambda: LogisticRegression().fit(X, y.compute()),
        lambda: LogisticRegression().fit(X.values, (table["w"] > 0.5).values),
        lambda: for_scoring(model, X, y.compute(), None, None),
        lambda: model.predict(X, offset=np.zeros(2000)),
    ):
        with pytest.raises(UserWarning, match=r"do not share the shuffle.*persist"):
            call()


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_a_persisted_frame_has_a_settled_order(model, shuffle):
    table = shuffle(dd.from_pandas(SALES, npartitions=6)).persist()
    rows = table.compute()
    fitted = LogisticRegression().fit(table[FEATURES], rows["y"])
    assert_allclose(fitted.coef_, model.coef_, atol=1e-3)
    chances = model.predict_proba(table[FEATURES])[:, 1]
    assert_allclose(chances.compute(), model.predict_proba(rows[FEATURES])[:, 1])
