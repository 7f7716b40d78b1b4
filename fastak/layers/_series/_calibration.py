"""The last layers of a forecaster: its lower bound, and the calibration of its bands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.layers._base import Layer, Shape, register
from fastak.layers._series._windows import constant

MAX_COUNT_MEAN = 40  # above it, a count's quantiles are those of any amount, rounded
_MAX_COUNT = 160  # where the distribution is cut off; at that mean, a spread of 40 leaves 2% beyond


@register
class Floor(Layer):
    """Keeps a forecast of (rows, steps, targets, ...) at or above each target's `lowest`."""

    def __init__(self, lowest: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lowest = tuple(lowest)

    def call(self, forecast: Any) -> Any:
        lowest = np.reshape(self.lowest, (-1, *[1] * (len(forecast.shape) - 3)))
        return ops.maximum(forecast, constant(lowest))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class CalibratedBands(Layer):
    """Moves the quantiles of a forecast of (rows, steps, targets, 1 + levels). The point stays.

    Args:
        corrections: By step and level, in units of the quantiles' mean distance from the point.
        whole: The targets are counts, and so are their quantiles.
        dispersions: By step, `a` and `b` of a negative binomial distribution whose mean `m` is
            the point, and whose variance is `m * (1 + b + a * m)`. Small counts take its quantiles.
    """

    def __init__(
        self,
        levels: Sequence[float],
        corrections: Sequence[Sequence[float]],
        whole: bool = False,
        dispersions: Sequence[Sequence[float]] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.levels, self.whole = tuple(levels), whole
        self.corrections = tuple(map(tuple, corrections))
        self.dispersions = tuple(map(tuple, dispersions))

    def call(self, forecast: Any) -> Any:
        point, quantiles = forecast[..., :1], forecast[..., 1:]
        width = ops.mean(ops.abs(quantiles - point), axis=-1, keepdims=True)
        quantiles = quantiles + width * constant(self.corrections)[:, None]
        quantiles = ops.floor(quantiles + 0.5) if self.whole else quantiles
        if self.dispersions:
            quantiles = ops.where(point <= MAX_COUNT_MEAN, self._of_counts(point), quantiles)
        rising = [quantiles[..., :1]]
        for level in range(1, len(self.levels)):
            rising.append(ops.maximum(rising[-1], quantiles[..., level : level + 1]))
        return ops.concatenate([point, *rising], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def _of_counts(self, point: Any) -> Any:
        mean, counts = ops.clip(point, 1e-6, MAX_COUNT_MEAN), constant(np.arange(_MAX_COUNT))
        a, b = (constant(part)[:, None, None] for part in np.transpose(self.dispersions))
        excess = b + a * mean
        ratios = ops.log((mean + excess * counts) / ((counts + 1) * (1 + excess)))
        logarithms = ops.cumsum(ratios, axis=-1) - ratios - mean / excess * ops.log(1 + excess)
        below = ops.cumsum(ops.exp(logarithms), axis=-1)
        found = [ops.sum(ops.cast(below < level, "float32"), axis=-1) for level in self.levels]
        return ops.stack(found, axis=-1)
