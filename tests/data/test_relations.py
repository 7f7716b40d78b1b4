"""The default split keeps copies together, and goes forward where rows are in order of time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import fastak as ak
from fastak.data import CrossValidation, Splitting, read
from fastak.layers import FitData

RNG = np.random.default_rng(0)
DAYS = pd.Series(np.repeat(pd.date_range("2023", periods=200), 3))
X, Y = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["a", "b"]), RNG.normal(size=600)


def dataset(x, y=Y, node=ak.StructuredDataInput, head=ak.RegressionHead, splitting=None, **given):
    return read(x, y, [node()], [head()], splitting=splitting or Splitting(), seed=0, **given)


def is_forward(found, times):
    times = np.asarray(times)
    return all(times[fold.train].max() < times[fold.validation].min() for fold in found.folds)


def is_apart(found, keys):
    return not any({*keys[fold.train]} & {*keys[fold.validation]} for fold in found.folds)


@pytest.mark.parametrize(
    "order",
    [
        np.arange(600),
        np.arange(600)[::-1],
        np.argsort(np.arange(600) % 3, kind="stable"),
        np.r_[10:600, :10],
    ],
    ids=["rising", "falling", "store by store", "late entries"],
)
def test_a_table_in_the_order_of_a_date_is_split_forward(order):
    found = dataset(X.assign(day=DAYS).iloc[order].reset_index(drop=True))
    assert found.is_forward
    assert is_forward(found, DAYS[order])
    assert [len(fold.validation) for fold in found.folds] == pytest.approx([100] * 3, abs=3)
    assert len(found.unsplit().folds[0].train) == 600


@pytest.mark.parametrize(
    "table",
    [
        X.assign(day=DAYS.dt.strftime("%d/%m/%Y")),
        X.assign(timestamp=DAYS.astype("datetime64[ms]").astype("int64")),
        X.assign(born=RNG.permutation(DAYS) - np.timedelta64(30_000, "D"), day=DAYS),
        X.set_index(DAYS),
    ],
    ids=["text", "unix", "second", "index"],
)
def test_the_date_may_come_in_any_form(table):
    assert is_forward(dataset(table), DAYS)


def test_the_arguments_of_a_split_keep_their_meaning_in_time():
    table = X.assign(day=DAYS)
    for splitting, count in ((Splitting(fraction=0.1), 1), (CrossValidation(given=4), 4)):
        assert is_forward(found := dataset(table, splitting=splitting), DAYS)
        assert len(found.folds) == count
    assert is_forward(dataset(X, splitting=CrossValidation("tail", given=3)), np.arange(600))
    for splitting in (Splitting("random"), CrossValidation(given=KFold(3))):
        assert not dataset(table, splitting=splitting).is_forward


def test_dates_in_no_order_and_tables_sorted_by_class_are_shuffled():
    assert not dataset(X.assign(day=RNG.permutation(DAYS))).is_forward
    table, head = X.assign(day=DAYS), ak.ClassificationHead
    assert not dataset(table, np.arange(600) // 200, head=head).is_forward
    assert dataset(table, np.arange(600) % 3, head=head).is_forward


COPIES = RNG.permutation(np.arange(600) % 200)


@pytest.mark.parametrize(
    ("node", "x"),
    [
        (
            ak.StructuredDataInput,
            X.iloc[COPIES].assign(row_id=np.arange(600)).reset_index(drop=True),
        ),
        (ak.Input, X.to_numpy()[COPIES]),
        (ak.TextInput, [f"text number {n}" for n in COPIES]),
        (ak.ImageInput, RNG.integers(0, 256, (200, 5, 5), "uint8")[COPIES]),
    ],
)
def test_copies_stay_on_one_side(node, x):
    assert is_apart(dataset(x, node=node), COPIES)
    assert is_apart(dataset(x, node=node, splitting=Splitting("random", 0.2)), COPIES)
    for splitting in (Splitting(groups=False), CrossValidation(given=KFold(3))):
        assert not is_apart(dataset(x, node=node, splitting=splitting), COPIES)


def test_rows_that_are_equal_by_chance_are_no_copies():
    assert dataset(pd.DataFrame(RNG.integers(0, 5, (600, 3)))).units is None


def test_the_rows_of_an_id_stay_on_one_side():
    who = np.arange(600) // 5
    table = X.assign(patient=[f"P{n}" for n in who])
    with pytest.warns(UserWarning, match="'patient'.*groups=False"):
        assert is_apart(dataset(table, Y[who]), who)
    assert dataset(table, Y[who], splitting=Splitting(groups=False)).units is None


def test_a_category_with_many_values_is_no_id():
    where = np.random.default_rng(0).integers(0, 100, 600)
    with pytest.warns(UserWarning, match="'postcode'.*taken for a category"):
        assert dataset(X.assign(postcode=[f"N{n}" for n in where]), Y[where]).units is None
    with pytest.warns(UserWarning, match="'caseId'.*stay on one side"):
        assert is_apart(dataset(X.assign(caseId=where), Y[where]), where)


def test_a_layers_own_splits_keep_them_together_too():
    data = FitData(lambda: iter(()), np.ones(600), Y[:, None], units=COPIES)
    assert len(data.splits()) == 3
    assert not any({*COPIES[train]} & {*COPIES[held]} for train, held in data.splits())
