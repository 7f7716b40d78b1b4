"""Shapley values, and their figures."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.cli import main
from tests.serving.models import shop
from tests.serving.test_stored import STORED

ONE = {"max_trials": 1, "seed": 0, "verbose": 0}


def applicants(rows=600):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["income", "debt", "age", "term", "base"])
    x["debt"] += x["income"]
    x["town"], x["constant"] = rng.choice(["Aarau", "Bülach", "Chur"], rows), 1
    x.loc[::9, "age"] = np.nan
    risk = x["debt"] - 2 * x["income"] + 2 * (x["town"] == "Chur") * x["term"] * (x["debt"] > 0)
    return x, risk + rng.normal(0, 0.2, rows)


def exact(predict, row, background):
    """Average over every set of the other columns, as the definition does."""
    sets = np.array(list(itertools.product([False, True], repeat=len(row))))
    mixed = pd.concat([background.assign(**row[own]) for own in sets])
    worth = predict(mixed).reshape(len(sets), -1).mean(axis=1)
    weights = [1 / len(row) / math.comb(len(row) - 1, size) for size in range(len(row))]
    return np.array(
        [np.take(weights, sets[~has].sum(1)) @ (worth[has] - worth[~has]) for has in sets.T]
    )


@pytest.fixture(scope="module")
def blend():
    x, risk = applicants()
    arguments = ONE | {"max_trials": 3, "models": ["trees", "kernel", "linear"]}
    model = ak.StructuredDataRegressor(**arguments).fit(x, risk, validation_split=0.3)
    assert len(model._fitted.members) > 1
    return model, x


def test_a_blends_values_are_near_the_exact_ones(blend):
    model, x = blend
    found = model.explain(x[100:104], background=x[:20])
    assert list(found.index) == [100, 101, 102, 103]
    assert list(found) == [*x, "base_"]
    wanted = np.array([exact(model.predict, x.iloc[n], x[:20]) for n in found.index])
    assert np.abs(found[list(x)] - wanted).to_numpy().sum() < 0.03 * np.abs(wanted).sum()
    np.testing.assert_allclose(found["base_"], model.predict(x[:20]).mean(), atol=1e-5)
    assert not found["constant"].any()


def test_a_loaded_model_explains_from_made_up_rows(blend, tmp_path):
    model, x = blend
    model.save(tmp_path / "m")
    found = (loaded := ak.load(tmp_path / "m")).explain(x[:30])
    pd.testing.assert_frame_equal(found, model.explain(x[:30]), atol=1e-5)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(x[:30])[:, 0], atol=1e-4)
    real = model.explain(x[:30], background=x)
    assert (found - real).abs().to_numpy().sum() < 0.25 * real.abs().to_numpy().sum()
    numbers = loaded._fitted.background["numbers"]
    assert not np.isin(numbers, x.select_dtypes("number").to_numpy("float32")).any()
    assert np.corrcoef(numbers[:, :2].T)[0, 1] == pytest.approx(
        x["income"].corr(x["debt"]), abs=0.15
    )
    assert b"Aarau" not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize("classes", [["no", "yes"], ["yes", "no"], ["a", "b", "c"]])
def test_a_row_sums_to_the_probability_of_the_positive_or_predicted_class(classes):
    x, risk = applicants(200)
    y = np.take(classes, np.digitize(risk, [1, 2][: len(classes) - 1]))
    model = ak.StructuredDataClassifier(models=["linear"], **ONE).fit(x, y, validation_split=0.2)
    found = pd.DataFrame(model.predict_proba(x[:9]), columns=model.classes_)
    wanted = found[classes[1]] if len(classes) == 2 else found.max(axis=1)
    np.testing.assert_allclose(model.explain(x[:9]).sum(axis=1), wanted, atol=1e-5)


def test_every_kind_of_column_and_several_targets():
    x, worth = shop()
    types = {"review": "text", "stamp": "numerical"}
    model = ak.StructuredDataRegressor(
        column_types=types, models=["linear"], pretrained=False, **ONE
    )
    model.fit(x, np.c_[worth, 1.7e9 + worth], validation_split=0.2)
    for background in (None, x[50:]):
        sums = np.transpose([own.sum(axis=1) for own in model.explain(x[:3], background)])
        np.testing.assert_allclose(sums, model.predict(x[:3]), rtol=0, atol=0.1)
    assert len(model.plot_explanation(x[:20]).axes) == x.shape[1]


def test_a_file_without_made_up_rows_asks_for_a_background():
    model, x = ak.load(STORED / "format_1" / "table_regressor.fastak"), shop()[0]
    with pytest.raises(ValueError, match="background="):
        model.explain(x[:1])
    found = model.explain(x[:2], background=x).sum(axis=1)
    np.testing.assert_allclose(found, model.predict(x[:2])[:, 0], rtol=1e-5)


def test_one_rows_reasons_are_drawn_in_order(blend):
    model, x = blend
    effects = model.explain(x[1:2]).iloc[0].drop(["base_", "constant"])
    effects = effects.sort_values(key=abs, ascending=False)
    (axes,) = model.plot_explanation(x[1:2]).axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(list(effects))
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels[list(effects.index).index("town")] == f"town = {x['town'][1]}"


def test_the_command_writes_the_same_values(blend, tmp_path, monkeypatch):
    model, x = blend
    monkeypatch.chdir(tmp_path)
    model.save("m")
    x[:5].assign(id=["01", "02", "03", "04", "05"]).to_csv("in.csv", index=False)
    assert main(["explain", "m", "in.csv", "--keep", "id", "--output", "out.parquet"]) == 0
    found = pd.read_parquet("out.parquet")
    assert found.pop("id")[0] == "01"
    pd.testing.assert_frame_equal(found, model.explain(x[:5]), atol=1e-4)
