"""What goes into the trainer and what comes out. All of it is plain data."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from keras_tuner import HyperParameters

from fastak._records import HyperparameterValues, Weights
from fastak.blocks import TRACED_HYPERPARAMETERS, Dependency, FrozenBackbone
from fastak.data import Fold


class Progress(Protocol):
    def __call__(self, done: float, planned: float, unit: str = "epochs") -> None:
        """Hears of epochs, summed over the folds; and before them of any "images" to run on."""


@dataclass(frozen=True)
class TrainRequest:
    """Train one candidate on each fold.

    Attributes:
        epochs: The length of the schedule, which need not be whole.
        seconds: For everything, compilation included. The schedule shrinks to end in time.
        compile_allowance: How much of the compilation may come on top of `seconds` after all.
        weights: To start from, one set a fold.
        prune_thresholds: Stop at a checkpoint whose loss is above its bar; see `TrainResult.intermediate_losses`.
        must_produce_model: Train for a moment even if compiling has used up `seconds`.
        parameter_budget: The most parameters that one fold's model may gain by being solved.
    """

    values: HyperparameterValues
    folds: Sequence[Fold]
    epochs: float = 0.0
    seconds: float = math.inf
    seed: int = 0
    weights: Sequence[Weights] | None = None
    prune_thresholds: Sequence[float] = ()
    must_produce_model: bool = False
    parameter_budget: float = math.inf
    compile_allowance: float = 0.0


@dataclass
class TrainResult:
    """How a job went.

    Attributes:
        status: "completed"; "stopped" early; "interrupted" by Ctrl-C; or "failed" with `error`.
        weights: One set a fold. Empty unless every fold has a model.
        predictions: Of those weights, one array a head, for the folds' validation rows in turn.
        epochs: How long one fold's model trained. `best_epoch` is when its weights were taken.
        intermediate_losses: The validation loss at half time; with several folds, after each but the last.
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
    intermediate_losses: list[float] = field(default_factory=list)
    seconds: float = 0.0
    setup_seconds: float = 0.0
    row_seconds: float = 0.0


@dataclass(frozen=True)
class CandidateInfo:
    """What building a candidate reveals, before any training.

    Attributes:
        hp: The hyperparameters that the build asked for, with their values.
        presets: The portfolio's moves from here; see `fastak.blocks.core._block.choose`.
        flops: Operations for one row of one training step, as `blocks._cost` counts them.
        gradient_free: It takes no gradient steps. One run, counted as one epoch, is then all it needs.
        requirements: What it takes from outside, such as pretrained weights.
        frozen: As in `Candidate`. Their parameters are not among `parameters`.
        error: Why the build failed, if it did. `hp` then holds what it had asked for so far.
    """

    hp: HyperParameters
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    parameters: int = 0
    layers: int = 0
    flops: float = 0.0
    family: str = ""
    gradient_free: bool = False
    requirements: Sequence[Dependency] = ()
    frozen: Sequence[FrozenBackbone] = ()
    error: Exception | None = None

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.hp.values)


@dataclass(frozen=True)
class CacheStatus:
    """What a trainer has at hand, which a job there need not pay for again.

    Attributes:
        compiled: The `program_key` of each compiled model.
        features: As `FeatureCache.done`, and `feature_rate` as `FeatureCache.rate`.
    """

    compiled: frozenset[str] = frozenset()
    features: Mapping[str, int] = field(default_factory=dict)
    feature_rate: float = 0.0

    def has_compiled(self, values: HyperparameterValues) -> bool:
        return program_key(values) in self.compiled


def key_of(values: HyperparameterValues) -> str:
    return json.dumps(values, sort_keys=True, default=repr)


def program_key(values: HyperparameterValues) -> str:
    """The same for candidates that can share a compiled step."""
    return key_of(
        {name: value for name, value in values.items() if name not in TRACED_HYPERPARAMETERS}
    )
