"""Layers whose strengths are inputs of the compiled step, so that many trials can share it.

They exist only while a candidate trains. The model that is delivered has the ordinary layers, so
these are not registered and never saved.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from fastak.backend import framework, fused
from fastak.layers._base import Layer, Shape
from fastak.layers._image._warp import DRAWS, Warp, augment, cut_out
from fastak.layers._outputs import undo_smoothing

Reader = Callable[[], Any]  # gives the number's present value


class _Traced(Layer):
    def __init__(self, read: Reader, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._read = read

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class TracedDropout(_Traced):
    """Dropout at the rate that `read` gives, in the precision of its inputs."""

    def __init__(self, read: Reader) -> None:
        super().__init__(read, autocast=False)
        self.supports_masking = True
        self.generator = framework.Seeds(None)

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        rate = self._read()
        uniform = keras.random.uniform(ops.shape(inputs), dtype="float32", seed=self.generator)
        return inputs * ops.cast(ops.cast(uniform >= rate, "float32") / (1 - rate), inputs.dtype)


class TracedProbabilities(_Traced):
    """`Probabilities` of one choice among classes, for the label smoothing that `read` gives."""

    def call(self, logits: Any) -> Any:
        smoothing = self._read()
        floor = ops.log(ops.maximum(smoothing, 1e-30) / logits.shape[-1])
        return ops.softmax(ops.where(smoothing > 0, undo_smoothing(logits, floor), logits))


class TracedAugment(_Traced):
    """`Augment`, for the `STRENGTHS` that `read` gives in that order.

    A row has the same place in its batch in every epoch. So mirroring every other place, by turns,
    shows each image both ways in any two epochs, which teaches more than chance (Jordan, 2024).
    """

    STRENGTHS = ("shift", "flip_x", "flip_y", "turn", "zoom", "contrast", "cutout")

    def __init__(self, read: Reader, read_epoch: Reader) -> None:
        super().__init__(read)
        self._read_epoch = read_epoch
        self.generator = framework.Seeds(None)

    def call(self, images: Any, training: bool = False) -> Any:
        if not training:
            return images
        shape = (ops.shape(images)[0], len(DRAWS))
        uniform = keras.random.uniform(shape, dtype="float32", seed=self.generator)
        return fused(_augment_by)(images, uniform, ops.stack(self._read()), self._read_epoch())


_UNIT = (-1.0, 1.0)
_STRONGEST = Warp(None, _UNIT, _UNIT, _UNIT, True, True, _UNIT, None, _UNIT)


def _augment_by(images: Any, uniform: Any, strengths: Any, epoch: Any) -> Any:
    """Augment by the strongest warp, with draws pulled by `strengths` towards doing nothing."""
    strength = {name: strengths[i] for i, name in enumerate(TracedAugment.STRENGTHS)}
    draws = {name: uniform[:, i] for i, name in enumerate(DRAWS)}
    height, width = (ops.cast(n, "float32") for n in ops.shape(images)[1:3])
    # Whole-pixel shifts keep an image as sharp as those the model is later asked about.
    on_grid = ops.equal(strength["turn"] + strength["zoom"], 0)
    on_grid &= strength["shift"] * ops.minimum(height, width) >= 1
    for name, side in (("shift_y", height), ("shift_x", width)):
        shift = (2 * draws[name] - 1) * strength["shift"]
        draws[name] = (ops.where(on_grid, ops.round(shift * side) / side, shift) + 1) / 2
    for name, kind in (("turn", "turn"), ("zoom_y", "zoom"), ("contrast", "contrast")):
        draws[name] = 0.5 + (draws[name] - 0.5) * strength[kind]
    halves = (ops.cast(ops.arange(ops.shape(uniform)[0]), "float32") + epoch) / 2
    draws["flip_x"] = 2 * (halves - ops.floor(halves))
    for name in ("flip_y", "flip_x"):
        draws[name] = ops.where(strength[name] > 0, draws[name], 1.0)
    images = augment(images, ops.stack(list(draws.values()), axis=1), warp=_STRONGEST)
    return cut_out(images, draws["cutout_y"], draws["cutout_x"], strength["cutout"], 0.0)
