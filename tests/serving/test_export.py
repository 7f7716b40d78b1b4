import json
import os
import pickle
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import framework
from fastak.serving.export import _export
from tests.helpers import (
    BACKEND,
    QUICK,
    clusters,
    nightly_except,
    only_tensorflow,
    run_python,
    small,
)
from tests.serving.models import MODELS, answers, assert_close, untidy_shop
from tests.serving.rare_models import RARE
from tests.serving.test_file import Applying
from tests.serving.test_stored import STORED

pytestmark = pytest.mark.slow
COVERS = {
    "saved_model": [
        name for name in MODELS if name not in ("numeric_blend", "recurrent_forecaster")
    ],
    "onnx": ["image_regressor", "numeric_blend", "text_classifier", "forecaster"],
    "litert": ["image_classifier", "image_regressor", "numeric_blend", "recurrent_forecaster"],
}


def stored(name):
    return ak.load(STORED / "format_1" / f"{name}.fastak")


def outputs(model, inputs):
    return keras.tree.flatten(model.predict(inputs, verbose=0))


@pytest.mark.parametrize(
    ("name", "strings"),
    [
        *((name, False) for name in MODELS if name != "table_regressor"),
        *(
            pytest.param(name, True, marks=only_tensorflow)
            for name in ("table_classifier", "text_classifier", "forecaster", "graph")
        ),
    ],
)
def test_the_exported_model_round_trips_through_keras(name, strings, tmp_path):
    model, x = stored(name), MODELS[name][1]
    model.export_model(strings).save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert_close(outputs(loaded, model.model_inputs(x, strings=strings)), answers(model, x))


@only_tensorflow
def test_strings_are_read_as_predict_reads_them():
    model, frame = stored("table_regressor"), untidy_shop()
    exported, cells = (
        model.export_model(strings=True),
        frame.rename(columns={"price/kg": "price_kg"}),
    )
    columns = {
        name: cells[name].to_numpy(object if x.dtype == "string" else float)
        for name, x in exported.input.items()
    }
    assert list(columns) == ["price_kg", "stamp", "sold", "城市", "zip", "member", "review"]
    assert_close(outputs(exported, columns), answers(model, frame))
    with pytest.raises(Exception, match="(?s)Dates must be written as.*31/01/2024"):
        outputs(exported, columns | {"sold": np.array(["31/01/2024"] * 6, object)})


def test_a_forecasters_inputs_are_named():
    names = [x.name for x in stored("forecaster").export_model().inputs]
    assert names == ["series_past_targets", "series_known_categories", "series_origin_time"]


@only_tensorflow
@pytest.mark.parametrize(
    "form",
    nightly_except(
        [*COVERS, "saved_model with strings"], "onnx", "litert", "saved_model with strings"
    ),
)
def test_each_runtime_agrees_in_a_process_without_fastak(form, tmp_path):
    form, _, strings = form.partition(" with ")
    expected = {}
    for name in ["table_classifier"] if strings else COVERS[form]:
        model, x, path = stored(name), MODELS[name][1], tmp_path / name
        model.export(path, form, strings=bool(strings))
        inputs = _export._listed(model.model_inputs(x, strings=bool(strings)))
        Path(f"{path}.in").write_bytes(pickle.dumps(inputs))
        expected[path] = answers(model, x)
    run_python(Path(__file__).with_name("run_export.py"), *expected)
    for path, wanted in expected.items():
        assert_close(pickle.loads(Path(f"{path}.out").read_bytes()), wanted)


@only_tensorflow
def test_the_json_tells_how_to_use_the_file(tmp_path):
    stored("table_classifier").set_params(threshold=0.3).export(tmp_path / "model.onnx")
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "model.onnx.json"]
    found = json.loads((tmp_path / "model.onnx.json").read_text())
    assert [(x["dtype"], x["shape"], x["columns"], x["missing"]) for x in found["inputs"]] == [
        ("float32", [None, 1], ["price/kg"], "NaN"),
        ("float32", [None, 1, 2], ["stamp"], "NaN"),
        ("float32", [None, 1, 2], ["sold"], "NaN"),
        ("uint8", [None, 3, None], ["城市", "zip", "member"], "all zeros"),
        ("uint8", [None, None], ["review"], "all zeros"),
    ]
    (output,) = found["outputs"]
    assert (output["classes"], output["positive"], output["threshold"]) == (
        ["да", "нет"],
        "нет",
        0.3,
    )


class Eigen(keras.Layer):
    def call(self, x):
        return keras.ops.eigh(x[:, None] * x[:, :, None])[0][:, -1:] / 100 + x


