"""The parts of a transformer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from fastak.layers._base import Layer, Shape, register
from fastak.layers._masking import ExplicitMask


@register
class Positions(Layer):
    """Adds a learned vector for each step of a sequence."""

    looks_up = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        start = keras.initializers.RandomNormal(stddev=0.02)
        self.table = self.add_weight(input_shape[1:], start, name="table")

    def call(self, inputs: Any) -> Any:
        return inputs + self.table

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class SelfAttention(ExplicitMask):
    """Attention among the `present` steps, from each step's query, key and value side by side.

    It uses two matrix products, because Keras's layer may call cuDNN and cannot fall back. It does
    not share the pretrained transformers' code, with which XLA fails to compile a training step of
    this size for an H100.
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def call(self, projected: Any, present: Any = None) -> Any:
        _, steps, width = projected.shape
        split = ops.reshape(projected, (-1, steps, 3, self.heads, width // 3 // self.heads))
        query, key, value = ops.unstack(ops.transpose(split, (2, 0, 3, 1, 4)))
        scores = ops.matmul(query * query.shape[-1] ** -0.5, ops.swapaxes(key, 2, 3))
        if present is not None:
            scores = ops.where(present[:, None, None, :], scores, -1e9)
        mixed = ops.swapaxes(ops.matmul(ops.softmax(scores), value), 1, 2)
        return ops.reshape(mixed, (-1, steps, width // 3))

    def compute_output_spec(self, projected: Any, present: Any = None) -> Any:
        return keras.KerasTensor((*projected.shape[:2], projected.shape[2] // 3), "float32")


@register
class Residual(Layer):
    """Adds two tensors and keeps the first one's mask, which Keras's `Add` would drop."""

    def call(self, inputs: Sequence[Any]) -> Any:
        return inputs[0] + inputs[1]

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return previous_mask[0] if previous_mask else None
