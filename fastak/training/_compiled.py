"""A candidate on the device, with compiled functions that many folds and trials can reuse."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from fastak._records import Weights
from fastak.backend import (
    ExecutionConfig,
    Float16Overflow,
    assign,
    caching_layers,
    framework,
    set_weights,
    sublayers,
)
from fastak.blocks import Candidate
from fastak.data import Fold, in_order, padded_batches, targets_of
from fastak.layers import single
from fastak.training._layer_fitter import LayerFitter
from fastak.training._messages import CandidateInfo
from fastak.training._problem import SearchProblem
from fastak.training._schedule import StepTimer
from fastak.training._stack import Slot, Snapshot
from fastak.training._step import TrainingStep
from fastak.training.device import _columns
from fastak.training.device._dataset import BatchIterator, DeviceDataset

_MAX_STEPS_PER_EXECUTION = 256  # a judgement, which bounds the indices that one call takes
_CHEAP_ROW_FLOPS = 2e6  # a judgement: such rows are scored 16 training batches at a time, not 2


class _OnDevice:
    """What the compiled forms of all candidates share.

    Attributes:
        compile_seconds: All the time that it has spent compiling.
        width: How many members it trains at a time.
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
        """The initial weights, after the layers that need no gradients have learned from `fold`."""
        set_weights(self.model, initial or self._initial)
        self._layer_fitter.fit(self.data.source, self._problem.dataset.specs, fold, **limits)
        self._forget_constants()
        return _weights_of(self.model)

    def _forget_constants(self) -> None:
        """Call this after assigning weights, in case a layer has baked in the old ones."""
        for layer in caching_layers(self.model):
            layer.finalize_state()
            self._warm.clear()
            for name in ("_steps", "_forward"):
                vars(self).pop(name, None)

    def _was_cold(self, function: Any, start: float) -> bool:
        cold = function not in self._warm
        self._warm.add(function)
        self.compile_seconds += cold * (time.monotonic() - start)
        return cold


