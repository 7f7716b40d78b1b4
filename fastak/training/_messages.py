"""The messages between the search and the trainer."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from keras_tuner import HyperParameters

from fastak._records import HyperparameterValues, Status, Weights
from fastak.blocks import TRACED_HYPERPARAMETERS, Dependency, FrozenBackbone, Recipe
from fastak.data import Fold


class Progress(Protocol):
    def __call__(self, done: float, planned: float, unit: str = "epochs") -> None:
        """Report progress in epochs summed over the folds, or in a frozen backbone's rows."""


@dataclass(frozen=True)
class TrainRequest:
    """A candidate to train on each of `folds`, by itself or at the head of a cohort.

    Attributes:
        companions: The cohort's other candidates, which share the program and all other fields.
            Only a candidate that `is_swappable` can have any.
        width: How many instances to stack, if the model and the device allow it.
        epochs: The length of the schedule, which need not be whole.
        reach: The epochs that are expected to fit into `seconds`.
        seconds: The time allowed, compilation included. The schedule shrinks to end in time.
        seed: The seed for the order of the rows, and for estimator layers.
        weights: The weights to start from, one set for each fold.
        like: One fold's weights, from which estimator layers take their tuned settings.
        prune_thresholds: One for each of the result's `intermediate_losses`. Training stops at the
            first loss above its threshold.
        must_produce_model: Train for a moment even if compiling has used up `seconds`.
        parameter_budget: The most parameters that one fold's estimator layers may add.
        compile_allowance: The seconds of compilation that may be added to `seconds`.
        id: A number that is unique in this process.
    """

    values: HyperparameterValues
    folds: Sequence[Fold]
    epochs: float = 0.0
    seconds: float = math.inf
    seed: int = 0
    weights: Sequence[Weights] | None = None
    like: Weights | None = None
    prune_thresholds: Sequence[float] = ()
    must_produce_model: bool = False
    parameter_budget: float = math.inf
    compile_allowance: float = 0.0
    companions: Sequence[HyperparameterValues] = ()
    width: int = 1
    reach: float = math.inf
    id: int = field(default_factory=itertools.count().__next__)

    @property
    def sure_epochs(self) -> float:
        """The epochs, over all folds, that will be trained even if the estimate is far off."""
        return min(self.epochs, self.reach / 2) * len(self.folds)

    def prunes(self, index: int, loss: float) -> bool:
        """Check whether intermediate loss number `index` is above its threshold."""
        return any(loss > threshold for threshold in self.prune_thresholds[index : index + 1])


@dataclass
class TrainResult:
    """The outcome of a request.

    Attributes:
        error: Why the request failed.
        weights: One set for each fold. Empty unless every fold has a model.
        predictions: One array for each head, from `weights`, for each fold's validation rows.
        epochs: How long one fold's model trained. `best_epoch` is when its weights were taken.
        intermediate_losses: The validation loss at the midpoint; or if the folds train one by one,
            the pooled loss after each fold but the last.
        setup_seconds: The time spent building and compiling.
        row_seconds: The time to train on one row, with its share of validation; 0 if not measured.
        companions: The results of the request's `companions`.
    """

    status: Status = Status.COMPLETED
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
    companions: list[TrainResult] = field(default_factory=list)

    @property
    def all(self) -> list[TrainResult]:
        return [self, *self.companions]

    def divide(self, seconds: float) -> None:
        """Divide a request's time among its trials by epochs. The first trial pays the setup."""
        epochs = sum(result.epochs for result in self.all) or 1
        for result in self.companions:
            result.seconds = max(seconds - self.setup_seconds, 0) * result.epochs / epochs
        self.seconds = seconds - sum(result.seconds for result in self.companions)


@dataclass(frozen=True)
class CandidateInfo:
    """What building a candidate reveals, before any training. It is never sent between processes.

    Attributes:
        hp: The hyperparameters that the build asked for, with their values.
        presets: The values that each preset would give to those hyperparameters.
        flops: The estimated cost of one row in one training step.
        recipe: The optimiser and its rates; None if nothing is learned by gradients.
        requirements: The external dependencies, such as pretrained weights.
        frozen: The backbones left out of the model. Their parameters are not among `parameters`.
        numbers: The values of the hyperparameters that its layers take as inputs.
        program: A key that is the same for candidates that can share a compiled step.
        weight_order: The same as `Candidate.weight_order`.
        is_swappable: Whether folds and trials can take turns in one compiled model, an epoch each.
            That needs a small state, all of it in variables, and no callbacks.
        can_stack: Whether folds and trials can also train together as one computation.
        error: Why the build failed, if it did. `hp` then holds what the build had asked for so far.
    """

    hp: HyperParameters
    presets: Mapping[str, HyperparameterValues] = field(default_factory=dict)
    parameters: int = 0
    layers: int = 0
    flops: float = 0.0
    family: str = ""
    recipe: Recipe | None = None
    requirements: Sequence[Dependency] = ()
    frozen: Sequence[FrozenBackbone] = ()
    numbers: Mapping[str, float] = field(default_factory=dict)
    program: str = ""
    weight_order: Sequence[int] = ()
    is_swappable: bool = False
    can_stack: bool = False
    error: Exception | None = None

    @property
    def values(self) -> dict[str, Any]:
        return dict(self.hp.values)

    @property
    def traced(self) -> list[str]:
        """The hyperparameters that can change without a new compilation."""
        return [name for name in self.hp.values if name in (*TRACED_HYPERPARAMETERS, *self.numbers)]

    @property
    def gradient_free(self) -> bool:
        """Whether the candidate takes no gradient steps, and so counts as one epoch."""
        return self.recipe is None and self.error is None


@dataclass(frozen=True)
class CacheStatus:
    """What a trainer has cached, and a request to it need not compute again.

    Attributes:
        compiled: The `program` of each compiled model.
        features: How many rows have been computed, by the name of the frozen backbone.
        feature_rate: The flops a second of frozen backbones; 0 until that is known.
    """

    compiled: frozenset[str] = frozenset()
    features: Mapping[str, int] = field(default_factory=dict)
    feature_rate: float = 0.0


def key_of(values: HyperparameterValues) -> str:
    return json.dumps(dict(values), sort_keys=True, default=repr)
