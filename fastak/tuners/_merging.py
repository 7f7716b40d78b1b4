"""Replaces a member's models, one for each fold, by a single one that has seen all rows."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from fastak._records import Member, Status, Trial
from fastak.training import TrainRequest, TrainResult
from fastak.tuners._state import SearchState

# From this many rows up, one tree model at the folds' own rate had 0.2% more test error than five
# on the learning tables, and 0.6% more on a smooth function. Under 2,500 rows it had 2% more.
_MIN_ROWS = 5000
_FAMILIES = ("trees", "linear")  # networks and kernel models gain more from their folds' variety
MAX_CROSS_VALIDATED_MEMBERS = 3  # of a blend; more gained nothing on the learning tables
_WORK = 1.8  # the merged model's training time, relative to one fold's
_MAX_SHARE = 0.15  # of the time limit


def seconds_to_merge(state: SearchState) -> float:
    """Estimate how long merging will take, if the best trials so far become the members."""
    kept = [trial for trial in state.history.trials if trial.name in state.history.models]
    costs = sorted(_seconds(state, trial) for trial in kept if _can_merge(state, trial))
    return min(sum(costs[-MAX_CROSS_VALIDATED_MEMBERS:]), _MAX_SHARE * state.budget.seconds)


def merged(
    state: SearchState,
    trials: Sequence[Trial],
    members: Sequence[Member],
    execute: Callable[[TrainRequest, str], TrainResult],
) -> list[Member]:
    """Replace each eligible member's fold models by one trained on all rows, while time allows."""
    members, folds = list(members), state.problem.dataset.unsplit().folds
    for number, (trial, member) in enumerate(zip(trials, members, strict=True)):
        if not _can_merge(state, trial) or _seconds(state, trial) > state.budget.left_to_finish:
            continue
        by_size = sorted(member.fold_weights, key=lambda own: sum(array.size for array in own))
        request = TrainRequest(
            member.values,
            folds,
            member.epochs,
            # The limit is generous, since a model cut short would be worse than its folds.
            state.budget.left_to_finish + 4 * _seconds(state, trial),
            state.problem.seed,
            like=by_size[len(by_size) // 2],
            parameter_budget=trial.parameters if state.max_model_size else math.inf,
        )
        result = execute(request, f"all rows, model {number + 1} of {len(members)}")
        if result.status == Status.INTERRUPTED:
            break
        if result.weights:
            members[number] = dataclasses.replace(member, fold_weights=result.weights)
    return members


def delivered_parameters(state: SearchState, trial: Trial) -> float:
    """Estimate a trial's size once its folds have been merged."""
    return trial.parameters / (len(state.problem.dataset.folds) if _can_merge(state, trial) else 1)


def _can_merge(state: SearchState, trial: Trial) -> bool:
    dataset = state.problem.dataset
    return (
        trial.family in _FAMILIES
        and len(dataset.folds) > 1
        and len(dataset.source) >= _MIN_ROWS
        and all(spec.is_tabular for spec in dataset.specs.inputs)
    )


def _seconds(state: SearchState, trial: Trial) -> float:
    return _WORK * trial.seconds / len(state.problem.dataset.folds)
