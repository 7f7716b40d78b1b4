"""The records of a search that are stored: its trials, and the members of its model."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

BLEND = "blend"
RUNNING = "running"  # the status of a trial that has no result yet; it is never stored


@dataclass
class Trial:
    """One row of the leaderboard. Its fields are JSON values, and part of both stored formats.

    Attributes:
        name: "1", "2" and so on, or BLEND, or a baseline's name.
        is_complete: The scores are of a deliverable model, on all the validation rows.
        values: Of the hyperparameters; None for a baseline and the blend.
        origin: Why the default tuner proposed it.
        parent: The trial whose weights it started from.
        total_epochs: Up to the weights that were kept, its parents' included.
        ended: When, in the seconds that the search had spent.
        parameters: Of the deliverable model, so of all folds.
        reason: Why it failed; for the blend, what it is made of.

    The rest are as in `TrainResult` and `CandidateInfo`.
    """

    name: str
    status: str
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
        return self.scores["loss"]

    def to_json(self) -> dict[str, Any]:
        """A metric that is not the objective may be NaN, which JSON spells null."""
        return {name: _finite(value) for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Trial:
        trial = cls(**fields)
        return dataclasses.replace(trial, scores=_nan(trial.scores), history=_nan(trial.history))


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


@dataclass(frozen=True)
class Member:
    """One configuration in the delivered model.

    Attributes:
        weight: Of the answer. The members' shares add up to 1.
        epochs: How long it took to get these weights, counting the trials that it started from.
        weights: One set a fold; the folds' models are averaged.
    """

    values: HyperparameterValues
    weight: float
    epochs: float
    weights: Sequence[Weights] = ()


Weights = Sequence[np.ndarray]  # as `get_weights` gives them


# Hyperparameter values by name. Those left out take their defaults.
HyperparameterValues = Mapping[str, Any]
