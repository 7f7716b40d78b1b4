"""A network on the device, with a compiled program that many folds and trials can reuse."""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from fastak import _clock
from fastak._records import Weights
from fastak.backend import (
    ExecutionConfig,
    Float16Overflow,
    Loops,
    assign_all,
    caching_layers,
    framework,
    sublayers,
)
from fastak.blocks import Candidate
from fastak.data import Fold, targets_of
from fastak.layers import INT
from fastak.training._layout import layout_for, training_rows
from fastak.training._messages import CandidateInfo, TrainRequest
from fastak.training._on_device import OnDevice
from fastak.training._problem import SearchProblem
from fastak.training._program import Program
from fastak.training._schedule import StepTimer
from fastak.training._stack import Slot, Snapshot
from fastak.training._step import TrainingStep
from fastak.training.device._dataset import DeviceDataset
from fastak.training.device._feed import SCORE, TRAIN, Call, Feed, Stretch


class Scored(NamedTuple):
    """One instance's summed `Scorer.terms` on some rows, and its predictions on the device."""

    sums: np.ndarray
    predictions: Slot


class EpochEnd(NamedTuple):
    """One instance's weights and scores at the end of an epoch."""

    weights: Slot
    validation: Scored
    training: Scored


class Outcome(NamedTuple):
    """The results of one call to the device.

    Attributes:
        losses: For each stretch, each instance's mean loss over the steps.
        ends: For each stretch that was scored, each instance's results.
        state: The stack's state at the end of the call, if its last stretch was scored.
    """

    losses: np.ndarray
    ends: list[list[EpochEnd]]
    state: Snapshot | None


