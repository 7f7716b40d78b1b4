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
from fastak.training._compiled import Learner, State
from fastak.training._messages import Job, Progress
from fastak.training._schedule import Pace
from fastak.training.metrics._scorer import Scorer

_SETTLING_STEPS = 20
_LEAST_SECONDS = 0.75  # what a job that insists gets, over all its folds
# Picking the best epoch on fewer rows than this would flatter a cross-validated score.
_ROWS_TO_PICK_ON = 400
_MOST_MARKED = 1_000_000  # parameters in a model whose earlier epochs are kept


@dataclass(frozen=True)
class Outcome:
    """A model as it was at the end of an epoch. Without validation rows it has no scores."""

    epoch: float
    weights: Weights
    predictions: list[np.ndarray]
    scores: dict[str, float]


class Run:
    """Keeps all that it needs on the host, so after a device fault `advance` can be called again.

    Attributes:
        kept: The model to deliver. That is the best epoch's, or on a small fold the last one's.
        marks: On a small fold, the models of a few earlier epochs, for all folds to choose from.
        halfway: The validation loss at half time, if an epoch ended near there.
    """

    def __init__(
        self,
        job: Job,
        fold: int,
        pace: Pace,
        dataset: Dataset,
        scorer: Scorer,
        callbacks: Sequence[keras.callbacks.Callback],
        progress: Progress,
    ) -> None:
        self.job, self.pace = job, pace
        self.history: dict[str, list[float]] = defaultdict(list)
        self.kept: Outcome | None = None
        self.marks: dict[float, Outcome] = {}
        self.halfway: float | None = None
        self.stopped = False
        self.position = 0.0
        self._fold = fold
        self._train, self._validation = job.folds[fold].train, job.folds[fold].validation
        self._picks = len(job.folds) == 1 or len(self._validation) >= _ROWS_TO_PICK_ON
        self._dataset, self._scorer, self._progress = dataset, scorer, progress
        self._targets = dataset.targets(self._validation)
        self._callbacks = list(callbacks)
        self._hooks: Any = None
        self._soft_deadline: float | None = None
        self._snapshot: State | None = None

    def advance(self, learner: Learner, recipe: Recipe | None) -> None:
        """Train from the last snapshot to the end."""
        if not learner.trains:
            self._solve(learner)
            return
        self._load(learner, recipe)
        if self._soft_deadline is None and self._fold == self.position == 0:
            self._soft_deadline = self.pace.deadline
            self.pace.deadline += self.job.overtime
        self._warm_up(learner)
        if self._is_too_late:
            self.stopped = True
            return
        self._attach_callbacks(learner)
        logs: dict[str, float] = {}
        while not self.stopped and not learner.model.stop_training:
            ended = self._epoch(learner, math.ceil(self.position))
            if ended is None:
                break
            logs = ended
        self._hooks.on_train_end(logs)
        if self._callbacks:  # one of them may have put other weights in place
            self._keep(self._outcome(learner, learner.snapshot()))

    def detach(self) -> None:
        """Have the callbacks let go of the model, until the next `advance`."""
        for holder in [self._hooks, *self._callbacks] if self._hooks else ():
            keras.callbacks.Callback.set_model(holder, None)  # their own methods need a model

    @property
    def _is_too_late(self) -> bool:
        begun = self.job.insist or self._fold or self.kept
        return not begun and self.pace.deadline < time.monotonic()

    def _solve(self, learner: Learner) -> None:
        """Learning without steps. Except for a baseline, it counts as one epoch."""
        if self._is_too_late:
            self.stopped = True
            return
        self._load(learner, None)
        self.position = float(BASELINE not in self.job.values)
        self.kept = self._outcome(learner, learner.snapshot())
        if self.position:
            size = self._batch(learner) or min(len(self._train), learner.batch_size)
            rows = np.random.default_rng(0).permutation(self._train)[:size]
            logs = self._scorer(self._dataset.targets(rows), learner.predict(rows, size))
            logs |= {f"val_{name}": score for name, score in self.kept.scores.items()}
            self.history.update({name: [score] for name, score in logs.items()})
            self._progress(1, 1)

    def _epoch(self, learner: Learner, epoch: int) -> dict[str, float] | None:
        """Train for an epoch, or for what the schedule has left of one. None if that is nothing."""
        rng = np.random.default_rng([self.job.seed, self._fold, epoch])
        batches = learner.candidate.sampler.epoch(self._train, learner.batch_size, rng)
        fed, step, watched = learner.feed.over(batches), 0, []
        while self.position == epoch and not learner.model.stop_training:
            if self.job.insist and self._fold == epoch == 0 and step <= 1:  # the first compiles
                self.pace.deadline = max(self.pace.deadline, time.monotonic() + _LEAST_SECONDS)
            most = min(learner.capacity, fed.reach(step))
            ticks = self.pace.next(epoch, step, len(batches), learner.speed, most)
            if not len(ticks):
                break
            if step == 0:
                self._hooks.on_epoch_begin(epoch)
            self._hooks.on_train_batch_begin(step)
            losses, *outputs = learner.train(fed, step, ticks)
            if not np.isfinite(losses).all():
                raise _divergence(learner)(f"The loss became {losses[-1]} in epoch {epoch + 1}.")
            if self._soft_deadline is not None and epoch == step == 0:  # all is compiled now
                late = self._soft_deadline + learner.setup_seconds
                self.pace.deadline = min(self.pace.deadline, late)
            watched.append(outputs)
            step += len(ticks)
            self._hooks.on_train_batch_end(step - 1, {"loss": float(losses.mean())})
            self._progress(epoch + step / len(batches), self.pace.end)
        if step == 0:
            return None
        if (self.pace.end - epoch) * len(batches) < step + 1:
            self._settle(learner, batches, taken=epoch * len(batches) + step)
        rows = batches[:step, : learner.watched].reshape(-1)
        outputs = [
            np.concatenate(head).reshape(len(rows), -1) for head in zip(*watched, strict=True)
        ]
        seen = self._scorer(self._dataset.targets(rows[rows >= 0]), [o[rows >= 0] for o in outputs])
        return self._end_epoch(learner, epoch, epoch + step / len(batches), seen)

    def _settle(self, learner: Learner, batches: np.ndarray, taken: int) -> None:
        """After a very short run, let moving averages catch up, in steps at a rate of 0."""
        if learner.has_moving_averages and taken < 3 * _SETTLING_STEPS:
            room = (self.pace.deadline - time.monotonic()) / max(learner.speed.step, 1e-6)
            count, step = int(min(_SETTLING_STEPS, room)), 0
            fed = learner.feed.over(batches[np.arange(count) % len(batches)])
            while step < count:
                ticks = np.zeros(min(fed.reach(step), learner.capacity), "int32")
                learner.train(fed, step, ticks)
                step += len(ticks)

    def _end_epoch(
        self, learner: Learner, epoch: int, position: float, logs: dict[str, float]
    ) -> dict[str, float]:
        start = time.monotonic()
        snapshot = learner.snapshot()
        outcome = self._outcome(learner, snapshot, position)
        logs |= {f"val_{name}": score for name, score in outcome.scores.items()}
        self._hooks.on_epoch_end(epoch, logs)
        self._snapshot = learner.snapshot() if self._callbacks else snapshot
        self.position = position
        self._keep(outcome)
        spaced = position >= 1.4 * max(self.marks, default=0)
        if spaced and not self._picks and sum(w.size for w in outcome.weights) <= _MOST_MARKED:
            self.marks[position] = outcome
        for name, value in logs.items():
            self.history[name].append(value)
        midway = 0.45 <= position / self.pace.end <= 0.75
        if len(self.job.folds) == 1 and outcome.scores and self.halfway is None and midway:
            self.halfway = outcome.scores["loss"]
            self.stopped = any(self.halfway > bar for bar in self.job.bars[:1])
        learner.speed.pause = time.monotonic() - start
        return logs

    def _outcome(self, learner: Learner, state: State, position: float | None = None) -> Outcome:
        weights = learner.weights_in(state)
        predictions, scores = [], {}
        if len(self._validation):
            predictions = learner.predict(self._validation, self._batch(learner))
        if not all(np.isfinite(array).all() for array in predictions or weights):
            raise _divergence(learner)("The model's predictions or weights are not finite.")
        if predictions:
            scores = self._scorer(self._targets, predictions)
            for name in ("loss", self._scorer.objective):
                if not math.isfinite(scores[name]):
                    raise FloatingPointError(f"The score val_{name} is {scores[name]}.")
        return Outcome(
            self.position if position is None else position, weights, predictions, scores
        )

    def _keep(self, outcome: Outcome) -> None:
        rival = self.kept if outcome.scores and self._picks else None
        if rival is None or self._scorer.rank(outcome.scores) < self._scorer.rank(rival.scores):
            self.kept = outcome

    def _load(self, learner: Learner, recipe: Recipe | None) -> None:
        if self._snapshot is not None:
            learner.restore(self._snapshot)
            return
        learner.reset(*((recipe.learning_rate, recipe.weight_decay) if recipe else (0.0, 0.0)))
        if self.job.weights is not None:
            set_weights(learner.model, self.job.weights[self._fold])
        else:
            fold = Fold(self._train, self._validation[: None if self._picks else 0])
            deadline = self.pace.own_deadline(0.3 if learner.trains else 0.75)  # scoring follows
            limits = {"deadline": deadline, "seed": self.job.seed, "room": self.job.room}
            learner.teacher.teach(learner.feed.source, self._dataset.specs, fold, **limits)

    def _warm_up(self, learner: Learner) -> None:
        """Compile validation now, and time it, so that the schedule can leave room for it."""
        size = self._batch(learner)
        if len(self._validation) and not learner.can_predict(size):
            learner.predict(self._validation[:1], size)
            start = time.monotonic()
            learner.predict(self._validation[:1], size)
            learner.speed.pause = (time.monotonic() - start) * len(self._validation) / size

    def _batch(self, learner: Learner) -> int:
        """One size for validation in all the folds, so that it is compiled once."""
        most = learner.batch_size * (2 if learner.trains else 8)
        return min(max(len(fold.validation) for fold in self.job.folds), most)

    def _attach_callbacks(self, learner: Learner) -> None:
        model = learner.model
        model.stop_training = False
        if self._callbacks and not model.compiled:
            model.compile(learner.optimizer, auto_scale_loss=False, jit_compile=False)
        if self._hooks is not None:
            self._hooks.set_model(model)
            return
        for callback in self._callbacks:
            # Keras would look for the direction among the compiled metrics, and there are none.
            if getattr(callback, "mode", None) == "auto" and hasattr(callback, "monitor"):
                callback.mode = self._scorer.direction_of(callback.monitor) or "auto"
        steps = math.ceil(len(self._train) / learner.batch_size)
        self._hooks = keras.callbacks.CallbackList(
            self._callbacks, model=model, epochs=math.ceil(self.pace.epochs), steps=steps, verbose=0
        )
        self._hooks._async_train = False  # a thread gains nothing at one call a dispatch
        self._hooks.on_train_begin()


def _divergence(learner: Learner) -> type[FloatingPointError]:
    return Float16Overflow if learner.plan.precision == "mixed_float16" else FloatingPointError
