"""The network of airbench (Jordan, 2024), which holds the records for training on CIFAR-10."""

from __future__ import annotations

import numpy as np
from keras import KerasTensor, constraints, layers

from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import LAST
from fastak.layers import AddMirrors, MirrorMean, WhitenedConv2D

MIN_SIDE = 16  # which leaves one pixel after its three poolings

# These are airbench's, as are the layout and the start from the identity.
_STEM_FILTERS = 24
_WIDENING = 4  # of the later stages, over the first
_FEATURE_SCALE = 1 / 9
_LAST_SIDE = 4  # stages are added until the map has at most so many pixels a side


def airbench(x: KerasTensor, filters: int, *, mirrors: bool) -> KerasTensor:
    """A vector for each image. With `mirrors`, predictions average the image and its mirror.

    Each stage pools right after its first convolution, so the second works on a quarter of the
    pixels. That buys channels, which learn more for the same operations.
    """
    with build_context() as context:
        context.convolves = True
    x = AddMirrors()(x) if mirrors else x
    stride = max(min(x.shape[1:3]) // 48, 1)
    x = WhitenedConv2D(_STEM_FILTERS, max(stride, 2), stride, activation="relu", **LAST)(x)
    stage = 0
    while stage < 3 or min(x.shape[1:3]) > _LAST_SIDE:
        width = filters * (_WIDENING if stage else 1)
        x = _activate(layers.MaxPooling2D(2, **LAST)(_convolve(x, width)))
        x, stage = _activate(_convolve(x, width)), stage + 1
    x = layers.Rescaling(_FEATURE_SCALE)(layers.GlobalMaxPooling2D(**LAST)(x))
    return MirrorMean()(x) if mirrors else x


def _convolve(x: KerasTensor, filters: int) -> KerasTensor:
    """A convolution whose first filters start by passing their channel on unchanged.

    Each filter is kept at a norm of 1, so the rate alone says how far a step turns it.
    """
    unit = constraints.UnitNorm(axis=[0, 1, 2])
    convolution = layers.Conv2D(
        filters, 3, padding="same", use_bias=False, kernel_constraint=unit, **LAST
    )
    convolved, passed = convolution(x), min(x.shape[-1], filters)
    kernel = np.array(convolution.kernel.numpy())
    kernel[..., :passed] = 0
    kernel[1, 1, range(passed), range(passed)] = 1
    convolution.kernel.assign(kernel)
    return convolved


def _activate(x: KerasTensor) -> KerasTensor:
    return layers.Activation("relu")(layers.BatchNormalization(momentum=0.9)(x))
