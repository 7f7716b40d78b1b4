"""What is stored of a search: its trials, and the members of its model. See docs/formats.md.

The keys in the files never change. To rename an attribute, enter its old name in `_TRIAL_KEYS`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

HyperparameterValues = Mapping[str, Any]  # by name; those left out take their defaults
Weights = Sequence[np.ndarray]  # as `get_weights` gives them
BLEND = "blend"
SCALED_LOSS = "scaled_loss"  # the score that ranks in place of a loss that adds up different units
# The files call a trial's attributes by their names, except these.
_TRIAL_KEYS = {
    "is_complete": "whole",
    "origin": "step",
    "intermediate_losses": "checkpoints",
    "flops": "work",
    "gradient_free": "solved",
}


class Status(StrEnum):
    COMPLETED = "completed"
    STOPPED = "stopped"  # ended early: it was pruned, or ran out of time
    INTERRUPTED = "interrupted"  # by Ctrl-C
    FAILED = "failed"
    RUNNING = "running"  # never stored


@dataclass
class Trial:
    """One row of the leaderboard.

    Attributes:
        name: "1", "2" and so on, or BLEND, or a baseline's name.
        is_complete: Whether every fold has a model, so that it can be delivered and compared.
        values: The hyperparameters' values; None for a baseline and the blend.
        origin: Why the default tuner proposed it: "start", "long", a preset or a hyperparameter.
        parent: The trial whose weights it started from.
        intermediate_losses: The losses at which it could have been pruned.
        total_epochs: The epochs up to the weights that were kept, including its parents' epochs.
        setup_seconds: The part of `seconds` that went on building and compiling.
        row_seconds: The time to train on one row, with its share of validation; 0 if not measured.
        ended: The seconds that the search had spent when the trial ended.
        parameters: The size of the model that would be delivered, summed over all folds.
        flops: The estimated cost of one row in one training step.
        gradient_free: Whether the trial took no gradient steps.
        reason: Why it failed; for the blend, what it is made of.
    """

    name: str
    status: Status
    is_complete: bool = False
    values: dict[str, Any] | None = None
    oracle_id: str | None = None
    origin: str = ""
    parent: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    intermediate_losses: list[float] = field(default_factory=list)
    epochs: float = 0.0
    total_epochs: float = 0.0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    row_seconds: float = 0.0
    ended: float = 0.0
    parameters: int = 0
    layers: int = 0
    flops: float = 0.0
    family: str = ""
    gradient_free: bool = False
    reason: str = ""

    @property
    def is_baseline(self) -> bool:
        return not self.name.isdigit() and self.name != BLEND

    @property
    def loss(self) -> float:
        return ranking_loss(self.scores)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. A metric other than the objective may be NaN, stored as null."""
        return {_TRIAL_KEYS.get(name, name): _finite(value) for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Trial:
        names = {key: name for name, key in _TRIAL_KEYS.items()}
        trial = cls(**{names.get(key, key): value for key, value in stored.items()})
        trial.status = Status(trial.status)
        trial.scores, trial.history = _nan(trial.scores), _nan(trial.history)
        return trial


@dataclass(frozen=True)
class Member:
    """One configuration in the delivered model.

    Attributes:
        weight: The member's weight in the blend. The weights add up to 1.
        epochs: How long it trained, counting the trials that it started from.
        fold_weights: The weights of each fold's model; the models are averaged. They are stored
            only as part of the Keras model.
    """

    values: HyperparameterValues
    weight: float
    epochs: float
    fold_weights: Sequence[Weights] = ()

    @property
    def parameters(self) -> int:
        return sum(array.size for weights in self.fold_weights for array in weights)

    def to_json(self) -> dict[str, Any]:
        return {"values": self.values, "share": self.weight, "epochs": self.epochs}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Member:
        return cls(stored["values"], stored["share"], stored["epochs"])


def ranking_loss(scores: Mapping[str, float]) -> float:
    """Return the loss by which trials are compared and pruned."""
    return scores.get(SCALED_LOSS, scores["loss"])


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
