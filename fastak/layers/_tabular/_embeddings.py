"""The trainable parts of a table's network that Keras lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, integers, register


@register
class ColumnEmbedding(Layer):
    """Embeds each of `Lookup`'s ids, side by side. An unknown category gets a vector of zeros."""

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
    """Copies each row for `count` branches, each with its own scale for each feature.

    The layers that follow are shared, and random signs are enough to make the branches differ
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


@register
class PeriodicEmbedding(Layer):
    """A vector for each number, from cosines of learned frequencies and phases, side by side.

    It takes the numbers, and the numbers times the spread of the initial frequencies. That spread
    can then differ between the trials of one program.
    """

    def __init__(self, frequencies: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.frequencies = frequencies
        self.width = width

    def build(self, input_shape: Sequence[Any]) -> None:
        count, start = input_shape[0][-1], keras.initializers
        shape, bound = (count, self.frequencies), self.frequencies**-0.5
        self.first = self.add_weight(shape, start.RandomNormal(0, 1), trainable=False, name="first")
        self.change = self.add_weight(shape, "zeros", name="change")
        self.phase = self.add_weight((math.prod(shape),), start.RandomUniform(-3, 3), name="phase")
        uniform = start.RandomUniform(-bound, bound)
        self.kernel = self.add_weight((*shape, self.width), uniform, name="kernel")

    def call(self, inputs: Sequence[Any]) -> Any:
        numbers, spread = (x[..., None] for x in inputs)
        turns = spread * self.first + numbers * self.change
        waves = ops.cos(2 * math.pi * turns + ops.reshape(self.phase, self.change.shape))
        vectors = ops.sum(waves[..., None] * self.kernel, axis=2)
        return ops.reshape(vectors, (-1, self.kernel.shape[0] * self.width))

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Shape:
        return (input_shape[0][0], input_shape[0][-1] * self.width)


@register
class LearnedScale(Layer):
    """Multiplies each feature by a learned scale, which starts at 1."""

    def build(self, input_shape: Shape) -> None:
        self.scales = self.add_weight((input_shape[-1],), "ones", name="scales")

    def call(self, inputs: Any) -> Any:
        return inputs * self.scales

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
