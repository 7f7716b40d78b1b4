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
from fastak.training import TrainRequest, TrainResult
from fastak.tuners._ensemble import blend
from fastak.tuners._state import SearchState


def select_final_model(
    state: SearchState, *, ensemble: bool, refit: bool
) -> tuple[list[Trial], list[Member]]:
    """The leaderboard's rows, best first, and the members of the first."""
    history = state.history
    rows = history.ranked()
    shares = {rows[0].name: 1.0}
    left = state.budget.seconds - state.budget.elapsed
    if ensemble and (found := blend(state, left if refit else math.inf)):
        rows, shares = [found[0], *rows], found[1]
    if rows[0].name == "baseline":
        _checks.warn(
            "No trial beat the constant baseline, so the model gives every row the same answer. "
            "Allow more time, or check that x can tell y."
        )
    elif rows[0].is_baseline:
        _checks.warn(f"No trial beat the baseline {rows[0].name}, so that is the model delivered.")
    by_name = {trial.name: trial for trial in rows}
    return rows, [member_of(state, by_name[name], share) for name, share in shares.items()]


def predictions_of(state: SearchState, members: Sequence[Member]) -> list[np.ndarray]:
    """For each head, what the members together predicted for the validation rows."""
    kept, shares = state.history.models.values(), [member.weight for member in members]
    own = [next(k.predictions for k in kept if k.weights is m.fold_weights) for m in members]
    return [np.average(found, axis=0, weights=shares) for found in zip(*own, strict=True)]


def calibrate(
    state: SearchState, predictions: Sequence[np.ndarray], temperatures: Sequence[float]
) -> list[Any]:
    """For each head, what `assemble` adds to the members: a temperature, or the head's own."""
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
    problem, budget = state.problem, state.budget
    folds = problem.dataset.unsplit().folds
    costs = [state.refit_seconds(member.values, member.epochs) for member in members]
    trained, hurried = [], False
    for number, member in enumerate(members):
        share = (costs[number] + 1e-6) / (sum(costs[number:]) + 1e-6)
        seconds = share * (budget.seconds - budget.elapsed)
        request = TrainRequest(
            member.values, folds, member.epochs, seconds, problem.seed, must_produce_model=True
        )
        if state.max_model_size and BASELINE not in member.values:
            spare = state.max_model_size / len(members) - state.describe(member.values).parameters
            request = dataclasses.replace(request, parameter_budget=spare)
        result = execute(request, f"all rows, model {number + 1} of {len(members)}")
        if result.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        if result.error is not None:
            raise result.error
        hurried |= result.epochs < 0.8 * member.epochs
        trained.append(dataclasses.replace(member, fold_weights=result.weights))
    if hurried and budget.has_time_limit:
        _checks.warn(
            f"The time limit of {budget.seconds:g} s cut the training on all rows short. Raise "
            "time_limit to let it run for as long as the winner needed."
        )
    return trained
