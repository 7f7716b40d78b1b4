import keras
import numpy as np
import pytest
from keras import layers

from fastak.backend import framework
from tests.helpers import numpy, only_jax


@only_jax
@pytest.mark.parametrize(
    ("batch", "sides", "size", "strides"),
    [
        (6, (40, 36), (3, 3), 1),  # in two matrix products
        (7, (5, 4), (2, 3), 1),  # an even kernel pads more after than before
        (2, (6, 6), (5, 4), 1),
        (3, (2, 2), (3, 3), 1),  # smaller than the kernel
        (3, (2, 5), (3, 3), 2),
        (3, (8, 7), (4, 3), (2, 1)),
    ],
)
def test_a_tuned_model_trains_as_the_stock_one_does(batch, sides, size, strides):
    def stack():
        last = layers.Conv2D(9, size, strides, "same")
        return keras.Sequential([keras.Input((*sides, 2)), layers.Dense(8), last])

    stock, tuned, rng = stack(), stack(), np.random.default_rng(0)
    tuned.set_weights(before := stock.get_weights())
    framework.tune_for_cpu(tuned)
    assert "convolution_op" in vars(tuned.layers[-1])
    x, y = rng.normal(size=(batch, *sides, 2)), rng.normal(size=(batch, *stock.output_shape[1:]))
    for model in (stock, tuned):
        model.compile(keras.optimizers.SGD(1.0), "mse")
        model.train_on_batch(x, y)
    for ours, theirs, first in zip(tuned.get_weights(), stock.get_weights(), before, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
        assert np.abs(ours - first).max() > 1e-3
    np.testing.assert_allclose(numpy(tuned(x)), numpy(stock(x)), atol=1e-4)
