"""What a tuner may look at, and what it answers with."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastak._records import Trial
from fastak.blocks import BASELINE
from fastak.training import CandidateInfo, Trainer
from fastak.tuners._budget import Budget
from fastak.tuners._costs import CostModel
from fastak.tuners._history import TrialHistory
from fastak.tuners.executors._base import Executor

_PROBE_STEPS = 400  # enough for candidates to differ; a probe is whole epochs of at least this
_MAX_PROBE_STEPS = 1000
_MAX_PROBE_EPOCHS = 30


@dataclass(frozen=True)
class SearchState:
    """`epochs` and `max_model_size` are the user's."""

    executor: Executor
    history: TrialHistory
    budget: Budget
    epochs: int | None = None
    max_model_size: int | None = None

    @property
    def trainer(self) -> Trainer:
        return self.executor.trainer

    @functools.cached_property
    def costs(self) -> CostModel:
        return CostModel(
            self.trainer,
            self.history,
            self.executor.cache_status,
            measured=self.budget.has_time_limit,
        )

    @functools.cached_property
    def short_epochs(self) -> float:
        """The length of a run that only finds out whether a candidate is promising."""
        steps = math.ceil(self.trainer.rows / self.trainer.batch_size)
        epochs = min(math.ceil(_PROBE_STEPS / steps - 0.25) or 1, _MAX_PROBE_EPOCHS)
        suited = min(epochs, _MAX_PROBE_STEPS / steps)
        return self.epochs if self.epochs and self.epochs <= 1.5 * suited else suited

    @property
    def full_epochs(self) -> float:
        """The length of a run that is meant to be delivered, if time allows."""
        return self.epochs or max(30, 4 * self.short_epochs)

    @property
    def trials_left(self) -> float:
        trials = self.history.started if self.budget.max_trials else self.history.trials
        return self.budget.trials_left(trials, self.history.baseline_loss)

    def describe(self, values: Mapping[str, Any]) -> CandidateInfo:
        return self.trainer.describe(dict(values))

    def refit_seconds(self, values: Mapping[str, Any], epochs: float) -> float:
        """What it would take to train one model on all the rows."""
        if BASELINE in values:
            return 0.0
        return self.costs.seconds(self.describe(values), epochs * self.refit_ratio)

    @property
    def refit_ratio(self) -> float:
        """The work of one epoch on all the rows, over that of one epoch on every fold."""
        dataset = self.trainer.dataset
        return len(dataset.source) / self.trainer.rows / len(dataset.folds)

    def size(self, candidate: CandidateInfo) -> int:
        """The parameters of what would be delivered: a model for each fold."""
        shared = sum(part.parameters for part in candidate.frozen)
        return candidate.parameters * len(self.trainer.dataset.folds) + shared

    def parameter_budget(self, candidate: CandidateInfo) -> float:
        """As in `TrainRequest`."""
        spare = (self.max_model_size or math.inf) - self.size(candidate)
        return spare / len(self.trainer.dataset.folds)

    def fits(self, candidate: CandidateInfo) -> bool:
        """Whether it may be run at all."""
        return self.can_have(candidate) and self.size(candidate) <= (
            self.max_model_size or math.inf
        )

    def can_have(self, candidate: CandidateInfo) -> bool:
        """Whether its dependencies may be had. After one download has failed, none is tried."""
        offline = any(d.error and d.downloads for d in self.trainer.graph.dependencies.values())
        wanted = [need for need in candidate.requirements if not need.is_fetched]
        return not any(need.error or (need.downloads and offline) for need in wanted)


@dataclass(frozen=True)
class FamilyBudget:
    """The part of a search that one family has: its trials, and a `fraction` of what is left."""

    state: SearchState
    start: CandidateInfo
    fraction: float

    @property
    def trials(self) -> list[Trial]:
        return [t for t in self.state.history.started if t.family == self.start.family]

    @property
    def max_trial_seconds(self) -> float:
        budget = self.state.budget
        of_all_workers = min(self.fraction * self.state.executor.workers, 1)
        return budget.max_trial_seconds * (of_all_workers if budget.has_time_limit else 1)

    @property
    def trials_left(self) -> float:
        return max(self.state.trials_left * self.fraction, 1)


@dataclass(frozen=True)
class Proposal:
    """A trial to run. It travels through an oracle as values named `tuner/...`, as Hyperband's do.

    Attributes:
        epochs: Unset, the trial gets an even share of the budget.
        initial_epoch: How many of `epochs` the parent's weights stand for.
        trial_id: The oracle's name for the parent.
        seconds: The most that it may take. Unset, all that is left.
        prune_thresholds: As in `TrainRequest`.
        origin: As in `Trial`.
    """

    values: Mapping[str, Any]
    epochs: float | None = None
    initial_epoch: float = 0
    trial_id: str | None = None
    seconds: float | None = None
    prune_thresholds: Sequence[float] = ()
    origin: str = ""

    def to_values(self) -> dict[str, Any]:
        extras = {f"tuner/{name}": v for name, v in vars(self).items() if name != "values" and v}
        return {**self.values, **extras}

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Proposal:
        plain = {name: v for name, v in values.items() if not name.startswith("tuner/")}
        extras = {n: values[f"tuner/{n}"] for n in vars(cls({})) if f"tuner/{n}" in values}
        return cls(plain, **extras)
