"""Trains the candidates of a request on every fold, and pools each one's scores over the folds."""

from __future__ import annotations

import functools
import math
import traceback
from collections.abc import Sequence

import numpy as np

from fastak import _clock
from fastak._records import Status, ranking_loss
from fastak.backend import disk_cache
from fastak.training._fitter import Fitter, GradientFreeFitter, Turn
from fastak.training._gradient_fitter import GradientFitter
from fastak.training._layer_fitter import Memos
from fastak.training._messages import Progress, TrainRequest, TrainResult
from fastak.training._problem import SearchProblem
from fastak.training._program_cache import ProgramCache
from fastak.training._run import Run, check_finite, check_rankable, pooled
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
        """Train a request. An error or Ctrl-C is not raised, but becomes part of the result."""
        start, shared = _clock.now(), self.programs.shared_seconds
        trials, result = self._runs(request), TrainResult()
        status, error = Status.STOPPED, None  # of the runs that do not end by themselves
        try:
            self._compute_features(request, start, progress)
            # Features serve later requests too, so if they overran, still allow a little training.
            end = start + max(request.seconds, 1.1 * (_clock.now() - start))
            self._train(request, trials, Deadline(end, request.compile_allowance), result, progress)
        except OutOfTime:
            pass
        except KeyboardInterrupt:
            status = Status.INTERRUPTED
            self.programs.clear()  # a step may have been cut off with its state donated
        except Exception as caught:
            status, error = Status.FAILED, caught
            self.programs.forget(request.values)
            traceback.clear_frames(error.__traceback__)  # the frames keep the model on the device
        disk_cache.seal()  # a Ray worker is killed, so its exit handlers never run
        result.companions = [TrainResult(row_seconds=result.row_seconds) for _ in trials[1:]]
        for runs, own in zip(trials, result.all, strict=True):
            for run in (run for run in runs if run.status == Status.RUNNING):
                run.end(status, error)
            self._summarise(runs, own)
        result.divide(_clock.now() - start - (self.programs.shared_seconds - shared))
        return result

    def _runs(self, request: TrainRequest) -> list[list[Run]]:
        """Create each trial's runs: one for all its folds, or one a fold if they take turns."""
        infos = list(map(self.problem.describe, (request.values, *request.companions)))
        indices = range(len(request.folds))
        parts = [indices] if infos[0].is_swappable else [[index] for index in indices]
        return [[Run(self.problem, request, info, part) for part in parts] for info in infos]

    def _compute_features(self, request: TrainRequest, start: float, progress: Progress) -> None:
        """Compute and cache the outputs of the candidate's frozen backbones.

        Raises `OutOfTime` if they cannot be ready in time. The time is ignored if the search has no
        model yet and the backbone's speed is known, since the tuner has then allowed for the cost.
        """
        features = self.programs.features
        deadline = start + request.seconds + request.compile_allowance
        deadline = math.inf if request.must_produce_model and features.rate else deadline
        for part in self.problem.describe(request.values).frozen:
            features.of(part, deadline, functools.partial(progress, unit=part.unit))

    def _train(
        self,
        request: TrainRequest,
        trials: list[list[Run]],
        deadline: Deadline,
        result: TrainResult,
        progress: Progress,
    ) -> None:
        info, runs = trials[0][0].info, [run for runs in trials for run in runs]
        kind = GradientFreeFitter if info.gradient_free else GradientFitter
        turns = [runs] if info.is_swappable else [[run] for run in runs]
        memos: Memos = {}
        for number, some in enumerate(turns):
            turn = Turn(number, len(turns), deadline, progress, memos)
            fitter = kind(self.problem, request, some, turn)
            attempt = functools.partial(self._fit, fitter, result)
            try:
                self.programs.run(request.values, request.width, attempt, fitter.detach)
            finally:
                result.setup_seconds += fitter.setup_seconds
            if number + 1 < len(turns) and self._stops_after(request, runs[: number + 1], result):
                return

    def _stops_after(self, request: TrainRequest, done: list[Run], result: TrainResult) -> bool:
        """Check whether a trial whose folds train one by one should stop after the `done` runs."""
        if done[-1].status != Status.COMPLETED:
            return True
        result.intermediate_losses.append(loss := ranking_loss(self._pooled(done)[1]))
        return request.prunes(len(done) - 1, loss)

    def _pooled(self, runs: Sequence[Run]) -> tuple[list[np.ndarray], dict[str, float]]:
        slots = [slot for run in runs if run.best for slot in run.best.predictions]
        return pooled(self.problem, slots, [fold.validation for run in runs for fold in run.folds])

    def _fit(self, fitter: Fitter, result: TrainResult) -> None:
        start, shared = _clock.now(), self.programs.shared_seconds
        request = fitter.request
        compiled = self.programs.get(request.values, request.width, request.sure_epochs)
        result.setup_seconds -= self.programs.shared_seconds - shared
        fitter.fit(compiled, _clock.now() - start)
        rows = min(len(fold.train) for fold in request.folds)
        result.row_seconds = fitter.epoch_seconds / rows or result.row_seconds

    def _summarise(self, runs: Sequence[Run], result: TrainResult) -> None:
        unfinished = [run for run in runs if run.status != Status.COMPLETED]
        if unfinished:
            result.status, result.error = unfinished[0].status, unfinished[0].error
        trained, best = [run for run in runs if run.best], [run.best for run in runs if run.best]
        if not trained:
            return
        result.epochs = max(run.epochs for run in trained)
        result.best_epoch = float(np.mean([checkpoint.epoch for checkpoint in best]))
        result.intermediate_losses += [r.midpoint_loss for r in runs if r.midpoint_loss is not None]
        for name in trained[0].history:
            curves = [run.history[name] for run in trained if run.history.get(name)]
            longest = max(map(len, curves))
            padded = [curve + curve[-1:] * (longest - len(curve)) for curve in curves]
            result.history[name] = np.mean(padded, axis=0).tolist()
        if result.status == Status.FAILED:
            return
        # The device's sums chose the epoch. These scores are the ones that `evaluate` would give.
        weights = [own for run in trained for own in run.weights()]
        try:
            predictions, scores = self._pooled(trained)
            check_finite(predictions or [array for own in weights for array in own])
            check_rankable(self.problem, scores)
        except FloatingPointError as error:
            result.status, result.error = Status.FAILED, error.with_traceback(None)
            return
        result.scores = scores
        if len(trained) == len(runs):
            result.weights, result.predictions = weights, predictions
