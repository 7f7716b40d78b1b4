"""The block that searches whole image models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.basic._conv import MAX_COLOURS, ConvBlock
from fastak.blocks.basic._dense import DenseBlock
from fastak.blocks.basic._normalization import Normalization
from fastak.blocks.core._block import Block, GraphError, check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import LAST, Bool, Str, as_images
from fastak.blocks.image import _backbones
from fastak.blocks.image._airbench import MIN_SIDE, WIDE, advice, airbench
from fastak.blocks.image._augmentation import ImageAugmentation, SomeAugmentation
from fastak.blocks.image._backbones import Backbone, DefaultBackbone, ResNetBlock
from fastak.blocks.pretrained._families import FROZEN, TUNED, Pretrained, check_pretrained
from fastak.layers import Resizing

_PLAIN = {"cnn": ConvBlock, "vanilla": ConvBlock, "mlp": DenseBlock}
_BACKBONES: dict[str, Any] = {
    kind._kind: kind
    for kind in (ResNetBlock, _backbones.XceptionBlock, _backbones.EfficientNetBlock)
}
_RESOLUTIONS = {"tiny": 64, "medium": 96, "large": 128, "huge": 224}


class ImageBlock(Block):
    """Everything between images and a head: shrinking, scaling, augmentation and a network.

    Args:
        block_type: "cnn" (also spelled "vanilla"), "mlp", "resnet", "xception" or "efficient".
            None means "cnn", and on photos also a pretrained ResNet or DINOv2.
        normalize: Scale each channel to mean 0 and variance 1. None means True. A pretrained
            network always gets the scaling that it was trained with.
        augment: False, True, an `ImageAugmentation`, or None to have it searched. Frozen features
            are computed once, from the images as they are.
        pretrained: As in `ResNetBlock`. A folder or a repository may also hold a DINOv2.
    """

    @_checks.strict
    def __init__(
        self,
        block_type: Str = None,
        normalize: Bool = None,
        augment: Bool | ImageAugmentation = None,
        *,
        pretrained: Pretrained = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            block_type=(block_type, (*_PLAIN, *_BACKBONES)),
            normalize=(normalize, bool),
            augment=(None if isinstance(augment, ImageAugmentation) else augment, bool),
        )
        check_pretrained(pretrained)
        if pretrained and isinstance(block_type, str) and block_type in _PLAIN:
            raise ValueError(f"There is no pretrained {block_type!r}. Leave block_type unset.")
        self.block_type = block_type
        self.normalize = normalize
        self.augment = augment
        self.pretrained = pretrained

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        x = as_images(self._only(inputs, 3, 4))
        if self.block_type is None:
            with build_context() as context:
                named = [kind for kind in (*_PLAIN, *_BACKBONES) if kind in (context.models or ())]
                context.families.update(_PLAIN, _BACKBONES)
            kind, new = next((k for k in named if k in _BACKBONES), ""), named or ["cnn"]
            others = {FROZEN, TUNED, *_BACKBONES}.intersection(context.models or ())
            if self.pretrained and named and not others:
                raise GraphError(f"There is no pretrained {named[0]!r}. Leave models unset.")
        else:
            kind = self._choose(hp, "block_type", [])
            new = [kind]
        backbone: Backbone = _BACKBONES.get(kind, DefaultBackbone)(
            pretrained=kind not in _PLAIN and self.pretrained
        )
        family = backbone._start(hp, x, self, *new)
        if family in (FROZEN, TUNED):
            return backbone._from_pretrained(hp, x, family, lambda x: self._augmented(hp, x))

        x = self._shrink(hp, x)
        if self._choose(hp, "normalize", [True]):
            x = Normalization().build(hp, [x])
        filters = self._airbench_filters(hp, x) if family == "cnn" else 0
        x = self._augmented(hp, x)
        if filters:
            with build_context() as context:
                return airbench(x, filters, mirrors=context.numbers.decides(context.mirroring))
        if family in _PLAIN:
            return _PLAIN[family]().build(hp, [x])
        with hp.name_scope(family):
            return _BACKBONES[family]()._new(hp, x)

    def _airbench_filters(self, hp: HyperParameters, x: KerasTensor) -> int:
        """Choose the width of airbench's network, or 0 for a `ConvBlock`."""
        if min(n or 0 for n in x.shape[1:3]) < MIN_SIDE or x.shape[-1] > MAX_COLOURS:
            return 0
        sizes = {"medium": 16, "large": 32, "huge": WIDE, "giant": 96}
        # The options are part of a search folder's key. Change them whenever the network changes,
        # or a resumed search would load its weights into another network.
        filters = self._choose(hp, "airbench_filters", [0, 16, 24, 32, 48, 64, 96, 128], **sizes)
        with build_context() as context:
            context.advice |= advice(filters)
        return filters

    def _augmented(self, hp: HyperParameters, x: KerasTensor) -> KerasTensor:
        with build_context() as context:
            context.mirroring = False
        if isinstance(self.augment, ImageAugmentation):
            return self.augment.build(hp, [x])
        if self.augment is None:
            return ImageAugmentation().build(hp, [x])
        if self._choose(hp, "augment", []):
            return SomeAugmentation(name="image_augmentation").build(hp, [x])
        return x

    def _shrink(self, hp: HyperParameters, x: KerasTensor) -> KerasTensor:
        """Resize to a searched resolution. Cost grows with the pixels, so it starts small."""
        height, width = x.shape[1:3]
        if height is None or width is None:
            return x
        side = round((height * width) ** 0.5)
        capped = {preset: min(pixels, side) for preset, pixels in _RESOLUTIONS.items()}
        scale = self._choose(hp, "resolution", [*capped.values(), side], **capped) / side
        if scale == 1:
            return x
        size = (max(1, round(height * scale)), max(1, round(width * scale)))
        return Resizing(*size, antialias=scale < 0.5, **LAST)(x)
