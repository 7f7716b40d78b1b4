"""The last layers of a forecaster: its lower bound, and the calibration of its bands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy.special import ndtri

from fastak.layers._base import Layer, Shape, register
from fastak.layers._series._dates import usable
from fastak.layers._series._windows import FLAT_STEPS, constant, filled, known

MAX_COUNT_MEAN = 40  # above this mean, a count's quantiles are ordinary ones, rounded
_MAX_COUNT = 160  # the distribution's cut-off; a mean and a spread of 40 leave 2% beyond it
_LEAST_RATIO = 0.1  # a day below this share of a usual day does not reveal the usual level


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
        dispersions: By step, `a` and `b` of a negative binomial distribution whose mean `m` is the
            point, and whose variance is `m * (1 + b + a * m)`. Small counts take its quantiles.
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
        quantiles = _rounded(quantiles, self.whole)
        if self.dispersions:
            quantiles = ops.where(point <= MAX_COUNT_MEAN, self._of_counts(point), quantiles)
        return ops.concatenate([point, _rising(quantiles)], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def _of_counts(self, point: Any) -> Any:
        mean, counts = ops.clip(point, 1e-6, MAX_COUNT_MEAN), constant(np.arange(_MAX_COUNT))
        # LiteRT's converter spoils a product with zeros.
        a, b = (constant(x + 1e-9)[:, None, None] for x in np.transpose(self.dispersions))
        excess = b + a * mean
        ratios = ops.log((mean + excess * counts) / ((counts + 1) * (1 + excess)))
        logarithms = ops.cumsum(ratios, axis=-1) - ratios - mean / excess * ops.log(1 + excess)
        below = ops.cumsum(ops.exp(logarithms), axis=-1)
        found = [ops.sum(ops.cast(below < level, "float32"), axis=-1) for level in self.levels]
        return ops.stack(found, axis=-1)


@register
class YoungBands(Layer):
    """Replaces the quantiles of series that have few rows, from `[forecast, windows]`.

    The band of a series that has stopped changing is stretched to hold its value.

    Args:
        bounds: For each kind of young series, the bound that its number of known rows is below. The
            first kind has no known rows.
        offsets: By kind, target and level. The first kind's offsets are the quantiles themselves.
            The others are distances from a base, in units of the base's size plus `least`. The base
            is the point or the mean of the rows, whichever makes the band wider.
        whole: The quantiles are whole numbers.
    """

    def __init__(
        self,
        levels: Sequence[float],
        bounds: Sequence[int],
        offsets: Sequence[Any],
        least: Sequence[float],
        whole: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bounds, self.least, self.whole = tuple(bounds), tuple(least), whole
        self.levels = tuple(levels)
        self.offsets = tuple(tuple(map(tuple, kind)) for kind in offsets)

    def call(self, inputs: Sequence[Any]) -> Any:
        forecast, windows = inputs
        point, quantiles = forecast[..., :1], forecast[..., 1:]
        rows = ops.sum(known(windows), axis=1, keepdims=True)[..., None]
        level = ops.sum(filled(windows), axis=1, keepdims=True)[..., None] / ops.maximum(rows, 1.0)
        low, high = ops.minimum(point, level), ops.maximum(point, level)
        for kind, bound in reversed(list(enumerate(self.bounds))):
            offsets = constant(self.offsets[kind])
            level = ops.where(offsets < 0, low, high)
            young = level + (ops.abs(level) + constant(self.least)[:, None]) * offsets
            young = young if kind else offsets + ops.zeros_like(point)
            quantiles = ops.where(rows < bound, _rounded(young, self.whole), quantiles)
        last, side = windows[:, -1:, :, None], constant(np.subtract(self.levels, 0.5))
        changes = ops.abs(windows[:, -FLAT_STEPS:, :, None] - last)
        is_flat = ops.sum(filled(changes, 1.0), axis=1, keepdims=True) <= 0
        short = filled(ops.relu((last - quantiles) * ops.sign(side))) * ops.cast(is_flat, "float32")
        quantiles = quantiles + short * ops.sign(side)
        return ops.concatenate([point, _rising(quantiles)], axis=-1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]


@register
class PeakBands(Layer):
    """Widens the bands where a peak or a dip is forecast, from `[forecast, effects]`.

    A peak's size is uncertain by a `share` of that size, independently of the other errors.
    """

    def __init__(
        self,
        levels: Sequence[float],
        relative: bool,
        share: float,
        far: int,
        whole: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.levels, self.whole = tuple(levels), whole
        self.relative, self.share, self.far = relative, share, far

    def call(self, inputs: Sequence[Any]) -> Any:
        forecast, effects = inputs
        point, quantiles = forecast[..., :1], forecast[..., 1:]
        spread = peak_spread(point[..., 0], effects, self.relative, self.share, self.far)[..., None]
        normal = constant(ndtri(self.levels))
        distance = ops.relu((quantiles - point) * ops.sign(normal))
        more = ops.sqrt(ops.square(distance) + ops.square(spread * normal)) - distance
        quantiles = _rounded(quantiles + more * ops.sign(normal), self.whole)
        return ops.concatenate([point, _rising(quantiles)], axis=-1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]


def peak_spread(point: Any, effects: Any, relative: bool, share: float, far: int) -> Any:
    """Return `share` of the size of the dates' peaks in a (rows, steps, targets) forecast."""
    _, steps, targets = point.shape
    sharp = usable(effects[:, -steps:], targets, 0, far)[..., 0]
    if relative:
        sharp = sharp * ops.cast(point, "float32") / ops.maximum(1 + sharp, _LEAST_RATIO)
    return share * ops.abs(sharp)


def _rounded(quantiles: Any, whole: bool) -> Any:
    return ops.floor(quantiles + 0.5) if whole else quantiles


def _rising(quantiles: Any) -> Any:
    rising = [quantiles[..., :1]]
    for level in range(1, quantiles.shape[-1]):
        rising.append(ops.maximum(rising[-1], quantiles[..., level : level + 1]))
    return ops.concatenate(rising, axis=-1)
