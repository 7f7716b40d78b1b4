"""The input for images."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks.basic._input import Input
from fastak.blocks.core._block import Block
from fastak.blocks.core._helpers import as_images
from fastak.blocks.core._pixels import Pixels
from fastak.blocks.image._block import ImageBlock
from fastak.data import ImageSpec, InputSpec
from fastak.data.photos import open_photos
from fastak.layers import CastToFloat32, Resizing


class ImageInput(Input):
    """Images: a folder, a list of paths, or an array in any range, with or without channels.

    Args:
        image_size: A side or `(height, width)` to resize to. The model then takes any size.
            Unset, arrays stay as they are, and files get their usual size, up to 224 a side.
        resize: How to fit an image of another aspect ratio: "crop", "pad" or "stretch".
    """

    _row_ranks = (2, 3)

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
            _checks.size("image_size", image_size)
        _checks.one_of("resize", resize, ("crop", "pad", "stretch"))
        self.image_size = image_size
        self.resize = resize

    def _open(self, data: Any, name: str) -> Any:
        return open_photos(data, name)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        sides = None if self.image_size is None else _checks.size("image_size", self.image_size)
        return ImageSpec.infer(data, name, sides, self.resize)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> KerasTensor:
        return pixels_of(raw[""], spec)

    def _default_blocks(self) -> list[Block]:
        return [ImageBlock()]


def pixels_of(raw: KerasTensor, spec: ImageSpec) -> KerasTensor:
    """Convert an input of the model to float images of one size."""
    x = as_images(CastToFloat32()(raw))
    if spec.size:
        x = Resizing(
            *spec.size,
            crop_to_aspect_ratio=spec.resize == "crop",
            pad_to_aspect_ratio=spec.resize == "pad",
            antialias=True,
            data_format="channels_last",
            whole=spec.deep_white is not None,
        )(x)
    return Pixels(x, spec.white, spec.natural).behind(x) if spec.white else x
