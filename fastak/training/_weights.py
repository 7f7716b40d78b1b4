"""Weights that are set without gradients: from the training rows, or from stored values."""

from __future__ import annotations

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import sublayers
from fastak.data import Dataset, inputs_of, targets_of
from fastak.training._jobs import Weights

# Statistics come from a sample of this many numbers, which pins them down closely enough.
_SAMPLE = 1 << 21
_FEWEST_ROWS = 256


def set_weights(model: keras.Model, weights: Weights) -> None:
    model.set_weights(weights)
    for layer in caching_layers(model):
        layer.finalize_state()


def caching_layers(model: keras.Model) -> list[keras.Layer]:
    """Layers such as Keras's `Normalization`, which bake their weights into a compiled function."""
    return [layer for layer in sublayers(model) if hasattr(layer, "finalize_state")]


def learn_statistics(model: keras.Model, dataset: Dataset, rows: np.ndarray) -> None:
    """Call `adapt` in graph order, and each head's `solve`, on `rows` alone."""
    names = inputs_of(dataset.specs)
    for layer in filter(_is_adaptable, model.layers):
        upstream = keras.Function(model.inputs, layer.input)
        batches = (dataset.source.take(chunk, *names).values() for chunk in _sample(dataset, rows))
        seen = (upstream([ops.cast(x, "float32") for x in batch]) for batch in batches)
        layer.adapt(np.concatenate([ops.convert_to_numpy(x) for x in seen]))

    for output, name in zip(model.outputs, targets_of(dataset.specs), strict=True):
        layer = output._keras_history.operation
        if hasattr(layer, "solve"):
            layer.solve(*dataset.source.take(rows, name, "weight").values())


def _sample(dataset: Dataset, rows: np.ndarray) -> list[np.ndarray]:
    """Some of `rows`, in chunks that are small enough for the device."""
    first = dataset.source.take(rows[:1], *inputs_of(dataset.specs))
    size = sum(column.size for column in first.values())
    count = min(len(rows), max(_SAMPLE // size, _FEWEST_ROWS))
    sample = np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    return np.array_split(sample, min(count, math.ceil(count * size / (2 * _SAMPLE))))


def _is_adaptable(layer: Any) -> bool:
    """What a layer learns has to be in its weights, or a rebuilt model would lack it."""
    given = getattr(layer, "input_mean", None) is not None
    return hasattr(layer, "adapt") and bool(layer.weights) and not given
