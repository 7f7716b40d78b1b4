"""Scores at the end of an epoch, from the few sums that the device sends back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastak.data import Fold
from fastak.training._compiled import CompiledModel
from fastak.training._problem import SearchProblem
from fastak.training._run import pooled
from fastak.training._stack import Slot

_TRAINING_ROWS = 1024  # the most that give a fold's training scores; a judgement


@dataclass(frozen=True)
class Scored:
    """One member on some rows: their `Scorer.terms`, summed, and the predictions on the device."""

    sums: np.ndarray
    predictions: Slot


class ScoredRows:
    """Some rows of each of a request's folds, on which members are scored."""

    def __init__(self, problem: SearchProblem, rows: Sequence[np.ndarray]) -> None:
        self._problem, self._rows = problem, rows
        self._counts: dict[int, np.ndarray] = {}

    @classmethod
    def of_training(cls, problem: SearchProblem, folds: Sequence[Fold]) -> ScoredRows:
        """A sample of the training rows, no larger than the validation rows if there are any."""
        scored = max(len(fold.validation) for fold in folds) or problem.batch_size
        count = min(scored, _TRAINING_ROWS, *(len(fold.train) for fold in folds))
        rng = np.random.default_rng(0)
        return cls(problem, [rng.choice(fold.train, count, replace=False) for fold in folds])

    def run(self, compiled: CompiledModel, folds: Sequence[int]) -> list[Scored]:
        """Score the members of the stack in `compiled`, whose folds these are."""
        if not any(map(len, self._rows)):
            return []
        sums, predictions = compiled.score([self._rows[fold] for fold in folds])
        return [Scored(sums[place], Slot(predictions, place)) for place in range(len(folds))]

    def scores(self, members: Sequence[Scored], folds: Sequence[int]) -> dict[str, float]:
        """The scores over these members' rows together. Their predictions are read if need be."""
        if not members:
            return {}
        sums = np.sum([member.sums for member in members], axis=0)
        scores = self._problem.scorer.from_sums(sums, np.sum(list(map(self._count, folds)), axis=0))
        slots, rows = [m.predictions for m in members], [self._rows[fold] for fold in folds]
        return scores or pooled(self._problem, slots, rows)[1]

    def _count(self, fold: int) -> np.ndarray:
        if fold not in self._counts:
            targets = self._problem.dataset.targets(self._rows[fold])
            self._counts[fold] = self._problem.scorer.counts(targets)
        return self._counts[fold]
