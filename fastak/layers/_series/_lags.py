"""What boosted trees see of a window: one row of features for each step and target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.layers._base import Layer, register
from fastak.layers._series._dates import LEAST_FACTOR
from fastak.layers._series._windows import (
    as_series,
    constant,
    filled,
    known,
    mean,
    means,
    typical_change,
)

# Untuned. Saved models depend on these constants.
_LAGS = (1, 2, 3)
_SPANS = (4, 8, 16, 32, 64)  # of recent means
_CYCLES_BACK = (1, 2, 4, 1 << 20)  # of means at the phase of the step that is forecast
_MIN_UNIT = 0.05  # of the window's deviation


@register
class LagFeatures(Layer):
    """Gives `numbers` of shape (rows, steps * targets, features), in `unit`s from an `anchor`.

    It takes `windows`, and `WindowScale`'s `centre`, `scale` and `level`. It may also take the
    covariates `known` and `past` by step, `static` ones, and the `time` of the origin. A `guess` at
    the forecast becomes a feature, and is what the trees have to correct. `WithoutDates`' `factor`
    and `shift` are applied to the anchor, and become features. The `holidays` and the forecast by
    `last_year` are features too.

    Args:
        span: The number of final steps whose mean is the anchor.
        relative: The unit is the anchor itself, which suits counts, and not a typical change.
        cycles: The lengths of the calendar's cycles, in days. `days` is the length of a step.
    """

    def __init__(
        self,
        ahead: Sequence[int],
        seasons: Sequence[int],
        span: int,
        relative: bool,
        cycles: Sequence[float],
        days: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.ahead, self.seasons, self.span = tuple(ahead), tuple(seasons), span
        self.relative, self.cycles, self.days = relative, tuple(cycles), days

    def call(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        (_, lags, targets), steps = inputs["windows"].shape, len(self.ahead)
        series, centre, unit = (as_series(inputs[name]) for name in ("windows", "centre", "scale"))
        anchor = filled(mean(series[:, -self.span :]), centre)
        if self.relative:
            unit = ops.abs(anchor) + _MIN_UNIT * unit
        else:
            unit = typical_change(series, self.seasons[0] if self.seasons else 1, unit)
        x, back = (series - anchor) / unit, np.arange(lags, 0, -1)[:, None]
        changes = ops.abs(x - ops.pad(x, ((0, 0), (1, 0)), constant_values=np.nan)[:, :-1])
        recent = np.c_[back == _LAGS, back <= [*_SPANS, *self.seasons, lags]]
        zeros = mean(ops.cast(ops.equal(series, 0), "float32"), known(series))
        own = ops.concatenate([means(x, recent), mean(changes), zeros], axis=1)
        parts = [
            ops.reshape(own, (-1, 1, targets, own.shape[1])),
            inputs["level"][:, None],
            constant(np.arange(targets))[:, None],
            constant(self.ahead)[:, None, None],
        ]
        for season in self.seasons:
            in_phase = (back - 1 + np.array(self.ahead)) % season == 0
            for count in _CYCLES_BACK:
                found = means(x, in_phase & (back <= count * season))
                parts.append(
                    ops.swapaxes(ops.reshape(found, (-1, targets, steps)), 1, 2)[..., None]
                )
        parts += [part[:, :, None] for part in self._covariates(inputs, lags)]
        anchor, unit = (ops.reshape(x, (-1, 1, targets)) for x in (anchor, unit))
        blank = ops.zeros_like(anchor) + constant(np.zeros((steps, 1)))
        parts += [((inputs["guess"] - anchor) / unit)[..., None]] if "guess" in inputs else []
        anchor = inputs.get("guess", anchor + blank)
        if "factor" in inputs:
            parts += [inputs["factor"][..., None], (inputs["shift"] / unit)[..., None]]
            anchor = anchor * inputs["factor"] + inputs["shift"]
            unit = unit * ops.maximum(inputs["factor"], LEAST_FACTOR / 2)
        if "last_year" in inputs:
            parts.append(((inputs["last_year"] - anchor) / unit)[..., None])
        numbers = ops.concatenate([part + blank[..., None] for part in parts], axis=-1)
        return {
            "numbers": ops.reshape(numbers, (-1, steps * targets, numbers.shape[-1])),
            "anchor": anchor,
            "unit": unit,
        }

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        rows, _, targets = inputs["windows"].shape
        width = len(_LAGS) + len(_SPANS) + len(self.seasons) * (1 + len(_CYCLES_BACK)) + 8
        for name, copies in (("known", 3), ("past", 2), ("static", 1), ("holidays", 1)):
            width += copies * inputs[name].shape[-1] if name in inputs else 0
        width += sum(name in inputs for name in ("guess", "factor", "shift", "last_year"))
        shapes = {"anchor": (rows, len(self.ahead), targets)}
        shapes["unit"] = shapes["anchor"] if "factor" in inputs else (rows, 1, targets)
        shapes["numbers"] = (rows, len(self.ahead) * targets, width + len(self.cycles))
        return {name: keras.KerasTensor(shape, "float32") for name, shape in shapes.items()}

    def _covariates(self, inputs: Mapping[str, Any], lags: int) -> list[Any]:
        """Return the covariates' features, each as (rows, steps or 1, features)."""
        found = [inputs["static"]] if "static" in inputs else []
        for x in (inputs[name] for name in ("known", "past") if name in inputs):
            anchored = x[:, max(lags - self.span, 0) : lags]
            found += [x[:, lags - 1 : lags], ops.mean(anchored, axis=1, keepdims=True)]
        found += [inputs[name][:, lags:] for name in ("known", "holidays") if name in inputs]
        for cycle in self.cycles:
            days, seconds = inputs["time"][..., 0], inputs["time"][..., 1]
            # Half a step later, so that rounding cannot carry a time back to the end of a cycle.
            later = seconds / 86_400 + constant((np.array(self.ahead) + 0.5) * self.days)
            turns = (days - cycle * ops.floor(days / cycle) + later) / cycle
            found.append((turns - ops.floor(turns))[..., None])
        return found
