"""Targets in several columns, or as lists of labels; and losses that add up different units."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import Small, clusters

LINEAR = {"models": ["linear"], "max_trials": 1, "seed": 0, "verbose": 0}
HOLDOUT = {"validation_split": 0.25}
X = np.random.default_rng(0).normal(size=(160, 3))
FLAGS = pd.DataFrame(X > 0, columns=["sport", "art", "news"]).astype(int)
TAGS = [list(FLAGS.columns[row > 0]) for row in X]


def tagger():
    return ak.StructuredDataClassifier(multi_label=True, **LINEAR)


def test_columns_of_labels_keep_their_names_and_are_matched_by_them(tmp_path):
    tagger().fit(X, FLAGS, **HOLDOUT).save(tmp_path / "model")
    model = ak.load(tmp_path / "model")
    assert list(model.classes_) == ["sport", "art", "news"]
    assert model.score(X, FLAGS.iloc[:, ::-1]) == model.score(X, FLAGS.to_numpy()) > 0.9
    with pytest.raises(ValueError, match="y has no column 'sport'"):
        model.score(X, FLAGS.set_axis(["a", "b", "c"], axis=1))


def test_columns_of_values_are_matched_by_name():
    y = pd.DataFrame({"up": X[:, 0] + X[:, 1], "down": X[:, 2] - X[:, 0]})
    table = pd.concat([pd.DataFrame(X, columns=list("abc")), y], axis=1)
    model = ak.StructuredDataRegressor(**LINEAR).fit(table, ["up", "down"], **HOLDOUT)
    assert model.score(table, ["down", "up"]) == model.score(table, y[["down", "up"]]) > 0.99


@pytest.mark.parametrize("form", ["lists", "sets", "series", "column"])
def test_lists_of_labels_give_lists(form, tmp_path):
    table = pd.DataFrame(X, columns=list("abc"))
    x, y = {
        "lists": (table, TAGS),
        "sets": (table, list(map(set, TAGS))),
        "series": (table, pd.Series(TAGS)),
        "column": (table.assign(tags=TAGS), "tags"),
    }[form]
    tagger().fit(x, y, **HOLDOUT).save(tmp_path / "model")
    model = ak.load(tmp_path / "model")
    assert list(model.classes_) == ["art", "news", "sport"]
    right = np.mean(
        [found == sorted(own) for found, own in zip(model.predict(x), TAGS, strict=True)]
    )
    assert model.score(x, y) == right > 0.9
    with pytest.warns(UserWarning, match="such as 'food', were not seen"):
        assert model.score(table, [[*own, "food"] for own in TAGS]) == right


def test_lists_of_one_length_are_flags_only_if_they_hold_0_and_1():
    flags = tagger().fit(X, FLAGS.to_numpy().tolist(), **HOLDOUT)
    assert flags.predict(X).shape == (160, 3)
    pairs = tagger().fit(X, [[7, 2 + int(row[0] > 0)] for row in X], **HOLDOUT)
    assert pairs.predict([[3, 0, 0], [-3, 0, 0]]) == [[3, 7], [2, 7]]


def test_joined_labels_get_advice_that_works():
    joined = pd.Series(";".join(own) or "none" for own in TAGS)
    with pytest.raises(ValueError, match=r"y.str.split\(';'\)"):
        tagger().fit(X, joined)
    assert len(tagger().fit(X, joined.str.split(";"), **HOLDOUT).classes_) == 4


@pytest.mark.slow
def test_several_heads_are_ranked_alike_in_any_unit():
    (x, labels), noise = clusters(), np.random.default_rng(1).normal(6, 1, 120)
    boards = []
    for unit in (1e-2, 5e4):
        trunk = Small()(node := ak.Input())
        heads = [ak.ClassificationHead(name="kind")(trunk), ak.RegressionHead(name="cost")(trunk)]
        model = ak.AutoModel(node, heads, max_trials=1, seed=0, verbose=0, learning_rate=0.05)
        model.fit(x, [labels, noise * unit], epochs=8, **HOLDOUT)
        scores = model.evaluate(x, [labels, noise * unit], return_dict=True)
        assert scores["kind_accuracy"] > 0.9
        assert scores["loss"] == pytest.approx(scores["kind_loss"] + scores["cost_loss"])
        boards.append(model.leaderboard()["score"])
    np.testing.assert_allclose(*boards, 1e-3)


def test_so_are_the_columns_of_one_head():
    y = np.c_[X[:, 0] + X[:, 1], np.random.default_rng(1).normal(3e5, 5e4, 160)]
    model = ak.StructuredDataRegressor(**LINEAR).fit(X, y, **HOLDOUT)
    assert model.tuner.oracle.objective.name == "val_scaled_loss"
    assert np.corrcoef(model.predict(X)[:, 0], y[:, 0])[0, 1] > 0.99
    assert model.leaderboard()["score"][0] == pytest.approx(0.5, abs=0.25)
