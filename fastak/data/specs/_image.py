"""Images as an input: arrays, or files."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastak.data.columns._arrays import as_array, as_column, as_floats, as_numeric
from fastak.data.photos import (
    PhotoColumn,
    Photos,
    ResizeOptions,
    image_column,
    open_photos,
    white_of,
)
from fastak.data.photos._decoding import MODES
from fastak.data.specs._base import NumbersSpec, TensorLayout

_SAMPLE = 1 << 22  # numbers that tell the range of the pixels
_BRIGHTER = 4  # times white; untuned, and above what added noise or sharpening gives
# Untuned. Images with a side under `SMALLEST_PHOTO` are offered a pretrained network only if they
# are few, and images with a side under `_SMALLEST_THUMBNAIL` never are.
SMALLEST_PHOTO, _SMALLEST_THUMBNAIL, _MAX_THUMBNAILS = 64, 32, 5000
_MIN_SMOOTHNESS = 0.6  # the correlation of neighbouring pixels, which noise lacks


@dataclass(frozen=True)
class ImageSpec(NumbersSpec):
    """Images of shape (height, width), or (height, width, channels).

    Attributes:
        size: What the images are resized to, by `resize`, if `shape` leaves their size open.
        white: 255 or 1, if the pixels run from 0 to that value.
        from_files: The images came from files, and so are uint8 RGB.
        natural: The images look like photos, and are large or few enough for pretraining to pay.
        deep_white: The value of white in files of more than 8 bits. It is None in files of formats
            1 and 2, whose models take JPEGs as they are drafted, and do not round in resizing.
    """

    kind: ClassVar[str] = "image"
    size: tuple[int, int] | None = None
    resize: str = "crop"
    white: int | None = None
    from_files: bool = False
    natural: bool = False
    deep_white: int | None = None

    @classmethod
    def infer(cls, data: Any, name: str, size: tuple[int, int] | None, resize: str) -> ImageSpec:
        if isinstance(data := open_photos(image_column(data), name), Photos):
            size = size or data.suitable_size()
            natural = _gains_from_pretraining(size, len(data.paths))
            return cls.of_files(size, white_of(data.paths), resize, natural)
        array = as_array(data, name)
        _check_rank(array, name)
        if array.ndim == 4 and array.shape[1] in (1, 3) and min(array.shape[2:]) > 16:
            raise ValueError(
                f"{name} has shape {array.shape}, which looks channels-first. Images are "
                f"(rows, height, width, channels): pass np.moveaxis({name}, 1, -1)."
            )
        shape = (None, None, *array.shape[3:]) if size else array.shape[1:]
        white = _white(array, name)
        pays = white and _gains_from_pretraining(size or array.shape[1:3], len(array))
        return cls(shape, size, resize, white, natural=bool(pays) and _look_natural(array))

    @classmethod
    def of_files(
        cls,
        size: tuple[int, int],
        white: int | None = None,
        resize: str = "crop",
        natural: bool = True,
    ) -> ImageSpec:
        return cls((None, None, 3), size, resize, 255, True, natural, white)

    def following(self, earlier: Any) -> ImageSpec:
        return dataclasses.replace(self, natural=earlier.natural)

    @property
    def parts(self) -> dict[str, TensorLayout]:
        return {"": (self.shape, "uint8" if self.from_files else "float32")}

    @property
    def row_ranks(self) -> tuple[int, ...]:
        return (2, 3)

    def open(self, data: Any, name: str) -> Any:
        return open_photos(data, name)

    def encode(self, data: Any, name: str) -> Any:
        data = self.open(image_column(data), name)
        if isinstance(data, Photos):
            return self._files(data, name)
        height, width, channels = (*self.shape, 1)[:3]
        array = as_numeric(data, name)
        # One image in colour is not taken for grey ones that are three pixels wide.
        is_one = array.shape[2:] == (channels,) and (
            channels != 1 or array.shape[:2] == self.shape[:2]
        )
        if is_one or (array.ndim == 2 and (self.size or array.shape == self.shape[:2])):
            array = array[None]
        _check_rank(array, name)
        if self.from_files:
            array = _like_files(array, name)
        elif self.white and isinstance(array, np.ndarray):
            _check_range(array, self.white, name)
        found = (*array.shape[1:], 1, 1)[:3]
        if found[2] != channels:
            raise ValueError(
                f"The model takes images with {channels} channel(s), but {name} has shape "
                f"{array.shape}, with {found[2]}. Convert them to what fit was given."
            )
        if height is not None and found != (height, width, channels):
            raise ValueError(
                f"The model takes rows of shape {self.shape}, but {name} has shape "
                f"{array.shape}. Set image_size= to have images of any size resized."
            )
        return as_column(array.reshape(len(array), *found[: len(self.shape)]), name)

    def summary(self) -> str:
        return "photos at {}x{} pixels".format(*self.size) if self.from_files and self.size else ""

    def _files(self, photos: Photos, name: str) -> PhotoColumn:
        channels = (*self.shape, 1)[2] or 0
        if self.white != 255 or channels not in MODES:
            raise ValueError(
                f"{name} names image files, but the model was fitted on arrays that were not "
                "pixels from 0 to 255 in 1, 3 or 4 channels. Pass arrays like those."
            )
        height, width = self.size or (self.shape[0] or 0, self.shape[1] or 0)
        framing = ResizeOptions(height, width, channels, self.resize, white=self.deep_white)
        shape = (len(photos.paths), *framing.shape[: len(self.shape)])
        return PhotoColumn(photos.paths, framing, shape)


def _gains_from_pretraining(size: Sequence[int], rows: int) -> bool:
    return min(size) >= (_SMALLEST_THUMBNAIL if rows <= _MAX_THUMBNAILS else SMALLEST_PHOTO)


def _look_natural(array: np.ndarray) -> bool:
    """Check whether images are in colour, and smooth both down and across."""
    if array.shape[3:] != (3,):
        return False
    x = np.asarray(array[:: array.size // _SAMPLE + 1], "float32")
    roughness = max(np.square(np.diff(x, axis=axis)).mean() for axis in (1, 2)) / 2
    return bool(roughness < (1 - _MIN_SMOOTHNESS) * x.var(axis=(1, 2)).mean())


def _white(array: np.ndarray, name: str) -> int | None:
    if array.dtype == np.uint8:
        return 255
    sample = as_floats(array[:: array.size // _SAMPLE + 1], name, "float32")
    return next((top for top in (1, 255) if 0 <= sample.min() <= sample.max() <= top), None)


def _check_range(array: np.ndarray, white: int, name: str) -> None:
    if not array.size or (white == 255 and array.dtype == np.uint8):
        return
    sample = array[:: array.size // _SAMPLE + 1]
    is_fractions = white == 255 and sample.max() <= 1 and (sample % 1).any()
    if is_fractions or sample.max() > _BRIGHTER * white:
        raise ValueError(
            f"The model was fitted on pixels from 0 to {white}, but those of {name} run from "
            f"{sample.min():g} to {sample.max():g}. Scale them in the same way."
        )


def _like_files(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype != np.uint8:
        low, high = array.min(), array.max()
        if not 0 <= low <= high <= 255 or 0 < high <= 1:
            raise ValueError(
                f"The model was fitted on image files, so it takes pixels from 0 to 255, but those "
                f"of {name} run from {low:g} to {high:g}. Scale them."
            )
        array = np.rint(array).astype("uint8")
    grey = array.shape[3:] in ((), (1,))
    return np.repeat(array.reshape(*array.shape[:3], 1), 3, axis=3) if grey else array


def _check_rank(array: np.ndarray, name: str) -> None:
    if array.ndim not in (3, 4):
        raise ValueError(
            f"Images must have shape (rows, height, width) or (rows, height, width, channels), "
            f"but {name} has shape {array.shape}, of rank {array.ndim}. Reshape it."
        )
