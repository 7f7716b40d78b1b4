"""What TensorFlow compiles for fastak is freed with it, and nothing else is."""

import gc
import weakref

import keras
import numpy as np
import pytest

from fastak.backend import ExecutionConfig, Loop, framework, fused
from tests.helpers import BACKEND, QUICK, clusters, numpy, only_tensorflow, small

pytestmark = only_tensorflow
if BACKEND == "tensorflow":
    import tensorflow as tf
    from tensorflow.python.eager import context

    from fastak.backend.tensorflow import _programs, _runtime

ONES = np.ones(2, "float32")


@pytest.fixture
def contexts(monkeypatch):
    """Weak references to the contexts that the test's functions are put in."""

    def watched(function, real=_runtime._context_for):
        found.append(weakref.ref(own := real(function)))
        return own

    found = []
    monkeypatch.setattr(_runtime, "_newest", lambda: None)
    monkeypatch.setattr(_runtime, "_context_for", watched)
    return found


def alive(contexts):
    gc.collect()
    return [each() is not None for each in contexts]


def doubled(x):
    return 2 * x


def compiled(function, **config):
    return framework.compile_call(lambda x: [function(x)], [], ExecutionConfig(**config))


def test_a_fitted_model_keeps_nothing_that_its_training_compiled(contexts):
    x, y = clusters()
    before = context.context().list_function_names()
    model = small().fit(x, y, **QUICK)
    assert set(alive(contexts)) == {False}
    assert not [f for f in context.context().list_function_names() - before if "copy_" in f]
    assert model.score(x, y) > 0.9


def test_a_context_lives_as_long_as_its_functions_and_their_results_outlive_it(
    contexts, monkeypatch
):
    monkeypatch.setattr(_runtime, "_FUNCTIONS_PER_CONTEXT", 2)
    weight = keras.Variable(ONES)
    functions = [compiled(lambda x, n=n: x * weight + n) for n in range(3)]
    results = [function(ONES)[0] for function in functions]
    del functions[0]
    assert alive(contexts) == [True, True, True]
    del functions[0]
    assert alive(contexts) == [False, False, True]
    weight.assign(5 * ONES)
    assert [numpy(x + 0)[0] for x in (*results, *functions[0](ONES))] == [1, 2, 3, 7]


@pytest.mark.parametrize("xla", [True, False])
def test_loops_change_the_real_variables_and_leave_snapshots_alone(contexts, xla):
    def step(*_):
        total.assign(fused(doubled)(total.value))
        framework.put(record, count.value, total.value)
        count.assign_add(1)

    total, record = keras.Variable(ONES), keras.Variable(np.zeros((4, 2), "float32"))
    count = keras.Variable(0, dtype="int64")
    loops = framework.compile_loops([Loop(step)], [total, record, count], ExecutionConfig(xla=xla))
    loops({}, np.array([[2]], "int32"))
    snapshot = loops.read([total, record])
    total.assign(-ONES)
    loops({}, np.array([[2]], "int32"))
    assert numpy(record)[:, 0].tolist() == [2, 4, -2, -4]
    assert [numpy(x)[..., 0].tolist() for x in snapshot] == [4, [2, 4, 0, 0]]
    assert alive(contexts) == [True]


def test_a_function_that_reads_a_lookup_table_stays_where_the_table_is(contexts):
    table = keras.layers.IntegerLookup(vocabulary=[5, 9])
    assert numpy(
        compiled(lambda x: fused(doubled)(table(x)), xla=False)(np.array([9, 5]))[0]
    ).tolist() == [4, 2]
    assert contexts == []


def test_a_function_may_call_back_into_python(contexts):
    call = compiled(lambda x: tf.py_function(doubled, [fused(doubled)(x)], "float32"), xla=False)
    assert numpy(call(ONES)[0]).tolist() == [4, 4]
    assert alive(contexts) == [True]


def test_only_the_last_few_shapes_of_a_fused_function_are_kept():
    traces = []
    for size in range(_programs._FUSED_SHAPES + 1):
        outer = tf.function(fused(doubled), autograph=False)
        (inner,) = outer.get_concrete_function(tf.ones(size)).inference_fn.children
        traces.append(weakref.ref(inner))
    del outer, inner
    assert alive(traces) == [False, *[True] * _programs._FUSED_SHAPES]
