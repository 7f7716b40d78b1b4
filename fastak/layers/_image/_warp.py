"""The arithmetic of augmentation: a pure function of images and uniform random numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from keras import ops

from fastak.backend import framework

Range = tuple[float, float]
NONE: Range = (0.0, 0.0)

# What each column of the random numbers decides.
DRAWS = (
    *("crop_y", "crop_x", "shift_y", "shift_x", "turn", "flip_y", "flip_x", "zoom_y", "zoom_x"),
    *("contrast", "cutout_y", "cutout_x"),
)


@dataclass(frozen=True)
class Warp:
    """The settings of `Augment`, with every factor spelled out as a range."""

    crop: tuple[int, int] | None = None
    shift_y: Range = NONE
    shift_x: Range = NONE
    turn: Range = NONE
    flip_y: bool = False
    flip_x: bool = False
    zoom_y: Range = NONE
    zoom_x: Range | None = None  # None keeps the aspect ratio
    contrast: Range = NONE
    cutout: float = 0.0
    bilinear: bool = True
    fill_mode: str = "reflect"
    fill_value: float = 0.0
    value_range: Range | None = None

    @property
    def leaves_grid(self) -> bool:
        """Whether an output pixel can fall between input pixels, or outside the image."""
        ranges = (self.shift_y, self.shift_x, self.turn, self.zoom_y, self.zoom_x or NONE)
        return any(r != NONE for r in ranges)


def augment(images: Any, uniform: Any, *, warp: Warp) -> Any:
    """Augment (batch, height, width, channels) by `uniform` draws of (batch, len(DRAWS))."""
    draws = {name: uniform[:, i, None, None] for i, name in enumerate(DRAWS)}
    if warp.crop or warp.leaves_grid or warp.flip_y or warp.flip_x:
        images = _resample(images, *_sources(images, draws, warp), warp)
    x = ops.cast(images, "float32")
    if warp.contrast != NONE:
        mean = ops.mean(x, axis=(1, 2), keepdims=True)
        x = mean + (x - mean) * (1 + _within(warp.contrast, draws["contrast"])[..., None])
        x = ops.clip(x, *warp.value_range) if warp.value_range else x
    if warp.cutout:
        centres = draws["cutout_y"][:, 0, 0], draws["cutout_x"][:, 0, 0]
        x = cut_out(x, *centres, warp.cutout, warp.fill_value)
    return x


def cut_out(images: Any, y: Any, x: Any, side: Any, fill_value: float) -> Any:
    """Blank out a patch around each image's `(y, x)`. `y`, `x` and `side` are fractions."""
    _, height, width, _ = ops.shape(images)
    rows = ops.abs((_positions(height) + 0.5) / _float(height) - y[:, None])
    columns = ops.abs((_positions(width) + 0.5) / _float(width) - x[:, None])
    hole = (rows[:, :, None] < side / 2) & (columns[:, None, :] < side / 2)
    return ops.where(hole[..., None], fill_value, images)


def _sources(images: Any, draws: dict[str, Any], warp: Warp) -> tuple[Any, Any]:
    """Find each output pixel's source, by undoing the zoom, flip, turn, shift and crop in turn."""
    _, full_height, full_width, _ = ops.shape(images)
    rows, columns = warp.crop or (full_height, full_width)
    height, width = _float(rows), _float(columns)
    y = _positions(rows)[None, :, None] - (height - 1) / 2
    x = _positions(columns)[None, None, :] - (width - 1) / 2

    zoom_y = 1 + _within(warp.zoom_y, draws["zoom_y"])
    zoom_x = zoom_y if warp.zoom_x is None else 1 + _within(warp.zoom_x, draws["zoom_x"])
    y = y * (ops.where(draws["flip_y"] < 0.5, -zoom_y, zoom_y) if warp.flip_y else zoom_y)
    x = x * (ops.where(draws["flip_x"] < 0.5, -zoom_x, zoom_x) if warp.flip_x else zoom_x)
    if warp.turn != NONE:
        angle = 2 * math.pi * _within(warp.turn, draws["turn"])
        cos, sin = ops.cos(angle), ops.sin(angle)
        y, x = cos * y + sin * x, cos * x - sin * y
    y = y + (height / 2 - height * _within(warp.shift_y, draws["shift_y"]))
    x = x + (width / 2 - width * _within(warp.shift_x, draws["shift_x"]))
    if warp.crop:
        # An image smaller than the crop is enlarged until it covers it.
        scale = ops.minimum(
            ops.minimum(_float(full_height) / height, _float(full_width) / width), 1
        )
        y = y * scale + _offset(_float(full_height) - height * scale, draws["crop_y"])
        x = x * scale + _offset(_float(full_width) - width * scale, draws["crop_x"])
    return y - 0.5, x - 0.5


def _offset(room: Any, draw: Any) -> Any:
    """Pick an integer from 0 to `room`. A draw just under 0.5 gives the middle, rounded down."""
    return ops.floor(draw * (ops.floor(ops.maximum(room, 0.0)) + 1))


def _resample(images: Any, y: Any, x: Any, warp: Warp) -> Any:
    batch, height, width, channels = ops.shape(images)
    # Gathering in the images' own dtype moves a quarter of the bytes for uint8.
    pixels = ops.reshape(images, (-1, channels))
    first = ops.arange(batch, dtype="int32")[:, None, None] * (height * width)
    enlarges = warp.crop is not None and not _covers(images.shape[1:3], warp.crop)
    bilinear = warp.bilinear and (warp.leaves_grid or enlarges)

    total = 0.0
    fill = warp.fill_value if warp.fill_mode == "constant" else 0.0
    for row, row_weight in _neighbours(y, height, bilinear, warp.fill_mode):
        for column, column_weight in _neighbours(x, width, bilinear, warp.fill_mode):
            values = ops.cast(framework.gather(pixels, first + row * width + column), "float32")
            total = total + (values - fill) * (row_weight * column_weight)[..., None]
    return total + fill


def _neighbours(at: Any, length: Any, bilinear: bool, fill_mode: str) -> list[tuple[Any, Any]]:
    """Return the pixels along one axis that a position reads, each with its weight."""
    size = _float(length)
    if fill_mode == "reflect":
        period = (at + 0.5) - 2 * size * ops.floor((at + 0.5) / (2 * size))
        at = size - ops.abs(period - size) - 0.5
    if bilinear:
        low = ops.floor(at)
        found = [(low, 1 - (at - low)), (low + 1, at - low)]
    else:
        found = [(ops.floor(at + 0.5), ops.ones_like(at))]
    if fill_mode == "wrap":
        found = [(i - size * ops.floor((i + 0.5) / size), weight) for i, weight in found]
    elif fill_mode == "constant":
        found = [(i, ops.where((i >= 0) & (i < size), weight, 0.0)) for i, weight in found]
    return [(ops.cast(ops.clip(i, 0.0, size - 1), "int32"), weight) for i, weight in found]


def _covers(shape: Any, crop: tuple[int, int]) -> bool:
    return all(n is not None and n >= needed for n, needed in zip(shape, crop, strict=True))


def _within(bounds: Range, draw: Any) -> Any:
    return bounds[0] + (bounds[1] - bounds[0]) * draw


def _positions(length: Any) -> Any:
    return ops.cast(ops.arange(length), "float32")


def _float(length: Any) -> Any:
    return float(length) if isinstance(length, int) else ops.cast(length, "float32")
