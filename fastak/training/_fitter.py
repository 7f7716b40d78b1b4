"""The base class of fitters, and the fitter for models that take no gradient steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak import _clock
from fastak._records import Status
from fastak.backend import has_device
from fastak.blocks import BASELINE
from fastak.training._layer_fitter import Memos
from fastak.training._messages import Progress, TrainRequest
from fastak.training._on_device import GradientFreeModel
from fastak.training._problem import SearchProblem
from fastak.training._run import Checkpoint, Run, check_finite, check_rankable, pooled
from fastak.training._schedule import Deadline
from fastak.training._stack import Slot, Snapshot

_SHARE_OF_LAYERS = 0.75  # untuned; of a fold's time, since scoring follows
# The work of a first fold that tunes for the other folds, in plain fits: three fits on two thirds
# of its rows each, and one on all its rows.
_TUNING_WORK = 3


@dataclass(frozen=True)
class Turn:
    """The position of a group of runs among a request's groups, which train one after another."""

    number: int
    count: int
    deadline: Deadline
    progress: Progress
    memos: Memos  # which all the turns share

    @property
    def left(self) -> int:
        return self.count - self.number


class Fitter:
    """Fits the runs of one turn. `fit` can be called again after a fault, with another model.

    Attributes:
        epoch_seconds: The time of one epoch on one fold, scoring included; 0 if it is not known.
        setup_seconds: The time of building and compiling, over all attempts.
    """

    def __init__(
        self, problem: SearchProblem, request: TrainRequest, runs: Sequence[Run], turn: Turn
    ) -> None:
        self.request, self.runs, self._problem, self._turn = request, runs, problem, turn
        self.epoch_seconds = self.setup_seconds = 0.0

    def fit(self, compiled: Any, build_seconds: float) -> None:
        """Fit the runs on a compiled model that took `build_seconds` to build."""
        earlier = compiled.compile_seconds - build_seconds
        try:
            self._fit(compiled, lambda: compiled.compile_seconds - earlier)
        finally:
            self.setup_seconds += compiled.compile_seconds - earlier

    def detach(self) -> None:
        """Release the model and the device's memory, until the next `fit`."""

    def _fit(self, compiled: Any, setup_seconds: Callable[[], float]) -> None:
        raise NotImplementedError

    @property
    def _is_too_late(self) -> bool:
        begun = self.request.must_produce_model or self._turn.number
        return not (begun or any(run.best for run in self.runs)) and (
            self._turn.deadline.seconds_left < 0
        )

    def _limits(self, share: float) -> dict[str, Any]:
        """Return the limits of `FitData` for estimator layers that get `share` of a turn's time."""
        return {
            "deadline": self._turn.deadline.after(share / self._turn.left),
            "seed": self.request.seed,
            "has_gpu": bool(self._problem.kernels.gpu) and has_device(),
            "parameter_budget": self.request.parameter_budget,
        }

    def _report(self, done: float, planned: float) -> None:
        turn, folds = self._turn, len(self.request.folds)
        turn.progress((turn.number * planned + done) * folds / turn.count, folds * planned)


class GradientFreeFitter(Fitter):
    """Fits one fold of a baseline, trees or a linear model. All but a baseline take one epoch."""

    def _fit(self, compiled: GradientFreeModel, setup_seconds: Callable[[], float]) -> None:
        start, (run,), problem = _clock.now(), self.runs, self._problem
        if self._is_too_late:
            run.end(Status.STOPPED)
            return
        (fold,), weights = run.folds, run.given_weights(run.indices[0])
        if weights:
            compiled.set_weights(weights)
        else:
            shown, turn = run.rows_to_fit(fold), self._turn
            work = 1 if len(shown.validation) or turn.number else _TUNING_WORK
            limits = self._limits(_SHARE_OF_LAYERS * work * turn.left / (work + turn.left - 1))
            like = self.request.like
            weights = compiled.fit_layers(
                shown, like, memos=turn.memos, is_refit=bool(like), **limits
            )
        scored = max(len(fold.validation) for fold in self.request.folds)
        size = min(scored, 8 * compiled.batch_size) or min(len(fold.train), compiled.batch_size)
        fitted = _clock.now()
        found = compiled.predict(fold.validation, size) if len(fold.validation) else []
        is_hurried = self._turn.deadline.seconds_left < 10 * (_clock.now() - fitted) - 1
        check_finite(found or weights)
        predictions = [Slot(Snapshot(found))]
        scores = pooled(problem, predictions, [fold.validation])[1]
        check_rankable(problem, scores)
        run.epochs = float(BASELINE not in self.request.values)
        run.best = Checkpoint(run.epochs, scores, [Slot(Snapshot(weights))], predictions)
        if run.epochs:
            logs = {}
            is_zero_shot = any(part.is_zero_shot for part in compiled.candidate.frozen)
            if not (is_zero_shot or is_hurried or self._turn.number):  # one fold is enough
                rows = np.random.default_rng(0).permutation(fold.train)[:size]
                logs = problem.scorer(problem.dataset.targets(rows), compiled.predict(rows, size))
            logs |= {f"val_{name}": score for name, score in scores.items()}
            run.history.update({name: [score] for name, score in logs.items()})
            self._report(1, 1)
        run.end(Status.COMPLETED)
        self.epoch_seconds = _clock.now() - start
