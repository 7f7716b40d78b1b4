"""From a tuner's proposal to a request that fits the budget."""

from __future__ import annotations

import math

from fastak._records import Trial
from fastak.training import CandidateInfo, TrainRequest
from fastak.tuners._state import Proposal, SearchState

_SHARES = 6  # of a time limit, for tuners that do not say how long a trial is; a judgement


def is_too_slow(state: SearchState, candidate: CandidateInfo, proposal: Proposal) -> bool:
    """Whether even a short trial of `candidate` would take more than its share of the time."""
    budget, costs = state.budget, state.costs
    if not state.history.has_model and budget.spent > budget.seconds / 4:
        return False
    epochs = min(proposal.epochs or math.inf, state.short_epochs)
    least = costs.seconds(state.describe({}), epochs)
    allowed = min(max(_share(state), 2 * least), max(budget.max_trial_seconds, least))
    return costs.seconds(candidate, epochs) > allowed


def request_for(
    state: SearchState, trial: Trial, candidate: CandidateInfo, proposal: Proposal, planned: bool
) -> TrainRequest:
    """The request for a proposal. `planned` says that its tuner has minded the budget itself."""
    history, budget, share = state.history, state.budget, _share(state)
    weights = history.models[trial.parent].weights if trial.parent else None
    seconds = proposal.seconds or math.inf
    if candidate.gradient_free:
        epochs, seconds = 1.0, seconds if planned else 2 * share
        seconds = seconds if budget.has_time_limit else math.inf
    elif proposal.epochs:
        done = proposal.initial_epoch if weights else 0
        epochs = min(proposal.epochs - done, state.epochs or math.inf)
    elif state.epochs:
        epochs = state.epochs
    else:
        reach = math.floor(state.costs.epochs_in(candidate, share))
        epochs = min(max(reach, state.short_epochs), state.full_epochs)
        if budget.has_time_limit:  # in case the estimate is far off
            seconds = 1.25 * max(share, state.costs.seconds(candidate, epochs))
    return TrainRequest(
        candidate.values,
        state.problem.dataset.folds,
        epochs,
        seconds=min(seconds, budget.left),
        # Short trials see the rows in the same order, so that they differ by their values alone.
        seed=state.problem.seed + (int(trial.name) if weights else 0),
        weights=weights,
        prune_thresholds=proposal.prune_thresholds,
        must_produce_model=not history.has_model and not history.running,
        compile_allowance=max(budget.left - seconds, 0) if seconds < math.inf else 0,
        parameter_budget=state.parameter_budget(candidate),
    )


def _share(state: SearchState) -> float:
    """Seconds for a trial of a tuner that does not plan its spending."""
    budget = state.budget
    if not budget.has_time_limit:
        return budget.max_trial_seconds
    rounds = math.ceil(budget.max_trials / state.executor.workers) if budget.max_trials else None
    return budget.seconds / min(_SHARES, rounds or _SHARES)
