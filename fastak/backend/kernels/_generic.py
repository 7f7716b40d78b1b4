"""Convolution and pooling from slices and matrix products, which need no cuDNN.

Everything here is channels-last and works for any number of spatial axes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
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
    """Convolve `x` with a `kernel` of (*sizes, channels per group, filters), as in Keras."""
    *_, per_group, filters = kernel.shape
    groups = x.shape[-1] // per_group
    taps, restore = _flat_taps(x, window)
    if groups > 1:
        rows = ops.reshape(ops.stack(taps, axis=1), (-1, len(taps), groups, per_group))
        y = ops.einsum(
            "ntgc,tcgf->ngf", rows, ops.reshape(kernel, (len(taps), per_group, groups, -1))
        )
        return restore(ops.reshape(y, (-1, filters)))
    return restore(ops.matmul(ops.concatenate(taps, axis=1), ops.reshape(kernel, (-1, filters))))


def convolve_depthwise(x: Any, kernel: Any, window: Window) -> Any:
    """Convolve each channel by itself, with a `kernel` of (*sizes, channels, multiplier)."""
    channels, multiplier = kernel.shape[-2:]
    if multiplier > 1:
        x = ops.repeat(x, multiplier, axis=-1)
    taps, restore = _flat_taps(x, window)
    weights = ops.unstack(ops.reshape(kernel, (-1, channels * multiplier)))
    products = [tap * weight for tap, weight in zip(taps, weights, strict=True)]
    return restore(sum(products[1:], products[0]))


def max_pool(x: Any, window: Window) -> Any:
    # The first of equal values takes the whole gradient, as in the stock kernels.
    best, *others = taps(x, window, fill=-math.inf)
    for tap in others:
        best = ops.where(tap > best, tap, best)
    return best


def average_pool(x: Any, window: Window) -> Any:
    def total(x: Any) -> Any:
        first, *others = taps(x, window)
        return sum(others, first)

    if window.padding == "valid":
        return total(x) / math.prod(window.sizes)
    return total(x) / total(ops.ones_like(x[:1, ..., :1]))  # padding does not count


def _flat_taps(x: Any, window: Window) -> tuple[list[Any], Callable[[Any], Any]]:
    """Return the taps as (rows, channels), and a function that restores such rows to a map.

    With the batch and the spatial axes laid out as one, a step along any axis is an offset in
    rows, so each tap is one contiguous block. Such a slice and its gradient are several times
    cheaper than strided ones. Strides are taken out first, by splitting the map into its phases.
    The rows whose window runs over an edge are computed too, and `restore` drops them.
    """
    x = pad(x, window, 0.0)
    batch, *lengths, channels = ops.shape(x)
    rank, strides = len(lengths), window.strides
    reaches = [(size - 1) * d for size, d in zip(window.sizes, window.dilations, strict=True)]
    outputs = [(n - r - 1) // s + 1 for n, r, s in zip(lengths, reaches, strides, strict=True)]
    grid = [(n + s - 1) // s for n, s in zip(lengths, strides, strict=True)]
    if max(strides) > 1:
        x = ops.pad(
            x, [(0, 0), *((0, -n % s) for n, s in zip(lengths, strides, strict=True)), (0, 0)]
        )
        x = ops.reshape(x, (batch, *itertools.chain(*zip(grid, strides, strict=True)), channels))
        x = ops.transpose(x, (*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)))
    phases = ops.unstack(ops.reshape(x, (math.prod(strides), -1, channels)))

    places = []
    for tap in itertools.product(*map(range, window.sizes)):
        phase, offset = 0, 0
        for k, dilation, stride, n in zip(tap, window.dilations, strides, grid, strict=True):
            phase, offset = (
                phase * stride + k * dilation % stride,
                offset * n + k * dilation // stride,
            )
        places.append((phase, offset))
    farthest = places[-1][1]
    rows = batch * math.prod(grid) - farthest

    def restore(y: Any) -> Any:
        y = ops.reshape(ops.pad(y, [(0, farthest), (0, 0)]), (batch, *grid, y.shape[-1]))
        return y[(slice(None), *(slice(n) for n in outputs))]

    # On TensorFlow the gradient of `slice` is a pad, which is twice as fast as that of `[a:b]`.
    taps = [ops.slice(phases[phase], (offset, 0), (rows, channels)) for phase, offset in places]
    return taps, restore


def taps(x: Any, window: Window, fill: float = 0.0) -> list[Any]:
    """Return the taps, in the kernel's order: the slice of `x` that each window position sees."""
    found = [pad(x, window, fill)]
    for axis in range(len(window.sizes)):
        found = [shifted for tap in found for shifted in _shifted(tap, axis, window)]
    return found


def _shifted(x: Any, axis: int, window: Window) -> list[Any]:
    size, stride, dilation = window.sizes[axis], window.strides[axis], window.dilations[axis]
    span = ops.shape(x)[axis + 1] - (size - 1) * dilation
    before = (slice(None),) * (axis + 1)
    return [x[(*before, slice(k * dilation, k * dilation + span, stride))] for k in range(size)]


def pad(x: Any, window: Window, fill: float) -> Any:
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