class CompiledModel(OnDevice):
    """Trains and scores the stack whose state was last loaded with `restore`.

    Attributes:
        step: The stack's variables, and the arithmetic of one batch.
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
        # Weights are not averaged under batch normalisation, whose statistics would not fit them,
        # or with a user's layer, which may read its weights in a way that cannot be redirected.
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
        self.layout = layout_for(
            problem,
            info,
            self.model,
            config,
            batch_size=batch_size,
            width=width,
            streams=data.streams,
        )
        outputs = [x.shape[1:] for x in self.model.outputs]
        self._program = Program(self.step, self.layout, config, outputs, problem.scorer.term_count)
        blank = framework.to_host([variable.value for variable in self.step.variables])
        self._blank = Snapshot(blank, self.step.stacked).instance(0)
        self._info, self._fitted = info, dict[tuple[int, bytes], list[np.ndarray]]()

    @property
    def is_warm(self) -> bool:
        return {TRAIN, SCORE} <= self._warm

    @property
    def nbytes(self) -> int:
        """The approximate size of the program's variables on the device."""
        return 4 * sum(math.prod(v.shape) for v in self._program.variables)

    def initial_weights(self, index: int, fold: Fold, **limits: Any) -> list[np.ndarray]:
        """Return the weights that fold `index` starts from, in any trial of the program.

        Each fold of a small model gets different weights, since the folds' mean is delivered. That
        lowered the mean's error on three tables by 0 to 2%.
        """
        if not self._info.is_swappable:
            return self.fit_layers(fold, **limits)
        key = index, hashlib.blake2b(fold.train.tobytes()).digest()
        if key not in self._fitted or any(
            x.fit_flops() for _, x in self.candidate.estimator_layers
        ):
            own = self._problem.initial_weights(self._info.values, index) if index else None
            self._fitted[key] = self.fit_layers(fold, own, **limits)
        return self._fitted[key]

    def start(self, info: CandidateInfo, weights: Weights) -> Slot:
        """Return the state of an instance of `info`'s trial before its first step."""
        assert info.recipe is not None
        recipe = info.recipe.scaled(self.batch_size, self._problem.rows)
        return Slot(Snapshot(self.step.instance_state(self._blank, weights, recipe, info.numbers)))

    def pack(self, slots: Sequence[Slot]) -> Snapshot:
        """Stack these instances' states. The first instance also fills the spare places."""
        slots = [*slots, *[slots[0]] * (self.width - len(slots))]
        sources = list({id(slot.snapshot): slot.snapshot for slot in slots}.values())
        if not any(source.is_on_host for source in sources):
            if self.width == 1:
                return sources[0]
            if self.config.gpu:  # on a CPU, the host's memory is the device's
                return self._regrouped(slots, sources)
        pairs = zip(
            zip(*(slot.read() for slot in slots), strict=True), self.step.stacked, strict=True
        )
        arrays = [np.stack(own) if stacked else own[0] for own, stacked in pairs]
        return Snapshot(arrays, self.step.stacked)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._loops.read(self.step.variables), self.step.stacked)

    def restore(self, snapshot: Snapshot) -> None:
        if not snapshot.is_on_host:
            self._loops.write(self.step.variables, snapshot.arrays)
            return
        assign_all(self.step.variables, snapshot.arrays)
        self._forget_constants()

    def divergence(self, message: str) -> FloatingPointError:
        """Return the error for non-finite numbers. In float16 it leads to a retry in float32."""
        return (Float16Overflow if self.step.scales_loss else FloatingPointError)(message)

    def _samples(self, folds: Sequence[Fold]) -> list[np.ndarray]:
        """Choose the training rows on which each fold is scored."""
        layout, rng = self.layout, np.random.default_rng(0)
        wanted = training_rows(max(len(fold.validation) for fold in folds), layout.batch_size)
        room = layout.training_batches * layout.score_size
        count = min(wanted, room, *(len(fold.train) for fold in folds))
        return [rng.choice(fold.train, count, replace=False) for fold in folds]

    def feed(self, request: TrainRequest, indices: Sequence[int]) -> Feed:
        """Put on the device the row numbers of the request's folds at `indices`."""
        return Feed(
            self.data,
            self.layout,
            {index: request.folds[index] for index in indices},
            max(len(fold.train) for fold in request.folds),
            self._samples(request.folds),
            request.seed,
            self._problem.text_lengths(self._info),
        )

    def run(self, feed: Feed, folds: Sequence[int], stretches: Sequence[Stretch]) -> Outcome:
        """Train and score the stack. `folds` gives each instance's fold."""
        start, program = _clock.now(), self._program
        steps = np.array([len(stretch.lr_factors) for stretch in stretches])
        scored = [number for number, stretch in enumerate(stretches) if stretch.is_scored]
        losses = np.zeros((len(stretches), self.width))
        for call in feed.calls(folds, stretches):
            found, sums = self._call(*call)
            losses += np.where(call.counts[:, TRAIN, None], found, 0)[: len(stretches)]
        if steps.any() and not self._was_cold(TRAIN, start):
            self.timer.record(_clock.now() - start, int(steps.sum()), len(scored))
        losses /= np.maximum(steps, 1)[:, None]
        if not scored:
            return Outcome(losses, [], None)
        state, records = self.snapshot(), self._loops.read(program.records)
        outputs, weights = program.outputs(records), program.weights(records, state)
        parts = range(feed.batches[0]), range(feed.batches[0], sum(feed.batches))

        def end(stretch: int, instance: int) -> EpochEnd:
            validation, training = (
                Scored(
                    program.sums_of(sums, stretch, instance, batches),
                    program.predictions(outputs, stretch, instance, batches),
                )
                for batches in parts
            )
            return EpochEnd(weights(stretch, instance), validation, training)

        ends = [[end(number, instance) for instance in range(len(folds))] for number in scored]
        return Outcome(losses, ends, state if stretches[-1].is_scored else None)

    def begin_compiling(self, feed: Feed) -> None:
        """Compile in the background, unless a layer has yet to turn its weights into constants."""
        if SCORE not in self._warm and not caching_layers(self.model):
            call, start = feed.probe(), _clock.now()
            self._loops.compile(*call)
            self.compile_seconds += _clock.now() - start

    def compile_scoring(self, feed: Feed) -> None:
        """Compile scoring now, and time it, so that a schedule can leave room for it."""
        if SCORE in self._warm:
            return
        call, start = feed.probe(), _clock.now()
        self._timed(call)
        self._was_cold(SCORE, start)
        batch = self._timed(call) - self._timed(call._replace(counts=0 * call.counts))
        self.timer.scoring = max(batch, 0) * self.layout.scored_batches

    def warm_up(self) -> None:
        """Compile everything by running it once. This leaves the variables with useless values."""
        request = TrainRequest(self._info.values, self._problem.dataset.folds)
        feed = self.feed(request, [0])
        self.compile_scoring(feed)
        self.run(feed, [0], [Stretch(0, 0, np.zeros(self.layout.block, "int32"), 0)])

    def _timed(self, call: Call) -> float:
        start = _clock.now()
        self._call(*call)
        return _clock.now() - start

    def _call(self, arguments: Any, counts: np.ndarray) -> list[np.ndarray]:
        """Run the program, and wait for its losses and its sums."""
        self._loops(arguments, counts)
        return framework.to_host([self._program.losses.value, self._program.sums.value])

    def _regrouped(self, slots: Sequence[Slot], sources: Sequence[Snapshot]) -> Snapshot:
        arrays = sources[0].arrays
        for source in sources:
            instances = [slot.instance if slot.snapshot is source else -1 for slot in slots]
            arrays = self._adopt(arrays, source.arrays, np.array(instances, "int64"))
        return Snapshot(arrays, self.step.stacked)

    @functools.cached_property
    def _adopt(self) -> Callable[..., list[Any]]:
        """A function that copies another stack's instances to where `instances` is not -1."""

        def adopt(arrays: list[Any], others: list[Any], instances: Any) -> list[Any]:
            taken, found = ops.cast(ops.maximum(instances, 0), INT), []
            for own, other, stacked in zip(arrays, others, self.step.stacked, strict=True):
                chosen = ops.reshape(instances >= 0, (-1, *[1] * (len(own.shape) - 1)))
                found.append(
                    ops.where(chosen, framework.gather(other, taken), own) if stacked else own
                )
            return found

        return framework.compile_call(adopt, [], self.config)

    @functools.cached_property
    def _loops(self) -> Loops:
        return framework.compile_loops(self._program.loops, self._program.variables, self.config)
