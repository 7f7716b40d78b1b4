"""Layers for windows of series, of shape (rows, steps, targets), in which NaN stands for a gap.

Inside a forecaster, a forecast is (rows, steps, targets, 1 + quantiles) in `WindowScale`'s units.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.layers._base import Layer, Shape, register

_FILLED = (1, 2, 4)  # a gap takes the last value before it, from up to sum(_FILLED) steps back
# Untuned. A launch needs this many leading zeros, at most this likely, and this many sales after.
_LAUNCH_ZEROS, _LAUNCH_CHANCE, _LAUNCH_SALES = 28, 1e-6, 5


@register
class Root(Layer):
    """Takes the square root, which evens out the noise of amounts: it grows with their size."""

    def call(self, windows: Any) -> Any:
        return ops.sqrt(ops.where(windows < 0, 0.0, windows))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class SinceLaunch(Layer):
    """Turns a window's leading zeros into gaps, if the later sales make that run unlikely."""

    def call(self, windows: Any) -> Any:
        def count(flags: Any) -> Any:
            return ops.sum(ops.cast(flags, "float32"), axis=1, keepdims=True)

        is_zero, sells = ops.equal(windows, 0), windows > 0
        is_early = is_zero & ops.equal(ops.cumsum(ops.cast(sells, "float32"), axis=1), 0)
        early, sales = count(is_early), count(sells)
        idle = count(is_zero) - early
        is_unlikely = early * ops.log((idle + 1) / (idle + sales + 2)) < math.log(_LAUNCH_CHANCE)
        is_launch = is_unlikely & (early >= _LAUNCH_ZEROS) & (sales >= _LAUNCH_SALES)
        return ops.where(is_early & is_launch, np.nan, windows)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class WindowScale(Layer):
    """Scales each window, and fills short gaps with the last value and long ones with the mean.

    It gives a dict: the scaled `history`; a mask of where it is `known`; the `centre` and `scale`
    that undo the scaling; and the `level`, three numbers per target that compare the window with
    the training windows.

    Args:
        mode: "global" uses the training rows' mean and deviation, "centre" the window's own mean,
            and "window" its own deviation too.
    """

    scales_inputs = True

    def __init__(self, mode: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = mode

    def build(self, input_shape: Shape) -> None:
        shape = (input_shape[-1],)
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        for name in ("deviation", "usual", "least"):  # the last two are of windows' deviations
            setattr(self, name, self.add_weight(shape, "ones", trainable=False, name=name))

    def adapt(self, windows: np.ndarray) -> None:
        found = np.ones((4, windows.shape[-1]))
        for index in range(windows.shape[-1]):
            values = np.ma.masked_invalid(windows[..., index].astype("float64"))
            mean = values.mean() if values.count() else 0.0
            rounding = max(1e-6 * abs(mean), 1e-30)
            deviation = (
                values.std() if values.count() and values.std() > rounding else abs(mean) or 1.0
            )
            spreads = values.std(axis=1).filled(0)
            spreads = spreads[spreads > 0] if spreads.any() else np.array([deviation])
            found[:, index] = mean, deviation, np.median(spreads), np.quantile(spreads, 0.01) / 4
        for weight, value in zip(self.weights, found, strict=True):
            weight.assign(value.astype("float32"))

    def call(self, windows: Any) -> dict[str, Any]:
        known = ops.logical_not(ops.isnan(windows))
        count = ops.sum(ops.cast(known, "float32"), axis=1, keepdims=True)

        def average(values: Any, otherwise: Any) -> Any:
            total = ops.sum(ops.where(known, values, 0.0), axis=1, keepdims=True)
            return ops.where(count > 0, total / ops.maximum(count, 1.0), otherwise)

        mean = average(windows, ops.convert_to_tensor(self.mean))
        spread = ops.sqrt(average(ops.square((windows - mean) / self.usual), 1.0)) * self.usual
        # A few rows say little of the spread, so the level stands in for it.
        floor = ops.abs(mean) * (1e-3 + 0.3 / ops.square(ops.maximum(count, 1.0)))
        spread = ops.maximum(ops.maximum(spread, floor), ops.convert_to_tensor(self.least))
        centre = ops.zeros_like(mean) + self.mean if self.mode == "global" else mean
        scale = spread if self.mode == "window" else ops.zeros_like(mean) + self.deviation

        level = [
            arcsinh((mean - self.mean) / self.deviation),
            ops.log(spread / self.usual) / 3,
            2 * spread / (spread + ops.abs(mean)) - 1,
        ]
        return {
            "history": (fill_gaps(windows, mean) - centre) / scale,
            "known": ops.cast(known, "float32"),
            "centre": centre,
            "scale": scale,
            "level": ops.stack([part[:, 0] for part in level], axis=-1),
        }

    def compute_output_spec(self, windows: Any) -> dict[str, Any]:
        rows, _, targets = windows.shape
        shapes = dict.fromkeys(("history", "known"), windows.shape) | {"level": (rows, targets, 3)}
        shapes |= dict.fromkeys(("centre", "scale"), (rows, 1, targets))
        return {name: keras.KerasTensor(shape, "float32") for name, shape in shapes.items()}


@register
class Restore(Layer):
    """Undoes `WindowScale` for `[forecast, centre, scale]`, and drops a last axis of length 1.

    Args:
        rooted: Undo `Root` as well, which never gives less than 0.
    """

    def __init__(self, rooted: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rooted = rooted

    def call(self, inputs: Sequence[Any]) -> Any:
        forecast, centre, scale = inputs
        restored = forecast * scale[..., None] + centre[..., None]
        restored = ops.square(ops.relu(restored)) if self.rooted else restored
        return restored if forecast.shape[-1] > 1 else restored[..., 0]

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0] if input_shape[0][-1] != 1 else input_shape[0][:-1]


@register
class Adjust(Layer):
    """Adds a network's change to a forecast, from `[forecast, change]`. Quantiles cannot cross.

    The change shifts the whole forecast, and scales the distance from each quantile to the next.
    """

    def call(self, inputs: Sequence[Any]) -> Any:
        forecast, change = inputs
        point = forecast[..., :1] + change[..., :1]
        if forecast.shape[-1] == 1:
            return point
        offsets = forecast[..., 1:] - forecast[..., :1]
        gaps = ops.maximum(offsets[..., 1:] - offsets[..., :-1], 1e-6)
        stretch = ops.softplus(2 * change[..., 1:] + math.log(math.e - 1))
        lowest = point + offsets[..., :1] * stretch[..., :1]
        if forecast.shape[-1] == 2:
            return ops.concatenate([point, lowest + change[..., 1:]], axis=-1)
        quantiles = [lowest]
        for gap in ops.unstack(gaps * stretch[..., 1:], axis=-1):
            quantiles.append(quantiles[-1] + gap[..., None])
        return ops.concatenate([point, *quantiles], axis=-1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]


@register
class Cycles(Layer):
    """Encodes a time's phase in each cycle, whose lengths are `days`, as three harmonics.

    It takes (rows, 1, 2): the days since 1970 and the second of the day.
    """

    scales_inputs = True

    def __init__(self, days: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.days = tuple(days)

    def call(self, times: Any) -> Any:
        days, rest = times[..., 0], times[..., 1] / 86_400
        phases = [(days - n * ops.floor(days / n) + rest) / n for n in self.days]
        angles = ops.concatenate([2 * math.pi * k * p for p in phases for k in (1, 2, 3)], axis=1)
        return ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], 6 * len(self.days))


