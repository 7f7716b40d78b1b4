"""Scores of forecasts, which count only the known targets."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops

from fastak.blocks import losses
from fastak.data.series import ForecastSpec
from fastak.layers import unpack_targets
from fastak.training.metrics._heads import ERRORS, HeadMetrics, Mean, Metric

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # of actual, forecast and scale
_ROUNDING = 1e-4  # of a series' usual change: well above float32's error, and below any forecast's


def _smape(actual: np.ndarray, forecast: np.ndarray, scale: np.ndarray) -> float:
    size = np.abs(actual) + np.abs(forecast)
    return 200 * (np.abs(actual - forecast) / np.where(size > 0, size, 1)).mean()


_MEASURES: dict[str, Measure] = {
    "mase": lambda actual, forecast, scale: (np.abs(actual - forecast) / scale).mean(),
    "rmsse": lambda actual, forecast, scale: np.square((actual - forecast) / scale).mean() ** 0.5,
    "wape": lambda actual, forecast, _: (
        np.abs(actual - forecast).sum() / (np.abs(actual).sum() or 1)
    ),
    "smape": _smape,
}
_SCALED = {"mase": "mae", "rmsse": "rmse"}  # each is that error, in units of the series' scale


class ForecastMetrics(HeadMetrics):
    def __init__(self, head: Any, spec: ForecastSpec) -> None:
        super().__init__(head, spec, 0.5)
        self._spec, self._width = spec, 1  # each known value is a row of its own
        self._shift = np.array(spec.offsets) if spec.offsets else None
        self._names = [*ERRORS, *_MEASURES, "pinball"]

    @property
    def loss(self) -> Metric:
        """The loss. With many series it is scaled, or the largest series would pick the winner."""
        given = self._head.loss
        if self._head._custom_loss is not None:
            return Metric("loss", self._from_keras(losses.resolve(given), "loss").compute, "min")
        given = given or {"mean": "mse", "median": "mae"}.get(self._spec.point)
        if self._spec.many and given in (None, *losses.ABSOLUTE_ERROR, *losses.SQUARED_ERROR):
            given = "rmsse" if given in losses.SQUARED_ERROR else "mase"
        return replace(self.get(given or "mse"), name="loss", direction="min")

    def check(self, metric: Metric, targets: np.ndarray) -> None:
        super().check(metric, unpack_targets(targets).actual)

    def count(self, targets: np.ndarray) -> int:
        return int((~np.isnan(unpack_targets(targets).actual)).sum())

    def units(self, sample: np.ndarray) -> np.ndarray:
        """Return no units to compare, since the forecaster has `mase` as a unit-free score."""
        return np.zeros(0)

    def _built_in(self, name: str) -> Metric | None:
        if name == "pinball":
            if not self._spec.quantiles:
                raise ValueError("pinball scores quantiles, and there are none. Pass quantiles=.")
            return Metric(name, self._pinball, "min")
        if name in _MEASURES:
            compute = functools.partial(self._over_known, _MEASURES[name], self._shift)
            plain = super()._built_in(_SCALED[name]) if name in _SCALED else None
            return Metric(name, compute, "min", self._mean(plain, scaled=True) if plain else None)
        plain = super()._built_in(name)
        return plain and self._on_targets(plain, None)

    def _on_targets(self, plain: Metric, shift: np.ndarray | None) -> Metric:
        def measure(actual: np.ndarray, forecast: np.ndarray, scale: np.ndarray) -> float:
            return plain.compute(actual[:, None], forecast[:, None])

        compute = functools.partial(self._over_known, measure, shift)
        return replace(plain, compute=compute, mean=self._mean(plain, scaled=False))

    def _mean(self, plain: Metric, *, scaled: bool) -> Mean | None:
        """Return the device's form of an error, in which each known value counts once."""
        if (mean := plain.mean) is None:
            return None

        def terms(targets: Any, outputs: Any) -> Any:
            actual, scale, _ = unpack_targets(targets)
            forecast = ops.reshape(outputs, (*actual.shape, -1))[..., 0]
            errors = ops.where(
                ops.isnan(actual), 0.0, (forecast - actual) / (scale if scaled else 1)
            )
            errors = ops.reshape(errors, (errors.shape[0], -1))
            return mean.terms(0.0, errors) * errors.shape[1]

        return Mean(terms, mean.power)

    def _over_known(
        self, measure: Measure, shift: np.ndarray | None, targets: np.ndarray, outputs: np.ndarray
    ) -> float:
        (actual, scale, _), forecast = unpack_targets(targets), self._spec.split(outputs)[0]
        # Scaling a window and scaling it back turns 0 into -1e-7, whose logarithm is NaN.
        forecast = np.where(np.abs(forecast) < _ROUNDING * scale, 0, forecast).astype("float64")
        if shift is not None:
            actual, forecast = actual + shift, forecast + shift
        known, scale = ~np.isnan(actual), np.broadcast_to(scale, actual.shape)
        return float(measure(actual[known], forecast[known], scale[known]))

    def _pinball(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        actual = unpack_targets(targets).actual.astype("float64")
        errors = actual[..., None] - self._spec.split(outputs)[1]
        levels = np.array(self._spec.quantiles)
        return float(np.nanmean(np.maximum(errors * levels, errors * (levels - 1))))
