"""Lets a pretrained network find the images as they came, since it has a scaling of its own."""

from __future__ import annotations

from dataclasses import dataclass

from keras import KerasTensor

from fastak.blocks.core._tensor_info import info_of

_SMALLEST_PHOTO = 64  # the side from which a pretrained network is worth trying; a judgement


@dataclass(frozen=True)
class Pixels:
    """An input's images, from 0 to `white`, before anything learned or random."""

    tensor: KerasTensor
    white: int

    @staticmethod
    def of(x: KerasTensor) -> Pixels | None:
        return info_of(x).pixels

    def behind(self, x: KerasTensor) -> KerasTensor:
        """Say that `x` holds these images, at most scaled."""
        info_of(x).pixels = self
        return x

    @property
    def are_photos(self) -> bool:
        height, width, channels = self.tensor.shape[1:]
        return channels == 3 and min(height, width) >= _SMALLEST_PHOTO
