"""What an estimator gives when nothing but the data is said."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.spatial import distance
from sklearn import model_selection, pipeline, preprocessing

import fastak as ak
from fastak.cli import main
from fastak.layers import Kernel
from tests.helpers import only_tensorflow

ONE = {"max_trials": 1, "seed": 0, "verbose": 0, "squeeze": True}
LINEAR, BAND = {**ONE, "models": ["linear"]}, {"quantiles": [0.1, 0.9]}
Classifier, Regressor = ak.StructuredDataClassifier, ak.StructuredDataRegressor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])


def coverage(model, x, y):
    low, high = model.predict_quantiles(x)[:, 0].T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("kind", ["measured", "counted"])
def test_a_kernel_model_holds_no_row_and_is_as_good_for_it(rng, kind):
    x = normal(rng, 900) if kind == "measured" else normal(rng, 900).mul(2).round()
    y = np.sin(x["a"]) + np.square(x["b"]) / 4
    model = Regressor(**ONE, models=["kernel"]).fit(x[:300], y[:300], validation_split=0.2)
    assert model.score(x[300:], y[300:]) > 0.97

    network = model.export_model()
    (layer,) = (layer for layer in network.layers if isinstance(layer, Kernel))
    seen = type(network)(network.input, layer.input).predict(model.model_inputs(x[:300]), verbose=0)
    centre, scale, marks = layer.get_weights()[:3]
    rows = (next(iter(seen.values())) if isinstance(seen, dict) else seen) - centre
    assert distance.cdist(rows * scale, marks).min() > 1e-4


def test_a_model_of_dated_rows_is_scored_ahead_and_has_seen_the_last(rng):
    level = np.repeat(np.arange(200) / 10, 5)
    x = normal(rng, 1000).assign(day=np.repeat(pd.date_range("2023", periods=200), 5))
    y = x["a"] + level
    model = Regressor(**ONE, models=["trees"]).fit(x, y)
    assert model.leaderboard()["score"][0] > 2  # trees cannot follow the trend
    assert np.abs(model.predict(x[-50:]) - y[-50:]).mean() < 0.5
    assert (
        Regressor(**ONE, models=["trees"]).fit(x, y, split="random").leaderboard()["score"][0] < 1
    )


def test_amounts_are_never_predicted_below_zero(rng):
    x, new = normal(rng, 300), normal(rng, 300)
    y = np.c_[1 + 9 * x["a"].clip(0), 9 * x["a"]]
    lowest = Regressor(**LINEAR).fit(x, y).predict(new).min(axis=0)
    assert lowest[0] == 0 > lowest[1]
    assert Regressor(**LINEAR, non_negative=False).fit(x, y).predict(new)[:, 0].min() < 0
    assert Regressor(**LINEAR, non_negative=True).fit(x, y).predict(new).min() == 0


def test_a_band_follows_the_spread_of_each_group(rng, tmp_path):
    x = normal(rng, 6000).assign(kind=["calm", "wild"] * 3000)
    y = x["a"] + np.where(x["kind"] == "calm", 1, 5) * rng.normal(size=6000)
    Regressor(**LINEAR, **BAND).fit(x[:2000], y[:2000]).save(tmp_path / "model")
    model = ak.load(tmp_path / "model")
    for first in (2000, 2001):
        assert coverage(model, x[first::2], y[first::2]) == pytest.approx(0.8, abs=0.05)
    values, quantiles = model.export_model().predict(model.model_inputs(x[:9]), verbose=0)
    np.testing.assert_allclose(values[:, 0], model.predict(x[:9]), atol=1e-4)
    np.testing.assert_allclose(quantiles, model.predict_quantiles(x[:9]), atol=1e-4)


def test_retraining_fits_the_band_and_the_threshold_again(rng):
    x, new = normal(rng, 1500), normal(rng, 1500)
    model = Regressor(**LINEAR, **BAND).fit(x, x["a"] + 0.2 * rng.normal(size=1500))
    model.retrain(new, new["a"] + rng.normal(size=1500))
    assert coverage(model, x, x["a"] + rng.normal(size=1500)) == pytest.approx(0.8, abs=0.05)

    score, arguments = x["a"] + rng.normal(size=1500), {"threshold": "auto", **LINEAR}
    model = Classifier(**arguments).fit(x, score > -1).retrain(x, score > 2)
    assert model.threshold_ == Classifier(**arguments).fit(x, score > 2).threshold_ < 0.35


@pytest.mark.parametrize(("word", "others"), [("NA", ["ZA", "BW"]), ("None", ["Tiled", "Flat"])])
def test_a_word_for_nothing_is_a_category_where_gaps_are_blank(rng, word, others, tmp_path):
    x = normal(rng, 120).assign(kind=[word, *others, None] * 30)
    x.assign(y=50 * (x["kind"] == word) + x["a"]).to_csv(tmp_path / "t.csv", index=False)
    found = Regressor(**LINEAR).fit(tmp_path / "t.csv", "y").predict(x[:4].assign(a=0))
    np.testing.assert_allclose(found, [50, 0, 0, 0], atol=2)


@pytest.mark.parametrize("spell", [int, str])
def test_nanoseconds_since_1970_are_a_number(rng, spell):
    hours = rng.integers(0, 10**5, 100)
    x = normal(rng, 100).assign(at=[spell(16 * 10**17 + 36 * 10**11 * int(n)) for n in hours])
    assert Regressor(**LINEAR).fit(x, hours).score(x, hours) > 0.99


def test_scikit_learn_can_route_weights(rng):
    x = normal(rng, 120)
    steps = pipeline.make_pipeline(preprocessing.FunctionTransformer(), Classifier(**LINEAR))
    with sklearn.config_context(enable_metadata_routing=True):
        assert model_selection.cross_val_score(steps, x, x["a"] > 0, cv=2).min() > 0.8
        assert steps.fit(x, x["a"] > 0).score(x, x["a"] < 0, sample_weight=x["a"].abs()) < 0.05


@only_tensorflow
@pytest.mark.slow
def test_an_export_has_all_the_digits_and_the_quantiles(rng, tmp_path):
    runtime, x = pytest.importorskip("onnxruntime"), normal(rng, 200)
    model = Regressor(**LINEAR, **BAND).fit(x, 1.7e9 + 9 * x["a"] + x["a"] * x["b"])
    model.export(tmp_path / "m.ONNX", named_outputs=True)
    session = runtime.InferenceSession(tmp_path / "m.ONNX")
    inputs = {session.get_inputs()[0].name: model.model_inputs(x)}
    values, quantiles = session.run(["values", "quantiles"], inputs)
    np.testing.assert_allclose(values[:, 0], model.predict(x), rtol=0, atol=1e-3)
    np.testing.assert_allclose(quantiles, model.predict_quantiles(x), rtol=0, atol=1e-3)
    assert json.loads((tmp_path / "m.ONNX.json").read_text())["outputs"][1]["quantiles"] == [
        0.1,
        0.9,
    ]
    for name in ("m.keras", "m.h5", "m.pt"):
        with pytest.raises(ValueError, match="export_model"):
            model.export(tmp_path / name)


def test_the_command_line_keeps_ids_and_rows_and_writes_quantiles(rng, tmp_path):
    x, (saved, new, out) = normal(rng, 100), (tmp_path / name for name in ("m", "new", "out"))
    (model := Regressor(**LINEAR, **BAND).fit(x, x["a"] + x["a"] * x["b"])).save(saved)
    new.write_text("id,a,b\n101,1,2\n,,\n1.10,0.5,2\n,3,1\n7.5,1,1\n")
    assert main(["predict", str(saved), str(new), "--keep", "id", "--output", str(out)]) == 0
    found = pd.read_csv(out, dtype={"id": str}, keep_default_na=False)
    assert list(found["id"]) == ["101", "", "1.10", "", "7.5"]
    bands = found[["prediction_q0.1", "prediction_q0.9"]]
    np.testing.assert_allclose(bands, model.predict_quantiles(new)[:, 0], 1e-5)


def test_a_folder_of_parquet_files_is_one_table(rng, tmp_path):
    x = normal(rng, 90).assign(part=np.arange(90) % 3)
    x.assign(y=x["part"] == 1).to_parquet(tmp_path / "t", partition_cols=["part"])
    flags = ["--target", "y", "--max-trials", "1", "--output", str(tmp_path / "m")]
    assert main(["fit", str(tmp_path / "t"), *flags]) == 0
    assert ak.load(tmp_path / "m").score(x, x["part"] == 1) == 1
