"""An image gives the same pixels whatever holds it, and the same as in an export."""

import io

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fastak.blocks.image._input import pixels_of
from fastak.data import ImageSpec
from tests.helpers import numpy

RNG = np.random.default_rng(0)


def as_bytes(image, form="PNG"):
    image.save(file := io.BytesIO(), form)
    return file.getvalue()


def spec_of(images, size=None, resize="crop"):
    return ImageSpec.infer(images, "x", size, resize)


@pytest.mark.parametrize("mode", ["RGB", "P", "LA", "1"])
def test_every_holder_gives_the_same_pixels(mode, tmp_path):
    image = Image.fromarray(RNG.integers(0, 256, (20, 30, 3), "uint8")).convert(mode)
    (path := tmp_path / "one.png").write_bytes(content := as_bytes(image))
    spec = spec_of([image, content, path], (8, 8))
    wanted = spec.encode([path], "x")[:]
    for one in (path, str(path), image, content, {"bytes": content, "path": None}):
        np.testing.assert_array_equal(spec.encode(one, "x")[:], wanted)
        for several in ([one, one], pd.Series([one, one]), pd.DataFrame({"image": [one, one]})):
            np.testing.assert_array_equal(spec.encode(several, "x")[:], [wanted[0]] * 2)
    table = pd.DataFrame({"label": ["cat"], "image": [{"bytes": content, "path": None}]})
    np.testing.assert_array_equal(spec.encode(table, "x")[:], wanted)


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (230, 0), (128, 255), (0, 255)])
def test_a_drawing_stands_out_from_its_transparent_ground(ink, ground):
    pixels = np.zeros((8, 8, 4), "uint8")
    pixels[2] = ink, ink, ink, 255
    found = spec_of([image := Image.fromarray(pixels)]).encode(image, "x")[:]
    assert (found[0, 2, 0, 0], found[0, 0, 0, 0]) == (ink, ground)


def test_twelve_bits_in_sixteen_use_all_the_levels():
    ramp = np.linspace(0, 4000, 256).astype("uint16").reshape(16, 16)
    files = [as_bytes(Image.fromarray(ramp // n)) for n in (1, 2)]
    bright, dim = spec_of(files).encode(files, "x")[:].max(axis=(1, 2, 3))
    assert (bright, dim) == (249, 125)


@pytest.mark.parametrize("resize", ["crop", "pad", "stretch"])
@pytest.mark.parametrize("shape", [(400, 300), (64, 64), (21, 50)])
def test_the_model_resizes_a_photo_as_the_decoder_does(shape, resize):
    content = as_bytes(Image.fromarray(RNG.integers(0, 256, (*shape, 3), "uint8")), "JPEG")
    spec = spec_of([content], (32, 32), resize)
    raw = keras.Input((None, None, 3), dtype="uint8")
    found = keras.Model(raw, pixels_of(raw, spec))(np.array(Image.open(io.BytesIO(content)))[None])
    differences = np.abs(numpy(found) - spec.encode(content, "x")[:])  # only where there is a tie
    assert differences.max() <= 1
    assert differences.mean() < 0.005
