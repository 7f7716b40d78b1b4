"""JAX keeps neither a fit's programs nor ever more traces."""

import gc

import numpy as np

from fastak.backend import ExecutionConfig, framework
from tests.helpers import BACKEND, QUICK, clusters, only_jax, small

pytestmark = only_jax
if BACKEND == "jax":
    import jax
    from jax._src.interpreters import partial_eval

    from fastak.backend.jax import _traces


def test_traces_of_new_shapes_do_not_pile_up_and_live_functions_keep_theirs(monkeypatch):
    def users(x):
        traced.append(1)
        return jax.numpy.sin(x)

    monkeypatch.setattr(_traces, "_MAX_TRACES", 6)
    traced, jitted, sizes = [], jax.jit(users), []
    jitted(np.ones(1))
    for size in range(1, 16):
        call = framework.compile_call(lambda x: [jax.numpy.cos(x) + 1], [], ExecutionConfig())
        np.testing.assert_array_equal(call(np.zeros(size, "float32")), [[2] * size])
        functions = [key[0]() for key in partial_eval.trace_to_jaxpr.cache_keys()]
        sizes.append(sum(getattr(f, "__name__", "") == "cos" for f in functions))
    assert 0 < max(sizes) <= 7
    jitted.lower(np.ones(1))
    assert traced == [1]


def test_a_model_takes_its_programs_with_it():
    def programs():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    x, y = clusters()
    before = programs()
    small().fit(x, y, **QUICK).predict(x)
    assert programs() <= before
