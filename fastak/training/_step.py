"""The arithmetic of a training step and of scoring a batch, for every instance of a stack."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import (
    ExecutionConfig,
    LossScale,
    framework,
    mixed_precision,
    training_kernels,
)
from fastak.blocks import EPOCH, Candidate, ConvolutionMuon, Recipe, lr_multiplier
from fastak.layers import INT, single
from fastak.training._schedule import LR_FACTOR_SCALE
from fastak.training._stack import StackedVariables
from fastak.training.device import _columns
from fastak.training.metrics._scorer import Scorer

# Untuned. After `t` steps, the average covers about the last `t / _AVERAGE_SPAN` steps. The last
# tenth of the schedule has a hundredth of its summed rate, so that lag loses next to nothing.
_AVERAGE_SPAN = 10


class TrainingStep:
    """A stack's variables, and the functions of them that are compiled.

    Args:
        targets: The names of the targets' columns.
        averages: Keep a running average of the weights, which is what is scored and delivered.
        can_stack: The candidate may also train in a stack, and has to learn the same either way.

    Attributes:
        variables: All the state of training, in the order of its snapshots.
        stacked: For each of `variables`, whether it has an axis of instances.
        delivered: The positions in `variables` of the values for `model.weights`.
    """

    def __init__(
        self,
        candidate: Candidate,
        config: ExecutionConfig,
        targets: Sequence[str],
        scorer: Scorer,
        width: int,
        *,
        averages: bool,
        can_stack: bool,
    ) -> None:
        assert candidate.recipe is not None
        self._candidate, self._config, self._targets = candidate, config, targets
        self._scorer, self._can_stack, model = scorer, can_stack, candidate.model
        with config.replicas.scope(), framework.initialising():
            self.optimizer = candidate.recipe.make_optimizer()
            self._peak = self.optimizer.learning_rate  # of the schedule; callbacks may set it
            self._decay = keras.Variable(np.float32(0), trainable=False, name="weight_decay")
            self._scale = LossScale()  # in every snapshot, since a fallback may end float16
            extras = [*candidate.numbers.variables.values(), self._peak, self._decay]
            self._stack = stack = StackedVariables(model, extras, width)
            self.optimizer.build(stack.trainable_variables)
            self._averages = {
                id(weight): _like(weight) for weight in stack.trainable_variables if averages
            }
        slots = [v for v in self.optimizer.variables if v is not self._peak]
        self.variables = [*stack.variables, *slots, *self._averages.values(), self._scale.variable]
        shared = set(map(id, model.variables))
        self.stacked = [
            len(v.shape) > 0 < width - 1 and id(v) not in shared for v in self.variables
        ]
        self._places = {id(v): place for place, v in enumerate(self.variables)}
        weights = map(stack.of, model.weights)
        self.delivered = [self._places[id(self._averages.get(id(w), w))] for w in weights]

    @property
    def scales_loss(self) -> bool:
        return self._config.precision == "mixed_float16"

    def instance_state(
        self,
        blank: Sequence[np.ndarray],
        weights: Sequence[np.ndarray],
        recipe: Recipe,
        numbers: Mapping[str, float],
    ) -> list[np.ndarray]:
        """Return an instance's values for `variables`: `blank`, with its weights and numbers."""
        traced = self._candidate.numbers.variables
        given: list[tuple[Any, Any]] = [
            *zip(self._candidate.model.weights, weights, strict=True),
            *((variable, numbers[name]) for name, variable in traced.items() if name != EPOCH),
            (self._peak, recipe.learning_rate),
            (self._decay, recipe.weight_decay),
        ]
        state = list(blank)
        for variable, value in given:
            held = self._stack.of(variable)
            for each in (held, self._averages.get(id(held), held)):
                state[self._places[id(each)]] = np.asarray(value, variable.dtype)
        return state

    def train(self, data: Any, indices: Any, lr_factor: Any, epoch: Any) -> list[Any]:
        """Take a step and return the losses. `indices` lists the instances' batches in turn."""
        if (counter := self._candidate.numbers.variables.get(EPOCH)) is not None:
            counter = self._stack.of(counter)
            counter.assign(ops.broadcast_to(ops.cast(epoch, "float32"), counter.shape))
        rows, padding = _rows(indices)
        weights = ops.where(padding, 0.0, framework.gather(data["weight"], rows))
        variable = self._stack.of(self._peak)
        peak = ops.copy(ops.convert_to_tensor(variable))
        rate = peak * (ops.cast(lr_factor, "float32") / LR_FACTOR_SCALE)
        variable.assign(rate)
        batch = *self._take(data, rows), weights
        loss, *finite = self._config.replicas.run(functools.partial(self._update, rate), batch)
        variable.assign(peak)
        if self.scales_loss:
            self._scale.update(*finite)
        if self._averages:
            share = ops.minimum(_AVERAGE_SPAN / ops.cast(self.optimizer.iterations, "float32"), 1.0)
            for weight in self._stack.trainable_variables:
                average = self._averages[id(weight)]
                average.assign(average + ops.cast(share, weight.dtype) * (weight - average))
        return [loss]

    def score(self, data: Any, indices: Any) -> list[Any]:
        """Return the sums of these rows' `Scorer.terms`, and then each head's predictions."""

        def instance(batch: Any) -> list[Any]:
            inputs, targets, padding = batch
            outputs = keras.tree.flatten(self._candidate.model(inputs, training=False))
            terms = self._scorer.terms(targets, outputs)
            return [ops.sum(ops.where(padding[:, None], 0.0, terms), axis=0), *outputs]

        rows, padding = _rows(indices)
        batch = *self._take(data, rows), padding
        return self._stack.map(instance, batch, self._averages)

    def _update(self, rate: Any, batch: Any) -> list[Any]:
        """Run one replica's part of a step."""
        stack, network = self._stack, self._candidate.train_model
        factor = self.optimizer.scale_loss(self._scale.factor if self.scales_loss else 1.0)

        def objective() -> tuple[Any, list[Any]]:
            losses = stack.map(self._loss, batch)
            # Each instance's weights reach only its own loss, so one that diverges harms no other.
            return ops.sum(losses[0]) * factor, losses

        slow = [
            (stack.of(w), ops.copy(ops.convert_to_tensor(stack.of(w))), lr_multiplier(w))
            for w in network.trainable_variables
            if lr_multiplier(w) != 1
        ]
        gradients, report = framework.differentiate(objective, stack)
        if self._can_stack:
            # A stack's gradients are dense. Alone, TensorFlow gives an embedding a sparse one, of
            # which Adam squares each row's part and not their sum. Reshaping makes it dense.
            pairs = zip(gradients, stack.trainable_variables, strict=True)
            gradients = [ops.reshape(gradient, weight.shape) for gradient, weight in pairs]
        if self.scales_loss:
            gradients, finite = self._scale.unscaled(gradients)
            report = [*report, finite]
        self._apply(gradients, rate)
        kept = 1 - rate * stack.of(self._decay)
        for weight in map(stack.of, (w for w in network.trainable_variables if len(w.shape) > 1)):
            weight.assign(weight * ops.cast(stack.each(kept, weight), weight.dtype))
        for weight, before, multiplier in slow:
            weight.assign(before + (weight - before) * multiplier)
        return report

    def _loss(self, batch: Any) -> list[Any]:
        network, (inputs, targets, weights) = self._candidate.train_model, batch
        config = self._config
        with mixed_precision(network, config.precision), training_kernels(network, config):
            results = network(inputs, training=True)
        raws, outputs = results[: len(targets)], results[len(targets) :]
        heads = zip(self._candidate.losses, targets, raws, outputs, strict=True)
        loss = ops.mean(sum(loss(*tensors) for loss, *tensors in heads) * weights)
        return [loss + sum(ops.sum(ops.cast(penalty, "float32")) for penalty in network.losses)]

    def _apply(self, gradients: list[Any], rate: Any) -> None:
        """Take the optimiser's step, passing each instance's rate directly to `update_step`."""
        optimizer, stack = self.optimizer, self._stack

        def update_step(gradient: Any, variable: Any, _: Any) -> None:
            type(optimizer).update_step(optimizer, gradient, variable, stack.each(rate, variable))

        with contextlib.ExitStack() as scopes:
            if stack.width > 1:
                vars(optimizer)["update_step"] = update_step
                scopes.callback(vars(optimizer).pop, "update_step")
            if isinstance(optimizer, ConvolutionMuon):
                weights, axes = stack.trainable_variables, int(stack.width > 1)
                scopes.enter_context(optimizer.together(gradients, weights, self._config, axes))
            framework.apply(optimizer, gradients, stack)

    def _take(self, data: Any, rows: Any) -> tuple[Any, list[Any]]:
        inputs = single([_columns.take(data[name], rows) for name in self._candidate.columns])
        return inputs, [_columns.take(data[name], rows) for name in self._targets]


def _rows(indices: Any) -> tuple[Any, Any]:
    """Return a batch's row numbers, and a mask of the rows that are padding."""
    indices = ops.cast(indices, INT)
    padding = indices < 0
    return ops.where(padding, -1 - indices, indices), padding


def _like(weight: keras.Variable) -> keras.Variable:
    zeros = np.zeros(weight.shape, weight.dtype)
    return keras.Variable(zeros, dtype=weight.dtype, trainable=False, name="average")
