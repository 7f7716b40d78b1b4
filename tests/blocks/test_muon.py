import keras
import numpy as np
import pytest

from fastak.blocks.graph import _muon
from tests.helpers import numpy


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("shape", [(27, 16), (8, 40)])
def test_an_update_has_its_singular_values_put_through_the_polynomial(shape, on_gpu, request):
    if on_gpu:
        request.getfixturevalue("pretend_gpu")
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    left, values, right = np.linalg.svd(x / np.linalg.norm(x), full_matrices=False)
    first, third, fifth = _muon._POLYNOMIAL
    for _ in range(_muon._ITERATIONS):
        values = first * values + third * values**3 + fifth * values**5
    found = numpy(_muon._orthogonal(keras.ops.convert_to_tensor(x)))
    np.testing.assert_allclose(found, left * values @ right, atol=1e-4)
