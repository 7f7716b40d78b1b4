"""The state that a tuner may read, and the proposal that it returns."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastak._records import HyperparameterValues
from fastak.blocks import BASELINE
from fastak.training import CandidateInfo, SearchProblem
from fastak.tuners._budget import Budget
from fastak.tuners._costs import CostModel
from fastak.tuners._history import TrialHistory
from fastak.tuners.executors._base import Executor, lane_for

# The length of trials, set by hand on the benchmarks' image data. A short trial runs whole epochs
# that total about `_SHORT_STEPS` steps or more, which is enough for candidates to differ.
_SHORT_STEPS, _MAX_SHORT_STEPS, _MAX_SHORT_EPOCHS = 400, 1000, 30
_MIN_FULL_EPOCHS, _FULL_TO_SHORT = 30, 4
MAX_SKIPS = 50  # untuned; candidates in a row that are too large or too slow to run


@dataclass(frozen=True)
class SearchState:
    """The trials, the budget, the cost model and the user's limits, as a tuner sees them.

    Attributes:
        busy: How many lanes of each kind are running a request.
    """

    executor: Executor
    history: TrialHistory
    budget: Budget
    epochs: int | None = None
    max_model_size: int | None = None
    busy: Counter[str] = field(default_factory=Counter)

    @property
    def problem(self) -> SearchProblem:
        return self.executor.problem

    @functools.cached_property
    def costs(self) -> CostModel:
        status, measured = self.executor.cache_status, self.budget.has_time_limit
        return CostModel(self.problem, self.history, status, measured=measured)

    @functools.cached_property
    def short_epochs(self) -> float:
        """The epochs of a short trial, which only tests whether a candidate is promising."""
        steps = math.ceil(self.problem.rows / self.problem.batch_size)
        epochs = min(math.ceil(_SHORT_STEPS / steps - 0.25) or 1, _MAX_SHORT_EPOCHS)
        suited = min(epochs, _MAX_SHORT_STEPS / steps)
        return self.epochs if self.epochs and self.epochs <= 1.5 * suited else suited

    @property
    def full_epochs(self) -> float:
        """The epochs of a full trial, whose model is meant to be delivered, if time allows."""
        return self.epochs or max(_MIN_FULL_EPOCHS, _FULL_TO_SHORT * self.short_epochs)

    @property
    def trials_left(self) -> float:
        trials = self.history.started if self.budget.max_trials else self.history.trials
        return self.budget.trials_left(trials, self.history.baseline_loss, self.workers)

    @property
    def workers(self) -> int:
        return sum(self.executor.lanes.values())

    @property
    def worst_score(self) -> float | None:
        complete = [trial for trial in self.history.ranked() if trial.is_complete]
        return complete[-1].scores[self.problem.scorer.objective] if complete else None

    def lane(self, candidate: CandidateInfo) -> str:
        return lane_for(candidate, self.executor.lanes)

    def has_lane_for(self, candidate: CandidateInfo) -> bool:
        lane = self.lane(candidate)
        return self.busy[lane] < self.executor.lanes[lane]

    def describe(self, values: Mapping[str, Any]) -> CandidateInfo:
        return self.problem.describe(values)

    def refit_seconds(self, values: Mapping[str, Any], epochs: float) -> float:
        """Estimate the seconds to train one model on all the rows."""
        if BASELINE in values:
            return 0.0
        return self.costs.seconds(self.describe(values), epochs * self.refit_ratio)

    @property
    def refit_ratio(self) -> float:
        """The work of one epoch on all the rows, relative to one epoch on every fold."""
        dataset = self.problem.dataset
        return len(dataset.source) / self.problem.rows / len(dataset.folds)

    def size(self, candidate: CandidateInfo) -> int:
        """Count the parameters that would be delivered: a model for each fold, plus backbones."""
        shared = sum(part.parameters for part in candidate.frozen)
        return candidate.parameters * len(self.problem.dataset.folds) + shared

    def parameter_budget(self, candidate: CandidateInfo) -> float:
        """Return the most parameters that one fold's estimator layers may add."""
        spare = (self.max_model_size or math.inf) - self.size(candidate)
        return spare / len(self.problem.dataset.folds)

    def fits(self, candidate: CandidateInfo) -> bool:
        """Check whether the candidate's dependencies are available and its size is allowed."""
        return self.can_have(candidate) and self.parameter_budget(candidate) >= 0

    def can_have(self, candidate: CandidateInfo) -> bool:
        """Check whether the dependencies are available. After one download fails, none is tried."""
        offline = any(d.error and d.downloads for d in self.problem.graph.dependencies.values())
        wanted = [need for need in candidate.requirements if not need.is_fetched]
        return not any(need.error or (need.downloads and offline) for need in wanted)


@dataclass(frozen=True)
class Proposal:
    """A trial to run, or a cohort of trials.

    Attributes:
        origin: Why the tuner proposes the trial.
        seconds: The longest that the trial may take in a timed search.
        prune_thresholds: The intermediate losses above which the trial is stopped.
        parent: The name of the trial whose weights to start from. The history must still hold them.
        rows: How many of each fold's training rows to train on; 0 for all.
        companions: The origins and the values of the cohort's other trials.
        in_cohorts: Whether the program will serve cohorts, so that its stack needs room for them.
        oracle_id: The oracle's id for the trial, if an oracle has chosen it.
    """

    values: HyperparameterValues
    epochs: float
    origin: str = ""
    seconds: float = math.inf
    prune_thresholds: Sequence[float] = ()
    parent: str | None = None
    rows: int = 0
    companions: Sequence[tuple[str, HyperparameterValues]] = ()
    in_cohorts: bool = False
    oracle_id: str | None = None
