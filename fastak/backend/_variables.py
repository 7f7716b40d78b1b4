"""Setting weights, of which some, such as a forest's, have no shape until they are learned."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import numpy as np

from fastak.backend._framework import framework
from fastak.backend._keras_internals import resize, sublayers


def resizable(variable: keras.Variable) -> keras.Variable:
    variable._fastak_resizable = True
    return variable


def assign(variable: keras.Variable, value: np.ndarray) -> None:
    """Set a variable. A `resizable` one takes the value's shape, so its users must recompile."""
    with framework.initialising():
        if getattr(variable, "_fastak_resizable", False) and tuple(variable.shape) != value.shape:
            resize(variable, value)
        else:
            variable.assign(value)


def assign_all(variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
    with framework.initialising():  # opened once for all variables
        for variable, value in zip(variables, values, strict=True):
            assign(variable, value)


def set_weights(model: keras.Model, weights: Sequence[np.ndarray]) -> None:
    assign_all(model.weights, weights)
    for layer in caching_layers(model):
        layer.finalize_state()


def caching_layers(model: keras.Model) -> list[keras.Layer]:
    """List the layers that bake their weights into compiled code, like Keras's `Normalization`."""
    return [layer for layer in sublayers(model) if hasattr(layer, "finalize_state")]
