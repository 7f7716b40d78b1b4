"""Faster ways to run stock convolutions on a CPU."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import keras
from keras import layers

from fastak.backend._keras_internals import sublayers
from fastak.backend.kernels import _generic, _switch

# Both limits were measured on maps of 7 to 32 pixels a side, on two cores with AVX2.
_PIXELS = 4096  # in one matrix product, whose operands then stay in the cache
_MIN_CHANNELS = 8  # with fewer, XLA's own gradient is as quick


def tune_for_cpu(model: keras.Model) -> str | None:
    """Switch layers in place to faster equivalents. Return None: mixed precision does not pay."""
    for layer in sublayers(model):
        if getattr(type(layer), "convolution_op", None) is layers.Conv2D.convolution_op:
            _switch.override(layer, "convolution_op", functools.partial(_convolve, layer))
    return None


def _convolve(layer: Any, inputs: Any, kernel: Any) -> Any:
    usual = layer.data_format == "channels_last" and layer.padding == "same"
    usual &= layer.rank == 2 and layer.groups == 1 and max(layer.dilation_rate) == 1
    is_small = usual and min(inputs.shape[1:3]) < min(layer.kernel_size)
    if is_small or (usual and max(layer.strides) > 1):
        # XLA takes ten times as long as a product of patches over a map that is smaller than the
        # kernel, and up to three times as long for the gradients of a stride.
        window = _generic.Window(layer.kernel_size, layer.strides, layer.dilation_rate, "same")
        patches = jnp.concatenate(_generic.taps(inputs, window), -1)
        matrix = keras.ops.reshape(kernel, (patches.shape[-1], -1))
        return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], -1)
    if usual and inputs.shape[-1] >= _MIN_CHANNELS:
        return _with_quick_gradient(inputs, keras.ops.cast(kernel, inputs.dtype))
    return type(layer).convolution_op(layer, inputs, kernel)


def _stock(x: Any, kernel: Any) -> Any:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _gradients(operands: tuple[Any, Any], upstream: Any) -> tuple[Any, Any]:
    x, kernel = operands
    (of_x,) = jax.linear_transpose(lambda x: _stock(x, kernel), x)(upstream)
    return of_x, _kernel_gradient(x, upstream, *kernel.shape[:2])


_with_quick_gradient: Any = jax.custom_vjp(_stock)
_with_quick_gradient.defvjp(lambda x, kernel: (_stock(x, kernel), (x, kernel)), _gradients)


def _kernel_gradient(x: Any, upstream: Any, rows: int, columns: int) -> Any:
    """Compute the kernel's gradient by matrix products, a few images at a time: up to 14x faster.

    The map is shifted along its width and the upstream gradient along its height, so one product
    gives every tap from `rows + columns` copies, where patches would need `rows * columns`.
    """
    batch, height, width, channels = x.shape
    filters = upstream.shape[-1]

    def add_product(total: Any, part: tuple[Any, Any]) -> tuple[Any, None]:
        wide = jnp.pad(part[0], [(0, 0), (0, 0), ((columns - 1) // 2, columns // 2), (0, 0)])
        tall = jnp.pad(part[1], [(0, 0), (rows // 2, (rows - 1) // 2), (0, 0), (0, 0)])
        left = jnp.concatenate([wide[:, :, j : j + width] for j in range(columns)], -1)
        right = jnp.concatenate([tall[:, i : i + height] for i in reversed(range(rows))], -1)
        product = left.reshape(-1, columns * channels).T @ right.reshape(-1, rows * filters)
        return total + product, None

    most = math.ceil(_PIXELS / (height * width))
    images = max(n for n in range(1, most + 1) if batch % n == 0)
    parts = tuple(each.reshape(-1, images, *each.shape[1:]) for each in (x, upstream))
    zeros = jnp.zeros((columns * channels, rows * filters), x.dtype)
    total, _ = jax.lax.scan(add_product, zeros, parts)
    return total.reshape(columns, channels, rows, filters).transpose(2, 0, 1, 3)
