"""Estimators that were pickled with joblib, which every later release has to open.

`python -m tests.serving.test_pickles` writes those of the current version. Never rewrite them.
"""

import inspect
import pickle
import pickletools

import joblib
import keras_tuner
import numpy as np
import pytest

import fastak as ak
from tests.helpers import reviews
from tests.serving.models import HOLDOUT, MODELS
from tests.serving.test_stored import LATEST, STORED, assert_as_recorded, record

TASKS = [name for name in MODELS if name != "recurrent_forecaster"]


def unfitted():
    """One of each public class that can be made without data."""
    kinds = [kind for name in ak.__all__ if inspect.isclass(kind := getattr(ak, name))]
    made = [kind() for kind in kinds if kind not in (ak.AutoModel, ak.GraphAutoModel, ak.Episodes)]
    tuners = [ak.Greedy, ak.RandomSearch, ak.Hyperband, ak.BayesianOptimization]
    classes = [*kinds, *(getattr(ak.layers, name) for name in ak.layers.__all__)]
    functions = [ak.load, ak.list_images, ak.image_dataset_from_directory]
    return made, [ak.ImageClassifier(tuner=tuner) for tuner in tuners], classes + functions


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/pickles/*.joblib")), ids=lambda p: f"{p.parts[-3]}-{p.stem}"
)
def test_a_pickled_estimator_is_whole(path, tmp_path):
    model, rows = joblib.load(path), MODELS[path.stem][1]
    assert_as_recorded(model, rows, path)
    assert len(model.tuner.get_best_hyperparameters()) == 1
    model.save(tmp_path / "model")
    assert_as_recorded(ak.load(tmp_path / "model"), rows, path)
    joblib.dump(model, tmp_path / "again")
    assert_as_recorded(joblib.load(tmp_path / "again"), rows, path)


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/pickles/unfitted.pkl")), ids=lambda p: p.parts[-3]
)
def test_every_public_class_unpickles(path):
    made, estimators, named = joblib.load(path)
    assert [x for x in made if type(x) is not getattr(ak, type(x).__name__)] == []
    assert [
        x
        for x in named
        if x is not getattr(ak, x.__name__, None) and x is not getattr(ak.layers, x.__name__)
    ] == []
    tuners = ["Greedy", "RandomSearch", "Hyperband", "BayesianOptimization"]
    assert [type(estimator.tuner).__name__ for estimator in estimators] == tuners


def test_a_new_pickle_names_no_module_that_may_move(classifier):
    graph = ak.AutoModel(node := ak.ImageInput(), ak.RegressionHead()(ak.ConvBlock()(node)))
    pickled = pickle.dumps([classifier, graph.set_params(tuner=ak.Hyperband)])
    words = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    modules = {word for word in words if word.startswith("fastak")}
    assert modules == {"fastak", "fastak._pickling", "fastak.auto_model._params"}


if __name__ == "__main__":
    (place := LATEST / "pickles").mkdir()
    joblib.dump(unfitted(), place / "unfitted.pkl", compress=True)
    for name in TASKS:
        model, rows = MODELS[name][0](), MODELS[name][1]
        if name == "text_classifier":
            model.set_params(tuner=keras_tuner.oracles.GridSearchOracle).fit(*reviews(), **HOLDOUT)
        if name == "text_regressor":  # as loaded, with a metric whose code was not given
            model.set_params(metrics=[lambda y, found: found - y], models=["linear"])
            model.fit(reviews()[0], np.arange(160) % 2, **HOLDOUT).save(place / "scratch")
            model = ak.load(place / "scratch")
            (place / "scratch").unlink()
        joblib.dump(model, place / f"{name}.joblib", compress=True)
        record(model, rows, place / f"{name}.json")
