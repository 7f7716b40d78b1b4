"""All of image augmentation as one layer."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from fastak import _checks
from fastak.backend import framework, fused
from fastak.layers._base import ImageLayer, Shape, register
from fastak.layers._image._warp import DRAWS, Range, Warp, augment

Factor = float | Sequence[float]

_FLIPS = {
    "horizontal": (False, True),
    "vertical": (True, False),
    "horizontal_and_vertical": (True, True),
}


class RandomImageLayer(ImageLayer):
    """Applies a `Warp`, with new random numbers for each image."""

    def __init__(
        self, warp: Warp, seed: int | None, data_format: str | None, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self._warp = warp
        self.seed = seed
        self.generator = framework.Seeds(seed)

    def call(self, images: Any, training: bool = False) -> Any:
        return self._on_batch(self._distort if training else self._centre, images)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._sized(input_shape, self._warp.crop)

    def _distort(self, images: Any) -> Any:
        # Drawn outside the compiled function, which is then pure and shared between layers.
        shape = (ops.shape(images)[0], len(DRAWS))
        uniform = keras.random.uniform(shape, dtype="float32", seed=self.generator)
        return fused(augment)(images, uniform, warp=self._warp)

    def _centre(self, images: Any) -> Any:
        if self._warp.crop is None:
            return images
        middle = ops.full((ops.shape(images)[0], len(DRAWS)), 0.49999, "float32")
        return augment(images, middle, warp=Warp(self._warp.crop, bilinear=self._warp.bilinear))


@register
class Augment(RandomImageLayer):
    """Crops, shifts, rotates, flips and zooms in one resampling, then varies contrast and cuts out.

    Every image gets its own draw. Factors have the units of Keras's layers: a number `f` means the
    range `(-f, f)`. Without `training=True` the layer only takes the centre crop.

    Args:
        crop: The output's `(height, width)`. Smaller images are enlarged to cover it.
        translation: The shift as a fraction of the output's size; positive is down, or right.
        rotation: A fraction of a full turn; positive is counter-clockwise.
        flip: "horizontal", "vertical" or "horizontal_and_vertical".
        zoom: Positive zooms out: 0.2 shows 20% more of each axis.
        contrast: Deviations from each channel's mean are multiplied by 1 plus this.
        cutout: The side of a patch to blank out, as a fraction of the output's size.
        width_translation: A separate `translation` for the width.
        width_zoom: A separate `zoom` for the width. Unset, zooming keeps the aspect ratio.
        interpolation: "bilinear" or "nearest".
        fill_mode: What lies outside the image: "reflect", "nearest", "wrap" or "constant".
        fill_value: The value of "constant", and of the cutout.
        value_range: Bounds to clip to after the contrast has changed.
    """

    def __init__(
        self,
        *,
        crop: Sequence[int] | None = None,
        translation: Factor = 0.0,
        rotation: Factor = 0.0,
        flip: str | None = None,
        zoom: Factor = 0.0,
        contrast: Factor = 0.0,
        cutout: float = 0.0,
        width_translation: Factor | None = None,
        width_zoom: Factor | None = None,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        value_range: Sequence[float] | None = None,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not 0 <= cutout <= 1:
            raise ValueError(f"cutout must be from 0 to 1, but is {cutout!r}.")
        across = translation if width_translation is None else width_translation
        warp = Warp(
            crop=None if crop is None else _checks.size("crop", crop),
            shift_y=span("translation", translation),
            shift_x=span("width_translation", across),
            turn=span("rotation", rotation),
            zoom_y=span("zoom", zoom),
            zoom_x=None if width_zoom is None else span("width_zoom", width_zoom),
            contrast=span("contrast", contrast, math.inf),
            cutout=float(cutout),
            value_range=None if value_range is None else span("value_range", value_range, math.inf),
            **({} if flip is None else flips("flip", flip)),
            **sampling(interpolation, fill_mode, fill_value),
        )
        super().__init__(warp, seed, data_format, **kwargs)
        self.crop = crop
        self.translation = translation
        self.rotation = rotation
        self.flip = flip
        self.zoom = zoom
        self.contrast = contrast
        self.cutout = cutout
        self.width_translation = width_translation
        self.width_zoom = width_zoom
        self.interpolation = interpolation
        self.fill_mode = fill_mode
        self.fill_value = fill_value
        self.value_range = value_range


def span(name: str, factor: Any, limit: float = 1.0) -> Range:
    """Validate a factor, and return it as `(low, high)`."""
    bounds = (
        (-abs(float(factor)), abs(float(factor))) if isinstance(factor, numbers.Real) else factor
    )
    try:
        low, high = (float(bound) for bound in bounds)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number or a pair, but is {factor!r}.") from None
    if not -limit <= low <= high <= limit:
        raise ValueError(f"{name} must be a rising range within ±{limit}, but is {factor!r}.")
    return low, high


def flips(name: str, mode: str) -> dict[str, Any]:
    _checks.one_of(name, mode, _FLIPS)
    return dict(zip(("flip_y", "flip_x"), _FLIPS[mode], strict=True))


def sampling(interpolation: str, fill_mode: str, fill_value: float) -> dict[str, Any]:
    _checks.one_of("interpolation", interpolation, ("bilinear", "nearest"))
    _checks.one_of("fill_mode", fill_mode, ("reflect", "nearest", "wrap", "constant"))
    bilinear = interpolation == "bilinear"
    return {"bilinear": bilinear, "fill_mode": fill_mode, "fill_value": float(fill_value)}
