"""What fastak uses of Keras and Ray that they do not promise. Run this before raising a bound."""

import configparser
import pkgutil
import re

import keras
import pytest

from tests.helpers import BACKEND, ROOT

NAMES = [
    "keras.src.backend:random",
    "keras.src.initializers.constant_initializers:ops",
    "keras.src.initializers.random_initializers:random",
    "keras.src.trainers.trainer:model_supports_jit",
    *(f"keras.src.utils.tracking:Tracked{kind}" for kind in ("List", "Dict", "Set")),
    "keras_tuner:HyperParameters._get_name",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTERS_ENV_VAR",
    "ray._private.services:start_api_server",
    *["keras.src.backend.jax.rnn:cudnn_ok"] * (BACKEND == "jax"),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_private_name_exists(name):
    pytest.importorskip(re.split("[.:]", name)[0])
    assert pkgutil.resolve_name(name) is not None


def test_private_attributes_exist():
    x, layer = keras.Input((2,)), keras.layers.Dense(1)
    model = keras.Model(x, layer(x))
    used = {
        model: ["_called", "_flatten_layers", "_nodes_by_depth", "_run_through_graph"],
        layer: ["_inbound_nodes"],
        keras.layers.Dropout(0.5): ["_seed_generators"],
        x: ["_keras_history"],
        keras.callbacks.CallbackList(): ["_async_train"],
    }.items()
    used = [*used, (layer.kernel, ["_initialize", "_shape", "_value"])]
    assert [name for owner, names in used for name in names if not hasattr(owner, name)] == []


@pytest.mark.parametrize("package", ["keras", "ray"])
def test_no_untested_minor_release_is_allowed(package):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    wanted = setup["options"]["install_requires"] + "\n" + setup["options.extras_require"]["ray"]
    least, beyond = re.search(rf"^{package}>=\d+\.(\d+)\S*,<\d+\.(\d+)", wanted, re.M).groups()
    assert int(beyond) == int(least) + 1
