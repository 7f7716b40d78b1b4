"""Where data enters a graph."""

from __future__ import annotations

from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks._block import Block, Node
from fastak.blocks._dense import DenseBlock
from fastak.blocks._image import ImageBlock
from fastak.blocks._normalization import Normalization
from fastak.data import ArraySpec, ImageSpec, InputSpec
from fastak.data._arrays import as_numbers
from fastak.layers import Resizing
from fastak.layers._augment import size
from fastak.layers._preprocessing import CastToFloat32, ExpandLastDim


class Input(Node):
    """An array of numbers, of any rank."""

    @_checks.strict
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return ArraySpec.infer(as_numbers(data, name))

    def _prepare(self, raw: KerasTensor) -> KerasTensor:
        return CastToFloat32()(raw)

    def _default_blocks(self) -> list[Block]:
        """What stands between this input and the heads when the graph is left to fastak."""
        return [Normalization(), DenseBlock()]


class ImageInput(Input):
    """Images: (rows, height, width) or (rows, height, width, channels), in any range.

    Args:
        image_size: A side or `(height, width)` to resize to. The model then takes any size.
        resize: How to get there from another aspect ratio: "crop", "pad" or "stretch".
    """

    @_checks.strict
    def __init__(
        self,
        name: str | None = None,
        *,
        image_size: int | tuple[int, int] | None = None,
        resize: str = "crop",
    ) -> None:
        super().__init__(name)
        if image_size is not None:
            size("image_size", image_size)
        _checks.one_of("resize", resize, ("crop", "pad", "stretch"))
        self.image_size = image_size
        self.resize = resize

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return ImageSpec.infer(as_numbers(data, name), name, any_size=self.image_size is not None)

    def _prepare(self, raw: KerasTensor) -> KerasTensor:
        x = super()._prepare(raw)
        x = ExpandLastDim()(x) if len(x.shape) == 3 else x
        if self.image_size is None:
            return x
        return Resizing(
            *size("image_size", self.image_size),
            crop_to_aspect_ratio=self.resize == "crop",
            pad_to_aspect_ratio=self.resize == "pad",
            antialias=True,
            data_format="channels_last",
        )(x)

    def _default_blocks(self) -> list[Block]:
        return [ImageBlock()]
