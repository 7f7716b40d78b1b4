"""Convolution and pooling from slices and matrix products, which need no cuDNN.

Everything here is channels-last and works for any number of spatial axes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras import ops


@dataclass(frozen=True)
class Window:
    """A sliding window: one size, stride and dilation for each spatial axis."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: str  # "valid", "same" or "causal"


def convolve(x: Any, kernel: Any, window: Window) -> Any:
    """`kernel` is (*sizes, channels per group, filters), as Keras stores it."""
    *sizes, per_group, filters = kernel.shape
    taps, groups = math.prod(sizes), x.shape[-1] // per_group
    patches = _patches(x, window)
    if groups == 1:
        rows = ops.reshape(patches, (-1, taps * per_group))
        y = ops.matmul(rows, ops.reshape(kernel, (-1, filters)))
    else:
        rows = ops.reshape(patches, (-1, taps, groups, per_group))
        y = ops.einsum("ntgc,tcgf->ngf", rows, ops.reshape(kernel, (taps, per_group, groups, -1)))
    return ops.reshape(y, (*ops.shape(patches)[:-1], filters))


def convolve_depthwise(x: Any, kernel: Any, window: Window) -> Any:
    """`kernel` is (*sizes, channels, multiplier)."""
    channels, multiplier = kernel.shape[-2:]
    if multiplier > 1:
        x = ops.repeat(x, multiplier, axis=-1)
    weights = ops.unstack(ops.reshape(kernel, (-1, channels * multiplier)))
    products = [tap * weight for tap, weight in zip(_taps(x, window), weights, strict=True)]
    return sum(products[1:], products[0])


def max_pool(x: Any, window: Window) -> Any:
    # The first of equal values takes the whole gradient, as in the stock kernels.
    best, *others = _taps(x, window, fill=-math.inf)
    for tap in others:
        best = ops.where(tap > best, tap, best)
    return best


def average_pool(x: Any, window: Window) -> Any:
    def total(x: Any) -> Any:
        first, *others = _taps(x, window)
        return sum(others, first)

    if window.padding == "valid":
        return total(x) / math.prod(window.sizes)
    return total(x) / total(ops.ones_like(x[:1, ..., :1]))  # padding does not count


def _patches(x: Any, window: Window) -> Any:
    """Every window's contents, along the channel axis in the kernel's order.

    Going axis by axis takes the sum of the sizes in slices, not their product.
    """
    x = _pad(x, window, 0.0)
    for axis in reversed(range(len(window.sizes))):
        x = ops.concatenate(_shifted(x, axis, window), axis=-1)
    return x


def _taps(x: Any, window: Window, fill: float = 0.0) -> list[Any]:
    """What each position in the window sees, in the kernel's order."""
    taps = [_pad(x, window, fill)]
    for axis in range(len(window.sizes)):
        taps = [shifted for tap in taps for shifted in _shifted(tap, axis, window)]
    return taps


def _shifted(x: Any, axis: int, window: Window) -> list[Any]:
    size, stride, dilation = window.sizes[axis], window.strides[axis], window.dilations[axis]
    span = ops.shape(x)[axis + 1] - (size - 1) * dilation
    before = (slice(None),) * (axis + 1)
    return [x[(*before, slice(k * dilation, k * dilation + span, stride))] for k in range(size)]


def _pad(x: Any, window: Window, fill: float) -> Any:
    if window.padding == "valid":
        return x
    widths = []
    for axis, size in enumerate(window.sizes):
        reach, stride = (size - 1) * window.dilations[axis], window.strides[axis]
        if window.padding == "causal":
            widths.append((reach, 0))
            continue
        total = reach - (ops.shape(x)[axis + 1] - 1) % stride
        total = max(total, 0) if isinstance(total, int) else ops.maximum(total, 0)
        widths.append((total // 2, total - total // 2))
    return ops.pad(x, [(0, 0), *widths, (0, 0)], constant_values=fill)
