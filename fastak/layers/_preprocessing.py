"""Layers that bring raw numbers into shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.layers._base import Layer, Shape, register


@register
class CastToFloat32(Layer):
    """Casts any numbers to float32."""

    def call(self, inputs: Any) -> Any:
        return ops.cast(inputs, "float32")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class ExpandLastDim(Layer):
    """Adds a last axis of length 1, such as the channel axis of grey images."""

    def call(self, inputs: Any) -> Any:
        return ops.expand_dims(inputs, -1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, 1)


@register
class ToColour(Layer):
    """Maps pixels to 0..1 by `scale` and `offset`, then to a network's RGB by `gain` and `bias`."""

    scales_inputs = True

    def __init__(self, scale: float, offset: float, gain: Any, bias: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.offset = offset
        self.gain = gain
        self.bias = bias

    def call(self, inputs: Any) -> Any:
        gain = np.broadcast_to(np.asarray(self.gain, "float64"), 3)
        factor, shift = self.scale * gain, self.offset * gain + np.asarray(self.bias)
        return ops.add(ops.multiply(inputs, factor.astype("float32")), shift.astype("float32"))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 3)


def moments(values: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation. A deviation within float32's rounding becomes 1."""
    mean = values.mean(axes, dtype="float64", keepdims=True)
    deviation = np.sqrt(np.square(values - mean).mean(axes, keepdims=True))
    return mean, np.where(deviation > np.maximum(2e-7 * np.abs(mean), 1e-30), deviation, 1.0)


@register
class Standardize(Layer):
    """Scales to mean 0 and variance 1, with separate statistics along `axis`.

    Unlike `keras.layers.Normalization` it reads its weights on each call, so a compiled function
    sees a later `adapt`, and exporters see constants.
    """

    scales_inputs = True

    def __init__(self, axis: int | Sequence[int] | None = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis if axis is None or isinstance(axis, int) else tuple(axis)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        rank = len(input_shape)
        axes = () if self.axis is None else np.atleast_1d(self.axis).tolist()
        if any(not -rank <= axis < rank or input_shape[axis] is None for axis in axes):
            raise ValueError(
                f"axis={self.axis!r} must name axes of known length in shape {input_shape}."
            )
        kept = {axis % rank for axis in axes}
        self._reduced = tuple(axis for axis in range(rank) if axis not in kept)
        shape = [n if axis in kept else 1 for axis, n in enumerate(input_shape)]
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        self.deviation = self.add_weight(shape, "ones", trainable=False, name="deviation")

    def adapt(self, data: np.ndarray) -> None:
        mean, deviation = moments(data, tuple(self._reduced))
        self.mean.assign(mean.astype("float32"))
        self.deviation.assign(deviation.astype("float32"))

    def call(self, inputs: Any) -> Any:
        return (ops.cast(inputs, "float32") - self.mean) / self.deviation

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
