"""A first convolution that learns on decorrelated patches, and so in far fewer steps."""

from __future__ import annotations

import math
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view

from fastak.layers._base import Shape, register

# Untuned.
_PATCHES = 20_000  # sampled to estimate the covariance
_FLOOR = 0.01  # of the mean variance; directions with less than that are mostly noise


@register
class WhitenedConv2D(keras.layers.Conv2D):
    """A convolution of whitened patches, since raw neighbours are too alike to learn from fast.

    The whitening multiplies the kernel and not the patches, which costs next to nothing.
    """

    is_half_safe = True

    # `Conv2D`'s versions of these methods would leave the whitening out.
    save_own_variables = keras.Layer.save_own_variables
    load_own_variables = keras.Layer.load_own_variables

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        size = math.prod(self.kernel.shape[:-1])
        settings = {"trainable": False, "autocast": False, "name": "basis"}
        self.whitening = self.add_weight((size, size), "identity", **settings)

    def adapt(self, images: np.ndarray) -> None:
        lacking = [max(k - n, 0) for k, n in zip(self.kernel_size, images.shape[1:3], strict=True)]
        images = np.pad(images, [(0, 0), *((0, n) for n in lacking), (0, 0)])
        windows = sliding_window_view(images, self.kernel_size, (1, 2))
        rng = np.random.default_rng(0)
        chosen = windows[tuple(rng.integers(n, size=_PATCHES) for n in windows.shape[:3])]
        patches = np.moveaxis(chosen, 1, -1).reshape(_PATCHES, -1).astype("float64")
        variances, axes = np.linalg.eigh(patches.T @ patches / _PATCHES)
        spread = np.sqrt(variances.clip(0) + (_FLOOR * variances.mean() or 1))
        # The symmetric form does not depend on the signs or the order that `eigh` happens to give.
        self.whitening.assign(((axes / spread) @ axes.T).astype("float32"))

    def call(self, inputs: Any) -> Any:
        # The terms of this product nearly cancel, so only its result is rounded to half precision.
        kernel = ops.reshape(ops.cast(self.kernel, self.whitening.dtype), (-1, self.filters))
        kernel = ops.cast(ops.matmul(self.whitening, kernel), self.compute_dtype)
        outputs = self.convolution_op(inputs, ops.reshape(kernel, self.kernel.shape))
        return self.activation(ops.add(outputs, self.bias) if self.use_bias else outputs)
