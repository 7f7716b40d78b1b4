"""The block that standardises its input."""

from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block
from fastak.blocks.core._pixels import Pixels
from fastak.layers import Standardize


class Normalization(Block):
    """Scales to mean 0 and variance 1, by statistics of the training rows along `axis`."""

    @_checks.strict
    def __init__(self, axis: int | Sequence[int] | None = -1, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.axis = axis

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = self._only(inputs)
        scaled, pixels = Standardize(self.axis)(x), Pixels.of(x)
        return pixels.behind(scaled) if pixels else scaled
