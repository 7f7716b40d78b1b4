"""Trains one candidate on every fold, and pools the folds' scores."""

from __future__ import annotations

import functools
import math
import time
import traceback
from collections.abc import Sequence

import numpy as np

from fastak._records import Status, ranking_loss
from fastak.backend import disk_cache
from fastak.blocks import BASELINE
from fastak.training._epochs import FoldTrainer
from fastak.training._fold import Checkpoint, FoldFitter, GradientFreeFitter
from fastak.training._messages import Progress, TrainRequest, TrainResult, program_key
from fastak.training._problem import SearchProblem
from fastak.training._program_cache import ProgramCache
from fastak.training._schedule import Deadline
from fastak.training.device._feature_cache import OutOfTime


class Trainer:
    """Runs the requests of one search. Its data stays on the device if there is room for it."""

    def __init__(self, problem: SearchProblem) -> None:
        self.problem = problem
        self.programs = ProgramCache(problem)

    def run(
        self, request: TrainRequest, progress: Progress = lambda done, planned, unit="": None
    ) -> TrainResult:
        """Train a candidate. An error or Ctrl-C is not raised, but becomes part of the result."""
        start, shared = time.monotonic(), self.programs.shared_seconds
        result, folds = TrainResult(), list[FoldFitter]()
        try:
            self._compute_features(request, start, progress)
            # Features serve later requests too, so if they overran, a little is left to learn in.
            end = start + max(request.seconds, 1.1 * (time.monotonic() - start))
            self._train_folds(
                request, Deadline(end, request.compile_allowance), folds, result, progress
            )
        except OutOfTime:
            result.status = Status.STOPPED
        except KeyboardInterrupt:
            result.status = Status.INTERRUPTED
            self.programs.models.clear()  # a step may have been cut off with its state donated
        except Exception as error:
            result.status, result.error = Status.FAILED, error
            self.programs.models.pop(program_key(request.values), None)
            traceback.clear_frames(error.__traceback__)  # which hold the model on the device
        disk_cache.seal()  # a Ray worker is killed, and so never exits
        self._summarise(request, folds, result)
        result.setup_seconds += sum(fold.setup_seconds for fold in folds)
        result.seconds = time.monotonic() - start - (self.programs.shared_seconds - shared)
        return result

    def _compute_features(self, request: TrainRequest, start: float, progress: Progress) -> None:
        """Compute and cache the outputs of the candidate's frozen backbones.

        Raises `OutOfTime` if they cannot be ready in time. The time is ignored if the search has no
        model yet and the backbone's speed is known, since the tuner has then allowed for the cost.
        """
        features, values = self.programs.features, request.values
        deadline = start + request.seconds + request.compile_allowance
        deadline = math.inf if request.must_produce_model and features.rate else deadline
        for part in () if BASELINE in values else self.problem.describe(values).frozen:
            features.of(part, deadline, functools.partial(progress, unit="images"))

    def _train_folds(
        self,
        request: TrainRequest,
        deadline: Deadline,
        folds: list[FoldFitter],
        result: TrainResult,
        progress: Progress,
    ) -> None:
        """Train the folds in turn. Each goes into `folds` first, so that an error loses none."""
        values = request.values
        gradient_free = BASELINE in values or self.problem.describe(values).gradient_free
        kind = GradientFreeFitter if gradient_free else FoldTrainer
        for index in range(len(request.folds)):
            folds.append(fold := kind(self.problem, request, index, deadline, progress))
            self.programs.run(values, functools.partial(self._fit, fold, result), fold.detach)
            if self._is_pruned(request, folds, result):
                result.status = Status.STOPPED
                return
        self._choose_common_epoch(folds)

    def _fit(self, fold: FoldFitter, result: TrainResult) -> None:
        start, shared = time.monotonic(), self.programs.shared_seconds
        compiled = self.programs.get(fold.request.values)
        result.setup_seconds -= self.programs.shared_seconds - shared
        fold.fit(compiled, time.monotonic() - start)
        result.row_seconds = fold.epoch_seconds / self.problem.rows or result.row_seconds

    def _is_pruned(
        self, request: TrainRequest, folds: list[FoldFitter], result: TrainResult
    ) -> bool:
        last, losses = folds[-1], result.intermediate_losses
        if last.midpoint_loss is not None:
            losses.append(last.midpoint_loss)
        if last.stopped or len(folds) == len(request.folds):
            return last.stopped
        losses.append(ranking_loss(self._pooled(folds, [fold.best for fold in folds])[1]))
        return request.prunes(len(folds) - 1, losses[-1])

    def _choose_common_epoch(self, folds: list[FoldFitter]) -> None:
        """Choose one epoch for all folds, by their pooled validation score.

        A fold with few validation rows that chose its own best epoch would fit the noise in those
        rows, and the cross-validation score would be too good.
        """
        common = [e for e in folds[0].checkpoints if all(e in fold.checkpoints for fold in folds)]
        options: list[Sequence[Checkpoint | None]] = [[fold.best for fold in folds]]
        options += [[fold.checkpoints[epoch] for fold in folds] for epoch in common]
        if common and not self.problem.callbacks:  # which may have put other weights in place
            rank = self.problem.scorer.rank
            best = min(options, key=lambda option: rank(self._pooled(folds, option)[1]))
            for fold, checkpoint in zip(folds, best, strict=True):
                fold.best = checkpoint

    def _pooled(
        self, folds: list[FoldFitter], checkpoints: Sequence[Checkpoint | None]
    ) -> tuple[list[np.ndarray], dict[str, float]]:
        """The predictions and the scores over the validation rows of all these folds."""
        found = [checkpoint for checkpoint in checkpoints if checkpoint]
        if len(found) == 1:
            return found[0].predictions, found[0].scores
        predictions = list(map(np.concatenate, zip(*(c.predictions for c in found), strict=True)))
        rows = np.concatenate([fold.rows.validation for fold in folds[: len(found)]])
        return predictions, self.problem.scorer(self.problem.dataset.targets(rows), predictions)

    def _summarise(
        self, request: TrainRequest, folds: list[FoldFitter], result: TrainResult
    ) -> None:
        best, folds = [fold.best for fold in folds if fold.best], [f for f in folds if f.best]
        if not best:
            return
        result.epochs = max(fold.epochs for fold in folds)
        result.best_epoch = float(np.mean([checkpoint.epoch for checkpoint in best]))
        for name in folds[0].history:
            curves = [fold.history[name] for fold in folds if fold.history.get(name)]
            longest = max(map(len, curves))
            padded = [curve + curve[-1:] * (longest - len(curve)) for curve in curves]
            result.history[name] = np.mean(padded, axis=0).tolist()
        if result.status != Status.FAILED:
            predictions, result.scores = self._pooled(folds, best)
            if len(folds) == len(request.folds):
                result.weights, result.predictions = [c.weights for c in best], predictions
