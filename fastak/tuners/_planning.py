"""From a tuner's proposal to a request that fits the budget."""

from __future__ import annotations

import math
from collections.abc import Callable

import joblib

from fastak._records import HyperparameterValues, Status, Trial
from fastak.backend import SINGLE_DEVICE
from fastak.training import CandidateInfo, TrainRequest
from fastak.tuners._state import Proposal, SearchState

_SHARES = 6  # of a time limit, for tuners that do not say how long a trial is; a judgement
_CORES_WITH_ONE_TO_SPARE = 3  # on two, a step uses 1.5 to 1.9 of them and the compiler 1.4


def trial_for(state: SearchState, oracle_id: str, proposal: Proposal) -> Trial:
    history, candidate = state.history, state.describe(proposal.values)
    promotable = [] if candidate.gradient_free else history.trials
    parent = next((t for t in promotable if t.oracle_id == proposal.trial_id), None)
    parent = parent if parent and parent.name in history.models else None
    return Trial(
        history.next_name,
        status=Status.RUNNING,
        values=candidate.values,
        oracle_id=oracle_id,
        origin=proposal.origin,
        parent=parent.name if parent else None,
        total_epochs=parent.total_epochs if parent else 0.0,
        parameters=state.size(candidate),
        layers=candidate.layers,
        flops=candidate.flops,
        family=candidate.family,
        gradient_free=candidate.gradient_free,
    )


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
    folds = state.problem.dataset.folds
    return TrainRequest(
        candidate.values,
        [fold.sampled(proposal.rows) for fold in folds] if proposal.rows else folds,
        epochs,
        seconds=min(seconds, budget.left),
        # Short trials see the rows in the same order, so that they differ by their values alone.
        seed=state.problem.seed + (int(trial.name) if weights else 0),
        weights=weights,
        prune_thresholds=proposal.prune_thresholds,
        must_produce_model=not history.has_model and not history.running,
        compile_allowance=max(budget.left - seconds, 0) if seconds < math.inf else 0,
        parameter_budget=state.parameter_budget(candidate),
        width=_width(state, candidate, planned),
        reach=state.costs.epochs_in(candidate, min(seconds, budget.left)),
    )


def compile_ahead(
    state: SearchState, foresee: Callable[[SearchState], Proposal | None]
) -> tuple[HyperparameterValues, int] | None:
    """The values and the width of a candidate to compile while the running trial trains.

    Only a timed search does it, since an untimed one has to build its models in one order.
    """
    problem, budget = state.problem, state.budget
    cores = 2 if problem.kernels.gpu else _CORES_WITH_ONE_TO_SPARE
    alone = state.executor.workers == 1 and problem.replicas is SINGLE_DEVICE
    wanted = budget.has_time_limit and state.trials_left > 0 and not problem.callbacks
    if not (wanted and alone and joblib.cpu_count() >= cores and (proposal := foresee(state))):
        return None
    candidate = state.describe(proposal.values)
    if not candidate.recipe or candidate.requirements:
        return None
    # A compilation cannot be cut short, so it must not outlast the search.
    left = budget.left - sum(trial.seconds for trial in state.history.running)
    if not 0 < 2 * state.costs.setup(candidate) < left:
        return None
    return candidate.values, _width(state, candidate, True)


def _width(state: SearchState, candidate: CandidateInfo, planned: bool) -> int:
    """Only a tuner that plans its spending proposes cohorts."""
    return state.costs.width(candidate, in_cohorts=planned and state.budget.max_trials != 1)


def _share(state: SearchState) -> float:
    """Seconds for a trial of a tuner that does not plan its spending."""
    budget = state.budget
    if not budget.has_time_limit:
        return budget.max_trial_seconds
    rounds = math.ceil(budget.max_trials / state.executor.workers) if budget.max_trials else None
    return budget.seconds / min(_SHARES, rounds or _SHARES)
