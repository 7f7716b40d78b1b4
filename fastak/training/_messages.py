"""What the search and the trainer tell each other."""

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
        """Report epochs, summed over the folds; or before them, a frozen backbone's rows."""


@dataclass(frozen=True)
class TrainRequest:
    """A candidate to train on each of `folds`, by itself or at the head of a cohort.

    Attributes:
        companions: The rest of the cohort, which share its program and all else that is said here.
            Only a candidate that `is_swappable` can have any.
        width: How many instances to stack, if the model and the device allow it.
        epochs: The length of the schedule, which need not be whole.
        reach: The epochs that are expected to fit into `seconds`.
        seconds: For everything, compilation included. The schedule shrinks to end in time.
        seed: Of the order of the rows, and of estimator layers.
        weights: To start from, one set a fold.
        like: One fold's weights, from which estimator layers take what they had tuned.
        prune_thresholds: One for each of the result's `intermediate_losses`. Training stops at the
            first loss above its threshold.
        must_produce_model: Train for a moment even if compiling has used up `seconds`.
        parameter_budget: The most parameters that one fold's estimator layers may add.
        compile_allowance: How much of the compilation may come on top of `seconds`.
        id: Unique in this process.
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
        """The epochs, over all folds, that it will train even if the estimate is far off."""
        return min(self.epochs, self.reach / 2) * len(self.folds)

    def prunes(self, index: int, loss: float) -> bool:
        """Whether to stop at the intermediate loss of this number."""
        return any(loss > threshold for threshold in self.prune_thresholds[index : index + 1])


@dataclass
class TrainResult:
    """How a request went.

    Attributes:
        error: Why it failed.
        weights: One set a fold. Empty unless every fold has a model.
        predictions: Of those weights, one array a head, for the folds' validation rows in turn.
        epochs: How long one fold's model trained. `best_epoch` is when its weights were taken.
        intermediate_losses: The validation loss at half time; or if the folds train one by one, the
            pooled loss after each but the last.
        setup_seconds: Building and compiling.
        row_seconds: Training on one row, validation's share included; 0 if it was not measured.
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
        """Divide a request's time among its trials by their epochs. The first pays the setup."""
        epochs = sum(result.epochs for result in self.all) or 1
        for result in self.companions:
            result.seconds = max(seconds - self.setup_seconds, 0) * result.epochs / epochs
        self.seconds = seconds - sum(result.seconds for result in self.companions)


@dataclass(frozen=True)
class CandidateInfo:
    """What building a candidate reveals, before any training. It stays in its process.

    Attributes:
        hp: The hyperparameters that the build asked for, with their values.
        presets: The values that each preset would give to those hyperparameters.
        flops: The estimated cost of one row in one training step.
        recipe: Its optimiser and rates; None if it has nothing to learn by gradients.
        requirements: What it takes from outside, such as pretrained weights.
        frozen: The backbones that it leaves out. Their parameters are not among `parameters`.
        numbers: The values of the hyperparameters that its layers take as inputs.
        program: A key that is the same for candidates that can share a compiled step.
        weight_order: That of `Candidate`.
        is_swappable: Its state is small and all in variables, and no callback is watching it. So
            several folds and trials can take turns in one compiled model, an epoch each.
        can_stack: Those can also train as one computation.
        error: Why the build failed, if it did. `hp` then holds what it had asked for so far.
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
        """Whether it takes no gradient steps. One run, counted as one epoch, is all it needs."""
        return self.recipe is None and self.error is None


@dataclass(frozen=True)
class CacheStatus:
    """What a trainer has at hand, which a request there need not pay for again.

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
