"""Well-known image networks: new, pretrained and frozen, or pretrained and fine-tuned."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import keras
from keras import KerasTensor, layers
from keras_tuner import HyperParameters
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak import _checks
from fastak.backend import reapply
from fastak.blocks.core._block import Block, GraphError, check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._frozen import FrozenBackbone, inputs_behind
from fastak.blocks.core._helpers import LAST, Str, as_images, set_lr_multiplier
from fastak.blocks.core._pixels import Pixels
from fastak.blocks.pretrained._applications import Application
from fastak.blocks.pretrained._base import PretrainedImageModel
from fastak.blocks.pretrained._families import (
    FROZEN,
    TUNED,
    TUNING_RATE,
    Pretrained,
    check_pretrained,
    for_heads,
)
from fastak.blocks.pretrained._resnet import STAGES, new_resnet
from fastak.blocks.pretrained._timm import TimmResNet
from fastak.layers import CastToFloat32, Resizing, Standardize, ToColour, seeded

_RESOLUTIONS = (224, 160, 128, 96, 64)  # ImageNet's, and cheaper ones
_PHOTO_MEAN, _PHOTO_DEVIATION = 0.449, 0.226  # ImageNet's, averaged over the channels


class Backbone(Block):
    version: Str = None
    pretrained: Pretrained = None
    _kind: ClassVar[str]  # its family when it is not pretrained

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        x = as_images(self._only(inputs, 3, 4))
        family = self._start(hp, x, self, self._kind)
        if family == self._kind:
            return self._new(hp, x)
        return self._from_pretrained(hp, x, family, lambda pixels: pixels)

    def _start(self, hp: HyperParameters, x: KerasTensor, owner: Block, *new: str) -> str:
        """The family, as a choice of `owner`'s: one of `new`, or FROZEN or TUNED."""
        pixels, wanted = Pixels.of(x), self.pretrained
        if isinstance(wanted, HyperParameter):
            wanted = self._choose(hp, "pretrained", [])
        with build_context() as context:
            asked = {FROZEN, TUNED}.intersection(context.models or ())
        if wanted is None:
            likely = asked or (pixels and pixels.are_photos)
            return owner._family(hp, [FROZEN, TUNED, *new] if likely else new, name="family")
        return owner._family(hp, [FROZEN, TUNED] if wanted else new, name="family")

    def _new(self, hp: HyperParameters, x: KerasTensor) -> KerasTensor:
        return Application(self._network(hp)[1], None).untrained(x, _halvings(x))

    def _network(self, hp: HyperParameters) -> tuple[type[PretrainedImageModel], str]:
        raise NotImplementedError

    def _from_pretrained(
        self, hp: HyperParameters, x: KerasTensor, family: str, augment: Callable[[Any], Any]
    ) -> Any:
        """Apply a pretrained network. Only fine-tuning uses `augment`: features are cached."""
        with build_context() as context, hp.name_scope(family):
            kind, name = self._network(hp)
            network = context.require(kind, name, self._folder)
            pixels, pooled = Pixels.of(x), bool(context.targets)
            shape = self._shape(hp, x, network)

            def fitted(x: KerasTensor, scale: float, offset: float = 0.0) -> KerasTensor:
                """From `x * scale + offset`, which runs from 0 to 1."""
                x = Resizing(*shape[:2], antialias=True, **LAST)(x)
                x = x if family == FROZEN else augment(x)
                return ToColour(scale, offset, *network.scaling)(x)

            def finished(x: KerasTensor) -> KerasTensor:
                return layers.GlobalAveragePooling2D(**LAST)(x) if pooled else CastToFloat32()(x)

            if family == FROZEN and pixels:
                (raw,) = inputs_behind([pixels.tensor])
                before, stats = keras.Model(raw, pixels.tensor), network.stats(shape)

                @seeded()
                def apply(raw: KerasTensor) -> KerasTensor:
                    model = network.load_into(network.build(shape))
                    model.trainable = False
                    return finished(model(fitted(reapply(before, [raw])[0], 1 / pixels.white)))

                key = f"{raw.name} {name} {self._folder} {shape} {pooled}"
                if key not in context.frozen:
                    placeholder = keras.Input(stats.shape[-1:] if pooled else stats.shape)
                    size = stats.flops, stats.parameters
                    context.frozen[key] = FrozenBackbone(key, placeholder, raw, apply, *size)
                x = context.frozen[key].placeholder
            else:
                # Without a known range, the images are given the mean and spread of photos.
                x = (
                    fitted(pixels.tensor, 1 / pixels.white)
                    if pixels
                    else fitted(Standardize()(x), _PHOTO_DEVIATION, _PHOTO_MEAN)
                )
                model = set_lr_multiplier(network.build(shape), TUNING_RATE)
                for layer in model.layers:  # a few rows would spoil the statistics
                    layer.trainable = family == TUNED and not hasattr(layer, "moving_mean")
                context.tuned.append((network, model))
                x = finished(model(x))
        return for_heads(x, gradient_free=family == FROZEN and bool(pixels)) if pooled else x

    def _shape(
        self, hp: HyperParameters, x: KerasTensor, network: PretrainedImageModel
    ) -> tuple[int, int, int]:
        """The network's input shape. Small images gain little from more than 128 pixels a side."""
        height, width, channels = (n or _RESOLUTIONS[0] for n in x.shape[1:])
        if channels not in (1, 3):
            raise GraphError(
                f"A pretrained {type(self).__name__} takes grey or RGB images, but got shape "
                f"{tuple(x.shape)}. Set pretrained=False."
            )
        side = math.sqrt(height * width)
        options = [n for n in _RESOLUTIONS if network.smallest <= n <= max(2 * side, 128)]
        scale = self._choose(hp, "resolution", options) / side
        height, width = (max(round(n * scale), network.smallest) for n in (height, width))
        return height, width, 3

    @property
    def _folder(self) -> Path | None:
        named = isinstance(self.pretrained, str | os.PathLike)
        return Path(self.pretrained).expanduser() if named else None  # type: ignore[arg-type]


