import keras
import numpy as np
from keras import layers

from fastak.backend import _tuning
from tests.helpers import numpy, only_tensorflow


@only_tensorflow
def test_a_tuned_model_trains_as_the_stock_one_does():
    def stack():
        convolutions = [layers.Conv2D(4, 5, strides=k, padding="same") for k in (1, 2)]
        return keras.Sequential(
            [keras.Input((3, 4, 2)), *convolutions, layers.BatchNormalization()]
        )

    stock, tuned, rng = stack(), stack(), np.random.default_rng(0)
    tuned.set_weights(stock.get_weights())
    _tuning.tune_for_cpu(tuned)
    assert all(
        vars(layer).get(name)
        for layer, name in zip(tuned.layers[1:], ("convolution_op", "call"), strict=True)
    )
    x, y = rng.normal(size=(6, 3, 4, 2)), rng.normal(size=(6, 2, 2, 4))
    for model in (stock, tuned):
        model.compile("sgd", "mse", run_eagerly=True)
        model.train_on_batch(x, y)
    for ours, theirs in zip(tuned.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(numpy(tuned(x)), numpy(stock(x)), atol=1e-5)


def test_one_row_is_convolved_as_it_is_among_others():
    layer, x = layers.Conv2D(4, 3), np.random.default_rng(0).normal(size=(3, 5, 5, 2))
    np.testing.assert_allclose(numpy(layer(x[2:])), numpy(layer(x))[2:], atol=1e-5)
