"""The block that searches image augmentation."""

from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block, check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import LAST, Bool, Float
from fastak.layers import Augment, TracedAugment

_FLIPS = {
    (False, False): None,
    (True, False): "horizontal",
    (False, True): "vertical",
    (True, True): "horizontal_and_vertical",
}


class ImageAugmentation(Block):
    """Random changes to each training image, in the units of `fastak.layers.Augment`.

    An argument left as None is searched, starting from off: what helps photos harms digits.
    """

    @_checks.strict
    def __init__(
        self,
        translation_factor: Float = None,
        vertical_flip: Bool = None,
        horizontal_flip: Bool = None,
        rotation_factor: Float = None,
        zoom_factor: Float = None,
        contrast_factor: Float = None,
        *,
        cutout_factor: Float = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            translation_factor=(translation_factor, float),
            vertical_flip=(vertical_flip, bool),
            horizontal_flip=(horizontal_flip, bool),
            rotation_factor=(rotation_factor, float),
            zoom_factor=(zoom_factor, float),
            contrast_factor=(contrast_factor, float),
            cutout_factor=(cutout_factor, float),
        )
        self.translation_factor = translation_factor
        self.vertical_flip = vertical_flip
        self.horizontal_flip = horizontal_flip
        self.rotation_factor = rotation_factor
        self.zoom_factor = zoom_factor
        self.contrast_factor = contrast_factor
        self.cutout_factor = cutout_factor

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = self._only(inputs, 4)
        shift = self._number(hp, "translation_factor", self._shifts(), shift=0.05, distort=0.05)
        across = self._number(hp, "horizontal_flip", [False, True], flip=True)
        down = self._number(hp, "vertical_flip", [False, True])
        turn = self._number(hp, "rotation_factor", [0.0, 0.025, 0.1], distort=0.025)
        zoom = self._number(hp, "zoom_factor", [0.0, 0.1, 0.2], distort=0.1)
        contrast = self._number(hp, "contrast_factor", [0.0, 0.2])
        cutout = self._number(hp, "cutout_factor", [0.0, 0.25, 0.4])
        strengths = shift, across, down, turn, zoom, contrast, cutout
        with build_context() as context:
            context.mirroring = across
            if context.numbers.traces(x, *strengths):
                readers = list(map(context.numbers.reader, strengths))
                epoch = context.numbers.epoch_reader()
                return TracedAugment(lambda: [read() for read in readers], epoch)(x)
        if not any(strengths):
            return x
        # Whole-pixel shifts keep training images as sharp as the images seen at prediction.
        whole_pixels = not turn and not zoom and shift * min(n or 32 for n in x.shape[1:3]) >= 1
        return Augment(
            translation=float(shift),
            flip=_FLIPS[bool(across), bool(down)],
            rotation=float(turn),
            zoom=float(zoom),
            contrast=float(contrast),
            cutout=float(cutout),
            interpolation="nearest" if whole_pixels else "bilinear",
            **LAST,
        )(x)

    def _shifts(self) -> list[float]:
        return [0.0, 0.05, 0.125]


class SomeAugmentation(ImageAugmentation):
    """The augmentation of `augment=True`: searched, but never wholly off."""

    def _shifts(self) -> list[float]:
        return super()._shifts()[1:]
