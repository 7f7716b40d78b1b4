"""Keras's random image layers, with the same arguments and units, on `Augment`'s arithmetic.

Each layer resamples the image separately. For several changes, `Augment` is faster and sharper.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from fastak import _checks
from fastak.layers._base import register
from fastak.layers._image._augment import Factor, RandomImageLayer, flips, sampling, span
from fastak.layers._image._warp import Warp


@register
class RandomCrop(RandomImageLayer):
    """Cuts `height` by `width` from a random place in each image; at inference, from the centre."""

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        warp = Warp(crop=_checks.size("height and width", (height, width)))
        super().__init__(warp, seed, data_format, **kwargs)
        self.height = height
        self.width = width


@register
class RandomFlip(RandomImageLayer):
    """Mirrors half of the images: "horizontal", "vertical" or "horizontal_and_vertical"."""

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(Warp(**flips("mode", mode)), seed, data_format, **kwargs)
        self.mode = mode


@register
class RandomContrast(RandomImageLayer):
    """Scales contrast by `1 - lower` to `1 + upper`; `factor` is that pair, or one number."""

    def __init__(
        self,
        factor: Factor,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        lower, upper = factor if isinstance(factor, Sequence) else (factor, factor)
        if min(lower, upper) < 0:
            raise ValueError(f"factor must not be negative, but is {factor!r}.")
        warp = Warp(
            contrast=span("factor", (-min(lower, 1), upper), math.inf),
            value_range=span("value_range", value_range, math.inf),
        )
        super().__init__(warp, seed, data_format, **kwargs)
        self.factor = factor
        self.value_range = value_range


class _Resampling(RandomImageLayer):
    def __init__(
        self,
        moves: dict[str, Any],
        fill_mode: str,
        interpolation: str,
        seed: int | None,
        fill_value: float,
        data_format: str | None,
        **kwargs: Any,
    ) -> None:
        warp = Warp(**moves, **sampling(interpolation, fill_mode, fill_value))
        super().__init__(warp, seed, data_format, **kwargs)
        self.fill_mode = fill_mode
        self.interpolation = interpolation
        self.fill_value = fill_value


@register
class RandomRotation(_Resampling):
    """Rotates each image by a fraction of a full turn; positive is counter-clockwise."""

    def __init__(
        self,
        factor: Factor,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        moves = {"turn": span("factor", factor)}
        super().__init__(moves, fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.factor = factor


@register
class RandomTranslation(_Resampling):
    """Shifts each image by a fraction of its size; positive is down, or right."""

    def __init__(
        self,
        height_factor: Factor,
        width_factor: Factor,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        moves = {
            "shift_y": span("height_factor", height_factor),
            "shift_x": span("width_factor", width_factor),
        }
        super().__init__(moves, fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.height_factor = height_factor
        self.width_factor = width_factor


@register
class RandomZoom(_Resampling):
    """Zooms each image; positive zooms out. Without `width_factor` the aspect ratio is kept."""

    def __init__(
        self,
        height_factor: Factor,
        width_factor: Factor | None = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        moves = {
            "zoom_y": span("height_factor", height_factor),
            "zoom_x": None if width_factor is None else span("width_factor", width_factor),
        }
        super().__init__(moves, fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.height_factor = height_factor
        self.width_factor = width_factor