class GradientFreeModel(_OnDevice):
    """A baseline, trees or a linear model, which takes no steps."""

    def predict(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """One array a head, computed in batches of `size`."""
        start, found = time.monotonic(), []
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


class CompiledModel(_OnDevice):
    """Trains and scores the stack whose state was last put in it with `restore` or `pack`.

    Attributes:
        capacity: The most steps in one call of `train`.
        score_size: The rows of each member in a batch that is scored.
    """

    def __init__(
        self,
        problem: SearchProblem,
        candidate: Candidate,
        config: ExecutionConfig,
        data: DeviceDataset,
        batch_size: int,
        info: CandidateInfo,
        width: int,
    ) -> None:
        super().__init__(problem, candidate, config, data, batch_size)
        self.width, self.timer, dataset = width, StepTimer(), problem.dataset
        self.has_moving_averages = any(
            isinstance(layer, keras.layers.BatchNormalization) for layer in sublayers(self.model)
        )
        # Batch normalisation's statistics would not fit averaged weights, and a user's layer may
        # read its weights in a way that nothing can stand in for.
        plain = not self.has_moving_averages and not problem.graph.users_blocks
        self.step = TrainingStep(
            candidate,
            config,
            targets_of(dataset.specs),
            problem.scorer,
            width,
            averages=plain and info.is_swappable,
            can_stack=info.can_stack,
        )
        rows = max(len(fold.train) for fold in dataset.folds)
        self.capacity = min(_MAX_STEPS_PER_EXECUTION, math.ceil(rows / batch_size))
        scored = max(len(fold.validation) for fold in dataset.folds) or batch_size
        most = batch_size * (16 if info.flops < _CHEAP_ROW_FLOPS else 2)
        self.score_size = math.ceil(scored / math.ceil(scored / most))
        self._blank = self.snapshot().member(0)
        self._info, self._fitted = info, dict[tuple[int, bytes], list[np.ndarray]]()

    @property
    def is_warm(self) -> bool:
        return {"train", "score"} <= self._warm

    def initial_weights(self, index: int, fold: Fold, **limits: Any) -> list[np.ndarray]:
        """What the fold of this number starts from, in any trial of the program.

        A small model's folds each get weights of their own, since their mean is what is delivered:
        that lowered its error on three tables by 0 to 2%.
        """
        if not self._info.is_swappable:
            return self.fit_layers(fold, **limits)
        key = index, hashlib.blake2b(fold.train.tobytes()).digest()
        if key not in self._fitted or any(
            x.fit_flops() for _, x in self.candidate.estimator_layers
        ):
            own = (
                _weights_of(self._problem.build(self._info.values, index).model) if index else None
            )
            self._fitted[key] = self.fit_layers(fold, own, **limits)
        return self._fitted[key]

    def start(self, info: CandidateInfo, weights: Weights) -> Slot:
        """The state of a member of `info`'s trial before its first step."""
        assert info.recipe is not None
        recipe = info.recipe.scaled(self.batch_size, self._problem.rows)
        return Slot(Snapshot(self.step.member_state(self._blank, weights, recipe, info.numbers)))

    def pack(self, slots: Sequence[Slot]) -> Snapshot:
        """The state of a stack of these members. The first also fills the places that are left."""
        states = [slot.read() for slot in slots]
        states += states[:1] * (self.width - len(states))
        pairs = zip(zip(*states, strict=True), self.step.stacked, strict=True)
        arrays = [np.stack(own) if stacked else own[0] for own, stacked in pairs]
        return Snapshot(arrays, self.step.stacked)

    def snapshot(self) -> Snapshot:
        return Snapshot(framework.read(self.step.variables), self.step.stacked)

    def restore(self, snapshot: Snapshot) -> None:
        if not isinstance(snapshot.arrays[0], np.ndarray):
            framework.write(self.step.variables, snapshot.arrays)
            return
        for variable, value in zip(self.step.variables, snapshot.arrays, strict=True):
            assign(variable, value)
        self._forget_constants()

    def divergence(self, message: str) -> FloatingPointError:
        """The error for numbers that are not finite. In float16 it leads to a retry in float32."""
        return (Float16Overflow if self.step.scales_loss else FloatingPointError)(message)

    def train(self, batches: BatchIterator, step: int, lr_factors: np.ndarray) -> np.ndarray:
        """Take steps in one execution. Returns each member's mean loss."""
        start, count = time.monotonic(), len(lr_factors)
        data, ahead = batches.at(step)
        indices = np.zeros((self.capacity, *ahead.shape[1:]), "int32")
        indices[:count] = ahead[:count]
        lr_factors = np.pad(lr_factors, (0, self.capacity - count))
        (losses,) = framework.to_host(self._steps(data, indices, lr_factors, np.int32(count)))
        if not self._was_cold("train", start):
            self.timer.record(time.monotonic() - start, count)
        return losses.reshape(self.width) / count

    def score(self, rows: Sequence[np.ndarray]) -> tuple[np.ndarray, Snapshot]:
        """For each member's `rows`, the sums of `Scorer.terms`, and the batches of predictions."""
        start, size, terms = time.monotonic(), self.score_size, self._problem.scorer.term_count
        count = math.ceil(max(map(len, rows)) / size)
        own = [padded_batches(some, size, count) for some in rows]
        sums, outputs = np.zeros((self.width, terms)), []
        for data, batches in self.data.over(side_by_side(own, self.width)):
            totals = np.zeros((self.width, terms) if self.width > 1 else terms, "float32")
            for batch in batches:
                totals, *found = self._forward(data, batch, totals)
                outputs += found
            sums += framework.to_host([totals])[0]
        self._was_cold("score", start)
        return sums, Snapshot(outputs, [self.width > 1] * len(outputs))

    def compile_scoring(self) -> None:
        """Compile scoring now, and time it, so that a schedule can leave room for it."""
        if "score" not in self._warm:
            rows = self._problem.dataset.folds[0]
            self.score([rows.train[:1]])
            start = time.monotonic()
            self.score([rows.train[:1]])
            batches = 1 + len(rows.validation) / self.score_size
            self.timer.epoch_overhead = (time.monotonic() - start) * batches

    def warm_up(self) -> None:
        """Compile everything by running it once, which leaves nothing of use in the variables."""
        self.compile_scoring()
        rows = np.zeros((1, self.width * self.batch_size), "int32")
        self.train(self.data.over(rows), 0, np.zeros(1, "int32"))

    @functools.cached_property
    def _steps(self) -> Callable[..., list[Any]]:
        return framework.compile_steps(self.step.train, self.step.variables, self.config)

    @functools.cached_property
    def _forward(self) -> Callable[..., list[Any]]:
        return framework.compile_call(self.step.score, self.step.scored_variables, self.config)


def _weights_of(model: keras.Model) -> list[np.ndarray]:
    return framework.to_host([weight.value for weight in model.weights])


def side_by_side(batches: list[np.ndarray], width: int) -> np.ndarray:
    """The members' batches as a stack's. The first member's also fill the places that are left."""
    return np.concatenate(batches + batches[:1] * (width - len(batches)), axis=1)


def joined(batches: Sequence[np.ndarray], heads: int, rows: int) -> list[np.ndarray]:
    """One array a head, from the heads' predictions for one batch after another."""
    return [np.concatenate(batches[head::heads])[:rows] for head in range(heads) if batches]
