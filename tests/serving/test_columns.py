"""ONNX files that take a table's own columns."""

import json
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import ROOT, only_tensorflow, reviews
from tests.serving.models import MODELS, answers, assert_close, untidy_shop
from tests.serving.test_stored import STORED

pytestmark = [pytest.mark.slow, only_tensorflow]
ONE = {"max_trials": 1, "seed": 0, "verbose": 0}


def run_onnx(path, columns):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    feed = {
        x.name: np.array(columns[x.name], object if "string" in x.type else float)
        for x in session.get_inputs()
    }
    return dict(zip([x.name for x in session.get_outputs()], session.run(None, feed), strict=True))


@pytest.mark.filterwarnings("ignore:.*(are cut at|never saw)")
def test_cells_are_read_as_predict_reads_them(tmp_path):
    import onnx

    model, frame = ak.load(STORED / "format_1" / "table_classifier.fastak"), untidy_shop()
    model.set_params(threshold=0.3).export(path := tmp_path / "m.onnx", strings=True)
    onnx.checker.check_model(path)
    for rows in (frame, frame[2:3], frame[3:4]):
        found = run_onnx(path, rows)
        assert_close([found["probabilities"]], answers(model, rows))
        assert list(found["labels"]) == list(model.predict(rows)[:, 0])
    described = json.loads(Path(f"{path}.json").read_text())
    assert {x["name"] for x in described["inputs"]} == set(frame)
    assert [x["name"] for x in described["outputs"]] == list(found)
    with pytest.raises(Exception, match="Dates must be written as.*in sold"):
        run_onnx(path, frame.assign(sold="31/01/2024"))


def test_trees_give_several_classes_and_quantiles(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"values": rng.normal(size=900), "few": rng.choice(["a", "🏠", "é"], 900)})
    x["many"] = [f"shop {n}" for n in rng.integers(0, 40, 900)]
    y = x["values"] + 2 * (x["few"] == "🏠") + x["many"].str.len()
    x.loc[::7, "values"] = np.nan
    model = ak.StructuredDataClassifier(models=["trees"], **ONE).fit(
        x, y.round().clip(6, 9), folds=2
    )
    model.export(tmp_path / "m.onnx", strings=True)
    found = run_onnx(tmp_path / "m.onnx", x)
    assert_close([found["probabilities"]], [model.predict_proba(x)])
    assert list(found["labels"]) == list(model.predict(x)[:, 0])

    model = ak.StructuredDataRegressor(models=["trees"], quantiles=[0.1, 0.9], **ONE)
    model.fit(x, y, validation_split=0.3).export(tmp_path / "m.onnx", strings=True)
    found = run_onnx(tmp_path / "m.onnx", x)
    assert_close(list(found.values()), [model.predict(x), model.predict_quantiles(x)])


def test_a_text_model_takes_its_texts(tmp_path):
    model, texts = ak.load(STORED / "format_1" / "text_classifier.fastak"), reviews(5)[0]
    model.export(tmp_path / "m.onnx", strings=True)
    found = run_onnx(tmp_path / "m.onnx", {"text_input": texts})
    assert_close([found["probabilities"]], answers(model, texts))


def test_a_forecaster_takes_its_columns(tmp_path):
    import onnxruntime

    model, x = ak.load(STORED / "format_1" / "forecaster.fastak"), MODELS["forecaster"][1]
    model.export(tmp_path / "m.onnx", strings=True)
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, model.model_inputs(x, strings=True)
    )
    assert_close(found, answers(model, x))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_manuals_service_runs_on_onnx_runtime_alone(tmp_path):
    page = (ROOT / "docs/serving.md").read_text()
    (source,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert len(source.splitlines()) <= 20
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for package in map(metadata.distribution, ("numpy", "onnxruntime")):
        for folder in {file.parts[0] for file in package.files} - {".."}:
            (tmp_path / folder).symlink_to(package.locate_file(folder))
    (tmp_path / "service.py").write_text(source.replace("8000", str(port)))
    x = pd.DataFrame({"age": np.arange(100.0), "city": ["Zürich", "Bern"] * 50})
    y = np.where((x["age"] > 60) & (x["city"] == "Zürich"), "churn", "stay")
    model = ak.StructuredDataClassifier(models=["trees"], **ONE).fit(x, y, validation_split=0.2)
    model.export(tmp_path / "model.onnx", strings=True)
    rows = [{"age": 70, "city": "Zürich"}, {"age": None, "city": None}, {"age": 70, "city": "Bern"}]

    def ask(body):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}", json.dumps(body).encode()
        ) as reply:
            return json.load(reply)

    # Without `site` and the environment, only the service's own folder has packages.
    command = [sys.executable, "-SE", "service.py"]
    with subprocess.Popen(command, cwd=tmp_path) as service:
        try:
            while service.poll() is None and not is_listening(port):
                time.sleep(0.05)
            found = ask(rows)
            with pytest.raises(urllib.error.HTTPError):
                ask([{"age": 70}])
        finally:
            service.kill()
    assert found["labels"] == list(model.predict(rows)[:, 0])
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-5)
