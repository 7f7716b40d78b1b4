"""The epoch loop: training runs of one program by gradient steps, an epoch of each at a time."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastak._records import Status, ranking_loss
from fastak.backend import Float16Overflow
from fastak.data import shuffled_batches
from fastak.training._callbacks import Callbacks
from fastak.training._compiled import CompiledModel, side_by_side
from fastak.training._fitter import Fitter, Turn
from fastak.training._messages import TrainRequest
from fastak.training._problem import SearchProblem
from fastak.training._run import Checkpoint, Run, check_rankable
from fastak.training._schedule import RUNGS, DeadlineSchedule, survivors
from fastak.training._scoring import Scored, ScoredRows
from fastak.training._stack import Slot, Snapshot

_RECALIBRATION_STEPS = 20  # at a momentum of 0.9, they leave 12% of the old statistics
_MIN_SECONDS = 0.75  # for all folds of a request that must produce a model; a judgement
_SHARE_OF_LAYERS = 0.3  # of a fold's time for its estimator layers, before steps; a judgement
_MIDPOINT = (0.45, 0.75)  # an epoch that ends within these shares of a run counts as half time


@dataclass
class _Stack:
    """Members that one call of the device trains: each one's run and fold, and their state."""

    runs: Sequence[Run]
    folds: Sequence[int]
    state: Snapshot


@dataclass
class _Ending:
    """A run's members at the end of an epoch."""

    states: list[Slot] = field(default_factory=list)
    weights: list[Slot] = field(default_factory=list)
    validation: list[Scored] = field(default_factory=list)
    training: list[Scored] = field(default_factory=list)


