"""The forms of layers in a GPU's training step, against the stock ones."""

import keras
import numpy as np
import pytest
from keras import layers

from fastak.backend import ExecutionConfig, framework, training_kernels
from tests.backend.test_generic import IMAGE, SEQUENCE, output_and_gradients
from tests.helpers import BACKEND, numpy

pytestmark = pytest.mark.skipif(BACKEND == "torch", reason="they are for XLA")
CASES = {
    "narrowing": (lambda: layers.Conv2D(3, (3, 2), padding="same", activation="tanh"), IMAGE),
    "widening": (lambda: layers.Conv2D(6, (2, 3), padding="same"), IMAGE),
    "valid": (lambda: layers.Conv2D(6, 3, dilation_rate=(2, 1)), IMAGE),
    "strided": (lambda: layers.Conv2D(3, 3, 2, "same"), IMAGE),
    "causal": (lambda: layers.Conv1D(3, 3, padding="causal", dilation_rate=2), SEQUENCE),
    "causal widening": (lambda: layers.Conv1D(5, 2, padding="causal"), SEQUENCE),
    "3d": (lambda: layers.Conv3D(3, 2, padding="same"), (4, 5, 3, 2)),
    "max": (lambda: layers.MaxPooling2D(), IMAGE),
    "max of oblongs": (lambda: layers.MaxPooling2D((3, 2), padding="same"), IMAGE),
    "max with padding": (lambda: layers.MaxPooling1D(2, padding="same"), SEQUENCE),
}


@pytest.mark.parametrize(("make", "shape"), CASES.values(), ids=CASES)
def test_outputs_and_gradients_agree(make, shape):
    rng, layer = np.random.default_rng(0), make()
    model = keras.Sequential([keras.Input(shape), layer])
    model.set_weights([rng.normal(0, 0.3, weight.shape) for weight in model.weights])
    x = rng.normal(size=(2, *shape)).round().astype("float32")  # with many ties for the maximum
    stock = output_and_gradients(model, x)
    with training_kernels(model, ExecutionConfig(gpu=True)):
        assert layer.padding == "same" or not framework.cudnn_operations(model, x)
        assert not [op for op in framework.cudnn_operations(model, x) if "conv" in op.lower()]
        lean = output_and_gradients(model, x)
    assert not {"call", "convolution_op"} & vars(layer).keys()
    for found, expected in zip(lean, stock, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


class Training(keras.Sequential):
    def call(self, x):
        return keras.ops.cast(super().call(x, training=True), "float32")


@pytest.mark.parametrize("scale", [False, True])
def test_batch_normalisation_agrees_to_half_precision(scale):
    def results(config):
        normalisation = layers.BatchNormalization(scale=scale, momentum=0.5, dtype="mixed_float16")
        model = Training([keras.Input(IMAGE), layers.Identity(dtype="float16"), normalisation])
        with training_kernels(model, config):
            assert ("call" in vars(normalisation)) == config.gpu
            return [*output_and_gradients(model, x), *map(numpy, model.non_trainable_weights)]

    x = np.random.default_rng(0).normal(20, 3, (4, *IMAGE)).astype("float32")
    lean, stock = (
        results(ExecutionConfig(gpu=gpu, precision="mixed_float16")) for gpu in (True, False)
    )
    for found, expected in zip(lean, stock, strict=True):
        np.testing.assert_allclose(found, expected, atol=3e-3 * np.abs(expected).max())
