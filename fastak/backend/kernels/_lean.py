"""Forms of stock layers that launch fewer kernels in a training step that XLA compiles for a GPU.

They give the stock layers' results. Everything here is channels-last, with static shapes.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from fastak.backend.kernels import _generic as generic


def max_pool(x: Any, sizes: Sequence[int]) -> Any:
    """Pool windows that do not overlap. The gradient is one pass, where XLA's own is a scatter."""
    batch, *lengths, channels = x.shape
    counts = [n // size for n, size in zip(lengths, sizes, strict=True)]
    covered = [count * size for count, size in zip(counts, sizes, strict=True)]
    places = math.prod(sizes)

    @ops.custom_gradient
    def pool(x: Any) -> Any:
        best, *others = generic.taps(x, generic.Window(sizes, sizes, (1,) * len(sizes), "valid"))
        winner = ops.zeros(best.shape, "int8")
        for place, tap in enumerate(others, 1):  # the first of equal values wins
            winner = ops.where(tap > best, ops.cast(place, "int8"), winner)
            best = ops.maximum(tap, best)

        def gradient(upstream: Any) -> Any:
            spread = (batch, *itertools.chain(*((n, 1) for n in counts)), channels)
            within = (1, *itertools.chain(*((1, size) for size in sizes)), 1)
            each = ops.reshape(ops.cast(ops.arange(places), "int8"), within)
            won = ops.equal(ops.reshape(winner, spread), each)
            given = ops.reshape(upstream, spread)
            found = ops.where(won, given, ops.zeros_like(given))
            rest = [(0, n - used) for n, used in zip(lengths, covered, strict=True)]
            return ops.pad(ops.reshape(found, (batch, *covered, channels)), [(0, 0), *rest, (0, 0)])

        return best, gradient

    return pool(x)


def convolve(x: Any, kernel: Any, window: generic.Window) -> Any:
    """Convolve at a stride of 1, as one matrix product forward and two backward.

    The input's gradient is a convolution of the same kind. Left to automatic differentiation, it
    would pad and add one array for each position in the window.
    """
    rank = len(window.sizes)
    reaches = [(size - 1) * d for size, d in zip(window.sizes, window.dilations, strict=True)]
    before = [{"valid": 0, "same": n // 2, "causal": n}[window.padding] for n in reaches]
    after = [
        0 if window.padding == "valid" else n - b for n, b in zip(reaches, before, strict=True)
    ]
    unpadded = generic.Window(window.sizes, window.strides, window.dilations, "valid")

    def patches(x: Any, *widths: Sequence[int]) -> Any:
        x = ops.pad(x, [(0, 0), *zip(*widths, strict=True), (0, 0)])
        return ops.concatenate(generic.taps(x, unpadded), axis=-1)

    def product(x: Any, kernel: Any) -> Any:
        y = ops.matmul(_matrix(x), _matrix(kernel))
        return ops.reshape(y, (*x.shape[:-1], kernel.shape[-1]))

    @ops.custom_gradient
    def convolution(x: Any, kernel: Any) -> Any:
        seen = patches(x, before, after)

        def gradients(upstream: Any) -> Any:
            of_kernel = ops.matmul(ops.transpose(_matrix(seen)), _matrix(upstream))
            widths = [
                [n - w for n, w in zip(reaches, side, strict=True)] for side in (before, after)
            ]
            if kernel.shape[-1] <= kernel.shape[-2]:
                flipped = ops.flip(kernel, tuple(range(rank)))
                of_x = product(patches(upstream, *widths), ops.swapaxes(flipped, -1, -2))
            else:  # with more filters than channels, it moves less to multiply first
                parts = product(upstream, ops.transpose(_matrix(kernel)))
                parts = ops.pad(parts, [(0, 0), *zip(*widths, strict=True), (0, 0)])
                size, shifted = kernel.shape[-2], generic.taps(parts, unpadded)[::-1]
                own = (tap[..., k * size : (k + 1) * size] for k, tap in enumerate(shifted))
                total = functools.reduce(ops.add, (ops.cast(tap, "float32") for tap in own))
                of_x = ops.cast(total, x.dtype)
            return of_x, ops.reshape(of_kernel, kernel.shape)

        return product(seen, kernel), gradients

    return convolution(x, kernel)


def normalise(layer: Any, inputs: Any) -> Any:
    """Normalise a batch with one pass for its statistics, and one for their gradients.

    The variance is a difference of moments. In float32, that loses nothing that inputs in half
    precision still had.
    """
    x, axes = ops.cast(inputs, "float32"), tuple(range(len(inputs.shape) - 1))
    mean = ops.mean(x, axes)
    variance = ops.maximum(ops.mean(ops.square(x), axes) - ops.square(mean), 0.0)
    for average, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        average.assign(average * layer.momentum + value * (1 - layer.momentum))
    scale = ops.rsqrt(variance + layer.epsilon)
    scale = scale * layer.gamma if layer.scale else scale
    return ops.cast(x * scale + (layer.beta - mean * scale), inputs.dtype)


def _matrix(x: Any) -> Any:
    return ops.reshape(x, (-1, x.shape[-1]))
