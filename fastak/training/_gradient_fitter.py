"""The epoch loop, which trains the runs of one program by gradient steps, in lockstep."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastak import _clock
from fastak._records import Status, ranking_loss
from fastak.backend import Float16Overflow
from fastak.training._callbacks import Callbacks
from fastak.training._compiled import CompiledModel, EpochEnd, Outcome
from fastak.training._fitter import Fitter, Turn
from fastak.training._messages import TrainRequest
from fastak.training._problem import SearchProblem
from fastak.training._run import Checkpoint, Run, check_rankable
from fastak.training._schedule import RUNGS, DeadlineSchedule, survivors
from fastak.training._scoring import ScoredRows
from fastak.training._stack import Slot, Snapshot
from fastak.training.device._feed import Feed, Stretch

_RECALIBRATION_STEPS = 20  # at a momentum of 0.9, they leave 12% of the old statistics
_MIN_SECONDS = 0.75  # untuned; for all folds of a request that must produce a model
_SHARE_OF_LAYERS = 0.3  # untuned; of a fold's time, for its estimator layers before any step
_MIDPOINT = (0.45, 0.75)  # an epoch that ends within these shares of a run counts as half time


@dataclass
class _Stack:
    """Instances that one call of the device trains: each one's run and fold, and their state."""

    runs: Sequence[Run]
    folds: Sequence[int]
    state: Snapshot


