"""The epoch loop: training one model on one fold by gradient steps."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from fastak._records import ranking_loss
from fastak.backend import keras_internals
from fastak.data import shuffled_batches
from fastak.training._compiled import CompiledModel, Snapshot
from fastak.training._fold import Checkpoint, FoldFitter
from fastak.training._schedule import DeadlineSchedule

_RECALIBRATION_STEPS = 20  # at a momentum of 0.9, they leave 12% of the old statistics
_MIN_SECONDS = 0.75  # for all folds of a request that must produce a model; a judgement
# The earlier epochs of a small fold are kept at this spacing, for models up to this size. Both are
# judgements that bound the memory.
_CHECKPOINT_SPACING, _MAX_CHECKPOINTED_PARAMETERS = 1.4, 1_000_000
_MIDPOINT = (0.45, 0.75)  # an epoch that ends within these shares of a run counts as half time


class FoldTrainer(FoldFitter):
    """Trains by gradient steps, with Keras callbacks, and resumes from the last epoch's end."""

    _callbacks: Any = None
    _recovery: Snapshot | None = None

    def detach(self) -> None:
        for holder in [self._callbacks, *self._problem.callbacks] if self._callbacks else ():
            keras.callbacks.Callback.set_model(holder, None)  # their own methods need a model

    @functools.cached_property
    def _schedule(self) -> DeadlineSchedule:
        return DeadlineSchedule(self.request.epochs, self._deadline, self._folds_left)

    def _fit(self, compiled: CompiledModel, setup_seconds: Callable[[], float]) -> None:
        if self._recovery is None:
            compiled.reset(self._problem.describe(self.request.values).recipe)
            self._initialise(compiled)
        else:
            compiled.restore(self._recovery)
        if self._index == self.epochs == 0:
            self._deadline.begin_compiling()
        self._compile_validation(compiled)
        if self._is_too_late:
            self.stopped = True
            return
        self._attach_callbacks(compiled)
        logs: dict[str, float] = {}
        while not self.stopped and not compiled.model.stop_training:
            ended = self._epoch(compiled, math.ceil(self.epochs), setup_seconds)
            if ended is None:
                break
            logs = ended
        self._callbacks.on_train_end(logs)
        if self._problem.callbacks:  # one of them may have put other weights in place
            self._keep_if_best(self._checkpoint(compiled, compiled.snapshot(), self.epochs))
        if (timer := compiled.timer).step:
            steps = math.ceil(self._problem.rows / compiled.batch_size)
            self.epoch_seconds = timer.step * steps + timer.epoch_overhead

    def _epoch(
        self, compiled: CompiledModel, epoch: int, setup_seconds: Callable[[], float]
    ) -> dict[str, float] | None:
        """Train for an epoch, or for what the schedule has left of one. None if that is nothing."""
        rng = np.random.default_rng([self.request.seed, self._index, epoch])
        batches = shuffled_batches(self.rows.train, compiled.batch_size, rng)
        iterator, step, reports = compiled.data.over(batches), 0, []
        is_first = self._index == epoch == 0
        while self.epochs == epoch and not compiled.model.stop_training:
            if self.request.must_produce_model and is_first and step <= 1:  # step 0 compiles
                self._deadline.leave_at_least(_MIN_SECONDS)
            most = min(compiled.capacity, iterator.steps_left(step))
            lr_factors = self._schedule.next(epoch, step, len(batches), compiled.timer, most)
            if not len(lr_factors):
                break
            if step == 0:
                self._callbacks.on_epoch_begin(epoch)
            self._callbacks.on_train_batch_begin(step)
            losses, *outputs = compiled.train(iterator, step, lr_factors)
            if not np.isfinite(losses).all():
                raise compiled.divergence(f"The loss became {losses[-1]} in epoch {epoch + 1}.")
            if is_first and step == 0:
                self._deadline.end_compiling(setup_seconds())
            reports.append(outputs)
            step += len(lr_factors)
            self._callbacks.on_train_batch_end(step - 1, {"loss": float(losses.mean())})
            self._report(epoch + step / len(batches), self._schedule.end)
        if step == 0:
            return None
        if (self._schedule.end - epoch) * len(batches) < step + 1:
            self._recalibrate_batch_norm(compiled, batches, taken=epoch * len(batches) + step)
        rows = batches[:step, : compiled.metric_rows].reshape(-1)
        heads = (np.concatenate(head).reshape(len(rows), -1) for head in zip(*reports, strict=True))
        logs = self._score_training_rows(rows[rows >= 0], [head[rows >= 0] for head in heads])
        return self._end_epoch(compiled, epoch, epoch + step / len(batches), logs)

    def _recalibrate_batch_norm(
        self, compiled: CompiledModel, batches: np.ndarray, taken: int
    ) -> None:
        """After a very short run, let moving averages catch up, in steps at a rate of 0."""
        if compiled.has_moving_averages and taken < 3 * _RECALIBRATION_STEPS:
            affordable = self._deadline.seconds_left / max(compiled.timer.step, 1e-6)
            count, step = int(min(_RECALIBRATION_STEPS, affordable)), 0
            iterator = compiled.data.over(batches[np.arange(count) % len(batches)])
            while step < count:
                lr_factors = np.zeros(min(iterator.steps_left(step), compiled.capacity), "int32")
                compiled.train(iterator, step, lr_factors)
                step += len(lr_factors)

    def _end_epoch(
        self, compiled: CompiledModel, epoch: int, epochs: float, logs: dict[str, float]
    ) -> dict[str, float]:
        start, snapshot = time.monotonic(), compiled.snapshot()
        checkpoint = self._checkpoint(compiled, snapshot, epochs)
        logs |= {f"val_{name}": score for name, score in checkpoint.scores.items()}
        self._callbacks.on_epoch_end(epoch, logs)
        self._save_for_recovery(compiled, snapshot, epochs)
        self._keep_if_best(checkpoint)
        spaced = epochs >= _CHECKPOINT_SPACING * max(self.checkpoints, default=0)
        small = sum(weight.size for weight in checkpoint.weights) <= _MAX_CHECKPOINTED_PARAMETERS
        if spaced and small and not self._picks_own_epoch:
            self.checkpoints[epochs] = checkpoint
        for name, value in logs.items():
            self.history[name].append(value)
        midway = _MIDPOINT[0] <= epochs / self._schedule.end <= _MIDPOINT[1]
        if (
            midway
            and self.midpoint_loss is None
            and checkpoint.scores
            and len(self.request.folds) == 1
        ):
            self.midpoint_loss = ranking_loss(checkpoint.scores)
            self.stopped = self.request.prunes(0, self.midpoint_loss)
        compiled.timer.epoch_overhead = time.monotonic() - start
        return logs

    def _save_for_recovery(
        self, compiled: CompiledModel, snapshot: Snapshot, epochs: float
    ) -> None:
        """Keep the state to go on from after a fault. A callback may have changed `snapshot`'s."""
        self._recovery = compiled.snapshot() if self._problem.callbacks else snapshot
        self.epochs = epochs

    def _keep_if_best(self, checkpoint: Checkpoint) -> None:
        rank = self._problem.scorer.rank
        rival = self.best if checkpoint.scores and self._picks_own_epoch else None
        if rival is None or rank(checkpoint.scores) < rank(rival.scores):
            self.best = checkpoint

    def _compile_validation(self, compiled: CompiledModel) -> None:
        """Compile validation now, and time it, so that the schedule can leave room for it."""
        rows, size = self.rows.validation, self._validation_batch(compiled)
        if len(rows) and not compiled.can_predict(size):
            compiled.predict(rows[:1], size)
            start = time.monotonic()
            compiled.predict(rows[:1], size)
            compiled.timer.epoch_overhead = (time.monotonic() - start) * len(rows) / size

    def _attach_callbacks(self, compiled: CompiledModel) -> None:
        model, callbacks = compiled.model, list(self._problem.callbacks)
        model.stop_training = False
        if callbacks and not model.compiled:
            model.compile(compiled.optimizer, auto_scale_loss=False, jit_compile=False)
        if self._callbacks is not None:
            self._callbacks.set_model(model)
            return
        for callback in callbacks:
            # Keras would look for the direction among the compiled metrics, and there are none.
            if getattr(callback, "mode", None) == "auto" and hasattr(callback, "monitor"):
                callback.mode = self._problem.scorer.direction_of(callback.monitor) or "auto"
        steps = math.ceil(len(self.rows.train) / compiled.batch_size)
        self._callbacks = keras.callbacks.CallbackList(
            callbacks, model=model, epochs=math.ceil(self.request.epochs), steps=steps, verbose=0
        )
        keras_internals.call_in_turn(self._callbacks)  # a thread gains nothing with so few calls
        self._callbacks.on_train_begin()
