"""Fitting one model on one fold: what all ways share, and the way without gradients."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastak._records import Weights
from fastak.backend import set_weights
from fastak.blocks import BASELINE
from fastak.data import Fold
from fastak.training._compiled import CompiledModel, Snapshot
from fastak.training._messages import Progress, TrainRequest
from fastak.training._problem import SearchProblem
from fastak.training._schedule import Deadline

# A judgement: picking the best epoch on fewer rows would flatter a cross-validated score.
_MIN_ROWS_TO_PICK_EPOCH = 400
# The shares of a fold's time that its estimator layers may take. Steps or scoring follow.
_SHARE_BEFORE_STEPS, _SHARE_WITHOUT_STEPS = 0.3, 0.75


@dataclass(frozen=True)
class Checkpoint:
    """A model as it was at the end of an epoch. Without validation rows it has no scores."""

    epoch: float
    weights: Weights
    predictions: list[np.ndarray]
    scores: dict[str, float]


class FoldFitter:
    """Fits a model on one fold. Its state is on the host, so `fit` can resume after a fault.

    Attributes:
        best: The model to deliver. That is the best epoch's, or on a small fold the last one's.
        checkpoints: On a small fold, a few earlier epochs, from which the folds choose one.
        epochs: How far training has got.
        epoch_seconds: What an epoch takes, validation included; 0 if that is not known.
        setup_seconds: The time of building and compiling, over all attempts.
        midpoint_loss: The validation loss at half time, if an epoch ended near there.
        stopped: It was pruned, or the time was up before it began.
    """

    def __init__(
        self,
        problem: SearchProblem,
        request: TrainRequest,
        index: int,
        deadline: Deadline,
        progress: Progress,
    ) -> None:
        self.request, self.rows = request, request.folds[index]
        self.history: dict[str, list[float]] = defaultdict(list)
        self.best: Checkpoint | None = None
        self.checkpoints: dict[float, Checkpoint] = {}
        self.epochs = self.epoch_seconds = self.setup_seconds = 0.0
        self.midpoint_loss: float | None = None
        self.stopped = False
        self._problem, self._index, self._deadline, self._progress = (
            problem,
            index,
            deadline,
            progress,
        )
        self._folds_left = len(request.folds) - index
        self._targets = problem.dataset.targets(self.rows.validation)
        large = len(self.rows.validation) >= _MIN_ROWS_TO_PICK_EPOCH
        self._picks_own_epoch = large or len(request.folds) == 1

    def fit(self, compiled: CompiledModel, build_seconds: float) -> None:
        """Fit a model that took `build_seconds` to get."""
        earlier = compiled.compile_seconds - build_seconds
        try:
            self._fit(compiled, lambda: compiled.compile_seconds - earlier)
        finally:
            self.setup_seconds += compiled.compile_seconds - earlier

    def detach(self) -> None:
        """Let go of the model, until the next `fit`."""

    def _fit(self, compiled: CompiledModel, setup_seconds: Callable[[], float]) -> None:
        raise NotImplementedError

    @property
    def _is_too_late(self) -> bool:
        begun = self.request.must_produce_model or self._index or self.best
        return not begun and self._deadline.seconds_left < 0

    def _initialise(self, compiled: CompiledModel) -> None:
        """Put in the request's weights, or else fit the layers that learn without gradients."""
        request = self.request
        if request.weights is not None:
            set_weights(compiled.model, request.weights[self._index])
            return
        share = _SHARE_BEFORE_STEPS if compiled.trains else _SHARE_WITHOUT_STEPS
        compiled.layer_fitter.fit(
            compiled.data.source,
            self._problem.dataset.specs,
            Fold(self.rows.train, self.rows.validation[: None if self._picks_own_epoch else 0]),
            deadline=self._deadline.after(share / self._folds_left),
            seed=request.seed,
            parameter_budget=request.parameter_budget,
        )

    def _checkpoint(self, compiled: CompiledModel, snapshot: Snapshot, epoch: float) -> Checkpoint:
        weights, scorer = compiled.weights_in(snapshot), self._problem.scorer
        predictions, scores = [], {}
        if len(self.rows.validation):
            predictions = compiled.predict(self.rows.validation, self._validation_batch(compiled))
        if not all(np.isfinite(array).all() for array in predictions or weights):
            raise compiled.divergence("The model's predictions or weights are not finite.")
        if predictions:
            scores = scorer(self._targets, predictions)
            for name in scorer.ranking:
                if not math.isfinite(scores[name]):
                    raise FloatingPointError(f"The score val_{name} is {scores[name]}.")
        return Checkpoint(epoch, weights, predictions, scores)

    def _validation_batch(self, compiled: CompiledModel) -> int:
        """One batch size for all the folds, so that validation is compiled once."""
        most = compiled.batch_size * (2 if compiled.trains else 8)
        return min(max(len(fold.validation) for fold in self.request.folds), most)

    def _score_training_rows(self, rows: np.ndarray, outputs: list[np.ndarray]) -> dict[str, float]:
        return self._problem.scorer(self._problem.dataset.targets(rows), outputs)

    def _report(self, done: float, planned: float) -> None:
        self._progress(self._index * planned + done, len(self.request.folds) * planned)


class GradientFreeFitter(FoldFitter):
    """Fits a baseline, trees or a linear model. Except for a baseline, that counts as one epoch."""

    def _fit(self, compiled: CompiledModel, setup_seconds: Callable[[], float]) -> None:
        start, self.stopped = time.monotonic(), self._is_too_late
        if self.stopped:
            return
        compiled.reset()
        self._initialise(compiled)
        self.epochs = float(BASELINE not in self.request.values)
        self.best = self._checkpoint(compiled, compiled.snapshot(), self.epochs)
        if self.epochs:
            train = self.rows.train
            size = self._validation_batch(compiled) or min(len(train), compiled.batch_size)
            rows = np.random.default_rng(0).permutation(train)[:size]
            logs = self._score_training_rows(rows, compiled.predict(rows, size))
            logs |= {f"val_{name}": score for name, score in self.best.scores.items()}
            self.history.update({name: [score] for name, score in logs.items()})
            self._report(1, 1)
        self.epoch_seconds = time.monotonic() - start
