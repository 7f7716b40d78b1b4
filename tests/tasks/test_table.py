import json
import os
import re

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.training import TrainRequest
from tests.helpers import BACKEND, numpy, run_python, stripes, trainer_for, trials_of

HOLDOUT = {"validation_split": 0.25}


def people(rows=240, seed=0):
    """`ответ` follows from `größe`, from `城市` and from whether `income` is missing."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(rows) + 1000,
            "größe": rng.normal(170, 10, rows).round(1),
            "城市": rng.choice(["北京", "Zürich", "São Paulo"], rows),
            "income": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(10, 1, rows).round()),
            "joined": pd.Timestamp("2020-01-13") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "country": "CH",
        }
    )
    tall = np.where(frame["城市"] == "北京", frame["größe"] > 160, frame["größe"] > 178)
    return frame.assign(ответ=np.where(tall | frame["income"].isna(), "да", "нет"))


def classifier(**arguments):
    return ak.StructuredDataClassifier(**{"max_trials": 1, "seed": 0, "verbose": 0} | arguments)


@pytest.fixture(scope="module")
def fitted():
    return classifier(max_trials=3).fit(
        people(), "ответ", epochs=20, validation_data=(people(200, 1), "ответ")
    )


@pytest.fixture(scope="module")
def trees():
    return classifier().fit(people(), "ответ", **HOLDOUT)


def test_every_family_gets_a_turn_and_learns(fitted):
    trials = trials_of(fitted)
    assert list(trials["structured_data_block/block_type"]) == ["trees", "linear", "mlp"]
    assert (trials["score"] < 0.4).all()
    loss, accuracy = fitted.evaluate(people(200, 1), "ответ")
    assert loss == pytest.approx(fitted.leaderboard()["score"][0], rel=1e-4)
    assert accuracy > 0.92
    assert {"loss", "val_loss", "val_accuracy"} <= fitted.history.keys()


def test_the_schema_is_shown(capsys):
    model = classifier(verbose=2, column_types={"income": "ignore"}).fit(
        people(), "ответ", **HOLDOUT
    )
    types = ["ignore", "numerical", "categorical", "ignore", "date", "ignore"]
    assert model.schema_["type"].to_dict() == dict(zip(people(), types, strict=False))
    assert "ignoring customer_id (an id)" in capsys.readouterr().out


def test_every_form_of_a_table_gives_the_same_answers(trees, tmp_path):
    frame = people(40, 2)
    wanted = trees.predict_proba(frame)
    frame.to_csv(
        tmp_path / "a.csv",
        sep=";",
        decimal=",",
        date_format="%d.%m.%Y",
        index=False,
        encoding="utf-16",
    )
    frame.to_csv(tmp_path / "b.tsv.gz", sep="\t", index=False, header=False)
    frame.to_parquet(tmp_path / "c.parquet")
    frame.to_excel(tmp_path / "d.xlsx", index=False)
    forms = [
        *tmp_path.iterdir(),
        frame[frame.columns[::-1]].assign(extra=1),
        frame.drop(columns=["ответ", "customer_id"]).convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"城市": "category", "größe": str}),
        frame.to_numpy(),
        frame.drop(columns="ответ").to_numpy().astype(str),
    ]
    for form in forms:
        np.testing.assert_allclose(trees.predict_proba(form), wanted, atol=1e-6, err_msg=str(form))
    np.testing.assert_allclose(trees.predict_proba(frame[3:4]), wanted[3:4], atol=1e-6)


def test_unseen_categories_and_new_gaps_give_finite_answers(fitted):
    odd = people(4).assign(größe=[np.nan, np.inf, -1e300, 170], joined=None)
    odd["城市"] = ["Oslo", None, "", "x" * 1000]
    graph, specs = fitted._graph(), fitted._state.predictor.specs
    with pytest.warns(UserWarning, match="never saw, such as 'Oslo'"):
        found, inputs = fitted.predict_proba(odd), fitted.model_inputs(odd)
    assert np.isfinite(found).all()
    for family in ("linear", "mlp"):  # they need not be in the blend
        hp = fixed_hyperparameters({"structured_data_block/block_type": family})
        assert np.isfinite(numpy(graph.build(hp, specs, 0).model(inputs))).all()


def test_the_export_is_the_whole_pipeline(trees, tmp_path):
    trees.export_model().save(tmp_path / "model.keras")
    model, rows = keras.saving.load_model(tmp_path / "model.keras"), people(9, 3)
    assert [x.dtype for x in model.inputs] == ["float32", "float32", "uint8"]
    found = model.predict(trees.model_inputs(rows), verbose=0)
    np.testing.assert_allclose(found, trees.predict_proba(rows), atol=1e-6)


LOAD = """
import json, sys
import fastak as ak
table, text = (ak.load(path) for path in sys.argv[1:3])
texts = json.loads(sys.argv[4])
print(json.dumps([table.predict_proba(sys.argv[3]).tolist(), table.classes_.tolist(),
                  text.predict(texts).tolist()]))
