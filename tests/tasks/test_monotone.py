"""Predictions that may move only one way with a column."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import only_tensorflow
from tests.serving.test_columns import run_onnx

SEARCH = {"max_trials": 4, "seed": 0, "verbose": 0}
DIRECTIONS = {"income": -1, "debt": 1}


def loans(rows=500):
    """Correlated columns with gaps, and a risk that in part goes against the directions."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1)) * 2)
    x = x.set_axis(["age", "income", "debt", "term"], axis=1)
    x.insert(0, "opened", pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 999, rows), "D"))
    x["town"] = rng.choice(list("abcd"), rows)
    risk = x["debt"] - x["income"] + 2 * np.sin(2 * x["income"]) + 0.3 * x["age"] * x["debt"]
    x.loc[::11, "income"] = np.nan
    return x, risk + rng.normal(size=rows)


def steps(predict, x, column):
    """The changes of each row's prediction along a grid."""
    grid = np.linspace(-8, 8, 33)
    found = predict(pd.concat([x.assign(**{column: value}) for value in grid]))
    return np.diff(found.reshape(len(grid), -1), axis=0)


def assert_monotone(predict, x):
    for column, direction in DIRECTIONS.items():
        changes = direction * steps(predict, x[:100], column)
        assert changes.min() > -1e-6
        assert changes.max() > 0.02


@pytest.fixture(scope="module")
def regressor():
    return ak.StructuredDataRegressor(monotone=DIRECTIONS, **SEARCH).fit(*loans(), folds=2)


def test_a_regressor_keeps_its_directions_also_after_loading_and_retraining(regressor, tmp_path):
    x, risk = loans()
    free = ak.StructuredDataRegressor(**SEARCH | {"max_trials": 1}).fit(x, risk, folds=2)
    assert steps(free.predict, x[:100], "income").max() > 0.1
    assert_monotone(regressor.predict, x)
    regressor.save(tmp_path / "m")
    assert_monotone(ak.load(tmp_path / "m").retrain(x[100:], risk[100:]).predict, x)


@only_tensorflow
def test_the_onnx_file_keeps_them(regressor, tmp_path):
    regressor.export(tmp_path / "m.onnx", strings=True)
    x = loans()[0].astype({"opened": str})
    assert_monotone(lambda rows: run_onnx(tmp_path / "m.onnx", rows)["values"], x)


@pytest.mark.parametrize("labels", [["fine", "late"], ["paid", "default"]])
def test_the_direction_is_that_of_the_positive_class(labels):
    x, risk = loans()
    model = ak.StructuredDataClassifier(monotone=DIRECTIONS, models=["linear", "trees"], **SEARCH)
    model.fit(x, np.take(labels, risk > 2), validation_split=0.3)
    assert_monotone(lambda x: model.predict_proba(x)[:, sorted(labels).index(labels[1])], x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotone": {"incom": 1}}, "'incom', which x lacks.*'income'"),
        ({"monotone": {"town": 1}}, "'town', which is categorical"),
        ({"monotone": {"income": 2}}, "the direction 2"),
        ({"monotone": ["income"]}, "must be a dict"),
        ({"monotone": DIRECTIONS, "models": ["mlp"]}, 'Only "trees"'),
    ],
)
def test_what_cannot_be_promised_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ak.StructuredDataRegressor(**SEARCH, **arguments).fit(*loans())


def test_more_than_two_classes_are_refused():
    with pytest.raises(ValueError, match="there are 3 classes"):
        ak.StructuredDataClassifier(monotone=DIRECTIONS, **SEARCH).fit(
            loans()[0], np.arange(500) % 3
        )
