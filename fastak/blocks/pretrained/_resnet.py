"""Residual networks (He et al., 2015 and 2016): new ones, and those that timm has trained."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers

from fastak.blocks.core._helpers import LAST, activate

STAGES = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
_EPSILON = 1e-5  # of PyTorch's batch normalisation


def new_resnet(x: KerasTensor, depth: int, width: int, version: str, halvings: int) -> KerasTensor:
    """Apply a new ResNet, whose stem halves the images `halvings` times (2 for ImageNet's size)."""

    def convolve(x: KerasTensor, filters: int, size: int, stride: int) -> KerasTensor:
        return layers.Conv2D(filters, size, stride, "same", use_bias=False, **LAST)(x)

    def normalise(x: KerasTensor, gamma: str = "ones") -> KerasTensor:
        return layers.BatchNormalization(momentum=0.9, gamma_initializer=gamma)(x)

    first = version == "v1"  # v1 normalises after each convolution, and v2 before
    x = convolve(x, width, 3 + 2 * halvings, 2 if halvings else 1)
    x = activate(x, batchnorm=True) if first else x
    x = layers.MaxPooling2D(3, 2, "same", **LAST)(x) if halvings == 2 else x
    for _, stride, steps in _units(depth, width):
        y = x if first else activate(x, batchnorm=True)
        if stride > 1 or x.shape[-1] != steps[-1][0]:
            x = convolve(y, steps[-1][0], 1, stride)
            x = normalise(x) if first else x
        for number, step in enumerate(steps):
            y = convolve(activate(y, batchnorm=True) if number else y, *step)
        # A residual path that starts at zero lets a deep network learn from its first steps.
        x = layers.Add()([x, normalise(y, "zeros") if first else y])
        x = activate(x, batchnorm=False) if first else x
    return x if first else activate(x, batchnorm=True)


def timm_resnet(depth: int, shape: tuple[int | None, ...]) -> keras.Model:
    """Build timm's ResNet with zero weights, and batch normalisation folded into convolutions."""

    def convolve(
        x: KerasTensor, name: str, filters: int, size: int, stride: int, **how: Any
    ) -> Any:
        padded = stride > 1 and size > 1  # "same" would pad one side only, and PyTorch pads both
        x = layers.ZeroPadding2D(size // 2, **LAST)(x) if padded else x
        how |= {"padding": "valid" if padded else "same", "kernel_initializer": "zeros", **LAST}
        return layers.Conv2D(filters, size, stride, name=name.replace(".", "-"), **how)(x)

    images = keras.Input(shape)
    x = convolve(images, "conv1", 64, 7, 2, activation="relu")
    x = layers.MaxPooling2D(3, 2, **LAST)(layers.ZeroPadding2D(1, **LAST)(x))
    for name, stride, steps in _units(depth, 64):
        y = x
        if stride > 1 or x.shape[-1] != steps[-1][0]:
            x = convolve(x, f"{name}.downsample.0", steps[-1][0], 1, stride)
        for number, step in enumerate(steps, 1):
            activation = "relu" if number < len(steps) else None
            y = convolve(y, f"{name}.conv{number}", *step, activation=activation)
        x = activate(layers.Add()([x, y]), batchnorm=False)
    return keras.Model(images, x)


def timm_weights(model: keras.Model, state: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Convert PyTorch's state dict to the weights of `timm_resnet`'s model."""
    found = []
    for name in (layer.name.replace("-", ".") for layer in model.layers if layer.weights):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale, shift, mean, variance = (
            state[f"{norm}.{part}"].astype("float64")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale /= np.sqrt(variance + _EPSILON)
        found += [state[f"{name}.weight"].transpose(2, 3, 1, 0) * scale, shift - mean * scale]
    return [np.ascontiguousarray(array, "float32") for array in found]


def _units(depth: int, width: int) -> Iterator[tuple[str, int, list[tuple[int, int, int]]]]:
    """Yield each residual unit's name, stride, and convolutions as (filters, size, stride)."""
    for stage, count in enumerate(STAGES[depth]):
        for index in range(count):
            stride, filters = 2 if stage and not index else 1, width << stage
            steps = [(filters, 3, stride), (filters, 3, 1)]
            if depth >= 50:
                steps = [(filters, 1, 1), (filters, 3, stride), (4 * filters, 1, 1)]
            yield f"layer{stage + 1}.{index}", stride, steps
