"""An error names what the user wrote, and suggests only what would work."""

import inspect
import re

import keras
import numpy as np
import pytest

import fastak as ak
from tests.helpers import clusters

TASKS = [ak.ImageClassifier, ak.StructuredDataRegressor, ak.TextClassifier, ak.TimeseriesForecaster]


@pytest.mark.parametrize("task", TASKS)
def test_a_wrong_keyword_names_the_users_class_in_every_method(task):
    methods = [n for n, _ in inspect.getmembers(task, inspect.isfunction) if n[0] != "_"]
    passing_on = {"set_params", "get_params", "get_metadata_routing", "fit_and_predict", "embed"}
    for name in sorted(n for n in set(methods) - passing_on if hasattr(task(), n)):
        with pytest.raises(TypeError, match=rf"^{task.__name__}\.{name}\b"):
            getattr(task(), name)(nonsense=1)


@pytest.mark.parametrize("block", [ak.Flatten, ak.SpatialReduction, ak.CategoricalToNumerical])
def test_a_wrong_keyword_names_the_users_block(block):
    with pytest.raises(TypeError, match=f"^{block.__name__} has no argument 'nonsense'"):
        block(nonsense=1)


def test_a_missing_argument_names_the_users_class():
    with pytest.raises(TypeError, match="^ImageClassifier.save: missing .* 'path'"):
        ak.ImageClassifier().save()


def test_a_pretrained_network_says_how_many_channels_it_got():
    with pytest.raises(ValueError, match="^A pretrained network takes grey .* have 5 channels"):
        ak.ImageClassifier(pretrained=True).fit(np.zeros((8, 8, 8, 5)), np.arange(8) % 2)


@pytest.mark.parametrize(
    ("task", "objective", "absent"),
    [(ak.StructuredDataClassifier, "rmse", "mse"), (ak.StructuredDataRegressor, "zzz", "accuracy")],
)
def test_only_metrics_of_the_task_are_listed(task, objective, absent):
    with pytest.raises(ValueError, match="Choose from") as raised:
        task(objective=objective, verbose=0).fit(*clusters())
    assert absent not in str(raised.value).partition("Choose from")[2]


def test_every_suggested_loss_is_one():
    with pytest.raises(ValueError, match="Choose from") as raised:
        ak.StructuredDataRegressor(loss="zzz", verbose=0).fit(*clusters())
    names = re.findall(r"'(\w+)'", str(raised.value).partition("Choose from")[2])
    assert "huber" in names
    assert all("y_true" in inspect.signature(keras.losses.get(n)).parameters for n in names)
