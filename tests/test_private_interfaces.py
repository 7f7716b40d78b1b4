"""The private names of other libraries that fastak patches. `keras_internals` has its own tests."""

import configparser
import pkgutil
import re

import keras_tuner
import pytest

from fastak.tuners.strategies import _oracle_adapter
from tests.helpers import BACKEND, ROOT

NAMES = [
    "keras.src.backend:random",
    "keras.src.backend.common.stateless_scope:in_stateless_scope",
    "keras.src.initializers.constant_initializers:ops",
    "keras.src.initializers.random_initializers:random",
    "keras_tuner.src.engine.oracle:LOCKS",
    "keras_tuner.src.engine.oracle:THREADS",
    "keras_tuner:HyperParameters._get_name",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTERS_ENV_VAR",
    "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV",
    "ray._private.services:start_api_server",
    *["keras.src.backend.jax.rnn:cudnn_ok", "keras.src.backend.jax.ops.core:jnp"]
    * (BACKEND == "jax"),
    *["tensorflow.python.eager.context:Context.call_function"] * (BACKEND == "tensorflow"),
    *["tensorflow.python.ops.parallel_for.control_flow_ops:_pfor_impl"] * (BACKEND == "tensorflow"),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_private_name_exists(name):
    pytest.importorskip(re.split("[.:]", name)[0])
    assert pkgutil.resolve_name(name) is not None


def test_the_methods_that_are_replaced_on_an_oracle_exist():
    for name in (*_oracle_adapter._SILENCED, "_record_values"):
        assert callable(getattr(keras_tuner.Oracle, name))


@pytest.mark.parametrize("package", ["keras", "ray"])
def test_no_untested_minor_release_is_allowed(package):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    wanted = setup["options"]["install_requires"] + "\n" + setup["options.extras_require"]["ray"]
    least, beyond = re.search(rf"^{package}>=\d+\.(\d+)\S*,<\d+\.(\d+)", wanted, re.M).groups()
    assert int(beyond) == int(least) + 1
