"""Counts a model's flops, so that its cost can be predicted before it runs."""

from __future__ import annotations

import math
from typing import Any

import keras

from fastak.backend import keras_internals, sublayers
from fastak.layers import EstimatorLayer

# Untuned; timed trials correct them. Overheads, as the number of matrix-product operations that
# take as long: writing one activation and reading it back, updating one parameter (shared among a
# batch), running one layer, and running one recurrent step.
_PER_ACTIVATION = 60
_PER_PARAMETER = 4
_PER_LAYER = 30_000
_PER_RECURRENT_STEP = 30_000


def training_flops(model: keras.Model, rows: int = 1) -> float:
    """Estimate the flops, or their equivalent in time, for one row of one training step.

    A layer that is fitted on a sample of the `rows` costs proportionally less per row.
    """
    if not model.trainable_weights:
        fitted = (layer for layer in model.layers if isinstance(layer, EstimatorLayer))
        return sum(x.fit_flops() * min((x.fit_rows or rows) / rows, 1) for x in fitted)
    return _PER_PARAMETER * model.count_params() + layer_flops(model)


def layer_flops(layer: keras.Layer) -> float:
    """Estimate a layer's flops for one row. A frozen kernel counts only its forward pass."""
    if isinstance(layer, keras.Function | keras.Sequential):
        return sum(map(layer_flops, layer.layers))
    if hasattr(layer, "row_flops"):
        return layer.row_flops
    node = next(iter(keras_internals.calls_of(layer)), None)
    if node is None:
        return _PER_LAYER
    outputs = node.output_tensors
    recurrent = sum(isinstance(inner, keras.layers.RNN) for inner in sublayers(layer))
    # Each kernel is applied once at every position: of the input for a recurrent layer, which may
    # return only its last, and otherwise of the output.
    positions = _size((node.input_tensors if recurrent else outputs)[0].shape[1:-1])
    kernels = sum(
        _size(w.shape) * (1 if w.trainable else ("kernel" in w.name) / 3)
        for w in layer.weights
        if len(w.shape) > 1 and not isinstance(layer, EstimatorLayer)
    )
    if isinstance(layer, keras.layers.Embedding) or getattr(layer, "looks_up", False):
        kernels = 0
    if isinstance(layer, keras.layers.EinsumDense):  # a kernel for each position
        positions = 1
    return (
        6.0 * kernels * positions  # a multiply and an add: forward, and twice backward
        + _PER_ACTIVATION * sum(_size(x.shape[1:]) for x in outputs)
        + _PER_RECURRENT_STEP * recurrent * positions
        + _PER_LAYER
    )


def _size(shape: Any) -> int:
    return math.prod(32 if n is None else n for n in shape)
