"""The record of a search."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastak.training import Weights

BLEND = "blend"
RUNNING = "running"  # the status of a trial that has no result yet; it is never stored
_KEPT = 6  # models, besides the baselines, the latest, and the best of each family


@dataclass
class Trial:
    """One row of the leaderboard. Its fields are JSON values, and part of both stored formats.

    Attributes:
        name: "1", "2" and so on, or BLEND, or a baseline's name.
        whole: The scores are of a deliverable model, on all the validation rows.
        values: Of the hyperparameters; None for a baseline and the blend.
        step: Why the default tuner proposed it.
        parent: The trial whose weights it started from.
        total_epochs: Up to the weights that were kept, its parents' included.
        ended: When, in the seconds that the search had spent.
        parameters: Of the deliverable model, so of all folds.
        reason: Why it failed; for the blend, what it is made of.

    The rest are as in `Result` and `Description`.
    """

    name: str
    status: str
    whole: bool = False
    values: dict[str, Any] | None = None
    oracle_id: str | None = None
    step: str = ""
    parent: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    checkpoints: list[float] = field(default_factory=list)
    epochs: float = 0.0
    total_epochs: float = 0.0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    row_seconds: float = 0.0
    ended: float = 0.0
    parameters: int = 0
    layers: int = 0
    work: float = 0.0
    family: str = ""
    solved: bool = False
    reason: str = ""

    @property
    def is_baseline(self) -> bool:
        return not self.name.isdigit() and self.name != BLEND

    @property
    def loss(self) -> float:
        return self.scores["loss"]

    def to_json(self) -> dict[str, Any]:
        """A metric that is not the objective may be NaN, which JSON spells null."""
        return {name: _finite(value) for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Trial:
        trial = cls(**fields)
        return dataclasses.replace(trial, scores=_nan(trial.scores), history=_nan(trial.history))


@dataclass(frozen=True)
class Trained:
    """What is kept of the best trials: one set of weights a fold, and one array a head."""

    weights: Sequence[Weights]
    predictions: Sequence[np.ndarray]


class Ledger:
    """All the trials so far, and the models of the few that may yet be needed."""

    def __init__(self, rank: Callable[[Mapping[str, float]], tuple[float, float]]) -> None:
        self._rank = rank
        self.rows: list[Trial] = []  # in the order in which they ended, the baselines first
        self.running: list[Trial] = []  # their `seconds` are estimates
        self.models: dict[str, Trained] = {}

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in self.rows if not trial.is_baseline]

    @property
    def begun(self) -> list[Trial]:
        """The trials that have ended and those that are running, in the order of their start."""
        return sorted([*self.trials, *self.running], key=lambda trial: int(trial.name))

    @property
    def next_name(self) -> str:
        return str(max((int(trial.name) for trial in self.begun), default=0) + 1)

    @property
    def baseline_loss(self) -> float:
        return self.rows[0].loss if self.rows and self.rows[0].whole else math.inf

    @property
    def has_model(self) -> bool:
        return any(trial.whole for trial in self.trials)

    def ranked(self, trials: Sequence[Trial] | None = None) -> list[Trial]:
        """Best first. A score on only some of the folds is not comparable, so it comes later."""

        def place(trial: Trial) -> tuple[Any, ...]:
            return not trial.whole, self._rank(trial.scores) if trial.scores else (math.inf,)

        return sorted(self.rows if trials is None else trials, key=place)

    def add(self, trial: Trial, model: Trained | None) -> None:
        if model is not None:
            self.models[trial.name] = model
        self.rows.append(trial)
        ranked = self.ranked(self.trials)
        leaders = {t.family: t.name for t in reversed(ranked)}.values()
        wanted = {trial.name, *leaders, *(t.name for t in ranked[:_KEPT])}
        wanted |= {t.name for t in self.rows if t.is_baseline}
        self.models = {name: kept for name, kept in self.models.items() if name in wanted}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nan(item) for item in value]
    return math.nan if value is None else value
