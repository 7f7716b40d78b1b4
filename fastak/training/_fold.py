"""One model's training on one fold: the loop that every task goes through."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from fastak._records import Weights
from fastak.backend import Float16Overflow, set_weights
from fastak.blocks import BASELINE, Recipe
from fastak.data import Dataset, Fold
from fastak.training._compiled import CompiledModel, State
from fastak.training._messages import Progress, TrainRequest
from fastak.training._schedule import DeadlineSchedule
from fastak.training.metrics._scorer import Scorer

_SETTLING_STEPS = 20
_MIN_SECONDS = 0.75  # what a job that insists gets, over all its folds
# Picking the best epoch on fewer rows than this would flatter a cross-validated score.
_ROWS_TO_PICK_ON = 400
_MAX_MARKED = 1_000_000  # parameters in a model whose earlier epochs are kept


@dataclass(frozen=True)
class Checkpoint:
    """A model as it was at the end of an epoch. Without validation rows it has no scores."""

    epoch: float
    weights: Weights
    predictions: list[np.ndarray]
    scores: dict[str, float]


class FoldTrainer:
    """Keeps all that it needs on the host, so after a device fault `advance` can be called again.

    Attributes:
        kept: The model to deliver. That is the best epoch's, or on a small fold the last one's.
        checkpoints: On a small fold, the models of a few earlier epochs, for all folds to choose from.
        midpoint_loss: The validation loss at half time, if an epoch ended near there.
    """

    def __init__(
        self,
        request: TrainRequest,
        fold: int,
        schedule: DeadlineSchedule,
        dataset: Dataset,
        scorer: Scorer,
        callbacks: Sequence[keras.callbacks.Callback],
        progress: Progress,
    ) -> None:
        self.request, self.schedule = request, schedule
        self.history: dict[str, list[float]] = defaultdict(list)
        self.kept: Checkpoint | None = None
        self.checkpoints: dict[float, Checkpoint] = {}
        self.midpoint_loss: float | None = None
        self.stopped = False
        self.position = 0.0
        self._fold = fold
        self._train, self._validation = request.folds[fold].train, request.folds[fold].validation
        self._picks = len(request.folds) == 1 or len(self._validation) >= _ROWS_TO_PICK_ON
        self._dataset, self._scorer, self._progress = dataset, scorer, progress
        self._targets = dataset.targets(self._validation)
        self._callbacks = list(callbacks)
        self._hooks: Any = None
        self._soft_deadline: float | None = None
        self._snapshot: State | None = None

    def advance(self, compiled: CompiledModel, recipe: Recipe | None) -> None:
        """Train from the last snapshot to the end."""
        if not compiled.trains:
            self._solve(compiled)
            return
        self._load(compiled, recipe)
        if self._soft_deadline is None and self._fold == self.position == 0:
            self._soft_deadline = self.schedule.deadline
            self.schedule.deadline += self.request.compile_allowance
        self._warm_up(compiled)
        if self._is_too_late:
            self.stopped = True
            return
        self._attach_callbacks(compiled)
        logs: dict[str, float] = {}
        while not self.stopped and not compiled.model.stop_training:
            ended = self._epoch(compiled, math.ceil(self.position))
            if ended is None:
                break
            logs = ended
        self._hooks.on_train_end(logs)
        if self._callbacks:  # one of them may have put other weights in place
            self._keep(self._outcome(compiled, compiled.snapshot()))

    def detach(self) -> None:
        """Have the callbacks let go of the model, until the next `advance`."""
        for holder in [self._hooks, *self._callbacks] if self._hooks else ():
            keras.callbacks.Callback.set_model(holder, None)  # their own methods need a model

    @property
    def _is_too_late(self) -> bool:
        started = self.request.must_produce_model or self._fold or self.kept
        return not started and self.schedule.deadline < time.monotonic()

    def _solve(self, compiled: CompiledModel) -> None:
        """Learning without steps. Except for a baseline, it counts as one epoch."""
        if self._is_too_late:
            self.stopped = True
            return
        self._load(compiled, None)
        self.position = float(BASELINE not in self.request.values)
        self.kept = self._outcome(compiled, compiled.snapshot())
        if self.position:
            size = self._batch(compiled) or min(len(self._train), compiled.batch_size)
            rows = np.random.default_rng(0).permutation(self._train)[:size]
            logs = self._scorer(self._dataset.targets(rows), compiled.predict(rows, size))
            logs |= {f"val_{name}": score for name, score in self.kept.scores.items()}
            self.history.update({name: [score] for name, score in logs.items()})
            self._progress(1, 1)

    def _epoch(self, compiled: CompiledModel, epoch: int) -> dict[str, float] | None:
        """Train for an epoch, or for what the schedule has left of one. None if that is nothing."""
        rng = np.random.default_rng([self.request.seed, self._fold, epoch])
        batches = compiled.candidate.sampler.epoch(self._train, compiled.batch_size, rng)
        fed, step, metric_rows = compiled.data.over(batches), 0, []
        while self.position == epoch and not compiled.model.stop_training:
            if (
                self.request.must_produce_model and self._fold == epoch == 0 and step <= 1
            ):  # the first compiles
                self.schedule.deadline = max(
                    self.schedule.deadline, time.monotonic() + _MIN_SECONDS
                )
            most = min(compiled.capacity, fed.steps_left(step))
            lr_factors = self.schedule.next(epoch, step, len(batches), compiled.timer, most)
            if not len(lr_factors):
                break
            if step == 0:
                self._hooks.on_epoch_begin(epoch)
            self._hooks.on_train_batch_begin(step)
            losses, *outputs = compiled.train(fed, step, lr_factors)
            if not np.isfinite(losses).all():
                raise _divergence(compiled)(f"The loss became {losses[-1]} in epoch {epoch + 1}.")
            if self._soft_deadline is not None and epoch == step == 0:  # all is compiled now
                late = self._soft_deadline + compiled.setup_seconds
                self.schedule.deadline = min(self.schedule.deadline, late)
            metric_rows.append(outputs)
            step += len(lr_factors)
            self._hooks.on_train_batch_end(step - 1, {"loss": float(losses.mean())})
            self._progress(epoch + step / len(batches), self.schedule.end)
        if step == 0:
            return None
        if (self.schedule.end - epoch) * len(batches) < step + 1:
            self._recalibrate_batch_norm(compiled, batches, taken=epoch * len(batches) + step)
        rows = batches[:step, : compiled.metric_rows].reshape(-1)
        outputs = [
            np.concatenate(head).reshape(len(rows), -1) for head in zip(*metric_rows, strict=True)
        ]
        seen = self._scorer(self._dataset.targets(rows[rows >= 0]), [o[rows >= 0] for o in outputs])
        return self._end_epoch(compiled, epoch, epoch + step / len(batches), seen)

    def _recalibrate_batch_norm(
        self, compiled: CompiledModel, batches: np.ndarray, taken: int
    ) -> None:
        """After a very short run, let moving averages catch up, in steps at a rate of 0."""
        if compiled.has_moving_averages and taken < 3 * _SETTLING_STEPS:
            room = (self.schedule.deadline - time.monotonic()) / max(compiled.timer.step, 1e-6)
            count, step = int(min(_SETTLING_STEPS, room)), 0
            fed = compiled.data.over(batches[np.arange(count) % len(batches)])
            while step < count:
                lr_factors = np.zeros(min(fed.steps_left(step), compiled.capacity), "int32")
                compiled.train(fed, step, lr_factors)
                step += len(lr_factors)

    def _end_epoch(
        self, compiled: CompiledModel, epoch: int, position: float, logs: dict[str, float]
    ) -> dict[str, float]:
        start = time.monotonic()
        snapshot = compiled.snapshot()
        outcome = self._outcome(compiled, snapshot, position)
        logs |= {f"val_{name}": score for name, score in outcome.scores.items()}
        self._hooks.on_epoch_end(epoch, logs)
        self._snapshot = compiled.snapshot() if self._callbacks else snapshot
        self.position = position
        self._keep(outcome)
        spaced = position >= 1.4 * max(self.checkpoints, default=0)
        if spaced and not self._picks and sum(w.size for w in outcome.weights) <= _MAX_MARKED:
            self.checkpoints[position] = outcome
        for name, value in logs.items():
            self.history[name].append(value)
        midway = 0.45 <= position / self.schedule.end <= 0.75
        if (
            len(self.request.folds) == 1
            and outcome.scores
            and self.midpoint_loss is None
            and midway
        ):
            self.midpoint_loss = outcome.scores["loss"]
            self.stopped = any(
                self.midpoint_loss > threshold for threshold in self.request.prune_thresholds[:1]
            )
        compiled.timer.epoch_overhead = time.monotonic() - start
        return logs

    def _outcome(
        self, compiled: CompiledModel, state: State, position: float | None = None
    ) -> Checkpoint:
        weights = compiled.weights_in(state)
        predictions, scores = [], {}
        if len(self._validation):
            predictions = compiled.predict(self._validation, self._batch(compiled))
        if not all(np.isfinite(array).all() for array in predictions or weights):
            raise _divergence(compiled)("The model's predictions or weights are not finite.")
        if predictions:
            scores = self._scorer(self._targets, predictions)
            for name in ("loss", self._scorer.objective):
                if not math.isfinite(scores[name]):
                    raise FloatingPointError(f"The score val_{name} is {scores[name]}.")
        return Checkpoint(
            self.position if position is None else position, weights, predictions, scores
        )

    def _keep(self, outcome: Checkpoint) -> None:
        rival = self.kept if outcome.scores and self._picks else None
        if rival is None or self._scorer.rank(outcome.scores) < self._scorer.rank(rival.scores):
            self.kept = outcome

    def _load(self, compiled: CompiledModel, recipe: Recipe | None) -> None:
        if self._snapshot is not None:
            compiled.restore(self._snapshot)
            return
        compiled.reset(*((recipe.learning_rate, recipe.weight_decay) if recipe else (0.0, 0.0)))
        if self.request.weights is not None:
            set_weights(compiled.model, self.request.weights[self._fold])
        else:
            fold = Fold(self._train, self._validation[: None if self._picks else 0])
            deadline = self.schedule.own_deadline(
                0.3 if compiled.trains else 0.75
            )  # scoring follows
            limits = {
                "deadline": deadline,
                "seed": self.request.seed,
                "parameter_budget": self.request.parameter_budget,
            }
            compiled.layer_fitter.fit(compiled.data.source, self._dataset.specs, fold, **limits)

    def _warm_up(self, compiled: CompiledModel) -> None:
        """Compile validation now, and time it, so that the schedule can leave room for it."""
        size = self._batch(compiled)
        if len(self._validation) and not compiled.can_predict(size):
            compiled.predict(self._validation[:1], size)
            start = time.monotonic()
            compiled.predict(self._validation[:1], size)
            compiled.timer.epoch_overhead = (
                (time.monotonic() - start) * len(self._validation) / size
            )

    def _batch(self, compiled: CompiledModel) -> int:
        """One size for validation in all the folds, so that it is compiled once."""
        most = compiled.batch_size * (2 if compiled.trains else 8)
        return min(max(len(fold.validation) for fold in self.request.folds), most)

    def _attach_callbacks(self, compiled: CompiledModel) -> None:
        model = compiled.model
        model.stop_training = False
        if self._callbacks and not model.compiled:
            model.compile(compiled.optimizer, auto_scale_loss=False, jit_compile=False)
        if self._hooks is not None:
            self._hooks.set_model(model)
            return
        for callback in self._callbacks:
            # Keras would look for the direction among the compiled metrics, and there are none.
            if getattr(callback, "mode", None) == "auto" and hasattr(callback, "monitor"):
                callback.mode = self._scorer.direction_of(callback.monitor) or "auto"
        steps = math.ceil(len(self._train) / compiled.batch_size)
        self._hooks = keras.callbacks.CallbackList(
            self._callbacks,
            model=model,
            epochs=math.ceil(self.schedule.epochs),
            steps=steps,
            verbose=0,
        )
        self._hooks._async_train = False  # a thread gains nothing at one call a dispatch
        self._hooks.on_train_begin()


def _divergence(compiled: CompiledModel) -> type[FloatingPointError]:
    return Float16Overflow if compiled.config.precision == "mixed_float16" else FloatingPointError
