"""From a tuner's proposal to trials, and to the request that trains them."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterator

from fastak._records import Status, Trial
from fastak.training import TrainRequest
from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.executors._base import CORES

_LOOKAHEAD = 3  # trials; enough to get from the first, past both augmentations, to a larger size


def trials_for(state: SearchState, proposal: Proposal) -> list[Trial]:
    """Make a running trial for each of a proposal's candidates, with its expected length."""
    history, trials = state.history, list[Trial]()
    parent = next((t for t in history.trials if t.name == proposal.parent), None)
    points = [(proposal.origin, proposal.values), *proposal.companions]
    seconds = state.costs.cohort(state.describe(proposal.values), proposal.epochs, len(points))
    for origin, values in points:
        candidate = state.describe(values)
        trial = Trial(
            str(int(history.next_name) + len(trials)),
            status=Status.RUNNING,
            values=candidate.values,
            oracle_id=proposal.oracle_id,
            origin=origin,
            parent=proposal.parent,
            total_epochs=parent.total_epochs if parent else 0.0,
            epochs=proposal.epochs,
            seconds=min(seconds, proposal.seconds, state.budget.left) / len(points),
            parameters=state.size(candidate),
            layers=candidate.layers,
            flops=candidate.flops,
            family=candidate.family,
            gradient_free=candidate.gradient_free,
        )
        trials.append(trial)
    return trials


def request_for(state: SearchState, proposal: Proposal) -> TrainRequest:
    """Make the request for a proposal whose trials have not started yet."""
    history, budget, folds = state.history, state.budget, state.problem.dataset.folds
    candidate = state.describe(proposal.values)
    weights = history.models[proposal.parent].weights if proposal.parent else None
    seconds = min(proposal.seconds, budget.left) if budget.has_time_limit else math.inf
    return TrainRequest(
        candidate.values,
        [fold.sampled(proposal.rows) for fold in folds] if proposal.rows else folds,
        proposal.epochs,
        seconds=seconds,
        # Short trials see the rows in the same order, so that they differ by their values alone.
        seed=state.problem.seed + (int(history.next_name) if weights else 0),
        weights=weights,
        prune_thresholds=proposal.prune_thresholds,
        must_produce_model=not history.has_model and not history.running,
        compile_allowance=max(budget.left - seconds, 0) if seconds < math.inf else 0,
        parameter_budget=state.parameter_budget(candidate),
        companions=[values for _, values in proposal.companions],
        width=state.costs.width(candidate, in_cohorts=proposal.in_cohorts),
        reach=state.costs.epochs_in(candidate, seconds),
    )


def foresee(
    state: SearchState, ask: Callable[[SearchState], Proposal | None]
) -> Iterator[TrainRequest]:
    """Yield the next device requests worth compiling ahead, assuming that no trial surprises.

    Each trial is imagined to end at its expected time, and to tie with its family's best.
    """
    history, budget = copy.copy(state.history), copy.copy(state.budget)
    busy = Counter({CORES: state.workers})
    imagined = dataclasses.replace(state, history=history, budget=budget, busy=busy)
    ending = [trial for trial in history.running if not trial.gradient_free]
    history.running = [trial for trial in history.running if trial.gradient_free]
    running = {state.describe(trial.values or {}).program for trial in ending}
    for _ in range(_LOOKAHEAD):
        for trial in ending:
            kin = [t for t in history.ranked() if t.family == trial.family or t.is_baseline]
            tied = dataclasses.replace(trial, status=Status.COMPLETED, is_complete=True)
            tied.scores, tied.total_epochs = kin[0].scores, trial.total_epochs + trial.epochs
            history.finished = [*history.finished, tied]
            budget.resumed_seconds += trial.seconds
        if budget.left <= 0 or imagined.trials_left <= 0 or not (proposal := ask(imagined)):
            return
        candidate = state.describe(proposal.values)
        # A compilation cannot be cut short, so it must not outlast the search.
        is_in_time = 2 * state.costs.setup(candidate) < state.budget.left
        is_new = candidate.recipe and candidate.program not in running
        if is_new and is_in_time and not candidate.requirements:
            yield request_for(imagined, proposal)
        ending = trials_for(imagined, proposal)
