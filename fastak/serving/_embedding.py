"""The part of a delivered model that ends where a network's head begins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor

from fastak.backend import keras_internals
from fastak.layers import EstimatorLayer, Linear, Unscale, WeightedMean


def embedder(model: keras.Model, preferred: Sequence[int]) -> keras.Model:
    """Build a model that outputs the input of one member's first head, on its first fold.

    `preferred` orders the indices of all the blend's members. The first network among them is used.
    """
    last = keras_internals.call_that_made(model.outputs[0])
    answers = last.input_tensors if isinstance(last.operation, WeightedMean) else model.outputs[:1]
    for member in preferred:
        x = _seen_by_head(answers[member * len(answers) // len(preferred)])
        if x is not None and any(map(_is_network, keras_internals.calls_behind([x]))):
            return keras.Model(model.input, x if len(x.shape) == 2 else keras.layers.Flatten()(x))
    raise ValueError(
        "embed needs a network, and this model has only trees, linear models or a baseline. Fit "
        'one with networks alone, such as models=["mlp"] or models=["pretrained"].'
    )


def _seen_by_head(answer: KerasTensor) -> KerasTensor | None:
    """Find the input of the layer that makes the logits, if that is one tensor of numbers."""
    while (node := keras_internals.call_that_made(answer)).input_tensors:
        layer = node.operation
        if isinstance(layer, Linear):
            return node.arguments.args[0].get("dense")
        if isinstance(layer, keras.layers.Dense | keras.layers.EinsumDense):
            return node.input_tensors[0]
        if isinstance(layer, EstimatorLayer) and not isinstance(layer, Unscale):
            break
        answer = node.input_tensors[0]
    return None


def _is_network(node: Any) -> bool:
    layer = node.operation
    return isinstance(layer, keras.Model) or bool(getattr(layer, "trainable_weights", ()))
