"""Small pieces of network that several blocks use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import keras
from keras import KerasTensor, layers
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak.backend import keras_internals
from fastak.blocks.core._context import build_context
from fastak.layers import ExpandLastDim, TracedDropout, ZeroPadding

# Block arguments: a value, a KerasTuner hyperparameter, or None to have it searched.
Int: TypeAlias = int | HyperParameter | None
Float: TypeAlias = float | HyperParameter | None
Bool: TypeAlias = bool | HyperParameter | None
Str: TypeAlias = str | HyperParameter | None

LAST: dict[str, Any] = {"data_format": "channels_last"}  # whatever the user's Keras config says


def mask_of(x: KerasTensor) -> KerasTensor | None:
    """Return the mask of a (batch, steps, features) tensor, if an earlier layer set one."""
    return keras_internals.mask_on(x) if len(x.shape) == 3 else None


def unmasked(x: KerasTensor) -> KerasTensor:
    mask = mask_of(x)
    return x if mask is None else ZeroPadding()(x, mask)


def as_images(x: KerasTensor) -> KerasTensor:
    return ExpandLastDim()(x) if len(x.shape) == 3 else x


def flatten(x: KerasTensor) -> KerasTensor:
    return x if len(x.shape) == 2 else layers.Flatten(**LAST)(unmasked(x))


def features(x: KerasTensor) -> float:
    """Return the number of values in one row, or infinity if that varies."""
    return math.prod(math.inf if n is None else n for n in x.shape[1:])


def activate(x: KerasTensor, batchnorm: bool) -> KerasTensor:
    # Keras's momentum of 0.99 needs more steps to settle than a short trial has.
    x = layers.BatchNormalization(momentum=0.9)(x) if batchnorm else x
    return layers.Activation("relu")(x)


def dense(x: KerasTensor, units: int, batchnorm: bool) -> KerasTensor:
    return activate(layers.Dense(units, use_bias=not batchnorm)(x), batchnorm)


def drop(x: KerasTensor, rate: float) -> KerasTensor:
    with build_context() as context:
        if context.numbers.traces(x, rate):
            return TracedDropout(context.numbers.reader(rate))(x)
    return layers.Dropout(float(rate))(x) if rate else x


def concatenate(tensors: Sequence[KerasTensor]) -> KerasTensor:
    return tensors[0] if len(tensors) == 1 else layers.Concatenate()(list(tensors))


def set_lr_multiplier(model: keras.Layer, factor: float) -> keras.Layer:
    """Multiply the learning rate of a model's weights by `factor`, whatever the optimiser."""
    for weight in model.weights:
        weight._fastak_rate = factor
    return model


def lr_multiplier(weight: keras.Variable) -> float:
    return getattr(weight, "_fastak_rate", 1)
