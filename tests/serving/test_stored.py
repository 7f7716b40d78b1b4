"""Files from each version of the formats, which every later release has to open.

`python -m tests.serving.test_stored` writes, in the current version, the models that no version has
yet and the search folders.
Never rewrite one.
"""

import functools
import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import filelock
import keras
import keras_tuner
import numpy as np
import pytest

import fastak as ak
from fastak.serving._file import FORMAT
from tests.helpers import clusters, only_tensorflow, reviews, stripes, trials_of
from tests.serving.models import HOLDOUT, MODELS, SEARCH, answers, assert_close, sales, shop
from tests.serving.rare_models import FAR, RARE, WEEKS

STORED = Path(__file__).with_name("stored")
LATEST = STORED / f"format_{FORMAT}"
ROWS = clusters(noise=0.8)
# For each search folder: its estimator, the arguments of `fit`, and rows to predict.
SEARCHES = {
    "search": (
        functools.partial(ak.StructuredDataClassifier, models=["linear", "trees"]),
        {"x": ROWS[0], "y": ROWS[1], **HOLDOUT},
        ROWS[0][:5],
    ),
    "timed_search": (  # which opens with the portfolio
        functools.partial(ak.StructuredDataClassifier, time_limit=1000),
        {"x": ROWS[0], "y": ROWS[1], **HOLDOUT},
        ROWS[0][:5],
    ),
    "image_search": (
        functools.partial(ak.ImageClassifier, max_model_size=3000),
        {"x": stripes()[0], "y": stripes()[1], "epochs": 8, **HOLDOUT},
        stripes(5, seed=1)[0],
    ),
    "forecast_search": (
        functools.partial(ak.TimeseriesForecaster, lookback=14, predict_until=3, models=["linear"]),
        {"y": (NOISY_WEEKS := WEEKS + np.random.default_rng(0).normal(size=len(WEEKS)))},
        NOISY_WEEKS,
    ),
}
OPTIMIZERS = {"muon": "ConvolutionMuon", "adam": "Adam"}  # in the files of a `ModelCheckpoint`
_NUMBERS = np.arange(160.0)
_FORECASTS = {"predict_until": 3, "time_column": "day", "series_column": "shop", "season": 1}
# Searches whose folders' names are recorded, each with the arguments of `fit`.
NAMED = {
    "image_classifier": (ak.ImageClassifier, stripes()),
    "image_regressor": (functools.partial(ak.ImageRegressor, tuner="hyperband"), stripes()),
    "table_classifier": (functools.partial(ak.StructuredDataClassifier, tuner="random"), ROWS),
    "table_regressor": (functools.partial(ak.StructuredDataRegressor, optimizer="sgd"), shop()),
    "text_classifier": (functools.partial(ak.TextClassifier, tuner="bayesian"), reviews()),
    "text_regressor": (ak.TextRegressor, (reviews()[0], _NUMBERS)),
    "forecaster": (functools.partial(ak.TimeseriesForecaster, **_FORECASTS), (sales(), "units")),
    "graph": (functools.partial(ak.AutoModel, ak.TimeseriesInput(), ak.RegressionHead()), ROWS),
    "users_oracle": (
        functools.partial(ak.ImageClassifier, tuner=keras_tuner.oracles.GridSearchOracle),
        stripes(),
    ),
}


def newest(name):
    return max(STORED.glob(f"*/{name}"))


def search(name, folder, trials):
    kind, arguments, _ = SEARCHES[name]
    return kind(max_trials=trials, directory=folder, seed=0, verbose=0).fit(**arguments)


def folder_name(name, directory):
    """Found without training, since `fit` first locks the folder."""

    class Named(Exception):
        pass

    def refuse(lock):
        raise Named(Path(lock).parent.name)

    kind, data = NAMED[name]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filelock, "FileLock", refuse)
        with pytest.raises(Named) as raised:
            kind(directory=directory, seed=0, verbose=0).fit(*data)
    return raised.value.args[0]


def answers_of(name, model, x):
    if name in MODELS or name == "search":
        return answers(model, x)
    if name in ("bands", "spread"):
        return [model.predict_quantiles(x)]
    if name == "monotone":
        return [model.explain(x).to_numpy()]
    if name == "threshold":
        return [np.array([model.threshold_]), (model.predict(x) == "many").astype(float)]
    found = getattr(model, "predict_proba", model.predict)(x)
    if name.startswith("dated_"):
        return [rows.filter(like="units").to_numpy() for rows in (found, model.predict(by="total"))]
    if name == "far_forecaster":
        return [found["meter"] - FAR, found["item"], found["day"].dt.day]
    return [np.asarray(found, float) - FAR * (name == "far_regressor")]