@register
class OneHot(Layer):
    """One-hot encodes `Lookup`'s ids, column after column, with `sizes` flags for the columns."""

    scales_inputs = True

    def __init__(self, sizes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = tuple(sizes)

    def call(self, ids: Any) -> Any:
        columns = np.repeat(np.arange(len(self.sizes), dtype="int32"), self.sizes)
        wanted = np.concatenate([np.arange(1, size + 1, dtype="int32") for size in self.sizes])
        return ops.cast(ops.equal(ops.take(ids, columns, axis=-1), wanted), "float32")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], sum(self.sizes))


def forecast_spec(inputs: Mapping[str, Any], steps: int, quantiles: int) -> Any:
    rows, _, targets = inputs["history"].shape
    return keras.KerasTensor((rows, steps, targets, 1 + quantiles), "float32")


def fill_gaps(x: Any, otherwise: Any) -> Any:
    """Fill each gap with the value before it if that is near, and else with `otherwise`."""
    for reach in (n for n in _FILLED if n < x.shape[1]):
        delayed = ops.pad(x[:, :-reach], ((0, 0), (reach, 0), (0, 0)), constant_values=np.nan)
        x = ops.where(ops.isnan(x), delayed, x)
    return ops.where(ops.isnan(x), otherwise, x)


def arcsinh(x: Any) -> Any:
    """Compute the inverse hyperbolic sine, for which LiteRT has no operation."""
    size = ops.minimum(ops.abs(x), 1e18)
    return ops.sign(x) * ops.log(size + ops.sqrt(size * size + 1))
