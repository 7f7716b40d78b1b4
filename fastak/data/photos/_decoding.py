"""Decodes an image's path, its bytes or a PIL image to uint8 pixels of one size."""

from __future__ import annotations

import contextlib
import io
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from PIL import ExifTags, Image, ImageOps

from fastak import _checks

MAX_PIXELS = 80_000_000  # just under the size at which Pillow warns
SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm"),
    *(".ppm", ".tif", ".tiff", ".webp"),
)
UNREAD = (".arw", ".cr2", ".cr3", ".dng", ".heic", ".heif", ".jxl", ".nef")
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels

# A file is opened by its content. Some of Pillow's other formats would run an outside program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_USUAL_SIDE = 224  # as in ImageNet's networks
_MIN_LEVELS = 32  # untuned; with fewer levels of grey, detail is plainly lost
_PALE = 0.8  # untuned; a drawing brighter than this share of white is lost on a white background
_DEEP_SAMPLE = 20  # pictures of more than 8 bits whose values tell their range
_SAMPLE = 200  # files whose headers decide the size
_reading = threading.Lock()


class BadImage(ValueError):
    pass


@dataclass(frozen=True)
class ResizeOptions:
    """The shape that every image is brought to, by "crop", "pad" or "stretch".

    Attributes:
        white: As `ImageSpec.deep_white`; with 0, each picture's mode decides.
    """

    height: int
    width: int
    channels: int = 3
    resize: str = "crop"
    resample: Image.Resampling = Image.Resampling.BILINEAR
    white: int | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def read(self, paths: Sequence[str]) -> np.ndarray:
        pixels = np.empty((len(paths), *self.shape), "uint8")
        self.decode(paths, pixels, drafts=self.white is None)
        return pixels

    def decode(self, paths: Sequence[Any], into: Any, *, drafts: bool = True) -> None:
        """Decode each image into its entry of `into`, on all cores. An error names bad images.

        With `drafts`, a JPEG decodes at as little as an eighth of its size, which is far quicker.
        """

        def fill(number: int) -> BadImage | None:
            if not paths[number]:
                into[number][...] = 0
                return None
            try:
                with _opened(paths[number]) as image:
                    if drafts and image is not paths[number]:
                        image.draft(None, (2 * max(self.height, self.width),) * 2)
                    into[number][...] = self.pixels(ImageOps.exif_transpose(image))
            except BadImage as error:
                return error
            return None

        with ThreadPoolExecutor(min(joblib.cpu_count(), 32)) as pool:
            errors = [str(error) for error in pool.map(fill, range(len(paths))) if error]
        if errors:
            more = f"\nSo do at least {len(errors) - 5} more." if errors[5:] else ""
            raise BadImage("\n".join(errors[:5]) + more)

    def pixels(self, image: Image.Image) -> np.ndarray:
        """Resize one image as the `Resizing` layer does, with antialiasing."""
        image, size = _eight_bit(image, MODES[self.channels], self.white), (self.width, self.height)
        if self.resize == "stretch":
            image = image.resize(size, self.resample)
        elif self.resize == "crop":
            image = image.crop(_middle(size, image.size)).resize(size, self.resample)
        else:
            left, top, right, bottom = _middle(image.size, size)
            inner, image = image, Image.new(image.mode, size)
            image.paste(inner.resize((right - left, bottom - top), self.resample), (left, top))
        return np.asarray(image).reshape(self.shape)


def suitable_size(paths: Sequence[str]) -> tuple[int, int]:
    """Choose a size no larger than most images or about 224 a side, square if shapes vary."""
    sizes = np.array([_upright_size(path) for path in paths[:: len(paths) // _SAMPLE + 1]])
    low, aspect, high = np.quantile(sizes[:, 0] / sizes[:, 1], [0.1, 0.5, 0.9])
    if high > 1.1 * low:
        return (min(int(np.median(sizes.min(1))), _USUAL_SIDE),) * 2
    side = min(math.sqrt(np.median(sizes.prod(1))), _USUAL_SIDE)
    return max(round(side * math.sqrt(aspect)), 1), max(round(side / math.sqrt(aspect)), 1)


def white_of(paths: Sequence[Any]) -> int:
    """Find the value of white in pictures of over 8 bits, such as 4,095; 0 if there are none."""
    tops: list[float] = []
    for path in paths[:: len(paths) // _SAMPLE + 1]:
        with _opened(path) as image:
            if image.mode.startswith(("I", "F")) and len(tops) < _DEEP_SAMPLE:
                tops.append(np.nan_to_num(np.asarray(image, "float32"), posinf=0).max())
    return max(2 ** math.ceil(max(tops)).bit_length() - 1, 1) if tops else 0


@contextlib.contextmanager
def _opened(source: str | bytes | Image.Image) -> Iterator[Image.Image]:
    """Open an image and read its header. Any failure but a lack of memory raises `BadImage`."""
    if isinstance(source, Image.Image):
        with _reading:  # the image may be in a list twice, and loads lazily
            source.load()
        yield source
        return
    Image.init()
    file, path = (
        (io.BytesIO(source), "An image's bytes") if isinstance(source, bytes) else (source, source)
    )
    try:
        with Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadImage(
            f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Shrink it, or remove it."
        ) from None
    except (MemoryError, UserWarning):
        raise
    except Exception as error:  # a decoder that meets damage raises whatever it trips over
        known = not isinstance(error, Image.UnidentifiedImageError)
        reason = (getattr(error, "strerror", None) or error) if known else "no known format"
        raise BadImage(
            f"{path} cannot be read as an image ({reason}). Mend or remove it."
        ) from None


def _upright_size(path: str) -> tuple[int, int]:
    with _opened(path) as image:
        # Asking a PNG for its EXIF decodes it, and a TIFF's size is upright already.
        turned = image.format in ("JPEG", "MPO", "WEBP") and (
            image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        )
        return image.size if turned else (image.height, image.width)


def _eight_bit(image: Image.Image, mode: str, white: int | None) -> Image.Image:
    """Convert to `mode`. Scale down grey of over 8 bits, and put transparency on a background."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, "float32"))
        top = white or (65535 if image.mode != "F" else 1 if values.max() <= 1 else 255)
        levels = np.rint(values.clip(0, top) * (255 / top)).astype("uint8")
        if (kept := len(np.unique(levels))) < _MIN_LEVELS and 2 * kept < len(np.unique(values)):
            _checks.warn(
                f"Pictures of more than 8 bits are read as running from 0 to {top}, which leaves "
                "some with few of their levels. Scale them to that range, or pass an array."
            )
        image = Image.fromarray(levels)
    if image.has_transparency_data and mode != "RGBA":
        grey, alpha = np.asarray((image := image.convert("RGBA")).convert("LA")).T
        drawn = grey[alpha > 127]
        is_pale = 0 < len(drawn) < grey.size and np.quantile(drawn, 0.01) > 255 * _PALE
        ground = Image.new("RGBA", image.size, "black" if is_pale else "white")
        image = Image.alpha_composite(ground, image)
    return image if image.mode == mode else image.convert(mode)


def _middle(shape: tuple[int, int], frame: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the largest box of `shape`'s proportions in the middle of `frame`."""
    width = min(max(frame[1] * shape[0] // shape[1], 1), frame[0])
    height = min(max(frame[0] * shape[1] // shape[0], 1), frame[1])
    left, top = (frame[0] - width) // 2, (frame[1] - height) // 2
    return left, top, left + width, top + height
