"""The head for forecasts: their loss, baselines and calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from keras import KerasTensor, layers, ops
from keras_tuner import HyperParameters

from fastak.blocks.heads import _losses as losses
from fastak.blocks.heads._base import Head, HeadOutput
from fastak.blocks.series._calibration import calibrated_bands, calibration
from fastak.blocks.series._forecast import LAST_YEAR, naive
from fastak.blocks.series._tensors import SeriesTensors
from fastak.data import Dataset
from fastak.layers import Floor, PeakBands, SinceLaunch, YoungBands, unpack_targets

# For each loss that is built in, the power of the error to train on.
_POWERS = {"mase": 1, "wape": 1, "smape": 1, "pinball": 1, "rmsse": 2}
_POWERS |= dict.fromkeys(losses.ABSOLUTE_ERROR, 1) | dict.fromkeys(losses.SQUARED_ERROR, 2)


class ForecastHead(Head):
    """A forecaster's head. With `loss` None, the search picks absolute or squared errors."""

    _baselines: ClassVar[Sequence[str]] = ("last_value", "seasonal_naive", LAST_YEAR)

    @staticmethod
    def _point_of(loss: Any) -> str:
        """Return what minimises a built-in loss, "mean" or "median", or "" for any other loss."""
        return {1: "median", 2: "mean"}.get(
            _POWERS.get(loss, 0) if isinstance(loss, str) else 0, ""
        )

    def build(self, hp: HyperParameters, inputs: Sequence[Any]) -> KerasTensor:
        self._forecast = inputs[0]
        return inputs[0].build(self._spec.width, "values")

    @property
    def _custom_loss(self) -> Any:
        return (
            None
            if self.loss is None or (isinstance(self.loss, str) and self.loss in _POWERS)
            else self.loss
        )

    def _has_baseline(self, name: str, specs: Any) -> bool:
        return name != LAST_YEAR or specs[0].has_year

    def _baseline(self, name: str, raw: Sequence[Mapping[str, KerasTensor]], specs: Any) -> Any:
        found = naive(name, SeriesTensors(raw[0], specs[0]), self._spec.quantiles)
        return self._bounded(found.build(self._spec.width, "values")), found.estimator_layers[0]

    def _bounded(self, forecast: KerasTensor) -> KerasTensor:
        return _bound(self._spec, "forecast")(forecast)

    def _calibration(
        self, spec: Any, targets: np.ndarray, predictions: np.ndarray, dataset: Dataset
    ) -> dict[str, Any] | None:
        return calibration(spec, unpack_targets(targets).actual, predictions, dataset) or None

    def _calibrated(
        self,
        spec: Any,
        output: KerasTensor,
        found: Mapping[str, Any],
        raw: Mapping[str, KerasTensor],
    ) -> KerasTensor:
        if not spec.quantiles:
            return output
        output = calibrated_bands(spec, found)(output)
        if "young" in found:
            layer = YoungBands(spec.quantiles, whole=spec.counts, **found["young"])
            windows = raw["x0past_targets"]
            output = layer([output, SinceLaunch()(windows) if spec.non_negative else windows])
        if "peaks" in found:
            layer = PeakBands(spec.quantiles, whole=spec.counts, **found["peaks"])
            output = layer([output, raw["x0date_effects"]])
        return _bound(spec, "calibrated_forecast")(output)

    def _end(self, hp: HyperParameters, raw: KerasTensor) -> HeadOutput:
        spec, power, custom = self._spec, None, self._value_loss()
        for layer in self._forecast.estimator_layers[-1:]:
            self._share_loss(layer)
        if self.loss is None and spec.point:
            power = 1 if spec.point == "median" else 2
        elif self.loss is None and self._forecast.is_network:
            power = self._choose(hp, "error_power", [1, 2] if spec.many else [2, 1])
        elif self._custom_loss is None:
            power = _POWERS.get(self.loss, 2)

        def loss(targets: Any, logits: Any, output: Any) -> Any:
            # Built-in losses skip the lower bound, which has no gradient. A user's may need it.
            output = logits if power else output
            output = ops.reshape(output, (-1, spec.steps, spec.columns, 1 + len(spec.quantiles)))
            actual, _, unit = unpack_targets(targets)
            known = ops.logical_not(ops.isnan(actual))
            actual = ops.where(known, actual, ops.stop_gradient(output[..., 0]) + unit)
            errors = (actual[..., None] - output) / unit[..., None]
            if power is None:
                each = _relative(custom, actual, output[..., 0], unit)
            else:
                each = ops.abs(errors[..., 0]) if power == 1 else ops.square(errors[..., 0])
            if spec.quantiles:
                levels, errors = ops.array(spec.quantiles, "float32"), errors[..., 1:]
                each = each + 2 * ops.mean(
                    ops.maximum(errors * levels, errors * (levels - 1)), axis=-1
                )
            return ops.mean(ops.where(known, each, 0.0), axis=(1, 2))

        return HeadOutput(raw, self._bounded(raw), loss, self._forecast.estimator_layers)

    def _value_loss(self) -> Any:
        """Return the user's loss per value, for two arrays with the targets on the last axis."""
        if self._custom_loss is None:
            return None
        custom = losses.resolve(self.loss)

        def each(actual: Any, forecast: Any) -> Any:
            flat = losses.per_row(custom, *(ops.reshape(x, (-1, 1)) for x in (actual, forecast)))
            return ops.reshape(flat, ops.shape(actual))

        if self._spec.offsets and losses.depends_on_level(losses.on_arrays(custom), 1):
            added = np.float32(self._spec.offsets)
            return lambda actual, forecast: each(ops.add(actual, added), ops.add(forecast, added))
        return each


def _bound(spec: Any, name: str) -> Any:
    lowest = [-offset for offset in spec.offsets] or [0.0]
    return Floor(lowest, name=name) if spec.non_negative else layers.Identity(name=name)


def _relative(loss: Any, actual: Any, forecast: Any, unit: Any) -> Any:
    """Return the loss of each value, relative to the loss of an error of one `unit`."""
    size = ops.stop_gradient(ops.mean(ops.abs(loss(actual, actual + unit)), axis=1, keepdims=True))
    return loss(actual, forecast) / ops.where(ops.isfinite(size) & (size > 1e-30), size, 1.0)
