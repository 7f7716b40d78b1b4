"""From a tuner's proposal to trials, and to the request that trains them."""

from __future__ import annotations

import math

from fastak._records import Status, Trial
from fastak.training import TrainRequest
from fastak.tuners._state import Proposal, SearchState


def trials_for(state: SearchState, proposal: Proposal) -> list[Trial]:
    """Make a running trial for each of a proposal's candidates."""
    history, trials = state.history, list[Trial]()
    parent = next((t for t in history.trials if t.name == proposal.parent), None)
    for origin, values in [(proposal.origin, proposal.values), *proposal.companions]:
        candidate = state.describe(values)
        trial = Trial(
            str(int(history.next_name) + len(trials)),
            status=Status.RUNNING,
            values=candidate.values,
            oracle_id=proposal.oracle_id,
            origin=origin,
            parent=proposal.parent,
            total_epochs=parent.total_epochs if parent else 0.0,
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


def seconds_for(state: SearchState, proposal: Proposal) -> float:
    """Predict how long a proposal will take."""
    candidate, trials = state.describe(proposal.values), 1 + len(proposal.companions)
    seconds = state.costs.cohort(candidate, proposal.epochs, trials)
    return min(seconds, proposal.seconds, state.budget.left)