class GradientFitter(Fitter):
    """Trains runs in lockstep, in as many stacks as they need.

    In a round, each stack trains to the end of an epoch, or of several if they are cheap. The runs
    hold all state that outlives a round, so after a fault they resume from the end of the last
    round, in stacks of any width.
    """

    def __init__(
        self, problem: SearchProblem, request: TrainRequest, runs: Sequence[Run], turn: Turn
    ) -> None:
        super().__init__(problem, request, runs, turn)
        self._schedule = DeadlineSchedule(request.epochs, turn.deadline, turn.left)
        self._callbacks = Callbacks(problem, math.ceil(request.epochs))
        self._validation = ScoredRows(problem, [fold.validation for fold in request.folds])
        self._stacks: list[_Stack] = []
        self._loaded: _Stack | None = None
        self._epochs = 0.0

    def detach(self) -> None:
        self._callbacks.detach()
        self._stacks, self._loaded = [], None
        try:
            for run in self._active:
                run.to_host()
        except Exception:  # the fault has destroyed the arrays on the device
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
        feed = compiled.feed(self.request, self.runs[0].indices)
        self._training = ScoredRows(self._problem, feed.samples)
        if self._turn.number == self._epochs == 0:
            self._turn.deadline.begin_compiling()
        compiled.begin_compiling(feed)
        for run in self._active:
            run.states = run.states or self._start(compiled, run)
        self._pack(compiled)
        self._load(compiled, self._stacks[0])
        compiled.compile_scoring(feed)
        if self._is_too_late:
            for run in self._active:
                run.end(Status.STOPPED)
            return
        self._callbacks.attach(compiled, feed.steps)
        while self._active and not compiled.model.stop_training and self._epochs % 1 == 0:
            if not self._round(compiled, feed, setup_seconds):
                break
        self._finish(compiled, feed)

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
        """Fill as few stacks as possible with the instances that are still training."""
        instances = [
            (run, index, state)
            for run in self._active
            for index, state in zip(run.indices, run.states, strict=True)
        ]
        self._stacks, self._loaded = [], None
        for first in range(0, len(instances), compiled.width):
            runs, folds, states = zip(*instances[first : first + compiled.width], strict=True)
            self._stacks.append(_Stack(runs, folds, compiled.pack(states)))

    def _load(self, compiled: CompiledModel, stack: _Stack) -> None:
        if stack is not self._loaded:
            compiled.restore(stack.state)
            self._loaded = stack

    def _round(
        self, compiled: CompiledModel, feed: Feed, setup_seconds: Callable[[], float]
    ) -> bool:
        """Train every stack for a round. Return False if the schedule has nothing left."""
        epoch, stacks, overhead = int(self._epochs), len(self._stacks), 0.0
        calls: list[list[Stretch]] = []  # the first stack plans the calls, and the others follow
        ends: dict[tuple[Run, int], list[EpochEnd]] = defaultdict(list)  # by run and fold
        states: dict[Run, list[Slot]] = defaultdict(list)
        for number, stack in enumerate(self._stacks):
            start, outcome = _clock.now(), None
            self._load(compiled, stack)
            overhead += _clock.now() - start
            for stretches in calls if number else self._plan(compiled, feed, setup_seconds):
                calls += [] if number else [stretches]
                outcome = self._call(compiled, feed, stack, stretches)
                if not self._active:
                    return False
                done = stretches[-1].reach - epoch
                done = epoch + (number * math.ceil(done) + done) / stacks
                self._report(min(done, self._schedule.end), self._schedule.end)
                for place, run in enumerate(stack.runs if outcome.ends else ()):
                    own = [instances[place] for instances in outcome.ends]
                    ends[run, stack.folds[place]] += own
            if outcome is None:
                return False
            assert outcome.state is not None
            stack.state = outcome.state
            for place, run in enumerate(stack.runs):
                states[run].append(Slot(stack.state, place))
        start, scored = _clock.now(), [s for call in calls for s in call if s.is_scored]
        self._end_round(compiled, scored, ends, states)
        overhead += _clock.now() - start
        compiled.timer.between_epochs = overhead / stacks / len(scored)
        self._drop_losers(compiled, epoch)
        return True

    def _plan(
        self, compiled: CompiledModel, feed: Feed, setup_seconds: Callable[[], float]
    ) -> Iterator[list[Stretch]]:
        """Yield the stretches of each call in a round, planned once the previous call has run."""
        epoch, step, steps, block = int(self._epochs), 0, feed.steps, compiled.layout.block
        is_first, deadline = self._turn.number == epoch == 0, self._turn.deadline
        while True:
            if self.request.must_produce_model and is_first and step <= block:  # step 0 compiles
                deadline.leave_at_least(_MIN_SECONDS)
            lr_factors = self._lr_factors(compiled, epoch, step, steps)
            if not step + len(lr_factors):
                return
            stretches = _by_epoch(epoch, step, steps, lr_factors)
            last, reached = stretches[-1], step + len(lr_factors)
            is_over = not self._schedule.steps_left(last.reach, steps, block)
            settles = is_over and epoch * steps + reached < 3 * _RECALIBRATION_STEPS
            settles &= compiled.has_moving_averages
            ends = is_over or not len(lr_factors) or reached % steps == 0
            yield [*stretches[:-1], dataclasses.replace(last, is_scored=ends and not settles)]
            if is_first and step == 0:
                deadline.end_compiling(setup_seconds())
            if settles:
                yield from self._recalibration(compiled, last, steps)
            if ends:
                return
            step = reached

    def _lr_factors(self, compiled: CompiledModel, epoch: int, step: int, steps: int) -> np.ndarray:
        layout = compiled.layout
        if compiled.model.stop_training:
            return np.zeros(0, "int32")
        fits = step == 0 and steps <= layout.capacity
        most = layout.stretches * steps if fits else min(steps - step, layout.capacity)
        stops = [
            *RUNGS * (len(self._active) > 1),
            *_MIDPOINT[:1] * bool(self.request.prune_thresholds),
        ]
        shape = {"block": layout.block, "stacks": len(self._stacks)}
        return self._schedule.next(epoch, step, steps, compiled.timer, most, stops=stops, **shape)

    def _recalibration(
        self, compiled: CompiledModel, last: Stretch, steps: int
    ) -> Iterator[list[Stretch]]:
        """Yield steps at a rate of 0, which let moving averages catch up after a very short run."""
        each, block = max(compiled.timer.step, 1e-6) * len(self._stacks), compiled.layout.block
        affordable = max(min(_RECALIBRATION_STEPS, self._turn.deadline.seconds_left / each), 0)
        count = math.ceil(int(affordable) / block) * block
        for first in range(0, max(count, 1), steps):
            zeros = np.zeros(min(count - first, steps), "int32")
            yield [Stretch(last.epoch, 0, zeros, last.reach, first + steps >= count, trains=False)]

    def _call(
        self, compiled: CompiledModel, feed: Feed, stack: _Stack, stretches: Sequence[Stretch]
    ) -> Outcome:
        """Run one call on a stack. With callbacks, there is one stack and one stretch a call."""
        first = stretches[0]
        is_watched = first.trains and len(first.lr_factors) > 0
        if is_watched:
            if first.first == 0:
                self._callbacks.on_epoch_begin(first.epoch)
            self._callbacks.on_train_batch_begin(first.first)
        outcome = compiled.run(feed, stack.folds, stretches)
        for number, place in np.argwhere(~np.isfinite(outcome.losses[:, : len(stack.runs)])):
            loss, epoch = outcome.losses[number, place], stretches[number].epoch
            self._fail(compiled, stack.runs[place], f"The loss became {loss} in epoch {epoch + 1}.")
        if is_watched:
            last = first.first + len(first.lr_factors) - 1
            self._callbacks.on_train_batch_end(last, {"loss": float(outcome.losses[0, 0])})
        return outcome

    def _fail(self, compiled: CompiledModel, run: Run, message: str) -> None:
        if isinstance(error := compiled.divergence(message), Float16Overflow):
            raise error
        if run.status == Status.RUNNING:
            run.end(Status.FAILED, error)

    def _checkpoint(self, run: Run, instances: Sequence[EpochEnd], epochs: float) -> Checkpoint:
        scores = self._validation.scores([end.validation for end in instances], run.indices)
        predictions = [end.validation.predictions for end in instances] if scores else []
        return Checkpoint(epochs, scores, [end.weights for end in instances], predictions)

    def _end_round(
        self,
        compiled: CompiledModel,
        scored: Sequence[Stretch],
        ends: Mapping[tuple[Run, int], Sequence[EpochEnd]],
        states: dict[Run, list[Slot]],
    ) -> None:
        found = []
        for number, stretch in enumerate(scored):
            for run in self._active:
                instances = [ends[run, index][number] for index in run.indices]
                if ended := self._end_epoch(compiled, run, instances, stretch):
                    found.append((run, *ended))
                    if self._problem.callbacks:  # a callback may have changed the weights or rate
                        states[run] = [Slot(compiled.snapshot())]
        # The device is not used from here on, so no fault can leave the runs at different epochs.
        self._epochs = scored[-1].reach
        for run, checkpoint, logs in (each for each in found if each[0].status == Status.RUNNING):
            run.states, run.epochs = states[run], checkpoint.epoch
            run.keep_if_best(checkpoint)
            for name, value in logs.items():
                run.history[name].append(value)
            midway = _MIDPOINT[0] <= checkpoint.epoch / self._schedule.end <= _MIDPOINT[1]
            whole = len(run.folds) == len(self.request.folds)
            if midway and whole and checkpoint.scores and run.midpoint_loss is None:
                run.midpoint_loss = ranking_loss(checkpoint.scores)

    def _end_epoch(
        self, compiled: CompiledModel, run: Run, instances: Sequence[EpochEnd], stretch: Stretch
    ) -> tuple[Checkpoint, dict[str, float]] | None:
        """Return a run's checkpoint and logs, or end the run if they are not finite."""
        try:
            checkpoint = self._checkpoint(run, instances, stretch.reach)
            logs = self._training.scores([end.training for end in instances], run.indices)
        except FloatingPointError as error:
            self._fail(compiled, run, str(error))
            return None
        try:
            check_rankable(self._problem, checkpoint.scores)
        except FloatingPointError as error:
            run.end(Status.FAILED, error)
            return None
        logs |= {f"val_{name}": score for name, score in checkpoint.scores.items()}
        self._callbacks.on_epoch_end(stretch.epoch, logs)
        return checkpoint, logs

    def _drop_losers(self, compiled: CompiledModel, epoch: int) -> None:
        """Stop the runs above the request's prune threshold, and at each rung the worse half."""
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

    def _finish(self, compiled: CompiledModel, feed: Feed) -> None:
        (run, *_), timer = self.runs, compiled.timer
        self._callbacks.on_train_end({name: scores[-1] for name, scores in run.history.items()})
        if self._problem.callbacks and run.status != Status.FAILED:
            # A callback may have replaced the weights.
            scoring = Stretch(0, 0, np.zeros(0, "int32"), self._epochs, is_scored=True)
            (instances,) = compiled.run(feed, run.indices, [scoring]).ends
            run.keep_if_best(self._checkpoint(run, instances, self._epochs))
        for each in self._active:
            each.end(Status.COMPLETED)
        if timer.step:
            steps, folds = math.ceil(self._problem.rows / compiled.batch_size), len(run.folds)
            stacks = math.ceil(folds / compiled.width)
            self.epoch_seconds = (timer.step * steps + timer.epoch_overhead) * stacks / folds
        self._stacks, self._loaded = [], None


def _by_epoch(epoch: int, step: int, steps: int, lr_factors: np.ndarray) -> list[Stretch]:
    """Cut a call's steps at the ends of epochs, where they are scored."""
    stretches = []
    for part in np.split(lr_factors, range(steps - step, len(lr_factors), steps)):
        stretches.append(Stretch(epoch, step, part, epoch + (step + len(part)) / steps, True))
        epoch, step = epoch + 1, 0
    return stretches
