"""Forecasts that are a function of the window: their base class, and the naive ones."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.layers._base import register
from fastak.layers._estimators._bands import error_quantiles
from fastak.layers._estimators._base import EstimatorLayer, FitData
from fastak.layers._series._dates import LEAST_FACTOR
from fastak.layers._series._scaling import forecast_spec
from fastak.layers._series._targets import unpack_targets

_MAX_NUMBERS = 1 << 25  # in the sample of windows that a layer is fitted on
Arrays = Mapping[str, np.ndarray]


class Extrapolation(EstimatorLayer):
    """Forecasts from `WindowScale`'s dict, with quantiles measured from the layer's errors."""

    def __init__(self, ahead: Sequence[int], quantiles: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ahead = tuple(ahead)
        self.quantiles = tuple(quantiles)

    def build(self, input_shape: Mapping[str, Any]) -> None:
        _, self._lags, targets = input_shape["history"]
        size = sum(math.prod(shape[1:]) for shape in input_shape.values())
        self._numbers = size + len(self.ahead) * targets
        self.fit_rows = max(min(_MAX_NUMBERS // self._numbers, 100_000), 256)
        shape = (len(self.ahead), targets, 1 + len(self.quantiles))
        self.offsets = self.add_weight(shape, "zeros", trainable=False, name="offsets")

    def call(self, inputs: Mapping[str, Any]) -> Any:
        return self._point(inputs)[..., None] + self.offsets

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> Any:
        return forecast_spec(inputs, len(self.ahead), len(self.quantiles))

    def _point(self, inputs: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def _read(self, data: FitData, rooted: bool = False) -> tuple[Arrays, np.ndarray]:
        """Return the inputs, and the targets in the inputs' units without the effects of dates."""
        inputs = data.all_inputs()
        targets = unpack_targets(data.targets).actual
        if "factor" in inputs:
            factor = np.where(inputs["factor"] < LEAST_FACTOR / 2, np.nan, inputs["factor"])
            targets = (targets - inputs["shift"]) / factor
        targets = np.sqrt(np.maximum(targets, 0)) if rooted else targets
        return inputs, (targets - inputs["centre"]) / inputs["scale"]

    def _checked(self, inputs: Arrays, data: FitData) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows on which to measure errors, and the layer's forecasts for them."""
        # Training errors are too small, unless the training rows far outnumber the weights.
        rows = np.arange(data.rows if data.num_validation >= 100 else 0, len(data.targets))[:4000]
        return rows, self._on_arrays(self._point, {name: x[rows] for name, x in inputs.items()})[0]

    def _calibrate(self, inputs: Arrays, wanted: np.ndarray, data: FitData) -> None:
        rows, point = self._checked(inputs, data)
        errors, windows = wanted[rows] - point, inputs["history"][rows]
        self.offsets.assign(error_quantiles(errors, self.quantiles, windows))


@register
class Naive(Extrapolation):
    """Repeats the last `season` steps. For a gap it goes back whole seasons."""

    def __init__(
        self, ahead: Sequence[int], quantiles: Sequence[float], season: int, **kwargs: Any
    ) -> None:
        super().__init__(ahead, quantiles, **kwargs)
        self.season = season

    def build(self, input_shape: Mapping[str, Any]) -> None:
        super().build(input_shape)
        self.fit_rows = min(self.fit_rows or 4000, 4000)

    def fit_targets(self, data: FitData) -> None:
        if self.quantiles:
            self._calibrate(*self._read(data), data)

    def _point(self, inputs: Mapping[str, Any]) -> Any:
        cycles = self._lags // self.season
        shape = (-1, cycles, self.season, inputs["history"].shape[-1])
        history, known = (
            ops.reshape(inputs[name][:, -cycles * self.season :], shape)
            for name in ("history", "known")
        )
        rank = known * cycles + ops.arange(cycles, dtype="float32")[:, None, None]
        latest = ops.equal(rank, ops.max(rank, axis=1, keepdims=True))
        season = ops.sum(ops.where(latest, history, 0.0), axis=1)
        return ops.take(season, (np.array(self.ahead, "int32") - 1) % self.season, axis=1)
