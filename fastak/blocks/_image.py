from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks._augmentation import ImageAugmentation, SomeAugmentation
from fastak.blocks._block import Block, check_arguments
from fastak.blocks._context import building
from fastak.blocks._conv import ConvBlock
from fastak.blocks._dense import DenseBlock
from fastak.blocks._normalization import Normalization
from fastak.blocks._parts import LAST, Bool, Str
from fastak.layers import Resizing
from fastak.layers._preprocessing import ExpandLastDim

_FAMILIES = {"cnn": ConvBlock, "mlp": DenseBlock}
_RESOLUTIONS = {"tiny": 64, "medium": 96, "large": 128, "huge": 224}


class ImageBlock(Block):
    """Everything between images and a head: shrinking, scaling, augmentation and a network.

    Args:
        block_type: "cnn" (also spelled "vanilla") or "mlp". None means searched.
        normalize: Scale each channel to mean 0 and variance 1. None means True.
        augment: False, True, an `ImageAugmentation`, or None to have it searched.
    """

    @_checks.strict
    def __init__(
        self,
        block_type: Str = None,
        normalize: Bool = None,
        augment: Bool | ImageAugmentation = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            block_type=(block_type, (*_FAMILIES, "vanilla")),
            normalize=(normalize, bool),
            augment=(None if isinstance(augment, ImageAugmentation) else augment, bool),
        )
        self.block_type = block_type
        self.normalize = normalize
        self.augment = augment

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = self._only(inputs, 3, 4)
        x = self._shrink(hp, ExpandLastDim()(x) if len(x.shape) == 3 else x)
        if self._choose(hp, "normalize", [True]):
            x = Normalization().build(hp, [x])
        if isinstance(self.augment, ImageAugmentation):
            x = self.augment.build(hp, [x])
        elif self.augment is None:
            x = ImageAugmentation().build(hp, [x])
        elif self._choose(hp, "augment", []):
            x = SomeAugmentation(name="image_augmentation").build(hp, [x])
        with building() as context:
            context.families.update(_FAMILIES)
            allowed = [name for name in _FAMILIES if name in (context.models or _FAMILIES)]
        family = self._choose(hp, "block_type", allowed or list(_FAMILIES))
        return _FAMILIES.get(family, ConvBlock)().build(hp, [x])

    def _shrink(self, hp: HyperParameters, x: KerasTensor) -> KerasTensor:
        """Cost grows with the pixels, so large images are first looked at small."""
        height, width = x.shape[1:3]
        if height is None or width is None:
            return x
        side = round((height * width) ** 0.5)
        capped = {move: min(pixels, side) for move, pixels in _RESOLUTIONS.items()}
        scale = self._choose(hp, "resolution", [*capped.values(), side], **capped) / side
        if scale == 1:
            return x
        size = (max(1, round(height * scale)), max(1, round(width * scale)))
        return Resizing(*size, antialias=scale < 0.5, **LAST)(x)
