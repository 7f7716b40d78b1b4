import keras
import numpy as np
import pytest

from fastak.backend.jax import _initializers
from tests.helpers import numpy

SHAPE = (300, 200)


@pytest.mark.parametrize(
    "name",
    [
        *("glorot_uniform", "he_normal", "lecun_uniform", "random_normal", "random_uniform"),
        *("truncated_normal", "orthogonal", "zeros", "ones", "identity"),
    ],
)
def test_numpy_draws_from_the_distribution_that_keras_does(name):
    config = {"seed": 1} if hasattr(keras.initializers.get(name), "seed") else {}
    initializer = type(keras.initializers.get(name))(**config)
    with _initializers.on_host():
        ours, again = initializer(SHAPE, "float32"), initializer(SHAPE, "float32")
    theirs = initializer(SHAPE, "float32")
    assert (type(ours), ours.dtype, ours.shape) == (np.ndarray, np.float32, SHAPE)
    assert not isinstance(theirs, np.ndarray)
    np.testing.assert_array_equal(ours, again)
    levels = [0.01, 0.2, 0.5, 0.8, 0.99]
    found, wanted = (np.quantile(x, levels) for x in (ours, numpy(theirs)))
    np.testing.assert_allclose(found, wanted, atol=0.08 * numpy(theirs).std())
