"""Well-known image networks: new, pretrained and frozen, or pretrained and fine-tuned."""

from __future__ import annotations

import contextlib
import math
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
from fastak.blocks.pretrained._dinov2 import SMALL, Dinov2
from fastak.blocks.pretrained._families import (
    FROZEN,
    TUNED,
    TUNING_RATE,
    Pretrained,
    check_pretrained,
    for_heads,
)
from fastak.blocks.pretrained._named import is_named, named
from fastak.blocks.pretrained._resnet import STAGES, new_resnet
from fastak.blocks.pretrained._timm import TimmResNet
from fastak.layers import CastToFloat32, Resizing, Standardize, ToColour, seeded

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
        """Choose the family, as a hyperparameter of `owner`: one of `new`, FROZEN or TUNED."""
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
        return Application(self._application(hp), None).untrained(x, _halvings(x))

    def _application(self, hp: HyperParameters) -> str:
        """Return the network's name in `keras.applications`."""
        raise NotImplementedError

    def _network(self, hp: HyperParameters, pixels: Pixels | None) -> PretrainedImageModel:
        with build_context() as context:
            return context.require(Application, self._application(hp), self._folder)

    def _from_pretrained(
        self, hp: HyperParameters, x: KerasTensor, family: str, augment: Callable[[Any], Any]
    ) -> Any:
        with build_context() as context, hp.name_scope(family):
            found = self._features(hp, x, family, augment, pooled=bool(context.targets))
        is_cached = family == FROZEN and bool(Pixels.of(x))
        return for_heads(found, gradient_free=is_cached) if context.targets else found

    def _features(
        self,
        hp: HyperParameters,
        x: KerasTensor,
        family: str,
        augment: Callable[[Any], Any] = lambda pixels: pixels,
        *,
        pooled: bool = True,
    ) -> KerasTensor:
        """Apply a pretrained network. Only fine-tuning uses `augment`: features are cached."""
        pixels = Pixels.of(x)
        network = self._network(hp, pixels)
        shape = self._shape(hp, x, network)

        def fitted(x: KerasTensor, scale: float, offset: float = 0.0) -> KerasTensor:
            """Resize and scale `x` for the network. `x * scale + offset` runs from 0 to 1."""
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

            key = f"{raw.name} {network.repository} {network.folder} {shape} {pooled}"
            placeholder = keras.Input(stats.shape[-1:] if pooled else stats.shape)
            part = FrozenBackbone(key, placeholder, raw, apply, stats.flops, stats.parameters)
            with build_context() as context:
                return context.frozen.setdefault(key, part).placeholder

        # Without a known range, the images are given the mean and spread of photos.
        x = (
            fitted(pixels.tensor, 1 / pixels.white)
            if pixels
            else fitted(Standardize()(x), _PHOTO_DEVIATION, _PHOTO_MEAN)
        )
        model = set_lr_multiplier(network.build(shape), TUNING_RATE)
        for layer in model.layers:  # a few rows would spoil the statistics
            layer.trainable = family == TUNED and not hasattr(layer, "moving_mean")
        with build_context() as context:
            context.tuned.append((network, model))
        return finished(model(x))

    def _shape(
        self, hp: HyperParameters, x: KerasTensor, network: PretrainedImageModel
    ) -> tuple[int, int, int]:
        """Choose the network's input shape."""
        height, width, channels = (n or network.resolutions[0] for n in x.shape[1:])
        if channels not in (1, 3):
            raise GraphError(
                f"A pretrained network takes grey or RGB images, but these have {channels} "
                "channels. Set pretrained=False."
            )
        side = math.sqrt(height * width)
        most, stride = max(2 * side, network.enlarges_to), network.stride
        options = [n for n in network.resolutions if network.smallest <= n <= most]
        with hp.name_scope("dinov2") if isinstance(network, Dinov2) else contextlib.nullcontext():
            scale = self._choose(hp, "resolution", options) / side
        height, width = (
            round(max(n * scale, network.smallest) / stride) * stride for n in (height, width)
        )
        return height, width, 3

    @property
    def _folder(self) -> Path | None:
        given: Any = self.pretrained
        return Path(given).expanduser() if is_named(given) else None


class ResNetBlock(Backbone):
    """A residual network, whose depth and width are searched.

    Args:
        version: "v1", or "v2", which normalises before each convolution.
        pretrained: True starts from ImageNet's weights: for "v1" timm's ResNet-18 or 50, from the
            Hugging Face hub, and for "v2" Keras's ResNet50V2. A folder holds those weights instead,
            and "owner/name" is another of timm's ResNets on the hub. None tries both ways on
            photos, and means False on anything else.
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

    def _application(self, hp: HyperParameters) -> str:
        return "ResNet50V2"

    def _network(self, hp: HyperParameters, pixels: Pixels | None) -> PretrainedImageModel:
        if self._choose(hp, "version", ["v1"]) == "v2":
            return super()._network(hp, pixels)
        with build_context() as context:
            if is_named(self.pretrained):
                return context.need(named(self.pretrained, PretrainedImageModel))
            depth = self._choose(hp, "depth", [18, 50], deep=50, large=50)
            return context.require(TimmResNet, f"resnet{depth}", None)


class DefaultBackbone(ResNetBlock):
    """A pretrained ResNet, or for natural photos also DINOv2."""

    def _network(self, hp: HyperParameters, pixels: Pixels | None) -> PretrainedImageModel:
        kinds = ["resnet", *["dinov2"] * bool(pixels and pixels.natural)]
        larger = {"fine": "dinov2", "huge": "dinov2"}
        if is_named(self.pretrained) or self._choose(hp, "backbone", kinds, **larger) == "resnet":
            return super()._network(hp, pixels)
        with build_context() as context:
            return context.require(Dinov2, SMALL, None)


class XceptionBlock(Backbone):
    """Keras's Xception. `pretrained` is as for `ResNetBlock`, with Keras's weights."""

    _kind = "xception"

    @_checks.strict
    def __init__(self, pretrained: Pretrained = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        check_pretrained(pretrained)
        self.pretrained = pretrained

    def _application(self, hp: HyperParameters) -> str:
        return "Xception"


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

    def _application(self, hp: HyperParameters) -> str:
        options = ["b0"] if self._folder else ["b0", "b1", "b2", "b3"]
        version = self._choose(hp, "version", options, deep="b2", large="b1", huge="b3")
        return f"EfficientNet{version.upper()}"


def _halvings(x: KerasTensor) -> int:
    side = min(n or 224 for n in x.shape[1:3])
    return (side > 40) + (side > 80)