"""


@pytest.mark.slow
def test_it_loads_on_the_other_backend_and_in_an_ascii_locale(fitted, tmp_path, monkeypatch):
    texts = ["très bon 😀", "很差", "bon bon", "差"] * 10
    text = ak.TextRegressor(max_trials=1, verbose=0).fit(texts, [5, 1, 4, 2] * 10, **HOLDOUT)
    paths = [tmp_path / name for name in ("table", "text", "rows.csv")]
    fitted.save(paths[0])
    text.save(paths[1])
    people(8, 4).to_csv(paths[2], index=False)
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    other = "jax" if BACKEND == "tensorflow" else BACKEND
    found = json.loads(run_python("-c", LOAD, *paths, json.dumps(texts[:4]), backend=other))
    np.testing.assert_allclose(found[0], fitted.predict_proba(people(8, 4)), atol=1e-5)
    assert found[1] == ["да", "нет"]
    np.testing.assert_allclose(found[2], text.predict(texts[:4]), atol=1e-4)
    np.testing.assert_allclose(found[2], [[5], [1], [4], [2]], atol=0.2)


def test_a_regressor_cross_validates_resumes_and_retrains(tmp_path):
    def priced(seed):
        frame = people(200, seed).drop(columns="ответ")
        return frame.assign(price=3e5 + 1e3 * frame["größe"], tax=(frame["城市"] == "北京") * 0.01)

    def fit():
        model = ak.StructuredDataRegressor(max_trials=1, seed=0, verbose=0, directory=tmp_path)
        return model.fit(priced(0), ["price", "tax"])

    first, again = fit(), fit()
    pd.testing.assert_frame_equal(first.leaderboard(), again.leaderboard())
    assert again.score(priced(1), ["price", "tax"]) > 0.95
    assert again.retrain(priced(2), ["price", "tax"]).score(priced(1), ["price", "tax"]) > 0.95


def test_groups_may_be_a_column_which_is_then_no_feature():
    frame = people().assign(family=lambda f: "f" + (f.index // 4).astype(str))
    model = classifier(models=["linear"]).fit(frame, "ответ", groups="family", **HOLDOUT)
    assert "family" not in model.schema_.index


def test_max_model_size_bounds_the_trees(trees):
    model = classifier(max_model_size=300).fit(people(), "ответ", **HOLDOUT)
    size = model.export_model().count_params()
    assert (
        size == model.leaderboard()["parameters"][0] <= 300 < trees.leaderboard()["parameters"][0]
    )


def test_an_ensemble_that_shares_its_weights_learns():
    trainer = trainer_for(classifier(), people(), "ответ")
    values = {"structured_data_block/block_type": "mlp", "structured_data_block/mlp/members": 4}
    result = trainer.run(TrainRequest(values, trainer.problem.dataset.folds, 25))
    assert result.scores["accuracy"] > 0.85
    assert any(weight.shape == (4, 128, 2) for weight in result.weights[0])


def test_tables_text_and_images_meet_in_one_graph():
    rng = np.random.default_rng(0)
    images, first = stripes(160, classes=2)
    second, third = rng.integers(0, 2, (2, 160))
    x = [
        images,
        pd.DataFrame({"kind": np.where(second, "a", "b")}),
        np.where(third, "so good", "bad"),
    ]
    nodes = [ak.ImageInput(), ak.StructuredDataInput(), ak.TextInput()]
    branches = [
        ak.Flatten()(ak.Normalization()(nodes[0])),
        ak.DenseBlock(1, 8)(nodes[1]),
        ak.TextBlock()(nodes[2]),
    ]
    model = ak.AutoModel(
        nodes, ak.RegressionHead()(ak.Merge()(branches)), max_trials=1, seed=0, verbose=0
    )
    y = first + second + third
    assert model.fit(x, y, epochs=30, **HOLDOUT).score(x, y) > 0.85


class Wrapped(ak.Block):
    def build(self, hp, inputs):
        assert isinstance(inputs[0], keras.KerasTensor)
        return ak.StructuredDataBlock(block_type="trees").build(hp, inputs)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: classifier().fit(people(), "ответь"), "'ответь'.*'ответ'"),
        (lambda: classifier().fit(people(), "größe"), "use a regressor"),
        (lambda: classifier().fit(people().dropna(), "income"), "use a regressor"),
        (lambda: ak.StructuredDataRegressor().fit(people(), "ответ"), "use a classifier"),
        (
            lambda: classifier().fit(people()[["country", "ответ"]], "ответ"),
            "'country' is constant",
        ),
        (lambda: classifier(column_types={"income": "number"}).fit(people(), "ответ"), "numerical"),
        (lambda: classifier(models=["tree"]).fit(people(), "ответ"), "'trees'"),
        (
            lambda: classifier().fit(
                np.eye(3)[np.arange(26_000) % 3], np.arange(26_000).astype(str)
            ),
            "limit is 25,000",
        ),
        (
            lambda: ak.AutoModel(
                node := ak.StructuredDataInput(), ak.RegressionHead()(Wrapped()(node))
            ).fit(people(), "größe"),
            "has to feed heads",
        ),
    ],
)
def test_bad_input_is_refused_before_training(fit, message):
    with pytest.raises(ValueError, match=message):
        fit()


def test_what_does_not_match_training_is_named(trees):
    with pytest.raises(ValueError, match="'größe'"):
        trees.predict(people().drop(columns="größe"))
    assert trees.score(people(), people()["ответ"].str.upper() + ".") == 1
    with pytest.warns(UserWarning, match=re.escape("count as wrong. One is 'да!'")):
        assert trees.score(people(), people()["ответ"] + "!") == 0


def test_a_real_file_trains_by_its_path():
    path = os.path.join(os.environ.get("FASTAK_DATA", ""), "penguins", "penguins.csv")
    if not os.path.isfile(path):
        pytest.skip("set FASTAK_DATA to a folder that holds penguins/penguins.csv")
    assert classifier().fit(path, "species", **HOLDOUT).history["val_accuracy"][0] > 0.95
