"""Scores at the end of an epoch, from the few sums that the device sends back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastak.training._compiled import Scored
from fastak.training._problem import SearchProblem
from fastak.training._run import pooled


class ScoredRows:
    """Some rows of each of a request's folds, on which instances are scored."""

    def __init__(self, problem: SearchProblem, rows: Sequence[np.ndarray]) -> None:
        self._problem, self._rows = problem, rows
        self._counts: dict[tuple[int, ...], np.ndarray] = {}

    def scores(self, instances: Sequence[Scored], folds: Sequence[int]) -> dict[str, float]:
        """Return these instances' pooled scores, reading their predictions only if necessary."""
        rows = [self._rows[fold] for fold in folds]
        if not any(map(len, rows)):
            return {}
        if (key := tuple(folds)) not in self._counts:
            targets = map(self._problem.dataset.targets, rows)
            self._counts[key] = np.sum(list(map(self._problem.scorer.counts, targets)), axis=0)
        sums = np.sum([instance.sums for instance in instances], axis=0)
        scores = self._problem.scorer.from_sums(sums, self._counts[key])
        return scores or pooled(self._problem, [m.predictions for m in instances], rows)[1]