class Cohort(Fitter):
    """Trains runs in step with each other, in as many stacks as they need.

    Everything that outlives an epoch is in the runs, so after a fault they go on from the end of
    the last one, in stacks of any width.
    """

    def __init__(
        self, problem: SearchProblem, request: TrainRequest, runs: Sequence[Run], turn: Turn
    ) -> None:
        super().__init__(problem, request, runs, turn)
        self._schedule = DeadlineSchedule(request.epochs, turn.deadline, turn.left)
        self._callbacks = Callbacks(problem, math.ceil(request.epochs))
        self._validation = ScoredRows(problem, [fold.validation for fold in request.folds])
        self._training = ScoredRows.of_training(problem, request.folds)
        self._stacks: list[_Stack] = []
        self._loaded: _Stack | None = None
        self._epochs, self._lengths = 0.0, problem.text_lengths(runs[0].info)

    def detach(self) -> None:
        self._callbacks.detach()
        self._stacks, self._loaded = [], None
        try:
            for run in self._active:
                run.to_host()
        except Exception:  # the fault has taken the device's memory with it
            self._epochs = 0.0
            self._schedule = DeadlineSchedule(
                self.request.epochs, self._turn.deadline, self._turn.left
            )
            for run in self._active:
                run.restart()

    @property
    def _active(self) -> list[Run]:
        return [run for run in self.runs if run.status == Status.RUNNING]

    def _fit(self, compiled: CompiledModel, setup_seconds: Callable[[], float]) -> None:
        for run in self._active:
            run.states = run.states or self._start(compiled, run)
        self._pack(compiled)
        self._load(compiled, self._stacks[0])
        if self._turn.number == self._epochs == 0:
            self._turn.deadline.begin_compiling()
        compiled.compile_scoring()
        if self._is_too_late:
            for run in self._active:
                run.end(Status.STOPPED)
            return
        self._callbacks.attach(compiled, self._steps(compiled))
        while self._active and not compiled.model.stop_training:
            if not self._epoch(compiled, math.ceil(self._epochs), setup_seconds):
                break
        self._finish(compiled)

    def _start(self, compiled: CompiledModel, run: Run) -> list[Slot]:
        run.order, states = compiled.candidate.weight_order, []
        for done, (index, fold) in enumerate(zip(run.indices, run.folds, strict=True)):
            limits = self._limits(_SHARE_OF_LAYERS / (len(run.folds) - done))
            weights = run.given_weights(index) or compiled.initial_weights(
                index, run.rows_to_fit(fold), **limits
            )
            states.append(compiled.start(run.info, weights))
        return states

    def _pack(self, compiled: CompiledModel) -> None:
        """Fill as few stacks as possible with the members that are still training."""
        members = [
            (run, index, state)
            for run in self._active
            for index, state in zip(run.indices, run.states, strict=True)
        ]
        self._stacks, self._loaded = [], None
        for first in range(0, len(members), compiled.width):
            runs, folds, states = zip(*members[first : first + compiled.width], strict=True)
            self._stacks.append(_Stack(runs, folds, compiled.pack(states)))

    def _load(self, compiled: CompiledModel, stack: _Stack) -> None:
        if stack is not self._loaded:
            compiled.restore(stack.state)
            self._loaded = stack

    def _steps(self, compiled: CompiledModel) -> int:
        """The steps of an epoch, which are the same on every fold."""
        return math.ceil(max(len(fold.train) for fold in self.request.folds) / compiled.batch_size)

    def _epoch(
        self, compiled: CompiledModel, epoch: int, setup_seconds: Callable[[], float]
    ) -> bool:
        """Train for an epoch, or for what the schedule has left of one. False if that is none."""
        steps, request = self._steps(compiled), self.request
        orders = {
            index: shuffled_batches(
                request.folds[index].train,
                compiled.batch_size,
                np.random.default_rng([request.seed, index, epoch]),
                steps,
                self._lengths,
            )
            for index in self.runs[0].indices
        }
        executions: list[np.ndarray] = []  # the first stack decides them, and the others follow
        endings: dict[Run, _Ending] = defaultdict(_Ending)
        overhead = 0.0
        for number, stack in enumerate(self._stacks if self._epochs == epoch else ()):
            start = time.monotonic()
            self._load(compiled, stack)
            overhead += time.monotonic() - start
            batches = side_by_side([orders[index] for index in stack.folds], compiled.width)
            taken = 0
            for taken in self._train(compiled, stack, batches, epoch, executions, setup_seconds):
                done = (number + taken / steps) / len(self._stacks)
                self._report(min(epoch + done, self._schedule.end), self._schedule.end)
            if not taken or not self._active:
                return False
            if (self._schedule.end - epoch) * steps < taken + 1:
                self._recalibrate_batch_norm(compiled, batches, epoch * steps + taken)
            start = time.monotonic()
            self._score(compiled, stack, endings)
            overhead += time.monotonic() - start
        if not endings:
            return False
        start, stacks = time.monotonic(), len(self._stacks)
        self._end_epoch(compiled, epoch, epoch + sum(map(len, executions)) / steps, endings)
        compiled.timer.epoch_overhead = (overhead + time.monotonic() - start) / stacks
        self._drop_losers(compiled, epoch)
        return True

    def _train(
        self,
        compiled: CompiledModel,
        stack: _Stack,
        batches: np.ndarray,
        epoch: int,
        executions: list[np.ndarray],
        setup_seconds: Callable[[], float],
    ) -> Iterator[int]:
        """Take one stack's steps of an epoch. Yields how many, after each execution."""
        iterator, step, deadline = compiled.data.over(batches), 0, self._turn.deadline
        leads, following = stack is self._stacks[0], iter(executions)
        is_first = leads and self._turn.number == epoch == 0
        while self._active and not compiled.model.stop_training:
            if self.request.must_produce_model and is_first and step <= 1:  # step 0 compiles
                deadline.leave_at_least(_MIN_SECONDS)
            if leads:
                most = min(compiled.capacity, iterator.steps_left(step))
                position = epoch, step, len(batches)
                factors = self._schedule.next(*position, compiled.timer, most, len(self._stacks))
                executions += [factors] if len(factors) else []
            if (lr_factors := next(following, None)) is None:
                return
            if step == 0:
                self._callbacks.on_epoch_begin(epoch)
            self._callbacks.on_train_batch_begin(step)
            losses = compiled.train(iterator, step, lr_factors)
            for run, loss in zip(stack.runs, losses, strict=False):
                if not math.isfinite(loss):
                    self._fail(compiled, run, f"The loss became {loss} in epoch {epoch + 1}.")
            if is_first and step == 0:
                deadline.end_compiling(setup_seconds())
            step += len(lr_factors)
            self._callbacks.on_train_batch_end(step - 1, {"loss": float(losses[0])})
            yield step

    def _fail(self, compiled: CompiledModel, run: Run, message: str) -> None:
        if isinstance(error := compiled.divergence(message), Float16Overflow):
            raise error
        if run.status == Status.RUNNING:
            run.end(Status.FAILED, error)

    def _recalibrate_batch_norm(
        self, compiled: CompiledModel, batches: np.ndarray, taken: int
    ) -> None:
        """After a very short run, let moving averages catch up, in steps at a rate of 0."""
        if compiled.has_moving_averages and taken < 3 * _RECALIBRATION_STEPS:
            if self._loaded is self._stacks[0]:
                each = max(compiled.timer.step, 1e-6) * len(self._stacks)
                affordable = self._turn.deadline.seconds_left / each
                self._recalibration_steps = int(min(_RECALIBRATION_STEPS, affordable))
            count, step = self._recalibration_steps, 0
            iterator = compiled.data.over(batches[np.arange(count) % len(batches)])
            while step < count:
                lr_factors = np.zeros(min(iterator.steps_left(step), compiled.capacity), "int32")
                compiled.train(iterator, step, lr_factors)
                step += len(lr_factors)

    def _score(self, compiled: CompiledModel, stack: _Stack, endings: dict[Run, _Ending]) -> None:
        stack.state = compiled.snapshot()
        weights = stack.state.part(compiled.step.delivered)
        validation = self._validation.run(compiled, stack.folds)
        training = self._training.run(compiled, stack.folds)
        for place, run in enumerate(stack.runs):
            ending = endings[run]
            ending.states.append(Slot(stack.state, place))
            ending.weights.append(Slot(weights, place))
            ending.validation += validation[place : place + 1]
            ending.training.append(training[place])

    def _checkpoint(self, run: Run, ending: _Ending, epochs: float) -> Checkpoint:
        scores = self._validation.scores(ending.validation, run.indices)
        predictions = [scored.predictions for scored in ending.validation]
        return Checkpoint(epochs, scores, ending.weights, predictions)

    def _end_epoch(
        self, compiled: CompiledModel, epoch: int, epochs: float, endings: dict[Run, _Ending]
    ) -> None:
        found = []
        for run in self._active:
            try:
                checkpoint = self._checkpoint(run, endings[run], epochs)
                logs = self._training.scores(endings[run].training, run.indices)
            except FloatingPointError as error:
                self._fail(compiled, run, str(error))
                continue
            try:
                check_rankable(self._problem, checkpoint.scores)
            except FloatingPointError as error:
                run.end(Status.FAILED, error)
                continue
            logs |= {f"val_{name}": score for name, score in checkpoint.scores.items()}
            self._callbacks.on_epoch_end(epoch, logs)
            if self._problem.callbacks:  # which may have changed the weights or the rate
                endings[run].states = [Slot(compiled.snapshot())]
            found.append((run, checkpoint, logs))
        # The device is not used from here on, so no fault can leave the runs at different epochs.
        self._epochs = epochs
        midway = _MIDPOINT[0] <= epochs / self._schedule.end <= _MIDPOINT[1]
        for run, checkpoint, logs in found:
            run.states, run.epochs = endings[run].states, epochs
            run.keep_if_best(checkpoint)
            for name, value in logs.items():
                run.history[name].append(value)
            whole = len(run.folds) == len(self.request.folds)
            if midway and whole and checkpoint.scores and run.midpoint_loss is None:
                run.midpoint_loss = ranking_loss(checkpoint.scores)

    def _drop_losers(self, compiled: CompiledModel, epoch: int) -> None:
        """Stop the runs that trail the request's rival, and at each rung the worse half."""
        for run in self._active:
            if run.midpoint_loss is not None and self.request.prunes(0, run.midpoint_loss):
                run.end(Status.STOPPED)
        folds, end, rank = len(self.runs[0].folds), self._schedule.end, self._problem.scorer.rank
        if len(self._active) > 1 and any(
            epoch < rung * end <= self._epochs < end for rung in RUNGS
        ):
            ranked = sorted(self._active, key=lambda run: rank(run.best.scores) if run.best else ())
            for run in ranked[survivors(len(ranked), folds, compiled.width) :]:
                run.end(Status.STOPPED)
        if 0 < math.ceil(len(self._active) * folds / compiled.width) < len(self._stacks):
            self._pack(compiled)

    def _finish(self, compiled: CompiledModel) -> None:
        (run, *_), timer = self.runs, compiled.timer
        self._callbacks.on_train_end({name: scores[-1] for name, scores in run.history.items()})
        if self._problem.callbacks and run.status != Status.FAILED:
            # One of them may have put other weights in place.
            self._score(compiled, self._stacks[0], endings := {run: _Ending()})
            run.keep_if_best(self._checkpoint(run, endings[run], self._epochs))
        for each in self._active:
            each.end(Status.COMPLETED)
        if timer.step:
            steps, folds = math.ceil(self._problem.rows / compiled.batch_size), len(run.folds)
            stacks = math.ceil(folds / compiled.width)
            self.epoch_seconds = (timer.step * steps + timer.epoch_overhead) * stacks / folds
        self._stacks, self._loaded = [], None