def assert_as_recorded(model, x, path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    assert_close(answers_of(path.stem, model, x), recorded["answers"])
    assert list(model.leaderboard()["score"]) == recorded["scores"]


def with_version(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.fastak")), ids=with_version)
def test_a_saved_file_gives_the_answers_that_it_gave(path):
    assert_as_recorded(ak.load(path), (MODELS | RARE)[path.stem][1], path)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*search")), ids=with_version)
def test_a_search_folder_opens(folder):
    assert_as_recorded(ak.load(folder), SEARCHES[folder.name][2], folder)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "search" else pytest.mark.slow) for n in SEARCHES]
)
def test_a_search_folder_of_this_version_continues(name, tmp_path):
    """A release that changes this search's space may point this test at a newer folder."""
    folder = shutil.copytree(newest(name), tmp_path / name)
    (index,) = folder.glob("*/*/search.json")
    before, stored = trials_of(ak.load(folder)), json.loads(index.read_text())
    after = trials_of(search(name, folder, trials=3))
    assert list(after["seconds"][:2]) == list(before["seconds"])
    assert len(after) == 3

    written = json.loads(index.read_text())
    assert written["trials"][:-1] == stored["trials"]
    assert written["oracle"]["trials"][:-1] == stored["oracle"]["trials"]
    assert written["trials"][-1].keys() == stored["trials"][-1].keys()


@pytest.mark.parametrize("name", NAMED)
def test_a_search_finds_the_folder_that_it_had(name, tmp_path):
    """The name follows from Python names. Record a new one only if the search space has changed."""
    assert folder_name(name, tmp_path) == json.loads(newest("folders.json").read_text())[name]


@only_tensorflow
@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(STORED.glob("*/strings.keras")), ids=with_version)
def test_exported_keras_files_open(path):
    folder = path.parent
    estimator, x = ak.load(folder / "table_regressor.fastak"), MODELS["table_regressor"][1]
    exported = keras.models.load_model(folder / "strings.keras")
    found = exported.predict(estimator.model_inputs(x, strings=True), verbose=0)
    assert_close([found], json.loads((folder / "table_regressor.json").read_text())["answers"])

    for name in OPTIMIZERS:
        checkpoint, (x, y) = keras.models.load_model(folder / f"{name}.keras"), stripes()
        assert type(checkpoint.optimizer).__name__ == OPTIMIZERS[name]
        assert np.mean(checkpoint.predict(x, verbose=0).argmax(1) == y) > 0.9


def test_an_exported_keras_file_with_quantiles_opens():
    path, x = newest("quantiles.keras"), RARE["spread"][1]
    inputs = ak.load(path.with_name("spread.fastak")).model_inputs(x)
    _, found = keras.models.load_model(path).predict(inputs, verbose=0)
    assert_close([found], json.loads(path.with_name("spread.json").read_text())["answers"])


def test_every_task_and_every_layer_is_stored():
    paths = sorted(STORED.glob("*/*.fastak"))
    assert LATEST in {path.parent for path in paths}
    stored = {json.loads(path.with_suffix(".json").read_text())["estimator"] for path in paths}
    assert stored == {"AutoModel", *ak.tasks.__all__} - {"load"}

    inner = [io.BytesIO(zipfile.ZipFile(path).read("model.keras")) for path in paths]
    configs = [zipfile.ZipFile(f).read("config.json") for f in (*inner, *STORED.glob("*/*.keras"))]
    registered = {name for name in keras.saving.get_custom_objects() if name.startswith("fastak>")}
    assert len(registered) > 50
    assert registered - set(re.findall(r"fastak>\w+", b"".join(configs).decode())) == set()


def record(model, x, path):
    found = [array.tolist() for array in answers_of(path.stem, model, x)]
    scores = list(model.leaderboard()["score"])
    path.write_text(
        json.dumps({"estimator": type(model).__name__, "answers": found, "scores": scores})
    )


if __name__ == "__main__":
    import contextlib
    import tempfile

    LATEST.mkdir(exist_ok=True)
    stored = {path.name for path in STORED.glob("*/*")}
    with contextlib.chdir(LATEST):  # so that no absolute path is among the stored arguments
        for name, (fit, rows) in (MODELS | RARE).items():
            if f"{name}.fastak" not in stored:
                (model := fit()).save(f"{name}.fastak")
                record(model, rows, Path(f"{name}.json"))
        for name, (*_, rows) in SEARCHES.items():
            if not Path(name).exists():
                record(search(name, name, trials=2), rows, Path(f"{name}.json"))
        for name in (name for name in OPTIMIZERS if f"{name}.keras" not in stored):
            saving = keras.callbacks.ModelCheckpoint(f"{name}.keras")
            model = ak.ImageClassifier(
                max_model_size=3000, optimizer=None if name == "muon" else name, **SEARCH
            )
            model.fit(*stripes(), epochs=20, callbacks=[saving], **HOLDOUT)
        if "quantiles.keras" not in stored:
            ak.load("spread.fastak").export_model().save("quantiles.keras")
        if not Path("folders.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                names = {name: folder_name(name, scratch) for name in NAMED}
            Path("folders.json").write_text(json.dumps(names, indent=1))
