"""What goes into the trainer and what comes out. All of it is plain data."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from keras_tuner import HyperParameters

from fastak._records import Values, Weights
from fastak.blocks import RATES, Dependency, Frozen
from fastak.data import Fold


class Progress(Protocol):
    def __call__(self, done: float, planned: float, unit: str = "epochs") -> None:
        """Hears of epochs, summed over the folds; and before them of any "images" to run on."""


@dataclass(frozen=True)
class Job:
    """Train one candidate on each fold.

    Attributes:
        epochs: The length of the schedule, which need not be whole.
        seconds: For everything, compilation included. The schedule shrinks to end in time.
        overtime: How much of the compilation may come on top of `seconds` after all.
        weights: To start from, one set a fold.
        bars: Stop at a checkpoint whose loss is above its bar; see `Result.checkpoints`.
        insist: Train for a moment even if compiling has used up `seconds`.
        room: The most parameters that one fold's model may gain by being solved.
    """

    values: Values
    folds: Sequence[Fold]
    epochs: float = 0.0
    seconds: float = math.inf
    seed: int = 0
    weights: Sequence[Weights] | None = None
    bars: Sequence[float] = ()
    insist: bool = False
    room: float = math.inf
    overtime: float = 0.0


@dataclass
class Result:
    """How a job went.

    Attributes:
        status: "completed"; "stopped" early; "interrupted" by Ctrl-C; or "failed" with `error`.
        weights: One set a fold. Empty unless every fold has a model.
        predictions: Of those weights, one array a head, for the folds' validation rows in turn.
        epochs: How long one fold's model trained. `best_epoch` is when its weights were taken.
        checkpoints: The validation loss at half time; with several folds, after each but the last.
        setup_seconds: Building and compiling.
        row_seconds: Training on one row, validation's share included; 0 if it was not measured.
    """

    status: str = "completed"
    error: BaseException | None = None
    scores: dict[str, float] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    weights: list[Weights] = field(default_factory=list)
    predictions: list[np.ndarray] = field(default_factory=list)
    epochs: float = 0.0
    best_epoch: float = 0.0
    checkpoints: list[float] = field(default_factory=list)
    seconds: float = 0.0
    setup_seconds: float = 0.0
    row_seconds: float = 0.0


@dataclass(frozen=True)
class Description:
    """What building a candidate reveals, before any training.

    Attributes:
        hp: The hyperparameters that the build asked for, with their values.
        moves: The portfolio's moves from here; see `fastak.blocks.core._block.choose`.
        work: Operations for one row of one training step, as `blocks._cost` counts them.
        solved: It takes no gradient steps. One run, counted as one epoch, is then all it needs.
        needs: What it takes from outside, such as pretrained weights.
        frozen: As in `Candidate`. Their parameters are not among `parameters`.
        error: Why the build failed, if it did. `hp` then holds what it had asked for so far.
    """

    hp: HyperParameters
    moves: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    parameters: int = 0
    layers: int = 0
    work: float = 0.0
    family: str = ""
    solved: bool = False
    needs: Sequence[Dependency] = ()
    frozen: Sequence[Frozen] = ()
    error: Exception | None = None

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.hp.values)


@dataclass(frozen=True)
class Readiness:
    """What a trainer has at hand, which a job there need not pay for again.

    Attributes:
        compiled: The `architecture` of each compiled model.
        features: As `Features.done`, and `feature_rate` as `Features.rate`.
    """

    compiled: frozenset[str] = frozenset()
    features: Mapping[str, int] = field(default_factory=dict)
    feature_rate: float = 0.0

    def has_compiled(self, values: Values) -> bool:
        return architecture(values) in self.compiled


def key_of(values: Values) -> str:
    return json.dumps(values, sort_keys=True, default=repr)


def architecture(values: Values) -> str:
    """The same for candidates that can share a compiled step."""
    return key_of({name: value for name, value in values.items() if name not in RATES})
