"""The trainable parts of a table's network that Keras lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, integers, register


@register
class ColumnEmbedding(Layer):
    """A vector for each of `Lookup`'s ids, side by side. That of an unknown category is zero."""

    looks_up = True
    scales_inputs = True

    def __init__(self, sizes: Sequence[int], width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = tuple(sizes)
        self.width = width

    def build(self, input_shape: Shape) -> None:
        start = keras.initializers.RandomNormal(stddev=self.width**-0.5)
        self.table = self.add_weight((sum(self.sizes), self.width), start, name="table")

    def call(self, ids: Any) -> Any:
        starts = (np.cumsum(self.sizes) - self.sizes).astype("int32")
        vectors = framework.gather(
            ops.convert_to_tensor(self.table), ops.maximum(ids - 1, 0) + integers(starts)
        )
        vectors = ops.where(ids[..., None] > 0, vectors, 0.0)
        return ops.reshape(vectors, (-1, *self.compute_output_shape(ids.shape)[1:]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.sizes) * self.width)


@register
class Members(Layer):
    """Copies each row for `count` members of an ensemble, each with its own scale for each feature.

    The layers that follow are shared, and random signs are enough to make the members differ
    (TabM: Gorishniy, Kotelnikov and Babenko, 2025).
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def build(self, input_shape: Shape) -> None:
        start = keras.initializers.RandomNormal(stddev=1.0)
        self.scales = self.add_weight((self.count, input_shape[-1]), start, name="scales")

    def call(self, inputs: Any) -> Any:
        return inputs[:, None, :] * self.scales

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.count, input_shape[-1])
