"""Takes the effects of dates out of a window and into a forecast, and repeats last year."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.layers._base import Layer, Shape, register
from fastak.layers._series._windows import as_series, as_windows, constant, filled, mean, with_gaps

# Untuned. Saved models depend on these constants.
LEAST_FACTOR = 0.4  # a value that its date scales by less than this says too little of the level
_MAX_GROWTH = 3.0  # as a logarithm
_MAX_RATIO = 10.0  # of the recent level to last year's


@register
class WithoutDates(Layer):
    """From `[windows, effects]`, gives the `windows` as they would be on dates like the origin's.

    A forecast of the adjusted windows is multiplied by the `factor`, and the `shift` is added. The
    effects come from `DateEffects`, as (rows, the window's steps and all up to the last ahead,
    targets * channels).

    Args:
        relative: The effects are ratios, and not differences.
        margin: The number of steps at the window's end that must not use hindsight.
        far: The number of final steps ahead that have separate channels.
    """

    def __init__(
        self, ahead: Sequence[int], relative: bool, margin: int, far: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.ahead, self.relative, self.margin, self.far = tuple(ahead), relative, margin, far

    def call(self, inputs: Sequence[Any]) -> dict[str, Any]:
        windows, effects = inputs
        _, steps, targets = windows.shape
        effects = usable(effects, targets, max(steps - self.margin, 0), self.far)
        sharp, level = effects[..., 0], ops.cumsum(effects[..., 1], axis=1)
        level, later = level - level[:, steps - 1 : steps], steps + self.ahead[0] - 1
        if not self.relative:
            shift = sharp + level
            adjusted, factor = windows - shift[:, :steps], ops.ones_like(shift)
        else:
            factor = ops.relu(1 + sharp) * ops.exp(ops.clip(level, -_MAX_GROWTH, _MAX_GROWTH))
            adjusted, shift = windows / ops.maximum(factor[:, :steps], 1e-6), ops.zeros_like(factor)
            adjusted = ops.where(1 + sharp[:, :steps] < LEAST_FACTOR, np.nan, adjusted)
        return {"windows": adjusted, "factor": factor[:, later:], "shift": shift[:, later:]}

    def compute_output_spec(self, inputs: Sequence[Any]) -> dict[str, Any]:
        rows, _, targets = inputs[0].shape
        shapes = dict.fromkeys(("factor", "shift"), (rows, len(self.ahead), targets))
        shapes["windows"] = inputs[0].shape
        return {name: keras.KerasTensor(shape, "float32") for name, shape in shapes.items()}


def usable(effects: Any, targets: int, old: int, far: int) -> Any:
    """Pick the pair of channels that each step may use, into (rows, steps, targets, 2)."""
    _, steps, width = effects.shape
    effects, near = (
        ops.reshape(filled(effects), (-1, steps, targets, width // targets)),
        steps - far,
    )
    parts = ((0, old, 2), (old, near, 0), (max(near, 0), steps, 4))
    return ops.concatenate([effects[:, a:b, :, c : c + 2] for a, b, c in parts if a < b], axis=1)


@register
class WithDates(Layer):
    """Applies `WithoutDates`' `factor` and `shift` to a `forecast`, and to any quantiles of it."""

    def call(self, inputs: Mapping[str, Any]) -> Any:
        forecast, factor, shift = inputs["forecast"], inputs["factor"], inputs["shift"]
        if len(forecast.shape) == 4:
            factor, shift = factor[..., None], shift[..., None]
        return forecast * factor + shift

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> Any:
        return keras.KerasTensor(inputs["forecast"].shape, "float32")


@register
class LastYear(Layer):
    """Repeats last year at the recent level, from `[windows, last_year, centre]`.

    `last_year` holds the values a year before the window's last steps, and before those ahead.
    Where `last_year` has a gap, the forecast is the recent mean, or else `centre`.

    Args:
        relative: The level is matched by a ratio, and not by a difference.
    """

    def __init__(self, steps: int, relative: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.steps, self.relative = steps, relative

    def call(self, inputs: Sequence[Any]) -> Any:
        series, last_year, centre = map(as_series, inputs)
        then, ahead = last_year[:, : -self.steps], last_year[:, -self.steps :]
        recent = series[:, -then.shape[1] :]
        now, before = mean(with_gaps(recent, then)), mean(with_gaps(then, recent))
        if self.relative:
            ratio = ops.where(before > 0, now / ops.maximum(before, 1e-30), 1.0)
            ahead = with_gaps(ahead * ops.minimum(ratio, _MAX_RATIO), ahead)
        else:
            ahead = ahead + filled(now - before)
        otherwise = filled(mean(recent), centre) + constant(np.zeros(self.steps))
        return as_windows(filled(ahead, otherwise), inputs[0].shape[-1])

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], self.steps, input_shape[0][-1])
