"""A user's layer that XLA, or any tracing, cannot take."""

import keras
import numpy as np
import pytest
from keras import ops

import fastak as ak
from tests.helpers import BACKEND, QUICK, clusters, only_tensorflow, small


class Same(keras.Layer):
    def compute_output_shape(self, shape):
        return shape


class Branching(Same):
    def call(self, x):
        return x if ops.max(x) > 0 else -x


class ThroughNumpy(Same):
    def call(self, x):
        return ops.convert_to_tensor(np.tanh(np.asarray(x)))


class ThroughStrings(Same):
    def call(self, x):
        import tensorflow as tf

        return tf.strings.to_number(tf.strings.as_string(x))


class Declining(keras.layers.Identity):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.supports_jit = False


@pytest.mark.skipif(BACKEND == "torch", reason="nothing is compiled")
@pytest.mark.parametrize(
    "layer",
    [
        Branching,
        ThroughNumpy,
        pytest.param(ThroughStrings, marks=only_tensorflow),
        pytest.param(Declining, marks=only_tensorflow),
    ],
)
def test_it_trains_and_a_message_says_so(layer):
    class Block(ak.Block):
        def build(self, hp, inputs):
            return layer()(inputs[0])

    with pytest.warns(ak.FallbackWarning, match="XLA cannot compile") as caught:
        model = small(Block()).fit(*clusters(), **QUICK | {"epochs": 20})
    assert sum(warning.category is ak.FallbackWarning for warning in caught) == 1
    assert model.score(*clusters()) > 0.9
