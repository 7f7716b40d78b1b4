"""Likely leaks get one warning, which names the column."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.data import Splitting, read
from tests.data.test_series import read as read_series
from tests.helpers import real_data

pytestmark = pytest.mark.filterwarnings("error:The target can be read off")
RNG = np.random.default_rng(0)
ROWS = 1500
INCOME = RNG.lognormal(10, 0.5, ROWS)
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(18, 90, ROWS),
        "plan": RNG.choice(["a", "b", "c"], ROWS),
        "score": np.log(INCOME) + RNG.normal(0, 0.2, ROWS),  # good, but no giveaway
    }
)
CHURN = pd.Series(np.where(np.quantile(INCOME, 0.8) < INCOME, "yes", "no"))


def read_table(x, y, head=ak.ClassificationHead, **split):
    return read(x, y, [ak.StructuredDataInput()], [head()], splitting=Splitting(**split), seed=0)


@pytest.mark.parametrize(
    "leak",
    [
        CHURN,
        CHURN.eq("yes").astype(int),
        INCOME,
        np.where(CHURN == "yes", RNG.random(ROWS), np.nan),
        np.where(CHURN == "yes", RNG.random(ROWS), 0),
        np.where(CHURN == "yes", RNG.choice(["price", "moved", "service"], ROWS), "stayed"),
        pd.Series(pd.date_range("2020", periods=ROWS)).where(CHURN == "yes"),
    ],
    ids=["copy", "coded", "threshold", "filled", "refund", "reason", "date"],
)
def test_a_column_that_gives_the_class_away(leak):
    with pytest.warns(UserWarning, match="read off the column 'leak' of x, so") as caught:
        read_table(TABLE.assign(leak=leak), CHURN)
    assert len(caught) == 1


@pytest.mark.parametrize("leak", [INCOME, -1.2 * INCOME, np.log(INCOME).round(3)])
def test_a_column_that_gives_a_value_away(leak):
    with pytest.warns(UserWarning, match="read off the column 'leak' of x, so"):
        read_table(TABLE.assign(leak=leak), INCOME, ak.RegressionHead)


def test_good_features_are_no_leak():
    assert len(read_table(TABLE, CHURN).folds) == 5
    assert len(read_table(TABLE.round(2), INCOME, ak.RegressionHead).folds) == 5


@pytest.mark.parametrize("spell", [lambda n: f"C{n}", lambda n: 7 * n + 1000])
@pytest.mark.parametrize("customers", [600, 60_000])
def test_an_id_that_repeats(spell, customers):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(customers), 5))
    table = pd.DataFrame({"customer": list(map(spell, who)), "spent": rng.random(len(who))})
    y = rng.integers(0, 2, customers)[who]
    with pytest.warns(
        UserWarning, match="same value of the column 'customer' of x have.*groups=False"
    ):
        read_table(table, y)
    assert read_table(table, y, groups="customer").specs.inputs[0].columns[0].name == "spent"
    read_table(table, rng.permutation(y))  # here an id says nothing of the target


@pytest.mark.parametrize(
    ("name", "target", "head"),
    [
        ("titanic/kaggle_train.csv", "Survived", ak.ClassificationHead),
        ("penguins/penguins.csv", "species", ak.ClassificationHead),
        ("telco_churn/Telco-Customer-Churn.csv", "Churn", ak.ClassificationHead),
        ("bank_marketing/bank-additional.csv", "y", ak.ClassificationHead),
        ("california_housing/housing.csv.gz", "median_house_value", ak.RegressionHead),
    ],
)
def test_real_tables_are_quiet(name, target, head):
    assert read_table(real_data(name), target, head).folds


def test_a_covariate_that_moves_with_the_forecasts_target():
    units = RNG.normal(size=200).cumsum()
    table = pd.DataFrame({"day": np.arange(200.0), "revenue": 2.5 * units, "units": units})
    with pytest.warns(UserWarning, match="read off the column 'revenue'.*past_columns"):
        read_series(table, "units")
    assert read_series(table, "units", past_columns=["revenue"]).folds
