"""The network of airbench (Jordan, 2024), which holds the records for training on CIFAR-10."""

from __future__ import annotations

import math

import numpy as np
from keras import KerasTensor, constraints, layers
from scipy import fft

from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import LAST
from fastak.layers import AddMirrors, MirrorMean, WhitenedConv2D

MIN_SIDE = 16  # which leaves one pixel after its three poolings

# These are airbench's, as are the layout and the start from the identity.
_STEM_PATTERNS = 12  # each gives two channels, one for each sign
_WIDENING = 4  # of the later stages, over the first
_ACTIVATION = "silu"
_FEATURE_SCALE = 1 / 9
_LAST_SIDE = 4  # stages are added until the map has at most this many pixels a side
WIDE = 64  # the number of filters in airbench's record runs


def advice(filters: int) -> dict[str, dict[str, float]]:
    """Return presets with more regularisation, for the widths of airbench's record runs.

    At those widths the network fits its rows within ten epochs. On held-out training rows of
    CIFAR-10, these values went with the best accuracy.
    """
    shifts = {"translation_factor": {"shift": 0.08, "distort": 0.08}} if filters >= WIDE else {}
    return {"label_smoothing": {"huge": 0.2}, **shifts}


def airbench(x: KerasTensor, filters: int, *, mirrors: bool) -> KerasTensor:
    """Map each image to a vector. With `mirrors`, predictions average an image and its mirror.

    Each stage pools right after its first convolution, so the second works on a quarter of the
    pixels. That buys channels, which learn more for the same operations.
    """
    with build_context() as context:
        context.convolves = True
    x = _stem(AddMirrors()(x) if mirrors else x)
    stage = 0
    while stage < 3 or min(x.shape[1:3]) > _LAST_SIDE:
        width = filters * (_WIDENING if stage else 1)
        x = _activate(layers.MaxPooling2D(2, **LAST)(_convolve(x, width)))
        x, stage = _activate(_convolve(x, width)), stage + 1
    x = layers.Rescaling(_FEATURE_SCALE)(layers.GlobalMaxPooling2D(**LAST)(x))
    return MirrorMean()(x) if mirrors else x


def _stem(x: KerasTensor) -> KerasTensor:
    """Split whitened patches into their smoothest cosine patterns. Nothing here trains.

    That saves two of a step's largest convolutions: the gradients of the stem's kernel and output.
    """
    stride = max(min(x.shape[1:3]) // 48, 1)
    patch = (max(stride, 2), max(stride, 2), x.shape[-1])
    size = math.prod(patch)
    patterns = fft.dctn(np.eye(size).reshape(*patch, size), axes=(0, 1, 2), norm="ortho")
    smoothest = np.argsort(np.indices(patch).sum(axis=0), axis=None, kind="stable")
    kept = patterns.reshape(size, size)[smoothest[:_STEM_PATTERNS]].T.reshape(*patch, -1)
    kernel = np.concatenate([kept, -kept], axis=-1).astype("float32")
    settings = {"activation": _ACTIVATION, "use_bias": False, "trainable": False}
    stem = WhitenedConv2D(kernel.shape[-1], patch[:2], stride, **settings, **LAST)
    x = stem(x)
    stem.kernel.assign(kernel)
    return x


def _convolve(x: KerasTensor, filters: int) -> KerasTensor:
    """Apply a convolution whose first filters start as the identity.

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
    return layers.Activation(_ACTIVATION)(layers.BatchNormalization(momentum=0.9, scale=False)(x))
