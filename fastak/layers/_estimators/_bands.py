"""Puts quantiles around a forecast, at distances measured from the forecast's errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.layers._base import register
from fastak.layers._estimators._base import EstimatorLayer, FitData
from fastak.layers._estimators._custom_loss import LEVELS
from fastak.layers._series._targets import unpack_targets
from fastak.layers._series._windows import are_flat, as_series, as_windows, typical_change

_ROWS, _MIN_VALIDATION_ROWS = 4000, 100  # untuned; rows on which errors are measured


@register
class Bands(EstimatorLayer):
    """Finishes a forecast, from a dict of the `point`, `windows` and `WindowScale`'s `scale`.

    Errors are measured step by step, in units of each window's typical change, times any `factor`
    of its dates. With a custom loss, the point moves to the quantile that the loss prefers.
    """

    def __init__(self, quantiles: Sequence[float], season: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.quantiles, self.season = tuple(quantiles), season

    @property
    def fit_rows(self) -> int:  # type: ignore[override]
        return _ROWS

    def build(self, input_shape: Mapping[str, Any]) -> None:
        shape = (*input_shape["point"][1:], 1 + len(self.quantiles))
        self.offsets = self.add_weight(shape, "zeros", trainable=False, name="offsets")

    def call(self, inputs: Mapping[str, Any]) -> Any:
        found = inputs["point"][..., None] + self._unit(inputs)[..., None] * self.offsets
        return found if self.quantiles else found[..., 0]

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> Any:
        more = (1 + len(self.quantiles),) * bool(self.quantiles)
        return keras.KerasTensor((*inputs["point"].shape, *more), "float32")

    def fit_targets(self, data: FitData) -> None:
        if not (self.quantiles or self.target_loss):
            return
        rows = slice(data.rows if data.num_validation >= _MIN_VALIDATION_ROWS else 0, None)
        inputs = {name: x[rows] for name, x in data.all_inputs().items()}
        (unit,) = self._on_arrays(self._unit, inputs)
        actual, point = unpack_targets(data.targets[rows]).actual, inputs["point"]
        errors, shift = (actual - point) / unit, np.zeros(point.shape[1])
        if self.target_loss:
            shift = best_shift(self.target_loss, actual, errors, lambda by: point + by * unit)
        offsets = error_quantiles(errors, self.quantiles, inputs["windows"])
        offsets[..., 0] = shift[:, None]
        self.offsets.assign(offsets)

    def _unit(self, inputs: Mapping[str, Any]) -> Any:
        found = typical_change(
            as_series(inputs["windows"]), self.season, as_series(inputs["scale"])
        )
        found = as_windows(found, inputs["windows"].shape[-1])
        return found * ops.maximum(inputs["factor"], 1e-3) if "factor" in inputs else found


def error_quantiles(errors: np.ndarray, levels: Sequence[float], windows: np.ndarray) -> np.ndarray:
    """Reduce (rows, steps, targets) errors to (steps, targets, 1 + levels); the point gets 0.

    The errors after flat `windows` count only where there are no others.
    """
    telling = np.where(are_flat(windows), np.nan, errors)
    errors = np.where(np.isnan(telling).all(0), errors, telling)
    errors = np.where(np.isnan(errors).all(0), 0, errors)
    found = np.nanquantile(errors, levels, axis=0) if len(levels) else errors[:0]
    return np.pad(np.moveaxis(found, 0, -1), ((0, 0), (0, 0), (1, 0))).astype("float32")


def best_shift(
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray],
    actual: np.ndarray,
    errors: np.ndarray,
    shifted: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return each step's quantile of the errors, at the level that minimises the user's loss.

    `shifted` gives the forecasts in the targets' units, for a shift of shape (steps, 1).
    """
    known = ~np.isnan(actual).any(-1)

    def total(shift: np.ndarray) -> float:
        found = loss(actual[known], shifted(shift[:, None])[known]).sum()
        return found if np.isfinite(found) else np.inf

    by_step = np.ma.masked_invalid(errors).swapaxes(0, 1)
    steps = [np.quantile(e.compressed() if e.count() else 0, LEVELS[1::2]) for e in by_step]
    return min([np.zeros(len(by_step)), *np.transpose(steps)], key=total)
