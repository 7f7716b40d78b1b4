import struct
import unicodedata
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

import fastak as ak
from fastak.data.photos import ResizeOptions, open_photos
from fastak.data.photos._decoding import suitable_size
from tests.helpers import numpy, photo_folder

ORANGE = (250, 130, 10)


def decoded(path, height=4, width=4, **how):
    pixels = np.empty((1, *ResizeOptions(height, width, **how).shape), "uint8")
    ResizeOptions(height, width, **how).decode([str(path)], pixels)
    return pixels[0].astype(int)


def palette(**info):
    image = Image.new("P", (9, 7), 1)
    image.putpalette([0, 0, 0, *ORANGE])
    image.info.update(info)
    return image


KINDS = {
    "rgb.jpeg": (Image.new("RGB", (90, 70), ORANGE), ORANGE),
    "cmyk.jpg": (Image.new("RGB", (9, 7), ORANGE).convert("CMYK"), ORANGE),
    "grey.jpg": (Image.new("L", (9, 7), 90), (90, 90, 90)),
    "rgb.webp": (Image.new("RGB", (9, 7), ORANGE), ORANGE),
    "palette.png": (palette(), ORANGE),
    "palette.gif": (palette(), ORANGE),
    "clear palette.png": (palette(transparency=1), (255, 255, 255)),
    "half clear.png": (Image.new("RGBA", (9, 7), (0, 0, 255, 128)), (127, 127, 255)),
    "grey alpha.png": (Image.new("LA", (9, 7), (0, 0)), (255, 255, 255)),
    "one bit.png": (Image.new("1", (9, 7), 1), (255, 255, 255)),
    "deep.png": (Image.fromarray(np.full((7, 9), 257 * 90, "uint16")), (90, 90, 90)),
    "deep.tiff": (Image.fromarray(np.full((7, 9), 257 * 90, "uint16")), (90, 90, 90)),
    "float.tif": (Image.fromarray(np.full((7, 9), 0.4, "float32")), (102, 102, 102)),
    "写真.BMP": (Image.new("RGB", (1, 1), ORANGE), ORANGE),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_file_gives_its_colour(tmp_path, name):
    image, colour = KINDS[name]
    image.save(tmp_path / name)
    assert ak.list_images(tmp_path) == [str(tmp_path / name)]
    np.testing.assert_allclose(decoded(tmp_path / name), np.tile(colour, (4, 4, 1)), atol=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_a_photo_is_turned_upright_once(tmp_path, suffix):
    upright = np.zeros((64, 32, 3), "uint8")
    upright[:32, :16] = 255
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    np.testing.assert_allclose(decoded(path, 64, 32)[4::8, 4::8], upright[4::8, 4::8], atol=8)
    assert suffix == "png" or suitable_size([path]) == (64, 32)


@pytest.mark.parametrize("resize", ["crop", "pad", "stretch"])
@pytest.mark.parametrize("shape", [(50, 31), (23, 64), (9, 7)])
def test_decoding_resizes_as_the_exported_model_does(tmp_path, resize, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype="uint8")
    Image.fromarray(pixels).save(tmp_path / "a.png")
    layer = ak.layers.Resizing(
        12, 16, "bilinear", resize == "crop", resize == "pad", antialias=True
    )
    found = decoded(tmp_path / "a.png", 12, 16, resize=resize)
    np.testing.assert_allclose(found, numpy(layer(pixels)), atol=1.01)


def test_the_size_follows_the_files(tmp_path):
    def size_for(*sizes):
        for i, (height, width) in enumerate(sizes):
            Image.new("L", (width, height)).save(tmp_path / f"{i}.png")
        return suitable_size([tmp_path / f"{i}.png" for i in range(len(sizes))])

    assert size_for((28, 28), (28, 28)) == (28, 28)
    assert size_for((300, 1200), (301, 1200)) == (112, 448)
    assert size_for((300, 400), (400, 300), (500, 500)) == (224, 224)


def test_damaged_files_are_named(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype="uint8")
    Image.fromarray(noise).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    for name, content in {"cut.jpg": whole[:-400], "empty.png": b"", "page.jpg": b"<html>"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.jpg").symlink_to(tmp_path / "gone")
    with pytest.raises(ValueError, match="(?s)cut.jpg.*empty.png.*link.jpg.*page.jpg") as caught:
        ResizeOptions(4, 4).decode(ak.list_images(tmp_path), np.empty((5, 4, 4, 3), "uint8"))
    assert "whole.jpg" not in str(caught.value)


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_image_is_refused_from_its_header(tmp_path, monkeypatch, side):
    Image.new("1", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: pytest.fail("decoded"))
    with pytest.raises(ValueError, match="huge.png has more than the limit of 80,000,000 pixels"):
        decoded(tmp_path / "huge.png")


def test_a_listing_has_the_images_and_nothing_else(tmp_path):
    accented = unicodedata.normalize("NFD", "é")
    photo_folder(tmp_path, each=2, classes=("b", accented))
    expected = [f"{c}/{name}" for c in ("b", accented) for name in ("00.png", "01.JPG")]
    for stray in (".DS_Store", "b/._00.png", "b/Thumbs.db", "__MACOSX/b/00.png", ".git/a.png"):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b"\0")
    (tmp_path / "b" / "circle").symlink_to(tmp_path)
    assert ak.list_images(tmp_path) == [str(tmp_path / name) for name in expected]
    assert open_photos(tmp_path, "x").classes("x").tolist() == ["b", "b", "é", "é"]
    (tmp_path / "b" / "phone.HEIC").touch()
    with pytest.warns(UserWarning, match="Left out 1 file.*phone.HEIC"):
        ak.list_images(tmp_path)


def test_folders_that_cannot_be_meant(tmp_path):
    photo_folder(tmp_path / "split", each=1, classes=("train", "val"))
    with pytest.raises(ValueError, match="look like the parts of a split"):
        open_photos(tmp_path / "split", "x").classes("x")
    (tmp_path / "empty").mkdir()
    for path, message in {
        "split/train": "no class folders",
        "split/train/00.png": "no class folders",
        "empty": "holds no file",
        "absent": "there is nothing at",
    }.items():
        with pytest.raises(ValueError, match=message):
            ak.ImageClassifier().fit(tmp_path / path)
