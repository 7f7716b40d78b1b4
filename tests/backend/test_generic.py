"""The generic kernels against the stock ones."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from fastak.backend import framework
from fastak.backend.kernels import _switch
from tests.helpers import BACKEND, numpy

SEQUENCE, IMAGE = (11, 4), (9, 8, 4)
CASES = {
    "1d": (lambda: layers.Conv1D(3, 3, activation="tanh"), SEQUENCE),
    "1d causal dilated": (lambda: layers.Conv1D(3, 3, padding="causal", dilation_rate=2), SEQUENCE),
    "1d strided": (lambda: layers.Conv1D(3, 4, 3, "same"), SEQUENCE),
    "2d strided": (lambda: layers.Conv2D(3, (4, 3), 2, "same", use_bias=False), IMAGE),
    "2d dilated": (lambda: layers.Conv2D(3, 3, padding="same", dilation_rate=(2, 1)), IMAGE),
    "2d grouped": (lambda: layers.Conv2D(6, 2, groups=2), IMAGE),
    "3d": (lambda: layers.Conv3D(2, 2, 2, "same"), (4, 5, 3, 2)),
    "1d depthwise": (lambda: layers.DepthwiseConv1D(3, 2, "same"), SEQUENCE),
    "2d depthwise": (lambda: layers.DepthwiseConv2D(3, depth_multiplier=2, dilation_rate=2), IMAGE),
    "1d separable": (lambda: layers.SeparableConv1D(3, 3, depth_multiplier=2), SEQUENCE),
    "2d separable": (lambda: layers.SeparableConv2D(3, 3, 2, "same", activation="relu"), IMAGE),
    "1d max": (lambda: layers.MaxPooling1D(3, 2, "same"), SEQUENCE),
    "2d max": (lambda: layers.MaxPooling2D(), IMAGE),
    "1d average": (lambda: layers.AveragePooling1D(3, 2), SEQUENCE),
    "2d average": (lambda: layers.AveragePooling2D(3, 2, "same"), IMAGE),
    "lstm": (lambda: layers.Bidirectional(layers.LSTM(3, return_sequences=True)), SEQUENCE),
    "gru": (lambda: layers.GRU(3), SEQUENCE),
}


def output_and_gradients(model, x):
    """With respect to the input and to each weight."""
    weights = [ops.convert_to_tensor(weight) for weight in model.trainable_variables]
    others = [ops.convert_to_tensor(variable) for variable in model.non_trainable_variables]

    def loss(x, weights):
        return ops.sum(ops.sin(model.stateless_call(weights, others, x)[0]))

    if BACKEND == "jax":
        import jax

        gradients = jax.jit(jax.grad(loss, argnums=(0, 1)))(x, weights)
    elif BACKEND == "torch":
        import torch

        x, *weights = (torch.tensor(numpy(a), requires_grad=True) for a in (x, *weights))
        gradients = torch.autograd.grad(loss(x, weights), [x, *weights])
    else:
        import tensorflow as tf

        x, weights = tf.constant(x), [tf.identity(weight) for weight in weights]
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            value = loss(x, weights)
        gradients = tape.gradient(value, [x, weights])
    return [numpy(array) for array in keras.tree.flatten([model(x), gradients])]


@pytest.mark.parametrize(("make", "shape"), CASES.values(), ids=CASES)
def test_outputs_and_gradients_agree(make, shape):
    rng = np.random.default_rng(0)
    model = keras.Sequential([keras.Input(shape), make()])
    model.set_weights([rng.normal(0, 0.3, weight.shape) for weight in model.weights])
    x = rng.normal(size=(2, *shape)).astype("float32")
    stock = output_and_gradients(model, x)
    _switch.use_generic(model)
    assert not framework.cudnn_operations(model, x)
    for found, expected in zip(output_and_gradients(model, x), stock, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_sizes_that_are_known_only_when_it_runs():
    model = keras.Sequential(
        [keras.Input((None, None, 2)), layers.SeparableConv2D(3, 3, 2, "same")]
    )
    model.add(layers.Conv2D(2, 2, dilation_rate=(1, 2)))
    batches = [np.ones((n, n + 4, 9, 2), "float32").cumsum(1) for n in (1, 2, 3)]
    expected = [numpy(model(x)) for x in batches]
    _switch.use_generic(model)
    for x, stock in zip(batches, expected, strict=True):  # TensorFlow relaxes the traced shape
        np.testing.assert_allclose(model.predict_on_batch(x), stock, atol=1e-4)


class Standardised(layers.Conv2D):
    def call(self, inputs):
        return self.convolution_op(inputs, self.kernel - ops.mean(self.kernel))


class Own(layers.Layer):
    def __init__(self):
        super().__init__()
        self.inner = [layers.SeparableConv2D(4, 3), layers.MaxPooling2D()]

    def build(self, shape):
        self.inner[0].build(shape)

    def call(self, x):
        return self.inner[1](self.inner[0](x))


def test_the_switch_reaches_nested_models_own_layers_and_applications():
    backbone = keras.applications.MobileNet((32, 32, 3), 0.25, include_top=False, weights=None)
    stem = keras.Model(backbone.input, backbone.get_layer("conv_pw_2_relu").output)
    inner = keras.Sequential([Own(), Standardised(2, 2)])
    model = keras.Sequential([keras.Input((32, 32, 3)), stem, inner])
    x = np.random.default_rng(0).normal(0, 100, (2, 32, 32, 3)).astype("float32")
    expected, weights = numpy(model(x)), [id(weight) for weight in model.weights]
    assert framework.cudnn_operations(model, x)

    _switch.use_generic(model)
    assert not framework.cudnn_operations(model, x)
    assert [id(weight) for weight in model.weights] == weights
    np.testing.assert_allclose(numpy(model(x)), expected, atol=1e-4 * np.abs(expected).max())
