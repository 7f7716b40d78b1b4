"""From a finished search to the members of the model that the user gets."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastak import _checks
from fastak._records import Member, Status, Trial
from fastak.blocks import BASELINE
from fastak.data import Fold
from fastak.training import TrainRequest, TrainResult
from fastak.tuners._ensemble import blend
from fastak.tuners._forecasts import with_a_trial_first
from fastak.tuners._state import SearchState


def select_final_model(
    state: SearchState, *, ensemble: bool, refit: bool
) -> tuple[list[Trial], list[Trial], list[Member]]:
    """Return the leaderboard's rows, best first, and the winning model's trials and members."""
    rows = with_a_trial_first(state, state.history.ranked())
    shares = {rows[0].name: 1.0}
    left = state.budget.left_to_finish
    if ensemble and (found := blend(state, rows, left if refit else math.inf)):
        rows, shares = [found[0], *rows], found[1]
    if rows[0].name == "baseline":
        _checks.warn(
            "No trial beat the constant baseline, so the model gives every row the same answer. "
            "Allow more time, or check that x can tell y."
        )
    elif rows[0].is_baseline:
        _checks.warn(f"No trial beat the baseline {rows[0].name}, so that is the model delivered.")
    by_name = {trial.name: trial for trial in rows}
    trials = [by_name[name] for name in shares]
    return rows, trials, [member_of(state, trial, shares[trial.name]) for trial in trials]


def predictions_of(state: SearchState, members: Sequence[Member]) -> list[np.ndarray]:
    """Return the members' weighted mean prediction of the validation rows, for each head."""
    kept, shares = state.history.models.values(), [member.weight for member in members]
    own = [next(k.predictions for k in kept if k.weights is m.fold_weights) for m in members]
    return [np.average(found, axis=0, weights=shares) for found in zip(*own, strict=True)]


def calibrate(
    state: SearchState, predictions: Sequence[np.ndarray], temperatures: Sequence[float]
) -> list[Any]:
    """Return each head's calibration for `assemble`: a temperature, or the head's own kind."""
    dataset, heads = state.problem.dataset, state.problem.graph.heads
    parts = zip(
        dataset.specs.targets, dataset.targets(dataset.scored_rows), predictions, strict=True
    )
    return [
        {"temperature": t} if t != 1 else head._calibration(*own, dataset)
        for head, own, t in zip(heads, parts, temperatures, strict=True)
    ]


def member_of(state: SearchState, trial: Trial, share: float = 1.0) -> Member:
    values = state.problem.graph.baselines.get(trial.name) or trial.values or {}
    return Member(values, share, trial.total_epochs, state.history.models[trial.name].weights)


def refit(
    state: SearchState,
    members: Sequence[Member],
    execute: Callable[[TrainRequest, str], TrainResult],
) -> list[Member]:
    """Train each member from scratch on all rows, for as long as it needed in the search."""
    results = train_again(state, members, execute, state.problem.dataset.unsplit().folds)
    pairs = list(zip(members, results, strict=True))
    if state.budget.has_time_limit and any(r.epochs < 0.8 * m.epochs for m, r in pairs):
        _checks.warn(
            f"The time limit of {state.budget.seconds:g} s cut the training on all rows short. "
            "Raise time_limit to let it run for as long as the winner needed."
        )
    return [dataclasses.replace(member, fold_weights=result.weights) for member, result in pairs]


def train_again(
    state: SearchState,
    members: Sequence[Member],
    execute: Callable[[TrainRequest, str], TrainResult],
    folds: Sequence[Fold],
    share: float = 1.0,
) -> list[TrainResult]:
    """Train each member from scratch on these folds, in a share of the time that is left."""
    budget, results = state.budget, []
    kept = (1 - share) * budget.left_to_finish if budget.has_time_limit else 0
    costs = [state.refit_seconds(member.values, member.epochs) + 1e-6 for member in members]
    rows = "all rows" if share == 1 else "validation"
    for number, member in enumerate(members):
        seconds = costs[number] / sum(costs[number:]) * (budget.left_to_finish - kept)
        request = TrainRequest(
            member.values,
            folds,
            member.epochs,
            seconds,
            state.problem.seed,
            must_produce_model=True,
        )
        if state.max_model_size and BASELINE not in member.values:
            spare = state.max_model_size / len(members) - state.describe(member.values).parameters
            request = dataclasses.replace(request, parameter_budget=spare)
        results.append(execute(request, f"{rows}, model {number + 1} of {len(members)}"))
        if results[-1].status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        if results[-1].error is not None:
            raise results[-1].error
    return results
