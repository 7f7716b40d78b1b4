"""Resizing that compiles under XLA and gives the same pixels on every backend."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from keras import ops

from fastak import _checks
from fastak.layers._base import ImageLayer, Shape, register

_HALF = 0.5002  # so that a tie goes up, though float32 may have put it just below


def _cubic(d: Any) -> Any:
    outer = ops.where(d < 2, ((-0.5 * d + 2.5) * d - 4) * d + 2, 0.0)
    return ops.where(d < 1, (1.5 * d - 2.5) * d * d + 1, outer)


def _lanczos(radius: int) -> Callable[[Any], Any]:
    def kernel(d: Any) -> Any:
        angle = math.pi * ops.maximum(d, 1e-4)
        return ops.where(
            d < radius, radius * ops.sin(angle) * ops.sin(angle / radius) / angle**2, 0
        )

    return kernel


# The weight of a pixel at a distance.
_KERNELS: dict[str, Callable[[Any], Any]] = {
    "bilinear": lambda d: ops.maximum(1 - d, 0.0),
    "bicubic": _cubic,
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}


@register
class Resizing(ImageLayer):
    """Resizes images to `height` by `width`, with `keras.layers.Resizing`'s arguments.

    The result is always float. Images may have any size, which need not be known in advance.

    Args:
        whole: Round after the width and after the height, as Pillow does for 8-bit images.
    """

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: str = "bilinear",
        crop_to_aspect_ratio: bool = False,
        pad_to_aspect_ratio: bool = False,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool = False,
        data_format: str | None = None,
        whole: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        _checks.integer("height", height)
        _checks.integer("width", width)
        _checks.one_of("interpolation", interpolation, ("nearest", *_KERNELS))
        _checks.one_of("fill_mode", fill_mode, ("constant",))
        if crop_to_aspect_ratio and pad_to_aspect_ratio:
            raise ValueError("Set only one of crop_to_aspect_ratio and pad_to_aspect_ratio.")
        self.height = int(height)
        self.width = int(width)
        self.interpolation = interpolation
        self.crop_to_aspect_ratio = crop_to_aspect_ratio
        self.pad_to_aspect_ratio = pad_to_aspect_ratio
        self.fill_mode = fill_mode
        self.fill_value = fill_value
        self.antialias = antialias
        self.whole = whole

    def call(self, images: Any) -> Any:
        return self._on_batch(self._resize, ops.cast(images, "float32"))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._sized(input_shape, (self.height, self.width))

    def _resize(self, x: Any) -> Any:
        size = (self.height, self.width)
        if tuple(x.shape[1:3]) == size:
            return x
        keeps_aspect = self.crop_to_aspect_ratio or self.pad_to_aspect_ratio
        if self.interpolation == "bilinear" and not (self.antialias or keeps_aspect or self.whole):
            return ops.image.resize(x, size, data_format="channels_last")
        # TensorFlow has no XLA kernels for the other modes. One matrix per axis needs none.
        rows, columns = self._matrices(*ops.shape(x)[1:3])
        fill = self.fill_value if self.pad_to_aspect_ratio else 0.0
        # No `einsum` here: with a fixed size, it crashes LiteRT's converter.
        x = x - fill
        for matrix in (columns, rows):
            x = ops.matmul(ops.transpose(x, (0, 1, 3, 2)), ops.transpose(matrix))
            x = ops.transpose(ops.floor(x + _HALF) if self.whole else x, (0, 3, 1, 2))
        return x + fill

    def _matrices(self, height: Any, width: Any) -> tuple[Any, Any]:
        rows = self._weights(height, self.height, width, self.width)
        return rows, self._weights(width, self.width, height, self.height)

    def _weights(self, source: Any, target: int, other_source: Any, other_target: int) -> Any:
        """Build a (target, source) matrix that resamples one axis, keeping it centred."""
        read, written = source, target
        if self.crop_to_aspect_ratio:
            read = ops.minimum(ops.maximum(other_source * target // other_target, 1), source)
        elif self.pad_to_aspect_ratio:
            written = ops.minimum(ops.maximum(source * other_target // other_source, 1), target)
        pixel = (ops.arange(source) - (source - read) // 2)[None, :]
        place = (ops.arange(target) - (target - written) // 2)[:, None]
        # From a source pixel's centre to a target's, in integers, which all runtimes agree on.
        offset, width = (2 * place + 1) * read - (2 * pixel + 1) * written, 2 * written
        if self.interpolation == "nearest":
            weights = ops.cast((offset >= -written) & (offset < written), "float32")
        else:
            width = ops.maximum(2 * read, width) if self.antialias else width
            distance = ops.abs(ops.cast(offset, "float32")) / ops.cast(width, "float32")
            weights = _KERNELS[self.interpolation](distance)
        inside = (pixel >= 0) & (pixel < read) & (place >= 0) & (place < written)
        weights = ops.where(inside, weights, 0.0)
        return ops.divide_no_nan(weights, ops.sum(weights, axis=1, keepdims=True))
