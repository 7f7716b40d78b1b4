import keras
import numpy as np
import pytest

from fastak.blocks.graph import _muon
from tests.helpers import numpy

SHAPES = [(27, 16), (8, 40), (36, 4)]


def through_the_polynomial(x):
    left, values, right = np.linalg.svd(x / np.linalg.norm(x), full_matrices=False)
    first, third, fifth = _muon._POLYNOMIAL
    for _ in range(_muon._ITERATIONS):
        values = first * values + third * values**3 + fifth * values**5
    return left * values @ right


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-4), ("bfloat16", 0.03)])
@pytest.mark.parametrize("padding", [-1, 1e9])
def test_each_update_has_its_singular_values_put_through_the_polynomial(padding, dtype, tolerance):
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=(2, *shape)).astype("float32") for shape in SHAPES]
    found = _muon.orthogonalised(list(map(keras.ops.convert_to_tensor, matrices)), dtype, padding)
    for members, updates in zip(matrices, found, strict=True):
        expected = list(map(through_the_polynomial, members))
        np.testing.assert_allclose(numpy(updates), expected, atol=tolerance)


def test_a_small_matrix_is_not_padded_to_the_size_of_a_far_larger_one():
    shapes = [(576, 64), (4608, 512), (2304, 256), (4608, 512), (216, 64)]
    assert _muon._groups(shapes, _muon._FREE_PADDING) == [[1, 3], [2, 0, 4]]
