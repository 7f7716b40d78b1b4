"""A candidate, compiled for training and validation."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import (
    ExecutionConfig,
    Float16Overflow,
    LossScale,
    assign,
    caching_layers,
    framework,
    mixed_precision,
    sublayers,
)
from fastak.blocks import Candidate, Recipe, lr_multiplier
from fastak.data import Specs, in_order, targets_of
from fastak.layers import INT, single
from fastak.training._layer_fitter import LayerFitter
from fastak.training._schedule import LR_FACTOR_SCALE, StepTimer
from fastak.training.device import _columns
from fastak.training.device._dataset import BatchIterator, DeviceDataset

# Judgements that bound what one call of the device takes and sends back. Training scores come from
# at most so many rows and numbers an epoch.
_MAX_STEPS_PER_EXECUTION = 256
_METRIC_ROWS, _METRIC_NUMBERS = 8192, 1 << 20

Snapshot = tuple[list[np.ndarray], list[np.ndarray]]  # the model's variables, and the optimiser's


class CompiledModel:
    """A model, its optimiser and its compiled functions, which many folds and trials can reuse.

    Attributes:
        compile_seconds: All the time that it has spent compiling.
        capacity: The most steps in one call of `train`.
        metric_rows: How many rows of each batch `train` returns predictions for.
    """

    def __init__(
        self,
        candidate: Candidate,
        config: ExecutionConfig,
        specs: Specs,
        data: DeviceDataset,
        batch_size: int,
        rows: int,
    ) -> None:
        self.candidate = candidate
        self.model = candidate.model
        self.config = config
        self.data = data
        self.batch_size = batch_size
        metric_rows = min(_METRIC_ROWS, _METRIC_NUMBERS / sum(spec.width for spec in specs.targets))
        steps = math.ceil(rows / batch_size)
        self.capacity = min(_MAX_STEPS_PER_EXECUTION, steps + 1)  # other folds may be larger
        self.metric_rows = min(batch_size, math.ceil(metric_rows / steps))
        self.timer = StepTimer()
        self.layer_fitter = LayerFitter(candidate, config)
        self.compile_seconds = 0.0
        self.has_moving_averages = any(
            isinstance(layer, keras.layers.BatchNormalization) for layer in sublayers(self.model)
        )
        self._specs = specs
        self._variables = list(self.model.variables)
        self._slots: list[Any] = []
        self._warm: set[Any] = set()
        self.trains = candidate.recipe is not None
        if candidate.recipe is None:
            self.config = dataclasses.replace(config, xla=False, skip_tracing=True)
        else:
            with config.replicas.scope(), framework.initialising():
                self.optimizer = candidate.recipe.make_optimizer()
                self.optimizer.build(self.model.trainable_variables)
                self._decay = keras.Variable(np.float32(0), trainable=False, name="weight_decay")
                self._scale = LossScale()  # in every snapshot, since a fallback may end float16
            self._slots = [*self.optimizer.variables, self._decay, self._scale.variable]
        self._initial = self.snapshot()

    def reset(self, recipe: Recipe | None = None) -> None:
        """Go back to the initial weights and optimiser state, with the rates of `recipe`."""
        self.restore(self._initial)
        if recipe is not None:
            self.optimizer.learning_rate.assign(recipe.at_batch_size(self.batch_size).learning_rate)
            self._decay.assign(recipe.weight_decay)

    def divergence(self, message: str) -> FloatingPointError:
        """The error for numbers that are not finite. In float16 it leads to a retry in float32."""
        return (Float16Overflow if self._scales_loss else FloatingPointError)(message)

    def snapshot(self) -> Snapshot:
        found = framework.to_host([v.value for v in (*self._variables, *self._slots)])
        return found[: len(self._variables)], found[len(self._variables) :]

    def restore(self, snapshot: Snapshot) -> None:
        for variable, value in zip(
            (*self._variables, *self._slots), (*snapshot[0], *snapshot[1]), strict=True
        ):
            assign(variable, value)
        self.refresh()

    def weights_in(self, snapshot: Snapshot) -> list[np.ndarray]:
        by_variable = dict(zip(map(id, self._variables), snapshot[0], strict=True))
        return [by_variable[id(weight)] for weight in self.model.weights]

    def refresh(self) -> None:
        """Call this after assigning weights, in case a layer has baked in the old ones."""
        for layer in caching_layers(self.model):
            layer.finalize_state()
            self._warm.clear()
            vars(self).pop("_steps", None)
            vars(self).pop("_forward", None)

    def train(self, batches: BatchIterator, step: int, lr_factors: np.ndarray) -> list[np.ndarray]:
        """Take steps in one execution. Returns their losses, and each head's `metric_rows`."""
        start, count = time.monotonic(), len(lr_factors)
        data, ahead = batches.at(step)
        indices = np.zeros((self.capacity, *ahead.shape[1:]), "int32")
        indices[:count] = ahead[:count]
        lr_factors = np.pad(lr_factors, (0, self.capacity - count))
        found = framework.to_host(self._steps(data, indices, lr_factors, np.int32(count)))
        if not self._was_cold("train", start):
            self.timer.record(time.monotonic() - start, count)
        return [rows[:count] for rows in found]

    def predict(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """One array a head, computed in batches of `size`."""
        start, found = time.monotonic(), []
        for data, batches in self.data.over(in_order(rows, size)):
            found += framework.to_host([x for batch in batches for x in self._forward(data, batch)])
        self._was_cold(size, start)
        heads = len(self._specs.targets)
        return [np.concatenate(found[head::heads])[: len(rows)] for head in range(heads)]

    def can_predict(self, size: int) -> bool:
        return size in self._warm

    def _was_cold(self, function: Any, start: float) -> bool:
        cold = function not in self._warm
        self._warm.add(function)
        self.compile_seconds += cold * (time.monotonic() - start)
        return cold

    @functools.cached_property
    def _steps(self) -> Callable[..., list[Any]]:
        return framework.compile_steps(self._step, [*self._variables, *self._slots], self.config)

    @functools.cached_property
    def _forward(self) -> Callable[..., list[Any]]:
        def forward(data: Any, rows: Any) -> list[Any]:
            outputs = self.model(self._inputs(data, rows), training=False)
            return keras.tree.flatten(outputs)

        return framework.compile_call(forward, self._variables, self.config)

    def _step(self, data: Any, indices: Any, lr_factor: Any) -> list[Any]:
        indices = ops.cast(indices, INT)
        padding = indices < 0
        rows = ops.where(padding, -1 - indices, indices)
        weights = ops.where(padding, 0.0, framework.gather(data["weight"], rows))
        targets = [_columns.take(data[name], rows) for name in targets_of(self._specs)]
        # The optimiser's rate is the schedule's peak between steps, so callbacks can set it.
        peak = ops.copy(ops.convert_to_tensor(self.optimizer.learning_rate))
        rate = peak * (ops.cast(lr_factor, "float32") / LR_FACTOR_SCALE)
        self.optimizer.learning_rate.assign(rate)
        batch = self._inputs(data, rows), targets, weights
        loss, *outputs = self.config.replicas.run(functools.partial(self._update, rate), batch)
        self.optimizer.learning_rate.assign(peak)
        if self._scales_loss:
            self._scale.update(finite=outputs.pop())
        return [loss, *(output[: self.metric_rows] for output in outputs)]

    @property
    def _scales_loss(self) -> bool:
        return self.config.precision == "mixed_float16"

    def _update(self, rate: Any, batch: Any) -> list[Any]:
        """One replica's part of a step."""
        network, (inputs, targets, weights) = self.candidate.train_model, batch
        factor = self.optimizer.scale_loss(self._scale.factor if self._scales_loss else 1.0)

        def objective() -> tuple[Any, list[Any]]:
            with mixed_precision(network, self.config.precision):
                results = network(inputs, training=True)
            raws, outputs = results[: len(targets)], results[len(targets) :]
            heads = zip(self.candidate.losses, targets, raws, outputs, strict=True)
            loss = ops.mean(sum(loss(*tensors) for loss, *tensors in heads) * weights)
            loss = loss + sum(ops.sum(ops.cast(penalty, "float32")) for penalty in network.losses)
            return loss * factor, [loss, *outputs]

        slow = [
            (w, ops.copy(ops.convert_to_tensor(w)))
            for w in network.trainable_variables
            if lr_multiplier(w) != 1
        ]
        gradients, report = framework.differentiate(objective, network)
        if self._scales_loss:
            gradients, finite = self._scale.unscaled(gradients)
            report = [*report, finite]
        framework.apply(self.optimizer, gradients, network)
        for weight in network.trainable_variables:
            if len(weight.shape) > 1:
                weight.assign(weight * ops.cast(1 - rate * self._decay, weight.dtype))
        for weight, before in slow:
            weight.assign(before + (weight - before) * lr_multiplier(weight))
        return report

    def _inputs(self, data: Any, rows: Any) -> Any:
        return single([_columns.take(data[name], rows) for name in self.candidate.columns])
