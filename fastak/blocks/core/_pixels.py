"""Lets a pretrained network find the unscaled images, since it applies its own scaling."""

from __future__ import annotations

from dataclasses import dataclass

from keras import KerasTensor

from fastak.blocks.core._tensor_info import info_of
from fastak.data import SMALLEST_PHOTO


@dataclass(frozen=True)
class Pixels:
    """An input's images, from 0 to `white`, before anything learned or random.

    Attributes:
        natural: As in `ImageSpec`.
    """

    tensor: KerasTensor
    white: int
    natural: bool = False

    @staticmethod
    def of(x: KerasTensor) -> Pixels | None:
        return info_of(x).pixels

    def behind(self, x: KerasTensor) -> KerasTensor:
        """Record that `x` holds these images, unchanged except for scaling, and return `x`."""
        info_of(x).pixels = self
        return x

    @property
    def are_photos(self) -> bool:
        height, width, channels = self.tensor.shape[1:]
        return self.natural or (channels == 3 and min(height, width) >= SMALLEST_PHOTO)
