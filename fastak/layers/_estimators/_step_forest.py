"""Boosted trees that forecast: one forest for all series, steps and targets."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.layers._base import register
from fastak.layers._estimators._base import FitData
from fastak.layers._estimators._forest import Forest
from fastak.layers._series._targets import unpack_targets

# Untuned, and there to bound the time: the most values to learn from, and to sample them from.
_MAX_VALUES, _MAX_READ = 200_000, 1_000_000


@register
class StepForest(Forest):
    """A forecast in the targets' units, from `LagFeatures`'s dict."""

    def build(self, input_shape: Mapping[str, Any]) -> None:
        _, self._values, self._features = input_shape["numbers"]
        super().build({"numbers": (None, self._features)})
        self.fit_rows = max(min(_MAX_READ // self._values, _MAX_VALUES // 4), 256)

    def call(self, inputs: Mapping[str, Any]) -> Any:
        found = super().call({"numbers": ops.reshape(inputs["numbers"], (-1, self._features))})
        found = ops.reshape(found, (-1, *inputs["anchor"].shape[1:]))
        return found * inputs["unit"] + inputs["anchor"]

    @property
    def steps(self) -> int:
        return super().steps * self._values

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> Any:
        return keras.KerasTensor(inputs["anchor"].shape, "float32")

    def fit_flops(self) -> float:
        return super().fit_flops() * min(self._values, _MAX_VALUES / (self.fit_rows or 1))

    def fit_targets(self, data: FitData) -> None:
        rng, (actual, _, scales) = np.random.default_rng(data.seed), unpack_targets(data.targets)
        share, done, parts = _MAX_VALUES / (data.rows * self._values), 0, []
        for chunk in data.inputs():
            rows = slice(done, done := done + len(chunk["unit"]))
            wanted = (actual[rows] - chunk["anchor"]) / chunk["unit"]
            weights = np.broadcast_to(chunk["unit"] / scales[rows], wanted.shape)
            origins = np.broadcast_to(np.arange(rows.start, done)[:, None, None], wanted.shape)
            kept = np.isfinite(wanted) & (rng.random(wanted.shape) < share)
            numbers = chunk["numbers"].reshape(*wanted.shape, -1)
            parts.append([x[kept] for x in (numbers, wanted, weights, origins)])
        numbers, wanted, weights, origins = map(np.concatenate, zip(*parts, strict=True))
        # So an error counts as it does in the score, whatever the window's unit.
        weights = weights ** (1 if self.settings["objective"] == "l1" else 2)
        flat = dataclasses.replace(
            data,
            inputs=lambda: iter([{"numbers": numbers}]),
            weights=weights / weights.mean(),
            targets=wanted[:, None],
            num_validation=int((origins >= data.rows).sum()),
        )
        super().fit_targets(flat)

    def _wanted(self, data: FitData) -> np.ndarray:
        return data.targets
