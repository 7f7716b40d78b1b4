"""The record of a search."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak._records import Status, Trial
from fastak.training import Weights

_KEPT = 6  # untuned; the best models kept for the blend, which bounds memory and disk


@dataclass(frozen=True)
class TrialArtifacts:
    """What is kept of a top trial: weights for each fold, and predictions for each head."""

    weights: Sequence[Weights]
    predictions: Sequence[np.ndarray]


class TrialHistory:
    """All the trials so far, and the models of the few that may yet be needed."""

    def __init__(self, rank: Callable[[Mapping[str, float]], tuple[float, float]]) -> None:
        self._rank = rank
        self.finished: list[Trial] = []  # in the order in which they ended, the baselines first
        self.running: list[Trial] = []  # their `seconds` are estimates
        self.models: dict[str, TrialArtifacts] = {}

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in self.finished if not trial.is_baseline]

    @property
    def started(self) -> list[Trial]:
        """The trials that have ended and those that are running, in the order of their start."""
        return sorted([*self.trials, *self.running], key=lambda trial: int(trial.name))

    @property
    def next_name(self) -> str:
        return str(max((int(trial.name) for trial in self.started), default=0) + 1)

    @property
    def baseline_loss(self) -> float:
        return self.finished[0].loss if self.finished and self.finished[0].is_complete else math.inf

    @property
    def has_model(self) -> bool:
        return any(trial.is_complete for trial in self.trials)

    def ranked(self, trials: Sequence[Trial] | None = None) -> list[Trial]:
        """Sort trials best first, and those scored on only some folds (not comparable) last."""

        def place(trial: Trial) -> tuple[Any, ...]:
            return not trial.is_complete, self._rank(trial.scores) if trial.scores else (math.inf,)

        return sorted(self.finished if trials is None else trials, key=place)

    def add(self, trial: Trial, model: TrialArtifacts | None) -> None:
        if model is not None:
            self.models[trial.name] = model
        self.finished.append(trial)
        ranked = self.ranked(
            self.trials
        )  # keep the best trials, and each family's best and first trial
        leaders = {t.family: t.name for t in reversed(ranked)}.values()
        firsts = {t.family: t.name for t in reversed(self.trials) if t.is_complete}.values()
        wanted = {trial.name, *leaders, *firsts, *(t.name for t in ranked[:_KEPT])}
        wanted |= {t.name for t in self.finished if t.is_baseline}
        self.models = {name: kept for name, kept in self.models.items() if name in wanted}


def uninterrupted(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that count as tried. An interrupted trial is proposed again."""
    return [trial for trial in trials if trial.status != Status.INTERRUPTED]


def gain_over_baseline(loss: float, baseline_loss: float) -> float:
    """Return the drop from the baseline's loss, capped so that a poor baseline cannot dominate."""
    return min(baseline_loss - loss, 10 * abs(loss))
