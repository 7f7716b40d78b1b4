"""Weights that are set from stored values."""

from __future__ import annotations

import keras

from fastak.backend import assign, sublayers
from fastak.training._jobs import Weights


def set_weights(model: keras.Model, weights: Weights) -> None:
    for variable, value in zip(model.weights, weights, strict=True):
        assign(variable, value)
    for layer in caching_layers(model):
        layer.finalize_state()


def caching_layers(model: keras.Model) -> list[keras.Layer]:
    """Layers such as Keras's `Normalization`, which bake their weights into a compiled function."""
    return [layer for layer in sublayers(model) if hasattr(layer, "finalize_state")]
