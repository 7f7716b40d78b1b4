"""Each private name of Keras does what fastak takes it for. Run these before raising its bound."""

import sys
import threading
import types

import keras
import numpy as np
import pytest

from fastak.backend import _keras_internals as internals
from fastak.backend import in_background
from tests.helpers import numpy


@pytest.fixture
def graph():
    x, first = keras.Input((2,)), keras.layers.Dense(3)
    inner = keras.Sequential([keras.layers.Dropout(0.5)])
    return types.SimpleNamespace(model=keras.Model(x, inner(first(x))), first=first, inner=inner)


def test_sublayers(graph):
    assert {graph.model, graph.first, *graph.inner.layers} < set(internals.sublayers(graph.model))


def test_calls_of_and_call_that_made(graph):
    second = graph.first(other := keras.Input((2,)))
    call = internals.call_that_made(second)
    assert internals.calls_of(graph.first)[1] is call
    assert (call.operation, call.input_tensors, call.arguments.args) == (
        graph.first,
        [other],
        (other,),
    )
    assert internals.call_that_made(keras.KerasTensor((1,))) is None


def test_calls_in(graph):
    assert [call.operation for call in internals.calls_in(graph.model)][1:] == [
        graph.first,
        graph.inner,
    ]


def test_reapply(graph):
    def without_dropout(layer, x, **settings):
        return x if layer is graph.inner else layer(x, **settings)

    x = keras.Input((2,))
    assert keras.Model(x, internals.reapply(graph.model, [x])).layers[1:] == [
        graph.first,
        graph.inner,
    ]
    assert keras.Model(x, internals.reapply(graph.model, [x], without_dropout)).layers[1:] == [
        graph.first
    ]


def test_mask_on():
    ids = keras.Input((4,), dtype="int32")
    assert internals.mask_on(keras.layers.Embedding(3, 2, mask_zero=True)(ids)).shape == (None, 4)
    assert internals.mask_on(ids) is None


def test_seed_generators(graph):
    (dropout,) = graph.inner.layers
    assert internals.seed_generators(dropout) == [dropout.seed_generator]


def test_resize(graph):
    internals.resize(graph.first.bias, np.ones(5, "float32"))
    assert (tuple(graph.first.bias.shape), numpy(graph.first.bias).sum()) == ((5,), 5)


def test_mark_as_called():
    layer = keras.layers.Identity()
    before = dict(vars(layer))
    internals.mark_as_called(layer)
    assert (before["_called"], layer._called) == (False, True)


def test_call_in_turn():
    class Watching(keras.callbacks.Callback):
        async_safe = True

        def on_train_batch_end(self, batch, logs=None):
            threads.append(threading.current_thread())

    threads, callbacks = [], keras.callbacks.CallbackList([Watching()])
    assert "_async_train" in vars(callbacks)
    internals.call_in_turn(callbacks)
    callbacks.on_train_begin()
    callbacks.on_train_batch_end(0)
    callbacks.on_train_end()
    assert threads == [threading.current_thread()]


def test_direction_of():
    metrics = keras.metrics.AUC(), keras.metrics.MeanSquaredError(), len
    assert list(map(internals.direction_of, metrics)) == ["max", "min", None]


def test_tracked():
    layer = keras.layers.Identity()
    layer.a, layer.b, layer.c = [1], {"k": 1}, {1}
    assert [internals.TRACKED[type(x)] for x in (layer.a, layer.b, layer.c)] == [list, dict, set]


def test_spare_tensorflow(monkeypatch):
    asked = internals.serialization_lib.tf
    if tf := sys.modules.get("tensorflow"):
        assert keras.saving.serialize_keras_object(tf.TensorShape([2])) == [2]
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert not asked.available


def test_seeds_drawn_by():
    with internals.seeds_drawn_by(types.SimpleNamespace(randint=lambda low, high: 7)):
        assert keras.initializers.GlorotUniform().seed == 7
        assert numpy(keras.random.SeedGenerator().state)[0] == 7
    assert keras.initializers.GlorotUniform().seed != 7


def test_floatx_chosen_by():
    with internals.floatx_chosen_by(lambda usual: usual.replace("32", "16")):
        assert keras.config.floatx() == keras.KerasTensor((1,), dtype=None).dtype == "float16"
    assert keras.config.floatx() == "float32"


def test_dtype_policy_leaves_an_unset_one_unset():
    def in_a_new_thread():
        with internals.dtype_policy("mixed_float16"):
            inside = keras.layers.Identity().dtype_policy.name
        with internals.floatx_chosen_by(lambda usual: "float16"):
            return inside, keras.config.dtype_policy().name

    assert in_background(in_a_new_thread).result() == ("mixed_float16", "float16")
