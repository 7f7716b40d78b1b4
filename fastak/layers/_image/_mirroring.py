"""Test-time mirroring: the network between these two layers also sees each image's mirror."""

from __future__ import annotations

from typing import Any

from keras import ops

from fastak.layers._base import Layer, Shape, register


@register
class AddMirrors(Layer):
    """Appends to a batch the same images flipped from left to right, except in training."""

    def call(self, images: Any, training: bool = False) -> Any:
        return images if training else ops.concatenate([images, ops.flip(images, 2)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class MirrorMean(Layer):
    """Averages the vector of each image with that of the mirror that `AddMirrors` added."""

    def call(self, vectors: Any, training: bool = False) -> Any:
        if training:
            return vectors
        return ops.mean(ops.reshape(vectors, (2, -1, vectors.shape[-1])), axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
