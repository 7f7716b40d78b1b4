"""One fit, predict and save for each task. On TensorFlow and JAX, the other files do far more."""

import pytest

import fastak as ak
from tests.helpers import only_torch
from tests.serving.models import MODELS, answers, assert_close, fitted


@only_torch
@pytest.mark.parametrize("name", MODELS)
def test_it_fits_predicts_and_saves(name, tmp_path):
    model, x = fitted(name), MODELS[name][1]
    assert model.leaderboard()["trial"][0] in ("1", "2", "3", "blend")
    model.save(tmp_path / "model")
    assert_close(answers(ak.load(tmp_path / "model"), x), answers(model, x))