@only_tensorflow
@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_what_cannot_convert_is_named_and_leaves_nothing(name, tmp_path):
    model = small(Applying(lambda: Eigen(name="odd"))).fit(*clusters(), **QUICK)
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match=r"The layer 'odd' \(Eigen\) cannot be exported"):
        model.export(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@only_tensorflow
def test_a_converter_that_is_silently_wrong_is_caught(classifier, tmp_path, monkeypatch):
    def slipping(model, *arguments, real=keras.Model.export, **settings):
        return real(keras.Model(model.input, model.output + 3e-4), *arguments, **settings)

    monkeypatch.setattr(keras.Model, "export", slipping)
    with pytest.raises(ValueError, match="its answers are off by 0.0003"):
        classifier.export(tmp_path / "model")
    assert not os.listdir(tmp_path)


@only_tensorflow
def test_a_folder_is_replaced_only_if_it_holds_nothing_else(classifier, tmp_path):
    for _ in range(2):
        classifier.export(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    (tmp_path / "model" / "notes.txt").touch()
    with pytest.raises(ValueError, match="holds 'notes.txt', which would be lost"):
        classifier.export(tmp_path / "model")
    with pytest.raises(ValueError, match="Did you mean 'onnx'"):
        classifier.export(tmp_path / "other", "onx")


@pytest.mark.skipif(BACKEND == "tensorflow", reason="is about the other backends")
def test_another_backend_says_to_save_and_load(classifier, tmp_path):
    for call in (lambda: classifier.export(tmp_path / "m"), lambda: classifier.export_model(True)):
        with pytest.raises(RuntimeError, match=r"save\(path\).*KERAS_BACKEND=tensorflow"):
            call()


@only_tensorflow
def test_a_gpu_that_rounds_its_products_does_not_fail_the_check(pretend_gpu, monkeypatch, tmp_path):
    """As TF32 does, from compute capability 8.0."""
    import tensorflow as tf

    def rounded(x):
        return tf.cast(tf.cast(x, "float16"), x.dtype)  # which has the same 10 bits

    def on_ampere(function, variables, config):
        def call(*inputs):
            with monkeypatch.context() as patch:
                patch.setattr(keras.src.ops, "matmul", lambda *xs: tf.matmul(*map(rounded, xs)))
                return function(*inputs)

        return compile_call(function if config.cpu else call, variables, config)

    x, y = clusters(noise=1.5)
    exact = small().fit(x, y, **QUICK).predict_proba(x)
    model, compile_call = small().fit(x, y, **QUICK), framework.compile_call
    monkeypatch.setattr(framework, "compile_call", on_ampere)
    assert np.abs(model.predict_proba(x) - exact).max() > 2e-4
    model.export(tmp_path / "model")
    assert (tmp_path / "model" / "saved_model.pb").is_file()


@only_tensorflow
def test_a_protobuf_that_was_replaced_asks_for_a_restart(monkeypatch, tmp_path):
    monkeypatch.setattr("google.protobuf.__version__", "5.29.5")
    with pytest.raises(ImportError, match="still runs 5.29.5.*Restart Python"):
        stored("image_regressor").export(tmp_path / "model.onnx", format="onnx")


@only_tensorflow
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_a_kernel_model_with_a_log_link_is_exported(suffix, tmp_path):
    """`export` keeps a file only if its runtime gives the same answers."""
    x = np.random.default_rng(0).normal(size=(200, 3))
    model = ak.StructuredDataRegressor(models=["kernel"], max_trials=1, seed=0, verbose=0)
    with mock.patch("fastak.blocks.tabular._block.log_link", return_value=True):
        model.fit(x, np.exp(x[:, 0]), validation_split=0.25).export(tmp_path / f"model{suffix}")
    assert (tmp_path / f"model{suffix}").is_file()


@only_tensorflow
@pytest.mark.parametrize("form", COVERS)
@pytest.mark.parametrize("name", ["paired_trees", "temperature"])
def test_pairs_of_columns_and_a_temperature_are_exported(name, form, tmp_path):
    model, x = ak.load(STORED / "format_2" / f"{name}.fastak"), RARE[name][1]
    model.export(path := tmp_path / "model", form)
    (given,) = json.loads(next(tmp_path.rglob("*.json")).read_text())["inputs"]
    found = _export.FORMATS[form].open(path)({given["name"]: np.asarray(x, "float32")})
    wanted = model.predict(x) if name == "paired_trees" else model.predict_proba(x)
    assert_close(list(found.values()), [wanted])


@only_tensorflow
@pytest.mark.parametrize("form", COVERS)
def test_outputs_are_named_on_request_and_keep_their_order(form, tmp_path):
    x, y = clusters()
    heads = [ak.RegressionHead(name="Unit price (€)"), ak.ClassificationHead(name="kind")]
    model = ak.AutoModel(ak.Input(), heads, max_trials=1, seed=0, verbose=0)
    model.fit(x, [x[:, 0], y], **QUICK).export(path := tmp_path / "model", form, named_outputs=True)
    found = _export.FORMATS[form].open(path)({"input": x.astype("float32")})
    assert_close([found["unit_price"], found["kind"]], answers(model, x))
    described = path / "fastak.json" if path.is_dir() else Path(f"{path}.json")
    assert [x["name"] for x in json.loads(described.read_text())["outputs"]] == [
        "unit_price",
        "kind",
    ]


@only_tensorflow
@pytest.mark.parametrize(("named", "name"), [(False, "output_0"), (True, "probabilities")])
def test_an_only_output_has_the_first_releases_name_unless_asked(classifier, named, name, tmp_path):
    classifier.export(tmp_path, named_outputs=named)
    assert json.loads((tmp_path / "fastak.json").read_text())["outputs"][0]["name"] == name
