"""The base class of compiled candidates, and the candidates that take no gradient steps."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from fastak import _clock
from fastak._records import Weights
from fastak.backend import (
    ExecutionConfig,
    caching_layers,
    framework,
    set_weights,
)
from fastak.blocks import Candidate
from fastak.data import Fold, in_order
from fastak.layers import single
from fastak.training._layer_fitter import LayerFitter
from fastak.training._problem import SearchProblem
from fastak.training.device import _columns
from fastak.training.device._dataset import DeviceDataset


class OnDevice:
    """The base class of a candidate that is compiled for a device.

    Attributes:
        compile_seconds: The total time spent compiling.
        width: How many instances train at a time.
    """

    width = 1

    def __init__(
        self,
        problem: SearchProblem,
        candidate: Candidate,
        config: ExecutionConfig,
        data: DeviceDataset,
        batch_size: int,
    ) -> None:
        self.candidate, self.model, self.config = candidate, candidate.model, config
        self.data, self.batch_size, self.compile_seconds = data, batch_size, 0.0
        self._problem, self._layer_fitter = problem, LayerFitter(candidate, config)
        self._initial = _weights_of(self.model)
        self._warm: set[Any] = set()

    def fit_layers(
        self, fold: Fold, initial: Weights | None = None, **limits: Any
    ) -> list[np.ndarray]:
        """Fit the layers that need no gradients on `fold`, and return the model's weights."""
        set_weights(self.model, initial or self._initial)
        with framework.initialising():
            self._layer_fitter.fit(self.data.source, self._problem.dataset, fold, **limits)
        self._forget_constants()
        return _weights_of(self.model)

    def _forget_constants(self) -> None:
        """Drop any constants that layers made of the old weights, after weights are assigned."""
        for layer in caching_layers(self.model):
            layer.finalize_state()
            self._warm.clear()
            for name in ("_loops", "_forward"):
                vars(self).pop(name, None)

    def _was_cold(self, function: Any, start: float) -> bool:
        cold = function not in self._warm
        self._warm.add(function)
        self.compile_seconds += cold * (_clock.now() - start)
        return cold


class GradientFreeModel(OnDevice):
    """A baseline, trees or a linear model, which takes no steps."""

    def predict(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """Predict `rows` in batches of `size`, and return one array for each head."""
        start, found = _clock.now(), []
        for data, batches in self.data.over(in_order(rows, size)):
            found += framework.to_host([x for batch in batches for x in self._forward(data, batch)])
        self._was_cold(size, start)
        return joined(found, len(self._problem.dataset.specs.targets), len(rows))

    def set_weights(self, weights: Weights) -> None:
        set_weights(self.model, weights)
        self._forget_constants()

    @functools.cached_property
    def _forward(self) -> Callable[..., list[Any]]:
        def forward(data: Any, rows: Any) -> list[Any]:
            inputs = single([_columns.take(data[name], rows) for name in self.candidate.columns])
            return keras.tree.flatten(self.model(inputs, training=False))

        config = dataclasses.replace(self.config, xla=False, skip_tracing=True)
        return framework.compile_call(forward, self.model.variables, config)


def _weights_of(model: keras.Model) -> list[np.ndarray]:
    return framework.to_host([weight.value for weight in model.weights])


def joined(batches: Sequence[np.ndarray], heads: int, rows: int) -> list[np.ndarray]:
    """Join predictions, listed by batch and then by head, into one array for each head."""
    return [np.concatenate(batches[head::heads])[:rows] for head in range(heads) if batches]