class ResNetBlock(Backbone):
    """A residual network, whose depth and width are searched.

    Args:
        version: "v1", or "v2", which normalises before each convolution.
        pretrained: True starts from ImageNet's weights: for "v1" timm's ResNet-18 or 50, from the
            Hugging Face hub, and for "v2" Keras's ResNet50V2. A folder holds those weights instead.
            None tries both ways on photos, and means False on anything else.
    """

    _kind = "resnet"

    @_checks.strict
    def __init__(
        self, version: Str = None, pretrained: Pretrained = None, *, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        check_arguments(version=(version, ("v1", "v2")))
        check_pretrained(pretrained)
        self.version = version
        self.pretrained = pretrained

    def _new(self, hp: HyperParameters, x: KerasTensor) -> KerasTensor:
        version = self._choose(hp, "version", ["v1", "v2"])
        depth = self._choose(hp, "depth", list(STAGES), medium=18, large=18, huge=34)
        widths = {"tiny": 8, "small": 32, "medium": 32, "large": 64, "huge": 64}
        filters = self._choose(hp, "filters", [16, 8, 32, 64], **widths)
        with build_context() as context:
            context.convolves = True
        return new_resnet(x, depth, filters, version, _halvings(x))

    def _network(self, hp: HyperParameters) -> tuple[type[PretrainedImageModel], str]:
        if self._choose(hp, "version", ["v1"]) == "v2":
            return Application, "ResNet50V2"
        try:
            depths = TimmResNet.depths(self._folder)
        except ValueError as error:
            raise GraphError(str(error)) from None
        return TimmResNet, f"resnet{self._choose(hp, 'depth', depths, deep=50, large=50)}"


class XceptionBlock(Backbone):
    """Keras's Xception. `pretrained` is as for `ResNetBlock`, with Keras's weights."""

    _kind = "xception"

    @_checks.strict
    def __init__(self, pretrained: Pretrained = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        check_pretrained(pretrained)
        self.pretrained = pretrained

    def _network(self, hp: HyperParameters) -> tuple[type[PretrainedImageModel], str]:
        return Application, "Xception"


class EfficientNetBlock(Backbone):
    """Keras's EfficientNet. `pretrained` is as for `ResNetBlock`, with Keras's weights.

    Args:
        version: "b0" to "b7". None searches the first four.
    """

    _kind = "efficient"

    @_checks.strict
    def __init__(
        self, version: Str = None, pretrained: Pretrained = None, *, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        check_arguments(version=(version, tuple(f"b{n}" for n in range(8))))
        check_pretrained(pretrained)
        self.version = version
        self.pretrained = pretrained

    def _network(self, hp: HyperParameters) -> tuple[type[PretrainedImageModel], str]:
        options = ["b0"] if self._folder else ["b0", "b1", "b2", "b3"]
        version = self._choose(hp, "version", options, deep="b2", large="b1", huge="b3")
        return Application, f"EfficientNet{version.upper()}"


def _halvings(x: KerasTensor) -> int:
    side = min(n or 224 for n in x.shape[1:3])
    return (side > 40) + (side > 80)
