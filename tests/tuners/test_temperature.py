"""Temperature scaling of a blend's probabilities."""

import numpy as np
import pytest
from scipy import special

import fastak as ak
from fastak.data import UNSEEN
from fastak.tuners._temperature import fit_temperature
from tests.serving.rare_models import timid, timid_rows


@pytest.mark.parametrize(("true", "found"), [(0.7, 0.7), (1.5, 1.5), (0.1, 0.5)])
def test_it_finds_the_temperature_that_drew_the_labels_within_its_bounds(true, found):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 4))
    classes = np.argmax(logits / true + rng.gumbel(size=logits.shape), axis=1).astype("float32")
    classes[:500], classes[500:1000] = np.nan, UNSEEN
    temperature = fit_temperature(classes, special.softmax(logits, axis=1))
    assert temperature == pytest.approx(found, rel=0.04)


def test_the_leaderboard_and_the_validation_rows_show_the_model_that_is_delivered():
    model, (x, y) = timid(), timid_rows(1)
    blend, single = model.leaderboard().iloc[0], model.leaderboard().iloc[1]
    assert blend["trial"] == "blend"
    assert "at temperature 0." in blend["reason"]
    assert blend["score"] < 0.9 * single["score"]
    found = model.predict_proba(x)
    assert -np.log(found[np.arange(len(y)), y]).mean() == pytest.approx(blend["score"], rel=1e-3)
    np.testing.assert_allclose(model.validation_predictions()["p_1"], found[:, 1], atol=1e-5)
    assert model.embed(x).shape == (len(x), 4)


@pytest.mark.parametrize(
    "arguments", [{"ensemble": False}, {"head": ak.ClassificationHead(loss="mse")}]
)
def test_it_is_left_out_without_blends_and_under_a_loss_of_the_users(arguments):
    assert "temperature" not in timid(**arguments).leaderboard().to_csv()


def test_rows_without_mistakes_are_no_reason_to_be_surer():
    classes = np.arange(50.0) % 2
    right = np.where(classes[:, None] == [0, 1], 0.8, 0.2)
    assert fit_temperature(classes, right) == 1
    assert fit_temperature(classes, np.r_[right[:25], right[25:, ::-1]]) == 2
