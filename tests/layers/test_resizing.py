import keras
import numpy as np
import pytest

from fastak.layers import Resizing
from tests.helpers import numpy

IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 12, 24, 3)).astype("float32")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"antialias": True},
        {"interpolation": "nearest"},
        {"interpolation": "bicubic", "antialias": True},
        {"interpolation": "lanczos3", "antialias": True},
        {"crop_to_aspect_ratio": True},
    ],
)
@pytest.mark.parametrize("size", [(5, 5), (16, 16)])
def test_it_gives_the_pixels_of_keras(options, size):
    expected = numpy(keras.layers.Resizing(*size, **options)(IMAGES))
    np.testing.assert_allclose(numpy(Resizing(*size, **options)(IMAGES)), expected, atol=0.05)


def test_padding_keeps_the_whole_image():
    padded = numpy(Resizing(24, 24, pad_to_aspect_ratio=True, fill_value=9)(IMAGES))
    np.testing.assert_allclose(padded[:, 6:18], IMAGES, atol=1e-3)
    assert (padded[:, :6] == 9).all()
    assert (padded[:, 18:] == 9).all()


def test_uint8_is_not_rounded():
    assert numpy(Resizing(1, 1)(np.array([[[[0], [1]]]], "uint8"))).item() == 0.5
