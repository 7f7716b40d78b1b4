"""A candidate with its optimiser and compiled functions, which many runs can reuse."""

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
    LossScale,
    assign,
    caching_layers,
    framework,
    mixed_precision,
    sublayers,
)
from fastak.blocks import Candidate, lr_multiplier
from fastak.data import Specs, in_order, targets_of
from fastak.layers import INT, single
from fastak.training._layer_fitter import LayerFitter
from fastak.training._schedule import LR_FACTOR_SCALE, StepTimer
from fastak.training.device import _columns
from fastak.training.device._dataset import BatchIterator, DeviceDataset

_MAX_STEPS_PER_EXECUTION = 256  # the most steps in one dispatch
# Training scores come from this many rows an epoch, which bounds what the device sends back.
_METRIC_ROWS, _METRIC_NUMBERS = 8192, 1 << 20

State = tuple[list[np.ndarray], list[np.ndarray]]  # the model's variables, and the optimiser's


class CompiledModel:
    """
    Attributes:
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
        self.capacity = min(
            _MAX_STEPS_PER_EXECUTION, steps + 1
        )  # another fold may have a few more rows
        self.metric_rows = min(batch_size, math.ceil(metric_rows / steps))
        self.timer = StepTimer()
        self.layer_fitter = LayerFitter(candidate, config)
        self.setup_seconds = 0.0  # compiling; whoever reads this resets it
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

    def reset(self, learning_rate: float, weight_decay: float) -> None:
        self.restore(self._initial)
        if self.trains:
            self.optimizer.learning_rate.assign(learning_rate)
            self._decay.assign(weight_decay)

    def snapshot(self) -> State:
        found = framework.to_host([v.value for v in (*self._variables, *self._slots)])
        return found[: len(self._variables)], found[len(self._variables) :]

    def restore(self, state: State) -> None:
        for variable, value in zip(
            (*self._variables, *self._slots), (*state[0], *state[1]), strict=True
        ):
            assign(variable, value)
        self.refresh()

    def weights_in(self, state: State) -> list[np.ndarray]:
        by_variable = dict(zip(map(id, self._variables), state[0], strict=True))
        return [by_variable[id(weight)] for weight in self.model.weights]

    def refresh(self) -> None:
        """Call this after assigning weights, in case a layer has baked in the old ones."""
        for layer in caching_layers(self.model):
            layer.finalize_state()
            self._warm.clear()
            vars(self).pop("_steps", None)
            vars(self).pop("_forward", None)

    def train(self, batches: BatchIterator, step: int, lr_factors: np.ndarray) -> list[np.ndarray]:
        """One dispatch. Returns each step's loss, then each head's watched predictions."""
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
        self.setup_seconds += cold * (time.monotonic() - start)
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
