"""One fit, predict and save for each task. On TensorFlow, the other files do far more."""

import os

import pytest

import fastak as ak
from tests.helpers import BACKEND
from tests.serving.models import MODELS, answers, assert_close, fitted


@pytest.mark.skipif(
    BACKEND == "tensorflow" and "FASTAK_TEST_GPU" not in os.environ, reason="is done elsewhere"
)
@pytest.mark.parametrize("name", MODELS)
def test_it_fits_predicts_and_saves(name, tmp_path):
    model, x = fitted(name), MODELS[name][1]
    assert model.leaderboard()["trial"][0] in ("1", "2", "3", "blend")
    model.save(tmp_path / "model")
    assert_close(answers(ak.load(tmp_path / "model"), x), answers(model, x))
